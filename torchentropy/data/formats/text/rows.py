"""Turn a text table's lines into numbers: the kernel for regular rows, Python for the rest."""

from collections.abc import Iterable, Iterator

import numpy as np

from torchentropy.common.notes import Note
from torchentropy.data.columns.column import EMPTY, NUMBER, STAMP, TEXT
from torchentropy.data.columns.rates import named_rate
from torchentropy.data.formats.streams.stream import CUT_SHORT
from torchentropy.data.formats.text.cells import kind_of
from torchentropy.data.formats.text.kernel import kind_codes, parse_cell, parse_rows
from torchentropy.data.formats.text.labview import Segments
from torchentropy.data.formats.text.layout import COMMENT, TextLayout
from torchentropy.data.formats.text.settings import read_settings

# A longer run of rows with only separators is a dropout in every channel, not spacing.
_MOST_SPACER_ROWS = 2
_LONGEST_FOOTER = 50


class RowParser:
    """A parser of a file's consecutive chunks of whole lines.

    Args:
        layout: The file's.
        segments: Is given the first row of each later segment, and whether a break precedes it.
        notes: Is given what turns out only at the end.
    """

    def __init__(self, layout: TextLayout, segments: dict[int, bool], notes: list[Note]) -> None:
        self._layout, self._dialect, self._kinds = layout, layout.dialect, layout.kinds
        self._codes = kind_codes(layout.kinds)
        self._width = layout.kinds.rfind(NUMBER) + 1
        self._headers, self._notes = {line.strip() for line in layout.preamble}, notes
        self._segments = Segments(layout, segments) if layout.is_labview else None
        self._lines_before, self._rows_before, self._empty_rows = len(layout.preamble), 0, 0
        self._footer: list[str] = []

    def blocks(self, chunks: Iterable[bytes]) -> Iterator[np.ndarray]:
        """Yield the (columns, rows) of each chunk, from the first row of samples on."""
        above = len(self._layout.preamble)
        stray: list[str] = []
        for chunk in chunks:
            start = 0
            for _ in range(above):
                start = chunk.find(b"\n", start) + 1 or len(chunk)
            if self._layout.template:
                chunk, start = self._undecorated(chunk[start:], stray), 0
            above = 0
            yield self._parse(chunk, start)
        stated = self._segments.end if self._segments else self._layout.stated_rows
        if self._rows_before < stated and CUT_SHORT not in self._notes:
            self._notes.append(CUT_SHORT)

    def _undecorated(self, chunk: bytes, stray: list[str]) -> bytes:
        assert self._layout.template
        lines = chunk.decode(errors="replace").split("\n")
        rows = list(map(self._layout.template.plain_row, lines))
        if stray or not all(rows[:-1]):
            first = self._lines_before + 1
            for number, (line, row) in enumerate(zip(lines, rows, strict=True), first):
                if (row and stray) or len(stray) > _LONGEST_FOOTER:
                    raise ValueError(stray[0])
                if not row and line.strip(" \t\r,;|") and not self._is_remark(line.strip(), number):
                    cause = f"{line.strip()[:300]!r} is not like the other rows"
                    stray.append(f"line {number}: {cause}: correct or delete it")
        return "\n".join(rows).encode()

    def _parse(self, chunk: bytes, start: int) -> np.ndarray:
        whole = chunk.rfind(b"\n") + 1
        text = np.frombuffer(chunk, np.uint8, whole)
        lines = int(np.count_nonzero(text[start:] == ord("\n")))
        out = np.full((len(self._kinds), lines + self._empty_rows + 1), np.nan)
        separator, decimal = ord(self._dialect.separator), ord(self._dialect.decimal)
        # Between blanks, nothing shows which column a value is missing from.
        needed = self._width if separator == ord(" ") else 1
        row, line, counted = 0, self._lines_before + 1, start
        while start < len(chunk):
            if not self._empty_rows and not self._footer:
                start, row = parse_rows(
                    text, start, separator, decimal, self._codes, needed, out, row
                )
                out[:, row] = np.nan
            if start == len(chunk):
                break
            end = chunk.find(b"\n", start) + 1 or len(chunk)
            line, counted = line + chunk.count(b"\n", counted, start), start
            values = self._irregular(chunk[start:end].decode(errors="replace"), line, row)
            if values is not None:
                if self._empty_rows > _MOST_SPACER_ROWS:
                    row += self._empty_rows
                out[:, row], row, self._empty_rows = values, row + 1, 0
            start = end
        self._lines_before += lines
        self._rows_before += row
        return out[:, :row]

    def _is_comment(self, text: str) -> bool:
        return bool(COMMENT.match(text)) or text[:1] == ";" != self._dialect.separator

    def _is_remark(self, text: str, number: int) -> bool:
        """Tell whether a line is a comment or repeats the header. A change of rate is refused."""
        if not self._is_comment(text):
            return text in self._headers
        rate, stated = named_rate(read_settings([text], self._dialect)), self._layout.rate
        if rate and stated and abs(rate.hz / stated.hz - 1) > 0.005:
            cause = f"the rate changes from {stated.hz:g} to {rate.hz:g} Hz"
            raise ValueError(f"line {number}: {cause}: save each rate apart")
        return True

    def _irregular(self, line: str, number: int, row: int) -> list[float] | None:
        """Parse a row. None for a blank line, comment, repeated header, cut-off end or footer."""
        text, cells = line.strip(), self._dialect.cells(line.rstrip("\r\n"))
        if not cells:
            if line.strip(" \r\n") and self._dialect.separator != " ":
                self._empty_rows += 1
            return None
        if self._segments and self._segments.take(cells, self._rows_before + row):
            self._empty_rows = 0
            return None
        is_known_row = text in self._headers and kind_of(cells[-1]) == NUMBER
        if (self._is_comment(text) or not is_known_row) and self._is_remark(text, number):
            return None
        cut_off = not line.endswith("\n")
        try:
            values = self._values(cells, cut_off)
        except ValueError as error:
            # Text is a footer only if no samples follow it.
            self._footer.append(f"line {number}: {str(error)[:300]}")
            is_row = kind_of(cells[0]) in (NUMBER, STAMP, EMPTY) and not cut_off
            if is_row or len(self._footer) > _LONGEST_FOOTER:
                raise ValueError(self._footer[0]) from None
            return None
        if self._footer:
            raise ValueError(self._footer[0])
        return values

    def _values(self, cells: list[str], cut_off: bool) -> list[float]:
        kinds = self._kinds
        too_few = len(cells) < self._width and (cut_off or self._dialect.separator == " ")
        if too_few or any(kind_of(cell) == NUMBER for cell in cells[len(kinds) :]):
            raise ValueError(f"it has {len(cells)} columns, where other rows have {len(kinds)}")
        for cell, kind in zip(cells, kinds, strict=False):
            if (kind == STAMP or len(cells) == 1) and kind_of(cell) == TEXT:
                raise ValueError(f"{cell!r} is text among the samples: delete the line")
        cells = cells + [""] * (len(kinds) - len(cells))
        return [self._value(cell, kind) for cell, kind in zip(cells, kinds, strict=False)]

    def _value(self, cell: str, kind: str) -> float:
        if kind in (STAMP, TEXT):
            return parse_cell(cell, kind) if cell else np.nan
        # A column that was empty at first may turn out to hold notes.
        return self._dialect.number(cell) if NUMBER in (kind, kind_of(cell)) else np.nan
