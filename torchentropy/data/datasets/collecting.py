"""Pick a data set's files out of a folder."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from torchentropy.data.sources.folders import list_files, report_skipped
from torchentropy.data.sources.source import Source

#: Gives a file's source and a sortable key of its run, or None if it is not of the data set.
Identify = Callable[[Path], tuple[Any, Source] | None]


def collect(folder: Path, identify: Identify, name: str, advice: str) -> list[Source]:
    """One source a run, in the order of their keys. `advice` says where to get the files."""
    found: dict[Any, Source] = {}
    others, copies = [], []
    for path in list_files(folder) if folder.is_dir() else []:
        identity = identify(path)
        if identity is None:
            others.append(path)
        elif found.setdefault(*identity).path != path:
            copies.append(path)
    if not found:
        raise FileNotFoundError(f"{folder} holds no {name} files: {advice}")
    report_skipped(folder, others, f"not {name} files")
    report_skipped(folder, copies, "second copies of a run")
    return [found[run] for run in sorted(found)]
