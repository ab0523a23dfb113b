"""Find the recording among a file's named arrays, as MAT, NumPy, HDF5, TDMS and UFF hold them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from torchentropy.data.axes import HEAD, all_oscillate, find_signals
from torchentropy.data.formats.stream import (
    BLOCK,
    MOST_CHANNELS,
    Stream,
    Wanted,
    channel_names,
    choose,
    listing,
)
from torchentropy.data.rates import Rate, named_rate

_NAME_LISTS = {"channels", "channel_names", "channelnames", "ch_names", "names", "columns"}


class Trace(NamedTuple):
    """A vector, or one `row` of a matrix. `array` has a shape and slices, and may be on disk."""

    path: str
    name: str | None
    array: Any
    row: int | None = None
    rate: Rate | None = None

    @property
    def length(self) -> int:
        return max(self.array.shape)

    @property
    def group(self) -> str:
        return self.path.rpartition("/")[0]


def stream_matrix(array: np.ndarray, wanted: Wanted) -> Stream:
    """As `stream_variables` for one unnamed array, but quick, since archives hold thousands."""
    if _is_series(array) and array.ndim <= 2:
        samples = (
            array[None] if array.ndim == 1 else array.T if len(array) >= array.shape[1] else array
        )
        if len(samples) == 1 or all_oscillate(samples):
            names = channel_names([None] * len(samples))
            chosen = choose(names, wanted)
            rows, step = slice(None) if wanted is None else chosen, max(1, BLOCK // len(samples))

            def blocks() -> Iterator[np.ndarray]:
                return (samples[rows, at : at + step] for at in range(0, samples.shape[1], step))

            return Stream(tuple(names[at] for at in chosen), None, blocks)
    return stream_variables({"": array}, wanted)


def stream_variables(variables: Mapping[str, Any], wanted: Wanted) -> Stream:
    """Choose among arrays and metadata, keyed by paths such as "bearing/gs"."""
    arrays = {path: value for path, value in variables.items() if _is_series(value)}
    if not arrays:
        found = [_describe(path, value) for path, value in variables.items()]
        raise ValueError(
            "holds no real vector or (channels, time) matrix"
            + (f", only {listing(found)}" if found else "")
        )
    # Short vectors beside long ones are settings, such as sensitivities.
    shortest = min(MOST_CHANNELS, max(max(array.shape) for array in arrays.values()) // 16)
    metadata = {path: value for path, value in variables.items() if path not in arrays}
    signals = []
    for path, array in arrays.items():
        if max(array.shape) > shortest:
            rate = _rate_near(path, metadata) if metadata else None
            signals += _split(path, array, metadata, rate)
    return stream_signals(signals, wanted)


def stream_signals(signals: Sequence[Trace], wanted: Wanted) -> Stream:
    """Drop the time columns, then take the wanted signals, or all if they are one recording."""
    if len(signals) > 1:
        signals = _without_axes(signals)
    names = _names(signals)
    positions = choose(names, wanted, [signal.path for signal in signals])
    chosen = [signals[position] for position in positions]
    rates = [signal.rate for signal in chosen if signal.rate]
    aligned = len({signal.length for signal in chosen}) == 1 and len({r.hz for r in rates}) < 2
    owners = {(signal.group if signal.row is None else (signal.path,)) for signal in chosen}
    if not aligned or (wanted is None and len(owners) > 1):
        found = listing([_offer(names[position], signals[position]) for position in positions])
        raise ValueError(
            f"holds signals that {'may not be' if aligned else 'are not'} one recording: "
            f"{found}; choose with --channels"
        )
    channels = tuple(names[position] for position in positions)
    return Stream(channels, rates[0] if rates else None, lambda: _blocks(chosen))


def _is_series(value: Any) -> bool:
    shape = getattr(value, "shape", None)
    if not shape or value.dtype.kind not in "fiu" or 0 in shape:
        return False
    return 1 <= len(shape) - shape.count(1) <= 2


def _describe(path: str, value: Any) -> str:
    return f"{path} {value.dtype}{list(value.shape)}".strip() if hasattr(value, "shape") else path


def _offer(name: str, signal: Trace) -> str:
    rate = f" at {signal.rate.hz:g} Hz" if signal.rate else ""
    return f"{name} ({signal.length} samples{rate})"


def _split(path: str, array: Any, metadata: Mapping[str, Any], rate: Rate | None) -> list[Trace]:
    width = math.prod(array.shape) // max(array.shape) if len(array.shape) > 1 else 1
    if width == 1:
        return [Trace(path, path.rpartition("/")[2] or None, array, None, rate)]
    names: Sequence[str | None] = [None] * width
    for key, value in metadata.items():
        if key.rpartition("/")[2].lower() in _NAME_LISTS and np.size(value) == width:
            names = [name.strip() for name in np.ravel(value).astype(str).tolist()]
    return [Trace(path, name, array, row, rate) for row, name in enumerate(names)]


def _rate_near(path: str, metadata: Mapping[str, Any]) -> Rate | None:
    """The rate stated on the array, else by the nearest group, else the only one in the file."""
    scopes: dict[str, dict[str, Any]] = {}
    for key, value in metadata.items():
        if np.size(value) == 1:
            scope, _, name = key.rpartition("/")
            scopes.setdefault(scope, {})[name] = np.asarray(value).item()
    parts = path.split("/")
    for depth in range(len(parts), -1, -1):
        if rate := named_rate(scopes.get("/".join(parts[:depth]), {})):
            return rate
    rates = {rate for values in scopes.values() if (rate := named_rate(values))}
    return Rate(rates.pop().hz, assumed=True) if len(rates) == 1 else None


def _without_axes(signals: Sequence[Trace]) -> list[Trace]:
    tables: dict[tuple[str, int], list[Trace]] = {}
    for signal in signals:
        tables.setdefault((signal.group, signal.length), []).append(signal)
    kept, clocks = [], {}
    for (_, length), table in tables.items():
        positions, rate = find_signals([signal.name for signal in table], _read(table, 0, HEAD))
        kept += [(table[position], rate) for position in positions]
        if rate and not positions:
            clocks[length] = rate
    return [s._replace(rate=s.rate or rate or clocks.get(s.length)) for s, rate in kept]


def _names(signals: Sequence[Trace]) -> list[str]:
    """Short names where they tell the signals apart, whole paths where they do not."""
    names = [signal.name for signal in signals]
    if len({signal.path for signal in signals}) == 1:
        return channel_names(names)
    return channel_names(
        [
            signal.name
            if signal.name and names.count(signal.name) == 1
            else signal.path + ("" if signal.row is None else f"[{signal.row}]")
            for signal in signals
        ]
    )


def _read(signals: Sequence[Trace], start: int, stop: int) -> list[np.ndarray]:
    """A stretch of each signal. A matrix is read once, however many of its rows are used."""
    pieces = {}
    for signal in signals:
        if id(signal.array) not in pieces:
            shape = signal.array.shape
            # Time is the longest axis; of a square matrix's, the first.
            axis = shape.index(max(shape))
            span = slice(start, min(stop, shape[axis]))
            piece = np.asarray(signal.array[(slice(None),) * axis + (span,) if axis else span])
            pieces[id(signal.array)] = piece.swapaxes(0, axis).reshape(piece.shape[axis], -1).T
    return [pieces[id(signal.array)][signal.row or 0] for signal in signals]


def _blocks(signals: Sequence[Trace]) -> Iterator[np.ndarray]:
    length = signals[0].length
    sizes = {id(signal.array): math.prod(signal.array.shape) for signal in signals}
    step = max(BLOCK * length // sum(sizes.values()), 1)
    for start in range(0, length, step):
        rows = _read(signals, start, start + step)
        yield rows[0][None] if len(rows) == 1 else np.array(rows)
