"""Times, counts, pulses and a logger's pace are left out, and what only resembles them is not."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from tests.data.files import TABLE_FORMATS, noise, opened, write_table
from torchentropy.data import read
from torchentropy.data.columns.axes import TIME
from torchentropy.data.columns.pulses import are_pulses
from torchentropy.data.columns.side_channels import COUNTER, PACE, PULSES, RISING

STEPS = np.arange(3000)
SIGNAL, OTHER = noise(2, 3000).round(4)
SKIPS = np.cumsum(1 + (OTHER > -0.5) + (OTHER > 1))
TACHO = 5.0 * (STEPS % 100 < 10) + OTHER / 100
WAVE = np.sin(STEPS / 13.3)
SPIKES = 5.0 * (STEPS % 100 == 7)
LOOPS = (1000 + 200 * np.abs(OTHER)).round()


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("CH2", STEPS / 1000, TIME),
        ("x", STEPS / 1000, TIME),
        ("received", np.cumsum(LOOPS) / 1e6, RISING),
        ("Packet number", SKIPS, COUNTER),
        ("pkt", SKIPS % 256, COUNTER),
        ("Lfd", SKIPS, RISING),
        ("Lfd", SKIPS % 256, COUNTER),
        ("Tacho", TACHO, PULSES),
        ("tach (V)", WAVE, PULSES),
        ("Keyphasor", -8 - 2 * SPIKES + OTHER / 10, PULSES),
        ("CH2", TACHO, PULSES),
        ("rpm", TACHO, PULSES),
        ("opto", 5 - TACHO, PULSES),
        ("opto", -TACHO, PULSES),
        ("CH2", 0.4 + 0.6 * TACHO, PULSES),
        ("Trigger", SPIKES + OTHER / 100, PULSES),
        ("rpm", TACHO / 10, PULSES),
        ("run_up", 3.3 * (np.sin((STEPS + 2000) ** 2 / 1e5) > 0), PULSES),
        ("output_Hz", 100 + OTHER, PACE),
        ("LoopTime", LOOPS, PACE),
        ("loop_us", np.full(3000, 1000), PACE),
        ("dt", np.r_[0, LOOPS[1:]], PACE),
    ],
)
@pytest.mark.parametrize("suffix", ["csv", "npz"])
def test_it_is_left_out_but_keeps_its_position(tmp_path, suffix, name, values, cause):
    columns = {"t (s)": STEPS / 1000, "a": SIGNAL, name: np.array(values, float), "b": OTHER}
    path = write_table(tmp_path / f"a.{suffix}", columns)
    recording = opened(path)
    assert (recording.channels, recording.rate, recording.breaks) == (("a", "b"), 1000, [])
    assert dict(recording.left_out)[name] == cause
    assert np.array_equal(read(path, [1, 2]).samples, [columns[name], OTHER])


@pytest.mark.parametrize("values", [LOOPS, (1e6 / LOOPS).round(1)])
def test_a_loggers_pace_is_told_by_its_times(tmp_path, values):
    columns = {"micros": np.cumsum(LOOPS), "a": SIGNAL, "takt": values}
    assert dict(opened(write_table(tmp_path / "a.csv", columns)).left_out)["takt"] == PACE


@pytest.mark.parametrize("suffix", TABLE_FORMATS)
def test_pulses_in_any_format(tmp_path, suffix):
    path = write_table(tmp_path / f"a.{suffix}", {"ch0": TACHO, "ch1": SIGNAL})
    assert read(path).channels == ("ch1",)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
@pytest.mark.parametrize("axis", [0, 1])
def test_pulses_in_a_bare_matrix(tmp_path, dtype, axis):
    scale = 800 if dtype == "i2" else 1
    np.save(tmp_path / "a.npy", (scale * np.stack([TACHO, SIGNAL], axis)).astype(dtype))
    assert read(tmp_path / "a.npy").channels == ("ch1",)


RESEMBLING = {
    "spikes": SPIKES + OTHER / 100,
    "ringing impacts": lfilter([1], [1, -1.2, 0.8], SPIKES) + OTHER / 100,
    "decaying impacts": lfilter([1], [1, -0.8], SPIKES) + OTHER / 100,
    "rounded impacts": np.convolve(SPIKES, np.hanning(6), "same") + OTHER / 100,
    "blunt impacts": np.convolve(SPIKES, [0.9, 1, 0.9], "same") + OTHER / 100,
    "coarse and slow": (512 + 5 * np.sin(STEPS / 50)).round(),
    "square": np.sign(WAVE) + OTHER / 100,
    "saturating": 2.5 + 2.5 * np.tanh(4 * WAVE) + OTHER / 100,
    "clipped at the rails": np.clip(512 + 9000 * WAVE, 0, 1023).round(),
    "clipped noise": np.clip(2.5 + 99 * OTHER, 0, 5),
    "coarse": 0.004 * (WAVE > 0),
    "coarse counts": (WAVE + OTHER / 9).round() + 512,
    "rectified": np.maximum(5 * WAVE, 0),
}


@pytest.mark.parametrize("kind", RESEMBLING)
def test_vibration_that_resembles_pulses_is_read(tmp_path, kind):
    pd.DataFrame([SIGNAL, RESEMBLING[kind]]).T.to_csv(tmp_path / "a.csv", header=False, index=False)
    assert read(tmp_path / "a.csv").channels == ("ch0", "ch1")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("acc_y", TACHO),
        ("tacho side", OTHER),
        ("roll_rate", OTHER),
        ("run 30 Hz", OTHER + 9),
        ("gyro rate", OTHER + 9),
        ("b [ms^-2]", OTHER + 9),
        ("b (ms2)", OTHER + 9),
        ("shock pulse", SPIKES + OTHER / 100),
        ("counts", (30 * OTHER + 2048).round()),
    ],
)
def test_a_title_needs_values_to_match(tmp_path, name, values):
    assert read(write_table(tmp_path / "a.csv", {"a": SIGNAL, name: values})).channels == (
        "a",
        name,
    )


@pytest.mark.slow
@pytest.mark.parametrize("pattern", ["cwru/1[03][05].mat", "mfpt/*.mat", "ims/*", "hit/*R8_9*"])
def test_real_faults_are_no_pulses_however_they_are_clipped_or_rounded(real_data, pattern):
    paths = sorted(real_data.glob(pattern.replace("/", "/**/")))
    assert paths
    for path in paths:
        for signal in read(path).samples[:, :30_000]:
            signal = (signal - signal.mean()) / signal.std()
            forms = [signal, np.abs(signal), signal.round(), (signal / 4).round()]
            forms += [np.clip(signal * gain, -1, 1) for gain in (1, 10, 100)]
            for form in forms:
                assert not are_pulses(5 * form)
                assert not are_pulses(5 * (form - form.min()))
