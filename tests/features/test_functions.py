"""A user's function as a measure or a view, and what saved files know of it."""

import json
import pickle
from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import torchentropy as te
import torchentropy.functional as F
from tests.backends.contract.cases import noise
from torchentropy.features.recipe_files import extractor_of
from torchentropy.methods import MissingClassError, registry

WINDOWS = noise(3, 2, 120)


@pytest.fixture(autouse=True)
def known(monkeypatch):
    """The functions that this process has been given. Clearing them stands for a new process."""
    monkeypatch.setattr(registry, "_functions", {})
    return registry._functions


def roughness(x):
    return np.abs(np.diff(x)).mean() / (x.std() + 1e-9)


def slopes(x):
    return torch.stack([x[..., 1:], x.diff()], -2)


def own_extractor():
    return te.Extractor([(te.Decompose(slopes, 2, te.Multiscale(2)), te.Apply(roughness))])


def test_a_function_gets_each_finite_series_in_its_own_units():
    def peak(x):
        assert (x.dtype, x.ndim) == (np.float64, 1)
        assert x.std() > 0
        value, x[:] = x.max(), 0
        return value

    windows = WINDOWS.copy()
    windows[1, 0, 5] = np.nan
    found = F.entropies(windows, te.Multiscale(2), te.Apply(peak))
    means = windows.reshape(3, 2, -1, 2).mean(-1)
    assert_allclose(found, np.stack([windows.max(-1), means.max(-1)], -1))
    assert F.entropies(windows[1, 0], te.Envelope(), te.Apply(peak)).isnan().all()


@pytest.mark.parametrize("backend", ["torch", "numba"])
@pytest.mark.parametrize("measure", [te.Sample(radius=1), te.Dispersion(pooled=True)])
def test_a_decomposition_equals_its_series_by_hand(backend, measure):
    view = te.Decompose(lambda x: slopes(x).numpy(), 2, te.Composite(2))
    series = slopes(torch.from_numpy(WINDOWS))
    by_hand = F.entropies(
        series.transpose(1, 2) if measure.multivariate else series, view.each, measure
    )
    assert_allclose(F.entropies(WINDOWS, view, measure, backend=backend), by_hand.flatten(-2))


@pytest.mark.parametrize("backend", ["torch", "numba"])
def test_a_series_that_is_not_finite_gives_nan(backend):
    view = te.Decompose(lambda x: torch.stack([x, x.log()], -2), 2)
    found = F.entropies(WINDOWS[0, 0], view, te.Permutation(), backend=backend)
    assert found.isnan().tolist() == [False, True]


@pytest.mark.parametrize("backend", ["torch", "auto"])
@pytest.mark.parametrize(
    ("view", "measure", "named"),
    [
        (te.Whole(), te.Apply(lambda x: (1.0, 2.0)), "one real number"),
        (te.Decompose(slopes, 3), te.Permutation(), r"3, time\)"),
        (te.Decompose(lambda x: x[..., None, :2], 1), te.Permutation(), "at least 3"),
        (te.RefinedComposite(2), te.Apply(roughness), "Composite"),
    ],
)
def test_a_wrong_result_is_explained(view, measure, named, backend):
    with pytest.raises(ValueError, match=named):
        F.entropies(WINDOWS, view, measure, backend=backend)


def test_a_config_says_what_to_supply_and_takes_it_by_its_values(known):
    extractor = own_extractor()
    config = json.loads(json.dumps(extractor.to_config()))
    known.clear()
    te.Decompose(slopes, 2)
    te.Apply(np.std)
    with pytest.raises(MissingClassError, match=r"'roughness'.*te\.Apply"):
        te.Extractor.from_config(config)
    te.Apply(lambda x: roughness(x))
    again = te.Extractor.from_config(config)
    assert torch.equal(again(WINDOWS), extractor(WINDOWS))
    assert again.feature_names(["x"])[-1] == "slopes-roughness.x.part2-scale2"


def test_namesakes_are_told_apart():
    measures = [te.Apply(partial(np.quantile, q=q)) for q in (0.1, 0.9)]
    assert [te.Apply.from_config(measure.to_config()) for measure in measures] == measures
    with pytest.raises(MissingClassError, match="different functions"):
        extractor_of({"blocks": [{"measure": {"type": "Apply", "function": "quantile"}}]})


