"""The encoder of increment entropy."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchentropy.backends.cpu.encoders import Encoded, lags_of
from torchentropy.backends.cpu.symbols import tally_of
from torchentropy.backends.cpu.tallies import Kernel, Reads
from torchentropy.compiled.jit import inline
from torchentropy.compiled.lanes import (
    Lanes,
    Vector,
    convert,
    larger,
    load_wide,
    magnitude,
    multiply_add,
    root,
    select,
    smaller,
    spread,
    widest,
)
from torchentropy.methods import Increment
from torchentropy.methods.numerics import TIE_SLACK


class IncrementEncoder(NamedTuple):
    """Words of steps. A step's letter depends on its word, so there is no first pass."""

    lanes: Lanes
    lags: tuple[int, ...]
    resolution: int
    margin: float

    def prepare(self, x: NDArray, length: int, stride: int, statistics: NDArray) -> None:
        pass

    def encode(self, x: NDArray, t: int, stride: int, like: Vector) -> Encoded:
        lags, lanes, most = self.lags, self.lanes, self.resolution
        first = _steps(x, t, stride, lanes)
        sums = squares = spread(0, first)
        for j in range(1, len(lags)):
            gaps = _steps(x, t + lags[j] * stride, stride, lanes) - first
            sums, squares = sums + gaps, multiply_add(gaps, gaps, squares)
        if len(lags) == 2:
            deviation = magnitude(sums) * math.sqrt(0.5)
        else:
            deviation = root((squares - sums * sums * (1 / len(lags))) * (1 / (len(lags) - 1)))
        is_spread = deviation > multiply_add(magnitude(first), TIE_SLACK, self.margin)
        gain = select(is_spread, most * (1 + TIE_SLACK) / deviation, 0)
        words = spread(0, like)
        for j in range(len(lags)):
            steps = _steps(x, t + lags[j] * stride, stride, lanes)
            if len(lags) > 2:
                steps += smaller(larger(steps, -self.margin), self.margin)
            letters = convert(smaller(larger(steps * gain, -most), most), np.int32) + most
            words = words * (2 * most + 1) + convert(letters, like)
        return words, None


@inline
def _steps(x: NDArray, t: int, stride: int, lanes: Lanes) -> Vector:
    return load_wide(x, t + stride, lanes) - load_wide(x, t, lanes)


def _encoder(measure: Increment, length: int, weights: type) -> IncrementEncoder:
    return IncrementEncoder(widest(), lags_of(measure), measure.resolution, measure.margin)


INCREMENT = Kernel(tally_of(_encoder), Reads.VALUES)
