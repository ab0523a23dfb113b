"""Columns that have a position among a file's channels, but are no vibration."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from torchentropy.data.columns.axes import SETTING, TIME
from torchentropy.data.columns.names import (
    names_count,
    names_counter,
    names_rate_or_step,
    names_time,
    whole_words,
)
from torchentropy.data.columns.pulses import are_pulses, has_two_levels, keeps_pace

COUNTER, FLAG, SLOW = "a counter", "a mask or code", "a slow side channel"
PULSES, PACE = "a tachometer's pulses", "the logger's rate or loop time"
RISING = "a time or count that only rises"

_FLAG = re.compile(
    whole_words(
        r"(in)?valid|ok|good|mask|flags?|status|state|quality|err(or)?|overload|overflow|clipped"
        r"|marker|event|alarm|mode|id|crc|checksum|version|label|class|g[uü]e?ltig|digital|dio?|d(?=\d)"
    )
    + "|状态"
)
_CODE = re.compile("crc|checksum|^id$")
_TEMPERATURE = re.compile(
    whole_words(r"te?mp|temp[eé]rat\w+|deg_?[cf]|температура") + "|°[cf]|℃|[温溫]度"
)
_CONDITION = re.compile(
    whole_words(
        r"(?<!\d\d)(?<!\d\d[ _])rpm|drehzahl|obroty|обороты|1/min|humid\w*|hum|rh|feuchte|v?batt?"
        r"|battery|vcc|vdd|supply|rssi|lat(itude)?|lon(gitude)?|altitude"
    )
    + "|转速|回転数|湿度"
)
# These count only as a name's last word, since "load side" and "high speed shaft" are places.
_OPERATION = re.compile(
    whole_words(
        "(?<!no[ _])load|speed|torque|pressure|power|flow|druck|drehmoment|vitesse|velocidad"
    )
    + r"[\W\d_]*([\[(].*|k?n_?m?|k?w|m?bar|[hkm]?pa|psi|hp|hz|pct)?$"
)
_TACHOMETER = re.compile(whole_words(r"tach\w*|key[_ ]?phasor|ppr") + "|键相")
# These may be a tachometer's input, or something else.
_TRIGGER = re.compile(whole_words(r"trig(ger)?|(?<!shock[ _])pulses?|opto|sync"))
_PACE = re.compile(
    whole_words(
        r"(?<!\d)(?<!\d[ _])(k?hz|[muµ]s)|fps|sps|rate|freq(uency)?|loop|cycle|dt|period|interval"
        r"|(loop|cycle|delta|frame|exec|read|scan)_? ?time|latency|delay|duration|jitter|zykluszeit"
    )
)
_SENSOR = re.compile(
    r"acc|vib|beschl|振动|加速度|m/s|(?<![a-z])m ?s(\^?-[12]|\^?2|⁻?[¹²])|"
    + whole_words(r"[ag]?[xyz]|de|fe|ba|g|vel(ocity)?|disp\w*|gyro?|mic\w*")
)
# A recorder's input may have anything plugged into it.
_VIBRATION = re.compile(f"{_SENSOR.pattern}|{whole_words('ch(an(nel)?)?|ai')}")
_ANGLE = re.compile(r"angle|phase|encoder|winkel")
_QUICK_LOOK, _COMPARED, _SHORTEST_HOLD = 32, 128, 4


def find_side_channels(
    names: Mapping[int, str],
    heads: Mapping[int, np.ndarray],
    times: Sequence[np.ndarray],
    is_timed: bool,
) -> dict[int, str]:
    """Say what each side channel is, among the columns of one table that `find_axes` left.

    A constant column is a dead sensor unless its name says otherwise. Values alone tell most kinds
    only beside a signal. `times` are the heads of the columns of times and dates, and `is_timed`
    says that one of them is a plain number.
    """
    roles, guesses = {}, {}
    for order, (position, name) in enumerate(names.items()):
        head = heads[position]
        start = head[:_QUICK_LOOK].tolist()
        if name and (role := _named_role(name, head)):
            roles[position] = role
        elif _is_lively(start):
            if role := _unsteady_role(name, head, start, times):
                guesses[position] = role
        elif role := _counting_role(name, head, may_be_time=not order and not is_timed):
            roles[position] = role
        elif role := (
            _rising_role(name, head, times)
            or _resting_role(name, head)
            or _unsteady_role(name, head, start, times)
        ):
            guesses[position] = role
    return roles | guesses if len(roles) + len(guesses) < len(names) else roles


def _is_lively(start: list[float]) -> bool:
    """Tell whether a column's first values go up and down as a vibration's do."""
    falls = sum([later < earlier for earlier, later in pairwise(start)])
    return 9 <= falls <= len(start) - 6 and len(set(start)) > 4


def _known(head: np.ndarray) -> np.ndarray:
    return head[np.isfinite(head)].astype(np.float64, copy=False)


def _is_whole(values: np.ndarray) -> bool:
    return bool((values == np.rint(values)).all())


def _named_role(name: str, head: np.ndarray) -> str | None:
    """Return the role that a name suggests, if the values match: `temp` may mean anything."""
    is_condition = _TEMPERATURE.search(name) or (
        _CONDITION.search(name) and not _VIBRATION.search(name)
    )
    is_operation = _OPERATION.search(name) and not _VIBRATION.search(name)
    is_setting, is_flag = names_rate_or_step(name), _FLAG.search(name)
    is_tachometer = _TACHOMETER.search(name) and not _SENSOR.search(name)
    is_trigger = _TRIGGER.search(name) and not _SENSOR.search(name)
    is_pace = _PACE.search(name) and not _VIBRATION.search(name)
    may_pulse = is_condition or is_operation or is_trigger
    if not (may_pulse or is_setting or is_flag or is_tachometer or is_pace):
        return None
    if not len(known := _known(head)):
        return None if is_operation else SLOW
    low, high = known.min(), known.max()
    if is_setting and low > 0:
        return SETTING
    if is_flag and _is_whole(known) and (len(np.unique(known)) <= 16 or _CODE.search(name)):
        return FLAG
    if is_tachometer and (has_two_levels(known) or keeps_pace(known)):
        return PULSES
    if (is_condition or is_operation or is_tachometer) and (low >= 0 or high <= 0):
        return SLOW
    if may_pulse and has_two_levels(known) and keeps_pace(known):
        return PULSES
    # A time that rises is left to the rules for clocks.
    if (is_setting or is_pace) and low >= 0 and not (names_time(name) and _is_one_way(known)):
        return PACE
    is_smooth = is_condition and np.abs(np.diff(known)).mean() < 0.05 * known.std()
    return SLOW if is_smooth else None


def _counting_role(name: str, head: np.ndarray, may_be_time: bool) -> str | None:
    """Recognise time and counters that wrap, restart, jump or run backwards."""
    known = _known(head)
    steps = np.diff(known)
    if len(steps) < 8 or _ANGLE.search(name):
        return None
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    is_time, is_counter = names_time(name), names_count(name)
    if falls > rises and (is_time or is_counter or (may_be_time and not rises)):
        steps, rises, falls = -steps, falls, rises
    if not rises:
        return COUNTER if names_counter(name) and not _VIBRATION.search(name) else None
    if is_time and falls * 8 <= rises:
        return TIME
    wraps = falls * 8 <= rises or (known[1:][steps < 0] == known.min()).all()
    if is_counter and wraps and _is_whole(known) and _counts(steps, name):
        return COUNTER
    step = np.median(steps)
    is_even = _steps_evenly(steps, step)
    # A shaft's angle is the one signal that counts up and starts again.
    is_angle = falls and np.isclose(np.ptp(known) + step, [360, 2 * np.pi], atol=step).any()
    if not is_even or is_angle or (_VIBRATION.search(name) and not may_be_time):
        return None
    if step == 1 and _is_whole(known):
        return COUNTER
    return TIME if may_be_time and known.min() >= 0 else None


def _counts(steps: np.ndarray, name: str) -> bool:
    """Tell whether steps are a counter's, which skips where packets are lost."""
    if (steps[steps > 0] == 1).mean() > 0.5:
        return True
    return not _SENSOR.search(name) and 8 * (steps < 0).sum() <= (steps > 0).sum()


