"""Turn a text table's lines into numbers: the kernel for regular rows, Python for the rest."""

import re

import numpy as np

from torchentropy.data.formats.text_cells import EMPTY, NUMBER, STAMP, TEXT, kind_of
from torchentropy.data.formats.text_header import LABVIEW_MARK
from torchentropy.data.formats.text_kernel import ANY_TEXT, TIME_STAMP, parse_rows
from torchentropy.data.formats.text_layout import TextLayout

# A longer run of rows with only separators is a dropout in every channel, not spacing.
_MOST_SPACER_ROWS = 2
_LONGEST_FOOTER = 50
_COMMENT = re.compile(r"(#|%|//|```)(?!\S*[!?]|N/A)")
_LABVIEW_KEY = re.compile(
    r"(\*\*\*\w+\*\*\*|Channels|Samples|Date|Time|\w*Notes|[XY]_\w+|X0|Delta_X)([\t,;]|$)"
)


class RowParser:
    """Parses a file's consecutive chunks of whole lines.

    Attributes:
        columns: The columns that may hold numbers. Each is a row of the results.
    """

    def __init__(self, layout: TextLayout) -> None:
        self._dialect, self._kinds = layout.dialect, layout.kinds
        self.columns = [at for at, kind in enumerate(layout.kinds) if kind in (NUMBER, EMPTY)]
        self._slots = np.array([TIME_STAMP if kind == STAMP else ANY_TEXT for kind in layout.kinds])
        self._slots[self.columns] = range(len(self.columns))
        self._width = layout.kinds.rfind(NUMBER) + 1
        self._headers = {line.strip() for line in layout.preamble}
        self._is_labview = any(LABVIEW_MARK in line for line in layout.preamble)
        self._lines_before = 0
        self._empty_rows = 0
        self._footer: list[str] = []

    def parse(self, chunk: bytes, start: int = 0) -> np.ndarray:
        """The (columns, rows) of the lines from `start` on."""
        whole = chunk.rfind(b"\n") + 1
        text = np.frombuffer(chunk, np.uint8, whole)
        lines = int(np.count_nonzero(text == ord("\n")))
        out = np.full((len(self.columns), lines + self._empty_rows + 1), np.nan)
        separator, decimal = map(ord, self._dialect)
        # Between blanks, nothing shows which column a value is missing from.
        needed = self._width if separator == ord(" ") else 1
        row, line, counted = 0, self._lines_before + 1, 0
        while start < len(chunk):
            if not self._empty_rows and not self._footer:
                start, row = parse_rows(
                    text, start, separator, decimal, self._slots, needed, out, row
                )
                out[:, row] = np.nan
            if start == len(chunk):
                break
            end = chunk.find(b"\n", start) + 1 or len(chunk)
            line, counted = line + chunk.count(b"\n", counted, start), start
            values = self._irregular(chunk[start:end].decode(errors="replace"), line)
            if values is not None:
                row += self._empty_rows if self._empty_rows > _MOST_SPACER_ROWS else 0
                out[:, row], row, self._empty_rows = values, row + 1, 0
            start = end
        self._lines_before += lines
        return out[:, :row]

    def _irregular(self, line: str, number: int) -> list[float] | None:
        """A row, or None for a blank line, comment, repeated header, cut-off end or footer."""
        text, cells = line.strip(), self._dialect.cells(line.rstrip("\r\n"))
        if not cells:
            self._empty_rows += bool(line.strip(" \r\n")) and self._dialect.separator != " "
            return None
        if (text in self._headers and kind_of(cells[-1]) != NUMBER) or _COMMENT.match(text):
            return None
        if self._is_labview and _LABVIEW_KEY.match(text):
            self._empty_rows = 0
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
        # A column that was empty at first may turn out to hold notes.
        return [
            self._dialect.number(cells[at])
            if kinds[at] == NUMBER or kind_of(cells[at]) == NUMBER
            else np.nan
            for at in self.columns
        ]
