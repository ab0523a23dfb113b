"""Work out a text table's separator, decimal mark, header and first row of samples."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from torchentropy.data.rates import Rate, named_rate, names_rate, parse_rate

NUMBER, STAMP, TEXT, EMPTY, MISSING = "nstem"
MISSING_WORDS = ("nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "?", '""')
COMMENT_MARKS = ("#", "%", "//")

_NUMBER = re.compile(
    r"[-+−]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:[eEdD][-+−]?\d+)?|[iI]nf(?:inity)?"
    r"|\d{1,3}(?:,\d{3})+\.\d+|\d{1,3}(?:\.\d{3})+,\d+|\d{1,3}(?:[ \xa0\u202f'’]\d{3})+[.,]\d+)"
)
_STAMP = re.compile(r".*\d:\d\d.*|\d+[-/.]\w+[-/.]\d+")
_UNIT = re.compile(
    r"[\[(].*[\])]|[mµun]?s|sec(onds?)?|m?[gv]|volts?|[mµu]?m(/s.{0,2})?|pa|n|-|", re.I
)
_SETTING = re.compile(r"[#%/\s\"]*([^\d:=,;\t\"]+)[\s:=,;\"]+(\d.*)")
_SAMPLED_ROWS = 12


@dataclass(frozen=True)
class Dialect:
    """How a line divides into cells. The separator " " stands for any run of blanks."""

    separator: str
    decimal: str = "."

    def cells(self, line: str) -> list[str]:
        """A line's cells, without the empty ones at its end."""
        if '"' in line:
            line = line.strip() if self.separator == " " else line
            cells = next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
        else:
            cells = line.split(None if self.separator == " " else self.separator)
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        return cells


@dataclass(frozen=True)
class Layout:
    """`kinds` has a letter a column. `titles` has the header's name and unit for each."""

    dialect: Dialect
    first_row: int
    kinds: str
    titles: list[str | None]
    units: list[str]
    rate: Rate | None


def kind_of(cell: str) -> str:
    if _NUMBER.fullmatch(cell):
        return NUMBER
    if not cell:
        return EMPTY
    if cell.lower() in MISSING_WORDS:
        return MISSING
    return STAMP if _STAMP.fullmatch(cell) else TEXT


def find_layout(lines: list[str]) -> Layout:
    """Judge the table by the last of its first `lines`, then look for where such rows begin."""
    filled = [line for line in lines[-400:] if line.strip(' \t\r,;|"')]
    sample = filled[-_SAMPLED_ROWS:]
    if any(line.startswith("***End_of_Header") for line in filled):
        # A short LabVIEW file has more header than samples.
        sample = [line for line in sample if not line[0].isalpha() and line[0] != "*"]
    separator, rows = _separator(sample)
    kinds = _column_kinds(rows)
    dialect = Dialect(separator)
    first = next(n for n, line in enumerate(lines) if _is_samples(dialect.cells(line), kinds))
    if _is_numbered_header(dialect.cells(lines[first]), rows[-1]):
        first += 1
    preamble = lines[:first]
    if separator == "," and kinds == NUMBER * 2 and _is_one_decimal_column(preamble, lines[first:]):
        dialect, kinds, rows = Dialect(";", ","), NUMBER, []
    titles, units = _header(preamble, dialect, kinds)
    # A sensor that drops out in the sampled rows is still a column.
    early = [dialect.cells(line) for line in lines[first : first + 3]]
    kinds = _widen(kinds, early, titles)
    if rows:
        dialect = Dialect(dialect.separator, _decimal_mark(rows + early, kinds))
    titles += [None] * (len(kinds) - len(titles))
    units += [""] * (len(kinds) - len(units))
    return Layout(dialect, first, kinds, titles, units, _stated_rate(preamble, dialect))


def _separator(sample: list[str]) -> tuple[str, list[list[str]]]:
    """The separator that explains the most rows as numbers, and those rows."""
    best: tuple[float, str, list[list[str]]] = (0, ",", [])
    text = "".join(sample)
    # In this order, "1,5;2,5" is two numbers with decimal commas.
    for separator in [mark for mark in "\t;|," if mark in text] + [" "]:
        rows = [Dialect(separator).cells(line) for line in sample]
        kinds = ["".join(map(kind_of, row)) for row in rows]
        if separator == " " and best[0] and any(TEXT in row for row in kinds[-1:]):
            break
        score = sum(row.count(NUMBER) / (row.count(NUMBER) + row.count(TEXT) or 1) for row in kinds)
        if score > best[0]:
            best = score, separator, [r for r, k in zip(rows, kinds, strict=True) if NUMBER in k]
        if score == len(sample):
            break
    if len(best[2]) * 3 < len(sample) or not best[2]:
        raise ValueError("holds no table of numbers")
    return best[1], best[2]


def _column_kinds(rows: list[list[str]]) -> str:
    shapes = Counter("".join(map(kind_of, row)).replace(MISSING, NUMBER) for row in rows)
    # On a tie the rows with most numbers win, since a short file's header is among them.
    return max(shapes, key=lambda shape: (shapes[shape], shape.count(NUMBER)))


