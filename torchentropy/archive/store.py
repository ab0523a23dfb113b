"""The layout of a store, and reading one.

_store.json           the format version and the settings
_contents.json        what the store should hold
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
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from torchentropy.archive.contents import CONTENTS, Contents
from torchentropy.archive.files import DamageError
from torchentropy.archive.parts import OpenPart, Part, open_part
from torchentropy.archive.rows import read_all, row_type
from torchentropy.archive.settings import Settings
from torchentropy.archive.table import FeatureTable, describe_rows
from torchentropy.common.outputs import IDENTITY, STORE
from torchentropy.common.sampling import evenly_spaced
from torchentropy.data import Source
from torchentropy.data.pipeline.records import Record, conditions_of, fingerprint, labels_of

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
#: In format 1, the order of the recordings and the last run's failures.
LAST_RUN = "_last_run.json"


def is_store(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a folder that `extract` wrote."""
    return STORE.recognises(Path(path))


def part_path(store: Path, number: int) -> Path:
    """The file of a part. Names sort in the order of their numbers."""
    return store / f"part-{number:08}.parquet"


def identity_of(settings: Settings) -> dict[str, Any]:
    """What `_store.json` holds."""
    return {"format_version": FORMAT_VERSION, "settings": settings.to_config()}


@dataclass
class StoreState:
    """A store as it was found.

    Attributes:
        parts: The valid ones.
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
        version, settings, contents = _read_lists(store, damage)
        found = {path.name for path in store.glob(f"part-{'[0-9]' * 8}.parquet")}
        parts = []
        for name in sorted(found.union(contents.parts if contents else ())):
            with _noting(damage, store / name), open_part(store / name) as opened:
                visit(opened)
                parts.append(opened.part)
        contents = contents or _recovered_contents(store, settings, parts)
        return cls(store, contents, parts, damage, version == FORMAT_VERSION)

    @property
    def records(self) -> dict[str, Record]:
        """The recordings that have rows, in the order of the inputs."""
        records = {record.name: record for part in self.parts for record in part.records}
        return {name: records[name] for name in self.contents.sources if name in records} | records

    @property
    def lost_parts(self) -> list[str]:
        """The names of the parts that are damaged or missing."""
        return [name for name in self.damage if name not in (IDENTITY, CONTENTS)]

    def command(self) -> str:
        """The command that finishes or mends the store."""
        contents, records = self.contents, self.records
        lacking = (n for n in contents.sources if n not in records and n not in contents.failures)
        pending = [name for name in contents.sources if name in contents.pending]
        return contents.command(self.path, pending or list(lacking) or contents.sources)


def read_store(path: str | os.PathLike[str], max_windows: int | None = None) -> FeatureTable:
    """Load a store, with its recordings in the order of the input. Every byte is verified.

    With `max_windows`, a larger store gives that many evenly spaced windows, and only those are
    held in memory. `recordings` still describes all of it.

    Raises:
        ValueError: It is no store, or a file of it is damaged or missing.
    """
    table = load_store(Path(path), max_windows)
    if table.unfinished:
        logger.warning("%s", table.unfinished)
    return table


def load_store(store: Path, max_windows: int | None = None) -> FeatureTable:
    """The same, leaving it to the caller to speak of an unfinished store."""
    wanted = None if max_windows is None else _evenly(StoreState.read(store).records, max_windows)
    pieces: dict[str, tuple[np.ndarray, np.ndarray]] = {}
    state = StoreState.read(store, lambda opened: pieces.update(_pieces(opened, wanted)))
    if state.damage:
        raise DamageError(
            f"{store} is incomplete: {next(iter(state.damage.values()))}; to mend it, run: "
            f"{state.command()}"
        )
    contents, records = state.contents, state.records
    last = state.parts[-1] if state.parts else Part(store, (), [], [])
    kind = row_type(len(last.feature_names), len(last.channels))
    count = sum(len(numbers) for numbers, _ in pieces.values())
    values, marks = np.empty(count, kind["values"]), np.empty(count, kind["marks"])
    chosen, filled, passed = np.empty(count, np.int64), 0, 0
    for name, record in records.items():
        numbers, some = pieces.pop(name)
        here = slice(filled, filled + len(some))
        values[here], marks[here], chosen[here] = some["values"], some["marks"], passed + numbers
        filled, passed = here.stop, passed + record.windows
    rows, flags = describe_rows(list(records.values()), contents.settings.step, chosen)
    return FeatureTable(
        rows=rows,
        values=values,
        flags=flags,
        feature_names=last.feature_names,
        channels=last.channels,
        rate=next((record.rate for record in records.values() if record.rate), None),
        settings=contents.settings,
        recordings=records,
        failures=contents.failures,
        failed_labels=labels_of(contents.sources.values(), contents.failures),
        marks=marks,
        withdrawn=frozenset(contents.withdrawn & records.keys()),
        unfinished=_unfinished(state),
        failed_conditions=conditions_of(contents.sources.values(), contents.failures),
    )


def _unfinished(state: StoreState) -> str | None:
    if not (count := len(state.contents.pending)):
        return None
    return (
        f"{state.path} is unfinished: a run that set out to do {count:,} of its recordings has "
        f"not ended; to finish it, run: {state.command()}"
    )


def _evenly(records: dict[str, Record], most: int) -> dict[str, np.ndarray]:
    """The numbers of each recording's windows, among `most` that are evenly spaced over all."""
    edges = np.cumsum([0, *(record.windows for record in records.values())])
    chosen = evenly_spaced(edges[-1], most)
    shares = np.split(chosen, np.searchsorted(chosen, edges[1:]))
    return {name: some - edge for name, some, edge in zip(records, shares, edges, strict=False)}


