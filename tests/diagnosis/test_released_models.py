"""Models and stores that released commits wrote get as much protection as their arrays allow."""

import numpy as np
import pytest

import torchentropy as te
from tests.diagnosis.rig import level_reason, samples, save
from tests.released.fixtures import HISS, MODELS, expected, unpack, write_bearings
from torchentropy.archive.table import TableNote
from torchentropy.diagnosis.verdicts import VerdictNote


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = unpack("03d8e71", tmp_path_factory.mktemp("old"))
    write_bearings(folder)
    return folder


@pytest.fixture(autouse=True)
def _beside_the_recordings(old, monkeypatch):
    """The stores `data-mhde` and `odd-mhde` name their files by relative paths."""
    monkeypatch.chdir(old)


@pytest.mark.slow
@pytest.mark.parametrize(("commit", "names"), [("03d8e71", MODELS), ("7b07e62", ["discriminant"])])
def test_released_models_name_the_same_classes(old, tmp_path, commit, names):
    unpack(commit, tmp_path)
    paths = [tmp_path / f"{name}.model" for name in names]
    then = expected(commit)["verdicts"]
    now = [verdict for path in paths for verdict in te.diagnose(path, old / "new")]
    assert len(now) == 8 * len(names)
    for before, after in zip(then, now, strict=True):
        assert [before[key] for key in ("label", "known", "votes")] == [
            after.label,
            after.known,
            after.votes,
        ]
        assert after.distance == pytest.approx(before["distance"], rel=1e-3)
    for path in paths:
        te.Model.load(path).save(path)
    assert [verdict for path in paths for verdict in te.diagnose(path, old / "new")] == now


def test_a_released_model_keeps_its_stand_in_for_an_undefined_entropy(old, tmp_path):
    te.Model.load(old / "mhde.model").save(tmp_path / "again")
    filled = te.Model.load(tmp_path / "again").classifier.filler(np.full((1, 8), np.nan))
    medians = np.median(te.read_store(old / "data-mhde").values, axis=0)
    np.testing.assert_allclose(filled[0], medians, rtol=1e-6)


def test_a_released_default_model_judges_level_and_stretches(old, tmp_path):
    healthy = samples("normal", 900, 30)
    late = np.append(healthy, samples("outer", 901, 3))
    series = [1.2 * healthy, samples("normal", 902, 1000), 10 * healthy, HISS, late]
    paths = [save(tmp_path / f"{number}.wav", x) for number, x in enumerate(series)]
    verdicts = te.diagnose(old / "discriminant.model", paths)
    assert [verdict.known for verdict in verdicts] == [True, True, False, False, False]
    assert level_reason(verdicts[2]) == ("normal", 20)
    assert (verdicts[4].label, verdicts[4].stretches[0].start) == ("outer", 5.12)


def test_a_released_model_that_is_blind_to_level_says_so(old):
    [verdict] = te.diagnose(old / "mhde.model", old / "odd")
    assert verdict.level == {}
    assert verdict.notes[-1].kind == VerdictNote.NO_TRAINED_LEVEL


@pytest.mark.parametrize(("store", "hop"), [("data-mhde", None), ("gone-diagnosis", 16_384)])
def test_a_released_store_gives_its_levels_by_its_files_or_its_features(old, store, hop):
    model = te.train(old / store)
    from_files = te.train(old / "data", window=2048, hop=hop)
    assert model.levels.typical == pytest.approx(from_files.levels.typical, abs=1e-3)
    [verdict] = te.diagnose(model, old / ("odd-mhde" if "mhde" in store else "odd"))
    assert (verdict.known, level_reason(verdict)) == (False, ("normal", -81))


def test_a_released_store_without_levels_or_files_says_so(old):
    assert TableNote.NO_LEVELS in [note.kind for note in te.train(old / "gone-mhde").notes]
    verdict = te.diagnose(te.train(old / "data-mhde"), old / "gone-mhde")[0]
    assert verdict.notes[-1].kind == VerdictNote.NO_STORED_LEVEL
