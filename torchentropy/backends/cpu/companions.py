"""One kernel for the spectra and time statistics that `features.companions` defines."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchentropy.backends.cpu.elementary import log
from torchentropy.backends.cpu.fourier import (
    Transform,
    put_pair,
    real_bin,
    transform,
    transform_for,
)
from torchentropy.backends.cpu.jobs import Filler, Job, bind
from torchentropy.backends.cpu.series import copy_in, moments, normalise, unit_gain
from torchentropy.backends.operations import POWER_FLOOR, SILENT_LEVEL, SummaryKind, SummarySpec
from torchentropy.compiled.jit import inline, is_set, keep_small, kernel, routine
from torchentropy.compiled.lanes import (
    NARROW,
    WIDTH,
    lane_max,
    lane_numbers,
    lane_sum,
    larger,
    load,
    magnitude,
    multiply_add,
    select,
    spread,
    store,
)
from torchentropy.compiled.memory import padded, scratch

_TIME, _SPECTRUM, _SHAPE = map(int, (SummaryKind.TIME, SummaryKind.SPECTRUM, SummaryKind.SHAPE))
_PRODUCTS, _LOGS, _POWERS = range(3)
# A product of this many powers stays within float64, and takes one logarithm.
_FACTORS = 16


class SummaryPlan(NamedTuple):
    """The summaries' settings and scratch."""

    #: A `SummarySpec` a row, and then its first column. Those with the same segments are adjacent.
    summaries: NDArray
    series: NDArray
    #: (sample, hop): the samples under a vector of segments, cut at every hop.
    hops: NDArray
    #: (quantity, bin × lane).
    totals: NDArray
    #: (2, bin): the mean logarithm of the powers, and the logarithm of their mean.
    logs: NDArray
    fft: Transform
    halt: NDArray


