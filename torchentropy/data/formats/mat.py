"""MATLAB files up to v7. Those of v7.3 are HDF5 files."""

import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from torchentropy.data.columns.rates import named_rate, settle
from torchentropy.data.datasets.recognition import known_signals, rate_of_known_signal
from torchentropy.data.formats.streams.losses import Unread, with_losses
from torchentropy.data.formats.streams.stream import Stream, Wanted
from torchentropy.data.formats.streams.variables import (
    Trace,
    single_settings,
    single_values,
    stream_traces,
    stream_variables,
    unread_variables,
)


@contextmanager
def open_mat(path: Path, wanted: Wanted) -> Iterator[Stream]:
    """Open a MAT file, which is read whole."""
    from scipy.io import loadmat

    # SciPy warns of what it loses, which is stated as a note here.
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        contents = loadmat(path, simplify_cells=True, appendmat=False)
    if any("byte ordering" in str(warning.message) for warning in warned):
        raise ValueError("holds numbers in a format other than IEEE 754: save it again")
    is_version_4 = "__header__" not in contents
    losses = _replaced_variables(path, is_version_4) if warned or is_version_4 else {}
    yield with_losses(stream_workspace(path, dict(_flatten("", contents)), wanted), losses)


def _replaced_variables(path: Path, is_version_4: bool) -> dict[str, str]:
    """List the variables that a later one of the same name replaces, as it does in MATLAB."""
    from scipy.io.matlab import varmats_from_mat, whosmat

    with path.open("rb") as file:
        listed = whosmat(file) if is_version_4 else varmats_from_mat(file)
    counts = Counter(name for name, *_ in listed)
    return {
        f"an earlier {name}": f"saved {count} times, and the last is read"
        for name, count in counts.items()
        if count > 1
    }


def element_path(path: str, position: int, name: object) -> str:
    """Return the path of an element of a struct array or cell, given its field `Name`, if any."""
    # Loggers such as dSPACE save a struct array with a Name beside each Data.
    return f"{path}/{name}" if isinstance(name, str) and name else f"{path}[{position}]"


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
    stream = stream_traces(traces, wanted)._replace(settings=partial(single_settings, variables))
    every = known_signals(path, variables, asked=variables)
    stream = stream._replace(
        left_out=[
            *stream.left_out,
            *((name, "another record") for name in every if name not in known),
        ]
    )
    return with_losses(stream, unread_variables(variables, every) if wanted is None else {})


def _flatten(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield each variable inside structs and cells, by its path."""
    from scipy.io.matlab import MatlabFunction, MatlabOpaque

    if isinstance(value, MatlabOpaque | MatlabFunction):
        value = Unread("a MATLAB object, such as a timetable: save its arrays")
    elif hasattr(value, "tocsr"):
        value = Unread("a sparse matrix")
    elif isinstance(value, str) and value.startswith("Read error: "):  # SciPy's stand-in.
        value = Unread("damaged")
    elif isinstance(value, np.ndarray) and value.dtype == object:
        value = value.ravel().tolist()
    if isinstance(value, dict):
        for name, item in value.items():
            if not name.startswith("__"):
                yield from _flatten(f"{path}/{name}".lstrip("/"), item)
    elif isinstance(value, list) and not all(isinstance(item, str) for item in value):
        for position, item in enumerate(value):
            name = item.get("Name") if isinstance(item, dict) else None
            yield from _flatten(element_path(path, position, name), item)
    else:
        yield path, value
