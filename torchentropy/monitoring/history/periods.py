"""Start, change or accept a machine's baseline, as the user asks."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.data import Source
from torchentropy.data.sources.times import seconds_of
from torchentropy.monitoring.history.logbook import Logbook, Period, Request
from torchentropy.monitoring.notes import MachineNote


class BaselineChange(NamedTuple):
    """What a run asks of a machine's baseline.

    Attributes:
        request: The run's `baseline`, unless the machine has had that already.
        lent: The machine's share of the recordings that were given as the baseline.
        renew: Whether a new period starts.
        since: When it does, unless that is with the new recordings.
        accept: Whether the last period's baseline counts even if it looks like the fault.
    """

    request: Request | None = None
    lent: Sequence[Source] = ()
    renew: bool = False
    since: datetime | None = None
    accept: bool = False


def revise_periods(book: Logbook, change: BaselineChange) -> list[Note]:
    """Change a logbook's periods before a run's recordings arrive, and say what that did."""
    request, last, notes = change.request, book.periods[-1], []
    given = [source.name for source in change.lent]
    size = request if isinstance(request, int) else last.size
    if isinstance(request, list) and not given:
        text = f"None of the recordings of {option('baseline')} is of this machine."
        notes.append(Note(MachineNote.BASELINE_NOT_GIVEN, text))
    if change.renew and (renewed := _renewal(book, change.since)):
        earlier = [period for period in book.periods if _precedes(period, renewed)]
        book.periods = [*earlier, replace(renewed, size=size, given=given)]
    elif (given or isinstance(request, int)) and (size, given) != (last.size, last.given):
        book.periods[-1] = replace(last, size=size, given=given, members=[], baseline=None)
        if last.baseline:
            text = f"Its baseline was learnt again, since {option('baseline')} changed."
            notes.append(Note(MachineNote.BASELINE_RELEARNT, text))
    # A baseline that goes with a renewal is for that alone, so a daily job's stays no news.
    if request and not (change.renew and book.request):
        book.request = request
    if book.periods[-1].until is None:
        notes.append(Note(MachineNote.BASELINE_RENEWED, "Its baseline was renewed."))
    if change.accept:
        book.periods[-1].is_accepted = True
    return notes


def finish_renewal(book: Logbook) -> None:
    """Say that the run of a renewal has ended. One that only repeats the last run is dropped."""
    last = book.periods[-1]
    if last.until is not None:
        return
    last.until, earlier = book.arrivals, book.periods[-2]
    is_alike = (earlier.size, earlier.given, earlier.since) == (last.size, last.given, last.since)
    if len(book.periods) > 2 and is_alike and earlier.until == last.until:
        book.periods.pop()
        earlier.is_accepted |= last.is_accepted


def _renewal(book: Logbook, since: datetime | None) -> Period | None:
    """Return the period that a renewal starts, or None if that has begun already."""
    if since:
        is_needless = since.isoformat() in [period.since for period in book.periods]
    else:
        is_needless = not book.entries or book.periods[-1].until is None
    if is_needless:
        return None
    return Period(since=since.isoformat() if since else None, after=book.arrivals, until=None)


def _precedes(period: Period, other: Period) -> bool:
    if not (period.since and other.since):
        return True
    start, other_start = map(datetime.fromisoformat, (period.since, other.since))
    return seconds_of(start) < seconds_of(other_start)
