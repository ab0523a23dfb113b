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
    WIDTH,
    Lanes,
    Vector,
    convert,
    load_wide,
    magnitude,
    multiply_add,
    padded,
    scratch,
    spread,
    spread_wide,
    store,
    widest,
)
from torchentropy.methods import (
    AmplitudeAware,
    Dispersion,
    HistogramMeasure,
    WeightedPermutation,
)

Encoded = tuple[Vector, Vector | None]


@method()
def prepare(self: Any, x: NDArray, length: int, stride: int, statistics: NDArray) -> None:
    """Make the first pass over a series. `statistics` holds the reference's mean and deviation."""


@method(inlined=True)
def encode(self: Any, x: NDArray, t: int, stride: int, like: Vector) -> Any:
    """For the vectors from t on: their symbols, typed `like`, and their weights or None."""


class Patterns(NamedTuple):
    """Ordinal patterns as Lehmer codes, whose digit i counts later samples below sample i."""

    lanes: Lanes
    lags: tuple[int, ...]
    #: [k, t]: how many of the next k + 1 samples of a vector that starts at t are below its first.
    below: NDArray

    def prepare(self, x: NDArray, length: int, stride: int, statistics: NDArray) -> None:
        for t in range(0, length - self.lags[1] * stride, len(self.lanes)):
            _count_below(self, x, t, stride)

    def encode(self, x: NDArray, t: int, stride: int, like: Vector) -> Encoded:
        dimension, lanes = len(self.lags), self.lanes
        codes = spread(0, like)
        for i in range(dimension - 1):
            digit = load_wide(self.below[dimension - 2 - i], t + self.lags[i] * stride, lanes)
            codes = codes * (dimension - i) + convert(digit, like)
        return codes, None


@inline
def _count_below(patterns: Patterns, x: NDArray, t: int, stride: int) -> None:
    lanes, lags, below = patterns.lanes, patterns.lags, patterns.below
    first, count = load_wide(x, t, lanes), spread_wide(0, below, lanes)
    for k in range(1, len(lags)):
        count += convert(load_wide(x, t + lags[k] * stride, lanes) < first, count)
        store(below[k - 1], t, count)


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
        gap, lanes = self.patterns.lags[1] * stride, self.patterns.lanes
        for t in range(0, length, len(lanes)):
            here = load_wide(x, t, lanes)
            sizes = magnitude(convert(here, self.sizes)) * self.size_factor
            steps = magnitude(convert(load_wide(x, t + gap, lanes) - here, self.sizes))
            _count_below(self.patterns, x, t, stride)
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
    if isinstance(measure, Dispersion):
        return Words(widest(), lags, np.array(measure.edges), scratch(size, np.int32))
    # Bytes stay in cache, but only processors with the widest vectors count in them cheaply.
    digits = np.uint8 if len(widest()) > WIDTH else np.int32
    patterns = Patterns(widest(), lags, scratch((measure.dimension - 1, size), digits))
    if isinstance(measure, AmplitudeAware):
        return AmplitudePatterns(patterns, *measure.factors, *scratch((2, size), weights))
    return VariancePatterns(patterns) if isinstance(measure, WeightedPermutation) else patterns
