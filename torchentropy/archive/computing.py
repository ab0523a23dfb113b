"""Compute the features of sources: on this machine's devices, or on a cluster."""

import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from torchentropy import backends
from torchentropy.archive.rows import Spool
from torchentropy.archive.settings import Settings, check_unedited
from torchentropy.archive.variants import VariantFeeder
from torchentropy.backends.devices import Device, resolve_devices
from torchentropy.backends.feeding import Feeder
from torchentropy.common.options import ResourceOptions
from torchentropy.data import Source
from torchentropy.data.pipeline.batches import GPU_JOB_BYTES, SLOT_BYTES, Batch
from torchentropy.data.pipeline.cluster import open_cluster
from torchentropy.data.pipeline.reader_pool import Readers, open_readers
from torchentropy.data.pipeline.records import Failure, RecordRows
from torchentropy.data.pipeline.runner import Pipeline
from torchentropy.data.pipeline.schema import Schema
from torchentropy.features.repeating import for_batches

# How often the progress bar is drawn where it goes to a log.
LOG_SECONDS = 30

Outcome = RecordRows | Failure
#: Yields the outcomes of the sources in order, a few at a time. Many rows wait in the given folder.
Compute = Callable[[Path | None], Iterator[list[Outcome]]]


@dataclass(frozen=True)
class Resources(ResourceOptions):
    """Resource options whose device and back end are known to exist."""

    def __post_init__(self) -> None:
        super().__post_init__()
        backends.check_name(self.backend or "auto")
        if not self.scheduler:
            resolve_devices(self.device)

    def check(self, settings: Settings) -> None:
        """Refuse, before anything is written, a window or a back end that cannot be used."""
        settings.module(np.empty((0, 1, settings.window)))
        if not self.scheduler and settings.module.backend != "auto":
            settings.module.backends(resolve_devices(self.device)[0])


@contextmanager
def open_pipeline(
    sources: Sequence[Source],
    settings: Settings,
    resources: Resources,
    schema: Schema | None = None,
    stored_labels: Collection[str | None] = (),
    variants: VariantFeeder | None = None,
) -> Iterator[tuple[Pipeline, Compute]]:
    """Start readers for `sources`, which must fit `schema` or else one another.

    The features are those of `variants`, on this machine, or else those of `settings`.

    Raises:
        MismatchError: They differ in rate or channels, and those that differ are not few.
    """
    resources.check(settings)
    check_unedited(settings)
    start: Callable[[list[int]], AbstractContextManager[Readers]]
    if resources.scheduler:
        sources = [replace(source, path=source.path.absolute()) for source in sources]
        start = partial(open_cluster, address=resources.scheduler)
    else:
        feeder = variants or Feeder(for_batches(settings.module), resolve_devices(resources.device))
        start = partial(
            open_readers,
            sources=sources,
            count=resources.readers,
            pin=feeder.pinned,
            most_job_bytes=GPU_JOB_BYTES if feeder.has_gpu else SLOT_BYTES,
        )

    def compute(spool_folder: Path | None) -> Iterator[list[Outcome]]:
        bar = stack.enter_context(_Progress(len(sources), resources.progress))
        if resources.scheduler:
            jobs = pipeline.jobs(Spool, partial(_add_on_worker, settings, resources.device))
        else:
            add = partial(_add, feeder, settings.window, bar.add_windows)
            with_places = variants is not None and variants.has_noise
            new_spool = partial(Spool, spool_folder, pipeline.readers.job_bytes)
            jobs = pipeline.jobs(new_spool, add, with_places)
        for outcomes in jobs:
            yield outcomes
            bar.update(len(outcomes))

    with ExitStack() as stack:
        pipeline = Pipeline(sources, settings.windowing, start, schema, stored_labels)
        stack.enter_context(pipeline)
        if not resources.scheduler:
            stack.callback(feeder.stop)  # After Ctrl-C, the readers' threads may be in a kernel.
        yield pipeline, compute


def _add(
    feeder: Feeder | VariantFeeder,
    window: int,
    report: Callable[[int], None],
    spool: Spool,
    batch: Batch,
    marks: np.ndarray,
) -> None:
    """Compute a batch's features, and append its rows to the spool."""
    if isinstance(feeder, VariantFeeder):
        values = feeder(batch, window)
    else:
        values = feeder(batch.samples, batch.starts, window)
    spool.add(values, marks)
    report(len(batch.starts))


def _add_on_worker(
    settings: Settings, device: Device, spool: Spool, batch: Batch, marks: np.ndarray
) -> None:
    feeder = Feeder(settings.module, resolve_devices(device)[:1])
    _add(feeder, settings.window, lambda count: None, spool, batch, marks)


class _Progress(tqdm):
    """A bar of files, with a count of windows that moves while a long file is read."""

    def __init__(self, files: int, shown: bool) -> None:
        pace = {} if sys.stderr.isatty() else {"delay": LOG_SECONDS, "mininterval": LOG_SECONDS}
        super().__init__(
            total=files, unit="file", miniters=0, leave=False, disable=not shown, **pace
        )
        self._windows = 0

    def add_windows(self, count: int) -> None:
        if not self.disable:
            with self.get_lock():
                self._windows += count
                self.set_postfix_str(f"{self._windows:,} windows", refresh=False)
                self.update(0)
