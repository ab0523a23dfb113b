"""Where a series changes: its lasting rises and falls, and where each of them begins.

A running median takes brief events out. A rise is then read from the median's floor, the least that
it will be from each point until its peak, in which a bump that goes away again leaves no trace.
A fall is a rise of the negated series.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import median_filter

#: The width of the running median. What lasts for less than half of it is brief.
NEIGHBOURS = 7
#: The running median must move by so many times the scatter.
DEVIATIONS = 6.0
# A value that moves by less than this share of itself may only have been rounded.
_ROUNDING = 1e-4


class Shift(NamedTuple):
    """A lasting rise or fall.

    Attributes:
        first: The first point that has moved.
        reached: The point at which it has moved all the way.
        last: The last point before half of it is undone, or else the series' last.
        before: The series' value before `first`.
        after: Its value from `reached`.
        weight: Its size, in which a part that goes away again counts half.
    """

    first: int
    reached: int
    last: int
    before: float
    after: float
    weight: float


def rise_start(values: ArrayLike, least: float = 0.0, *, to_the_end: bool = False) -> int | None:
    """Return the index at which a series' largest lasting rise begins, or None if it has none.

    Args:
        values: The series, in time order. What is not finite is passed over.
        least: The smallest rise that counts, in the values' unit. It must exceed the scatter too.
        to_the_end: Count only rises of which at least half is left at the series' end.
    """
    series = np.asarray(values, float)
    rises = [shift for shift in find_shifts(series, least) if shift.after > shift.before]
    if to_the_end:
        rises = [rise for rise in rises if not np.isfinite(series[rise.last + 1 :]).any()]
    return rises[0].first if rises else None


def find_shifts(values: np.ndarray, least: float = 0.0) -> list[Shift]:
    """Return a series' lasting rises and falls, the weightiest first. See `rise_start`."""
    known = np.flatnonzero(np.isfinite(values))
    if len(known) < 2:
        return []
    series = values[known].astype(float)
    noise, shifts = float(scatter(series)), []
    for sign in (1, -1):
        for rise in _rises(sign * series, least, noise):
            first, reached, last = known[[rise.first, rise.reached, rise.last]].tolist()
            shifts.append(
                Shift(first, reached, last, sign * rise.before, sign * rise.after, rise.weight)
            )
    return sorted(shifts, key=lambda shift: -shift.weight)


def running_median(values: np.ndarray) -> np.ndarray:
    """Return a series without its brief events. Its last value stays, as it may yet last."""
    half = NEIGHBOURS // 2
    start = np.full(half, np.median(values[:NEIGHBOURS]))
    return median_filter(np.concatenate([start, values]), NEIGHBOURS, mode="nearest")[half:]


def scatter(values: np.ndarray) -> float:
    """Return a series' standard deviation, from differences, so that its changes do not count.

    Those between points further apart take in noise that wanders.
    """
    spreads = [_ROUNDING * np.abs(values).max() + 1e-12]
    for lag in {1, max(math.isqrt(len(values)) // 2, 1)}:
        differences = values[lag:] - values[:-lag]
        spreads.append(1.048 * np.median(np.abs(differences - np.median(differences))))
    return float(max(spreads))


def _rises(values: np.ndarray, least: float, noise: float) -> Iterator[Shift]:
    """Yield the largest rise of the running median, and then those to either side of it."""
    smooth, smallest = running_median(values), max(least, DEVIATIONS * noise)
    stretches = [(0, len(values))]
    while stretches:
        start, stop = stretches.pop()
        heights = smooth[start:stop] - np.minimum.accumulate(smooth[start:stop])
        if heights.max() < smallest:
            continue
        peak = start + int(heights.argmax())
        floor = np.minimum.accumulate(smooth[start : peak + 1][::-1])[::-1]
        first = start + _onset(floor, smallest)
        stretches += [(start, first), (peak, stop)]

        reached = first + int(np.argmax(smooth[first:] >= smooth[peak] - 2 * noise))
        before = float(np.median(values[max(first - NEIGHBOURS, start) : first]))
        after = float(np.median(smooth[reached : peak + 1]))
        # The way back from a dip or a stop is no rise.
        usual = min(np.median(values[:first]), np.median(values[: min(first, NEIGHBOURS)]))
        gain = after - max(before, usual)
        if gain >= max(least, smallest / 2):
            is_undone = np.append(smooth[peak:] < after - gain / 2, True)
            lost = min(after - smooth[peak:].min(), gain)
            last = peak + int(is_undone.argmax()) - 1
            yield Shift(first, reached, last, before, after, float(gain - lost / 2))


def _onset(floor: np.ndarray, smallest: float) -> int:
    """Return the first point of the last rise in a floor: its knee, after its last long pause."""
    height = floor[-1] - floor[0]
    low, high = floor.searchsorted(floor[0] + height * np.array([0.1, 0.9]))
    points = np.arange(low, high)
    earlier = (points - np.maximum(high - points, math.ceil((high - low) / 4))).clip(0)
    is_paused = (floor[points] - floor[earlier] <= height / 20) & (
        floor[-1] - floor[points] >= smallest
    )
    foot = points[is_paused].max(initial=low - 1)
    end = floor.searchsorted(floor[foot] + (floor[-1] - floor[foot]) / 4)
    points = np.arange(foot - 2 * (end - foot), end + 1)
    values = floor[points.clip(0)]
    sag = np.linspace(values[0], values[-1], len(points)) - values
    return max(int(points[sag[:-1].argmax()]), 0) + 1
