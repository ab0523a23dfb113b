"""The cuda back end: fused kernels, compiled for the GPU at first use and checked before use."""

import math
from collections.abc import Sequence
from concurrent.futures import CancelledError
from functools import cache
from itertools import accumulate, pairwise

import torch
from torch import Tensor

from torchentropy.backends import Fault
from torchentropy.backends.cuda import driver, probe
from torchentropy.backends.cuda.plan import Plan
from torchentropy.backends.cuda.recipes import make_plan, unsupported
from torchentropy.backends.devices import check_alive
from torchentropy.backends.operations import (
    Operation,
    Summaries,
    joined_channels,
    result_dtype,
    shortest_window,
)

NAME = "cuda"

# Rows in one launch, which numbers them with 32 bits.
_MOST_ROWS = 2**31


def refusal(operation: Operation, windows: Tensor) -> str | None:
    """Why the kernels cannot be used, or None. A kernel's first call compiles and tries it."""
    joined = joined_channels(operation, windows.shape[1])
    if reason := unsupported(operation, joined, windows.shape[2]):
        return reason
    gpu = _open(windows.device)
    if isinstance(gpu, str):
        return gpu
    length, dtype = max(windows.shape[2], shortest_window(operation)), result_dtype(windows)
    plan = make_plan(operation, joined, length, dtype, gpu.chip)
    off_chip = frozenset(name for name, buffer in plan.buffers.items() if not buffer.on_chip)
    operation, length = probe.miniature(operation, joined, length)
    return _try(operation, joined, length, dtype, off_chip, gpu, windows.device)


def run(operation: Operation, windows: Tensor) -> Tensor:
    """Queue the operation on torch's current stream for the windows' device."""
    shape = operation.shape(*windows.shape[1:])
    return side_by_side([operation], windows)(windows).view(len(windows), *shape)


def side_by_side(operations: Sequence[Operation], like: Tensor) -> "RowKernels":
    """Plan the operations for any windows with the device, type, channels and length of `like`."""
    gpu = _open(like.device)
    if isinstance(gpu, str):
        raise ValueError(gpu)
    _, channels, length = like.shape
    dtype = result_dtype(like)
    plans = [
        make_plan(operation, joined_channels(operation, channels), length, dtype, gpu.chip)
        for operation in operations
    ]
    return RowKernels(gpu, plans, operations, channels)


class RowKernels:
    """Queues kernels that write their results next to each other, in one row for each window.

    The kernel of summaries sets the whole row to NaN if any channel is not finite.
    """

    def __init__(
        self, gpu: driver.Gpu, plans: Sequence[Plan], operations: Sequence[Operation], channels: int
    ) -> None:
        length = plans[0].length
        widths = [math.prod(operation.shape(channels, length)) for operation in operations]
        columns = [range(*edges) for edges in pairwise(accumulate(widths, initial=0))]
        # Summaries go last, so that nothing overwrites their NaN.
        order = sorted(range(len(plans)), key=lambda at: isinstance(operations[at], Summaries))
        self._kernels = [(plans[at], columns[at]) for at in order]
        self._gpu, self._dtype, self._width = gpu, plans[0].dtype, sum(widths)
        self._most_windows = max(1, _MOST_ROWS // channels)

    def __call__(self, windows: Tensor) -> Tensor:
        count, most = windows.shape[0], self._most_windows
        results = windows.new_empty(count, self._width, dtype=self._dtype)
        chunks = [(windows, results)]
        if count > most:
            chunks = [*zip(windows.split(most), results.split(most), strict=True)]
        for chunk, out in chunks:
            samples = chunk if chunk.dtype == self._dtype else chunk.to(self._dtype)
            for plan, columns in self._kernels:
                self._gpu.launch(plan.launch(samples, out, columns))
        return results


@cache
def _open(device: torch.device) -> driver.Gpu | str:
    try:
        return driver.open_gpu(device) or f"it needs tensors on an NVIDIA GPU, not on {device}"
    except ImportError as error:
        return Fault(f"{_describe(error)}; run pip install 'torchentropy[cuda]'")
    except Exception as error:
        return Fault(f"the driver cannot open {device}: {_describe(error)}")


@cache
def _try(
    operation: Operation,
    joined: int,
    length: int,
    dtype: torch.dtype,
    off_chip: frozenset[str],
    gpu: driver.Gpu,
    device: torch.device,
) -> Fault | None:
    # With the same buffers off chip, this is the very kernel that the caller's windows will get.
    plan = make_plan(operation, joined, length, dtype, gpu.chip, off_chip)

    def fused(windows: Tensor) -> Tensor:
        results = RowKernels(gpu, [plan], [operation], joined)(windows.to(device))
        return results.cpu().view(len(windows), *operation.shape(joined, length))

    try:
        problem = probe.disagreement(operation, joined, length, dtype, fused)
    except (torch.OutOfMemoryError, CancelledError):
        # That is no verdict on the kernel, so it must not be remembered.
        raise
    except Exception as error:
        # Unless the kernel has ruined the GPU's context, torch can still do the work there.
        check_alive(device)
        problem = f"its kernel did not compile or launch: {_describe(error)}"
    return Fault(problem) if problem else None


def _describe(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:500]
