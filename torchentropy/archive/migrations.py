"""Everything that knows what older stores lack, and how to make up for it.

A store of format 1 has no band in its settings, `_last_run.json` in place of `_contents.json`, and
no marks or checksum in its parts. Its files are converted as they are read. Its levels take the
recordings themselves, so they are filled in only for a caller that needs them. Some stores of
either format know a user's class by a digest of its code, and have no probe values of it.
"""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from torchentropy.archive.computing import Resources
from torchentropy.archive.contents import Contents
from torchentropy.archive.in_memory import compute_tables
from torchentropy.archive.settings import Settings, with_config_of
from torchentropy.archive.table import FeatureTable, TableNote
from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.common.wording import listing
from torchentropy.data.pipeline.records import Record
from torchentropy.data.sources.source import Source
from torchentropy.features import Extractor, recipe_checks
from torchentropy.features.companions import TimeStatistics
from torchentropy.methods import probes
from torchentropy.methods.settings import is_all_built_in

#: Up to this many feature values, a page loads a store whole to fill in its levels.
MOST_VALUES_TO_LEVEL = 1 << 25
_LAST_RUN = "_last_run.json"
_DB_PER_NEPER = 20 / np.log(10)
# Fewer features than this can agree in two different windows by chance.
_IDENTIFYING_FEATURES = 8


# The files of a store.


def upgraded_settings(config: dict[str, Any]) -> dict[str, Any]:
    """Complete a config of `Settings`. Format 1 has no band, and must not be given one."""
    return {"band": 0.0} | config


def keeps_contents(version: int) -> bool:
    """Tell whether a store of this format version has a `_contents.json`."""
    return version != 1


def upgraded_footer(footer: dict[str, Any]) -> dict[str, Any]:
    """Complete a part's footer, and add `has_checksum`, which also tells whether it has marks."""
    # By all of its keys, so that a damaged key of a later part cannot turn its checksum off.
    has_checksum = footer.keys() != {"channels", "recordings"}
    return footer | {"has_checksum": has_checksum}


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


# Rows without marks.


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
        notes += (Note(TableNote.NO_LEVELS, text, names=lost),)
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


# A user's class without probe values.


class _Store(Protocol):
    """What is needed here of `StoreState`, whose module imports this one."""

    path: Path
    contents: Contents

    @property
    def records(self) -> dict[str, Record]: ...

    def values_of(self, record: Record) -> np.ndarray: ...


def settings_to_keep(
    store: _Store,
    settings: Settings,
    sources: Sequence[Source],
    resources: Resources,
    adds_rows: bool,
) -> Settings:
    """Return the settings that a run saves, with probe values only if they vouch for every row.

    Raises:
        ValueError: The run adds rows, and a user's class no longer gives the stored ones.
    """
    stored = store.contents.settings
    current = Settings(settings.module).extractor
    if not (recipe_checks.is_unproven(stored.extractor, current) and store.records):
        return settings
    if not adds_rows:
        return with_config_of(settings, stored)
    _check_rows(store, settings, sources, replace(resources, progress=False))
    return replace(settings, extractor=settings.module)


def _check_rows(
    store: _Store, settings: Settings, sources: Sequence[Source], resources: Resources
) -> None:
    """Compute one stored recording again, from its own file or from a moved one among `sources`."""
    for record, path in _possible_files(store, sources):
        source = replace(record.to_source(), path=path)
        table = compute_tables([source], settings, resources)[0]
        again = table.recordings.get(record.name)
        if again is None or again.digests != record.digests:
            continue
        columns = _user_columns(settings.module, table.channels)
        if probes.are_close(store.values_of(record)[:, columns], table.values[:, columns]):
            return
        raise ValueError(
            f"{store.path} was made with another definition of your own class: {record.name} now "
            f"gives other values; restore that code, or give another {option('out')}"
        )
    example = next(iter(store.records.values())).path
    raise ValueError(
        f"{store.path} knows your own class only by name, so one of its recordings must be "
        "computed again before it takes new rows, and none of their files is left unchanged; put "
        f"one back, such as {example}, or give another {option('out')}"
    )


def _possible_files(store: _Store, sources: Sequence[Source]) -> Iterator[tuple[Record, Path]]:
    """Yield where recordings may be. Valid ones come first, since a flagged window shows little."""
    namesakes: dict[str, list[Path]] = {}
    for source in sources:
        namesakes.setdefault(source.path.name, []).append(source.path.absolute())
    for record in sorted(store.records.values(), key=lambda record: bool(record.flagged)):
        stored = Path(record.path)
        for path in dict.fromkeys([stored, *namesakes.get(stored.name, ())]):
            if path.exists():
                yield record, path


def _user_columns(extractor: Extractor, channels: Sequence[str]) -> np.ndarray:
    """Mark the columns that a user's class has a part in. Others may be from another back end."""
    is_denoised = extractor.denoise is not None and not is_all_built_in(extractor.denoise)
    is_users = [is_denoised or not is_all_built_in(block) for block in extractor.blocks]
    return np.repeat(is_users, [len(block.columns(channels)) for block in extractor.blocks])
