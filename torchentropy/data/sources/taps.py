"""How a caller measures a whole recording in the same pass that cuts its windows."""

from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    import numpy as np

#: The name and the unit of each channel.
NamedUnits = tuple[tuple[str, str], ...]


class Meter(Protocol):
    """Measures one recording, a piece at a time."""

    def add(self, piece: "np.ndarray") -> None:
        """Take the next samples, (channels, n), whose memory is reused afterwards."""

    def result(self) -> "np.ndarray":
        """Return what was measured, once every piece has been added."""


class Tap(Protocol):
    """Goes with a source to its reader, which may be another process."""

    @property
    def like(self) -> NamedUnits:
        """The channels whose units the recording is converted to, where that is only a factor."""

    def meter(self, channels: NamedUnits, rate: float | None) -> Meter:
        """Return a meter for a recording with these channels and this rate."""
