"""Where a series changes: its lasting rises and falls, and where each of them begins.

A running median takes brief events out. A rise is then read from the median's floor, the least that
it will be from each point until its peak, in which a bump that goes away again leaves no trace.
A fall is a rise of the negated series.
"""

import math
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

#: The most points of a brief event, and the width of the running median that takes it out.
BRIEF, NEIGHBOURS = 3, 7
#: In scatters: the least climb of the median, and the least held. Half of that if held for long.
CLIMB_DEVIATIONS, RISE_DEVIATIONS = 3.0, 4.0
# A value that moves by less than this share of itself may only have been rounded.
_ROUNDING = 1e-4
# Half the differences between normal deviates lie within this many deviations.
_MEDIAN_DIFFERENCE = 0.954
# Each climb takes a pass over the series, and one that keeps swinging has thousands.
_MOST_CLIMBS = 50


class Shift(NamedTuple):
    """A lasting rise or fall.

    Attributes:
        first: The first point that has moved.
        reached: The point at which it has moved all the way.
        last: The last point before half of it is undone for good, or else the series' last.
        base: The level that it leaves. That is `before`, unless it only comes back to begin with.
        before: The series' value before `first`.
        after: Its value from `reached`.
        held: The value that it keeps for three quarters of the time until `last`.
        weight: The size that it holds, times the share of the remaining points for which it lasts.
    """

    first: int
    reached: int
    last: int
    base: float
    before: float
    after: float
    held: float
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
            base, before, after, held = (sign * level for level in rise[3:7])
            shifts.append(Shift(first, reached, last, base, before, after, held, rise.weight))
    return sorted(shifts, key=lambda shift: -shift.weight)


def running_median(values: np.ndarray) -> np.ndarray:
    """Return each column without its brief events. Its last value stays, as it may yet last."""
    start = np.median(values[:3], axis=0, keepdims=True)
    padded = np.concatenate([start.repeat(BRIEF, 0), values, values[-1:].repeat(BRIEF, 0)])
    return np.sort(sliding_window_view(padded, NEIGHBOURS, axis=0))[..., BRIEF].copy()


