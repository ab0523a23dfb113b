"""Universal File Format, data sets 58 and 58b."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from torchentropy.common.notes import Note
from torchentropy.data.columns.breaks import JumpFinder, is_break
from torchentropy.data.columns.column import FileColumn
from torchentropy.data.columns.rates import (
    Rate,
    is_other_axis,
    rate_from_times,
    seconds_in,
    step_rate,
)
from torchentropy.data.formats.streams.losses import unread_end, with_losses
from torchentropy.data.formats.streams.starts import start_in_settings
from torchentropy.data.formats.streams.stream import ReadingNote, Stream, Wanted
from torchentropy.data.formats.streams.variables import Trace, stream_traces
from torchentropy.data.formats.uff_sets import Function, read_functions

_GENERAL, _TIME_RESPONSE = 0, 1
_UNKNOWN_AXES, _TIME_AXIS, _FREQUENCY_AXIS = (0, 1), 17, 18
_AXIS_NAMES = {19: "rpm", 20: "order"}
_DIRECTIONS = {1: "X", 2: "Y", 3: "Z", 4: "RX", 5: "RY", 6: "RZ"}


@contextmanager
def open_uff(path: Path, wanted: Wanted) -> Iterator[Stream]:
    """Open a UFF file, and stream its time responses."""
    content = path.read_bytes()
    functions, end = read_functions(content)
    if not functions:
        raise ValueError("holds no data set 58, so no time signal")
    series = [function for function in functions if _is_time_signal(function)]
    if not series:
        raise ValueError(
            f"holds a spectrum or other derived function ({functions[0].title}), not a time "
            "signal: export the time response"
        )
    sensors = _by_sensor(series)
    names, traces = [_name(blocks[0]) for blocks in sensors], []
    losses = unread_end(io.BytesIO(content), end)
    for name, blocks in zip(names, sensors, strict=True):
        if names.count(name) > 1:
            direction = _DIRECTIONS.get(abs(blocks[0].direction), "")
            name = f"{name or ''} {blocks[0].node}{direction}".strip()
        traces.append(_trace(name, blocks))
        # Zeros may fill the last line.
        if extra := sum(np.count_nonzero(_values(block)[block.stated :]) for block in blocks):
            losses[f"the end of {name or 'a function'}"] = f"{extra:,} values more than it states"
    started = start_in_settings({"time": series[0].date})
    stream = stream_traces(traces, wanted)._replace(started=started)
    if len(series) < len(functions):
        text = "Left out as no time signals: its spectra or other derived functions"
        note = Note(ReadingNote.DERIVED_FUNCTIONS, text, count=len(functions) - len(series))
        stream = stream._replace(notes=[*stream.notes, note])
    yield with_losses(stream, losses)


def _by_sensor(functions: list[Function]) -> list[list[Function]]:
    """Group the functions of one point that were taken at different times, as its blocks."""
    sensors: list[list[Function]] = []
    for function in functions:
        earlier = (blocks for blocks in sensors if _continues(blocks[-1], function))
        if blocks := next(earlier, None):
            blocks.append(function)
        else:
            sensors.append([function])
    return sensors


def _continues(earlier: Function, later: Function) -> bool:
    if _point(earlier) != _point(later):
        return False
    is_known = _name(later) or later.node
    return _start(later) > _start(earlier) or bool(is_known and earlier.date != later.date)


def _point(function: Function) -> tuple[object, ...]:
    kinds = function.ordinate.kind, function.abscissa.kind
    return _name(function), function.node, function.direction, kinds


def _values(function: Function) -> np.ndarray:
    assert function.values is not None
    return function.values


def _trace(name: str | None, blocks: list[Function]) -> Trace:
    """Join one sensor's blocks into a channel, with their breaks."""
    first, rate, fault = blocks[0], _rate(blocks[0]), ""
    pieces = [_values(block)[: block.stated] for block in blocks]
    breaks: list[int] = []
    before = 0
    for at, (block, piece) in enumerate(zip(blocks, pieces, strict=True)):
        if len(piece) < block.stated or not len(piece):
            fault = f"is truncated: it states {block.stated} samples and holds {len(piece)}"
        elif not math.isclose((own := _rate(block)).hz, rate.hz, rel_tol=1e-4):
            fault = f"has blocks of {name} at different rates, {rate.hz:g} and {own.hz:g} Hz"
        elif at and rate:
            elapsed = _start(block) - _start(blocks[at - 1])
            # A start is written with six digits.
            if is_break(elapsed, len(pieces[at - 1]), rate.hz, 1e-5 * abs(_start(block))):
                breaks.append(before)
        if block.times is not None:
            jumps = JumpFinder(_unit(block), is_counter=False).find(block.times)
            breaks += [before + row for row in jumps]
        before += len(piece)
    column = FileColumn(
        name,
        unit=_label(first.ordinate.unit),
        rate=rate,
        start=_start(first),
        path=(name or "").replace("/", "_"),
        breaks=breaks,
        other_axis=_other_axis(first),
        fault=fault,
    )
    return Trace(column, np.concatenate(pieces))


def _is_time_signal(function: Function) -> bool:
    return (
        function.kind in (_GENERAL, _TIME_RESPONSE)
        and function.abscissa.kind != _FREQUENCY_AXIS
        and function.abscissa.unit.lower() != "hz"
        and function.values is not None
    )


def _other_axis(function: Function) -> str:
    kind = function.abscissa.kind
    label = f"{_label(function.abscissa.label)} {function.abscissa.unit}".strip()
    if kind != _TIME_AXIS and kind not in _UNKNOWN_AXES:
        return _AXIS_NAMES.get(kind, f"the quantity of type {kind}")
    return label.removesuffix(" NONE") if is_other_axis(label) else ""


def _label(text: str) -> str:
    return "" if text.strip().upper() == "NONE" else text.strip()


def _name(function: Function) -> str | None:
    return _label(function.entity) or _label(function.title) or None


def _axis(function: Function) -> str:
    return f"{function.abscissa.unit} {function.abscissa.label}"


def _unit(function: Function) -> float:
    return seconds_in(_axis(function)) or 1.0


def _start(function: Function) -> float:
    return function.start * _unit(function)


def _rate(function: Function) -> Rate:
    if (times := function.times) is None:
        return step_rate(function.step, _axis(function), "the abscissa increment")
    if (rate := rate_from_times(times, _unit(function), "the abscissa")) or len(times) < 3:
        return rate
    return Rate(1.0, assumed=True, doubt="has uneven steps in time, so no one sampling rate")
