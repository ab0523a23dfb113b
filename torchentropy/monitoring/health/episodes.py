"""Follow each unbroken run of raised recordings: when its rise began, and which part it names."""

from collections import Counter, deque
from collections.abc import Sequence
from itertools import groupby, repeat
from typing import Any, NamedTuple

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
        is_sudden: Whether half of its rise came from one recording to the next.
    """

    first: Reading
    since: Reading
    raised_by: Reading
    is_sudden: bool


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


def _excesses(readings: Sequence[Reading]) -> dict[bool, np.ndarray]:
    """Return how far each recording has come from the watch line, 0, to the alarm line, 1.

    What lies under a watch line may be the baseline's own scatter, and counts as 0.

    Returns:
        That of the velocity under True, and under False the higher of the trend's and the peak's.
    """

    def column(name: str) -> np.ndarray:
        return np.array([getattr(reading, name) for reading in readings], float)

    def share(name: str, watch: Any, alarm: Any) -> np.ndarray:
        return np.fmax((column(name) - watch) / np.fmax(alarm - watch, LEAST_SPAN), 0)

    shares = {
        name: share(name, item.watch_line, item.alarm_line) for name, item in INDICATORS.items()
    }
    shares["trend"] = share("trend", column("watch_line"), column("alarm_line"))
    return {True: shares["velocity"], False: np.fmax(shares["trend"], shares["peak"])}


def _trace(judged: Sequence[Judged], first: int) -> Episode:
    """Follow the episode that runs from position `first` to the end."""
    excesses = _excesses([item.reading for item in judged])
    votes: deque[tuple[Note, str | None]] = deque(maxlen=SHORT)
    onsets: dict[bool, int] = {}
    named = _NamedParts()
    since = raised_by = first
    found, excess = None, None
    for at in range(first, len(judged)):
        reading, indicator, high_windows = judged[at]
        if reading.state != judged[raised_by].reading.state:
            raised_by = at
            votes.clear()
            onsets.clear()
        if high_windows and reading.finding:
            # As with a line, one short recording is too noisy to change the finding.
            votes.extendleft(repeat((reading.finding, indicator), min(high_windows, SHORT)))
            found = Counter(vote for vote, _ in votes).most_common(1)[0][0]
            indicator = next(rests_on for vote, rests_on in votes if vote == found)
            since, excess = raised_by, None
            if indicator:
                is_velocity = indicator == "velocity"
                excess = excesses[is_velocity]
                # It is dated once in watch and once in alarm, so later runs do not move the date.
                if is_velocity not in onsets:
                    onsets[is_velocity] = _onset(excess[: at + 1], first)
                since = onsets[is_velocity]
            if part := named.take(judged, at):
                found, since = finding(Finding.DAMAGE, part=part), min(since, named.first[part])
        if found:  # Otherwise only a problem, such as clipping, has raised it.
            reading.finding, reading.since = found, judged[since].reading.source
    is_sudden = excess is not None and _is_sudden(np.append(0, excess)[since:])
    return Episode(
        judged[first].reading, judged[since].reading, judged[raised_by].reading, is_sudden
    )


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


def _onset(excess: np.ndarray, first: int) -> int:
    """Return where the largest rise that lasts to the end begins, in an episode from `first`."""
    # A leap far past the alarm line must not dwarf the climb that led to it. The baseline is led
    # in, for a rise that begins right after it.
    start = rise_start(np.append(np.zeros(NEIGHBOURS), np.fmin(excess, 1)), to_the_end=True)
    return first if start is None else max(start - NEIGHBOURS, 0)


def _is_sudden(excess: np.ndarray) -> bool:
    return bool(np.diff(excess).max(initial=0) >= np.ptp(excess) / 2)
