"""Tell a table's time, index and clock columns from its signals.

Channel positions count the columns that are left, so a change here moves them. A column
that is to be left out but keep its position belongs in `side_channels.py`.
"""

import re
from collections.abc import Sequence

import numpy as np

from torchentropy.data.columns.names import (
    begins_with_time,
    names_calendar_field,
    names_index,
    names_time_axis,
)
from torchentropy.data.columns.rates import even_spacing, is_other_axis, names_rate

#: How many of a column's first samples are examined.
HEAD = 1 << 16
OSCILLATION_HEAD = 16

#: What a column is, if it is no signal.
TIME, INDEX, RAMP, CLOCK = "time", "an index", "time or an index", "part of a clock"
LABEL, SETTING = "a class", "a rate or step"

_LABEL = re.compile(r"label|class|target|fault")


def find_axes(names: Sequence[str], heads: Sequence[np.ndarray]) -> dict[int, str]:
    """Say what each column is that is no signal, by its position. `names` are `plain_name`s.

    A name alone never rules a column out, since `X105_DE_time` is a signal. Values alone do so
    only where they rise throughout, and some other column does not.
    """
    untitled = all(not name or names_calendar_field(name) for name in names[:3])
    first = _clock_columns(heads) if len(heads) > 3 and untitled else 0
    axes = dict.fromkeys(range(first), CLOCK)
    for position in range(first, len(heads)):
        name, head, leading = names[position], heads[position], len(axes) == position
        if name and _is_named_axis(name, head):
            axes[position] = _named_role(name)
        elif len(heads) > 1 and _is_ramp(head, named=bool(name), leading=leading):
            axes[position] = RAMP
    if TIME not in axes.values():
        _refuse_other_axis(names, axes)
    if len(axes) == len(heads):
        return {position: role for position, role in axes.items() if role != RAMP}
    return axes


def _refuse_other_axis(names: Sequence[str], axes: dict[int, str]) -> None:
    """Refuse a table whose leading axes include a frequency, a speed or an order."""
    for position, name in enumerate(names):
        if position not in axes:
            return
        if axes[position] == RAMP and is_other_axis(name):
            raise ValueError(f"holds a spectrum or other function of {name}, not a time signal")


def all_oscillate(samples: np.ndarray) -> bool:
    """Tell whether every row rises and falls at its start, as no axis or mask does."""
    for start in samples[:, :OSCILLATION_HEAD].tolist():
        rising = sorted(start)
        if start == rising or start[::-1] == rising or (rising[0] == 0 and rising[-1] == 1):
            return False
    return True


def _named_role(name: str) -> str:
    if _LABEL.fullmatch(name):
        return LABEL
    if names_rate(name):
        return SETTING
    return TIME if names_time_axis(name) else INDEX


def _is_named_axis(name: str, head: np.ndarray) -> bool:
    if _LABEL.fullmatch(name):
        return bool((head == np.round(head)).all())
    calendar = names_calendar_field(name) or names_rate(name)
    if not (calendar or names_time_axis(name) or names_index(name)):
        return False
    known = head[np.isfinite(head)]
    if len(known) < 2:
        return len(known) == 1 and len(head) == 1
    falls, rises = (known[1:] < known[:-1]).sum(), (known[1:] > known[:-1]).sum()
    if not rises and not falls:
        # A flat "DE_time" is a dead sensor; a flat "time" is a coarse clock.
        return calendar or begins_with_time(name)
    # Clocks wrap and restart: they fall far more seldom than they rise.
    return bool(falls * 8 <= rises or (calendar and falls + rises < len(known) / 8))


def _is_ramp(head: np.ndarray, named: bool, leading: bool) -> bool:
    start = head[:32]
    if len(head) < 4 or np.count_nonzero(start[1:] < start[:-1]):
        return False
    if spacing := even_spacing(head):
        # Further right, a named ramp is a slow signal such as speed, unless it counts the rows.
        return leading or not named or spacing[0] == 1
    # Uneven stamps: most rows have a new one, or they count from an epoch.
    known = head[np.isfinite(head)]
    if not leading or len(known) < 32 or (known[1:] < known[:-1]).any():
        return False
    return bool(known[0] > 1e8 or (not named and (known[1:] > known[:-1]).mean() > 0.5))


def _clock_columns(heads: Sequence[np.ndarray]) -> int:
    """Count the first columns that are a clock's hour, minute, second and fraction."""
    hour, minute, second, fraction = (np.asarray(head, np.float64) for head in heads[:4])
    if not (0 <= hour[0] <= 24 and 0 <= minute[0] <= 60 and hour[0] % 1 == 0):
        return 0
    fields = np.array([hour, minute, second])
    is_whole = (fields == np.rint(fields)).all(axis=1)
    if fields.min() < 0 or fields.max() > 60 or hour.max() > 24 or not is_whole[:2].all():
        return 0
    seconds = hour * 3600.0 + minute * 60.0 + second
    steps = seconds[1:] - seconds[:-1]
    if len(heads) > 4 and fraction.min() >= 0 and is_whole[2]:
        rising = np.count_nonzero(fraction[1:] > fraction[:-1])
        if rising > 0.85 * len(steps) and np.count_nonzero(steps) < 0.15 * len(steps):
            return 4
    midnights = int(np.count_nonzero(steps < -86_000))
    advances = seconds[0] > 0 and (seconds[-1] > seconds[0] or midnights)
    never_turns_back = np.count_nonzero(steps >= 0) == len(steps) - min(midnights, 1)
    return 3 if advances and never_turns_back else 0
