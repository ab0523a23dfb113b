"""Open a source with the channels, the order and the rate that its windows must have."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate
from typing import Self

import numpy as np

from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.data.columns.units import converted
from torchentropy.data.formats.opening import OpenRecording, as_floats, open_recording
from torchentropy.data.formats.streams.stream import PIECE, Room
from torchentropy.data.pipeline.resampling import resample_blocks
from torchentropy.data.pipeline.schema import Header, Schema
from torchentropy.data.pipeline.windowing import Cutter, Windowing
from torchentropy.data.quality.flags import FLAG_CODES
from torchentropy.data.quality.marks import examine
from torchentropy.data.sources.source import Source

# A stretch that only grazes a window, by this share of it, does not flag it.
_EDGE = 0.02


class ConformedRecording:
    """An open recording, at the rate of its windows and with its channels in the schema's order.

    It is for a `with` statement. The user's channels and resampling go before a data set's.

    Attributes:
        header: Its channels and rate as `pieces` gives them.
        fits: Whether that header fits the schema, if there is one.
        started: When it began, as the file spells that, or "".
    """

    def __init__(self, source: Source, windowing: Windowing, schema: Schema | None = None) -> None:
        self._source, self._windowing, self._schema = source, windowing, schema
        self._notes: list[Note] = []
        # The file's channels in the schema's order, if that is another.
        self._order: list[int] | None = None
        # What brings each of them to the unit that the source's tap asks for, if any differs.
        self._factors: np.ndarray | None = None
        # The flags of the samples before resampling, in windows of the same duration.
        self._raw_codes: list[np.ndarray] = []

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

    @property
    def notes(self) -> list[Note]:
        """What was assumed, changed or left out. A file's end may add to them."""
        return [*self._recording.notes, *self._notes]

    def pieces(self, room: Room | None = None, examined: bool = False) -> Iterator[np.ndarray]:
        """Yield consecutive float arrays, (channels, n), small enough to stay in cache.

        They may lie in the memory that `room` gives. If they are `examined`, then so are the
        samples before resampling, for `hidden_flags`.
        """
        file_rate, rate = self.header.file_rate, self.header.rate
        blocks = self._recording.stored_blocks(None if self._is_filtered else room)
        if self._factors is not None:
            blocks = (as_floats(block) * self._factors for block in blocks)
        if self._order:
            blocks = (block[self._order] for block in blocks)
        if file_rate and rate and self._is_filtered:
            blocks = map(as_floats, blocks)
            if examined:
                blocks = self._examining(blocks)
            blocks = resample_blocks(blocks, file_rate, rate, self._windowing.band)
        for block in blocks:
            if block.size <= PIECE:
                yield as_floats(block)
                continue
            size = PIECE // len(block) or 1
            for start in range(0, block.shape[1], size):
                yield as_floats(block[:, start : start + size])

    def length(self, enough: float = math.inf) -> int:
        """Count its samples at the rate of its windows, reading only until there are `enough`."""
        length = 0
        for stored in accumulate(block.shape[1] for block in self._recording.stored_blocks()):
            length = math.ceil(stored * self._scale)
            if length >= enough:
                break
        return length

    def require_window(self) -> None:
        """Refuse a recording too short for a window, whose header must have no say in a schema."""
        self._windowing.check_length(self.length(self._windowing.window))

    def hidden_flags(self, count: int) -> np.ndarray | None:
        """Return the flags that its `count` windows cannot show, if any, once the pieces are read.

        They are (channels, windows) of `FLAG_CODES`: breaks in time, and what a resampling filter
        smooths over, such as clipping.
        """
        if not self._recording.breaks and not any(map(np.any, self._raw_codes)):
            return None
        windowing, codes = self._windowing, np.zeros((len(self.header.channels), count), np.uint8)
        for sample in self._recording.breaks:
            after = math.ceil(sample * self._scale)
            across = slice(windowing.count(after), math.ceil(after / windowing.step))
            codes[:, across] = FLAG_CODES["break"]
        if self._raw_codes:
            raw = np.concatenate(self._raw_codes, axis=1)
            # Gaps and dead sensors come through the filter as they are.
            raw[(raw == FLAG_CODES["gap"]) | (raw == FLAG_CODES["dead"])] = 0
            starts = np.arange(count) * windowing.step
            for share in (_EDGE, 1 - _EDGE):
                samples = (starts + share * windowing.window) / self._scale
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
        if schema and schema.picks_by_name:
            with suppress(ValueError):  # Opening it again names its own channels, or its damage.
                return open_recording(source.file, schema.channels, rate).__enter__()
        channels = self._windowing.channels or source.channels
        opened = open_recording(source.file, channels, rate).__enter__()
        if schema and not channels and len(opened.channels) < len(schema.channels):
            with suppress(ValueError):  # A side channel is left out only where it is not needed.
                named = open_recording(source.file, schema.names or schema.channels, rate)
                opened, unwanted = named.__enter__(), opened
                unwanted.__exit__()
        return opened

    def _conform(self) -> None:
        recording, schema, source = self._recording, self._schema, self._source
        channels, units, self.started = recording.channels, recording.units, recording.started
        if source.tap and (conversion := converted(channels, units, source.tap.like)):
            channels, units, factors = conversion
            self._factors = np.array(factors, np.float32)[:, None]
        file_rate, target = recording.rate, self._windowing.resample or source.resample
        if schema and schema.is_fixed:
            self._notes += schema.match_channels(channels, units)
            file_rate, target, rate_notes = schema.plan_rate(file_rate)
            self._notes += rate_notes
        if (target or self._windowing.band) and file_rate is None:
            raise ValueError(
                f"it states no sampling rate to resample from; give {option('rate')} in Hz"
            )
        self._scale = target / file_rate if target and file_rate else 1
        self._is_filtered = self._scale != 1 or bool(self._windowing.band)
        rate = target or file_rate
        order = schema.order(channels, units) if schema else None
        self.fits = not schema or (order is not None and schema.has_rate(rate))
        if order and len(order) > 1 and list(order) != sorted(order):
            self._order = list(order)
            channels = tuple(channels[at] for at in order)
            units = units and tuple(units[at] for at in order)
        if not any(units):
            units = ()
        self.header = Header(channels, rate, units, file_rate, source.name, source.label)
