"""Compare recordings with a baseline by every indicator, like speed with like."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from torchentropy.monitoring.health.baseline import Baseline, Rises
from torchentropy.monitoring.health.measured import Measured


class Indicator(NamedTuple):
    """A quantity that is judged by its rise over the highest of the baseline.

    Attributes:
        values: Gives it for each recording and channel.
        speed_power: A healthy machine's grows at most as the speed to this power.
        watch_line, alarm_line: In dB.
    """

    values: Callable[[Measured], np.ndarray]
    speed_power: float
    watch_line: float = 6.0
    alarm_line: float = 10.0


#: Each is shown in the field of `Reading` that has its name.
INDICATORS = {
    "velocity": Indicator(lambda measured: measured.velocity, speed_power=3),
    "peak": Indicator(lambda measured: measured.peak, speed_power=2),
}
#: The power of the speed by which all of a profile's bands may rise.
TREND_SPEED_POWER = 2
#: Speeds within this factor are alike.
ALIKE = 1.1
#: An indicator needs half of the baseline's recordings, or so many.
ENOUGH_MEASURED = 5


class IndicatorRises(NamedTuple):
    """One indicator's rise in dB for each recording's worst `channel`. NaN if it has none."""

    rise: np.ndarray
    channel: np.ndarray


class Comparison(NamedTuple):
    """How far some recordings lie above a baseline.

    Attributes:
        watch_lines: That of each one's trend, which depends on its speed.
        speed_ratios: Each one's speed over the next lower of the baseline, if that lacks it, or 1.
    """

    rises: Rises
    watch_lines: np.ndarray
    indicators: dict[str, IndicatorRises]
    speed_ratios: np.ndarray


class _Peers(NamedTuple):
    """The recordings of a baseline that one speed is compared with.

    Attributes:
        rows: Those at its speed, or else at the next lower, or else at the lowest.
        faster: If it lacks the speed, those at the next higher.
        is_alike: Whether `rows` are at its speed.
    """

    rows: np.ndarray
    faster: np.ndarray
    is_alike: bool


class Yardstick:
    """A baseline, with what else is known of its recordings.

    Args:
        baseline: The profiles and their lines.
        measured: The recordings of its period.
        members: The positions of those that it was learnt from, without the outliers.

    Attributes:
        lacking: The indicators that too few of those have.
    """

    def __init__(self, baseline: Baseline, measured: Measured, members: Sequence[int]) -> None:
        self.baseline, self.measured, self._members = baseline, measured, np.array(members, int)
        self._values = {name: item.values(measured) for name, item in INDICATORS.items()}
        needed = max(1, min(ENOUGH_MEASURED, math.ceil(len(members) / 2)))
        self.lacking = [
            name
            for name, values in self._values.items()
            if np.isfinite(values[self._members]).any(axis=1).sum() < needed
        ]
        self._by_rows: dict[bytes, Baseline] = {}

    def compare(self, recordings: Measured) -> Comparison:
        """Return how far these recordings lie above the baseline."""
        levels, speeds = recordings.profiles.levels, recordings.rpm
        count = len(levels)
        rises = Rises(np.empty(levels.shape), np.empty(count, int), np.empty(count))
        watch_lines, ratios = np.empty(count), np.ones(count)
        references = {name: np.full(levels.shape[:2], np.nan) for name in INDICATORS}
        # Speeds are taken to the nearest percent, so that a tachometer's do not each cost a pass.
        steps = np.nan_to_num(np.round(100 * np.log(speeds)), nan=np.inf)
        for step in np.unique(steps):
            rows = np.flatnonzero(steps == step)
            rpm = float(speeds[rows[0]])
            peers = self.peers(rpm)
            for name in INDICATORS.keys() - self.lacking:
                references[name][rows] = self._reference(name, rpm, peers)
            ratio = float(np.fmax(1, rpm / _highest(self.measured.rpm[peers.rows])))
            if not peers.is_alike:
                ratios[rows] = ratio
            baseline = self._baseline_for(peers, ratio)
            watch_lines[rows] = baseline.watch_line
            for values, own in zip(rises, baseline.rises(levels[rows]), strict=True):
                values[rows] = own
        indicators = {
            name: _worst(item.values(recordings), references[name])
            for name, item in INDICATORS.items()
        }
        return Comparison(rises, watch_lines, indicators, ratios)

    def peers(self, rpm: float) -> _Peers:
        """Choose the recordings to compare a speed with: all, unless both sides state theirs."""
        members = self._members
        speeds, none = self.measured.rpm[members], members[:0]
        if math.isnan(rpm) or np.isnan(speeds).all():
            return _Peers(members, none, True)

        def near(speed: float) -> np.ndarray:
            return (speeds <= speed * ALIKE) & (speeds >= speed / ALIKE)

        if near(rpm).any():
            return _Peers(members[near(rpm) | np.isnan(speeds)], none, True)
        slower, faster = speeds[speeds < rpm], speeds[speeds > rpm]
        above = members[near(faster.min())] if len(faster) else none
        return _Peers(members[near(slower.max())] if len(slower) else above, above, False)

    def _reference(self, name: str, rpm: float, peers: _Peers) -> np.ndarray:
        """Return the highest that each channel's indicator is in health, at this speed."""
        values = self._values[name]
        ratios = np.fmax(1, rpm / self.measured.rpm[peers.rows])[:, None]
        highest = _highest(values[peers.rows] * ratios ** INDICATORS[name].speed_power)
        if not len(peers.faster):
            return highest
        # Between two known speeds, the faster shows how much speed adds at most.
        ceiling = np.fmax(_highest(values[peers.faster]), _highest(values[peers.rows]))
        return np.fmin(highest, ceiling)

    def _baseline_for(self, peers: _Peers, ratio: float) -> Baseline:
        """Return the profiles to compare a speed with, raised by what it alone may add."""
        profiles, narrowed = self.measured.profiles, self.baseline
        if len(peers.rows) < len(self._members):
            if (key := peers.rows.tobytes()) not in self._by_rows:
                self._by_rows[key] = self.baseline.narrowed(profiles[peers.rows])
            narrowed = self._by_rows[key]
        levels = narrowed.references.levels
        raised = levels + 20 * TREND_SPEED_POWER * math.log10(ratio)
        if len(peers.faster):
            raised = np.fmin(raised, np.fmax(levels, _highest(profiles.levels[peers.faster])))
        references = replace(narrowed.references, levels=raised)
        watch_line = narrowed.watch_line if peers.is_alike else self.baseline.watch_line
        return replace(narrowed, references=references, watch_line=watch_line)


def _highest(values: np.ndarray) -> np.ndarray:
    return np.fmax.reduce(values, axis=0, initial=np.nan)


def _worst(values: np.ndarray, references: np.ndarray) -> IndicatorRises:
    with np.errstate(divide="ignore", invalid="ignore"):
        rises = 20 * np.log10(values / references)
    rises[~np.isfinite(rises)] = np.nan
    channel = np.nan_to_num(rises, nan=-np.inf).argmax(axis=1)
    return IndicatorRises(rises[np.arange(len(rises)), channel], channel)
