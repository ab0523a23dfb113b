"""Envelope spectra of many bands and channels at once, in units of their noise floor."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.fft import next_fast_len

from torchentropy.monitoring.bearing.orders import FaultOrders

HARMONICS = 5
SHAFT_HARMONICS = 10
#: The Nyquist band is halved so many times.
HALVINGS = 4
#: Lengths are multiples of this, so that the bands' edges fall on bins.
LENGTH_STEP = 4 << HALVINGS
#: A band must be this many times as wide as the highest fault frequency.
NARROWEST = 3
# The share of the spectrum beyond the last harmonic, for a wrong speed and for slip.
_MARGIN = 1.08
# Hann and padding make neighbouring bins alike, so the floor is taken from every fourth.
_FLOOR_STRIDE = 4
_FEWEST_FOR_FLOOR = 12


@dataclass(frozen=True)
class BandPlan:
    """What is computed for `length` samples. Spectra have two bins for each 1/duration Hz."""

    length: int
    rate: float
    rpm: float
    orders: FaultOrders

    @property
    def turns(self) -> float:
        return self.length / self.rate * self.rpm / 60

    @property
    def bin_hz(self) -> float:
        return self.rate / self.length / 2

    @cached_property
    def bins(self) -> int:
        """The length of each spectrum: far enough for the last harmonics, if the rate allows."""
        top = _MARGIN * max(HARMONICS * self.orders.highest, SHAFT_HARMONICS)
        return 2 * min(next_fast_len(math.ceil(top * self.turns), real=True), self.length // 2)

    @cached_property
    def widths(self) -> list[int]:
        """The widths of the bands, in bins of the recording's own spectrum."""
        whole, *halved = (self.length // 2 >> level for level in range(HALVINGS + 1))
        narrowest = NARROWEST * self.orders.highest * self.turns
        return [whole, *(width for width in halved if width >= narrowest)]

    @cached_property
    def bands(self) -> list[tuple[float, float]]:
        """Each band's edges in Hz. Those of one width overlap by half."""
        return [
            (2 * self.bin_hz * start, 2 * self.bin_hz * (start + width))
            for width in self.widths
            for start in range(0, self.length // 2 - width + 1, width // 2)
        ]


def signal_spectra(spectrum: torch.Tensor, plan: BandPlan) -> torch.Tensor:
    """Return the low end of the rows' own spectra, (rows, bins), from their `rfft`."""
    return _over_floor(spectrum[:, : plan.bins // 2 + 1].clone(), plan)


def envelope_spectra(spectrum: torch.Tensor, plan: BandPlan, whiten: bool) -> torch.Tensor:
    """Return the spectra of the bands' squared envelopes, (rows, bands, bins), from an `rfft`.

    Whitening gives every frequency the same magnitude, which takes out gears' and shafts' tones.
    """
    spectrum, lags = spectrum[:, : plan.length // 2], plan.bins // 2
    if whiten:
        spectrum = spectrum * _power(spectrum).clamp_(min=1e-30).rsqrt_()
        spectrum[:, 0] = 0  # Only rounding is left of the mean.
    levels: list[torch.Tensor] = []
    for width in reversed(plan.widths):
        if len(levels) >= 2 and width // 4 >= lags:
            levels.insert(0, _joined(*levels[:2]))
            continue
        # Each band is brought down to the lowest rate at which its square has no alias in view.
        samples = next_fast_len(max(width + lags + 1, 2 * lags), real=True)
        analytic = torch.fft.ifft(spectrum.unfold(1, width, width // 2), samples, norm="forward")
        levels.insert(0, torch.fft.rfft(_power(analytic))[..., : lags + 1] / samples)
    spectra = _over_floor(torch.cat(levels, 1), plan)
    counts = [level.shape[1] for level in levels]
    for width, bands in zip(plan.widths, spectra.split(counts, 1), strict=True):
        bands[..., 2 * width :] = 0  # An envelope has nothing above its band's width.
    return spectra


def _joined(halves: torch.Tensor, quarters: torch.Tensor) -> torch.Tensor:
    """Return the envelope spectra of wide bands, exactly, from those of narrower ones.

    A line at frequency a sums the pairs of a band's bins that are a apart. Each pair lies in one
    half of the band or crosses its middle, and then it is in the two middle quarters but in neither
    alone, as long as a quarter is wider than a.
    """
    crossing = halves[:, 1::2] - quarters[:, 2:-2:4] - quarters[:, 4::4]
    return halves[:, :-2:2] + halves[:, 2::2] + crossing


def _over_floor(low_end: torch.Tensor, plan: BandPlan) -> torch.Tensor:
    """Return the power after a Hann window and padding, scaled so that noise has mean 1."""
    low_end[..., 0] = 0
    # It is the Nyquist bin to `irfft`, and only a CPU ignores that bin's imaginary part.
    low_end.imag[..., -1] = 0
    slow = torch.fft.irfft(low_end)
    slow *= torch.hann_window(plan.bins, dtype=slow.dtype, device=slow.device)
    power = _power(torch.fft.rfft(slow, 2 * plan.bins))[..., : plan.bins]
    # Medians over two orders, an order apart, and straight lines between them.
    sparse = power[..., ::_FLOOR_STRIDE]
    hop = min(max(_FEWEST_FOR_FLOOR, round(2 * plan.turns / _FLOOR_STRIDE)), sparse.shape[-1] // 2)
    medians = row_medians(sparse.unfold(-1, 2 * hop, hop)) / math.log(2)
    knots = torch.cat([medians[..., :1], medians, medians[..., -1:], medians[..., -1:]], -1)
    share = torch.arange(hop * _FLOOR_STRIDE, device=slow.device) / (hop * _FLOOR_STRIDE)
    floor = torch.lerp(knots[..., :-1, None], knots[..., 1:, None], share.to(slow.dtype))
    return power / floor.flatten(-2)[..., : plan.bins].clamp_(min=1e-30)


def row_medians(rows: torch.Tensor) -> torch.Tensor:
    """Return the medians along the last axis: the lower, where two values share the middle."""
    if not rows.is_cpu:
        return rows.median(-1).values
    # NumPy sorts short rows about ten times as fast as torch selects from them.
    return torch.from_numpy(np.sort(rows.numpy())[..., (rows.shape[-1] - 1) // 2])


def _power(z: torch.Tensor) -> torch.Tensor:
    return (z.real * z.real).addcmul_(z.imag, z.imag)
