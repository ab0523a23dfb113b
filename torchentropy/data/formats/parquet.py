"""Parquet tables with one signal a column."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from torchentropy.data.columns.axes import HEAD
from torchentropy.data.columns.column import NUMBER, STAMP, TEXT, FileColumn, lists_refusal
from torchentropy.data.columns.rates import Rate, named_rate
from torchentropy.data.formats.streams.long_table import stream_table
from torchentropy.data.formats.streams.stream import BLOCK, MOST_CHANNELS, Stream, Wanted

# A waveform may be packed into bytes, or spelt out in a text.
_PACKED = (pa.binary(), pa.large_binary(), pa.string(), pa.large_string())
_SHORTEST_PACKED = 256
# What pandas calls a table's unnamed index.
_PANDAS_INDEX = "__index_level_0__"
_TICKS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}


@contextmanager
def open_parquet(path: Path, wanted: Wanted) -> Iterator[Stream]:
    # A buffer, and no reading ahead, keep a huge row group from being loaded at once.
    """Open a Parquet table, which is read a batch at a time."""
    with (
        pa.OSFile(os.fsencode(path)) as raw,  # Arrow takes a name that is not UTF-8 only as bytes.
        pq.ParquetFile(
            raw, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        ) as file,
    ):
        schema = file.schema_arrow
        if {"source", "start", "label"} <= set(schema.names):
            raise ValueError("is a table of features, not a recording")
        head = next(file.iter_batches(HEAD, use_threads=False), None)
        if head is None:
            raise ValueError("holds no samples")
        _refuse_lists(head, wanted)
        every = (_ArrowField(field, head[field.name]) for field in schema)
        fields = [field for field in every if field.kind]
        rate = _stated_rate(schema.metadata)
        columns = [field.column(head[field.name], rate) for field in fields]

        def read(positions: list[int]) -> Iterator[list[np.ndarray]]:
            names = list({fields[at].name: None for at in positions})
            for batch in file.iter_batches(BLOCK // len(names), columns=names, use_threads=False):
                yield [fields[at].values(batch[fields[at].name]) for at in positions]

        stream = stream_table(columns, read, wanted, lambda at, codes: fields[at].spell(codes))
        if stamps := [head[field.name] for field in fields if field.kind == STAMP]:
            stream = stream._replace(started=str(stamps[0][0]))
        used = {field.name for field in fields}
        unused = [
            (field.name, f"of type {field.type}") for field in schema if field.name not in used
        ]
        yield stream._replace(left_out=[*stream.left_out, *unused])


class _ArrowField:
    """A column whose batches are turned into floats. It has no `kind` if it is of no use."""

    def __init__(self, field: pa.Field, head: pa.Array) -> None:
        self.name, self._metadata = field.name, field.metadata
        self._texts: list[str] = []
        kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        self._time: pa.DataType | None = None
        if pa.types.is_timestamp(kind) or pa.types.is_duration(kind) or pa.types.is_time(kind):
            self._time = field.type
        is_text = pa.types.is_string(kind) or pa.types.is_large_string(kind)
        if is_text:
            self._time = _spelt_time(head)
        if self._time is not None:
            self.kind, self._first = STAMP, pc.min(self._ticks(head)).as_py() or 0
        elif _is_numeric(field.type) and field.name != _PANDAS_INDEX:
            self.kind = NUMBER
        elif is_text and len(head.unique()) <= MOST_CHANNELS:
            self.kind = TEXT
        else:
            self.kind = ""

    def column(self, head: pa.Array, rate: Rate | None) -> FileColumn:
        metadata = _decoded(self._metadata)
        return FileColumn(
            None if self.name.isdecimal() else self.name,
            self.values(head),
            self.kind,
            metadata.get("unit") or metadata.get("units", ""),
            _stated_rate(self._metadata) or rate,
        )

    def values(self, column: pa.Array) -> np.ndarray:
        """Return a batch as floats, of one type in every batch, with NaN for null."""
        if self._time is not None:
            ticks = pc.subtract(self._ticks(column), self._first)
            return _floats(ticks) * _TICKS[self._time.unit]
        if self.kind == NUMBER:
            return _floats(column)
        column = column.cast(pa.string())
        self._texts += sorted(set(column.drop_null().unique().to_pylist()) - set(self._texts))
        return _floats(pc.index_in(column, pa.array(self._texts, pa.string())))

    def spell(self, codes: list[float]) -> list[str]:
        return [self._texts[int(code)] for code in codes]

    def _ticks(self, column: pa.Array) -> pa.Array:
        times = column.cast(self._time)
        return times.view(pa.int32() if times.type.bit_width == 32 else pa.int64())


def _spelt_time(texts: pa.Array) -> pa.DataType | None:
    """Return the type of the times that a column's texts spell, if they do."""
    found = None
    for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        with suppress(pa.ArrowException):
            # The first text alone fails sooner than all of them.
            found = texts.cast(kind).type if texts[:1].cast(kind) else None
    return found


def _refuse_lists(head: pa.RecordBatch, wanted: Wanted) -> None:
    """Refuse lists of samples: the numbers beside them, such as speeds, are no recording."""
    for name, column in zip(head.schema.names, head.columns, strict=True):
        if (wanted is None or name in wanted) and _holds_lists(column):
            raise lists_refusal(name)


def _holds_lists(column: pa.Array) -> bool:
    kind = column.type
    if pa.types.is_nested(kind) and hasattr(kind, "value_type"):
        longest = pc.max(pc.list_value_length(column)).as_py() or 0
        return longest > 1 and not pa.types.is_string(kind.value_type)
    first = column[0].as_py() if kind in _PACKED else None
    if not first or len(first) < _SHORTEST_PACKED:
        return False
    return isinstance(first, bytes) or not first.strip("[]0123456789.,;eE+- ")


def _is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)


def _floats(column: pa.Array) -> np.ndarray:
    narrow = column.type.bit_width <= 16 or column.type == pa.float32()
    kind = pa.float32() if narrow else pa.float64()
    return column.cast(kind, safe=False).to_numpy(zero_copy_only=False)


def _decoded(metadata: dict[bytes, bytes] | None) -> dict[str, str]:
    items = (metadata or {}).items()
    return {key.decode(errors="replace"): value.decode(errors="replace") for key, value in items}


def _stated_rate(metadata: dict[bytes, bytes] | None) -> Rate | None:
    values = _decoded(metadata)
    return named_rate(values | json.loads(values.get("PANDAS_ATTRS", "{}")))
