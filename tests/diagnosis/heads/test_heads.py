import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier

from torchentropy.diagnosis.heads.classifier import HEADS, Classifier, Extension, rank_classes
from torchentropy.diagnosis.heads.discriminant import DRIFT_SHARE, Discriminant
from torchentropy.diagnosis.heads.extension import ExtensionClassifier
from torchentropy.diagnosis.heads.forest import TREES, Forest
from torchentropy.features.filling import Filler

X, Y = make_blobs(240, 6, centers=3, cluster_std=4, random_state=0)
every_head = pytest.mark.parametrize("head", HEADS)


def test_the_forest_arrays_give_scikit_learns_probabilities():
    peer = RandomForestClassifier(TREES, class_weight="balanced", random_state=0).fit(
        X[:99], Y[:99]
    )
    np.testing.assert_allclose(Forest.fit(X[:99], Y[:99]).scores(X), peer.predict_proba(X))


def test_a_forest_with_a_loop_is_refused():
    with pytest.raises(ValueError, match="loop"):
        Forest(np.array([0]), np.array([[0, 0]]), np.array([0]), np.zeros(1), np.ones((1, 2)))


def test_the_extension_head_is_the_extension_classifier():
    expected = ExtensionClassifier().fit(X, Y).decision_function(X)
    np.testing.assert_allclose(Extension.fit(X, Y).scores(X), expected)


def test_the_discriminant_approaches_the_true_mahalanobis_distance():
    rng = np.random.default_rng(0)
    factors, own = rng.normal(size=(3, 200)), rng.uniform(0.5, 2, 200)
    means, targets = rng.normal(size=(4, 200)), np.arange(8000) % 4
    x = means[targets] + rng.normal(size=(8000, 3)) @ factors + own * rng.normal(size=(8000, 200))
    covariance = factors.T @ factors + np.diag(own**2 + DRIFT_SHARE * means.var(axis=0))
    expected = cdist(x[:50], means, "mahalanobis", VI=np.linalg.inv(covariance)) / np.sqrt(200)
    np.testing.assert_allclose(Discriminant.fit(x, targets).distances(x[:50]), expected, rtol=0.15)


def test_one_very_steady_feature_that_drifts_does_not_overrule_the_rest():
    rng, targets = np.random.default_rng(0), np.arange(200) % 2
    x = targets[:, None] + rng.normal(size=(200, 30)) * np.r_[0.01, np.full(29, 0.5)]
    drifted = x + np.r_[1, np.zeros(29)]
    plain = LinearDiscriminantAnalysis("lsqr", shrinkage="auto").fit(x, targets)
    assert plain.score(drifted, targets) == 0.5
    assert np.mean(Discriminant.fit(x, targets).scores(drifted).argmax(1) == targets) > 0.95


def test_undefined_values_take_the_training_extremes():
    filler = Filler.fit(np.array([[1, np.nan], [2, np.inf], [7, np.nan], [np.inf, np.nan]]))
    filled = filler(np.array([[np.inf, np.inf], [-np.inf, 3], [np.nan, np.nan]]))
    assert filled.tolist() == [[7, 0], [1, 3], [7, 0]]


@every_head
def test_undefined_entropies_and_uneven_classes(head):
    x, y = make_blobs([100, 20, 4], 10, cluster_std=0.5, random_state=0)
    x[::7, 0], x[::11, 1], x[:, 2], x[:, 3] = np.inf, np.nan, np.nan, 0.1
    classifier = Classifier.fit(head, x[::2], y[::2])
    chosen = classifier.classes[classifier.scores(x[1::2]).argmax(axis=1)]
    assert all(np.mean(chosen[y[1::2] == label] == label) >= 0.5 for label in range(3))
    assert np.mean(chosen == y[1::2]) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(9, 15))
def test_the_embedded_forest_knows_new_points_of_a_small_class(seed):
    x, y = make_blobs([100, 16, 16], 10, cluster_std=0.5, random_state=seed, shuffle=False)
    chosen = Classifier.fit("tsne-forest", x[::2], y[::2]).scores(x[1::2]).argmax(axis=1)
    assert all(np.mean(chosen[y[1::2] == label] == label) > 0.8 for label in range(3))


@every_head
@pytest.mark.parametrize("features", [1, 12])
def test_one_window_a_class_is_enough_to_fit(head, features):
    x = np.arange(3.0)[:, None] * np.arange(1, features + 1)
    scores = Classifier.fit(head, x, np.array(list("abc"))).scores(x)
    assert scores.argmax(axis=1).tolist() == [0, 1, 2]


def test_votes_rank_classes_and_scores_break_ties():
    ranking, votes = rank_classes(
        np.array([[1.0, 0.9, 0], [0, 1, 0.99], [0, 0.5, 0.6], [0, 0, 0.1]])
    )
    assert (ranking.tolist(), votes.tolist()) == ([2, 1, 0], [1, 1, 2])
