"""The accuracy that the docs claim, on the public recordings."""

from functools import cache

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline

import torchentropy as te
from experiments.transfer import marked_unknown
from torchentropy.data import cut_windows, find_sources, resample
from torchentropy.diagnosis.evaluation import evaluate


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


def test_the_default_transfers_across_loads_and_speeds(real_data):
    options = {"train_on_one": True, "baseline": False}
    bearings = evaluate(faults(real_data), hold_out="load", **options)
    gears = evaluate(f"phm2009:{real_data / 'phm2009'}", hold_out="speed", **options)
    assert (len(bearings.classes), len(bearings.folds), len(gears.folds)) == (9, 4, 3)
    assert bearings.window_accuracy >= 0.97
    assert gears.window_accuracy >= 0.96


def test_an_unseen_fault_at_an_unseen_load_is_marked_unknown(real_data):
    unseen, trained = marked_unknown(faults(real_data), "load")
    assert (len(unseen), len(trained)) == (36, 288)
    assert np.mean(unseen) >= 0.7
    assert np.mean(trained) <= 0.1
