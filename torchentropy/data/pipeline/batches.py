"""Pack the windows of consecutive recordings into slots, for one call of the kernels each."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from torchentropy.data.formats.streams.stream import PIECE, new_room
from torchentropy.data.pipeline.records import Failure, Record
from torchentropy.data.pipeline.schema import Header, Schema
from torchentropy.data.pipeline.spans import read_spans
from torchentropy.data.pipeline.windowing import Windowing
from torchentropy.data.sources.source import Source

SLOT_BYTES = 16 << 20
# A GPU is done with a batch so soon that the Python for each would cap its speed. Its job
# fills both of a reader's slots, so that one is read while the other is computed.
LARGEST_SLOT_BYTES, GPU_JOB_BYTES = 64 << 20, 128 << 20
# Windows that overlap take little room, but a batch of too many would take long.
SLOT_WINDOWS = 8192
_FLOAT32 = np.dtype(np.float32)

#: Gives the bytes of a slot for the next batch, once the batch that last used them is done with.
TakeSlot = Callable[[], np.ndarray]


class Batch(NamedTuple):
    """Spans end to end in `samples`, (channels, time), and the start of each of their windows.

    Samples that windows share are there once. They last until the next batch is asked for.
    `places`, if they were asked for, number each window within its recording.
    """

    samples: np.ndarray
    starts: np.ndarray
    places: np.ndarray | None = None


def read_batches(
    sources: Sequence[Source],
    windowing: Windowing,
    schema: Schema | None,
    take_slot: TakeSlot,
    with_places: bool = False,
) -> Iterator[Batch | list[tuple[Record | Header | Failure, int]]]:
    """Yield the sources' windows in batches, and then one list of how each source ended.

    Each outcome in that list comes with the number of the source's first window, among those of
    all the batches. The windows that a source gave before it failed belong to none.
    """
    outcomes: list[Record | Header | Failure] = []
    firsts: list[int] = []

    def places(numbers: np.ndarray) -> np.ndarray:
        edges = np.array(firsts)
        return numbers - edges[edges.searchsorted(numbers, "right") - 1]

    packer = _Packer(windowing, take_slot, places if with_places else None)
    room = packer.room if windowing.step == windowing.window else None
    for source in sources:
        firsts.append(packer.windows)
        try:
            for item in read_spans(source, windowing, schema, room):
                if isinstance(item, np.ndarray):
                    yield from packer.add(item)
                else:
                    outcome = item
            outcomes.append(outcome)
        except Exception as error:  # Parsers raise all kinds on a damaged file; the rest go on.
            outcomes.append(Failure.of(source, error))
    yield from packer.flush()
    yield list(zip(outcomes, firsts, strict=True))


class _Packer:
    """Copies spans into one slot after another. `windows` counts all that it has taken."""

    def __init__(
        self,
        windowing: Windowing,
        take_slot: TakeSlot,
        places: Callable[[np.ndarray], np.ndarray] | None,
    ) -> None:
        self.windows = 0
        self._windowing, self._take_slot, self._places = windowing, take_slot, places
        self._slot = self._lent = np.empty((0, 0))
        # The samples and the windows in the slot, and how many more windows it takes.
        self._used = self._count = self._free = 0
        # Each span's first sample in the slot, and its windows.
        self._spans: list[tuple[int, int]] = []

    def room(self, channels: int, most: int) -> np.ndarray:
        """Lend the memory where the next windows go, so that `add` need not copy them."""
        if not self._count:
            self._open(channels, _FLOAT32)
        slot, window = self._slot, self._windowing.window
        if slot.dtype != _FLOAT32 or len(slot) != channels:
            return new_room(channels, most)
        length = min(most, (PIECE // (channels * window) or 1) * window, self._free * window)
        self._lent = slot[:, self._used : self._used + length]
        return self._lent

    def add(self, span: np.ndarray) -> Iterator[Batch]:
        """Put a span in the slot, yielding each batch that this completes."""
        windowing, left = self._windowing, self._windowing.count(span.shape[1])
        if self._slot.dtype != span.dtype or len(self._slot) != len(span):
            yield from self.flush()
        while left:
            if not self._free:
                self._open(len(span), span.dtype)
            count = min(left, self._free)
            start, length = self._used, windowing.samples(count)
            if span is not self._lent:  # NumPy also skips a view that is in place.
                self._slot[:, start : start + length] = span[:, :length]
            self._spans.append((start, count))
            self._used, self._count = start + length, self._count + count
            self.windows, left = self.windows + count, left - count
            room = windowing.count(self._slot.shape[1] - self._used)
            self._free = min(room, SLOT_WINDOWS - self._count)
            if left:
                span = span[:, count * windowing.step :]
            if not self._free:
                yield from self.flush()

    def flush(self) -> Iterator[Batch]:
        """Yield the batch that is in the slot, if any, and leave the slot."""
        if self._count:
            firsts, counts = np.array(self._spans).T
            step = self._windowing.step
            origins = np.repeat(firsts - (counts.cumsum() - counts) * step, counts)
            numbers = np.arange(self._count)
            places = self._places(numbers + self.windows - self._count) if self._places else None
            yield Batch(self._slot[:, : self._used], origins + numbers * step, places)
        self._slot, self._spans = np.empty((0, 0)), []
        self._used = self._count = self._free = 0

    def _open(self, channels: int, dtype: np.dtype) -> None:
        # Rows start on cache lines.
        memory = self._take_slot()
        length = len(memory) // (64 * channels) * 64 // dtype.itemsize
        if length < self._windowing.window:
            self._slot = np.empty((channels, self._windowing.window), dtype)
        else:
            self._slot = np.ndarray((channels, length), dtype, memory)
        self._free = min(self._windowing.count(self._slot.shape[1]), SLOT_WINDOWS)
