"""Work out a text table's separator, decimal mark, columns and first row of samples."""

import re
from itertools import islice, zip_longest
from typing import NamedTuple

from torchentropy.data.formats.text_cells import (
    DAMAGED,
    EMPTY,
    MISSING,
    NUMBER,
    STAMP,
    TEXT,
    Dialect,
    kinds_of,
)
from torchentropy.data.formats.text_header import LABVIEW_MARK, read_titles

_SAMPLED_ROWS = 10
_NO_TABLE = "holds no table of numbers"


class TextLayout(NamedTuple):
    """`kinds`, `titles` and `units` have an item a column. `preamble` is the lines above row 1."""

    dialect: Dialect
    preamble: list[str]
    kinds: str
    titles: list[str | None]
    units: list[str]


def find_layout(lines: list[str]) -> TextLayout:
    """Judge the table by the last of its first `lines`, then look for where such rows begin."""
    filled = (line for line in reversed(lines) if line.strip(' \t\r,;|"'))
    sample = list(islice(filled, _SAMPLED_ROWS))
    # A short LabVIEW file has more header than samples.
    if lines[0].startswith("LabVIEW") or any(LABVIEW_MARK in line for line in sample):
        sample = [line for line in sample if not line[0].isalpha() and line[0] != "*"]
    dialect, rows, kinds = _table(sample)
    first = _first_row(lines, dialect, kinds)
    numbered = _is_numbered_header(dialect.cells(lines[first]), rows[0])
    first += numbered
    preamble, early = lines[:first], [dialect.cells(line) for line in lines[first : first + 2]]
    if dialect.separator == "," and kinds == NUMBER * 2 and _is_one_column(preamble, lines[first:]):
        dialect, kinds, early = Dialect(";", ","), NUMBER, []
    else:
        dialect = Dialect(dialect.separator, _decimal_mark(rows + early, kinds))
    titles, units = read_titles([] if numbered else preamble, dialect, kinds)
    # A sensor that drops out in the sampled rows is still a column.
    width = max(len(kinds), len(titles), *map(len, early))
    kinds = kinds.ljust(width, EMPTY)
    titles += [None] * (width - len(titles))
    if titles[-1] == "Comment":
        kinds = kinds[:-1] + TEXT
    return TextLayout(dialect, preamble, kinds, titles, units + [""] * (width - len(units)))


def _table(sample: list[str]) -> tuple[Dialect, list[list[str]], str]:
    """The dialect that explains most of the sample as numbers, its rows, and the columns' kinds."""
    text, best, table = "".join(sample), 0.0, None
    # In this order, "1,5;2,5" is two numbers with decimal commas.
    for separator in [mark for mark in "\t;|," if mark in text] + [" "]:
        dialect = Dialect(separator)
        rows = [dialect.cells(line) for line in sample]
        found = [(row, kinds) for row in rows if NUMBER in (kinds := kinds_of(row))]
        score = sum(
            1 - (kinds.count(TEXT) / 2 + kinds.count(DAMAGED)) / len(kinds) for _, kinds in found
        )
        if score > best:
            best, table = score, (dialect, found)
        if len(found) == len(sample) and not any(DAMAGED in kinds for _, kinds in found):
            break
    if table is None or len(table[1]) * 3 < len(sample):
        raise ValueError(_NO_TABLE)
    dialect, found = table
    columns = zip_longest(*(kinds for _, kinds in found), fillvalue=EMPTY)
    return dialect, [row for row, _ in found], "".join(map(_column_kind, columns)).rstrip(EMPTY)


def _column_kind(cells: tuple[str, ...]) -> str:
    if 4 * (cells.count(NUMBER) + cells.count(DAMAGED)) >= len(cells) and NUMBER in cells:
        return NUMBER
    kind = max((STAMP, EMPTY, MISSING, DAMAGED, TEXT), key=cells.count)
    return {MISSING: EMPTY, DAMAGED: NUMBER}.get(kind, kind)


