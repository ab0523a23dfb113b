"""Turn the command line's INPUT into a list of recordings."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from torchentropy.data.datasets import cwru, phm2009, qpzz
from torchentropy.data.sources.folders import COMPARISON_START, list_files, report_skipped
from torchentropy.data.sources.manifest import is_manifest, read_manifest, table_start
from torchentropy.data.sources.merging import merge
from torchentropy.data.sources.source import Source

_DATA_SETS = {"cwru": cwru.sources, "phm2009": phm2009.sources, "qpzz": qpzz.sources}

Input = str | os.PathLike[str] | Source
Inputs = Input | Iterable[Input]


def as_list(inputs: Inputs) -> list[Input]:
    """One input or several, as a list."""
    return [inputs] if isinstance(inputs, str | os.PathLike | Source) else list(inputs)


def find_sources(inputs: Inputs) -> list[Source]:
    """List the recordings in files, folders, manifests and data sets.

    In a folder, each first-level sub-folder's name is the label, and files come in natural order.
    A manifest is a table with a `path` column. `cwru:DIR`, `phm2009:DIR` and `qpzz:DIR` name a
    public data set's folder. A file that is listed twice counts once, with all that is stated of
    it; a conflict is refused. Files that are left out, such as a README, are logged as warnings. A
    `Source` stands for itself.
    """
    found: dict[str, Source] = {}
    repeated: dict[str, list[Source]] = {}
    for item in as_list(inputs):
        for source in [item] if isinstance(item, Source) else _expand(os.fspath(item)):
            if (first := found.setdefault(source.name, source)) is not source:
                repeated.setdefault(source.name, [first]).append(source)
    found.update((name, merge(sources)) for name, sources in repeated.items())
    return list(found.values())


def _expand(item: str) -> list[Source]:
    prefix, colon, rest = item.partition(":")
    if colon and prefix.lower() in _DATA_SETS:
        name, folder = prefix.lower(), Path(rest).expanduser().resolve()
        sources = _DATA_SETS[name](folder)
        return [replace(one, origin=f"{name}:{folder}", folder=str(folder)) for one in sources]
    path = Path(item).expanduser()
    if path.is_dir():
        return _labelled_folder(path.resolve())
    if not path.exists():
        hint = f"; the data sets are {', '.join(f'{name}:DIR' for name in _DATA_SETS)}"
        raise FileNotFoundError(f"{item} does not exist{hint if colon and len(prefix) > 1 else ''}")
    # A link keeps its own name, which may be all that tells its format or its record.
    path = path.parent.resolve() / path.name
    return list(_listed(path)) if is_manifest(path) else [Source(path, str(path), origin=str(path))]


def _listed(manifest: Path) -> Iterator[Source]:
    for row in read_manifest(manifest):
        folder = str(row.path) if row.path.is_dir() else None
        for file in _recordings(row.path) if folder else [row.path]:
            yield replace(row, path=file, name=str(file), origin=str(manifest), folder=folder)


def _labelled_folder(folder: Path) -> list[Source]:
    depth, origin, sources = len(folder.parts), str(folder), []
    for file in _recordings(folder):
        parts = file.parts
        label = parts[depth] if len(parts) > depth + 1 else None
        sources.append(Source(file, str(file), label, origin=origin, folder=origin))
    return sources


def _recordings(folder: Path) -> list[Path]:
    files: list[Path] = []
    manifests: list[Path] = []
    results: list[Path] = []
    for file in list_files(folder):
        if (start := table_start(file)).startswith(COMPARISON_START.encode()):
            results.append(file)
        else:
            (manifests if is_manifest(file, start) else files).append(file)
    report_skipped(folder, results, "tables of comparisons")
    report_skipped(folder, manifests, "manifests (to use one, give it in place of the folder)")
    if not files:
        raise ValueError(f"{folder} holds no recordings")
    return files
