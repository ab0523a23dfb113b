"""The UPEMD kernel: one series at a time, from samples to modes or to their reconstruction."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchentropy.backends.cpu.series import copy_in, moments, normalise, unit_gain
from torchentropy.backends.cpu.spline import Sifter, sift, sifter_for
from torchentropy.compiled.jit import inline, kernel, routine
from torchentropy.compiled.lanes import (
    WIDTH,
    convert,
    lane_sum,
    load,
    multiply_add,
    padded,
    scratch,
    spread,
    store,
)
from torchentropy.methods import UPEMD

# Under a mask much slower than the paper's slowest, a peak is flat to within float32's rounding
# and would count as several maxima.
MOST_FLOAT32_ROWS = 11


class UpemdPlan(NamedTuple):
    """UPEMD's settings and scratch."""

    modes: int
    sifts: int
    phases: int
    amplitude: float
    #: The centred input, the remainder, the series being sifted, the mode, and one mask period.
    series: NDArray
    #: The best modes so far and their correlations. There are none when all modes are returned.
    kept: NDArray
    scores: NDArray
    #: (2, longest period): cosines and sines of one turn.
    circle: NDArray
    sifter: Sifter


def plan_for(upemd: UPEMD, keep: int, length: int, dtype: type) -> UpemdPlan:
    """Settings and fresh scratch for series of `length` samples."""
    modes = upemd.row_count(length) - 1
    return UpemdPlan(
        modes,
        upemd.sifts,
        upemd.phases,
        upemd.amplitude,
        scratch((5, padded(length)), dtype),
        scratch((keep, padded(length)), dtype),
        np.zeros(keep),
        _circle(2**modes),
        sifter_for(length, dtype),
    )


@lru_cache(maxsize=8)
def _circle(period: int) -> NDArray:
    angles = 2 * np.pi * np.arange(period) / period
    return np.stack([np.cos(angles), np.sin(angles)])


@kernel
def decompose(series: NDArray, plan: UpemdPlan, out: NDArray) -> None:
    """Fill (series, rows × time) with the rows, or (series, time) with the reconstruction."""
    length = series.shape[2]
    centred, remainder, mode = plan.series[0], plan.series[1], plan.series[3]
    for index in range(len(series)):
        x, result = series[index, 0], out[index]
        peak = copy_in(x, centred)
        if np.isnan(peak):
            for t in range(len(result)):
                result[t] = np.nan
            continue
        gain = unit_gain(peak, centred)
        normalise(centred, length, gain, True)
        store(centred, length, 0)
        _copy(centred, remainder, length)
        for slot in range(len(plan.scores)):
            plan.scores[slot] = -np.inf

        for k in range(1, plan.modes + 1):
            _next_mode(plan, length, 1 << k)
            if len(plan.kept):
                _keep_if_better(plan, length)
            else:
                row, residue = result[(k - 1) * length :], result[plan.modes * length :]
                for t in range(length):
                    row[t] = mode[t] * (1 / gain)
                    residue[t] = (residue[t] if k > 1 else x[t]) - row[t]

        if len(plan.kept):
            for t in range(length):
                total = 0.0
                for slot in range(len(plan.kept)):
                    total += plan.kept[slot, t]
                result[t] = total * (1 / gain)


@routine
def _copy(source: NDArray, target: NDArray, length: int) -> None:
    for t in range(0, length, WIDTH):
        store(target, t, load(source, t))


@routine
def _next_mode(plan: UpemdPlan, length: int, period: int) -> None:
    """Sift the remainder under each mask, and take the mean result from it."""
    remainder, h, mode, mask = plan.series[1], plan.series[2], plan.series[3], plan.series[4]
    amplitude = plan.amplitude * moments(remainder, length)[1] * math.sqrt(length / (length - 1))
    phases, step = min(plan.phases, period), plan.circle.shape[1] // period
    repeat = max(period, WIDTH)
    for t in range(0, length, WIDTH):
        store(mode, t, 0)
    for phase in range(phases):
        shift = 2 * math.pi * phase / phases
        along, across = amplitude * math.cos(shift), amplitude * math.sin(shift)
        for t in range(repeat):
            at = np.uint64((t & (period - 1)) * step)
            mask[t] = along * plan.circle[0, at] - across * plan.circle[1, at]
        for t in range(0, length, WIDTH):
            store(h, t, load(remainder, t) + load(mask, t & (repeat - 1)))
        sift(h, length, plan.sifts, period, plan.sifter)
        for t in range(0, length, WIDTH):
            store(mode, t, load(mode, t) + (load(h, t) - load(mask, t & (repeat - 1))))
    store(mode, length, 0)
    for t in range(0, length, WIDTH):
        store(mode, t, load(mode, t) / phases)
        store(remainder, t, load(remainder, t) - load(mode, t))


@inline
def _keep_if_better(plan: UpemdPlan, length: int) -> None:
    centred, mode = plan.series[0], plan.series[3]
    products = spread(0, np.float64)
    for t in range(0, length, WIDTH):
        pair = convert(load(mode, t), products), convert(load(centred, t), products)
        products = multiply_add(pair[0], pair[1], products)
    # The input's own deviation is the same for every mode, so it is left out of the correlation.
    deviation = moments(mode, length)[1]
    score = lane_sum(products) / deviation if deviation > 0 else 0.0
    worst = 0
    for slot in range(len(plan.scores)):
        if plan.scores[slot] < plan.scores[worst]:
            worst = slot
    if score > plan.scores[worst]:
        plan.scores[worst] = score
        _copy(mode, plan.kept[worst], length)
