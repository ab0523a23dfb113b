"""The shared contract, with the kernels' own source running on the host."""

import dataclasses
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from tests.backends.contract import BackendContract
from tests.backends.cuda.cases import EVERY_KERNEL, awkward_windows
from tests.backends.cuda.emulator import CRAMPED, H100, Emulated, scratch
from tests.backends.cuda.kernel_checks import KernelChecks
from torchentropy.backends import cuda
from torchentropy.backends.cuda.recipes import make_plan
from torchentropy.backends.operations import Summaries, shortest_window

pytestmark = pytest.mark.slow


class TestEmulated(BackendContract, KernelChecks):
    backend = "cuda"

    @pytest.fixture(autouse=True)
    def _emulate(self, plug_in, emulated):
        plug_in(emulated)


class Littered(Emulated):
    """On a GPU, memory that a kernel has not written holds any bits, and not only NaN."""

    def execute(self, path, launch):
        scratch(launch).random_(256, generator=torch.Generator().manual_seed(0))
        super().execute(path, launch)


@pytest.mark.parametrize("operation", EVERY_KERNEL, ids=str)
def test_global_memory_gives_the_same_bits_as_shared(operation, plug_in, emulated, fibres):
    windows = awkward_windows(max(300, shortest_window(operation)))
    plug_in(emulated)
    expected = cuda.run(operation, windows)
    for kind in (Emulated, Littered):
        plug_in(kind(fibres, CRAMPED))
        np.testing.assert_array_equal(cuda.run(operation, windows), expected)


def test_only_the_first_launch_reads_the_numbers_of_a_table(monkeypatch):
    (operation,) = [found for found in EVERY_KERNEL if isinstance(found, Summaries)]
    plan = make_plan(operation, 1, 600, torch.float32, H100)
    windows, results = torch.empty(1, 1, 600), torch.empty(1, *operation.shape(1, 600))
    first = plan.launch(windows, results).parameters
    monkeypatch.setattr(cuda.plan.Table, "__hash__", None)
    assert plan.launch(windows, results).parameters == first


def test_a_batch_too_large_for_one_launch_is_split(plug_in, emulated, monkeypatch):
    windows = awkward_windows(300).repeat(2, 1, 1)
    plug_in(emulated)
    expected = cuda.run(EVERY_KERNEL[0], windows)
    monkeypatch.setattr(cuda, "_MOST_ROWS", 4)
    np.testing.assert_array_equal(cuda.run(EVERY_KERNEL[0], windows), expected)


def test_lanes_that_start_together_share_a_table_that_none_of_them_allocated(monkeypatch):
    makers, make, together = [], torch.tensor, threading.Barrier(3, timeout=30)

    def slowly(*arguments, **options):
        makers.append(threading.get_ident())
        time.sleep(0.05)
        return make(*arguments, **options)

    def lane(_):
        together.wait()
        return threading.get_ident(), cuda.plan._on_device(table, torch.device("cpu"))

    table = cuda.plan.Table((1, 22, 333), torch.int32)
    monkeypatch.setattr(cuda.plan, "_tables", {})
    monkeypatch.setattr(torch, "tensor", slowly)
    with ThreadPoolExecutor(3) as threads:
        lanes = dict(threads.map(lane, range(3)))
    assert len({copy.data_ptr() for copy in lanes.values()}) == len(makers) == 1
    assert makers[0] not in lanes


def test_scratch_memory_is_bounded():
    chip = dataclasses.replace(CRAMPED, multiprocessors=132)
    plan = cuda.make_plan(EVERY_KERNEL[-1], 1, 10**6, torch.float32, chip)
    windows = torch.empty(1000, 1, 10**6, device="meta")
    assert 0 < plan.launch(windows, windows).blocks * plan.scratch_bytes <= cuda.plan.SCRATCH_BUDGET
