"""Diversity entropy's tally in float32, which also tells when float32 was not enough.

That happens when cosines lie on the bins' edges, as with coarse quantisation, or when vectors are
as small as the window's rounding, as in the difference nodes of a smooth signal.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchentropy.backends.cpu.histograms import take_entropy
from torchentropy.backends.cpu.series import LONGEST_ROUGH_SUM
from torchentropy.backends.cpu.views import DOUBTFUL
from torchentropy.compiled.jit import inline, routine
from torchentropy.compiled.lanes import (
    WIDTH,
    Vector,
    convert,
    lane_numbers,
    lane_sum,
    larger,
    load,
    mask_bits,
    multiply_add,
    padded,
    root,
    scratch,
    select,
    smaller,
    spread,
    store,
)
from torchentropy.methods import Diversity

# float32 cosines are not accurate enough for finer bins.
MOST_BINS = 256

# Cosines are placed to 2**-14 of a bin, and are near an edge within one such step of it.
_STEP_BITS = 14
_STEPS = 1 << _STEP_BITS
# A series is doubtful when more than one cosine in this many is near an edge,
_NEAR_SHARE = 128
# or when one pair's vectors are below about 2**-16 of the window's peak.
_TINY_LENGTHS = 2.0**-32
# Cosines at a time, so that their intermediates stay in the first-level cache.
_BLOCK = 512


class RoughDiversity(NamedTuple):
    """A tally; see `views` for the methods."""

    lags: tuple[int, ...]
    bins: int
    divisor: float
    counts: NDArray
    #: A square table of the counts of two bins at once, which halves the additions.
    pairs: NDArray
    dots: NDArray
    lengths: NDArray
    places: NDArray
    doubtful: NDArray
    widest_stride: int = 1

    def add(self, series: NDArray, length: int, stride: int, statistics: NDArray) -> None:
        count = length - self.lags[-1] - 1
        # Adding up the table's margins pays only for a series about as long as the table.
        in_pairs = count >= len(self.pairs)
        for channel in range(len(series)):
            doubtful = 0
            for start in range(0, count, _BLOCK):
                size = min(_BLOCK, count - start)
                _measure_vectors(series[channel, start:], size, self)
                doubtful += _count_block(self, size, in_pairs)
            self.doubtful[0] |= doubtful * _NEAR_SHARE > count
        if in_pairs:
            _add_margins(self.pairs, self.counts)

    def finish(self, apart: int) -> float:
        entropy = take_entropy(self.counts, len(self.counts), np.float32)
        doubtful, self.doubtful[0] = self.doubtful[0], False
        return DOUBTFUL if doubtful else entropy / self.divisor


@inline
def _measure_vectors(x: NDArray, count: int, tally: RoughDiversity) -> None:
    """Each vector's length, and its dot product with the next."""
    lags = tally.lags
    for t in range(0, count + 1, WIDTH):
        u = load(x, t)
        dots, squares = u * load(x, t + 1), u * u
        for j in range(1, len(lags)):
            u = load(x, t + lags[j])
            dots = multiply_add(u, load(x, t + lags[j] + 1), dots)
            squares = multiply_add(u, u, squares)
        store(tally.dots, t, dots)
        store(tally.lengths, t, root(squares))


@inline
def _place(tally: RoughDiversity, t: int) -> tuple[Vector, Vector, Vector]:
    """Each cosine's bin, 1 where it is near an edge between two bins, and its denominator."""
    half = tally.bins * _STEPS / 2
    lengths = load(tally.lengths, t) * load(tally.lengths, t + 1)
    position = multiply_add(load(tally.dots, t) / lengths, half, half)
    steps = convert(smaller(larger(position, _STEPS / 2), 2 * half - _STEPS / 2), np.int32)
    return steps >> _STEP_BITS, convert((steps + 1) & (_STEPS - 2) == 0, np.int32), lengths


@inline
def _count_block(tally: RoughDiversity, count: int, in_pairs: bool) -> int:
    """Count the cosines of the measured vectors, and return how many are doubtful."""
    counts, places = tally.counts, tally.places
    paired = count // (2 * WIDTH) * WIDTH
    side = len(counts) if in_pairs else 1 << 16
    near, least = spread(0, np.int32), spread(1, np.float32)
    for t in range(0, paired, WIDTH):
        bins_a, near_a, lengths_a = _place(tally, t)
        bins_b, near_b, lengths_b = _place(tally, t + paired)
        near, least = near + near_a + near_b, smaller(smaller(lengths_a, lengths_b), least)
        store(places, t, bins_a * side + bins_b)
    if in_pairs:
        for t in range(paired):
            tally.pairs[np.uint32(places[t])] += 1
    else:
        for t in range(paired):
            counts[np.uint16(places[t])] += 1
            counts[np.uint16(places[t] >> 16)] += 1

    for t in range(2 * paired, count, WIDTH):
        bins, near_a, lengths = _place(tally, t)
        is_counted = lane_numbers(bins) < count - t
        near += select(is_counted, near_a, 0)
        least = smaller(select(is_counted, lengths, 1), least)
        store(places, 0, bins)
        for k in range(min(WIDTH, count - t)):
            counts[np.uint32(places[k])] += 1
    return LONGEST_ROUGH_SUM if mask_bits(least < _TINY_LENGTHS) else lane_sum(near)


@routine
def _add_margins(pairs: NDArray, counts: NDArray) -> None:
    """Add the table's row and column sums to the counts, and empty it."""
    side = len(counts)
    for row in range(side):
        sums = spread(0, pairs)
        for k in range(0, side, WIDTH):
            sums += load(pairs, row * side + k)
        counts[row] += lane_sum(sums)
    for k in range(0, side, WIDTH):
        sums = load(counts, k)
        for row in range(side):
            sums += load(pairs, row * side + k)
            store(pairs, row * side + k, 0)
        store(counts, k, sums)


def tally_for(measure: Diversity) -> RoughDiversity:
    """A fresh tally."""
    side = -(-measure.bins // WIDTH) * WIDTH
    return RoughDiversity(
        tuple(j * measure.delay for j in range(measure.dimension)),
        measure.bins,
        measure.divisor,
        scratch(side, np.int32),
        scratch(side * side, np.int32),
        scratch(padded(_BLOCK), np.float32),
        scratch(padded(_BLOCK), np.float32),
        scratch(_BLOCK, np.int32),
        np.zeros(1, np.bool_),
    )
