"""Do jobs on the workers of a Dask scheduler. They only read, so a job may safely run twice."""

import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import xxhash

from torchentropy.common.option_names import naming_flags, option, uses_flags
from torchentropy.data.pipeline.batches import SLOT_BYTES
from torchentropy.data.pipeline.reader_pool import Job, OwnReader, Result, Task, ahead, isolating
from torchentropy.data.pipeline.records import Failure, pickled_with_json

CONNECT_SECONDS = 10


@cache
def release() -> str:
    """Hash this package's code, which a version number would not tell apart in a checkout."""
    digest = xxhash.xxh3_64()
    for path in sorted(Path(__file__).parents[2].rglob("*")):
        if path.suffix in (".py", ".cu", ".cuh"):
            digest.update(path.read_text(encoding="utf-8").encode())
    return digest.hexdigest()


class Cluster:
    """Readers that are Dask's workers."""

    job_bytes = SLOT_BYTES

    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        self._call = _guarded_call(release())

    def check(self) -> None:
        """Refuse a cluster with a worker that cannot run our jobs."""
        for worker, error in self._client.run(self._call, None, on_error="return").items():
            if error is not None:
                raise ValueError(f"{worker}: {error}")

    def map(self, task: Task[Result], jobs: Iterable[Job]) -> Iterator[Sequence[Result | Failure]]:
        """Yield each job's results in order, and fail a source on which workers keep dying."""
        import cloudpickle
        from distributed import KilledWorker

        under_way: deque[Any] = deque()

        def submit(job: Job) -> Any:
            work = cloudpickle.dumps(partial(_do_job, task, job, uses_flags()))
            return self._client.submit(self._call, work, pure=False)

        def start(job: Job) -> Job:
            under_way.append(submit(job))
            return job

        def attempt_alone(job: Job) -> list[Result]:
            for future in under_way:
                future.exception()  # Waits for its end.
            return pickle.loads(submit(job).result())

        def workers() -> int:
            return max(1, sum(self._client.nthreads().values()))

        try:
            for job in ahead(start, jobs, workers):
                try:
                    results = pickle.loads(under_way.popleft().result())
                except KilledWorker:  # Dask also says this of a job that only waited on them.
                    results = []
                    for source in job:
                        results += isolating(attempt_alone, KilledWorker, _killed, Job([source]))
                yield results
        except CancelledError as error:
            raise OSError(f"the scheduler at {self._address} is gone; run this again") from error


def _killed(_: Exception) -> str:
    return "every worker that tried it died"


@contextmanager
def open_cluster(sizes: Sequence[int], address: str) -> Iterator[Cluster]:
    """Connect to a scheduler, and check its workers."""
    try:
        from distributed import Client
    except ImportError as error:
        raise ValueError(
            f"{option('scheduler')} needs Dask: install torchentropy's `dask` extra"
        ) from error
    with Client(address, timeout=CONNECT_SECONDS, set_as_default=False) as client:
        cluster = Cluster(client, address)
        cluster.check()
        yield cluster


def _guarded_call(expected: str) -> Callable[[bytes | None], bytes | None]:
    """Make a function that travels by value: a worker that cannot unpickle a task shuts down."""

    def call(work: bytes | None) -> bytes | None:
        try:
            from torchentropy.data.pipeline.cluster import release

            problem = release() != expected and "has another release of torchentropy"
        except Exception as error:
            problem = f"cannot import this release of torchentropy ({error})"
        if problem:
            raise ValueError(f"a Dask worker {problem}; install the same one on every worker")
        return work and pickle.loads(work)()

    return call


def _do_job(task: Task[Result], job: Job, as_flags: bool) -> bytes:
    with naming_flags(as_flags):
        return pickled_with_json(task(job, OwnReader().run))
