"""Sampling rates from what files hold: a named value, a time step or a time column."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

_RATE_NAME = re.compile(
    r"(fs|sr|srate|sfreq|fsamp(le|ling)?|sampl(e|ing)(rate|freq(uency)?)|samplespersec(ond)?"
    r"|scanrate|abtastrate|采样率|采样频率)(k?hz)?|ratehz"
)
_STEP_NAME = re.compile(
    r"(dt|deltat|deltax|timestep|wfincrement|sampl(e|ing)(interval|period))(s|ms|us)?"
)
_UNIT = re.compile(
    r"(?<![a-z])(?:(?P<ms>ms(ec)?|milli\w*)|(?P<us>[uµμ]s(ec)?|micro\w*)|(?P<ns>ns(ec)?|nano\w*)"
    r"|(?P<min>min(ute)?s?)|(?P<s>s|sec(ond)?s?))(?![a-z])"
)
_SECONDS = {"ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "s": 1.0}
_USUAL_RATES = np.array(
    sorted(
        {base * 2.0**power for base in (1, 10, 100, 125, 375, 625, 11025) for power in range(18)}
        | {base * 10.0**power for base in (1, 2, 2.5, 3, 4, 5, 6, 8) for power in range(1, 7)}
    )
)


class Rate(NamedTuple):
    """A rate in Hz.

    One that is only `assumed` gives way to the user's. A `rounded` one comes from a time step.
    """

    hz: float
    assumed: bool = False
    rounded: bool = False


def check_rate(rate: float) -> float:
    """Return the rate as a float, or refuse one that no recording can have."""
    if not 0 < rate < math.inf:
        raise ValueError(f"a sampling rate must be a positive number of Hz, not {rate}")
    return float(rate)


def seconds_in(label: str) -> float | None:
    """The length in seconds of the unit in a label such as "Time (ms)"."""
    unit = _UNIT.search(label.lower())
    return _SECONDS[str(unit.lastgroup)] if unit else None


def names_rate(name: str) -> bool:
    """Whether `name` is one that a sampling rate goes by."""
    return _RATE_NAME.fullmatch(_letters(name)) is not None


def parse_rate(text: str) -> float:
    """Read a rate as people type it: "12000", "12 kHz", "66666,67 Hz", "48 000"."""
    typed = re.fullmatch(r"([\d.,]+(?:e[-+]?\d+)?)(k?)(?:hz|sa?/s|sps)?", _unspaced(text))
    if not typed:
        raise ValueError(f"{text!r} is not a sampling rate: write it in Hz, such as 12000")
    number, kilo = typed.groups()
    if re.fullmatch(r"[1-9]\d{0,2}([.,])\d{3}((?!\1)[.,]\d+)", number):
        number = re.sub(r"[.,]", "", number, count=1)
    elif not kilo and re.fullmatch(r"[1-9]\d{0,2}([.,]\d{3})+", number):
        raise ValueError(f"the rate {text!r} is ambiguous: write it with no thousands separator")
    return check_rate(float(f"{float(number.replace(',', '.')) * (1000 if kilo else 1):.15g}"))


def named_rate(values: Mapping[str, object]) -> Rate | None:
    """The rate among a file's named numbers, such as `fs`, `sample_rate` or `dt`."""
    numbers = {name: number for name, value in values.items() if (number := _positive(value))}
    for name, number in numbers.items():
        if names_rate(name):
            return Rate(number * 1000 if "khz" in name.lower() else number)
    for name, number in numbers.items():
        if _STEP_NAME.fullmatch(_letters(name)):
            return Rate(rate_from_step(number * (seconds_in(name) or 1)), rounded=True)
    # A bare "rate" is often the shaft's, as in the MFPT files.
    bare = [number for name, number in numbers.items() if name.lower() == "rate"]
    return Rate(bare[0], assumed=True) if bare and bare[0] >= 100 else None


def rate_from_step(step: float) -> float:
    """The rate for a time step that may have been rounded: 0.000977 s means 1024 Hz."""
    if np.float32(step) == np.float64(step):
        return _roundest(1 / step, 1e-7)
    digits = f"{step:.11e}".partition("e")[0].replace(".", "").rstrip("0")
    error = min(0.5 / int(digits), 0.005)
    usual = _usual(1 / step, error)
    exact = math.isclose(1 / step, round(1 / step), rel_tol=1e-9)
    return usual if usual and not exact else _roundest(1 / step, min(error, 1e-5))


def rate_from_times(times: np.ndarray, unit: float | None) -> Rate | None:
    """The rate of evenly spaced times, each `unit` seconds long. None if they are uneven."""
    spacing = even_spacing(times)
    if spacing is None and np.isfinite(times).sum() > 8:
        # Lost rows or a restarted clock break the column into even runs.
        steps = np.diff(times.astype(np.float64))
        breaks = np.flatnonzero(~((steps >= 0) & (steps < 1.75 * np.nanmedian(steps)))) + 1
        if len(breaks) <= 2 + len(times) // 100:
            spacing = even_spacing(max(np.split(times, breaks), key=len))
    if spacing is None:
        return None
    step, error = spacing
    # With no unit, longer steps are more likely milliseconds or counts than seconds.
    if unit is None and step > 0.0201:
        return None
    rate = 1 / (step * (unit or 1))
    return Rate(_usual(rate, error) or _roundest(rate, error / 4), assumed=unit is None)


def even_spacing(values: np.ndarray) -> tuple[float, float] | None:
    """The step and its relative error, if `values` rise evenly but for rounding."""
    count = len(values)
    if count < 3 or not values[-1] > values[0] or not np.isfinite(values).all():
        return None
    positions = np.arange(count) - (count - 1) / 2
    offsets = np.subtract(values, values[0], dtype=np.float64)
    step = float((positions * offsets).sum()) / (count * (count**2 - 1) / 12)
    spread = float(np.ptp(offsets - step * positions))
    steps = offsets[1:] - offsets[:-1]
    # Times written with too few digits repeat, then rise by one unit of the last digit.
    rounding = 1.1 * steps.max() if steps.min() == 0 and steps.max() < offsets[-1] / 20 else 0
    if steps.min() < 0 or spread > max(0.9 * step, rounding):
        return None
    return step, max(spread / offsets[-1], 1e-9)


def _usual(rate: float, error: float) -> float | None:
    nearest = float(_USUAL_RATES[np.abs(_USUAL_RATES - rate).argmin()])
    return nearest if abs(nearest - rate) <= rate * min(error, 0.005) else None


def _roundest(rate: float, error: float) -> float:
    candidates = (float(round(rate, places)) for places in range(9))
    return next((near for near in candidates if abs(near - rate) <= rate * error), rate)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _unspaced(text: str) -> str:
    return re.sub(r"[\s'’_]", "", text.lower())


def _positive(value: object) -> float | None:
    try:
        return check_rate(parse_rate(value) if isinstance(value, str) else float(value))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return None
