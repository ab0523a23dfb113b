import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

import torchentropy as te

WHITE = np.random.default_rng(0).standard_normal((40, 2, 512))
WINDOWS = np.concatenate([WHITE[:20], WHITE[20:] + np.roll(WHITE[20:], 1, axis=-1)])
LABELS = np.repeat(["white", "smooth"], 20)


def test_grid_search_over_extractors():
    blind = te.Extractor([(te.Multiscale([20]), te.Permutation(dimension=4))])
    steps = [("features", te.FeatureTransformer()), ("head", te.ExtensionClassifier())]
    search = GridSearchCV(Pipeline(steps), {"features__extractor": [blind, "mhde"]}, cv=2)
    search.fit(WINDOWS, LABELS)
    assert search.best_params_ == {"features__extractor": "mhde"}
    assert search.best_score_ == 1


def test_it_gives_the_extractors_features_and_names():
    transformer = clone(te.FeatureTransformer("mhde", ["DE", "FE"])).set_output(transform="pandas")
    frame = transformer.fit_transform(WINDOWS)
    assert list(frame) == te.preset("mhde").feature_names(["DE", "FE"])
    assert_array_equal(frame, te.preset("mhde")(WINDOWS))
    assert_array_equal(te.FeatureTransformer().fit_transform(WINDOWS[:, 0]), frame.iloc[:, :8])


def test_it_refuses_windows_that_are_not_comparable():
    with pytest.raises(NotFittedError):
        te.FeatureTransformer().transform(WINDOWS)
    with pytest.raises(ValueError, match=r"fitted on \(2, 512\)"):
        te.FeatureTransformer().fit(WINDOWS).transform(WINDOWS[..., :256])
    with pytest.raises(ValueError, match="1 names, but X has 2 channels"):
        te.FeatureTransformer(channels=["DE"]).fit(WINDOWS)
    with pytest.raises(ValueError, match="needs at least"):
        te.FeatureTransformer().fit(WINDOWS[..., :5])
