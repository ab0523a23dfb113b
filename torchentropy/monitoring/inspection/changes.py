"""The largest changes in a course: lasting steps, brief events and drifts.

Each column is measured against its own scatter from point to point, so no rule knows a machine.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from torchentropy.monitoring.inspection.series import FEWEST_POINTS, TimeSeries

#: A point is compared with the median of so many before it. A step lasts for most of as many.
NEIGHBOURS = 7
#: What a change takes, in standard deviations. A level must also move by the decibels.
LEAST_DECIBELS, LEVEL_DEVIATIONS, DRIFT_DEVIATIONS = 3.0, 6.0, 5.0
FEATURE_DEVIATIONS = 7.0, 10.0
#: A stop is this much quieter than all running.
STOP_DECIBELS, FEWEST_STOPS = 10.0, 3
MOST_OF_A_KIND, MOST_AMONG_SERIES, FEATURES_NAMED = 5, 2, 3
# Three quarters of the differences between normal deviates lie within this many deviations.
_UPPER_QUARTILE = 1.627
# A value that moves by less than this share of itself may only have been rounded.
_ROUNDING = 1e-4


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
    """Something that happened in a series.

    Attributes:
        kind: "step" if it is sudden and lasts, "brief" if it passes, or "drift".
        first: The point where it begins.
        last: Where a step or a brief change ends, or where a drift is furthest from the start.
        mark: The window at which it is marked: the first of a step or a drift.
        window: The window that shows it best.
        quiet_window: One from before it, or from after it if there is none.
        lead: The level or the feature by which it was found.
        features: Those that moved most with it.
        is_level: Whether `lead` is a level.
        is_partial: Whether its values are a single window's, among several in its point.
        is_final: Whether it goes on to the end of its series.
    """

    kind: str
    first: int
    last: int
    mark: int
    window: int
    quiet_window: int
    lead: Move
    features: list[Move]
    is_level: bool
    is_partial: bool = False
    is_final: bool = False

    @property
    def moves(self) -> list[Move]:
        return [self.lead, *self.features]

    @property
    def is_rise(self) -> bool:
        """Whether a level goes up."""
        return self.is_level and self.lead.size > 0

    @property
    def is_lasting_rise(self) -> bool:
        return self.is_rise and self.kind != "brief"

    @property
    def weight(self) -> tuple[bool, bool, float]:
        """Damage adds vibration, so rises of level count most. What passes counts half."""
        size = abs(self.lead.size if self.is_level else self.lead.deviations)
        return self.is_rise, self.is_level, size / (2 if self.kind == "brief" else 1)


def find_changes(
    course: TimeSeries, series: list[np.ndarray], levels: int, features: Sequence[int]
) -> list[Change]:
    """The largest of each kind among these points, and each series' largest lasting rise.

    The first `levels` columns are levels in dB.
    """
    found = [
        (number, change)
        for number, shown in enumerate(series)
        if len(shown) >= FEWEST_POINTS
        for change in _Series(course, shown, levels, features).changes()
    ]
    found.sort(key=lambda pair: pair[1].weight, reverse=True)
    most = MOST_OF_A_KIND if len(series) == 1 else MOST_AMONG_SERIES
    kept, kinds, risen = [], Counter[str](), set()
    for number, change in found:
        kinds[change.kind] += 1
        if kinds[change.kind] <= most or (change.is_lasting_rise and number not in risen):
            kept.append(change)
        if change.is_lasting_rise:
            risen.add(number)
    return kept


def running_points(course: TimeSeries, points: slice, levels: int) -> np.ndarray:
    """Those that are no gaps and, if the machine keeps stopping and starting, no stops.

    Stops would pass for scatter, and hide a rise in the level at which it runs.
    """
    shown = points.start + np.flatnonzero(course.counts[points].any(axis=1))
    loudness = np.fmax.reduce(course.means[shown, :levels], axis=1)
    ranked = np.sort(loudness)
    for floor in ranked[:-1][np.diff(ranked) >= STOP_DECIBELS]:
        is_running = ~(loudness <= floor)
        # What is loud only rarely or late is no normal running, and may be the fault.
        is_usual = is_running.mean() >= 1 / 4 and is_running.argmax() <= len(shown) / 5
        if is_usual and np.diff(is_running).sum() >= 2 * FEWEST_STOPS:
            return shown[is_running]
    return shown


def final_rise(levels: np.ndarray) -> float:
    """The dB by which a run ends above its start, or 0 unless it ends well above its first half.

    In a short run a steep rise is much of the scatter, and so is not found as a change.
    """
    if len(levels) < 2:
        return 0
    is_high = levels[-1] - np.fmax.reduce(levels[: len(levels) // 2]) >= LEAST_DECIBELS
    return float(max(from_start(levels)[-1, is_high])) if is_high.any() else 0


def from_start(levels: np.ndarray) -> np.ndarray:
    """Each point's dB above the start of its run, with 0 for what is not known."""
    return np.nan_to_num(levels - pd.DataFrame(start_of(levels)).median().to_numpy())


