import json
import shutil

import numpy as np
import pytest
from scipy import signal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import balanced_accuracy_score, confusion_matrix
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

import torchentropy as te
from tests.diagnosis.rig import faint_faults, labelled_folders, load_table, manifest, samples, save
from torchentropy.data import cut_windows
from torchentropy.diagnosis.evaluation.evaluate import evaluate


@pytest.fixture(scope="module")
def faint(tmp_path_factory):
    return load_table(faint_faults(tmp_path_factory.mktemp("faint")), preset="mhde")


def test_the_figures_agree_with_scikit_learns_cross_validation(faint):
    result = evaluate(faint, head="extension")
    rows = faint.rows.assign(group=faint.rows["source"].str[-5])
    labels, folds = rows["label"].to_numpy(), {"groups": rows["group"], "cv": LeaveOneGroupOut()}
    scores = cross_val_predict(
        te.ExtensionClassifier(), faint.values, labels, method="decision_function", **folds
    )
    rows["chosen"] = np.unique(labels)[scores.argmax(axis=1)]
    right = rows["chosen"] == rows["label"]
    assert 0.2 < right.mean() < 0.95
    np.testing.assert_array_equal(result.confusion, confusion_matrix(labels, rows["chosen"]))
    assert result.window_accuracy == pytest.approx(right.mean())
    assert result.balanced_accuracy == pytest.approx(
        balanced_accuracy_score(labels, rows["chosen"])
    )
    assert result.recall == pytest.approx(right.groupby(labels).mean().to_dict())
    assert list(result.folds.values()) == pytest.approx(
        right.groupby(rows["group"]).mean().tolist()
    )
    winners = [(g["label"].iloc[0], set(g["chosen"].mode())) for _, g in rows.groupby("source")]
    surely = np.mean([{label} == modes for label, modes in winners])
    assert surely <= result.recording_accuracy <= np.mean([a in modes for a, modes in winners])

    windows = np.concatenate(
        [cut_windows(te.read(name).samples, 2048)[:, 0] for name in faint.recordings]
    )
    centred = windows - windows.mean(axis=1, keepdims=True)
    spectra = np.log(signal.welch(centred, nperseg=128, detrend=False)[1])
    lda = LinearDiscriminantAnalysis("lsqr", shrinkage="auto", priors=np.ones(3) / 3)
    expected = confusion_matrix(labels, cross_val_predict(lda, spectra, labels, **folds))
    np.testing.assert_array_equal(result.baseline.confusion, expected)
    assert json.loads(json.dumps(result.to_dict()))["baseline"]["confusion"] == expected.tolist()


def test_meaningless_labels_score_chance_by_default_and_well_on_the_random_split(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(40):  # Each recording has its own colour, and a label that says nothing.
        x = np.convolve(rng.standard_normal(8 * 2048), rng.standard_normal(40), "same")
        save(tmp_path / "ab"[number % 2] / f"{number}.npy", x)
    table = load_table(tmp_path)
    assert evaluate(table, baseline=False).window_accuracy < 0.7
    assert evaluate(table, hold_out="random", baseline=False).window_accuracy > 0.85


def test_the_baseline_is_withheld_when_the_files_have_changed(tmp_path):
    table = load_table(labelled_folders(tmp_path, states=["inner", "outer"]))
    assert evaluate(table).baseline.window_accuracy == 1
    save(tmp_path / "inner" / "0.wav", samples("outer", 77))
    shutil.rmtree(tmp_path / "outer")
    result = evaluate(table)
    assert (result.window_accuracy, result.baseline) == (1, None)
    assert "0.wav has moved or changed" in str(result)


def test_a_split_with_nothing_to_test_is_refused(tmp_path):
    folder = labelled_folders(tmp_path, windows=1)
    with pytest.raises(ValueError, match="nothing can be tested when held out by group"):
        evaluate(manifest(folder, "group", lambda path: path.parent.name))


def test_an_unknown_head_is_refused_before_any_reading():
    with pytest.raises(ValueError, match="choose one of discriminant"):
        evaluate("missing", head="svn")
