from dataclasses import replace

import numpy as np
import pytest

import torchentropy as te
from tests.diagnosis.rig import labelled_folders
from torchentropy.archive.variants import Variant

LEARNERS = [te.train, te.evaluate, te.compare]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return labelled_folders(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module")
def store(folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("out") / "store"
    te.extract(folder, path, "mhde")
    return path


@pytest.mark.parametrize(
    ("option", "value"), [("device", "nonsense"), ("readers", -5), ("backend", "nonsense")]
)
def test_bad_resources_are_refused_even_where_a_store_needs_none(store, option, value):
    for learn in LEARNERS:
        with pytest.raises(ValueError, match=str(value)):
            learn(store, **{option: value})
    model = te.train(store)
    with pytest.raises(ValueError, match=str(value)):
        te.diagnose(model, store, **{option: value})


@pytest.mark.parametrize("learn", LEARNERS)
def test_variants_is_no_option(folder, store, learn):
    for inputs in (folder, store):
        with pytest.raises(TypeError, match="variants"):
            learn(inputs, variants=[Variant(te.preset("spectrum"))])


@pytest.mark.parametrize("learn", LEARNERS)
def test_undefined_entropies_are_counted(store, learn):
    table = te.read_store(store)
    assert not any("Undefined" in note for note in learn(table).notes)
    values = table.values.copy()
    values[3, :2], values[40, 5] = np.inf, np.nan
    [note] = [note for note in learn(replace(table, values=values)).notes if "Undefined" in note]
    assert "entropies: 3, in 2 of 72 windows" in note
