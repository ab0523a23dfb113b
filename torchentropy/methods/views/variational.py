"""Variational mode decomposition (Dragomiretskiy and Zosso 2014).

The spectrum of a mirrored series is its cosine transform but for a phase, and the method's filters
are real. So it runs on the cosine transform: a quarter of the numbers, for the same modes.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar

import torch
from torch import Tensor

from torchentropy.methods.numerics import divided, irfft, mean, rfft, total, unit_gain
from torchentropy.methods.stopping import check_stop
from torchentropy.methods.views.view import DecomposingView, Position, View, whole


@dataclass(frozen=True)
class VariationalModes(DecomposingView):
    """The view of the modes of variational mode decomposition (VMD), fastest first.

    The ends are mirrored, the centres start evenly spread, and there is no dual ascent. Each series
    stops by itself, at a relative change of 1e-7 or after 500 passes. The mean and the deviation
    that a measure needs come from each mode.

    Args:
        count: How many modes.
        alpha: The penalty on a mode's bandwidth. A larger one gives narrower modes.
        each: The view that is taken of each mode, such as `Multiscale(5)`.

    Raises:
        ValueError: A setting is out of range.
    """

    count: int = 4
    alpha: float = 2000.0
    each: View = field(default_factory=whole)

    most_passes: ClassVar[int] = 500
    #: The passes end once the modes' squared changes, each over its mode's power, add up to less.
    settled: ClassVar[float] = 1e-7

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_integer("count", 1, 256)
        self._check_number("alpha", 1e-6, 1e15)

    @property
    def positions(self) -> list[Position]:
        return [Position("mode", k) for k in range(1, self.count + 1)]

    def series(self, x: Tensor, share: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """Map finite (rows, time) to its modes. A back end may give its own `share`."""
        gain = unit_gain(x.abs().amax(-1, keepdim=True))
        spectra = (share or self.share)(_to_cosines(x * gain))
        return _from_cosines(spectra).div_(gain.unsqueeze(1))

    def share(self, spectrum: Tensor) -> Tensor:
        """Share cosine transforms (rows, bins) among the modes, as (rows, modes, bins)."""
        rows, bins = spectrum.shape
        frequencies = divided(torch.arange(bins).to(spectrum), 2 * bins)
        centres = divided(torch.arange(self.count).to(spectrum), 2 * self.count).repeat(rows, 1)
        modes = spectrum.new_zeros(rows, self.count, bins)
        shared, unsettled = torch.empty_like(modes), torch.arange(rows, device=modes.device)
        for done in range(1, self.most_passes + 1):
            check_stop()
            change = spectrum.new_zeros(len(spectrum))
            for mode, centre in zip(modes.unbind(1), centres.unbind(1), strict=True):
                free = spectrum + mode
                new = free / (1 + self.alpha * (frequencies - centre.unsqueeze(1)).square())
                moved, before = total((new - mode).square()), total(mode.square())
                change += (moved / before).where(moved > 0, 0.0)
                squares = new.square()
                power = total(squares)
                centre.copy_((total(squares * frequencies) / power).where(power > 0, centre))
                mode.copy_(new)
                spectrum = free - new
            ends = (change < self.settled) | (done == self.most_passes)
            if ends.any():
                order = centres[ends].argsort(dim=1, descending=True, stable=True)
                shared[unsettled[ends]] = modes[ends].take_along_dim(order.unsqueeze(-1), 1)
                unsettled, spectrum, modes, centres = (
                    values[~ends] for values in (unsettled, spectrum, modes, centres)
                )
            if len(unsettled) == 0:
                break
        return shared


# Both transforms keep the mean apart, so that a constant's modes hold no rounding.


def _to_cosines(x: Tensor) -> Tensor:
    """Σ x[t] cos(πk(t + ½)/N) for each k < N, over the last axis."""
    length, level = x.shape[-1], mean(x)
    bins = rfft(x - level, 2 * length)[..., :length]
    cosines, sines = _half_sample_turns(x)
    spectrum = bins.real * cosines + bins.imag * sines
    spectrum[..., :1] = level * length
    return spectrum


def _from_cosines(spectrum: Tensor) -> Tensor:
    """Undo `_to_cosines`."""
    length = spectrum.shape[-1]
    cosines, sines = _half_sample_turns(spectrum)
    bins = torch.complex(spectrum * (2 * cosines), spectrum * (2 * sines))
    bins[..., 0] = 0
    return irfft(bins, 2 * length)[..., :length] + divided(spectrum[..., :1], length)


def _half_sample_turns(like: Tensor) -> tuple[Tensor, Tensor]:
    length = like.shape[-1]
    angles = torch.arange(length).to(like) * (math.pi / (2 * length))
    return angles.cos(), angles.sin()
