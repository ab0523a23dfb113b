"""Pack the windows of consecutive recordings into slots, for one call of the kernels each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from torchentropy.data.conformity import Sighting, Standard
from torchentropy.data.formats.stream import PIECE
from torchentropy.data.marks import examine, runs
from torchentropy.data.recording import Source, cut_windows
from torchentropy.data.records import FLAGS, Failure, Record
from torchentropy.data.windows import Cutting, read_spans

SLOT_BYTES = 16 << 20
# Windows that overlap take little room, but a batch of too many would take long.
SLOT_WINDOWS = 8192
_FLAG_NAMES = ["", *FLAGS]

#: Gives `SLOT_BYTES` of memory, once the batch that last used them is done with.
TakeSlot = Callable[[], np.ndarray]


class Batch(NamedTuple):
    """Spans end to end in `samples`, (channels, time), and each window's start and marks.

    Samples that windows share are there once. They last until the next batch is asked for.
    """

    samples: np.ndarray
    starts: np.ndarray
    marks: np.ndarray


class Ending(NamedTuple):
    """How a source ended, and the number of its first window among those of all the batches."""

    outcome: Record | Sighting | Failure
    first: int


def read_batches(
    sources: Sequence[Source], cutting: Cutting, standard: Standard | None, take_slot: TakeSlot
) -> Iterator[Batch | list[Ending]]:
    """Yield batches, and then how each source ended. Windows before a failure belong to none."""
    packer, endings = _Packer(cutting, take_slot), []
    for source in sources:
        first = packer.windows
        try:
            for item in read_spans(source, cutting, standard):
                if isinstance(item, np.ndarray):
                    yield from packer.add(item)
                else:
                    endings.append(Ending(item, first))
        except Exception as error:  # Parsers raise all kinds on a damaged file; the rest go on.
            endings.append(Ending(Failure.of(source, error), first))
    yield from packer.flush()
    yield packer.with_flags(endings)


class _Packer:
    def __init__(self, cutting: Cutting, take_slot: TakeSlot) -> None:
        self.windows = 0
        self._cutting, self._take_slot = cutting, take_slot
        self._slot = np.empty((0, 0))
        self._used = self._examined = self._examined_samples = 0
        self._starts = np.empty(0, np.int64)
        self._count = 0
        self._marks: list[np.ndarray] = []
        # For windows that may have flags: the first one's number, and their places in `FLAGS`.
        self._flags: list[tuple[int, np.ndarray]] = []

    def add(self, span: np.ndarray) -> Iterator[Batch]:
        """Copy a span into the slot, yielding each batch that this completes."""
        cutting = self._cutting
        while left := cutting.count(span.shape[1]):
            room = min(cutting.count(self._slot.shape[1] - self._used), SLOT_WINDOWS - self._count)
            if not room or (self._slot.dtype, len(self._slot)) != (span.dtype, len(span)):
                yield from self.flush()
                self._open(span)
                continue
            count = min(left, room)
            start, stop = self._used, self._used + cutting.samples(count)
            self._slot[:, start:stop] = span[:, : stop - start]
            self._starts[self._count : self._count + count] = np.arange(
                start, stop - cutting.window + 1, cutting.step
            )
            self._used, self._count, self.windows = stop, self._count + count, self.windows + count
            # While they are in cache, and yet many small recordings in one call.
            if (stop - self._examined_samples) * len(span) >= PIECE:
                self._examine()
            span = span[:, count * cutting.step :]

    def flush(self) -> Iterator[Batch]:
        if self._count:
            self._examine()
            starts, marks = self._starts[: self._count], np.concatenate(self._marks)
            yield Batch(self._slot[:, : self._used], starts, marks)
        self._slot, self._marks = np.empty((0, 0)), []
        self._used = self._count = self._examined = self._examined_samples = 0

    def with_flags(self, endings: list[Ending]) -> list[Ending]:
        """The endings, with what the samples showed added to each record's flags."""
        if not self._flags:
            return endings
        codes = np.zeros(self.windows, np.uint8)
        for first, some in self._flags:
            codes[first : first + len(some)] = some
        return [Ending(_flagged(outcome, codes[first:]), first) for outcome, first in endings]

    def _open(self, span: np.ndarray) -> None:
        channels, window = len(span), self._cutting.window
        # Rows start on cache lines.
        length = SLOT_BYTES // (64 * channels) * 64 // span.itemsize
        if length < window:
            self._slot = np.empty((channels, window), span.dtype)
        else:
            self._slot = np.ndarray((channels, length), span.dtype, self._take_slot())
        self._starts = np.empty(SLOT_WINDOWS, np.int64)

    def _examine(self) -> None:
        cutting = self._cutting
        most = max(1, 2 * PIECE // (len(self._slot) * cutting.window))
        for first in range(self._examined, self._count, most):
            starts = self._starts[first : min(first + most, self._count)]
            span = self._slot[:, starts[0] : starts[-1] + cutting.window]
            if cutting.step == cutting.window or (np.diff(starts) == cutting.step).all():
                windows = cutting.cut(span)
            else:
                windows = cut_windows(span, cutting.window, 1)[starts - starts[0]]
            marks, masks = examine(windows)
            self._marks.append(marks)
            if masks:
                codes = np.zeros(len(marks), np.uint8)
                for flag in sorted(masks, key=_FLAG_NAMES.index, reverse=True):
                    codes[masks[flag]] = _FLAG_NAMES.index(flag)
                self._flags.append((self.windows - self._count + first, codes))
        self._examined, self._examined_samples = self._count, self._used


def _flagged(
    outcome: Record | Sighting | Failure, codes: np.ndarray
) -> Record | Sighting | Failure:
    if not isinstance(outcome, Record) or not codes[: outcome.windows].any():
        return outcome
    codes = codes[: outcome.windows]
    flags = np.where(codes > 0, np.take(_FLAG_NAMES, codes), outcome.flags())
    flagged: dict[str, list[list[int]]] = {}
    for first, stop in runs(flags):
        if flags[first]:
            flagged.setdefault(str(flags[first]), []).append([first, stop])
    return replace(outcome, flagged=flagged)
