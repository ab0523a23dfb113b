"""A recording's samples, and their windows."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


@dataclass(frozen=True, eq=False)
class Recording:
    """The samples of channels that were recorded together, with their names and rate.

    Attributes:
        samples: A float array, (channels, time). Missing values are NaN.
        channels: A name for each row of `samples`.
        rate: The sampling rate in Hz, or None where it is unknown.
    """

    samples: np.ndarray
    channels: tuple[str, ...]
    rate: float | None = None


def cut_windows(samples: np.ndarray, window: int, hop: int | None = None) -> np.ndarray:
    """View (channels, time) as (windows, channels, window), without copying.

    The tail that fills no window is left out, so a recording shorter than one window gives none.

    Args:
        samples: (channels, time).
        window: Samples in a window.
        hop: Window `i` starts at sample `i * hop`. The default is `window`.

    Returns:
        A read-only view, (windows, channels, window).

    Raises:
        ValueError: `window` or `hop` is below 1, or `samples` has another shape.
    """
    hop = window if hop is None else hop
    if window < 1 or hop < 1:
        raise ValueError(f"window and hop must be at least 1 sample, not {window} and {hop}")
    if samples.ndim != 2:
        raise ValueError(f"samples must have the shape (channels, time), not {samples.shape}")
    if samples.shape[1] < window:
        return np.empty((0, len(samples), window), samples.dtype)
    return sliding_window_view(samples, window, axis=1)[:, ::hop].transpose(1, 0, 2)
