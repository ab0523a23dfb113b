"""The shaft's speed and the bearing, as a manifest, a data set or the file states them."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace

from torchentropy.data.datasets import cwru, phm2009, qpzz
from torchentropy.data.formats.opening import open_recording
from torchentropy.data.pipeline.windowing import Windowing
from torchentropy.data.sources.source import Source
from torchentropy.monitoring.bearing.orders import FaultOrders, fault_orders

# Balls, their diameter and the pitch diameter, in inches.
_CWRU_DRIVE_END, _CWRU_FAN_END = (9, 0.3126, 1.537), (8, 0.2656, 1.122)
_CWRU_BEARINGS = {one.label.partition("_at")[0] for one in cwru.RECORDS.values()}
_RPM_IN = {"rpm": 1, "rmin": 1, "revmin": 1, "1min": 1, "min1": 1, "hz": 60, "rps": 60, "revs": 60}
_UNIT = "|".join(_RPM_IN)
_SHAFT = "shaft|motor|rotor|running|rotation(?:al)?|rotating|nominal"
_SPEED_TITLE = re.compile(
    rf"(?:(?:{_SHAFT})?speed|(?:{_SHAFT})(?:freq(?:uency)?|rate)?)(?:in)?({_UNIT})?|(?:x\d+)?(rpm)"
)
_BEFORE_UNIT = re.compile(r"\s*(?=(?![eE][-+]?\d)[^\d\s.,+-]|1/min|$)")
_GEOMETRY_TITLES = (
    re.compile(r"(?:n|numberof)?(?:balls|rollers)"),
    re.compile(r"(?:ball|roller)diameter(.*)"),
    re.compile(r"pitchdiameter(.*)"),
    re.compile(r"contactangle(?:deg|degrees)?"),
)
_NO_VALUE = ("nan", "na", "n/a", "none", "-")


def check_rpm(rpm: float) -> float:
    """Refuse what is no speed."""
    if not 0 < rpm < math.inf:
        raise ValueError(f"the shaft's speed must be a number of rpm above 0, not {rpm}")
    return float(rpm)


def stated_rpm(source: Source) -> float | None:
    """The speed in rpm. A number whose unit neither its column nor its cell gives is refused."""
    if _cwru_bearing(source) or qpzz.states_speed(source):
        return float(source.groups["speed"])
    if hertz := phm2009.shaft_hz(source.path):
        return 60 * hertz
    return _rpm_among(_cells(source.groups))


def rpm_in_file(source: Source, windowing: Windowing) -> float | None:
    """The speed in rpm that a header line, a variable or an attribute gives."""
    channels, rate = windowing.channels or source.channels, source.rate or windowing.rate
    with open_recording(source.path, channels, rate) as opened:
        settings = {path.rpartition("/")[2]: str(one) for path, one in opened.settings().items()}
    if {"sr", "rate"} <= settings.keys():  # MFPT's, where `sr` is the sampling rate.
        return check_rpm(60 * _number("rate", settings["rate"]))
    # Loggers write 0 where they had no tachometer.
    return _rpm_among({key: one for key, one in _cells(settings).items() if one.strip("0.,")})


def _rpm_among(cells: Mapping[str, str]) -> float | None:
    speeds, unitless = [], []
    for title, cell in cells.items():
        if match := _SPEED_TITLE.fullmatch(_bare(title)):
            number, unit = _BEFORE_UNIT.split(cell, maxsplit=1)
            if not (number or match[1] or match[2]):
                continue  # A word, such as "high".
            if unit := _bare(unit) or match[1] or match[2]:
                if unit not in _RPM_IN:
                    raise ValueError(f"its {title}, {cell!r}, is no number of rpm or Hz")
                speeds.append(check_rpm(_number(title, number) * _RPM_IN[unit]))
            else:
                unitless.append(title)
    if speeds and max(speeds) > 1.01 * min(speeds):
        raise ValueError(f"its speeds differ: {min(speeds):g} and {max(speeds):g} rpm; keep one")
    if unitless and not speeds:
        raise ValueError(
            f"its {unitless[0]!r} could be in rpm or in Hz; "
            "title it 'speed (rpm)' or 'speed (Hz)', or give --rpm"
        )
    return speeds[0] if speeds else None


def stated_orders(source: Source) -> FaultOrders | None:
    """The orders of the bearing, from a manifest's columns or else from the data set."""
    cells = {_bare(title): cell for title, cell in _cells(source.groups).items()}
    geometry, orders = (
        _numbers(title, cells[title]) if title in cells else None
        for title in ("geometry", "orders")
    )
    if stated := fault_orders(geometry or _geometry_columns(cells), orders):
        return stated
    if bearing := _cwru_bearing(source):
        if bearing.endswith("028"):
            raise ValueError(
                "CWRU's 0.028-inch faults are in another maker's bearing, whose geometry is not "
                "published; give --geometry or --orders"
            )
        return fault_orders(_CWRU_FAN_END if bearing.startswith("fan_") else _CWRU_DRIVE_END)
    return fault_orders(phm2009.GEOMETRY) if phm2009.shaft_hz(source.path) else None


def at_the_bearing(source: Source) -> Source:
    """The source at its own rate, and with the data set's sensor that is nearest to the bearing."""
    is_fan_end = _cwru_bearing(source).startswith("fan_")
    return replace(source, resample=None, channels=("FE",) if is_fan_end else source.channels)


def _cwru_bearing(source: Source) -> str:
    bearing = source.groups.get("bearing", "")
    is_cwru = source.resample == cwru.RATE and "speed" in source.groups
    return bearing if is_cwru and bearing in _CWRU_BEARINGS else ""


def _geometry_columns(cells: dict[str, str]) -> list[float] | None:
    found = [next(filter(None, map(title.fullmatch, cells)), None) for title in _GEOMETRY_TITLES]
    balls, ball, pitch, _ = found
    if not (ball or pitch):
        return None
    if not (balls and ball and pitch):
        raise ValueError("its geometry needs the columns balls, ball diameter and pitch diameter")
    if ball[1] != pitch[1]:
        raise ValueError("its ball diameter and pitch diameter must have the same unit")
    return [_number(match[0], cells[match[0]]) for match in found if match]


def _cells(stated: Mapping[str, str]) -> dict[str, str]:
    return {title: cell for title, cell in stated.items() if cell.lower() not in _NO_VALUE}


def _bare(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())


def _numbers(title: str, cell: str) -> list[float]:
    cell = cell.strip("()[] ")
    # Commas are decimal where something else separates the numbers.
    parts = re.split(r"\s*;\s*|,?\s+" if re.search(r"[;\s]", cell) else ",", cell)
    return [_number(title, part) for part in parts]


def _number(title: str, text: str) -> float:
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ValueError(f"the comma in its {title}, {text!r}, may mark thousands or decimals")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise ValueError(f"its {title} must be a number, not {text!r}") from None
