"""Everything that knows what older stores lack, and how to make up for it.

A store of format 1 has no band in its settings, `_last_run.json` in place of `_contents.json`, and
no marks or checksum in its parts. A part of format 2 has its marks, and then its checksum, between
its last row group and its footer. Neither has a `flag` column, and either may have only the text
of its notes.

Files are converted as they are read. Levels may take the recordings themselves, so they are filled
in only for a caller that needs them.
"""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from torchentropy.archive.checksums import hash_file, read_footer
from torchentropy.archive.computing import Resources
from torchentropy.archive.contents import Contents
from torchentropy.archive.in_memory import compute_tables
from torchentropy.archive.table import FeatureTable, TableNote
from torchentropy.backends.operations import Entropies
from torchentropy.common.notes import Note
from torchentropy.common.wording import listing
from torchentropy.data.sources.source import Source
from torchentropy.features import Extractor
from torchentropy.features.blocks import Entropy
from torchentropy.features.companions import TimeStatistics
from torchentropy.methods import Increment

#: Up to this many feature values, a page loads a store whole to fill in its levels.
MOST_VALUES_TO_LEVEL = 1 << 25
_LAST_RUN = "_last_run.json"
_CHECKSUM_BYTES = 16
_DB_PER_NEPER = 20 / np.log(10)
# Fewer features than this can agree in two different windows by chance.
_IDENTIFYING_FEATURES = 8


def upgraded_settings(config: dict[str, Any]) -> dict[str, Any]:
    """Complete a config of `Settings`. Format 1 has no band, and must not be given one."""
    return {"band": 0.0} | config


def keeps_contents(version: int) -> bool:
    """Tell whether a store of this format version has a `_contents.json`."""
    return version != 1


def redefined_blocks(extractor: Extractor) -> list[bool]:
    """Mark the blocks to which older releases gave other values, on quantised recordings.

    They let rounding break the ties of increment entropy. A store does not say which release
    computed its rows, since a rerun converts its format and keeps them.
    """
    return [
        isinstance(block, Entropy)
        and isinstance(block.measure, Increment)
        and Entropies(block.view, block.measure).allows_for_rounding
        and not extractor.denoise
        for block in extractor.blocks
    ]


def upgraded_footer(footer: dict[str, Any]) -> dict[str, Any]:
    """Complete a part's footer with its `format`, `notes` and `marks`."""
    # By all of its keys, so that a damaged key of a later part cannot turn its checksum off.
    if footer.keys() == {"channels", "recordings"}:
        footer = footer | {"format": 1}
    elif footer["format"] == 1:
        raise ValueError("format 1 states no format")
    if "notes" not in footer:
        unknown = {"kind": TableNote.FROM_OLDER_STORE, "facts": {}}
        counts = {config["name"]: len(config.get("notes", ())) for config in footer["recordings"]}
        footer = footer | {"notes": {name: [unknown] * count for name, count in counts.items()}}
    return {"marks": None} | footer


def verified_marks(file: IO[bytes], version: int) -> tuple[IO[bytes], int] | None:
    """Verify an older part. If it holds marks, give the file and where they end in it."""
    if version == 1:
        return None
    start, footer = read_footer(file)
    digest = hash_file(file, start - _CHECKSUM_BYTES)
    digest.update(footer)
    if digest.digest() != file.read(_CHECKSUM_BYTES):
        raise ValueError("the checksum does not hold")
    return file, start - _CHECKSUM_BYTES


def add_last_run(store: Path, contents: Contents) -> None:
    """Give rebuilt contents the order and the failures that a store of format 1 lists apart."""
    if not (store / _LAST_RUN).exists():
        return
    last_run = json.loads((store / _LAST_RUN).read_bytes())
    sources, failures = contents.sources, dict(last_run["failures"])
    for name in last_run["order"]:
        # A killed run or a deleted part left these, but so did a failure before the last run.
        if name not in sources and name not in failures and os.path.lexists(name):
            failures[name] = "it was given to extract, and has no rows; extract it again"
    sources |= {name: Source(Path(name), name) for name in failures if name not in sources}
    ordered = {name: sources[name] for name in last_run["order"] if name in sources}
    contents.sources, contents.failures = ordered | sources, failures


