"""Run the jobs of an archive, into memory or into a store."""

import io
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import IO

import numpy as np
from tqdm import tqdm

from torchentropy.archive.job import Outcome, run_job
from torchentropy.archive.layout import Layout, probe
from torchentropy.archive.records import Extracted, Failure, FeatureTable, describe_rows
from torchentropy.archive.settings import Settings
from torchentropy.archive.workers import Device, resolve_devices, run_in_processes, run_on_cluster
from torchentropy.data import Source
from torchentropy.features import Extractor


def compute_features(
    sources: Iterable[Source], settings: Settings, device: Device = "cpu", progress: bool = False
) -> FeatureTable:
    """The features of `sources`, in memory.

    A recording that cannot be read, or is too short, goes into `failures`. Recordings that differ
    in rate or channels raise `ValueError`. `device` is as for `extract`.
    """
    sources = list(sources)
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
    bar = tqdm(total=len(sources), unit="file", miniters=0, leave=False, disable=not progress)
    with closing(outcomes), bar:
        for outcome in outcomes:
            yield outcome
            bar.update()