def _is_one_way(known: np.ndarray) -> bool:
    steps = np.diff(known)
    fewer, more = sorted([np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)])
    return bool(8 * fewer < more)


def _rising_role(name: str, head: np.ndarray, times: Sequence[np.ndarray]) -> str | None:
    """Recognise a second time column under any name, and counts that rise by uneven steps."""
    known = _known(head)
    steps = np.diff(known)
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    if len(steps) < _QUICK_LOOK or 4 * rises < len(steps) or 16 * falls > rises:
        return None
    for time in times:
        own, other = np.diff(head[:_COMPARED]), np.diff(time[:_COMPARED])
        if np.allclose(own, other, rtol=0.01, atol=0):
            return TIME
    if _SENSOR.search(name) or _ANGLE.search(name):
        return None
    if not falls:
        return RISING
    is_angle = np.isclose(np.ptp(known), 360, atol=2 * steps.max())
    # A counter starts again in one step.
    wraps = (steps[steps < 0] < -np.ptp(known) / 2).all()
    return COUNTER if wraps and known.min() >= 0 and _is_whole(known) and not is_angle else None


def _unsteady_role(
    name: str, head: np.ndarray, start: list[float], times: Sequence[np.ndarray]
) -> str | None:
    """Recognise the side channels that go up and down: pulses, and the time from row to row."""
    if len(start) < _QUICK_LOOK or _SENSOR.search(name):
        return None
    if are_pulses(head):
        return PULSES
    if min(start[1:]) > 0 and any(_follows_steps(head, time) for time in times):
        return PACE
    return None


