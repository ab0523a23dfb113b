"""The cells of a text table's line, and the numbers in them, however they are spelled."""

import csv
import math
import re
from typing import NamedTuple

from torchentropy.data.columns.column import EMPTY, MISSING, NUMBER

#: What instruments write for a value that is missing or out of range.
MISSING_MARK = (
    r"n/?a|null|none|-+|\?|\#(?:n/a|nv|[a-z/0]+[!?])|[-+]?nan\(\w*\)|[-+]?1[.,]\#\w+|[*+<>^]{2,}"
    r"|[-+−]? ?(?:∞|o\.?l\.?|ovf|ovl|ovld|ovr|err(?:or)?|burnout|invalid|out of range"
    r"|(?:over|under)(?:[-_ ]?(?:range|load|flow))?)|[<>] ?[-+]?\d+(?:[.,]\d+)?"
)
#: SCPI's numbers for an overload and for no value.
OVERLOADS = (9.9e37, 9.91e37)
UNGROUP = "save the file with no thousands separators"

_PLAIN_ROW = re.compile(r"(?:-?\d++\.?\d*+(?:[eE][-+]?\d++)?(?:\n(?!\Z)|\Z))++")
_KINDS = re.compile(
    r"(?P<n>[-+−]?(?:(?:\d++[.,]?\d*+|[.,]\d+)(?:[ed][-+−]?\d+)?|inf(?:inity)?|nan"
    r"|\d{1,3}(?:,\d{3})+\.\d+|\d{1,3}(?:\.\d{3})+,\d+|\d{1,3}(?:[.,]\d{3}){2,}"
    r"|\d{1,3}(?:[\xa0\u202f'’]\d{3})+(?:[.,]\d+)?|\d{1,3}(?: \d{3})+,\d+))"
    r"|(?P<e>)"
    rf"|(?P<m>{MISSING_MARK})"
    r"|(?P<s>.*\d:\d\d.*|\d+([-/.])\w+\5\d+)"
    r"|(?P<d>(?!\d+(?:\.\d+){3}\Z)\W*+\d[\W\d]*+)"
    r"|(?P<t>.*)",
    re.I | re.S,
)


class Dialect(NamedTuple):
    """How a line divides into cells. The separator " " stands for any run of blanks.

    If numbers are `grouped`, the mark that is not `decimal` is known to divide thousands.
    """

    separator: str
    decimal: str = "."
    grouped: bool = False

    def cells(self, line: str) -> list[str]:
        """Split a line into its cells, without the empty ones at its end."""
        if '"' not in line:
            cells = line.split(None if self.separator == " " else self.separator)
        elif line.strip() == '""':
            return ["nan"]  # How a missing value is written in a table of one column.
        else:
            line = line.strip() if self.separator == " " else line
            whole = [line.replace("\r", " ")]
            cells = next(csv.reader(whole, delimiter=self.separator, skipinitialspace=True))
        cells = list(map(str.strip, cells))
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def number(self, cell: str) -> float:
        """Return a cell's value, or NaN if it is missing."""
        kind = kind_of(cell)
        if kind in (EMPTY, MISSING):
            return math.nan
        if kind != NUMBER:
            raise ValueError(f"{cell!r} is not a number: correct it, or write NaN")
        decimal, grouping = self.decimal, "." if self.decimal == "," else ","
        if cell.count(",") > 1:
            decimal, grouping = ".", ","
        elif cell.count(".") > 1:
            decimal, grouping = ",", "."
        elif cell.rfind(grouping) > cell.rfind(decimal) and not (
            self.grouped and may_be_grouped(cell)
        ):
            if may_be_grouped(cell):
                cause = f"{cell!r} is ambiguous where the decimal mark is {decimal!r}"
                raise ValueError(f"{cause}: {UNGROUP}")
            decimal, grouping = grouping, decimal
        plain = re.sub(rf"[{grouping}\s'’]", "", cell).replace(decimal, ".").replace("−", "-")
        value = float(plain.lower().replace("d", "e"))
        return math.nan if abs(value) in OVERLOADS else value


def may_be_grouped(cell: str) -> bool:
    """Tell whether a number is like "1,234" or "-12.345", whose mark may divide thousands."""
    return re.fullmatch(r"\D?[1-9]\d{0,2}(?:[.,]\d{3})+", cell) is not None


def kind_of(cell: str) -> str:
    """Class a cell as NUMBER, EMPTY, MISSING ("n/a"), STAMP (a time), DAMAGED ("1.2-") or TEXT."""
    return _KINDS.fullmatch(cell).lastgroup  # type: ignore[return-value, union-attr]


def kinds_of(cells: list[str]) -> str:
    """Return the letter of each cell's kind."""
    if _PLAIN_ROW.fullmatch("\n".join(cells)):
        return NUMBER * len(cells)
    return "".join(map(kind_of, cells))
