"""Passes over one padded series: loading, centring and moments."""

import math

import numpy as np
from numpy.typing import NDArray

from torchentropy.compiled.jit import inline, keep_small, routine
from torchentropy.compiled.lanes import (
    WIDTH,
    Vector,
    convert,
    lane,
    lane_numbers,
    lane_sum,
    larger,
    load,
    multiply_add,
    select,
    smaller,
    spread,
    store,
)
from torchentropy.methods.numerics import MEAN_BITS

# float32 sums of more terms than this are not accurate enough.
LONGEST_ROUGH_SUM = 2**16

_MEAN_STEPS = 2.0**MEAN_BITS


@inline
def only_first(count: int, vector: Vector) -> Vector:
    """The vector with all but its first `count` lanes set to zero."""
    return select(lane_numbers(vector) < count, vector, 0)


@routine
def copy_in(samples: NDArray, series: NDArray) -> float:
    """Copy samples into a padded series and return their peak size, or NaN if any is not finite."""
    keep_small()
    length = len(samples)
    whole = length - length % WIDTH
    peaks = poison = spread(0, samples)
    for t in range(0, whole, WIDTH):
        x = load(samples, t)
        peaks = larger(larger(x, 0 - x), peaks)
        poison += x - x
        store(series, t, convert(x, series))
    peak = np.float64(0)
    for k in range(WIDTH):
        peak = max(peak, lane(peaks, k))
    spoilt = np.float64(lane_sum(poison))
    for t in range(whole, length):
        series[t] = samples[t]
        peak = max(peak, abs(samples[t]))
        spoilt += samples[t] - samples[t]
    return peak + spoilt


@inline
def unit_gain(magnitude: float, like: NDArray) -> float:
    """The power of two that brings `magnitude` into [0.5, 1), within the range of `like`."""
    least = np.finfo(like.dtype).tiny * _MEAN_STEPS
    return math.ldexp(1.0, -math.frexp(max(magnitude, least))[1])


@routine
def normalise(series: NDArray, length: int, gain: float, center: bool) -> None:
    """Scale by `gain` and, if `center`, remove the mean as `methods.numerics.centred` does."""
    keep_small()
    coarse = fine = 0.0
    if center:
        store(series, length, series[0])
        first = np.float64(series[0]) * gain
        lows = highs = spread(first, series)
        sums = spread(0, series)
        for t in range(0, length, WIDTH):
            x = load(series, t) * gain
            lows, highs, sums = smaller(x, lows), larger(x, highs), sums + (x - first)
        low = high = first
        for k in range(WIDTH):
            low, high = min(low, lane(lows, k)), max(high, lane(highs, k))
        steps = unit_gain(high - low, series) * _MEAN_STEPS
        coarse, fine = low, np.rint((lane_sum(sums) / length + (first - low)) * steps) / steps
        if series.itemsize == 4:
            # Two float32 terms hold the mean without adding an error as large as the range's.
            mean = coarse + fine
            coarse = np.float64(np.float32(mean))
            fine = mean - coarse
    for t in range(0, length, WIDTH):
        store(series, t, (load(series, t) * gain - coarse) - fine)


@routine
def moments(series: NDArray, length: int) -> tuple[float, float]:
    """The mean and the standard deviation. A constant's are exact."""
    keep_small()
    whole = length - length % WIDTH
    first = np.float64(series[0])
    sums = only_first(length - whole, convert(load(series, whole), np.float64) - first)
    for t in range(0, whole, WIDTH):
        sums += convert(load(series, t), np.float64) - first
    mean = first + lane_sum(sums) / length
    squares = only_first(length - whole, convert(load(series, whole), np.float64) - mean)
    squares *= squares
    for t in range(0, whole, WIDTH):
        x = convert(load(series, t), np.float64) - mean
        squares = multiply_add(x, x, squares)
    return mean, math.sqrt(lane_sum(squares) / length)
