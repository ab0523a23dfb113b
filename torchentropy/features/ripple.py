"""The peaks and notches of a spectrum, without its slope."""

from dataclasses import dataclass

from torch import Tensor

from torchentropy.backends.operations import SummaryKind, SummarySpec
from torchentropy.backends.spectra import ripple
from torchentropy.features.companions import Spectral, SpectralShape


@dataclass(frozen=True)
class Ripple(Spectral):
    """Each band's `SpectralShape`, less its mean over the bands around it.

    A faster machine strikes harder and more briefly, which tilts the whole spectrum. The resonances
    of the path from a defect to the sensor stay where they are, and this keeps only those.

    Args:
        segment: Samples in a segment. The bands are rate / `segment` Hz apart.
        band: The share of the range up to half the sampling rate that is kept.
        reach: The bands on each side that count as around it, with weights that fall off as a
            triangle. The end bands are repeated.
    """

    segment: int = 256
    band: float = 0.8
    reach: int = 6

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_integer("reach", 1, 2**15)

    def describe(self, x: Tensor, level: Tensor) -> Tensor:
        shapes = SpectralShape(self.segment, self.band).describe(x, level).unsqueeze(1)
        return ripple(shapes, self.reach).squeeze(1)

    def _summary_spec(self) -> SummarySpec:
        hop = self.segment // 4
        return SummarySpec(SummaryKind.RIPPLE, self.bins, self.segment, hop, self.reach)
