"""Judge a machine's recordings against the baseline of their period."""

import math
from datetime import datetime
from itertools import accumulate, pairwise

import numpy as np

from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.common.wording import sentence
from torchentropy.data.sources.times import seconds_of
from torchentropy.monitoring import stops
from torchentropy.monitoring.bearing.orders import FAULTS
from torchentropy.monitoring.health.advice import Finding, finding, next_step, unfitness_of
from torchentropy.monitoring.health.baseline import ENOUGH, Baseline
from torchentropy.monitoring.health.episodes import Episode, Judged, trace
from torchentropy.monitoring.health.findings import Findings
from torchentropy.monitoring.health.indicators import INDICATORS, Yardstick
from torchentropy.monitoring.health.learning import (
    DEFAULT_BASELINE,
    DEFAULT_DAYS,
    TOO_SMALL,
    Learner,
)
from torchentropy.monitoring.health.measured import Measured
from torchentropy.monitoring.health.renewal import Fault, RenewalCheck
from torchentropy.monitoring.health.states import RAISED, Grade, Tracker
from torchentropy.monitoring.history.logbook import Logbook, Period
from torchentropy.monitoring.history.order import Highs, Place, in_order
from torchentropy.monitoring.results import Machine, Reading

#: A window of fewer samples gives a trend that scatters by whole decibels.
NOISY_WINDOW = 512
_NO_BASELINE = Note(Finding.SMALL_BASELINE, "the baseline has no usable recording")


def judge(book: Logbook, places: list[Place]) -> Machine:
    """Return how a machine stands, and fix in its logbook any baseline that is now complete.

    Args:
        book: Its logbook.
        places: The recordings that are monitored, in order.
    """
    readings: list[Reading] = []
    outside = in_order([entry for entry in book.entries if entry.is_outside])
    fault, earlier, newest = None, None, None
    starts = accumulate((_start(period, places) for period in book.periods), max)
    for period, (first, stop) in zip(book.periods, pairwise([*starts, len(places)]), strict=True):
        if earlier and period.since and not fault:
            known = [place for place in places[first:stop] if place.entry.arrival <= period.after]
            fault = earlier.fault_from(known)
        given = set(period.given)
        lent = [place for place in outside if not given.isdisjoint(place.entry.names)]
        outside = [place for place in outside if given.isdisjoint(place.entry.names)]
        period_judge = _PeriodJudge(book, period, lent, places[first:stop], fault)
        machine, fault = period_judge.machine(), period_judge.fault
        readings += machine.readings
        earlier, newest = period_judge, machine.newest or newest
    if any(period.given for period in book.periods) and all(reading.time for reading in readings):
        readings.sort(key=lambda reading: seconds_of(reading.time or datetime.min))
    machine.readings, machine.newest = readings, newest
    for name in ("first_alarm", "raised_by", "since"):
        setattr(machine, name, _among(readings, getattr(machine, name)))
    return machine


