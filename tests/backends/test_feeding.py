"""The feeder, on the CPU and on a stand-in for GPUs."""

import mmap
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import torchentropy as te
from tests.backends.cuda.stand_in import Cuda
from torchentropy.backends import feeding
from torchentropy.backends.cuda.lanes import LANES
from torchentropy.backends.devices import DeviceError
from torchentropy.backends.feeding import Feeder

WINDOW = 40
STARTS = {
    "side by side": np.arange(0, 961, 40),
    "overlapping": np.arange(5, 961, 10),
    "with gaps": np.arange(0, 961, 96),
    "with seams": np.r_[0:300:10, 337:700:10, 960],
    "one": np.array([17]),
}
EVEN = STARTS["overlapping"]
each_spacing = pytest.mark.parametrize("starts", STARTS.values(), ids=STARTS)


def function(windows):
    """Depends on every sample and on its place."""
    return (windows.double() * torch.arange(1, WINDOW + 1)).sum(2)


def expected(samples, starts):
    rows = [samples[:, start : start + WINDOW] @ np.arange(1.0, WINDOW + 1) for start in starts]
    return np.float32(rows)


def slot(dtype=np.float32, seed=0, channels=3):
    """Shared memory, and samples in it whose rows are further apart than they are long."""
    memory = np.frombuffer(mmap.mmap(-1, 2**16), np.uint8)
    samples = memory.view(dtype)[: channels * 1500].reshape(channels, -1)[:, :1000]
    samples[:] = np.random.default_rng(seed).integers(-999, 999, samples.shape)
    return memory, samples


def assert_feeds(feeder, samples, starts=EVEN):
    features = feeder(samples, starts, WINDOW)
    np.testing.assert_array_equal(features, expected(samples, starts), strict=True)
    assert features.flags.c_contiguous
    assert features.flags.owndata


def feed_together(feeder, threads, calls):
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda seed: assert_feeds(feeder, slot(seed=seed)[1]), range(calls)))


@pytest.fixture
def cuda(monkeypatch):
    return Cuda(monkeypatch)


@each_spacing
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("device", ["cpu", "cuda:0"])
def test_the_features_are_those_of_each_window(starts, dtype, device, cuda):
    assert_feeds(Feeder(function, [device]), slot(dtype)[1], starts)


@pytest.mark.parametrize("name", ["mhde", "spectrum"])
def test_a_window_gives_the_same_bits_however_it_is_cut(name):
    samples = np.random.default_rng(0).standard_normal((2, 9000), np.float32)
    feeder, even = Feeder(te.preset(name), ["cpu"]), np.arange(1, 6000, 501)
    some = [0, 1, 5, 11]
    features = feeder(samples, even, 2048)
    np.testing.assert_array_equal(feeder(samples, even[some], 2048), features[some])
    windows = np.stack([samples[:, start : start + 2048] for start in even])
    np.testing.assert_array_equal(features, te.preset(name)(windows))


@pytest.mark.parametrize("starts", [[], [-1, 5], [0, 961]])
def test_windows_outside_the_samples_are_refused(starts):
    with pytest.raises(IndexError, match="outside the 1000 samples"):
        Feeder(function, ["cpu"])(slot()[1], np.int64(starts), WINDOW)


def test_even_windows_are_a_view_on_the_cpu():
    samples, seen = slot()[1], []
    assert_feeds(Feeder(lambda x: seen.append(x) or function(x), ["cpu"]), samples)
    assert [x.data_ptr() for x in seen] == [samples[:, 5:].ctypes.data]


@pytest.mark.parametrize("device", ["cpu", "cuda:0"])
def test_uneven_windows_are_gathered_in_bounded_chunks(device, cuda, monkeypatch):
    monkeypatch.setattr(feeding, "GATHER_BYTES", 30 * 3 * WINDOW * 4)
    sizes = []
    feeder = Feeder(lambda x: sizes.append(len(x)) or function(x), [device])
    assert_feeds(feeder, slot()[1], STARTS["with seams"])
    assert sizes == [30, 30, 8]
    assert sum(cuda.uploads) == (0 if device == "cpu" else 3000)


def test_the_cpu_takes_one_call_at_a_time():
    busy = threading.Lock()

    def alone(windows):
        assert busy.acquire(blocking=False)
        time.sleep(0.002)
        busy.release()
        return function(windows)

    feed_together(Feeder(alone, ["cpu"]), 8, 16)


