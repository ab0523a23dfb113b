"""What a table's time columns say of its signals: their rate, start and order."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from torchentropy.data.columns.axes import CLOCK, INDEX, RAMP, SETTING, TIME
from torchentropy.data.columns.names import names_part_of_time, names_time
from torchentropy.data.columns.rates import (
    Rate,
    Spacing,
    disputed,
    named_rate,
    no_rate,
    rate_from_times,
    seconds_in,
    settle,
)
from torchentropy.data.columns.side_channels import COUNTER

DATES = "dates or times of day"
TIMING_ROLES = (TIME, RAMP, CLOCK, DATES, INDEX, COUNTER, SETTING)

_DAY = 86_400
_FEWEST_ROWS = 32
_NO_TIME_UNIT = re.compile(r"[\[(](ticks?|samples?|counts?|cycles?|points?)[\])]")


class Clock(NamedTuple):
    """Columns whose weighted sum is time, in `unit` seconds if that is known, or a counter."""

    weights: Mapping[int, float]
    unit: float | None
    is_counter: bool = False

    def times(self, values: Sequence[np.ndarray]) -> np.ndarray:
        """Return its times, from the values of its columns in their order."""
        if len(values) == 1:
            return values[0]
        return np.dot(list(self.weights.values()), values)


class Timing(NamedTuple):
    """What the time columns beside a signal say of it.

    Attributes:
        rate: The rate that their steps or values give.
        wall_rate: The rate by dates and times, which may only be when the rows were written.
        clock: The columns in which to look for jumps.
        start: The first row's time in seconds.
        is_backwards: The last row is the earliest.
        spacing: How far apart the rows are, where the times give no certain rate.
    """

    rate: Rate | None = None
    wall_rate: Rate | None = None
    clock: Clock | None = None
    start: float | None = None
    is_backwards: bool = False
    spacing: Spacing | None = None

    def rate_beside(self, stated: Rate | None) -> Rate | None:
        """Return the rate of a signal for which the file has `stated` one."""
        if stated and not stated.doubt and self.spacing:
            stated = self.spacing.checked(stated)
        rate = settle([stated, self.rate])
        return rate if rate and (rate.doubt or not rate.assumed) else settle([rate, self.wall_rate])


def find_timing(
    roles: Mapping[int, str], names: Mapping[int, str], heads: Mapping[int, np.ndarray]
) -> Timing:
    """Work out the timing of the columns in `roles`. The other two mappings may cover more."""
    clocks = _clocks(roles, names, heads)
    times = [clock.times([heads[at] for at in clock.weights]) for clock in clocks]
    moves = [_rises_and_falls(values) for values in times]
    best = min(range(len(clocks)), key=lambda at: _rank(clocks[at], *moves[at]), default=None)
    rises, falls = (0, 0) if best is None else moves[best]
    is_backwards = falls > 2 and falls >= 8 * rises
    found: dict[str, list[Rate]] = {TIME: [], RAMP: [], DATES: []}
    for clock, values in zip(clocks, times, strict=True):
        first = next(iter(clock.weights))
        name, role = names[first], roles[first]
        if not clock.is_counter:
            own = _rate(clock, values[::-1] if is_backwards else values, name, role)
            found[role if role in found else TIME].append(own)
    timed = [rate for rate in found[TIME] if rate]
    if len(timed) > 1 and abs(timed[0].hz / timed[1].hz - 1) > 0.1 and timed[1].assumed:
        found[TIME] = [disputed(*timed[:2]) if timed[0].assumed else timed[0]]
    settings = {names[at]: _constant(heads[at]) for at, role in roles.items() if role == SETTING}
    stated, spacing = named_rate(settings) if settings else None, None
    if best is not None and not clocks[best].is_counter:
        first = next(iter(clocks[best].weights))
        is_certain = any(rate and not rate.assumed for rate in found[TIME] + found[RAMP])
        if not is_certain and _is_in_time(clocks[best], names[first], roles[first]):
            spacing = Spacing(times[best][::-1] if is_backwards else times[best], clocks[best].unit)
    if stated and spacing:
        stated = spacing.checked(stated)
    rate = settle([stated, *found[TIME]])
    if not rate or (rate.assumed and not rate.doubt):
        rate = settle([rate, *found[RAMP]])
    if best is None:
        return Timing(rate)
    clock = clocks[best]
    start = float(times[best][0]) * (clock.unit or 1) if rate and not clock.is_counter else None
    return Timing(rate, next(iter(found[DATES]), None), clock, start, is_backwards, spacing)


def are_extremes(head: np.ndarray, clock: Clock, heads: Mapping[int, np.ndarray]) -> bool:
    """Tell whether each time has two values, always in one order, as a peak detector writes them.

    A clock that is coarser than the rate also gives pairs, but in either order.
    """
    if len(head) < _FEWEST_ROWS:
        return False
    first, second, third = clock.times([heads[at][:3] for at in clock.weights]).tolist()
    if (first == second) == (second == third):
        return False
    start = 0 if first == second else 1
    earlier, later = slice(start, -1, 2), slice(start + 1, None, 2)
    times = clock.times([heads[at] for at in clock.weights])
    if (times[earlier] == times[later]).mean() < 0.95:
        return False
    # A slow wave goes one way within pairs and between them alike.
    rises, falls = _rises_and_falls(head[start:])
    within = (head[later] > head[earlier]).sum(), (head[later] < head[earlier]).sum()
    return bool(min(within) == 0 and max(within) > len(head) / 4 and min(rises, falls) > 2)


def _clocks(
    roles: Mapping[int, str], names: Mapping[int, str], heads: Mapping[int, np.ndarray]
) -> list[Clock]:
    """List every way in which these columns tell the time or count the rows."""
    clocks, used = [], set()
    if fields := [at for at, role in roles.items() if role == CLOCK]:
        # Within one second, the fraction's unit is not certain unless it is microseconds.
        is_micro = len(fields) == 4 and 1000 < heads[fields[3]].max() <= 1e6
        seconds = (3600.0, 60.0, 1.0, 1e-6) if is_micro else (3600.0, 60.0, 1.0)
        clocks.append(Clock(dict(zip(fields, seconds, strict=False)), 1.0))
    parts = {at: seconds_in(names[at]) for at in roles if _is_calendar(names[at], roles[at])}
    weights = {at: unit for at, unit in parts.items() if unit}
    if _are_fields(weights, heads):
        clocks.append(Clock(weights, 1.0))
        used = set(parts)
    stamps = [at for at, role in roles.items() if role == DATES]
    days = [at for at in stamps if not (heads[at] % _DAY > 0).any()]
    clocks += [Clock(dict.fromkeys([at, *days[:1]], 1.0), 1.0) for at in stamps if at not in days]
    for at, role in roles.items():
        if role in (TIME, RAMP, INDEX, COUNTER) and at not in used:
            is_time = role == TIME or (role == RAMP and not _counts_rows(names[at], heads[at]))
            clocks.append(Clock({at: 1.0}, seconds_in(names[at]) if is_time else None, not is_time))
    return clocks


def _is_calendar(name: str, role: str) -> bool:
    return role == TIME and names_part_of_time(name)


def _are_fields(units: Mapping[int, float], heads: Mapping[int, np.ndarray]) -> bool:
    """Tell whether columns are parts of one time, and not the same time in several units."""
    order = sorted(units, key=units.__getitem__)
    return len(order) > 1 and all(
        not (heads[coarse] % 1 > 0).any() and not (heads[fine] * units[fine] > units[coarse]).any()
        for fine, coarse in pairwise(order)
    )


def _counts_rows(name: str, head: np.ndarray) -> bool:
    return not names_time(name) and head[1] - head[0] == 1


def _rank(clock: Clock, rises: int, falls: int) -> tuple[bool, bool, int, int]:
    """Order clocks from the best: a time that moves, seldom turns round, and has fine steps."""
    return not rises + falls, clock.is_counter, min(rises, falls), -max(rises, falls)


def _rises_and_falls(times: np.ndarray) -> tuple[int, int]:
    earlier, later = times[:-1], times[1:]
    return int(np.count_nonzero(later > earlier)), int(np.count_nonzero(later < earlier))


def _is_in_time(clock: Clock, name: str, role: str) -> bool:
    # A ramp such as "Distance (mm)" is no time.
    has_other_unit = re.search(r"[\[(]", name) and not names_time(name)
    return role == DATES or not (_NO_TIME_UNIT.search(name) or (has_other_unit and not clock.unit))


def _rate(clock: Clock, times: np.ndarray, name: str, role: str) -> Rate:
    is_named = name and len(clock.weights) == 1
    origin = f"the time column {name!r}" if is_named else "the time column"
    if not _is_in_time(clock, name, role):
        return no_rate(f"the column {name!r} is not in a unit of time")
    return rate_from_times(times, clock.unit, origin)


def _constant(head: np.ndarray) -> float | None:
    known = head[np.isfinite(head)]
    return known[0] if len(known) and np.ptp(known) <= 1e-3 * known[0] else None
