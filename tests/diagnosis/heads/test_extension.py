import statistics

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.datasets import make_blobs
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from torchentropy.diagnosis.heads.extension import ExtensionClassifier


@parametrize_with_checks([ExtensionClassifier()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def plain_correlations(x, classes):
    """The definition, for one value of one feature."""
    domains = [
        (
            statistics.mean(v) - 4.47 * statistics.stdev(v),
            statistics.mean(v) + 4.47 * statistics.stdev(v),
        )
        for v in classes
    ]
    c, d = min(a for a, _ in domains), max(b for _, b in domains)
    for a, b in domains:
        rho, rho0 = max(a - x, x - b), max(c - x, x - d)
        if a <= x <= b:
            yield -rho / (b - a)
        elif (x > b == d) or (x < a == c):
            yield -1 - rho / (d - c)
        else:
            yield rho / (rho0 - rho)


@given(st.integers(0, 10_000))
def test_correlations_follow_the_definition(seed):
    rng = np.random.default_rng(seed)
    classes = rng.normal(rng.normal(0, 5, (3, 1, 2)), rng.uniform(0.1, 1, (3, 1, 2)), (3, 6, 2))
    classifier = ExtensionClassifier().fit(classes.reshape(-1, 2), np.repeat([0, 1, 2], 6))
    new = rng.normal(0, 10, (20, 2))
    expected = np.array(
        [[list(plain_correlations(x[f], classes[..., f])) for f in range(2)] for x in new]
    ).transpose(0, 2, 1)
    np.testing.assert_allclose(classifier.correlations(new), expected, rtol=1e-8)
    np.testing.assert_allclose(classifier.decision_function(new), expected.mean(-1), rtol=1e-8)


def test_worked_example():
    classifier = ExtensionClassifier(spread=2).fit([[0], [1], [2], [9], [10], [11]], list("aaabbb"))
    assert classifier.classical_domains_.tolist() == [[[-1, 3]], [[8, 12]]]
    assert classifier.node_domains_.tolist() == [[-1, 12]]
    np.testing.assert_allclose(
        classifier.correlations([[1], [5], [25]])[..., 0],
        [[0.5, -7 / 9], [-2 / 8, -3 / 9], [-22 / 9, -2]],
    )


@pytest.mark.parametrize(
    "features", [[0.1, 0.1, 0.1, 0.1], [0.1, 0.1, 0.1, 0.7], [0.1, 0.2, 0.3, 0.7]]
)
def test_scores_stay_moderate_without_spread(features):
    classifier = ExtensionClassifier().fit(np.c_[features], list("aaab"))
    assert np.abs(classifier.class_scores(np.c_[[-1, 0.1, 0.4, 0.7, 2]])).max() < 100
    assert classifier.correlations([features[-1:]])[0, 1, 0] == 0.5


def test_weights_choose_between_features_that_disagree():
    features, labels = [[0, 0], [0.1, 0.1], [1, 1], [1.1, 1.1]], list("aabb")
    for weights, expected in [([3, 1], "a"), ([1, 3], "b")]:
        classifier = ExtensionClassifier(weights=weights).fit(features, labels)
        assert classifier.predict([[0.05, 1.05]]) == [expected]


@pytest.mark.parametrize(
    "settings", [{"spread": 0}, {"weights": [1]}, {"weights": [0, 0]}, {"weights": [2, -1]}]
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        ExtensionClassifier(**settings).fit([[0, 0], [1, 1]], [0, 1])


@pytest.mark.parametrize(
    ("scoring", "classes"),
    [("roc_auc", 2), ("average_precision", 2), ("roc_auc_ovr", 3), ("roc_auc_ovo", 3)],
)
def test_ranking_scorers(scoring, classes):
    x, y = make_blobs(150, 4, centers=classes, cluster_std=2, random_state=0)
    scores = cross_val_score(ExtensionClassifier(), x, y, scoring=scoring, error_score="raise")
    assert scores.min() > 0.9


@pytest.mark.parametrize("spread", [0.5, 4, 8])
def test_probabilities_keep_the_ranking_and_are_nearly_as_sure_as_they_should_be(spread):
    x, y = make_blobs(3000, 4, centers=3, cluster_std=spread, random_state=0)
    classifier = ExtensionClassifier().fit(x[:300], y[:300])
    scores, probabilities = classifier.class_scores(x[300:]), classifier.predict_proba(x[300:])
    np.testing.assert_array_equal(probabilities.argsort(), scores.argsort())
    best = min(log_loss(y[300:], softmax(scores / t, axis=1)) for t in np.geomspace(1e-3, 10, 40))
    assert log_loss(y[300:], probabilities) < best + 0.05


def test_few_samples_do_not_give_certainty():
    classifier = ExtensionClassifier().fit([[0], [1], [10], [11]], list("aabb"))
    assert classifier.predict_proba([[0], [1]])[:, 0] == pytest.approx(3 / 4, abs=0.1)
