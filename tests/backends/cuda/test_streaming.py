"""Streaming's logic, with the host playing a GPU whose copies finish only when waited for."""

import contextlib

import pytest
import torch
from torch.overrides import TorchFunctionMode

from torchentropy.backends.cuda import streaming

RECORDING = torch.arange(3 * 1000.0).view(3, 1000)
LENGTH = 40


def cut(recording, hop):
    return recording.unfold(1, LENGTH, hop).transpose(0, 1)


def function(windows):
    """Depends on every sample and on its place."""
    return (windows.double() * torch.arange(1, LENGTH + 1)).sum(2)


def memory(x):
    return x.untyped_storage().data_ptr()


class Stream:
    def __init__(self, index):
        self.unfinished, self.awaited = [], []

    def record_event(self):
        return Event(self)

    def wait_event(self, event):
        self.awaited.append(event.stream)


class Event:
    def __init__(self, stream):
        self.stream, self.copies = stream, list(stream.unfinished)

    def synchronize(self):
        for target, values in self.copies:
            target[...] = values
        del self.stream.unfinished[: len(self.copies)]


class Cuda(TorchFunctionMode):
    """Stands in for `torch.cuda`, and watches pinned memory and the bus."""

    Stream = Stream

    def __init__(self):
        super().__init__()
        self.free, self.pinned, self.current = 2**40, {}, None
        self.uploaded = self.staged = self.emptied = 0

    def __torch_function__(self, function, types, arguments=(), options=None):
        options = dict(options or {})
        if options.pop("pin_memory", False):
            return self.pin(function(*arguments, **options).fill_(-1))
        if function is torch.Tensor.is_pinned:
            return memory(arguments[0]) in self.pinned
        if function is torch.Tensor.copy_:
            target, source = arguments
            if not options.get("non_blocking"):
                assert memory(target) in self.pinned
                self.staged += source.numel()
            elif memory(target) in self.pinned:
                self.current.unfinished.append((target, source))
                return target
            else:
                # Any other copy would make the host wait.
                assert memory(source) in self.pinned
                assert source.is_contiguous()
                assert target.is_contiguous()
                self.uploaded += source.numel()
        return function(*arguments, **options)

    def pin(self, x):
        self.pinned[memory(x)] = x
        return x

    @contextlib.contextmanager
    def stream(self, stream):
        self.current = stream
        yield

    def device(self, device):
        return self

    def current_device(self):
        return 0

    def mem_get_info(self):
        return self.free, 2**40

    def memory_reserved(self):
        return 0

    memory_allocated = memory_reserved

    def empty_cache(self):
        self.emptied += 1


@pytest.fixture
def cuda(monkeypatch):
    monkeypatch.setattr(streaming, "cuda", Cuda())
    monkeypatch.setattr(streaming, "BATCH_BYTES", 7 * 3 * LENGTH * 4)
    streaming._lanes.cache_clear()
    yield streaming.cuda
    streaming._lanes.cache_clear()


def assert_streams(windows, through=function):
    assert torch.equal(streaming.stream(through, windows, torch.device("cpu")), function(windows))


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
def test_each_sample_crosses_the_bus_once(layout, pinned, cuda):
    windows, samples = LAYOUTS[layout]
    assert_streams(cuda.pin(windows) if pinned else windows)
    assert cuda.uploaded == samples
    assert pinned or cuda.staged == samples


@pytest.mark.parametrize("layout", ["separate", "overlapping", "interleaved channels"])
def test_pinned_windows_are_not_copied_on_the_host(layout, cuda):
    assert_streams(cuda.pin(LAYOUTS[layout][0]))
    assert cuda.staged == 0


def test_batches_take_turns_on_the_lanes_and_are_in_flight_together(cuda):
    used, in_flight = [], []

    def watched(windows):
        # The samples that this batch shares with the last one were written on that one's lane.
        assert cuda.current.awaited[-1:] == used[-1:]
        used.append(cuda.current)
        in_flight.append(sum(len(lane.unfinished) for lane in set(used)))
        return function(windows)

    assert_streams(cut(RECORDING, 10), watched)
    assert len(set(used)) == streaming.LANES
    assert used[streaming.LANES :] == used[: -streaming.LANES]
    assert set(in_flight[streaming.LANES :]) == {streaming.LANES - 1}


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
        if len(sizes) > 2 and len(windows) > 2:
            raise torch.OutOfMemoryError
        return function(windows)

    assert_streams(LAYOUTS[layout][0], cramped)
    assert sizes[:6] == [7, 7, 7, 3, 1, 1]
    assert cuda.emptied == 2


def test_a_window_that_never_fits_is_an_error(cuda):
    def too_large(windows):
        raise torch.OutOfMemoryError("no room")

    with pytest.raises(torch.OutOfMemoryError, match="no room"):
        assert_streams(cut(RECORDING, 10), too_large)
