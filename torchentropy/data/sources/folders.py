"""List the files of a folder that may be recordings."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import filterfalse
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
_NUMBER = re.compile(r"0*(\d+)")
_ZERO = ord("0")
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


def natural_keys(names: Sequence[str]) -> list[str]:
    """Return keys that sort names, which hold no slash, so that "2.mat" comes before "10.mat"."""
    # All at once, and as plain text: lists of words and numbers sort several times slower.
    parts = _NUMBER.split("/".join(names).casefold())
    numbers = [digits if digits.isascii() else str(int(digits)) for digits in parts[1::2]]
    # A number sorts before any text, and a short one before a long one.
    parts[1::2] = [f"\0{chr(_ZERO + len(digits))}{digits}" for digits in numbers]
    return "".join(parts).split("/")[: len(names)]


def list_files(folder: Path) -> list[str]:
    """Return the files under a folder in natural order, and log those left out that are not hidden.

    They are text, since making a `Path` costs more than listing its file.

    Raises:
        FileNotFoundError: It is no folder.
        ValueError: It is a store, or its folders are nested too deep.
    """
    if not folder.is_dir():
        raise FileNotFoundError(f"{folder} is not a folder")
    if _is_store(folder):
        raise ValueError(f"{folder} is a store of features, not a folder of recordings")
    skipped: dict[str, list[Path]] = defaultdict(list)
    files = _walk(folder, [folder.resolve()], skipped)
    for reason, paths in skipped.items():
        report_skipped(folder, paths, reason)
    return files


def report_skipped(folder: Path, paths: Iterable[str | Path], reason: str) -> None:
    """Tell the user, in one line, of files that are not used."""
    if names := [Path(path).relative_to(folder).as_posix() for path in paths]:
        logger.warning("Skipped in %s, as %s: %s", folder, reason, listing(names, MANY))


def _walk(folder: Path, above: list[Path], skipped: dict[str, list[Path]]) -> list[str]:
    """List a folder's files, and add the rest to `skipped` under the reason.

    `above` holds the real path of each folder down to this one, so that links form no loop.
    """
    if len(above) > MOST_DEPTH + 1:
        raise ValueError(
            f"{above[0]} has folders nested more than {MOST_DEPTH} deep; give the inner ones, or "
            "flatten them"
        )
    with os.scandir(folder) as scan:
        entries = {entry.name: entry for entry in scan}
    names = sorted(filterfalse(_CLUTTER.fullmatch, entries))
    if len(above) > 1 and (reason := _reason_to_skip_folder(folder, names)):
        skipped[reason].append(folder)
        return []
    files = []
    for place in sorted(range(len(names)), key=natural_keys(names).__getitem__):
        entry = entries[name := names[place]]
        if entry.is_dir():
            path = folder / name
            if path.resolve() not in above:
                files += _walk(path, [*above, path.resolve()], skipped)
        elif reason := _reason_to_skip_file(entry):
            skipped[reason].append(folder / name)
        else:
            files.append(entry.path)
    return files


def _reason_to_skip_folder(folder: Path, names: list[str]) -> str | None:
    if _is_store(folder):
        return "stores of features"
    if all(map(_RUN_ENTRY.fullmatch, names)) and any(_RUN_MARKER in name for name in names):
        return "TensorBoard runs"
    return None


def _reason_to_skip_file(entry: os.DirEntry[str]) -> str | None:
    # A broken link is kept, to be reported as missing. A pipe would block its reader.
    if _DOCUMENT.fullmatch(entry.name) or (not entry.is_file() and Path(entry).exists()):
        return "not recordings"
    if not entry.name.endswith(_USUAL_SUFFIXES) and _is_model_or_page(Path(entry)):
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
