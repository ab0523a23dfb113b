"""Share jobs, each a few consecutive sources, among readers: processes, or this thread."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from itertools import islice
from queue import SimpleQueue
from typing import Any, Protocol, TypeVar

import numpy as np

from torchentropy.data.pipeline.batches import SLOT_BYTES
from torchentropy.data.pipeline.reader_process import Producer, ReaderCrashError, ReaderProcess
from torchentropy.data.pipeline.records import Failure
from torchentropy.data.sources.source import Source

JOB_FILES = 256
JOBS_AHEAD = 4
# Less than this is read sooner than processes start and import a format's library.
SMALL_BYTES, SMALL_PACKED_BYTES, SMALL_FILES = 192 << 20, 32 << 20, 200
_PACKED = (".zip", ".gz", ".flac", ".npz", ".parquet", ".pq")
MOST_READERS = 32

Result = TypeVar("Result")
Job = list[Source]
#: Has a reader run a producer, and gives what that yields.
Run = Callable[[Producer], Iterator[Any]]
#: Does a job: it has a reader run a producer, and makes a result for each source of what comes.
Task = Callable[[Job, Run], list[Result]]
#: Makes a reader's shared memory ready for a device, for the length of a `with` statement.
Pin = Callable[[np.ndarray], AbstractContextManager[None]]


class Readers(Protocol):
    """A place where jobs are done: this thread, a pool of processes, or a cluster."""

    def map(self, task: Task[Result], jobs: Iterable[Job]) -> Iterator[Sequence[Result | Failure]]:
        """Yield each job's results in order, one for each source."""


class OwnReader:
    """The calling thread, as the only reader."""

    def __init__(self) -> None:
        self._slot = np.empty(SLOT_BYTES, np.uint8)

    def run(self, producer: Producer) -> Iterator[Any]:
        return producer(lambda: self._slot)

    def map(self, task: Task[Result], jobs: Iterable[Job]) -> Iterator[Sequence[Result | Failure]]:
        return (task(job, self.run) for job in jobs)


class ReaderPool:
    """Reader processes, each driven by a thread that does the rest of its task."""

    def __init__(self, count: int, pin: Pin, stack: ExitStack) -> None:
        self._count, self._idle = count, SimpleQueue[ReaderProcess]()
        readers = []
        for _ in range(count):
            readers.append(ReaderProcess())
            stack.callback(readers[-1].close)
        for reader in readers:  # While the processes start.
            stack.enter_context(pin(reader.memory))
            stack.callback(reader.stop)
            self._idle.put(reader)
        self._threads = ThreadPoolExecutor(count, "torchentropy-reader")
        stack.callback(self._threads.shutdown, wait=False, cancel_futures=True)

    def map(self, task: Task[Result], jobs: Iterable[Job]) -> Iterator[Sequence[Result | Failure]]:
        def attempt(job: Job) -> list[Result]:
            reader = self._idle.get()
            try:
                return task(job, reader.run)
            finally:
                self._idle.put(reader)

        def submit(job: Job) -> Future[Sequence[Result | Failure]]:
            return self._threads.submit(lambda: isolating(attempt, ReaderCrashError, _crashed, job))

        return (future.result() for future in ahead(submit, jobs, lambda: self._count))


@contextmanager
def open_readers(
    sizes: Sequence[int],
    sources: Sequence[Source],
    count: int | None,
    pin: Pin = lambda memory: nullcontext(),
) -> Iterator[Readers]:
    """Start readers for sources of these sizes: `count` processes, or else as many as help."""
    if count is None:
        count = _useful_readers(sizes, sources)
    count = min(count, len(job_lengths(sizes)))
    with ExitStack() as stack:
        yield ReaderPool(count, pin, stack) if count else OwnReader()


def _useful_readers(sizes: Sequence[int], sources: Sequence[Source]) -> int:
    """Choose a process for each core, or none for a small input or a single core."""
    is_packed = any(source.path.suffix.lower() in _PACKED for source in sources[:SMALL_FILES])
    small = SMALL_PACKED_BYTES if is_packed else SMALL_BYTES
    if sum(sizes) < small and len(sizes) < SMALL_FILES:
        return 0
    from joblib import cpu_count  # It knows a container's share, but is slow to import.

    cores = cpu_count()
    return min(cores, MOST_READERS) if cores > 1 else 0


def file_sizes(sources: Iterable[Source]) -> list[int]:
    """Return each file's bytes. A missing file has none, and its reader reports it."""
    sizes = []
    for source in sources:
        try:
            sizes.append(source.path.stat().st_size)
        except OSError:
            sizes.append(0)
    return sizes


def job_lengths(sizes: Iterable[int]) -> list[int]:
    """Count the files of each job, about a batch. Readers have no say, so results never vary."""
    lengths: list[int] = []
    room = 0
    for size in sizes:
        if size > room or not lengths or lengths[-1] == JOB_FILES:
            lengths.append(0)
            room = SLOT_BYTES
        lengths[-1] += 1
        room -= size
    return lengths


def ahead(
    submit: Callable[[Job], Result], jobs: Iterable[Job], workers: Callable[[], int]
) -> Iterator[Result]:
    """Yield what submitting each job gave, keeping only a few for each worker under way."""
    jobs, started = iter(jobs), deque[Result]()
    while True:
        started.extend(map(submit, islice(jobs, max(0, JOBS_AHEAD * workers() - len(started)))))
        if not started:
            return
        yield started.popleft()


def isolating(
    attempt: Callable[[Job], Sequence[Result]],
    crash: type[Exception],
    cause: Callable[[Exception], str],
    job: Job,
) -> Sequence[Result | Failure]:
    """Attempt a job. After a crash, take its sources one at a time, to fail only the culprit."""
    try:
        return attempt(job)
    except crash as error:
        if len(job) == 1:
            return [Failure(job[0].name, cause(error))]
    return [result for source in job for result in isolating(attempt, crash, cause, [source])]


def _crashed(error: Exception) -> str:
    return f"its reader crashed ({error}); it may be damaged, or too large for memory"
