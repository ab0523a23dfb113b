"""The files that a store keeps only for other tools. They are made anew, and never read back.

`_recordings.parquet` joins the rows to their conditions. `_metadata` is Parquet's own list of row
groups, without which fastparquet would take the recordings for rows.
"""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import chain, compress
from operator import attrgetter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from torchentropy.archive.contents import Contents
from torchentropy.archive.parts import ROW_FIELDS
from torchentropy.data.pipeline.records import Record
from torchentropy.data.sources.times import read_times, stated_time

RECORDINGS = "_recordings.parquet"
ROW_GROUPS = "_metadata"
# Every date in a name has a year or is Unix time. This spares most other names a slow search.
_MAY_BE_DATED = re.compile(r"(?:19|20)\d\d|\d{10}")


def row_groups_file(parts: Sequence[Path]) -> bytes:
    """Return a Parquet footer that lists the row groups of all parts. The first has no rows."""
    listed = _footer(parts[0])
    for path in parts[1:]:
        metadata = _footer(path)
        metadata.set_file_path(path.name)
        listed.append_row_groups(metadata)
    file = pa.BufferOutputStream()
    listed.write_metadata_file(file)
    return file.getvalue().to_pybytes()


def recordings_file(
    records: Mapping[str, Record], contents: Contents, feature_names: Sequence[str]
) -> bytes:
    """Return a Parquet file with a row for each recording, in the order of the input."""
    names = list(filter(records.__contains__, contents.sources))
    if len(names) < len(records):
        names += [name for name in records if name not in contents.sources]
    # In one pass, since many records are far more than the cache holds.
    rows = map(attrgetter("label", "rate", "groups", "started"), map(records.__getitem__, names))
    labels, rates, conditions, starts = zip(*rows, strict=True) if names else [()] * 4
    columns = {
        "source": pa.array(names, pa.string()),
        "label": pa.array(labels, pa.string()),
        "rate": pa.array(rates, pa.float64()),
        "time": pa.array(_times(names, conditions, starts), pa.timestamp("us")),
        "withdrawn": pa.array([name in contents.withdrawn for name in names], pa.bool_()),
    }
    # SQL's names ignore case, and pandas joins on every name that two tables share.
    taken = {name.lower() for name in (*columns, *ROW_FIELDS, *feature_names)}
    for title in dict.fromkeys(chain.from_iterable(conditions)):
        name = title.encode(errors="backslashreplace").decode()
        while name.lower() in taken:
            name = f"condition.{name}"
        taken.add(name.lower())
        cells = [_text(groups.get(title)) for groups in conditions]
        columns[name] = pa.array(cells, pa.string())
    file = pa.BufferOutputStream()
    pq.write_table(pa.table(columns), file, use_dictionary=list(columns)[1:])
    return file.getvalue().to_pybytes()


def _footer(path: Path) -> pq.FileMetaData:
    with pa.OSFile(os.fsencode(path)) as file:  # By bytes, since its name may be no UTF-8.
        return pq.read_metadata(file)


def _times(
    paths: Sequence[str], conditions: Sequence[dict[str, str]], starts: Sequence[str]
) -> list[datetime | None]:
    """Return each recording's time: from its conditions, or else its contents, or else its name."""
    cells = [stated_time(groups) if groups else None for groups in conditions]
    names = [path.rpartition(os.sep)[2] for path in paths]
    stated = _unambiguous(cells)
    started = _unambiguous(starts)
    named = _unambiguous([name if _MAY_BE_DATED.search(name) else None for name in names], True)
    return [
        own if cell else start or dated
        for cell, own, start, dated in zip(cells, stated, started, named, strict=True)
    ]


def _unambiguous(texts: Sequence[str | None], in_names: bool = False) -> list[datetime | None]:
    """Read the times in texts. If they settle no order of day and month, each must do so alone."""
    times: list[datetime | None] = [None] * len(texts)
    places = list(compress(range(len(texts)), texts))
    try:
        found = read_times([texts[place] for place in places], in_names=in_names)
        for place, time in zip(places, found, strict=True):
            times[place] = time
    except ValueError:
        for place in places:
            with suppress(ValueError):
                [times[place]] = read_times([texts[place]], in_names=in_names)
    return times


def _text(cell: object) -> str | None:
    """Return a condition as text, with escapes for any bytes of a folder's name that are none."""
    return None if cell is None else str(cell).encode(errors="backslashreplace").decode()
