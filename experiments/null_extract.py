"""Run `extract` of whichever release is on the path on a null device, for `null_device`.

The readers, the feeder, the lanes, the kernels' dispatch and the store are real. Copies to and from
the device, and launches, return at once. It prints CPU seconds as JSON.
"""

import argparse
import ctypes
import json
import os
import resource
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import torch

import torchentropy as te
from torchentropy import backends
from torchentropy.backends import cuda, devices
from torchentropy.backends.cuda import driver
from torchentropy.backends.cuda.plan import Chip

H100 = Chip("sm_90", 132, 232_448)


def nothing(*arguments, **keywords):
    return None


def plug_in_null_device():
    """Make "cuda:0" a device whose tensors are the host's, and whose work takes no time."""
    empty, copy = torch.empty, torch.Tensor.copy_
    # As from torch's own allocators, memory comes at no cost. It holds finite features.
    memory = torch.rand(2**25).view(torch.uint8)

    def allocate(*shape, dtype=None, device=None, pin_memory=False):
        if not (pin_memory or str(device).startswith("cuda")):
            return empty(*shape, dtype=dtype, device=device)
        key = shape, dtype
        if key not in views:
            like = empty(*shape, dtype=dtype)
            views[key] = memory[: like.nbytes].view(like.dtype).view(like.shape)
        return views[key]

    views = {}
    torch.empty = allocate
    torch.Tensor.copy_ = lambda to, source, non_blocking=False: (
        to if non_blocking else copy(to, source)
    )
    torch.Tensor.is_pinned = lambda tensor: True
    torch.cuda.Stream = nothing
    torch.cuda.Event = lambda blocking: SimpleNamespace(record=nothing, synchronize=nothing)
    torch.cuda.device = torch.cuda.stream = nullcontext
    gpu = SimpleNamespace(
        chip=H100, launch=lambda launch: launch.parameters, pin=nothing, unpin=nothing
    )
    driver.open_gpu = lambda device: gpu
    devices.find_gpus = lambda: {"cuda:0": None}
    backends._FUSED_FOR_DEVICE["cpu"] = "cuda"
    cuda._try = nothing  # The check of a kernel's values at its first use.


def skip_unfused(extractor):
    """Give a recipe that CUDA kernels do not wholly cover its features for nothing."""
    if extractor.backends("cuda:0") != ["cuda"]:
        width = len(extractor.feature_names(["ch0"]))
        extractor.forward = lambda windows: torch.empty(len(windows), width, device="cuda")


class Clocks:
    """The CPU time of each thread of this process, and the time under the interpreter's lock."""

    def __init__(self):
        library = os.environ["LD_PRELOAD"]
        self._lock = ctypes.PyDLL(library)
        learn_dropping, learn_taking = ctypes.CDLL(library).learn_dropping, self._lock.learn_taking
        learn_dropping()
        learn_taking()
        self._lock.all_threads.restype = self._lock.this_thread.restype = ctypes.c_double
        self._pools = defaultdict(float)
        run = threading.Thread.run

        def run_and_note(thread):
            run(thread)
            self._pools[thread.name.rpartition("_")[0]] += time.thread_time()

        threading.Thread.run = run_and_note

    def read(self):
        for thread in threading.enumerate():
            if thread.name.startswith("torchentropy-reader"):
                thread.join()
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return {
            "lock": self._lock.all_threads(),
            "main": time.thread_time(),
            "main_locked": self._lock.this_thread(),
            "writer": self._pools["torchentropy-writer"],
            "parts": self._pools["torchentropy-part"],
            "all": time.process_time() + children.ru_utime + children.ru_stime,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("preset")
    parser.add_argument(
        "archives",
        type=Path,
        nargs="+",
    )
    parser.add_argument("--readers", type=int, default=2)
    args = parser.parse_args()
    plug_in_null_device()
    extractor, clocks, runs = te.preset(args.preset), Clocks(), []
    skip_unfused(extractor)
    warm_up = sorted(args.archives[0].iterdir())[:4]
    for archive in [warm_up, *args.archives]:
        with tempfile.TemporaryDirectory() as store:
            before = clocks.read()
            summary = te.extract(archive, store, extractor, "cuda:0", readers=args.readers)
            spent = {name: seconds - before[name] for name, seconds in clocks.read().items()}
        if summary.failures:
            raise RuntimeError(summary.failures)
        windows = sum(record.windows for record in summary.extracted)
        runs.append(spent | {"windows": windows, "files": len(summary.extracted)})
        del summary
    print(json.dumps(runs[1:]))


if __name__ == "__main__":
    main()
