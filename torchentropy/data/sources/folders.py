"""List the files of a folder that may be recordings."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from torchentropy.common.outputs import CONTENTS, MODEL, PAGE, STORE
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
_DIGITS = re.compile(r"(\d+)")
_RUN_MARKER = "events.out.tfevents."
_RUN_ENTRY = re.compile(
    r"events\.out\.tfevents\..*|projector_config\.pbtxt|\d{5}|hparams\.yaml|checkpoints"
)
# Files that are surely no model or report of ours, which may have any other name.
_USUAL_SUFFIXES = (".npy", ".npz", ".wav", ".flac", ".csv", ".txt", ".mat", ".tdms", ".h5", ".lvm")
MOST_DEPTH = 64


def is_clutter(name: str) -> bool:
    """Tell whether a file or folder is one that systems and editors leave behind."""
    return _CLUTTER.fullmatch(name) is not None


def is_document(name: str) -> bool:
    """Tell whether a file's name says that it is a note, a picture, a script or the like."""
    return _DOCUMENT.fullmatch(name) is not None


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Return a key that sorts names by their numbers, so that "2.mat" comes before "10.mat"."""
    parts = _DIGITS.split(name.casefold())
    parts[1::2] = map(int, parts[1::2])
    return parts, name


def list_files(folder: Path) -> list[Path]:
    """Return the files under a folder in natural order, and log those left out that are not hidden.

    Raises:
        FileNotFoundError: It is no folder.
        ValueError: It is a store, or its folders are nested too deep.
    """
    if not folder.is_dir():
        raise FileNotFoundError(f"{folder} is not a folder")
    if _is_store(folder):
        raise ValueError(f"{folder} is a store of features, not a folder of recordings")
    skipped: dict[str, list[Path]] = defaultdict(list)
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
    """Yield a folder's files, and add the rest to `skipped` under the reason.

    `above` holds the real path of each folder down to this one, so that links form no loop.
    """
    if len(above) > MOST_DEPTH + 1:
        raise ValueError(
            f"{above[0]} has folders nested more than {MOST_DEPTH} deep; give the inner ones, or "
            "flatten them"
        )
    with os.scandir(folder) as scan:
        entries = [entry for entry in scan if not is_clutter(entry.name)]
    if len(above) > 1 and (reason := _reason_to_skip_folder(folder, entries)):
        skipped[reason].append(folder)
        return
    for entry in sorted(entries, key=lambda entry: natural_key(entry.name)):
        path = folder / entry.name
        if entry.is_dir():
            if path.resolve() not in above:
                yield from _walk(path, [*above, path.resolve()], skipped)
        elif reason := _reason_to_skip_file(path, entry):
            skipped[reason].append(path)
        else:
            yield path


def _reason_to_skip_folder(folder: Path, entries: list[os.DirEntry[str]]) -> str | None:
    if _is_store(folder):
        return "stores of features"
    has_events = any(_RUN_MARKER in entry.name for entry in entries)
    if has_events and all(_RUN_ENTRY.fullmatch(entry.name) for entry in entries):
        return "TensorBoard runs"
    return None


def _reason_to_skip_file(path: Path, entry: os.DirEntry[str]) -> str | None:
    # A broken link is kept, to be reported as missing. A pipe would block its reader.
    if is_document(entry.name) or (not entry.is_file() and path.exists()):
        return "not recordings"
    if not entry.name.endswith(_USUAL_SUFFIXES) and _is_model_or_page(path):
        return "models and reports"
    return None


def _is_store(folder: Path) -> bool:
    """Tell whether a folder is a store, or what is left of one, whose parts are no recordings."""
    return STORE.recognises(folder) or (folder / CONTENTS).exists()


def _is_model_or_page(path: Path) -> bool:
    try:
        return MODEL.recognises(path) or PAGE.recognises(path)
    except OSError:  # Its reader reports this.
        return False
