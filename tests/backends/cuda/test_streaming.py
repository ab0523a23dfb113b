"""Streaming's logic, with the host playing a GPU whose copies finish only when waited for."""

import threading

import pytest
import torch

from tests.backends.cuda.stand_in import Cuda
from torchentropy.backends.cuda import streaming
from torchentropy.backends.cuda.lanes import LANES

RECORDING = torch.arange(3 * 1000.0).view(3, 1000)
LENGTH = 40


def cut(recording, hop):
    return recording.unfold(1, LENGTH, hop).transpose(0, 1)


def function(windows):
    """Depends on every sample and on its place."""
    return (windows.double() * torch.arange(1, LENGTH + 1)).sum(2)


@pytest.fixture
def cuda(monkeypatch):
    monkeypatch.setattr(streaming, "BATCH_BYTES", 7 * 3 * LENGTH * 4)
    return Cuda(monkeypatch)


def assert_streams(windows, through=function):
    assert torch.equal(streaming.stream(through, windows, torch.device("cuda")), function(windows))


INTERLEAVED = RECORDING.T.contiguous().T
LAYOUTS = {
    "separate": (cut(RECORDING, 10).contiguous(), 97 * 3 * LENGTH),
    "overlapping": (cut(RECORDING, 10), 3000),
    "every sample starts a window": (cut(RECORDING, 1), 3000),
    "side by side": (cut(RECORDING, LENGTH), 3000),
    "with gaps": (cut(RECORDING, 96), 11 * 3 * LENGTH),
    "interleaved channels": (cut(INTERLEAVED, 10), 3000),
    "one channel of several": (cut(INTERLEAVED[1:2], 10), 1000),
    "every other sample": (cut(RECORDING[:, 1::2], 10), 1500),
    "every other window": (cut(RECORDING, 10)[2::2], 3 * 980),
    "one window": (cut(RECORDING, 10)[5:6], 3 * LENGTH),
    "one window repeated": (RECORDING[:, :LENGTH].expand(9, -1, -1), 9 * 3 * LENGTH),
    "integers": (cut(RECORDING.short(), 10), 3000),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("pinned", [False, True])
def test_each_sample_of_a_batch_crosses_the_bus_once(layout, pinned, cuda, monkeypatch):
    monkeypatch.setattr(streaming, "BATCH_BYTES", 2**26)
    windows, samples = LAYOUTS[layout]
    assert_streams(cuda.pin_tensor(windows) if pinned else windows)
    assert sum(cuda.uploads) == samples
    assert pinned or sum(cuda.stagings) == samples


@pytest.mark.parametrize("layout", LAYOUTS)
def test_many_batches_give_the_same_results(layout, cuda):
    assert_streams(LAYOUTS[layout][0])


def test_only_the_seams_between_batches_cross_twice(cuda):
    assert_streams(cut(RECORDING, 10))
    assert len(cuda.uploads) == 14
    assert sum(cuda.uploads) == 3000 + 13 * 3 * (LENGTH - 10)


@pytest.mark.parametrize("layout", ["separate", "overlapping", "interleaved channels"])
def test_pinned_windows_are_not_copied_on_the_host(layout, cuda):
    assert_streams(cuda.pin_tensor(LAYOUTS[layout][0]))
    assert not cuda.stagings


def test_batches_are_in_flight_together_on_lasting_streams(cuda):
    cuda.waiting = threading.Barrier(LANES, timeout=30).wait
    for _ in range(2):
        assert_streams(cut(RECORDING, 10)[: 7 * 4 * LANES])
    assert len(cuda.streams) == LANES


@pytest.mark.parametrize(("free", "size"), [(2**40, 7), (50_000, 2), (0, 1)])
def test_the_batch_follows_the_free_memory(free, size, cuda):
    cuda.free, sizes = free, []
    assert_streams(cut(RECORDING, 10), lambda x: sizes.append(len(x)) or function(x))
    assert max(sizes) == size


@pytest.mark.parametrize("layout", ["separate", "overlapping"])
def test_the_batch_shrinks_after_running_out_of_memory(layout, cuda):
    sizes = []

    def cramped(windows):
        sizes.append(len(windows))
        if len(windows) > 2:
            raise torch.OutOfMemoryError
        return function(windows)

    assert_streams(LAYOUTS[layout][0], cramped)
    failures = [size for size in sizes if size > 2]
    assert set(sizes) == {7, 3, 1}
    # Each lane may find out for itself, but only once.
    assert cuda.emptied == len(failures) <= 2 * LANES


def test_a_window_that_never_fits_is_an_error(cuda):
    def too_large(windows):
        raise torch.OutOfMemoryError("no room")

    with pytest.raises(torch.OutOfMemoryError, match="no room"):
        assert_streams(cut(RECORDING, 10), too_large)
