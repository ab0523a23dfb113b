"""National Instruments TDMS files."""

import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from torchentropy.common.optional import optional
from torchentropy.data.columns.breaks import is_break
from torchentropy.data.columns.column import STAMP, FileColumn
from torchentropy.data.columns.rates import Rate, is_other_axis, named_rate, seconds_in, step_rate
from torchentropy.data.formats.streams.losses import unread_end, with_losses
from torchentropy.data.formats.streams.starts import start_in_settings
from torchentropy.data.formats.streams.stream import CUT_SHORT, MOST_CHANNELS, Stream, Wanted
from torchentropy.data.formats.streams.variables import Seconds, Trace, stream_traces
from torchentropy.data.formats.tdms_segments import Segment, read_segments

_LARGE_CHUNK = 1 << 26
_UNIX_EPOCH = 2_082_844_800


class _Extent(NamedTuple):
    """Where a chunk's samples of one channel lie in the file."""

    offset: int
    stride: int
    length: int
    dtype: np.dtype


class _Samples:
    """A channel's first `length` samples, read on demand: through `extents`, if there are any."""

    def __init__(self, path: Path, channel: Any, length: int, extents: list[_Extent]) -> None:
        self._path, self._channel, self._extents, self.shape = path, channel, extents, (length,)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, span: slice) -> np.ndarray:
        if not self._extents:
            return self._channel.read_data(span.start, span.stop - span.start)
        mapped, pieces, first = np.memmap(self._path, mode="r"), [], 0
        for offset, stride, length, dtype in self._extents:
            start, stop = max(span.start - first, 0), min(span.stop - first, length)
            if start < stop:
                place = offset + start * stride
                pieces.append(np.ndarray(stop - start, dtype, mapped, place, (stride,)))
            first += length
        return np.concatenate(pieces)


@contextmanager
def open_tdms(path: Path, wanted: Wanted) -> Iterator[Stream]:
    """Open a TDMS file, whose channels are read on demand."""
    with path.open("rb") as raw:
        try:
            # Given a path, npTDMS would trust an index file beside it, which may be out of date.
            file, segments = optional("nptdms").TdmsFile.open(raw), list(read_segments(raw))
        except (struct.error, KeyError) as error:
            raise ValueError("is damaged: a segment's metadata cannot be read") from error
        for place, status in (file.file_status.channel_statuses or {}).items():
            group, name = place[2:-1].replace("''", "'").split("'/'")
            if status.expected_length and not len(file[group][name]):
                raise ValueError(f"is truncated before the first sample of {name}")
        # A file that ends within a segment's metadata looks whole to npTDMS.
        rest = unread_end(raw, segments[-1].end if segments else 0)
        is_cut = file.file_status.incomplete_final_segment or bool(rest)
        traces = [
            trace
            for group in file.groups()
            for trace in _traces(path, file, group, segments, is_cut)
        ]
        stream = stream_traces(traces, wanted)
        # Starts are in seconds since 1904, in UTC.
        starts = [trace.column.start - _UNIX_EPOCH for trace in traces if trace.column.start]
        started = start_in_settings({"t0": min(starts, default=0), **file.properties})
        stream = stream._replace(started=started or stream.started)
        if is_cut:
            stream = stream._replace(notes=[*stream.notes, CUT_SHORT])
        yield with_losses(stream, _unread_channels(file) if wanted is None else {})


def _is_series(channel: Any) -> bool:
    return len(channel) > 1 and channel.dtype.kind in "fiuM"


def _unread_channels(file: Any) -> dict[str, str]:
    return {
        f"{group.name}/{channel.name}": f"{len(channel):,} values of type {channel.dtype}"
        for group in file.groups()
        for channel in group.channels()
        if len(channel) > MOST_CHANNELS and not _is_series(channel)
    }


def _common_lengths(
    channels: Sequence[Any], rates: Sequence[Rate | None], segments: Sequence[Segment]
) -> list[int]:
    """Cut the channels that are written in step to the one that got least far in the last write."""
    writes = [
        [
            segment.shares[path].samples
            for segment in segments
            if segment.size and path in segment.shares
        ]
        for path in (channel.path for channel in channels)
    ]
    paces = [(rate, own[:1]) for rate, own in zip(rates, writes, strict=True)]
    lengths = [len(channel) for channel in channels]
    return [
        min(
            other
            for other, other_pace in zip(lengths, paces, strict=True)
            if other_pace == pace and length - other <= max(own, default=0)
        )
        for length, pace, own in zip(lengths, paces, writes, strict=True)
    ]


