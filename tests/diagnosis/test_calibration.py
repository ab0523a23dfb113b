"""What a model learns from: bad recordings are left out, and classes and conditions all count."""

import numpy as np
import pytest
from scipy import signal

import torchentropy as te
from tests.diagnosis.rig import RATE, TRAINED, labelled_folders, left_out, manifest, samples, save
from torchentropy.diagnosis.screening import ScreeningNote

NOISE = np.random.default_rng(0).standard_normal(8 * 2048)
INTRUDERS = {
    "misfiled": ("normal", samples("outer", 77), ScreeningNote.MISFILED, {"like": "outer"}),
    "misfiled healthy": (
        "outer",
        samples("normal", 77),
        ScreeningNote.MISFILED,
        {"like": "normal"},
    ),
    "of no class": ("normal", samples("ball", 77), ScreeningNote.STRAY, {}),
    "unplugged": ("normal", 1e-3 * NOISE, ScreeningNote.LEVEL_APART, {"decibels": -61}),
    "unplugged fault": ("inner", 1e-3 * NOISE, ScreeningNote.LEVEL_APART, {"decibels": -65}),
}


def known(model, folder, series):
    paths = [save(folder / "new" / f"{number:02}.wav", x) for number, x in enumerate(series)]
    return [verdict.known for verdict in te.diagnose(model, paths)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "preset"),
    [(kind, "resonance") for kind in INTRUDERS]
    + [(kind, "mhde") for kind in INTRUDERS if kind != "of no class"],
)
def test_a_bad_recording_is_named_and_changes_nothing(tmp_path, kind, preset):
    label, x, note_kind, facts = INTRUDERS[kind]
    folder = labelled_folders(tmp_path / "data", recordings=4)
    intruder = save(folder / label / "3.wav", x)
    model = te.train(folder, preset=preset)
    [note] = left_out(model)
    assert (note.kind, note.facts["name"], note.facts["label"]) == (note_kind, str(intruder), label)
    assert {name: note.facts[name] for name in facts} == pytest.approx(facts, abs=0.5)
    model.save(tmp_path / "model")
    assert [note.facts for note in left_out(te.Model.load(tmp_path / "model"))] == [note.facts]
    intruder.unlink()
    clean = te.train(folder, preset=preset)
    assert (model.windows, left_out(clean)) == (clean.windows, [])
    np.testing.assert_array_equal(model.classifier.head.means, clean.classifier.head.means)
    np.testing.assert_array_equal(model.levels.lowest, clean.levels.lowest)
    assert model.novelty.radii == pytest.approx(clean.novelty.radii, rel=0.2)
    assert not any(known(model, tmp_path, [samples("ball", 900), 30 * NOISE, 1e-3 * NOISE[::-1]]))


@pytest.mark.parametrize("kind", ["misfiled", "unplugged"])
def test_of_two_recordings_the_valid_one_is_kept(tmp_path, kind):
    folder = labelled_folders(tmp_path, recordings=2)
    intruder = save(folder / "normal" / "0.wav", INTRUDERS[kind][1])
    [note] = left_out(te.train(folder))
    assert note.facts["name"] == str(intruder)


def test_a_misfiled_recording_is_tested_but_spoils_no_fold(tmp_path):
    folder = labelled_folders(tmp_path, recordings=4)
    intruder = save(folder / "normal" / "3.wav", INTRUDERS["misfiled"][1])
    result = te.evaluate(folder, head="extension", baseline=False)
    assert result.confusion.tolist() == [[32, 0, 0], [0, 24, 8], [0, 0, 32]]
    [note] = left_out(result)
    assert note.facts["name"] == str(intruder)


def test_nothing_is_left_out_of_classes_that_do_not_separate(tmp_path):
    for seed in range(12):
        save(tmp_path / "abc"[seed // 4] / f"{seed}.wav", samples(TRAINED[seed % 3], seed))
    assert left_out(te.train(tmp_path)) == []


def at_speed(state, seed, rpm):
    """A machine that gets louder with speed, and whose mesh noise moves with it."""
    x = samples(state, seed, rpm=rpm)
    noise = np.random.default_rng([seed, 1]).standard_normal(len(x))
    hum = signal.lfilter(*signal.iirpeak(2 * rpm, 12, fs=RATE), noise)
    return (x + 12 * hum) * (rpm / 1000) ** 1.5


def test_one_recording_at_a_stated_other_speed_is_kept(tmp_path):
    for seed, state in enumerate(TRAINED * 4):
        save(tmp_path / state / f"1500-{seed}.wav", at_speed(state, seed, 1500))
    save(tmp_path / "normal" / "300-0.wav", at_speed("normal", 99, 300))
    assert len(left_out(te.train(tmp_path))) == 1
    listed = manifest(tmp_path, "rpm", lambda path: path.stem.split("-")[0])
    assert left_out(te.train(listed)) == []


@pytest.mark.slow
@pytest.mark.parametrize(("column", "jitter"), [("speed", 0), ("rpm", 1), ("time", 0)])
def test_every_stated_condition_calibrates_as_a_group_does(tmp_path, column, jitter):
    states, folder = (*TRAINED, "ball"), tmp_path / "data"
    for seed, (state, rpm) in enumerate([(s, r) for s in states for r in (800, 1400)] * 3):
        save(folder / state / f"{rpm + jitter * seed}-{seed}.wav", at_speed(state, seed, rpm))
    between = [(state, rpm) for state in states for rpm in (1000, 1200)] * 2
    new = [at_speed(state, 900 + seed, rpm) for seed, (state, rpm) in enumerate(between)]
    assert sum(known(te.train(folder), tmp_path, new)) < 8
    model = te.train(manifest(folder, column, lambda path: path.stem.split("-")[0]))
    assert sum(known(model, tmp_path, new)) >= 14
    assert left_out(model) == []


@pytest.mark.slow
def test_a_large_class_weighs_as_much_as_a_small_one(tmp_path):
    folder = labelled_folders(tmp_path / "data")
    balanced = te.train(folder)
    for seed in range(237):
        save(folder / "normal" / f"more{seed}.wav", samples("normal", 2000 + seed))
    model = te.train(folder)
    assert left_out(model) == []
    shares = [
        novelty.radii / novelty.space.distances(novelty.space.means)[0, 1]
        for novelty in (model.novelty, balanced.novelty)
    ]
    assert shares[0] == pytest.approx(shares[1], rel=0.1)
    assert not any(known(model, tmp_path, [samples("ball", 900 + seed) for seed in range(5)]))
    new = [samples(state, 900 + seed) for seed, state in enumerate(TRAINED * 10)]
    assert sum(known(model, tmp_path, new)) >= sum(known(balanced, tmp_path, new)) >= 29
