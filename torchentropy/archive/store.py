"""The layout of a store, and reading one.

_store.json           the format version and the settings
_contents.json        what the store should hold
_recordings.parquet   a row for each recording, for other tools
_metadata             the parts' row groups, for other tools
_marks-*.npy          the marks of each part's windows
part-00000000.parquet no rows: it keeps the columns in place
part-00000001.parquet ... rows, with the records of their recordings in the footer

A recording stays in its part for life, and a part changes in one rename. So whenever the parts are
read, each recording is there once, with all of its old rows or all of its new ones.
"""

import json
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from torchentropy.archive import migrations
from torchentropy.archive.contents import Contents, is_store
from torchentropy.archive.parts import (
    FORMAT_VERSION,
    OpenPart,
    Outline,
    Part,
    open_part,
    outline_of,
)
from torchentropy.archive.rows import read_all, row_type
from torchentropy.archive.settings import Settings
from torchentropy.archive.table import FeatureTable, describe_rows
from torchentropy.common.checked_json import DamageError
from torchentropy.common.outputs import CONTENTS, IDENTITY
from torchentropy.common.sampling import evenly_spaced
from torchentropy.data.pipeline.records import Record, conditions_of, fingerprint, labels_of
from torchentropy.data.sources.source import Source

logger = logging.getLogger(__name__)

_PART_NAMES = f"part-{'[0-9]' * 8}.parquet"


def part_path(store: Path, number: int) -> Path:
    """Return the file of a part. Names sort in the order of their numbers."""
    return store / f"part-{number:08}.parquet"


def part_number(name: str) -> int:
    """Return the number in the name of a part's file."""
    return int(Path(name).stem.removeprefix("part-"))


def identity_of(settings: Settings, version: int = FORMAT_VERSION) -> dict[str, Any]:
    """Return what `_store.json` holds for these settings."""
    return {"format_version": version, "settings": settings.to_config()}


@dataclass
class StoreState:
    """A store as it was found.

    Attributes:
        parts: The parts that are not damaged.
        damage: What is wrong, by the name of each file that is damaged or missing.
        is_current: Whether it is in this release's format.
    """

    path: Path
    contents: Contents
    parts: list[Part]
    damage: dict[str, str]
    is_current: bool = True

    @classmethod
    def read(cls, store: Path, visit: Callable[[OpenPart], None] = lambda _: None) -> "StoreState":
        """Verify every file of a store, and have `visit` read what it wants of each valid part."""
        damage: dict[str, str] = {}
        version, settings, contents = _read_json_files(store, damage)
        names = {path.name for path in store.glob(_PART_NAMES)}
        if contents:
            names.update(contents.parts)
        parts = []
        for name in sorted(names):
            with _noting_damage(damage, store / name), open_part(store / name) as opened:
                visit(opened)
                parts.append(opened.part)
        damage |= {str(part.marks_name): part.marks_damage for part in parts if part.marks_damage}
        has_current_part = any(part.is_current for part in parts)
        if version < FORMAT_VERSION and has_current_part:  # A writer may have begun to convert it.
            version, settings, contents = _read_json_files(store, damage)
        if version < FORMAT_VERSION and has_current_part:
            # A writer states the new version before it writes a part in it.
            damage[IDENTITY] = f"{store / IDENTITY} is damaged"
            with _noting_damage(damage, store / CONTENTS):
                contents = Contents.read(store)
        if not contents:
            contents = _rebuilt_contents(settings, parts)
            migrations.add_last_run(store, contents)
        is_current = version == FORMAT_VERSION and all(part.is_current for part in parts)
        return cls(store, contents, parts, damage, is_current)

    @property
    def records(self) -> dict[str, Record]:
        """The recordings that have rows, in the order of the inputs."""
        records = {record.name: record for part in self.parts for record in part.records}
        return {name: records[name] for name in self.contents.sources if name in records} | records

    @property
    def lost_parts(self) -> list[str]:
        """The names of the parts that are damaged or missing."""
        return [name for name in self.damage if fnmatchcase(name, _PART_NAMES)]

    def values_of(self, record: Record) -> np.ndarray:
        """Read the features of one stored recording."""
        part = next(part for part in self.parts if record in part.records)
        with open_part(part.path) as opened:
            item = next(item for item in opened.items if item.record.name == record.name)
            return item.read()["values"]

    def command(self) -> str:
        """Write the command that finishes or mends the store."""
        contents = self.contents
        settled = self.records.keys() | contents.failures.keys()
        pending = [name for name in contents.sources if name in contents.pending]
        lacking = [name for name in contents.sources if name not in settled]
        return contents.command(self.path, pending or lacking or contents.sources)