def test_a_recipe_names_only_functions_that_were_handed_over():
    recipe = {"blocks": [{"measure": {"type": "apply", "function": "roughness"}}]}
    with pytest.raises(MissingClassError, match="roughness"):
        extractor_of(recipe)
    measure = te.Apply(roughness)
    assert extractor_of(recipe).blocks[0].measure == measure


def test_a_function_that_needs_long_series_is_still_known_by_its_values():
    first, second = (te.Apply(lambda x, at=at: x[3000 + at]) for at in (0, 1))
    assert te.Apply.from_config(first.to_config()) == first != second


@pytest.mark.parametrize(
    "pair",
    [
        (te.Whole(), te.Apply(lambda x: np.random.default_rng().random())),
        (te.Decompose(lambda x: torch.randn_like(x)[:, None], 1), te.Permutation()),
    ],
)
def test_a_random_function_runs_but_cannot_be_saved(pair):
    extractor = te.Extractor([pair])
    assert extractor(WINDOWS).isfinite().all()
    with pytest.raises(ValueError, match="seed"):
        extractor.to_config()


def test_a_checkpoint_goes_by_the_values():
    state = te.Extractor([(te.Whole(), te.Apply(roughness))]).state_dict()
    te.Extractor([(te.Whole(), te.Apply(lambda x: roughness(x)))]).load_state_dict(state)
    with pytest.raises(RuntimeError, match="roughness"):
        te.Extractor([(te.Whole(), te.Apply(np.std))]).load_state_dict(state)
    assert torch.equal(
        pickle.loads(pickle.dumps(own_extractor()))(WINDOWS), own_extractor()(WINDOWS)
    )


@pytest.mark.slow
def test_graphs_hold_functions_and_composed_views():
    x = torch.from_numpy(WINDOWS)
    pairs = [
        (te.Decompose(slopes, 2), te.Apply(lambda x: x.std())),
        (te.WaveletPacket(1, each=te.Composite(3, moment="variance")), te.Dispersion()),
    ]
    extractor = te.Extractor(pairs)
    assert torch.equal(torch.export.export(extractor, (x,)).module()(x), extractor(x))
    assert torch.equal(torch.compile(extractor, fullgraph=True, backend="eager")(x), extractor(x))

    def inline(x):
        view = te.WaveletPacket(1, each=te.Envelope(te.Multiscale(2, moment="rms")))
        return F.entropies(x, view, te.Apply(roughness))

    assert torch.equal(torch.compile(inline, fullgraph=True, backend="eager")(x), inline(x))


def test_a_grid_reaches_functions_inner_views_and_moments():
    transformer = te.FeatureTransformer(own_extractor())
    transformer.set_params(measure__function=np.std, view__each__moment="variance")
    view = te.Decompose(slopes, 2, te.BlockVariance(2))
    assert_allclose(
        transformer.fit_transform(WINDOWS), te.Extractor([(view, te.Apply(np.std))])(WINDOWS)
    )
    assert transformer.get_feature_names_out()[0] == "slopes-std.ch0.part1-scale2"


@pytest.fixture
def files(tmp_path):
    for label, smoothing in (("rough", 1), ("smooth", 8)):
        (tmp_path / "in" / label).mkdir(parents=True)
        for seed in range(3):
            x = np.random.default_rng([smoothing, seed]).standard_normal(4096)
            np.save(tmp_path / "in" / label / f"{seed}.npy", np.convolve(x, np.ones(smoothing)))
    return tmp_path / "in"


@pytest.mark.slow
def test_stores_and_models_know_a_function_by_its_values(files, tmp_path, known):
    store, path, options = tmp_path / "store", tmp_path / "model", {"window": 256, "rate": 1000}

    def extract(function):
        te.extract(files, store, te.Extractor([(te.Multiscale(2), te.Apply(function))]), **options)

    extract(roughness)
    te.train(store).save(path)
    known.clear()
    names = te.read_store(store).feature_names
    with pytest.raises(MissingClassError, match=r"'roughness'.*te\.Apply"):
        te.Model.load(path)
    with pytest.raises(ValueError, match="roughness"):
        extract(np.std)
    np.save(files / "rough" / "more.npy", noise(1, 4096)[0])
    extract(lambda x: roughness(x))
    table = te.read_store(store)
    assert len(table.recordings) == 7
    assert [column.name for column in table.columns] == table.feature_names == names
    assert te.Model.load(path).feature_names == names
