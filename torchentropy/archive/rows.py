"""A row for each window, with its features and marks, on its way to a table or a store."""

import io
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import IO

import numpy as np

from torchentropy.data.pipeline.records import RecordRows, Rows
from torchentropy.data.quality.marks import marks_type

SPOOL_BYTES = 8 << 20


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


class Spool:
    """Rows as they are computed. Given a folder, they move to a nameless file there when many."""

    def __init__(self, folder: Path | None = None) -> None:
        self._file: IO[bytes] = io.BytesIO()
        if folder:
            self._file = tempfile.SpooledTemporaryFile(SPOOL_BYTES, prefix="_", dir=str(folder))  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        # Where each run of rows of one type starts: its first row, its first byte, and the type.
        self._runs: list[tuple[int, int, np.dtype]] = []
        self._count = 0

    def append(self, rows: np.ndarray) -> None:
        """Add rows at the end. All are added before any is read."""
        # A recording that goes on to fail may have rows of another width.
        if not self._runs or self._runs[-1][2] != rows.dtype:
            self._runs.append((self._count, self._file.tell(), rows.dtype))
        self._file.write(rows.view(np.uint8).data)
        self._count += len(rows)

    def read(self, first: int, stop: int) -> np.ndarray:
        """Read the rows from `first` up to `stop`."""
        start, offset, dtype = next(run for run in reversed(self._runs) if run[0] <= first)
        position = offset + (first - start) * dtype.itemsize
        if isinstance(self._file, io.BytesIO):  # Its value is shared, where reading would copy.
            return np.frombuffer(self._file.getvalue(), dtype, stop - first, position)
        self._file.seek(position)
        return np.frombuffer(self._file.read((stop - first) * dtype.itemsize), dtype)


def read_all(items: Iterable[RecordRows], most: int) -> Iterator[np.ndarray]:
    """Yield the items' rows in order, in arrays of `most` rows but for the last."""
    held: list[np.ndarray] = []
    room = most
    for rows, first, stop in _stretches(items):
        while first < stop:
            count = min(room, stop - first)
            held.append(rows.read(first, first + count))
            first, room = first + count, room - count
            if not room:
                yield _joined(held)
                held, room = [], most
    if held:
        yield _joined(held)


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
    return np.concatenate([*map(opaque, pieces)]).view(pieces[0].dtype)
