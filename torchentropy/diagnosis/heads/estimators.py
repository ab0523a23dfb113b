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

#: The usual ones of this literature. Each gets features standardised on its training windows.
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
    """Refuse what is no instance of a scikit-learn classifier."""
    if isinstance(head, type):
        raise ValueError(f"a head is an instance: give {head.__name__}(), not {head.__name__}")
    if not (hasattr(head, "__sklearn_tags__") and hasattr(head, "predict") and is_classifier(head)):
        hint = "; derive its class from ClassifierMixin and BaseEstimator" * hasattr(
            head, "predict"
        )
        raise ValueError(f"a head is a name or a scikit-learn classifier, not {head!r}{hint}")
    return head


def head_name(head: Any) -> str:
    """A head's own name, or a classifier's with the settings that were changed, if few were."""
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
            seed: Goes to each unset `random_state`.
            recordings: Each window's, for a search whose `cv` keeps groups together.
        """
        is_named = isinstance(head, str)
        estimator = make_pipeline(StandardScaler(), ESTIMATORS[head]()) if is_named else clone(head)
        _seed(estimator, seed)
        groups = {
            f"{name.removesuffix('cv')}groups": recordings
            for name, value in estimator.get_params().items()
            if name.split("__")[-1] == "cv" and _needs_groups(value)
        }
        estimator.fit(features, labels, **groups)
        return cls(estimator, np.unique(labels))

    def scores(self, features: np.ndarray) -> np.ndarray:
        """(rows, classes): 1 for the chosen class, and 0 for the rest."""
        chosen = np.asarray(self.estimator.predict(features)).reshape(-1, 1)
        scores = chosen == self.classes
        # A row of zeros would count as a vote for the first class.
        if strangers := chosen[~scores.any(axis=1), 0].tolist():
            raise ValueError(
                f"it predicted {strangers[0]!r}, which is none of the labels that it was fitted "
                f"to: {listing(self.classes.tolist())}"
            )
        return scores.astype(float)


def _seed(part: Any, seed: int) -> None:
    """Also reach a search's splitter and the classifiers in its grid, as `set_params` does not."""
    if isinstance(part, type):
        return
    if getattr(part, "random_state", 0) is None:
        part.random_state = seed
    settings = part.get_params(deep=False) if hasattr(part, "get_params") else part
    inner = [*settings.values()] if isinstance(settings, Mapping) else settings
    for one in inner if isinstance(inner, list | tuple) else ():
        _seed(one, seed)


def _needs_groups(splitter: Any) -> bool:
    return bool(get_routing_for_object(splitter).consumes("split", ["groups"]))