def remove_obsolete_files(store: Path) -> None:
    """Delete the files whose place `_contents.json` has taken."""
    (store / _LAST_RUN).unlink(missing_ok=True)


def with_levels(table: FeatureTable) -> FeatureTable:
    """Fill in the levels that a table's rows lack, from their features or else from their files."""
    is_lacking = np.isnan(table.marks["level"]).all(axis=1) & (table.flags == "")
    if not is_lacking.any():
        return table
    marks = table.marks.copy()
    levels = marks["level"]
    stated = levels_in(table.values, table.settings.module, list(table.channels))
    levels[is_lacking] = stated[is_lacking]
    names = list(table.rows["source"][is_lacking & np.isnan(levels).all(axis=1)].unique())
    rows, starts = table.rows.groupby("source").indices, table.rows["start"].to_numpy()
    measured = _levels_from_files(table, names)
    for name, file_levels in measured.items():
        levels[rows[name]] = file_levels[starts[rows[name]] // table.settings.step]
    notes = table.notes
    if lost := [name for name in names if name not in measured]:
        text = (
            f"The store has no level for {listing(lost)}, whose files have moved or changed; "
            "extract them into a new store to have their level judged"
        )
        notes += (Note(TableNote.NO_LEVELS, text, recordings=lost),)
    return replace(table, marks=marks, notes=notes)


def levels_in(features: np.ndarray, extractor: Extractor, channels: list[str]) -> np.ndarray:
    """Return the levels in dB that rows of features state, or NaN if they are blind to level."""
    columns = {
        column.channel: position
        for position, column in enumerate(extractor.columns(channels))
        if column.label == "log-rms" and not extractor.denoise
    }
    if not columns:
        return np.full((len(features), len(channels)), np.nan)
    return _DB_PER_NEPER * features[:, [columns[channel] for channel in channels]]


def needs_rows_for_levels(table: FeatureTable) -> bool:
    """Tell whether a store lacks levels, and is small enough to load whole for `with_levels`."""
    records = table.recordings.values()
    size = sum(record.windows for record in records) * len(table.feature_names)
    # Records have had their length for as long as rows have had their levels.
    return any(record.samples is None for record in records) and size <= MOST_VALUES_TO_LEVEL


def feature_keys(table: FeatureTable) -> np.ndarray:
    """Hash each row's features, to find copies where some rows have no landmarks.

    Rows of format 1 have none, and neither have very short windows. A key of 0 matches nothing.
    """
    import pandas as pd

    if (table.marks["landmarks"]["place"].any(axis=1) | (table.flags != "")).all():
        return np.zeros(len(table.values), np.uint64)
    hashes = pd.util.hash_pandas_object(pd.DataFrame(table.values, copy=False), index=False)
    is_identifying = np.isfinite(table.values).sum(axis=1) >= _IDENTIFYING_FEATURES
    return np.where(is_identifying, hashes.to_numpy(), np.uint64(0))


def _levels_from_files(table: FeatureTable, names: list[str]) -> dict[str, np.ndarray]:
    """Measure the levels of the named recordings whose files still hold the same samples."""
    sources = [table.recordings[name].to_source() for name in names]
    sources = [source for source in sources if source.path.is_file()]
    if not sources:
        return {}
    settings = replace(table.settings, extractor=Extractor([TimeStatistics()]))
    again = compute_tables(sources, settings, Resources("cpu"))[0]
    levels = {}
    for name, rows in again.rows.groupby("source").indices.items():
        stored = table.recordings[name]
        if again.recordings[name].digests == stored.digests and len(rows) == stored.windows:
            levels[name] = again.marks["level"][rows]
    return levels
