"""What a manifest's columns mean: speed, load, machine, time, unit and bearing geometry.

Every command asks here, so that a title means the same to all of them. A *condition* is a cell of
a recording's row under its title, as in `Source.groups`. A file's header settings are read alike.
"""

import math
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from torchentropy.common.option_names import option
from torchentropy.data.spelling import letters

Conditions = Mapping[str, str]

#: The columns that name a unit under test, in the order in which they are held out by default.
UNIT_COLUMNS = ("group", "machine", "asset", "unit", "bearing", "recording")

_NO_VALUE = ("nan", "na", "n/a", "none", "-")

# These match a title's `letters`.
_UNIT_TITLE = re.compile(rf"({'|'.join(UNIT_COLUMNS)})(?:id|name|(no|nr|number|tag|serial))?")
_TIME_TITLE = re.compile(
    r"t0|(start(ed)?|record(ed|ing)|acqui(red|sition)|measure(d|ment))?"
    r"(date|time|datetime|dateandtime|timestamp|at|on|when)?(utc|local|iso)?"
)
_RPM_IN = {"rpm": 1, "rmin": 1, "revmin": 1, "1min": 1, "min1": 1, "hz": 60, "rps": 60, "revs": 60}
_SHAFT = "shaft|motor|rotor|running|rotation(?:al)?|rotating|nominal"
_SHAFT_SPEED_TITLE = re.compile(
    rf"(?:(?:{_SHAFT})?speed|(?:{_SHAFT})(?P<frequency>freq(?:uency)?|rate)?)"
    rf"(?:in)?(?P<unit>{'|'.join(_RPM_IN)})?|(?:x\d+)?(?P<rpm>rpm)"
)
_GEOMETRY_TITLES = (
    re.compile(r"(?:n|numberof)?(?:balls|rollers)"),
    re.compile(r"(?:ball|roller)diameter(?P<unit>.*)"),
    re.compile(r"pitchdiameter(?P<unit>.*)"),
    re.compile(r"contactangle(?:deg|degrees)?"),
)

# These search a title's words, since "setup load" is a load and "upload" is none.
_SPEED_OR_LOAD = re.compile("speed|rpm|load|torque|power")
_LOOK_ALIKE = re.compile(
    r"download|\b(?:file|last)?(?:up|re|off)load|loader|\b(?:man|em)power|power ?(?:plant|station)"
    r"|payload ?(?:id|no|nr|number|size|bytes|length|hash|format|version)\b"
    rf"|(?:{_SPEED_OR_LOAD.pattern})(?:ed|ing| ?cell)? ?"
    r"(?:date|time|timestamp|at|on|by|sensor id|serial|(?<=cell )id)$"
)

_BEFORE_UNIT = re.compile(r"\s*(?=(?![eE][-+]?\d)[^\d\s.,+-]|1/min|$)")
# Two statements of one speed may differ by this factor.
_SAME_SPEED = 1.01


def has_value(cell: str) -> bool:
    """Tell whether a cell holds a value, and not a stand-in for none such as "n/a"."""
    return cell.lower() not in _NO_VALUE


def operating_point(conditions: Conditions) -> dict[str, str]:
    """Return the conditions that state a speed or a load, in the order of their titles.

    >>> operating_point({"shaft speed (rpm)": "900", "download": "7", "load": "high"})
    {'load': 'high', 'shaft speed (rpm)': '900'}
    """
    return {
        title: cell
        for title, cell in sorted(conditions.items())
        if _names_speed_or_load(title) or _states_shaft_speed(title, cell)
    }


def operating_amount(title: str, cell: str) -> tuple[float, str] | None:
    """Return a speed's or a load's number and unit, or None for a word. Hz are given as rpm.

    >>> operating_amount("speed", "1772 rpm"), operating_amount("speed (Hz)", "30")
    ((1772.0, 'rpm'), (1800.0, 'rpm'))
    >>> operating_amount("load", "1,5 kW"), operating_amount("load", "high")
    ((1.5, 'kw'), None)
    """
    text, unit = _number_and_unit(cell.strip())
    try:
        number = parse_number(title, text)
    except ValueError:
        return None
    if match := _SHAFT_SPEED_TITLE.fullmatch(letters(title)):
        unit = unit or match["unit"] or match["rpm"] or ""
    return (number * _RPM_IN[unit], "rpm") if unit in _RPM_IN else (number, unit)


def shaft_rpm(conditions: Conditions) -> float | None:
    """Return the shaft's speed in rpm, or None if no condition states it.

    Raises:
        ValueError: A speed is no number, two differ, or neither title nor cell gives the unit.
    """
    speeds, unitless = [], []
    for title, cell in conditions.items():
        match = _SHAFT_SPEED_TITLE.fullmatch(letters(title))
        if match is None or not has_value(cell):
            continue
        number, cell_unit = _number_and_unit(cell)
        title_unit = match["unit"] or match["rpm"]
        if not (number or title_unit):  # A word, such as "high".
            continue
        unit = cell_unit or title_unit
        if not unit:
            unitless.append(title)
        elif unit in _RPM_IN:
            speeds.append(check_rpm(parse_number(title, number) * _RPM_IN[unit]))
        else:
            raise ValueError(f"its {title}, {cell!r}, is no number of rpm or Hz")
    if speeds and max(speeds) > _SAME_SPEED * min(speeds):
        raise ValueError(f"its speeds differ: {min(speeds):g} and {max(speeds):g} rpm; keep one")
    if unitless and not speeds:
        raise ValueError(
            f"its {unitless[0]!r} could be in rpm or in Hz; "
            f"title it 'speed (rpm)' or 'speed (Hz)', or give {option('rpm')}"
        )
    return speeds[0] if speeds else None


