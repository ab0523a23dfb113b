"""Bring a store up to date with its input."""

import errno
import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from queue import Empty, Full, Queue

from torchentropy.archive.calls import list_sources, sparing_collector
from torchentropy.archive.computing import Outcome, Resources, open_pipeline
from torchentropy.archive.contents import Contents, is_store
from torchentropy.archive.plan import Update
from torchentropy.archive.recomputing import check_definitions, settings_to_keep
from torchentropy.archive.rows import count_undefined
from torchentropy.archive.settings import (
    Preset,
    Settings,
    setting_words,
    settings_for,
    with_names_of,
)
from torchentropy.archive.store import StoreState
from torchentropy.archive.writer import StoreWriter, busy, locked
from torchentropy.backends.devices import Device
from torchentropy.common.option_names import option
from torchentropy.common.options import Channels, WindowingOptions
from torchentropy.common.outputs import STORE
from torchentropy.data import Source
from torchentropy.data.discovery import Inputs
from torchentropy.data.pipeline.records import Failure, Record
from torchentropy.data.pipeline.runner import Pipeline
from torchentropy.data.pipeline.schema import MismatchError, Schema
from torchentropy.data.sources.selection import Where
from torchentropy.features import recipe_checks

# Jobs that may wait for the disk before the readers have to.
JOBS_QUEUED = 16


@dataclass(frozen=True)
class Summary:
    """What one run of `extract` did.

    Attributes:
        extracted: The recordings that this run added or did again.
        unchanged: The recordings of the input whose rows the store already had.
        failures: The cause, for each source that this run could not read.
        seconds: How long the run took.
        restated: The names of the unchanged recordings that got a new label or conditions.
        withdrawn: The names of the recordings that this run found deleted from their folder.
        undefined: How many entropies of `extracted` are not finite, in windows with no flag.
    """

    extracted: list[Record]
    unchanged: list[Record]
    failures: dict[str, str]
    seconds: float
    restated: list[str] = field(default_factory=list)
    withdrawn: list[str] = field(default_factory=list)
    undefined: int = 0


@sparing_collector()
def extract(
    inputs: Inputs,
    out: str | os.PathLike[str],
    preset: Preset = "mhde",
    device: Device = None,
    scheduler: str | None = None,
    progress: bool = False,
    *,
    backend: str | None = None,
    readers: int | None = None,
    where: Where | None = None,
    window: int | None = None,
    hop: int | None = None,
    channels: Channels | None = None,
    rate: float | None = None,
    resample: float | None = None,
    band: float | None = None,
) -> Summary:
    """Write the features of recordings to the store `out`, doing only new or changed files.

    Args:
        inputs: Files, folders, manifests, data sets such as "cwru:DIR", or `Source`s.
        out: A store with the same settings, or a new or empty folder.
        preset: A preset's name, a recipe's JSON file, an `Extractor`, or `Settings`.
        device: "cpu", "cuda:1", "cuda" for every GPU, or a list such as "cuda:0,cuda:2". None is
            "cuda" if there is a GPU that works, else "cpu".
        scheduler: The address of a Dask scheduler whose workers can read the same paths.
        progress: Show a progress bar on stderr.
        backend: "auto", "torch", "numba" or "cuda". By default, the extractor's own.
        readers: Processes that read files; 0 reads in this one. By default there is one for each
            core, unless the input is small.
        where: Take only recordings with these conditions or labels, as in `{"load": [0, 1]}`.
        window: Samples in a window, after any resampling. By default, 2048. This and the five
            options below replace those of a `preset` that is `Settings`.
        hop: Samples between the starts of windows. By default, the window.
        channels: Names, or positions from 0. By default, each recording's signals.
        rate: The sampling rate, in Hz, of files that state none.
        resample: The rate, in Hz, to bring every recording to.
        band: The frequency, in Hz, above which every recording is cut off; 0 for never. By default
            there is one only if recordings of different rates are resampled.

    Returns:
        What this run extracted, found unchanged and could not read.

    Raises:
        ValueError: For different settings, recordings with no common rate and channels, or a
            folder that is not a store. Nothing has then changed.
        OSError: If another process is writing to the store, or its disk is full.
    """
    began, out = time.perf_counter(), Path(out).expanduser()
    windowing = WindowingOptions(window, hop, channels, rate, resample, band)
    resources = Resources(device, readers, scheduler, progress, backend)
    settings = settings_for(preset, backend, windowing)
    STORE.check(out)
    sources = list_sources(inputs, where)
    try:
        summary = _update(out, sources, settings, resources)
    except MismatchError as error:
        if not is_store(out):
            raise
        raise MismatchError(f"{error}, and give a new {option('out')}") from None
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise OSError(
            f"no space is left on the disk of {out}; the store is intact, so free some space and "
            "run this again to resume"
        ) from error
    return replace(summary, seconds=time.perf_counter() - began)


