"""The windows that a report shows, and the features that are most worth showing."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from torchentropy.archive import FeatureTable

MAX_WINDOWS = 20_000
TREND_POINTS = 500
# With fewer recordings than this, a trend runs over windows.
TREND_RECORDINGS = 12
STRETCHES = 20
UNLABELLED = "(no label)"


@dataclass(frozen=True, eq=False)
class Excerpt:
    """An even sample of a table's unflagged windows.

    Attributes:
        table: The whole table.
        rows: `source`, `start` and `label` of each window, with a label for those that have none.
        features: A column a feature. Undefined and infinite values are NaN.
    """

    table: FeatureTable
    rows: pd.DataFrame
    features: pd.DataFrame

    @classmethod
    def of(cls, table: FeatureTable) -> "Excerpt":
        """Take at most `MAX_WINDOWS` windows of `table`."""
        usable = np.flatnonzero(table.flags == "")
        if not len(usable):
            raise ValueError("there is nothing to show: no window, or only flagged ones")
        chosen = usable[spread(len(usable), MAX_WINDOWS)]
        rows = table.rows.iloc[chosen].reset_index(drop=True)
        values = table.values[chosen].astype(np.float64)
        values[~np.isfinite(values)] = np.nan
        features = pd.DataFrame(values, columns=table.feature_names)
        return cls(table, rows.fillna({"label": UNLABELLED}), features)

    @cached_property
    def classes(self) -> list[str]:
        """The labels, in the order of the recordings."""
        return self.rows["label"].unique().tolist()

    @cached_property
    def ranking(self) -> list[str]:
        """Features by the share of their variance that lies between classes.

        With one class, stretches of the recording order take the classes' place.
        """
        count = len(self.rows)
        stretches = np.arange(count) * min(STRETCHES, count // 2) // count
        groups = self.rows["label"] if len(self.classes) > 1 else stretches
        share = self.features.groupby(groups).transform("mean").var() / self.features.var()
        return share.fillna(0).round(9).sort_values(ascending=False, kind="stable").index.tolist()

    def leading(self, count: int) -> list[str]:
        """The first `count` features of the ranking, in column order."""
        best = set(self.ranking[:count])
        return [name for name in self.features if name in best]

    @cached_property
    def standardised(self) -> np.ndarray:
        """The features at zero mean and unit variance, with 0 for what is undefined."""
        deviations = self.features.std().replace(0, np.nan)
        return ((self.features - self.features.mean()) / deviations).fillna(0).to_numpy()

    @property
    def unit(self) -> str:
        """What `positions` counts."""
        return "recording" if len(self.table.recordings) >= TREND_RECORDINGS else "window"

    @cached_property
    def positions(self) -> np.ndarray:
        """Each window's place in recording order, from 0."""
        records = self.table.recordings
        owner = pd.Index(records).get_indexer(self.rows["source"])
        if self.unit == "recording":
            return owner
        edges = np.cumsum([0, *(record.windows for record in records.values())])
        return edges[owner] + self.rows["start"].to_numpy() // self.table.settings.step

    @cached_property
    def trend(self) -> pd.DataFrame:
        """Each feature's median at up to `TREND_POINTS` positions."""
        width = self.positions.max() // TREND_POINTS + 1
        return self.features.groupby(self.positions // width * width).median()


def spread(total: int, most: int) -> np.ndarray:
    """Up to `most` evenly spaced positions below `total`."""
    return np.linspace(0, total - 1, min(total, most)).round().astype(int)
