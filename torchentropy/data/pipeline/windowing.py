"""Where the windows of a recording lie."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from torchentropy.common.option_names import option
from torchentropy.common.options import WindowingOptions
from torchentropy.data.recording import cut_windows


@dataclass(frozen=True)
class Windowing(WindowingOptions):
    """How recordings become windows: the options, with the window and the hop settled."""

    window: int = 2048
    # `WindowingOptions` makes a tuple of whatever was given.
    channels: tuple[str | int, ...] | None = None

    def __post_init__(self) -> None:
        if self.window is None:
            raise ValueError(f"{option('window')} must be a whole number above 0, not None")
        if self.hop is None:
            object.__setattr__(self, "hop", self.window)
        super().__post_init__()

    @cached_property
    def step(self) -> int:
        """The samples between the starts of windows."""
        return self.window if self.hop is None else self.hop

    def count(self, samples: int) -> int:
        """Count the whole windows in so many samples."""
        return (samples - self.window) // self.step + 1 if samples >= self.window else 0

    def samples(self, count: int) -> int:
        """Count the samples under so many windows."""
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
                f"(see {option('window')})"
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
        """Return the samples under the windows that this piece completes, if it completes any."""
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
