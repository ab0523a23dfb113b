"""MATLAB files up to v7. Those of v7.3 are HDF5 files."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from torchentropy.data.columns.rates import named_rate, settle
from torchentropy.data.datasets.recognition import known_signals, rate_of_known_signal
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
    """Open a MAT file, which is read whole."""
    from scipy.io import loadmat

    contents = loadmat(path, simplify_cells=True, appendmat=False)
    yield stream_workspace(path, dict(_flatten("", contents)), wanted)


def stream_workspace(path: Path, variables: dict[str, Any], wanted: Wanted) -> Stream:
    """Stream the recording among MATLAB variables, which a data set may know by their names."""
    known = known_signals(path, variables, {str(item) for item in wanted or ()})
    if not known:
        return stream_variables(variables, wanted)
    stated = settle(map(named_rate, single_values(variables).values()))
    traces = []
    for name, column in known.items():
        samples = variables[name]
        rate, fault = stated or rate_of_known_signal(name, samples), getattr(samples, "fault", "")
        traces.append(Trace(column._replace(rate=rate, fault=fault), samples))
    return stream_traces(traces, wanted)._replace(settings=partial(single_settings, variables))


def _flatten(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield each variable inside structs and cells, by its path."""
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
