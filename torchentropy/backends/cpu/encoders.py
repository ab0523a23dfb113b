"""Encoders turn embedded vectors into symbols, in two passes over a series.

The first pass works out what neighbouring vectors share, and the second joins it into symbols.
Two short loops also overlap better in the processor than one long chain of dependent operations.
`lags` is a tuple, so the dimension is known when compiling and loops over it are unrolled.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchentropy.compiled.jit import inline, method
from torchentropy.compiled.lanes import (
    Lanes,
    Vector,
    bit_count,
    convert,
    larger,
    load_wide,
    magnitude,
    mask_bits,
    multiply_add,
    padded,
    root,
    scratch,
    select,
    smaller,
    spread,
    spread_wide,
    store,
    widest,
)
from torchentropy.methods import (
    AmplitudeAware,
    Dispersion,
    Diversity,
    HistogramMeasure,
    WeightedPermutation,
)

Encoded = tuple[Vector, Vector | None]

#: Stands for a vector that is left out.
NO_SYMBOL = -1
# Below this product of squared lengths, float32 may underflow.
_TINY = 2.0**-100


@method()
def prepare(self: Any, x: NDArray, length: int, stride: int, statistics: NDArray) -> None:
    """Make the first pass over a series. `statistics` holds the reference's mean and deviation."""


@method(inlined=True)
def encode(self: Any, x: NDArray, t: int, stride: int, like: Vector) -> Any:
    """For the vectors from t on: their symbols, typed `like`, and their weights or None."""


class Cosines(NamedTuple):
    """Diversity's bins, exactly as defined in float64, for series without a stride.

    They are found in float32. A vector of cosines of which one is too near an edge for that, or too
    small, is then redone by the operations of the definition in their order.
    """

    lanes: Lanes
    lags: tuple[int, ...]
    bins: int
    #: The series in float32. The symbols take its place as they are found.
    rounded: NDArray
    symbols: NDArray

    def prepare(self, x: NDArray, length: int, stride: int, statistics: NDArray) -> None:
        lanes, delay = self.lanes, self.lags[1]
        for t in range(0, length, len(lanes)):
            store(self.rounded, t, convert(load_wide(x, t, lanes), self.rounded))
        count = length - self.lags[-1] - 1
        for start in range(0, count, 64 * len(lanes)):
            stop = min(count, start + 64 * len(lanes))
            # Known to be 1, the delay lets the two vectors of a pair share their loads.
            if delay == 1:
                doubts = _bin_roughly(self, start, stop, 1)
            else:
                doubts = _bin_roughly(self, start, stop, delay)
            while doubts:
                _bin_exactly(self, x, start + len(lanes) * bit_count(~doubts & (doubts - 1)))
                doubts &= doubts - 1

    def encode(self, x: NDArray, t: int, stride: int, like: Vector) -> Encoded:
        lanes = self.lanes
        return convert(load_wide(self.symbols, t, lanes), like), None


@inline
def _bin_roughly(self: Cosines, start: int, stop: int, delay: int) -> int:
    """Bin up to 64 vectors of cosines, and return a bit for each that is set if it is in doubt."""
    lanes, x, half = self.lanes, self.rounded, self.bins / 2
    # More than all rounding in float32 can move a cosine, in bins.
    margin = self.bins * (len(self.lags) + 8) * 2.0**-24
    doubts, bit = 0, 1
    for t in range(start, stop, len(lanes)):
        u, v = load_wide(x, t, lanes), load_wide(x, t + 1, lanes)
        dots, first, second = u * v, u * u, v * v
        for j in range(1, len(self.lags)):
            u, v = load_wide(x, t + j * delay, lanes), load_wide(x, t + j * delay + 1, lanes)
            dots = multiply_add(u, v, dots)
            first, second = multiply_add(u, u, first), multiply_add(v, v, second)
        squares = first * second
        cosines = smaller(dots / root(larger(squares, _TINY)), 1 - 1 / self.bins)
        low = convert(multiply_add(cosines, half, half - margin), np.int32)
        high = convert(multiply_add(cosines, half, half + margin), np.int32)
        store(self.symbols, t, low)
        doubts |= bit * (mask_bits((low != high) | (squares < _TINY)) != 0)
        bit <<= 1
    return doubts


@inline
def _bin_exactly(self: Cosines, x: NDArray, t: int) -> None:
    lanes = self.lanes
    dots = first = second = spread_wide(0, x, lanes)
    for j in range(len(self.lags)):
        u, v = load_wide(x, t + self.lags[j], lanes), load_wide(x, t + self.lags[j] + 1, lanes)
        dots, first, second = dots + u * v, first + u * u, second + v * v
    lengths = root(first * second)
    position = (dots / lengths + 1) * (self.bins / 2)
    bins = convert(smaller(larger(position, 0), self.bins - 1), np.int32)
    store(self.symbols, t, select(lengths > 0, bins, NO_SYMBOL))


