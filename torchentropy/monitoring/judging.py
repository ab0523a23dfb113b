"""Judge a machine's recordings against the baseline of their period."""

import math
from datetime import datetime
from itertools import accumulate, pairwise

import numpy as np

from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.common.wording import decibels, listing, sentence
from torchentropy.data.sources.conditions import operating_point
from torchentropy.data.sources.times import seconds_of
from torchentropy.data.spelling import plain_spelling
from torchentropy.features.bands import EDGES
from torchentropy.monitoring import stops
from torchentropy.monitoring.baseline import ALARM_FLOOR, ENOUGH, Baseline
from torchentropy.monitoring.entries import Entry, Profiles
from torchentropy.monitoring.logbook import Logbook, Period
from torchentropy.monitoring.notes import MachineNote
from torchentropy.monitoring.order import DAY, Highs, Place, in_order
from torchentropy.monitoring.renewal import Fault, RenewalCheck
from torchentropy.monitoring.results import Machine, Reading
from torchentropy.monitoring.states import RAISED, Tracker

#: By default a baseline has so many recordings, or ends once it is enough and spans so many days.
DEFAULT_BASELINE, DEFAULT_DAYS = 100, 30
#: The bands rose alike if they scatter by less than this share of their mean rise.
EVEN_RISE = 1 / 3
_TOO_SMALL = "the baseline is too small to vouch for the machine: it needs " + ", or ".join(
    f"{count} recordings with {windows} windows in all" for count, windows in ENOUGH
)


def judge(book: Logbook, places: list[Place]) -> Machine:
    """Return how a machine stands, and fix in its logbook any baseline that is now complete.

    Args:
        book: Its logbook.
        places: The recordings that are monitored, in order.
    """
    readings: list[Reading] = []
    outside = in_order([entry for entry in book.entries if entry.is_outside])
    fault = None
    starts = accumulate((_start(period, places) for period in book.periods), max)
    for period, (first, stop) in zip(book.periods, pairwise([*starts, len(places)]), strict=True):
        given = set(period.given)
        lent = [place for place in outside if not given.isdisjoint(place.entry.names)]
        outside = [place for place in outside if given.isdisjoint(place.entry.names)]
        period_judge = _PeriodJudge(book, period, lent, places[first:stop], fault)
        machine, fault = period_judge.machine(), period_judge.fault
        readings += machine.readings
    if any(period.given for period in book.periods) and all(reading.time for reading in readings):
        readings.sort(key=lambda reading: seconds_of(reading.time or datetime.min))
    machine.readings = readings
    return machine


def _start(period: Period, places: list[Place]) -> int:
    """Return the position of a period's first recording."""
    since = seconds_of(datetime.fromisoformat(period.since)) if period.since else None
    for at in reversed(range(len(places))):
        place = places[at]
        was_known = place.entry.arrival <= period.after
        if since is None:
            is_before = was_known
        else:
            is_before = place.is_dated and place.seconds < since and (was_known or not place.doubt)
        if is_before:
            return at + 1
    return 0


