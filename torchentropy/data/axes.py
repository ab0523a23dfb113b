"""Tell a table's time, index and clock columns from its signals."""

import re
from collections.abc import Sequence

import numpy as np

from torchentropy.data.rates import (
    Rate,
    even_spacing,
    named_rate,
    names_rate,
    rate_from_times,
    seconds_in,
)

#: How many of a column's first samples are examined.
HEAD = 1 << 16
OSCILLATION_HEAD = 16

_TIME = re.compile(
    r"time|stamp|date|clock|epoch|elapsed|zeit|temps|tiempo|时间|x_value"
    r"|^(t|ts|utc|[mnuµ]?s|m?sec|(milli|micro|nano)?_?(seconds?|s))(?![a-z\d])"
)
_INDEX = re.compile(r"(^|[\W_])(index|idx|samples?|rows?|count(er)?|seq\w*)(?![a-z])|^(n|no|i|id)$")
_CALENDAR = re.compile(r"(year|month|day|hour|min(ute)?|(milli_?|micro_?|[mu][-_]?)?sec(ond)?)s?")
_FREQUENCY = re.compile(r"freq|f\W+hz|hz$")
_LABEL = re.compile(r"label|class|target|fault")


def find_signals(
    names: Sequence[str | None], heads: Sequence[np.ndarray]
) -> tuple[list[int], Rate | None]:
    """The positions of the signal columns, and the rate that the other columns give.

    A name alone never rules a column out, since `X105_DE_time` is a signal. Values alone do so
    only where they rise throughout, and some other column does not.
    """
    untitled = all(not name or _CALENDAR.fullmatch(name.lower()) for name in names[:3])
    clock = _clock(heads) if len(heads) > 3 and untitled else None
    first, rate = clock or (0, None)
    signals: list[int] = []
    ramps: list[int] = []
    for position in range(first, len(heads)):
        name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", names[position] or "").strip().lower()
        head = heads[position]
        if name and _is_named_axis(name, head):
            if names_rate(name):
                rate = named_rate({name: head[0]})
            elif rate is None and _TIME.search(name):
                rate = rate_from_times(head, seconds_in(name))
        elif len(heads) > 1 and _is_ramp(head, named=bool(name), leading=not signals):
            if not signals and _FREQUENCY.match(name):
                raise ValueError(f"holds a spectrum over {names[position]}, not a time signal")
            ramps.append(position)
        else:
            signals.append(position)
    if not signals:
        return ramps, rate
    for position in ramps:
        rate = rate or rate_from_times(heads[position], None)
    return signals, rate


def all_oscillate(samples: np.ndarray) -> bool:
    """Whether every row falls in its first samples: a quick proof that none is an unnamed axis."""
    return all(start != sorted(start) for start in samples[:, :OSCILLATION_HEAD].tolist())


def _is_named_axis(name: str, head: np.ndarray) -> bool:
    if _LABEL.fullmatch(name):
        return bool((head == np.round(head)).all())
    calendar = _CALENDAR.fullmatch(name) or names_rate(name)
    if not (calendar or _TIME.search(name) or _INDEX.search(name)):
        return False
    known = head[np.isfinite(head)]
    if len(known) < 2:
        return len(known) == 1 and len(head) == 1
    falls, rises = (known[1:] < known[:-1]).sum(), (known[1:] > known[:-1]).sum()
    if not rises and not falls:
        # A flat "DE_time" is a dead sensor; a flat "time" is a coarse clock.
        return bool(calendar or _TIME.match(name))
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


def _clock(heads: Sequence[np.ndarray]) -> tuple[int, Rate | None] | None:
    """Hour, minute, second and fraction columns, as FEMTO's: their count and rate."""
    hour, minute, second, fraction = (np.asarray(head, np.float64) for head in heads[:4])
    for column, limit in ((hour, 24), (minute, 60), (second, 60)):
        if not 0 <= column[0] <= limit or column.min() < 0 or column.max() > limit:
            return None
    if (hour != np.round(hour)).any() or (minute != np.round(minute)).any():
        return None
    seconds = hour * 3600.0 + minute * 60.0 + second
    steps = np.diff(seconds)
    if len(heads) > 4 and fraction.min() >= 0 and (second == np.round(second)).all():
        rising = np.count_nonzero(np.diff(fraction) > 0)
        if rising > 0.85 * len(steps) and np.count_nonzero(steps) < 0.15 * len(steps):
            # Within one second, the fraction's unit is not certain unless it is microseconds.
            micro = 1000 < fraction.max() <= 1e6
            return 4, rate_from_times(seconds + fraction * 1e-6, 1.0) if micro else None
    if seconds[0] > 0 and seconds[-1] > seconds[0] and (steps >= 0).all():
        return 3, rate_from_times(seconds, 1.0)
    return None
