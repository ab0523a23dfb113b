"""Spectral entropy (Inouye et al. 1991)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from torchentropy.methods.forms import shannon
from torchentropy.methods.measure import SeriesMeasure
from torchentropy.methods.numerics import mean, rfft, total
from torchentropy.methods.stopping import check_stop


@dataclass(frozen=True, kw_only=True)
class PowerSpectral(SeriesMeasure):
    """Spectral entropy: how evenly the one-sided periodogram spreads a series' variance.

    In a refined composite view, the offsets are cut to one length and their periodograms added.

    Args:
        normalize: Divide by the logarithm of the number of frequencies.

    Raises:
        ValueError: A setting is out of range.
    """

    normalize: bool = False

    def __post_init__(self) -> None:
        self._check_flag("normalize")

    @property
    def shortest_series(self) -> int:
        return 2

    def entropy(self, parts: Sequence[Tensor], reference: Tensor) -> Tensor:
        check_stop()
        length = min(part.shape[-1] for part in parts)
        first, *rest = (_periodogram(part[:, 0, :length]) for part in parts)
        powers = sum(rest, first)
        whole = total(powers).unsqueeze(-1)
        divisor = math.log(powers.shape[-1]) if self.normalize else 1.0
        return shannon(powers / whole.where(whole > 0, 1.0)) / divisor


def _periodogram(x: Tensor) -> Tensor:
    x = x - mean(x)
    spectrum = rfft(x)
    powers = spectrum.real.square() + spectrum.imag.square()
    powers[..., 1 : (x.shape[-1] + 1) // 2] *= 2
    return powers
