"""National Instruments TDMS files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from torchentropy.data.formats.stream import BLOCK, Stream, Wanted, optional
from torchentropy.data.formats.variables import Trace, stream_signals
from torchentropy.data.rates import Rate, named_rate, rate_from_times

_LARGE_CHUNK = 1 << 26
_INTERLEAVED, _BIG_ENDIAN = 1 << 5, 1 << 6


class _Extent(NamedTuple):
    """Where a chunk's samples of one channel lie in the file."""

    offset: int
    stride: int
    length: int
    dtype: np.dtype


class _Channel:
    """A channel's first `length` samples, read on demand."""

    def __init__(self, path: Path, file: Any, channel: Any, length: int) -> None:
        self._path, self._channel, self.shape = path, channel, (length,)
        self._extents = _extents(file, channel) if path.stat().st_size > _LARGE_CHUNK else []

    def __getitem__(self, span: slice) -> np.ndarray:
        if not self._extents:
            return self._channel.read_data(span.start, span.stop - span.start)
        mapped, pieces, first = np.memmap(self._path, mode="r"), [], 0
        for offset, stride, length, dtype in self._extents:
            if first < span.stop and span.start < first + length:
                chunk = np.ndarray(length, dtype, mapped, offset, (stride,))
                pieces.append(chunk[max(span.start - first, 0) : span.stop - first])
            first += length
        return np.concatenate(pieces)


def _extents(file: Any, channel: Any) -> list[_Extent]:
    """An unscaled channel's chunks, if some are large: npTDMS only reads whole chunks."""
    if channel._scaling is not None or channel.scaler_data_types:
        return []
    segments = [segment for segment in file._reader._segments if segment.num_chunks]
    sizes = [(s.next_segment_pos - s.data_position) // s.num_chunks for s in segments]
    if max(sizes) < _LARGE_CHUNK:
        return []
    extents = []
    for segment in segments:
        objects = [item for item in segment.ordered_objects if item.has_data]
        paths = [item.path for item in objects]
        if channel.path not in paths:
            continue
        position = paths.index(channel.path)
        dtype = channel.dtype.newbyteorder(">" if segment.toc_mask & _BIG_ENDIAN else "<")
        interleaved = segment.toc_mask & _INTERLEAVED
        for chunk in range(segment.num_chunks):
            cut = segment.final_chunk_lengths_override if chunk == segment.num_chunks - 1 else None
            counts = [o.number_values if cut is None else cut.get(o.path, 0) for o in objects]
            widths = [
                o.data_type.size if interleaved else o.data_size * count // max(o.number_values, 1)
                for o, count in zip(objects, counts, strict=True)
            ]
            start = segment.data_position + chunk * sum(item.data_size for item in objects)
            stride = sum(widths) if interleaved else dtype.itemsize
            extents.append(
                _Extent(int(start + sum(widths[:position])), stride, counts[position], dtype)
            )
    return extents


@contextmanager
def open_tdms(path: Path, wanted: Wanted) -> Iterator[Stream]:
    with optional("nptdms").TdmsFile.open(path) as file:
        signals = []
        for place, status in (file.file_status.channel_statuses or {}).items():
            group, name = place[2:-1].replace("''", "'").split("'/'")
            if status.expected_length and not len(file[group][name]):
                raise ValueError(f"is truncated before the first sample of {name}")
        for group in file.groups():
            filled = [channel for channel in group.channels() if len(channel) > 1]
            shared = named_rate(group.properties) or named_rate(file.properties) or _clock(filled)
            channels = [channel for channel in filled if channel.dtype.kind in "fiu"]
            rates = [_rate(channel) or shared for channel in channels]
            for channel, rate in zip(channels, rates, strict=True):
                length = len(channel)
                if file.file_status.incomplete_final_segment:
                    # Writing stopped midway, so some channels got further than others.
                    length = min(len(c) for c, r in zip(channels, rates, strict=True) if r == rate)
                place = f"{group.name}/{channel.name.replace('/', '_')}"
                signals.append(
                    Trace(place, channel.name, _Channel(path, file, channel, length), None, rate)
                )
        yield stream_signals(signals, wanted)


def _rate(channel: Any) -> Rate | None:
    properties = dict(channel.properties)
    if str(properties.get("wf_xunit_string")).lower() == "hz":
        raise ValueError(f"{channel.name} is a spectrum, not a time signal")
    # LabVIEW writes an increment of 1 for an array that has no timing.
    if properties.get("wf_increment") == 1:
        del properties["wf_increment"]
    return named_rate(properties)


def _clock(channels: list[Any]) -> Rate | None:
    for channel in channels:
        if channel.dtype.kind == "M":
            stamps = channel.read_data(0, BLOCK)
            return rate_from_times((stamps - stamps[0]) / np.timedelta64(1, "s"), 1.0)
    return None
