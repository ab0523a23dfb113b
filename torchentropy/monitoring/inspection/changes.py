"""The largest changes among a store's levels and features, each told once."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from torchentropy.monitoring.changes import (
    BRIEF,
    DEVIATIONS,
    Shift,
    find_shifts,
    running_median,
    scatter,
)
from torchentropy.monitoring.inspection.series import FEWEST_POINTS, TimeSeries
from torchentropy.monitoring.stops import running_in_series

#: What a level must move by. Features have no common unit, and must move by so many scatters.
LEAST_DECIBELS, LASTING_DEVIATIONS, BRIEF_DEVIATIONS = 3.0, 7.0, 10.0
#: How many lasting changes are listed, and as many brief ones.
MOST_OF_A_KIND, FEATURES_NAMED = 5, 3
_MOST_A_COLUMN = 4 * MOST_OF_A_KIND


class Move(NamedTuple):
    """How one column changed."""

    column: int
    before: float
    after: float
    deviations: float

    @property
    def size(self) -> float:
        return self.after - self.before


@dataclass(frozen=True)
class Change:
    """Something that happened in a run.

    Attributes:
        kind: "brief" if it passes at once, "step" if it is as sudden but lasts, or "drift".
        run: The position of its run.
        first: The point where it begins.
        reached: The point where it has moved all the way.
        last: The point until which it lasts, or None if that is the end of its run.
        mark: The window at which it is marked: the first of a step or a drift.
        window: The window that shows it best.
        quiet_window: One from before it, or from after it if there is none.
        lead: The level or the feature by which it was found.
        features: Those that moved most with it.
        is_level: Whether `lead` is a level.
        is_partial: Whether its values are a single window's, among several in its point.
        weight: Its `Shift.weight`, in dB or else in scatters.
    """

    kind: str
    run: int
    first: int
    reached: int
    last: int | None
    mark: int
    window: int
    quiet_window: int
    lead: Move
    features: list[Move]
    is_level: bool
    is_partial: bool
    weight: float

    @property
    def moves(self) -> list[Move]:
        return [self.lead, *self.features]

    @property
    def is_lasting(self) -> bool:
        return self.kind != "brief"

    @property
    def is_lasting_rise(self) -> bool:
        """Whether a level goes up and stays up."""
        return self.is_level and self.is_lasting and self.lead.size > 0

    @property
    def rank(self) -> tuple[bool, bool, bool, bool, float]:
        """The key that orders changes. Damage adds vibration, so lasting rises come first."""
        is_whole = not self.is_partial
        return self.is_lasting_rise, self.is_level, self.is_lasting, is_whole, self.weight

    def repeats(self, other: "Change") -> bool:
        """Tell whether this begins with another change, and so is the same in another column."""
        duration = min(self.reached - self.first, other.reached - other.first)
        return abs(self.first - other.first) <= BRIEF + duration / 2


def find_changes(
    time_series: TimeSeries, runs: list[np.ndarray], levels: int, features: Sequence[int]
) -> list[Change]:
    """Return the largest lasting and brief changes, and each run's largest lasting rise.

    Args:
        time_series: The values.
        runs: The points of each stretch within which changes are sought.
        levels: How many of the first columns are levels in dB.
        features: The positions of the other columns to search.
    """
    found: list[Change] = []
    for run, points in enumerate(runs):
        if len(points) >= FEWEST_POINTS:
            has_extremes = time_series.width > 1 or time_series.counts[points].max() > 1
            sides = (0, 1, -1) if has_extremes else (0,)
            tracks = (_Track(time_series, run, points, side, levels, features) for side in sides)
            found += _distinct([change for track in tracks for change in track.changes()])
    kept, listed, risen = [], Counter[bool](), set()
    for change in sorted(found, key=lambda change: change.rank, reverse=True):
        listed[change.is_lasting] += 1
        is_news = change.is_lasting_rise and change.run not in risen
        if listed[change.is_lasting] <= MOST_OF_A_KIND or is_news:
            kept.append(change)
        if is_news:
            risen.add(change.run)
    return kept


def running_points(time_series: TimeSeries, points: slice, levels: int) -> np.ndarray:
    """Return the points that have values and show the machine running.

    Stops would pass for scatter, and hide a rise in the level at which it runs.
    """
    shown = points.start + np.flatnonzero(time_series.counts[points].any(axis=1))
    loudness = np.fmax.reduce(time_series.means[shown, :levels], axis=1)
    return shown[running_in_series(loudness)]


def start_of(values: np.ndarray) -> np.ndarray:
    """Return the first tenth of a series, with which its later values are compared."""
    return values[: max(min(5, len(values) // 2), len(values) // 10, 1)]


def _distinct(changes: list[Change]) -> list[Change]:
    """Keep the first in rank of the changes that begin together."""
    kept: list[Change] = []
    for change in sorted(changes, key=lambda change: change.rank, reverse=True):
        if not any(map(change.repeats, kept)):
            kept.append(change)
    return kept


class _Track:
    """One run's means, or with a `side` of 1 or -1 its points' highest or lowest windows."""

    def __init__(
        self,
        time_series: TimeSeries,
        run: int,
        points: np.ndarray,
        side: int,
        levels: int,
        features: Sequence[int],
    ) -> None:
        self._time_series, self._run, self._points, self._side = time_series, run, points, side
        self._levels, self._features = levels, np.array(features)
        every = time_series.extremes[int(side > 0)] if side else time_series.means
        self._values = values = every[points].astype(np.float32)
        # A sensor that is out for a while is compared with what it showed before.
        filled = pd.DataFrame(values).ffill().bfill() if np.isnan(values).any() else values
        self._smooth = running_median(np.asarray(filled))
        self._noise = scatter(values)
        self._noise[np.isfinite(values).sum(axis=0) < FEWEST_POINTS] = np.nan

    def changes(self) -> Iterator[Change]:
        """Yield the changes of the levels, and of the features that move furthest."""
        # The scatter of few points is uncertain, and among many features some show too little.
        unit = self._noise * (1 + 15 / len(self._points))
        lasting, brief = LASTING_DEVIATIONS * unit, BRIEF_DEVIATIONS * unit
        lasting[: self._levels] = LEAST_DECIBELS
        brief[: self._levels] = np.maximum(LEAST_DECIBELS, DEVIATIONS * self._noise[: self._levels])

        for column in self._leading(np.ptp(self._smooth, axis=0) / lasting):
            for shift in find_shifts(self._values[:, column], lasting[column])[:_MOST_A_COLUMN]:
                if (shift.after - shift.before) * self._side >= 0:
                    kind = "step" if shift.reached - shift.first <= BRIEF else "drift"
                    yield self._change(kind, column, shift)

        # Where points are joined, the one window that stands out gives a brief event its size.
        if not self._side and self._time_series.width > 1:
            return
        residuals = self._values - self._smooth
        sizes = np.nan_to_num(self._side * residuals if self._side else np.abs(residuals))
        for column in self._leading(sizes.max(axis=0) / brief):
            beyond = np.flatnonzero(sizes[:, column] >= brief[column])
            for at in beyond[np.argsort(-sizes[beyond, column])][:_MOST_A_COLUMN]:
                before, after = self._smooth[at, column], self._values[at, column]
                event = Shift(at, at, at, float(before), float(after), float(sizes[at, column]))
                yield self._change("brief", column, event)

    def _leading(self, reaches: np.ndarray) -> list[int]:
        """Return the levels whose reach is at least 1, and the few features with the most."""
        ranked = self._features[np.argsort(-reaches[self._features], kind="stable")]
        return [at for at in (*range(self._levels), *ranked[:MOST_OF_A_KIND]) if reaches[at] >= 1]

    def _change(self, kind: str, column: int, shift: Shift) -> Change:
        """Describe a shift of one column, with the features that move with it."""
        points, is_rise = self._points, shift.after > shift.before
        quiet = max(shift.first - BRIEF - 1, 0) if shift.first else min(BRIEF + 1, len(points) - 1)
        before = self._smooth[quiet]
        after = (self._values if kind == "brief" else self._smooth)[shift.reached].copy()
        after[np.isnan(self._values[shift.reached])] = np.nan
        deviations = (after - before) / self._noise
        ranked = self._features[np.argsort(-np.abs(deviations[self._features]), kind="stable")]
        noise = float(self._noise[column])
        windows = self._time_series.extreme_windows[:, :, column]
        window = int(windows[int(is_rise), points[shift.reached]])
        return Change(
            kind,
            self._run,
            int(points[shift.first]),
            int(points[shift.reached]),
            None if shift.last == len(points) - 1 else int(points[shift.last]),
            window if kind == "brief" else int(self._time_series.edges[points[shift.first]]),
            window,
            int(windows[int(not is_rise), points[quiet]]),
            Move(int(column), shift.before, shift.after, (shift.after - shift.before) / noise),
            [
                Move(int(at), float(before[at]), float(after[at]), float(deviations[at]))
                for at in ranked[:FEATURES_NAMED]
                if abs(deviations[at]) >= DEVIATIONS
            ],
            is_level=bool(column < self._levels),
            is_partial=bool(self._side),
            weight=shift.weight if column < self._levels else shift.weight / noise,
        )
