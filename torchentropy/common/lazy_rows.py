"""Rows of features that are chosen and transformed a chunk at a time, and never copied whole."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

CHUNK_ROWS = 512

Transform = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class LazyRows:
    """Some rows of a matrix, and what is done to them when they are read.

    Attributes:
        values: The matrix, (windows, columns).
        rows: The positions in it of the chosen rows.
        transforms: Applied in order. Each must treat every row on its own.
    """

    values: np.ndarray
    rows: np.ndarray
    transforms: tuple[Transform, ...] = ()

    @classmethod
    def of(cls, values: "np.ndarray | Self") -> Self:
        """Choose all rows of a matrix. `LazyRows` are returned as they are."""
        if isinstance(values, np.ndarray):
            return cls(values, np.arange(len(values)))
        return values

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: np.ndarray | slice) -> Self:
        return replace(self, rows=self.rows[chosen])

    def map(self, transform: Transform) -> Self:
        """Return these rows with one more transform."""
        return replace(self, transforms=(*self.transforms, transform))

    def chunks(self, size: int = CHUNK_ROWS) -> Iterator[np.ndarray]:
        """Yield the transformed rows in order, `size` at a time. No rows give one empty chunk."""
        for first in range(0, max(1, len(self)), size):
            chunk = self.values[self.rows[first : first + size]]
            for transform in self.transforms:
                chunk = transform(chunk)
            yield chunk

    def read(self, size: int = CHUNK_ROWS) -> np.ndarray:
        """Join all of the `chunks` in one array, which suits rows that are few or narrow."""
        return np.concatenate(list(self.chunks(size)))

    def sum(self) -> np.ndarray:
        """Return each column's sum, in float64."""
        return np.asarray(sum(chunk.sum(axis=0, dtype=np.float64) for chunk in self.chunks()))

    def mean(self) -> np.ndarray:
        """Return each column's mean, in float64."""
        return self.sum() / len(self)
