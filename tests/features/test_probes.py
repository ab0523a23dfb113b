"""Edits to a user's class: which are refused, and by what."""

import json
import random
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch

import torchentropy as te
from tests.backends.contract.cases import noise
from torchentropy import registration
from torchentropy.archive.contents import Contents
from torchentropy.archive.settings import Settings
from torchentropy.archive.store import identity_of
from torchentropy.cli import main
from torchentropy.common.outputs import IDENTITY
from torchentropy.features.blocks import Block
from torchentropy.methods import Measure, MissingClassError, probes

TABLE = {"gain": 1.0}


@dataclass(frozen=True, kw_only=True)
class Spread(Measure):
    dimension: int = 1

    def entropy(self, parts, reference):
        return TABLE["gain"] * parts[0][..., self.dimension - 1 :].std((1, 2)).log()


@dataclass(frozen=True)
class Scaled(te.Whole):
    def entropies(self, x, measure):
        return super().entropies(TABLE["gain"] * x, measure)


@dataclass(frozen=True)
class LateSample(Block):
    def columns(self, channels):
        return ["late"]

    def check(self, length):
        if length < 10_000:
            raise ValueError("too short")

    def compute(self, windows, center, backend):
        return TABLE["gain"] * windows[:, 2, 9_999:10_000]


def spread():
    return te.Extractor([(te.Whole(), Spread()), (te.Whole(), te.Dispersion())])


def write(folder, *seeds):
    for seed in seeds:
        (folder / "ab"[seed % 2]).mkdir(parents=True, exist_ok=True)
        samples = noise(1, 20_000, seed=seed)[0] * (1 + seed % 2)
        np.save(folder / "ab"[seed % 2] / f"{seed}.npy", samples)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    "block",
    [
        (te.Composite(2), Spread()),
        (te.Whole(), Spread(dimension=5_000)),
        (te.Modes(each=Scaled()), te.Dispersion()),
        LateSample(),
    ],
    ids=["measure", "long measure", "nested view", "long block of three channels"],
)
def test_a_changed_dict_is_refused_in_the_same_process(block, monkeypatch):
    extractor = te.Extractor([block])
    config = json.loads(json.dumps(extractor.to_config(), allow_nan=False))
    state = extractor.state_dict()
    monkeypatch.setitem(TABLE, "gain", 1 + 1e-7)
    assert te.Extractor.from_config(config).blocks == extractor.blocks
    extractor.load_state_dict(state)
    monkeypatch.setitem(TABLE, "gain", 1.001)
    with pytest.raises(MissingClassError, match="gave other values"):
        te.Extractor.from_config(config)
    with pytest.raises(RuntimeError, match="gave other values"):
        extractor.load_state_dict(state)


@pytest.mark.slow
def test_stores_models_settings_and_graphs_refuse_an_edit(tmp_path, monkeypatch):
    folder, settings = write(tmp_path / "in", *range(6)), Settings(spread(), rate=1000)
    te.extract(folder, tmp_path / "store", settings)
    model = te.train(tmp_path / "store")
    graph = torch.export.export(spread(), (torch.zeros(2, 1, 99),)).module()
    registration._parsed.cache_clear()  # As in a process that has just loaded the graph.
    monkeypatch.setitem(TABLE, "gain", 2.0)
    write(folder, 6)
    for use in (
        lambda: te.extract(folder, tmp_path / "store", spread(), rate=1000),
        lambda: te.extract(folder, tmp_path / "store", settings, backend="torch"),
        lambda: model.predict(noise(1, 1, 2048)),
        lambda: te.diagnose(model, folder),
        lambda: graph(torch.zeros(2, 1, 99)),
    ):
        with pytest.raises(ValueError, match="gave other values"):
            use()


def test_a_class_with_two_answers_needs_a_definition():
    class Dithered(Spread):
        def entropy(self, parts, reference):
            return super().entropy(parts, reference) + random.random()

    with pytest.raises(ValueError, match="Dithered gives two answers"):
        Dithered().to_config()
    Dithered.definition = "1"
    config = Dithered().to_config()
    assert Measure.from_config(config) == Dithered()
    Dithered.definition = "2"
    with pytest.raises(MissingClassError):
        Measure.from_config(config)


def capped(samples, line=None):
    """An extractor whose cap lies beyond the longest probe."""

    class Capped(Spread):
        definition = line

        def entropy(self, parts, reference):
            return super().entropy([parts[0][..., :samples]], reference)

    return te.Extractor([(te.Whole(), Capped())])


def test_a_changed_definition_is_refused_though_the_probes_agree(tmp_path):
    first, second = capped(4096, "1"), capped(8192, "2")
    te.extract(write(tmp_path / "in", 0, 1), tmp_path / "store", first, window=8192)
    with pytest.raises(ValueError, match="'1' there and '2' here"):
        te.extract(write(tmp_path / "in", 2), tmp_path / "store", second, window=8192)
    with pytest.raises(RuntimeError, match="definition"):
        second.load_state_dict(first.state_dict())
    assert te.Extractor.from_config(first.to_config()).blocks == first.blocks


def test_an_edit_that_no_probe_shows_is_refused_while_a_file_is_left(tmp_path):
    folder, store = tmp_path / "in", tmp_path / "store"
    te.extract(write(folder, 0, 1), store, capped(4096), window=8192)
    with pytest.raises(ValueError, match="now gives other values"):
        te.extract(write(folder, 2), store, capped(8192), window=8192)
    assert len(te.read_store(store).recordings) == 2
    assert len(te.extract(folder, store, capped(4096), window=8192).extracted) == 1


