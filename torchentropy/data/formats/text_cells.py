"""The cells of a text table's line, and the numbers in them, however they are spelled."""

import csv
import math
import re
from typing import NamedTuple

NUMBER, STAMP, TEXT, EMPTY, MISSING, DAMAGED = "nstemd"

_KINDS = re.compile(
    r"(?P<n>[-+−]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:[ed][-+−]?\d+)?|inf(?:inity)?|nan"
    r"|\d{1,3}(?:,\d{3})+\.\d+|\d{1,3}(?:\.\d{3})+,\d+|\d{1,3}(?:,\d{3}){2,}"
    r"|\d{1,3}(?:[\xa0\u202f'’]\d{3})+(?:[.,]\d+)?|\d{1,3}(?: \d{3})+,\d+))"
    r"|(?P<e>)"
    r"|(?P<m>n/?a|null|none|-+|\?|\#(?:n/a|nv|[a-z/0]+[!?]))"
    r"|(?P<s>.*\d:\d\d.*|\d+([-/.])\w+\5\d+)"
    r"|(?P<d>[\W\d]*\d[\W\d]*)"
    r"|(?P<t>.*)",
    re.I | re.S,
)


class Dialect(NamedTuple):
    """How a line divides into cells. The separator " " stands for any run of blanks."""

    separator: str
    decimal: str = "."

    def cells(self, line: str) -> list[str]:
        """A line's cells, without the empty ones at its end."""
        if '"' not in line:
            cells = line.split(None if self.separator == " " else self.separator)
        elif line.strip() == '""':
            return ["nan"]  # How a missing value is written in a table of one column.
        else:
            line = line.strip() if self.separator == " " else line
            cells = next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
        cells = list(map(str.strip, cells))
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def number(self, cell: str) -> float:
        """A cell's value, or NaN if it is missing."""
        kind = kind_of(cell)
        if kind in (EMPTY, MISSING):
            return math.nan
        if kind != NUMBER:
            raise ValueError(f"{cell!r} is not a number: correct it, or write NaN")
        decimal, grouping = self.decimal, "." if self.decimal == "," else ","
        if cell.count(",") > 1:
            decimal, grouping = ".", ","
        elif cell.rfind(grouping) > cell.rfind(decimal):
            if re.fullmatch(r"\D?[1-9]\d{0,2}[.,]\d{3}", cell):
                raise ValueError(
                    f"{cell!r} is ambiguous where the decimal mark is {decimal!r}: "
                    "save the file with no thousands separators"
                )
            decimal, grouping = grouping, decimal
        plain = re.sub(rf"[{grouping}\s'’]", "", cell).replace(decimal, ".").replace("−", "-")
        return float(plain.lower().replace("d", "e"))


def kind_of(cell: str) -> str:
    """NUMBER, EMPTY, MISSING ("n/a"), STAMP (a date or time), DAMAGED ("1.2-") or TEXT."""
    return _KINDS.fullmatch(cell).lastgroup  # type: ignore[return-value, union-attr]


def kinds_of(cells: list[str]) -> str:
    return "".join(map(kind_of, cells))
