"""A spectrum in a few broad bands, by which machines are watched."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from torchentropy.backends.operations import SummaryKind, SummarySpec
from torchentropy.common.option_names import option
from torchentropy.features.companions import Spectral, SpectralShape
from torchentropy.methods.views import Position

SEGMENT = 256
#: From the first bin above 0 Hz to 0.8 of the Nyquist frequency, where anti-aliasing filters begin.
BANDS, BINS_A_BAND = 17, 6
#: The bands' edges, as shares of the sampling rate.
EDGES = [(band * BINS_A_BAND + 0.5) / SEGMENT for band in range(BANDS + 1)]
_DECIBELS = 10 / math.log(10)
_BINS = 1 + BANDS * BINS_A_BAND


@dataclass(frozen=True)
class BandLevels(Spectral):
    """Each band's mean level in dB over Hann segments that overlap by three quarters.

    Averaging decibels keeps a single knock from counting.
    """

    segment: int = SEGMENT
    band: float = 0.8

    @property
    def name(self) -> str:
        return "level"

    @property
    def labels(self) -> list[str]:
        return [f"band{band}" for band in range(BANDS)]

    @property
    def positions(self) -> list[Position]:
        return [Position("band", band, (EDGES[band], EDGES[band + 1])) for band in range(BANDS)]

    def check(self, length: int) -> None:
        if length < SEGMENT:
            raise ValueError(f"{option('window')} must be at least {SEGMENT} samples, not {length}")

    def describe(self, x: Tensor, level: Tensor) -> Tensor:
        return _banded(self._powers(x, overlap=0.75).log().mean(-1) + 2 * level)

    def backend_name(self, windows: Tensor, center: bool, backend: str) -> str:
        return SpectralShape(SEGMENT).backend_name(windows, center, backend)

    def compute(self, windows: Tensor, center: bool, backend: str) -> Tensor:
        if self.backend_name(windows, center, backend) == "torch":
            return super().compute(windows, center, backend)
        from torchentropy.backends import cpu

        # Burstiness is the log of the mean power less the mean log, and both share one transform.
        kinds = SummaryKind.SPECTRUM, SummaryKind.BURSTINESS
        summaries = tuple(SummarySpec(kind, _BINS, SEGMENT, SEGMENT // 4) for kind in kinds)
        spectrum, burstiness = cpu.summarise(summaries, windows.detach())
        return _banded(torch.sub(spectrum, burstiness).view(len(windows), -1, _BINS)).flatten(1)


def _banded(logs: Tensor) -> Tensor:
    return logs[..., 1:].unflatten(-1, (BANDS, BINS_A_BAND)).mean(-1) * _DECIBELS