@pytest.mark.parametrize("fate", ["removed", "rewritten", "damaged"])
def test_the_probes_suffice_once_the_files_are_gone(tmp_path, fate):
    te.extract(write(tmp_path / "in", 0), tmp_path / "store", spread())
    path = tmp_path / "in" / "a" / "0.npy"
    if fate == "removed":
        path.unlink()
    elif fate == "rewritten":
        np.save(path, noise(1, 20_000, seed=9)[0])
    else:
        path.write_bytes(b"junk")
    assert len(te.extract(write(tmp_path / "new", 2), tmp_path / "store", spread()).extracted) == 1


def test_a_store_of_a_random_class_takes_new_rows(tmp_path):
    class Noisy(Spread):
        definition = "1"

        def entropy(self, parts, reference):
            return super().entropy(parts, reference) + random.random()

    folder, extractor = tmp_path / "in", te.Extractor([(te.Whole(), Noisy())])
    te.extract(write(folder, 0, 1), tmp_path / "store", extractor)
    assert len(te.extract(write(folder, 2), tmp_path / "store", extractor).extracted) == 1


def test_a_definition_on_one_side_alone_refuses_nothing():
    capped(4096, "1").load_state_dict(capped(4096).state_dict())
    capped(4096).load_state_dict(capped(4096, "1").state_dict())


def test_a_model_refuses_a_changed_definition_of_a_class_that_fails_on_every_probe(tmp_path):
    class Picky(Spread):
        definition = "1"

        def entropy(self, parts, reference):
            assert reference.shape[-1] == 3000
            return super().entropy(parts, reference)

    folder, extractor = write(tmp_path / "in", *range(6)), te.Extractor([(te.Whole(), Picky())])
    model = te.train(folder, preset=extractor, rate=1000, window=3000)
    model.save(tmp_path / "model")
    Picky.definition = "2"
    with pytest.raises(ValueError, match="definition"):
        te.diagnose(model, folder)
    with pytest.raises(MissingClassError, match="definition"):
        te.Model.load(tmp_path / "model")


def test_a_class_that_fails_on_every_probe_gets_one_warning():
    class Failing(Spread):
        def entropy(self, parts, reference):
            raise NotImplementedError

    with pytest.warns(UserWarning, match="Failing") as caught:
        Measure.from_config(Failing().to_config()).to_config()
    assert len(caught) == 1


def test_samples_on_an_edge_may_fall_either_way():
    def share_above(edge):
        return probes.answers([lambda x: (x > edge).double().mean()], lambda length: True)

    assert probes.agree(share_above(2.0), share_above(2.0 - 1e-15))
    assert not probes.agree(share_above(2.0), share_above(2.1))


def test_the_probes_never_change():
    answers = probes.answers([lambda x: x.abs().mean()], lambda length: True)
    assert sum(answer["values"][0] for answer in answers) == pytest.approx(4143.7985, abs=1e-3)


@pytest.fixture
def old_store(tmp_path):
    """A store that holds a digest in place of probe values."""
    store = tmp_path / "store"
    te.extract(write(tmp_path / "in", 0, 1), store, spread())
    contents = Contents.read(store)
    config = contents.settings.to_config()["extractor"]
    del config["blocks"][0]["measure"]["type_probes"]
    config["blocks"][0]["measure"]["type_definition"] = "cpython-312:0123456789ab"
    contents.settings = replace(contents.settings, extractor=config)
    contents.write(store)
    (store / IDENTITY).write_text(json.dumps(identity_of(contents.settings), indent=1))
    return store


def test_a_store_with_a_digest_takes_rows_only_if_a_recording_agrees(old_store, monkeypatch):
    folder = old_store.with_name("in")
    with monkeypatch.context() as patch:
        patch.setitem(TABLE, "gain", 2.0)
        assert len(te.extract(folder, old_store, spread()).unchanged) == 2
        with pytest.raises(ValueError, match="now gives other values"):
            te.extract(write(folder, 2), old_store, spread())
    assert len(te.read_store(old_store).recordings) == 2
    te.extract(folder.rename(folder.with_name("moved")), old_store, spread())
    assert len(te.read_store(old_store).recordings) == 3
    assert "type_probes" in (old_store / IDENTITY).read_text()


def test_a_store_with_a_digest_and_no_files_says_what_to_do(old_store, tmp_path):
    (tmp_path / "in").rename(tmp_path / "away")
    with pytest.raises(ValueError, match=r"put one back, such as .*0\.npy"):
        te.extract(write(tmp_path / "new", 2), old_store, spread())


def test_extract_counts_undefined_entropies_outside_flagged_windows(tmp_path, capsys):
    samples = np.array(noise(1, 6_400)[0])
    samples[5] = np.nan
    np.save(tmp_path / "a.npy", samples)
    extractor = te.Extractor([(te.Multiscale(3), te.Sample())])
    summary = te.extract(tmp_path / "a.npy", tmp_path / "store", extractor, window=64)
    table = te.read_store(tmp_path / "store")
    undefined = ~np.isfinite(table.values)
    assert 0 < summary.undefined == undefined[table.flags == ""].sum() < undefined.sum()
    (tmp_path / "recipe.json").write_text(json.dumps(extractor.to_config()))
    options = ["--preset", str(tmp_path / "recipe.json"), "--window", "64"]
    main(["extract", str(tmp_path / "a.npy"), "--out", str(tmp_path / "other"), *options])
    assert f"Undefined entropies: {summary.undefined:,}," in capsys.readouterr().out
