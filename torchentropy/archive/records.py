"""What is known of each recording, and the table of their features."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from torchentropy.archive.settings import Settings
from torchentropy.data import Source


@dataclass(frozen=True)
class Record:
    """One extracted recording.

    Attributes:
        name: The `source` of its rows.
        path: Its file, as an absolute path.
        label: Its class, if known.
        groups: Its group, load, bearing or speed, where the input gives them.
        channels: The names that the file gives the channels that were read.
        rate: The rate of its windows in Hz, after any resampling, if known.
        file_rate: The rate before resampling.
        windows: How many rows it has.
        flagged: For "gap" and "dead", the ranges `[first, stop)` of windows with that flag.
        digests: A hash of each channel's decoded samples, equal for copies of a recording.
        fingerprint: Changes when the file, or what the input says about it, changes.
    """

    name: str
    path: str
    label: str | None
    groups: dict[str, str]
    channels: tuple[str, ...]
    rate: float | None
    file_rate: float | None
    windows: int
    flagged: dict[str, list[list[int]]]
    digests: tuple[str, ...]
    fingerprint: str

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Record":
        """A record from the JSON form of its fields."""
        tuples: dict[str, Any] = {name: tuple(config[name]) for name in ("channels", "digests")}
        return cls(**config | tuples)

    def to_source(self) -> Source:
        """A source that reads the same channels of the same file again, at the same rate."""
        return Source(
            Path(self.path),
            self.name,
            self.label,
            self.file_rate,
            self.channels,
            self.groups,
            self.rate,
        )

    def count(self, flag: str) -> int:
        """How many of its windows carry `flag`."""
        return sum(stop - first for first, stop in self.flagged.get(flag, ()))


@dataclass(frozen=True)
class Extracted:
    """A recording and its features, as float32 rows in a file that may be on disk."""

    record: Record
    values: IO[bytes]

    def read(self, first: int, stop: int, width: int) -> np.ndarray:
        """The rows from `first` up to `stop`, of `width` features each."""
        self.values.seek(4 * width * first)
        data = self.values.read(4 * width * (stop - first))
        return np.frombuffer(data, np.float32).reshape(stop - first, width)


@dataclass(frozen=True)
class Failure:
    """A recording that gave no features, and why."""

    name: str
    cause: str


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """The features of many recordings: a row a window, in recording order.

    Attributes:
        rows: `source`, `start` (in samples, after any resampling) and `label` of each window.
        values: Float32 features, windows × features.
        flags: "gap" where a channel has NaN or infinity, "dead" where one is stuck, else "".
        feature_names: The columns of `values`.
        channels: The channel names in `feature_names`.
        rate: The rate of the windows in Hz, if any recording states it.
        settings: How the features were made.
        recordings: The `Record` of each source.
        failures: The cause, for each source that gave no rows.
    """

    rows: pd.DataFrame
    values: np.ndarray
    flags: np.ndarray
    feature_names: list[str]
    channels: tuple[str, ...]
    rate: float | None
    settings: Settings
    recordings: dict[str, Record]
    failures: dict[str, str] = field(default_factory=dict)

    def to_pandas(self) -> pd.DataFrame:
        """`rows` and the features side by side, as `pandas.read_parquet` gives a store."""
        features = pd.DataFrame(self.values, columns=self.feature_names, index=self.rows.index)
        return pd.concat([self.rows, features], axis=1)


def describe_rows(
    records: Sequence[Record], hop: int, chosen: np.ndarray | None = None
) -> tuple[pd.DataFrame, np.ndarray]:
    """The `rows` and `flags` of the windows of `records`, or of the `chosen` ones (ascending)."""
    edges = np.cumsum([0, *(record.windows for record in records)])
    if chosen is None:
        chosen = np.arange(edges[-1])
    owner = np.searchsorted(edges, chosen, side="right") - 1
    rows = pd.DataFrame(
        {
            "source": np.array([record.name for record in records], object)[owner],
            "start": (chosen - edges[owner]) * hop,
            "label": np.array([record.label for record in records], object)[owner],
        }
    )
    flags = np.full(len(chosen), "", "U4")
    for record, edge in zip(records, edges, strict=False):
        for flag, ranges in record.flagged.items():
            for first, stop in np.searchsorted(chosen, np.add(ranges, edge)):
                flags[first:stop] = flag
    return rows, flags
