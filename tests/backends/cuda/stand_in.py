"""A stand-in for `torch.cuda`: the host plays GPUs whose downloads finish only when waited for."""

import contextlib
import threading

import torch
from torch.overrides import TorchFunctionMode

from torchentropy.backends.cuda import driver, lanes


class Stream:
    def __init__(self, device):
        self.device, self.unfinished = device, []


class Cuda:
    """Watches pinned memory and the bus. An upload that makes the host wait is not counted."""

    def __init__(self, monkeypatch):
        self.free, self.pinned, self.buffers, self.streams = 2**40, {}, [], []
        #: The number of samples in each copy to the device, and in each copy on the host.
        self.uploads, self.stagings = [], []
        self.emptied, self.fault, self.thread = 0, None, threading.local()
        #: Called by each thread that waits for its lane.
        self.waiting = lambda: None
        names = "Stream Event stream device current_device synchronize empty_cache mem_get_info"
        for name in [*names.split(), "memory_reserved", "memory_allocated"]:
            monkeypatch.setattr(torch.cuda, name, getattr(self, name))
        monkeypatch.setattr(driver, "open_gpu", lambda device: self)
        monkeypatch.setattr(lanes, "_streams", lanes.cache(lanes._streams.__wrapped__))

    @property
    def current(self):
        return self.thread.stream

    def pin(self, address, size):
        self.pinned[address] = size

    def unpin(self, address):
        del self.pinned[address]

    def pin_tensor(self, x):
        self.buffers.append(x)
        self.pin(x.untyped_storage().data_ptr(), x.untyped_storage().nbytes())
        return x

    def is_pinned(self, x):
        return any(0 <= x.data_ptr() - at < size for at, size in self.pinned.copy().items())

    def finish(self, stream):
        if self.fault:
            raise torch.AcceleratorError(f"CUDA error: {self.fault}\nFor debugging consider...")
        while stream.unfinished:
            target, values = stream.unfinished.pop(0)
            target[...] = values

    def Stream(self, device):
        self.streams.append(Stream(device))
        return self.streams[-1]

    def Event(self, blocking):
        return Event(self)

    @contextlib.contextmanager
    def stream(self, stream):
        assert stream.device.index == self.thread.index
        self.thread.stream = stream
        with Bus(self):
            yield

    def device(self, index):
        self.thread.index = index
        return contextlib.nullcontext()

    def current_device(self):
        return 0

    def synchronize(self, device):
        self.finish(self.current)

    def mem_get_info(self, device):
        return self.free, 2**40

    def memory_reserved(self, device):
        return 0

    memory_allocated = memory_reserved

    def empty_cache(self):
        self.emptied += 1


class Event:
    def __init__(self, cuda):
        self.cuda = cuda

    def record(self, stream):
        self.stream = stream

    def synchronize(self):
        self.cuda.waiting()
        self.cuda.finish(self.stream)


class Bus(TorchFunctionMode):
    def __init__(self, cuda):
        super().__init__()
        self.cuda = cuda

    def __torch_function__(self, function, types, arguments=(), options=None):
        cuda, options = self.cuda, dict(options or {})
        if options.pop("pin_memory", False):
            return cuda.pin_tensor(function(*arguments, **options).fill_(-1))
        if getattr(options.get("device"), "type", None) == "cuda":
            assert options.pop("device") == cuda.current.device
        if function is torch.Tensor.is_pinned:
            return cuda.is_pinned(arguments[0])
        if function is torch.Tensor.copy_:
            target, source = arguments
            samples = 0 if source.dtype == torch.int64 else source.numel()
            if not options.get("non_blocking"):
                if cuda.is_pinned(target):
                    cuda.stagings.append(samples)
            elif cuda.is_pinned(target):
                cuda.current.unfinished.append((target, source))
                return target
            else:
                assert cuda.is_pinned(source)
                assert source.is_contiguous()
                assert target.is_contiguous()
                cuda.uploads.append(samples)
        return function(*arguments, **options)
