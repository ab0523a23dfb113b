"""The module that turns windows into named features."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, SupportsIndex

import numpy as np
import torch
from torch import Tensor, nn

from torchentropy import backends
from torchentropy.backends.operations import Reconstruction, result_dtype
from torchentropy.common import torch_hooks
from torchentropy.features import recipe_checks
from torchentropy.features.block_names import distinct_names, numbered_names
from torchentropy.features.blocks import Block, Entropy
from torchentropy.features.columns import Column
from torchentropy.features.companions import fused_columns
from torchentropy.features.rows import row_kernels
from torchentropy.functional.calls import Call, Shape, is_known, is_watched
from torchentropy.functional.inputs import Samples, as_tensor, check, check_reconstruction
from torchentropy.methods import UPEMD, HistogramMeasure, Measure, View, registry

# Samples in a chunk, which bounds what denoising and the blocks hold at once.
_CPU_CHUNK = 2**23
_DEVICE_CHUNK = 2**28
_LAYOUT = (
    "windows must have shape (windows, channels, time), got {}; "
    "for one channel, pass windows[:, None]"
)


class Extractor(nn.Module):
    """A module that maps windows (windows, channels, time) to features (windows, features).

    A window with NaN or infinity in any channel gives a row of NaN. There are no parameters to
    learn, and no gradient flows through. Its `state_dict` holds the recipe, and loads only into an
    extractor that computes the same features.

    Args:
        blocks: `(view, measure)` pairs, and companion blocks such as a spectrum.
        name: What the feature names start with when there is one block. Otherwise each block's own
            name does, and blocks of one kind add the settings in which they differ.
        center: First remove each channel's mean from each window.
        denoise: Replace each channel by its UPEMD reconstruction, which no offset affects, and
            give that to the blocks as it is.
        backend: "auto", "torch", "numba" or "cuda".

    Raises:
        ValueError: There is no block, or a block, `denoise` or `backend` is not valid.

    >>> from torchentropy import Dispersion, Hierarchical
    >>> extractor = Extractor([(Hierarchical(levels=2), Dispersion())])
    >>> extractor(torch.randn(5, 2, 1024)).shape
    torch.Size([5, 8])
    >>> extractor.feature_names(["DE", "FE"])[0]
    'hierarchical-dispersion.DE.node0'
    """

    # Older configs and pickles lack this, and number their blocks of one kind.
    _has_distinct_names = False

    def __init__(
        self,
        blocks: Iterable[Block | tuple[View, Measure]],
        *,
        name: str | None = None,
        center: bool = True,
        denoise: UPEMD | None = None,
        backend: str = "auto",
    ) -> None:
        super().__init__()
        self.blocks = tuple(_as_block(block) for block in blocks)
        if not self.blocks:
            raise ValueError("an Extractor needs at least one (view, measure) pair")
        if denoise is not None:
            check_reconstruction(denoise)
        self.name = name
        self.center = bool(center)
        self.denoise = denoise
        self.backend = backends.check_name(backend)
        self._has_distinct_names = True

    def forward(self, windows: Samples) -> Tensor:
        """Compute the features of windows.

        Args:
            windows: A tensor or an array of shape (windows, channels, time).

        Returns:
            A tensor of shape (windows, features), on the windows' device.

        Raises:
            ValueError: The windows have another layout, are not real or are too short.
        """
        windows = _as_windows(windows)
        if is_watched(windows):
            call = ExtractorCall(self.blocks, self.center, self.denoise, self.backend)
            return call.apply(windows)
        return self._in_chunks(windows)

    def _in_chunks(self, windows: Tensor) -> Tensor:
        count, channels, length = windows.shape
        self._check(channels, length)
        if count == 0:
            return windows.new_empty(0, self._width(channels), dtype=result_dtype(windows))
        samples = _CPU_CHUNK if windows.device.type == "cpu" else _DEVICE_CHUNK
        step = max(1, samples // (channels * length))
        # A back end bounds its own memory, and shares a large batch best among its threads.
        is_one_call = not self.denoise and [type(block) for block in self.blocks] == [Entropy]
        if is_one_call or count <= step:
            return self._features(windows)
        first = self._features(windows[:step])
        features = first.new_empty(count, first.shape[1])
        features[:step] = first
        for start in range(step, count, step):
            features[start : start + step] = self._features(windows[start : start + step])
        return features

    def stream(self, windows: Samples, device: str | torch.device) -> Tensor:
        """Compute the features of host windows on another device.

        The windows may be larger than the device's memory, and may be an overlapping view.

        Args:
            windows: A tensor or an array of shape (windows, channels, time).
            device: Where to compute, such as "cuda".

        Returns:
            A tensor of shape (windows, features), on the host.

        Raises:
            ValueError: The windows have another layout, are not real or are too short.
        """
        windows, device = _as_windows(windows), torch.device(device)
        self._check(*windows.shape[1:])
        if device.type != "cuda" or len(windows) == 0:
            return self(windows.to(device)).cpu()
        from torchentropy.backends.cuda.streaming import stream

        return stream(self, windows, device)

    def feature_names(self, channels: Sequence[str]) -> list[str]:
        """Name each column of the features.

        Args:
            channels: The channels' names, in order.

        Returns:
            Names such as `mhde.DE.node0`. A value of all channels together has `all`.

        Raises:
            ValueError: `channels` is no list of distinct names.
        """
        return [column.name for column in self.columns(channels)]

    def columns(self, channels: Sequence[str], rate: float | None = None) -> list[Column]:
        """Describe each column of the features.

        Args:
            channels: The channels' names, in order.
            rate: The sampling rate, which gives the columns their bands in Hz.

        Returns:
            A `Column` for each feature, in order.

        Raises:
            ValueError: `channels` is no list of distinct names.

        >>> from torchentropy import preset
        >>> column = preset("mhde").columns(["DE"], rate=12_000)[2]
        >>> column.channel, column.kind, column.number, column.band
        ('DE', 'node', 2, (2250.0, 3000.0))
        """
        if isinstance(channels, str) or len(set(channels)) != len(channels):
            raise ValueError(f"channels must be a list of distinct names, got {channels!r}")
        columns = []
        for block, prefix in zip(self.blocks, self._prefixes(), strict=True):
            for given in block.columns(channels):
                own = Column(given) if isinstance(given, str) else given
                columns.append(own._replace(name=f"{prefix}.{own.name}", block=prefix, rate=rate))
        return columns

    def backends(self, device: str | torch.device = "cpu") -> list[str]:
        """List the back ends that compute the features on a device.

        Args:
            device: Where the windows would be.

        Returns:
            Their names, sorted.

        Raises:
            ValueError: The extractor's `backend` cannot run there.
        """
        probe = torch.empty(0, 1, 2048, device=device)
        names = {block.backend_name(probe, self.center, self.backend) for block in self.blocks}
        if self.denoise:
            names.add(backends.choose(self.backend, Reconstruction(self.denoise), probe).NAME)
        return sorted(names)

    def to_config(self) -> dict[str, Any]:
        """Describe the extractor in plain JSON values.

        Returns:
            Its name and all that decides its features, which the back end does not.
        """
        config = {
            "name": self.name,
            "center": self.center,
            "denoise": self.denoise.to_config() if self.denoise else None,
            "blocks": [block.to_config() for block in self.blocks],
        }
        if self._has_distinct_names and distinct_names(self.blocks) != numbered_names(self.blocks):
            return config | {recipe_checks.DISTINCT_NAMES: True}
        return config

    @classmethod
    def from_config(cls, config: Mapping[str, Any], backend: str = "auto") -> Self:
        """Rebuild the extractor that `to_config` described.

        Args:
            config: What `to_config` returned.
            backend: "auto", "torch", "numba" or "cuda".

        Returns:
            An extractor that computes the same features.

        Raises:
            ValueError: The config is not valid, or code of yours is missing or was edited.
        """
        try:
            blocks = [Block.from_config(block) for block in config["blocks"]]
            denoise = UPEMD.from_config(config["denoise"]) if config["denoise"] else None
            name, center = config["name"], config["center"]
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"this is not an extractor's config: {error!r}") from error
        extractor = cls(blocks, name=name, center=center, denoise=denoise, backend=backend)
        extractor._has_distinct_names = bool(config.get(recipe_checks.DISTINCT_NAMES))
        return extractor

    def extra_repr(self) -> str:
        if torch.compiler.is_dynamo_compiling():  # `vmap` asks for this, and it cannot be traced.
            return ""
        options = f"center={self.center}, denoise={self.denoise}, backend={self.backend!r}"
        return f"{list(self.blocks)}, {options}"

    def get_extra_state(self) -> Tensor:
        return recipe_checks.to_tensor(recipe_checks.describe(self.to_config()))

    def set_extra_state(self, state: Tensor) -> None:
        if not state.is_meta:
            recipe_checks.check_same(recipe_checks.from_tensor(state), self.to_config())

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        # Checkpoints of the first release hold no recipe, so they have nothing to disagree with.
        super()._load_from_state_dict(
            {f"{prefix}_extra_state": self.get_extra_state()} | state, prefix, *rest
        )

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if type(self) is Extractor:
            return torch_hooks.reduce_by_class_name(self, self.__getstate__())
        return super().__reduce_ex__(protocol)

    def _prefixes(self) -> list[str]:
        if self.name and len(self.blocks) == 1:
            return [self.name]
        return (distinct_names if self._has_distinct_names else numbered_names)(self.blocks)

    def _check(self, channels: int, length: int) -> None:
        if channels == 0:
            raise ValueError(_LAYOUT.format("no channels"))
        if is_known(length):
            if self.denoise:
                check(Reconstruction(self.denoise), length)
            for block in self.blocks:
                block.check(length)

    def _width(self, channels: int) -> int:
        names = [str(channel) for channel in range(channels)]
        return sum(len(block.columns(names)) for block in self.blocks)

    def _features(self, windows: Tensor) -> Tensor:
        center = self.center and not self.denoise
        if self.denoise:
            windows = backends.run(self.backend, Reconstruction(self.denoise), windows)
        if kernels := row_kernels(self.blocks, windows, center, self.backend):
            return kernels(windows)
        fused = fused_columns(self.blocks, windows, self.backend)
        parts = [
            fused[place] if place in fused else block.compute(windows, center, self.backend)
            for place, block in enumerate(self.blocks)
        ]
        features = parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)
        if windows.shape[1] > 1 and windows.is_floating_point():
            self._spoil_broken_rows(features, windows, parts)
        return features

    def _spoil_broken_rows(self, features: Tensor, windows: Tensor, parts: list[Tensor]) -> None:
        """Set to NaN the whole row of a window that is not finite in some channel."""
        for block, part in zip(self.blocks, parts, strict=True):
            # A histogram's entropy is NaN only if its samples are, which saves reading them again.
            if isinstance(block, Entropy) and isinstance(block.measure, HistogramMeasure):
                # NumPy says that all is well sooner than torch starts its operations.
                if part.is_cpu and not np.isnan(part.numpy()).any():
                    return
                broken = part.sum(1).isnan()
                break
        else:
            broken = ~(windows.amax((1, 2)).isfinite() & windows.amin((1, 2)).isfinite())
        features.masked_fill_(broken.unsqueeze(1), torch.nan)


registry.register(Extractor)


@dataclass(frozen=True)
class ExtractorCall(Call):
    """The call of an `Extractor`, on (..., channels, time)."""

    blocks: Sequence[Block]
    center: bool
    denoise: UPEMD | None
    backend: str

    @cached_property
    def _extractor(self) -> Extractor:
        return Extractor(
            self.blocks, center=self.center, denoise=self.denoise, backend=self.backend
        )

    def compute(self, x: Tensor, other: Tensor | None = None) -> Tensor:
        features = self._extractor._in_chunks(x.flatten(0, -3))
        return features.reshape(*x.shape[:-2], features.shape[1])

    def shape(self, x: Shape, other: Shape | None = None) -> Shape:
        self._extractor._check(*x[-2:])
        return *x[:-2], self._extractor._width(x[-2])


def _as_windows(windows: Samples) -> Tensor:
    windows = as_tensor(windows)
    if windows.ndim != 3:
        raise ValueError(_LAYOUT.format(tuple(windows.shape)))
    return windows


def _as_block(block: Block | tuple[View, Measure]) -> Block:
    if isinstance(block, Block):
        return block
    if isinstance(block, Sequence) and len(block) == 2:
        return Entropy(*block)
    raise ValueError(f"an Extractor takes a list of (view, measure) pairs, got {block!r} in it")
