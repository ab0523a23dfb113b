"""Refuse work that cannot fit in memory, before it starts."""

from contextlib import suppress
from pathlib import Path

import psutil

# A container's limit, under either version of Linux's control groups.
_GROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def free_memory() -> int:
    """Return the bytes that this process may still take, within any limit that is set on it."""
    process = psutil.Process()
    used = process.memory_info()
    free = [psutil.virtual_memory().available + psutil.swap_memory().free]
    for path in _GROUP_LIMITS:
        with suppress(OSError, ValueError):
            free.append(int(Path(path).read_text()) - used.rss)
    if hasattr(process, "rlimit"):
        for kind, size in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            limit = process.rlimit(kind)[0]
            if limit != psutil.RLIM_INFINITY:
                free.append(limit - size)
    return max(0, min(free))


def require_memory(needed: float, what: str, advice: str) -> None:
    """Raise a ValueError with both sizes unless so many more bytes are to be had."""
    if needed > (free := free_memory()):
        raise ValueError(
            f"{what} would need about {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB "
            f"is free; {advice}"
        )