def _update(
    out: Path, sources: Sequence[Source], settings: Settings, resources: Resources
) -> Summary:
    with ExitStack() as stack:
        is_new, had_folder = not is_store(out), out.exists()
        if not is_new:
            stack.enter_context(locked(out))
        state = _state(out, settings)
        stored = state.contents.settings
        settings = replace(settings, band=stored.band)
        records, before = state.records, state.contents.copy()
        update = Update(state, sources)
        if update.todo:
            check_definitions(state, settings, sources, resources)
        kept = settings_to_keep(state, settings, sources, resources, bool(update.todo))
        labels = {record.label for record in records.values()}
        pipeline, compute = stack.enter_context(
            open_pipeline(update.todo, settings, resources, _schema(state, settings), labels)
        )
        if is_new:  # Only now, so that a refusal leaves no folder behind.
            stack.enter_context(locked(out))
            if is_store(out):
                raise busy(out)
        state.contents.settings = replace(with_names_of(kept, stored), band=pipeline.windowing.band)
        run = _Run(state, update, pipeline)
        stack.callback(run.writer.close)
        if is_new or state.damage or not state.is_current or state.contents != before:
            run.writer.begin()
        try:
            with run.writing() as queue:
                for outcomes in compute(out):
                    queue(outcomes)
        except MismatchError:  # The first look missed it. A store with rows never gets here.
            run.writer.remove_all()
            stack.close()
            if not had_folder:
                shutil.rmtree(out)
            raise
        except KeyboardInterrupt:
            if run.is_written:  # After a second Ctrl-C, the writer may still be at work.
                run.writer.tidy(run.writer.records)
            raise
        return run.finish(sources)


def _state(out: Path, settings: Settings) -> StoreState:
    """Read the store as it is, if it is for these settings or has never had a row."""
    if not is_store(out):
        return StoreState(out, Contents(settings), [], {})
    state = StoreState.read(out)
    stored = state.contents.settings
    if not (differences := stored.differences(settings)):
        if settings.band is not None:
            state.contents.settings = replace(stored, band=settings.band)
    elif state.records or state.lost_parts:
        options = ", ".join(setting_words(stored, name) for name in differences)
        if "extractor" in differences and stored.extractor["name"] == settings.extractor["name"]:
            options += (
                f": {'; '.join(recipe_checks.differences(stored.extractor, settings.extractor))}"
            )
        raise ValueError(
            f"{out} was made with different settings ({options}), as its _store.json describes; "
            f"use those, or give another {option('out')}"
        )
    else:
        state.contents, state.is_current = Contents(settings), False
    return state


def _schema(state: StoreState, settings: Settings) -> Schema | None:
    # One of each kind, since making and hashing a header shows in the time for many small files.
    kinds: dict[tuple[object, ...], Record] = {}
    for record in state.records.values():
        kinds.setdefault((record.channels, record.rate, record.units), record)
    headers = [record.header for record in kinds.values()]
    schema = Schema.of(headers, settings.channels is not None)
    return schema and replace(schema, channels=state.parts[-1].channels)


class _Run:
    """Hands a run's outcomes to the writer, on a thread of its own."""

    def __init__(self, state: StoreState, update: Update, pipeline: Pipeline) -> None:
        self.writer = StoreWriter(state)
        self._contents, self._update, self._pipeline = state.contents, update, pipeline
        self._done: list[str] = []
        self._failures: dict[str, str] = {}
        self._superseded: list[str] = []
        self._undefined = 0
        self.is_written = False

    @contextmanager
    def writing(self) -> Iterator[Callable[[list[Outcome]], None]]:
        """Give a function that queues outcomes. However this ends, they are committed."""
        queue: Queue[list[Outcome] | None] = Queue(JOBS_QUEUED)

        def put(outcomes: list[Outcome] | None) -> None:
            while not written.done():
                try:
                    return queue.put(outcomes, timeout=0.1)
                except Full:
                    continue
            written.result()

        with ThreadPoolExecutor(1, "torchentropy-writer") as thread:
            written = thread.submit(self._write, queue)
            try:
                yield put
            finally:
                put(None)
                written.result()

    def finish(self, sources: Sequence[Source]) -> Summary:
        """Leave one set of rows for each recording, and say that the run has ended."""
        writer, contents, update = self.writer, self._contents, self._update
        records = writer.records
        twins = update.twins(records)
        if twins:  # What only a copy's record states must be safe before that goes.
            writer.write_contents()
        for record, _ in twins:
            writer.replace(record.name, record)
        writer.commit()
        for name in (name for _, copies in twins for name in copies):
            writer.replace(name, None)
            self._superseded.append(name)
        writer.commit()
        done, restated = set(self._done), [record.name for record in update.restated]
        if update.todo or restated or self._superseded:
            contents.forget(self._superseded)
            contents.pending -= {*restated, *[source.name for source in update.todo]}
            earlier = {name: why for name, why in contents.failures.items() if name not in done}
            contents.failures = earlier | self._failures
            writer.write_contents()
        if twins:
            records = writer.records
        writer.tidy(records)
        tried = done | self._failures.keys()
        return Summary(
            extracted=[records[name] for name in self._done],
            unchanged=[records[source.name] for source in sources if source.name not in tried],
            failures=self._failures,
            seconds=0.0,
            restated=restated,
            withdrawn=sorted(update.withdrawn.difference(self._superseded)),
            undefined=self._undefined,
        )

    def _write(self, queue: Queue[list[Outcome] | None]) -> None:
        writer = self.writer
        for record in self._update.restated:
            writer.replace(record.name, record)
        while True:
            try:
                outcomes = queue.get(timeout=writer.seconds_to_commit())
            except Empty:
                outcomes = []
            for outcome in outcomes or ():
                self._add(outcome)
            if outcomes is None or not writer.seconds_to_commit():
                writer.commit()
            if outcomes is None:
                self.is_written = True
                return

    def _add(self, outcome: Outcome) -> None:
        if isinstance(outcome, Failure):
            self._failures[outcome.name] = outcome.cause
            return
        record, replaces = self._update.moved(outcome.record)
        if replaces != record.name:
            outcome = outcome._replace(record=record)
            self._superseded.append(replaces)
        self._undefined += count_undefined(outcome)
        assert self._pipeline.schema
        self.writer.add(outcome, replaces, self._pipeline.schema.channels)
        self._done.append(record.name)
