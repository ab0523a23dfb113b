"""From a source to its windows, flags and digests, a block at a time."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import xxhash

from torchentropy.archive.records import Record
from torchentropy.archive.settings import Settings
from torchentropy.data import Source, cut_windows, open_recording, resample_blocks

# Float32 has 24 bits. A window whose offset would take more than 6 of them stays in float64.
OFFSET_LIMIT = 64
FLOAT32_PEAKS = (1e-25, 1e25)

# Each flag with a range of windows that have it.
Flags = list[tuple[str, int, int]]


class Signal(NamedTuple):
    """An open recording, at the rate of its windows."""

    channels: tuple[str, ...]
    rate: float | None
    file_rate: float | None
    blocks: Iterator[np.ndarray]


def fingerprint(source: Source) -> str:
    """Changes with the file and with what the input says about it. Reads no samples."""
    status = source.path.stat()
    # The change time also moves when a copy keeps the size and the modification time.
    file = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    stated = (source.label, source.rate, source.resample, source.channels)
    return xxhash.xxh3_64_hexdigest(ascii((file, stated, sorted(source.groups.items()))).encode())


@contextmanager
def open_signal(source: Source, settings: Settings) -> Iterator[Signal]:
    """Open `source`. The settings' channels and resampling go before a data set's defaults."""
    channels = settings.channels or source.channels
    target = settings.resample or source.resample
    with open_recording(source.path, channels, source.rate or settings.rate) as recording:
        blocks = recording.blocks()
        if target and target != recording.rate:
            if recording.rate is None:
                raise ValueError("it states no sampling rate to resample from; give --rate HZ")
            blocks = resample_blocks(blocks, recording.rate, target)
        yield Signal(recording.channels, target or recording.rate, recording.rate, blocks)


def read_windows(source: Source, settings: Settings, limit: int) -> Iterator[np.ndarray | Record]:
    """Yield the windows of `source` in arrays of about `limit` samples at most, then its record."""
    window, hop = settings.window, settings.step
    stamp = fingerprint(source)  # First, so that a file that changes meanwhile is done again.
    flagged: dict[str, list[list[int]]] = {}
    count = 0
    with open_signal(source, settings) as signal:
        digests = _Digests(len(signal.channels))
        most = max(1, limit // (len(signal.channels) * max(window, hop)))
        for span in _spans(map(digests.add, signal.blocks), window, hop, most):
            for windows, flags in _prepare(span, window, hop, digests):
                for flag, first, stop in flags:
                    _note(flagged.setdefault(flag, []), count + first, count + stop)
                count += len(windows)
                yield windows
    yield Record(
        name=source.name,
        path=str(source.path.absolute()),
        label=source.label,
        groups=dict(source.groups),
        channels=tuple(signal.channels),
        rate=signal.rate,
        file_rate=signal.file_rate,
        windows=count,
        flagged=flagged,
        digests=digests.result(),
        fingerprint=stamp,
    )


def _spans(blocks: Iterable[np.ndarray], window: int, hop: int, most: int) -> Iterator[np.ndarray]:
    """Regroup blocks into spans of 1 to `most` whole windows."""
    rest: np.ndarray | None = None
    length = skip = 0
    for block in blocks:
        length += block.shape[1]
        block, skip = block[:, skip:], max(0, skip - block.shape[1])
        rest = block if rest is None or not rest.size else np.concatenate([rest, block], axis=1)
        while rest.shape[1] >= window:
            count = min(most, (rest.shape[1] - window) // hop + 1)
            yield rest[:, : (count - 1) * hop + window]
            rest, skip = rest[:, count * hop :], max(0, count * hop - rest.shape[1])
    if length < window:
        raise ValueError(
            f"it is too short: {length} samples, and a window needs {window} (see --window)"
        )


@np.errstate(over="ignore", invalid="ignore")
def _prepare(
    span: np.ndarray, window: int, hop: int, digests: "_Digests"
) -> list[tuple[np.ndarray, Flags]]:
    """The windows of a span, with their flags: in float32 unless that would damage them."""
    narrow = _cut(span.astype(np.float32, copy=False), window, hop)
    lows, highs = _extremes(narrow)
    if span.dtype == np.float32:
        return [(narrow, _flags(lows, highs))]
    peaks = np.maximum(highs, -lows)
    in_range = (peaks > FLOAT32_PEAKS[0]) & (peaks < FLOAT32_PEAKS[1])
    safe = (in_range & (peaks <= OFFSET_LIMIT * (highs - lows))).all(axis=(1, 2))
    pieces = []
    for first, stop in _runs(safe):
        if safe[first]:
            pieces.append((narrow[first:stop], _flags(lows[first:stop], highs[first:stop])))
        else:
            wide = _cut(span, window, hop)[first:stop]
            digests.add_wide(wide)
            pieces.append((wide, _flags(*_extremes(wide))))
    return pieces


def _cut(span: np.ndarray, window: int, hop: int) -> np.ndarray:
    if hop == window:  # The same view, at far less cost, which counts on small files.
        return span.reshape(len(span), -1, window).swapaxes(0, 1)
    return cut_windows(span, window, hop)


def _extremes(windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest value in each half of each series, (windows, channels, 2)."""
    halves = [0, windows.shape[-1] // 2]
    return np.minimum.reduceat(windows, halves, -1), np.maximum.reduceat(windows, halves, -1)


def _flags(lows: np.ndarray, highs: np.ndarray) -> Flags:
    ranges = highs - lows
    if ranges.min() > 0 and ranges.max() < np.inf:  # The usual case, in few calls.
        return []
    gap = ~np.isfinite([lows, highs]).all(axis=(0, 2, 3))
    masks = {"gap": gap, "dead": (lows == highs).any(axis=(1, 2)) & ~gap}
    return [(flag, *run) for flag, mask in masks.items() for run in _runs(mask) if mask[run[0]]]


def _runs(mask: np.ndarray) -> Iterable[tuple[int, int]]:
    """The ranges over which `mask` does not change."""
    edges = ((mask[1:] != mask[:-1]).nonzero()[0] + 1).tolist()
    return pairwise([0, *edges, len(mask)])


def _note(ranges: list[list[int]], first: int, stop: int) -> None:
    """Add a range, joining it to the last one if they touch."""
    if ranges and ranges[-1][1] == first:
        ranges[-1][1] = stop
    else:
        ranges.append([first, stop])


class _Digests:
    """A hash of each channel, whatever the file's format, sample type and block sizes.

    It covers the samples rounded to float32 and, unrounded, the windows that rounding damages.
    """

    def __init__(self, channels: int) -> None:
        self._narrow = [xxhash.xxh3_128() for _ in range(channels)]
        self._wide = [xxhash.xxh3_128(seed=1) for _ in range(channels)]

    def add(self, block: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            narrow = np.ascontiguousarray(block, np.float32)
        for digest, channel in zip(self._narrow, narrow, strict=True):
            digest.update(channel)
        return block

    def add_wide(self, windows: np.ndarray) -> None:
        for digest, channel in zip(self._wide, windows.swapaxes(0, 1), strict=True):
            rounded = (np.abs(channel - channel.astype(np.float32)) > 0).any(axis=1)
            digest.update(channel[rounded].tobytes())

    def result(self) -> tuple[str, ...]:
        pairs = zip(self._narrow, self._wide, strict=True)
        return tuple(f"{narrow.intdigest() ^ wide.intdigest():032x}" for narrow, wide in pairs)
