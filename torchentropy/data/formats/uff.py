"""Universal File Format, data sets 58 and 58b."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from torchentropy.common.notes import Note
from torchentropy.common.optional import optional
from torchentropy.data.columns.breaks import JumpFinder, is_break
from torchentropy.data.columns.column import FileColumn
from torchentropy.data.columns.rates import (
    Rate,
    is_other_axis,
    rate_from_times,
    seconds_in,
    step_rate,
)
from torchentropy.data.formats.streams.starts import start_in_settings
from torchentropy.data.formats.streams.stream import ReadingNote, Stream, Wanted
from torchentropy.data.formats.streams.variables import Trace, stream_traces

Function = dict[str, Any]

_GENERAL, _TIME_RESPONSE = 0, 1
_UNKNOWN_AXES, _TIME_AXIS, _FREQUENCY_AXIS = (0, 1), 17, 18
_AXIS_NAMES = {19: "rpm", 20: "order"}
_DIRECTIONS = {1: "X", 2: "Y", 3: "Z", 4: "RX", 5: "RY", 6: "RZ"}


@contextmanager
def open_uff(path: Path, wanted: Wanted) -> Iterator[Stream]:
    """Open a UFF file, and stream its time responses."""
    with path.open("rb") as raw:
        raw.seek(max(path.stat().st_size - 256, 0))
        # pyuff passes over an unfinished last data set, which would lose a channel.
        if not raw.read().rstrip(b" \r\n\0\x1a").endswith(b"    -1"):
            raise ValueError("is truncated: its last data set does not end")
    file = optional("pyuff").UFF(str(path))
    functions = [file.read_sets(at) for at, kind in enumerate(file.get_set_types()) if kind == 58]
    if not functions:
        raise ValueError("holds no data set 58, so no time signal")
    series = [function for function in functions if _is_time_signal(function)]
    if not series:
        raise ValueError(
            f"holds a spectrum or other derived function ({functions[0]['id1']}), not a time "
            "signal: export the time response"
        )
    sensors = _by_sensor(series)
    names, traces = [_name(blocks[0]) for blocks in sensors], []
    for name, blocks in zip(names, sensors, strict=True):
        if names.count(name) > 1:
            direction = _DIRECTIONS.get(abs(blocks[0]["rsp_dir"]), "")
            name = f"{name or ''} {blocks[0]['rsp_node']}{direction}".strip()
        traces.append(_trace(name, blocks))
    started = start_in_settings({"time": series[0]["id3"]})
    stream = stream_traces(traces, wanted)._replace(started=started)
    if len(series) < len(functions):
        text = "Left out as no time signals: its spectra or other derived functions"
        note = Note(ReadingNote.DERIVED_FUNCTIONS, text, count=len(functions) - len(series))
        stream = stream._replace(notes=[*stream.notes, note])
    yield stream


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
    keys = ("rsp_node", "rsp_dir", "ordinate_spec_data_type", "abscissa_spec_data_type")
    if _name(earlier) != _name(later) or any(earlier[key] != later[key] for key in keys):
        return False
    is_known = _name(later) or later["rsp_node"]
    return _start(later) > _start(earlier) or bool(is_known and earlier["id3"] != later["id3"])


def _trace(name: str | None, blocks: list[Function]) -> Trace:
    """Join one sensor's blocks into a channel, with their breaks."""
    first, rate, fault = blocks[0], _rate(blocks[0]), ""
    pieces = [block["data"][: block["num_pts"]] for block in blocks]
    breaks: list[int] = []
    before = 0
    for at, (block, piece) in enumerate(zip(blocks, pieces, strict=True)):
        if len(piece) < block["num_pts"] or not len(piece):
            fault = f"is truncated: it states {block['num_pts']} samples and holds {len(piece)}"
        elif not math.isclose((own := _rate(block)).hz, rate.hz, rel_tol=1e-4):
            fault = f"has blocks of {name} at different rates, {rate.hz:g} and {own.hz:g} Hz"
        elif at and rate:
            elapsed = _start(block) - _start(blocks[at - 1])
            # A start is written with six digits.
            if is_break(elapsed, len(pieces[at - 1]), rate.hz, 1e-5 * abs(_start(block))):
                breaks.append(before)
        if not block["abscissa_spacing"]:
            jumps = JumpFinder(_unit(block), is_counter=False).find(block["x"])
            breaks += [before + row for row in jumps]
        before += len(piece)
    column = FileColumn(
        name,
        unit=_label(first["ordinate_axis_units_lab"]),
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
        function["func_type"] in (_GENERAL, _TIME_RESPONSE)
        and function["abscissa_spec_data_type"] != _FREQUENCY_AXIS
        and function["abscissa_axis_units_lab"].lower() != "hz"
        and not np.iscomplexobj(function["data"])
    )


def _other_axis(function: Function) -> str:
    kind = function["abscissa_spec_data_type"]
    label = f"{_label(function['abscissa_axis_lab'])} {function['abscissa_axis_units_lab']}".strip()
    if kind != _TIME_AXIS and kind not in _UNKNOWN_AXES:
        return _AXIS_NAMES.get(kind, f"the quantity of type {kind}")
    return label.removesuffix(" NONE") if is_other_axis(label) else ""


def _label(text: str) -> str:
    return "" if text.strip().upper() == "NONE" else text.strip()


def _name(function: Function) -> str | None:
    return _label(function["rsp_ent_name"]) or _label(function["id1"]) or None


def _axis(function: Function) -> str:
    return f"{function['abscissa_axis_units_lab']} {function['abscissa_axis_lab']}"


def _unit(function: Function) -> float:
    return seconds_in(_axis(function)) or 1.0


def _start(function: Function) -> float:
    return float(function["x"][0]) * _unit(function) if len(function["x"]) else 0.0


def _rate(function: Function) -> Rate:
    if function["abscissa_spacing"]:
        return step_rate(function["abscissa_inc"], _axis(function), "the abscissa increment")
    times = function["x"]
    if (rate := rate_from_times(times, _unit(function), "the abscissa")) or len(times) < 3:
        return rate
    return Rate(1.0, assumed=True, doubt="has uneven steps in time, so no one sampling rate")
