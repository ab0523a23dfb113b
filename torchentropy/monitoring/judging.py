"""Judge a machine's recordings against the baseline of their period."""

import math
from bisect import bisect_left, bisect_right
from datetime import datetime
from itertools import accumulate, pairwise

import numpy as np

from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.common.wording import decibels, listing, sentence
from torchentropy.data import Source
from torchentropy.data.sources.conditions import operating_point
from torchentropy.data.sources.times import seconds_of
from torchentropy.data.spelling import plain_spelling
from torchentropy.features.bands import EDGES
from torchentropy.monitoring import stops
from torchentropy.monitoring.baseline import ALARM_FLOOR, ENOUGH, Baseline
from torchentropy.monitoring.history import History, Profiles
from torchentropy.monitoring.logbook import Logbook, Period
from torchentropy.monitoring.notes import MachineNote
from torchentropy.monitoring.results import Machine, Reading
from torchentropy.monitoring.states import RAISED, Tracker
from torchentropy.monitoring.timeline import Timeline, path_key

#: The bands rose alike if they scatter by less than this share of their mean rise.
EVEN_RISE = 1 / 3
_TOO_SMALL = "the baseline is too small to vouch for the machine: it needs " + ", or ".join(
    f"{count} recordings with {windows} windows in all" for count, windows in ENOUGH
)


def judge(book: Logbook, history: History, timeline: Timeline, outside: Timeline) -> Machine:
    """Return how a machine stands, and fix in its logbook any baseline that is now complete.

    Args:
        book: Its logbook.
        history: Its store.
        timeline: The recordings that are monitored.
        outside: Those that only serve as a baseline.
    """
    readings: list[Reading] = []
    starts = accumulate((_start(period, timeline) for period in book.periods), max)
    for period, (first, stop) in zip(book.periods, pairwise([*starts, len(timeline)]), strict=True):
        given = set(period.given)
        lent = [(source, time) for source, time in outside if source.name in given]
        outside = [(source, time) for source, time in outside if source.name not in given]
        machine = _PeriodJudge(book.name, period, history, lent, timeline[first:stop]).machine()
        readings += machine.readings
    if any(period.given for period in book.periods) and all(reading.time for reading in readings):
        readings.sort(key=lambda reading: seconds_of(reading.time or datetime.min))
    machine.readings = readings
    return machine


def _start(period: Period, timeline: Timeline) -> int:
    """Return the position of a period's first recording."""
    if period.since and any(time for _, time in timeline):
        moments = accumulate((seconds_of(time) if time else 0 for _, time in timeline), max)
        return bisect_left([*moments], seconds_of(datetime.fromisoformat(period.since)))
    if period.after:
        names = [source.name for source, _ in timeline]
        return bisect_right(names, path_key(period.after), key=path_key)
    return 0


