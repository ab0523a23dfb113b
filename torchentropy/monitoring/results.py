"""What `monitor` finds: a row for each recording, and a standing for each machine."""

import os
from dataclasses import dataclass, field, fields
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from torchentropy.common.notes import Note
from torchentropy.common.wording import MANY, counted, listing
from torchentropy.monitoring.bearing.verdict import BearingVerdict
from torchentropy.monitoring.notes import BASELINE_DOUBTS

if TYPE_CHECKING:
    import pandas as pd

#: A machine's states, worst first.
RANKING = ("alarm", "watch", "error", "ceased", "stopped", "baseline", "ok")


def to_the_minute(time: datetime) -> str:
    """Write a time to the minute, or only its day if it is midnight."""
    return f"{time:%Y-%m-%d %H:%M}".removesuffix(" 00:00")


def duration(seconds: float) -> str:
    """Write a length of time in the largest unit of which it has two.

    >>> duration(200_000), duration(100_000), duration(30)
    ('2 days', '28 hours', 'under 2 minutes')
    """
    units = {"years": 31_557_600, "days": 86_400, "hours": 3_600, "minutes": 60}
    for unit, length in units.items():
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return "under 2 minutes"


@dataclass(slots=True)
class Reading:
    """One recording of a machine.

    Attributes:
        machine: The machine's name.
        source: The recording's file.
        time: When it was made, if that is known.
        state: "baseline", "ok", "watch", "alarm", "stopped" or "error". One of the baseline may be
            in watch or alarm, by its zone or its bearing.
        trend: Its rise over the baseline in dB, as a mean over the bands of the worst channel.
        watch_line: The trend above which the machine is watched, in dB.
        alarm_line: The trend above which it is in alarm.
        entropy_trend: How far its ImvMAAPE lies from the baseline's. A sensor's gain has no effect.
        entropy_line: The entropy trend that the baseline's own scatter explains. It raises nothing.
        channel: In watch or alarm, the channel that has risen most.
        band: The band of that channel that has risen most, in Hz if the rate is known, else None.
        rise: That band's rise in dB.
        since: In watch or alarm, the `source` with which the rise began.
        reason: Why the state is not "ok", in words.
        bearing: The `verdict` of its bearing analysis, given speed and geometry.
        velocity: The rise in dB of its RMS velocity, over the baseline's highest.
        peak: Likewise, the rise of its peak.
        velocity_mm_s: The RMS velocity of its roughest channel, if the unit is known.
        zone: The ISO 20816-3 zone of that, "A" to "D".
        line_hz: If its velocity is raised, the frequency of the line that has gained most.
        line_order: That over the shaft's frequency, if the speed is known.
        impacts_hz: If its peak is raised by impacts, the rate at which their pattern repeats.
        hint: What those suggest: "unbalance", "misalignment", "looseness", "stator" or "impacts".
        finding: What is the matter, if anything, in a short phrase that has a `kind` and `facts`.
        next_step: What to do about that.
        problem: Likewise a phrase, for what keeps it from showing the machine healthy, such as a
            stop or a dead sensor. It is the `finding` too, unless the recording shows a rise.
    """

    machine: str
    source: str
    time: datetime | None
    state: str
    trend: float | None = None
    watch_line: float | None = None
    alarm_line: float | None = None
    entropy_trend: float | None = None
    entropy_line: float | None = None
    channel: str | None = None
    band: tuple[float, float] | None = None
    rise: float | None = None
    since: str | None = None
    reason: str | None = None
    bearing: str | None = None
    velocity: float | None = None
    peak: float | None = None
    velocity_mm_s: float | None = None
    zone: str | None = None
    line_hz: float | None = None
    line_order: float | None = None
    impacts_hz: float | None = None
    hint: str | None = None
    finding: Note | None = None
    next_step: str | None = None
    problem: Note | None = None

    @property
    def label(self) -> str:
        """Its file's name, after the recording's time if that is known and the name lacks it."""
        name = Path(self.source).name
        return name if self.moment in name else f"{self.moment} ({name})"

    @property
    def moment(self) -> str:
        """The recording's time to the minute, or else its file's name."""
        if self.time is None:
            return Path(self.source).name
        return to_the_minute(self.time)

    def to_dict(self) -> dict[str, Any]:
        """Convert the reading to plain values for JSON.

        Returns:
            Its fields by name, with the time in ISO 8601.
        """
        values = {name: getattr(self, name) for name in _FIELDS}
        return values | {"time": self.time and self.time.isoformat()}


