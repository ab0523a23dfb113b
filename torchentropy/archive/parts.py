"""A store's Parquet files. Each lists its own recordings, so one rename commits a whole part.

A part's footer holds a checksum of the file. It also names the file with its windows' marks, whose
name holds their checksum. So new marks can lie beside the old until the part changes over to them.
"""

import json
import os
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from io import BytesIO
from itertools import accumulate, pairwise
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash
from numpy.lib import format as npy_format

from torchentropy.archive import migrations
from torchentropy.archive.checksums import UNSEALED, hash_file, is_sealed, seal
from torchentropy.archive.rows import Spool, join_rows, opaque, read_in_pieces
from torchentropy.common.checked_json import DamageError, Encoded, object_json
from torchentropy.common.notes import Note
from torchentropy.common.outputs import UNFINISHED, replacing
from torchentropy.data.pipeline.records import Record, RecordRows, records_json
from torchentropy.data.quality.flags import FLAGS
from torchentropy.data.quality.marks import marks_type, unknown_marks

FORMAT_VERSION = 3
FOOTER_KEY = b"torchentropy"
MARKS_PREFIX = "_marks-"
ROW_GROUP_VALUES = 12 << 20
ROW_GROUP_ROWS = 1 << 18
_TEXT = pa.dictionary(pa.int32(), pa.string())
ROW_FIELDS = {"source": _TEXT, "start": pa.int64(), "label": _TEXT, "flag": _TEXT}
# Features hardly compress, and their extremes would not let a query skip anything.
_WRITING = {
    "use_dictionary": ["source", "label", "flag"],
    "write_statistics": ["source", "label", "flag"],
    "compression": "none",
    "write_page_checksum": True,
    "write_batch_size": 1 << 14,
    "store_schema": False,  # So that readers get plain text for what is a dictionary here.
}
# Rows are turned into columns so many bytes at a time, which stay in cache.
_TRANSPOSED_BYTES = 1 << 19


