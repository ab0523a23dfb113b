"""scikit-learn classifiers as heads. They can be evaluated, but no model file holds one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.metadata_routing import get_routing_for_object

from torchentropy.common.wording import listing

#: The field's usual classifiers. Each gets features standardised on its training windows.
ESTIMATORS: dict[str, Callable[[], Any]] = {
    "svm": SVC,
    "knn": KNeighborsClassifier,
    "lda": lambda: LinearDiscriminantAnalysis("lsqr", shrinkage="auto"),
    "logistic": lambda: LogisticRegression(max_iter=1000),
    "mlp": lambda: MLPClassifier(solver="lbfgs", max_iter=1000),
    "tree": DecisionTreeClassifier,
    "bayes": GaussianNB,
}
_LONGEST_NAME = 48


def check_estimator(head: Any) -> Any:
    """Return an instance of a scikit-learn classifier, and refuse anything else."""
    if isinstance(head, type):
        raise ValueError(f"a head is an instance: give {head.__name__}(), not {head.__name__}")
    predicts = hasattr(head, "predict")
    if predicts and hasattr(head, "__sklearn_tags__") and is_classifier(head):
        return head
    message = f"a head is a name or a scikit-learn classifier, not {head!r}"
    if predicts:
        message += "; derive its class from ClassifierMixin and BaseEstimator"
    raise ValueError(message)


def head_name(head: Any) -> str:
    """Name a head. A classifier's name shows the settings that were changed, if few were."""
    if isinstance(head, Pipeline):
        return " + ".join(head_name(step) for _, step in head.steps)
    name = " ".join(str(head).split()).removesuffix("()")
    return name if len(name) <= _LONGEST_NAME else type(head).__name__


@dataclass(frozen=True, eq=False)
class FittedEstimator:
    """A fitted clone of a classifier, which is judged by its `predict` alone."""

    estimator: Any
    classes: np.ndarray

    @classmethod
    def fit(
        cls,
        head: Any,
        features: np.ndarray,
        labels: np.ndarray,
        seed: int,
        recordings: np.ndarray | None = None,
    ) -> Self:
        """Fit a classifier or one of `ESTIMATORS`.

        Args:
            head: The classifier, or the name.
            features: Finite features, (windows, features).
            labels: Each window's class.
            seed: Goes to each unset `random_state`.
            recordings: Each window's, for a search whose `cv` keeps groups together.
        """
        if isinstance(head, str):
            estimator = make_pipeline(StandardScaler(), ESTIMATORS[head]())
        else:
            estimator = clone(head)
        seed_estimator(estimator, seed)
        groups = {
            f"{name.removesuffix('cv')}groups": recordings
            for name, value in estimator.get_params().items()
            if name.split("__")[-1] == "cv" and _needs_groups(value)
        }
        estimator.fit(features, labels, **groups)
        return cls(estimator, np.unique(labels))

    def scores(self, features: np.ndarray) -> np.ndarray:
        """Score each row for each class: (rows, classes), 1 for the chosen class and else 0."""
        chosen = np.asarray(self.estimator.predict(features)).reshape(-1, 1)
        scores = chosen == self.classes
        # A row of zeros would count as a vote for the first class.
        if unknown := chosen[~scores.any(axis=1), 0].tolist():
            raise ValueError(
                f"it predicted {unknown[0]!r}, which is none of the labels that it was fitted "
                f"to: {listing(self.classes.tolist())}"
            )
        return scores.astype(float)


def seed_estimator(part: Any, seed: int) -> None:
    """Give the seed to each unset `random_state` in an estimator or in one of its settings.

    Unlike `set_params`, this reaches a search's splitter and the classifiers in its grid.
    """
    if isinstance(part, type):
        return
    if getattr(part, "random_state", 0) is None:
        part.random_state = seed
    if hasattr(part, "get_params"):
        part = part.get_params(deep=False)
    if isinstance(part, Mapping):
        part = list(part.values())
    if isinstance(part, list | tuple):
        for setting in part:
            seed_estimator(setting, seed)


def _needs_groups(splitter: Any) -> bool:
    return bool(get_routing_for_object(splitter).consumes("split", ["groups"]))
