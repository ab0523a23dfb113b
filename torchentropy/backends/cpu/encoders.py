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
    Vector,
    convert,
    larger,
    load,
    magnitude,
    multiply_add,
    padded,
    root,
    scratch,
    select,
    smaller,
    spread,
    store,
)
from torchentropy.methods import (
    AmplitudeAware,
    Dispersion,
    Diversity,
    HistogramMeasure,
    WeightedPermutation,
)

Encoded = tuple[Vector, Vector | None]


@method()
def prepare(self: Any, x: NDArray, length: int, stride: int, statistics: NDArray) -> None:
    """Make the first pass over a series. `statistics` holds the reference's mean and deviation."""


@method(inlined=True)
def encode(self: Any, x: NDArray, t: int, stride: int, like: NDArray) -> Any:
    """For the vectors from t on: their symbols, typed `like`, and their weights or None."""


@inline
def _sum_of_products(x: NDArray, t: int, lags: tuple[int, ...], stride: int, gap: int) -> Vector:
    products = load(x, t) * load(x, t + gap)
    for j in range(1, len(lags)):
        at = t + lags[j] * stride
        products += load(x, at) * load(x, at + gap)
    return products


class Cosines(NamedTuple):
    """Diversity's bins, by the operations of its definition in their order."""

    lags: tuple[int, ...]
    bins: int
    dots: NDArray
    squares: NDArray

    def prepare(self, x: NDArray, length: int, stride: int, statistics: NDArray) -> None:
        count = length - self.lags[-1] * stride
        for t in range(0, count, WIDTH):
            store(self.squares, t, _sum_of_products(x, t, self.lags, stride, 0))
            store(self.dots, t, _sum_of_products(x, t, self.lags, stride, stride))

    def encode(self, x: NDArray, t: int, stride: int, like: NDArray) -> Encoded:
        lengths = root(load(self.squares, t) * load(self.squares, t + stride))
        position = (load(self.dots, t) / lengths + 1) * (self.bins / 2)
        bins = convert(smaller(larger(position, 0), self.bins - 1), like)
        return bins, select(lengths > 0, spread(1, x), 0)


class Patterns(NamedTuple):
    """Ordinal patterns as Lehmer codes, whose digit i counts later samples below sample i."""

    lags: tuple[int, ...]
    #: [k, t]: how many of the next k + 1 samples of a vector that starts at t are below its first.
    below: NDArray

    def prepare(self, x: NDArray, length: int, stride: int, statistics: NDArray) -> None:
        for t in range(0, length - self.lags[1] * stride, WIDTH):
            first, count = load(x, t), spread(0, self.below)
            for k in range(1, len(self.lags)):
                count += convert(load(x, t + self.lags[k] * stride) < first, count)
                store(self.below[k - 1], t, count)

    def encode(self, x: NDArray, t: int, stride: int, like: NDArray) -> Encoded:
        dimension = len(self.lags)
        codes = spread(0, like)
        for i in range(dimension - 1):
            digit = load(self.below[dimension - 2 - i], t + self.lags[i] * stride)
            codes = codes * (dimension - i) + convert(digit, like)
        return codes, None


class VariancePatterns(NamedTuple):
    """Ordinal patterns, weighted in proportion to their variance."""

    patterns: Patterns

    def prepare(self, x: NDArray, length: int, stride: int, statistics: NDArray) -> None:
        self.patterns.prepare(x, length, stride, statistics)

    def encode(self, x: NDArray, t: int, stride: int, like: NDArray) -> Encoded:
        lags, first = self.patterns.lags, load(x, t)
        sums = squares = spread(0, x)
        for j in range(1, len(lags)):
            step = load(x, t + lags[j] * stride) - first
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
        gap = self.patterns.lags[1] * stride
        for t in range(0, length, WIDTH):
            here = load(x, t)
            sizes = magnitude(convert(here, self.sizes)) * self.size_factor
            steps = magnitude(convert(load(x, t + gap) - here, self.sizes))
            store(self.sizes, t, sizes)
            store(self.links, t, multiply_add(steps, self.step_factor, sizes))

    def encode(self, x: NDArray, t: int, stride: int, like: NDArray) -> Encoded:
        lags = self.patterns.lags
        weights = load(self.sizes, t + lags[-1] * stride)
        for j in range(len(lags) - 1):
            weights += load(self.links, t + lags[j] * stride)
        codes, _ = self.patterns.encode(x, t, stride, like)
        return codes, weights


class Words(NamedTuple):
    """Dispersion's words."""

    lags: tuple[int, ...]
    edges: NDArray
    #: The class of each sample.
    letters: NDArray

    def prepare(self, x: NDArray, length: int, stride: int, statistics: NDArray) -> None:
        mean, deviation = statistics[0], statistics[1]
        # With no deviation every sample is at or above every edge, which is one class.
        for t in range(0, length, WIDTH):
            offsets = load(x, t) - mean
            letters = spread(0, x)
            for edge in self.edges:
                letters += select(offsets >= edge * deviation, spread(1, x), 0)
            store(self.letters, t, convert(letters, self.letters))

    def encode(self, x: NDArray, t: int, stride: int, like: NDArray) -> Encoded:
        words = spread(0, like)
        for j in range(len(self.lags)):
            letters = load(self.letters, t + self.lags[j] * stride)
            words = words * (len(self.edges) + 1) + convert(letters, like)
        return words, None


def encoder_for(measure: HistogramMeasure, length: int, weights: type) -> Any:
    """A fresh encoder for series of at most `length` samples, with weights of this dtype."""
    lags, size = tuple(j * measure.delay for j in range(measure.dimension)), padded(length)
    if isinstance(measure, Diversity):
        return Cosines(lags, measure.bins, *scratch((2, size), np.float64))
    if isinstance(measure, Dispersion):
        return Words(lags, np.array(measure.edges), scratch(size, np.int32))
    patterns = Patterns(lags, scratch((measure.dimension - 1, size), np.int32))
    if isinstance(measure, AmplitudeAware):
        return AmplitudePatterns(patterns, *measure.factors, *scratch((2, size), weights))
    return VariancePatterns(patterns) if isinstance(measure, WeightedPermutation) else patterns
