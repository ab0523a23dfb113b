"""Streams on which batches go to a GPU and back, so that copies and kernels overlap."""

import ctypes
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from queue import SimpleQueue

import torch
from torch import Tensor, cuda

from torchentropy.backends.devices import DeviceError, check_alive, first_line
from torchentropy.common.option_names import option

# For each GPU: one batch arrives while another is computed and a third is being queued.
LANES = 3
# With more rows than this, a copy for each costs more than gathering them on the host.
_MOST_ROW_COPIES = 256

#: Starts to copy a host tensor to the device, and returns the copy.
Upload = Callable[[Tensor], Tensor]
#: Uploads a range of a call's windows, and gives them on the device in one batch or several.
Cut = Callable[[slice, Upload], Iterable[Tensor]]


class Lanes:
    """Applies `function` on some GPUs. A calling thread has a lane to itself, or waits for one."""

    def __init__(self, function: Callable[[Tensor], Tensor], gpus: Sequence[torch.device]) -> None:
        self._function = function
        self.devices = [
            torch.device("cuda", cuda.current_device()) if gpu.index is None else gpu
            for gpu in gpus
        ]
        self._free: SimpleQueue[_Lane] = SimpleQueue()
        for number in range(LANES):
            for device in self.devices:
                self._free.put(_Lane(device, _streams(device)[number]))
        self._open = Counter(self.devices * LANES)
        self._most_windows = sys.maxsize
        self._shrinking = threading.Lock()

    def run(self, count: int, cut: Cut) -> list[Tensor]:
        """The results of `count` windows, in consecutive parts in pinned host memory."""
        results: list[Tensor] = []
        done = 0
        while done < count:
            lane, stays_open = self._free.get(), True
            size = min(count - done, self._most_windows)
            try:
                results += lane.compute(self._function, cut, slice(done, done + size))
                done += size
                continue
            except torch.OutOfMemoryError:
                with self._shrinking:
                    self._most_windows = min(self._most_windows, max(1, size // 2))
                    if size == 1:
                        if self._open[lane.device] == 1:
                            raise
                        # With fewer batches on this GPU at once, the window may yet fit.
                        self._open[lane.device] -= 1
                        stays_open = False
            finally:
                if stays_open:
                    self._free.put(lane)
            # Only here, outside the handler, has the failed batch let go of its tensors.
            cuda.empty_cache()
        return results


@cache
def _streams(device: torch.device) -> list[cuda.Stream]:
    # torch keeps freed memory by stream, so new streams for each pipeline would hoard it.
    try:
        return [cuda.Stream(device) for _ in range(LANES)]
    except RuntimeError as error:
        raise DeviceError(
            f"{device} is busy or out of order ({first_line(error)}); "
            f"choose another {option('device')}"
        ) from error


class _Lane:
    def __init__(self, device: torch.device, stream: cuda.Stream) -> None:
        self.device, self._stream = device, stream
        # A thread that waits for this event sleeps, and leaves its core to the readers.
        self._done = cuda.Event(blocking=True)
        self._buffers: list[Tensor] = []

    def compute(self, function: Callable[[Tensor], Tensor], cut: Cut, part: slice) -> list[Tensor]:
        """Upload, compute and download. Whatever happens, no copy is under way afterwards."""
        try:
            # Without the first, leaving the second would open a context on the thread's own GPU.
            with cuda.device(self.device.index), cuda.stream(self._stream):
                results = [self._download(function(batch)) for batch in cut(part, self._upload)]
                self._done.record(self._stream)
                self._done.synchronize()
            return results
        except BaseException:
            self._settle()
            raise
        finally:
            self._buffers.clear()

    def _settle(self) -> None:
        try:
            check_alive(self.device)
        except DeviceError:
            # Freeing pinned memory records an event in a C++ destructor. After a fault that would
            # abort the process before it could say why, so these buffers are never freed.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._buffers.copy()))
            raise

    def _upload(self, source: Tensor) -> Tensor:
        """The copy keeps the order in memory, so that the host need not transpose."""
        order = sorted(range(source.ndim), key=source.stride, reverse=True)
        if order != sorted(order):
            return self._upload(source.permute(order)).movedim(list(range(source.ndim)), order)
        target = torch.empty(source.shape, dtype=source.dtype, device=self.device)
        is_pinned = source.is_pinned()
        if is_pinned and source.is_contiguous():
            target.copy_(source, non_blocking=True)
        elif is_pinned and len(source) <= _MOST_ROW_COPIES and source[0].is_contiguous():
            for target_row, row in zip(target, source, strict=True):
                target_row.copy_(row, non_blocking=True)
        else:
            target.copy_(self._pinned_like(source).copy_(source), non_blocking=True)
        return target

    def _download(self, results: Tensor) -> Tensor:
        return self._pinned_like(results).copy_(results, non_blocking=True)

    def _pinned_like(self, x: Tensor) -> Tensor:
        # torch reuses pinned memory, and only once the copies that involve it have finished.
        self._buffers.append(torch.empty(x.shape, dtype=x.dtype, device="cpu", pin_memory=True))
        return self._buffers[-1]
