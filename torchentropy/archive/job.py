"""The one job that every runner runs: recordings in, features out."""

import io
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import groupby
from typing import IO, NamedTuple

import numpy as np
import torch

from torchentropy.archive.reading import read_windows
from torchentropy.archive.records import Extracted, Failure, Record
from torchentropy.archive.settings import Settings
from torchentropy.data import Source
from torchentropy.features import Extractor

THREAD_BATCH_SAMPLES = 1 << 21
MOST_BATCH_SAMPLES = 1 << 24
BATCH_RECORDINGS = 256
BATCHES_AHEAD = 2

Outcome = Extracted | Failure
# A recording is read as arrays of windows, closed by its record or by the cause of its failure.
Event = np.ndarray | Record | Failure


class _Batch(NamedTuple):
    """Events with a count in place of each array, and those arrays joined where they are alike."""

    events: list[int | Record | Failure]
    windows: list[np.ndarray]


def run_job(
    sources: Iterable[Source],
    settings: Settings,
    device: str,
    spool: Callable[[], IO[bytes]] = io.BytesIO,
    on_windows: Callable[[int], None] = lambda count: None,
) -> Generator[Outcome, None, None]:
    """Yield the outcome of each source, in order, while a second thread reads ahead.

    `spool` opens the file that collects one recording's features.
    """
    extractor = Extractor.from_config(settings.extractor)
    limit = MOST_BATCH_SAMPLES
    if device == "cpu":
        limit = min(limit, THREAD_BATCH_SAMPLES * torch.get_num_threads())
    values = spool()
    with closing(_read_ahead(_batches(_events(sources, settings, limit), limit))) as batches:
        for batch in batches:
            parts = (extractor.stream(windows, device) for windows in batch.windows)
            features = (part.to(torch.float32).numpy() for part in parts)
            rows = np.empty(0)
            for event in batch.events:
                if isinstance(event, int):
                    rows = rows if len(rows) else next(features)
                    values.write(rows[:event].tobytes())
                    rows = rows[event:]
                    continue
                yield Extracted(event, values) if isinstance(event, Record) else event
                values = spool()
            on_windows(sum(map(len, batch.windows)))


def _events(sources: Iterable[Source], settings: Settings, limit: int) -> Iterator[Event]:
    for source in sources:
        try:
            yield from read_windows(source, settings, limit)
        except Exception as error:  # Parsers raise all kinds on a damaged file; the rest go on.
            cause = str(error) if isinstance(error, ValueError | OSError) else repr(error)
            cause = cause.removeprefix(f"{source.path}: ")
            yield Failure(source.name, " ".join(cause.splitlines()))


def _batches(events: Iterable[Event], limit: int) -> Iterator[_Batch]:
    """Group events, so that many small recordings share one call of the kernels."""
    batch: list[Event] = []
    samples = 0
    for event in events:
        batch.append(event)
        samples += event.size if isinstance(event, np.ndarray) else limit // BATCH_RECORDINGS
        if samples >= limit:
            yield _join(batch)
            batch, samples = [], 0
    if batch:
        yield _join(batch)


def _join(events: list[Event]) -> _Batch:
    arrays = (event for event in events if isinstance(event, np.ndarray))
    joined = []
    for (channels, dtype), alike in groupby(arrays, key=lambda x: (x.shape[1], x.dtype)):
        group = list(alike)
        if len(group) == 1:
            joined.append(group[0])
        else:
            shape = sum(map(len, group)), channels, group[0].shape[2]
            joined.append(np.concatenate(group, out=np.empty(shape, dtype)))
    return _Batch([len(e) if isinstance(e, np.ndarray) else e for e in events], joined)


def _read_ahead(batches: Iterator[_Batch]) -> Generator[_Batch, None, None]:
    def read() -> _Batch | None:
        return next(batches, None)

    reader = ThreadPoolExecutor(1, "torchentropy-reader")
    try:
        ahead = deque(reader.submit(read) for _ in range(BATCHES_AHEAD))
        while batch := ahead.popleft().result():
            ahead.append(reader.submit(read))
            yield batch
    finally:
        reader.shutdown(wait=False, cancel_futures=True)
