from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils import estimator_checks

import torchentropy as te
from torchentropy.features import PRESET_NAMES
from torchentropy.features.companions import Spectrum
from torchentropy.methods import Measure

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


def test_input_features_name_the_channels_unless_those_have_names():
    unnamed, named = (te.FeatureTransformer(channels=c).fit(WINDOWS) for c in (None, ["X", "Y"]))
    assert unnamed.get_feature_names_out(["DE", "FE"])[8] == "mhde.FE.node0"
    assert named.get_feature_names_out(["DE", "FE"])[8] == "mhde.Y.node0"


def test_it_refuses_windows_that_are_not_comparable():
    with pytest.raises(NotFittedError):
        te.FeatureTransformer().transform(WINDOWS)
    with pytest.raises(ValueError, match=r"fitted on \(2, 512\)"):
        te.FeatureTransformer().fit(WINDOWS).transform(WINDOWS[..., :256])
    with pytest.raises(ValueError, match="1 names, but X has 2 channels"):
        te.FeatureTransformer(channels=["DE"]).fit(WINDOWS)
    with pytest.raises(ValueError, match="needs at least"):
        te.FeatureTransformer().fit(WINDOWS[..., :5])


@dataclass(frozen=True, kw_only=True)
class LogPeak(Measure):
    dimension: int = 1

    def entropy(self, parts, reference):
        return parts[0].amax((1, 2)).log()


# The checks' windows have 1 to 10 samples, which is too few for any preset.
SHORTEST = [te.Dispersion(dimension=1), LogPeak()]
CHECKED = [te.FeatureTransformer(te.Extractor([(te.Whole(), measure)])) for measure in SHORTEST]


@pytest.mark.slow
@estimator_checks.parametrize_with_checks(CHECKED)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        "dataframe_column_names_consistency",
        "global_output_transform_pandas",
        "transformer_get_feature_names_out",
        "transformer_get_feature_names_out_pandas",
    ],
)
@pytest.mark.filterwarnings("ignore:X .* feature names")
def test_scikit_learn_conventions_for_data_frames(check):
    getattr(estimator_checks, f"check_{check}")("FeatureTransformer", CHECKED[1])


def test_it_counts_features_as_scikit_learn_does():
    assert te.FeatureTransformer().fit(torch.tensor(WINDOWS)).n_features_in_ == 2
    flat = te.FeatureTransformer().fit(WINDOWS[:, 0])
    assert flat.n_features_in_ == 512
    assert_array_equal(flat.transform(WINDOWS[:, :1]), flat.transform(pd.DataFrame(WINDOWS[:, 0])))
    assert flat.transform(WINDOWS[:0, 0]).shape == (0, 8)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("given", "jobs"), [("mhde", 1), (te.preset("mhde"), 2)], ids=["name", "own"]
)
def test_grid_search_over_settings(given, jobs):
    def pipeline(extractor):
        head = te.ExtensionClassifier()
        return Pipeline([("features", te.FeatureTransformer(extractor)), ("head", head)])

    def search(extractor, grid):
        options = {"cv": 2, "scoring": "neg_log_loss", "n_jobs": jobs, "error_score": "raise"}
        return GridSearchCV(pipeline(extractor), grid, **options).fit(WINDOWS, LABELS)

    grid = {
        "measure__bins": [5, 20],
        "measure__dimension": np.array([2, 5]),
        "view__levels": [1, 2],
    }
    found = search(given, {f"features__{name}": values for name, values in grid.items()})
    by_hand = [
        te.Extractor([(te.Hierarchical(levels), te.Diversity(dimension=dimension, bins=bins))])
        for bins in (5, 20)
        for dimension in (2, 5)
        for levels in (1, 2)
    ]
    expected = search("mde", {"features__extractor": by_hand})
    scores = found.cv_results_["mean_test_score"]
    assert len(set(scores)) == 8
    assert_array_equal(scores, expected.cv_results_["mean_test_score"])
    assert found.best_estimator_[0].extractor_.blocks == by_hand[found.best_index_].blocks
    assert found.estimator[0].extractor is given
    assert given == "mhde" or given.to_config() == te.preset("mhde").to_config()


