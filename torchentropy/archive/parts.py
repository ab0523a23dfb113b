"""A store's Parquet files. Each lists its own recordings, so one rename commits a whole part."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from torchentropy.archive.records import Extracted, Record

FOOTER_KEY = b"torchentropy"
# Parquet readers pass over names that start with an underscore.
UNFINISHED = "_unfinished"
ROW_GROUP_VALUES = 1 << 22
ROW_GROUP_ROWS = 1 << 18
ROW_FIELDS = [("source", pa.string()), ("start", pa.int64()), ("label", pa.string())]


@dataclass(frozen=True)
class Part:
    """A Parquet file, the channels in its column names, and its recordings in row order."""

    path: Path
    channels: tuple[str, ...]
    feature_names: list[str]
    records: list[Record]

    @classmethod
    def read(cls, path: Path) -> "Part":
        """Read the footer of a part."""
        try:
            metadata = pq.read_metadata(path)
            footer = json.loads((metadata.metadata or {})[FOOTER_KEY])
        except (ValueError, KeyError) as error:
            raise ValueError(
                f"{path} is damaged; delete it, and extract again to replace its rows"
            ) from error
        records = [Record.from_config(config) for config in footer["recordings"]]
        names = metadata.schema.names[len(ROW_FIELDS) :]
        return cls(path, tuple(footer["channels"]), names, records)

    @property
    def schema(self) -> pa.Schema:
        """`source`, `start`, `label`, then the features."""
        return pa.schema([*ROW_FIELDS, *((name, pa.float32()) for name in self.feature_names)])

    @property
    def group_rows(self) -> int:
        """How many rows to hold in memory at once."""
        return min(ROW_GROUP_ROWS, ROW_GROUP_VALUES // len(self.feature_names) + 1)

    def batches(self, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        """The rows on disk, a few at a time."""
        with pq.ParquetFile(self.path) as file:
            if file.metadata.num_rows != sum(record.windows for record in self.records):
                raise OSError(f"{self.path} changed while it was being read; try again")
            for group in range(file.num_row_groups):
                yield from file.read_row_group(group, columns).to_batches()

    def write(self, batches: Iterable[pa.RecordBatch]) -> None:
        """Put `batches`, the rows of `records`, in place of whatever `path` held."""
        footer = {"channels": self.channels, "recordings": [*map(vars, self.records)]}
        with (
            replacing(self.path) as file,
            pq.ParquetWriter(file, self.schema, use_dictionary=["source", "label"]) as writer,
        ):
            for batch in batches:
                writer.write_batch(batch)
            writer.add_key_value_metadata({FOOTER_KEY: json.dumps(footer)})

    def rows_of(self, items: Sequence[Extracted], hop: int) -> Iterator[pa.RecordBatch]:
        """The rows of `records`, whose features are `items`, as row groups."""
        edges = np.cumsum([0, *(record.windows for record in self.records)])
        names = pa.array([record.name for record in self.records], pa.string())
        labels = pa.array([record.label for record in self.records], pa.string())
        width = len(self.feature_names)
        for first in range(0, edges[-1], self.group_rows):
            stop = min(first + self.group_rows, edges[-1])
            rows = np.arange(first, stop)
            owner = np.searchsorted(edges, rows, side="right") - 1
            values = np.empty((width, len(rows)), np.float32)
            for index in range(owner[0], owner[-1] + 1):
                low, high = max(first, edges[index]), min(stop, edges[index + 1])
                block = items[index].read(low - edges[index], high - edges[index], width)
                values[:, low - first : high - first] = block.T
            columns = [names.take(owner), (rows - edges[owner]) * hop, labels.take(owner), *values]
            yield pa.record_batch(columns, schema=self.schema)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that becomes `path` only once it is whole and on the disk."""
    unfinished = path.with_name(UNFINISHED)
    try:
        with unfinished.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
    # Renames must reach the disk in order, or a power cut doubles rows. Windows, and some network
    # file systems, cannot sync a folder.
    with suppress(OSError):
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
