"""A machine's standing from its log: its health, and whether its recordings come as they should."""

import os
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from torchentropy.common.notes import Note
from torchentropy.common.wording import counted, sentence
from torchentropy.data.sources.times import seconds_of
from torchentropy.monitoring.health.advice import Finding
from torchentropy.monitoring.health.judging import judge
from torchentropy.monitoring.health.states import RAISED
from torchentropy.monitoring.history.logbook import Logbook
from torchentropy.monitoring.history.order import DAY, JUMP, Place, in_order, usual_interval
from torchentropy.monitoring.notes import MachineNote
from torchentropy.monitoring.results import RANKING, Machine, duration

#: Recordings have ceased after a silence of so many usual intervals.
OVERDUE = 3
#: A logger is stuck once it has repeated the same samples so many times.
STUCK = 3
#: A doubtful time or a cleared alarm is news while it is among so many of the last recordings.
RECENT = 20


class Standing(NamedTuple):
    """A judged machine, and its monitored recordings in order."""

    machine: Machine
    places: list[Place]


def standing_of(book: Logbook, trouble: str | None = None) -> Standing:
    """Judge a machine from its logbook. A `trouble` puts it in error, unless it is raised."""
    places = in_order([entry for entry in book.entries if not entry.is_outside])
    machine = judge(book, places)
    machine.folder = book.folder
    machine.notes[:0] = _notes(book, places)
    _tell_of_doubts(machine, places)
    if trouble := book.damage or trouble or _stuck(places):
        add_trouble(machine, trouble)
    return Standing(machine, places)


def add_trouble(machine: Machine, trouble: str) -> None:
    """Put a machine in error, unless it is in a worse state, and give the cause in its line."""
    machine.trouble = trouble
    if machine.state in RAISED:
        machine.details += sentence(f" Also, {trouble}")
    else:
        machine.state, machine.details = "error", sentence(f"It cannot be judged: {trouble}")


def mark_ceased(standings: Sequence[Standing], now: float) -> None:
    """Point out each machine that is overdue, by the computer's clock or by the fleet's newest."""
    moments = [
        sorted({place.seconds for place in places if place.is_dated}) for _, places in standings
    ]
    intervals = [usual_interval(own) for own in moments]
    newest = max(map(_newest, moments, intervals), default=0.0)
    for (machine, places), own, interval in zip(standings, moments, intervals, strict=True):
        if not own:
            continue
        silence = now - max(place.entry.arrived for place in places)
        patience = OVERDUE * (interval or max(intervals))
        if interval and silence > max(patience, DAY):
            gap = f"none has arrived for {duration(silence)}"
        elif newest - own[-1] > patience > 0 and not places[-1].doubt and not machine.trouble:
            gap = f"its newest is {duration(newest - own[-1])} older than the fleet's"
        else:
            continue
        machine.details = f"Its recordings have ceased: {gap}. {machine.details}"
        machine.has_ceased = True
        machine.state = min(machine.state, "ceased", key=RANKING.index)


def _newest(moments: Sequence[float], interval: float) -> float:
    """Return the last of a machine's times that is not far from the one before, as a slip is."""
    pairs = pairwise(reversed(moments))
    return next((last for last, before in pairs if last - before <= JUMP * interval), 0.0)


def _stuck(places: Sequence[Place]) -> Note | None:
    """Say so if the same samples have kept coming since the last new recording."""
    repeated = [place.entry for place in places if len(place.entry.repeats) >= STUCK]
    dated = [place.seconds for place in places if place.is_dated]
    for entry in repeated if dated else []:
        delays = (seconds_of(datetime.fromisoformat(time)) - dated[-1] for time in entry.repeats)
        later = [delay for delay in delays if delay > 0]
        # New recordings have come since, and these times are too far on to follow them.
        if entry is not places[-1].entry and min(later, default=0) > JUMP * usual_interval(dated):
            continue
        count = len(later)
        if count >= STUCK:
            text = (
                f"its logger is stuck: it has repeated the samples of {Path(entry.names[0]).name} "
                f"{count:,} times"
            )
            return Note(Finding.STUCK_LOGGER, text)
    return None


def _tell_of_doubts(machine: Machine, places: Sequence[Place]) -> None:
    doubtful = [place for place in places if place.doubt and place.entry.digest]
    if not doubtful:
        return
    last = doubtful[-1]
    text = (
        f"The order of {counted(len(doubtful), 'recording')} is in doubt, so the worse state "
        f"counts: {Path(last.entry.names[0]).name} {last.doubt}."
    )
    sources = [place.entry.name for place in doubtful]
    machine.notes.append(Note(MachineNote.DOUBTFUL_TIMES, text, sources=sources))
    if last in places[-RECENT:]:
        machine.details += f" {text}"


def _notes(book: Logbook, places: Sequence[Place]) -> Iterator[Note]:
    undated = [place.entry.name for place in places if not place.time]
    if 2 * len(undated) > len(places):
        folders = len({name.rpartition(os.sep)[0] for name in undated})
        text = "Its recordings have no times, so they are in the order of their arrival and names"
        if folders > 1:
            text += f", and all {folders} folders count as one machine"
        yield Note(MachineNote.NO_TIMES, f"{text}.", folders=folders)
    elif undated:
        text = f"It has {counted(len(undated), 'recording')} with no time, such as "
        text += f"{Path(undated[0]).name}."
        yield Note(MachineNote.SOME_UNDATED, text, count=len(undated), example=undated[0])
    if rate := book.options.get("resample"):
        text = f"Its recordings are resampled to {rate:g} Hz."
        yield Note(MachineNote.RESAMPLED, text, to_rate=rate)
    if book.is_mended:
        yield Note(MachineNote.LOGBOOK_MENDED, "Its logbook was mended from its copy.")
