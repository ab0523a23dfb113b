"""MATLAB files up to v7. Those of v7.3 are HDF5 files."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from torchentropy.data.columns.column import FileColumn
from torchentropy.data.columns.rates import Rate, named_rate, settle
from torchentropy.data.datasets import cwru
from torchentropy.data.formats.streams.stream import Stream, Wanted
from torchentropy.data.formats.streams.variables import (
    Trace,
    single_settings,
    single_values,
    stream_traces,
    stream_variables,
)


@contextmanager
def open_mat(path: Path, wanted: Wanted) -> Iterator[Stream]:
    from scipy.io import loadmat

    contents = loadmat(path, simplify_cells=True, appendmat=False)
    yield stream_workspace(path, dict(_flatten("", contents)), wanted)


def stream_workspace(path: Path, variables: dict[str, Any], wanted: Wanted) -> Stream:
    """Choose among MATLAB variables, knowing CWRU's by their names."""
    found = cwru.signal_variables(variables)
    if not found:
        return stream_variables(variables, wanted)
    own = cwru.own_number(path, {number for number, _ in found.values()})
    asked = {str(item) for item in wanted or ()}
    stated = settle(map(named_rate, single_values(variables).values()))
    traces = []
    for name, (number, channel) in found.items():
        if own in (number, None) or name in asked:
            samples = variables[name]
            # With no record of its own, each keeps to a group, and the user has to choose.
            place, short = (name, channel) if number == own else (f"{number}/{name}", name)
            rate, fault = stated or _catalogue_rate(number, samples), getattr(samples, "fault", "")
            traces.append(Trace(FileColumn(short, rate=rate, path=place, fault=fault), samples))
    return stream_traces(traces, wanted)._replace(settings=partial(single_settings, variables))


def _catalogue_rate(number: int, samples: Any) -> Rate | None:
    if not (record := cwru.record_for(number)):
        return None
    if cwru.is_as_published(record, samples):
        return Rate(record.rate, f"CWRU record {record.number}")
    return Rate(record.rate, f"names like those of CWRU record {record.number}", assumed=True)


def _flatten(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = value.ravel().tolist()
    if isinstance(value, dict):
        for name, item in value.items():
            if not name.startswith("__"):
                yield from _flatten(f"{path}/{name}".lstrip("/"), item)
    elif isinstance(value, list) and not all(isinstance(item, str) for item in value):
        for position, item in enumerate(value):
            # Loggers such as dSPACE save a struct array with a Name beside each Data.
            name = item.get("Name") if isinstance(item, dict) else None
            named = isinstance(name, str) and name
            yield from _flatten(f"{path}/{name}" if named else f"{path}[{position}]", item)
    elif not hasattr(value, "tocsr"):
        yield path, value
