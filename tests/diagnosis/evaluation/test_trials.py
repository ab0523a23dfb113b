import json
import shutil
import time

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LinearRegression
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneGroupOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import torchentropy as te
from tests.diagnosis.rig import faint_faults, labelled_folders, manifest, samples, save
from torchentropy import compare
from torchentropy.data.pipeline import batches
from torchentropy.data.splits.notes import SplitNote
from torchentropy.diagnosis.evaluation.feature_sets import FeaturesNote
from torchentropy.diagnosis.evaluation.trials import TrialNote
from torchentropy.diagnosis.heads.estimators import ESTIMATORS
from torchentropy.diagnosis.screening import ScreeningNote


@pytest.fixture(scope="module")
def faint(tmp_path_factory):
    return faint_faults(tmp_path_factory.mktemp("faint"))


@pytest.fixture(scope="module")
def table(faint):
    return te.compute_features(faint)


def figures(evaluation):
    return {k: v for k, v in te.Evaluation.to_dict(evaluation).items() if k in SHARED}


SHARED = ("confusion", "folds", "recording_accuracy", "split", "recipe", "notes", "snr")


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{}, {"hold_out": "random", "seed": 3, "repeats": 2, "where": {"group": [0, 2]}, "hop": 1500}],
)
def test_each_row_equals_evaluate(faint, options):
    result = compare(faint, ["mhde", "resonance"], ["extension", "tree"], [0, None], **options)
    assert [(row.preset, row.head, row.snr) for row in result.rows][:3] == [
        ("mhde", "extension", 0),
        ("mhde", "extension", None),
        ("mhde", "tree", 0),
    ]
    assert len({row.window_accuracy for row in result.rows}) > 3
    for row in result.rows:
        own = {"preset": row.preset, "head": row.head, "snr": row.snr, "baseline": False}
        assert figures(row) == figures(te.evaluate(faint, **own, **options))
    frame = result.to_pandas()
    assert frame["snr"].isna().tolist() == [False, True] * 4
    assert frame["fold_std"].tolist() == [np.std([*row.folds.values()]) for row in result.rows]


class Counting(te.Extractor):
    """Counts its windows, and is slow at its first use, as a kernel that compiles is."""

    windows = 0

    def forward(self, windows):
        if len(windows) and not self.windows:
            time.sleep(0.5)
        self.windows += len(windows)
        return super().forward(windows)


@pytest.mark.slow
def test_files_are_read_once_and_features_computed_once_and_timed_warm(faint, monkeypatch):
    read, read_spans = [], batches.read_spans
    monkeypatch.setattr(
        batches, "read_spans", lambda file, *rest: read.append(file.name) or read_spans(file, *rest)
    )
    counting = Counting([(te.Whole(), te.Permutation())])
    result = compare(faint, ["mhde", counting], ["svm", "knn", "extension"], [None, 0, 5])
    assert len(read) == len(set(read)) == 9
    assert 3 * result.windows <= counting.windows <= 3 * result.windows + 2
    assert 0 < result.rows[-3].feature_seconds < 0.5


class Bare(ClassifierMixin, BaseEstimator):
    """Has neither probabilities nor a decision function."""

    def fit(self, x, y):
        self.classes_ = np.unique(y)
        self.means_ = np.stack([x[y == label].mean(axis=0) for label in self.classes_])
        return self

    def predict(self, x):
        return self.classes_[np.abs(x[:, None] - self.means_).sum(axis=-1).argmin(axis=1)]


def test_heads_of_scikit_learn_agree_with_its_cross_validation(table):
    own = {
        "bare": Bare(),
        "pairs": SVC(C=100, decision_function_shape="ovo", class_weight={"ball": 3}),
        "pipeline": make_pipeline(StandardScaler(), ExtraTreesClassifier(5, random_state=7)),
    }
    named = {"svm": SVC(), "knn": KNeighborsClassifier()}
    peers = own | {name: make_pipeline(StandardScaler(), head) for name, head in named.items()}
    result = compare(table, heads=own | {name: name for name in named})
    labels, groups = table.rows["label"].to_numpy(str), table.rows["source"].str[-5]
    for row in result.rows:
        x, folds = table.values.astype(float), LeaveOneGroupOut()
        chosen = cross_val_predict(peers[row.head], x, labels, groups=groups, cv=folds)
        np.testing.assert_array_equal(row.confusion, confusion_matrix(labels, chosen))
    assert not hasattr(own["bare"], "means_")
    single = te.evaluate(table, head=own["pipeline"], baseline=False)
    assert single.folds == result.rows[2].folds


@pytest.mark.slow
@pytest.mark.parametrize("scaled", [False, True])
def test_a_search_by_groups_gets_the_recordings(table, scaled):
    search = GridSearchCV(SVC(), {"C": [0.1, 10, 1000]}, cv=LeaveOneGroupOut())
    head = make_pipeline(StandardScaler(), search) if scaled else search
    x, labels, files = table.values.astype(float), *table.rows[["label", "source"]].to_numpy(str).T
    params = {"gridsearchcv__groups" if scaled else "groups": files}
    folds = list(LeaveOneGroupOut().split(x, groups=table.rows["source"].str[-5]))
    chosen = cross_val_predict(head, x, labels, cv=folds, params=params)
    [row] = compare(table, heads=head).rows
    np.testing.assert_array_equal(row.confusion, confusion_matrix(labels, chosen))


