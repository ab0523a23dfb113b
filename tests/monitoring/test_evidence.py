"""A machine's spectra and waveforms, against tones whose velocity is known."""

import shutil

import numpy as np
import pytest

import torchentropy as te
from tests.monitoring.plant import RATE, Logger
from tests.released.fixtures import unpack, write_pump
from torchentropy.monitoring import evidence
from torchentropy.monitoring.evidence import evidence_of

SHAFT = 24.73  # Between two bins.
MM_IN_G = 9806.65


def tone(logger, mm_s, hertz=SHAFT, seconds=2):
    """An acceleration in g with this RMS velocity, in a little noise."""
    omega, times = 2 * np.pi * hertz, np.arange(seconds * RATE) / RATE
    noise = 0.002 * logger.rng.standard_normal(len(times))
    return mm_s * omega / MM_IN_G * np.sqrt(2) * np.sin(omega * times) + noise


def height(spectrum, hertz=SHAFT):
    return spectrum.velocities[np.abs(spectrum.hertz - hertz) < 0.6].max()


def examined(logger, **options):
    [machine] = te.monitor(logger.folder, logger.folder.parent / "out", 5, **options).machines
    return machine, evidence_of(machine).exhibits


@pytest.fixture
def fan(tmp_path):
    """It goes into alarm at 4 mm/s, and is now at 6."""
    logger = Logger(tmp_path / "fan")
    logger.paths = [logger.write(tone(logger, mm_s)) for mm_s in (0.9, 1, 0.9, 0.9, 0.9, 4, 5, 6)]
    return logger


@pytest.mark.parametrize("resample", [None, 8_000])
def test_the_newest_and_the_alarms_spectrum_are_in_mm_s(fan, resample):
    options = {"signal_unit": "g", "rpm": 60 * SHAFT, "geometry": (9, 7.94, 39.04)}
    _, (newest, alarm) = examined(fan, resample=resample, **options)
    assert [newest.reading.source, alarm.reading.source] == [str(fan.paths[at]) for at in (7, 5)]
    heights = [*map(height, (newest.spectrum, alarm.spectrum, newest.baseline, alarm.baseline))]
    assert heights == pytest.approx([6, 4, 1, 1], rel=0.02)
    assert np.diff(newest.spectrum.hertz).max() <= 0.5
    assert newest.lines.hertz[0] == pytest.approx(SHAFT, abs=0.02)
    assert (newest.is_in_mm_s, newest.rpm, newest.waveform.unit) == (True, 60 * SHAFT, "g")
    assert newest.orders.outer == pytest.approx(3.585, abs=1e-3)


@pytest.mark.parametrize(("stated", "marked"), [(1500, 60 * SHAFT), (1485, 1485), (1800, 1800)])
def test_the_orders_follow_the_shafts_line_if_the_speed_is_a_nameplates(fan, stated, marked):
    _, (newest, _) = examined(fan, rpm=stated)
    assert newest.rpm == pytest.approx(marked, abs=1)
    assert newest.stated_rpm == (None if marked == stated else stated)


def test_without_a_unit_or_a_speed_the_spectra_still_compare(fan):
    _, (newest, _) = examined(fan)
    assert (newest.is_in_mm_s, newest.rpm, newest.orders) == (False, None, None)
    assert height(newest.spectrum) / height(newest.baseline) == pytest.approx(6, rel=0.02)


def test_logged_lines_stand_in_for_files_that_are_gone_or_changed(fan):
    machine, _ = examined(fan, signal_unit="g")
    for path in fan.paths[:6]:
        path.unlink()
    shutil.copy(fan.paths[6], fan.paths[7])
    for exhibit, mm_s in zip(evidence_of(machine).exhibits, (6, 4), strict=True):
        assert (exhibit.is_held, exhibit.waveform) == (False, None)
        assert not exhibit.spectrum.is_resolved
        assert not exhibit.baseline.is_resolved
        heights = [height(exhibit.spectrum), height(exhibit.baseline)]
        assert heights == pytest.approx([mm_s, 1], rel=0.05)
    shutil.rmtree(machine.folder)
    assert not evidence_of(machine).exhibits