def _pieces(
    opened: OpenPart, wanted: dict[str, np.ndarray] | None
) -> Iterator[tuple[str, tuple[np.ndarray, np.ndarray]]]:
    """For each recording of a part, the numbers of its wanted windows, and their rows."""
    items, most = opened.items, opened.part.group_rows
    if not items:
        return
    numbers = [np.arange(item.record.windows) for item in items]
    if wanted is not None:  # A writer may have changed a recording since its windows were chosen.
        asked = (wanted.get(item.record.name, np.arange(0)) for item in items)
        numbers = [some[some < len(own)] for some, own in zip(asked, numbers, strict=True)]
    chosen = np.concatenate([some + item.first for some, item in zip(numbers, items, strict=True)])
    shares = np.split(chosen, np.searchsorted(chosen, range(most, chosen.max(initial=0) + 1, most)))
    groups = zip(read_all(items, most), shares, strict=False)
    rows = np.concatenate([group[share % most] for group, share in groups])
    for item, some in zip(items, numbers, strict=True):
        yield item.record.name, (some, rows[: len(some)])
        rows = rows[len(some) :]


def _read_lists(store: Path, damage: dict[str, str]) -> tuple[int, Settings, Contents | None]:
    """The format version, the settings and the contents. Either file stands in for the other."""
    if not is_store(store):
        raise ValueError(f"{store} is not a store; make one with `torchentropy extract`")
    version, settings, contents = FORMAT_VERSION, None, None
    try:
        identity = json.loads((store / IDENTITY).read_bytes())
        version = int(identity["format_version"])
        settings = Settings.from_config(identity["settings"])
    except (ValueError, KeyError, TypeError):
        identity = None
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{store} has format version {version} and this release reads up to {FORMAT_VERSION}; "
            "upgrade torchentropy"
        )
    if version != 1:
        with _noting(damage, store / CONTENTS):
            contents = Contents.read(store)
    if contents and identity != identity_of(contents.settings):
        damage[IDENTITY] = f"{store / IDENTITY} is damaged"
    if not (settings := contents.settings if contents else settings):
        raise ValueError(f"{store / IDENTITY} is damaged; extract into a new store")
    return version, settings, contents


@contextmanager
def _noting(damage: dict[str, str], path: Path) -> Iterator[None]:
    try:
        yield
    except DamageError as error:
        damage[path.name] = str(error)
    except FileNotFoundError:
        damage[path.name] = f"{path} is missing"


def _recovered_contents(store: Path, settings: Settings, parts: Sequence[Part]) -> Contents:
    """The contents of a store of format 1, or of one whose list is lost, from its parts."""
    last_run: dict[str, Any] = {"order": [], "failures": {}}
    if (store / LAST_RUN).exists():
        last_run = json.loads((store / LAST_RUN).read_bytes())
    stated = {record.name: _stated(record) for part in parts for record in part.records}
    failures = dict(last_run["failures"])
    for name in last_run["order"]:
        # A killed run or a deleted part left these, but so did a failure before the last run.
        if name not in stated and name not in failures and os.path.lexists(name):
            failures[name] = "it was given to extract, and has no rows; extract it again"
    stated |= {name: Source(Path(name), name) for name in failures if name not in stated}
    sources = {name: stated[name] for name in last_run["order"] if name in stated} | stated
    return Contents(settings, [part.path.name for part in parts], sources, failures=failures)


def _stated(record: Record) -> Source:
    """What the input must have said of a recording, to give it the fingerprint that it has."""
    source = record.to_source()
    guesses = [
        replace(source, rate=rate, resample=resample, channels=channels)
        for rate, resample, channels in product(
            (None, source.rate), (None, source.resample), (None, source.channels)
        )
    ]
    with suppress(OSError):
        status = source.path.stat()
        for guess in guesses:
            if fingerprint(guess, status) == record.fingerprint:
                return guess
    resample = record.rate if record.rate != record.file_rate else None
    return replace(source, channels=None, resample=resample)
