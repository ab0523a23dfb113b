import numpy as np
import pytest
from scipy.optimize import brentq, minimize
from scipy.stats import entropy
from sklearn import config_context, manifold
from sklearn.datasets import load_digits, make_blobs
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from torchentropy.diagnosis.heads.tsne import MAX_TRAINING_POINTS, TSNE

DIGITS, LABELS = load_digits(return_X_y=True)
TRAINING, NEW = slice(0, 200), slice(200, 400)


@pytest.fixture(scope="module")
def fitted():
    return TSNE(max_iter=400).fit(DIGITS[TRAINING])


@pytest.mark.slow
@parametrize_with_checks([TSNE(max_iter=250)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.slow
def test_training_points_get_scikit_learns_exact_embedding(fitted):
    exact = manifold.TSNE(8, method="exact", learning_rate=200 / 12, max_iter=400, random_state=0)
    expected = exact.fit_transform(DIGITS[TRAINING] / 16)
    np.testing.assert_array_equal(fitted.transform(DIGITS[TRAINING]), expected)


def test_new_points_land_among_their_own_class(fitted):
    def accuracy(training, new):
        return KNeighborsClassifier(3).fit(training, LABELS[TRAINING]).score(new, LABELS[NEW])

    placed = accuracy(fitted.embedding_, fitted.transform(DIGITS[NEW]))
    assert placed >= accuracy(DIGITS[TRAINING], DIGITS[NEW]) - 0.03


def test_a_small_training_set_keeps_its_clusters():
    x, y = make_blobs(120, 10, cluster_std=0.5, random_state=0)
    tsne = TSNE().fit(x[:60])
    assert (
        KNeighborsClassifier(1).fit(tsne.embedding_, y[:60]).score(tsne.transform(x[60:]), y[60:])
        == 1
    )


def test_a_place_minimises_the_points_divergence(fitted):
    def divergence(place, affinities):
        return entropy(affinities, (1 + ((fitted.embedding_ - place) ** 2).sum(1) / 7) ** -4)

    for point in DIGITS[NEW][:5]:
        distances = ((DIGITS[TRAINING] - point) ** 2).sum(axis=1)
        precision = brentq(lambda p, d: entropy(np.exp(-p * d)) - np.log(30), 0, 0.1, (distances,))
        affinities = np.exp(-precision * distances)
        place = fitted.transform([point])[0]
        assert divergence(place, affinities) < minimize(divergence, place, (affinities,)).fun + 5e-3


def test_a_place_does_not_depend_on_the_batch(fitted):
    together = fitted.transform(DIGITS[NEW])
    alone = [fitted.transform([point])[0] for point in DIGITS[NEW][::20]]
    np.testing.assert_array_equal(alone, together[::20])


def test_too_many_points_are_refused():
    with pytest.raises(ValueError, match="at most 3000 points"):
        TSNE().fit(np.zeros((MAX_TRAINING_POINTS + 1, 2)))


def test_it_follows_a_global_choice_of_data_frames(fitted):
    with config_context(transform_output="pandas"):
        frame = TSNE(max_iter=400).fit(DIGITS[TRAINING]).transform(DIGITS[NEW][:5])
    np.testing.assert_array_equal(frame.to_numpy(), fitted.transform(DIGITS[NEW][:5]))
