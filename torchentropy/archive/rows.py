"""A row for each window, with its features and marks, on its way to a table or a store."""

import tempfile
import threading
import weakref
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from torchentropy.data.pipeline.records import RecordRows, Rows
from torchentropy.data.quality.marks import marks_type

# A spool keeps in memory so many bytes, or this share of those of its job's files if that is more.
SPOOL_BYTES, SPOOL_SHARE = 16 << 20, 0.25


@cache
def row_type(features: int, channels: int) -> np.dtype:
    """Return the type of a window's `values` and `marks`."""
    return np.dtype([("values", "<f4", (features,)), ("marks", marks_type(channels))])


def join_rows(values: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """Make rows from (windows, features) and the same windows' marks."""
    rows = np.empty(len(values), row_type(values.shape[1], marks["level"].shape[1]))
    rows["values"] = values
    opaque(rows["marks"])[:] = opaque(marks)
    return rows


def opaque(rows: np.ndarray) -> np.ndarray:
    """View structured rows so that NumPy copies them whole, and not a field at a time."""
    return rows.view(f"V{rows.itemsize}")


class _Spilled(NamedTuple):
    """Where some rows start in a spool's file, and their type."""

    offset: int
    dtype: np.dtype


class Spool:
    """Rows as they are computed. Given a folder, those beyond a limit go to a nameless file there.

    Attributes:
        undefined: The numbers of the rows that `add` found to have values that are not finite, and
            how many each has, as a (2, rows) array for each batch with any.
    """

    def __init__(self, folder: Path | None = None, job_bytes: int = 0) -> None:
        self.undefined: list[np.ndarray] = []
        self._folder, self._room = folder, max(SPOOL_BYTES, SPOOL_SHARE * job_bytes)
        self._file: tuple[IO[bytes], threading.Lock] | None = None
        # A recording that goes on to fail may have rows of another width, so each piece has a type.
        self._pieces: list[np.ndarray | _Spilled] = []
        self._edges = [0]

    def add(self, values: np.ndarray, marks: np.ndarray) -> None:
        """Append the rows of (windows, features) and the same windows' marks."""
        is_finite = np.isfinite(values)
        if not is_finite.all():
            counts = values.shape[1] - is_finite.sum(axis=1)
            numbers = counts.nonzero()[0]
            self.undefined.append(np.stack([self._edges[-1] + numbers, counts[numbers]]))
        self.append(join_rows(values, marks))

    def append(self, rows: np.ndarray) -> None:
        """Keep contiguous rows at the end, with no copy. All are added before any is read."""
        self._room -= rows.nbytes
        is_spilled = self._folder and self._room < 0
        self._pieces.append(self._spill(rows) if is_spilled else rows)
        self._edges.append(self._edges[-1] + len(rows))

    def read(self, first: int, stop: int) -> np.ndarray:
        """Read the rows from `first` up to `stop`, from any thread. They must not be changed."""
        pieces = []
        for number in range(bisect_right(self._edges, first) - 1, bisect_left(self._edges, stop)):
            start, end = self._edges[number : number + 2]
            low, high = max(first, start) - start, min(stop, end) - start
            piece = self._pieces[number]
            if isinstance(piece, _Spilled):
                pieces.append(self._read_spilled(piece, low, high))
            else:
                pieces.append(piece[low:high])
        return _joined(pieces)

    def _spill(self, rows: np.ndarray) -> _Spilled:
        if not self._file:
            file = tempfile.TemporaryFile(prefix="_", dir=self._folder)  # noqa: SIM115
            weakref.finalize(self, file.close)
            self._file = file, threading.Lock()
        spilled = _Spilled(self._file[0].tell(), rows.dtype)
        self._file[0].write(opaque(rows).data)
        return spilled

    def _read_spilled(self, piece: _Spilled, first: int, stop: int) -> np.ndarray:
        assert self._file
        file, turn = self._file
        with turn:
            file.seek(piece.offset + first * piece.dtype.itemsize)
            return np.frombuffer(file.read((stop - first) * piece.dtype.itemsize), piece.dtype)


def count_undefined(item: RecordRows) -> int:
    """Count the values that are not finite in the unflagged windows of a recording in a spool."""
    assert isinstance(item.rows, Spool)
    if not item.rows.undefined:
        return 0
    numbers, counts = np.concatenate(item.rows.undefined, axis=1)
    own = slice(*numbers.searchsorted([item.first, item.first + item.record.windows]))
    return int(counts[own][item.record.flags()[numbers[own] - item.first] == ""].sum())


def read_all(items: Iterable[RecordRows], most: int) -> Iterator[np.ndarray]:
    """Yield the items' rows in order, in arrays of `most` rows but for the last."""
    return map(_joined, read_in_pieces(items, most))


def read_in_pieces(items: Iterable[RecordRows], most: int) -> Iterator[list[np.ndarray]]:
    """Yield what `read_all` does, with each array still in the pieces that it was read in."""
    held: list[np.ndarray] = []
    room = most
    for rows, first, stop in _stretches(items):
        while first < stop:
            count = min(room, stop - first)
            held.append(rows.read(first, first + count))
            first, room = first + count, room - count
            if not room:
                yield held
                held, room = [], most
    if held:
        yield held


def _stretches(items: Iterable[RecordRows]) -> list[tuple[Rows, int, int]]:
    """List the items' ranges of rows, with neighbours joined so that they are read together."""
    stretches: list[tuple[Rows, int, int]] = []
    for record, rows, first in items:
        stop = first + record.windows
        if stretches and stretches[-1][0] is rows and stretches[-1][2] == first:
            first = stretches.pop()[1]
        stretches.append((rows, first, stop))
    return stretches


def _joined(pieces: list[np.ndarray]) -> np.ndarray:
    if len(pieces) == 1:
        return pieces[0]
    return np.concatenate([*map(opaque, pieces)]).view(pieces[0].dtype)