class _PeriodJudge:
    """Judges one period of one machine: the recordings that were lent to it, and then its own."""

    def __init__(
        self, name: str, period: Period, history: History, lent: Timeline, own: Timeline
    ) -> None:
        self._period, self._history, self._given = period, history, set(period.given)
        self._readings = [Reading(name, source.name, time, "error") for source, time in lent + own]
        self._names = [reading.source for reading in self._readings]
        self._newest = self._readings[-1] if own else None
        self._profiles = history.profiles_of(self._names)
        self._machine = Machine(
            name, "baseline", "", self._readings, channels=history.channels, rate=history.rate
        )

    def machine(self) -> Machine:
        """Judge each recording, and return how the machine stands at the end of the period."""
        machine = self._machine
        if baseline := self._baseline():
            self._follow(baseline)
        else:
            for reading in self._readings:
                unfitness = self._history.unfitness(reading.source)
                reading.reason = unfitness or "the baseline has no usable recording"
        machine.state, machine.summary = self._standing()
        if machine.first_alarm:
            word = "First" if machine.state == "alarm" else "Earlier"
            machine.summary += f" {word} alarm: {machine.first_alarm.label}."
        return machine

    def _standing(self) -> tuple[str, str]:
        """Return the machine's state, and why it has it."""
        latest, newest = self._machine.latest, self._newest
        if latest and latest.state in RAISED:
            summary = _as_sentence(latest.reason)
            if newest and newest is not latest:
                summary += f" Its newest recording: {newest.reason}."
            return latest.state, summary
        if newest and newest.state in ("error", "stopped"):
            return newest.state, f"Its newest recording, {newest.label}: {newest.reason}."
        if latest:
            return latest.state, _as_sentence(latest.reason or "no rise beyond its watch line")
        if self._period.baseline:
            return "baseline", "Its baseline is complete, and there is no later recording yet."
        count = sum(reading.state == "baseline" for reading in self._readings)
        return "baseline", (
            f"Not judged yet: its baseline has {count:,} of {self._period.size:,} recordings "
            f"(see {option('baseline')})."
        )

    # The baseline

    def _baseline(self) -> Baseline | None:
        """Return the fixed baseline, or learn one now. Its recordings get their state."""
        period = self._period
        if period.baseline:
            baseline, members = Baseline.from_config(period.baseline), self._fixed_members()
        elif members := self._candidates():
            baseline = self._learn(members)
        else:
            return None
        for at in members:
            self._readings[at].state = "baseline"
        names = [*period.members] or [self._names[at] for at in members]
        self._note_doubts(
            baseline, self._profiles[members], [names[at] for at in baseline.outliers]
        )
        return baseline

    def _candidates(self) -> list[int]:
        """Return the first valid recordings of the running machine, or all such that were given."""
        is_offered = [not self._given or name in self._given for name in self._names]
        is_fit = [not self._history.unfitness(name) for name in self._names]
        valid = np.flatnonzero(np.logical_and(is_offered, is_fit) & (self._profiles.windows > 0))
        size = len(valid) if self._given else self._period.size
        while len(valid):
            first, later = valid[:size], valid[size:]
            is_running = stops.running_candidates(self._profiles.levels[first].mean(axis=2))
            if is_running.all():
                break
            valid = np.concatenate([first[is_running], later])
        return valid[:size].tolist()

    def _learn(self, members: list[int]) -> Baseline:
        """Learn a baseline from these recordings, and fix it in the period if it is complete."""
        period, history = self._period, self._history
        names = [self._names[at] for at in members]
        conditions = [_condition(history.sources[name]) for name in names]
        baseline = Baseline.learn(self._profiles[members], conditions)
        is_complete = baseline.is_enough if self._given else len(members) == period.size
        if is_complete:
            period.members = {name: history.digest(name) for name in names}
            period.baseline = baseline.to_config()
        return baseline

    def _fixed_members(self) -> list[int]:
        """Return the recordings that the fixed baseline was learnt from, even if they moved."""
        digests, history, present = self._period.members, self._history, set(self._names)
        moved = {digest for name, digest in digests.items() if name not in present}
        members = []
        for at, name in enumerate(self._names):
            if name in history.records and (moved or name in digests):
                digest = history.digest(name)
                if digest in moved or digest == digests.get(name):
                    members.append(at)
        return members

    def _note_doubts(self, baseline: Baseline, members: Profiles, outliers: list[str]) -> None:
        notes = self._machine.notes
        if outliers:
            text = f"Left out of its baseline, as unlike the rest: {listing(outliers)}."
            notes.append(Note(MachineNote.BASELINE_OUTLIERS, text, sources=outliers))
        if not baseline.is_enough and (self._given or self._period.baseline):
            notes.append(Note(MachineNote.BASELINE_TOO_SMALL, _as_sentence(_TOO_SMALL)))
        if not self._given and len(members) >= 2 * ENOUGH[0][0]:
            first_half = Baseline.learn(members[: len(members) // 2])
            rise = float(np.median(first_half.rises(members.levels[-3:]).trend))
            if rise > ALARM_FLOOR:
                text = (
                    f"Its baseline ends {decibels(rise)} above its first half. Unless the speed or "
                    f"load changed, it was not healthy: give a smaller {option('baseline')}."
                )
                notes.append(Note(MachineNote.BASELINE_RISES, text, rise=rise))

    # The recordings after it

    def _follow(self, baseline: Baseline) -> None:
        """Give each recording its trends and its state, in time order."""
        levels, windows = self._profiles.levels, self._profiles.windows.tolist()
        rises, depths = baseline.rises(levels), baseline.depths(levels)
        self._enter_trends(baseline, rises.trend)
        is_stopped = stops.are_stopped(depths).tolist()
        doubts = self._doubts(depths, is_stopped)
        tracker = Tracker(baseline.watch_line, baseline.alarm_line)
        latest: int | None = None
        since: Reading | None = None
        for at, reading in enumerate(self._readings):
            if reading.state == "baseline":
                if latest is not None and not self._given:  # What precedes a healthy one is over.
                    tracker = Tracker(baseline.watch_line, baseline.alarm_line)
                    latest = since = None
                continue
            trend = math.nan if reading.trend is None else reading.trend
            is_high = trend > baseline.watch_line
            if (doubts[at] and not is_high) or reading.source in self._given:
                self._set_aside(reading, doubts[at], is_stopped[at])
                continue
            reading.state, latest = tracker.step(trend, windows[at]), at
            since = (since or reading) if is_high or reading.state in RAISED else None
            if since and reading.state in RAISED:
                self._explain_rise(reading, rises.bands[at], rises.channel[at], since)
            self._withhold_ok(reading, doubts[at], baseline)
            if reading.state == "alarm" and not self._machine.first_alarm:
                self._machine.first_alarm = reading
        if latest is not None:
            self._machine.latest = self._readings[latest]
            self._machine.spectra = np.stack([levels[latest], levels[latest] - rises.bands[latest]])

    def _enter_trends(self, baseline: Baseline, trends: np.ndarray) -> None:
        entropy_trends = baseline.entropy_trend(self._profiles.entropies).tolist()
        for reading, trend, entropy in zip(
            self._readings, trends.tolist(), entropy_trends, strict=True
        ):
            reading.watch_line, reading.alarm_line = baseline.watch_line, baseline.alarm_line
            reading.entropy_line = baseline.entropy_line
            reading.trend = None if math.isnan(trend) else trend
            reading.entropy_trend = None if math.isnan(entropy) else entropy

    def _doubts(self, depths: np.ndarray, is_stopped: list[bool]) -> list[str | None]:
        """Say for each recording why a low trend would not show the machine healthy, if so."""
        has_silent_channel = stops.have_silent_channel(depths).tolist()
        doubts = []
        for at, reading in enumerate(self._readings):
            doubt = self._history.defects.get(reading.source)
            if is_stopped[at]:
                doubt = (
                    f"it is {np.nanmin(depths[at]):.0f} dB quieter than its baseline, so the "
                    "machine is stopped or its sensors are off"
                )
            elif not doubt and reading.trend is None:
                doubt = "it shows nothing"
            elif not doubt and has_silent_channel[at]:
                channel = int(np.nanargmax(depths[at]))
                doubt = (
                    f"{self._history.channels[channel]} alone is {depths[at, channel]:.0f} dB "
                    "quieter than its baseline, so check that sensor"
                )
            doubts.append(doubt)
        return doubts

    def _set_aside(self, reading: Reading, doubt: str | None, is_stopped: bool) -> None:
        """Leave a recording out of the trend. One without a doubt was offered as a baseline."""
        reading.state = "stopped" if is_stopped else "error"
        reading.reason = (
            doubt or self._history.unfitness(reading.source) or "it is far quieter than the rest"
        )
        reading.trend = reading.entropy_trend = None

    def _withhold_ok(self, reading: Reading, doubt: str | None, baseline: Baseline) -> None:
        """Keep "ok" from a recording that is in doubt or clipped, or whose baseline is small."""
        if doubt := doubt or self._history.unfitness(reading.source):
            reading.reason = f"{reading.reason}; {doubt}" if reading.reason else doubt
            if reading.state == "ok":
                reading.state = "watch"
        if reading.state == "ok" and not baseline.is_enough:
            reading.state, reading.reason = "error", _TOO_SMALL

    def _explain_rise(
        self, reading: Reading, bands: np.ndarray, channel: int, since: Reading
    ) -> None:
        """Enter where a raised recording has risen most, and say so in its reason."""
        rises, rate = bands[channel], self._machine.rate
        band = int(rises.argmax())
        low, high = EDGES[band : band + 2]
        reading.channel, reading.rise = self._history.channels[channel], float(rises[band])
        reading.since = since.source
        if rate:
            reading.band = low * rate, high * rate
            where = f"{low * rate:,.0f}–{high * rate:,.0f} Hz"
        else:
            where = f"{low:.3f}–{high:.3f} of the sampling rate"
        reading.reason = (
            f"channel {reading.channel} is up {reading.trend:.1f} dB, most at {where} "
            f"({reading.rise:+.1f} dB), since {since.moment}{_word_on_gain(reading, rises)}"
        )


def _word_on_gain(reading: Reading, rises: np.ndarray) -> str:
    """Return a clause on whether a sensor's gain can explain these bands' rises, or ""."""
    if reading.entropy_trend is None or reading.entropy_line is None:
        return ""
    if reading.entropy_trend > reading.entropy_line:
        return "; its entropy has changed too, which a sensor's gain cannot cause"
    if rises.std() < EVEN_RISE * rises.mean():
        return "; all bands rose alike and its entropy is unchanged, so check the gain"
    return ""


def _condition(source: Source) -> tuple[str, ...]:
    return tuple(map(plain_spelling, operating_point(source.groups).values()))


def _as_sentence(reason: str | None) -> str:
    return sentence(reason[0].upper() + reason[1:]) if reason else ""
