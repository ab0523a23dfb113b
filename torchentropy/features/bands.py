"""A spectrum in a few broad bands, by which machines are watched."""

from dataclasses import dataclass

from torch import Tensor

from torchentropy.backends.operations import SummaryKind, SummarySpec
from torchentropy.backends.spectra import band_levels
from torchentropy.common.option_names import option
from torchentropy.features.companions import Spectral
from torchentropy.methods.views import Position

SEGMENT = 256
#: From the first bin above 0 Hz to 0.8 of the Nyquist frequency, where anti-aliasing filters begin.
BANDS, BINS_A_BAND = 17, 6
#: The bands' edges, as shares of the sampling rate.
EDGES = [(band * BINS_A_BAND + 0.5) / SEGMENT for band in range(BANDS + 1)]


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
        if length < self.segment:
            least = f"{self.segment} samples"
            raise ValueError(f"{option('window')} must be at least {least}, not {length}")

    def describe(self, x: Tensor, level: Tensor) -> Tensor:
        logs = self._powers(x, overlap=0.75).log().mean(-1) + 2 * level
        return band_levels(logs, self._summary_spec().reach)

    def _summary_spec(self) -> SummarySpec:
        bins = BINS_A_BAND * self.segment // SEGMENT
        return SummarySpec(SummaryKind.BAND_LEVELS, BANDS, self.segment, self.segment // 4, bins)
