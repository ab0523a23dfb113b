"""Cut a source into spans of whole windows, and hash its samples, a block at a time."""

import math
import os
from collections.abc import Generator, Iterator
from itertools import repeat
from typing import Any

import numpy as np
import xxhash

from torchentropy.common.instances import with_fields
from torchentropy.data.formats.streams.stream import PIECE, Room
from torchentropy.data.pipeline.conforming import ConformedRecording
from torchentropy.data.pipeline.records import Record, fingerprint, with_flags
from torchentropy.data.pipeline.schema import Header, Schema
from torchentropy.data.pipeline.windowing import Cutter, Windowing
from torchentropy.data.quality.marks import runs
from torchentropy.data.sources.source import Source, absolute_file

# Float32 has 24 bits. A window whose offset would take more than 6 of them stays in float64.
OFFSET_LIMIT = 64
FLOAT32_PEAKS = (1e-25, 1e25)
_OPENING_SAMPLES = 256
_NO_SAMPLES = np.empty(0, np.float32)
_HASHED = np.dtype("<f8")
_NOTHING_WIDE = xxhash.xxh3_128(seed=1).intdigest()


def read_spans(
    source: Source, windowing: Windowing, schema: Schema | None, room: Room | None
) -> Generator[np.ndarray | Record | Header, None, None]:
    """Yield spans of whole windows and then the record; or only a header, if it does not fit.

    A span is (channels, time), in float32 unless that would damage its windows. The record flags
    only what the samples do not show.
    """
    # First, so that a file that changes meanwhile is done again.
    stamp = fingerprint(source, os.stat(source.file))  # noqa: PTH116
    with ConformedRecording(source, windowing, schema) as recording:
        header, window = recording.header, windowing.window
        if not recording.fits:
            recording.require_window()
            yield header
            return
        digests, cutter = _Digests(len(header.channels)), Cutter(windowing)
        meter = source.tap and source.tap.meter(header.named_units, header.rate)
        opening, closing = _Opening(len(header.channels)), None
        if schema and schema.has_closing_window:
            closing = np.empty((len(header.channels), 0), np.float32)
        for piece in recording.pieces(room, examined=True):
            digests.add(piece)
            if meter:
                meter.add(piece)
            opening.add(piece)
            if closing is not None:
                closing = np.concatenate([closing, piece[:, -window:]], axis=1)[:, -window:]
            if (span := cutter.span(piece)) is not None:
                yield from _narrowed(span, windowing, digests)
        windowing.check_length(cutter.length)
        count = windowing.count(cutter.length)
        if closing is not None and cutter.length > windowing.samples(count):
            yield from _narrowed(closing, windowing, digests)
            count += 1
        codes = recording.hidden_flags(count)
    fields = {
        "name": source.name,
        "path": absolute_file(source),
        "label": source.label,
        "groups": dict(source.groups),
        "channels": header.channels,
        "rate": header.rate,
        "file_rate": header.file_rate,
        "windows": count,
        "flagged": {},
        "digests": digests.result(),
        "fingerprint": stamp,
        "sensors": {},
        "notes": recording.notes,
        "units": header.units,
        "samples": cutter.length,
        "started": recording.started,
        "tapped": meter.result() if meter else None,
        "opening": opening.result(),
    }
    record = with_fields(Record, fields)
    yield record if codes is None else with_flags(record, codes)


def _narrowed(span: np.ndarray, windowing: Windowing, digests: "_Digests") -> Iterator[np.ndarray]:
    """Divide a span into spans that float32 holds well, and spans that it would damage."""
    if span.itemsize == 4:
        yield span
        return
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = span.astype(np.float32)
        windows, middle = windowing.cut(narrow), windowing.window // 2
        halves = windows[..., : max(1, middle)], windows[..., middle:]
        # Not `reduceat`, which keeps the interpreter's lock.
        lows = np.array([half.min(axis=-1) for half in halves])
        highs = np.array([half.max(axis=-1) for half in halves])
        safe: Any = _suits_float32(lows, highs).all(axis=(0, 2))
    for first, stop in runs(safe):
        part = slice(first * windowing.step, windowing.samples(stop))
        if safe[first]:
            yield narrow[:, part]
        else:
            digests.add_wide(windowing.cut(span[:, part]))
            yield span[:, part]


