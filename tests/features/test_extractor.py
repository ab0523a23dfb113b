import json
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import torchentropy as te
import torchentropy.functional as F
from tests.backends.contract.cases import VIEWS, noise
from torchentropy.features import PRESET_NAMES, extractor
from torchentropy.methods import HistogramMeasure

WINDOWS = noise(3, 2, 256)

WIDTHS = {"imvmaape": 20, "mvmaape": 20, "mvmse": 20, "upemd-imvmaape": 20, "maape": 40, "mse": 40}
WIDTHS |= dict.fromkeys(["mpe", "mfe", "rcmde", "rcmfde"], 40)
WIDTHS |= dict.fromkeys(["mhde", "hde", "mde", "mhpe", "mhfe", "mhse"], 16)


@pytest.mark.parametrize(("name", "width"), WIDTHS.items())
def test_presets_name_each_column(name, width):
    names = te.preset(name).feature_names(["DE", "FE"])
    assert len(set(names)) == width == te.preset(name)(WINDOWS).shape[1]
    assert all(column.startswith(f"{name}.") for column in names)


def test_columns_run_channel_by_channel():
    names = te.preset("mhde").feature_names(["DE", "FE"])
    assert (names[0], names[7], names[8]) == ("mhde.DE.node0", "mhde.DE.node7", "mhde.FE.node0")
    assert torch.equal(te.preset("mhde")(WINDOWS)[:, 8:], te.preset("mhde")(WINDOWS[:, 1:]))


def test_blocks_of_one_kind_get_distinct_names():
    pairs = [(te.Whole(), te.Sample(tolerance=tolerance)) for tolerance in (0.1, 0.2)]
    assert te.Extractor(pairs).feature_names(["x"]) == [
        "sample-tolerance0_1.x",
        "sample-tolerance0_2.x",
    ]


@pytest.mark.parametrize("name", PRESET_NAMES)
def test_config_and_pickle_round_trips(name):
    original = te.preset(name, center=False)
    config = json.loads(json.dumps(original.to_config()))
    assert config == original.to_config()
    for copy in (te.Extractor.from_config(config), pickle.loads(pickle.dumps(original))):
        assert (copy.blocks, copy.denoise, copy.center) == (
            original.blocks,
            original.denoise,
            False,
        )
        assert copy.feature_names(["a"]) == original.feature_names(["a"])


def test_numpy_scalars_from_a_grid_serialise():
    pair = (
        te.Composite(np.arange(1, 4)),
        te.Sample(dimension=np.int64(3), tolerance=np.float32(0.5)),
    )
    (block,) = json.loads(json.dumps(te.Extractor([pair]).to_config()))["blocks"]
    assert block["view"] == {"type": "Composite", "scales": [1, 2, 3], "moment": "mean"}
    assert block["measure"] == {"type": "Sample", "dimension": 3, "delay": 1, "tolerance": 0.5}


def test_centring_is_the_default():
    offset = te.preset("mhde")(WINDOWS + 50)
    centred = WINDOWS - WINDOWS.mean(-1, keepdims=True)
    assert_allclose(offset, F.entropies(centred, te.Hierarchical(), te.Diversity()).flatten(1))
    assert te.preset("mhde", center=False)(WINDOWS + 50)[0, 0] == 0


def test_chunks_change_nothing(monkeypatch):
    expected = te.preset("upemd-imvmaape")(WINDOWS)
    monkeypatch.setattr(extractor, "_CPU_CHUNK", 1100)
    assert torch.equal(te.preset("upemd-imvmaape").stream(WINDOWS, "cpu"), expected)


@pytest.mark.filterwarnings("ignore:the samples require gradients")
def test_it_is_a_layer_of_a_trainable_model():
    model = torch.nn.Sequential(te.preset("mhde"), torch.nn.Linear(16, 2))
    model(torch.tensor(WINDOWS, dtype=torch.float32, requires_grad=True)).sum().backward()
    assert model[1].weight.grad.abs().min() > 0


@dataclass(frozen=True, kw_only=True)
class Rises(HistogramMeasure):
    dimension: int = 2
    symbols = 2

    def encode(self, x, reference):
        earlier, later = self.coordinates(x)
        return (later > earlier).long(), None


@pytest.mark.parametrize("view", VIEWS, ids=repr)
def test_a_new_measure_works_with_every_view(view):
    own = te.Extractor.from_config(te.Extractor([(view, Rises())]).to_config())
    assert own.backends() == ["torch"]
    assert_allclose(own(WINDOWS), te.Extractor([(view, te.Permutation(dimension=2))])(WINDOWS))
    with pytest.raises(ValueError, match="built-in views and measures only"):
        F.entropies(WINDOWS, view, Rises(), backend="numba")


def config_with(**view):
    config = te.preset("mhde").to_config()
    config["blocks"][0]["view"] |= view
    return config


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: te.preset("mhdx"), "unknown preset 'mhdx'; choose one of"),
        (lambda: te.preset("mhde", backend="jax"), "backend must be one of"),
        (lambda: te.preset("mhde")(WINDOWS[0]), r"shape \(windows, channels, time\)"),
        (lambda: te.preset("imvmaape")(WINDOWS[..., :118]), "at least 119 samples, got 118"),
        (lambda: te.preset("mhde").feature_names(["a", "a"]), "distinct names"),
        (lambda: te.Extractor([]), "at least one"),
        (lambda: te.Extractor([te.Whole(), te.Sample()]), "list of .view, measure. pairs"),
        (lambda: te.Extractor([(te.RefinedComposite(), te.Approximate())]), "no counts"),
        (lambda: te.Extractor([(te.Whole(), te.Sample())], denoise=True), "UPEMD settings"),
        (lambda: te.Extractor.from_config({}), "not an extractor's config"),
        (lambda: te.Extractor.from_config(config_with(type="Wavelet")), "names 'Wavelet'"),
        (lambda: te.Extractor.from_config(config_with(depth=2)), "Hierarchical is not valid"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