class Patterns(NamedTuple):
    """Ordinal patterns as Lehmer codes, whose digit i counts later samples below sample i."""

    lanes: Lanes
    lags: tuple[int, ...]
    #: [k, t]: how many of the next k + 1 samples of a vector that starts at t are below its first.
    below: NDArray

    def prepare(self, x: NDArray, length: int, stride: int, statistics: NDArray) -> None:
        lanes = self.lanes
        for t in range(0, length - self.lags[1] * stride, len(lanes)):
            first, count = load_wide(x, t, lanes), spread_wide(0, self.below, lanes)
            for k in range(1, len(self.lags)):
                count += convert(load_wide(x, t + self.lags[k] * stride, lanes) < first, count)
                store(self.below[k - 1], t, count)

    def encode(self, x: NDArray, t: int, stride: int, like: Vector) -> Encoded:
        dimension, lanes = len(self.lags), self.lanes
        codes = spread(0, like)
        for i in range(dimension - 1):
            digit = load_wide(self.below[dimension - 2 - i], t + self.lags[i] * stride, lanes)
            codes = codes * (dimension - i) + convert(digit, like)
        return codes, None


class VariancePatterns(NamedTuple):
    """Ordinal patterns, weighted in proportion to their variance."""

    patterns: Patterns

    def prepare(self, x: NDArray, length: int, stride: int, statistics: NDArray) -> None:
        self.patterns.prepare(x, length, stride, statistics)

    def encode(self, x: NDArray, t: int, stride: int, like: Vector) -> Encoded:
        lags, lanes = self.patterns.lags, self.patterns.lanes
        first = load_wide(x, t, lanes)
        sums = squares = spread(0, first)
        for j in range(1, len(lags)):
            step = load_wide(x, t + lags[j] * stride, lanes) - first
            sums, squares = sums + step, multiply_add(step, step, squares)
        codes, _ = self.patterns.encode(x, t, stride, like)
        return codes, squares * len(lags) - sums * sums


class AmplitudePatterns(NamedTuple):
    """Ordinal patterns, weighted by their sizes and their steps."""

    patterns: Patterns
    size_factor: float
    step_factor: float
    #: What each sample adds to a weight: by its size alone, and with the step that follows it.
    sizes: NDArray
    links: NDArray

    def prepare(self, x: NDArray, length: int, stride: int, statistics: NDArray) -> None:
        self.patterns.prepare(x, length, stride, statistics)
        gap, lanes = self.patterns.lags[1] * stride, self.patterns.lanes
        for t in range(0, length, len(lanes)):
            here = load_wide(x, t, lanes)
            sizes = magnitude(convert(here, self.sizes)) * self.size_factor
            steps = magnitude(convert(load_wide(x, t + gap, lanes) - here, self.sizes))
            store(self.sizes, t, sizes)
            store(self.links, t, multiply_add(steps, self.step_factor, sizes))

    def encode(self, x: NDArray, t: int, stride: int, like: Vector) -> Encoded:
        lags, lanes = self.patterns.lags, self.patterns.lanes
        weights = load_wide(self.sizes, t + lags[-1] * stride, lanes)
        for j in range(len(lags) - 1):
            weights += load_wide(self.links, t + lags[j] * stride, lanes)
        codes, _ = self.patterns.encode(x, t, stride, like)
        return codes, weights


class Words(NamedTuple):
    """Dispersion's words."""

    lanes: Lanes
    lags: tuple[int, ...]
    edges: NDArray
    #: The class of each sample.
    letters: NDArray

    def prepare(self, x: NDArray, length: int, stride: int, statistics: NDArray) -> None:
        mean, deviation, lanes = statistics[0], statistics[1], self.lanes
        # With no deviation every sample is at or above every edge, which is one class.
        for t in range(0, length, len(lanes)):
            offsets = load_wide(x, t, lanes) - mean
            letters = spread_wide(0, self.letters, lanes)
            for edge in self.edges:
                letters += convert(offsets >= edge * deviation, letters)
            store(self.letters, t, letters)

    def encode(self, x: NDArray, t: int, stride: int, like: Vector) -> Encoded:
        words, lanes = spread(0, like), self.lanes
        for j in range(len(self.lags)):
            letters = load_wide(self.letters, t + self.lags[j] * stride, lanes)
            words = words * (len(self.edges) + 1) + convert(letters, like)
        return words, None


def encoder_for(measure: HistogramMeasure, length: int, weights: type) -> Any:
    """A fresh encoder for series of at most `length` samples, with weights of this dtype."""
    lags, size = tuple(j * measure.delay for j in range(measure.dimension)), padded(length)
    if isinstance(measure, Diversity):
        rounded = scratch(size, np.float32)
        return Cosines(widest(), lags, measure.bins, rounded, rounded.view(np.int32))
    if isinstance(measure, Dispersion):
        return Words(widest(), lags, np.array(measure.edges), scratch(size, np.int32))
    patterns = Patterns(widest(), lags, scratch((measure.dimension - 1, size), np.int32))
    if isinstance(measure, AmplitudeAware):
        return AmplitudePatterns(patterns, *measure.factors, *scratch((2, size), weights))
    return VariancePatterns(patterns) if isinstance(measure, WeightedPermutation) else patterns