_FIELDS = [column.name for column in fields(Reading)]
_NO_FINDING = Note("", "")


@dataclass(eq=False)
class Machine:
    """How one machine stands.

    Attributes:
        name: Its folder's name, or the manifest's.
        state: Its newest recording's, but a watch or an alarm outlasts a stop or an error. It is
            "ceased" in place of a lesser state if its recordings have stopped coming.
        summary: Its `headline`, and then its `details`.
        readings: Its recordings in time order. One whose time is in doubt stands where it arrived.
        latest: The newest recording that was judged against the present baseline.
        first_alarm: The first recording in alarm against the present baseline, even if that alarm
            has cleared. For the present one, see `raised_by`.
        has_ceased: Whether its recordings have stopped coming, whatever its state.
        notes: What was assumed or left out. Each is a string that also has a `kind` and `facts`.
        channels: The names of its channels.
        rate: Its sampling rate in Hz, if known.
        spectra: The band levels in dB of `latest` and of its reference, (2, channels, bands).
        bearing: In watch or alarm, and given speed and geometry, the verdict on `latest`.
        trouble: What keeps its new recordings from being judged, whatever its state.
        finding: What is the matter, in a short phrase such as "Damage to the outer race". It is a
            string that also has a `kind` and `facts`.
        since: The recording with which that began, if it has a beginning.
        next_step: The one thing to do about it, such as "plan a bearing change".
        details: The evidence for the finding, in sentences.
        raised_by: The recording that raised the present alarm, or in watch, the present watch.
        newest: Its last recording, whether or not that could be judged.
        age: How old that was at this run, by the computer's clock. None if it has no usable time.
        recency: Its date and age in words, such as "12 December 2025, 3 days old".
        warning: Why its health today is not known, such as a dead sensor, whatever its state.
        failures: The cause, for each of its files in this run's input that could not be read.
        folder: Where its history is kept.
    """

    name: str
    state: str
    summary: str
    readings: list[Reading] = field(default_factory=list, repr=False)
    latest: Reading | None = None
    first_alarm: Reading | None = None
    has_ceased: bool = False
    notes: list[Note] = field(default_factory=list)
    channels: tuple[str, ...] = ()
    rate: float | None = None
    spectra: np.ndarray | None = field(default=None, repr=False)
    bearing: BearingVerdict | None = field(default=None, repr=False)
    trouble: str | None = None
    finding: Note = _NO_FINDING
    since: Reading | None = None
    next_step: str = ""
    details: str = ""
    raised_by: Reading | None = None
    newest: Reading | None = None
    age: timedelta | None = None
    recency: str = "none"
    warning: str | None = None
    failures: dict[str, str] = field(default_factory=dict, repr=False)
    folder: Path | None = None

    @property
    def headline(self) -> str:
        """The finding, since when, and the next step, as one sentence."""
        return self.sentence(self.finding, self.since, self.next_step)

    def sentence(self, finding: str, since: Reading | None, next_step: str) -> str:
        """Join a finding, its date and its next step.

        Args:
            finding: A short phrase.
            since: One of `readings`, or None for no date.
            next_step: What to do.

        Returns:
            One sentence, in the form of `headline`.
        """
        date = f", since {self.when(since)}" if since else ""
        return f"{finding}{date}: {next_step}."

    def when(self, reading: Reading) -> str:
        """Say in plain words when one of its recordings was made.

        Args:
            reading: One of `readings`.

        Returns:
            Its day, with the time of day if others share that. If it has no time, its file's
            name, with its number if others share that.
        """
        if not (time := reading.time):
            name = Path(reading.source).name
            endings = (f"{os.sep}{name}", f"/{name}")
            if sum(other.source.endswith(endings) for other in self.readings) < 2:
                return name
            return f"recording {position_of(reading, self) + 1:,} ({name})"
        day = f"{time.day} {time:%B %Y}"
        times = (other.time for other in self.readings if other.time)
        if any(other.date() == time.date() and other != time for other in times):
            return f"{day} at {time:%H:%M}"
        return day

    @property
    def trend(self) -> float | None:
        """The trend of `latest` in dB, or None if no recording was judged."""
        return self.latest.trend if self.latest else None

    @property
    def rise(self) -> float | None:
        """In dB: the highest rise of `latest` if it is raised, its trend if it is ok, else None."""
        if not self.latest or self.state not in ("watch", "alarm"):
            return self.trend if self.state == "ok" else None
        rises = (self.latest.trend, self.latest.velocity, self.latest.peak)
        return max((rise for rise in rises if rise is not None), default=None)

    def to_dict(self) -> dict[str, Any]:
        """Convert the machine's standing to plain values for JSON.

        Returns:
            `machine`, `state`, `rise`, `finding`, its `kind`, `next_step`, `summary`, `warning` and
            `age_seconds`. Each of `since`, `raised_by` and `newest` gives its recording's file, and
            `since_time` and the like its time in ISO 8601.
        """
        values: dict[str, Any] = {"machine": self.name, "state": self.state, "rise": self.rise}
        values |= {"finding": self.finding, "kind": str(self.finding.kind)}
        values |= {name: getattr(self, name) for name in ("next_step", "summary", "warning")}
        for name in ("since", "raised_by", "newest"):
            row = reading.to_dict() if (reading := getattr(self, name)) else {}
            values[name], values[f"{name}_time"] = row.get("source"), row.get("time")
        values["age_seconds"] = None if self.age is None else self.age.total_seconds()
        return values


