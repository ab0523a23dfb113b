"""Find the recording among a file's named arrays, as MAT, NumPy, HDF5, TDMS and UFF hold them."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from torchentropy.common.wording import MANY, listing
from torchentropy.data.columns.axes import HEAD
from torchentropy.data.columns.column import STAMP, TEXT, FileColumn
from torchentropy.data.columns.names import names_rate_or_step
from torchentropy.data.columns.rates import Rate, axis_unit, is_other_axis, named_rate
from torchentropy.data.formats.streams.joining import stream_columns
from torchentropy.data.formats.streams.long_table import Spell, stream_table
from torchentropy.data.formats.streams.losses import Unread, with_losses
from torchentropy.data.formats.streams.starts import start_in_settings
from torchentropy.data.formats.streams.stream import BLOCK, MOST_CHANNELS, Stream, Wanted, is_series
from torchentropy.data.spelling import letters

_NAME_LISTS = {"channels", "channelnames", "chnames", "names", "columns"}
_UNIT_KEYS = {"unit", "units", "unitstring", "yunit", "yunits", "channelunits"}
_START_KEYS = {"t0", "starttime", "xstartvalue"}
# A struct beside the samples that describes their x axis, as Simcenter Testlab exports.
_X_VALUES = re.compile(r"(^|/)x_values/(?:.*/)?(\w+)$")


class Trace(NamedTuple):
    """A column, and the vector or matrix that holds it, which has a shape and may be on disk."""

    column: FileColumn
    array: Any


class Seconds:
    """A vector of NumPy times, read on demand as seconds after the first."""

    def __init__(self, times: Any) -> None:
        self._times, self.shape = times, (len(times),)
        self._first = times[0:1][0]

    def __getitem__(self, span: slice) -> np.ndarray:
        return (self._times[span] - self._first) / np.timedelta64(1, "s")


def stream_variables(variables: Mapping[str, Any], wanted: Wanted) -> Stream:
    """Stream the recording among arrays and metadata, keyed by paths such as "bearing/gs"."""
    arrays = {path: value for path, value in variables.items() if is_series(value)}
    if not arrays:
        found = [_describe(path, value) for path, value in variables.items()]
        others = f", only {listing(found, MANY)}" if found else ""
        raise ValueError(f"holds no real vector or (channels, time) matrix{others}")
    metadata = {path: value for path, value in variables.items() if path not in arrays}
    traces = _numeric_traces(arrays, metadata)
    first_dates, texts = [], {}
    for column, values in _columns_beside(traces, metadata):
        if values.dtype.kind in "Mm":
            traces.append(Trace(column._replace(kind=STAMP), Seconds(values)))
        elif values.dtype.kind in "US":
            texts[len(traces)], codes = np.unique(values, return_inverse=True)
            traces.append(Trace(column._replace(kind=TEXT), codes))
        if values.dtype.kind == "M":
            first_dates.append(str(values[0]))
    stream = stream_traces(traces, wanted, partial(_spell, texts))
    if wanted is None:
        stream = with_losses(
            stream, unread_variables(variables, {column.path for column, _ in traces})
        )
    started = start_in_settings(metadata) or next(iter(first_dates), stream.started)
    return stream._replace(settings=partial(single_settings, metadata), started=started)


def unread_variables(variables: Mapping[str, Any], used: Collection[str]) -> dict[str, str]:
    """Say what each variable is that was not used, unless it is small enough to be a setting."""
    return {
        path: _kind(value)
        for path, value in variables.items()
        if path not in used and (isinstance(value, Unread) or _size(value) > MOST_CHANNELS)
    }


def _numeric_traces(arrays: Mapping[str, Any], metadata: Mapping[str, Any]) -> list[Trace]:
    # Short vectors beside long ones are settings, such as sensitivities.
    shortest = min(MOST_CHANNELS, max(max(array.shape) for array in arrays.values()) // 16)
    settings = {path: array for path, array in arrays.items() if _size(array) <= shortest}
    scopes, stated = single_values(metadata), {**metadata, **settings}
    traces = []
    for path, array in arrays.items():
        if max(array.shape) > shortest:
            traces += _split(path, array, stated, scopes)
    return traces


def _columns_beside(
    traces: Sequence[Trace], metadata: Mapping[str, Any]
) -> list[tuple[FileColumn, np.ndarray]]:
    """Return the vectors of times or texts that have a value for each sample of their group."""
    lengths = {(trace.column.group, (trace.column.length,)) for trace in traces}
    found = []
    for path, value in metadata.items():
        group, _, name = path.rpartition("/")
        if isinstance(value, np.ndarray) and (group, value.shape) in lengths and len(value) > 16:
            found.append((FileColumn(name, path=path, length=len(value)), value))
    return found


def stream_traces(traces: Sequence[Trace], wanted: Wanted, spell: Spell | None = None) -> Stream:
    """Stream the wanted traces, or all the vibration if it is one recording."""
    columns = [column._replace(length=max(array.shape)) for column, array in traces]
    seen = [at for at, column in enumerate(columns) if not (column.fault or column.other_axis)]
    if len(traces) > 1:
        for at, head in zip(seen, _read([traces[at] for at in seen], 0, HEAD), strict=True):
            columns[at] = columns[at]._replace(head=head)

    def read(positions: list[int]) -> Iterator[list[np.ndarray]]:
        return _blocks([traces[at] for at in positions])

    if len({(column.group, column.length) for column in columns}) > 1 or len(seen) < len(traces):
        return stream_columns(columns, read, wanted)
    return stream_table(columns, read, wanted, spell)


def _spell(texts: Mapping[int, np.ndarray], position: int, codes: list[float]) -> list[str]:
    return texts[position][np.array(codes, int)].astype(str).tolist()


def _describe(path: str, value: Any) -> str:
    return f"{path} ({_kind(value)})".strip()


def _kind(value: Any) -> str:
    if isinstance(value, Unread):
        return value.what
    return f"{value.dtype}{list(value.shape)}" if hasattr(value, "shape") else type(value).__name__


def _size(value: Any) -> int:
    if isinstance(value, Unread):
        return 0
    return math.prod(value.shape) if hasattr(value, "shape") else np.size(value)


def single_values(metadata: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Return the single values of each group, struct or array, by their names."""
    scopes: dict[str, dict[str, Any]] = {}
    for key, value in metadata.items():
        if _size(value) == 1:
            key = _X_VALUES.sub(r"\1x_\2", key).replace("x_label", "x_unit")
            scope, _, name = key.rpartition("/")
            scopes.setdefault(scope, {})[name] = np.asarray(value).item()
    return scopes


