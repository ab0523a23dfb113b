"""Tables with one row for each sensor and time, which are turned into a channel a sensor."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from torchentropy.data.columns.axes import HEAD, TIME
from torchentropy.data.columns.breaks import JumpFinder
from torchentropy.data.columns.channels import WORDS, find_channels
from torchentropy.data.columns.column import (
    NUMBER,
    STAMP,
    TEXT,
    FileColumn,
    ReadColumns,
    read_whole,
)
from torchentropy.data.columns.names import names_count, plain_name
from torchentropy.data.formats.streams.joining import stream_columns
from torchentropy.data.formats.streams.stream import MOST_CHANNELS, Stream, Wanted

#: Gives the text for each of these codes in the TEXT column at a position.
Spell = Callable[[int, list[float]], list[str]]

_KEY_NAME = re.compile(
    r"(sensor|chan(nel)?|ch|axis|node|device|tag|variable|signal|series|metric|quantity|parameter"
    r"|location|kanal|achse|capteur|canal|通道|测点|传感器)[\W_]*(id|name|no|nr|num(ber)?)?"
)
_REFUSAL = "has one row for each sensor and time, {}: save one sensor a column"
_QUICK_LOOK = 256
# Numbers that take turns among more than so many count the samples of a packet.
_FEW = 8


@np.errstate(invalid="ignore", over="ignore")
def stream_table(
    columns: Sequence[FileColumn],
    read: ReadColumns,
    wanted: Wanted,
    spell: Spell | None = None,
    segments: Mapping[int, bool] | None = None,
) -> Stream:
    """Stream columns that share their rows, with a channel a sensor if a column names sensors."""
    keys = [at for at, column in enumerate(columns) if _may_be_key(column)]
    if len(columns) > 1 and (telling := [key for key in keys if _tells_sensors(columns, key)]):
        return _pivot(columns, telling, read, wanted, spell)
    # Sensors that follow one another may change only after the first values.
    lone = [at for at in keys if _is_key_name(columns[at]) and _is_constant_text(columns[at])]
    watched = partial(_one_sensor, read, columns[lone[0]], lone[0]) if lone else read
    return stream_columns(columns, watched, wanted, segments)


def _is_key_name(column: FileColumn) -> bool:
    return _KEY_NAME.fullmatch(plain_name(column.name or "")) is not None


def _is_constant_text(column: FileColumn) -> bool:
    return column.kind == TEXT and column.head is not None and np.ptp(column.head) == 0


def _may_be_key(column: FileColumn) -> bool:
    """Tell from a column's first values whether it may say which sensor each row is of."""
    if column.head is None or len(column.head) < 8 or column.kind == STAMP:
        return False
    first, second = column.head[:2].tolist()
    if column.kind == TEXT:
        return not math.isnan(first)
    is_whole = first % 1 == 0 == second % 1
    if not is_whole or _is_key_name(column):
        return is_whole
    start = column.head[: 4 * _FEW].tolist()
    return first != second and any(start[step:] == start[:-step] for step in range(2, _FEW + 1))


