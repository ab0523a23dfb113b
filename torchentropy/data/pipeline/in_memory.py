"""Load the windows of recordings into memory, as the samples under them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from torchentropy.data.pipeline.batches import Batch
from torchentropy.data.pipeline.reader_pool import open_readers
from torchentropy.data.pipeline.records import Failure, Record, labels_of
from torchentropy.data.pipeline.runner import Pipeline, storable
from torchentropy.data.pipeline.schema import Schema
from torchentropy.data.pipeline.windowing import Windowing
from torchentropy.data.quality.marks import marks_type
from torchentropy.data.sources.source import Source


@dataclass(frozen=True, eq=False)
class LoadedRecordings:
    """Recordings at one rate, with their channels in one order.

    Attributes:
        samples: For each record, (channels, time) from its first window to the end of its last,
            with NaN between windows that lie apart. Float32, unless that would damage a window.
        marks: The landmarks and levels of each window of each record, in order.
        failures: The cause, for each source that gave no windows.
        failed_labels: The class of each of those that has one.
    """

    records: list[Record]
    samples: list[np.ndarray]
    marks: np.ndarray
    failures: dict[str, str]
    failed_labels: dict[str, str]
    channels: tuple[str, ...]
    rate: float | None


def load_recordings(
    sources: Sequence[Source], windowing: Windowing, readers: int | None = None
) -> LoadedRecordings:
    """Read the very windows that `extract` computes features of."""
    records, samples, marks, failures = [], [], [], {}
    start = partial(open_readers, sources=sources, count=readers)
    with Pipeline(storable(sources), windowing, start) as pipeline:
        jobs = pipeline.jobs(partial(_SampleRows, windowing.window), _SampleRows.add)
        for outcome in chain.from_iterable(jobs):
            if isinstance(outcome, Failure):
                failures[outcome.name] = outcome.cause
                continue
            rows = outcome.read()
            records.append(outcome.record)
            samples.append(_samples_under(rows["samples"], windowing))
            marks.append(rows["marks"].copy())  # A view would keep the job's batches in memory.
    schema = pipeline.schema or Schema(())
    return LoadedRecordings(
        records=records,
        samples=samples,
        marks=np.concatenate([np.empty(0, marks_type(len(schema.channels))), *marks]),
        failures=failures,
        failed_labels=labels_of(pipeline.sources, failures),
        channels=schema.channels,
        rate=schema.rate,
    )


class _SampleRows:
    """A job's windows, as rows of `samples`, each a view of (channels, window), and `marks`."""

    def __init__(self, window: int) -> None:
        self._window = window
        self._batches: list[tuple[Batch, np.ndarray]] = []

    def add(self, batch: Batch, marks: np.ndarray) -> None:
        self._batches.append((batch._replace(samples=batch.samples.copy()), marks))

    def read(self, first: int, stop: int) -> np.ndarray:
        windows, marks = [], []
        for batch, batch_marks in self._batches:
            part = slice(max(first, 0), max(stop, 0))
            if starts := batch.starts[part].tolist():
                windows += [batch.samples[:, start : start + self._window] for start in starts]
                marks.append(batch_marks[part])
            first, stop = first - len(batch.starts), stop - len(batch.starts)
        rows = np.empty(len(windows), [("samples", object), ("marks", marks[0].dtype)])
        rows["samples"] = np.fromiter(windows, object)
        rows["marks"] = np.concatenate(marks)
        return rows


def _samples_under(windows: np.ndarray, windowing: Windowing) -> np.ndarray:
    """Lay a recording's windows out at their places in time."""
    dtype = np.result_type(*{window.dtype for window in windows})
    samples = np.full((len(windows[0]), windowing.samples(len(windows))), np.nan, dtype)
    # Where windows overlap, unrounded samples go over rounded ones.
    for number in sorted(range(len(windows)), key=lambda number: windows[number].itemsize):
        start = number * windowing.step
        samples[:, start : start + windowing.window] = windows[number]
    return samples
