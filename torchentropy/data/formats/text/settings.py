"""The settings that stand above or beside a text table, such as "Sample rate: 12 kHz"."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise

from torchentropy.data.columns.column import NUMBER
from torchentropy.data.columns.names import names_rate_or_step
from torchentropy.data.columns.rates import Rate, axis_unit, named_rate, names_step, seconds_in
from torchentropy.data.formats.text.cells import Dialect, kind_of, may_be_grouped
from torchentropy.data.spelling import letters

_LONGEST_LINE = 2000
_SETTING = re.compile(
    r"(?<![^\W\d])(?P<key>[^\W\d][^\d:=,;\t\"|]{0,60}?)(?P<gap>[\s:=,;\"|]++)\+?"
    r"(?P<number>\.?\d[\d.,'’]*(?:[eE][-+]?\d+)?(?:[ \xa0]\d{3}\b)*)"
    r"(?=[\s,;\"\[(]*(?P<unit>[^\W\d][\w/]*+(?!\s*[:=]))?)"
)
_AXIS = re.compile(r"\W*([^\d:=,;\t\"|]{1,40})[\s:=,;\"|]+([^\W\d][^,;\t\"]*)")
_RATE_UNIT = re.compile(r"[kmкм]?(hz|sa?/s|sps|гц)", re.I)
_SPEED_UNIT = re.compile(r"rp[ms]|r(ev)?/(min|s)", re.I)
_COUNT = re.compile(r"\d+(\.\d+)?([eE]\+?\d\d?)?")
_COUNT_KEY = re.compile(
    r"(n|num|noof|numberof|total|data)?(samples|points)|recordlength|samplecount|samplesperchannel"
)


def read_settings(lines: list[str], dialect: Dialect) -> dict[str, str]:
    """Return the values, with their units, that may bear on the rate or the length."""
    settings: dict[str, str] = {}
    lines = [line[:_LONGEST_LINE] for line in lines if line.strip()]
    for line in [*lines, *_stacked(lines, dialect)]:
        if (axis := _AXIS.match(line)) and axis_unit({axis[1]: axis[2]}):
            settings.setdefault(axis[1], axis[2])
        for match in _SETTING.finditer(line):
            key = match["key"].strip()
            if (value := _value(key, match, dialect)) != settings.setdefault(key, value):
                # Both stay, so that a contradiction is seen.
                settings.setdefault(key + " ", value)
    return settings


def every_setting(lines: list[str], dialect: Dialect) -> dict[str, str]:
    """Return every named number in the lines, with the unit of a rate, step or speed."""
    settings = {}
    for match in (match for line in lines for match in _SETTING.finditer(line[:_LONGEST_LINE])):
        key, unit = match["key"].strip(), match["unit"] or ""
        value = _value(key, match, dialect)
        settings[key] = f"{value} {unit}" if _SPEED_UNIT.fullmatch(unit) else value
    return settings


def keyed_rows(lines: list[str], dialect: Dialect) -> dict[str, list[str]]:
    """Return the cells of each line that begins with a word, by that word's `letters`."""
    rows = (dialect.cells(line) for line in lines if dialect.separator in line)
    return {letters(cells[0]): cells for cells in rows if len(cells) > 1}


def stated_rows(settings: Mapping[str, str]) -> int:
    """Return the number of samples that a file says it has, or 0."""
    for key, value in settings.items():
        if _COUNT_KEY.fullmatch(letters(key)) and _COUNT.fullmatch(value):
            return int(min(float(value), 1e18))
    return 0


def column_rates(
    keyed: Mapping[str, list[str]], dialect: Dialect, rate: Rate | None, width: int
) -> list[Rate | None]:
    """Return each column's rate: `rate`, unless a line such as "Delta_X,0.001,0.002" differs."""
    axis = {cells[0]: cells[1] for cells in keyed.values() if axis_unit({cells[0]: cells[1]})}
    for key, (name, *cells) in keyed.items():
        values = {at: cell for at, cell in enumerate(cells) if kind_of(cell) == NUMBER}
        if not names_rate_or_step(key) or not values:
            continue
        numbers = {at: cell.replace(dialect.decimal, ".") for at, cell in values.items()}
        # LabVIEW writes a step of 1 for an array that has no timing.
        untimed = {
            at for at, cell in values.items() if key == "deltax" and dialect.number(cell) == 1
        }
        if untimed or (len(set(numbers.values())) > 1 and 2 * len(numbers) >= width - 1):
            # The key stands over the first column, unless that has a value too.
            shift = 1 if len(cells) < width else 0
            own = {at: named_rate(axis | {name: numbers[at]}) for at in {*numbers} - untimed}
            return [own.get(column - shift) for column in range(width)]
    return [rate] * width


def _stacked(lines: list[str], dialect: Dialect) -> Iterator[str]:
    """Yield, as lines of their own, the settings whose values stand below their keys."""
    for above, below in pairwise(lines):
        if dialect.separator in above and not _SETTING.search(above):
            keys = dialect.cells(above)
            for key, value in zip(keys, dialect.cells(below), strict=False):
                # Beside a "Start", an oscilloscope's "Increment" is plainly that of its x axis.
                key = "X Increment" if key == "Increment" and "Start" in keys else key
                if names_rate_or_step(key):
                    yield f"{key}\t{value}"


def _value(key: str, match: re.Match[str], dialect: Dialect) -> str:
    number, unit = match["number"].rstrip(".,"), match["unit"] or ""
    is_unit = seconds_in(unit) if names_step(key) else _RATE_UNIT.fullmatch(unit)
    if "," in match["gap"] or (dialect.separator == "," and "." in number):
        number = number.partition(",")[0]
    elif dialect == Dialect(",") and not (may_be_grouped(number) or number.startswith("0,")):
        number = number if is_unit and number == match["number"] else number.partition(",")[0]
    return f"{number} {unit}" if is_unit else number
