"""Follow each unbroken run of raised recordings: when its rise began, and which part it names."""

from collections import Counter, deque
from collections.abc import Sequence
from itertools import groupby, repeat
from typing import NamedTuple

import numpy as np

from torchentropy.common.notes import Note
from torchentropy.monitoring.bearing.orders import FAULTS
from torchentropy.monitoring.changes import NEIGHBOURS, rise_start
from torchentropy.monitoring.health.advice import Finding, finding
from torchentropy.monitoring.health.baseline import SHORT
from torchentropy.monitoring.health.indicators import INDICATORS
from torchentropy.monitoring.health.states import RAISED
from torchentropy.monitoring.results import Reading

#: The trend's two lines may meet. They count as at least so many dB apart.
LEAST_SPAN = 1.0


class Judged(NamedTuple):
    """A recording that counts towards its machine's state.

    Attributes:
        indicator: "trend" or a key of `INDICATORS`, if its finding rests on a rise.
        high_windows: How many windows it has, if it is raised and over a line itself. It is 0 for
            one that only those before it have raised.
    """

    reading: Reading
    indicator: str | None = None
    high_windows: int = 0


class Episode(NamedTuple):
    """How an unbroken run of raised recordings ends.

    Attributes:
        first: Its first recording.
        since: The recording with which its last finding began.
        raised_by: The recording with which its last state began.
        is_sudden: Whether half of its height over the baseline came from one recording to the next.
        is_late: Whether `since` comes after `first`.
    """

    first: Reading
    since: Reading
    raised_by: Reading
    is_sudden: bool
    is_late: bool


def trace(judged: Sequence[Judged]) -> list[Episode]:
    """Enter each raised recording's `since` and final `finding`, and return the episodes."""
    episodes, start = [], 0
    for is_raised, run in groupby(enumerate(judged), lambda pair: pair[1].reading.state in RAISED):
        if is_raised:
            positions = [at for at, _ in run]
            # A rise is sought back to the episode before, and never in one that has cleared.
            episodes.append(_trace(judged[start : positions[-1] + 1], positions[0] - start))
            start = positions[-1] + 1
    return episodes


class _Rise:
    """The series that dates a finding: that of the velocity, or of the trend and the peak.

    Args:
        readings: An episode's recordings, after those that led up to it.
        names: The indicators, of which the highest counts.
    """

    def __init__(self, readings: Sequence[Reading], names: Sequence[str]) -> None:
        excesses, heights = [], []
        for name in names:
            rises, watch, alarm = _against_lines(readings, name)
            excesses.append((rises - watch) / np.fmax(alarm - watch, LEAST_SPAN))
            heights.append(rises / alarm)
        # What lies under a watch line may be the baseline's own scatter, and a leap far past the
        # alarm line must not dwarf the climb that led to it.
        self._excess = np.fmax.reduce(excesses, initial=0).clip(max=1)
        self._heights = np.fmax.reduce(heights, initial=0)
        self._onsets: dict[int, int] = {}

    def onset(self, first: int, raised_by: int, at: int) -> int:
        """Return where it began, as of `at`, in an episode from `first`.

        It is dated once for each recording that raised the state, so later runs do not move it.
        """
        if raised_by not in self._onsets:
            # The baseline is led in, for a rise that begins right after it.
            series = np.append(np.zeros(NEIGHBOURS), self._excess[: at + 1])
            start = rise_start(series, to_the_end=True)
            onset = first if start is None else max(start - NEIGHBOURS, 0)
            # The climb to an alarm goes on from its watch, unless that has stood for longer.
            earlier = next(reversed(self._onsets.values()), onset)
            if onset - earlier <= max(NEIGHBOURS, at - onset):
                onset = min(onset, earlier)
            self._onsets[raised_by] = onset
        return self._onsets[raised_by]

    def is_sudden(self, since: int) -> bool:
        """Tell whether half of its height over the baseline came in one step, from `since` on."""
        heights = np.append(0, self._heights)[since:]
        return bool(np.diff(heights).max() >= heights.max() / 2)


def _against_lines(readings: Sequence[Reading], name: str) -> np.ndarray:
    """Return an indicator's rises, its watch lines and its alarm lines, (3, readings)."""
    lines = (INDICATORS.get(name) or reading for reading in readings)
    rows = [
        (getattr(reading, name), own.watch_line, own.alarm_line)
        for reading, own in zip(readings, lines, strict=True)
    ]
    return np.array(rows, float).T


def _trace(judged: Sequence[Judged], first: int) -> Episode:
    """Follow the episode that runs from position `first` to the end."""
    readings = [item.reading for item in judged]
    of_velocity, of_others = _Rise(readings, ["velocity"]), _Rise(readings, ["trend", "peak"])
    votes: deque[tuple[Note, str | None]] = deque(maxlen=SHORT)
    named = _NamedParts()
    since = raised_by = first
    found, rise = None, None
    for at in range(first, len(judged)):
        reading, indicator, high_windows = judged[at]
        if reading.state != judged[raised_by].reading.state:
            raised_by = at
            votes.clear()
        if high_windows and reading.finding:
            # As with a line, one short recording is too noisy to change the finding.
            votes.extendleft(repeat((reading.finding, indicator), min(high_windows, SHORT)))
            found = Counter(vote for vote, _ in votes).most_common(1)[0][0]
            indicator = next(rests_on for vote, rests_on in votes if vote == found)
            since, rise = raised_by, None
            if indicator:
                rise = of_velocity if indicator == "velocity" else of_others
                since = rise.onset(first, raised_by, at)
            if part := named.take(judged, at):
                found, since = finding(Finding.DAMAGE, part=part), min(since, named.first[part])
        if found:  # Otherwise only a problem, such as clipping, has raised it.
            reading.finding, reading.since = found, readings[since].source
    is_sudden = rise is not None and rise.is_sudden(since)
    return Episode(readings[first], readings[since], readings[raised_by], is_sudden, since > first)


class _NamedParts:
    """The parts of the bearing that an episode's verdicts name, and where each is `first` named."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self.first: dict[str, int] = {}

    def take(self, judged: Sequence[Judged], at: int) -> str | None:
        """Count the next verdict, and return the part that is damaged, if any."""
        part = judged[at].reading.bearing
        if part in FAULTS:
            self._counts[part] += 1
            was_named = at > 0 and judged[at - 1].reading.bearing == part
            self.first.setdefault(part, at - 1 if was_named else at)
        # Damage does not heal, though its lines blur as it spreads.
        for commonest, count in self._counts.most_common(1):
            if count > 1:
                return commonest
        return part if part in FAULTS else None
