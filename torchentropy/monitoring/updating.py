"""Bring each machine's store and logbook up to date, and judge it."""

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
from torchentropy.common.option_names import option
from torchentropy.data import Source
from torchentropy.data.pipeline.reader_pool import file_sizes
from torchentropy.data.pipeline.schema import MismatchError
from torchentropy.data.sources.times import seconds_of
from torchentropy.features import Extractor
from torchentropy.monitoring.bearing_check import BearingOptions, add_bearing_verdict
from torchentropy.monitoring.history import History, read_history
from torchentropy.monitoring.judging import judge
from torchentropy.monitoring.logbook import STORE, Logbook, Period, Request, folder_of
from torchentropy.monitoring.machines import MachineInput
from torchentropy.monitoring.notes import MachineNote
from torchentropy.monitoring.results import Machine
from torchentropy.monitoring.states import RAISED
from torchentropy.monitoring.timeline import Timeline, in_time_order, refuse_interleaving

_LARGE_FILES, _LARGE_BYTES = 2_000, 128 << 20
_MACHINES_AT_ONCE = 4


class BaselineChange(NamedTuple):
    """What a run asks of a machine's baseline.

    Attributes:
        request: The run's `baseline`, unless the machine has had that already.
        lent: The machine's share of the recordings that were given as the baseline.
        renew: Whether a new period starts.
        since: When it does, unless that is with the new recordings.
    """

    request: Request | None = None
    lent: Sequence[Source] = ()
    renew: bool = False
    since: datetime | None = None


class MachineJob(NamedTuple):
    """One machine's part in a run."""

    book: Logbook
    input: MachineInput
    change: BaselineChange

    @property
    def sources(self) -> list[Source]:
        """The recordings that its store should hold from this run, each once."""
        by_name = {source.name: source for source in (*self.change.lent, *self.input.sources)}
        return [*by_name.values()]


@dataclass
class FleetUpdater:
    """Carries out one run's jobs.

    Attributes:
        options: The window, channels and resampling that were given. Others are as before.
        rate, dates: Likewise as before, if they are None.
        failures: The cause, for each recording of the jobs so far that could not be read.
    """

    out: Path
    extractor: Extractor
    resources: Resources
    options: dict[str, Any]
    rate: float | None
    dates: str | None
    bearing: BearingOptions
    failures: dict[str, str] = field(default_factory=dict)

    def update(self, jobs: Sequence[MachineJob]) -> list[Machine]:
        """Extract what is new, and judge each machine's whole history."""
        resources = self.resources
        # A store spends much of its time waiting for the disk, and a small one never repays reader
        # processes. So small machines are read here, a few side by side.
        may_share = len(jobs) > 1 and not resources.readers
        at_once = _MACHINES_AT_ONCE if [*resolve_devices(resources.device)] == ["cpu"] else 1
        in_process = replace(resources, readers=0, progress=False)
        small = [at for at, job in enumerate(jobs) if may_share and _is_small(job.sources)]
        pool = ThreadPoolExecutor(at_once, "torchentropy-machine")
        try:
            started = {
                at: pool.submit(copy_context().run, self._extract, jobs[at], in_process)
                for at in small
            }
            hidden = None if resources.progress and may_share else True
            machines = []
            for at, job in enumerate(tqdm(jobs, unit="machine", leave=False, disable=hidden)):
                outcome = started[at].result() if at in started else self._extract(job, resources)
                machines.append(self._judge(job, *outcome))
            return machines
        finally:
            pool.shutdown(cancel_futures=True)

    def _extract(self, job: MachineJob, resources: Resources) -> tuple[Summary, str]:
        """Return what the store took in, and why it refused the recordings if it did."""
        book, sources = job.book, job.sources
        if not sources:
            return Summary([], [], {}, 0.0), ""
        options, rate = book.options | self.options, book.rate
        if self.rate and not all(source.rate for source in sources):
            rate = self.rate
        # On each source, a rate is no setting of the store, so it may first come in a later run.
        sources = [replace(source, rate=source.rate or rate) for source in sources]
        try:
            summary = extract(
                sources,
                folder_of(self.out, book.name) / STORE,
                self.extractor,
                window=options.get("window"),
                channels=options.get("channels"),
                resample=options.get("resample"),
                device=resources.device,
                readers=resources.readers,
                progress=resources.progress,
            )
        except MismatchError as error:  # The other machines must still be judged.
            failures = {source.name: str(error) for source in sources}
            return Summary([], [], failures, 0.0), str(error)
        if summary.extracted or summary.unchanged:  # A mistake that fails every file is not kept.
            book.options, book.rate = options, rate
        return summary, ""

    def _judge(self, job: MachineJob, summary: Summary, refusal: str) -> Machine:
        book, folder = job.book, folder_of(self.out, job.book.name)
        book.dates = self.dates or book.dates
        self.failures |= summary.failures
        history = read_history(folder / STORE, job.sources if refusal else (), refusal)
        timeline, outside, notes = _order_recordings(job, history)
        fresh = {*(record.name for record in summary.extracted), *summary.failures}
        notes += _revise_periods(book, job.change, timeline, fresh)
        if rate := book.options.get("resample"):
            text = f"Its recordings are resampled to {rate:g} Hz."
            notes.append(Note(MachineNote.RESAMPLED, text, to_rate=rate))
        machine = judge(book, history, timeline, outside)
        machine.notes[:0] = notes
        if is_store(folder / STORE):
            book.write(folder)
        if machine.latest and machine.state in RAISED:
            # The options speak only of the machines in this run's input.
            bearing = self.bearing if job.input.sources else BearingOptions()
            source, channels = history.sources[machine.latest.source], book.options.get("channels")
            add_bearing_verdict(machine, source, bearing, channels, self.resources.device)
        return machine


