"""The tally of spectral entropy."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchentropy.backends.cpu.derivations import Derivation
from torchentropy.backends.cpu.histograms import take_entropy
from torchentropy.backends.cpu.jobs import Filler
from torchentropy.backends.cpu.periodogram import (
    Periodogram,
    add_powers,
    is_direct,
    periodogram_for,
)
from torchentropy.backends.cpu.tallies import Kernel, Reads, Setup
from torchentropy.compiled.jit import keep_small
from torchentropy.compiled.memory import padded, scratch
from torchentropy.methods import PowerSpectral

# The longest windows that the tally takes: whole, without and with a convolution, and in a view.
_LONGEST_DIRECT, _LONGEST_CONVOLVED, _LONGEST_DERIVED = 2**16, 2**12, 2**18

_POWERS_USED, _FREQUENCIES = range(2)


class PowerSpectralTally(NamedTuple):
    """The sum of the periodograms; see `tallies` for the methods."""

    periodogram: Periodogram
    normalize: bool
    #: One of the interleaved series.
    series: NDArray
    powers: NDArray
    state: NDArray
    #: Offsets that are pooled come interleaved, which tells how long the shortest is.
    widest_stride: int

    def add(self, series: NDArray, length: int, stride: int, statistics: NDArray) -> None:
        keep_small()
        count = length // stride
        for offset in range(stride):
            for t in range(count if stride > 1 else 0):
                self.series[t] = series[0, np.uint64(offset + t * stride)]
            x = self.series if stride > 1 else series[0]
            self.state[_POWERS_USED] = add_powers(self.periodogram, x, count, self.powers)
        self.state[_FREQUENCIES] = count // 2 + 1

    def finish(self, apart: int) -> float:
        powers, lanes = self.powers, self.periodogram.there.lanes
        entropy = take_entropy(powers, self.state[_POWERS_USED], powers, lanes)
        return entropy / math.log(self.state[_FREQUENCIES]) if self.normalize else entropy


def _tally(measure: PowerSpectral, setup: Setup) -> PowerSpectralTally:
    view, half = setup.derivation, padded(setup.length // 2 + 32)
    return PowerSpectralTally(
        periodogram_for(view.lengths(setup.length), setup.dtype),
        measure.normalize,
        scratch(half, np.float64),
        scratch(half, setup.sum_dtype),
        np.zeros(2, np.int64),
        1 if view.average_offsets else setup.length,
    )


def _bypass(measure: PowerSpectral, setup: Setup) -> Filler | None:
    # The length alone decides, since the batch must change no bit of a result.
    longest = _LONGEST_DIRECT if is_direct(setup.length) else _LONGEST_CONVOLVED
    if setup.derivation != Derivation() or setup.length <= longest:
        return None
    from torchentropy.backends.cpu import long_spectra  # SciPy is slow to import.

    return long_spectra.filler(measure, setup)


def _refusal(measure: PowerSpectral, view: Derivation, channels: int, length: int) -> str | None:
    if length > _LONGEST_DERIVED and view != Derivation():
        return f"with this view, its kernel takes at most {_LONGEST_DERIVED} samples in a window"
    return None


POWER_SPECTRAL = Kernel(
    _tally, Reads.PROPORTIONS, refusal=_refusal, bypass=_bypass, needs_exact_length=True
)
