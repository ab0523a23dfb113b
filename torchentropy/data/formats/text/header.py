"""The names and units of a text table's columns."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from torchentropy.data.columns.column import NUMBER, TEXT
from torchentropy.data.columns.names import names_time, plain_name
from torchentropy.data.columns.rates import seconds_in
from torchentropy.data.formats.text.cells import Dialect, kind_of
from torchentropy.data.formats.text.template import LEADING_STAMP, UNIT, Template
from torchentropy.data.spelling import letters

_UNIT = re.compile(rf"[\[(].*[\])]|{UNIT}|sequence|units?:?|m(/s.{{0,2}})?|-|", re.I)
_TITLES_KEY = re.compile(
    r"headers?|col(umn)?s|fields|legend|(channel|column|signal)?(name|title)s?"
)
_UNITS_KEY = re.compile(r"(y|vertical|channel)?units?(label)?")
_MARK = re.compile(r"^(#|%|//|!|;|\*(?= ))+ ?(?![,;\t])")
_KEY = re.compile(r"^\s*(header|col(umn)?|field|legend|format)s?\s*[:=]\s*(?![,;\t])", re.I)
# Ways to divide "Time (s)  Drive end", where blanks also separate the samples.
_GAPS = (r"\s+(?![\[(])", r"\s{2,}|\t", r",\s*", r";\s*", r"\n")


class ColumnTitles(NamedTuple):
    """A title and a unit for each column. `is_distant` titles do not stand just above the rows."""

    titles: list[str | None]
    units: list[str]
    is_distant: bool = False

    def widened(self, width: int) -> "ColumnTitles":
        """Return these titles and units with an item for each of `width` columns."""
        titles, units = [*self.titles, *[None] * width], [*self.units, *[""] * width]
        return self._replace(titles=titles[:width], units=units[:width])

    def completed_by(self, keyed: Mapping[str, list[str]], kinds: str) -> "ColumnTitles":
        """Add what is lacking from lines such as "Legend,X,Y", whose key stands over the time."""
        header, needed = self, kinds.rfind(NUMBER) + 1
        for key, cells in keyed.items():
            if len(cells) not in (needed, len(kinds)) or kind_of(cells[-1]) != TEXT:
                continue
            if _TITLES_KEY.fullmatch(key) and not any(header.titles):
                titles = [None, *(cell or None for cell in cells[1:])]
                header = ColumnTitles(titles, header.units, is_distant=True)
            elif _UNITS_KEY.fullmatch(key) and not any(header.units):
                header = header._replace(units=["", *cells[1:]])
        return header.widened(len(kinds))


def read_header(preamble: list[str], dialect: Dialect, kinds: str) -> ColumnTitles:
    """Read the names and the units in the one or two lines just above the samples."""
    units: list[str] = []
    needed = kinds.rfind(NUMBER) + 1
    for line in (lines := _last_lines(preamble)):
        cells = _title_cells(line, dialect, len(kinds))
        # An oscilloscope writes settings to the right of its units.
        if not units and all(map(_UNIT.fullmatch, cells[:needed])):
            cells = cells[: len(kinds)] if kind_of("".join(cells[-1:])) == NUMBER else cells
        if len(cells) < needed or _is_setting(line, cells, kinds):
            break
        if units or not (all(map(_UNIT.fullmatch, cells)) or _is_under_time(cells, lines, dialect)):
            return ColumnTitles([cell or None for cell in cells], units)
        units = cells
    return ColumnTitles([unit or None for unit in units], [])


def template_header(preamble: list[str], template: Template) -> ColumnTitles:
    """Read the names in the line above the rows, which may skip prefixes, or else in the rows."""
    kinds = template.kinds
    for line in _last_lines(preamble):
        line = LEADING_STAMP.sub("", line)
        cells = _title_cells(line, Dialect(template.separator), kinds.count(NUMBER))
        if all(map(_UNIT.fullmatch, cells)):
            continue
        for passed in ("", TEXT, kinds.replace(NUMBER, "")):
            places = [at for at, kind in enumerate(kinds) if kind not in passed]
            fewest = 2 if any(template.names) else 1
            if len(cells) == len(places) >= fewest and not _is_setting(line, cells, kinds):
                placed = dict(zip(places, cells, strict=True))
                titles = [placed.get(at) or None for at in range(len(kinds))]
                return ColumnTitles(titles, template.units)
        break
    return ColumnTitles(template.names, template.units, is_distant=True)


def _is_under_time(cells: list[str], lines: list[str], dialect: Dialect) -> bool:
    """Tell whether a row has "ms" or the like under "Time", and so holds unknown units."""
    if len(lines) < 2 or len(cells) < 2 or not (cells[0].isalpha() and seconds_in(cells[0])):
        return False
    above = dialect.cells(lines[1])
    is_header = len(above) == len(cells) and set(map(kind_of, above)) == {TEXT}
    return is_header and names_time(plain_name(above[0]))


def _last_lines(preamble: list[str]) -> list[str]:
    return [line for line in reversed(preamble) if line.strip(" \t\r,;|-=")][:2]


def _title_cells(line: str, dialect: Dialect, width: int) -> list[str]:
    if not line.startswith(dialect.separator):
        line = _MARK.sub("", line)
    line = _KEY.sub("", line)
    cells = dialect.cells(line)
    if len(cells) == width + 1 > 2:
        first, second = (plain_name(cell) for cell in cells[:2])
        # In ";Headers,time,x,y", the first cell says what the line is.
        if _TITLES_KEY.fullmatch(letters(first)) and (first != "name" or names_time(second)):
            return cells[1:]
    if dialect.separator == " " and len(cells) != width:
        splits = (re.split(gap, line.strip()) for gap in _GAPS)
        return next((split for split in splits if len(split) == width), [])
    return cells


def _is_setting(line: str, cells: list[str], kinds: str) -> bool:
    """Tell whether a line is "Gain,10,10" or "Rate: 5000", and no header such as "time,1,2"."""
    numbers = [cell for cell in cells if kind_of(cell) == NUMBER]
    if not numbers:
        return len(kinds) == 1 and re.search("[:=]", line) is not None
    counted = all(cell.isdecimal() and int(cell[:9]) <= len(cells) for cell in numbers)
    return not counted or len(numbers) >= kinds.count(NUMBER)