def _suits_float32(lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
    peaks = np.maximum(highs, -lows)
    in_range = (peaks > FLOAT32_PEAKS[0]) & (peaks < FLOAT32_PEAKS[1])
    return in_range & (peaks <= OFFSET_LIMIT * (highs - lows))


class _Opening:
    """A hash of each channel's first samples that vary, whatever the block sizes."""

    def __init__(self, channels: int) -> None:
        self._samples = [_NO_SAMPLES] * channels
        self._unfinished = list(range(channels))

    def add(self, piece: np.ndarray) -> None:
        for row in self._unfinished.copy():
            held = self._samples[row]
            samples = np.concatenate([held, piece[row]]) if len(held) else piece[row]
            first = _first_change(samples)
            if first is None:
                self._samples[row] = samples[-_OPENING_SAMPLES:].copy()
                continue
            self._samples[row] = samples[first : first + _OPENING_SAMPLES].copy()
            if len(samples) >= first + _OPENING_SAMPLES:
                self._unfinished.remove(row)

    def result(self) -> str:
        openings = self._samples
        if openings[0].itemsize > 4:
            lows, highs = np.array([(samples.min(), samples.max()) for samples in openings]).T
            with np.errstate(over="ignore", invalid="ignore"):
                if _suits_float32(lows, highs).all():
                    openings = [samples.astype(np.float32) for samples in openings]
        hashes = [xxhash.xxh3_64_hexdigest(samples.astype(_HASHED).data) for samples in openings]
        return "".join(sorted(hashes))


def _first_change(samples: np.ndarray) -> int | None:
    """Find the first sample that is above or below the next, which is nearly always the first."""
    if len(samples) > 1 and abs(samples.item(0) - samples.item(1)) > 0:
        return 0
    varies = (samples[1:] > samples[:-1]) | (samples[1:] < samples[:-1])
    return int(varies.argmax()) if varies.any() else None


class _Digests:
    """A hash of each channel, whatever the file's format, sample type and block sizes.

    It covers the samples rounded to float32 and, unrounded, the windows that rounding damages.
    """

    def __init__(self, channels: int) -> None:
        self._narrow = [xxhash.xxh3_128() for _ in range(channels)]
        self._wide: list[xxhash.xxh3_128] = []

    def add(self, piece: np.ndarray) -> None:
        narrow: Any = piece if piece.itemsize == 4 else _rounded(piece)
        for row, digest in enumerate(self._narrow):
            digest.update(narrow[row])

    def add_wide(self, windows: np.ndarray) -> None:
        self._wide = self._wide or [xxhash.xxh3_128(seed=1) for _ in self._narrow]
        # Overlapping windows are many times their span, so take a few at a time.
        for share in np.array_split(windows, math.ceil(windows.size / PIECE)):
            for digest, channel in zip(self._wide, share.swapaxes(0, 1), strict=True):
                with np.errstate(invalid="ignore"):
                    is_changed = (np.abs(channel - _rounded(channel)) > 0).any(axis=1)
                digest.update(channel[is_changed].tobytes())

    def result(self) -> tuple[str, ...]:
        wides = [digest.intdigest() for digest in self._wide] or repeat(_NOTHING_WIDE)
        pairs = zip(self._narrow, wides, strict=False)
        return tuple([(narrow.intdigest() ^ wide).to_bytes(16).hex() for narrow, wide in pairs])


@np.errstate(over="ignore")
def _rounded(samples: np.ndarray) -> np.ndarray:
    return samples.astype(np.float32, order="C")