class SummaryJob(Job):
    """Gives each series' summaries side by side."""

    def __init__(self, summaries: Sequence[SummarySpec], channels: int, length: int, dtype: type):
        width = sum(summary.columns for summary in summaries)
        super().__init__(summaries, channels, 1, length, dtype, width, 3 * len(summaries) * length)
        self.summaries = summaries

    def filler(self, halt: NDArray) -> Filler:
        firsts = np.cumsum([0, *(summary.columns for summary in self.summaries)])
        rows = [(*summary, first) for summary, first in zip(self.summaries, firsts, strict=False)]
        longest = max(8, *(summary.segment for summary in self.summaries))
        plan = SummaryPlan(
            np.array(sorted(rows, key=lambda row: row[1:4])),
            scratch(padded(self.room), np.float64),
            scratch(longest * WIDTH, np.float64),
            scratch((3, padded(longest // 2 * WIDTH)), np.float64),
            scratch((2, padded(longest // 2)), np.float64),
            transform_for(longest, NARROW, np.float64),
            halt,
        )
        return bind(summarise, self.dtype, plan)


job_for = lru_cache(maxsize=64)(SummaryJob)


@kernel
def summarise(plan: SummaryPlan, series: NDArray, out: NDArray) -> None:
    """Fill (series, columns) from (series, 1, time)."""
    keep_small()
    length, mean_logs, log_means = series.shape[2], plan.logs[0], plan.logs[1]
    for index in range(len(series)):
        level = _standardise(series[index, 0], plan.series)
        measured = 0, 0, 0
        for row in plan.summaries:
            kind, columns, segment, hop, result = (
                row[0],
                row[1],
                row[2],
                row[3],
                out[index, row[-1] :],
            )
            if np.isnan(level):
                for k in range(columns):
                    result[k] = np.nan
            elif kind == _TIME:
                _time_statistics(plan.series, length, level, result)
            else:
                if measured != (columns, segment, hop):
                    measured = columns, segment, hop
                    _measure_powers(plan, length, segment, hop, columns)
                centre = 0.0
                for k in range(columns if kind == _SHAPE else 0):
                    centre += mean_logs[k] - mean_logs[0]
                centre = mean_logs[0] + centre / columns
                for k in range(columns):
                    if kind == _SHAPE:
                        result[k] = mean_logs[k] - centre
                    else:
                        result[k] = log_means[k] - (
                            -2 * level if kind == _SPECTRUM else mean_logs[k]
                        )


@inline
def _standardise(samples: NDArray, x: NDArray) -> float:
    """Copy samples at mean 0 and RMS 1. Return the logarithm of their RMS, or NaN if not finite."""
    length, peak = len(samples), copy_in(samples, x, NARROW)
    if np.isnan(peak):
        return np.nan
    gain = unit_gain(peak, x)
    normalise(x, length, gain, False, NARROW)
    mean, rms = moments(x, length)
    factor = 1 / rms if rms > 0 else 0.0
    for t in range(0, length, WIDTH):
        store(x, t, (load(x, t) - mean) * factor)
    store(x, length, 0)
    return math.log(rms) - math.log(gain) if rms > 0 else SILENT_LEVEL


@inline
def _time_statistics(x: NDArray, length: int, level: float, result: NDArray) -> None:
    thirds = fourths = sizes = peaks = spread(0, x)
    for t in range(0, length, WIDTH):
        some = load(x, t)
        squares, size = some * some, magnitude(some)
        thirds, fourths = (
            multiply_add(squares, some, thirds),
            multiply_add(squares, squares, fourths),
        )
        sizes, peaks = sizes + size, larger(size, peaks)
    result[0], result[1] = level, lane_sum(thirds) / length
    for k, factor in enumerate(
        (lane_sum(fourths) / length, lane_max(peaks), length / lane_sum(sizes))
    ):
        result[2 + k] = math.log(factor) if 0 < factor < np.inf else 0.0


@routine
def _measure_powers(plan: SummaryPlan, length: int, segment: int, hop: int, bins: int) -> None:
    """Fill `plan.logs` from the Hann-tapered segments."""
    keep_small()
    products, logs, powers = plan.totals[_PRODUCTS], plan.totals[_LOGS], plan.totals[_POWERS]
    count, thinning = (length - segment) // hop + 1, len(plan.fft.turns) // segment
    for k in range(0, bins * WIDTH, WIDTH):
        store(products, k, 1)
        store(logs, k, 0)
        store(powers, k, 0)
    for first in range(0, count, WIDTH):
        if is_set(plan.halt):
            return
        _taper(plan, plan.series[first * hop : length], segment, hop, thinning)
        transform(plan.fft, segment)
        is_segment = lane_numbers(powers) < count - first
        for k in range(bins):
            real, imaginary = real_bin(plan.fft, segment, thinning, k)
            found, at = multiply_add(real, real, imaginary * imaginary) + POWER_FLOOR, k * WIDTH
            store(products, at, load(products, at) * select(is_segment, found, 1))
            store(powers, at, load(powers, at) + select(is_segment, found, 0))
        if first + WIDTH >= count or first // WIDTH % _FACTORS == _FACTORS - 1:
            for k in range(0, bins * WIDTH, WIDTH):
                store(logs, k, load(logs, k) + log(load(products, k)))
                store(products, k, 1)
    mean_logs, log_means = plan.logs[0], plan.logs[1]
    for k in range(bins):
        mean_logs[k], log_means[k] = (
            lane_sum(load(logs, k * WIDTH)),
            lane_sum(load(powers, k * WIDTH)),
        )
    for k in range(0, bins, WIDTH):
        store(mean_logs, k, load(mean_logs, k) / count)
        store(log_means, k, log(load(log_means, k) / count))


@inline
def _taper(plan: SummaryPlan, x: NDArray, segment: int, hop: int, thinning: int) -> None:
    """Give the transform a vector of segments, the first of which starts x."""
    hops, fft, row = plan.hops, plan.fft, 2 * WIDTH
    for column in range(min(WIDTH + segment // hop - 1, len(x) // hop)):
        for t in range(hop):
            hops[np.uint64(t * row + column)] = x[np.uint64(column * hop + t)]
    # White noise of variance 1 gets powers of mean 1.
    height = 0.25 / math.sqrt(segment * 3 / 8)
    for column in range(segment // hop):
        for t in range(0, hop, 2):
            n, at = column * hop + t, t * row + column
            even = load(hops, at) * (height - height * fft.turns[np.uint64(n * thinning), 0])
            odd = load(hops, at + row) * (
                height - height * fft.turns[np.uint64((n + 1) * thinning), 0]
            )
            put_pair(fft, thinning, n >> 1, even, odd)
