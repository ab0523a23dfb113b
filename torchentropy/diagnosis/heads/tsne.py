"""t-SNE that can place new points."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from scipy.special import entr, softmax
from sklearn import manifold
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

MAX_TRAINING_POINTS = 3000
_POINTS_PER_CHUNK = 64
_BISECTIONS = 40
_PLACEMENT_STEPS = 100
_MOMENTUM = 0.85


class TSNE(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """t-SNE to any number of dimensions, as a transformer for a scikit-learn `Pipeline`.

    `fit` is scikit-learn's exact method. Its time and memory grow with the square of the number of
    points, so it refuses more than 3,000. `transform` moves each new point alone to where it best
    keeps its neighbours in the frozen training embedding. A training point keeps its own place.

    Args:
        n_components: Dimensions of the embedding.
        perplexity: The effective number of neighbours; at most a third of the points is used.
        max_iter: Gradient steps in `fit`, at least 250.
        random_state: Seeds the start of the fit.

    Attributes:
        points_: The training points, (points, features).
        embedding_: Their places, (points, n_components).
        perplexity_: The perplexity used.
        n_iter_: The gradient steps taken.
    """

    def __init__(
        self,
        n_components: int = 8,
        perplexity: float = 30.0,
        max_iter: int = 1000,
        random_state: int | None = 0,
    ) -> None:
        self.n_components = n_components
        self.perplexity = perplexity
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Embed the training points.

        Args:
            X: The points, (points, features).
            y: Not used.

        Returns:
            This transformer.

        Raises:
            ValueError: There are fewer than 2 points or more than 3,000, or one is not finite.
        """
        points = validate_data(self, X, dtype=np.float64, ensure_min_samples=2, copy=True)
        if len(points) > MAX_TRAINING_POINTS:
            raise ValueError(
                f"exact t-SNE fits at most {MAX_TRAINING_POINTS} points, not {len(points)}: "
                "fit on a sample and transform the rest"
            )
        self.perplexity_ = min(self.perplexity, max(1.0, (len(points) - 1) / 3))
        has_enough_axes = np.linalg.matrix_rank(points - points[0]) >= self.n_components
        exact = manifold.TSNE(
            self.n_components,
            perplexity=self.perplexity_,
            # scikit-learn's own values throw a few dozen points far apart, or merge them all.
            early_exaggeration=min(max(len(points) / 16, 1), 12),
            learning_rate=min(len(points) / 12, 50),
            max_iter=self.max_iter,
            method="exact",
            init="pca" if has_enough_axes else "random",
            random_state=self.random_state,
        ).set_output(transform="default")
        # scikit-learn searches for bandwidths in float32 from a start of 1, so units matter to it.
        self.embedding_ = exact.fit_transform(points / (np.ptp(points, axis=0).max() or 1))
        self.embedding_ = self.embedding_.astype(np.float64)
        self.points_ = points
        self.n_iter_ = exact.n_iter_
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Place points in the embedding, each independently of the others.

        Args:
            X: The points, (points, features).

        Returns:
            Their places, (points, n_components).
        """
        check_is_fitted(self)
        new = validate_data(self, X, dtype=np.float64, reset=False)
        return place(new, self.points_, self.embedding_, self.perplexity_)

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]


def place(
    new: np.ndarray,
    points: np.ndarray,
    embedding: np.ndarray,
    perplexity: float,
    *,
    as_unseen: bool = False,
) -> np.ndarray:
    """Find where each new point belongs in the frozen `embedding` of `points`.

    One of `points` keeps its own place, unless `as_unseen` has it placed by the others alone.
    """
    places = np.empty((len(new), embedding.shape[1]))
    for start in range(0, len(new), _POINTS_PER_CHUNK):
        distances = cdist(new[start : start + _POINTS_PER_CHUNK], points, "sqeuclidean")
        if as_unseen:
            distances = np.where(distances > 0, distances, distances.max(axis=1, keepdims=True))
        chunk = embedding[distances.argmin(axis=1)]
        unseen = distances.min(axis=1) > 0
        affinities = _affinities(distances[unseen], perplexity)
        chunk[unseen] = _descend(chunk[unseen], affinities, embedding)
        places[start : start + _POINTS_PER_CHUNK] = chunk
    return places


def _affinities(distances: np.ndarray, perplexity: float) -> np.ndarray:
    """Compute Gaussian neighbour probabilities, with each row's bandwidth set by the perplexity."""
    distances = distances / distances.mean(axis=1, keepdims=True)
    log_precision = np.zeros((len(distances), 1))
    for step in 20 * 0.5 ** np.arange(_BISECTIONS):
        affinities = softmax(-np.exp(log_precision) * distances, axis=1)
        too_wide = entr(affinities).sum(axis=1, keepdims=True) > np.log(perplexity)
        log_precision += np.where(too_wide, step, -step)
    return affinities


def _descend(places: np.ndarray, affinities: np.ndarray, embedding: np.ndarray) -> np.ndarray:
    """Lower each point's own Kullback-Leibler divergence, with scikit-learn's Student-t kernel."""
    freedom = max(embedding.shape[1] - 1, 1)
    axes = np.ascontiguousarray(embedding.T)
    step = np.zeros_like(places)
    for _ in range(_PLACEMENT_STEPS):
        closeness = 1 / (1 + cdist(places, embedding, "sqeuclidean") / freedom)
        similarities = closeness ** ((freedom + 1) / 2)
        similarities /= similarities.sum(axis=1, keepdims=True)
        forces = (affinities - similarities) * closeness
        # einsum, unlike BLAS, sums a row the same way in any batch.
        gradient = forces.sum(axis=1, keepdims=True) * places - np.einsum("np,ap->na", forces, axes)
        # Dividing by the attraction's curvature makes the step size free of the embedding's scale.
        step = _MOMENTUM * step - gradient / (affinities * closeness).sum(axis=1, keepdims=True)
        places = places + step
    return places
