"""A store's Parquet files. Each lists its own recordings, so one rename commits a whole part.

Between the last row group and the footer, where Parquet readers do not look, lie the windows' marks
and then a checksum of every other byte of the file.
"""

import json
import os
import shutil
import tempfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from torchentropy.archive.migrations import upgraded_footer
from torchentropy.archive.rows import SPOOL_BYTES, join_rows, opaque, read_all
from torchentropy.common.checked_json import DamageError
from torchentropy.common.notes import Note
from torchentropy.data.pipeline.records import Record, RecordRows
from torchentropy.data.quality.marks import marks_type, unknown_marks

FOOTER_KEY = b"torchentropy"
ROW_GROUP_VALUES = 1 << 22
ROW_GROUP_ROWS = 1 << 18
_TEXT = pa.dictionary(pa.int32(), pa.string())
ROW_FIELDS = [("source", _TEXT), ("start", pa.int64()), ("label", _TEXT)]
_CHECKSUM_BYTES = 16
_READ_BYTES = 1 << 20
# The footer's length, and "PAR1".
_ENDING_BYTES = 8


@dataclass(frozen=True)
class Part:
    """One Parquet file of a store.

    Attributes:
        channels: The channels in its column names.
        records: Its recordings, in the order of their rows.
        has_checksum: Whether it has marks and a checksum. The next run rewrites one that has not.
    """

    path: Path
    channels: tuple[str, ...]
    feature_names: list[str]
    records: list[Record]
    has_checksum: bool = True

    @property
    def schema(self) -> pa.Schema:
        """The Arrow schema: `source`, `start`, `label`, and then the features."""
        return pa.schema([*ROW_FIELDS, *((name, pa.float32()) for name in self.feature_names)])

    @property
    def group_rows(self) -> int:
        """How many rows to hold in memory at once."""
        return min(ROW_GROUP_ROWS, ROW_GROUP_VALUES // len(self.feature_names) + 1)

    def write(self, file: IO[bytes], items: Sequence[RecordRows], hop: int) -> None:
        """Write `items`, the rows of `records`, to an empty file that can be read too."""
        # Features hardly compress, and their extremes would not let a query skip anything.
        options = {
            "use_dictionary": ["source", "label"],
            "column_encoding": {"start": "DELTA_BINARY_PACKED"},
            "compression": "none",
            "write_statistics": ["source", "label"],
            "write_page_checksum": True,
            "store_schema": False,  # So that readers get plain text for what is a dictionary here.
        }
        folder = str(self.path.parent)
        with tempfile.SpooledTemporaryFile(SPOOL_BYTES, prefix="_", dir=folder) as marks:
            with pq.ParquetWriter(file, self.schema, **options) as writer:
                for batch, batch_marks in self._row_groups(items, hop):
                    writer.write_batch(batch)
                    marks.write(np.ascontiguousarray(opaque(batch_marks)).data)
                writer.add_key_value_metadata({FOOTER_KEY: self._footer()})
            start = _footer_start(file)
            ending = file.read()
            file.seek(start)
            marks.seek(0)
            shutil.copyfileobj(marks, file)
            file.write(_checksum(file, file.tell(), ending) + ending)

    def _footer(self) -> str:
        """Write the JSON of the footer. A record holds only the text of its notes."""
        notes = {
            record.name: [{"kind": note.kind, "facts": note.facts} for note in record.notes]
            for record in self.records
            if record.notes
        }
        recordings = [vars(record) for record in self.records]
        footer = {"format": 2, "channels": self.channels, "recordings": recordings, "notes": notes}
        return json.dumps(footer, check_circular=False)

    def _row_groups(
        self, items: Sequence[RecordRows], hop: int
    ) -> Iterator[tuple[pa.RecordBatch, np.ndarray]]:
        edges = np.cumsum([0, *(record.windows for record in self.records)])
        names = pa.array([record.name for record in self.records], pa.string())
        labels = pa.array([record.label for record in self.records], pa.string())
        labels = labels.dictionary_encode()
        schema, first = self.schema, 0
        for rows in read_all(items, self.group_rows):
            counts = np.diff(edges.clip(first, first + len(rows)))
            owner = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
            starts = (np.arange(first, first + len(rows)) - edges[owner]) * hop
            sources = pa.DictionaryArray.from_arrays(owner, names)
            columns = [sources, starts, labels.take(owner), *np.ascontiguousarray(rows["values"].T)]
            yield pa.record_batch(columns, schema=schema), rows["marks"]
            first += len(rows)


class Outline(NamedTuple):
    """How much a part or a store holds."""

    windows: int
    features: int
    labels: set[str | None]


class OpenPart:
    """A part whose checksum holds. It stays as it was opened, whatever replaces its file."""

    def __init__(self, path: Path, file: pa.NativeFile) -> None:
        self._file = file
        self._parquet = pq.ParquetFile(file)
        metadata = self._parquet.metadata
        footer = upgraded_footer(json.loads(metadata.metadata[FOOTER_KEY]))
        has_checksum = footer["has_checksum"]
        self._marks_end = _footer_start(file) - _CHECKSUM_BYTES
        if has_checksum:
            ending = file.read()
            if _checksum(file, self._marks_end, ending) != file.read(_CHECKSUM_BYTES):
                raise ValueError("the checksum does not hold")
        records = [_record(config, footer["notes"]) for config in footer["recordings"]]
        names = metadata.schema.names[len(ROW_FIELDS) :]
        self.part = Part(path, tuple(footer["channels"]), names, records, has_checksum)
        sizes = (metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))
        self._edges = list(accumulate(sizes, initial=0))
        if self._edges[-1] != sum(record.windows for record in records):
            raise ValueError("the rows are not those of the recordings")
        self._group, self._values = -1, np.empty(0)

    @property
    def items(self) -> list[RecordRows]:
        """The part's records, each with where its rows are."""
        firsts = accumulate((record.windows for record in self.part.records), initial=0)
        pairs = zip(self.part.records, firsts, strict=False)
        return [RecordRows(record, self, first) for record, first in pairs]

    def read(self, first: int, stop: int) -> np.ndarray:
        """Read the rows from `first` up to `stop`."""
        groups = range(bisect_right(self._edges, first) - 1, bisect_left(self._edges, stop))
        values = [
            self._values_of(group)[max(0, first - self._edges[group]) : stop - self._edges[group]]
            for group in groups
        ]
        return join_rows(np.concatenate(values), self._marks(first, stop))

    def _values_of(self, group: int) -> np.ndarray:
        if group != self._group:
            with _naming_damage(self.part.path):
                table = self._parquet.read_row_group(group, self.part.feature_names)
            batch = table.combine_chunks().to_batches()[0]
            self._group, self._values = group, batch.to_tensor().to_numpy()
        return self._values

    def _marks(self, first: int, stop: int) -> np.ndarray:
        if not self.part.has_checksum:
            return unknown_marks(stop - first, len(self.part.channels))
        dtype = marks_type(len(self.part.channels))
        self._file.seek(self._marks_end - (self._edges[-1] - first) * dtype.itemsize)
        return np.frombuffer(self._file.read((stop - first) * dtype.itemsize), dtype)