def _tells_sensors(columns: Sequence[FileColumn], key: int) -> bool:
    """Tell whether a column that `_may_be_key` does say which sensor each row is of."""
    column = columns[key]
    codes = np.asarray(column.head)
    if len(set(codes[:_QUICK_LOOK].tolist())) > MOST_CHANNELS or np.isnan(codes).any():
        return False
    count, changes = len(np.unique(codes)), np.count_nonzero(codes[1:] != codes[:-1])
    if not 1 < count <= min(MOST_CHANNELS, len(codes) // 4):
        return False
    takes_turns = (codes[count:] == codes[:-count]).mean() > 0.9 and changes > len(codes) / 2
    is_named, is_text = _is_key_name(column), column.kind == TEXT
    if (is_named and (is_text or takes_turns or changes == count - 1)) or (is_text and takes_turns):
        return True
    if changes <= count or not (is_text or takes_turns) or not _shares_times(columns, key):
        return False
    if not is_text:
        raise ValueError(
            f"may have one row for each sensor and time, with the sensor in column {key + 1}: "
            "have a header call that column 'sensor', or else 'sample'"
        )
    return True


def _shares_times(columns: Sequence[FileColumn], key: int) -> bool:
    """Tell whether time rises for each value of a column, but not where that changes."""
    channels, others = find_channels(columns)
    clocks = (channel.timing.clock for channel in channels)
    clock = next((clock for clock in clocks if clock and key not in clock.weights), None)
    name = plain_name(columns[key].name or "")
    if not clock or others.get(key) not in (None, WORDS) or names_count(name):
        return False
    codes = np.asarray(columns[key].head)
    times = clock.times([np.asarray(columns[at].head) for at in clock.weights])
    stands = np.diff(times)[codes[1:] != codes[:-1]] <= 0
    rises = np.diff(times[np.argsort(codes, kind="stable")]) > 0
    return bool(stands.mean() > 0.45 and rises.mean() > 0.9)


def _one_sensor(
    read: ReadColumns, column: FileColumn, key: int, positions: list[int]
) -> Iterator[np.ndarray | list[np.ndarray]]:
    first = np.asarray(column.head)[0]
    for block in read([*positions, key]):
        if (np.abs(block[-1] - first) > 0).any():
            raise ValueError(_REFUSAL.format(f"with {column.name!r} changing far down the file"))
        yield block[:-1]


def _pivot(
    columns: Sequence[FileColumn],
    keys: list[int],
    read: ReadColumns,
    wanted: Wanted,
    spell: Spell | None,
) -> Stream:
    """Read a table whole, and stream the rows of each sensor in `keys` as its own channels."""
    kept = [at for at, column in enumerate(columns) if column.kind != TEXT and at not in keys]
    values = read_whole(read([*kept, *keys]), _REFUSAL.format("and is too large to sort"))
    codes, used = _number_sensors(dict(zip(keys, values[len(kept) :], strict=True)))
    _, firsts, counts = np.unique(codes, return_index=True, return_counts=True)
    firsts.sort()
    parts = [_names(columns[key], key, own[firsts].tolist(), spell) for key, own in used.items()]
    sensors, names = codes[firsts], map(" ".join, zip(*parts, strict=True))
    # The file may end in the middle of a turn.
    length = counts.min() if np.ptp(counts) == 1 else None
    table = [columns[at]._replace(path="", row=None) for at in kept]
    signals: list[tuple[FileColumn, np.ndarray]] = []
    for code, name in zip(sensors, names, strict=True):
        rows = np.flatnonzero(codes == code)[:length]
        signals += _signals(name, table, [column[rows] for column in values[: len(kept)]])
    wide, arrays = [column for column, _ in signals], [array for _, array in signals]
    return stream_columns(wide, lambda positions: iter([[arrays[at] for at in positions]]), wanted)


def _number_sensors(keys: Mapping[int, np.ndarray]) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """Number each row's sensor, and return that with the keys that tell more sensors apart."""
    codes, used = np.zeros(len(next(iter(keys.values()))), int), {}
    for key, own in keys.items():
        distinct, inverse = np.unique(own, return_inverse=True)
        finer = np.unique(codes * len(distinct) + inverse, return_inverse=True)[1]
        if finer.max() >= MOST_CHANNELS or np.isnan(distinct).any():
            raise ValueError(_REFUSAL.format("but its sensors cannot be told apart"))
        if finer.max() > codes.max():
            codes, used[key] = finer, own
    return codes, used


def _names(column: FileColumn, key: int, codes: list[float], spell: Spell | None) -> list[str]:
    if column.kind == NUMBER or spell is None:
        return [f"{column.name or 'sensor'} {code:g}" for code in codes]
    return [text.strip(" :=") for text in spell(key, codes)]


def _signals(
    sensor: str, table: Sequence[FileColumn], values: Sequence[np.ndarray]
) -> Iterator[tuple[FileColumn, np.ndarray]]:
    """Yield one sensor's channels, each with what its own times say."""
    pairs = zip(table, values, strict=True)
    channels = find_channels([column._replace(head=array[:HEAD]) for column, array in pairs])[0]
    channels = [channel for channel in channels if channel.side != TIME]
    is_alone = sum(not channel.side for channel in channels) == 1
    for order, channel in enumerate(channels):
        clock, step = channel.timing.clock, -1 if channel.timing.is_backwards else 1
        samples = values[channel.position][::step]
        breaks: Sequence[int] = ()
        if clock:
            times = clock.times([values[at][::step] for at in clock.weights])
            breaks = JumpFinder(clock.unit, clock.is_counter).find(times)
        name = f"{sensor} {channel.column.name or f'ch{order}'}"
        column = channel.column._replace(
            name=sensor if is_alone and not channel.side else name,
            head=samples[:HEAD],
            rate=channel.rate,
            start=channel.start,
            length=len(samples),
            breaks=breaks,
        )
        yield column, samples