@pytest.mark.parametrize("name", PRESET_NAMES)
def test_parameters_round_trip(name):
    transformer = te.FeatureTransformer(name)
    changed = clone(transformer).set_params(**transformer.get_params())
    assert clone(changed).extractor.to_config() == te.preset(name).to_config()


def test_names_reach_one_block_or_every_block_that_has_them():
    pairs = [(te.Multiscale(2), te.Diversity()), (te.Hierarchical(), te.Sample())]
    transformer = te.FeatureTransformer(te.Extractor([*pairs, Spectrum()]))
    transformer.set_params(
        blocks__1__measure__dimension=3,
        measure__dimension=5,
        measure__bins=7,
        extractor__view__scales=3,
        blocks__2__segment=64,
        denoise__keep=2,
        denoise=te.UPEMD(),
    )
    expected = [
        (te.Multiscale(3), te.Diversity(dimension=5, bins=7)),
        (te.Hierarchical(), te.Sample(dimension=3)),
        Spectrum(64),
    ]
    assert transformer.extractor.to_config() == (
        te.Extractor(expected, denoise=te.UPEMD(keep=2)).to_config()
    )
    assert transformer.get_params()["blocks__0__measure__bins"] == 7
    assert te.FeatureTransformer("diagnosis").get_params()["measure__bins"] == 30


def test_settings_change_together_and_after_the_extractor():
    transformer = te.FeatureTransformer("mde").set_params(
        measure__dimension=30, measure__classes=2, measure=te.Dispersion(), extractor="mhde"
    )
    (block,) = transformer.extractor.blocks
    assert (block.view, block.measure) == (
        te.Hierarchical(),
        te.Dispersion(dimension=30, classes=2),
    )
    assert transformer.extractor.name is None
    nested = te.FeatureTransformer("upemd-pe")
    nested.set_params(view__each=te.Multiscale(), view__each__scales=2, view__sifts=3)
    assert nested.extractor.name == "upemd-pe"
    assert nested.extractor.blocks[0].view == te.Modes(each=te.Multiscale(2), sifts=3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"measure__classes": 3}, "no setting 'measure__classes'; it has .*measure__bins"),
        ({"blocks__1__segment": 8}, "no setting"),
        ({"denoise__keep": 3}, "no setting"),
        ({"measure__bins": 1}, "bins must be"),
        ({"view": te.Sample()}, "a view and then a measure"),
    ],
)
def test_wrong_parameters_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        te.FeatureTransformer().set_params(**settings)


@pytest.mark.parametrize("kind", [np.asarray, np.ma.masked_invalid, torch.tensor])
def test_undefined_entropies_rank_highest_and_broken_windows_stay_undefined(kind):
    extractor = te.Extractor([(te.Multiscale([1, 8, 80]), te.Sample(tolerance=0.1))])
    windows = WINDOWS.copy()
    windows[3, 1, 7] = np.nan
    raw = te.FeatureTransformer(extractor, finite=False).fit_transform(kind(windows))
    assert_array_equal(raw, extractor(windows))
    sound = np.delete(raw, 3, axis=0)
    assert np.isposinf(sound).any()
    assert np.isnan(sound).any()

    transformer = te.FeatureTransformer(extractor)
    filled = transformer.fit_transform(kind(windows))
    assert np.isnan(filled[3]).all()
    highest = np.ma.masked_invalid(sound).max(axis=0).filled(0)
    assert_array_equal(np.delete(filled, 3, axis=0), np.where(np.isfinite(sound), sound, highest))
    fitted = clone(transformer).fit(windows)
    assert_array_equal([fitted.transform(window[None])[0] for window in windows], filled)


def test_a_window_with_no_defined_entropy_is_not_taken_for_broken():
    transformer = te.FeatureTransformer(te.Extractor([(te.Whole(), te.Sample(tolerance=0.1))]))
    features = transformer.fit_transform([[0, 1] * 4, [0, 1, 0, 1, 0, 2, 3, 4], list(range(8))])
    assert features[:, 0] == pytest.approx([0, np.log(2), np.log(2)])
