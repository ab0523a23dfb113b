"""No failing machine is called healthy: level, every stretch and the sensors are judged apart."""

import re
from dataclasses import replace

import numpy as np
import pytest

import torchentropy as te
from tests.diagnosis.rig import RATE, TRAINED, labelled_folders, level_reason, samples, save
from torchentropy.data.quality.flags import FLAGS
from torchentropy.diagnosis.verdicts import Reason

WINDOW = 2048
HISS = 1e-4 * np.random.default_rng(0).standard_normal(8 * WINDOW)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """The healthy class has a name that nothing can guess."""
    folder = labelled_folders(tmp_path_factory.mktemp("data"), recordings=4)
    (folder / "normal").rename(folder / "as new")
    return folder


@pytest.fixture(scope="module")
def model(data):
    return te.train(data)


@pytest.fixture(scope="module", params=["resonance", "mhde", "spectrum"])
def any_model(data, tmp_path_factory, request):
    store = tmp_path_factory.mktemp("stores") / request.param
    te.extract(data, store, preset=request.param)
    return te.train(store)


@pytest.fixture
def judge(tmp_path):
    return lambda model, x: te.diagnose(model, save(tmp_path / "new.wav", x))[0]


def spliced(outside, inside, first, stop):
    return np.concatenate([outside[:first], inside[first:stop], outside[stop:]])


@pytest.mark.parametrize(("gain", "decibels"), [(10, 20), (30, 29.5), (0.1, -20)])
def test_another_level_is_unknown_and_is_given_in_decibels(model, judge, gain, decibels):
    verdict = judge(model, gain * samples("normal", 900))
    assert (verdict.label, verdict.known) == ("as new", False)
    assert verdict.level["ch0"] == pytest.approx(decibels, abs=0.3)
    [reason] = verdict.reasons
    assert (reason.kind, reason.facts["label"]) == (Reason.LEVEL, "as new")
    assert reason.facts["decibels"] == pytest.approx(decibels, abs=0.3)
    side = "above" if gain > 1 else "below"
    assert f"{abs(reason.facts['decibels']):.0f} dB {side}" in str(verdict)


def test_level_is_judged_whatever_the_preset(any_model, judge):
    healthy = samples("normal", 900, 30)
    for gain in (1 / 1.2, 1, 1.2):
        verdict = judge(any_model, gain * healthy)
        assert (verdict.label, verdict.known) == ("as new", True)
    for x in (10 * healthy, 30 * healthy, HISS):
        verdict = judge(any_model, x)
        assert not verdict.known
        assert Reason.LEVEL in [reason.kind for reason in verdict.reasons]


def test_it_is_said_when_only_the_level_is_off(any_model, judge):
    healthy = samples("normal", 900, 30)
    for gain in (10, 0.1):
        verdict = judge(any_model, gain * healthy)
        assert (verdict.known, verdict.to_dict()["known_shape"]) == (False, "as new")
        assert level_reason(verdict) == ("as new", round(20 * np.log10(gain)))
        assert "the shape fits as new, and only the level is off" in str(verdict).splitlines()[0]
    tone = np.sin(np.arange(len(healthy))).astype(healthy.dtype)
    late_fault = spliced(healthy, samples("outer", 901, 30), 27 * WINDOW, 30 * WINDOW)
    for x in (healthy, healthy + tone, 10 * (healthy + tone), 10 * late_fault):
        verdict = judge(any_model, x)
        assert verdict.known_shape is None
        assert "only the level" not in str(verdict).splitlines()[0]


def test_a_loud_tone_within_a_wide_radius_is_more_than_a_level(model, judge):
    wide = replace(model, novelty=replace(model.novelty, radii=1e3 * model.novelty.radii))
    healthy = samples("normal", 900, 30)
    tone = np.sin(2 * np.pi * 30 * np.arange(len(healthy)) / RATE).astype(healthy.dtype)
    verdict = judge(wide, healthy + 10 * healthy.std() * tone)
    assert verdict.distance < 1
    assert (verdict.known, verdict.known_shape) == (False, None)
    assert verdict.reasons[0].kind == Reason.BAND
    assert verdict.reasons[0].facts["band"][1] < 150
    assert judge(wide, 10 * healthy).known_shape is not None


