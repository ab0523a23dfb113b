"""Share jobs, each a few consecutive sources, among readers: processes, or threads."""

import dataclasses
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from itertools import groupby, islice
from operator import attrgetter
from queue import SimpleQueue
from typing import Any, Protocol, TypeVar

import numpy as np

from torchentropy.common.instances import with_fields
from torchentropy.data.pipeline.batches import LARGEST_SLOT_BYTES, SLOT_BYTES
from torchentropy.data.pipeline.reader_process import Producer, ReaderCrashError, ReaderProcess
from torchentropy.data.pipeline.records import Failure
from torchentropy.data.sources.source import Source

#: The most files in a job, for each `SLOT_BYTES` of its size.
JOB_FILES = 256
JOBS_AHEAD = 4
# Less than this is read sooner than processes start and import a format's library.
SMALL_BYTES, SMALL_PACKED_BYTES, SMALL_FILES = 192 << 20, 32 << 20, 200
_PACKED = (".zip", ".gz", ".flac", ".npz", ".parquet", ".pq")
# The parser of text lets go of the interpreter's lock, and a process takes half a second to load
# it. So threads read more text sooner, in files large enough that parsing is most of the work.
SMALL_TEXT_BYTES, LONG_TEXT_BYTES = 1 << 30, 512 << 10
# So few threads seldom wait for the lock, so processes never make up for their start.
FEW_CORES = 2
_TEXT = (".csv", ".tsv", ".txt", ".lvm")
MOST_READERS = 32
# No reader starts before the sizes are known, and on a network each takes a round trip.
MOST_MEASURED = 1024

Result = TypeVar("Result")


class Job(list[Source]):
    """Consecutive sources for one reader. They are pickled as tuples, which is far quicker."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _job_of, ([*map(attrgetter(*_SENT_FIELDS), self)],)


_SENT_FIELDS = ["file", *(field.name for field in dataclasses.fields(Source)[1:])]


def _job_of(rows: list[tuple[Any, ...]]) -> Job:
    return Job([with_fields(Source, dict(zip(_SENT_FIELDS, row, strict=True))) for row in rows])


#: Has a reader run a producer, and gives what that yields.
Run = Callable[[Producer], Iterator[Any]]
#: Does a job: it has a reader run a producer, and makes a result for each source of what comes.
Task = Callable[[Job, Run], list[Result]]
#: Makes a reader's shared memory ready for a device, for the length of a `with` statement.
Pin = Callable[[np.ndarray], AbstractContextManager[None]]


class Readers(Protocol):
    """A place where jobs are done: this thread, a pool of threads or processes, or a cluster."""

    #: About how much of the files' bytes makes a job.
    job_bytes: int

    def map(self, task: Task[Result], jobs: Iterable[Job]) -> Iterator[Sequence[Result | Failure]]:
        """Yield each job's results in order, one for each source."""


class OwnReader:
    """The calling thread, as the only reader."""

    def __init__(self, job_bytes: int = SLOT_BYTES) -> None:
        self.job_bytes, self._slot = job_bytes, np.empty(_slot_bytes(job_bytes), np.uint8)

    def run(self, producer: Producer) -> Iterator[Any]:
        return producer(lambda: self._slot)

    def map(self, task: Task[Result], jobs: Iterable[Job]) -> Iterator[Sequence[Result | Failure]]:
        return (task(job, self.run) for job in jobs)