def _traces(
    path: Path, file: Any, group: Any, segments: Sequence[Segment], is_cut: bool
) -> Iterator[Trace]:
    channels = list(filter(_is_series, group.channels()))
    shared = named_rate(group.properties) or named_rate(file.properties)
    rates = [_rate(channel.properties) or shared for channel in channels]
    lengths = _common_lengths(channels, rates, segments) if is_cut else list(map(len, channels))
    for channel, rate, length in zip(channels, rates, lengths, strict=True):
        place = f"{group.name}/{channel.name.replace('/', '_')}"
        if channel.dtype.kind == "M":
            times = Seconds(_Samples(path, channel, length, []))
            yield Trace(FileColumn(channel.name, kind=STAMP, path=place), times)
            continue
        properties = [*file.properties, *group.properties, *channel.properties]
        is_scaled = any(
            name.startswith(("NI_Scale[", "NI_Number_Of_Scales")) for name in properties
        )
        extents = [] if is_scaled else _extents(segments, channel, is_cut)
        axis = _axis(channel.properties)
        column = FileColumn(
            channel.name,
            unit=str(channel.properties.get("unit_string", "")),
            rate=rate,
            path=place,
            other_axis=axis if is_other_axis(axis) else "",
        )
        column = _timed(column, segments, channel.path, seconds_in(axis) or 1)
        yield Trace(column, _Samples(path, channel, length, extents))


def _axis(properties: Mapping[str, Any]) -> str:
    return f"{properties.get('wf_xunit_string', '')} {properties.get('wf_xname', '')}".strip()


def _rate(properties: Mapping[str, Any]) -> Rate | None:
    """Return the rate at which the converter ran, by its increment, or else the one it states."""
    step, axis = properties.get("wf_increment"), _axis(properties)
    # LabVIEW writes an increment of 1 for an array that has no timing.
    is_timed = isinstance(step, int | float) and step * (seconds_in(axis) or 1) != 1
    if is_timed and (rate := step_rate(properties["wf_increment"], axis, "wf_increment")):
        return rate
    return named_rate({name: value for name, value in properties.items() if name != "wf_increment"})


def _timed(column: FileColumn, segments: Sequence[Segment], path: str, unit: float) -> FileColumn:
    """Give a column the start, the breaks and any change of rate that the segments state."""
    # A start of 0, in 1904, is LabVIEW's for "unknown". NI-DAQmx states it only after some samples.
    times = (segment.timing.get(path, {}).get("wf_start_time") for segment in segments)
    time = next(filter(None, times), 0.0)
    stated: dict[str, float] = {}
    steps: list[float] = []
    # The samples that the `last` start may be the time of.
    origins: list[int] = []
    breaks, samples, last, is_dated = [], 0, None, False
    for segment in segments:
        stated |= segment.timing.get(path, {})
        if not segment.size or path not in segment.shares:
            continue
        if "wf_increment" in stated and stated["wf_increment"] not in steps[-1:]:
            steps.append(stated["wf_increment"])
        time = stated.get("wf_start_time") or time
        start = time + stated.get("wf_start_offset", 0) * unit
        if last is None:
            column, origins = column._replace(start=start or None), [samples]
        elif start != last:
            if (rate := column.rate) and all(
                is_break(start - last, samples - origin, rate.hz) for origin in origins
            ):
                breaks.append(samples)
            origins = [samples]
        elif stated.get("wf_start_time") and not is_dated:
            origins.append(samples)
        last, is_dated = start, is_dated or bool(stated.get("wf_start_time"))
        samples += segment.size * segment.shares[path].samples // max(segment.chunk_size, 1)
    if other := [step for step in steps if not math.isclose(step, steps[0], rel_tol=1e-3)]:
        return column._replace(
            fault=f"has segments of {column.name} at different rates, with steps of {steps[0]:g} "
            f"and {other[0]:g}: save each rate apart"
        )
    return column._replace(breaks=breaks)


def _extents(segments: Sequence[Segment], channel: Any, is_cut: bool) -> list[_Extent]:
    """Locate a channel's chunks, if some are large and all plain: npTDMS reads only whole ones."""
    own = [segment for segment in segments if segment.size and channel.path in segment.shares]
    if all(segment.size < _LARGE_CHUNK or segment.chunk_size < _LARGE_CHUNK for segment in own):
        return []
    extents = []
    for segment in own:
        shares, size = segment.shares, segment.chunk_size
        if (
            not size
            or shares[channel.path].is_daqmx
            or (segment.size % size and not (is_cut and segment is segments[-1]))
        ):
            return []
        dtype = channel.dtype.newbyteorder(segment.byte_order)
        interleaved = segment.is_interleaved
        widths = [
            share.size // (max(share.samples, 1) if interleaved else 1) for share in shares.values()
        ]
        offset = segment.offset + sum(widths[: list(shares).index(channel.path)])
        stride = sum(widths) if interleaved else dtype.itemsize
        extents += [
            _Extent(offset + start, stride, shares[channel.path].samples, dtype)
            for start in range(0, segment.size, size)
        ]
    return extents
