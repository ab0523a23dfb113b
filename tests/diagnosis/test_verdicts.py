import numpy as np
import pytest
from scipy import signal

from tests.diagnosis.rig import RATE, TRAINED, labelled_folders, samples, save
from torchentropy.common.option_names import option
from torchentropy.data.pipeline.schema import SchemaNote
from torchentropy.diagnosis.judging.diagnose import diagnose
from torchentropy.diagnosis.training import TrainingNote, train
from torchentropy.diagnosis.verdicts import VerdictNote

NOISE = np.random.default_rng(0).standard_normal(8 * 2048)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return train(labelled_folders(tmp_path_factory.mktemp("data"), recordings=4))


@pytest.fixture(scope="module")
def named_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("named")
    for seed, state in enumerate(["inner", "outer"] * 2):
        channels = {"DE": samples(state, seed), "FE": samples("normal", 50 + seed)}
        save(folder / state / f"{seed}.csv", channels)
    return train(folder)


def verdict_on(model, path, x, file_rate=RATE, **options):
    (verdict,) = diagnose(model, save(path, x, file_rate), **options)
    return verdict


@pytest.mark.parametrize("windows", [1, 3, 30])
def test_trained_classes_are_known_at_any_length_and_an_unseen_one_is_not(model, tmp_path, windows):
    def verdicts(state):
        series = (samples(state, 900 + seed, windows) for seed in range(4))
        return [verdict_on(model, tmp_path / "new.wav", x) for x in series]

    for state in TRAINED:
        for verdict in verdicts(state):
            assert (verdict.label, verdict.known, verdict.confidence) == (state, True, 1)
            assert verdict.votes == {state: windows}
    assert not any(verdict.known or verdict.confidence for verdict in verdicts("ball"))


def test_a_milder_fault_than_any_trained_is_not_passed_as_normal(tmp_path):
    model = train(labelled_folders(tmp_path / "data", windows=30))
    verdict = verdict_on(model, tmp_path / "new.wav", samples("ball", 900, 30, severity=0.8))
    assert (verdict.label, verdict.known) == ("normal", False)


def test_one_recording_a_class_still_tells_known_from_unknown(tmp_path):
    model = train(labelled_folders(tmp_path / "data", recordings=1, windows=20))
    assert model.notes[0].kind == TrainingNote.CLASS_OF_ONE_RECORDING
    assert verdict_on(model, tmp_path / "new.wav", samples("outer", 900)).known
    assert not verdict_on(model, tmp_path / "new.wav", np.cumsum(NOISE)).known


def test_the_named_features_lie_at_the_cause(tmp_path):
    def with_tone(seed, frequency, amplitude=0.4):
        tone = amplitude * np.sin(2 * np.pi * frequency * np.arange(8 * 2048))
        return samples("normal", seed) + tone

    def frequencies(verdict):
        bands = {c.name: c.relative_band for c in model.extractor.columns(["ch0"])}
        return [np.mean(bands[evidence.feature]) for evidence in verdict.features]

    folder = labelled_folders(tmp_path / "data", states=["normal"])
    for run in range(3):
        save(folder / "whine" / f"{run}.wav", with_tone(70 + run, 0.17))
    model = train(folder)
    whine = verdict_on(model, tmp_path / "new.wav", with_tone(900, 0.17))
    assert (whine.label, whine.known) == ("whine", True)
    assert frequencies(whine) == pytest.approx([0.17] * 3, abs=0.005)
    for evidence in whine.features:
        assert evidence.value == pytest.approx(evidence.typical["whine"], 0.2)
        assert evidence.value > evidence.typical["normal"] + 1
    other = verdict_on(model, tmp_path / "new.wav", with_tone(901, 0.3, amplitude=0.6))
    assert not other.known
    assert frequencies(other) == pytest.approx([0.3] * 3, abs=0.005)


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (np.zeros(9000), "dead sensor"),
        (np.where(np.arange(len(NOISE)) < 5000, NOISE, 2.5), "dead sensor"),
        (np.where(np.arange(len(NOISE)) % 1000, NOISE, np.nan), "missing samples"),
        (NOISE[:2000], "too short"),
        (np.stack([NOISE, NOISE]), "ch0, ch1"),
    ],
)
def test_what_cannot_be_judged_gets_a_cause_and_no_label(model, tmp_path, x, cause):
    verdict = verdict_on(model, tmp_path / "new.wav", x)
    assert (verdict.label, verdict.known, verdict.confidence) == (None, False, 0)
    assert cause in verdict.error


