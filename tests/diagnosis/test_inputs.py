from dataclasses import replace

import numpy as np
import pytest

import torchentropy as te
from tests.diagnosis.rig import labelled_folders, samples, save
from torchentropy.archive.variants import Variant
from torchentropy.diagnosis.examples import ExamplesNote
from torchentropy.diagnosis.inputs import InputNote
from torchentropy.diagnosis.training import TrainingNote

LEARNERS = [te.train, te.evaluate, te.compare]


def facts_of(result, kind):
    return [note.facts for note in result.notes if note.kind == kind]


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
    assert not facts_of(learn(table), ExamplesNote.UNDEFINED_ENTROPIES)
    values = table.values.copy()
    values[3, :2], values[40, 5] = np.inf, np.nan
    result = learn(replace(table, values=values))
    assert facts_of(result, ExamplesNote.UNDEFINED_ENTROPIES) == [{"count": 3, "windows": 2}]


@pytest.mark.parametrize("learn", LEARNERS)
def test_withdrawn_recordings_are_noted_whether_left_out_or_included(store, learn):
    table = te.read_store(store)
    name = next(iter(table.recordings))
    table = replace(table, withdrawn=frozenset([name]))
    left_out, included = learn(table), learn(table, include_withdrawn=True)
    assert facts_of(left_out, InputNote.WITHDRAWN_LEFT_OUT) == [{"recordings": [name]}]
    assert facts_of(included, InputNote.WITHDRAWN_INCLUDED) == [{"recordings": [name]}]
    assert not facts_of(included, InputNote.WITHDRAWN_LEFT_OUT)


def test_a_model_notes_its_limits(tmp_path):
    for seed, state in enumerate(["inner", "outer"]):
        save(tmp_path / state / "0.npy", samples(state, seed))
    model = te.train(tmp_path, preset="mhde")
    assert facts_of(model, TrainingNote.CLASS_OF_ONE_RECORDING) == [{"classes": ["inner", "outer"]}]
    assert facts_of(model, TrainingNote.MODEL_WITHOUT_RATE) == [{}]
