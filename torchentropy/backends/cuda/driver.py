"""Compile kernels with NVRTC and launch them, through `cuda.core`."""

from functools import cache
from typing import Any

import torch

from torchentropy.backends.cuda.plan import ENTRY, Chip, Launch

# The driver's handle of the default stream, which torch calls 0. To the bindings, 0 can instead
# mean a stream for each thread, depending on an environment variable.
_LEGACY_STREAM = 1


def compile_kernel(source: str, architecture: str, **options: Any) -> Any:
    """The `ObjectCode` for an architecture such as "sm_90". This needs no GPU."""
    from cuda.core import Program, ProgramOptions

    settings = ProgramOptions(
        name="torchentropy.cu", arch=architecture, std="c++17", fma=False, ptxas_options="-v"
    )
    return Program(source, "c++", settings).compile("cubin", **options)


class Gpu:
    """One of torch's CUDA devices."""

    def __init__(self, index: int) -> None:
        from cuda.core import Device

        self._device = Device(index)
        properties = self._device.properties
        self.chip = Chip(
            f"sm_{self._device.arch}",
            properties.multiprocessor_count,
            properties.max_shared_memory_per_block_optin,
        )
        self._kernels: dict[str, Any] = {}

    def launch(self, launch: Launch) -> None:
        """Queue a kernel on torch's current stream for this device, without waiting."""
        from cuda import core

        index, plan = self._device.device_id, launch.plan
        config = core.LaunchConfig(
            grid=launch.blocks, block=plan.threads, shmem_size=plan.shared_bytes
        )
        with torch.cuda.device(index):
            # torch binds the device's context to a thread lazily, but the driver needs it now.
            self._device.set_current()
            handle = torch.cuda.current_stream(index).cuda_stream or _LEGACY_STREAM
            kernel = self._kernels.get(plan.source) or self._load(plan.source)
            core.launch(core.Stream.from_handle(handle), config, kernel, *launch.parameters)

    def _load(self, source: str) -> Any:
        from cuda.bindings import driver
        from cuda.core.utils import FileStreamProgramCache

        try:
            code = compile_kernel(source, self.chip.architecture, cache=FileStreamProgramCache())
        except OSError:
            # A read-only home folder costs only the cache.
            code = compile_kernel(source, self.chip.architecture)
        kernel = code.get_kernel(ENTRY)
        # A kernel must opt in to more than 48 KiB of shared memory. cuda.core has no call for that.
        (status,) = driver.cuKernelSetAttribute(
            driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
            self.chip.shared_bytes,
            kernel.handle,
            driver.CUdevice(self._device.device_id),
        )
        if status != driver.CUresult.CUDA_SUCCESS:
            raise RuntimeError(f"the driver refused the kernel its shared memory: {status.name}")
        # If two threads load at once, both use the one that is kept alive.
        return self._kernels.setdefault(source, kernel)


@cache
def open_gpu(device: torch.device) -> Gpu | None:
    """The NVIDIA GPU that holds tensors of this device, or None if it is no such thing."""
    return Gpu(device.index) if device.type == "cuda" and not torch.version.hip else None
