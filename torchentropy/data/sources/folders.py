"""List the files of a folder that may be recordings."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from torchentropy.common.wording import MANY, listing

logger = logging.getLogger(__name__)

_CLUTTER = re.compile(
    r"\..*|~\$.*|.*~|__MACOSX|__pycache__|@eaDir|thumbs\.db|desktop\.ini|.*\.tdms_index", re.I
)
_DOCUMENT = re.compile(
    r"(read_?me|licen[cs]e|copying|changelog|citation|notes?|(md5|sha\d*)sums?)(\.\w+)?"
    r"|.*\.(md|rst|tex|bib|pdf|docx?|pptx?|rtf|html?|png|jpe?g|gif|svg|bmp|tiff?|fig|py|ipynb|m|r|sh|bat"
    r"|json|ya?ml|toml|ini|cfg|xml|md5|sha256|url|lnk|skops|model)|events\.out\.tfevents\..*",
    re.I,
)
_FEMTO_FILE = re.compile(r"(acc|temp)_\d{5}\.csv")
_DIGITS = re.compile(r"(\d+)")
_STORE_MARKERS = {"_store.json", "_contents.json"}
_RUN_MARKER = "events.out.tfevents."
_RUN_ENTRY = re.compile(
    r"events\.out\.tfevents\..*|projector_config\.pbtxt|\d{5}|hparams\.yaml|checkpoints"
)
# Files that are surely no model or report of ours, which may have any other name.
_USUAL_SUFFIXES = (".npy", ".npz", ".wav", ".flac", ".csv", ".txt", ".mat", ".tdms", ".h5", ".lvm")
_OWN_FILE = re.compile(
    rb"PK.{28}torchentropy-model|<!doctype html>.*<title>torchentropy", re.I | re.S
)
MOST_DEPTH = 64
#: How the CSV table of a comparison begins.
COMPARISON_START = '"preset","head","snr"'


def is_clutter(name: str) -> bool:
    """Whether a file or folder is one that systems and editors leave behind."""
    return _CLUTTER.fullmatch(name) is not None


def is_document(name: str) -> bool:
    """Whether a file's name says that it is a note, a picture, a script or the like."""
    return _DOCUMENT.fullmatch(name) is not None


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts "2.mat" before "10.mat"."""
    parts: list[Any] = _DIGITS.split(name.casefold())
    parts[1::2] = map(int, parts[1::2])
    return parts, name


def list_files(folder: Path) -> list[Path]:
    """The files under `folder` in natural order. Those left out are logged, unless hidden."""
    if not folder.is_dir():
        raise FileNotFoundError(f"{folder} is not a folder")
    if any((folder / marker).exists() for marker in _STORE_MARKERS):
        raise ValueError(f"{folder} is a store of features, not a folder of recordings")
    skipped: dict[str, list[Path]] = {}
    files = list(_walk(folder, [folder.resolve()], skipped))
    for reason, paths in skipped.items():
        report_skipped(folder, paths, reason)
    return files


def report_skipped(folder: Path, paths: Sequence[Path], reason: str) -> None:
    """Tell the user, in one line, of files that are not used."""
    if paths:
        names = listing([path.relative_to(folder).as_posix() for path in paths], MANY)
        logger.warning("Skipped in %s, as %s: %s", folder, reason, names)


def _walk(folder: Path, above: list[Path], skipped: dict[str, list[Path]]) -> Iterator[Path]:
    if len(above) > MOST_DEPTH + 1:
        raise ValueError(
            f"{above[0]} has folders nested more than {MOST_DEPTH} deep; give the inner ones, or "
            "flatten them"
        )
    with os.scandir(folder) as scan:
        entries = [entry for entry in scan if not is_clutter(entry.name)]
    if len(above) > 1 and (kind := _own_folder([entry.name for entry in entries])):
        skipped.setdefault(kind, []).append(folder)
        return
    entries.sort(key=lambda entry: natural_key(entry.name))
    femto = {match[1] for entry in entries if (match := _FEMTO_FILE.fullmatch(entry.name))}
    for entry in entries:
        path, reason = folder / entry.name, None
        if entry.is_dir():
            if path.resolve() not in above:
                yield from _walk(path, [*above, path.resolve()], skipped)
        # A broken link is kept, to be reported as missing. A pipe would block its reader.
        elif is_document(entry.name) or (not entry.is_file() and path.exists()):
            reason = "not recordings"
        elif not entry.name.endswith(_USUAL_SUFFIXES) and _is_own_file(path):
            reason = "models and reports"
        elif "acc" in femto and entry.name[0] == "t" and _FEMTO_FILE.fullmatch(entry.name):
            reason = "FEMTO temperature logs"
        else:
            yield path
        if reason:
            skipped.setdefault(reason, []).append(path)


def _own_folder(names: list[str]) -> str | None:
    """What a folder with these entries is, if this package or TensorBoard wrote it."""
    if not _STORE_MARKERS.isdisjoint(names):
        return "stores of features"
    is_run = all(map(_RUN_ENTRY.fullmatch, names)) and any(_RUN_MARKER in name for name in names)
    return "TensorBoard runs" if is_run else None


def _is_own_file(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return _OWN_FILE.match(file.read(512)) is not None
    except OSError:  # Its reader reports this.
        return False
