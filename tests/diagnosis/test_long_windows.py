"""The default window follows the rate, and windows of 2048 samples still get their answer."""

import numpy as np
import pytest

import torchentropy as te
from tests.diagnosis.rig import TRAINED, save
from torchentropy.cli import main
from torchentropy.data.simulate import simulate_bearing
from torchentropy.diagnosis.inputs import InputNote

RATE = 51_200


def samples(state, seed, windows):
    return simulate_bearing(state, windows * 2048 / RATE, rate=RATE, seed=seed).samples[0]


def recordings(folder, windows=40, rate=RATE):
    for seed, state in enumerate(TRAINED * 3):
        save(folder / state / f"{seed}.wav", samples(state, seed, windows), rate)
    return folder


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return recordings(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module")
def model(data, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model"
    assert main(["train", str(data), "--out", str(path)]) == 0
    return te.Model.load(path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rate", "windows", "window"),
    [(12_000, 40, 2048), (25_600, 40, 4096), (RATE, 40, 8192), (RATE, 39, 4096), (RATE, 1, 2048)],
)
def test_the_window_follows_the_rate_as_far_as_recordings_allow(tmp_path, rate, windows, window):
    model = te.train(recordings(tmp_path, windows, rate))
    assert (model.settings.window, model.short is None) == (window, window == 2048)
    assert model.windows == dict.fromkeys(TRAINED, 3 * (windows * 2048 // window))


@pytest.mark.parametrize("options", [{"window": 2048}, {"hop": 2048}, {"preset": "diagnosis"}])
def test_a_stated_window_hop_or_other_preset_is_kept(data, options):
    model = te.train(data, **options)
    assert (model.settings.window, model.short) == (2048, None)


def test_frequent_gaps_keep_the_window_short(tmp_path):
    x = samples("outer", 99, 80)
    x[::8000] = np.nan
    save(recordings(tmp_path) / "outer" / "gaps.wav", x, RATE)
    assert te.train(tmp_path).settings.window == 2048


def test_evaluate_measures_the_window_that_train_chooses(data, model):
    result = te.evaluate(data)
    assert result.confusion.sum() == result.baseline.confusion.sum() == sum(model.windows.values())
    [note] = [note for note in result.notes if note.kind == InputNote.WINDOW_FROM_RATE]
    assert note.facts["window"] == 8192


@pytest.mark.parametrize("length", [2048, 8192])
def test_windows_of_either_length_are_predicted(model, length):
    windows = np.stack([samples(state, 900, 4)[:length] for state in TRAINED])[:, None]
    assert model.predict(windows).tolist() == list(TRAINED)
    with pytest.raises(ValueError, match=r"\(n, 1, 8192\) or \(n, 1, 2048\)"):
        model.predict(windows[..., :1024])


def test_short_recordings_and_stores_are_judged_in_short_windows(model, tmp_path):
    for name, windows in zip("abcd", [1, 44, 39, 0.5], strict=True):
        save(tmp_path / "new" / f"{name}.wav", samples("outer", 900, windows), RATE)
    *judged, tiny = te.diagnose(model, tmp_path / "new")
    assert all(verdict.known for verdict in judged)
    assert [verdict.votes for verdict in judged] == [{"outer": count} for count in (1, 11, 39)]
    assert "needs 2048" in tiny.error
    te.extract(tmp_path / "new" / "b.wav", tmp_path / "store", preset="resonance")
    [stored] = te.diagnose(model, tmp_path / "store")
    assert (stored.known, stored.votes) == (True, {"outer": 44})
