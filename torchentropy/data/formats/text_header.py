"""What the lines above a text table say: its columns' names and units, and its sampling rate."""

import re
from contextlib import suppress

from torchentropy.data.formats.text_cells import NUMBER, Dialect, kind_of
from torchentropy.data.rates import Rate, named_rate, names_rate, parse_rate

LABVIEW_MARK = "***End_of_Header***"

_UNIT = re.compile(
    r"[\[(].*[\])]|[mµun]?s|sec(onds?)?|m?[gv]|volts?|[mµu]?m(/s.{0,2})?|pa|n|rpm|hz|-|", re.I
)
_SETTING = re.compile(r"[#%/\s\"]*([^\d:=,;\t\"]+)[\s:=,;\"]+(\d.*)")
# Ways to divide "Time (s)  Drive end", where blanks also separate the samples.
_GAPS = (r"\s+(?![\[(])", r"\s{2,}|\t", r",\s*", r"\n")


def read_titles(
    preamble: list[str], dialect: Dialect, kinds: str
) -> tuple[list[str | None], list[str]]:
    """The names and the units in the one or two lines just above the samples."""
    units: list[str] = []
    needed = kinds.rfind(NUMBER) + 1
    for line in [line for line in reversed(preamble) if line.strip(" \t\r,;|-=")][:2]:
        line = re.sub(r"^(#|%|//)+ ?(?![,;\t])", "", line)
        cells = dialect.cells(line)
        if dialect.separator == " " and len(cells) != len(kinds):
            splits = (re.split(gap, line.strip()) for gap in _GAPS)
            cells = next((split for split in splits if len(split) == len(kinds)), [])
        if len(cells) < needed or _is_setting(line, cells, kinds):
            break
        if units or not all(map(_UNIT.fullmatch, cells)):
            return [cell or None for cell in cells], units
        units = cells
    return [unit or None for unit in units], []


def stated_rate(preamble: list[str], dialect: Dialect) -> Rate | None:
    """The rate in a line such as "Sample rate: 12 kHz" or LabVIEW's "Delta_X"."""
    settings = {}
    for line in preamble:
        if line.startswith("X_Dimension") and "frequency" in line.lower():
            raise ValueError("holds a spectrum, not a time signal: export the waveform")
        if setting := _SETTING.match(line):
            name, rest = setting.groups()
            value = re.split(r",\D|[;\t\"]", rest)[0].strip()
            value = value.partition(",")[0] if dialect == Dialect(",") else value
            number, _, unit = value.partition(" ")
            with suppress(ValueError):
                if names_rate(name):
                    settings[name] = parse_rate(value)
                else:
                    settings[f"{name} {unit}".strip()] = float(number.replace(",", "."))
    return named_rate(settings)


def _is_setting(line: str, cells: list[str], kinds: str) -> bool:
    """Whether a line is "Gain,10,10" or "Rate: 5000", and not a header such as "time,1,2"."""
    numbers = [cell for cell in cells if kind_of(cell) == NUMBER]
    if not numbers:
        return len(kinds) == 1 and re.search("[:=]", line) is not None
    counted = all(cell.isdecimal() and int(cell) <= len(cells) for cell in numbers)
    return not counted or len(numbers) >= kinds.count(NUMBER)
