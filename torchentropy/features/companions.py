"""Spectra and time statistics, to set beside the entropies in an `Extractor`."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from torchentropy import backends
from torchentropy.backends.operations import (
    POWER_FLOOR,
    SILENT_LEVEL,
    Summaries,
    SummaryKind,
    SummarySpec,
    result_dtype,
)
from torchentropy.features.blocks import Block
from torchentropy.features.columns import Column, channel_columns
from torchentropy.methods.numerics import mean, total, unit_gain
from torchentropy.methods.stopping import check_stop
from torchentropy.methods.views.view import Position, paths_of

__all__ = [
    "Burstiness",
    "Companion",
    "Spectral",
    "SpectralShape",
    "Spectrum",
    "TimeStatistics",
    "fused_columns",
]

_SHORTEST_WINDOW = 16
_CPU_CHUNK = 2**17
_DEVICE_CHUNK = 2**23


@dataclass(frozen=True)
class Companion(Block):
    """A block of features of each channel alone, computed in float64 after removing its mean."""

    @property
    @abstractmethod
    def labels(self) -> list[str]:
        """The names of one channel's columns."""

    @property
    def positions(self) -> list[Position]:
        """The columns whose label is a kind and a number."""
        return []

    @abstractmethod
    def describe(self, x: Tensor, level: Tensor) -> Tensor:
        """Map (series, time) of mean 0 and RMS 1, whose RMS was exp(`level`), to their columns."""

    def columns(self, channels: Sequence[str]) -> list[Column]:
        return channel_columns(channels, self.labels, paths_of(self.labels, self.positions))

    def check(self, length: int) -> None:
        if length < _SHORTEST_WINDOW:
            raise ValueError(
                f"{self.name} needs windows of at least {_SHORTEST_WINDOW} samples, got {length}"
            )

    def backend_name(self, windows: Tensor, center: bool, backend: str) -> str:
        places, operation = summaries_of((self,), windows.shape[-1])
        if not places or not may_fuse(windows, backend):
            return "torch"
        return backends.choose(backend, operation, windows).NAME

    def compute(self, windows: Tensor, center: bool, backend: str) -> Tensor:
        if fused := fused_columns((self,), windows, backend):
            return fused[0]
        return self._defined(windows)

    def _summary_spec(self) -> SummarySpec:
        """What the kernels need to know, in each class that they compute."""
        raise NotImplementedError

    def _defined(self, windows: Tensor) -> Tensor:
        count, channels, length = windows.shape
        result = windows.new_empty(count, channels * len(self.labels), dtype=result_dtype(windows))
        samples = _CPU_CHUNK if windows.device.type == "cpu" else _DEVICE_CHUNK
        step = max(1, samples // (channels * length))
        for chunk, out in zip(windows.detach().split(step), result.split(step), strict=True):
            check_stop()
            out.copy_(self._columns_of(chunk.to(torch.float64).reshape(-1, length)).view_as(out))
        return result

    def _columns_of(self, x: Tensor) -> Tensor:
        peak = x.abs().amax(-1, keepdim=True)
        gain = unit_gain(peak)
        x = x * gain
        x = x - mean(x)
        rms = _average(x.square()).sqrt().unsqueeze(-1)
        level = (rms / gain).log().where(rms > 0, SILENT_LEVEL)
        columns = self.describe(x / rms.where(rms > 0, 1.0), level)
        return columns.where(peak.isfinite(), torch.nan)


@dataclass(frozen=True)
class TimeStatistics(Companion):
    """Skewness, and the logarithms of RMS, kurtosis, crest factor and shape factor.

    The crest factor is peak / RMS, and the shape factor RMS / mean |x|. Their product is the
    impulse factor. Only `log-rms` depends on the units.
    """

    @property
    def name(self) -> str:
        return "time"

    @property
    def labels(self) -> list[str]:
        return ["log-rms", "skewness", "log-kurtosis", "log-crest", "log-shape"]

    def describe(self, x: Tensor, level: Tensor) -> Tensor:
        square, size = x.square(), x.abs()
        factors = torch.stack([_average(square.square()), size.amax(-1), 1 / _average(size)], -1)
        logs = factors.log().nan_to_num(posinf=0, neginf=0)
        return torch.cat([level, _average(square * x).unsqueeze(-1), logs], -1)

    def _summary_spec(self) -> SummarySpec:
        return SummarySpec(SummaryKind.TIME, len(self.labels))


@dataclass(frozen=True)
class Spectral(Companion):
    """A companion of Hann-tapered segments, whose column `bin{k}` is at k × rate / `segment` Hz.

    Args:
        segment: Samples in a segment.
        band: The share of the range up to half the sampling rate that is kept.

    Raises:
        ValueError: A setting is out of range.
    """

    segment: int = 128
    band: float = 1.0

    def __post_init__(self) -> None:
        self._check_integer("segment", 8, 2**16)
        self._check_number("band", 0.0, 1.0)

    @property
    def labels(self) -> list[str]:
        return [f"bin{k}" for k in range(self.bins)]

    @property
    def bins(self) -> int:
        """How many bands are kept."""
        return math.floor(self.band * self.segment / 2) + 1

    @property
    def positions(self) -> list[Position]:
        edges = [min(max((k - 0.5) / self.segment, 0.0), 0.5) for k in range(len(self.labels) + 1)]
        return [Position("bin", k, band) for k, band in enumerate(pairwise(edges))]

    def _powers(self, x: Tensor, overlap: float) -> Tensor:
        """Return the powers (series, bins, segments), whose mean is 1 for unit white noise."""
        length = min(self.segment, x.shape[-1])  # A short window is one segment, padded.
        taper = torch.hann_window(length, dtype=x.dtype, device=x.device) / math.sqrt(
            length * 3 / 8
        )
        segments = x.unfold(-1, length, round(length * (1 - overlap))) * taper
        spectra = torch.fft.rfft(segments, self.segment)[..., : self.bins]
        return (spectra.real.square() + spectra.imag.square() + POWER_FLOOR).transpose(1, 2)


@dataclass(frozen=True)
class Spectrum(Spectral):
    """The logarithm of each band's power, by Welch's method with half-overlapping segments.

    Args:
        segment: Samples in a segment. The bands are rate / `segment` Hz apart.
        band: The share of the range up to half the sampling rate that is kept.

    Raises:
        ValueError: A setting is out of range.
    """

    def describe(self, x: Tensor, level: Tensor) -> Tensor:
        return _average(self._powers(x, overlap=0.5)).log() + 2 * level

    def _summary_spec(self) -> SummarySpec:
        return SummarySpec(SummaryKind.SPECTRUM, self.bins, self.segment, self.segment // 2)


@dataclass(frozen=True)
class SpectralShape(Spectral):
    """Each band's mean log power over the segments, less the mean over the bands.

    Averaging logarithms keeps a few impacts from dominating, and the subtraction removes the
    level, which moves with load, speed and gain. Segments overlap by three quarters.

    Args:
        segment: Samples in a segment. The bands are rate / `segment` Hz apart.
        band: The share of the range up to half the sampling rate that is kept. Above 0.8, a
            spectrum shows the anti-aliasing filter more than the machine.

    Raises:
        ValueError: A setting is out of range.
    """

    segment: int = 256
    band: float = 0.8

    @property
    def name(self) -> str:
        return f"shape{self.segment}"

    def describe(self, x: Tensor, level: Tensor) -> Tensor:
        logs = _average(self._powers(x, overlap=0.75).log())
        return logs - mean(logs)

    def _summary_spec(self) -> SummarySpec:
        return SummarySpec(SummaryKind.SHAPE, self.bins, self.segment, self.segment // 4)


@dataclass(frozen=True)
class Burstiness(Spectral):
    """In each band, the logarithm of the arithmetic over the geometric mean power of the segments.

    This is the band's Wiener entropy along time, negated: 0 for a steady tone, about 0.58 for
    noise, and more where impacts ring. Segments overlap by three quarters.

    Args:
        segment: Samples in a segment. The bands are rate / `segment` Hz apart.
        band: The share of the range up to half the sampling rate that is kept.

    Raises:
        ValueError: A setting is out of range.
    """

    segment: int = 256
    band: float = 0.8

    def describe(self, x: Tensor, level: Tensor) -> Tensor:
        powers = self._powers(x, overlap=0.75)
        powers = powers / powers[..., :1]  # So that a constant gives exactly 0.
        return _average(powers).log() - _average(powers.log())

    def _summary_spec(self) -> SummarySpec:
        return SummarySpec(SummaryKind.BURSTINESS, self.bins, self.segment, self.segment // 4)


def fused_columns(blocks: Sequence[Block], windows: Tensor, backend: str) -> dict[int, Tensor]:
    """Compute in one pass the blocks that share the kernel of spectra and time statistics.

    Args:
        blocks: An extractor's blocks.
        windows: Samples of shape (windows, channels, time).
        backend: The extractor's back end.

    Returns:
        The columns of each such block, by its place in `blocks`.
    """
    places, operation = summaries_of(blocks, windows.shape[-1])
    if not places or not may_fuse(windows, backend):
        return {}
    widths = [windows.shape[1] * spec.columns for spec in operation.specs]
    parts = backends.run(backend, operation, windows.detach()).split_with_sizes(widths, 1)
    return dict(zip(places, parts, strict=True))


def summaries_of(blocks: Sequence[Block], length: int) -> tuple[list[int], Summaries]:
    """Find the places of the blocks that the kernel takes, and the operation that they make."""
    places, specs, definitions = [], [], []
    for place, block in enumerate(blocks):
        # A subclass does not inherit a kernel, since it may compute anything.
        if isinstance(block, Companion) and "_summary_spec" in vars(type(block)):
            spec = block._summary_spec()
            if spec.segment.bit_count() <= 1 and spec.segment <= length:
                places.append(place)
                specs.append(spec)
                definitions.append(block._defined)
    return places, Summaries(tuple(specs), tuple(definitions))


def may_fuse(windows: Tensor, backend: str) -> bool:
    """Whether the back end may be the device's own. Under any other, companions use torch."""
    return backend in ("auto", backends.fused_name(windows.device))


def _average(x: Tensor) -> Tensor:
    return total(x) / x.shape[-1]