def _first_row(lines: list[str], dialect: Dialect, kinds: str) -> int:
    for number, line in enumerate(lines):
        # Above a header, "" is an empty row. Above samples, it is a missing value.
        rest = (below for below in islice(lines, number, None) if below.strip() != '""')
        if _is_samples(dialect.cells(next(rest, line)), kinds):
            following = dialect.cells(next(filter(str.strip, rest), line))
            # A year or a serial number on a line of its own, above the header.
            if not (line.strip().isdecimal() and set(kinds_of(following)) == {TEXT}):
                return number
    raise ValueError(_NO_TABLE)


def _is_samples(cells: list[str], kinds: str) -> bool:
    """Whether a line is a row of the table. One with a bad value is, so that it is reported."""
    found = kinds_of(cells)
    numeric = [(c, k) for c, k, w in zip(cells, found, kinds, strict=False) if w == NUMBER]
    if all(kind in (TEXT, STAMP, EMPTY) or not cell.strip("-") for cell, kind in numeric):
        return False
    # A lone whole number above a wider table is a count or a rate.
    if len(cells) == 1 < len(kinds) and cells[0].isdecimal() and int(cells[0]) > 1:
        return False
    if TEXT in found[len(kinds) :] and not any(re.search(r"\d[.,]\d", cell) for cell, _ in numeric):
        return False
    if NUMBER not in found and not re.fullmatch(r"[me]+|d", found):
        return False
    misfits = [
        cell
        for cell, kind, wanted in zip(cells, found, kinds, strict=False)
        if wanted != TEXT and kind in (TEXT, STAMP) and kind != wanted
    ]
    if not misfits:
        return True
    measured = any(kind == NUMBER and not cell.isdecimal() for cell, kind in numeric)
    has_digits = all(re.search(r"\d[.,]\d", cell) for cell in misfits)
    return len(cells) == len(kinds) and (has_digits or (measured and found[0] == kinds[0] != TEXT))


def _is_numbered_header(cells: list[str], row: list[str]) -> bool:
    """Whether the first row is "0,1,2", as pandas writes above unnamed columns."""
    numbers = cells[1:] if not cells[0] else cells
    counting = [str(position) for position in range(len(numbers) + 1)]
    if numbers not in (counting[:-1], counting[1:]):
        return False
    return not cells[0] or (len(cells) > 1 and not any(c.lstrip("-").isdecimal() for c in row))


def _is_one_column(preamble: list[str], body: list[str]) -> bool:
    """Whether rows such as "1,25" are one number each, rather than two."""
    rows = [line.strip() for line in body if line.strip()]
    if not all(re.fullmatch(r"[-+−]?\d+(,\d+([eE][-+]?\d+)?)?|[A-Za-z]+", row) for row in rows):
        return False
    if any(re.search(r"^-0,|,0\d|\d[eE]", row) for row in rows):
        return True
    if header := next((line for line in reversed(preamble) if line.strip()), None):
        return "," not in header
    firsts = [row.partition(",")[0] for row in rows]
    if all(map(str.isdecimal, firsts)) and sorted(set(firsts), key=int) == firsts:
        return False
    raise ValueError(
        f"has rows such as {rows[0]!r}, which may be one decimal number or two whole ones: "
        "add a header row that names each column"
    )


def _decimal_mark(rows: list[list[str]], kinds: str) -> str:
    cells = [cell for row in rows for cell, k in zip(row, kinds, strict=False) if k == NUMBER]
    if "," not in "".join(cells):
        return "."
    marked = [cell for cell in cells if "," in cell or "." in cell]
    # "1,234" may be grouped thousands, so it has a say only if no other number does.
    clear = [cell for cell in marked if not re.fullmatch(r"\D?[1-9]\d{0,2}[.,]\d{3}", cell)]
    if not clear and any(re.fullmatch(r"\D?\d{3}", cell) for cell in cells):
        raise ValueError(
            f"has numbers such as {marked[0]!r}, whose mark may be decimal or group thousands: "
            "save the file with no thousands separators"
        )
    commas = [cell.rfind(",") > cell.rfind(".") for cell in clear or marked]
    return "," if 2 * sum(commas) > len(commas) else "."
