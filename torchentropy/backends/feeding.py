"""A long-lived pipeline from stretches of samples on the host to their windows' features."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from torchentropy.backends.devices import DeviceError, first_line
from torchentropy.common.option_names import option
from torchentropy.methods.stopping import stopped_by

if TYPE_CHECKING:
    from torchentropy.backends.cuda.lanes import Upload

# The most that is copied at once to line up unevenly spaced windows.
GATHER_BYTES = 2**24


class Feeder:
    """Computes features for any number of threads, on the GPUs among `devices` or else the first.

    `function` maps (windows, channels, time) to (windows, features), and treats each window alone.
    """

    def __init__(self, function: Callable[[Tensor], Tensor], devices: Sequence[str]) -> None:
        self._function = function
        self._stop = threading.Event()
        named = [torch.device(name) for name in devices]
        gpus = [device for device in named if device.type == "cuda"]
        self._lanes = None
        if gpus:  # A run on the CPU imports nothing of the cuda back end.
            from torchentropy.backends.cuda.lanes import Lanes

            self._lanes = Lanes(self._compute, gpus)
        self.has_gpu = bool(gpus)
        self._device = self._lanes.devices[0] if self._lanes else named[0]
        # One call already spreads over all of torch's threads.
        self._turn = threading.Lock()

    def stop(self) -> None:
        """From any thread: make the calls under way, and all later ones, raise `CancelledError`.

        On a CPU they end within a moment. A kernel that a GPU has begun runs to its end.
        """
        self._stop.set()

    def pinned(self, memory: np.ndarray) -> AbstractContextManager[None]:
        """Let the GPUs copy straight from contiguous `memory`, where the driver allows that."""
        if not self._lanes:
            return nullcontext()
        from torchentropy.backends.cuda import driver

        return driver.page_locked(memory.ctypes.data, memory.nbytes, self._device)

    def __call__(self, samples: np.ndarray, starts: np.ndarray, window: int) -> np.ndarray:
        """Compute the float32 features of the windows of (channels, n) `samples` at `starts`.

        There must be one or more starts, ascending. Nothing reads `samples` once this has returned.
        """
        if len(starts) == 0 or starts[0] < 0 or starts[-1] + window > samples.shape[1]:
            raise IndexError(f"no windows, or some outside the {samples.shape[1]} samples")

        def cut(part: slice, upload: "Upload") -> Iterator[Tensor]:
            return _cut(samples, starts[part], window, upload)

        if self._lanes:
            try:
                parts = self._lanes.run(len(starts), cut)
            except torch.OutOfMemoryError as error:
                raise DeviceError(
                    "the GPU has no room for one window; free it, or use "
                    f"{option('device', 'cpu')} ({first_line(error)})"
                ) from error
        else:
            with self._turn:
                batches = cut(slice(None), lambda host: host)
                parts = [self._compute(self._move(windows)).cpu() for windows in batches]
        if len(parts) == 1 and parts[0].dtype == torch.float32 and self._lanes:
            return parts[0].numpy()  # The lane's own copy.
        features = np.empty((len(starts), parts[0].shape[1]), np.float32)
        return np.concatenate([part.numpy() for part in parts], out=features)

    def _compute(self, windows: Tensor) -> Tensor:
        with stopped_by(self._stop):
            return self._function(windows)

    def _move(self, x: Tensor) -> Tensor:
        # Apple's GPUs have no float64, and rounding the samples would change the features.
        return x if x.dtype == torch.float64 else x.to(self._device)


def _cut(
    samples: np.ndarray, starts: np.ndarray, window: int, upload: "Upload"
) -> Iterator[Tensor]:
    """Upload the samples under the windows once, and yield the windows in batches."""
    first, count = int(starts[0]), len(starts)
    # `from_numpy` is far quicker, but warns of a read-only array.
    as_tensor = torch.from_numpy if samples.flags.writeable else torch.from_dlpack
    stretch = upload(as_tensor(samples[:, first : starts[-1] + window]))
    (channels, length), (channel_stride, time_stride) = stretch.shape, stretch.stride()

    def every(hop: int, count: int) -> Tensor:
        strides = hop * time_stride, channel_stride, time_stride
        return stretch.as_strided((count, channels, window), strides)

    hop = int(starts[1]) - first if count > 1 else window
    if (starts[1:] - starts[:-1] == hop).all():
        yield every(hop, count)
        return
    candidates = every(1, length - window + 1)
    chosen = upload(torch.from_numpy(starts - first))
    step = max(1, GATHER_BYTES // (channels * window * samples.itemsize))
    for offsets in chosen.split(step):
        yield candidates.index_select(0, offsets)
