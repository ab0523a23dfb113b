"""Load and launch kernels, and page-lock host memory, through `cuda.bindings`."""

import ctypes
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any

import torch

from torchentropy.backends.cuda.compiler import cached_cubin
from torchentropy.backends.cuda.plan import ENTRY, Chip, Launch

# The driver's handle of the default stream, which torch calls 0. To the bindings, 0 can instead
# mean a stream for each thread, depending on an environment variable.
_LEGACY_STREAM = 1
_OUT_OF_MEMORY = 2
_C_TYPES = {int: ctypes.c_longlong, float: ctypes.c_double}


class Gpu:
    """One of torch's CUDA devices."""

    def __init__(self, index: int) -> None:
        from cuda.bindings import driver

        self._driver, self._index = driver, index
        _call(driver.cuInit, 0)
        device = _call(driver.cuDeviceGet, index)

        def attribute(name: str) -> int:
            which = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return _call(driver.cuDeviceGetAttribute, which, device)

        self.chip = Chip(
            f"sm_{attribute('COMPUTE_CAPABILITY_MAJOR')}{attribute('COMPUTE_CAPABILITY_MINOR')}",
            attribute("MULTIPROCESSOR_COUNT"),
            attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        )
        # The primary context is the one that torch uses. Like torch, we keep it to the end.
        self._context = _call(driver.cuDevicePrimaryCtxRetain, device)
        self._kernels: dict[str, Any] = {}
        self._loading = threading.Lock()

    def launch(self, launch: Launch) -> None:
        """Queue a kernel on torch's current stream for this device, without waiting."""
        plan, values = launch.plan, tuple(launch.parameters)
        kernel = self._kernels.get(plan.source)
        if kernel is None:
            kernel = self._load(plan.source)
        handle = torch.cuda.current_stream(self._index).cuda_stream or _LEGACY_STREAM
        self._in_context(
            self._driver.cuLaunchKernel,
            kernel,
            *(launch.blocks, 1, 1),
            *(plan.threads, 1, 1),
            plan.shared_bytes,
            self._driver.CUstream(handle),
            (values, tuple(_C_TYPES[type(value)] for value in values)),
            0,
        )

    def pin(self, address: int, size: int) -> None:
        """Page-lock host memory, for every GPU."""
        portable = self._driver.CU_MEMHOSTREGISTER_PORTABLE
        self._in_context(self._driver.cuMemHostRegister, address, size, portable)

    def unpin(self, address: int) -> None:
        """Undo `pin`. That fails after a kernel's fault, which is the error worth reporting."""
        with suppress(RuntimeError):
            self._in_context(self._driver.cuMemHostUnregister, address)

    def _load(self, source: str) -> Any:
        driver = self._driver
        with self._loading:
            if source not in self._kernels:
                cubin = cached_cubin(source, self.chip.architecture)
                module = self._in_context(driver.cuModuleLoadData, cubin)
                kernel = self._in_context(driver.cuModuleGetFunction, module, ENTRY.encode())
                # A kernel must opt in to more than 48 KiB of shared memory.
                limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                self._in_context(driver.cuFuncSetAttribute, kernel, limit, self.chip.shared_bytes)
                self._kernels[source] = kernel
        return self._kernels[source]

    def _in_context(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call the driver for this GPU, and leave the thread's own device as torch had it."""
        _call(self._driver.cuCtxPushCurrent, self._context)
        try:
            return _call(function, *arguments)
        finally:
            self._driver.cuCtxPopCurrent()


@cache
def open_gpu(device: torch.device) -> Gpu | None:
    """The NVIDIA GPU that holds tensors of this device, or None if it is no such thing."""
    return Gpu(device.index) if device.type == "cuda" and not torch.version.hip else None


@contextmanager
def page_locked(address: int, size: int, device: torch.device) -> Iterator[None]:
    """Page-lock host memory for every GPU, or leave it as it is if that cannot be done."""
    with ExitStack() as stack:
        # A refusal of the runtime's `cudaHostRegister` would linger, and fail torch's next kernel.
        # The driver's own call leaves nothing behind.
        with suppress(ImportError, RuntimeError):
            if gpu := open_gpu(device):
                gpu.pin(address, size)
                stack.callback(gpu.unpin, address)
        yield


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call the driver, and return the value that follows its status."""
    status, *values = function(*arguments)
    if status.value:
        error = torch.OutOfMemoryError if status.value == _OUT_OF_MEMORY else RuntimeError
        raise error(f"{function.__name__} failed with {status.name}")
    return values[0] if values else None
