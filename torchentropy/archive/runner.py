"""Run the jobs of an archive, into memory or into a store."""

import errno
import io
import sys
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import numpy as np
from tqdm import tqdm

from torchentropy.archive.job import Outcome, run_job
from torchentropy.archive.layout import Layout, MismatchError, probe
from torchentropy.archive.plan import plan_run
from torchentropy.archive.records import Extracted, Failure, FeatureTable, Record, describe_rows
from torchentropy.archive.settings import Settings
from torchentropy.archive.store import is_store
from torchentropy.archive.workers import Device, resolve_devices, run_in_processes, run_on_cluster
from torchentropy.archive.writer import StoreWriter, check_destination, open_writer
from torchentropy.data import Source
from torchentropy.features import Extractor

# How often the progress bar is drawn where it goes to a log.
LOG_SECONDS = 30


@dataclass(frozen=True)
class Summary:
    """What one run of `extract` did.

    Attributes:
        extracted: The recordings that this run added or did again.
        unchanged: The recordings of the input that the store already had.
        failures: The cause, for each source that gave no rows.
        seconds: How long the run took.
    """

    extracted: list[Record]
    unchanged: list[Record]
    failures: dict[str, str]
    seconds: float


def extract(
    sources: Iterable[Source],
    out: str | Path,
    settings: Settings,
    device: Device = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Summary:
    """Write the features of `sources` to the store `out`, doing only new or changed files.

    Args:
        sources: From `torchentropy.data.find_sources`.
        out: A store with the same settings, or a new or empty folder.
        settings: How recordings become features.
        device: "cpu", "cuda:1", "cuda" for every GPU, or a list such as "cuda:0,cuda:2". None is
            "cuda" if there is a GPU, else "cpu". Several devices get one process each, so a script
            needs the usual `if __name__ == "__main__"` guard.
        scheduler: The address of a Dask scheduler whose workers can read the same paths.
        progress: Show a progress bar on stderr.

    Raises:
        ValueError: For different settings, rates or channels, or a folder that is not a store.
        OSError: If another process is writing to the store, or its disk is full.
    """
    began = time.perf_counter()
    out = Path(out)
    sources = _storable(sources)
    check_destination(out)
    if not scheduler:
        resolve_devices(device)
    Extractor.from_config(settings.extractor)(np.empty((0, 1, settings.window)))  # Long enough?
    if new := not is_store(out):
        probe(sources, settings, Layout(settings))  # A refusal here leaves no folder behind.
    try:
        with open_writer(out, settings) as store:
            done, failures = _update(store, sources, not new, device, scheduler, progress)
            stored = store.records
    except MismatchError as error:
        raise MismatchError(f"{error}, and give a new --out") from None
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise OSError(
            f"no space is left on the disk of {out}; the store is intact, so free some space and "
            "run this again to resume"
        ) from error
    records = [stored[source.name] for source in sources if source.name in stored]
    return Summary(
        extracted=[record for record in records if record.name in done],
        unchanged=[record for record in records if record.name not in done],
        failures=failures,
        seconds=time.perf_counter() - began,
    )


def _update(
    store: StoreWriter,
    sources: Sequence[Source],
    unprobed: bool,
    device: Device,
    scheduler: str | None,
    progress: bool,
) -> tuple[set[str], dict[str, str]]:
    """Bring the store up to date. Returns the names that were extracted, and the failures."""
    settings = store.settings
    plan = plan_run(sources, store.records)
    if unprobed:
        probe(plan.todo, settings, store.layout(without=plan.stale))
    layout = store.layout(without=plan.stale)
    store.drop(plan.stale)
    names = [source.name for source in sources]
    store.note_run(names)
    done, failures = set(), {}
    outcomes = _outcomes(
        plan.todo, settings, device, progress, scheduler, store.spool, store.flush_if_due
    )
    try:
        with closing(outcomes):
            for outcome in outcomes:
                if isinstance(outcome, Failure):
                    failures[outcome.name] = outcome.cause
                    continue
                layout.admit(outcome.record.name, outcome.record)
                store.add(outcome, layout.channels, plan.moved_from(outcome.record))
                done.add(outcome.record.name)
    except MismatchError:
        store.discard()  # The user will want them resampled, or with other channels.
        raise
    finally:
        store.flush()
    store.note_run(names, failures)
    layout.warn_of_names()
    return done, failures


def compute_features(
    sources: Iterable[Source], settings: Settings, device: Device = "cpu", progress: bool = False
) -> FeatureTable:
    """The features of `sources`, in memory.

    A recording that cannot be read, or is too short, goes into `failures`. Recordings that differ
    in rate or channels raise `ValueError`. `device` is as for `extract`.
    """
    sources = _storable(sources)
    probe(sources, settings, Layout(settings))
    layout = Layout(settings)
    done: list[Extracted] = []
    failures = {}
    with closing(_outcomes(sources, settings, device, progress)) as outcomes:
        for outcome in outcomes:
            if isinstance(outcome, Failure):
                failures[outcome.name] = outcome.cause
            else:
                layout.admit(outcome.record.name, outcome.record)
                done.append(outcome)
    layout.warn_of_names()
    extractor = Extractor.from_config(settings.extractor)
    names = list(extractor.feature_names(layout.channels)) if done else []
    values = [item.read(0, item.record.windows, len(names)) for item in done]
    rows, flags = describe_rows([item.record for item in done], settings.step)
    return FeatureTable(
        rows=rows,
        values=np.concatenate([np.empty((0, len(names)), np.float32), *values]),
        flags=flags,
        feature_names=names,
        channels=layout.channels,
        rate=layout.rate,
        settings=settings,
        recordings={item.record.name: item.record for item in done},
        failures=failures,
    )


def _storable(sources: Iterable[Source]) -> list[Source]:
    """Sources with distinct names, and with escapes for any bytes of a path that are not text."""

    def escaped(text: str) -> str:
        return text.encode(errors="backslashreplace").decode()

    listed = [
        source
        if f"{source.name}{source.label}".isascii()
        else replace(
            source, name=escaped(source.name), label=source.label and escaped(source.label)
        )
        for source in sources
    ]
    if len({source.name for source in listed}) < len(listed):
        raise ValueError("two sources have the same name; give each its own")
    return listed


def _outcomes(
    sources: Sequence[Source],
    settings: Settings,
    device: Device,
    progress: bool,
    scheduler: str | None = None,
    spool: Callable[[], IO[bytes]] = io.BytesIO,
    on_batch: Callable[[], None] = lambda: None,
) -> Generator[Outcome, None, None]:
    """The outcome of each source, in order, wherever it is computed."""
    windows = 0

    def on_windows(count: int) -> None:
        nonlocal windows
        windows += count
        bar.set_postfix_str(f"{windows:,} windows", refresh=False)
        bar.update(0)
        on_batch()

    if scheduler:
        anywhere = [replace(source, path=source.path.absolute()) for source in sources]
        outcomes = run_on_cluster(anywhere, settings, device, scheduler)
    elif len(devices := resolve_devices(device)) > 1 and len(sources) > 1:
        outcomes = run_in_processes(sources, settings, devices)
    else:
        outcomes = run_job(sources, settings, devices[0], spool, on_windows)
    pace = {} if sys.stderr.isatty() else {"delay": LOG_SECONDS, "mininterval": LOG_SECONDS}
    bar = tqdm(
        total=len(sources), unit="file", miniters=0, leave=False, disable=not progress, **pace
    )
    with closing(outcomes), bar:
        for outcome in outcomes:
            yield outcome
            bar.update()