@pytest.mark.parametrize("preset", ["resonance", "mhde"])
@pytest.mark.parametrize("x", [1e-4 * NOISE, np.round(NOISE / 2) / 500], ids=["hiss", "last bit"])
def test_an_unplugged_sensor_is_not_known(tmp_path, preset, x):
    model = train(labelled_folders(tmp_path / "data"), preset=preset)
    assert not verdict_on(model, tmp_path / "new.wav", x).known


def test_a_few_bad_windows_are_left_out_and_counted(model, tmp_path):
    x = samples("outer", 900)
    x[5] = np.nan
    verdict = verdict_on(model, tmp_path / "new.wav", x)
    assert (verdict.known, verdict.votes) == (True, {"outer": 7})
    [note] = verdict.notes
    assert note.kind == VerdictNote.WINDOWS_LEFT_OUT
    assert (note.facts["flag"], note.facts["count"], note.facts["windows"]) == ("gap", 1, 8)


def test_a_higher_rate_is_resampled_and_a_lower_one_refused(model, tmp_path):
    x = samples("outer", 900)
    fast = signal.resample(x, 4 * len(x))
    for verdict in (
        verdict_on(model, tmp_path / "new.wav", fast, 4 * RATE),
        verdict_on(model, tmp_path / "new.npy", fast, rate=4 * RATE),
    ):
        assert (verdict.label, verdict.known) == ("outer", True)
        [note] = verdict.notes
        assert note.kind == SchemaNote.RESAMPLED
        assert note.facts == {"from_rate": 4 * RATE, "to_rate": RATE}
    unstated = verdict_on(model, tmp_path / "new.npy", fast)
    assert not unstated.known
    note = unstated.notes[0]
    assert (note.kind, note.facts) == (SchemaNote.RATE_ASSUMED, {"rate": RATE})
    slow = verdict_on(model, tmp_path / "new.wav", x[::2], RATE // 2)
    assert option("resample", 6000) in slow.error


def test_files_without_a_rate_are_resampled_as_in_training(tmp_path):
    for seed, state in enumerate(["inner", "outer"] * 2):
        save(tmp_path / "data" / state / f"{seed}.npy", samples(state, seed, 16))
    model = train(tmp_path / "data", rate=RATE, resample=8000)
    verdict = verdict_on(model, tmp_path / "new.npy", samples("inner", 900, 12))
    assert (verdict.known, verdict.votes) == (True, {"inner": 8})


def test_a_model_without_a_rate_says_that_it_cannot_check_one(named_model, tmp_path):
    assert TrainingNote.MODEL_WITHOUT_RATE in [note.kind for note in named_model.notes]
    verdict = verdict_on(named_model, tmp_path / "new.wav", np.stack([NOISE, NOISE]))
    assert SchemaNote.RATE_UNCHECKED in [note.kind for note in verdict.notes]


def test_channels_are_found_by_name_else_by_position_with_a_note(named_model, tmp_path):
    de, fe, path = samples("outer", 900), samples("normal", 901), tmp_path / "new.csv"
    plain = verdict_on(named_model, path, {"DE": de, "FE": fe})
    assert (plain.label, plain.known, plain.notes) == ("outer", True, [])
    assert verdict_on(named_model, path, {"fe": fe, "BA": NOISE, "de": de}) == plain
    for verdict in (
        verdict_on(named_model, tmp_path / "new.npy", np.stack([de, fe])),
        verdict_on(named_model, path, {"fan": fe, "drive": de}, channels=("drive", "fan")),
    ):
        assert verdict.distance == pytest.approx(plain.distance, 1e-3)
        assert verdict.notes[0].kind == SchemaNote.CHANNELS_BY_POSITION
        assert "DE, FE" in verdict.notes[0]
    for channels in ({"DE": de}, {"DE": de, "BA": fe}):
        assert "DE, FE" in verdict_on(named_model, path, channels).error


def test_positions_chosen_in_training_are_chosen_again(tmp_path):
    for seed, state in enumerate(["inner", "outer"] * 2):
        save(tmp_path / "data" / state / f"{seed}.npy", np.stack([NOISE, samples(state, seed)]))
    model, x = train(tmp_path / "data", channels=(1,)), samples("inner", 900)
    assert verdict_on(model, tmp_path / "new.npy", np.stack([0 * x, x, -x])).label == "inner"
    assert verdict_on(model, tmp_path / "new.npy", x).error
