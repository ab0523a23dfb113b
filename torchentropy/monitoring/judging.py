"""Judge a machine's recordings against the baseline of their period."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from datetime import datetime
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from torchentropy.common.notes import Note
from torchentropy.common.wording import listing
from torchentropy.data.quality.flags import FLAGS
from torchentropy.data.sources.conditions import operating_point
from torchentropy.data.sources.times import seconds_of
from torchentropy.data.spelling import plain_spelling
from torchentropy.features.bands import EDGES
from torchentropy.monitoring.baseline import ALARM_FLOOR, ENOUGH, SILENCE, Baseline, are_running
from torchentropy.monitoring.history import Capture, History, Profiles
from torchentropy.monitoring.logbook import Logbook, Period
from torchentropy.monitoring.notes import MachineNote
from torchentropy.monitoring.results import Machine, Reading
from torchentropy.monitoring.states import Tracker
from torchentropy.monitoring.timeline import path_key

#: The bands rose alike if they scatter by less than this share of their mean rise.
EVEN_RISE = 1 / 3
_RAISED = ("watch", "alarm")
_TOO_SMALL = "the baseline is too small to vouch for the machine: it needs " + ", or ".join(
    f"{count} recordings with {windows} windows in all" for count, windows in ENOUGH
)


class Timed(NamedTuple):
    """A recording, and when it was made if that is known."""

    capture: Capture
    time: datetime | None


def judge(book: Logbook, history: History, timed: list[Timed], outside: list[Timed]) -> Machine:
    """How a machine stands. A baseline that is now complete gets fixed in its `book`.

    Args:
        timed: The recordings that are monitored, in time order.
        outside: Those that only serve as a baseline.
    """
    readings: list[Reading] = []
    starts = [*accumulate((_start(period, timed) for period in book.periods), max), len(timed)]
    for period, (first, stop) in zip(book.periods, pairwise(starts), strict=True):
        given = set(period.given)
        lent = [one for one in outside if one.capture.source.name in given]
        outside = [one for one in outside if one.capture.source.name not in given]
        machine = _Judge(book.name, period, history, lent, timed[first:stop]).machine()
        readings += machine.readings
    if any(period.given for period in book.periods) and all(one.time for one in readings):
        readings.sort(key=lambda one: seconds_of(one.time or datetime.min))
    machine.readings = readings
    return machine


def _start(period: Period, timed: Sequence[Timed]) -> int:
    if period.since and any(one.time for one in timed):
        moments = accumulate((seconds_of(one.time) if one.time else 0 for one in timed), max)
        return bisect_left([*moments], seconds_of(datetime.fromisoformat(period.since)))
    if period.after:
        names = [one.capture.source.name for one in timed]
        return bisect_right(names, path_key(period.after), key=path_key)
    return 0


class _Judge:
    """One period of one machine."""

    def __init__(
        self, name: str, period: Period, history: History, lent: list[Timed], own: list[Timed]
    ) -> None:
        self._period, self._history, self._lent = period, history, len(lent)
        self._captures = [one.capture for one in lent + own]
        self._profiles = history.profiles[np.array([one.row for one in self._captures], int)]
        self._readings = [Reading(name, one.source.name, time, "error") for one, time in lent + own]
        self._machine = Machine(
            name, "baseline", "", self._readings, channels=history.channels, rate=history.rate
        )

    def machine(self) -> Machine:
        machine, baseline = self._machine, self._baseline()
        if baseline:
            self._follow(baseline)
        for capture, reading in (
            zip(self._captures, self._readings, strict=True) if not baseline else ()
        ):
            reading.reason = _unfitness(capture) or "the baseline has no usable recording"
        newest = self._readings[-1] if len(self._readings) > self._lent else None
        if machine.latest and machine.latest.state in _RAISED:
            machine.state, machine.summary = machine.latest.state, _sentence(machine.latest.reason)
            if newest and newest is not machine.latest:
                machine.summary += f" Its newest recording: {newest.reason}."
        elif newest and newest.state in ("error", "stopped"):
            machine.state, machine.summary = (
                newest.state,
                f"Its newest recording, {newest.label}: {newest.reason}.",
            )
        elif machine.latest:
            machine.state = machine.latest.state
            machine.summary = _sentence(machine.latest.reason or "no rise beyond its watch line")
        elif self._period.baseline:
            machine.summary = "Its baseline is complete, and there is no later recording yet."
        else:
            count = sum(reading.state == "baseline" for reading in self._readings)
            machine.summary = (
                f"Not judged yet: its baseline has {count:,} of {self._period.size:,} recordings "
                "(see --baseline)."
            )
        if machine.first_alarm:
            word = "First" if machine.state == "alarm" else "Earlier"
            machine.summary += f" {word} alarm: {machine.first_alarm.label}."
        return machine

    def _baseline(self) -> Baseline | None:
        """The fixed baseline, or one that is learnt now. Its recordings get their state."""
        period, captures = self._period, self._captures
        if period.baseline:
            baseline, members = Baseline.from_config(period.baseline), self._fixed_members()
        elif members := self._candidates():
            conditions = [_condition(captures[at]) for at in members]
            baseline = Baseline.learn(self._profiles[members], conditions)
            if baseline.is_enough if period.given else len(members) == period.size:
                period.members = {captures[at].source.name: _digest(captures[at]) for at in members}
                period.baseline = baseline.to_config()
        else:
            return None
        for at in members:
            self._readings[at].state = "baseline"
        names = [*period.members] or [captures[at].source.name for at in members]
        self._remark_on(baseline, self._profiles[members], [names[at] for at in baseline.outliers])
        return baseline

    def _candidates(self) -> list[int]:
        """The first valid recordings of the running machine, or all such that were given."""
        given, size = set(self._period.given), self._period.size
        valid = np.flatnonzero(
            [
                not _unfitness(one) and (not given or one.source.name in given)
                for one in self._captures
            ]
        )
        valid = valid[self._profiles.windows[valid] > 0]
        size = len(valid) if given else size
        while len(valid) and not (runs := are_running(self._profiles.levels[valid[:size]])).all():
            valid = np.concatenate([valid[:size][runs], valid[size:]])
        return valid[:size].tolist()

    def _fixed_members(self) -> list[int]:
        """Those whose samples it was learnt from, under their old names or after a move."""
        members, names = self._period.members, {one.source.name for one in self._captures}
        moved = {digest for name, digest in members.items() if name not in names}
        return [
            at
            for at, one in enumerate(self._captures)
            if one.record
            and (moved or one.source.name in members)
            and (_digest(one) in moved or members.get(one.source.name) == _digest(one))
        ]

    def _remark_on(self, baseline: Baseline, members: Profiles, outliers: list[str]) -> None:
        notes = self._machine.notes
        if outliers:
            text = f"Left out of its baseline, as unlike the rest: {listing(outliers)}."
            notes.append(Note(MachineNote.BASELINE_OUTLIERS, text, sources=outliers))
        if not baseline.is_enough and (self._period.given or self._period.baseline):
            notes.append(Note(MachineNote.BASELINE_TOO_SMALL, _sentence(_TOO_SMALL)))
        if not self._period.given and len(members) >= 2 * ENOUGH[0][0]:
            half = len(members) // 2
            rise = np.median(Baseline.learn(members[:half]).rises(members.levels[-3:]).trend)
            if rise > ALARM_FLOOR:
                notes.append(
                    Note(
                        MachineNote.BASELINE_RISES,
                        f"Its baseline ends {rise:.1f} dB above its first half. Unless the speed "
                        "or load changed, it was not healthy: give a smaller --baseline.",
                        rise=float(rise),
                    )
                )

    def _follow(self, baseline: Baseline) -> None:
        profiles, tracker = self._profiles, Tracker(baseline.watch_line, baseline.alarm_line)
        rises, depths = baseline.rises(profiles.levels), baseline.depths(profiles.levels)
        trends, windows = rises.trend.tolist(), profiles.windows.tolist()
        entropies = baseline.entropy_trend(profiles.entropies).tolist()
        has_silence = (np.fmax.reduce(depths, axis=1) > SILENCE).tolist()
        given, latest = set(self._period.given), None
        since: Reading | None = None
        for at, (capture, reading) in enumerate(zip(self._captures, self._readings, strict=True)):
            trend, entropy = trends[at], entropies[at]
            reading.watch_line, reading.alarm_line = baseline.watch_line, baseline.alarm_line
            reading.entropy_line = baseline.entropy_line
            reading.trend = None if math.isnan(trend) else trend
            reading.entropy_trend = None if math.isnan(entropy) else entropy
            if reading.state == "baseline":
                if latest is not None and not given:  # What came before a healthy one has passed.
                    tracker = Tracker(baseline.watch_line, baseline.alarm_line)
                    latest = since = None
                continue
            is_high = trend > baseline.watch_line
            doubt = capture.defect or ("it shows nothing" if reading.trend is None else None)
            if has_silence[at]:
                state, cause = self._silence(depths[at])
                doubt = cause if state == "stopped" else doubt or cause
            if (doubt and not is_high) or reading.source in given:
                reading.state = state if has_silence[at] else "error"
                reading.reason = doubt or _unfitness(capture) or "it is far quieter than the rest"
                reading.trend = reading.entropy_trend = None
                continue
            reading.state, latest = tracker.step(trend, windows[at]), at
            since = (since or reading) if is_high or reading.state in _RAISED else None
            if since and reading.state in _RAISED:
                self._explain(reading, rises.bands[at], rises.channel[at], since)
            if doubt or capture.is_clipped:
                reading.state = "watch" if reading.state == "ok" else reading.state
                reading.reason = "; ".join(
                    filter(None, [reading.reason, doubt or _unfitness(capture)])
                )
            if reading.state == "ok" and not baseline.is_enough:
                reading.state, reading.reason = "error", _TOO_SMALL
            if reading.state == "alarm" and not self._machine.first_alarm:
                self._machine.first_alarm = reading
        if latest is not None:
            self._machine.latest = self._readings[latest]
            levels = profiles.levels[latest]
            self._machine.spectra = np.stack([levels, levels - rises.bands[latest]])

    def _silence(self, depths: np.ndarray) -> tuple[str, str]:
        if not (depths <= SILENCE).any():
            return "stopped", (
                f"it is {np.nanmin(depths):.0f} dB quieter than its baseline, so the machine is "
                "stopped or its sensors are off"
            )
        channel = int(np.nanargmax(depths))
        return "error", (
            f"{self._history.channels[channel]} alone is {depths[channel]:.0f} dB quieter than its "
            "baseline, so check that sensor"
        )

    def _explain(self, reading: Reading, bands: np.ndarray, channel: int, since: Reading) -> None:
        rises, rate = bands[channel], self._history.rate
        band = int(rises.argmax())
        low, high = EDGES[band : band + 2]
        reading.channel, reading.rise = self._history.channels[channel], float(rises[band])
        reading.band, reading.since = (low * rate, high * rate) if rate else None, since.source
        where = f"{low:.3f}–{high:.3f} of the sampling rate"
        if reading.band:
            where = f"{reading.band[0]:,.0f}–{reading.band[1]:,.0f} Hz"
        reading.reason = (
            f"channel {reading.channel} is up {reading.trend:.1f} dB, most at {where} "
            f"({reading.rise:+.1f} dB), since {since.moment}"
        )
        if reading.entropy_trend is None or reading.entropy_line is None:
            return
        if reading.entropy_trend > reading.entropy_line:
            reading.reason += "; its entropy has changed too, which a sensor's gain cannot cause"
        elif rises.std() < EVEN_RISE * rises.mean():
            reading.reason += (
                "; all bands rose alike and its entropy is unchanged, so check the gain"
            )


def _unfitness(capture: Capture) -> str | None:
    return capture.defect or (f"it has {FLAGS['clipped']}" if capture.is_clipped else None)


def _condition(capture: Capture) -> tuple[str, ...]:
    return tuple(map(plain_spelling, operating_point(capture.source.groups).values()))


def _digest(capture: Capture) -> str:
    return "".join(capture.record.digests if capture.record else ())


def _sentence(words: str | None) -> str:
    return f"{words[0].upper()}{words[1:]}." if words else ""
