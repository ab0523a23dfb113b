"""Put a log's recordings in order, by their own times and by their arrival, and say where in doubt.

Neither order can be trusted alone: clocks go wrong, and uploads come late. So recordings stand as
they arrived, but for a plausible late upload, and one counts as later only if both orders agree.
"""

import math
import os
import re
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

import numpy as np

from torchentropy.data.sources.times import seconds_of
from torchentropy.monitoring.history.entries import Entry
from torchentropy.monitoring.timeline import path_key

DAY = 86_400
#: Times that lie so many usual intervals apart are not plausibly neighbours.
JUMP = 10
#: A clock has been set back once so many runs in a row bring only recordings that run on behind.
SET_BACK = 3
#: A clock that has lost its power starts again before 2001. In Unix seconds:
_RESET_BEFORE = 978_307_200
#: So many dated recordings make a machine dated, however many others it has.
_FEWEST_DATED = 5
# The clocks of recordings that have a time. Without one, the clock is the counter in the name.
_DATED, _AHEAD, _RESET = "/dated", "/ahead", "/reset"
_DOUBTS = {
    _AHEAD: "is dated in the future",
    _RESET: "is dated as by a clock that was reset",
    _DATED: "has a time, unlike the others",
}
_DIGITS = re.compile(r"\d+")


@dataclass(slots=True, eq=False)
class Place:
    """A recording, and what is known of its place among the others.

    Attributes:
        time: The time that is shown.
        seconds: The time that orders it, or NaN.
        clock: What it can be compared by: only with others of the same.
        is_regular: Whether that is the machine's usual clock.
        doubt: What is wrong with its time, in words that follow its name.
    """

    entry: Entry
    time: datetime | None
    seconds: float
    clock: str
    is_regular: bool = True
    doubt: str | None = None

    @property
    def is_dated(self) -> bool:
        """Whether it has a time by the machine's usual clock."""
        return self.is_regular and not math.isnan(self.seconds)

    def is_after(self, other: "Place") -> bool:
        """Tell whether it was surely made after one that stands before it."""
        entry, is_dated = self.entry, not math.isnan(self.seconds)
        if self.doubt and not other.doubt and entry.arrival == other.entry.arrival:
            return False
        if entry.overwrites and not is_dated:
            # Only a name that is used again and again is a logger's, and no accident.
            is_comparable = self.is_regular or self.clock == other.clock
            return is_comparable and entry.overwrites > 1 and entry.arrival > other.entry.arrival
        if self.clock != other.clock:
            return self.is_regular and not self.doubt
        if is_dated and (self.seconds != other.seconds or entry.overwrites):
            return self.seconds > other.seconds
        return _name_key(self) > _name_key(other) or entry.arrival == other.entry.arrival


class Highs:
    """The recordings of one rise. Only what is surely later than all of them can end it."""

    def __init__(self) -> None:
        self._last_by_clock: dict[str, Place] = {}

    def __bool__(self) -> bool:
        return bool(self._last_by_clock)

    def add(self, place: Place) -> None:
        """Take in the next recording that is high."""
        last = self._last_by_clock.get(place.clock)
        if last is None or not place.seconds < last.seconds:
            self._last_by_clock[place.clock] = place

    def clear(self) -> None:
        """Forget a rise that is over."""
        self._last_by_clock.clear()

    def precede(self, place: Place) -> bool:
        """Tell whether this recording was surely made after all of them."""
        return all(place.is_after(last) for last in self._last_by_clock.values())


def in_order(entries: Sequence[Entry]) -> list[Place]:
    """Return the recordings from first to last, given in the order of their arrival."""
    places = [_place(entry) for entry in entries]
    _mark_irregular(places)
    ordered: list[Place] = []
    dated: list[Place] = []
    runs_behind, reached = 0, -math.inf
    for _, arrivals in groupby(places, lambda place: place.entry.arrival):
        batch = _by_time([*arrivals])
        if dated and (timed := [place for place in batch if place.is_dated]):
            if timed[-1].seconds >= dated[-1].seconds:
                runs_behind = 0
            else:
                runs_behind = runs_behind + 1 if timed[0].seconds > reached else 1
            reached = timed[-1].seconds
            _doubt_leap(timed, dated)
        late = _insert_late(batch, ordered, dated, is_set_back=runs_behind >= SET_BACK)
        # Those in doubt go last, so that none of the rest outdates them.
        for place in sorted(batch, key=lambda place: bool(place.doubt and place.entry.digest)):
            if place not in late:
                ordered.append(place)
                if place.is_dated:
                    insort(dated, place, key=_seconds)
    return ordered


