"""The accuracy that the docs claim, on the public recordings."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline

import torchentropy as te
from experiments.transfer import hit_sources, marked_unknown
from tests.diagnosis.rig import left_out, save
from torchentropy.data import cut_windows, find_sources, resample
from torchentropy.diagnosis.evaluation.evaluate import evaluate

pytestmark = pytest.mark.slow


@cache
def cwru(real_data):
    return find_sources(f"cwru:{real_data / 'cwru'}")


def faults(real_data):
    return [source for source in cwru(real_data) if source.label != "normal"]


def windows_by_class(real_data, load, channels, count):
    """(10 classes, count, channels, 2048), all at 12 kHz."""
    sources = [source for source in cwru(real_data) if source.groups["load"] == load]
    recordings = [resample(te.read(s.path, channels, s.rate), 12_000) for s in sources]
    assert len(recordings) == 10
    return np.stack([cut_windows(recording.samples, 2048)[:count] for recording in recordings])


def test_mhde_with_the_extension_classifier_reaches_the_published_accuracy(real_data):
    windows = windows_by_class(real_data, "1", ["DE"], 58)
    features = te.preset("mhde")(windows.reshape(580, 1, 2048)).numpy()
    labels, rng = np.repeat(np.arange(10), 58), np.random.default_rng(0)
    accuracies = []
    for _ in range(20):
        training = np.concatenate([rng.permutation(58) < 28 for _ in range(10)])
        classifier = te.ExtensionClassifier().fit(features[training], labels[training])
        accuracies.append(classifier.score(features[~training], labels[~training]))
    assert np.mean(accuracies) >= 0.9867


def test_upemd_imvmaape_tsne_and_a_forest_are_one_pipeline(real_data):
    windows = windows_by_class(real_data, "1", ["DE", "FE"], 50)
    pipeline = make_pipeline(
        te.FeatureTransformer("upemd-imvmaape"), te.TSNE(), RandomForestClassifier(random_state=0)
    )
    pipeline.fit(np.concatenate(windows[:, :30]), np.repeat(np.arange(10), 30))
    assert pipeline.score(np.concatenate(windows[:, 30:]), np.repeat(np.arange(10), 20)) >= 0.95


def rig(real_data, name):
    """Its recordings, and the condition that varies."""
    if name == "cwru":
        return faults(real_data), "load"
    gears = f"phm2009:{real_data / 'phm2009'}"
    return find_sources(gears) if name == "phm" else hit_sources(real_data / "hit"), "speed"


@pytest.mark.parametrize(
    ("name", "classes", "least"), [("cwru", 9, 0.98), ("phm", 8, 0.97), ("hit", 7, 0.95)]
)
def test_the_default_transfers_across_loads_and_speeds(real_data, name, classes, least):
    sources, condition = rig(real_data, name)
    result = evaluate(sources, hold_out=condition, train_on_one=True)
    assert (len(result.classes), len(result.folds)) == (classes, len(sources) // classes)
    assert result.window_accuracy >= max(least, result.baseline.window_accuracy)


def test_an_unseen_fault_at_an_unseen_load_is_marked_unknown(real_data):
    unseen, trained = marked_unknown(faults(real_data), "load")
    assert (len(unseen), len(trained)) == (36, 288)
    assert np.mean(unseen) >= 0.9
    assert np.mean(trained) <= 0.02


@pytest.mark.parametrize("preset", ["resonance", "mhde", "imvmaape"])
@pytest.mark.parametrize("name", ["cwru", "phm", "hit"])
def test_no_valid_recording_is_left_out_though_no_condition_is_stated(real_data, name, preset):
    sources = [replace(source, groups={}) for source in rig(real_data, name)[0]]
    model = te.train(sources, preset=preset)
    assert left_out(model) == []


def test_a_misfiled_real_recording_is_left_out(real_data):
    *sources, last = faults(real_data)
    model = te.train([*sources, replace(last, label="inner_007")])
    [note] = left_out(model)
    assert (note.facts["name"], note.facts["like"]) == (last.name, last.label)


def test_a_real_healthy_recording_is_unknown_when_loud_or_failing_at_its_end(real_data, tmp_path):
    def read(label):
        [source] = [s for s in cwru(real_data) if (s.label, s.groups["load"]) == (label, "1")]
        return resample(te.read(source.path, ["DE"], source.rate), 12_000).samples[0][:120_000]

    model, healthy = te.train(cwru(real_data)), read("normal")
    series = [1.2 * healthy, 10 * healthy, np.append(healthy[:108_000], read("ball_007")[:12_000])]
    paths = [save(tmp_path / f"{number}.wav", x) for number, x in enumerate(series)]
    near, loud, late = te.diagnose(model, paths)
    assert (near.label, near.known, loud.label, loud.known) == ("normal", True, "normal", False)
    assert (late.label, late.known) == ("ball_007", False)
    assert late.stretches[0].start == pytest.approx(9, abs=0.2)
