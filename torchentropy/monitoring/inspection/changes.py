"""The largest changes among a store's levels and features, each told once."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, groupby, islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from torchentropy.monitoring.changes import (
    BRIEF,
    Shift,
    find_shifts,
    running_median,
    scatter,
)
from torchentropy.monitoring.inspection.series import FEWEST_POINTS, TimeSeries

#: What a level must move by. Features have no common unit, and must move by so many scatters.
LEAST_DECIBELS, LASTING_DEVIATIONS, BRIEF_DEVIATIONS = 3.0, 7.0, 10.0
#: What a level's brief event takes too, and a feature to be named with a change.
NAMED_DEVIATIONS = 6.0
#: So many changes of each kind are listed, and so many features are searched for them.
MOST_OF_A_KIND = 5
FEATURES_NAMED, _MOST_A_COLUMN = 3, 20


class Move(NamedTuple):
    """How one column changed."""

    column: int
    before: float
    after: float
    deviations: float

    @property
    def size(self) -> float:
        return self.after - self.before


@dataclass(frozen=True, eq=False)
class Change:
    """Something that happened in a run. `first`, `reached`, `last` and `held` are a `Shift`'s.

    Attributes:
        kind: "brief" if it passes at once, "step" if it is as sudden but lasts, or "drift".
        end: The last point of its run.
        mark: The window at which it is marked: the first of a step or a drift.
        window: The window that shows it best.
        quiet_window: One from before it, or from after it if there is none.
        lead: The level or the feature by which it was found.
        features: Those that moved most with it.
        is_partial: Whether its values are a single window's, among several in its point.
        weight: In dB if `lead` is a level, or else in scatters.
    """

    kind: str
    first: int
    reached: int
    last: int
    end: int
    mark: int
    window: int
    quiet_window: int
    lead: Move
    features: list[Move]
    held: float
    weight: float
    is_level: bool
    is_partial: bool

    @property
    def is_lasting(self) -> bool:
        return self.kind != "brief"

    @property
    def is_lasting_rise(self) -> bool:
        return self.is_level and self.is_lasting and self.lead.size > 0

    def rank(self) -> tuple[bool, bool, bool, bool, float]:
        """Return the key that orders changes. Damage adds vibration, so rises of level lead."""
        return (
            self.is_lasting_rise,
            self.is_level,
            self.is_lasting,
            not self.is_partial,
            self.weight,
        )

    def repeats(self, other: "Change") -> bool:
        """Tell whether this begins with another change, or is named among its features."""
        if self.is_lasting and any(move.column == self.lead.column for move in other.features):
            return self.first <= other.reached + BRIEF and other.first <= self.reached + BRIEF
        duration = min(self.reached - self.first, other.reached - other.first)
        return abs(self.first - other.first) <= BRIEF + duration / 2


def find_changes(
    time_series: TimeSeries, runs: list[np.ndarray], levels: int, features: list[int]
) -> list[Change]:
    """Return the largest changes of each kind, and each run's largest lasting rise.

    Args:
        time_series: The values.
        runs: The points of each stretch within which changes are sought.
        levels: How many of the first columns are levels in dB.
        features: The positions of the other columns to search.
    """
    ranked: list[Change] = []
    listed: set[Change] = set()
    for points in (points for points in runs if len(points) >= FEWEST_POINTS):
        has_extremes = time_series.width > 1 or time_series.counts[points].max() > 1
        sides = (0, 1, -1) if has_extremes else (0,)
        found = chain(*(_search(time_series, points, side, levels, features) for side in sides))
        own: list[Change] = []
        for change in sorted(found, key=Change.rank, reverse=True):
            if not any(map(change.repeats, own)):
                own.append(change)
        ranked += own
        listed.update(change for change in own[:1] if change.is_lasting_rise)
    ranked.sort(key=Change.rank, reverse=True)
    for _, of_a_kind in groupby(ranked, lambda change: change.rank()[:3]):
        listed.update(islice(of_a_kind, MOST_OF_A_KIND))
    return [change for change in ranked if change in listed]


def _search(
    time_series: TimeSeries, points: np.ndarray, side: int, levels: int, features: list[int]
) -> Iterator[Change]:
    """Yield the changes in a run's means, or with a `side` of ±1 in its points' extremes."""
    every = time_series.extremes[int(side > 0)] if side else time_series.means
    values = every[points].astype(np.float32)
    # A sensor that is out for a while is compared with what it showed before.
    filled = pd.DataFrame(values).ffill().bfill() if np.isnan(values).any() else values
    smooth = running_median(np.asarray(filled))
    noise = np.where(np.isfinite(values).sum(axis=0) >= FEWEST_POINTS, scatter(values), np.nan)

    def leading(sizes: np.ndarray) -> list[int]:
        return np.take(features, np.argsort(-sizes[features], kind="stable")).tolist()

    def searched(reach: np.ndarray) -> list[int]:
        return [at for at in (*range(levels), *leading(reach)[:MOST_OF_A_KIND]) if reach[at] >= 1]

    def described(kind: str, column: int, shift: Shift) -> Change:
        quiet = max(shift.first - BRIEF - 1, 0) if shift.first else BRIEF + 1
        before = smooth[quiet].astype(float)
        after = (values if kind == "brief" else smooth)[shift.reached].astype(float)
        # A rise out of a stop is measured from the running before that.
        before[column], after[column] = max(shift.base, shift.before), shift.after
        deviations = (after - before) / noise
        movers = leading(np.abs(deviations))[:FEATURES_NAMED]
        lead, *moves = (Move(at, before[at], after[at], deviations[at]) for at in (column, *movers))
        first, reached, last = points[[shift.first, shift.reached, shift.last]].tolist()
        windows = time_series.extreme_windows[:, :, column]
        window = int(windows[int(lead.size > 0), reached])
        return Change(
            kind,
            first,
            reached,
            last,
            end=int(points[-1]),
            mark=window if kind == "brief" else int(time_series.edges[first]),
            window=window,
            quiet_window=int(windows[int(lead.size < 0), points[quiet]]),
            lead=lead,
            features=[move for move in moves if abs(move.deviations) >= NAMED_DEVIATIONS],
            held=shift.held,
            weight=shift.weight if column < levels else shift.weight / noise[column],
            is_level=column < levels,
            is_partial=bool(side),
        )

    # The scatter of few points is uncertain, and among many features some show too little.
    lasting, brief = np.outer([LASTING_DEVIATIONS, BRIEF_DEVIATIONS], noise) * (
        1 + 15 / len(points)
    )
    lasting[:levels] = LEAST_DECIBELS
    brief[:levels] = np.maximum(LEAST_DECIBELS, NAMED_DEVIATIONS * noise[:levels])
    for column in searched(np.ptp(smooth, axis=0) / lasting):
        for shift in find_shifts(values[:, column], lasting[column])[:_MOST_A_COLUMN]:
            if (shift.after - shift.before) * side >= 0:
                kind = "step" if shift.reached - shift.first <= BRIEF else "drift"
                yield described(kind, column, shift)
    # Where points are joined, the one window that stands out gives a brief event its size.
    if side or time_series.width == 1:
        sizes = np.nan_to_num(side * (values - smooth) if side else np.abs(values - smooth))
        for column in searched(sizes.max(axis=0) / brief):
            beyond = np.flatnonzero(sizes[:, column] >= brief[column])
            for at in beyond[np.argsort(-sizes[beyond, column])][:_MOST_A_COLUMN]:
                usual, peak = smooth[at, column], values[at, column]
                event = Shift(at, at, at, usual, usual, peak, peak, sizes[at, column])
                yield described("brief", column, event)