class ReaderPool:
    """Readers that are each driven by a thread, which does the rest of its task."""

    def __init__(self, count: int, job_bytes: int, stack: ExitStack) -> None:
        self._count, self.job_bytes = count, job_bytes
        self._idle = SimpleQueue[ReaderProcess | OwnReader]()
        self._threads = ThreadPoolExecutor(count, "torchentropy-reader")
        self._stack = stack

    def read_in_threads(self) -> None:
        """Let the threads themselves read."""
        for _ in range(self._count):
            self._idle.put(OwnReader(self.job_bytes))
        self._stack.callback(self._threads.shutdown, wait=False, cancel_futures=True)

    def start_processes(self, pin: Pin) -> None:
        """Give each thread a process. Each takes jobs as soon as its own memory is pinned."""
        stack, ending = self._stack, threading.Event()

        def keep(reader: ReaderProcess) -> None:
            try:
                with closing(reader), pin(reader.memory):
                    self._idle.put(reader)
                    ending.wait()
                    reader.stop()
            finally:  # If pinning has failed, a job finds the reader stopped, and waits no more.
                self._idle.put(reader)

        # A thread for each, since pinning and freeing the memory of many readers takes long.
        keepers = stack.enter_context(ThreadPoolExecutor(self._count, "torchentropy-keeper"))
        kept: list[Future[None]] = []
        stack.callback(lambda: [future.result() for future in kept])
        stack.callback(ending.set)
        stack.callback(self._threads.shutdown, wait=False, cancel_futures=True)
        for _ in range(self._count):
            kept.append(keepers.submit(keep, ReaderProcess(_slot_bytes(self.job_bytes))))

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
    most_job_bytes: int = SLOT_BYTES,
) -> Iterator[Readers]:
    """Start readers for sources of these sizes: `count` processes, or else whatever helps most."""
    # Larger jobs would leave some readers without any.
    slots_each = max(1, sum(sizes) // (MOST_READERS * SLOT_BYTES))
    job_bytes = min(most_job_bytes, slots_each * SLOT_BYTES)
    in_threads = count is None and _suits_threads(sizes, sources)
    if in_threads:
        count = _cores()
    elif count is None:
        count = _useful_readers(sizes, sources)
    count = min(count or 0, len(job_lengths(sizes, job_bytes)))
    if not count:
        yield OwnReader(job_bytes)
        return
    with ExitStack() as stack:
        pool = ReaderPool(count, job_bytes, stack)
        if in_threads:
            pool.read_in_threads()
        else:
            pool.start_processes(pin)
        yield pool


def _slot_bytes(job_bytes: int) -> int:
    return min(job_bytes, LARGEST_SLOT_BYTES)


def _suits_threads(sizes: Sequence[int], sources: Sequence[Source]) -> bool:
    """Tell whether the input is several jobs of long text files, too few for processes."""
    if sum(sizes) < max(2 * SLOT_BYTES, len(sizes) * LONG_TEXT_BYTES):
        return False
    is_text = all(source.file.lower().endswith(_TEXT) for source in sources)
    return is_text and (sum(sizes) < SMALL_TEXT_BYTES or _cores() <= FEW_CORES)


def _useful_readers(sizes: Sequence[int], sources: Sequence[Source]) -> int:
    """Choose a process for each core, or none for a small input or a single core."""
    is_packed = any(source.path.suffix.lower() in _PACKED for source in sources[:SMALL_FILES])
    small = SMALL_PACKED_BYTES if is_packed else SMALL_BYTES
    if sum(sizes) < small and len(sizes) < SMALL_FILES:
        return 0
    return _cores()


def _cores() -> int:
    """Count the cores that can each have a reader. A single core does best with none."""
    from joblib import cpu_count  # It knows a container's share, but is slow to import.

    cores = cpu_count()
    return min(cores, MOST_READERS) if cores > 1 else 0


def file_size(source: Source) -> int:
    """Return a file's bytes. A missing file has none, and its reader reports it."""
    try:
        return os.path.getsize(source.file)  # noqa: PTH202
    except OSError:
        return 0


def likely_sizes(sources: Sequence[Source]) -> list[int]:
    """Return each file's bytes. Of very many, a few are measured and stand for their neighbours."""
    step = len(sources) // MOST_MEASURED + 1
    sizes: list[int] = []
    # Each folder apart, or a few huge recordings could pass for small ones, and make one job.
    for _, in_folder in groupby(sources, lambda source: source.file.rpartition(os.sep)[0]):
        files = list(in_folder)
        for number, first in enumerate(range(0, len(files), step)):
            neighbours = files[first : first + step]
            # Not always the first of them, which a pattern in the files could match.
            sizes += [file_size(neighbours[number % len(neighbours)])] * len(neighbours)
    return sizes


def job_lengths(sizes: Iterable[int], job_bytes: int) -> list[int]:
    """Count the files of each job. The number of readers has no say, so results never vary."""
    lengths: list[int] = []
    room, most_files = 0, JOB_FILES * max(1, job_bytes // SLOT_BYTES)
    for size in sizes:
        if size > room or not lengths or lengths[-1] == most_files:
            lengths.append(0)
            room = job_bytes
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
    return [result for source in job for result in isolating(attempt, crash, cause, Job([source]))]


def _crashed(error: Exception) -> str:
    return f"its reader crashed ({error}); it may be damaged, or too large for memory"