class _ChosenRows(NamedTuple):
    """Some rows of one recording, and the numbers of their windows in it."""

    numbers: np.ndarray
    rows: np.ndarray


def read_store(path: str | os.PathLike[str], max_windows: int | None = None) -> FeatureTable:
    """Load a store, and verify every byte that it is loaded from.

    Args:
        path: A folder that `extract` wrote.
        max_windows: A larger store gives this many evenly spaced windows, and only those are held
            in memory. `recordings` still describes all of it.

    Returns:
        Its features, with the recordings in the order of the input.

    Raises:
        ValueError: It is no store, or a file of it is damaged or missing.
    """
    table = load_store(Path(path), max_windows)
    if table.unfinished:
        logger.warning("%s", table.unfinished)
    return table


def load_store(store: Path, max_windows: int | None = None) -> FeatureTable:
    """Load a store as `read_store` does, but give no warning if it is unfinished."""
    wanted = None
    if max_windows is not None:
        wanted = _evenly_spaced_windows(StoreState.read(store).records, max_windows)
    chosen: dict[str, _ChosenRows] = {}
    state = StoreState.read(store, lambda opened: chosen.update(_read_chosen(opened, wanted)))
    if state.damage:
        raise DamageError(
            f"{store} is incomplete: {next(iter(state.damage.values()))}; to mend it, run: "
            f"{state.command()}"
        )
    contents, records = state.contents, state.records
    columns = state.parts[-1] if state.parts else Part(store, (), [], [])
    numbers, values, marks = _join_chosen(chosen, records, columns)
    rows, flags = describe_rows(list(records.values()), contents.settings.step, numbers)
    return FeatureTable(
        rows=rows,
        values=values,
        flags=flags,
        feature_names=columns.feature_names,
        channels=columns.channels,
        rate=next((record.rate for record in records.values() if record.rate), None),
        settings=contents.settings,
        recordings=records,
        failures=contents.failures,
        failed_labels=labels_of(contents.sources.values(), contents.failures),
        marks=marks,
        withdrawn=frozenset(contents.withdrawn & records.keys()),
        unfinished=_why_unfinished(state),
        failed_conditions=conditions_of(contents.sources.values(), contents.failures),
    )


def outline_store(store: Path) -> Outline:
    """Tell how much a store holds from its footers alone. Damage is left for loading to report."""
    parts = []
    for path in store.glob(_PART_NAMES):
        with suppress(DamageError, FileNotFoundError):
            parts.append(outline_of(path))
    return Outline(
        windows=sum(part.windows for part in parts),
        features=max((part.features for part in parts), default=0),
        labels={label for part in parts for label in part.labels},
    )


def _why_unfinished(state: StoreState) -> str | None:
    count = len(state.contents.pending)
    if not count:
        return None
    return (
        f"{state.path} is unfinished: a run that set out to do {count:,} of its recordings has "
        f"not ended; to finish it, run: {state.command()}"
    )


def _evenly_spaced_windows(records: dict[str, Record], most: int) -> dict[str, np.ndarray]:
    """Choose `most` windows evenly over all recordings, and give each recording's numbers."""
    edges = np.cumsum([0, *(record.windows for record in records.values())])
    numbers = evenly_spaced(edges[-1], most)
    shares = np.split(numbers, np.searchsorted(numbers, edges[1:]))
    return {name: share - edge for name, share, edge in zip(records, shares, edges, strict=False)}


