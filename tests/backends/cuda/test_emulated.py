"""The shared contract, with the kernels' own source running on the host."""

import dataclasses

import numpy as np
import pytest
import torch

from tests.backends.contract import BackendContract
from tests.backends.cuda.cases import EVERY_KERNEL, awkward_windows
from tests.backends.cuda.emulator import CRAMPED, Emulated
from tests.backends.cuda.kernel_checks import KernelChecks
from torchentropy.backends import cuda


class TestEmulated(BackendContract, KernelChecks):
    backend = "cuda"

    @pytest.fixture(autouse=True)
    def _emulate(self, plug_in, emulated):
        plug_in(emulated)


@pytest.mark.parametrize("operation", EVERY_KERNEL, ids=str)
def test_global_memory_gives_the_same_bits_as_shared(operation, plug_in, emulated, fibres):
    windows = awkward_windows(300)
    plug_in(emulated)
    expected = cuda.run(operation, windows)
    plug_in(Emulated(fibres, CRAMPED))
    np.testing.assert_array_equal(cuda.run(operation, windows), expected)


def test_a_batch_too_large_for_one_launch_is_split(plug_in, emulated, monkeypatch):
    windows = awkward_windows(300).repeat(2, 1, 1)
    plug_in(emulated)
    expected = cuda.run(EVERY_KERNEL[0], windows)
    monkeypatch.setattr(cuda, "_MOST_ROWS", 4)
    np.testing.assert_array_equal(cuda.run(EVERY_KERNEL[0], windows), expected)


def test_scratch_memory_is_bounded():
    chip = dataclasses.replace(CRAMPED, multiprocessors=132)
    plan = cuda.make_plan(EVERY_KERNEL[-1], 1, 10**6, torch.float32, chip)
    windows = torch.empty(1000, 1, 10**6, device="meta")
    assert 0 < plan.launch(windows, windows).blocks * plan.scratch_bytes <= cuda.plan.SCRATCH_BUDGET