def test_the_largest_stretch_is_the_first_reason(model, judge):
    healthy = samples("normal", 900, 30)
    x = spliced(healthy, 4 * healthy, 4 * WINDOW, 6 * WINDOW)
    verdict = judge(model, spliced(x, 30 * healthy, 20 * WINDOW, 22 * WINDOW))
    assert [stretch.samples[0] // WINDOW for stretch in verdict.stretches] == [4, 20]
    assert [reason.facts["samples"][0] // WINDOW for reason in verdict.reasons[:2]] == [20, 4]


def test_it_is_said_when_only_the_level_of_a_stretch_is_off(model, judge):
    healthy = samples("normal", 900, 30)
    verdict = judge(model, spliced(healthy, 10 * healthy, 24 * WINDOW, 30 * WINDOW))
    assert [stretch.known_shape for stretch in verdict.stretches] == ["as new"]
    assert "only the level is off" in verdict.reasons[0]


@pytest.mark.parametrize(("state", "gain"), [("outer", 1), ("ball", 10), ("ball", 0.1)])
def test_reasons_are_in_order_of_their_size(model, judge, state, gain):
    reasons = judge(model, gain * samples(state, 900)).reasons
    sizes = [float(size) for size in re.findall(r"([\d.]+) dB", " ".join(reasons))]
    assert len(sizes) >= 3
    assert sizes == sorted(sizes, reverse=True)


def test_a_tenfold_level_is_unknown_though_training_spans_many_levels(tmp_path, judge):
    for seed, (state, gain) in enumerate((s, g) for s in TRAINED for g in (1, 2.2, 5)):
        save(tmp_path / "data" / state / f"{seed}.wav", gain * samples(state, seed))
    model, x = te.train(tmp_path / "data"), samples("normal", 900)
    assert [judge(model, gain * x).known for gain in (1, 3, 6, 10)] == [True, True, True, False]


def test_the_loud_channel_is_named(tmp_path, judge):
    for seed, state in enumerate(["normal", "outer"] * 3):
        x = np.stack([samples(state, seed), samples("normal", 50 + seed)])
        save(tmp_path / "data" / state / f"{seed}.wav", x)
    x = np.stack([samples("normal", 900), 10 * samples("normal", 901)])
    verdict = judge(te.train(tmp_path / "data"), x)
    [reason] = verdict.reasons
    assert (level_reason(verdict), reason.facts["channel"]) == (("normal", 20), "ch1")
    assert "ch1" in reason


@pytest.mark.parametrize("windows", [10, 25, 300])
@pytest.mark.parametrize("fault", ["outer", "ball"])
def test_a_fault_in_the_last_tenth_is_found_and_timed(any_model, judge, windows, fault):
    healthy, length = samples("normal", 900, windows), windows * WINDOW
    x = spliced(healthy, samples(fault, 901, windows), length * 9 // 10, length)
    verdict = judge(any_model, x)
    assert (verdict.known, verdict.confidence) == (False, 0)
    [stretch] = verdict.stretches
    assert stretch.start == pytest.approx(0.9 * length / RATE, abs=WINDOW / RATE)
    assert stretch.stop == pytest.approx(length / RATE, abs=1e-3)
    assert f"from {stretch.start:.2f} s" in str(verdict).splitlines()[0]
    if fault == "outer":
        assert (verdict.label, stretch.label, stretch.known) == ("outer", "outer", True)


def test_a_fault_in_a_part_of_the_last_window_is_not_called_healthy(model, judge):
    x = spliced(samples("normal", 900, 11), samples("outer", 901, 11), 21_600, 24_000)
    verdict = judge(model, x)
    assert (verdict.known, len(verdict.stretches)) == (False, 1)
    assert verdict.label != "as new"


@pytest.mark.parametrize("length", [12_000, 18_300])
def test_a_fault_after_the_last_whole_window_is_found(model, judge, length):
    healthy, start = samples("normal", 900, 9)[:length], length * 9 // 10
    assert judge(model, healthy).known
    verdict = judge(model, spliced(healthy, samples("outer", 901, 9), start, length))
    assert (verdict.known, sum(verdict.votes.values())) == (False, length // WINDOW)
    assert verdict.label != "as new"
    assert [stretch.samples for stretch in verdict.stretches] == [[length - WINDOW, length]]


def test_a_fault_is_found_by_its_shape_alone_and_in_several_places(model, judge):
    x, fault = samples("normal", 900, 100), samples("inner", 901, 100)
    for first, stop in [(7, 8), (60, 71)]:
        x = spliced(x, fault * x.std() / fault.std(), first * WINDOW, stop * WINDOW)
    found = [(stretch.label, stretch.samples) for stretch in judge(model, x).stretches]
    assert found == [("inner", [7 * WINDOW, 8 * WINDOW]), ("inner", [60 * WINDOW, 71 * WINDOW])]


@pytest.mark.parametrize("healthy_windows", [2, 10, 13])
def test_a_recording_that_is_partly_healthy_has_the_name_of_its_fault(
    model, judge, healthy_windows
):
    x = spliced(samples("outer", 900, 20), samples("normal", 901, 20), 0, healthy_windows * WINDOW)
    verdict = judge(model, x)
    assert (verdict.label, verdict.known) == ("outer", False)


@pytest.mark.parametrize("gain", [10, 1e-3])
def test_a_stretch_at_another_level_is_found(any_model, judge, gain):
    x = samples("normal", 900, 40)
    verdict = judge(any_model, spliced(x, gain * x, 20 * WINDOW, 22 * WINDOW))
    [stretch] = verdict.stretches
    assert (verdict.known, stretch.known) == (False, False)
    assert stretch.samples == [20 * WINDOW, 22 * WINDOW]
    assert level_reason(stretch) == ("as new", round(20 * np.log10(gain)))
    assert [reason.kind for reason in verdict.reasons] == [Reason.STRETCH, Reason.REST]
    assert verdict.reasons[1].facts == {
        "label": "as new",
        "known": True,
        "count": 38,
        "windows": 40,
    }


@pytest.mark.slow
@pytest.mark.parametrize("state", TRAINED)
def test_a_recording_far_longer_than_the_training_ones_raises_no_alarm(any_model, judge, state):
    verdict = judge(any_model, samples(state, 900, 1500))
    assert (verdict.known, verdict.stretches) == (True, [])


def test_without_a_rate_a_stretch_is_given_in_samples(tmp_path):
    for seed, state in enumerate(["normal", "outer"] * 3):
        save(tmp_path / "data" / state / f"{seed}.npy", samples(state, seed))
    x = np.append(samples("normal", 900, 9), samples("outer", 901, 1))
    [verdict] = te.diagnose(te.train(tmp_path / "data"), save(tmp_path / "new.npy", x))
    [stretch] = verdict.stretches
    assert (stretch.label, stretch.start, stretch.samples) == ("outer", None, [18_432, 20_480])
    assert "18,432 to 20,480" in str(verdict)
    bands = [reason.facts["band"] for reason in stretch.reasons if reason.kind == Reason.BAND]
    assert set(bands) == {None}
    assert "of the sampling rate is" in str(verdict)


@pytest.mark.parametrize("preset", ["resonance", "diagnosis", "spectrum"])
def test_a_reason_gives_the_band_and_its_rise(data, judge, preset):
    x = samples("normal", 900, 30)
    spectrum, hertz = np.fft.rfft(x), np.fft.rfftfreq(len(x), 1 / RATE)
    spectrum[(hertz > 1900) & (hertz < 2300)] *= 10 ** (11 / 20)
    verdict = judge(te.train(data, preset=preset), np.fft.irfft(spectrum))
    assert not verdict.known
    reason = verdict.reasons[0]
    assert (reason.kind, reason.facts["label"]) == (Reason.BAND, "as new")
    assert reason.facts["band"] == pytest.approx([1900, 2300], abs=80)
    assert round(reason.facts["decibels"]) == pytest.approx(11, abs=1)


SENSOR_FAULTS = {
    "clipping": ("clipped", lambda x: np.clip(x, *np.quantile(x, [0.06, 0.94]))),
    "two values": ("flicker", lambda x: (x > 0) / 32768),
    "zeros": ("filled", lambda x: np.where(np.arange(len(x)) % 500 < 220, 0, x)),
    "a code": ("filled", lambda x: np.where(np.arange(len(x)) % 500 == 7, -9999, x)),
}


@pytest.mark.slow
@pytest.mark.parametrize(("flag", "spoil"), SENSOR_FAULTS.values(), ids=SENSOR_FAULTS)
def test_a_sensor_fault_is_named_with_its_sensor(tmp_path, flag, spoil):
    for seed, state in enumerate(["normal", "outer"] * 2):
        channels = {"DE": samples(state, seed), "FE": samples("normal", 50 + seed)}
        save(tmp_path / "data" / state / f"{seed}.csv", channels)
    model = te.train(tmp_path / "data", preset="mhde", rate=RATE)
    de, fe = samples("normal", 900, 10), samples("normal", 901, 10)
    broken = spoil(fe)
    save(tmp_path / "new" / "all.csv", {"DE": de, "FE": broken})
    save(tmp_path / "new" / "end.csv", {"DE": de, "FE": spliced(broken, fe, 0, 8 * WINDOW)})
    whole, end = te.diagnose(model, tmp_path / "new")
    assert (whole.label, whole.known, end.known) == (None, False, False)
    assert f"{FLAGS[flag]} on FE," in whole.error
    reason = end.reasons[-1]
    assert reason.kind == Reason.SENSOR_FAULT
    assert (reason.facts["flag"], reason.facts["channels"]) == (flag, ["FE"])
    assert (reason.facts["start"], reason.facts["stop"]) == pytest.approx((1.37, 1.71), abs=0.005)


def test_one_clipped_window_is_never_passed_over(model, judge):
    x = samples("normal", 900, 100)
    verdict = judge(model, spliced(x, np.clip(20 * x, -8, 8), 99 * WINDOW, len(x)))
    assert not verdict.known
    facts = verdict.reasons[-1].facts
    assert (facts["flag"], facts["count"], facts["windows"]) == ("clipped", 1, 100)
