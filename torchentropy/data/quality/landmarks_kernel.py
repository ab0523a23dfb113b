"""Describe the samples just before a window's extreme, which another cut is likely to have too."""

import numpy as np
from numpy.typing import NDArray

from torchentropy.compiled.jit import inline
from torchentropy.compiled.lanes import (
    WIDTH,
    Vector,
    bit_count,
    convert,
    lane_numbers,
    lane_sum,
    larger,
    load,
    mask_bits,
    multiply_add,
    reinterpret,
    smaller,
    spread,
)
from torchentropy.data.quality.landmark_type import SHAPE_BITS

_STRIDE = 8 * WIDTH
_RUNS = SHAPE_BITS // WIDTH
# The runs of samples lie this far apart in a long window, for a resonance to lose its phase.
_SPACING = 36
# The last starts this far before the extreme: the ringing of an impact is alike in every recording.
_GAP = 24
_FACTOR = 0x2C1B3C6D


@inline
def note_landmark(
    x: NDArray, first: int, extreme: float, sign: float, gain: float, landmark: NDArray
) -> None:
    """Fill `landmark` for the greatest (`sign` 1) or least (-1) value, at `first` or later."""
    spacing = min(max(WIDTH, len(x) // 56), _SPACING)
    lead = (_RUNS - 1) * spacing + _GAP
    place = _find(x, first, extreme, sign > 0)
    if place < lead:  # Two fixed places stand in, which a copy with the same cut has too.
        place = lead if sign > 0 else len(x) - 1
    near = x[place - lead :]
    products = squares = spread(0, x)
    digest = lane_numbers(np.int32)
    for run in range(_RUNS):
        inner, outer = _differences(near, run * spacing, sign * gain)
        products, squares = (
            multiply_add(inner, outer, products),
            multiply_add(inner, inner, squares),
        )
        digest = _stirred(digest + reinterpret(convert(inner, np.float32)))
    # For any one tone, outer / inner is constant. What that ratio leaves is the recording's noise.
    ratio, shape = lane_sum(products) / lane_sum(squares), 0
    for run in range(_RUNS):
        inner, outer = _differences(near, run * spacing, sign * gain)
        shape |= mask_bits(outer > inner * ratio) << run * WIDTH
    landmark[0], landmark[1], landmark[2] = place, shape, lane_sum(_stirred(digest))


@inline
def _find(x: NDArray, start: int, value: float, is_high: bool) -> int:
    """Find the first position of the greatest or least value, which is not before `start`."""
    while start + _STRIDE < len(x):
        highs = lows = load(x, start)
        for t in range(WIDTH, _STRIDE, WIDTH):
            vector = load(x, start + t)
            highs, lows = larger(vector, highs), smaller(vector, lows)
        if mask_bits((highs if is_high else lows) == value):
            break
        start += _STRIDE
    start, bits = min(start, len(x) - _STRIDE), 0  # A short rest begins in the samples before it.
    for t in range(0, _STRIDE, WIDTH):
        bits |= mask_bits(load(x, start + t) == value) << t
    return start + bit_count((bits & -bits) - 1)


@inline
def _differences(x: NDArray, t: int, gain: float) -> tuple[Vector, Vector]:
    return (load(x, t + 2) - load(x, t + 1)) * gain, (load(x, t + 3) - load(x, t)) * gain


@inline
def _stirred(digest: Vector) -> Vector:
    return (digest + (digest >> 15)) * _FACTOR