def scatter(values: np.ndarray) -> np.ndarray:
    """Return each column's standard deviation, from differences, so that changes do not add to it.

    Differences over a longer lag take in noise that wanders. Those with a NaN are passed over.
    """
    spread = _ROUNDING * np.fmax.reduce(np.abs(values)) + 1e-12
    for lag in {1, max(math.isqrt(len(values)) // 2, 1)}:
        differences = values[lag:] - values[:-lag]
        typical = known_median(np.abs(differences - known_median(differences)))
        spread = np.maximum(spread, typical / _MEDIAN_DIFFERENCE)
    return spread


def known_median(values: np.ndarray) -> np.ndarray:
    """Return each column's median without its NaN, far sooner than `np.nanmedian` does."""
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    middle = np.stack([(counts - 1) // 2, counts // 2])
    return np.take_along_axis(np.sort(values, axis=0), middle, 0).mean(axis=0)


def _rises(values: np.ndarray, least: float, noise: float) -> Iterator[Shift]:
    """Yield the rises of the running median that take the series to a new level."""
    smooth, smallest = running_median(values), max(least, CLIMB_DEVIATIONS * noise)
    for first, peak, stop in islice(_climbs(smooth, smallest, noise), _MOST_CLIMBS):
        # A rise ends where the fall begins that it becomes if time runs backwards.
        reached = peak + 1 - _onset(_floor(-smooth[first - 1 : peak + 1][::-1]), noise)
        if peak - reached < (reached - first) / 4:  # It rises right up to its peak.
            reached = peak
        before = float(np.median(values[:first][-NEIGHBOURS:]))
        after = float(np.median(values[:stop][reached : max(peak + 1, reached + BRIEF)]))
        base, top = max(before, _level_held(smooth[:first])), min(after, smooth[peak])
        if top - base <= least:
            continue
        last = peak + _staying(smooth[peak:] >= (base + top) / 2, peak - first)
        held = float(min(np.quantile(smooth[reached : last + 1], 0.25), top))
        duration = last + 1 - reached
        is_long = duration >= 2 * math.sqrt(len(values))
        if held - base >= max(least, RISE_DEVIATIONS * noise / (2 if is_long else 1)):
            weight = (held - base) * duration / (len(values) - reached)
            yield Shift(first, reached, last, base, before, after, held, weight)


def _climbs(smooth: np.ndarray, smallest: float, noise: float) -> Iterator[tuple[int, int, int]]:
    """Yield the highest climb's onset, peak and bound, and then those of the climbs beside it."""
    overall, stretches = _floor(smooth), [(0, len(smooth))]
    waiting: list[tuple[bool, float, int, int, int]] = []
    while True:
        for start, stop in stretches:
            heights = smooth[start:stop] - np.minimum.accumulate(smooth[start:stop])
            if heights.max() >= smallest:
                # What lasts goes first, so that no number of bursts can crowd it out.
                passes = overall[stop - 1] - overall[start] < smallest / 2
                peak = start + int(heights.argmax())
                heappush(waiting, (passes, -heights.max(), start, peak, stop))
        if not waiting:
            return
        *_, start, peak, stop = heappop(waiting)
        floor = _floor(smooth[start : peak + 1])
        pause = _last_pause(floor, smallest)
        first = start + pause + _onset(floor[pause:], noise)
        yield first, peak, stop
        stretches = [(start, first), (peak, stop)]


def _floor(smooth: np.ndarray) -> np.ndarray:
    return np.minimum.accumulate(smooth[::-1])[::-1]


def _last_pause(floor: np.ndarray, smallest: float) -> int:
    """Return a point in a floor's last long pause, which parts two rises, or 0 if it has none."""
    step = (floor[-1] - floor[0]) / 20
    low, high = floor.searchsorted([floor[0] + step, floor[-1] - step])
    starts = np.arange(low, high)
    ends = floor.searchsorted(floor[starts] + step) - 1
    shortest = np.maximum((high - low) / 4, 3 * np.minimum(starts - low, high - ends))
    is_pause = (ends - starts >= shortest) & (floor[-1] - floor[ends] >= smallest)
    return int(starts[is_pause].max(initial=0))


def _onset(floor: np.ndarray, noise: float) -> int:
    """Return the point that a floor jumps to, or else the first after its knee."""
    heights, jumps = floor - floor[0], np.diff(floor)
    if jumps.max() >= max(2 / 3 * heights[-1] - 3 * noise, 2.5 * noise):
        return int(jumps.argmax()) + 1
    # The knee lies furthest under a chord, which begins as far before the tenth as it ends after.
    tenth, quarter = heights.searchsorted([heights[-1] / 10, heights[-1] / 4])
    points = np.arange(2 * (tenth - 1) - quarter, quarter).clip(0)
    chord = np.linspace(heights[points[0]], heights[-1] / 4, len(points), endpoint=False)
    return int(points[np.argmax(chord - heights[points])]) + 1


def _level_held(smooth: np.ndarray) -> float:
    """Return the level from which a series that ends in a dip fell. The way back is no rise."""
    endings = (smooth[-(NEIGHBOURS << power) :] for power in range(len(smooth).bit_length()))
    lately = max(np.partition(ending, len(ending) // 4)[len(ending) // 4] for ending in endings)
    return float(max(lately, min(smooth[0], np.quantile(smooth, 0.5, method="higher"))))


def _staying(is_up: np.ndarray, earlier: int) -> int:
    """Return the last point that is up, passing over dips of under a third of the time before."""
    tally = earlier + np.cumsum(np.where(is_up, 1, -3))
    return int(np.flatnonzero(is_up[: np.append(tally < 0, True).argmax()])[-1])