def single_settings(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Return the single values by their paths."""
    return {key: np.asarray(value).item() for key, value in metadata.items() if _size(value) == 1}


def _split(
    path: str, array: Any, metadata: Mapping[str, Any], scopes: Mapping[str, Mapping[str, Any]]
) -> list[Trace]:
    """Make a trace of a vector, or of each row of a matrix, with what is stated near it."""
    parts, length = path.split("/"), max(array.shape)
    near = [scopes.get("/".join(parts[:depth]), {}) for depth in range(len(parts), -1, -1)]
    axis = next(filter(None, map(axis_unit, near)), "")
    if len(near) > 1:
        near[0] = {**_named_after(parts[-1], near[1]), **near[0]}
    # The values beside a struct's "Data" are its own.
    own = {**near[1], **near[0]} if parts[-1].lower() in ("data", "values") else near[0]
    column = FileColumn(
        parts[-1] or None,
        unit=_first(own, _UNIT_KEYS, str) or "",
        rate=_rate(near, scopes),
        start=_seconds(_first(own, _START_KEYS, int | float | str)),
        path=path,
        length=length,
        time_unit=axis,
        other_axis=axis if is_other_axis(axis) else "",
        fault=getattr(array, "fault", ""),
    )
    width = math.prod(array.shape) // length
    if width == 1:
        return [Trace(column, array)]
    names, units = (_listed(metadata, keys, width) for keys in (_NAME_LISTS, _UNIT_KEYS))
    rates = _listed_rates(metadata, column.group, width) or [column.rate] * width
    return [
        Trace(
            column._replace(name=name or None, unit=unit or column.unit, row=row, rate=rate), array
        )
        for row, (name, unit, rate) in enumerate(zip(names, units, rates, strict=True))
    ]


def _named_after(name: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return values such as `acc_fs` or `dt_acc`, by the rest of their names."""
    rests = {key.removeprefix(f"{name}_").removesuffix(f"_{name}"): key for key in values}
    return {rest: values[key] for rest, key in rests.items() if rest != key}


def _seconds(start: float | str | None) -> float | None:
    if not isinstance(start, str):
        return start
    try:
        time = datetime.fromisoformat(start)
    except ValueError:
        return None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def _listed_rates(metadata: Mapping[str, Any], group: str, width: int) -> list[Rate | None]:
    """Return a rate for each row of a matrix, from a vector such as `fs` beside it."""
    for key, value in metadata.items():
        scope, _, name = key.rpartition("/")
        if scope == group and names_rate_or_step(name) and _size(value) == width:
            return [named_rate({name: number}) for number in np.ravel(value).tolist()]
    return []


def _first(values: Mapping[str, Any], keys: set[str], kind: Any) -> Any:
    found = (value for name, value in values.items() if letters(name) in keys)
    return next((value for value in found if isinstance(value, kind)), None)


def _listed(metadata: Mapping[str, Any], keys: set[str], width: int) -> list[str]:
    texts = [""] * width
    for key, value in metadata.items():
        if (
            letters(key.rpartition("/")[2]) in keys
            and _size(value) == width
            and not is_series(value)
        ):
            texts = [text.strip() for text in np.ravel(value).astype(str).tolist()]
    return texts


def _rate(
    near: Sequence[Mapping[str, Any]], scopes: Mapping[str, Mapping[str, Any]]
) -> Rate | None:
    """Return the rate stated on the array, else by the nearest group, else the file's only one."""
    for values in near:
        if values and (rate := named_rate(values)) is not None:
            return rate
    rates = {rate.hz: rate for values in scopes.values() if (rate := named_rate(values))}
    return rates.popitem()[1]._replace(assumed=True) if len(rates) == 1 else None


def _read(traces: Sequence[Trace], start: int, stop: int) -> list[np.ndarray]:
    """Read a stretch of each column. A matrix is read once, however many of its rows are used."""
    pieces = {}
    for _, array in traces:
        if id(array) not in pieces:
            # Time is the longest axis; of a square matrix's, the first.
            axis = array.shape.index(max(array.shape))
            span = slice(start, min(stop, array.shape[axis]))
            piece = np.asarray(array[(slice(None),) * axis + (span,) if axis else span])
            pieces[id(array)] = piece.swapaxes(0, axis).reshape(piece.shape[axis], -1).T
    return [pieces[id(array)][column.row or 0] for column, array in traces]


def _blocks(traces: Sequence[Trace]) -> Iterator[list[np.ndarray]]:
    length = max(traces[0].array.shape)
    sizes = {id(array): math.prod(array.shape) for _, array in traces}
    step = max(BLOCK * length // sum(sizes.values()), 1)
    return (_read(traces, start, start + step) for start in range(0, length, step))