def _is_small(sources: Sequence[Source]) -> bool:
    return len(sources) < _LARGE_FILES and sum(file_sizes(sources)) < _LARGE_BYTES


def _order_recordings(job: MachineJob, history: History) -> tuple[Timeline, Timeline, list[Note]]:
    """Return the monitored recordings, those that only serve as a baseline, and notes on the first.

    The logbook learns which are which.
    """
    book, present = job.book, {source.name for source in job.input.sources}
    outside = {*book.outside, *(source.name for source in job.change.lent)} - present
    book.outside = sorted(outside)
    own = [source for name, source in history.sources.items() if name not in outside]
    lent = [source for name, source in history.sources.items() if name in outside]
    timeline, notes = in_time_order(own, history.records, book.dates)
    if job.input.home:
        in_input = ((source, time) for source, time in timeline if source.name in present)
        refuse_interleaving(book.name, in_input)
    return timeline, in_time_order(lent, history.records, book.dates)[0], notes


def _revise_periods(
    book: Logbook, change: BaselineChange, timeline: Timeline, fresh: Collection[str]
) -> list[Note]:
    """Change a logbook's periods as the user asks, and return notes on what that did."""
    request, last, notes = change.request, book.periods[-1], []
    given = [source.name for source in change.lent]
    size = request if isinstance(request, int) else last.size
    if isinstance(request, list) and not given:
        text = f"None of the recordings of {option('baseline')} is of this machine."
        notes.append(Note(MachineNote.BASELINE_NOT_GIVEN, text))
    if change.renew and (renewed := _renewal(book, change.since, timeline, fresh)):
        # A baseline that goes with a renewal is for that alone, so a daily job's stays no news.
        earlier = [period for period in book.periods if _precedes(period, renewed)]
        book.periods = [*earlier, replace(renewed, size=size, given=given)]
        return [*notes, Note(MachineNote.BASELINE_RENEWED, "Its baseline was renewed.")]
    if (given or isinstance(request, int)) and (size, given) != (last.size, last.given):
        book.periods[-1] = Period(size, last.since, last.after, given)
        if last.baseline:
            text = f"Its baseline was learnt again, since {option('baseline')} changed."
            notes.append(Note(MachineNote.BASELINE_RELEARNT, text))
    if request and not (change.renew and book.request):
        book.request = request
    return notes


def _renewal(
    book: Logbook, since: datetime | None, timeline: Timeline, fresh: Collection[str]
) -> Period | None:
    """Return the period that a renewal starts, or None if that has begun already."""
    if since:
        if not any(time for _, time in timeline):
            raise ValueError(
                f"the recordings of {book.name} have no times; leave {option('since')} out"
            )
        renewed = Period(since=since.isoformat())
    elif earlier := [(source, time) for source, time in timeline if source.name not in fresh]:
        source, time = earlier[-1]
        start = (time + timedelta(microseconds=1)).isoformat() if time else None
        renewed = Period(since=start, after=source.name)
    else:
        return None
    begun = {(period.since, period.after) for period in book.periods}
    return None if (renewed.since, renewed.after) in begun else renewed


def _precedes(period: Period, other: Period) -> bool:
    if not (period.since and other.since):
        return True
    start, other_start = map(datetime.fromisoformat, (period.since, other.since))
    return seconds_of(start) < seconds_of(other_start)