def _follows_steps(head: np.ndarray, time: np.ndarray) -> bool:
    """Tell whether a column is an uneven time's steps or their inverses, in any unit."""
    steps = np.diff(time[:_COMPARED].astype(np.float64))
    if not 0 < 1.05 * steps.min() < steps.max():
        return False
    values = head[: len(steps) + 1]
    # A row has the step before it or the one after it.
    scales = [own * steps**power for own in (values[1:], values[:-1]) for power in (1, -1)]
    return any(np.ptp(scale) < 0.02 * scale.mean() for scale in scales)


def _steps_evenly(steps: np.ndarray, usual: float) -> bool:
    near = steps[np.abs(steps - usual) <= 0.3 * usual]
    is_mostly_near = usual > 0 and len(near) > max(0.85 * len(steps), _QUICK_LOOK)
    # Rounding gives a clock's steps two sizes, where a slow wave's have many.
    return is_mostly_near and len(np.unique(np.rint(near / usual * 200))) <= 3


def _resting_role(name: str, head: np.ndarray) -> str | None:
    """Recognise masks, and channels that are measured less often than the rows are written."""
    if _VIBRATION.search(name):
        return None
    is_known = np.isfinite(head)
    known = head[is_known]
    if len(head) < _QUICK_LOOK or not len(known):
        return None
    if not (is_known[1:] & is_known[:-1]).any():
        return SLOW
    changes = np.flatnonzero(known[1:] != known[:-1])
    # MATLAB's logical arrays come as bytes.
    if (len(changes) or head.dtype == np.uint8) and ((known == 0) | (known == 1)).all():
        return FLAG
    is_held = len(changes) > 1 and np.diff(changes).min() >= _SHORTEST_HOLD
    is_one_sided = known.min() > 0 or known.max() < 0
    if not (is_held and is_one_sided and len(np.unique(known[[*changes, -1]])) > 2):
        return None
    # A coarse sensor holds its levels too, but its tone runs up and down them steadily.
    rises = np.count_nonzero(known[changes + 1] > known[changes])
    is_tone = min(rises, len(changes) - rises) > _QUICK_LOOK and keeps_pace(_known(known))
    return None if is_tone else SLOW
