"""Windows of recordings in memory, as a data set and as batches."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.utils.data import Dataset, default_collate


class Windows(Dataset[tuple[Tensor, Tensor]]):
    """Pairs of a window, (channels, time), and its class index.

    Windows are float32, or all float64 if rounding would damage one of the recordings.

    Attributes:
        recordings: Each window's recording, as a position in the data module's `sources`.
        starts: Each window's first sample in that recording.
        targets: Each window's class, as a position in the data module's `classes`.
    """

    def __init__(self, samples: Tensor, offsets: Tensor, rows: Tensor, window: int) -> None:
        # One tensor for all recordings, so that worker processes share it instead of copying it.
        self._samples, self._window = samples, window
        self.recordings, self.starts, self.targets = rows.T
        self._positions = offsets[self.recordings] + self.starts

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        start = int(self._positions[index])
        # Copies, so that a transform that works in place cannot change the recording.
        return self._samples[:, start : start + self._window].clone(), self.targets[index].clone()


class UnroundedBatch:
    """Windows and targets. A trainer rounds the tensors in any tuple before its hooks see them."""

    def __init__(self, windows: Tensor, targets: Tensor) -> None:
        self._pair = windows, targets

    @classmethod
    def collate(cls, items: list[tuple[Tensor, Tensor]]) -> "UnroundedBatch":
        return cls(*default_collate(items))

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self._pair)

    def __len__(self) -> int:
        return len(self._pair)

    def __getitem__(self, index: int) -> Tensor:
        return self._pair[index]

    def pin_memory(self) -> "UnroundedBatch":
        return UnroundedBatch(*(tensor.pin_memory() for tensor in self))

    def to(self, device: torch.device) -> "UnroundedBatch":
        windows, targets = self
        # Apple's GPUs have no float64, so such windows wait on the host until they are cast.
        if torch.device(device).type != "mps" or windows.dtype != torch.float64:
            windows = windows.to(device, non_blocking=windows.is_pinned())
        return UnroundedBatch(windows, targets.to(device, non_blocking=targets.is_pinned()))
