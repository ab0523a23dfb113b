"""The layout of a store, and reading one.

_store.json           the format version and the settings
_last_run.json        the order of the recordings, and the last run's failures
part-00000000.parquet no rows: it keeps the columns in place
part-00000001.parquet ... rows, with the records of their recordings in the footer
"""

import json
from pathlib import Path
from typing import Any

import numpy as np

from torchentropy.archive.parts import Part
from torchentropy.archive.records import FeatureTable, describe_rows
from torchentropy.archive.settings import Settings

FORMAT_VERSION = 1
IDENTITY = "_store.json"
LAST_RUN = "_last_run.json"


def is_store(path: str | Path) -> bool:
    """Whether `path` is a folder that `extract` wrote."""
    return Path(path, IDENTITY).is_file()


def part_path(store: Path, number: int) -> Path:
    """The file of a part. Names sort in the order of their numbers."""
    return store / f"part-{number:08}.parquet"


def read_parts(store: Path) -> list[Part]:
    """The footers of all parts, oldest first."""
    return [Part.read(path) for path in sorted(store.glob(f"part-{'[0-9]' * 8}.parquet"))]


def read_settings(store: Path) -> Settings:
    """The settings of a store whose format this release knows."""
    if not is_store(store):
        raise ValueError(f"{store} is not a store; make one with `torchentropy extract`")
    try:
        identity = json.loads((store / IDENTITY).read_bytes())
        version = identity["format_version"]
        if version <= FORMAT_VERSION:
            return Settings.from_config(identity["settings"])
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{store / IDENTITY} is damaged; extract into a new store") from error
    raise ValueError(
        f"{store} has format version {version} and this release reads up to {FORMAT_VERSION}; "
        "upgrade torchentropy"
    )


def read_last_run(store: Path) -> dict[str, Any]:
    """The `order` of the recordings' names, and the `failures` of the last run."""
    path = store / LAST_RUN
    return json.loads(path.read_bytes()) if path.exists() else {"order": [], "failures": {}}


def read_store(path: str | Path, max_windows: int | None = None) -> FeatureTable:
    """Load a store, with its recordings in the order of the input.

    With `max_windows`, a larger store gives that many evenly spaced windows, and only those are
    held in memory. `recordings` still describes all of it.
    """
    store = Path(path)
    settings = read_settings(store)
    parts = read_parts(store)
    last_run = read_last_run(store)
    rank = {name: index for index, name in enumerate(last_run["order"])}
    records = [record for part in parts for record in part.records]
    records.sort(key=lambda record: rank.get(record.name, len(rank)))

    edges = np.cumsum([0, *(record.windows for record in records)])
    count = edges[-1] if max_windows is None else min(max_windows, edges[-1])
    chosen = np.linspace(0, edges[-1] - 1, count).round().astype(np.int64)
    offsets = {record.name: edge for record, edge in zip(records, edges, strict=False)}
    names = parts[-1].feature_names if parts else []
    values = np.empty((count, len(names)), np.float32)
    for part in parts:
        _load(part, offsets, chosen, values)

    rows, flags = describe_rows(records, settings.step, chosen)
    return FeatureTable(
        rows=rows,
        values=values,
        flags=flags,
        feature_names=names,
        channels=parts[-1].channels if parts else (),
        rate=next((record.rate for record in records if record.rate), None),
        settings=settings,
        recordings={record.name: record for record in records},
        failures=last_run["failures"],
    )


def _load(part: Part, offsets: dict[str, int], chosen: np.ndarray, values: np.ndarray) -> None:
    """Fill the rows of `values` that this part holds. Row i is window `chosen[i]` of the store."""
    targets, rows = [np.arange(0)], [np.arange(0)]
    first = 0
    for record in part.records:
        offset = offsets[record.name]
        targets.append(np.arange(*np.searchsorted(chosen, [offset, offset + record.windows])))
        rows.append(chosen[targets[-1]] - offset + first)
        first += record.windows
    target, row = np.concatenate(targets), np.concatenate(rows)
    first = 0
    for batch in part.batches(part.feature_names) if len(row) else ():
        here = slice(*np.searchsorted(row, [first, first + len(batch)]))
        values[target[here]] = batch.to_tensor().to_numpy()[row[here] - first]
        first += len(batch)
