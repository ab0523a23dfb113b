"""Bring one machine's store and logbook up to date, and judge it."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from torchentropy.archive import Summary, extract, is_store
from torchentropy.archive.computing import Resources
from torchentropy.backends.devices import resolve_devices
from torchentropy.common.notes import Note
from torchentropy.data import Source
from torchentropy.data.pipeline.reader_pool import file_sizes
from torchentropy.data.pipeline.schema import MismatchError
from torchentropy.data.sources.times import seconds_of
from torchentropy.features import Extractor
from torchentropy.monitoring.bearing_check import Shaft, add_bearing_verdict
from torchentropy.monitoring.history import Capture, read_history
from torchentropy.monitoring.judging import Timed, judge
from torchentropy.monitoring.logbook import STORE, Logbook, Period, Request, folder_of
from torchentropy.monitoring.machines import MachineInput
from torchentropy.monitoring.notes import MachineNote
from torchentropy.monitoring.results import Machine
from torchentropy.monitoring.timeline import in_time_order, refuse_interleaving

_LARGE_FILES, _LARGE_BYTES = 2_000, 128 << 20
_MACHINES_AT_ONCE = 4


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


class MachineJob(NamedTuple):
    """One machine's part in a run."""

    book: Logbook
    delivery: MachineInput
    wishes: Wishes

    @property
    def sources(self) -> list[Source]:
        return [*{one.name: one for one in (*self.wishes.lent, *self.delivery.sources)}.values()]


@dataclass
class Round:
    """One run over a fleet.

    Attributes:
        options: The window, channels and resampling that were given. Others are as before.
        rate, dates: Likewise as before, if they are None.
    """

    out: Path
    extractor: Extractor
    resources: Resources
    options: dict[str, Any]
    rate: float | None
    dates: str | None
    shaft: Shaft
    failures: dict[str, str] = field(default_factory=dict)

    def update(self, jobs: Sequence[MachineJob]) -> list[Machine]:
        """Extract what is new, and judge each machine's whole history."""
        where = self.resources
        # A store spends much of its time waiting for the disk, and a small one never repays reader
        # processes. So small machines are read here, a few side by side.
        may_share = len(jobs) > 1 and not where.readers
        small = [may_share and _is_small(one.sources) for one in jobs]
        at_once = _MACHINES_AT_ONCE if [*resolve_devices(where.device)] == ["cpu"] else 1
        in_process = replace(where, readers=0, progress=False)
        pool = ThreadPoolExecutor(at_once, "torchentropy-machine")
        try:
            started = [
                pool.submit(copy_context().run, self._extract, one, in_process)
                if is_small
                else None
                for one, is_small in zip(jobs, small, strict=True)
            ]
            hidden = None if where.progress and may_share else True
            pairs = tqdm(
                [*zip(jobs, started, strict=True)], unit="machine", leave=False, disable=hidden
            )
            return [
                self._judge(one, *(future.result() if future else self._extract(one, where)))
                for one, future in pairs
            ]
        finally:
            pool.shutdown(cancel_futures=True)

    def _extract(self, job: MachineJob, where: Resources) -> tuple[Summary, str]:
        """What the store took in, and why it refused the recordings if it did."""
        book, sources = job.book, job.sources
        if not sources:
            return Summary([], [], {}, 0.0), ""
        book.options, book.rate = book.options | self.options, self.rate or book.rate
        # On each source, a rate is no setting of the store, so it may first come in a later run.
        sources = [replace(source, rate=source.rate or book.rate) for source in sources]
        store = folder_of(self.out, book.name) / STORE
        options = {**vars(where), **book.options}
        try:
            return extract(sources, store, self.extractor, **options), ""
        except MismatchError as error:  # The other machines must still be judged.
            return Summary([], [], {one.name: str(error) for one in sources}, 0.0), str(error)

    def _judge(self, job: MachineJob, summary: Summary, refusal: str) -> Machine:
        book, delivery, wishes = job
        folder, book.dates = folder_of(self.out, book.name), self.dates or book.dates
        self.failures |= summary.failures
        history = read_history(folder / STORE, job.sources if refusal else (), refusal)
        delivered = {source.name for source in delivery.sources}
        outside = {*book.outside, *(one.name for one in wishes.lent)} - delivered
        book.outside = sorted(outside)
        own = [one for one in history.captures if one.source.name not in outside]
        lent = [one for one in history.captures if one.source.name in outside]
        timed, notes = _timed(own, book.dates)
        if delivery.home:
            present = [(one.source, time) for one, time in timed if one.source.name in delivered]
            refuse_interleaving(book.name, present)
        fresh = {*(record.name for record in summary.extracted), *summary.failures}
        notes += _revise(book, wishes, timed, fresh)
        machine = judge(book, history, timed, _timed(lent, book.dates)[0])
        if hertz := book.options.get("resample"):
            notes.append(
                Note(
                    MachineNote.RESAMPLED,
                    f"Its recordings are resampled to {hertz:g} Hz.",
                    to_rate=hertz,
                )
            )
        machine.notes[:0] = notes
        if is_store(folder / STORE):
            book.write(folder)
        if (latest := machine.latest) and machine.state in ("watch", "alarm"):
            source = next(one.source for one in own if one.source.name == latest.source)
            shaft = self.shaft if delivered else Shaft()  # It is said of this run's machines.
            channels = book.options.get("channels")
            add_bearing_verdict(machine, source, shaft, channels, self.resources.device)
        return machine


def _timed(captures: list[Capture], dates: str | None) -> tuple[list[Timed], list[Note]]:
    named = {one.source.name: one for one in captures}
    records = {name: one.record for name, one in named.items() if one.record}
    timeline, notes = in_time_order([one.source for one in captures], records, dates)
    return [Timed(named[source.name], time) for source, time in timeline], notes


def _is_small(sources: Sequence[Source]) -> bool:
    return len(sources) < _LARGE_FILES and sum(file_sizes(sources)) < _LARGE_BYTES


def _revise(
    book: Logbook, wishes: Wishes, timed: list[Timed], fresh: Collection[str]
) -> list[Note]:
    """Change the periods as the user wishes, and say what that did."""
    request, last, notes = wishes.request, book.periods[-1], []
    given = [source.name for source in wishes.lent]
    size = request if isinstance(request, int) else last.size
    if isinstance(request, list) and not given:
        notes.append(
            Note(
                MachineNote.BASELINE_NOT_GIVEN,
                "None of the recordings of --baseline is of this machine.",
            )
        )
    if wishes.renew and (period := _renewal(book, wishes.since, timed, fresh)):
        # A --baseline that goes with a renewal is for that alone, so a daily job's stays no news.
        earlier = [one for one in book.periods if _precedes(one, period)]
        book.periods = [*earlier, replace(period, size=size, given=given)]
        return [*notes, Note(MachineNote.BASELINE_RENEWED, "Its baseline was renewed.")]
    if (given or isinstance(request, int)) and (size, given) != (last.size, last.given):
        book.periods[-1] = Period(size, last.since, last.after, given)
        if last.baseline:
            text = "Its baseline was learnt again, since --baseline changed."
            notes.append(Note(MachineNote.BASELINE_RELEARNT, text))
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