def check_rpm(rpm: float) -> float:
    """Return a shaft's speed as a float, and refuse a number that cannot be one."""
    if not 0 < rpm < math.inf:
        raise ValueError(f"the shaft's speed must be a number of rpm above 0, not {rpm}")
    return float(rpm)


def bearing_geometry(conditions: Conditions) -> list[float] | None:
    """Return the count of balls, their diameter, the pitch diameter and any contact angle.

    They come from a `geometry` column, or else from a column for each.

    Raises:
        ValueError: One is missing or is no number, or the diameters have different units.
    """
    cells = _by_letters(conditions)
    if "geometry" in cells:
        return _parse_numbers("geometry", cells["geometry"])
    matches = [next(filter(None, map(title.fullmatch, cells)), None) for title in _GEOMETRY_TITLES]
    balls, ball_diameter, pitch_diameter, _ = matches
    if not (ball_diameter or pitch_diameter):
        return None
    if not (balls and ball_diameter and pitch_diameter):
        raise ValueError("its geometry needs the columns balls, ball diameter and pitch diameter")
    if ball_diameter["unit"] != pitch_diameter["unit"]:
        raise ValueError("its ball diameter and pitch diameter must have the same unit")
    return [parse_number(match[0], cells[match[0]]) for match in matches if match]


def bearing_orders(conditions: Conditions) -> list[float] | None:
    """Return the numbers in an `orders` column: a bearing's fault rates over the shaft's."""
    cell = _by_letters(conditions).get("orders")
    return None if cell is None else _parse_numbers("orders", cell)


def signal_unit(conditions: Conditions) -> str | None:
    """Return the cell of a `signal unit` column: the unit of the samples, such as "g"."""
    cells = _by_letters(conditions)
    return cells.get("signalunit") or cells.get("signalunits")


def iso_group(conditions: Conditions) -> str | None:
    """Return the cell of an `iso group` column: the machine's size and mounting in ISO 20816-3."""
    return _by_letters(conditions).get("isogroup")


def unit_columns(titles: Iterable[str]) -> list[str]:
    """Return the titles that name a unit under test, in the order of `UNIT_COLUMNS`.

    >>> unit_columns(["bearing_no", "load", "Machine ID"])
    ['Machine ID', 'bearing_no']
    """
    ranks = {}
    for title in titles:
        if match := _UNIT_TITLE.fullmatch(letters(title)):
            ranks[title] = UNIT_COLUMNS.index(match[1])
    return sorted(ranks, key=ranks.__getitem__)


def machine_name(conditions: Conditions) -> str | None:
    """Return the machine that the conditions name. A name or ID goes before a number or tag."""
    numbers = []
    for title, cell in conditions.items():
        match = _UNIT_TITLE.fullmatch(letters(title))
        if match and match[1] == "machine":
            if match[2] is None:
                return cell
            numbers.append(cell)
    return numbers[0] if numbers else None


@lru_cache(maxsize=1024)
def names_moment(title: str) -> bool:
    """Tell whether a column or a setting holds the date or time at which a recording was made."""
    bare = letters(title)
    return bool(bare and _TIME_TITLE.fullmatch(bare))


def parse_number(title: str, text: str) -> float:
    """Read a condition's number, whose decimal mark is a point or a comma.

    Raises:
        ValueError: It is no number, or its comma could also mark thousands.
    """
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ValueError(f"the comma in its {title}, {text!r}, may mark thousands or decimals")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise ValueError(f"its {title} must be a number, not {text!r}") from None


@lru_cache(maxsize=1024)
def _names_speed_or_load(title: str) -> bool:
    words = " ".join(re.findall(r"[^\W_]+", title.lower()))
    return bool(_SPEED_OR_LOAD.search(words)) and not _LOOK_ALIKE.search(words)


def _states_shaft_speed(title: str, cell: str) -> bool:
    match = _SHAFT_SPEED_TITLE.fullmatch(letters(title))
    if match is None:
        return False
    # A column that is only titled "motor" may as well number the motors.
    return any(match.groups()) or _number_and_unit(cell)[1] in _RPM_IN


def _number_and_unit(cell: str) -> tuple[str, str]:
    number, unit = _BEFORE_UNIT.split(cell, maxsplit=1)
    return number, letters(unit)


def _by_letters(conditions: Conditions) -> dict[str, str]:
    return {letters(title): cell for title, cell in conditions.items() if has_value(cell)}


def _parse_numbers(title: str, cell: str) -> list[float]:
    cell = cell.strip("()[] ")
    # Commas are decimal where something else separates the numbers.
    separator = r"\s*;\s*|,?\s+" if re.search(r"[;\s]", cell) else ","
    return [parse_number(title, part) for part in re.split(separator, cell)]
