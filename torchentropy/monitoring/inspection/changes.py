"""The largest changes in a time series: lasting steps, brief events and drifts.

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
from torchentropy.monitoring.stops import running_in_series

#: A point is compared with the median of so many before it. A step lasts for most of as many.
NEIGHBOURS = 7
#: What a change takes, in standard deviations. A level must also move by the decibels.
LEAST_DECIBELS, LEVEL_DEVIATIONS, DRIFT_DEVIATIONS = 3.0, 6.0, 5.0
FEATURE_DEVIATIONS = 7.0, 10.0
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
        """The key that ranks changes. Damage adds vibration, so rises of level count most."""
        size = abs(self.lead.size if self.is_level else self.lead.deviations)
        if self.kind == "brief":
            size /= 2
        return self.is_rise, self.is_level, size


def find_changes(
    time_series: TimeSeries, series: list[np.ndarray], levels: int, features: Sequence[int]
) -> list[Change]:
    """Return the largest changes of each kind, and each series' largest lasting rise.

    Args:
        time_series: The values.
        series: The points of each stretch within which changes are sought.
        levels: How many of the first columns are levels in dB.
        features: The positions of the other columns to search.
    """
    found = [
        (number, change)
        for number, shown in enumerate(series)
        if len(shown) >= FEWEST_POINTS
        for change in _ChangeFinder(time_series, shown, levels, features).changes()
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


def running_points(time_series: TimeSeries, points: slice, levels: int) -> np.ndarray:
    """Return the points that have values and show the machine running.

    Stops would pass for scatter, and hide a rise in the level at which it runs.
    """
    shown = points.start + np.flatnonzero(time_series.counts[points].any(axis=1))
    loudness = np.fmax.reduce(time_series.means[shown, :levels], axis=1)
    return shown[running_in_series(loudness)]


def final_rise(levels: np.ndarray) -> float:
    """Return the dB by which a run ends above its start, or 0 if its first half is as high.

    In a short run a steep rise is much of the scatter, and so is not found as a change.
    """
    if len(levels) < 2:
        return 0
    is_high = levels[-1] - np.fmax.reduce(levels[: len(levels) // 2]) >= LEAST_DECIBELS
    return float(max(from_start(levels)[-1, is_high])) if is_high.any() else 0


def from_start(levels: np.ndarray) -> np.ndarray:
    """Return each point's dB above the start of its run, with 0 for what is not known."""
    return np.nan_to_num(levels - pd.DataFrame(start_of(levels)).median().to_numpy())


def start_of(values: np.ndarray) -> np.ndarray:
    """Return the first tenth of a series, by which its drift is measured."""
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
        """The deviations that each feature's jump takes: fewer if its jumps have no long tail."""
        rare = np.quantile(np.abs(self.jumps), 0.999, axis=0, method="higher")
        return np.clip(2 * rare / self.noise, *FEATURE_DEVIATIONS)

    def lasting(self) -> np.ndarray:
        """Return the part of each jump that the next point, and most of those after it, keep up."""
        count, signs = len(self.values), np.sign(self.jumps)
        ahead = np.arange(count) + NEIGHBOURS // 2
        later = np.where((ahead < count)[:, None], self.smooth[ahead % count], self.values[-1])
        following = np.concatenate([self.values[1:], self.values[-1:]])
        kept = np.minimum(signs * (later - self.before), signs * (following - self.before))
        return signs * np.minimum(kept, np.abs(self.jumps)).clip(0)


