"""Share chunks of work among as many threads as torch is set to use.

The kernels are serial and release the GIL. numba's own threading layer is not used: it changes
torch's thread count, and does not survive the fork that starts a DataLoader's workers.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from queue import Empty, SimpleQueue

import torch


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child inherits a pool but not its threads."""
    return ThreadPoolExecutor(max(os.cpu_count() or 1, 4), thread_name_prefix="torchentropy")


def share(work: Callable[[Iterator[slice]], None], count: int, step: int) -> None:
    """Call `work` once a thread, with chunks of `range(count)` that no other thread gets."""
    chunks: SimpleQueue[slice] = SimpleQueue()
    for start in range(0, count, step):
        chunks.put(slice(start, start + step))

    def take() -> Iterator[slice]:
        while True:
            try:
                yield chunks.get_nowait()
            except Empty:
                return

    threads = min(torch.get_num_threads(), chunks.qsize())
    helpers = [_pool(os.getpid()).submit(work, take()) for _ in range(threads - 1)]
    try:
        work(take())
    finally:
        # After Ctrl-C or an error, leave the helpers nothing more to start.
        for _ in take():
            pass
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()
