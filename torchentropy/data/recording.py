"""A recording, where it comes from, and its windows."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


@dataclass(frozen=True, eq=False)
class Recording:
    """Signals sampled together.

    Attributes:
        samples: A float array, (channels, time). Missing values are NaN.
        channels: A name for each row of `samples`.
        rate: The sampling rate in Hz, or None where it is unknown.
    """

    samples: np.ndarray
    channels: tuple[str, ...]
    rate: float | None = None


@dataclass(frozen=True)
class Source:
    """A recording's file, and what its folder, manifest or data set says of it.

    Attributes:
        path: The file.
        name: Its identity in a store. `find_sources` uses the absolute path.
        label: Its class.
        rate: The sampling rate in Hz, used if the file states none.
        channels: The channels to read if the user chooses none.
        groups: Conditions that an evaluation can hold out, such as "load" or "bearing".
        resample: The rate to bring it to if the user chooses none.
        origin: The INPUT that it was found in, with an absolute path.
        folder: The folder that was listed to find it, if one was.
    """

    path: Path
    name: str
    label: str | None = None
    rate: float | None = None
    channels: tuple[str | int, ...] | None = None
    groups: dict[str, str] = field(default_factory=dict, hash=False)
    resample: float | None = None
    origin: str | None = field(default=None, compare=False)
    folder: str | None = field(default=None, compare=False)

    @property
    def has_folder_label(self) -> bool:
        """Whether its label is only the name of a folder that it lies in."""
        return self.label is not None and self.folder is not None and self.origin == self.folder


def cut_windows(samples: np.ndarray, window: int, hop: int | None = None) -> np.ndarray:
    """View (channels, time) as (windows, channels, window), without copying.

    Window `i` starts at sample `i * hop`; `hop` defaults to `window`. The tail that fills no
    window is left out, so a recording shorter than one window gives none.
    """
    hop = window if hop is None else hop
    if window < 1 or hop < 1:
        raise ValueError(f"window and hop must be at least 1 sample, not {window} and {hop}")
    if samples.ndim != 2:
        raise ValueError(f"samples must have the shape (channels, time), not {samples.shape}")
    if samples.shape[1] < window:
        return np.empty((0, len(samples), window), samples.dtype)
    return sliding_window_view(samples, window, axis=1)[:, ::hop].transpose(1, 0, 2)
