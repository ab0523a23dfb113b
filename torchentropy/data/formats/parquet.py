"""Parquet tables with one signal a column."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from torchentropy.data.axes import HEAD, find_signals
from torchentropy.data.formats.stream import BLOCK, Stream, Wanted, channel_names, choose
from torchentropy.data.rates import Rate, named_rate, rate_from_times


@contextmanager
def open_parquet(path: Path, wanted: Wanted) -> Iterator[Stream]:
    # A buffer, and no reading ahead, keep a huge row group from being loaded at once.
    with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        schema = file.schema_arrow
        if {"source", "start", "label"} <= set(schema.names):
            raise ValueError("is a table of features, not a recording")
        head = next(file.iter_batches(HEAD, use_threads=False), None)
        if head is None:
            raise ValueError("holds no samples")
        # "__index_level_0__" is how pandas saves a table's unnamed index.
        numeric = [f.name for f in schema if _is_numeric(f.type) and f.name != "__index_level_0__"]
        titles = [None if name.isdecimal() else name for name in numeric]
        signals, rate = find_signals(titles, [_values(head[name]) for name in numeric])
        names = channel_names([titles[position] for position in signals])
        chosen = choose(names, wanted)
        columns = [numeric[signals[position]] for position in chosen]

        def blocks() -> Iterator[np.ndarray]:
            size = BLOCK // len(columns)
            for batch in file.iter_batches(size, columns=columns, use_threads=False):
                yield np.array([_values(batch[name]) for name in columns])

        rate = _stated_rate(schema) or _clock(head) or rate
        yield Stream(tuple(names[position] for position in chosen), rate, blocks)


def _is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)


def _values(column: pa.Array) -> np.ndarray:
    """As floats of one type in every batch, with NaN for null."""
    narrow = column.type.bit_width <= 16 or column.type == pa.float32()
    kind = pa.float32() if narrow else pa.float64()
    return column.cast(kind, safe=False).to_numpy(zero_copy_only=False)


def _stated_rate(schema: pa.Schema) -> Rate | None:
    metadata = {
        key.decode(errors="replace"): value.decode(errors="replace")
        for key, value in (schema.metadata or {}).items()
    }
    return named_rate(metadata | json.loads(metadata.get("PANDAS_ATTRS", "{}")))


def _clock(head: pa.RecordBatch) -> Rate | None:
    for column in head.columns:
        if pa.types.is_timestamp(column.type) or pa.types.is_duration(column.type):
            stamps = column.to_numpy(zero_copy_only=False)
            return rate_from_times((stamps - stamps[0]) / np.timedelta64(1, "s"), 1.0)
    return None
