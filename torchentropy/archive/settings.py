"""Everything that decides the features of a recording."""

import json
import math
from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Settings:
    """How recordings become features. Rows made with equal settings are comparable.

    Args:
        extractor: The result of `Extractor.to_config()`.
        window: Samples in a window, after any resampling.
        hop: Samples between the starts of windows. None becomes `window`.
        channels: Names or positions. None takes each recording's signals.
        rate: The sampling rate, in Hz, of files that state none.
        resample: The rate, in Hz, to bring every recording to.
    """

    extractor: dict[str, Any]
    window: int = 2048
    hop: int | None = None
    channels: tuple[str | int, ...] | None = None
    rate: float | None = None
    resample: float | None = None

    def __post_init__(self) -> None:
        for name, count in (("window", self.window), ("hop", self.step)):
            if not isinstance(count, int) or count < 1:
                raise ValueError(f"--{name} must be a whole number above 0, not {count}")
        for name, hertz in (("rate", self.rate), ("resample", self.resample)):
            if hertz is not None and not 0 < hertz < math.inf:
                raise ValueError(f"--{name} must be a rate in Hz above 0, not {hertz}")
        # One spelling of each value, so that settings equal their own JSON round trip.
        object.__setattr__(self, "extractor", json.loads(json.dumps(self.extractor)))
        object.__setattr__(self, "hop", self.step)
        if self.channels is not None:
            channels = [self.channels] if isinstance(self.channels, str) else self.channels
            object.__setattr__(self, "channels", tuple(channels))

    @property
    def step(self) -> int:
        """The hop, as a number."""
        return self.window if self.hop is None else self.hop

    def to_config(self) -> dict[str, Any]:
        """A plain dict for JSON."""
        return asdict(self)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Settings":
        """The inverse of `to_config`."""
        return cls(**config)
