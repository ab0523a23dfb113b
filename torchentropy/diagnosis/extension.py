"""The extension-theory classifier."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data


class ExtensionClassifier(ClassifierMixin, BaseEstimator):
    """Classify by how deep each feature lies in each class's interval.

    A class's *classical domain* for a feature is [a, b] = mean ± `spread` standard deviations.
    The *node domain* [c, d] is the hull of all classes' domains. With ρ = max(a − x, x − b), and
    ρ₀ the same for [c, d], the correlation of a value x with the class is

    - −ρ / (b − a) inside [a, b]: 0.5 at the centre and 0 at the ends;
    - ρ / (ρ₀ − ρ) outside it;
    - −1 − ρ / (d − c) beyond an end that both domains share, where ρ₀ − ρ is zero.

    The class with the largest weighted mean correlation wins.

    Args:
        spread: Half-width of a classical domain in standard deviations. By Chebyshev's
            inequality, 4.47 holds 95% of any distribution.
        weights: One non-negative weight a feature; equal by default.

    Attributes:
        classes_: The class labels.
        classical_domains_: Lower and upper ends, (classes, features, 2).
        node_domains_: Lower and upper ends, (features, 2).
        weights_: The weights, scaled to sum to 1.

    Example:
        >>> classifier = ExtensionClassifier().fit([[0.0], [0.1], [1.0], [1.1]], list("aabb"))
        >>> classifier.predict([[0.9]]).tolist()
        ['b']
    """

    def __init__(self, spread: float = 4.47, weights: ArrayLike | None = None) -> None:
        self.spread = spread
        self.weights = weights

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Find the domains from features (samples, features) and their labels."""
        features, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        if not 0 < self.spread < np.inf:
            raise ValueError(f"spread must be a positive number, not {self.spread}")
        self.weights_ = self._scaled_weights(features.shape[1])
        self.classes_ = np.unique(labels)
        self.classical_domains_ = np.stack(
            [self._domains(features[labels == label]) for label in self.classes_]
        )
        return self

    @property
    def node_domains_(self) -> np.ndarray:
        return _hull(self.classical_domains_)

    def correlations(self, X: ArrayLike) -> np.ndarray:
        """Each feature's correlation with each class, (samples, classes, features).

        These explain a decision: a value is positive where the feature lies in the class's domain.
        """
        check_is_fitted(self)
        features = validate_data(self, X, dtype=np.float64, reset=False)
        return correlate(features, self.classical_domains_)

    def class_scores(self, X: ArrayLike) -> np.ndarray:
        """The weighted mean correlation with each class, (samples, classes)."""
        return (self.correlations(X) * self.weights_).sum(axis=-1)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """The class scores; for two classes, as in scikit-learn, the second's less the first's."""
        scores = self.class_scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class with the largest score."""
        best = self.class_scores(X).argmax(axis=1)
        return self.classes_[best]

    def _domains(self, members: np.ndarray) -> np.ndarray:
        # Measured from the first member, a constant feature has a domain of exactly no width.
        offsets = members - members[0]
        centre = members[0] + offsets.mean(axis=0)
        half_width = self.spread * offsets.std(axis=0, ddof=min(1, len(members) - 1))
        return np.stack([centre - half_width, centre + half_width], axis=-1)

    def _scaled_weights(self, count: int) -> np.ndarray:
        weights = np.ones(count) if self.weights is None else np.asarray(self.weights, dtype=float)
        if weights.shape != (count,) or (weights < 0).any() or not 0 < weights.sum() < np.inf:
            raise ValueError(f"weights must be {count} non-negative numbers, not all zero")
        return weights / weights.sum()


def correlate(features: np.ndarray, domains: np.ndarray) -> np.ndarray:
    """The correlations of (samples, features) with classical domains (classes, features, 2)."""
    x = features[:, None, :]
    a, b = np.moveaxis(domains, -1, 0)
    c, d = _hull(domains).T
    distance = np.maximum(a - x, x - b)
    # ρ₀ − ρ, written with the ends' differences so that a shared end gives exactly zero.
    gap = np.where(x > b, np.maximum(b - d, c - x - distance), np.maximum(c - a, x - d - distance))
    with np.errstate(divide="ignore", invalid="ignore"):
        inside = np.where(b > a, -distance / (b - a), 0.5)
        beyond_shared_end = -1 - np.where(d > c, distance / (d - c), 0)
        outside = np.where(gap < 0, distance / gap, beyond_shared_end)
    return np.where(distance <= 0, inside, outside)


def _hull(domains: np.ndarray) -> np.ndarray:
    return np.stack([domains[..., 0].min(axis=0), domains[..., 1].max(axis=0)], axis=-1)
