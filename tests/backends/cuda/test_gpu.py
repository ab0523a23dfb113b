"""The tests that need a GPU."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import torchentropy as te
from tests.backends.contract import BackendContract
from tests.backends.cuda.cases import EVERY_KERNEL, assert_matches_torch, awkward_windows
from tests.backends.cuda.kernel_checks import KernelChecks
from torchentropy.backends.cuda import streaming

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


@pytest.mark.parametrize("name", ["mhde", "imvmaape", "mhfe", "upemd-imvmaape"])
def test_a_full_card_repeats_bit_for_bit(name):
    windows = recording(2, 2048).cuda().expand(3000, -1, -1)
    features = te.preset(name, backend="cuda")(windows)
    assert torch.equal(features, features[:1].expand_as(features))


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