@dataclass(frozen=True)
class Part:
    """One Parquet file of a store.

    Attributes:
        channels: The channels in its column names.
        records: Its recordings, in the order of their rows.
        marks_name: The file beside it that has its windows' marks, if there is one.
        is_current: Whether it is in this release's format. The next run rewrites one that is not.
        marks_damage: What is wrong with its file of marks, if anything. Its rows then have no
            marks, and its records no fingerprints, so that a run reads their files again.
    """

    path: Path
    channels: tuple[str, ...]
    feature_names: list[str]
    records: list[Record]
    marks_name: str | None = None
    is_current: bool = True
    marks_damage: str | None = None

    @property
    def group_rows(self) -> int:
        """How many rows to hold in memory at once."""
        return min(ROW_GROUP_ROWS, ROW_GROUP_VALUES // len(self.feature_names) + 1)

    def write(
        self, items: Sequence[RecordRows], hop: int, before_commit: Callable[[], object]
    ) -> "Part":
        """Replace the file by one with these recordings, and return that part.

        `before_commit` is called once the items are read, and before anything is renamed.
        """
        records = [item.record for item in items]
        part = Part(self.path, self.channels, self.feature_names, records)
        marks = _Marks(self.path, len(self.channels), sum(record.windows for record in records))
        unfinished = self.path.with_name(f"{UNFINISHED}-{self.path.stem}")
        schema = _schema(tuple(self.feature_names))
        with replacing(self.path, unfinished.name) as file, ExitStack() as marks_commit:
            # Arrow's own file, which it writes without the interpreter's lock.
            with (
                pa.OSFile(os.fsencode(unfinished), "w") as sink,
                pq.ParquetWriter(sink, schema, **_WRITING) as writer,
            ):
                for columns in part._row_groups(items, hop, marks):
                    writer.write_table(pa.Table.from_arrays(columns, schema=schema))
                if records:
                    part = replace(part, marks_name=marks.name)
                writer.add_key_value_metadata({FOOTER_KEY: part._footer()})
            seal(file)
            written = [file]
            if part.marks_name:
                beside = replacing(self.path.with_name(part.marks_name), f"{unfinished.name}-marks")
                written.append(marks_commit.enter_context(beside))
                marks.write(written[-1])
            for own in written:  # Now, so that other parts need not wait for the disk in turn.
                own.flush()
                os.fsync(own.fileno())
            before_commit()
        return part

    def _footer(self) -> str:
        """Write the JSON of the footer. A record holds only the text of its notes."""
        notes = {
            record.name: [{"kind": note.kind, "facts": note.facts} for note in record.notes]
            for record in self.records
            if record.notes
        }
        footer = {
            "format": FORMAT_VERSION,
            "channels": self.channels,
            "recordings": Encoded(records_json(self.records)),
            "notes": notes,
            "marks": self.marks_name,
        }
        return object_json(footer | UNSEALED)

    def _row_groups(
        self, items: Sequence[RecordRows], hop: int, marks: "_Marks"
    ) -> Iterator[list[Any]]:
        """Yield the columns of each row group, and add its marks to `marks`."""
        edges = np.cumsum([0, *(record.windows for record in self.records)])
        names = pa.array([record.name for record in self.records], pa.string())
        labels = pa.array([record.label for record in self.records], pa.string())
        labels = labels.dictionary_encode()
        codes, flags, first = _flag_codes(self.records, edges), pa.array(list(FLAGS)), 0
        for pieces in read_in_pieces(items, self.group_rows):
            marks.add(pieces)
            features = _transposed([piece["values"] for piece in pieces])
            stop = first + features.shape[1]
            counts = np.diff(edges.clip(first, stop))
            # Not `repeat`, which keeps the interpreter's lock.
            owner = np.zeros(stop - first, np.int32)
            owners = counts.nonzero()[0]
            owner[edges[owners].clip(first) - first] = np.diff(owners, prepend=0)
            owner = np.cumsum(owner, dtype=np.int32)
            own_codes = pa.array(codes[first:stop].astype(np.int32), mask=codes[first:stop] < 0)
            yield [
                pa.DictionaryArray.from_arrays(owner, names, safe=False),
                (np.arange(first, stop) - edges.take(owner)) * hop,
                labels.take(owner),
                pa.DictionaryArray.from_arrays(own_codes, flags, safe=False),
                *_arrow_rows(features),
            ]
            first = stop


class _Marks:
    """A part's marks on their way to an NPY file, whose name needs their checksum."""

    def __init__(self, part: Path, channels: int, count: int) -> None:
        self._part, self._spool, header = part, Spool(part.parent), BytesIO()
        layout = {"descr": marks_type(channels).descr, "fortran_order": False, "shape": (count,)}
        npy_format.write_array_header_1_0(header, layout)
        self._header, self._digest = header.getvalue(), xxhash.xxh3_128(header.getvalue())
        self._edges = [0]

    @property
    def name(self) -> str:
        return _marks_name(self._part, self._digest)

    def add(self, pieces: list[np.ndarray]) -> None:
        marks = np.concatenate([opaque(piece["marks"]) for piece in pieces])
        self._digest.update(marks.data)
        self._spool.append(marks)
        self._edges.append(self._edges[-1] + len(marks))

    def write(self, file: IO[bytes]) -> None:
        file.write(self._header)
        for first, stop in pairwise(self._edges):
            file.write(self._spool.read(first, stop).data)


def _marks_name(part: Path, digest: xxhash.xxh3_128) -> str:
    return f"{MARKS_PREFIX}{part.stem.removeprefix('part-')}-{digest.hexdigest()}.npy"


@lru_cache(maxsize=4)
def _schema(feature_names: tuple[str, ...]) -> pa.Schema:
    features = (pa.field(name, pa.float32(), nullable=False) for name in feature_names)
    return pa.schema([*ROW_FIELDS.items(), *features])


def _flag_codes(records: Sequence[Record], edges: np.ndarray) -> np.ndarray:
    """Give each window its flag's place in `FLAGS`, or -1."""
    codes, names = np.full(edges[-1], -1, np.int8), list(FLAGS)
    for record, edge in zip(records, edges.tolist(), strict=False):
        if not record.flagged:
            continue
        for flag, ranges in record.flagged.items():
            for first, stop in ranges:
                codes[edge + first : edge + stop] = names.index(flag)
    return codes


def _transposed(pieces: list[np.ndarray]) -> np.ndarray:
    """Join pieces of (windows, features) into contiguous (features, windows)."""
    columns = np.empty((pieces[0].shape[1], sum(map(len, pieces))), np.float32)
    step, done = _TRANSPOSED_BYTES // pieces[0].strides[0] + 16, 0
    for piece in pieces:
        for first in range(0, len(piece), step):
            block = piece[first : first + step]
            columns[:, done : done + len(block)] = block.T
            done += len(block)
    return columns


def _arrow_rows(matrix: np.ndarray) -> list[pa.Array]:
    """View each row of a contiguous matrix as an Arrow array, far sooner than converting each."""
    whole, length = pa.array(matrix.reshape(-1)), matrix.shape[1]
    return [whole.slice(start, length) for start in range(0, matrix.size, length)]


class Outline(NamedTuple):
    """How much a part or a store holds."""

    windows: int
    features: int
    labels: set[str | None]


class OpenPart:
    """A part whose checksum holds. It stays as it was opened, whatever replaces its files."""

    def __init__(self, path: Path, files: ExitStack) -> None:
        # Arrow's own file. If one of its threads lets go of a Python file while the interpreter
        # ends, the process aborts.
        file = files.enter_context(pa.OSFile(os.fsencode(path)))
        self._parquet = pq.ParquetFile(file)
        metadata = self._parquet.metadata
        footer = migrations.upgraded_footer(json.loads(metadata.metadata[FOOTER_KEY]))
        is_current = footer["format"] == FORMAT_VERSION
        # The file that has the marks, and where they end in it.
        self._marks_place: tuple[IO[bytes], int] | None = None
        records = [_record(config, footer["notes"]) for config in footer["recordings"]]
        damage = None
        if not is_current:
            self._marks_place = migrations.verified_marks(file, footer["format"])
        elif not is_sealed(file):
            raise ValueError("the checksum does not hold")
        elif footer["marks"]:
            try:
                self._marks_place = _open_marks(path, footer["marks"], files)
            except DamageError as error:  # The features may be all that is left of a recording.
                damage = str(error)
                records = [replace(record, fingerprint="") for record in records]
        channels, names = tuple(footer["channels"]), _feature_names(metadata)
        self.part = Part(path, channels, names, records, footer["marks"], is_current, damage)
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
        if not self._marks_place:
            return unknown_marks(stop - first, len(self.part.channels))
        (file, end), dtype = self._marks_place, marks_type(len(self.part.channels))
        file.seek(end - (self._edges[-1] - first) * dtype.itemsize)
        return np.frombuffer(file.read((stop - first) * dtype.itemsize), dtype)


@contextmanager
def open_part(path: Path) -> Iterator[OpenPart]:
    """Open and verify a part and its marks. Damage to the part itself raises `DamageError`."""
    damage = None
    while True:
        with ExitStack() as files:
            with _naming_damage(path):
                opened = OpenPart(path, files)
            if opened.part.marks_damage in (None, damage):
                yield opened
                return
            damage = opened.part.marks_damage  # A writer may have just replaced the part.


def _open_marks(part: Path, name: str, files: ExitStack) -> tuple[IO[bytes], int]:
    """Open and verify a part's marks, and give their file and its length."""
    path = part.with_name(name)
    try:
        file = files.enter_context(path.open("rb"))
    except FileNotFoundError:
        raise DamageError(f"{path} is missing") from None
    length = file.seek(0, os.SEEK_END)
    if hash_file(file, length).hexdigest() not in name:
        raise DamageError(f"{path} is damaged")
    return file, length


def _feature_names(metadata: pq.FileMetaData) -> list[str]:
    return [name for name in metadata.schema.names if name not in ROW_FIELDS]


def outline_of(path: Path) -> Outline:
    """Read the size of a part from its footer, and verify nothing. It may raise `DamageError`."""
    with pa.OSFile(os.fsencode(path)) as file, _naming_damage(path):
        metadata = pq.read_metadata(file)
        configs = json.loads(metadata.metadata[FOOTER_KEY])["recordings"]
        return Outline(
            windows=sum(config["windows"] for config in configs),
            features=len(_feature_names(metadata)),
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
