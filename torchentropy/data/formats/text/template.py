"""Rows whose numbers are dressed in names, units, brackets or a prefix, as loggers print them.

One regular expression, learnt from a few such rows, turns each into a plain one.
"""

import re
from collections import Counter
from itertools import compress, zip_longest
from typing import NamedTuple

from torchentropy.data.columns.column import DAMAGED, NUMBER, STAMP, TEXT
from torchentropy.data.columns.names import has_initial_of_time
from torchentropy.data.columns.rates import seconds_in
from torchentropy.data.formats.streams.stream import MOST_CHANNELS
from torchentropy.data.formats.text.cells import MISSING_MARK, Dialect, kind_of

_TIME_UNIT = r"[mµμun]?s(?:ec(?:ond)?s?)?|min|h"
#: Units as they follow a number, or stand in a row of their own.
UNIT = (
    rf"(?:[mµμu]?m|in|deg|rad|°)/s(?:\^?2|²|/s)?|{_TIME_UNIT}|m?[gv]|volts?|[mµμu]m|k?pa|k?n|nm"
    r"|m?bar|rpm|hz|dps|[µμu]t|(?:°|deg) ?[cf]|%|counts|lsb"
)
_DATE = (
    r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|(?:[A-Z][a-z]{2},? )?"
    r"(?:[A-Z][a-z]{2} +\d\d?(?:,? \d{4})?|\d\d?[- ][A-Z][a-z]{2}[- ]\d{2,4})"
)
_STAMP = (
    rf"(?:(?:{_DATE})[T ]+)?\d\d?:\d\d(?::\d\d)?+(?:[.:]\d++|,\d{{3}}(?=[\s\]]))?+"
    r"(?: ?[AP]M|Z|[-+]\d\d:?\d\d| \d{4}(?=\]))?"
)
LEADING_STAMP = re.compile(rf"^\W*{_STAMP}\]?\s*(->|[>:|,;])?\s*")
_NAME = r"[^\W\d][\w.]*+(?: \w++)?+(?: ?\([^()]{1,8}\)| ?\[[^\[\]]{1,8}\])?+"
_ASSIGN = r'"?\s*+[:=]\s*+"?'
_END = r'(?=[\s,;|\])}>"*:]|->|$)'
_WORD = r'[^\s,;|\[\](){}<>"]++'
_PLAIN = re.compile(r'[-+\d.,:;|eE\s"]*')
_DATED = re.compile(rf"{_STAMP}(?:,\d+Z?$)?|{_DATE}")
_LOOSE = re.compile(r"(?<![\w.])[-+−]?\d[\d.]*+")
_LABEL = re.compile(r"[^\W\d](?:[^:=.,]|[.,](?!\d))*")
_LONGEST_ROW = 4000


def _number(decimal: str) -> str:
    digits = rf"[-+−]?(?:\d++[{decimal}]?\d*+|[{decimal}]\d++)(?:[eE][-+]?\d++)?+"
    return rf"(?:{digits}|(?!-+[\s>])(?i:[-+]?(?:inf|nan)|{MISSING_MARK}))"


def _tokens(decimal: str) -> str:
    return (
        r'(?P<gap>(?:[\s,;|\[\](){}<>"]|->|:(?=\s))*+)'
        rf"(?:(?:(?P<name>{_NAME}){_ASSIGN})?"
        rf"(?:(?P<s>{_STAMP})|(?P<n>{_number(decimal)})"
        rf"(?: ?(?P<unit>(?i:{UNIT}))(?!\s*[:=]))?){_END}"
        rf"|(?P<t>{_WORD})|$)"
    )


class _Token(NamedTuple):
    """A number, stamp or word, and the punctuation before it. The row's end has no `kind`."""

    gap: str
    name: str
    kind: str
    value: str
    unit: str

    @property
    def shape(self) -> tuple[str, bool, str, str]:
        unit = "s" if re.fullmatch(_TIME_UNIT, self.unit) else self.unit
        return "".join(self.gap.split()), bool(self.name), self.kind, unit


class Template(NamedTuple):
    """A pattern for a whole row, with a group for each column and for each unit of time."""

    pattern: re.Pattern[str]
    kinds: str
    names: list[str | None]
    units: list[str]
    timed: list[int]
    separator: str
    decimal: str

    def plain_row(self, line: str) -> str:
        """Return a row's cells between tabs, or "" for a line that is no row."""
        if not (match := self.pattern.fullmatch(line)):
            return ""
        cells = list(match.groups())
        for column in self.timed:
            # "999 us" may be followed by "1.000 ms".
            unit, usual = cells.pop(column + 1), self.units[column]
            if unit != usual and cells[column][-1].isdecimal():
                value = float(cells[column].replace(",", ".").replace("−", "-"))
                value *= (seconds_in(unit) or 1) / (seconds_in(usual) or 1)
                cells[column] = f"{value:.15g}".replace(".", self.decimal)
        return "\t".join(cells)

    def first_row(self, lines: list[str], plain: Dialect) -> int:
        """Count the lines above the first row, whose `plain` numbers have to stay whole."""
        first = next(at for at, line in enumerate(lines) if self.pattern.fullmatch(line))
        if first >= 8 and find_template(lines[first - 8 : first], []):
            raise ValueError(f"line {first + 1}: the rows change their form: save each part apart")
        whole = {cell for cell in plain.cells(lines[first]) if kind_of(cell) == NUMBER}
        split = whole.difference(self.plain_row(lines[first]).split("\t"))
        if split and plain.separator in "\t;|":
            raise ValueError(f"has {min(split)!r} among numbers with names or units: remove those")
        return first