@pytest.mark.slow
def test_an_overwritten_file_is_evidence_only_of_its_last_recording(tmp_path):
    logger = Logger(tmp_path / "fan", name="latest")
    for mm_s in (1, 1, 1, 1, 1, 4, 6):
        logger.write(tone(logger, mm_s))
        _, exhibits = examined(logger, signal_unit="g")
    assert [exhibit.is_held for exhibit in exhibits] == [True, False]
    assert [height(exhibit.spectrum) for exhibit in exhibits] == pytest.approx([6, 4], rel=0.05)
    assert height(exhibits[0].baseline) == pytest.approx(1, rel=0.05)


def test_the_channel_that_rose_is_shown_and_not_the_roughest(tmp_path):
    logger = Logger(tmp_path / "fan")
    for mm_s in (0.2, 0.2, 0.2, 0.2, 0.2, 2):
        logger.write(np.c_[tone(logger, 3), tone(logger, mm_s, 70)])
    _, [exhibit] = examined(logger, signal_unit="g")
    assert exhibit.channel == exhibit.waveform.channel == "ch1"
    assert height(exhibit.spectrum, 70) == pytest.approx(2, rel=0.02)


def test_the_baseline_is_that_of_the_same_speed_and_units_are_converted(tmp_path):
    logger, rows = Logger(tmp_path / "fan"), ["path,rpm,signal unit"]
    for rpm, mm_s, unit in [(1200, 1, "g")] * 3 + [(2400, 2, "g")] * 2 + [(1200, 5, "m/s2")]:
        gain = 1 if unit == "g" else MM_IN_G / 1000
        rows.append(f"{logger.write(gain * tone(logger, mm_s, rpm / 60))},{rpm},{unit}")
    (tmp_path / "list.csv").write_text("\n".join(rows))
    [machine] = te.monitor(tmp_path / "list.csv", tmp_path / "out", 5).machines
    [exhibit] = evidence_of(machine).exhibits
    heights = [height(exhibit.spectrum, 20), height(exhibit.baseline, 20)]
    assert heights == pytest.approx([5, 1], rel=0.02)
    assert height(exhibit.baseline, 40) < 0.05
    assert (exhibit.rpm, exhibit.waveform.unit) == (1200, "m/s2")


def test_a_long_recordings_waveform_has_its_repeated_impacts_and_not_one_knock(fan, monkeypatch):
    samples = tone(fan, 1, seconds=60).astype(np.float32)
    samples[[300_100, 400_100, 700_100]] = 3
    samples[50_000], samples[100_000:100_010] = 40, np.nan
    fan.write(samples)
    monkeypatch.setattr(evidence, "BASELINE_SAMPLES", 1)
    _, (newest, *_) = examined(fan, signal_unit="g")
    start, shown = newest.waveform.excerpt
    expected = samples[start : start + RATE // 4]
    np.testing.assert_allclose(shown, expected - expected.mean(), atol=1e-5)
    assert expected.max() == 3
    assert height(newest.spectrum) == pytest.approx(1, rel=0.05)
    assert height(newest.baseline) == pytest.approx(0.9, rel=0.02)  # Its first recording alone.


def test_a_dead_sensor_is_shown_beside_the_last_recording_that_was_judged(fan):
    dead = fan.write(np.zeros(2 * RATE))
    _, exhibits = examined(fan)
    sources = [exhibit.reading.source for exhibit in exhibits]
    assert sources == [str(path) for path in (dead, fan.paths[7], fan.paths[5])]
    assert not exhibits[0].waveform.excerpt.samples.any()


def test_a_healthy_machine_that_loses_its_sensor_shows_its_last_signal_too(tmp_path):
    logger = Logger(tmp_path / "fan")
    *_, last = [logger.write(tone(logger, 1)) for _ in range(6)]
    dead = logger.write(np.zeros(2 * RATE))
    assert [item.reading.source for item in examined(logger)[1]] == [str(dead), str(last)]


@pytest.mark.parametrize("has_files", [True, False])
def test_a_released_history_gives_what_its_files_allow(tmp_path, has_files):
    history = unpack("7b07e62", tmp_path) / "history"
    folder = write_pump(tmp_path, None)
    for path in [] if has_files else [*folder.iterdir()]:
        path.unlink()
    [pump] = te.monitor(folder, history).machines
    newest = evidence_of(pump).exhibits[0]
    assert newest.reading is pump.newest
    assert [bool(part) for part in (newest.spectrum, newest.baseline)] == [has_files] * 2
    assert newest.is_held == bool(newest.waveform) == has_files
