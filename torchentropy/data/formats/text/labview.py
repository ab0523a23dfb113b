"""What the segment headers of a LabVIEW measurement file say of its channels' times."""

import re

from torchentropy.data.columns.breaks import is_break
from torchentropy.data.columns.column import NUMBER, STAMP
from torchentropy.data.columns.rates import seconds_in
from torchentropy.data.formats.text.cells import kind_of
from torchentropy.data.formats.text.kernel import parse_cell
from torchentropy.data.formats.text.layout import TextLayout
from torchentropy.data.spelling import letters

_KEY = re.compile(r"\*\*\*\w+\*\*\*|Channels|Samples|Date|Time|\w*Notes|[XY]_\w+|X0|Delta_X")
# LabVIEW may put the time of each segment in its channels' names.
_DATE_IN_NAME = re.compile(r"\d+[-/.]\d+[-/.]\d+|\d+:[\d:.,]+( ?[AP]M)?")
_DAY = 86_400
_MUST_MATCH = {
    "deltax": "rate",
    "xvalue": "name for a channel",
    "channels": "number of channels",
    "yunitlabel": "unit",
    "xdimension": "x axis",
}


def column_starts(layout: TextLayout) -> dict[int, float]:
    """Return the time of each channel's first sample in seconds, if they differ."""
    keyed = layout.keyed
    differ = any(len(set(filter(None, keyed.get(key, [])[1:]))) > 1 for key in ("time", "x0"))
    if not differ or not layout.is_labview:
        return {}
    columns = [at for at, cell in enumerate(keyed.get("deltax", [])) if at and cell]
    return {at: sum(_start(layout, keyed, at)) for at in columns}


class Segments:
    """A check of each later header against the first, which enters its first row in `found`.

    Attributes:
        end: The row at which the last header says that its segment ends.
    """

    def __init__(self, layout: TextLayout, found: dict[int, bool]) -> None:
        self._layout, self._found = layout, found
        self._header, self._row = dict(layout.keyed), 0
        self._last, self._last_row = layout.keyed, 0
        self.end = layout.stated_rows

    def take(self, cells: list[str], row: int) -> bool:
        """Take in a line that comes before `row`, and tell whether it belongs to a header."""
        if not _KEY.fullmatch(cells[0]):
            return False
        if row > self._row:
            self._last, self._last_row, self._row = dict(self._header), self._row, row
        key = letters(cells[0])
        self._header[key] = cells
        if key in _MUST_MATCH:
            self._compare(key, cells)
        elif key == "samples" and cells[1:] and cells[1].isdecimal():
            self.end = row + int(cells[1][:18])
        elif key == "endofheader" and row:
            self._join(row)
        return True

    def _compare(self, key: str, cells: list[str]) -> None:
        first = self._layout.keyed.get(key, cells)
        if list(map(self._plain, first)) != list(map(self._plain, cells)):
            before, after = (", ".join(filter(None, line[1:])) for line in (first, cells))
            raise ValueError(
                f"has a later segment with another {_MUST_MATCH[key]} ({cells[0]} is {after}, not "
                f"{before}), so it is not one recording: save each segment in its own file"
            )

    def _plain(self, cell: str) -> str | float:
        is_number = kind_of(cell) == NUMBER
        return self._layout.dialect.number(cell) if is_number else _DATE_IN_NAME.sub("", cell)

    def _join(self, row: int) -> None:
        layout = self._layout
        steps = layout.keyed.get("deltax", [])
        values = map(self._plain, steps[1:])
        if not layout.rate or len(set(values) - {""}) != 1 or layout.rate.hz == 1:
            return
        column = next(at for at, cell in enumerate(steps) if at and cell)
        (time, x0), (last_time, last_x0) = (
            _start(layout, header, column) for header in (self._header, self._last)
        )
        samples, resolution = row - self._last_row, 0.0
        if x0 > last_x0:
            elapsed = x0 - last_x0
        elif time != last_time:
            # Whole days are not counted truly, and a 12-hour clock turns over at 13:00.
            elapsed = (time - last_time) % (_DAY / 2)
            if time // _DAY != last_time // _DAY and time % _DAY > last_time % _DAY:
                elapsed += _DAY
            resolution = 0.0 if time % 1 or last_time % 1 else 1.0
        else:
            return
        self._found[row] = is_break(elapsed, samples, layout.rate.hz, resolution)


def _start(layout: TextLayout, header: dict[str, list[str]], column: int) -> tuple[float, float]:
    """Return the seconds of a column's date and time, and of its first x value."""
    date, time, x0, unit = (
        "".join(header.get(key, [])[column : column + 1])
        for key in ("date", "time", "x0", "xdimension")
    )
    if kind_of(x0) == STAMP:
        date, time = "", x0
    stamp = parse_cell(f"{date} {time}", STAMP) if kind_of(time) == STAMP else 0.0
    offset = layout.dialect.number(x0) * (seconds_in(unit) or 1) if kind_of(x0) == NUMBER else 0.0
    return stamp, offset