def start_of(values: np.ndarray) -> np.ndarray:
    """The first tenth of a series, by which its drift is measured."""
    return values[: max(min(5, len(values) // 2), len(values) // 10, 1)]


class _Track:
    """The points' means, or their extremes on one `side`, with the medians around each."""

    def __init__(self, values: np.ndarray, least_noise: np.ndarray | float, side: int = 0) -> None:
        self.side = side
        # A sensor that is out for a while is compared with what it showed before.
        filled = pd.DataFrame(values).ffill().bfill() if np.isnan(values).any() else values
        self.values = np.nan_to_num(np.asarray(filled, np.float32))
        noise = np.fmax(_upper_quartile(np.abs(values[1:] - self.values[:-1])), least_noise)
        noise = np.fmax(noise, _ROUNDING * np.abs(self.values).max(axis=0) + 1e-12)
        self.noise = np.where(np.isfinite(values).sum(axis=0) >= FEWEST_POINTS, noise, np.inf)
        half = NEIGHBOURS // 2
        padded = np.pad(self.values, ((half, half), (0, 0)), "reflect")
        self.smooth = np.sort(sliding_window_view(padded, NEIGHBOURS, axis=0))[..., half].copy()
        self.before = self.smooth[(np.arange(len(values)) - half - 1).clip(0)]
        self.jumps = np.where(np.isnan(values), 0, self.values - self.before)
        if side:
            self.jumps *= self.jumps * side > 0

    @cached_property
    def feature_deviations(self) -> np.ndarray:
        """What a feature's jump takes. Less, where many points show that it has no long tail."""
        rare = np.quantile(np.abs(self.jumps), 0.999, axis=0, method="higher")
        return np.clip(2 * rare / self.noise, *FEATURE_DEVIATIONS)

    def lasting(self) -> np.ndarray:
        """The part of each jump that the next point, and most of those after it, keep up."""
        count, signs = len(self.values), np.sign(self.jumps)
        ahead = np.arange(count) + NEIGHBOURS // 2
        later = np.where((ahead < count)[:, None], self.smooth[ahead % count], self.values[-1])
        following = np.concatenate([self.values[1:], self.values[-1:]])
        kept = np.minimum(signs * (later - self.before), signs * (following - self.before))
        return signs * np.minimum(kept, np.abs(self.jumps)).clip(0)


class _Series:
    def __init__(
        self, course: TimeSeries, shown: np.ndarray, levels: int, features: Sequence[int]
    ) -> None:
        self._course, self._shown = course, shown
        self._is_level = np.arange(course.counts.shape[1]) < levels
        self._is_feature = np.isin(np.arange(len(self._is_level)), features)
        self._means = _Track(course.means[shown], 0)
        self._tracks = [self._means]
        if course.counts[shown].max() > 1:
            within = _UPPER_QUARTILE * _upper_quartile(course.scatter(shown))
            noise = np.hypot(self._means.noise, np.nan_to_num(within))
            self._tracks += [
                _Track(course.extremes[index, shown], noise, side)
                for index, side in ((1, 1), (0, -1))
            ]
        # The scatter of few points is uncertain, and among many features some show too little.
        self._caution = np.where(self._is_level, 1, 1 + 15 / len(shown))
        self._is_taken = np.zeros(len(shown), bool)

    def changes(self) -> Iterator[Change]:
        lasting = [track.lasting() for track in self._tracks]
        sudden: list[Change] = []
        for is_level in (True, False):
            for kind in ("step", "brief"):
                for track, kept in zip(self._tracks, lasting, strict=True):
                    jumps = kept if kind == "step" else track.jumps
                    sudden += self._sudden(kind, track, jumps, is_level)
        yield from sudden
        # A drift of the level says more than any feature's.
        if drift := self._drift(True, sudden) or self._drift(False, sudden):
            yield drift

    def _sizes(
        self, moves: np.ndarray, noise: np.ndarray, is_level: bool, deviations: np.ndarray | float
    ) -> np.ndarray:
        """Levels' moves in dB, or else features' in deviations. 0 for what is too small."""
        least = np.fmax(deviations * self._caution * noise, LEAST_DECIBELS * is_level)
        counts = (np.abs(moves) >= least) & (self._is_level if is_level else self._is_feature)
        return counts * (moves if is_level else moves / noise)

    def _sudden(
        self, kind: str, track: _Track, jumps: np.ndarray, is_level: bool
    ) -> Iterator[Change]:
        least = LEVEL_DEVIATIONS if is_level else track.feature_deviations
        sizes = self._sizes(jumps, track.noise, is_level, least)
        scores = np.abs(sizes) * np.where(is_level & (sizes < 0), 1e-3, 1)  # Rises first.
        columns, scores = scores.argmax(axis=1), scores.max(axis=1)
        for _ in range(2 * MOST_OF_A_KIND):
            scores[self._is_taken] = 0
            if not scores[peak := int(scores.argmax())]:
                return
            column, half = int(columns[peak]), jumps[peak, columns[peak]] / 2
            before = track.before[peak, column]
            is_moved = (track.values[:, column] - before) / half > 1
            first = peak - _leading(is_moved[max(peak - NEIGHBOURS, 0) : peak][::-1])
            if kind == "step":
                is_moved |= (track.smooth[:, column] - before) / half > 1
            last = peak + _leading(is_moved[peak + 1 :])
            # Its end is no change of its own.
            for edge in (first, peak, last + 1):
                self._is_taken[max(edge - 1, 0) : edge + NEIGHBOURS // 2 + 1] = True
            values = track.values[:, column]
            if first and (np.diff(values[first - 1 : peak + 1]) / half).max() < 0.7:
                continue  # A steady slope leaves the median behind too.
            lasts = last - first >= NEIGHBOURS // 2 or last == len(values) - 1
            # Among several windows, the one that stands out gives a brief change its size.
            is_diluted = not lasts and (self._course.unit, self._course.width) != ("recording", 1)
            shown = self._tracks[int(np.sign(half))] if is_diluted and self._tracks[1:] else track
            # A step is measured where it begins, unless it takes several points to get there.
            at = first if lasts and (values[first] - before) / half > 1.7 else peak
            moves, span = (self._means.before[peak], shown.values[at]), (first, last, at)
            yield self._change("step" if lasts else "brief", *span, column, *moves, shown)

    def _drift(self, is_level: bool, sudden: list[Change]) -> Change | None:
        track = self._means
        values, opening = track.values, start_of(track.values)
        start, lag, noise = np.median(opening, axis=0), len(opening), track.noise
        if not is_level:  # Features wander, as when two tones beat.
            noise = np.fmax(noise, _upper_quartile(np.abs(values[lag:] - values[:-lag])))
        sizes = self._sizes(track.smooth - start, noise, is_level, DRIFT_DEVIATIONS)
        if not sizes.any():
            return None
        scores = sizes if is_level and sizes.max() > 0 else np.abs(sizes)
        peak, column = divmod(int(scores.argmax()), scores.shape[1])
        away = np.sign(sizes[peak, column]) * (values[:, column] - start[column])
        near = max(peak - NEIGHBOURS // 2, 0)
        last = near + int(away[near : near + NEIGHBOURS].argmax())
        # It began where it last came back to its scatter, on the whole.
        usual = min(max(2 * noise[column], 0.5 * is_level), away[last] / 2)
        first = int(np.cumsum([0, *(away[:last] - usual)]).argmin())
        drift = self._change("drift", first, last, last, column, start, values[last], track)
        low, high = self._shown[[max(first - NEIGHBOURS, 0), min(first + NEIGHBOURS, last)]]
        is_told = any(
            low <= one.first <= high and (not is_level or one.lead.size / drift.lead.size > 0.5)
            for one in sudden
            if one.kind == "step"
        )
        return None if is_told else drift

    def _change(
        self,
        kind: str,
        first: int,
        last: int,
        at: int,
        column: int,
        before: np.ndarray,
        after: np.ndarray,
        track: _Track,
    ) -> Change:
        deviations = (after - before) / track.noise
        weights = np.abs(deviations) * self._is_feature
        movers = np.argsort(-weights, kind="stable")[:FEATURES_NAMED]
        lead, *features = (
            Move(int(one), float(before[one]), float(after[one]), float(deviations[one]))
            for one in (column, *movers[weights[movers] >= DRIFT_DEVIATIONS])
        )
        shown, side = self._shown, int(lead.size > 0)
        quiet = 0 if kind == "drift" else max(first - NEIGHBOURS // 2, 0) if first else last + 1
        windows = self._course.extreme_windows[:, :, column]
        window = int(windows[side, shown[at]])
        return Change(
            kind,
            int(shown[first]),
            int(shown[last]),
            window if kind == "brief" else int(self._course.edges[shown[first]]),
            window,
            int(windows[1 - side, shown[min(quiet, len(shown) - 1)]]),
            lead,
            features,
            is_level=bool(self._is_level[column]),
            is_partial=bool(track.side),
            is_final=last == len(shown) - 1,
        )


def _upper_quartile(differences: np.ndarray) -> np.ndarray:
    """Each column's standard deviation, by the upper quartile of these differences but for NaN."""
    ranks = (np.count_nonzero(~np.isnan(differences), axis=0) - 1).clip(0) * 3 // 4
    return np.take_along_axis(np.sort(differences, axis=0), ranks[None], 0)[0] / _UPPER_QUARTILE


def _leading(marks: np.ndarray) -> int:
    """How many are true before the first that is not."""
    return int(np.append(marks, False).argmin())