@each_spacing
@pytest.mark.parametrize("channels", [1, 3])
def test_samples_cross_the_bus_once_and_straight_from_a_pinned_slot(starts, channels, cuda):
    feeder, (memory, samples) = Feeder(function, ["cuda:0"]), slot(channels=channels)
    with feeder.pinned(memory):
        assert_feeds(feeder, samples, starts)
    assert memory.ctypes.data not in cuda.pinned
    assert sum(cuda.uploads) == channels * (starts[-1] + WINDOW - starts[0])
    assert sum(cuda.stagings) == 0


def test_memory_that_cannot_be_pinned_is_copied_on_the_host(cuda):
    def refuse(address, size):
        raise RuntimeError("cuMemHostRegister failed with CUDA_ERROR_INVALID_VALUE")

    feeder, (memory, samples) = Feeder(function, ["cuda:0"]), slot()
    cuda.pin = refuse
    with feeder.pinned(memory):
        del cuda.pin
        assert_feeds(feeder, samples)
    assert sum(cuda.stagings) == sum(cuda.uploads) > 0


def test_without_a_gpu_nothing_is_pinned(cuda):
    with Feeder(function, ["cpu"]).pinned(slot()[0]):
        assert not cuda.pinned


@pytest.mark.parametrize("gpus", [1, 2])
def test_calls_fill_every_lane_of_every_gpu_at_once(gpus, cuda):
    all_lanes, used = threading.Barrier(gpus * LANES, timeout=30), []

    def waiting():
        assert len(cuda.current.unfinished) == 1
        used.append(cuda.current)
        all_lanes.wait()

    cuda.waiting = waiting
    feed_together(Feeder(function, [f"cuda:{index}" for index in range(gpus)]), 32, 36)
    assert Counter(used) == dict.fromkeys(cuda.streams, 36 // (gpus * LANES))
    assert Counter(lane.device.index for lane in cuda.streams) == dict.fromkeys(range(gpus), LANES)


@pytest.mark.parametrize("starts", [EVEN, STARTS["with seams"]], ids=["even", "uneven"])
def test_the_batch_is_halved_until_it_fits_and_stays_so(starts, cuda):
    failed = []

    def cramped(windows):
        if len(windows) > 30:
            failed.append(len(windows))
            raise torch.OutOfMemoryError
        return function(windows)

    feeder = Feeder(cramped, ["cuda:0"])
    for _ in range(2):
        assert_feeds(feeder, slot()[1], starts)
    assert failed == [len(starts), len(starts) // 2]
    assert cuda.emptied == 2


def test_a_gpu_with_room_for_one_batch_closes_its_other_lanes(cuda):
    room = threading.Lock()

    def cramped(windows):
        if not room.acquire(blocking=False):
            raise torch.OutOfMemoryError
        time.sleep(0.001)
        room.release()
        return function(windows)

    feed_together(Feeder(cramped, ["cuda:0"]), 4, 4)


def test_a_window_that_never_fits_is_an_error_each_time(cuda):
    def too_large(windows):
        raise torch.OutOfMemoryError("CUDA out of memory.\nSee the notes")

    feeder = Feeder(too_large, ["cuda:0", "cuda:1"])
    for _ in range(2 * LANES + 1):
        with pytest.raises(DeviceError, match=r"no room for one window.*\(CUDA out of memory.\)$"):
            feeder(slot()[1], EVEN, WINDOW)


def test_an_error_in_one_call_leaves_the_lanes_working(cuda):
    def picky(windows):
        if len(windows) == 1:
            raise RuntimeError("not this one")
        return function(windows)

    feeder = Feeder(picky, ["cuda:0"])
    for _ in range(LANES + 1):
        with pytest.raises(RuntimeError, match="not this one"):
            feeder(slot()[1], STARTS["one"], WINDOW)
    assert_feeds(feeder, slot()[1])


def test_a_kernels_fault_is_one_line_that_says_what_to_do(cuda):
    feeder = Feeder(function, ["cuda:1"])
    cuda.fault = "an illegal memory access was encountered"
    message = r"^a kernel faulted on cuda:1 .*illegal memory.*backend='torch'.*device='cpu'"
    for _ in range(LANES + 1):
        with pytest.raises(OSError, match=message):
            feeder(slot()[1], EVEN, WINDOW)


def test_a_gpu_that_another_program_holds_is_one_line(cuda, monkeypatch):
    def busy(device):
        raise torch.AcceleratorError("CUDA error: CUDA-capable device(s) is/are busy\nFor more")

    monkeypatch.setattr(torch.cuda, "Stream", busy)
    with pytest.raises(DeviceError, match=r"^cuda:0 is busy .*`device`"):
        Feeder(function, ["cuda:0"])
