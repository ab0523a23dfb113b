"""The extension-theory classifier."""

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

# One number is fitted on them, and each costs a correlation for every class and feature.
_TEMPERATURE_ROWS = 256


class ExtensionClassifier(ClassifierMixin, BaseEstimator):
    """Classify by how deep each feature lies in each class's interval.

    A class's classical domain for a feature is [a, b] = mean ± `spread` standard deviations.
    The node domain [c, d] is the hull of all classes' domains. With ρ = max(a − x, x − b), and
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
        temperature_: What `predict_proba` divides the class scores by.

    Example:
        >>> classifier = ExtensionClassifier().fit([[0.0], [0.1], [1.0], [1.1]], list("aabb"))
        >>> classifier.predict([[0.9]]).tolist()
        ['b']
    """

    def __init__(self, spread: float = 4.47, weights: ArrayLike | None = None) -> None:
        self.spread = spread
        self.weights = weights

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Find each class's domains.

        Args:
            X: Finite features, (samples, features).
            y: Each sample's label.

        Returns:
            This classifier.

        Raises:
            ValueError: The features, the labels, `spread` or `weights` are not valid.
        """
        features, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        if not 0 < self.spread < np.inf:
            raise ValueError(f"spread must be a positive number, not {self.spread}")
        self.weights_ = self._scaled_weights(features.shape[1])
        self.classes_ = np.unique(labels)
        classes = [features[labels == label] for label in self.classes_]
        self.classical_domains_ = np.stack([self._domains(members) for members in classes])
        self.temperature_ = self._temperature(classes) if len(classes) > 1 else 1.0
        return self

    @property
    def node_domains_(self) -> np.ndarray:
        return _hull(self.classical_domains_)

    def correlations(self, X: ArrayLike) -> np.ndarray:
        """Compute each feature's correlation with each class, which explains a decision.

        Args:
            X: Features, (samples, features).

        Returns:
            (samples, classes, features), positive where the feature lies in the class's domain.
        """
        check_is_fitted(self)
        features = validate_data(self, X, dtype=np.float64, reset=False)
        return correlate(features, self.classical_domains_)

    def class_scores(self, X: ArrayLike) -> np.ndarray:
        """Compute the weighted mean correlation with each class.

        Args:
            X: Features, (samples, features).

        Returns:
            The scores, (samples, classes).
        """
        return (self.correlations(X) * self.weights_).sum(axis=-1)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Compute the class scores in scikit-learn's form.

        Args:
            X: Features, (samples, features).

        Returns:
            (samples, classes). For two classes, the second's score less the first's, (samples,).
        """
        scores = self.class_scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Estimate probabilities as the softmax of the class scores over `temperature_`.

        The method itself has no probabilities. These keep its ranking of each sample's classes.

        Args:
            X: Features, (samples, features).

        Returns:
            The probabilities, (samples, classes).
        """
        return softmax(self.class_scores(X) / self.temperature_, axis=1)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Choose the class with the largest score.

        Args:
            X: Features, (samples, features).

        Returns:
            Each sample's label.
        """
        best = self.class_scores(X).argmax(axis=1)
        return self.classes_[best]

    def _domains(self, members: np.ndarray) -> np.ndarray:
        # Measured from the first member, a constant feature has a domain of exactly no width.
        offsets = members - members[0]
        centre = members[0] + offsets.mean(axis=0)
        half_width = self.spread * offsets.std(axis=0, ddof=min(1, len(members) - 1))
        return np.stack([centre - half_width, centre + half_width], axis=-1)

    def _temperature(self, classes: list[np.ndarray]) -> float:
        """Find the temperature whose probabilities fit the training samples best.

        A class of n samples counts as (n + 1)/(n + 2) sure, which is Platt's target. That keeps
        classes that do not overlap from giving 0 and 1.
        """
        most = max(1, _TEMPERATURE_ROWS // len(classes))
        samples = [members[:: math.ceil(len(members) / most)] for members in classes]
        counts = [len(sample) for sample in samples]
        scores = correlate(np.concatenate(samples), self.classical_domains_) @ self.weights_
        is_own = np.repeat(np.eye(len(classes), dtype=bool), counts, axis=0)
        doubt = np.repeat([1 / (len(members) + 2) for members in classes], counts)
        leads = scores[~is_own].reshape(len(scores), -1) - scores[is_own][:, None]

        def loss(log_temperature: float) -> float:
            log_odds_against = logsumexp(leads / np.exp(log_temperature), axis=1)
            return np.mean(np.logaddexp(0, log_odds_against) - doubt * log_odds_against)

        return float(np.exp(minimize_scalar(loss, bounds=(-7, 7), options={"xatol": 1e-3}).x))

    def _scaled_weights(self, count: int) -> np.ndarray:
        weights = np.ones(count) if self.weights is None else np.asarray(self.weights, dtype=float)
        if weights.shape != (count,) or (weights < 0).any() or not 0 < weights.sum() < np.inf:
            raise ValueError(f"weights must be {count} non-negative numbers, not all zero")
        return weights / weights.sum()


def correlate(features: np.ndarray, domains: np.ndarray) -> np.ndarray:
    """Correlate (samples, features) with classical domains (classes, features, 2)."""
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