def test_every_named_head_learns(tmp_path):
    result = compare(labelled_folders(tmp_path), "mhde", list(ESTIMATORS))
    assert [row.head for row in result.rows if row.window_accuracy > 0.8] == list(ESTIMATORS)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"hold_out": "random", "head": "extension"},
        {"snr": 0, "head": "extension"},
        {"head": make_pipeline(ExtraTreesClassifier(1))},
        {"head": GridSearchCV(Pipeline([("a", SVC())]), {"a": [ExtraTreesClassifier(1)]}, cv=2)},
        {"head": GridSearchCV(SVC(), {"C": np.logspace(0, 5, 6)}, cv=KFold(2, shuffle=True))},
    ],
)
def test_the_seed_decides_the_split_the_noise_and_the_head(table, options):
    first, again, other = (
        te.evaluate(table, seed=seed, baseline=False, **options).confusion for seed in (1, 1, 2)
    )
    assert first.tolist() == again.tolist() != other.tolist()


def test_the_seed_reaches_a_trained_forest(table):
    first, other = (te.train(table, head="forest", seed=seed).classifier.head for seed in (0, 1))
    assert first.threshold.tolist() != other.threshold.tolist()


def test_a_random_split_takes_a_share_and_repeats(table):
    [row] = compare(table, hold_out="random", train_share=0.75, repeats=3).rows
    assert row.confusion.sum(axis=1).tolist() == [3 * (21 - 16), 3 * (27 - 20), 3 * (33 - 25)]
    assert row.split.endswith("75% to train, as in the papers (optimistic)")


def test_overlapping_windows_and_files_score_chance_in_deep_noise(tmp_path):
    for number in range(4):
        x = np.random.default_rng(number).standard_normal(30_000)
        save(tmp_path / "ab"[number % 2] / f"{number}.wav", x[:25_600])
        save(tmp_path / "ab"[number % 2] / f"{number}-later.wav", x[2560:])
    head, options = KNeighborsClassifier(1), {"hold_out": "random", "hop": 256, "repeats": 1}
    clean, noisy = compare(tmp_path, "spectrum", head, [None, -30], **options).rows
    assert clean.window_accuracy > 0.95
    assert noisy.window_accuracy < 0.6
    assert "they overlap" in clean.split


def test_noise_hides_no_copy_and_no_dead_sensor(tmp_path):
    labelled_folders(tmp_path)
    save(tmp_path / "inner" / "copy.wav", 2 * te.read(tmp_path / "inner" / "0.wav").samples[0])
    save(tmp_path / "outer" / "cut.wav", np.clip(samples("outer", 9), -0.1, 0.1))
    result = compare(tmp_path, "mhde", snr=[-10])
    assert result.windows == 72
    facts = {note.kind: note.facts for note in result.notes}
    assert SplitNote.COPY in facts
    assert facts[SplitNote.FLAGGED_WINDOWS]["flag"] == "clipped"


def test_all_rows_share_a_window_and_the_default_alone_takes_its_own(tmp_path):
    for number, state in enumerate(["inner", "outer"]):
        save(tmp_path / state / "0.wav", samples(state, number, 24), 25_600)
    mixed, alone = compare(tmp_path, ["resonance", "mhde"]), compare(tmp_path, ["resonance"])
    assert [row.confusion.sum() for row in mixed.rows] == [48, 48]
    [note] = [note for note in mixed.notes if note.kind == FeaturesNote.SHARED_WINDOW]
    assert note.facts == {"window": 2048, "longer": 4096}
    assert alone.windows == 24
    assert figures(alone.rows[0]) == figures(te.evaluate(tmp_path))


def test_a_store_serves_its_own_preset_and_its_files_the_rest(tmp_path):
    data, store = manifest(labelled_folders(tmp_path / "data"), "load"), tmp_path / "store"
    te.extract(data, store)
    grid = {"presets": ["mde", "mhde"], "snr": [None, -8], "where": {"load": [1, 2]}}
    stored, direct = compare(store, **grid), compare(data, **grid)
    assert [*map(figures, stored.rows)] == [*map(figures, direct.rows)]
    assert [row.feature_seconds is None for row in stored.rows] == [False, False, True, False]
    shutil.rmtree(tmp_path / "data")
    assert compare(store, heads=["svm"]).rows[0].preset == "mhde"
    with pytest.raises(ValueError, match=r"need the store's recordings, but .* has moved"):
        compare(store, snr=[0])