def _read_chosen(
    opened: OpenPart, wanted: dict[str, np.ndarray] | None
) -> Iterator[tuple[str, _ChosenRows]]:
    """Yield the name of each recording of a part, with its `wanted` rows or else all of them."""
    items, group_rows = opened.items, opened.part.group_rows
    if not items:
        return
    numbers = [_wanted_numbers(item.record, wanted) for item in items]
    in_part = np.concatenate([own + item.first for own, item in zip(numbers, items, strict=True)])
    group_starts = range(group_rows, in_part.max(initial=0) + 1, group_rows)
    shares = np.split(in_part, np.searchsorted(in_part, group_starts))
    groups = zip(read_all(items, group_rows), shares, strict=False)
    rows = np.concatenate([group[share % group_rows] for group, share in groups])
    for item, own in zip(items, numbers, strict=True):
        yield item.record.name, _ChosenRows(own, rows[: len(own)])
        rows = rows[len(own) :]


def _wanted_numbers(record: Record, wanted: dict[str, np.ndarray] | None) -> np.ndarray:
    if wanted is None:
        return np.arange(record.windows)
    # A writer may have added or changed the recording since the windows were chosen.
    numbers = wanted.get(record.name, np.arange(0))
    return numbers[numbers < record.windows]


def _join_chosen(
    chosen: dict[str, _ChosenRows], records: dict[str, Record], columns: Part
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Join rows in the order of `records`: their numbers among all windows, values and marks.

    `chosen` is emptied on the way, which frees its memory.
    """
    dtype = row_type(len(columns.feature_names), len(columns.channels))
    count = sum(len(piece.rows) for piece in chosen.values())
    numbers = np.empty(count, np.int64)
    values, marks = np.empty(count, dtype["values"]), np.empty(count, dtype["marks"])
    filled = windows_before = 0
    for name, record in records.items():
        piece = chosen.pop(name)
        here = slice(filled, filled + len(piece.rows))
        numbers[here] = windows_before + piece.numbers
        values[here], marks[here] = piece.rows["values"], piece.rows["marks"]
        filled, windows_before = here.stop, windows_before + record.windows
    return numbers, values, marks


def _read_json_files(store: Path, damage: dict[str, str]) -> tuple[int, Settings, Contents | None]:
    """Read the format version, the settings and the contents. Each file stands in for the other."""
    if not is_store(store):
        raise ValueError(f"{store} is not a store; make one with `torchentropy extract`")
    version, settings, contents = FORMAT_VERSION, None, None
    try:
        identity = json.loads((store / IDENTITY).read_bytes())
        version = int(identity["format_version"])
        settings = Settings.from_config(migrations.upgraded_settings(identity["settings"]))
    except (ValueError, KeyError, TypeError):
        identity = None
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{store} has format version {version} and this release reads up to {FORMAT_VERSION}; "
            "upgrade torchentropy"
        )
    if migrations.keeps_contents(version):
        with _noting_damage(damage, store / CONTENTS):
            contents = Contents.read(store)
    if contents:
        settings = contents.settings
        if identity != identity_of(settings, version):
            damage[IDENTITY] = f"{store / IDENTITY} is damaged"
    if not settings:
        raise ValueError(f"{store / IDENTITY} is damaged; extract into a new store")
    return version, settings, contents


@contextmanager
def _noting_damage(damage: dict[str, str], path: Path) -> Iterator[None]:
    try:
        yield
    except DamageError as error:
        damage[path.name] = str(error)
    except FileNotFoundError:
        damage[path.name] = f"{path} is missing"


def _rebuilt_contents(settings: Settings, parts: Sequence[Part]) -> Contents:
    """Rebuild the contents of a store that has none, from the records in its parts."""
    sources = {record.name: _guess_source(record) for part in parts for record in part.records}
    return Contents(settings, [part.path.name for part in parts], sources)


def _guess_source(record: Record) -> Source:
    """Find what the input must have said of a recording, to give it the fingerprint that it has."""
    source = record.to_source()
    choices = product((None, source.rate), (None, source.resample), (None, source.channels))
    with suppress(OSError):
        status = source.path.stat()
        for rate, resample, channels in choices:
            guess = replace(source, rate=rate, resample=resample, channels=channels)
            if fingerprint(guess, status) == record.fingerprint:
                return guess
    resample = record.rate if record.rate != record.file_rate else None
    return replace(source, channels=None, resample=resample)