@contextmanager
def open_part(path: Path) -> Iterator[OpenPart]:
    """Open a part and verify all of it, or raise `DamageError`."""
    # Arrow's own file. If one of its threads lets go of a Python file while the interpreter ends,
    # the process aborts.
    with pa.OSFile(os.fsencode(path)) as file:
        with _naming_damage(path):
            opened = OpenPart(path, file)
        yield opened


def outline_of(path: Path) -> Outline:
    """Read the size of a part from its footer, and verify nothing. It may raise `DamageError`."""
    with pa.OSFile(os.fsencode(path)) as file, _naming_damage(path):
        metadata = pq.read_metadata(file)
        configs = json.loads(metadata.metadata[FOOTER_KEY])["recordings"]
        return Outline(
            windows=sum(config["windows"] for config in configs),
            features=metadata.num_columns - len(ROW_FIELDS),
            labels={config["label"] for config in configs},
        )


def _record(config: dict[str, Any], notes: dict[str, list[dict[str, Any]]]) -> Record:
    """Make a record from a footer, where its notes have their kinds and facts apart."""
    pairs = zip(config.get("notes", ()), notes.get(config["name"], ()), strict=True)
    whole = [Note(about["kind"], text, **about["facts"]) for text, about in pairs]
    return Record.from_config(config | {"notes": whole})


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Arrow and JSON each have their own.
        if isinstance(error, OSError) and error.errno:  # The disk's trouble is not the file's.
            raise
        raise DamageError(f"{path} is damaged") from error


def _footer_start(file: IO[bytes]) -> int:
    """Seek to the start of the Parquet footer."""
    file.seek(-_ENDING_BYTES, os.SEEK_END)
    length = int.from_bytes(file.read(4), "little")
    return file.seek(-_ENDING_BYTES - length, os.SEEK_END)


def _checksum(file: IO[bytes], length: int, ending: bytes) -> bytes:
    """Hash the file's first `length` bytes and then `ending`. The file is left at `length`."""
    digest = xxhash.xxh3_128()
    file.seek(0)
    for start in range(0, length, _READ_BYTES):
        digest.update(file.read(min(_READ_BYTES, length - start)))
    digest.update(ending)
    return digest.digest()