def position_of(reading: Reading, machine: Machine) -> int:
    """Return the position of a reading among its machine's."""
    return next(at for at, other in enumerate(machine.readings) if other is reading)


@dataclass(frozen=True, eq=False)
class Fleet:
    """Every machine that the output folder knows.

    Attributes:
        machines: Worst first.
        failures: The cause, for each recording of this run's input that could not be read.
        inputs: This run's input.
    """

    machines: list[Machine]
    failures: dict[str, str]
    inputs: list[str]

    @property
    def readings(self) -> list[Reading]:
        """Every recording of the fleet: machine by machine, and each machine's in time order."""
        return [reading for machine in self.machines for reading in machine.readings]

    def to_pandas(self, per_machine: bool = False) -> "pd.DataFrame":
        """Convert the readings, or the machines, to a table.

        Args:
            per_machine: Whether a row is one of `machines`, and not one of `readings`.

        Returns:
            A row for each, with the values of its `to_dict`.
        """
        import pandas as pd

        if per_machine:
            return pd.DataFrame([machine.to_dict() for machine in self.machines])
        return pd.DataFrame([reading.to_dict() for reading in self.readings], columns=_FIELDS)

    def headline(self) -> str:
        """Count the machines in each state.

        Returns:
            One sentence, such as "3 machines: 1 in alarm, 2 ok."
        """
        words = {
            "alarm": "in alarm",
            "watch": "to watch",
            "error": "that cannot be judged",
            "ceased": "with no new recordings",
            "stopped": "stopped",
            "baseline": "not yet past the baseline",
            "ok": "ok",
        }
        states = [machine.state for machine in self.machines]
        counts = [f"{states.count(state)} {words[state]}" for state in RANKING if state in states]
        return f"{counted(len(states), 'machine')}: {', '.join(counts)}."

    def notes(self) -> dict[Note, str]:
        """Gather the machines' notes, each once.

        Returns:
            For each note, the names of the machines that have it, as one phrase.
        """
        noted: dict[Note, list[str]] = {}
        for machine in self.machines:
            for note in machine.notes:
                noted.setdefault(note, []).append(machine.name)
        return {note: listing(names, MANY) for note, names in noted.items()}

    def warnings(self) -> list[str]:
        """Gather what may hide a fault: machines that are unseen, unread files, doubtful baselines.

        Returns:
            Sentences, the most pressing first. Each begins with the names of its machines.
        """
        warnings = [f"{item.name}: {item.warning}" for item in self.machines if item.warning]
        for machine in self.machines:
            if failed := [Path(name).name for name in machine.failures]:
                files = counted(len(failed), "file")
                warnings.append(f"{machine.name}: {files} could not be read: {listing(failed)}.")
        notes = self.notes().items()
        warnings += [f"{names}: {note}" for note, names in notes if note.kind in BASELINE_DOUBTS]
        return warnings
