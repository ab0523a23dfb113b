"""Feed host windows through a GPU in batches, copying one batch while another is computed."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor, cuda

# Each batch is copied in, computed and copied out on one of these streams, taken in turn.
LANES = 3
# A few milliseconds on the bus: long beside the Python for a batch, short beside a whole archive.
BATCH_BYTES = 2**26
# Device memory for a window's sample: its copies, in float64, and what denoising makes of them.
_WORKING_BYTES = 32
_MOST_ROW_COPIES = 64


def stream(function: Callable[[Tensor], Tensor], windows: Tensor, device: torch.device) -> Tensor:
    """Apply `function` on `device` to non-empty host (windows, channels, time), batch by batch.

    The function must treat each window alone. Its results are returned on the host.
    """
    if windows.device.type != "cpu":
        return function(windows.to(device)).cpu()
    with cuda.device(device):
        pipeline = _Pipeline(function, windows, device)
        size = _batch_size(windows)
        while pipeline.queued < len(windows):
            try:
                pipeline.queue(size)
                continue
            except torch.OutOfMemoryError:
                size = min(size, len(windows) - pipeline.queued)
                if size == 1 and not pipeline.pending:
                    raise
            # Only here, outside the handler, has the failed batch let go of its tensors.
            pipeline.collect()
            cuda.empty_cache()
            size = max(1, size // 2)
        return pipeline.collect()


def _batch_size(windows: Tensor) -> int:
    free = cuda.mem_get_info()[0] + cuda.memory_reserved() - cuda.memory_allocated()
    samples = min(BATCH_BYTES // windows.element_size(), free // (2 * LANES * _WORKING_BYTES))
    return max(1, samples // windows[0].numel())


@cache
def _lanes(index: int) -> list[cuda.Stream]:
    # torch keeps freed memory by stream, so new streams for each call would hoard it.
    return [cuda.Stream(index) for _ in range(LANES)]


@dataclass
class _Batch:
    start: int
    results: Tensor
    done: cuda.Event
    # Memory from another lane, which must not be handed out again while this batch may read it.
    borrowed: Tensor | None


class _Pipeline:
    def __init__(
        self, function: Callable[[Tensor], Tensor], windows: Tensor, device: torch.device
    ) -> None:
        self.function, self.windows, self.device = function, windows, device
        self.lanes = deque(_lanes(cuda.current_device()))
        self.pending: deque[_Batch] = deque()
        self.queued = 0
        self.results = windows.new_empty(0)
        self.hop = _overlapping_hop(windows)
        # What the next batch shares with the last one, and the event after which it is there.
        self.overlap: tuple[Tensor, cuda.Event] | None = None

    def queue(self, size: int) -> None:
        """Start the next `size` windows. If this raises, it can be called again."""
        if self.pending:
            self.collect(leave=LANES - 1)
        some = self.windows[self.queued : self.queued + size]
        with cuda.stream(self.lanes[0]):
            batch, overlap = self._recut(some) if self.hop else (_upload(some, self.device), None)
            results = self.function(batch)
            landing = _pinned_like(results).copy_(results, non_blocking=True)
            done = self.lanes[0].record_event()
        borrowed = self.overlap[0] if self.overlap else None
        self.pending.append(_Batch(self.queued, landing, done, borrowed))
        self.queued += len(some)
        self.overlap = overlap
        self.lanes.rotate()

    def collect(self, leave: int = 0) -> Tensor:
        """Wait for all but the `leave` latest batches, and return the results so far."""
        while len(self.pending) > leave:
            batch = self.pending.popleft()
            batch.done.synchronize()
            if batch.start == 0:
                shape = len(self.windows), *batch.results.shape[1:]
                self.results = self.windows.new_empty(shape, dtype=batch.results.dtype)
            self.results[batch.start : batch.start + len(batch.results)] = batch.results
        return self.results

    def _recut(self, some: Tensor) -> tuple[Tensor, tuple[Tensor, cuda.Event]]:
        """Upload the stretch of recording under overlapping windows, and cut it on the device."""
        count, channels, length = some.shape
        stretch = some.as_strided((channels, (count - 1) * self.hop + length), some.stride()[1:])
        if self.overlap:
            shared, ready = self.overlap
            fresh = _upload(stretch[:, shared.shape[1] :], self.device)
            self.lanes[0].wait_event(ready)
            stretch = torch.cat([shared, fresh], dim=1)
        else:
            stretch = _upload(stretch, self.device).contiguous()
        overlap = stretch[:, count * self.hop :].clone(), self.lanes[0].record_event()
        return stretch.unfold(1, length, self.hop).transpose(0, 1), overlap


def _overlapping_hop(windows: Tensor) -> int:
    """The samples from one window to the next if they overlap in one recording, or else 0."""
    window_stride, _, time_stride = windows.stride()
    if len(windows) == 1 or time_stride == 0 or window_stride % time_stride:
        return 0
    hop = window_stride // time_stride
    return hop if hop < windows.shape[2] else 0


def _upload(source: Tensor, device: torch.device) -> Tensor:
    """Start a copy to the device. It keeps the order in memory, so the host need not transpose."""
    order = sorted(range(source.ndim), key=source.stride, reverse=True)
    source = source.permute(order)
    target = torch.empty(source.shape, dtype=source.dtype, device=device)
    if source.is_pinned() and source.is_contiguous():
        target.copy_(source, non_blocking=True)
    elif source.is_pinned() and source[0].is_contiguous() and len(source) <= _MOST_ROW_COPIES:
        for target_row, row in zip(target, source, strict=True):
            target_row.copy_(row, non_blocking=True)
    else:
        target.copy_(_pinned_like(source).copy_(source), non_blocking=True)
    return target.movedim(list(range(source.ndim)), order)


def _pinned_like(x: Tensor) -> Tensor:
    # torch reuses pinned memory, and only once the copies that involve it have finished.
    return torch.empty(x.shape, dtype=x.dtype, device="cpu", pin_memory=True)
