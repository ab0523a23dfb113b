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


def share(work: Callable[[Iterator[slice]], None], count: int, least: int, most: int) -> None:
    """Call `work` once a thread, with chunks of `range(count)` that no other thread gets.

    Chunks shrink from `most` to `least` as the work runs out, so that the threads end together.
    """
    threads = torch.get_num_threads()
    chunks: SimpleQueue[slice] = SimpleQueue()
    start = 0
    while start < count:
        size = most if threads == 1 else min(most, (count - start) // (2 * threads))
        size = max(1, least, size)
        chunks.put(slice(start, start + size))
        start += size

    def take() -> Iterator[slice]:
        while True:
            try:
                yield chunks.get_nowait()
            except Empty:
                return

    others = min(threads, chunks.qsize()) - 1
    helpers = [_pool(os.getpid()).submit(work, take()) for _ in range(others)]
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
