"""What a window's samples show whatever the features: its flags, its level and its landmarks."""

from collections.abc import Callable, Iterable
from functools import cache
from itertools import pairwise

import numpy as np

from torchentropy.data.quality.flags import COARSE, FLAG_CODES
from torchentropy.data.quality.landmark_type import LANDMARK

#: Shorter windows are examined as if repeated, since the kernel reads whole vectors.
_SHORTEST = 32
_SHORTEST_WITH_LANDMARKS = 64


@cache
def marks_type(channels: int) -> np.dtype:
    """Return the type of a window's marks: its `landmarks`, and each channel's `level` in dB.

    The landmarks are at the first channel's maximum and at the last channel's minimum.
    """
    return np.dtype([("landmarks", LANDMARK, (2,)), ("level", "<f4", (channels,))])


def unknown_marks(count: int, channels: int) -> np.ndarray:
    """Make marks for windows whose samples are not at hand."""
    marks = np.zeros(count, marks_type(channels))
    marks["level"] = np.nan
    return marks


def examine(samples: np.ndarray, starts: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """Find the marks of the windows of (channels, time), and (channels, windows) of flag codes."""
    has_landmarks = window >= _SHORTEST_WITH_LANDMARKS
    if window < _SHORTEST:
        offsets = np.arange(window).repeat(_SHORTEST)
        samples = np.ascontiguousarray(samples[:, (starts[:, None] + offsets).ravel()])
        starts, window = np.arange(len(starts)) * len(offsets), len(offsets)
    channels, count, dtype = len(samples), len(starts), marks_type(len(samples))
    words = np.zeros((count, dtype.itemsize // 4), np.uint32)
    codes = np.empty((channels, count), np.uint8)
    for channel in range(channels):
        row = samples[channel]
        row.setflags(write=False)  # One type for numba to compile, wherever the samples lie.
        has_peaks = has_landmarks and channel == 0
        has_troughs = has_landmarks and channel == channels - 1
        _kernel()(row, starts, window, channel, has_peaks, has_troughs, words, codes[channel])
    return np.ndarray(count, dtype, words), codes


@cache
def _kernel() -> Callable[..., None]:
    from torchentropy.data.quality.marks_kernel import examine_windows  # numba is slow to import.

    return examine_windows


def without_coarseness(codes: np.ndarray) -> np.ndarray:
    """Keep only the codes of true flags. In a coarse channel, what looks like flicker is noise."""
    is_coarse = codes == COARSE
    is_noise = (codes == FLAG_CODES["flicker"]) & is_coarse.any(axis=1, keepdims=True)
    return np.where(is_coarse | is_noise, 0, codes)


def runs(values: np.ndarray) -> Iterable[tuple[int, int]]:
    """Return the ranges over which `values` do not change."""
    edges = ((values[1:] != values[:-1]).nonzero()[0] + 1).tolist()
    return pairwise([0, *edges, len(values)])
