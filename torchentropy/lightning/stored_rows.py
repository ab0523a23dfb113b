"""A store's features as a data set, read from disk in shuffled blocks so that memory is bounded."""

import math
import tempfile
import threading
import weakref
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, IterableDataset

from torchentropy.data.splits.curation import Curated
from torchentropy.features.filling import Filler

#: Blocks from all over the part fill a buffer, within which the rows are shuffled.
BLOCK_BYTES, BUFFER_BYTES = 32 << 10, 128 << 20
_BLOCK = np.dtype([(name, np.int64) for name in ("row", "count", "recording", "start", "target")])


class RowFile:
    """Float32 rows in a nameless temporary file. Unlike Parquet's, any few can be read quickly.

    Attributes:
        width: The features in a row.
        count: The rows so far.
    """

    def __init__(self, width: int) -> None:
        self.width, self.count = width, 0
        self._file, self._turn = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, values: np.ndarray) -> None:
        """Add rows at the end. All are added before any is read."""
        try:
            self._file.write(np.ascontiguousarray(values, np.float32).data)
        except OSError as error:
            error.add_note(f"The features are copied to {tempfile.gettempdir()}; TMPDIR moves that")
            raise
        self.count += len(values)

    def read(self, firsts: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Read so many rows from each of these on, into one array."""
        values, filled = np.empty((counts.sum(), self.width), np.float32), 0
        with self._turn:
            for first, count in zip(firsts.tolist(), counts.tolist(), strict=True):
                self._file.seek(4 * self.width * first)
                self._file.readinto(values[filled : filled + count].data)
                filled += count
        return values


class StoredRows(Dataset[tuple[Tensor, Tensor]]):
    """Pairs of a window's stored features, float32, and its class index. They stay on disk."""

    def __init__(
        self, file: RowFile, curated: Curated, windows: np.ndarray, targets: np.ndarray, hop: int
    ) -> None:
        self._file, self._hop = file, hop
        rows, owners = curated.rows[windows], curated.owners[windows]
        is_first = np.ones(len(rows), bool)
        is_first[1:] = (np.diff(rows) != 1) | (np.diff(owners) != 0)
        is_first[:: max(1, BLOCK_BYTES // self._row_bytes)] = True
        self._firsts = np.flatnonzero(is_first)
        blocks = self._blocks = np.empty(len(self._firsts), _BLOCK)
        blocks["row"], blocks["count"] = rows[is_first], np.diff(self._firsts, append=len(rows))
        blocks["recording"], blocks["target"] = owners[is_first], targets[owners[is_first]]
        blocks["start"], self._length = curated.starts[windows[is_first]], len(rows)

    @property
    def recordings(self) -> Tensor:
        """Each row's recording, as a position in the data module's `sources`."""
        return self._for_each_row("recording")

    @property
    def starts(self) -> Tensor:
        """Each row's first sample in that recording."""
        places = np.arange(len(self)) - self._firsts.repeat(self._blocks["count"])
        return self._for_each_row("start") + torch.from_numpy(places * self._hop)

    @property
    def targets(self) -> Tensor:
        """Each row's class, as a position in the data module's `classes`."""
        return self._for_each_row("target")

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        index = range(len(self))[index]
        number = self._firsts.searchsorted(index, "right") - 1
        row = self._blocks["row"][[number]] + index - self._firsts[number]
        values = self._file.read(row, np.ones(1, int))[0]
        return torch.from_numpy(values), torch.tensor(self._blocks["target"][number])

    @property
    def _row_bytes(self) -> int:
        # Each row in a buffer also has a target and a place in the shuffle.
        return 4 * self._file.width + 16

    def _for_each_row(self, name: str) -> Tensor:
        return torch.from_numpy(self._blocks[name].repeat(self._blocks["count"]))

    def _buffers(
        self, random: np.random.Generator | None, first: int, stop: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the features and targets from `first` to `stop`, in an order of the blocks."""
        blocks = self._blocks[random.permutation(len(self._blocks))] if random else self._blocks
        ends = blocks["count"].cumsum()
        begins = ends - blocks["count"]
        count = math.ceil((stop - first) * self._row_bytes / BUFFER_BYTES)
        for low, high in pairwise(np.linspace(first, stop, count + 1).astype(int).tolist()):
            own = slice(ends.searchsorted(low, "right"), begins.searchsorted(high))
            skipped = np.maximum(low - begins[own], 0)
            counts = np.minimum(ends[own], high) - begins[own] - skipped
            rows = blocks["row"][own] + skipped
            yield self._file.read(rows, counts), blocks["target"][own].repeat(counts)


def fit_filler(rows: StoredRows) -> Filler:
    """Find each feature's finite extremes, a buffer at a time."""
    extremes = []
    for values, _ in rows._buffers(None, 0, len(rows)):
        is_finite = np.isfinite(values)
        extremes.append(values.min(axis=0, where=is_finite, initial=np.inf))
        extremes.append(values.max(axis=0, where=is_finite, initial=-np.inf))
    return Filler.fit(np.stack(extremes))


class StoredBatches(IterableDataset[tuple[Tensor, Tensor]]):
    """The batches of one process's share of a part.

    Training shares are equal, so that no process waits for another's last step. The few rows that
    this leaves over are others in each epoch.
    """

    def __init__(
        self,
        rows: StoredRows,
        batch_size: int,
        shuffle: bool,
        filler: Filler | None,
        rank: int = 0,
        processes: int = 1,
        seed: int = 0,
    ) -> None:
        if batch_size < 1:
            raise ValueError(f"batch_size must be a whole number above 0, not {batch_size}")
        self._rows, self._batch_size, self._filler = rows, batch_size, filler
        self._shuffle, self._seed, self._is_shared = shuffle, seed, processes > 1
        self.epoch = 0
        share = len(rows) // processes if shuffle else math.ceil(len(rows) / processes)
        self._first = max(0, min(rank * share, len(rows) - share))
        self._stop = self._first + share

    def __len__(self) -> int:
        return math.ceil((self._stop - self._first) / self._batch_size)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        random = None
        if self._shuffle:
            # Processes must agree on the order of the blocks. One alone follows torch's seed.
            draw = self.epoch if self._is_shared else int(torch.randint(2**62, ()))
            random, self.epoch = np.random.default_rng([self._seed, draw]), self.epoch + 1
        return self._batches(random)

    def _batches(self, random: np.random.Generator | None) -> Iterator[tuple[Tensor, Tensor]]:
        held: list[tuple[np.ndarray, np.ndarray]] = []
        room = self._batch_size
        for values, targets in self._rows._buffers(random, self._first, self._stop):
            order = random.permutation(len(values)) if random else np.arange(len(values))
            while len(order):
                chosen, order = order[:room], order[room:]
                held.append((values.take(chosen, axis=0), targets[chosen]))
                room -= len(chosen)
                if not room:
                    yield self._batch(held)
                    held, room = [], self._batch_size
        if held:
            yield self._batch(held)

    def _batch(self, pieces: list[tuple[np.ndarray, np.ndarray]]) -> tuple[Tensor, Tensor]:
        pair = pieces[0] if len(pieces) == 1 else map(np.concatenate, zip(*pieces, strict=True))
        values, targets = map(torch.from_numpy, pair)
        if self._filler and not np.isfinite(values.numpy()).all():
            values = self._filler.fill_tensor(values)
        return values, targets
