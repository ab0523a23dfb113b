import json

import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import precision_recall_fscore_support
from sklearn.model_selection import LeaveOneGroupOut, PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

import torchentropy as te
from tests.diagnosis.rig import faint_faults, labelled_folders, left_out, manifest, samples, save
from torchentropy.data.pipeline.noise import noise_for, with_noise
from torchentropy.diagnosis.evaluation.arrays import ArraysNote
from torchentropy.diagnosis.evaluation.trials import TrialNote


@pytest.fixture(scope="module")
def arrays():
    """Shuffled windows of two channels. Each of eight groups has all three classes."""
    random = np.random.default_rng(0)
    labels, groups = random.integers(0, 3, 160), random.integers(0, 8, 160)
    windows = random.normal(size=(160, 2, 128)) * (1 + 0.1 * labels[:, None, None])
    return windows, labels, groups


def spread(windows):
    return windows.std(-1)


def chosen_by_window(row):
    return row.predictions.sort_values("window")["chosen"].astype(int).tolist()


@pytest.mark.slow
def test_every_kind_of_preset_equals_scikit_learns_cross_validation(arrays):
    windows, labels, groups = arrays
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Conv1d(2, 2, 64, 32), torch.nn.Dropout())
    flat = FunctionTransformer(lambda x: x.reshape(len(x), -1))

    def by_network(x):
        return network[0](torch.tensor(x).float()).detach().flatten(1).double().numpy()

    extractor = te.Extractor([(te.Whole(), te.Permutation())])
    steps = make_pipeline(FunctionTransformer(spread), LinearDiscriminantAnalysis())
    presets = {
        "function": (spread, FunctionTransformer(spread)),
        "module": (network, FunctionTransformer(by_network)),
        "extractor": (extractor, FunctionTransformer(lambda x: extractor(x).numpy())),
        "pca": (PCA(4, svd_solver="full"), make_pipeline(flat, PCA(4, svd_solver="full"))),
        "supervised": (SelectKBest(k=5), make_pipeline(flat, SelectKBest(k=5))),
        "pipeline": (steps, steps),
    }
    forest = RandomForestClassifier(3, random_state=0)
    heads = {"svm": make_pipeline(StandardScaler(), SVC()), "forest": forest}
    ours = {name: own for name, (own, _) in presets.items()}
    result = te.compare(arrays, ours, {"svm": "svm", "forest": forest})
    for row in result.rows:
        peer = make_pipeline(presets[row.preset][1], heads[row.head])
        chosen = cross_val_predict(peer, windows, labels, groups=groups, cv=LeaveOneGroupOut())
        assert chosen_by_window(row) == chosen.tolist(), row.recipe
        precision, _, f1, _ = precision_recall_fscore_support(labels, chosen, zero_division=0)
        assert [*row.precision.values()] == pytest.approx(precision)
        assert row.macro_f1 == pytest.approx(f1.mean())
        assert row.has_kernel == (row.preset == "extractor")
    assert network.training
    assert not hasattr(ours["pca"], "components_")
    assert len(result.predictions) == 12 * 160
    assert json.loads(json.dumps(result.rows[1].to_dict()))["preset"] == "function"


def test_test_snr_trains_on_clean_windows(arrays):
    windows, labels, groups = arrays
    clean, noisy = te.compare(arrays, spread, SVC(), test_snr=[None, 3], seed=2).rows
    heard = spread(with_noise(windows, noise_for(windows, np.arange(160), 2), 3))
    chosen = np.empty(160, int)
    for train, test in LeaveOneGroupOut().split(windows, groups=groups):
        chosen[test] = SVC().fit(spread(windows[train]), labels[train]).predict(heard[test])
    assert chosen_by_window(noisy) == chosen.tolist()
    assert (noisy.snr, noisy.test_snr, clean.missed) == (None, 3, [])
    [note] = [note for note in noisy.notes if note.kind == TrialNote.MOSTLY_MISSED]
    missed = [str(label) for label in range(3) if np.mean(chosen[labels == label] == label) < 0.5]
    assert note.facts == {"classes": missed}
    single = te.evaluate(arrays, preset=spread, head=SVC(), test_snr=3, seed=2)
    assert chosen_by_window(single) == chosen.tolist()
    assert single.baseline_gap.units == 8
    gap = single.window_accuracy - single.baseline.window_accuracy
    assert single.baseline_gap.difference == pytest.approx(gap)


