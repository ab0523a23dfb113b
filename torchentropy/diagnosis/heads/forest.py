"""A random forest as plain arrays, which no later scikit-learn can read differently."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.ensemble import RandomForestClassifier

TREES = 200
_LEAF = -1


@dataclass(frozen=True, eq=False)
class Forest:
    """scikit-learn's fitted trees, with the nodes of all of them in one list.

    Attributes:
        roots: The first node of each tree.
        children: For each node, the next one if its feature is at most the threshold, and the
            next one otherwise, (nodes, 2). A leaf has -1.
        feature: The column that each node tests.
        threshold: What it compares that with.
        shares: Each class's share of the node's training weight, (nodes, classes).
    """

    roots: np.ndarray
    children: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    shares: np.ndarray

    def __post_init__(self) -> None:
        nodes = np.arange(len(self.children))[:, None]
        if not ((self.children > nodes) | (self.children == _LEAF)).all():
            raise ValueError("a tree has a loop")

    @classmethod
    def fit(cls, features: np.ndarray, targets: np.ndarray, seed: int = 0) -> Self:
        """Fit to features and class numbers from 0. Every class weighs the same."""
        forest = RandomForestClassifier(TREES, class_weight="balanced", random_state=seed)
        trees = [estimator.tree_ for estimator in forest.fit(features, targets).estimators_]
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        children = []
        for tree, root in zip(trees, roots, strict=True):
            own = np.stack([tree.children_left, tree.children_right], axis=1)
            children.append(np.where(own == _LEAF, _LEAF, own + root))
        return cls(
            roots,
            np.concatenate(children),
            np.concatenate([tree.feature for tree in trees]),
            np.concatenate([tree.threshold for tree in trees]),
            np.concatenate([tree.value[:, 0] for tree in trees]),
        )

    def scores(self, features: np.ndarray) -> np.ndarray:
        """Score each row with the trees' mean class shares, (rows, classes)."""
        features = features.astype(np.float32)  # As scikit-learn does before it compares.
        nodes = np.tile(self.roots, (len(features), 1))
        while (inner := self.children[nodes, 0] != _LEAF).any():
            here = nodes[inner]
            is_above = features[inner.nonzero()[0], self.feature[here]] > self.threshold[here]
            nodes[inner] = self.children[here, is_above.astype(int)]
        return self.shares[nodes].mean(axis=1)
