"""Pick a data set's files out of a folder."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from torchentropy.data.sources.folders import list_files, report_skipped
from torchentropy.data.sources.source import Source

#: Gives a sortable key of a file's run and its source, or None if it is not of the data set.
Identify = Callable[[Path], tuple[Any, Source] | None]


def collect(folder: Path, identify: Identify, name: str, advice: str) -> list[Source]:
    """Return one source for each run of a data set, in the order of their keys.

    Args:
        folder: Where to look.
        identify: Tells which run a file holds.
        name: The data set's, for messages.
        advice: Where to get the files.

    Raises:
        FileNotFoundError: The folder holds none.
    """
    found: dict[Any, Source] = {}
    others, copies = [], []
    files = list_files(folder) if folder.is_dir() else []
    for path in map(Path, files):
        identity = identify(path)
        if identity is None:
            others.append(path)
            continue
        run, source = identity
        if run in found:
            copies.append(path)
        else:
            found[run] = source
    if not found:
        raise FileNotFoundError(f"{folder} holds no {name} files: {advice}")
    report_skipped(folder, others, f"not {name} files")
    report_skipped(folder, copies, "second copies of a run")
    return [found[run] for run in sorted(found)]
