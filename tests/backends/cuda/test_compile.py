"""The kernels compile with NVRTC, which needs no GPU."""

import re
from dataclasses import replace

import pytest
import torch

import torchentropy as te
from tests.backends.cuda.cases import EVERY_KERNEL, PRESET_OPERATIONS
from tests.backends.cuda.emulator import CRAMPED, H100, T4, require_nvrtc
from torchentropy.backends.cuda.compiler import compile_kernel
from torchentropy.backends.cuda.measures import MEASURES
from torchentropy.backends.cuda.recipes import make_plan
from torchentropy.backends.operations import Entropies, joined_channels

pytestmark = pytest.mark.slow

CRAMPED_A100 = replace(CRAMPED, architecture="sm_80")
DEFAULTS = [*PRESET_OPERATIONS, *(Entropies(te.Composite(20), kind()) for kind in MEASURES)]
each_precision = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)


def plan_for(operation, chip, dtype=torch.float32, length=2048):
    return make_plan(operation, joined_channels(operation, 2), length, dtype, chip)


def distinct(operations, chip, dtype):
    return {plan_for(operation, chip, dtype).source: operation for operation in operations}


def compiler_log(source, chip):
    require_nvrtc()
    cubin, log = compile_kernel(source, chip.architecture)
    assert cubin.startswith(b"\x7fELF")
    assert "warning" not in log
    return log


@each_precision
def test_the_presets_and_default_measures_spill_no_register_on_sm_90(dtype):
    for source, operation in distinct(DEFAULTS, H100, dtype).items():
        log = compiler_log(source, H100)
        local_bytes = re.findall(r"(\d+) bytes (?:stack frame|spill stores|spill loads)", log)
        assert set(local_bytes) == {"0"}, f"{operation}: {log}"


@pytest.mark.parametrize(
    ("chip", "dtype"),
    [(T4, torch.float32), (H100, torch.float32), (CRAMPED_A100, torch.float64)],
    ids=["sm_75", "sm_90", "sm_80, with float64 in global memory"],
)
def test_every_kernel_compiles(chip, dtype):
    sources = distinct(EVERY_KERNEL, chip, dtype).keys()
    if chip == H100:
        sources -= distinct(DEFAULTS, chip, dtype).keys()
    for source in sources:
        assert f"for '{chip.architecture}'" in compiler_log(source, chip)


def test_the_presets_and_default_measures_stay_on_an_h100s_chip():
    for operation in DEFAULTS:
        plan = plan_for(operation, H100)
        off_chip = {name for name, buffer in plan.buffers.items() if not buffer.on_chip}
        assert off_chip == ({"modes", "overflow"} if "UPEMD" in str(operation) else set())
        # Two blocks share a multiprocessor's 228 KiB, and the driver takes 1 KiB for each.
        assert plan.shared_bytes <= 113 * 1024


def test_one_kernel_serves_other_lengths_and_views():
    views = [te.Whole(), te.Hierarchical(2), te.Composite(7), te.TimeShift(7), te.BlockVariance(7)]
    plans = [
        plan_for(Entropies(view, te.Dispersion(), center), H100, length=length)
        for view in views
        for length, center in [(100, False), (3000, True)]
    ]
    assert len({plan.source for plan in plans}) == 1
