"""Bring each machine's store and logbook up to date, and judge it."""

import os
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from copy import deepcopy
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import xxhash
from tqdm import tqdm

from torchentropy.archive import Summary, extract
from torchentropy.archive.computing import Resources
from torchentropy.backends.devices import resolve_devices
from torchentropy.common.notes import Note
from torchentropy.common.outputs import LOCK, LOGBOOK
from torchentropy.data import Source
from torchentropy.data.pipeline.reader_pool import file_size
from torchentropy.data.pipeline.records import Record, fingerprint
from torchentropy.data.pipeline.schema import MismatchError
from torchentropy.data.sources.conditions import machine_name
from torchentropy.data.sources.taps import NamedUnits
from torchentropy.monitoring.bearing_check import (
    add_bearing_verdict,
    enter_verdicts,
    without_tachometer,
)
from torchentropy.monitoring.features import monitoring_extractor
from torchentropy.monitoring.first_look import first_look
from torchentropy.monitoring.health.standing import Standing, add_trouble, standing_of
from torchentropy.monitoring.history.completing import enter_gauges, tapped
from torchentropy.monitoring.history.intake import Intake, disown, timeline_of, untimed
from torchentropy.monitoring.history.logbook import Logbook
from torchentropy.monitoring.history.periods import BaselineChange, finish_renewal, revise_periods
from torchentropy.monitoring.history.stored import Stored, digest_of, read_stored
from torchentropy.monitoring.machines import MachineInput
from torchentropy.monitoring.timeline import refuse_interleaving

_LARGE_FILES, _LARGE_BYTES = 2_000, 128 << 20
_MACHINES_AT_ONCE = 4


@dataclass(eq=False)
class MachineJob:
    """One machine's part in a run.

    Attributes:
        input: None if the machine is not in this run's.
        notes: What the run has done to its baseline.
        trouble: What went wrong with it.
        is_refused: Whether that is the fault of the run's options.
        failures: The cause, for each of its recordings that could not be read.
    """

    book: Logbook
    input: MachineInput | None
    change: BaselineChange
    notes: list[Note] = field(default_factory=list)
    trouble: Exception | None = None
    is_refused: bool = False
    failures: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.trouble = self.input.trouble if self.input else None
        is_usable = self.input and not (self.trouble or self.book.damage)
        own = self.input.sources if self.input and is_usable else []
        self.own = {source.name for source in own}
        lent = [] if self.trouble or self.book.damage else self.change.lent
        #: The recordings that its store should hold from this run, each once.
        self.sources = [*{source.name: source for source in (*lent, *own)}.values()]


