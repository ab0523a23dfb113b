"""The tally of fuzzy entropy."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchentropy.backends.cpu.elementary import half_to_the
from torchentropy.backends.cpu.matches import log_ratio
from torchentropy.backends.cpu.views import DOUBTFUL
from torchentropy.compiled.jit import routine
from torchentropy.compiled.lanes import (
    WIDTH,
    convert,
    lane_sum,
    larger,
    load,
    magnitude,
    padded,
    scratch,
    spread,
    store,
)
from torchentropy.methods import Fuzzy

# exp(-(d/r)²) = 2**-((d·_TO_BASE_TWO/r)²)
_TO_BASE_TWO = math.sqrt(math.log2(math.e))
# Below this, the terms that underflow in float32 could matter.
_LEAST_ROUGH_SUM = 1e-20


class Similarities(NamedTuple):
    """Fuzzy entropy's tally; see `views` for the methods."""

    short_lags: tuple[int, ...]
    long_lags: tuple[int, ...]
    tolerance: float
    #: (coordinate, template): templates less their means, in units of the radius.
    shapes: NDArray
    sums: NDArray
    widest_stride: int = 1

    def add(self, series: NDArray, length: int, stride: int, statistics: NDArray) -> None:
        radius, count = self.tolerance * statistics[0, 1], length - self.long_lags[-1]
        gain = _TO_BASE_TWO / radius if radius > 0 else 0.0
        self.sums[0] += _similarity(series[0], count, self.short_lags, gain, self.shapes)
        self.sums[1] += _similarity(series[0], count, self.long_lags, gain, self.shapes)

    def finish(self, apart: int) -> float:
        short, long = self.sums[0], self.sums[1]
        self.sums[0] = self.sums[1] = 0
        if self.shapes.itemsize == 4 and min(short, long) < _LEAST_ROUGH_SUM:
            return DOUBTFUL
        return log_ratio(short, long)


@routine
def _similarity(
    x: NDArray, count: int, lags: tuple[int, ...], gain: float, shapes: NDArray
) -> float:
    """The summed similarity of all pairs of the first `count` templates."""
    for t in range(0, count, WIDTH):
        first, sums = load(x, t), spread(0, x)
        for j in range(1, len(lags)):
            sums += load(x, t + lags[j]) - first
        for j in range(len(lags)):
            shape = (load(x, t + lags[j]) - first) - sums / len(lags)
            store(shapes[j], t, convert(shape * gain, shapes))
    for j in range(len(lags)):
        store(shapes[j], count, np.inf)

    # The two values of a centred pair mirror each other, so one of them gives the distance.
    compared = 1 if len(lags) == 2 else len(lags)
    total = 0.0
    for own in range(count):
        row = spread(0, shapes)
        for t in range(own + 1, count, WIDTH):
            distance = magnitude(load(shapes[0], t) - shapes[0, own])
            for j in range(1, compared):
                distance = larger(magnitude(load(shapes[j], t) - shapes[j, own]), distance)
            row += half_to_the(distance * distance)
        total += lane_sum(row)
    return total


def tally_for(measure: Fuzzy, length: int, dtype: type) -> Similarities:
    """A fresh tally that compares templates in `dtype`."""
    lags = tuple(j * measure.delay for j in range(measure.dimension + 1))
    shapes = scratch((len(lags), padded(length)), dtype)
    return Similarities(lags[:-1], lags, measure.tolerance, shapes, np.zeros(2))