def usual_interval(seconds: Sequence[float]) -> float:
    """Return a machine's longer interval between these times: the 90th percentile, or else 0."""
    intervals = np.sort(np.diff(np.unique(seconds)))
    return float(intervals[9 * (len(intervals) - 1) // 10]) if len(intervals) else 0.0


def _place(entry: Entry) -> Place:
    if entry.time:
        time = datetime.fromisoformat(entry.time)
        place = Place(entry, time, seconds_of(time), _DATED)
        if place.seconds > entry.arrived + DAY:  # A time with no zone may be up to a day off.
            place.clock = _AHEAD
        elif place.seconds < _RESET_BEFORE:
            place.clock = _RESET
    else:
        name = entry.names[0].rpartition(os.sep)[2].partition(".")[0]
        place = Place(entry, None, math.nan, _DIGITS.sub("#", name))
    if entry.new_time and place.clock != _DATED:
        place.time = datetime.fromisoformat(entry.new_time)
    return place


def _mark_irregular(places: Sequence[Place]) -> None:
    """Find the machine's usual clock, and put in doubt the recordings that go by another."""
    if not places:
        return
    counts = Counter(place.clock for place in places)
    [(usual, count)] = counts.most_common(1)
    if counts[_DATED] >= min(_FEWEST_DATED, len(places) / 2):
        usual = _DATED
    elif 2 * count <= len(places):  # The names follow no pattern.
        usual = ""
        for place in places:
            if math.isnan(place.seconds):
                place.clock = usual
    for place in places:
        if place.clock != usual:
            place.is_regular = False
            undated = "has no time" if usual in _DOUBTS else "is not named like the others"
            place.doubt = _DOUBTS.get(place.clock, undated)


def _by_time(batch: list[Place]) -> list[Place]:
    """Sort one run's recordings. One with no time stays after the one that it follows."""
    keys, seconds = {}, -math.inf
    for place in batch:
        if not math.isnan(place.seconds):
            seconds = place.seconds
        keys[place] = seconds
    return sorted(batch, key=keys.__getitem__)


def _doubt_leap(timed: list[Place], dated: list[Place]) -> None:
    """Put in doubt a run's last recording if it alone is dated far after all the others."""
    if len(timed) < 2 or len(dated) < 2:
        return
    leap = timed[-1].seconds - max(timed[-2].seconds, dated[-1].seconds)
    # The last interval is tried first, since the usual one takes the whole history to find.
    if leap > JUMP * (dated[-1].seconds - dated[-2].seconds):
        interval = usual_interval([*map(_seconds, dated)])
        if leap > JUMP * interval > 0:
            timed[-1].doubt = "is dated long after those that came with it"


def _insert_late(
    batch: list[Place], ordered: list[Place], dated: list[Place], is_set_back: bool
) -> set[Place]:
    """Insert the plausible late uploads among the earlier arrivals, and return them.

    Any other recording that is dated before an earlier arrival gets a doubt.
    """
    late: set[Place] = set()
    if not dated:
        return late
    first, last = dated[0], dated[-1]
    behind = [place for place in batch if place.is_dated and place.seconds <= last.seconds]
    reach = -math.inf
    if behind and not is_set_back:
        reach = JUMP * usual_interval([*map(_seconds, dated)])
    for place in reversed(behind):
        at = bisect_left(dated, place.seconds, key=_seconds)
        following = dated[at]
        if place.entry.overwrites and following.seconds == place.seconds:
            place.doubt = "has overwritten another recording of the same time"
        elif place.seconds == last.seconds:
            continue
        elif place.seconds >= first.seconds and following.seconds - place.seconds <= reach:
            ordered.insert(ordered.index(following), place)
            dated.insert(at, place)
            late.add(place)
        else:
            name = last.entry.name.rpartition(os.sep)[2]
            place.doubt = f"is dated before {name}, which arrived earlier"
    return late


def _seconds(place: Place) -> float:
    return place.seconds


def _name_key(place: Place) -> str:
    return path_key(place.entry.names[0].rpartition(os.sep)[2])
