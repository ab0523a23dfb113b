"""The histogram itself, and the choice of what is taken of it."""

import io
import json
import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.stats import entropy

import torchentropy as te
import torchentropy.functional as F
from tests import oracle
from tests.backends.contract.cases import LINEAR_MEASURES, noise
from torchentropy.methods import Configurable, HistogramMeasure

X = noise(3, 2, 200)
COUNTING = [measure for measure in LINEAR_MEASURES if isinstance(measure, HistogramMeasure)]


@dataclass(frozen=True, kw_only=True)
class Rises(HistogramMeasure):
    dimension: int = 2
    symbols = 2

    def encode(self, x, reference):
        return (x.diff() > 0).long(), None


@pytest.mark.parametrize("measure", COUNTING, ids=repr)
def test_the_shares_have_the_oracle_s_entropy(measure):
    shares = F.probabilities(X, measure).numpy()
    assert shares.shape == (*X.shape[: 1 if measure.multivariate else 2], measure.symbols)
    assert_allclose(shares.sum(-1), 1)
    expected = oracle.features(X, te.Whole(), replace(measure, normalize=False))
    assert_allclose(entropy(shares, axis=-1).reshape(3, -1), expected, atol=1e-9)


def test_the_shares_stand_in_the_symbols_order_however_few_occur():
    shares = F.probabilities([1, 2, 3, 4, 5, 0], te.Permutation(dimension=5))
    # The ranks 0 1 2 3 4 come first of all, and 1 2 3 4 0 follows 24 + 6 + 2 + 1 others.
    assert shares.nonzero().flatten().tolist() == [0, 33]
    assert F.probabilities([0, 1, 2, 3, 0], Rises()).tolist() == [0.25, 0.75]


def test_gaps_silence_and_empty_batches():
    x = np.array([[1, 2, np.nan, 3, 4], [0, 0, 0, 0, 0]], np.float32)
    spoilt, silent = F.probabilities(x, te.Diversity())
    assert spoilt.isnan().all()
    assert silent.dtype == torch.float32
    assert not silent.any()
    assert F.probabilities(np.empty((0, 3, 9)), te.Permutation()).shape == (0, 3, 6)


@pytest.mark.parametrize(
    ("measure", "fact"),
    [
        (te.Sample(), "Sample"),
        (te.Permutation(dimension=12), "479001600"),
        (te.Phase(delay=100), "201"),
    ],
)
def test_what_has_no_histogram_is_refused(measure, fact):
    with pytest.raises(ValueError, match=fact):
        F.probabilities(X, measure)


@pytest.mark.parametrize(
    ("settings", "fact"),
    [
        ({"entropy": "gibbs"}, "gibbs"),
        ({"entropy": None}, "None"),
        ({"entropy": "renyi", "order": -1}, "order"),
        ({"order": 4}, "dimension"),
    ],
)
def test_a_bad_entropy_or_order_is_refused(settings, fact):
    with pytest.raises(ValueError, match=fact):
        te.Permutation(**settings)


def test_the_defaults_leave_a_config_as_it_is_without_them():
    assert not {"entropy", "order"} & {*te.Dispersion().to_config(), *Rises().to_config()}


@pytest.mark.parametrize("kind", [te.Phase, te.MultivariateDispersion, Rises])
def test_the_choice_survives_configs_and_files_and_names_its_columns(kind):
    measure = kind(entropy="tsallis", order=3)
    assert measure != kind(entropy="renyi", order=3)
    assert Configurable.from_config(json.loads(json.dumps(measure.to_config()))) == measure
    assert pickle.loads(pickle.dumps(measure)) == measure
    torch.save(measure, file := io.BytesIO())
    assert torch.load(io.BytesIO(file.getvalue()), weights_only=True) == measure
    (name,) = te.Extractor([(te.Whole(), measure)]).feature_names(["DE"])
    assert name.startswith(f"tsallis-{kind().name}.")


def test_a_grid_search_reaches_the_entropy_and_its_order():
    from sklearn.base import clone

    transformer = te.FeatureTransformer(te.Extractor([(te.Whole(), Rises())]))
    (key,) = (key for key in transformer.get_params() if key.endswith("measure__entropy"))
    changes = {key: "renyi", key.replace("entropy", "order"): 3}
    values = clone(transformer.set_params(**changes)).fit_transform(X)
    shares = F.probabilities(X, Rises()).numpy()
    assert_allclose(values, np.log((shares**3).sum(-1)) / -2, atol=1e-6)


def test_a_subclass_keeps_its_own_method_default_and_order():
    @dataclass(frozen=True, kw_only=True)
    class Multiplied(Rises):
        order: int = 3

        def entropy(self, parts, reference):
            return self.order * super().entropy(parts, reference)

    @dataclass(frozen=True, kw_only=True)
    class Reversed(Rises):
        entropy: str = "reverse"

    def values(measure):
        return F.entropies(X, te.Whole(), Configurable.from_config(measure.to_config()))

    assert_allclose(values(Multiplied(order=2)), 2 * values(Rises()))
    assert_allclose(values(Multiplied(entropy="reverse")), 3 * values(Reversed()))
    assert_allclose(values(Reversed(entropy="shannon")), values(Rises()))
