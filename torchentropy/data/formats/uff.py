"""Universal File Format, data sets 58 and 58b."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from torchentropy.data.formats.stream import Stream, Wanted, optional
from torchentropy.data.formats.variables import Trace, stream_signals
from torchentropy.data.rates import Rate, rate_from_step, rate_from_times

_GENERAL, _TIME_RESPONSE, _FREQUENCY_AXIS = 0, 1, 18
_DIRECTIONS = {1: "X", 2: "Y", 3: "Z", 4: "RX", 5: "RY", 6: "RZ"}


@contextmanager
def open_uff(path: Path, wanted: Wanted) -> Iterator[Stream]:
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
    names = [_name(function) for function in series]
    signals = []
    for name, function in zip(names, series, strict=True):
        if names.count(name) > 1:
            direction = _DIRECTIONS.get(abs(function["rsp_dir"]), "")
            name = f"{name or ''} {function['rsp_node']}{direction}".strip()
        samples = function["data"][: function["num_pts"]]
        signals.append(Trace((name or "").replace("/", "_"), name, samples, None, _rate(function)))
    yield stream_signals(signals, wanted)


def _is_time_signal(function: dict[str, Any]) -> bool:
    return (
        function["func_type"] in (_GENERAL, _TIME_RESPONSE)
        and function["abscissa_spec_data_type"] != _FREQUENCY_AXIS
        and function["abscissa_axis_units_lab"].lower() != "hz"
        and not np.iscomplexobj(function["data"])
    )


def _name(function: dict[str, Any]) -> str | None:
    names = (function[key].strip() for key in ("rsp_ent_name", "id1"))
    return next((name for name in names if name.upper() not in ("", "NONE")), None)


def _rate(function: dict[str, Any]) -> Rate | None:
    if function["abscissa_spacing"] and function["abscissa_inc"] > 0:
        return Rate(rate_from_step(function["abscissa_inc"]))
    return rate_from_times(function["x"], 1.0)
