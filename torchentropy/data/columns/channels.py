"""Which of a file's columns are channels, and what is known of each."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from torchentropy.data.columns.axes import RAMP, TIME, find_axes
from torchentropy.data.columns.column import NUMBER, STAMP, FileColumn
from torchentropy.data.columns.names import plain_name
from torchentropy.data.columns.rates import Rate, no_rate, seconds_in
from torchentropy.data.columns.side_channels import find_side_channels
from torchentropy.data.columns.timing import DATES, TIMING_ROLES, Timing, are_extremes, find_timing

#: What a column of texts is.
WORDS = "text"

_EXTREMES = (
    "has two rows for each time, a minimum and a maximum, which are an envelope and no waveform: "
    "export the samples, with peak detection off"
)
# What a struct calls its samples, when the struct bears the name.
_ANONYMOUS = re.compile(r"data|values?|y|samples", re.I)


class Channel(NamedTuple):
    """A column that may be read as a signal, though only on request if `side` says what it is."""

    position: int
    column: FileColumn
    side: str
    timing: Timing

    @property
    def rate(self) -> Rate | None:
        return self.timing.rate_beside(self.column.rate)

    @property
    def start(self) -> float | None:
        return self.timing.start if self.column.start is None else self.column.start


def find_channels(columns: Sequence[FileColumn]) -> tuple[list[Channel], dict[int, str]]:
    """Return the channels in the order of their positions, and what each other column is."""
    tables: dict[tuple[str, int | None], list[int]] = {}
    for position, column in enumerate(columns):
        tables.setdefault((column.group, column.length), []).append(position)
    channels: list[Channel] = []
    others: dict[int, str] = {}
    # Time that stands in a group of its own serves the signals of its length.
    lone: dict[int | None, list[Timing]] = {}
    for (_, length), table in tables.items():
        found, roles, timings = _table_channels(columns, table)
        channels += found
        others |= roles
        if all(channel.side for channel in found):
            lone.setdefault(length, []).extend(timing for timing in timings if timing.clock)
    for at, channel in enumerate(channels):
        if not channel.timing.clock and lone.get(channel.column.length):
            channels[at] = channel._replace(timing=_agreed(lone[channel.column.length]))
    return channels, others


def names_of(columns: Sequence[FileColumn]) -> list[str]:
    """Name columns by their short names where those tell them apart, and else by their paths."""
    names = [column.name for column in columns]
    if len({column.path for column in columns}) == 1:
        return channel_names(names)
    distinct = []
    for column in columns:
        if column.name and names.count(column.name) == 1:
            distinct.append(column.name)
        elif column.row is None:
            distinct.append(column.path)
        else:
            distinct.append(f"{column.path}[{column.row}]")
    return channel_names(distinct)


def _agreed(timings: Sequence[Timing]) -> Timing:
    if len({timing.rate.hz if timing.rate else 0 for timing in timings}) == 1:
        return timings[0]
    return Timing(no_rate("several time vectors have its length"))


def _table_channels(
    columns: Sequence[FileColumn], table: list[int]
) -> tuple[list[Channel], dict[int, str], list[Timing]]:
    """Return the channels, other columns and timings among columns that share their rows."""
    heads = {at: head for at in table if (head := columns[at].head) is not None}
    names = {at: plain_name(f"{columns[at].name or ''} {columns[at].unit}") for at in heads}
    numeric = [at for at in heads if columns[at].kind == NUMBER]
    axes = find_axes([names[at] for at in numeric], [heads[at] for at in numeric])
    others = {numeric[order]: role for order, role in axes.items()}
    for at in table:
        if columns[at].kind != NUMBER:
            others[at] = DATES if columns[at].kind == STAMP else WORDS
    rest = {at: _telling_name(columns[at], names[at]) for at in numeric if at not in others}
    is_timed = TIME in others.values() or RAMP in others.values()
    times = [heads[at] for at in heads if others.get(at) in (TIME, RAMP, DATES)]
    # A file's only column is its signal, whatever it is called.
    sides = find_side_channels(rest, heads, times, is_timed) if len(columns) > 1 else {}
    roles = others | sides
    for at, role in roles.items():
        if role == TIME or (role == RAMP and heads[at][1] - heads[at][0] != 1):
            names[at] = _with_time_unit(names[at], columns[at].time_unit)
    timings = {min(run): find_timing(run, names, heads) for run in _time_runs(table, roles)}
    # Each signal goes by the nearest time to its left, or else by the first.
    rated = {at: timing for at, timing in timings.items() if timing.rate} or timings
    timing, channels = next(iter(rated.values()), Timing()), []
    for at in table:
        timing = rated.get(at, timing)
        if at not in others:
            column = columns[at]
            if at in heads and timing.clock and are_extremes(heads[at], timing.clock, heads):
                column = column._replace(fault=_EXTREMES)
            channels.append(Channel(at, column, sides.get(at, ""), timing))
    return channels, others, list(timings.values())


def _with_time_unit(name: str, unit: str) -> str:
    # Seconds are assumed anyway, and may stand over a column that only counts.
    if unit and not seconds_in(name) and seconds_in(unit) not in (None, 1):
        return f"{name} ({unit})".strip()
    return name


def _time_runs(table: list[int], roles: dict[int, str]) -> list[dict[int, str]]:
    """Group the columns that bear on time: by neighbours if several runs hold one, else as one."""
    runs = []
    for has_role, neighbours in groupby(table, roles.__contains__):
        if has_role:
            runs.append({at: roles[at] for at in neighbours if roles[at] in TIMING_ROLES})
    timed = [run for run in runs if {TIME, RAMP} & {*run.values()}]
    if len(timed) > 1:
        return timed
    merged = {at: role for run in runs for at, role in run.items()}
    return [merged] if merged else []


def _telling_name(column: FileColumn, name: str) -> str:
    if column.group and _ANONYMOUS.fullmatch(column.name or ""):
        return plain_name(f"{column.group.rpartition('/')[2]} {column.unit}")
    return name


def channel_names(names: Sequence[str | None]) -> list[str]:
    """Make names unique: `ch0`, `ch1`, ... where there is none, and a suffix where one repeats."""
    filled = [name or f"ch{position}" for position, name in enumerate(names)]
    if len(set(filled)) == len(filled):
        return filled
    counts = Counter(filled)
    return [name if counts[name] == 1 else f"{name}_{at}" for at, name in enumerate(filled)]
