"""Choose the recordings of a period's baseline, learn it, and say what is doubtful about it."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.common.wording import decibels, listing, sentence
from torchentropy.data.sources.conditions import operating_point
from torchentropy.data.spelling import plain_spelling
from torchentropy.monitoring import stops
from torchentropy.monitoring.health.advice import Finding
from torchentropy.monitoring.health.baseline import ALARM_FLOOR, ENOUGH, Baseline
from torchentropy.monitoring.history.entries import Entry, Profiles
from torchentropy.monitoring.history.logbook import Period
from torchentropy.monitoring.history.order import DAY, Place
from torchentropy.monitoring.notes import MachineNote

#: By default a baseline has so many recordings, or ends once it is enough and spans so many days.
DEFAULT_BASELINE, DEFAULT_DAYS = 100, 30
TOO_SMALL = Note(
    Finding.SMALL_BASELINE,
    "the baseline is too small to vouch for the machine: it needs "
    + ", or ".join(
        f"{count} recordings with {windows} windows in all" for count, windows in ENOUGH
    ),
)


class Learner:
    """Learns the baseline of one period. A recording is known by its position in `places`."""

    def __init__(self, period: Period, places: Sequence[Place], profiles: Profiles) -> None:
        self._period, self._places, self._profiles = period, places, profiles

    def candidates(self, is_given: Sequence[bool], barred: Iterable[int]) -> list[int]:
        """Return the first valid recordings of the running machine, or all such that were given."""
        given = self._period.given
        is_valid = [
            (was_given or not given) and place.entry.windows > 0 and not place.entry.unfitness
            for place, was_given in zip(self._places, is_given, strict=True)
        ]
        valid = np.setdiff1d(np.flatnonzero(is_valid), [*barred])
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

    def learn(self, members: list[int]) -> Baseline:
        """Learn a baseline from these recordings, and fix it in the period if it is complete."""
        period, entries = self._period, [self._places[at].entry for at in members]
        baseline = Baseline.learn(self._profiles[members], [*map(_condition, entries)])
        is_complete = baseline.is_enough if period.given else len(members) == self._size(members)
        if is_complete:
            period.members = [entry.digest for entry in entries]
            period.baseline = baseline.to_config()
        return baseline

    def doubts(self, baseline: Baseline, members: list[int], outliers: list[str]) -> Iterator[Note]:
        """Yield a note on each thing that makes the baseline of these recordings less sure."""
        if outliers:
            text = f"Left out of its baseline, as unlike the rest: {listing(outliers)}."
            yield Note(MachineNote.BASELINE_OUTLIERS, text, sources=outliers)
        if not baseline.is_enough and (self._period.given or self._period.baseline):
            yield Note(MachineNote.BASELINE_TOO_SMALL, sentence(TOO_SMALL.capitalize()))
        if not self._period.given and len(members) >= 2 * ENOUGH[0][0]:
            profiles = self._profiles[members]
            first_half = Baseline.learn(profiles[: len(members) // 2])
            rise = float(np.median(first_half.rises(profiles.levels[-3:]).trend))
            if rise > ALARM_FLOOR:
                text = (
                    f"Its baseline ends {decibels(rise)} above its first half. Unless the speed or "
                    f"load changed, it was not healthy: give a smaller {option('baseline')}."
                )
                yield Note(MachineNote.BASELINE_RISES, text, rise=rise)


def _condition(entry: Entry) -> tuple[str, ...]:
    return tuple(map(plain_spelling, operating_point(entry.groups).values()))
