"""Feed host windows through a GPU in batches, copying one batch while another is computed."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch
from torch import Tensor, cuda

from torchentropy.backends.cuda.lanes import LANES, Lanes, Upload

# A few milliseconds on the bus: long beside the Python for a batch, short beside a whole archive.
BATCH_BYTES = 2**26
# Device memory for a window's sample: its copies, in float64, and what denoising makes of them.
_WORKING_BYTES = 32


def stream(function: Callable[[Tensor], Tensor], windows: Tensor, device: torch.device) -> Tensor:
    """Apply `function` on `device` to non-empty host (windows, channels, time), batch by batch.

    The function must treat each window alone. Its results are returned on the host.
    """
    if windows.device.type != "cpu":
        return function(windows.to(device)).cpu()
    lanes = Lanes(function, [device])

    def compute(batch: Tensor) -> Tensor:
        # This copy also hands the pinned memory back for the next batch.
        return torch.cat(lanes.run(len(batch), partial(_cut, batch)))

    batches = windows.split(_batch_size(windows, lanes.devices[0]))
    if len(batches) == 1:
        return compute(windows)
    with ThreadPoolExecutor(LANES) as threads:
        return torch.cat(list(threads.map(compute, batches)))


def _batch_size(windows: Tensor, device: torch.device) -> int:
    cached = cuda.memory_reserved(device) - cuda.memory_allocated(device)
    free = cuda.mem_get_info(device)[0] + cached
    samples = min(BATCH_BYTES // windows.element_size(), free // (2 * LANES * _WORKING_BYTES))
    return max(1, samples // windows[0].numel())


def _cut(windows: Tensor, part: slice, upload: Upload) -> list[Tensor]:
    """Upload windows. Those that overlap go as the stretch of recording under them."""
    some = windows[part]
    count, channels, length = some.shape
    hop = _overlapping_hop(some)
    if not hop:
        return [upload(some)]
    stretch = some.as_strided((channels, (count - 1) * hop + length), some.stride()[1:])
    return [upload(stretch).contiguous().unfold(1, length, hop).transpose(0, 1)]


def _overlapping_hop(windows: Tensor) -> int:
    """The samples from one window to the next if they overlap in one recording, or else 0."""
    window_stride, _, time_stride = windows.stride()
    if len(windows) == 1 or time_stride == 0 or window_stride % time_stride:
        return 0
    hop = window_stride // time_stride
    return hop if hop < windows.shape[2] else 0
