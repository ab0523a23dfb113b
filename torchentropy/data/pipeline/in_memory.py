"""Load the windows of recordings into memory, as the samples under them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from torchentropy.data.pipeline.batches import Batch
from torchentropy.data.pipeline.reader_pool import open_readers
from torchentropy.data.pipeline.records import Failure, Record, labels_of
from torchentropy.data.pipeline.runner import Pipeline, Taken, storable
from torchentropy.data.pipeline.windowing import Windowing
from torchentropy.data.quality.marks import marks_type
from torchentropy.data.sources.source import Source


@dataclass(frozen=True, eq=False)
class Loaded:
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
) -> Loaded:
    """Read the very windows that `extract` computes features of."""
    records, samples, marks, failures = [], [], [], {}
    start = partial(open_readers, sources=sources, count=readers)
    with Pipeline(storable(sources), windowing, start) as pipeline:
        for outcomes in pipeline.jobs(list[_Kept], _keep):
            for outcome in outcomes:
                if isinstance(outcome, Failure):
                    failures[outcome.name] = outcome.cause
                else:
                    records.append(outcome.record)
                    samples.append(_samples(outcome, windowing))
                    marks += [batch.marks[part] for batch, part in _parts(outcome)]
    schema = pipeline.schema
    channels, rate = (schema.channels, schema.rate) if schema else ((), None)
    joined = np.concatenate([np.empty(0, marks_type(len(channels))), *marks])
    return Loaded(
        records, samples, joined, failures, labels_of(pipeline.sources, failures), channels, rate
    )


class _Kept(NamedTuple):
    samples: np.ndarray
    starts: np.ndarray
    marks: np.ndarray


def _keep(batches: list[_Kept], batch: Batch, marks: np.ndarray) -> None:
    batches.append(_Kept(batch.samples.copy(), batch.starts, marks))


def _parts(taken: Taken[list[_Kept]]) -> list[tuple[_Kept, slice]]:
    """The batches that hold a recording's windows, and which of their windows those are."""
    parts, first = [], taken.first
    for batch in taken.sink:
        part = slice(max(first, 0), min(first + taken.record.windows, len(batch.starts)))
        if part.start < part.stop:
            parts.append((batch, part))
        first -= len(batch.starts)
    return parts


def _samples(taken: Taken[list[_Kept]], windowing: Windowing) -> np.ndarray:
    parts, record = _parts(taken), taken.record
    dtype = np.result_type(*{batch.samples.dtype for batch, _ in parts})
    samples = np.full((len(record.channels), windowing.samples(record.windows)), np.nan, dtype)
    pieces = [
        batch.samples[:, start : start + windowing.window]
        for batch, part in parts
        for start in batch.starts[part].tolist()
    ]
    # Where windows overlap, unrounded samples go over rounded ones.
    for number in sorted(range(len(pieces)), key=lambda number: pieces[number].itemsize):
        samples[:, number * windowing.step :][:, : windowing.window] = pieces[number]
    return samples