class _ChangeFinder:
    """Finds the changes among the points of one series."""

    def __init__(
        self, time_series: TimeSeries, shown: np.ndarray, levels: int, features: Sequence[int]
    ) -> None:
        self._time_series, self._shown = time_series, shown
        self._is_level = np.arange(time_series.counts.shape[1]) < levels
        self._is_feature = np.isin(np.arange(len(self._is_level)), features)
        self._means = _Track(time_series.means[shown], 0)
        self._tracks = [self._means]
        if time_series.counts[shown].max() > 1:
            within = _UPPER_QUARTILE * _upper_quartile(time_series.scatter(shown))
            noise = np.hypot(self._means.noise, np.nan_to_num(within))
            self._tracks += [
                _Track(time_series.extremes[index, shown], noise, side)
                for index, side in ((1, 1), (0, -1))
            ]
        # The scatter of few points is uncertain, and among many features some show too little.
        self._caution = np.where(self._is_level, 1, 1 + 15 / len(shown))
        self._is_taken = np.zeros(len(shown), bool)

    def changes(self) -> Iterator[Change]:
        """Yield the steps and brief changes, and then any drift that no step explains."""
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
        """Return levels' moves in dB, or else features' in deviations, with 0 for small ones."""
        least = deviations * self._caution * noise
        if is_level:
            return moves * (self._is_level & (np.abs(moves) >= np.fmax(least, LEAST_DECIBELS)))
        return moves / noise * (self._is_feature & (np.abs(moves) >= np.fmax(least, 0)))

    def _sudden(
        self, kind: str, track: _Track, jumps: np.ndarray, is_level: bool
    ) -> Iterator[Change]:
        """Yield the changes at a track's largest jumps, apart from those that are found already."""
        least = LEVEL_DEVIATIONS if is_level else track.feature_deviations
        sizes = self._sizes(jumps, track.noise, is_level, least)
        scores = np.abs(sizes) * np.where(is_level & (sizes < 0), 1e-3, 1)  # Rises first.
        columns, scores = scores.argmax(axis=1), scores.max(axis=1)
        for _ in range(2 * MOST_OF_A_KIND):
            scores[self._is_taken] = 0
            peak = int(scores.argmax())
            if not scores[peak]:
                return
            column = int(columns[peak])
            if change := self._change_around(kind, track, peak, column, jumps[peak, column]):
                yield change

    def _change_around(
        self, kind: str, track: _Track, peak: int, column: int, jump: float
    ) -> Change | None:
        """Take the points around a jump, and return their change unless they only slope."""
        values, before, half = track.values[:, column], track.before[peak, column], jump / 2
        is_moved = (values - before) / half > 1
        first = peak - _leading(is_moved[max(peak - NEIGHBOURS, 0) : peak][::-1])
        if kind == "step":
            is_moved |= (track.smooth[:, column] - before) / half > 1
        last = peak + _leading(is_moved[peak + 1 :])
        # Its end is no change of its own.
        for edge in (first, peak, last + 1):
            self._is_taken[max(edge - 1, 0) : edge + NEIGHBOURS // 2 + 1] = True
        if first and (np.diff(values[first - 1 : peak + 1]) / half).max() < 0.7:
            return None  # A steady slope leaves the median behind too.

        if last - first >= NEIGHBOURS // 2 or last == len(values) - 1:
            # A step is measured where it begins, unless it takes several points to get there.
            found, at = "step", first if (values[first] - before) / half > 1.7 else peak
        else:
            found, at = "brief", peak
            # Among several windows, the one that stands out gives a brief change its size.
            is_diluted = (self._time_series.unit, self._time_series.width) != ("recording", 1)
            if is_diluted and len(self._tracks) > 1:
                track = self._tracks[1] if jump > 0 else self._tracks[2]
        return self._change(
            found, first, last, at, column, self._means.before[peak], track.values[at], track
        )

    def _drift(self, is_level: bool, sudden: list[Change]) -> Change | None:
        """Return the largest drift of a level, or else of a feature, unless a step explains it."""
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
        least_scatter = 0.5 if is_level else 0.0
        usual = min(max(2 * noise[column], least_scatter), away[last] / 2)
        first = int(np.cumsum([0, *(away[:last] - usual)]).argmin())
        drift = self._change("drift", first, last, last, column, start, values[last], track)
        low, high = self._shown[[max(first - NEIGHBOURS, 0), min(first + NEIGHBOURS, last)]]
        for step in sudden:
            is_near = step.kind == "step" and low <= step.first <= high
            if is_near and (not is_level or step.lead.size / drift.lead.size > 0.5):
                return None
        return drift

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
        """Describe a change that shows best at the point `at`, in which `column` leads."""
        deviations = (after - before) / track.noise
        weights = np.abs(deviations) * self._is_feature
        movers = np.argsort(-weights, kind="stable")[:FEATURES_NAMED]
        lead, *features = (
            Move(int(moved), float(before[moved]), float(after[moved]), float(deviations[moved]))
            for moved in (column, *movers[weights[movers] >= DRIFT_DEVIATIONS])
        )
        shown, side = self._shown, int(lead.size > 0)
        if kind == "drift":
            quiet = 0
        elif first:
            quiet = max(first - NEIGHBOURS // 2, 0)
        else:
            quiet = last + 1
        windows = self._time_series.extreme_windows[:, :, column]
        window = int(windows[side, shown[at]])
        return Change(
            kind,
            int(shown[first]),
            int(shown[last]),
            window if kind == "brief" else int(self._time_series.edges[shown[first]]),
            window,
            int(windows[1 - side, shown[min(quiet, len(shown) - 1)]]),
            lead,
            features,
            is_level=bool(self._is_level[column]),
            is_partial=bool(track.side),
            is_final=last == len(shown) - 1,
        )


def _upper_quartile(differences: np.ndarray) -> np.ndarray:
    """Estimate each column's standard deviation from these differences, passing over NaN."""
    ranks = (np.count_nonzero(~np.isnan(differences), axis=0) - 1).clip(0) * 3 // 4
    return np.take_along_axis(np.sort(differences, axis=0), ranks[None], 0)[0] / _UPPER_QUARTILE


def _leading(marks: np.ndarray) -> int:
    """Count the marks that are true before the first that is not."""
    return int(np.append(marks, False).argmin())