@pytest.mark.parametrize("kind", ["files", "store", "table"])
def test_where_and_label_by_choose_alike_whatever_the_input(tmp_path, kind):
    folder = labelled_folders(tmp_path / "data", windows=4)
    (folder / "broken").mkdir()
    (folder / "broken" / "9.wav").write_bytes(b"RIFF")
    data = manifest(folder, "Load")
    if kind == "store":
        te.extract(data, data := tmp_path / "store")
    data = te.compute_features(data) if kind == "table" else data
    where = {"LOAD": np.array([0.0, 2.0]), "label": ["inner", "outer"]}
    result = compare(data, "mhde", where=where, label_by="load")
    assert (result.rows[0].classes, result.windows, result.table.failures) == (["0", "2"], 16, {})
    assert set(result.table.rows["label"]) == {"0", "2"}
    with pytest.raises(ValueError, match=r"load '5'.*0, 1, 2 and 9"):
        te.evaluate(data, where={"load": 5})
    with pytest.raises(ValueError, match=r"'fault'.*label.*load"):
        te.train(data, label_by="fault")
    with pytest.raises(ValueError, match="'broken' has no usable window"):
        te.evaluate(data, where={"load": [0, 9]})


def test_rows_have_names_of_their_own(faint, tmp_path):
    edited = te.preset("mhde", center=False).to_config()
    (tmp_path / "raw.json").write_text(json.dumps(edited))
    nameless = [te.Extractor([(te.Whole(), te.Diversity(bins=bins))]) for bins in (5, 9)]
    result = compare(faint, ["mhde", "MHDE", tmp_path / "raw.json", *nameless], [SVC(), SVC(C=3)])
    frame = result.to_pandas()
    assert [*frame["preset"][::2]] == ["mhde", "raw", "custom features", "custom features (2)"]
    assert [*frame["head"][:2]] == ["SVC", "SVC(C=3)"]


def test_only_a_preset_itself_goes_by_its_name(faint, tmp_path):
    (tmp_path / "hde.json").write_text('{"blocks": ["Spectrum"]}')
    raw = te.preset("mhde", center=False)
    rows = compare(faint, [raw, tmp_path / "hde.json", "mhde", "hde"]).rows
    assert [row.preset for row in rows] == ["mhde (edited)", "hde (edited)", "mhde", "hde"]
    assert compare(faint, raw.to_config()).rows[0].recipe == te.train(faint, preset=raw).recipe


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"presets": ["mhde", "mdhe"]}, "unknown preset 'mdhe'"),
        ({"presets": [te.Diversity()]}, "a preset is a name"),
        ({"presets": []}, "at least one preset"),
        ({"presets": ["mhde", "mse"], "window": 64}, "mse: "),
        ({"heads": ["svm", "forrest"]}, "unknown head 'forrest'"),
        ({"heads": [SVC]}, r"give SVC\(\)"),
        ({"heads": [LinearRegression()]}, "scikit-learn classifier"),
        ({"snr": [float("nan")]}, "snr"),
        ({"seed": -1}, "`seed`"),
        ({"repeats": 3}, "hold_out='random'"),
        ({"hold_out": "random", "train_share": 50}, "`train_share`.* 50"),
    ],
)
def test_a_mistake_is_told_before_any_reading(options, cause):
    with pytest.raises(ValueError, match=cause):
        compare("missing", **options)


@pytest.mark.parametrize("head", ["svm", SVC()])
def test_train_says_at_once_that_it_cannot_save_such_a_head(head):
    with pytest.raises(ValueError, match="no scikit-learn head"):
        te.train("missing", head=head)


def test_a_head_that_fails_is_named(table):
    with pytest.raises(ValueError, match=r"mhde \+ many failed in group 0: .*n_neighbors"):
        compare(table, heads={"many": KNeighborsClassifier(500)})


class Abstaining(Bare):
    def predict(self, x):
        return np.full(len(x), "unknown")


def test_an_answer_that_is_no_label_counts_for_no_class(table):
    with pytest.raises(ValueError, match=r"Abstaining failed in .*predicted 'unknown'"):
        compare(table, heads=Abstaining())


def test_what_only_one_fold_leaves_out_is_named(tmp_path):
    # Without the middle one, a gap of 24 dB parts the loudest recording from the rest.
    for run, gain in enumerate([1, 1, 4, 16]):
        save(tmp_path / "inner" / f"{run}.wav", gain * samples("inner", run, 4))
        save(tmp_path / "outer" / f"{run}.wav", samples("outer", 10 + run, 4))
    notes = compare(tmp_path, "mhde", screen=True).notes
    [facts] = [note.facts for note in notes if note.kind == ScreeningNote.LEVEL_APART]
    assert facts["name"] == str(tmp_path / "inner" / "3.wav")
    assert (facts["channel"], round(facts["decibels"]), facts["folds"]) == ("ch0", 24, ["fold 3"])


def test_a_class_that_is_never_tested_counts_as_missed_in_every_table(tmp_path):
    folder = labelled_folders(tmp_path, windows=4)
    data = manifest(folder, "rig", lambda path: 0 if path.parent.name == "normal" else path.stem)
    result = compare(data, "spectrum", hold_out="rig")
    [note] = [note for note in result.notes if note.kind == TrialNote.COUNTED_AS_MISSED]
    assert note.facts == {"classes": ["normal"]}
    result.save_table(tmp_path / "a.tex")
    assert "counted as missed: normal. Seconds" in (tmp_path / "a.tex").read_text()
    assert result.to_pandas()["fold_mean"][0] == pytest.approx(2 / 3)