def _is_samples(cells: list[str], kinds: str) -> bool:
    found = "".join(map(kind_of, cells))
    if not {NUMBER, MISSING} & set(found):
        return False
    # A lone whole number above a wider table is a count or a rate.
    if len(found) == 1 < len(kinds) and cells[0].isdecimal() and int(cells[0]) > 1:
        return False
    if found[0] == NUMBER == kinds[0] and len(found) == len(kinds) and not cells[0].isdecimal():
        return True
    return all(
        wanted in (kind, TEXT) or kind in (EMPTY, MISSING) or (wanted, kind) == (EMPTY, NUMBER)
        for kind, wanted in zip(found, kinds, strict=False)
    ) and any(w == NUMBER and k in (NUMBER, MISSING) for k, w in zip(found, kinds, strict=False))


def _is_numbered_header(cells: list[str], row: list[str]) -> bool:
    """Whether the first row is "0,1,2", as pandas writes above unnamed columns."""
    numbers = cells[1:] if not cells[0] else cells
    counted = numbers == [str(position) for position in range(len(numbers))]
    measured = all(not cell.lstrip("-").isdecimal() for cell in row[len(cells) - len(numbers) :])
    return counted and (not cells[0] or (measured and len(numbers) > 1))


def _is_one_decimal_column(preamble: list[str], body: list[str]) -> bool:
    """Whether rows such as "1,25" are one number each, rather than two."""
    rows = [line.strip() for line in body[:2000] if line.strip()]
    if not all(re.fullmatch(r"[-+−]?\d+(,\d+([eE][-+]?\d+)?)?|[A-Za-z]+", row) for row in rows):
        return False
    header = next((line for line in reversed(preamble) if line.strip()), None)
    if any(re.search(r"^-0,|,0\d|\d[eE]", row) for row in rows):
        return True
    if header:
        return "," not in header
    firsts = [row.partition(",")[0] for row in rows]
    if all(map(str.isdecimal, firsts)) and sorted(set(firsts), key=int) == firsts:
        return False
    raise ValueError(
        f"has rows such as {rows[0]!r}, which may be one decimal number or two whole ones: "
        "add a header row that names each column"
    )


def _header(
    preamble: list[str], dialect: Dialect, kinds: str
) -> tuple[list[str | None], list[str]]:
    """The names and units in the lines just above the samples."""
    units: list[str] = []
    needed = kinds.rfind(NUMBER) + 1
    for line in [line for line in reversed(preamble) if line.strip(" \t\r,;|-=")][:2]:
        line = re.sub(r"^(#|%|//)+ ?(?![,;\t])", "", line)
        cells = dialect.cells(line)
        if dialect.separator == " " and len(cells) != needed:
            # Names may hold blanks: "Time (s)  Drive end".
            splits = (
                re.split(gap, line.strip()) for gap in (r"\s+(?![\[(])", r"\s{2,}|\t", ", ?", "$^")
            )
            cells = next((split for split in splits if len(split) == needed), [])
        is_setting = len(kinds) == 1 and re.search("[:=]", line) is not None
        numbers = [cell for cell in cells if kind_of(cell) == NUMBER]
        if len(cells) < needed or is_setting or not all(map(str.isdecimal, numbers)):
            break
        if numbers and (len(numbers) >= kinds.count(NUMBER) or names_rate(cells[0])):
            break
        if units or not all(map(_UNIT.fullmatch, cells)):
            return [cell or None for cell in cells], units
        units = cells
    return [unit or None for unit in units], []


def _widen(kinds: str, early: list[list[str]], titles: list[str | None]) -> str:
    """Count as numeric the columns that have a title or an early number, but are empty later."""
    width = max(len(kinds), len(titles), *map(len, early))
    widened = list(kinds.ljust(width, EMPTY))
    for column, kind in enumerate(widened):
        seen = {kind_of(row[column]) for row in early if column < len(row)}
        if kind == EMPTY:
            widened[column] = NUMBER if NUMBER in seen else TEXT if seen - {EMPTY} else EMPTY
    return "".join(widened)


def _decimal_mark(rows: list[list[str]], kinds: str) -> str:
    cells = [cell for row in rows for cell, k in zip(row, kinds, strict=False) if k == NUMBER]
    commas = sum(cell.rfind(",") > cell.rfind(".") for cell in cells)
    points = sum(cell.rfind(".") > cell.rfind(",") for cell in cells)
    return "," if commas > points else "."


def _stated_rate(preamble: list[str], dialect: Dialect) -> Rate | None:
    settings: dict[str, object] = {}
    for line in preamble:
        if line.lower().startswith("x_dimension") and "frequency" in line.lower():
            raise ValueError("holds a spectrum, not a time signal: export the waveform")
        if setting := _SETTING.match(line):
            name, rest = setting.groups()
            value = rest.strip() if dialect.separator == " " else dialect.cells(rest)[0].strip('"')
            if names_rate(name):
                try:
                    settings[name] = parse_rate(value)
                except ValueError:
                    continue
            else:
                number, _, unit = value.partition(" ")
                if _NUMBER.fullmatch(number):
                    settings[f"{name} {unit}".strip()] = number.replace(",", ".") + "e0" * (
                        "e" not in number.lower()
                    )
    return named_rate(settings)
