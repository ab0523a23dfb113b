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
from torchentropy.data.formats.streams.losses import with_losses
from torchentropy.data.formats.streams.stream import BLOCK, MOST_CHANNELS, Stream, Wanted

# A waveform may be packed into bytes, or spelt out in a text.
_PACKED = (pa.binary(), pa.large_binary(), pa.string(), pa.large_string())
_SHORTEST_PACKED = 256
# Few of Arrow's functions take views.
_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
# What pandas calls a table's unnamed index.
_PANDAS_INDEX = "__index_level_0__"
_TICKS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}


@contextmanager
def open_parquet(path: Path, wanted: Wanted) -> Iterator[Stream]:
    """Open a Parquet table, which is read a batch at a time."""
    # A buffer, and no reading ahead, keep a huge row group from being loaded at once.
    with (
        pa.OSFile(os.fsencode(path)) as raw,  # Arrow takes a name that is not UTF-8 only as bytes.
        pq.ParquetFile(
            raw, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        ) as file,
    ):
        schema = file.schema_arrow
        if {"source", "start", "label"} <= set(schema.names):
            raise ValueError("is a table of features, not a recording")
        first = next(file.iter_batches(HEAD, use_threads=False), None)
        if first is None:
            raise ValueError("holds no samples")
        head = _leaves(first)
        _refuse_lists(head, wanted)
        every = [
            _ArrowField(field, values, parent.name)
            for parent, column in zip(schema, first.columns, strict=True)
            for field, values in _flatten(parent, column)
        ]
        fields = [field for field in every if field.kind]
        # Polars writes to the footer alone, and Arrow to the schema within it too.
        rate = _stated_rate({**(file.metadata.metadata or {}), **(schema.metadata or {})})
        columns = [field.column(head[field.name], rate) for field in fields]

        def read(positions: list[int]) -> Iterator[list[np.ndarray]]:
            names = list({fields[at].parent: None for at in positions})
            rows = BLOCK // sum(field.parent in names for field in every)
            for batch in map(_leaves, file.iter_batches(rows, columns=names, use_threads=False)):
                yield [fields[at].values(batch[fields[at].name]) for at in positions]

        stream = stream_table(columns, read, wanted, lambda at, codes: fields[at].spell(codes))
        if stamps := [head[field.name] for field in fields if field.kind == STAMP]:
            stream = stream._replace(started=str(stamps[0][0]))
        unused = {
            field.name: f"of type {head[field.name].type}" for field in every if not field.kind
        }
        losses = {
            name: kind
            for name, kind in unused.items()
            if wanted is None and name != _PANDAS_INDEX and _may_hold_samples(head[name])
        }
        others = [(name, kind) for name, kind in unused.items() if name not in losses]
        yield with_losses(stream._replace(left_out=[*stream.left_out, *others]), losses)


def _flatten(field: pa.Field, column: pa.Array) -> Iterator[tuple[pa.Field, pa.Array]]:
    """Yield a column, or each field of a struct under a name such as "acc.x"."""
    if pa.types.is_struct(field.type):
        for child, values in zip(field.flatten(), column.flatten(), strict=True):
            metadata = {**(field.metadata or {}), **(child.metadata or {})}
            yield from _flatten(child.with_metadata(metadata), values)
    elif field.type in _VIEWS:
        yield field.with_type(_VIEWS[field.type]), column.cast(_VIEWS[field.type])
    else:
        yield field, column


def _leaves(batch: pa.RecordBatch) -> dict[str, pa.Array]:
    leaves = [
        leaf for pair in zip(batch.schema, batch.columns, strict=True) for leaf in _flatten(*pair)
    ]
    named = {field.name: values for field, values in leaves}
    if len(named) < len(leaves):
        raise ValueError("has two columns of one name: rename one")
    return named


def _may_hold_samples(column: pa.Array) -> bool:
    """Tell whether a column that is not read may be more than words or marks."""
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        texts = column.drop_null()[:1].to_pylist()
        return any(text and not text.strip("0123456789.,eE+- ") for text in texts)
    wordless = (pa.types.is_boolean, pa.types.is_null, pa.types.is_date, pa.types.is_dictionary)
    return not any(is_kind(column.type) for is_kind in wordless)


class _ArrowField:
    """A column whose batches are turned into floats. It has no `kind` if it is of no use.

    `parent` names the table's column that it is, or is a field of.
    """

    def __init__(self, field: pa.Field, head: pa.Array, parent: str) -> None:
        self.name, self.parent, self._metadata = field.name, parent, field.metadata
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
        elif (is_text or _spells_text(head)) and len(head.unique()) <= MOST_CHANNELS:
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


def _spells_text(column: pa.Array) -> bool:
    """Tell whether a column of bytes is text, which some writers do not mark as such."""
    with suppress(pa.ArrowInvalid):
        return column.type in _PACKED and column.cast(pa.string()) is not None
    return False


def _spelt_time(texts: pa.Array) -> pa.DataType | None:
    """Return the type of the times that a column's texts spell, if they do."""
    found = None
    for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        with suppress(pa.ArrowException):
            # The first text alone fails sooner than all of them.
            found = texts.cast(kind).type if texts[:1].cast(kind) else None
    return found


def _refuse_lists(head: dict[str, pa.Array], wanted: Wanted) -> None:
    """Refuse lists of samples: the numbers beside them, such as speeds, are no recording."""
    for name, column in head.items():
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
