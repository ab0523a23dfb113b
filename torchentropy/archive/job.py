"""The one job that every runner runs: recordings in, features out."""

import io
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import groupby
from typing import IO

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
            arrays = [event for event in batch if isinstance(event, np.ndarray)]
            features = _features(extractor, arrays, device)
            for event in batch:
                if isinstance(event, np.ndarray):
                    values.write(next(features).tobytes())
                    continue
                yield Extracted(event, values) if isinstance(event, Record) else event
                values = spool()
            on_windows(sum(map(len, arrays)))


def _events(sources: Iterable[Source], settings: Settings, limit: int) -> Iterator[Event]:
    for source in sources:
        try:
            yield from read_windows(source, settings, limit)
        except Exception as error:  # Parsers raise all kinds on a damaged file; the rest go on.
            cause = str(error) if isinstance(error, ValueError | OSError) else repr(error)
            cause = cause.removeprefix(f"{source.path}: ")
            yield Failure(source.name, " ".join(cause.splitlines()))


def _batches(events: Iterable[Event], limit: int) -> Iterator[list[Event]]:
    """Group events, so that many small recordings share one call of the kernels."""
    batch: list[Event] = []
    samples = 0
    for event in events:
        batch.append(event)
        samples += event.size if isinstance(event, np.ndarray) else limit // BATCH_RECORDINGS
        if samples >= limit:
            yield batch
            batch, samples = [], 0
    if batch:
        yield batch


def _read_ahead(batches: Iterator[list[Event]]) -> Generator[list[Event], None, None]:
    def read() -> list[Event]:
        return next(batches, [])

    reader = ThreadPoolExecutor(1, "torchentropy-reader")
    try:
        ahead = deque(reader.submit(read) for _ in range(BATCHES_AHEAD))
        while batch := ahead.popleft().result():
            ahead.append(reader.submit(read))
            yield batch
    finally:
        reader.shutdown(wait=False, cancel_futures=True)


def _features(extractor: Extractor, arrays: list[np.ndarray], device: str) -> Iterator[np.ndarray]:
    """The float32 features of each array of windows."""
    for _, alike in groupby(arrays, key=lambda windows: (windows.shape[1], windows.dtype)):
        group = list(alike)
        joined = group[0] if len(group) == 1 else np.concatenate(group)
        features = extractor.stream(joined, device).to(torch.float32).numpy()
        first = 0
        for windows in group:
            yield features[first : first + len(windows)]
            first += len(windows)
