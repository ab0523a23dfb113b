"""The features of many recordings, in memory."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from torchentropy.archive.settings import Settings
from torchentropy.common.notes import Note
from torchentropy.data.pipeline.records import Record, labels_of
from torchentropy.data.quality.flags import FLAG_TYPE
from torchentropy.data.quality.marks import unknown_marks
from torchentropy.data.sources.selection import Where, select
from torchentropy.data.sources.source import Source

if TYPE_CHECKING:
    import pandas as pd

    from torchentropy.features import Column


class TableNote(StrEnum):
    """The kinds of note that a store gives its table or its records."""

    NO_LEVELS = "no_levels"
    WITHDRAWN = "withdrawn"
    #: The store kept only the text of this note.
    FROM_OLDER_STORE = "from_older_store"


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """The features of many recordings: a row a window, in recording order.

    Attributes:
        rows: `source`, `start` (in samples, after any resampling) and `label` of each window.
        values: Float32 features, windows × features.
        flags: Why a window is not fit to use, such as "gap" or "dead"; "" for a valid one.
        feature_names: The columns of `values`.
        channels: The channel names in `feature_names`.
        rate: The rate of the windows in Hz, if any recording states it.
        settings: How the features were made.
        recordings: The `Record` of each source.
        failures: The cause, for each source that could not be read when it was last tried.
        failed_labels: The class of each of those that has one.
        marks: What each window's samples show. `marks["level"]` is each channel's RMS in dB, about
            its mean and against 1 in the file's units; NaN where the store does not have it.
        withdrawn: The recordings whose files were deleted from their folder.
        unfinished: If the store lacks rows that it should have, why, and what finishes it.
        notes: What else to know of these rows. Each has a `kind` and `facts`.
        failed_conditions: The conditions of each source in `failures`.
        seconds: If it was measured, how long computing the features took, without reading.
    """

    rows: "pd.DataFrame"
    values: np.ndarray
    flags: np.ndarray
    feature_names: list[str]
    channels: tuple[str, ...]
    rate: float | None
    settings: Settings
    recordings: dict[str, Record]
    failures: dict[str, str] = field(default_factory=dict)
    failed_labels: dict[str, str] = field(default_factory=dict)
    marks: np.ndarray = field(default_factory=lambda: np.empty(0))
    withdrawn: frozenset[str] = frozenset()
    unfinished: str | None = None
    notes: tuple[Note, ...] = ()
    failed_conditions: dict[str, dict[str, str]] = field(default_factory=dict)
    seconds: float | None = None

    def __post_init__(self) -> None:
        if len(self.marks) != len(self.values) or not self.marks.dtype.names:
            object.__setattr__(self, "marks", unknown_marks(len(self.values), len(self.channels)))

    @property
    def columns(self) -> list["Column"]:
        """What each column of `values` is."""
        return self.settings.module.columns(self.channels, self.rate) if self.channels else []

    def to_pandas(self) -> "pd.DataFrame":
        """Join `rows`, `flag`, the features and the recordings' conditions in one frame.

        Without conditions, that is what `pandas.read_parquet` gives of a store. `flag` is null for
        a valid window. A condition is text, and one named like another column gets the prefix
        `condition.`.

        Returns:
            A row for each window, with the columns in that order.
        """
        import pandas as pd
        import pyarrow as pa

        flags = pa.array(self.flags, pa.string(), mask=self.flags == "").to_pandas()
        rows = self.rows.assign(flag=flags.set_axis(self.rows.index))
        features = pd.DataFrame(self.values, columns=self.feature_names, index=self.rows.index)
        frame = pd.concat([rows, features], axis=1)
        stated = {name: record.groups for name, record in self.recordings.items()}
        conditions = pd.DataFrame(list(stated.values()), list(stated))
        conditions.columns = [f"condition.{name}" if name in frame else name for name in conditions]
        return frame.join(conditions, on="source") if len(conditions.columns) else frame

    def without(self, names: Collection[str]) -> "FeatureTable":
        """Leave some recordings out.

        Args:
            names: Their keys in `recordings`. Other names are ignored.

        Returns:
            A table of the rest.
        """
        is_named = self.rows["source"].isin(names).to_numpy()
        kept = ~is_named if is_named.any() else slice(None)  # A slice copies no features.
        return replace(
            self,
            rows=self.rows[kept].reset_index(drop=True),
            values=self.values[kept],
            flags=self.flags[kept],
            marks=self.marks[kept],
            recordings={
                name: record for name, record in self.recordings.items() if name not in names
            },
            withdrawn=self.withdrawn.difference(names),
        )

    def select(self, where: Where | None = None, label_by: str | None = None) -> "FeatureTable":
        """Choose recordings by their conditions, or take their classes from a condition.

        Args:
            where: The conditions or labels to keep, as in `{"load": [0, 1]}`.
            label_by: The condition whose values become the labels.

        Returns:
            A table of the chosen recordings, with the failures that would have been chosen.

        Raises:
            ValueError: No recording has such a condition, or none matches.
        """
        if not where and label_by is None:
            return self
        sources = [record.to_source() for record in self.recordings.values()]
        for name in self.failures:
            if name not in self.recordings:
                label, groups = self.failed_labels.get(name), self.failed_conditions.get(name, {})
                sources.append(Source(Path(name), name, label, groups=groups))
        chosen = select(sources, where, label_by)
        labels = {source.name: source.label for source in chosen}
        kept = self.without(self.recordings.keys() - labels.keys())
        return replace(
            kept,
            rows=kept.rows.assign(label=kept.rows["source"].map(labels)),
            recordings={
                name: replace(record, label=labels[name])
                for name, record in kept.recordings.items()
            },
            failures={name: cause for name, cause in self.failures.items() if name in labels},
            failed_labels=labels_of(chosen, self.failures),
        )


def describe_rows(
    records: Sequence[Record], hop: int, chosen: np.ndarray | None = None
) -> tuple["pd.DataFrame", np.ndarray]:
    """Make a table's `rows` and `flags`, for all windows or the `chosen` ones (ascending)."""
    import pandas as pd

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
    flags = np.zeros(len(chosen), FLAG_TYPE)
    for record, edge in zip(records, edges, strict=False):
        for flag, ranges in record.flagged.items():
            for first, stop in np.searchsorted(chosen, np.add(ranges, edge)):
                flags[first:stop] = flag
    return rows, flags