class _PeriodJudge:
    """Judges one period of one machine: the recordings that were lent to it, and then its own.

    Attributes:
        fault: The alarm that stands at the period's start, and once it is judged, at its end.
    """

    def __init__(
        self,
        book: Logbook,
        period: Period,
        lent: list[Place],
        own: list[Place],
        fault: Fault | None,
    ) -> None:
        self._period, self._places, self.fault = period, lent + own, fault
        self._entries = [place.entry for place in self._places]
        given = set(period.given)
        self._is_given = [not given.isdisjoint(entry.names) for entry in self._entries]
        self._readings = [
            Reading(book.name, place.entry.name, place.time, "error") for place in self._places
        ]
        self._newest = self._readings[-1] if own else None
        self._profiles = Profiles.of(self._entries, len(book.channels) or 1)
        self._check = RenewalCheck(fault, self._places, self._profiles, period.is_accepted)
        self._machine = Machine(book.name, "baseline", "", self._readings)
        self._machine.channels, self._machine.rate = tuple(book.channels), book.sampling_rate

    def machine(self) -> Machine:
        """Judge each recording, and return how the machine stands at the end of the period."""
        machine, self.fault = self._machine, None
        if baseline := self._baseline():
            self._follow(baseline)
        else:
            for reading, entry in zip(self._readings, self._entries, strict=True):
                reading.reason = entry.unfitness or "the baseline has no usable recording"
        self._check.mark(self._readings)
        machine.state, machine.summary = self._standing()
        self.fault = self._check.report(machine) or self.fault
        if machine.first_alarm:
            word = "First" if machine.state == "alarm" else "Earlier"
            machine.summary += f" {word} alarm: {machine.first_alarm.label}."
        return machine

    def _standing(self) -> tuple[str, str]:
        """Return the machine's state, and why it has it."""
        latest, newest = self._machine.latest, self._newest
        if latest and latest.state in RAISED:
            summary = _as_sentence(latest.reason)
            if newest and newest is not latest and newest.reason:
                summary += f" Its newest recording: {newest.reason}."
            return latest.state, summary
        if newest and newest.state in ("error", "stopped"):
            return newest.state, f"Its newest recording, {newest.label}: {newest.reason}."
        if latest:
            return latest.state, _as_sentence(latest.reason or "no rise beyond its watch line")
        if self._period.baseline:
            return "baseline", "Its baseline is complete, and there is no later recording yet."
        count = sum(reading.state == "baseline" for reading in self._readings)
        size = f"{self._period.size or DEFAULT_BASELINE:,} recordings"
        if not self._period.size:
            size += f", or needs {ENOUGH[0][0]} over {DEFAULT_DAYS} days"
        return "baseline", (
            f"Not judged yet: its baseline has {count:,} of {size} (see {option('baseline')})."
        )

    # The baseline

    def _baseline(self) -> Baseline | None:
        """Return the fixed baseline, or learn one now. Its recordings get their state."""
        period, entries = self._period, self._entries
        if period.baseline:
            baseline, fixed = Baseline.from_config(period.baseline), set(period.members)
            members = [at for at, entry in enumerate(entries) if entry.digest in fixed]
            members = [at for at in members if self._is_given[at] or not period.given]
        elif members := self._candidates():
            baseline = self._learn(members)
        else:
            return None
        for at in members:
            self._readings[at].state = "baseline"
        if period.baseline:
            self._check.end_with(members, self._is_given)
        digests = period.members or [entries[at].digest for at in members]
        left_out = {digests[at] for at in baseline.outliers}
        outliers = [entries[at].name for at in members if entries[at].digest in left_out]
        self._note_doubts(baseline, self._profiles[members], outliers)
        return baseline

    def _candidates(self) -> list[int]:
        """Return the first valid recordings of the running machine, or all such that were given."""
        given = self._period.given
        is_valid = [
            (is_given or not given) and entry.windows > 0 and not entry.unfitness
            for entry, is_given in zip(self._entries, self._is_given, strict=True)
        ]
        valid = np.setdiff1d(np.flatnonzero(is_valid), [*self._check.barred])
        while len(valid):
            size = len(valid) if given else self._size(valid.tolist())
            first, later = valid[:size], valid[size:]
            is_running = stops.running_candidates(self._profiles.levels[first].mean(axis=2))
            if is_running.all():
                return first.tolist()
            valid = np.concatenate([first[is_running], later])
        return []

    def _size(self, candidates: list[int]) -> int:
        """Return how many recordings complete a baseline that begins with these."""
        if self._period.size:
            return self._period.size
        (fewest, fewest_windows), windows, start = ENOUGH[0], 0, math.inf
        for count, at in enumerate(candidates[:DEFAULT_BASELINE], 1):
            place = self._places[at]
            windows += place.entry.windows
            if place.is_dated and not place.doubt:
                start = min(start, place.seconds)
                is_long = place.seconds - start >= DEFAULT_DAYS * DAY
                if is_long and count >= fewest and windows >= fewest_windows:
                    return count
        return DEFAULT_BASELINE

    def _learn(self, members: list[int]) -> Baseline:
        """Learn a baseline from these recordings, and fix it in the period if it is complete."""
        period, entries = self._period, [self._entries[at] for at in members]
        baseline = Baseline.learn(self._profiles[members], [*map(_condition, entries)])
        is_complete = baseline.is_enough if period.given else len(members) == self._size(members)
        if is_complete:
            period.members = [entry.digest for entry in entries]
            period.baseline = baseline.to_config()
        return baseline

    def _note_doubts(self, baseline: Baseline, members: Profiles, outliers: list[str]) -> None:
        notes = self._machine.notes
        if outliers:
            text = f"Left out of its baseline, as unlike the rest: {listing(outliers)}."
            notes.append(Note(MachineNote.BASELINE_OUTLIERS, text, sources=outliers))
        if not baseline.is_enough and (self._period.given or self._period.baseline):
            notes.append(Note(MachineNote.BASELINE_TOO_SMALL, _as_sentence(_TOO_SMALL)))
        if not self._period.given and len(members) >= 2 * ENOUGH[0][0]:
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
        """Give each recording its trends and its state, in order."""
        levels, windows = self._profiles.levels, self._profiles.windows.tolist()
        rises, depths = baseline.rises(levels), baseline.depths(levels)
        self._enter_trends(baseline, rises.trend)
        is_stopped = stops.are_stopped(depths).tolist()
        doubts = self._doubts(depths, is_stopped)
        tracker = Tracker(baseline.watch_line, baseline.alarm_line)
        latest: int | None = None
        since: Reading | None = None
        highs, last_high = Highs(), 0
        for at, (reading, place) in enumerate(zip(self._readings, self._places, strict=True)):
            if reading.state == "baseline":
                if latest is not None and not self._period.given and highs.precede(place):
                    tracker, highs = Tracker(baseline.watch_line, baseline.alarm_line), Highs()
                    latest = since = None
                continue
            if at in self._check.barred:
                continue
            trend = math.nan if reading.trend is None else reading.trend
            is_high = trend > baseline.watch_line
            if (doubts[at] and not is_high) or self._is_given[at]:
                self._set_aside(reading, doubts[at] or place.entry.unfitness, is_stopped[at])
                continue
            if is_high:
                highs.add(place)
                last_high = at
            elif latest is None or self._readings[latest].state not in RAISED:
                highs.clear()
            elif not highs.precede(place) or (place.entry.unfitness and tracker.state == "alarm"):
                reading.state = "ok"  # It is no evidence that the rise is over.
                self._withhold_ok(reading, place.entry.unfitness, baseline)
                continue
            reading.state, latest = tracker.step(trend, windows[at]), at
            if not is_high and reading.state == "ok":
                highs.clear()
            since = (since or reading) if is_high or reading.state in RAISED else None
            if since and reading.state in RAISED:
                self._explain_rise(reading, rises.bands[at], rises.channel[at], since)
            self._withhold_ok(reading, doubts[at] or place.entry.unfitness, baseline)
            if reading.state == "alarm" and not self._machine.first_alarm:
                self._machine.first_alarm = reading
        if latest is not None:
            self._machine.latest = self._readings[latest]
            self._machine.spectra = np.stack([levels[latest], levels[latest] - rises.bands[latest]])
        if tracker.state == "alarm":
            channel, first = int(rises.channel[last_high]), self._machine.first_alarm
            place, reading = self._places[last_high], self._readings[last_high]
            self.fault = Fault(baseline, place, reading, first, channel, rises.bands[last_high])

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
            doubt = self._entries[at].defect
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
                    f"{self._machine.channels[channel]} alone is {depths[at, channel]:.0f} dB "
                    "quieter than its baseline, so check that sensor"
                )
            doubts.append(doubt)
        return doubts

    def _set_aside(self, reading: Reading, doubt: str | None, is_stopped: bool) -> None:
        """Leave a recording out of the trend. One without a doubt was offered as a baseline."""
        reading.state = "stopped" if is_stopped else "error"
        reading.reason = doubt or "it is far quieter than the rest"
        reading.trend = reading.entropy_trend = None

    def _withhold_ok(self, reading: Reading, doubt: str | None, baseline: Baseline) -> None:
        """Keep "ok" from a recording that is in doubt or clipped, or whose baseline is small."""
        if doubt:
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
        reading.channel, reading.rise = self._machine.channels[channel], float(rises[band])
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


def _condition(entry: Entry) -> tuple[str, ...]:
    return tuple(map(plain_spelling, operating_point(entry.groups).values()))


def _as_sentence(reason: str | None) -> str:
    return sentence(reason[0].upper() + reason[1:]) if reason else ""
