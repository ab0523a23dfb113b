"""What a window's samples show whatever the features: its flag, its level and its key."""

from collections.abc import Iterable
from functools import cache
from itertools import pairwise

import numpy as np

# Below this share of the mean square, a variance from plain sums has lost too many digits.
_LEAST_VARIANCE_SHARE = 1e-3
_KEY_SAMPLES = 16


@cache
def marks_type(channels: int) -> np.dtype:
    """A window's `key`, which equal windows share, and each channel's `level` in dB."""
    return np.dtype([("key", "<u8"), ("level", "<f4", (channels,))])


def unknown_marks(count: int, channels: int) -> np.ndarray:
    """Marks for windows whose samples are not at hand."""
    marks = np.zeros(count, marks_type(channels))
    marks["level"] = np.nan
    return marks


@np.errstate(all="ignore")
def examine(windows: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The marks of (windows, channels, time), and a mask for each flag that they may have."""
    lows, highs = half_extremes(windows)
    marks = np.empty(len(windows), marks_type(windows.shape[1]))
    marks["key"] = _keys(windows, lows, highs)
    marks["level"] = _levels(windows)
    ranges = highs - lows
    if ranges.min() > 0 and ranges.max() < np.inf:  # The usual case, in few calls.
        return marks, {}
    gap = ~np.isfinite([lows, highs]).all(axis=(0, 2, 3))
    return marks, {"gap": gap, "dead": (lows == highs).any(axis=(1, 2))}


def half_extremes(windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest value in each half of each series, (windows, channels, 2)."""
    halves = [0, windows.shape[-1] // 2]
    return np.minimum.reduceat(windows, halves, -1), np.maximum.reduceat(windows, halves, -1)


def runs(values: np.ndarray) -> Iterable[tuple[int, int]]:
    """The ranges over which `values` do not change."""
    edges = ((values[1:] != values[:-1]).nonzero()[0] + 1).tolist()
    return pairwise([0, *edges, len(values)])


def _levels(windows: np.ndarray) -> np.ndarray:
    """20 log10 of each series' RMS about its mean: -inf if it is flat, NaN if it has a gap."""
    length = windows.shape[-1]
    mean = np.vecdot(windows, np.ones(length, windows.dtype)) / length
    square = np.vecdot(windows, windows) / length
    variance = square - mean * mean
    levels = 10 * np.log10(variance)
    doubtful = ~(variance > _LEAST_VARIANCE_SHARE * square + 1e-30) | (square == np.inf)
    if doubtful.any():
        series = windows[doubtful]
        series -= series[:, :1].copy()
        peak = np.abs(series).max(axis=1, keepdims=True)
        series /= np.where(peak > 0, peak, 1)
        levels[doubtful] = 20 * (np.log10(series.std(axis=1)) + np.log10(peak[:, 0]))
    return levels


def _keys(windows: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
    spread = windows[..., :: max(1, windows.shape[-1] // _KEY_SAMPLES)]
    values = np.concatenate([spread, lows, highs], axis=-1).reshape(len(windows), -1)
    bits = values.view(np.uint32)
    return bits @ _multipliers(bits.shape[1])


@cache
def _multipliers(count: int) -> np.ndarray:
    return np.cumprod(np.full(count, 0x9E3779B97F4A7C15, np.uint64))
