"""Manifests: tables with a `path` column, and optionally `label`, `rate` and group columns."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from torchentropy.data.columns.rates import names_rate, parse_rate
from torchentropy.data.sources.conditions import has_value
from torchentropy.data.sources.source import Source
from torchentropy.data.spelling import letters

_SUFFIXES = {"csv", "tsv", "txt", ""}
_PATH_TITLES = ("path", "filepath", "file", "filename")
_LIKE_A_PATH = re.compile(r"[/\\]|\.[A-Za-z]\w*$")
_RATE_UNITS = {"rate": "", "rate (khz)": " kHz"}
_PROBE = 4096


def possible_tables(files: Iterable[str]) -> list[str]:
    """Return the files whose names allow them to be tables."""
    # What follows the last dot has a separator if that dot is a folder's.
    endings = ((file, file.rpartition(".")[2]) for file in files)
    return [file for file, ending in endings if ending.lower() in _SUFFIXES or os.sep in ending]


def table_start(file: str) -> bytes:
    """Return the first bytes of a file, or none of what is no regular file."""
    if not os.path.isfile(file):  # noqa: PTH113
        return b""
    try:
        with io.FileIO(file) as opened:
            return opened.read(_PROBE)
    except OSError:  # It fails alone, when it is read as a recording.
        return b""


def is_manifest(path: Path, start: bytes | None = None) -> bool:
    """Tell whether a file is a table of paths, and not a recording whose header mentions one.

    Args:
        path: The file.
        start: Its `table_start`, if that is at hand.
    """
    if start is None:
        start = table_start(str(path)) if path.suffix[1:].lower() in _SUFFIXES else b""
    if not any(word in start.lower() for word in (b"path", b"file")):
        return False
    text = start.decode("utf-8-sig", errors="replace")
    rows = [row for _, row in _rows(text)]
    if not rows:
        return len(text.strip().splitlines()) == 1 and _header(text) is not None
    if len(start) == _PROBE:  # The last row may be cut off.
        rows.pop()
    cells = [row.get("path", "") for row in rows]
    if len(cells) > 9 and len(set(cells)) == 1:  # A recording that names itself in every row.
        return False
    names = [cell for cell in cells if cell]
    files = [name for name in names if _LIKE_A_PATH.search(name) or (path.parent / name).exists()]
    return len(files) > len(names) / 2


def read_manifest(path: Path) -> list[Source]:
    """Return a source for each row, in the table's order. Paths are relative to the manifest.

    Raises:
        ValueError: It is no UTF-8 text, lists nothing, or has a faulty row.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text: save it as CSV UTF-8") from error
    sources = []
    for line, row in _rows(text):
        try:
            sources.append(_source(path.parent, row))
        except ValueError as error:
            raise ValueError(f"{path}, line {line}: {error}") from error
    if not sources:
        raise ValueError(f"{path} lists no recordings")
    return sources


def _source(folder: Path, row: dict[str, str]) -> Source:
    if "" in row:
        raise ValueError(f"{row['']!r} is under no heading: quote values that hold the separator")
    if "path" not in row:
        raise ValueError("the path is empty: fill it in, or delete the row")
    file = folder / Path(row.pop("path").replace("\\", "/")).expanduser()
    file = file.parent.resolve() / file.name
    row = {title: unicodedata.normalize("NFC", cell) for title, cell in row.items()}
    label = row.pop("label", None)
    rates = {_rate(row.pop(title), unit) for title, unit in _RATE_UNITS.items() if title in row}
    rates.discard(None)
    if len(rates) > 1:
        raise ValueError("its rates in Hz and in kHz differ: correct one")
    return Source(file, str(file), label, rates.pop() if rates else None, groups=row)


def _rate(cell: str, unit: str) -> float | None:
    """Read a rate in Hz. A cell's own unit goes before its column's."""
    if not has_value(cell):
        return None
    return parse_rate(cell + unit if cell[-1].isdigit() else cell)


def _rows(text: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield the line number of each row below the header, and its filled cells by title.

    Cells beyond the last title are joined under "".
    """
    header = _header(text)
    if header is None:
        return
    first, separator, titles = header
    lines = islice(io.StringIO(text, newline=None), first, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for cells in reader:
        cells = [cell.strip() for cell in cells]
        if any(cells) and not cells[0].startswith(("# ", "```")) and _titles(cells) != titles:
            row = {
                title: cell for title, cell in zip(titles, cells, strict=False) if title and cell
            }
            if extra := "".join(cells[len(titles) :]):
                row[""] = extra
            if row:
                yield first + reader.line_num, row


def _header(text: str) -> tuple[int, str, list[str]] | None:
    """Find the line that has a title for paths: its number, its separator and its titles."""
    for number, line in enumerate(islice(io.StringIO(text, newline=None), 30), start=1):
        for separator in sorted(",;\t|", key=line.count, reverse=True):
            titles = _titles(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
            if "path" in titles:
                return number, separator, titles
    return None


def _titles(cells: list[str]) -> list[str]:
    """Put titles in lower case, with one spelling for those of the path, rate and label."""
    titles = [cell.strip().lower() for cell in cells]
    bare = list(map(letters, titles))
    path = next((bare.index(title) for title in _PATH_TITLES if title in bare), None)
    for position, title in enumerate(bare):
        if position == path:
            titles[position] = "path"
        elif title == "ratekhz" or names_rate(title):
            titles[position] = "rate (khz)" if title.endswith("khz") else "rate"
        elif title in ("labels", "class") and "label" not in bare:
            titles[position] = "label"
    return titles
