"""Count what each preset would cost on an H100. This needs NVRTC and no GPU, and times nothing.

    python -m experiments.gpu_budget [--json] [--channels N] [PRESET ...]

A batch is 64 MiB of windows of 2048 float32 samples. It goes through the real extractor as tensors
without data, to a device that only records its launches.
"""

import argparse
import json
import re
from functools import cache
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode

import torchentropy as te
from experiments.machine_code import hot_loops
from torchentropy import backends
from torchentropy.backends import cuda
from torchentropy.backends.cuda.compiler import compile_kernel
from torchentropy.backends.cuda.plan import Chip
from torchentropy.features import PRESET_NAMES

H100 = Chip("sm_90", 132, 227 * 1024)
LENGTH, BATCH_SAMPLES = 2048, 2**24


class Recorder(TorchDispatchMode):
    """Stands for the GPU. It keeps the fused kernels' plans, and counts torch's own operations."""

    chip = H100

    def __init__(self):
        super().__init__()
        self.plans, self.torch_launches = [], 0

    def launch(self, launch):
        self.plans.append(launch.plan)

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if not function.is_view and "empty" not in function.__name__:
            self.torch_launches += 1
        return function(*args, **(kwargs or {}))


def record(extractor, channels):
    windows = torch.empty(BATCH_SAMPLES // (channels * LENGTH), channels, LENGTH, device="meta")
    with (
        Recorder() as recorder,
        mock.patch.dict(backends._FUSED_FOR_DEVICE, meta="cuda"),
        mock.patch.object(cuda, "_open", return_value=recorder),
        mock.patch.object(cuda, "_try", return_value=None),
    ):
        extractor._in_chunks(windows)
    return recorder


@cache
def compiled(source):
    cubin, log = compile_kernel(source, H100.architecture)
    return {
        "registers": int(re.search(r"Used (\d+) registers", log)[1]),
        "spills": sum(map(int, re.findall(r"(\d+) bytes spill (?:stores|loads)", log))),
        "hot_loops": hot_loops(cubin),
    }


def budget(preset, channels):
    """A preset's launches, the most that any of its kernels needs, and each kernel's own needs."""
    recorder = record(te.preset(preset), channels)
    kernels = [
        {"kernel": plan.files[-1], "shared_bytes": plan.shared_bytes, **compiled(plan.source)}
        for plan in {plan.source: plan for plan in recorder.plans}.values()
    ]
    needs = ("registers", "spills", "shared_bytes")
    return {
        "preset": preset,
        "channels": channels,
        "launches": len(recorder.plans) + recorder.torch_launches,
        "torch_launches": recorder.torch_launches,
        **{need: max(kernel[need] for kernel in kernels) for need in needs},
        "hot_loop_instructions": sum(sum(kernel["hot_loops"]) for kernel in kernels),
        "kernels": kernels,
    }


def table_row(found):
    loops = "; ".join(" + ".join(map(str, kernel["hot_loops"])) for kernel in found["kernels"])
    cells = [f"`{found['preset']}`", found["launches"], found["registers"], found["spills"]]
    return f"| {' | '.join(map(str, cells))} | {found['shared_bytes'] / 1000:.0f} | {loops} |"


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("presets", nargs="*", metavar="PRESET", help="default: all")
    parser.add_argument("--channels", type=int, choices=range(1, 33), metavar="N", default=2)
    parser.add_argument("--json", action="store_true", help="print a JSON object on each line")
    args = parser.parse_args(argv)
    if unknown := set(args.presets) - set(PRESET_NAMES):
        parser.error(f"unknown preset {min(unknown)}; choose from {', '.join(PRESET_NAMES)}")
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        parser.error(f"this needs cuda-bindings and NVRTC, as a CUDA build of torch has ({error})")
    if not args.json:
        print("Compiled for an H100, and not run on a GPU.\n")
        print("| Preset | Launches | Registers | Spilled bytes | Shared kB | Hot loops |")
        print("|---|---|---|---|---|---|")
    for preset in args.presets or PRESET_NAMES:
        found = budget(preset, args.channels)
        print(json.dumps(found) if args.json else table_row(found), flush=True)


if __name__ == "__main__":
    main()
