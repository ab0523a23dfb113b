"""Where jobs run: in this process, in one process a device, or on a Dask cluster."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, ProcessPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import Any

import torch

from torchentropy.archive.job import Outcome, run_job
from torchentropy.archive.records import Failure
from torchentropy.archive.settings import Settings
from torchentropy.data import Source

JOB_BYTES = 256 << 20
JOB_FILES = 256
JOBS_PER_WORKER = 4
CONNECT_SECONDS = 10

Device = str | torch.device | None
_process_device = "cpu"


def resolve_devices(device: Device) -> list[str]:
    """The devices that `device` names: "cuda" is every GPU, and None is that or else the CPU."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if device is None or device == "auto":
        return gpus or ["cpu"]
    devices = []
    for name in str(device).lower().replace(" ", "").split(","):
        if name == "cuda" and gpus:
            devices += gpus
        elif name in ("cpu", *gpus) or (name == "mps" and torch.backends.mps.is_available()):
            devices.append(name)
        else:
            choices = ", ".join(["cpu", *gpus])
            raise ValueError(f"there is no device {name!r} here; --device takes {choices}")
    return devices


def run_in_processes(
    sources: Sequence[Source], settings: Settings, devices: Sequence[str]
) -> Generator[Outcome, None, None]:
    """Yield the outcome of each source, in order, from one process a device."""
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork.
    unclaimed = context.SimpleQueue()
    for device in devices:
        unclaimed.put(device)
    threads = max(1, torch.get_num_threads() // len(devices))
    pool = ProcessPoolExecutor(len(devices), context, _start_process, (unclaimed, threads))
    try:
        jobs = _split(sources, len(devices))
        started = _start(
            jobs, lambda job: pool.submit(_process_job, job, settings), devices.__len__
        )
        for _, future in started:
            yield from future.result()
    except BrokenExecutor as error:
        raise OSError("a worker process died, perhaps out of memory; run this again") from error
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def run_on_cluster(
    sources: Sequence[Source], settings: Settings, device: Device, scheduler: str
) -> Generator[Outcome, None, None]:
    """Yield the outcome of each source, in order, from the workers of a Dask scheduler.

    Workers only read. Features come back here to be stored, so a job may safely run twice.
    """
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise ValueError("--scheduler needs Dask: install torchentropy's `dask` extra") from error

    def submit(job: Sequence[Source]) -> Any:
        return client.submit(_cluster_job, job, settings, device, pure=False)

    def workers() -> int:
        return max(1, sum(client.nthreads().values()))

    def collect(job: Sequence[Source], future: Any) -> Iterator[Outcome]:
        try:
            yield from future.result()
        except KilledWorker:  # Dask has tried several workers. Find the file that kills them.
            if len(job) == 1:
                yield Failure(job[0].name, "every worker that tried it died")
            else:
                for source in job:
                    yield from collect([source], submit([source]))
        except CancelledError as error:
            raise OSError(f"the scheduler at {scheduler} is gone; run this again") from error

    with Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False) as client:
        for job, future in _start(_split(sources, workers()), submit, workers):
            yield from collect(job, future)


def _split(sources: Sequence[Source], workers: int) -> Iterator[list[Source]]:
    """Consecutive sources in jobs large enough to be worth sending, and enough to go round."""
    most = max(1, min(JOB_FILES, len(sources) // (JOBS_PER_WORKER * workers)))
    job: list[Source] = []
    size = 0
    for source in sources:
        job.append(source)
        with suppress(OSError):  # The job reports a missing file.
            size += source.path.stat().st_size
        if len(job) == most or size >= JOB_BYTES:
            yield job
            job, size = [], 0
    if job:
        yield job


def _start(
    jobs: Iterator[list[Source]], submit: Callable[[list[Source]], Any], workers: Callable[[], int]
) -> Iterator[tuple[list[Source], Any]]:
    """Yield each job with its future, keeping only a few for each worker under way."""
    started: deque[tuple[list[Source], Any]] = deque()
    while True:
        room = max(0, JOBS_PER_WORKER * workers() - len(started))
        started.extend((job, submit(job)) for job in islice(jobs, room))
        if not started:
            return
        yield started.popleft()


def _start_process(unclaimed: Any, threads: int) -> None:
    global _process_device
    _process_device = unclaimed.get()
    torch.set_num_threads(threads)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a worker without a traceback.
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """Do not outlive a killed parent, holding a GPU."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _process_job(sources: Sequence[Source], settings: Settings) -> list[Outcome]:
    return list(run_job(sources, settings, _process_device))


def _cluster_job(sources: Sequence[Source], settings: Settings, device: Device) -> list[Outcome]:
    return list(run_job(sources, settings, resolve_devices(device)[0]))
