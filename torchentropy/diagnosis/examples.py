"""From a table of features to the labelled windows that are fit to learn from."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from torchentropy.archive import FeatureTable, Settings
from torchentropy.data.curation import Candidate, Curated, curate

# Fewer features than this can agree in two different windows by chance.
_IDENTIFYING_FEATURES = 8


@dataclass(frozen=True, eq=False)
class Examples(Curated):
    """The curated windows of a table, with their features."""

    table: FeatureTable

    @classmethod
    def from_table(cls, table: FeatureTable) -> Self:
        """Leave out what cannot be used. Refuse copies under two labels, and a single class."""
        starts, keys = table.rows["start"].to_numpy(), _keys(table)
        columns = starts, table.flags, table.marks, keys
        candidates = [
            Candidate(table.recordings[name], rows, *(column[rows] for column in columns))
            for name, rows in table.rows.groupby("source", sort=False).indices.items()
        ]
        window = table.settings.window
        curated = curate(candidates, table.failures, table.failed_labels, window, table.rate)
        curated.notes.extend(table.notes)
        return cls(**vars(curated), table=table)

    @property
    def values(self) -> np.ndarray:
        """The features, (windows, features)."""
        is_whole = len(self.rows) == len(self.table.values)
        return self.table.values if is_whole else self.table.values[self.rows]


def recipe_name(settings: Settings, head: str) -> str:
    """The features and the head, such as "mhde + extension"."""
    return f"{settings.extractor['name'] or 'custom features'} + {head}"


def _keys(table: FeatureTable) -> np.ndarray:
    """A hash of each row's features, if some rows have no landmarks, as in a store of format 1."""
    if (table.marks["landmarks"]["place"].any(axis=1) | (table.flags != "")).all():
        return np.zeros(len(table.values), np.uint64)
    hashes = pd.util.hash_pandas_object(pd.DataFrame(table.values, copy=False), index=False)
    return hashes.to_numpy() * (np.isfinite(table.values).sum(axis=1) >= _IDENTIFYING_FEATURES)
