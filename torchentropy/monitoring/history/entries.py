"""One recording in a machine's log: what it showed, what it was called, and when it arrived."""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from torchentropy.data import Source
from torchentropy.data.pipeline.records import Record
from torchentropy.data.quality.flags import BLINDING_FLAGS, FLAGS
from torchentropy.features.bands import BANDS
from torchentropy.monitoring.features import SCALES
from torchentropy.monitoring.rotor.gauges import blank_gauges

#: The arrays of `Profiles` that an entry keeps, and how many values each has for a channel.
_WIDTHS = {"levels": BANDS, "entropies": SCALES}
_FLOAT = "<f8"


@dataclass(frozen=True, eq=False)
class Profiles:
    """The mean features of some recordings.

    Attributes:
        levels: In dB, (recordings, channels, bands). NaN for a channel that shows nothing.
        entropies: (recordings, channels, scales).
        windows: How many windows each is the mean of.
    """

    levels: np.ndarray
    entropies: np.ndarray
    windows: np.ndarray

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, chosen: np.ndarray | Sequence[int] | slice) -> "Profiles":
        return Profiles(self.levels[chosen], self.entropies[chosen], self.windows[chosen])

    @classmethod
    def joined(cls, parts: Sequence["Profiles"]) -> "Profiles":
        """Return the profiles of all the parts, one part after another."""
        return cls(
            np.concatenate([part.levels for part in parts]),
            np.concatenate([part.entropies for part in parts]),
            np.concatenate([part.windows for part in parts]),
        )

    @classmethod
    def of(cls, entries: Sequence["Entry"], channels: int) -> "Profiles":
        """Return the profiles of these entries, with NaN for what one lacks."""
        arrays = {}
        for name, width in _WIDTHS.items():
            blank = _packed(np.full((channels, width), np.nan))
            rows = b"".join(b64decode(entry.features.get(name, blank)) for entry in entries)
            arrays[name] = np.frombuffer(rows, _FLOAT).reshape(len(entries), channels, width)
        return cls(**arrays, windows=np.array([entry.windows for entry in entries], int))

    def features_of(self, row: int) -> dict[str, str]:
        """Return one profile as an entry keeps it."""
        return {name: _packed(getattr(self, name)[row]) for name in _WIDTHS}


@dataclass
class Entry:
    """A recording, known by its samples. Nothing that later happens to its file removes it.

    Attributes:
        digest: The hash of its samples. It is "" for a file that cannot be read, whose entry lasts
            only as long as that is so.
        names: Every name that it has had, the first one first.
        name: The one that it goes by.
        arrival: The number of the run that brought it, among those that brought any.
        arrived: When that was, in Unix seconds by the computer's clock.
        time: When it was made, in ISO 8601, if that was known on arrival or a manifest says so.
        new_time: The time in a later name. It is shown if `time` is unusable, but orders nothing.
        overwrites: How many other recordings had had its first name.
        repeats: The other times under which its samples have come.
        is_outside: Whether it only ever came as a `baseline`.
        path, groups, rate, channels: What it takes to read its file again.
        features: Its profile, packed.
        windows: How many windows that is the mean of.
        opening: A hash of its first window, by which a file that has grown is known.
        defect: Why it cannot vouch for the machine, if so.
        dead_channels: The channels whose sensors are dead, if that is why.
        gauges: A `GAUGE` for each channel, packed. It is "" if its file was gone before that.
        bearing: The verdict of its bearing analysis, if it has had one.
        bearing_summary: That verdict's evidence, or why there is no verdict.
        bearing_stamp: A hash of the speed and the bearing that it was last analysed with.
    """

    digest: str
    names: list[str]
    name: str
    arrival: int
    arrived: float
    time: str | None = None
    new_time: str | None = None
    overwrites: int = 0
    repeats: list[str] = field(default_factory=list)
    is_outside: bool = False
    path: str = ""
    groups: dict[str, str] = field(default_factory=dict)
    rate: float | None = None
    channels: list[str | int] = field(default_factory=list)
    features: dict[str, str] = field(default_factory=dict)
    windows: int = 0
    opening: str = ""
    defect: str | None = None
    is_clipped: bool = False
    gauges: str = ""
    bearing: str | None = None
    bearing_summary: str = ""
    bearing_stamp: str = ""
    dead_channels: list[str] = field(default_factory=list)

    @property
    def unfitness(self) -> str | None:
        """Why it cannot show the machine healthy: a defect, or else clipping."""
        if self.is_clipped and not self.defect:
            return f"it has {FLAGS['clipped']}"
        return self.defect

    def go_by(self, source: Source) -> None:
        """Take the name of a file that holds these samples, and what the input says of it."""
        self.name, self.path = source.name, str(source.path)
        self.groups, self.rate = self.groups | source.groups, source.rate or self.rate
        self.channels = [*(source.channels or self.channels)]

    def take_gauges(self, record: Record) -> None:
        """Keep what was measured as its file was read, but not of the sensors that spoil it."""
        if record.tapped is None:
            return
        gauges = record.tapped.copy()
        if self.defect:
            broken = {name for flag in BLINDING_FLAGS for name in record.sensors.get(flag, ())}
            gauges[[name in broken or not broken for name in record.channels]] = blank_gauges(1)
        self.gauges = b64encode(gauges.tobytes()).decode()

    def to_source(self) -> Source:
        """Describe the recording as an input, to read it again."""
        channels = tuple(self.channels) or None
        return Source(Path(self.path), self.name, None, self.rate, channels, self.groups)


def _packed(values: np.ndarray) -> str:
    return b64encode(values.astype(_FLOAT).tobytes()).decode()
