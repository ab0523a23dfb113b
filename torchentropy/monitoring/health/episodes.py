"""Follow each unbroken run of raised recordings: when its rise began, and which part it names."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from torchentropy.monitoring.health.advice import Finding, finding
from torchentropy.monitoring.health.states import RAISED
from torchentropy.monitoring.results import Reading


class Judged(NamedTuple):
    """A recording that counts towards its machine's state.

    Attributes:
        indicator: The field of `Reading` whose rise its finding rests on, if any.
        is_high: Whether it is over a line itself, and not only raised by those before it.
    """

    reading: Reading
    indicator: str | None
    is_high: bool


class Episode(NamedTuple):
    """The last of the raised recordings in a row.

    Attributes:
        since: The recording with which its finding began.
        raised_by: The first of those in a row that have its state.
        is_sudden: Whether half of its rise came from one recording to the next.
    """

    since: Reading
    raised_by: Reading
    is_sudden: bool


def trace(judged: Sequence[Judged]) -> list[Episode]:
    """Enter each raised recording's `since` and final `finding`, and return the episodes."""
    return [_trace(judged, positions) for positions in _raised_runs(judged)]


def _raised_runs(judged: Sequence[Judged]) -> Iterator[list[int]]:
    runs = groupby(range(len(judged)), lambda at: judged[at].reading.state in RAISED)
    return ([*positions] for is_raised, positions in runs if is_raised)


def _trace(judged: Sequence[Judged], positions: list[int]) -> Episode:
    onsets: dict[tuple[str, str], int] = {}
    parts: Counter[str] = Counter()
    first_named: dict[str, int] = {}
    since = raised_by = positions[0]
    found, risen = None, None
    for at in positions:
        reading, indicator, is_high = judged[at]
        if reading.state != judged[raised_by].reading.state:
            raised_by = at
        if reading.finding and reading.finding.kind == Finding.DAMAGE:
            part = reading.finding.facts["part"]
            parts[part] += 1
            was_named = at > 0 and judged[at - 1].reading.bearing == part
            first_named.setdefault(part, at - 1 if was_named else at)
        if is_high:
            found, risen, since = reading.finding, indicator, positions[0]
            if indicator:
                # It is dated once in watch and once in alarm, so later runs do not move the date.
                if (key := (indicator, reading.state)) not in onsets:
                    onsets[key] = _onset(_series(judged[: at + 1], indicator))
                since = onsets[key]
            # Damage does not heal, though its lines blur as it spreads.
            if parts and (most := parts.most_common(1)[0])[1] > 1:
                found = finding(Finding.DAMAGE, part=most[0])
            if found and found.kind == Finding.DAMAGE:
                named = first_named[found.facts["part"]]
                since = min(since, named) if indicator else named
        if found:  # Otherwise only a problem, such as clipping, has raised it.
            reading.finding, reading.since = found, judged[since].reading.source
    is_sudden = risen is not None and _is_sudden(_series(judged[: positions[-1] + 1], risen), since)
    return Episode(judged[since].reading, judged[raised_by].reading, is_sudden)


def _series(judged: Sequence[Judged], indicator: str) -> np.ndarray:
    """Return an indicator's rises in dB, after one for the baseline, which has none."""
    return np.array([0, *(getattr(item.reading, indicator) for item in judged)], float)


def _onset(series: np.ndarray) -> int:
    low = np.flatnonzero(~(series > 1))
    return min(int(low[-1]), len(series) - 2)


def _is_sudden(series: np.ndarray, onset: int) -> bool:
    rises = series[onset:]
    rises = rises[np.isfinite(rises)]
    return bool(np.diff(rises).max(initial=0) >= np.ptp(rises) / 2)
