"""From a source to its windows: open, match channels, resample, cut and hash, a block at a time."""

import math
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from numbers import Integral
from typing import Any, Self

import numpy as np
import xxhash

from torchentropy.data.conformity import Expectation, Form, Sighting, Standard
from torchentropy.data.formats.stream import PIECE
from torchentropy.data.marks import half_extremes, runs
from torchentropy.data.reading import OpenRecording, as_floats, open_recording
from torchentropy.data.recording import Source, cut_windows
from torchentropy.data.records import Failure, Record, fingerprint
from torchentropy.data.resampling import resample_blocks

# Float32 has 24 bits. A window whose offset would take more than 6 of them stays in float64.
OFFSET_LIMIT = 64
FLOAT32_PEAKS = (1e-25, 1e25)


@dataclass(frozen=True)
class Cutting:
    """How recordings become windows. The fields are those of `torchentropy.archive.Settings`."""

    window: int = 2048
    hop: int | None = None
    channels: tuple[str | int, ...] | None = None
    rate: float | None = None
    resample: float | None = None

    def __post_init__(self) -> None:
        # One spelling of each value, so that settings equal their own JSON round trip.
        for name, count in (("window", self.window), ("hop", self.step)):
            if not isinstance(count, Integral) or count < 1:
                raise ValueError(f"--{name} must be a whole number above 0, not {count}")
            object.__setattr__(self, name, int(count))
        for name, hertz in (("rate", self.rate), ("resample", self.resample)):
            if hertz is not None and not 0 < hertz < math.inf:
                raise ValueError(f"--{name} must be a rate in Hz above 0, not {hertz}")
            object.__setattr__(self, name, hertz and float(hertz))
        if self.channels is not None:
            given: Any = [self.channels] if np.isscalar(self.channels) else self.channels
            channels = (str(one) if isinstance(one, str) else int(one) for one in given)
            object.__setattr__(self, "channels", tuple(channels))

    @property
    def step(self) -> int:
        """The hop, as a number."""
        return self.window if self.hop is None else self.hop

    def count(self, samples: int) -> int:
        """The whole windows in so many samples."""
        return max(0, (samples - self.window) // self.step + 1)

    def samples(self, count: int) -> int:
        """The samples under so many windows."""
        return (count - 1) * self.step + self.window

    def cut(self, span: np.ndarray) -> np.ndarray:
        """View (channels, time), which ends with a window, as (windows, channels, window)."""
        if self.step == self.window:  # The same view, at far less cost.
            return span.reshape(len(span), -1, self.window).swapaxes(0, 1)
        return cut_windows(span, self.window, self.step)


class OpenSource:
    """A source in a `with` statement, at the rate of its windows and in the standard's order.

    The user's channels and resampling go before a data set's defaults.
    """

    def __init__(self, source: Source, cutting: Cutting, standard: Standard | None = None) -> None:
        self._source, self._cutting, self._standard = source, cutting, standard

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

    def pieces(self) -> Iterator[np.ndarray]:
        """Consecutive float arrays, (channels, n), small enough to stay in cache."""
        size = max(1, PIECE // len(self.form.channels))
        blocks = self._recording.stored_blocks()
        if self.file_rate and self.form.rate and self.form.rate != self.file_rate:
            blocks = resample_blocks(map(as_floats, blocks), self.file_rate, self.form.rate)
        for block in blocks:
            for start in range(0, block.shape[1], size):
                yield as_floats(block[self._rows, start : start + size])

    @property
    def breaks(self) -> list[float]:
        """Where time jumps, as the first sample after each jump. Whole once the pieces are read."""
        scale = self.form.rate / self.file_rate if self.file_rate and self.form.rate else 1
        return [sample * scale for sample in self._recording.breaks]

    def _open(self) -> OpenRecording:
        source, standard = self._source, self._standard
        rate = source.rate or self._cutting.rate
        if isinstance(standard, Expectation) and standard.picks:
            with suppress(ValueError):  # Opening it again names its own channels, or its damage.
                return open_recording(source.path, standard.channels, rate).__enter__()
        channels = self._cutting.channels or source.channels
        return open_recording(source.path, channels, rate).__enter__()

    def _conform(self) -> None:
        channels, standard = self._recording.channels, self._standard
        self.file_rate, self.notes = self._recording.rate, [*self._recording.notes]
        target = self._cutting.resample or self._source.resample
        if isinstance(standard, Expectation):
            self.notes += standard.channel_notes(channels)
            self.file_rate, target, notes = standard.rates(self.file_rate)
            self.notes += notes
        if target and self.file_rate is None:
            raise ValueError("it states no sampling rate to resample from; give --rate HZ")
        self._rows: slice | list[int] = slice(None)
        order = standard and standard.order(channels)
        if order and (rows := list(order)) != sorted(order):
            self._rows, channels = rows, tuple(channels[at] for at in rows)
        self.form = Form(channels, target or self.file_rate)


def look(sources: Sequence[Source], cutting: Cutting) -> Iterator[Sighting | Failure]:
    """The form of each source, reading no more of it than a window."""
    for source in sources:
        try:
            with OpenSource(source, cutting) as opened:
                yield _sighting(source, opened, cutting)
        except Exception as error:  # Parsers raise all kinds on a damaged file; the rest go on.
            yield Failure.of(source, error)


def read_spans(
    source: Source, cutting: Cutting, standard: Standard | None
) -> Generator[np.ndarray | Record | Sighting, None, None]:
    """Yield spans of whole windows and then the record; or only a sighting, if it does not fit.

    A span is (channels, time), in float32 unless that would damage its windows. The record flags
    only what the samples do not show.
    """
    # First, so that a file that changes meanwhile is done again.
    stamp = fingerprint(source, source.path.stat())
    with OpenSource(source, cutting, standard) as opened:
        form, count = opened.form, 0
        if standard and not standard.fits(form):
            yield _sighting(source, opened, cutting)
            return
        digests = _Digests(len(form.channels))
        for span in _spans(map(digests.add, opened.pieces()), cutting):
            count += cutting.count(span.shape[1])
            yield from [span] if span.dtype == np.float32 else _narrowed(span, cutting, digests)
        broken = _windows_across(opened.breaks, cutting, count)
    yield Record(
        name=source.name,
        path=os.path.abspath(source.path),  # noqa: PTH100
        label=source.label,
        groups=dict(source.groups),
        channels=form.channels,
        rate=form.rate,
        file_rate=opened.file_rate,
        windows=count,
        flagged={"break": broken} if broken else {},
        digests=digests.result(),
        fingerprint=stamp,
        notes=opened.notes,
    )


def _sighting(source: Source, opened: OpenSource, cutting: Cutting) -> Sighting:
    """A recording too short for a window has no say in what the others must be like."""
    length = 0
    for length in accumulate(piece.shape[1] for piece in opened.pieces()):
        if length >= cutting.window:
            return Sighting(source.name, source.label, opened.form)
    raise _too_short(length, cutting)


def _too_short(length: int, cutting: Cutting) -> ValueError:
    return ValueError(
        f"it is too short: {length} samples, and a window needs {cutting.window} (see --window)"
    )


def _spans(pieces: Iterable[np.ndarray], cutting: Cutting) -> Iterator[np.ndarray]:
    """Regroup pieces into spans of whole windows."""
    rest: np.ndarray | None = None
    length = skip = 0
    for piece in pieces:
        length += piece.shape[1]
        if skip:
            piece, skip = piece[:, skip:], max(0, skip - piece.shape[1])
        rest = piece if rest is None or not rest.size else np.concatenate([rest, piece], axis=1)
        if count := cutting.count(rest.shape[1]):
            yield rest[:, : cutting.samples(count)]
            used = count * cutting.step
            rest, skip = rest[:, used:], max(0, used - rest.shape[1])
    if length < cutting.window:
        raise _too_short(length, cutting)


def _narrowed(span: np.ndarray, cutting: Cutting, digests: "_Digests") -> Iterator[np.ndarray]:
    """Divide a float64 span into spans that float32 holds well, and spans that it would damage."""
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = span.astype(np.float32)
        lows, highs = half_extremes(cutting.cut(narrow))
        peaks = np.maximum(highs, -lows)
        in_range = (peaks > FLOAT32_PEAKS[0]) & (peaks < FLOAT32_PEAKS[1])
        safe = (in_range & (peaks <= OFFSET_LIMIT * (highs - lows))).all(axis=(1, 2))
    for first, stop in runs(safe):
        part = (narrow if safe[first] else span)[:, first * cutting.step : cutting.samples(stop)]
        if not safe[first]:
            digests.add_wide(cutting.cut(part))
        yield part


def _windows_across(breaks: Sequence[float], cutting: Cutting, count: int) -> list[list[int]]:
    """The ranges of the windows that have samples on both sides of a break."""
    if not breaks:
        return []
    across = np.zeros(count, bool)
    for sample in map(math.ceil, breaks):
        across[cutting.count(sample) : math.ceil(sample / cutting.step)] = True
    return [[first, stop] for first, stop in runs(across) if across[first]]


class _Digests:
    """A hash of each channel, whatever the file's format, sample type and block sizes.

    It covers the samples rounded to float32 and, unrounded, the windows that rounding damages.
    """

    def __init__(self, channels: int) -> None:
        self._narrow = [xxhash.xxh3_128() for _ in range(channels)]
        self._wide = [xxhash.xxh3_128(seed=1) for _ in range(channels)]

    def add(self, piece: np.ndarray) -> np.ndarray:
        for digest, channel in zip(self._narrow, piece, strict=True):
            digest.update((channel if channel.dtype == np.float32 else _rounded(channel)).data)
        return piece

    def add_wide(self, windows: np.ndarray) -> None:
        # Overlapping windows are many times their span, so take a few at a time.
        for some in np.array_split(windows, math.ceil(windows.size / PIECE)):
            for digest, channel in zip(self._wide, some.swapaxes(0, 1), strict=True):
                with np.errstate(invalid="ignore"):
                    is_changed = (np.abs(channel - _rounded(channel)) > 0).any(axis=1)
                digest.update(channel[is_changed].tobytes())

    def result(self) -> tuple[str, ...]:
        pairs = zip(self._narrow, self._wide, strict=True)
        return tuple(f"{narrow.intdigest() ^ wide.intdigest():032x}" for narrow, wide in pairs)


@np.errstate(over="ignore")
def _rounded(samples: np.ndarray) -> np.ndarray:
    return samples.astype(np.float32)
