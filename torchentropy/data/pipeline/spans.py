"""From a source to its windows: open, match channels, resample, cut and hash, a block at a time."""

import math
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from itertools import accumulate, repeat
from typing import Any, Self

import numpy as np
import xxhash

from torchentropy.data.formats.opening import OpenRecording, as_floats, open_recording
from torchentropy.data.formats.streams.stream import PIECE, Room
from torchentropy.data.pipeline.records import Record, fingerprint, with_flags
from torchentropy.data.pipeline.resampling import resample_blocks
from torchentropy.data.pipeline.schema import Expectation, Form, Header, Schema
from torchentropy.data.pipeline.windowing import Cutter, Windowing
from torchentropy.data.quality.flags import FLAG_CODES
from torchentropy.data.quality.marks import examine, runs
from torchentropy.data.sources.source import Source

# Float32 has 24 bits. A window whose offset would take more than 6 of them stays in float64.
OFFSET_LIMIT = 64
FLOAT32_PEAKS = (1e-25, 1e25)
# A stretch that only grazes a window, by this share of it, does not flag it.
_EDGE = 0.02
_NOTHING_WIDE = xxhash.xxh3_128(seed=1)


class OpenSource:
    """A source in a `with` statement, at the rate of its windows and in the schema's order.

    The user's channels and resampling go before a data set's defaults.
    """

    def __init__(self, source: Source, windowing: Windowing, schema: Schema | None = None) -> None:
        self._source, self._windowing, self._schema = source, windowing, schema

    def __enter__(self) -> Self:
        self._recording = self._open()
        try:
            self._conform()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._recording.__exit__()

    def pieces(self, room: Room | None = None, examined: bool = False) -> Iterator[np.ndarray]:
        """Consecutive float arrays, (channels, n), small enough to stay in cache.

        They may lie in the memory that `room` gives. If they are `examined`, then so are the
        samples before resampling, for `hidden_flags`.
        """
        blocks = self._recording.stored_blocks(None if self._is_filtered else room)
        if self._rows:
            blocks = (block[self._rows] for block in blocks)
        if self.file_rate and self.form.rate and self._is_filtered:
            blocks = map(as_floats, blocks)
            blocks = self._examining(blocks) if examined else blocks
            blocks = resample_blocks(blocks, self.file_rate, self.form.rate, self._windowing.band)
        for block in blocks:
            if block.size <= PIECE:
                yield as_floats(block)
                continue
            size = PIECE // len(block) or 1
            for start in range(0, block.shape[1], size):
                yield as_floats(block[:, start : start + size])

    @property
    def notes(self) -> list[str]:
        """What was assumed, changed or left out. A file's end may add to them."""
        return [*self._recording.notes, *self._notes]

    def length(self, enough: float = math.inf) -> int:
        """Its samples at the rate of its windows, read only until there are `enough`."""
        length = 0
        for stored in accumulate(block.shape[1] for block in self._recording.stored_blocks()):
            if (length := math.ceil(stored * self._scale)) >= enough:
                break
        return length

    def header(self) -> Header:
        """Its form. One that is too short for a window has no say in what others must be like."""
        self._windowing.check_length(self.length(self._windowing.window))
        return Header(self._source.name, self._source.label, self.form, self.file_rate)

    def hidden_flags(self, count: int) -> np.ndarray | None:
        """Once the pieces are read: the flags that its `count` windows cannot show, if any.

        They are (channels, windows) of `FLAG_CODES`: breaks in time, and what a resampling filter
        smooths over, such as clipping.
        """
        if not self._recording.breaks and not any(map(np.any, self._raw_codes)):
            return None
        windowing, codes = self._windowing, np.zeros((len(self.form.channels), count), np.uint8)
        for sample in self._recording.breaks:
            after = math.ceil(sample * self._scale)
            codes[:, windowing.count(after) : math.ceil(after / windowing.step)] = FLAG_CODES[
                "break"
            ]
        if self._raw_codes:
            raw = np.concatenate(self._raw_codes, axis=1)
            # Gaps and dead sensors come through the filter as they are.
            raw[(raw == FLAG_CODES["gap"]) | (raw == FLAG_CODES["dead"])] = 0
            for share in (_EDGE, 1 - _EDGE):
                samples = (
                    np.arange(count) * windowing.step + share * windowing.window
                ) / self._scale
                under = raw.take((samples // self._raw_window).astype(int), axis=1, mode="clip")
                codes = np.where(under, under, codes)
        return codes

    def _examining(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        window = self._raw_window = max(1, round(self._windowing.window / self._scale))
        cutter = Cutter(Windowing(window))
        for block in blocks:
            if (span := cutter.span(block)) is not None:
                starts = np.arange(0, span.shape[1], window)
                self._raw_codes.append(examine(span, starts, window)[1])
            yield block

    def _open(self) -> OpenRecording:
        source, schema = self._source, self._schema
        rate = source.rate or self._windowing.rate
        if isinstance(schema, Expectation) and schema.picks:
            with suppress(ValueError):  # Opening it again names its own channels, or its damage.
                return open_recording(source.path, schema.channels, rate).__enter__()
        channels = self._windowing.channels or source.channels
        opened = open_recording(source.path, channels, rate).__enter__()
        if schema and not channels and len(opened.channels) < len(schema.channels):
            with suppress(ValueError):  # A side channel is left out only where it is not needed.
                named = open_recording(source.path, schema.names or schema.channels, rate)
                opened, unwanted = named.__enter__(), opened
                unwanted.__exit__()
        return opened

    def _conform(self) -> None:
        recording, schema = self._recording, self._schema
        channels, units = recording.channels, recording.units
        self.started = recording.started
        self.file_rate, self._notes = recording.rate, []
        target = self._windowing.resample or self._source.resample
        if isinstance(schema, Expectation):
            self._notes += schema.channel_notes(channels, units)
            self.file_rate, target, notes = schema.rates(self.file_rate)
            self._notes += notes
        if (target or self._windowing.band) and self.file_rate is None:
            raise ValueError("it states no sampling rate to resample from; give --rate HZ")
        self._scale = target / self.file_rate if target and self.file_rate else 1
        self._is_filtered = self._scale != 1 or bool(self._windowing.band)
        self._raw_codes: list[np.ndarray] = []
        self._rows: list[int] | None = None
        rate, order = target or self.file_rate, schema and schema.order(channels, units)
        self.fits = not schema or (order is not None and schema.has_rate(rate))
        if order and len(order) > 1 and (rows := list(order)) != sorted(order):
            self._rows, channels = rows, tuple(channels[at] for at in rows)
            units = units and tuple(units[at] for at in rows)
        self.form = Form(channels, rate, units if any(units) else ())


def read_spans(
    source: Source, windowing: Windowing, schema: Schema | None, room: Room | None
) -> Generator[np.ndarray | Record | Header, None, None]:
    """Yield spans of whole windows and then the record; or only a header, if it does not fit.

    A span is (channels, time), in float32 unless that would damage its windows. The record flags
    only what the samples do not show. For a model, one more window closes the recording, since a
    failure may begin in the samples that fill no whole one.
    """
    is_judged = isinstance(schema, Expectation)
    # First, so that a file that changes meanwhile is done again.
    stamp = fingerprint(source, source.path.stat())
    with OpenSource(source, windowing, schema) as opened:
        form = opened.form
        if not opened.fits:
            yield opened.header()
            return
        digests, cutter = _Digests(len(form.channels)), Cutter(windowing)
        end = np.empty((len(form.channels), 0), np.float32) if is_judged else None
        for piece in opened.pieces(room, examined=True):
            digests.add(piece)
            if end is not None:
                end = np.concatenate([end, piece[:, -windowing.window :]], 1)[
                    :, -windowing.window :
                ]
            if (span := cutter.span(piece)) is not None:
                yield from _narrowed(span, windowing, digests)
        windowing.check_length(cutter.length)
        count = windowing.count(cutter.length)
        if end is not None and cutter.length > windowing.samples(count):
            yield from _narrowed(end, windowing, digests)
            count += 1
        codes = opened.hidden_flags(count)
    record = Record(
        name=source.name,
        path=str(source.path.absolute()),
        label=source.label,
        groups=dict(source.groups),
        channels=form.channels,
        rate=form.rate,
        file_rate=opened.file_rate,
        windows=count,
        flagged={},
        digests=digests.result(),
        fingerprint=stamp,
        notes=opened.notes,
        units=form.units,
        samples=cutter.length,
        started=opened.started,
    )
    yield record if codes is None else with_flags(record, codes)


def _narrowed(span: np.ndarray, windowing: Windowing, digests: "_Digests") -> Iterator[np.ndarray]:
    """Divide a span into spans that float32 holds well, and spans that it would damage."""
    if span.itemsize == 4:
        yield span
        return
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = span.astype(np.float32)
        windows, halves = windowing.cut(narrow), [0, windowing.window // 2]
        lows, highs = (ends.reduceat(windows, halves, -1) for ends in (np.minimum, np.maximum))
        peaks = np.maximum(highs, -lows)
        in_range = (peaks > FLOAT32_PEAKS[0]) & (peaks < FLOAT32_PEAKS[1])
        safe = (in_range & (peaks <= OFFSET_LIMIT * (highs - lows))).all(axis=(1, 2))
    for first, stop in runs(safe):
        part = (narrow if safe[first] else span)[
            :, first * windowing.step : windowing.samples(stop)
        ]
        if not safe[first]:
            digests.add_wide(windowing.cut(part))
        yield part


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
        for some in np.array_split(windows, math.ceil(windows.size / PIECE)):
            for digest, channel in zip(self._wide, some.swapaxes(0, 1), strict=True):
                with np.errstate(invalid="ignore"):
                    is_changed = (np.abs(channel - _rounded(channel)) > 0).any(axis=1)
                digest.update(channel[is_changed].tobytes())

    def result(self) -> tuple[str, ...]:
        pairs = zip(self._narrow, self._wide or repeat(_NOTHING_WIDE), strict=False)
        return tuple([f"{narrow.intdigest() ^ wide.intdigest():032x}" for narrow, wide in pairs])


@np.errstate(over="ignore")
def _rounded(samples: np.ndarray) -> np.ndarray:
    return samples.astype(np.float32, order="C")