def find_template(sample: list[str], table: list[list[str]]) -> Template | None:
    """Find the form that most lines share, if their plain `table` loses or misnames a number."""
    columns = enumerate(zip_longest(*table, fillvalue=""))
    others = ((at, cells) for at, cells in columns if kind_of(cells[len(cells) // 2]) != NUMBER)
    is_lossy = not table or any(_hides_numbers(cells, at == 0) for at, cells in others)
    text = "\n".join(sample)
    if (not is_lossy and _PLAIN.fullmatch(text)) or max(map(len, sample)) > _LONGEST_ROW:
        return None
    decimal = "," if _has_decimal_commas(re.sub(_STAMP, "0", text)) else "."
    rows = [_fields(line, decimal) for line in sample]
    shapes = [tuple(field.shape for field in row) for row in rows]
    shape, count = Counter(shapes).most_common(1)[0]
    if count < max(2, 0.6 * len(rows)) or len(shape) > MOST_CHANNELS:
        return None
    alike = [row for row, own in zip(rows, shapes, strict=True) if own == shape]
    places = list(zip(*alike, strict=True))
    first, names = alike[0], [{field.name for field in place} for place in places]
    varies = [len({field.value for field in place}) > 1 for place in places]
    signals = [field for field in compress(first, varies) if field.kind == NUMBER]
    is_needed = any(is_lossy or field.name or field.unit or "->" in field.gap for field in signals)
    if not is_needed or sum(len(spelt) - 1 for spelt in names) > count * 0.6:
        return None
    return _template(first, varies, [len(spelt) > 1 for spelt in names], decimal)


def _hides_numbers(cells: tuple[str, ...], is_first: bool) -> bool:
    """Tell whether most of a column's cells hold more than a number, with a number that varies."""
    dressed = [cell for cell in reversed(cells) if kind_of(cell) in (TEXT, STAMP, DAMAGED)]
    found = (_LOOSE.findall(_DATED.sub("", cell)) for cell in dressed)
    numbers = [[number.zfill(20) for number in spelt] for spelt in found if spelt]
    # "run 17" is a label, unless it opens the row and goes up and down as a sample does.
    is_label = all(map(_LABEL.fullmatch, dressed)) and (not is_first or numbers == sorted(numbers))
    return not is_label and len(numbers) >= 0.6 * len(cells) and min(numbers) != max(numbers)


def _has_decimal_commas(text: str) -> bool:
    # A point counts only in a cell or word that also has a comma, and so not in a date or label.
    if re.search(r'\d\.\d[^\s;|"]*,|,[^\s;|"]*\d\.\d|\d,-|\d,\d+,\d', text):
        return False
    return bool(re.search(r"-0,\d|\d,0\d|\d,\d+[^\d\n]+\d+,\d|\d,\d.*[;\t]|[;\t].*\d,\d", text))


def _fields(line: str, decimal: str) -> list[_Token]:
    fields = []
    for token in re.finditer(_tokens(decimal), line):
        kind = next((kind for kind in (NUMBER, STAMP, TEXT) if token[kind]), "")
        value = token[kind] if kind else ""
        fields.append(_Token(token["gap"], token["name"] or "", kind, value, token["unit"] or ""))
        if not kind:
            break
    return fields


def _separator(row: list[_Token]) -> str:
    """Return the last separator between two cells, since a prefix may have another."""
    marks = [mark for field in row[1:-1] for mark in field.gap if mark in "\t;|,"]
    return marks[-1] if marks else " "


def _template(row: list[_Token], varies: list[bool], is_key: list[bool], decimal: str) -> Template:
    pattern, kinds, timed = "", "", []
    units: list[str] = []
    names: list[str | None] = []
    numbers = [at for at, field in enumerate(row) if field.kind == NUMBER]
    has_bare = any(not (row[at].name or row[at].unit) for at in numbers)
    for at, field in enumerate(row):
        pattern += r"\s*+" + "".join(rf"{re.escape(mark)}\s*+" for mark in field.shape[0])
        if not field.kind:
            break
        if is_key[at]:
            pattern, kinds = pattern + f"({_NAME}){_ASSIGN}", kinds + TEXT
            names, units = [*names, "name"], [*units, ""]
        elif field.name:
            pattern += re.escape(field.name) + _ASSIGN
        value = {NUMBER: _number(decimal), STAMP: _STAMP, TEXT: _WORD}[field.kind]
        pattern += f"({value})"
        if field.shape[3] == "s":
            pattern += f" ?({_TIME_UNIT})"
            timed.append(len(kinds))
        elif field.unit:
            pattern += f" ?{re.escape(field.unit)}"
        if field.kind != TEXT:
            pattern += _END
        # Among bare numbers, a "7 mm" that never changes is a label.
        is_label = has_bare and at in numbers[1:] and not varies[at] and (field.name or field.unit)
        kinds += TEXT if is_label else field.kind
        # In "accel: 1,2,3", the name is not the first number's alone.
        is_own = has_initial_of_time(field.name) or (at - 1 in numbers and row[at - 1].name)
        is_shared = at + 1 in numbers and not row[at + 1].name and not is_own
        names.append(None if is_key[at] or is_shared else field.name or None)
        units.append(field.unit)
    return Template(re.compile(pattern), kinds, names, units, timed, _separator(row), decimal)