@dataclass
class FleetUpdater:
    """Carries out one run's jobs.

    Attributes:
        options: Those that were given, on reading, severity and the bearing. Others are as before.
        rate, dates: Likewise as before, if they are None.
        failures: The cause, for each recording of the jobs so far that could not be read.
    """

    resources: Resources
    options: dict[str, Any]
    rate: float | None
    dates: str | None
    failures: dict[str, str] = field(default_factory=dict)

    def update(self, jobs: Sequence[MachineJob]) -> list[Standing]:
        """Log what is new, and judge each machine's whole history."""
        self._log_all([job for job in jobs if not job.book.damage])
        given = [job for job in jobs if job.input]
        if given and given[0].trouble and all(job.is_refused for job in given):
            raise given[0].trouble
        self._follow_corrections(jobs)
        standings = [self._judge(job) for job in jobs]
        # One whose recordings all turned out to be others' is no machine.
        return [
            standing
            for job, standing in zip(jobs, standings, strict=True)
            if job.input or job.book.entries or not job.book.disowned
        ]

    def digests(self, book: Logbook, sources: Sequence[Source]) -> set[str]:
        """Read some files as this machine's are read, and return their digests."""
        resources = replace(self.resources, readers=0, progress=False)
        rated = [tapped(item, book.named_units, {}, self.rate or book.rate) for item in sources]
        with tempfile.TemporaryDirectory() as folder, suppress(ValueError):
            summary = self._extract(rated, Path(folder), book.options, resources)
            return {digest_of(record) for record in summary.extracted}
        return set()

    def _log_all(self, jobs: Sequence[MachineJob]) -> None:
        resources = self.resources
        stamps = {job: self._input_stamp(job) for job in jobs}
        changed = []
        for job in jobs:
            book = job.book
            is_logged = not job.sources or stamps[job] == book.input_stamp
            if is_logged and book.store_stamp == _store_stamp(book.store):
                job.notes = revise_periods(book, job.change)
                finish_renewal(book)
            else:
                changed.append(job)
        # A store spends much of its time waiting for the disk, and a small one never repays reader
        # processes. So small machines are read here, a few side by side.
        may_share = len(changed) > 1 and not resources.readers
        at_once = _MACHINES_AT_ONCE if [*resolve_devices(resources.device)] == ["cpu"] else 1
        in_process = replace(resources, readers=0, progress=False)
        pool = ThreadPoolExecutor(at_once, "torchentropy-machine")
        try:
            started = {
                job: pool.submit(copy_context().run, self._log, job, stamps[job], in_process)
                for job in changed
                if may_share and _is_small(job.sources)
            }
            hidden = None if resources.progress and may_share else True
            for job in tqdm(changed, unit="machine", leave=False, disable=hidden):
                if job in started:
                    started[job].result()
                else:
                    self._log(job, stamps[job], resources)
        finally:
            pool.shutdown(cancel_futures=True)

    def _input_stamp(self, job: MachineJob) -> str:
        """Hash a machine's files and how they are read, to tell when there is nothing to do."""
        book = job.book
        parts = [ascii((book.options | self.options, self.rate, self.dates, len(job.own)))]
        for source in job.sources:
            with suppress(OSError):
                parts += [source.name, fingerprint(source, source.path.stat())]
        return xxhash.xxh3_64_hexdigest(ascii(parts).encode())

    def _log(self, job: MachineJob, stamp: str, resources: Resources) -> None:
        """Read a machine's new files into its log. What goes wrong is its own trouble."""
        book = job.book
        try:
            book.disowned = sorted(set(book.disowned) - job.own)
            if book.store_stamp != _store_stamp(book.store):
                self._catch_up(job)
            before = deepcopy(book.periods)
            job.notes = revise_periods(book, job.change)
            # What was asked must outlast an interruption, and no store may lack a logbook.
            if before != book.periods or not (book.folder / LOGBOOK).exists():
                book.write()
            book.input_stamp = ""
            self._read_files(job, resources)
            finish_renewal(book)
            book.store_stamp = _store_stamp(book.store)
            if not (job.trouble or job.failures):
                book.input_stamp = stamp
        except Exception as error:
            job.trouble = error

    def _catch_up(self, job: MachineJob) -> None:
        """Log now what a stopped run left in the store, if it cannot arrive with this run's files.

        That is so before a renewal, and if a file's next contents are about to replace it.
        """
        book, stored = job.book, read_stored(job.book.store)
        known = {entry.digest for entry in book.entries}
        records = [recording.record for recording in stored.recordings.values()]
        unlogged = [record.name for record in records if digest_of(record) not in known]
        is_renewal = job.change.renew and book.periods[-1].until is not None
        if unlogged and (is_renewal or not all(map(stored.is_current, unlogged))):
            self._take_in(job, stored)
            book.write()

    def _read_files(self, job: MachineJob, resources: Resources) -> None:
        """Bring the store up to date, and log what it then holds, even if it stopped half way."""
        book, sources = job.book, job.sources
        options, rate = book.options | self.options, book.rate
        if self.rate and not all(source.rate for source in sources):
            rate = self.rate
        # On each source, a rate is no setting of the store, so it may first come in a later run.
        sources = [replace(source, rate=source.rate or rate) for source in sources]
        refusal, extracted = None, list[Record]()
        try:
            if sources and "tacho" in options and self.options.keys() & {"tacho", "channels"}:
                others = without_tachometer(sources, options.get("channels"), options["tacho"])
                if others:
                    options["channels"] = others
            if sources:
                like = book.named_units or _settle_new_machine(sources, options)
                sources = [tapped(source, like, options, rate) for source in sources]
                summary = self._extract(sources, book.store, options, resources)
                job.failures, extracted = summary.failures, summary.extracted
                if summary.extracted or summary.unchanged:  # A mistake that fails all is not kept.
                    book.options, book.rate = options, rate
        except MismatchError as error:
            refusal = str(error)
        except (ValueError, OSError) as error:
            job.trouble = error
            job.is_refused = isinstance(error, ValueError) and options != book.options
        stored = read_stored(book.store)
        if refusal:
            job.failures = {source.name: refusal for source in sources}
            unread = {item.name: item for item in sources if item.name not in stored.recordings}
            stored.sources |= unread
            stored.failures |= dict.fromkeys(unread, refusal)
        self._take_in(job, stored)
        enter_gauges(book, stored, extracted)
        enter_verdicts(book, stored, resources.device)

    def _extract(
        self, sources: Sequence[Source], store: Path, options: dict[str, Any], resources: Resources
    ) -> Summary:
        return extract(
            sources,
            store,
            monitoring_extractor(options.get("window")),
            window=options.get("window"),
            channels=options.get("channels"),
            resample=options.get("resample"),
            device=resources.device,
            backend=resources.backend,
            readers=resources.readers,
            progress=resources.progress,
        )

    def _take_in(self, job: MachineJob, stored: Stored) -> None:
        """Log a store's recordings. Those of a known machine count even if their times are bad."""
        book = job.book
        is_redating = self.dates not in (None, book.dates)
        book.dates = self.dates or book.dates
        is_new = not book.entries
        try:
            timeline = timeline_of(book, stored, job.own)
        except ValueError as error:
            job.trouble, job.is_refused = error, is_new
            timeline = [] if is_new else untimed(book, stored)
        intake = Intake(book, stored, job.own, time.time(), is_redating)
        intake.enter(timeline)
        if job.input and job.input.home:
            try:
                refuse_interleaving(book.name, _unmoved(book, stored, job.own))
            except ValueError as error:
                job.trouble, job.is_refused = error, is_new

    def _follow_corrections(self, jobs: Sequence[MachineJob]) -> None:
        """Take from each machine the files that a manifest now gives to another, which has them."""
        sources = (source for job in jobs for source in job.sources)
        stated = {source.name for source in sources if machine_name(source.groups)}
        logged = stated & {
            entry.name
            for job in jobs
            for entry in job.book.entries
            if entry.digest and entry.name in job.own
        }
        for job in jobs:
            names = {entry.name for entry in job.book.entries if not entry.is_outside}
            if not job.trouble and (others := (names - job.own) & logged):
                disown(job.book, others)

    def _judge(self, job: MachineJob) -> Standing:
        book = job.book
        self.failures |= job.failures
        standing = standing_of(book, str(job.trouble) if job.trouble else None)
        machine = standing.machine
        machine.notes[:0], machine.failures = job.notes, job.failures
        try:
            if book.folder.exists() and not book.damage:
                book.write()
        except OSError as error:
            add_trouble(machine, f"its logbook could not be written: {error}")
        if machine.readings:
            add_bearing_verdict(machine, book, self.resources.device)
        return standing


