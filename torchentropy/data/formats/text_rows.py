"""Turn the rows of a text table into numbers: Arrow for regular rows, Python for the rest."""

import math
import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.csv

from torchentropy.data.formats.text_layout import (
    COMMENT_MARKS,
    MISSING,
    NUMBER,
    Layout,
    kind_of,
)

# A longer run of rows with only separators is a dropout in every channel, not spacing.
_MOST_SPACER_ROWS = 2
_LONGEST_FOOTER = 50
_LABVIEW_KEYS = re.compile(
    r"(\*\*\*\w+\*\*\*|Channels|Samples|Date|Time|Notes|[XY]_\w+|X0|Delta_X|Packet_Notes)([\t,;]|$)"
)


class RowParser:
    """Parses a file's consecutive chunks of whole lines into (columns, rows) arrays."""

    def __init__(self, layout: Layout, columns: list[int], preamble: list[str]) -> None:
        self._layout, self._columns = layout, columns
        self._headers = {line.strip() for line in preamble}
        self._is_labview = any("***End_of_Header***" in line for line in preamble)
        self._line = layout.first_row
        self._empty_rows = 0
        self._footer: list[str] = []

    def parse(self, chunks: Iterable[bytes]) -> Iterator[np.ndarray]:
        for chunk in chunks:
            block = None if self._empty_rows or self._footer else self._parse_regular(chunk)
            yield self._parse_lines(chunk) if block is None else block
            self._line += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))

    def _parse_regular(self, chunk: bytes) -> np.ndarray | None:
        dialect = self._layout.dialect
        text = _squeeze_blanks(chunk) if dialect.separator == " " else chunk
        names = [f"f{column}" for column in self._columns]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(text),
                pyarrow.csv.ReadOptions(
                    use_threads=False, autogenerate_column_names=True, block_size=len(chunk) + 1
                ),
                pyarrow.csv.ParseOptions(delimiter=dialect.separator),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.float64()),
                    include_columns=names,
                    decimal_point=dialect.decimal,
                    null_values=[""],
                ),
            )
        except (pa.ArrowInvalid, pa.ArrowKeyError):
            return None
        if all(column.null_count for column in table.columns):
            return None
        if table.num_columns and self._is_wider(text):
            return None
        return np.array([column.to_numpy() for column in table.columns])

    def _is_wider(self, text: bytes | np.ndarray) -> bool:
        first = bytes(text[:4096]).lstrip(b"\r\n").partition(b"\n")[0].decode(errors="replace")
        return len(self._layout.dialect.cells(first)) > len(self._layout.kinds)

    def _parse_lines(self, chunk: bytes) -> np.ndarray:
        rows: list[list[float]] = []
        lines = chunk.decode(errors="replace").split("\n")
        for number, line in enumerate(lines, start=self._line + 1):
            cells = self._layout.dialect.cells(line)
            if not cells:
                self._empty_rows += bool(line.strip(" \r")) and not self._footer
                if line.strip() == '""':
                    rows.append([math.nan] * len(self._columns))
                    self._empty_rows = 0
                continue
            unended = number == self._line + len(lines)
            try:
                row = self._row(cells, unended)
            except ValueError as error:
                self._pass_over(line, cells, f"line {number}: {error}", unended)
                continue
            if self._footer:
                raise ValueError(self._footer[0])
            if self._empty_rows > _MOST_SPACER_ROWS:
                rows += [[math.nan] * len(self._columns)] * self._empty_rows
            self._empty_rows = 0
            rows.append(row)
        return np.array(rows, np.float64).reshape(-1, len(self._columns)).T

    def _row(self, cells: list[str], unended: bool) -> list[float]:
        kinds, dialect = self._layout.kinds, self._layout.dialect
        if self._is_labview and kind_of(cells[0]) not in "ne":
            raise ValueError(f"{cells[0]!r} is not a number")
        if any(kind_of(cell) == NUMBER for cell in cells[len(kinds) :]):
            raise ValueError(f"there are {len(cells)} columns, not {len(kinds)} as above")
        # Between blanks, nothing shows which column a value is missing from.
        if len(cells) <= kinds.rfind(NUMBER) and (unended or dialect.separator == " "):
            raise ValueError(f"there are {len(cells)} columns, not {len(kinds)} as above")
        row = [
            _number(cells[c], dialect.decimal) if c < len(cells) else math.nan
            for c in self._columns
        ]
        if len(cells) <= self._columns[0] and kind_of(cells[0]) == "t":
            raise ValueError(f"{cells[0]!r} is not a number")
        return row

    def _pass_over(self, line: str, cells: list[str], problem: str, unended: bool) -> None:
        """Skip a comment, a repeated header, a cut-off last line or a footer. Refuse the rest."""
        text = line.strip()
        if (text.startswith(COMMENT_MARKS) and not text.endswith(("!", "?"))) or unended:
            return
        if text in self._headers or (self._is_labview and _LABVIEW_KEYS.match(text)):
            return
        self._footer.append(f"{problem[:200]}; correct it, or write NaN for a missing value")
        if kind_of(cells[0]) == NUMBER or len(self._footer) > _LONGEST_FOOTER:
            raise ValueError(self._footer[0])


def _number(cell: str, decimal: str) -> float:
    if not cell or (kind := kind_of(cell)) == MISSING:
        return math.nan
    if kind != NUMBER:
        raise ValueError(f"{cell!r} is not a number")
    other = "." if decimal == "," else ","
    if other in cell and cell.rfind(other) > cell.rfind(decimal):
        if re.fullmatch(r"\D?[1-9]\d{0,2}[.,]\d{3}", cell):
            raise ValueError(f"{cell!r} is ambiguous where the decimal mark is {decimal!r}")
        decimal, other = other, decimal
    plain = re.sub(rf"[{other}\s'’]", "", cell).replace(decimal, ".").replace("−", "-")
    return float(plain.lower().replace("d", "e"))


def _squeeze_blanks(chunk: bytes) -> np.ndarray:
    """Leave one blank between cells, and none at the start of a line."""
    text = np.frombuffer(chunk.replace(b"\t", b" "), np.uint8)
    keep = text != ord(" ")
    keep[1:] |= text[:-1] > ord(" ")
    return text[keep]
