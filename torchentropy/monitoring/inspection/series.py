"""How the levels and features of every window run through the recordings, in bounded memory."""

import math
from functools import cached_property
from itertools import groupby

import numpy as np

from torchentropy.monitoring.inspection.chronology import SeriesEntry
from torchentropy.monitoring.stops import running_in_series

#: Points times columns. Beyond it, a point stands for several recordings or windows.
MOST_VALUES, POINTS_ALWAYS_KEPT = 2_000_000, 1_000
#: The fewest points whose scatter means anything.
FEWEST_POINTS = 6
#: With fewer recordings than this in a series, a point is a window.
TREND_RECORDINGS = 12


def start_of(run: np.ndarray) -> np.ndarray:
    """Return the first tenth of a run, or five points of a short one, but at most half."""
    return run[: max(min(5, len(run) // 2), len(run) // 10, 1)]


class TimeSeries:
    """The mean and the extremes of each column at each point. Windows are added in any order.

    Windows are numbered from 0 through the entries. One that could not be read takes up one number,
    so that it leaves a gap. No point spans two series.

    Args:
        overlap: How many windows share a sample. They would hide each other's scatter as points.

    Attributes:
        unit: What a point stands for, or several of: "recording" or "window".
        width: How many of them.
        firsts: Each entry's first window, and then the total.
        edges: Each point's first window, and then the total.
        series: The points of each series.
        extremes: The lowest and the highest window's value, (2, points, columns).
        extreme_windows: Which windows those are.
    """

    def __init__(self, entries: list[SeriesEntry], columns: int, overlap: int = 1) -> None:
        self.entries = entries
        windows = (entry.record.windows if entry.record else 1 for entry in entries)
        self.firsts = np.cumsum([0, *windows])
        names = groupby(entry.series for entry in entries)
        sizes = {name: len([*members]) for name, members in names}
        bounds = self.firsts[np.cumsum([0, *sizes.values()])]
        most = max(POINTS_ALWAYS_KEPT, MOST_VALUES // columns)
        if len(entries) >= TREND_RECORDINGS * len(sizes):
            self.unit, self.width = "recording", math.ceil(len(entries) / most)
            self.edges = np.union1d(self.firsts[:: self.width], bounds)
        else:
            self.unit, self.width = "window", max(overlap, math.ceil(self.firsts[-1] / most))
            self.edges = np.union1d(np.arange(0, self.firsts[-1], self.width), self.firsts)
        ends = self.edges.searchsorted(bounds).tolist()
        self.series = dict(zip(sizes, map(slice, ends, ends[1:]), strict=False))
        shape = len(self.edges) - 1, columns
        self.counts = np.zeros(shape, np.int32)
        self._sums = np.zeros(shape)
        self.extremes = np.full((2, *shape), np.nan, np.float32)
        self.extreme_windows = np.zeros((2, *shape), np.min_scalar_type(self.firsts[-1]))

    def add(self, windows: np.ndarray, values: np.ndarray) -> None:
        """Take in these ascending windows' values, (windows, columns). NaN is left out."""
        points = self.points(windows)
        starts = np.flatnonzero(np.diff(points, prepend=-1))
        own, sizes = points[starts], np.diff(starts, append=len(points))
        is_known = ~np.isnan(values)
        known = np.where(is_known, values, 0).astype(np.float64)
        self.counts[own] += np.add.reduceat(is_known, starts, dtype=np.int32)
        self._sums[own] += np.add.reduceat(known, starts)
        numbers = windows.astype(self.extreme_windows.dtype)[:, None]
        for side, pick in enumerate((np.fmin, np.fmax)):
            found = pick.reduceat(values, starts)
            where = np.maximum.reduceat(numbers * (values == found.repeat(sizes, 0)), starts)
            self.extremes[side, own] = extremes = pick(found, self.extremes[side, own])
            earlier = self.extreme_windows[side, own]
            self.extreme_windows[side, own] = np.where(extremes == found, where, earlier)

    @cached_property
    def means(self) -> np.ndarray:
        """The mean of each point's windows, (points, columns), with NaN in gaps."""
        return self._sums / np.where(self.counts, self.counts, np.nan)

    def runs(self, series: str) -> list[slice]:
        """Return a series' points, cut where one is not known to follow another in time.

        A few undated recordings may be of different speeds or machines, so each is a run of its
        own, unless they are too short for that.
        """
        points = self.series[series]
        first, stop = self.firsts.searchsorted(self.edges[[points.start, points.stop]])
        ends = self.edges.searchsorted(self.firsts[first : stop + 1]).tolist()
        is_dated = any(entry.time for entry in self.entries[first:stop])
        if is_dated or np.median(np.diff(ends)) < FEWEST_POINTS:
            return [points]
        return [*map(slice, ends, ends[1:])]

    def running(self, run: slice, levels: int) -> np.ndarray:
        """Return a run's points with values and no stop, which would pass for scatter."""
        shown = run.start + np.flatnonzero(self.counts[run].any(axis=1))
        return shown[running_in_series(np.fmax.reduce(self.means[shown, :levels], axis=1))]

    def points(self, windows: np.ndarray | int) -> np.ndarray:
        """Return the points that these windows belong to."""
        return self.edges.searchsorted(windows, "right") - 1

    def owners(self, windows: np.ndarray | int) -> np.ndarray:
        """Return the positions of these windows' entries."""
        return self.firsts.searchsorted(windows, "right") - 1

    def steps(self, windows: np.ndarray | int) -> np.ndarray:
        """Return the numbers, from 1, of these windows or of their recordings, as `unit` says."""
        return np.add(self.owners(windows) if self.unit == "recording" else windows, 1)
