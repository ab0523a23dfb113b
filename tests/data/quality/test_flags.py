"""A faulty sensor is flagged, and a sound one is not, however coarse or smooth its signal is."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

import torchentropy as te
from torchentropy.data import find_sources
from torchentropy.data.pipeline.in_memory import load_recordings
from torchentropy.data.pipeline.windowing import Windowing
from torchentropy.data.simulate import STATES, simulate_bearing

RNG = np.random.default_rng(0)
TIME = np.arange(8 * 2048)
NOISE = RNG.standard_normal(len(TIME))
TONE = np.sin(0.0123 * TIME)


def clipped(x, share):
    return np.clip(x, *np.quantile(x, [share / 2, 1 - share / 2]))


FAULTS = {
    "clipped by 12%": ("clipped", clipped(NOISE, 0.12)),
    "clipped by 4%": ("clipped", clipped(NOISE, 0.04)),
    "clipped on one side": ("clipped", np.minimum(NOISE, 1.2)),
    "clipped counts": ("clipped", clipped(np.round(50 * NOISE), 0.12)),
    "a clipped tone": ("clipped", clipped(TONE + NOISE / 100, 0.12)),
    "one count": ("flicker", 0.002 * RNG.integers(0, 2, len(TIME)) + 1),
    "a count either way": ("flicker", RNG.integers(-1, 2, len(TIME)) / 500),
    "44% zeros in a block": ("filled", np.where(TIME % 2048 < 900, 0, NOISE)),
    "44% zeros at random": ("filled", np.where(RNG.random(len(TIME)) < 0.44, 0, NOISE)),
    "zeros among counts": ("filled", np.where(TIME % 100 < 44, 0, np.round(4 * NOISE))),
    "zeros below an offset": ("filled", np.where(TIME % 100 < 44, 0, NOISE + 9.81)),
    "a held value": ("filled", NOISE[np.where(TIME % 500 < 150, TIME // 500 * 500, TIME)]),
    "one -9999": ("filled", np.where(TIME % 2048 == 77, -9999, NOISE)),
    "many -9999": ("filled", np.where(TIME % 7 == 0, -9999, NOISE)),
    "-9999 among large counts": ("filled", np.where(TIME % 9, np.round(5000 * NOISE), -9999)),
    "9.9e37": ("filled", np.where(TIME % 1000 == 0, 9.9e37, NOISE)),
}
SOUND = {
    "noise": NOISE,
    **{f"counts of deviation {size}": np.round(size * NOISE) for size in (0.7, 2, 10, 300, 5000)},
    "a pure tone": TONE,
    "a tone of 12 samples": np.sin(np.pi / 6 * TIME + 0.1),
    "a slow tone in counts": np.round(40 * np.sin(0.004 * TIME)),
    "a tone in counts": np.round(100 * np.sin(0.31 * TIME)),
    "smooth noise in counts": np.round(200 * signal.lfilter(*signal.butter(4, 0.01), NOISE)),
    "impacts": NOISE + 300 * (TIME % 400 == 0),
    "an offset": NOISE + 1e6,
    **{state: simulate_bearing(state, 1.4).samples[0] for state in STATES},
}


def table_of(path, samples, **options):
    np.save(path / "a.npy", samples)
    return te.compute_features(path / "a.npy", **options)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("resample", [None, 6000])
@pytest.mark.parametrize(("flag", "x"), FAULTS.values(), ids=FAULTS)
def test_a_faulty_sensor_is_flagged_and_named(tmp_path, flag, x, dtype, resample):
    samples = np.stack([NOISE[::-1], x]).astype(dtype)
    table = table_of(tmp_path, samples, rate=12_000, resample=resample)
    assert set(table.flags) == {flag}
    assert [record.sensors for record in table.recordings.values()] == [{flag: ["ch1"]}]


@pytest.mark.parametrize("window", [256, 2048, 5001])
@pytest.mark.parametrize("x", SOUND.values(), ids=SOUND)
def test_a_sound_sensor_is_not_flagged(tmp_path, x, window):
    assert set(table_of(tmp_path, x, window=window).flags) == {""}


@pytest.mark.parametrize("resample", [None, 4000])
def test_only_the_faulty_stretch_is_flagged(tmp_path, resample):
    x = np.where((TIME >= 6144) & (TIME < 12_288), clipped(NOISE, 0.2), NOISE)
    table = table_of(tmp_path, x, rate=12_000, resample=resample, window=1024)
    starts = table.rows["start"] * (3 if resample else 1)
    assert (table.flags == "clipped").tolist() == starts.between(6144, 12_287).tolist()


@pytest.mark.slow
@given(
    window=st.integers(20, 700),
    scale=st.sampled_from([1e-30, 1e-6, 1, 1e30]),
    offset=st.sampled_from([0, 30, 1e4]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_the_level_is_the_rms_about_the_mean(tmp_path_factory, window, scale, offset, dtype):
    x = (scale * (NOISE[:3000].reshape(2, -1) + offset)).astype(dtype)
    np.save(path := tmp_path_factory.mktemp("level") / "a.npy", x)
    marks = load_recordings(find_sources(path), Windowing(window, 97)).marks
    starts = range(0, 1500 - window + 1, 97)
    expected = [20 * np.log10(x[:, at : at + window].astype(float).std(axis=1)) for at in starts]
    np.testing.assert_allclose(marks["level"], expected, atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    "inputs", ["femto/Bearing2_7", "femto/Bearing1_4", "ims", "ims-test2", "hit", "mfpt"]
)
def test_real_sound_recordings_are_not_flagged(real_data, inputs):
    table = te.compute_features(real_data / inputs, readers=0)
    assert len(table.flags)
    assert set(table.flags) == {""}
