"""The view of a wavelet packet tree."""

from dataclasses import dataclass, field

import pywt
import torch
from torch import Tensor

from torchentropy.methods.stopping import check_stop
from torchentropy.methods.views.view import (
    MOST_LEVELS,
    DecomposingView,
    Position,
    View,
    by_frequency,
    equal_bands,
    whole,
)

_WAVELETS = tuple(pywt.wavelist(kind="discrete"))


@dataclass(frozen=True)
class WaveletPacket(DecomposingView):
    """The view of the last-level nodes of a wavelet packet tree, by rising frequency.

    The nodes are the coefficients of PyWavelets' `WaveletPacket` in its "periodization" mode. The
    mean and the deviation that a measure needs come from each node.

    Args:
        levels: Depth of the tree, which has `2**levels` nodes at its last level.
        wavelet: The name of one of PyWavelets' discrete wavelets.
        each: The view that is taken of each node, such as `Multiscale(5)`.

    Raises:
        ValueError: A setting is out of range.
    """

    levels: int = 3
    wavelet: str = "db4"
    each: View = field(default_factory=whole)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_integer("levels", 1, MOST_LEVELS)
        if not isinstance(self.wavelet, str) or self.wavelet not in _WAVELETS:
            raise ValueError(
                "wavelet must be a name in pywt.wavelist(kind='discrete'), such as 'db4' or "
                f"'sym5', got {self.wavelet!r}"
            )
        object.__setattr__(self, "wavelet", str(self.wavelet))

    @property
    def taps(self) -> list[tuple[float, float]]:
        """The low and the high pass's weights for consecutive samples."""
        wavelet = pywt.Wavelet(self.wavelet)
        return list(zip(wavelet.dec_lo, wavelet.dec_hi, strict=True))[::-1]

    @property
    def positions(self) -> list[Position]:
        return equal_bands(range(2**self.levels))

    @property
    def series_at_once(self) -> int:
        return self.each.series_at_once  # The nodes together are as long as the window.

    def shortest_to_split(self, length: int) -> int:
        return (length - 1) * 2**self.levels + 1

    def series(self, x: Tensor) -> Tensor:
        nodes, taps = x.unsqueeze(1), self.taps
        for _ in range(self.levels):
            check_stop()
            nodes = _halve(nodes, taps).flatten(1, 2)
        return nodes[:, by_frequency(self.levels)]


def _halve(x: Tensor, taps: list[tuple[float, float]]) -> Tensor:
    """Filter periodic (..., time) to (..., 2, half the time). An odd last sample counts twice."""
    length = x.shape[-1]
    half, lead = -(-length // 2), len(taps) // 2 - 1
    times = torch.arange(-lead, 2 * half + lead, device=x.device).remainder(2 * half)
    wrapped = x[..., times.clamp(max=length - 1)].unsqueeze(-2)
    weights = x.new_tensor(taps).unsqueeze(-1)
    # Tap by tap, since a convolution's order of addition may depend on the batch.
    halves = wrapped[..., : 2 * half : 2] * weights[0]
    for tap in range(1, len(taps)):
        halves += wrapped[..., tap : tap + 2 * half : 2] * weights[tap]
    return halves
