"""Where the windows of a recording lie."""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from torchentropy.data.recording import cut_windows


@dataclass(frozen=True)
class Windowing:
    """How recordings become windows. The fields are those of `torchentropy.archive.Settings`."""

    window: int = 2048
    hop: int | None = None
    channels: tuple[str | int, ...] | None = None
    rate: float | None = None
    resample: float | None = None
    band: float | None = None

    def __post_init__(self) -> None:
        # One spelling of each value, so that settings equal their own JSON round trip.
        for name, count in (("window", self.window), ("hop", self.hop)):
            count = self.window if count is None else count
            if not isinstance(count, Integral) or count < 1:
                raise ValueError(f"--{name} must be a whole number above 0, not {count}")
            object.__setattr__(self, name, int(count))
        for name, hertz in (("rate", self.rate), ("resample", self.resample)):
            if hertz is not None and not 0 < hertz < math.inf:
                raise ValueError(f"--{name} must be a rate in Hz above 0, not {hertz}")
            object.__setattr__(self, name, hertz and float(hertz))
        if self.band is not None:
            if not 0 <= self.band <= (self.resample or math.inf) / 2 or self.band == math.inf:
                raise ValueError(f"--band must be from 0 Hz to half the rate, not {self.band}")
            object.__setattr__(self, "band", float(self.band))
        if self.channels is not None:
            given: Any = [self.channels] if np.isscalar(self.channels) else self.channels
            channels = (str(one) if isinstance(one, str) else int(one) for one in given)
            object.__setattr__(self, "channels", tuple(channels))

    @cached_property
    def step(self) -> int:
        """The hop, as a number."""
        return self.window if self.hop is None else self.hop

    def count(self, samples: int) -> int:
        """The whole windows in so many samples."""
        return (samples - self.window) // self.step + 1 if samples >= self.window else 0

    def samples(self, count: int) -> int:
        """The samples under so many windows."""
        return (count - 1) * self.step + self.window

    def cut(self, span: np.ndarray) -> np.ndarray:
        """View (channels, time), which ends with a window, as (windows, channels, window)."""
        if self.step == self.window:  # The same view, at far less cost.
            return span.reshape(len(span), -1, self.window).swapaxes(0, 1)
        return cut_windows(span, self.window, self.step)

    def check_length(self, samples: int) -> None:
        """Refuse a recording that is shorter than a window."""
        if samples < self.window:
            raise ValueError(
                f"it is too short: {samples} samples, and a window needs {self.window} "
                "(see --window)"
            )


class Cutter:
    """Regroups the consecutive pieces of a recording, (channels, n), into spans of whole windows.

    Attributes:
        length: The samples so far.
    """

    def __init__(self, windowing: Windowing) -> None:
        self.length = self._skip = 0
        self._windowing = windowing
        self._rest: np.ndarray | None = None

    def span(self, piece: np.ndarray) -> np.ndarray | None:
        """The samples under the windows that this piece completes, if it completes any."""
        windowing, length = self._windowing, piece.shape[1]
        self.length += length
        is_aligned = self._rest is None and windowing.step == windowing.window
        if is_aligned and not length % windowing.window:  # The usual case, at less cost.
            return piece
        if self._skip:
            piece, self._skip = piece[:, self._skip :], max(0, self._skip - length)
        if self._rest is not None:
            piece = np.concatenate([self._rest, piece], axis=1)
        length = piece.shape[1]
        count = windowing.count(length)
        used = count * windowing.step
        self._rest = piece[:, used:].copy() if used < length else None  # Its memory is reused.
        self._skip += max(0, used - length)
        return piece[:, : windowing.samples(count)] if count else None
