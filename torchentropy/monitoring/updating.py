"""Bring one machine's store and logbook up to date, and judge it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from torchentropy.archive import extract, is_store
from torchentropy.archive.computing import Resources
from torchentropy.data import Source
from torchentropy.data.conformity import MismatchError
from torchentropy.data.readers import file_sizes
from torchentropy.data.times import seconds_of
from torchentropy.features import Extractor
from torchentropy.monitoring.judging import judge
from torchentropy.monitoring.logbook import STORE, Logbook, Period, Request, folder_of
from torchentropy.monitoring.machines import Delivery
from torchentropy.monitoring.naming import Shaft, add_bearing_verdict
from torchentropy.monitoring.readings import read_history
from torchentropy.monitoring.results import Machine
from torchentropy.monitoring.timeline import Timed, in_time_order, refuse_interleaving

# Each machine of a fleet would start reader processes of its own, which only a large one repays.
_LARGE_FILES, _LARGE_BYTES = 2_000, 128 << 20


class Wishes(NamedTuple):
    """What a run asks of a machine's baseline.

    Attributes:
        request: Its `--baseline`, if that is news.
        lent: Its share of the recordings of `--baseline INPUT`.
    """

    request: Request | None = None
    lent: Sequence[Source] = ()
    renew: bool = False
    since: datetime | None = None


@dataclass
class Round:
    """One run over a fleet.

    Attributes:
        options: The window, channels and resampling that were given. Others are as before.
    """

    out: Path
    extractor: Extractor
    resources: Resources
    options: dict[str, Any]
    dates: str | None
    shaft: Shaft
    is_fleet: bool
    failures: dict[str, str] = field(default_factory=dict)

    def update(self, book: Logbook, delivery: Delivery, wishes: Wishes) -> Machine:
        """Extract what is new, and judge the machine's whole history."""
        folder = folder_of(self.out, book.name)
        delivered = {source.name for source in delivery.sources}
        sources = [*(one for one in wishes.lent if one.name not in delivered), *delivery.sources]
        book.dates, fresh, refusal = self.dates or book.dates, set(), ""
        if sources:
            book.options = book.options | self.options
            try:
                fresh = self._extract(sources, folder / STORE, book.options)
            except MismatchError as error:  # The other machines must still be judged.
                refusal = str(error)
                self.failures |= dict.fromkeys((one.name for one in sources), refusal)
        history = read_history(folder / STORE, sources if refusal else (), refusal)
        outside = {*book.outside, *(one.name for one in wishes.lent)} - delivered
        book.outside = sorted(outside)
        own = [one for one in history.captures if one.source.name not in outside]
        lent = [one for one in history.captures if one.source.name in outside]
        timed, notes = in_time_order(own, book.dates)
        if delivery.home:
            present = [one for one in timed if one.capture.source.name in delivered]
            refuse_interleaving(book.name, present)
        notes += _revise(book, wishes, timed, fresh)
        machine = judge(book, history, timed, in_time_order(lent, book.dates)[0])
        machine.notes[:0] = notes
        if is_store(folder / STORE):
            book.write(folder)
        if (latest := machine.latest) and machine.state in ("watch", "alarm"):
            source = next(one.source for one in own if one.source.name == latest.source)
            shaft = self.shaft if sources else Shaft()  # It is said of this run's machines.
            channels = book.options.get("channels")
            add_bearing_verdict(machine, source, shaft, channels, self.resources.device)
        return machine

    def _extract(self, sources: Sequence[Source], store: Path, options: dict[str, Any]) -> set[str]:
        """The names of the recordings that were read, or tried."""
        where, readers = self.resources, self.resources.readers
        if readers is None and self.is_fleet and len(sources) < _LARGE_FILES:
            readers = None if sum(file_sizes(sources)) >= _LARGE_BYTES else 0
        summary = extract(
            sources,
            store,
            self.extractor,
            where.device,
            None,
            where.progress,
            readers=readers,
            **options,
        )
        self.failures |= summary.failures
        return {*(record.name for record in summary.extracted), *summary.failures}


def _revise(book: Logbook, wishes: Wishes, timed: list[Timed], fresh: Collection[str]) -> list[str]:
    """Change the periods as the user wishes, and say what that did."""
    request, last, notes = wishes.request, book.periods[-1], []
    given = [source.name for source in wishes.lent]
    size = request if isinstance(request, int) else last.size
    if isinstance(request, list) and not given:
        notes.append("None of the recordings of --baseline is of this machine.")
    if wishes.renew and (period := _renewal(book, wishes.since, timed, fresh)):
        # A --baseline that goes with a renewal is for that alone, so a daily job's stays no news.
        earlier = [one for one in book.periods if _precedes(one, period)]
        book.periods = [*earlier, replace(period, size=size, given=given)]
        return [*notes, "Its baseline was renewed."]
    if (given or isinstance(request, int)) and (size, given) != (last.size, last.given):
        book.periods[-1] = Period(size, last.since, last.after, given)
        notes += ["Its baseline was learnt again, since --baseline changed."] * bool(last.baseline)
    if request and not (wishes.renew and book.request):
        book.request = request
    return notes


def _renewal(
    book: Logbook, since: datetime | None, timed: list[Timed], fresh: Collection[str]
) -> Period | None:
    """The period that a renewal starts, unless that has begun already."""
    if since:
        if not any(one.time for one in timed):
            raise ValueError(f"the recordings of {book.name} have no times; leave --since out")
        period = Period(since=since.isoformat())
    elif earlier := [one for one in timed if one.capture.source.name not in fresh]:
        capture, time = earlier[-1]
        start = (time + timedelta(microseconds=1)).isoformat() if time else None
        period = Period(since=start, after=capture.source.name)
    else:
        return None
    has_begun = any((one.since, one.after) == (period.since, period.after) for one in book.periods)
    return None if has_begun else period


def _precedes(period: Period, other: Period) -> bool:
    if not (period.since and other.since):
        return True
    first, second = (seconds_of(datetime.fromisoformat(one)) for one in (period.since, other.since))
    return first < second