def _among(readings: list[Reading], reading: Reading | None) -> Reading | None:
    """Return a recording's own row. One that a renewal was dated back over is judged twice."""
    if reading is None or any(other is reading for other in readings):
        return reading
    return next(
        other for other in readings if (other.source, other.time) == (reading.source, reading.time)
    )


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
        self._book, self._period, self._places, self.fault = book, period, lent + own, fault
        self._entries = [place.entry for place in self._places]
        given = set(period.given)
        self._is_given = [not given.isdisjoint(entry.names) for entry in self._entries]
        self._readings = [
            Reading(book.name, place.entry.name, place.time, "error") for place in self._places
        ]
        self._unfitness = [*map(unfitness_of, self._entries)]
        self._measured = Measured.of(book, self._entries)
        self._profiles = self._measured.profiles
        self._has_short_windows = book.options.get("window", math.inf) < NOISY_WINDOW
        self._members: set[int] = set()
        self._check = RenewalCheck(fault, self._places, self._measured, period.is_accepted)
        self._machine = Machine(book.name, "baseline", "", self._readings)
        self._machine.channels, self._machine.rate = tuple(book.channels), book.sampling_rate
        self._machine.newest = self._readings[-1] if own else None
        # What is to be said of the present rise, or of an alarm that has cleared.
        self._remarks: list[str] = []

    def machine(self) -> Machine:
        """Judge each recording, and return how the machine stands at the end of the period."""
        machine, self.fault = self._machine, None
        if yardstick := self._baseline():
            self._follow(yardstick)
        else:
            for reading, unfitness in zip(self._readings, self._unfitness, strict=True):
                _enter_doubt(reading, unfitness or _NO_BASELINE)
        self._check.mark(self._readings)
        for reading in self._readings:
            _enter_advice(reading)
        machine.state, details = self._standing()
        machine.details = " ".join([details, *self._remarks])
        self.fault = self._check.report(machine) or self.fault
        return machine

    def fault_from(self, later: list[Place]) -> Fault | None:
        """Return the fault, if any, that the next period's recordings show from first to last.

        A renewal that is dated back to before an alarm must not escape its check. An even rise is
        left out, since another bearing may be louder throughout.
        """
        if not (later and self._period.baseline):
            return None
        sequel = _PeriodJudge(self._book, self._period, [], self._places + later, None)
        states = (reading.state for reading in sequel.machine().readings[-len(later) :])
        if sequel.fault and not sequel.fault.is_even and "ok" not in states:
            return sequel.fault
        return None

    def _standing(self) -> tuple[str, str]:
        """Return the machine's state, and why it has it."""
        latest, newest = self._machine.latest, self._machine.newest
        zone = ""
        if latest and latest.zone in ("A", "B"):  # A worse one is in the reason.
            zone = f"; {latest.velocity_mm_s:.1f} mm/s, zone {latest.zone}"
        if latest and latest.state in RAISED:
            return latest.state, sentence(f"In {latest.label}, {latest.reason}{zone}")
        if newest and newest.state in ("error", "stopped"):
            return newest.state, sentence(f"Its newest recording, {newest.label}: {newest.reason}")
        if latest:
            summary = f"In {latest.label}, no rise has crossed a watch line{zone}"
            return latest.state, sentence(summary)
        if self._period.baseline:
            return "baseline", "Its baseline is complete, and there is no later recording yet."
        count = len(self._members)
        size = f"{self._period.size or DEFAULT_BASELINE:,} recordings"
        if not self._period.size:
            size += f", or needs {ENOUGH[0][0]} over {DEFAULT_DAYS} days"
        return "baseline", f"Its baseline has {count:,} of {size} (see {option('baseline')})."

    def _baseline(self) -> Yardstick | None:
        """Return the fixed baseline, or learn one now. Its recordings get their state."""
        period, entries = self._period, self._entries
        learner = Learner(period, self._places, self._profiles)
        if period.baseline:
            baseline, fixed = Baseline.from_config(period.baseline), set(period.members)
            members = [at for at, entry in enumerate(entries) if entry.digest in fixed]
            members = [at for at in members if self._is_given[at] or not period.given]
        elif members := learner.candidates(self._is_given, self._check.barred):
            baseline = learner.learn(members)
        else:
            return None
        for at in members:
            self._readings[at].state = "baseline"
        if period.baseline:
            self._check.end_with(members, self._is_given)
        digests = period.members or [entries[at].digest for at in members]
        left_out = {digests[at] for at in baseline.outliers}
        outliers = [entries[at].name for at in members if entries[at].digest in left_out]
        self._machine.notes += learner.doubts(baseline, members, outliers)
        self._members = set(members)
        own = (self._readings[at] for at in members if not entries[at].is_outside)
        self._machine.since = next(own, None)  # Unless it is raised, it stands as it did then.
        kept = [at for at in members if entries[at].digest not in left_out]
        return Yardstick(baseline, self._measured, kept)

    def _follow(self, yardstick: Yardstick) -> None:
        """Give each recording its indicators and its state, in order."""
        machine, baseline = self._machine, yardstick.baseline
        levels, windows = self._profiles.levels, self._profiles.windows.tolist()
        findings, depths = Findings(machine, self._entries, yardstick), baseline.depths(levels)
        machine.notes += findings.notes(is_fixed=self._period.baseline is not None)
        is_stopped = stops.are_stopped(depths).tolist()
        doubts = self._doubts(depths, is_stopped)
        tracker = Tracker()
        latest: int | None = None
        judged: list[Judged] = []
        highs, last_high = Highs(), 0
        for at, (reading, place) in enumerate(zip(self._readings, self._places, strict=True)):
            # A single knock lifts the velocity and the peak of one window, but hardly its trend.
            is_noisy = self._has_short_windows or (reading.trend or 0) <= baseline.alarm_line
            step = findings.grades[at], windows[at], findings.is_decisive[at], is_noisy
            is_member, is_high = reading.state == "baseline", findings.grades[at] > Grade.LOW
            if is_member and place.entry.is_outside:  # It says nothing of the machine today.
                if (state := Tracker().step(*step)) in RAISED:
                    reading.state = state
                    findings.explain(at)
                    reading.since = reading.source
                continue
            if is_member and not is_high:
                # One that was given as healthy ends only what the baseline's own have raised.
                may_end = not self._period.given or last_high in self._members
                if (highs or latest is not None) and may_end and highs.precede(place):
                    tracker, highs, latest = Tracker(), Highs(), None
                if latest is None:
                    judged.append(Judged(reading))
                continue
            if at in self._check.barred:
                continue
            if not is_member and ((doubts[at] and not is_high) or self._is_given[at]):
                self._set_aside(reading, doubts[at] or self._unfitness[at], is_stopped[at])
                continue
            if is_high:
                highs.add(place)
                last_high = at
            elif latest is None or self._readings[latest].state not in RAISED:
                highs.clear()
            elif not highs.precede(place) or (place.entry.unfitness and tracker.state == "alarm"):
                reading.state = "ok"  # It is no evidence that the rise is over.
                self._withhold_ok(reading, self._unfitness[at], baseline)
                continue
            state = tracker.step(*step)
            if is_member and state == "ok":
                continue
            reading.state, latest = state, at
            if not is_high and state == "ok":
                highs.clear()
            indicator = findings.explain(at) if state in RAISED else None
            if is_high and state == "ok":
                reading.finding = finding(Finding.UNCONFIRMED_RISE)
            self._withhold_ok(reading, doubts[at] or self._unfitness[at], baseline)
            high_windows = max(windows[at], 1) if is_high and state in RAISED else 0
            judged.append(Judged(reading, indicator, high_windows))
            if reading.state == "alarm" and not machine.first_alarm:
                machine.first_alarm = reading
        rises, episodes = findings.comparison.rises, trace(judged)
        if latest is not None:
            machine.latest = self._readings[latest]
            machine.spectra = np.stack([levels[latest], levels[latest] - rises.bands[latest]])
            if machine.latest.state in RAISED:
                self._tell_of_rise(machine.latest, episodes[-1])
                self._remarks += findings.what_would_tell(latest)
        if tracker.state == "alarm":
            channel, bands = int(rises.channel[last_high]), rises.bands[last_high]
            place, reading = self._places[last_high], self._readings[last_high]
            dates = machine.first_alarm, machine.raised_by, machine.since
            self.fault = Fault(yardstick, place, reading, *dates, channel, bands)
        elif alarms := [item.raised_by for item in episodes if item.raised_by.state == "alarm"]:
            self._remarks.append(f"An earlier alarm, from {alarms[-1].label}, has cleared.")

    def _tell_of_rise(self, latest: Reading, episode: Episode) -> None:
        machine = self._machine
        machine.finding = latest.finding or latest.problem or finding(Finding.RISE)
        machine.since, machine.raised_by = episode.since, episode.raised_by
        if episode.first.state == "watch":
            earlier = ", before this finding began" if episode.is_late else ""
            self._remarks.append(f"Watch raised by {episode.first.label}{earlier}.")
        if latest.state == "alarm":
            self._remarks.append(f"Alarm raised by {episode.raised_by.label}.")
        if episode.is_sudden:
            self._remarks.append(
                "The rise was sudden, so a changed sensor or mounting is a possible cause."
            )

    def _doubts(self, depths: np.ndarray, is_stopped: list[bool]) -> list[Note | None]:
        """Say for each recording why a low trend would not show the machine healthy, if so."""
        has_silent_channel = stops.have_silent_channel(depths).tolist()
        doubts = []
        for at, reading in enumerate(self._readings):
            doubt = self._unfitness[at] if self._entries[at].defect else None
            if is_stopped[at]:
                text = (
                    f"it is {np.nanmin(depths[at]):.0f} dB quieter than its baseline, so the "
                    "machine is stopped or its sensors are off"
                )
                doubt = Note(Finding.STOPPED, text)
            elif not doubt and reading.trend is None:
                doubt = Note(Finding.LOST_SAMPLES, "it shows nothing")
            elif not doubt and has_silent_channel[at]:
                channel = int(np.nanargmax(depths[at]))
                name = self._machine.channels[channel]
                text = (
                    f"{name} alone is {depths[at, channel]:.0f} dB quieter than its baseline, so "
                    "check that sensor"
                )
                doubt = Note(Finding.SILENT_SENSOR, text, channels=[name])
            doubts.append(doubt)
        return doubts

    def _set_aside(self, reading: Reading, doubt: Note | None, is_stopped: bool) -> None:
        """Leave a recording out of the trend. One without a doubt was offered as a baseline."""
        reading.state = "stopped" if is_stopped else "error"
        _enter_doubt(reading, doubt or Note(Finding.STOPPED, "it is far quieter than the rest"))
        for name in ("trend", "entropy_trend", *INDICATORS):
            setattr(reading, name, None)

    def _withhold_ok(self, reading: Reading, doubt: Note | None, baseline: Baseline) -> None:
        """Keep "ok" from a recording that is in doubt or clipped, or whose baseline is small."""
        if doubt:
            _enter_doubt(reading, doubt)
            if reading.state == "ok":
                reading.state = "watch"
        if reading.state == "ok" and not baseline.is_enough:
            reading.state = "error"
            _enter_doubt(reading, TOO_SMALL)


def _enter_doubt(reading: Reading, doubt: Note) -> None:
    """Add a doubt's words to a recording's reason, and make its kind that recording's problem."""
    reading.reason = f"{reading.reason}; {doubt}" if reading.reason else str(doubt)
    reading.problem = finding(doubt.kind, **doubt.facts)


def _enter_advice(reading: Reading) -> None:
    """Complete a recording's finding, and give it its next step."""
    reading.finding = reading.finding or reading.problem
    if not reading.finding and reading.bearing in FAULTS:  # It takes two to raise the machine.
        reading.finding = finding(Finding.POSSIBLE_DAMAGE)
    if reading.finding:
        reading.next_step = next_step(reading.finding, reading.state)
