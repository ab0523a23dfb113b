"""The heads that a model file holds as plain arrays, and the fitted pipeline around any head."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from torchentropy.common.lazy_rows import LazyRows
from torchentropy.common.sampling import evenly_spaced
from torchentropy.diagnosis.heads.discriminant import Discriminant
from torchentropy.diagnosis.heads.estimators import ESTIMATORS, FittedEstimator, check_estimator
from torchentropy.diagnosis.heads.extension import ExtensionClassifier, correlate
from torchentropy.diagnosis.heads.forest import Forest
from torchentropy.diagnosis.heads.tsne import TSNE, place
from torchentropy.features.filling import Filler

MAX_CLASS_WINDOWS = 5000
MAX_EMBEDDED_WINDOWS = 400  # Exact t-SNE takes quadratic time.
_ROWS_PER_CHUNK = 256
# The float64 copies that exist at once: of the windows that are fitted to, of a chunk for each
# class while it is scored, and of the scores.
_SAMPLE_COPIES, _CHUNK_COPIES, _SCORE_COPIES = 5, 8, 3


class Head(Protocol):
    """A classifier that a model file can hold: a frozen dataclass of arrays or such dataclasses."""

    @classmethod
    def fit(cls, features: np.ndarray, targets: np.ndarray, seed: int = 0) -> Self:
        """Fit to finite features and class numbers from 0."""

    def scores(self, features: np.ndarray) -> np.ndarray:
        """Score each row for each class: (rows, classes), largest for the chosen class."""


@dataclass(frozen=True, eq=False)
class Extension:
    """The extension classifier as a head: its classical domains, (classes, features, 2)."""

    domains: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, targets: np.ndarray, seed: int = 0) -> Self:
        return cls(ExtensionClassifier().fit(features, targets).classical_domains_)

    def scores(self, features: np.ndarray) -> np.ndarray:
        return correlate(features, self.domains).mean(axis=-1)


@dataclass(frozen=True, eq=False)
class EmbeddedForest:
    """t-SNE to 8 dimensions, fitted on a sample of the windows, then a random forest."""

    points: np.ndarray
    embedding: np.ndarray
    perplexity: np.ndarray
    forest: Forest

    @classmethod
    def fit(cls, features: np.ndarray, targets: np.ndarray, seed: int = 0) -> Self:
        sample = evenly_by_class(targets, max(1, MAX_EMBEDDED_WINDOWS // (targets.max() + 1)))
        tsne = TSNE(random_state=seed).fit(features[sample])
        # New points land further out than the embedded ones, so the forest must see both kinds.
        again = place(tsne.points_, tsne.points_, tsne.embedding_, tsne.perplexity_, as_unseen=True)
        places = np.concatenate([tsne.transform(features), again])
        forest = Forest.fit(places, np.concatenate([targets, targets[sample]]), seed)
        return cls(tsne.points_, tsne.embedding_, np.array(tsne.perplexity_), forest)

    def scores(self, features: np.ndarray) -> np.ndarray:
        places = place(features, self.points, self.embedding, float(self.perplexity))
        return self.forest.scores(places)


HEADS: dict[str, type[Head]] = {
    "discriminant": Discriminant,
    "extension": Extension,
    "forest": Forest,
    "tsne-forest": EmbeddedForest,
}
DEFAULT_HEAD = "discriminant"
#: A head's name, or a scikit-learn classifier.
AnyHead = Any


def check_head(head: AnyHead) -> AnyHead:
    """Return a known head's name in lower case, or a classifier, and refuse anything else."""
    if not isinstance(head, str):
        return check_estimator(head)
    name, names = head.lower(), [*HEADS, *ESTIMATORS]
    if name not in names:
        raise ValueError(f"unknown head {head!r}; choose one of {', '.join(names)}")
    return name


def savable_head(head: AnyHead) -> str:
    """Return the name of a head that a model file can hold, and refuse any other head."""
    head = check_head(head)
    if not isinstance(head, str) or head not in HEADS:
        raise ValueError(
            "a model file holds no pickle, and so no scikit-learn head: those are for evaluate and "
            f"compare. To train, choose one of {', '.join(HEADS)}"
        )
    return head


@dataclass(frozen=True, eq=False)
class Classifier:
    """Everything that is fitted to choose a window's class."""

    classes: np.ndarray
    filler: Filler
    head: Head | FittedEstimator

    @classmethod
    def fit(
        cls,
        head: AnyHead,
        features: np.ndarray | LazyRows,
        labels: np.ndarray,
        seed: int = 0,
        recordings: np.ndarray | None = None,
    ) -> Self:
        """Fit on at most 5,000 evenly spaced windows a class. A search may need `recordings`."""
        classes, targets = np.unique(labels, return_inverse=True)
        sample = evenly_by_class(targets, MAX_CLASS_WINDOWS)
        chosen = LazyRows.of(features)[sample].read()
        filler = Filler.fit(chosen)
        filled, head = filler(chosen), check_head(head)
        if isinstance(head, str) and head in HEADS:
            return cls(classes, filler, HEADS[head].fit(filled, targets[sample], seed))
        groups = None if recordings is None else recordings[sample]
        return cls(classes, filler, FittedEstimator.fit(head, filled, labels[sample], seed, groups))

    def scores(self, features: np.ndarray | LazyRows) -> np.ndarray:
        """Score each row for each class: (rows, classes), largest for the chosen class."""
        return LazyRows.of(features).map(self.filler).map(self.head.scores).read(_ROWS_PER_CHUNK)


def fitting_bytes(classes: int, windows: float, features: int) -> float:
    """Estimate the most memory that screening, fitting and scoring take beside the features."""
    sample = min(windows, classes * MAX_CLASS_WINDOWS) * _SAMPLE_COPIES
    chunk = min(windows, _ROWS_PER_CHUNK) * classes * _CHUNK_COPIES
    return 8 * ((sample + chunk) * features + _SCORE_COPIES * windows * classes)


def rank_classes(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rank the classes by the votes of a recording's windows, with mean scores to break ties.

    Returns:
        The classes from best to worst, and each class's votes.
    """
    votes = np.bincount(scores.argmax(axis=1), minlength=scores.shape[1])
    return np.lexsort((-scores.mean(axis=0), -votes)), votes


def evenly_by_class(targets: np.ndarray, most: int) -> np.ndarray:
    """Return the positions of up to `most` evenly spaced members of each class, ascending."""
    members = (np.flatnonzero(targets == target) for target in np.unique(targets))
    chosen = [rows[evenly_spaced(len(rows), most)] for rows in members]
    return np.sort(np.concatenate(chosen))
