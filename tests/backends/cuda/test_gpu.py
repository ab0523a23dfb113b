"""The tests that need a GPU."""

import mmap
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import torchentropy as te
from tests.backends.contract import BackendContract
from tests.backends.cuda.cases import EVERY_KERNEL, assert_matches_torch, awkward_windows
from tests.backends.cuda.kernel_checks import KernelChecks
from torchentropy.backends.cuda import streaming
from torchentropy.backends.cuda.measures import MEASURES
from torchentropy.backends.devices import resolve_devices
from torchentropy.backends.feeding import Feeder

if not torch.cuda.is_available():
    pytest.skip("there is no CUDA GPU", allow_module_level=True)

MHDE = te.preset("mhde", backend="cuda")


def recording(channels, length):
    return torch.randn(channels, length, generator=torch.Generator().manual_seed(0))


class TestKernels(BackendContract, KernelChecks):
    backend = device = "cuda"


class TestTorchOnGpu(BackendContract):
    backend, device = "torch", "cuda"


@pytest.mark.parametrize("operation", EVERY_KERNEL, ids=str)
def test_every_kernel(operation):
    """Small enough for compute-sanitizer."""
    assert_matches_torch(operation, awkward_windows(700).cuda(), 1e-3)


@pytest.mark.parametrize(
    "name", ["mhde", "imvmaape", "mhfe", "upemd-imvmaape", "upemd-pe", "resonance", "diagnosis"]
)
def test_a_full_card_repeats_bit_for_bit(name):
    windows = recording(2, 2048).cuda().expand(3000, -1, -1)
    features = te.preset(name, backend="cuda")(windows)
    assert torch.equal(features, features[:1].expand_as(features))


@pytest.mark.parametrize("kind", MEASURES, ids=lambda kind: kind.__name__)
def test_every_measure_repeats_bit_for_bit_on_a_full_card(kind):
    windows = recording(2, 2048).cuda().expand(1000, -1, -1)
    views = [te.Composite(5), te.TimeShift(5), te.BlockVariance(5)]
    features = te.Extractor([(view, kind()) for view in views], backend="cuda")(windows)
    torch.testing.assert_close(
        features, features[:1].expand_as(features), rtol=0, atol=0, equal_nan=True
    )


def test_a_cuda_graph_replays_a_kernel_that_has_been_used():
    extractor = te.preset("imvmaape", backend="cuda")
    first, second = recording(4, 2048).cuda().view(2, 1, 2, 2048)
    expected, graph = extractor(second), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        features = extractor(first)
    first.copy_(second)
    graph.replay()
    assert torch.equal(features, expected)


def test_a_kernel_runs_on_the_current_stream_without_waiting():
    windows = recording(1, 2048).cuda()[None]
    expected, late = MHDE(windows), torch.zeros_like(windows)
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        # Leave memory cached for this stream, since allocating it may wait for the device.
        MHDE(late)
        torch.cuda.synchronize()
        torch.cuda._sleep(10**9)
        features = MHDE(late.copy_(windows))
    assert not side.query()
    side.synchronize()
    assert torch.equal(features, expected)


def test_any_thread_can_use_any_device():
    windows = recording(1, 2048)[None]
    expected = MHDE(windows.cuda()).cpu()
    for index in range(torch.cuda.device_count()):
        features = ThreadPoolExecutor().submit(MHDE, windows.cuda(index)).result()
        assert features.device.index == index
        assert torch.cuda.current_device() == 0
        torch.testing.assert_close(features.cpu(), expected)


@pytest.mark.parametrize("hop", [100, 2048, 3000])
@pytest.mark.parametrize("pinned", [False, True])
def test_streaming_gives_the_same_bits(hop, pinned, monkeypatch):
    monkeypatch.setattr(streaming, "BATCH_BYTES", 2**20)
    samples = recording(2, 2_000_000)
    windows = (samples.pin_memory() if pinned else samples).unfold(1, 2048, hop).transpose(0, 1)
    assert torch.equal(MHDE.stream(windows, "cuda"), MHDE(windows.cuda()).cpu())


def test_streaming_survives_running_out_of_memory():
    windows = recording(2**15, 2048)[:, None]
    expected = MHDE(windows.cuda()).cpu()
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 48 * 2**20
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        assert torch.equal(MHDE.stream(windows, "cuda"), expected)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.parametrize(
    "starts",
    [np.arange(3, 400_000, 512), np.r_[0:200_000:512, 200_001:400_000:512]],
    ids=["even", "uneven"],
)
def test_many_threads_feed_from_pinned_shared_memory(starts):
    memory = np.frombuffer(mmap.mmap(-1, 16 * 2**22), np.uint8)
    slots = memory.view(np.float32).reshape(16, 2, -1)
    slots[:] = recording(32, 2**19).view(slots.shape).numpy()
    feeder = Feeder(MHDE, resolve_devices("cuda:0"))
    with feeder.pinned(memory), ThreadPoolExecutor(16) as threads:
        assert torch.from_numpy(slots[1]).is_pinned()
        fed = list(threads.map(lambda slot: feeder(slot[:, :410_000], starts, 2048), slots))
    assert not torch.from_numpy(slots[1]).is_pinned()
    for slot, features in zip(slots, fed, strict=True):
        windows = torch.from_numpy(np.stack([slot[:, at : at + 2048] for at in starts]))
        np.testing.assert_array_equal(features, MHDE(windows.cuda()).cpu())


def test_a_refusal_to_pin_leaves_no_error_behind():
    feeder, memory = Feeder(MHDE, ["cuda:0"]), np.frombuffer(mmap.mmap(-1, 2**20), np.uint8)
    with feeder.pinned(memory), feeder.pinned(memory):
        assert torch.ones(3, device="cuda").sum() == 3


FAULT = """
import sys, numpy, torch
from torchentropy.backends.feeding import Feeder
feeder = Feeder(lambda x: x[torch.full((1,), 99, device=x.device), 0], ["cuda:0"])
try:
    feeder(numpy.zeros((1, 8), "float32"), numpy.arange(1), 8)
except OSError as error:
    print(error)
    sys.exit(2)
"""


def test_a_real_fault_ends_in_a_message_and_not_an_abort():
    done = subprocess.run([sys.executable, "-c", FAULT], capture_output=True, text=True)
    assert done.returncode == 2, done.stderr
    assert "a kernel faulted on cuda:0" in done.stdout
