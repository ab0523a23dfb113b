"""A linear discriminant that expects the next recording to be at another load or speed."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.utils.extmath import randomized_svd

# A feature that differs much between faults also moves much with load and speed, which windows
# from one condition cannot show. This share of the variance between classes stands in for it.
DRIFT_SHARE = 0.2
MAX_FACTORS = 32
_ROWS_PER_FACTOR = 4
_SMALLEST_SCALE = 1e-6


@dataclass(frozen=True, eq=False)
class Discriminant:
    """Class means, and a Mahalanobis distance whose covariance is a diagonal plus a few factors.

    That form needs few windows, and its cost grows only in step with the number of features.

    Attributes:
        means: (classes, features).
        scale: Each feature's own spread, (features,).
        axes: Orthonormal directions in which scaled features vary together, (factors, features).
        stretch: The standard deviation along each axis, (factors,).
    """

    means: np.ndarray
    scale: np.ndarray
    axes: np.ndarray
    stretch: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, targets: np.ndarray, seed: int = 0) -> Self:
        """Fit to features and class numbers from 0. Every class weighs the same."""
        sizes = np.bincount(targets)
        means = np.stack([features[targets == target].mean(axis=0) for target in range(len(sizes))])
        weights = 1 / np.sqrt(np.maximum(sizes - 1, 1) * len(sizes))
        residuals = (features - means[targets]) * weights[targets, None]
        variance = (residuals**2).sum(axis=0) + DRIFT_SHARE * means.var(axis=0)
        freedom = _degrees_of_freedom(sizes)
        # Among a handful of windows, some feature agrees by chance and would outweigh the rest.
        spread = np.sqrt(variance + np.median(variance) / (1 + freedom) ** 2)
        spread[spread < _SMALLEST_SCALE] = 1

        count = min(MAX_FACTORS, freedom // _ROWS_PER_FACTOR, len(spread) - 1)
        _, lengths, directions = randomized_svd(residuals / spread, count + 1, random_state=seed)
        # The first direction left out gives the level of sampling noise in those that are kept.
        factors = directions[:-1] * np.sqrt(lengths[:-1, None] ** 2 - lengths[-1] ** 2)
        own = np.sqrt(np.maximum(1 - (factors**2).sum(axis=0), _SMALLEST_SCALE))
        _, lengths, axes = np.linalg.svd(factors / own, full_matrices=False)
        return cls(means, spread * own, axes, np.sqrt(1 + lengths**2))

    def whiten(self, offsets: np.ndarray) -> np.ndarray:
        """Express offsets (..., features) in standard deviations, still a column a feature."""
        scaled = offsets / self.scale
        return scaled - (scaled @ self.axes.T * (1 - 1 / self.stretch)) @ self.axes

    def distances(self, features: np.ndarray) -> np.ndarray:
        """Measure from each row to each class, in root-mean-square standard deviations."""
        return cdist(self.whiten(features), self.whiten(self.means)) / np.sqrt(len(self.scale))

    def scores(self, features: np.ndarray) -> np.ndarray:
        """Score each row for each class: (rows, classes), largest for the nearest class."""
        return -(self.distances(features) ** 2)


def _degrees_of_freedom(sizes: np.ndarray) -> int:
    # As classes weigh the same, the small ones bound how much the windows can show.
    spare = sizes[sizes > 1] - 1
    if not len(spare):
        return 0
    return round(len(spare) ** 2 / np.sum(1 / spare))
