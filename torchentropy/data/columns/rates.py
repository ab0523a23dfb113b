"""The one place where a stated rate, step, unit or time column becomes a sampling rate."""

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from torchentropy.data.spelling import letters

# The patterns are compiled on first use, since most reader processes need none.
# These three match a name's letters, without its blanks and punctuation.
_RATE_NAME = (
    r"(fs|sr|srate|sfreq|fsamp(le|ling)?|(actual)?sampl(e|ing)(rate|freq(uency)?)"
    r"|samplespersec(ond)?|(scan|acquisition|outputdata)rate|odr|abtast(rate|frequenz)"
    r"|fr[eé]quenced[eé]chantillonnage|frecuenciademuestreo|frequenzadicampionamento"
    r"|taxadeamostragem|cz[eę]stotliwo[sś][cć]pr[oó]bkowania|частотадискретизации"
    r"|采样率|采样频率|サンプリング周波数)(in)?(?P<unit>[km]?(hz|sa?s|sps)|[км]?гц)?|ratehz"
)
_STEP_NAME = (
    r"(dt|delta(t|time|x)|xdelta|time(step|increment|interval)|(wf|x)increment|[xt]incr?|tinterval"
    r"|hresolution"
    r"|sampl(e|ing)(interval|period)|horiz(ontal)?interval|abtastintervall|采样间隔|サンプリング周期"
    r"|(?P<vague>increment|interval|ts|sampl(e|ing)time))(in)?([mnuµμ]?s(ec(onds?)?)?|min|h)?"
)
_AXIS_UNIT_NAME = r"(wfx|x|xaxis|t|dt|time|h|horizontal)units?(string|label)?|xdimension"
_UNIT = (
    r"(?:[\[(](?P<times>\d+(?:\.\d+)?) ?|(?<![a-zа-я]))"
    r"(?:(?P<ms>ms(e[ck]s?)?|mill?i\w*|мс|毫秒|ミリ秒)|(?P<us>[uµμ]s(e[ck]s?)?|mi[ck]ro\w*|мкс|微秒)"
    r"|(?P<ns>ns(e[ck]s?)?|nano\w*|нс|纳秒)|(?P<ps>ps)|(?P<min>min(ut[eo])?[sn]?|мин|分钟)"
    r"|(?P<h>h|hrs?|hours?|std|stunden?|heures?|horas?|ч|小时)|(?P<d>days?|tage?|(?<=[\[(])d)"
    r"|(?P<s>s|secs?|se[ckg][ou]nd\w*|se[kg]|с|сек|秒))(?![a-zа-я])"
)
_SECONDS = {"ps": 1e-12, "ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}
_SECONDS |= {"min": 60.0, "h": 3600.0, "d": 86_400.0}
_PER_TIME = r"(?<![a-z])([mckuµ]?m|rad|deg|in|1|r|u|sa?)/[a-z]+"
_OTHER_AXIS = (
    r"(?<![a-z])([km]?hz|hertz|cpm|rpm|1/min|rad/s|orders?|ordnung|fr[eé][qc]u?en\w+|freq)(?![a-z])"
    r"|频率|гц"
)
_QUANTITY = r"\s*([\d.,]+(?:[eE][-+]?\d+)?)\s*(.*)"
# With no unit, longer steps are more likely milliseconds or counts than seconds.
_LONGEST_BARE_STEP = 0.0201
_FEWEST_STEPS = 8
# Dates as spreadsheets and MATLAB number them.
_DAY_COUNTS = ((30_000, 60_000), (720_000, 760_000))
_USUAL_RATES = np.array(
    sorted(
        {base * 2.0**power for base in (1, 10, 100, 125, 375, 625, 11025) for power in range(18)}
        | {base * 10.0**power for base in (1, 2, 2.5, 3, 4, 5, 6, 8) for power in range(1, 7)}
    )
)


class Rate(NamedTuple):
    """A rate in Hz, and its `origin` in the file. It is false if the file gives none after all.

    One that is only `assumed` gives way to the user's. One from a time step may be off by the share
    `rounding`. `doubt` says why there is no rate, or why this one cannot be used.
    """

    hz: float
    origin: str = ""
    assumed: bool = False
    rounding: float = 0.0
    doubt: str = ""

    def __bool__(self) -> bool:
        return self.hz > 0


class Spacing(NamedTuple):
    """Times, in `unit` seconds if that is known, which give no certain rate but can refute one."""

    times: np.ndarray
    unit: float | None

    def checked(self, stated: Rate) -> Rate:
        """Return the stated rate, in doubt if the rows' mean step is over a tenth off its step."""
        units = [self.unit] if self.unit else _SECONDS.values()
        whole = (float(self.times[-1]) - float(self.times[0])) / max(len(self.times) - 1, 1)
        if any(0.95 < whole * unit * stated.hz < 1.05 for unit in units):
            return stated
        rows = np.flatnonzero(np.isfinite(self.times))
        times = self.times[rows].astype(np.float64)
        # A coarse clock tells the time only where it changes.
        changes = np.flatnonzero(np.diff(times)) + 1
        steps, counts = np.diff(times[changes]), np.diff(rows[changes])
        steps, counts = steps[steps > 0], counts[steps > 0]
        if len(steps) < _FEWEST_STEPS:
            return stated
        # The longest steps are breaks, or else the waits between bursts of rows.
        usual = np.argsort(steps)[: -2 - len(steps) // 50]
        least, most = sorted([steps[usual].sum() / counts[usual].sum(), steps.sum() / counts.sum()])
        if any(0.9 * least <= 1 / (stated.hz * unit) <= 1.1 * most for unit in units):
            return stated
        if not self.unit and least > _LONGEST_BARE_STEP:  # They may be a processor's ticks.
            return stated
        apart = (least + most) / 2 * (self.unit or 1) * stated.hz
        manner = "" if even_spacing(times) else "uneven, and "
        doubt = (
            f"gives {stated.hz:g} Hz by {stated.origin}, but by their times its rows are "
            f"{manner}about {apart:.2g} such steps apart"
        )
        return stated._replace(assumed=True, doubt=doubt)


def no_rate(cause: str) -> Rate:
    """Return a stand-in for a rate that the file seems to give, but does not."""
    return Rate(0.0, doubt=cause)


def check_rate(rate: float) -> float:
    """Return the rate as a float, or refuse one that no recording can have."""
    if not 0 < rate < math.inf:
        raise ValueError(f"a sampling rate must be a positive number of Hz, not {rate}")
    return float(rate)


@lru_cache(maxsize=256)
def seconds_in(label: str) -> float | None:
    """Return the length in seconds of the unit in a label such as "Time (ms)" or "t [10 us]"."""
    text = re.sub(_PER_TIME, "", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", "_", label).lower())
    units = list(re.finditer(_UNIT, text))
    if not units:
        return None
    # In "day time (s)", the brackets hold the unit.
    unit = next((found for found in units if re.search(r"[\[(]", text[: found.end()])), units[0])
    name = next(name for name in _SECONDS if unit[name])
    power = re.search(r"(?<![\d.])(?:10\^|1e)\(?(-\d\d?)", text)
    return _SECONDS[name] * (10.0 ** int(power[1]) if power else float(unit["times"] or 1) or 1)


def is_other_axis(label: str) -> bool:
    """Tell whether an x axis with this name or unit is a frequency, a speed or an order."""
    return re.search(_OTHER_AXIS, label.lower()) is not None


def names_rate(name: str) -> bool:
    """Tell whether `name` is one that a sampling rate goes by."""
    return re.fullmatch(_RATE_NAME, letters(name)) is not None


def names_step(name: str) -> bool:
    """Tell whether `name` is one that the time between samples goes by."""
    return re.fullmatch(_STEP_NAME, letters(name)) is not None


def parse_rate(text: str) -> float:
    """Read a rate as people type it: "12000", "12 kHz", "66666,67 Hz", "48 000"."""
    typed = re.fullmatch(r"([\d.,]+(?:e[-+]?\d+)?)([kmкм]?)(hz|sa?/s|sps|гц)?", _unspaced(text))
    if not typed or (typed[2] == "m" and not typed[3]):
        raise ValueError(f"{text!r} is not a sampling rate: write it in Hz, such as 12000")
    number, prefix, _ = typed.groups()
    if re.fullmatch(r"[1-9]\d{0,2}([.,])\d{3}((?!\1)[.,]\d+)", number):
        number = re.sub(r"[.,]", "", number, count=1)
    elif not prefix and re.fullmatch(r"[1-9]\d{0,2}([.,]\d{3})+", number):
        raise ValueError(f"the rate {text!r} is ambiguous: write it with no thousands separator")
    return check_rate(float(f"{float(number.replace(',', '.')) * _multiple(prefix):.15g}"))


def named_rate(values: Mapping[str, object]) -> Rate | None:
    """Find the rate among a file's named values: `fs`, `sample_rate`, `dt` and the like."""
    unit = axis_unit(values)
    # The unit of `fs` may stand in `fs_unit`.
    texts = {letters(name): value for name, value in values.items() if isinstance(value, str)}
    beside = {re.sub("units?$", "", key): text for key, text in texts.items() if "unit" in key}
    rates: list[Rate] = []
    steps: list[Rate] = []
    vague: list[Rate] = []
    for name, value in values.items():
        if match := re.fullmatch(_RATE_NAME, letters(name)):
            own_unit = match["unit"] or beside.get(letters(name), "")
            rates += _stated_rates(name, value, _multiple(own_unit.lower()))
        elif match := re.fullmatch(_STEP_NAME, letters(name)):
            step = _stated_step(name, value, beside.get(letters(name), ""), unit)
            if step is None:
                continue
            if not match["vague"]:
                steps.append(step)
            elif step.hz * _LONGEST_BARE_STEP >= 1:
                vague.append(step._replace(assumed=True))
        elif name.strip().lower() == "rate":
            # A bare "rate" is often the shaft's.
            bare = _stated_rates(name, value, 1)
            vague += [rate._replace(assumed=True) for rate in bare if rate.hz >= 100]
    rate, stepped = settle(rates), settle(steps)
    if rate and stepped and abs(stepped.hz / rate.hz - 1) <= stepped.rounding:
        return rate
    return settle([rate, stepped, *vague[:1]])


def axis_unit(values: Mapping[str, object]) -> str:
    """Return what named values such as `x_unit` say of the x axis."""
    texts = ((name, value) for name, value in values.items() if isinstance(value, str))
    return " ".join(value for name, value in texts if re.fullmatch(_AXIS_UNIT_NAME, letters(name)))


def step_rate(step: float, unit: str, name: str) -> Rate:
    """Return the rate for the step that a file calls `name`, in seconds unless `unit` differs."""
    seconds = seconds_in(unit) or 1
    if not 1e-15 < step * seconds < 1e15:
        return no_rate(f"its {name} is {step:g}")
    return Rate(rate_from_step(step, seconds), name.strip(), rounding=_rounding(step))


def settle(rates: Iterable[Rate | None]) -> Rate | None:
    """Choose one of the rates that a file gives for the same samples, listed stated ones first."""
    given = [rate for rate in rates if rate is not None]
    known = [rate for rate in given if rate]
    return reduce(_weigh, known) if known else next(iter(given), None)


def _weigh(first: Rate, second: Rate) -> Rate:
    """Choose between two rates for the same samples, or dispute them."""
    if first.doubt or first.hz == second.hz:
        return second if first.assumed and not (second.assumed or first.doubt) else first
    if first.assumed:
        return first if second.assumed else second
    off = abs(second.hz / first.hz - 1)
    is_finer = first.rounding and off <= max(first.rounding, 0.005)
    # A converter that cannot run at the rate that was set takes a usual one near it.
    is_true = 0.005 < off <= 0.1 and second.hz in _USUAL_RATES
    if is_true or (is_finer and (off > 0.03 or not second.hz % 1)):
        return second._replace(assumed=False)
    if off <= 0.1 or second.assumed:
        return first
    return disputed(first, second)


def disputed(first: Rate, second: Rate) -> Rate:
    """Return a rate that names two contradicting ones, so that only the user can choose."""
    both = " but ".join(f"{rate.hz:g} Hz by {rate.origin}" for rate in (first, second))
    return first._replace(assumed=True, doubt=f"gives two rates, {both}")


def rate_from_step(step: float, unit: float = 1.0) -> float:
    """Return the rate for a step, in `unit` seconds, that may be rounded: 0.000977 is 1024 Hz."""
    hz = 1 / (step * unit)
    if np.float32(step) == np.float64(step):
        return _roundest_near(hz, 1e-7)
    error = min(_rounding(step), 0.005)
    usual, exact = _usual_rate_near(hz, error), math.isclose(hz, round(hz), rel_tol=1e-9)
    return usual if usual and not exact else _roundest_near(hz, min(error, 1e-5))


def rate_from_times(times: np.ndarray, unit: float | None, origin: str) -> Rate:
    """Return the rate of evenly spaced times, each `unit` seconds long."""
    spacing = even_spacing(times) or _spacing_of_longest_run(times)
    if spacing is None:
        return no_rate(f"{origin} is not evenly spaced")
    step, error = spacing
    if unit is None and step > _LONGEST_BARE_STEP:
        return no_rate(f"{origin} has no unit, such as (ms)")
    if unit is None and _may_count_days(times[0], step):
        return no_rate(f"{origin} may count days, and has no unit such as (days)")
    if not 1e-15 < step < 1e15:
        return no_rate(f"{origin} has steps of {step:g}")
    rate = 1 / (step * (unit or 1))
    return Rate(
        _usual_rate_near(rate, error) or _roundest_near(rate, error / 4),
        origin,
        assumed=unit is None,
    )


def _spacing_of_longest_run(times: np.ndarray) -> tuple[float, float] | None:
    """Return the spacing of times that lost rows or a restarted clock break into a few runs."""
    known = np.flatnonzero(np.isfinite(times))
    if len(known) <= 8:
        return None
    times = times[: known[-1] + 1]
    steps = np.diff(times.astype(np.float64))
    usual = np.median(steps[np.isfinite(steps)]) if np.isfinite(steps).any() else 0
    jumps = np.flatnonzero(~((steps >= 0) & (steps < 1.75 * usual))) + 1
    restarts = min(int(np.count_nonzero(steps < -8 * usual)), len(times) // 16)
    if len(jumps) - restarts > 2 + len(times) // 100:
        return None
    return even_spacing(max(np.split(times, jumps), key=len))


def _may_count_days(start: float, step: float) -> bool:
    """Tell days from seconds of the day, which step neither so finely nor by 86,400ths."""
    hz = 1 / (step * 86_400)
    is_odd = step < 2e-6 or (hz > 0.9 and math.isclose(hz, round(hz), rel_tol=1e-3))
    return is_odd and any(low < start < high for low, high in _DAY_COUNTS)


def even_spacing(values: np.ndarray) -> tuple[float, float] | None:
    """Return the step and its relative error, if `values` rise evenly but for rounding."""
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


def _usual_rate_near(rate: float, error: float) -> float | None:
    nearest = float(_USUAL_RATES[np.abs(_USUAL_RATES - rate).argmin()])
    return nearest if abs(nearest - rate) <= rate * min(error, 0.005) else None


def _roundest_near(rate: float, error: float) -> float:
    candidates = (float(round(rate, places)) for places in range(9))
    return next((near for near in candidates if abs(near - rate) <= rate * error), rate)


def _rounding(step: float) -> float:
    """Return the share by which a step may be off, given its digits."""
    return 0.5 / int(f"{step:.11e}".partition("e")[0].replace(".", "").rstrip("0"))


def _multiple(unit: str) -> float:
    return {"k": 1e3, "к": 1e3, "m": 1e6, "м": 1e6}.get(unit[:1], 1)


def _unspaced(text: str) -> str:
    return re.sub(r"[\s'’_]", "", text.lower())


def _quantity(value: object) -> tuple[float, str]:
    """Split 0.1 or "0,1 ms" into a number, which is NaN if there is none, and a unit."""
    with suppress(TypeError, ValueError):
        if isinstance(value, str) and (match := re.fullmatch(_QUANTITY, value)):
            return float(match[1].replace(",", ".")), match[2]
        return float(value), ""  # type: ignore[arg-type]
    return math.nan, ""


def _stated_step(name: str, value: object, unit_beside: str, x_unit: str) -> Rate | None:
    """Return the rate for a named step, unless that is no positive step in time."""
    number, own_unit = _quantity(value)
    own_unit = own_unit or unit_beside
    label = next((text for text in (own_unit, name, x_unit) if seconds_in(text)), "")
    if not 0 < number < math.inf or (not label and is_other_axis(f"{own_unit} {x_unit}")):
        return None
    return step_rate(number, label, name)


def _stated_rates(name: str, value: object, multiple: float) -> list[Rate]:
    number, unit = _quantity(value)
    if isinstance(value, str) and (unit or multiple == 1):
        try:
            return [Rate(parse_rate(value), name.strip())]
        except ValueError:
            return [no_rate(f"its {name.strip()}, {value!r}, is ambiguous")] if number > 0 else []
    is_rate = 0 < number * multiple < math.inf
    hz = number if multiple == 1 else float(f"{number * multiple:.15g}")
    return [Rate(hz, name.strip())] if is_rate else []
