"""A process that reads recordings for another, and hands their samples over in shared memory.

It is a new interpreter that imports only `torchentropy.data`. So it starts quickly, is safe beside
CUDA, and never runs the user's script again. Its memory has no name in any file system, and it
ends when its standard input does, so a parent that is killed leaves nothing behind.
"""

import _thread
import errno
import mmap
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from queue import SimpleQueue
from typing import IO, Any, NamedTuple

import numpy as np

from torchentropy.common.option_names import naming_flags, option, uses_flags
from torchentropy.data.pipeline.batches import SLOT_BYTES, Batch, TakeSlot
from torchentropy.data.pipeline.records import pickled_with_json

# One is filled while the other is computed.
SLOTS = 2
_EXIT_SECONDS = 0.5
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
# In a small process, glibc gives each block's memory back and faults it in again, which takes
# about as long as parsing it.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}
_START = "import sys; sys.path[:] = sys.argv[2:]; from {} import serve; serve(sys.argv[1], {}, {})"

#: A generator function that a reader runs. It must be picklable, and never yield None.
Producer = Callable[[TakeSlot], Iterator[Any]]


class ReaderCrashError(Exception):
    """The process died in the middle of a producer's work."""


class _SharedBatch(NamedTuple):
    """A batch whose samples are in a slot, with their place there as `numpy.ndarray` takes it."""

    place: dict[str, Any]
    starts: np.ndarray
    places: np.ndarray | None


class ReaderProcess:
    """The parent's end of a reader. One thread uses it at a time, but any may `stop` it."""

    _process: subprocess.Popen[bytes]
    _is_ready: bool
    _is_busy: bool

    def __init__(self, slot_bytes: int = SLOT_BYTES) -> None:
        self._handle = _new_memory(SLOTS * slot_bytes)
        self.memory = _map(self._handle, SLOTS * slot_bytes)
        self._stopped, self._lock = False, threading.Lock()
        self._start()

    def run(self, producer: Producer) -> Iterator[Any]:
        """Yield what the producer yields. A batch's slot is reused after the next item."""
        if self._is_busy or self._process.poll() is not None:
            self._reap()
            self._start()
        self._is_busy = True
        try:
            self._is_ready = self._is_ready or self._receive()
            self._send(producer)
            while (item := self._receive()) is not None:
                if isinstance(item, _SharedBatch):
                    yield Batch(np.ndarray(buffer=self.memory, **item.place), *item[1:])
                    self._send(None)
                else:
                    yield item
            self._is_busy = False
        except ReaderCrashError as crash:
            if self._is_ready:
                raise
            raise OSError(
                f"a reader process could not start ({crash}); "
                f"{option('readers', 0)} reads without any"
            ) from None

    def stop(self) -> None:
        """Tell the process to end."""
        with self._lock, suppress(OSError):
            self._stopped = True
            self._input.close()

    def close(self) -> None:
        """Wait for the end of the process, and let go of its memory."""
        self.stop()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(2 * _EXIT_SECONDS if self._is_ready else 0)
        self._reap()
        if isinstance(self._handle, int):
            os.close(self._handle)
        self.memory = np.empty(0, np.uint8)

    def _start(self) -> None:
        with self._lock:
            if self._stopped:
                raise OSError("the reader was stopped")
            self._is_ready = self._is_busy = False
            start = _START.format(__name__, len(self.memory), uses_flags())
            self._process = subprocess.Popen(
                [sys.executable, "-c", start, str(self._handle), *sys.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=_KEEP_MEMORY | os.environ | _ONE_THREAD,
                pass_fds=[self._handle] if isinstance(self._handle, int) else [],
                start_new_session=True,  # Ctrl-C is for the parent, which stops its readers.
            )
            assert self._process.stdin and self._process.stdout  # noqa: PT018
            self._input, self._output = self._process.stdin, self._process.stdout

    def _send(self, message: Producer | None) -> None:
        with suppress(BrokenPipeError):  # The next `_receive` finds that the process is gone.
            _write(self._input, message)

    def _receive(self) -> Any:
        try:
            return pickle.load(self._output)
        except (EOFError, pickle.UnpicklingError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_SECONDS)
            code = self._reap()
            raise ReaderCrashError(
                signal.strsignal(-code) if code < 0 else f"exit code {code}"
            ) from None

    def _reap(self) -> int:
        self._process.kill()
        code = self._process.wait()
        for pipe in (self._input, self._output):
            with suppress(OSError):
                pipe.close()
        return code


def serve(handle: str, size: int, as_flags: bool) -> None:
    """Run the producers that come on standard input, until it ends."""
    requests, output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # On Windows, a library that looks at standard input as it loads waits for any read of that.
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)  # What a library prints must not mix with the replies.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    memory = _map(int(handle) if handle.isdecimal() else handle, size)
    slots, free = cycle(np.split(memory, SLOTS)), threading.Semaphore(SLOTS)
    producers: SimpleQueue[Producer | None] = SimpleQueue()
    filling: list[np.ndarray] = []

    def take_slot() -> np.ndarray:
        if not filling:
            free.acquire()
            filling.append(next(slots))
        return filling[0]

    def listen() -> None:
        try:
            while True:
                producer = pickle.load(requests)
                if producer is None:  # The parent is done with a batch.
                    free.release()
                else:
                    producers.put(producer)
        except EOFError:
            # A moment for the producer to remove its temporary files.
            _thread.interrupt_main()
            producers.put(None)
            free.release()
            time.sleep(_EXIT_SECONDS)
        finally:
            os._exit(1)

    with naming_flags(as_flags), suppress(KeyboardInterrupt, BrokenPipeError):
        threading.Thread(target=listen, daemon=True).start()
        _write(output, True)
        while producer := producers.get():
            for item in producer(take_slot):
                if isinstance(item, Batch) and np.may_share_memory(item.samples, memory):
                    item = _by_reference(item, memory)
                    filling.clear()
                _write(output, item)
            _write(output, None)
    os._exit(0)


def _by_reference(item: Batch, memory: np.ndarray) -> _SharedBatch:
    place = {name: getattr(item.samples, name) for name in ("shape", "dtype", "strides")}
    place["offset"] = item.samples.ctypes.data - memory.ctypes.data
    return _SharedBatch(place, *item[1:])


def _write(pipe: IO[bytes], message: Any) -> None:
    try:
        pipe.write(pickled_with_json(message))
        pipe.flush()
    except OSError as error:
        if error.errno == errno.EINVAL:  # How Windows says that the other end is gone.
            raise BrokenPipeError from error
        raise


def _new_memory(size: int) -> int | str:
    """Make memory that ends with its last user, and return its descriptor (on Windows, a tag)."""
    if sys.platform == "win32":
        return f"torchentropy-{uuid.uuid4()}"
    if hasattr(os, "memfd_create"):  # Unlike /dev/shm, this has no size limit of its own.
        descriptor = os.memfd_create("torchentropy")
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    os.ftruncate(descriptor, size)
    return descriptor


def _map(handle: int | str, size: int) -> np.ndarray:
    where: dict[str, Any] = {"fileno": handle}
    if isinstance(handle, str):
        where = {"fileno": -1, "tagname": handle}
    return np.frombuffer(mmap.mmap(length=size, **where), np.uint8)
