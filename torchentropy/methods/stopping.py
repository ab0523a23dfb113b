"""Ask a long computation in another thread to give up. Ctrl-C reaches the main thread only."""

import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar

_request: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


@contextmanager
def stopped_by(request: threading.Event) -> Iterator[None]:
    """Within the block, computations raise `CancelledError` soon after `request` is set."""
    token = _request.set(request)
    try:
        check_stop()
        yield
    finally:
        _request.reset(token)


def check_stop() -> None:
    """Raise `CancelledError` if this thread was asked to stop. Long loops call it."""
    if (request := _request.get()) is not None and request.is_set():
        raise CancelledError("the computation was asked to stop")
