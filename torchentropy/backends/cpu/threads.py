"""Share chunks of work among as many threads as torch is set to use.

The kernels are serial and release the GIL. numba's own threading layer is not used: it changes
torch's thread count, and does not survive the fork that starts a DataLoader's workers.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import cache
from queue import Empty, SimpleQueue

import numpy as np
import torch
from numpy.typing import NDArray

from torchentropy.methods.stopping import check_stop

_POLL_SECONDS = 0.05


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child inherits a pool but not its threads."""
    return ThreadPoolExecutor(max(os.cpu_count() or 1, 4), thread_name_prefix="torchentropy")


def new_halt() -> NDArray:
    """A flag at which kernels look in their long loops. Once it is set, they return rubbish."""
    return np.zeros(1, np.uint8)


def share(
    work: Callable[[Iterator[slice]], None],
    count: int,
    least: int,
    most: int,
    halt: NDArray | None = None,
) -> None:
    """Call `work` once a thread, with chunks of `range(count)` that no other thread gets.

    Chunks shrink from `most` to `least` as the work runs out, so that the threads end together.
    Where one chunk may take long, give the kernels' `halt` flag, for `supervise`.
    """
    threads = torch.get_num_threads()
    chunks: SimpleQueue[slice] = SimpleQueue()
    start = 0
    while start < count:
        size = most if threads == 1 else min(most, (count - start) // (2 * threads))
        size = max(1, least, size)
        chunks.put(slice(start, start + size))
        start += size
    ended = new_halt() if halt is None else halt

    def take() -> Iterator[slice]:
        while not ended[0]:
            check_stop()
            try:
                yield chunks.get_nowait()
            except Empty:
                return

    threads = min(threads, chunks.qsize())
    if halt is not None:
        supervise([lambda: work(take())] * threads, halt)
        return
    helpers = [_pool(os.getpid()).submit(work, take()) for _ in range(threads - 1)]
    try:
        work(take())
    finally:
        ended[0] = True
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()


def supervise(tasks: Sequence[Callable[[], object]], halt: NDArray) -> None:
    """Run the tasks on other threads, so that this one can answer Ctrl-C or a request to stop."""
    running = {_pool(os.getpid()).submit(task) for task in tasks}
    try:
        while running:
            check_stop()
            done, running = wait(running, _POLL_SECONDS, FIRST_EXCEPTION)
            for task in done:
                task.result()
    except BaseException:
        halt[0] = True
        wait([task for task in running if not task.cancel()])
        raise