def test_without_groups_the_result_is_optimistic_and_no_gap_is_judged(arrays):
    windows = torch.tensor(arrays[0][:, 0])
    windows[7, 0] = torch.nan
    result = te.compare((windows, arrays[1]), [lambda x: x.abs().mean(1), spread], repeats=2)
    assert {ArraysNote.NO_GROUPS, ArraysNote.NOT_FINITE} <= {note.kind for note in result.notes}
    assert result.windows == 159
    assert 7 not in result.predictions["window"].tolist()
    assert result.to_pandas()["significant"].isna().all()
    assert "from chance: no groups were given" in str(result)


@pytest.mark.parametrize(("classes", "each"), [(10, 4), (2, 10)])
def test_many_groups_in_order_of_class_are_spread_over_the_folds(classes, each):
    groups = np.arange(classes * each).repeat(3)
    windows = np.random.default_rng(0).normal(size=(len(groups), 16))
    [row] = te.compare((windows, groups // each, groups), spread, "bayes").rows
    assert sorted(row.predictions["window"]) == list(range(len(groups)))
    assert len(row.folds) == each
    assert set(row.predictions.groupby(["fold", "true"], observed=True)["unit"].nunique()) == {1}
    assert set(row.predictions.groupby("unit", observed=True)["fold"].nunique()) == {1}


def test_without_groups_no_split_claims_to_hold_out_recordings(arrays):
    [row] = te.compare(arrays[:2], spread, hold_out="recording").rows
    assert row.split == "held out by window, without groups (optimistic)"


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda x, y, g: (x, y[1:], g), {}, "labels.*160"),
        (lambda x, y, g: (x, y, [None, *g[1:]]), {}, "groups.*window 0"),
        (lambda x, y, g: (x[:, 0, 0], y, g), {}, r"shape \(160,\)"),
        (lambda x, y, g: (x, 0 * y, g), {}, "two classes"),
        (lambda *same: same, {"hop": 5}, "`hop`"),
        (lambda *same: same, {"presets": np.mean}, "mean failed.*a row for each"),
        (lambda *same: same, {"snr": [0, 5], "test_snr": [0]}, "`test_snr`"),
    ],
)
def test_bad_arrays_are_refused(arrays, change, options, cause):
    with pytest.raises(ValueError, match=cause):
        te.compare(change(*arrays), **{"presets": spread} | options)


def test_a_function_sees_the_windows_and_the_noise_of_files_and_stores(tmp_path):
    data, extractor = faint_faults(tmp_path / "data"), te.preset("mde")
    te.extract(data, tmp_path / "store")
    for given in (data, tmp_path / "store"):
        rows = te.compare(given, [lambda x: extractor(x), "mde"], "lda", test_snr=[None, 0]).rows
        for own, built_in in zip(rows[:2], rows[2:], strict=True):
            assert own.predictions.equals(built_in.predictions)


@pytest.fixture
def misfiled(tmp_path):
    labelled_folders(tmp_path, recordings=4, windows=4)
    save(tmp_path / "normal" / "9.wav", 30 * samples("outer", 999, 4))
    return tmp_path


def test_screening_is_a_switch_and_treats_all_rows_alike(misfiled):
    table = te.compute_features(misfiled, "resonance")
    assert left_out(te.train(table))
    assert left_out(te.evaluate(table, baseline=False))
    assert not left_out(te.train(table, screen=False))
    assert not left_out(te.evaluate(table, baseline=False, screen=False))
    assert not left_out(te.compare(table))
    first, *others = te.compare(table, ["resonance", "mde", spread], screen=True).rows
    assert left_out(first)
    assert all(left_out(row) == left_out(first) for row in others)


def test_a_speed_with_its_unit_explains_a_recording(misfiled):
    data = manifest(misfiled, "speed", lambda path: "60 Hz" if path.stem == "9" else "1772 rpm")
    assert not left_out(te.train(data))


@pytest.mark.slow
def test_rows_of_phm_2009_equal_scikit_learn(real_data):
    result = te.compare(f"phm2009:{real_data / 'phm2009'}", "maape", "svm")
    tested = result.predictions.sort_values("window")
    x, folds = result.table.values[tested["window"]], PredefinedSplit(tested["fold"].cat.codes)
    peer = make_pipeline(StandardScaler(), SVC())
    chosen = cross_val_predict(peer, x.astype(float), tested["true"].to_numpy(str), cv=folds)
    assert tested["chosen"].tolist() == chosen.tolist()
