"""Turn the command line's INPUT into a list of recordings."""

import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from torchentropy.common.outputs import TABLE
from torchentropy.data.datasets import cwru, femto, phm2009, qpzz
from torchentropy.data.sources.folders import list_files, report_skipped
from torchentropy.data.sources.manifest import (
    is_manifest,
    possible_tables,
    read_manifest,
    table_start,
)
from torchentropy.data.sources.merging import merge
from torchentropy.data.sources.source import Source, source_of

_DATA_SETS = {"cwru": cwru.sources, "phm2009": phm2009.sources, "qpzz": qpzz.sources}

Input = str | os.PathLike[str] | Source
Inputs = Input | Iterable[Input]


def as_list(inputs: Inputs) -> list[Input]:
    """Return one input, or several, as a list."""
    return [inputs] if isinstance(inputs, str | os.PathLike | Source) else list(inputs)


def find_sources(inputs: Inputs) -> list[Source]:
    """List the recordings in files, folders, manifests and data sets.

    In a folder, each first-level sub-folder's name is the label, and files come in natural order.
    A manifest is a table with a `path` column. `cwru:DIR`, `phm2009:DIR` and `qpzz:DIR` name a
    public data set's folder. A file that is listed twice counts once, with all that is stated of
    it; a conflict is refused. Files that are left out, such as a README, are logged as warnings. A
    `Source` stands for itself.

    Args:
        inputs: A file, folder, manifest, data set or `Source`, or several of them.

    Returns:
        A source for each recording, in the order of the inputs.

    Raises:
        FileNotFoundError: An input does not exist, or a data set's folder has none of its files.
        ValueError: A folder holds no recordings, a manifest is faulty, or two inputs conflict.
    """
    found: dict[str, Source] = {}
    repeated: dict[str, list[Source]] = {}
    for item in as_list(inputs):
        for source in _sources_of(item):
            if (first := found.setdefault(source.name, source)) is not source:
                repeated.setdefault(source.name, [first]).append(source)
    found.update((name, merge(sources)) for name, sources in repeated.items())
    return list(found.values())


def _sources_of(item: Input) -> list[Source]:
    if isinstance(item, Source):
        return [item]
    text = os.fspath(item)
    prefix, colon, rest = text.partition(":")
    if colon and prefix.lower() in _DATA_SETS:
        return _from_data_set(prefix.lower(), Path(rest).expanduser().resolve())
    path = Path(text).expanduser()
    if path.is_dir():
        return _from_folder(path.resolve())
    if not path.exists():
        problem = f"{text} does not exist"
        if colon and len(prefix) > 1:  # A single letter is a drive's.
            problem += f"; the data sets are {', '.join(f'{name}:DIR' for name in _DATA_SETS)}"
        raise FileNotFoundError(problem)
    # A link keeps its own name, which may be all that tells its format or its record.
    path = path.parent.resolve() / path.name
    if is_manifest(path):
        return list(_from_manifest(path))
    return [Source(path, str(path), origin=str(path))]


def _from_data_set(name: str, folder: Path) -> list[Source]:
    sources = _DATA_SETS[name](folder)
    return [replace(source, origin=f"{name}:{folder}", folder=str(folder)) for source in sources]


def _from_manifest(manifest: Path) -> Iterator[Source]:
    for row in read_manifest(manifest):
        if row.path.is_dir():
            files, folder = [*map(Path, _recordings_in(row.path))], str(row.path)
        else:
            files, folder = [row.path], None
        for file in files:
            yield replace(row, path=file, name=str(file), origin=str(manifest), folder=folder)


def _from_folder(folder: Path) -> list[Source]:
    """Return a folder's recordings, each labelled by the first-level sub-folder that it is in."""
    origin, sources = str(folder), []
    inside = len(origin.rstrip(os.sep)) + 1
    for file in _recordings_in(folder):
        end = file.find(os.sep, inside)
        label = sys.intern(file[inside:end]) if end > 0 else None
        sources.append(
            source_of(file, name=file, label=label, groups={}, origin=origin, folder=origin)
        )
    return sources


def _recordings_in(folder: Path) -> list[str]:
    """Return a folder's files without the tables that are no recordings, which are logged."""
    files = list_files(folder)
    tables = possible_tables(files)
    logs = femto.temperature_logs(tables)
    comparisons, manifests = [], []
    for file in tables:
        start = table_start(file)
        if TABLE.recognises_start(start):
            comparisons.append(file)
        elif is_manifest(Path(file), start):
            manifests.append(file)
    report_skipped(folder, logs, femto.SKIPPED_AS)
    report_skipped(folder, comparisons, "tables of comparisons")
    report_skipped(folder, manifests, "manifests (to use one, give it in place of the folder)")
    if skipped := {*logs, *comparisons, *manifests}:
        files = [file for file in files if file not in skipped]
    if not files:
        raise ValueError(f"{folder} holds no recordings")
    return files