def _settle_new_machine(sources: Sequence[Source], options: dict[str, Any]) -> NamedUnits:
    """Return the units for a new machine, and enter a shorter window if its snapshots need one."""
    header, window = first_look(sources, options)
    if window:
        options.setdefault("window", window)
    return header.named_units if header else ()


def _unmoved(book: Logbook, stored: Stored, own: set[str]) -> list[tuple[Source, datetime | None]]:
    """Return the input's dated recordings that still lie where they arrived."""
    return [
        (stored.sources[entry.name], datetime.fromisoformat(entry.time))
        for entry in book.entries
        if entry.time and entry.name == entry.names[0] and entry.name in own
        if entry.name in stored.sources
    ]


def _store_stamp(store: Path) -> str:
    """Hash the names, sizes and times of a store's files. It is "" if there is no store."""
    try:
        with os.scandir(store) as scan:
            statuses = {item.name: item.stat() for item in scan if item.name != LOCK}
    except OSError:
        return ""
    files = sorted((name, status.st_size, status.st_mtime_ns) for name, status in statuses.items())
    return xxhash.xxh3_64_hexdigest(ascii(files).encode())


def _is_small(sources: Sequence[Source]) -> bool:
    return len(sources) < _LARGE_FILES and sum(map(file_size, sources)) < _LARGE_BYTES
