"""Velocity, peak, zones, hints, speeds, bearings and snapshots in `monitor`."""

import math
from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
from scipy import signal

import torchentropy as te
from tests.monitoring.plant import RATE, Logger, states
from torchentropy.data import Recording
from torchentropy.data.pipeline import spans
from torchentropy.data.simulate import SKF_6205, add_rotor_fault, simulate_bearing
from torchentropy.monitoring import updating
from torchentropy.monitoring.history import completing
from torchentropy.monitoring.notes import MachineNote
from torchentropy.monitoring.rotor.gauges import GaugeMeter, _repetition

RPM, G = 1772, 9806.65
BEARING = {"rpm": RPM, "geometry": astuple(SKF_6205)}


def watch(inputs, tmp_path, baseline=5, **options):
    [machine] = te.monitor(inputs, tmp_path / "out", baseline, **options).machines
    return machine


def kinds(machine):
    return {note.kind for note in machine.notes}


def add_fault(logger, fault, severity, rpm=RPM):
    healthy = Recording(logger.signal().T, ("x",), logger.rate)
    return logger.write(add_rotor_fault(healthy, fault, severity, rpm=rpm, seed=0).samples.T)


def tone(rms, hertz, samples=RATE, rate=RATE):
    return (rms * 2**0.5 * np.sin(2 * np.pi * hertz * np.arange(samples) / rate))[:, None]


def gauge(samples, pieces=1):
    meter = GaugeMeter([2], RATE)
    for piece in np.array_split(samples.T, pieces, axis=1):
        meter.add(piece)
    return meter.result()[0]


def manifest(tmp_path, files, **columns):
    pd.DataFrame({"path": files, **columns}).to_csv(tmp_path / "list.csv", index=False)
    return tmp_path / "list.csv"


@pytest.mark.parametrize("hertz", [24.6, 100, 871.3])
def test_a_tone_has_its_textbook_velocity_and_frequency(hertz):
    found, turning = gauge(tone(3, hertz, 30_000) + 1e4), 2 * math.pi * hertz
    assert found["velocity"] == pytest.approx([3 * turning, 3, 3 / turning], rel=0.01)
    assert found["lines"][0] == pytest.approx(hertz, abs=0.02)
    assert found["amplitudes"][0] == pytest.approx(3, rel=0.02)


def test_gauges_agree_with_scipy_however_the_samples_are_divided():
    x = np.random.default_rng(0).standard_normal((40_000, 1))
    hertz, _, density = signal.spectrogram(x[:, 0], RATE, "hann", 6000, 3000)
    band = (hertz >= 8) & (hertz <= 1002)
    velocity = np.median(2 * (density[band].T / (2 * np.pi * hertz[band]) ** 2).sum(axis=1)) ** 0.5
    high = np.abs(x[12:-12, 0] - np.convolve(x[:, 0], np.ones(25) / 25, "valid"))
    peak = sorted(block.max() for block in np.split(high, range(2048, len(high), 2048)))[-3]
    for pieces in (1, 7, 300):
        found = gauge(x, pieces)
        assert (found["velocity"][2], found["peak"]) == pytest.approx((velocity, peak), rel=1e-4)


def test_one_knock_or_gap_moves_neither_indicator():
    x = np.random.default_rng(0).standard_normal((60_000, 1))
    spoilt = x.copy()
    spoilt[9_000:9_050], spoilt[40_000:40_010] = 100, np.nan
    assert gauge(spoilt)["velocity"] == pytest.approx(gauge(x)["velocity"], rel=0.15)
    assert gauge(spoilt)["peak"] == pytest.approx(gauge(x)["peak"], rel=0.15)


@pytest.mark.parametrize(
    ("fault", "severity", "hint", "hertz"),
    [
        ("unbalance", 2, "unbalance", RPM / 60),
        ("misalignment", 3, "misalignment", RPM / 30),
        ("looseness", 6, "looseness", RPM / 60),
        ("stator", 5, "stator", 100),
        ("vanes", 12, None, 7 * RPM / 60),
    ],
)
def test_a_rotor_fault_is_raised_and_explained(tmp_path, fault, severity, hint, hertz):
    fan = Logger(tmp_path / "fan")
    fan.add(6)
    add_fault(fan, fault, severity)
    machine = watch(fan.folder, tmp_path, rpm=RPM)
    assert states(machine) == "bbbbboa"
    found = machine.latest
    assert found.velocity > 10
    assert found.hint == hint
    assert found.zone is None
    assert (found.line_hz, found.line_order) == pytest.approx((hertz, hertz * 60 / RPM), rel=0.005)


@pytest.mark.parametrize("rpm", [900, 1480, 2400])
def test_an_inner_races_impacts_are_counted_and_not_the_turns_that_swell_them(rpm, tmp_path):
    pump = Logger(tmp_path / "pump", samples=2 * RATE)
    for seed, severity in enumerate([0] * 5 + [4]):
        recording = simulate_bearing("inner", 2, rate=RATE, rpm=rpm, severity=severity, seed=seed)
        pump.write(recording.samples.T)
    found = watch(pump.folder, tmp_path).latest
    assert found.impacts_hz == pytest.approx(SKF_6205.orders()["inner"] * rpm / 60, rel=0.05)


def test_the_ripple_of_a_long_ringing_is_not_taken_for_the_time_between_impacts():
    time = np.arange(2 * RATE) % 400
    ringing = np.exp(-time / 150) * np.sin(2 * np.pi * time / 48)
    assert _repetition(np.abs(ringing)) == pytest.approx(1 / 400, rel=0.01)


def test_a_broken_tooth_on_a_slow_wheel_raises_the_peak(tmp_path):
    gear = Logger(tmp_path / "gear", samples=4 * RATE)
    gear.add(5)
    add_fault(gear, "tooth", 0.7, rpm=90)
    found = watch(gear.folder, tmp_path).latest
    assert found.trend < found.watch_line
    assert found.state == "alarm"
    assert found.hint == "impacts"
    assert found.impacts_hz == pytest.approx(1.5, rel=0.02)


def test_two_seconds_are_enough_for_a_watch(tmp_path):
    fan = Logger(tmp_path / "fan", rate=2560, samples=5120)
    fan.add(6)
    fan.write(fan.signal() + tone(1.7, 41, 5120, 2560))
    fan.add()
    machine = watch(fan.folder, tmp_path, 6)
    assert states(machine) == "bbbbbbwo"
    assert 6 < machine.readings[6].velocity < 10


@pytest.mark.parametrize(
    ("unit", "scale"), [("g", 2 * math.pi * 50 / G), ("in/s", 1 / 25.4), ("µm", 10 / math.pi)]
)
def test_a_machine_that_was_always_rough_is_raised_by_its_zone(tmp_path, unit, scale):
    fan = Logger(tmp_path / "fan")
    for _ in range(6):
        fan.write(scale * (tone(5, 50) + fan.signal() / 1000))
    assert states(watch(fan.folder, tmp_path)) == "bbbbbo"
    machine = watch(fan.folder, tmp_path, signal_unit=unit)
    assert states(machine) == "bbbbbo"
    assert MachineNote.ISO_GROUP_ASSUMED in kinds(machine)
    assert machine.latest.velocity_mm_s == pytest.approx(5, rel=0.01)
    assert states(watch(fan.folder, tmp_path, iso_group="1-rigid")) == "wwwwww"
    machine = watch(fan.folder, tmp_path, iso_group="2-rigid")
    assert states(machine) == "aaaaaa"
    assert machine.latest.zone == "D"
    assert abs(machine.latest.velocity) < 0.1
    assert not kinds(machine)


@pytest.mark.parametrize(
    ("velocity", "state", "zone"), [(0.5, "ok", "A"), (4, "alarm", "B"), (12, "alarm", "D")]
)
def test_a_machines_line_gives_its_zone_once_in_any_state(tmp_path, velocity, state, zone):
    fan = Logger(tmp_path / "fan")
    for rms in [0.5] * 5 + [velocity]:
        fan.write(tone(rms, 50) + fan.signal() / 1000)
    machine = watch(fan.folder, tmp_path, signal_unit="mm/s")
    assert machine.state == state
    assert machine.details.count(f"{velocity:.1f} mm/s") == 1
    assert machine.details.count(f"zone {zone}") == 1


@pytest.mark.parametrize("is_in_header", [True, False])
def test_a_change_from_g_to_metres_is_converted(tmp_path, is_in_header):
    fan, units, files = Logger(tmp_path / "fan", channels=2), ["g"] * 5 + ["m/s²"] * 2, []
    fan.folder.mkdir()
    for day, unit in enumerate(units, 1):
        names = [f"{axis} ({unit})" if is_in_header else axis for axis in ("DE", "FE")]
        files.append(fan.folder / f"2025-01-0{day}.csv")
        samples = fan.signal() * (0.01 if unit == "g" else 0.0980665)
        pd.DataFrame(samples, columns=names).to_csv(files[-1], index=False)
    inputs = fan.folder if is_in_header else manifest(tmp_path, files, **{"signal unit": units})
    machine = watch(inputs, tmp_path, rate=RATE)
    assert states(machine) == "bbbbboo"
    velocities = [reading.velocity_mm_s for reading in machine.readings]
    assert max(velocities) < 1.3 * min(velocities)


@pytest.mark.parametrize("options", [{"signal_unit": "furlongs"}, {"iso_group": "3"}])
def test_an_unknown_unit_or_group_is_refused(tmp_path, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        te.monitor(tmp_path, tmp_path / "out", **options)


def test_a_renewal_does_not_cure_an_unbalance(tmp_path):
    fan = Logger(tmp_path / "fan")
    fan.add(5)
    add_fault(fan, "unbalance", 2.5)
    assert watch(fan.folder, tmp_path).state == "alarm"
    add_fault(fan, "unbalance", 2)
    assert watch(fan.folder, tmp_path, renew="fan").state == "alarm"
    fan.add(decibels=7)
    assert states(watch(fan.folder, tmp_path)) == "bbbbbaab"


@pytest.mark.slow
def test_a_race_fault_from_the_first_day_is_watched_once_the_bearing_is_stated(tmp_path):
    pump = Logger(tmp_path / "pump", samples=2 * RATE)
    files = pump.add(6, severity=1.5)
    assert watch(pump.folder, tmp_path).state == "ok"
    files[0].unlink()
    machine = watch(pump.folder, tmp_path, **BEARING)
    assert [reading.bearing for reading in machine.readings] == [None] + ["outer"] * 5
    assert states(machine) == "bbwwww"
    for file in files[1:]:
        file.unlink()
    pump.add(severity=1.5)
    assert states(watch(pump.folder, tmp_path)) == "bbwwwww"


def test_a_loud_fast_recording_in_the_baseline_hides_no_fault(tmp_path):
    pump = Logger(tmp_path / "pump")
    files = [*pump.add(2), *pump.add(decibels=14), *pump.add(4), *pump.add(decibels=14)]
    files += pump.add(decibels=8)
    speeds = [RPM, RPM, 2950, RPM, RPM, RPM, RPM, 2950, RPM]
    assert states(watch(manifest(tmp_path, files, rpm=speeds), tmp_path, 6)) == "bbbbbbooa"


def test_what_a_higher_speed_adds_is_allowed_for(tmp_path):
    fan = Logger(tmp_path / "fan")
    files = fan.add(5)
    add_fault(fan, "unbalance", 12)
    files += [*fan.add(decibels=40 * math.log10(1.5)), sorted(fan.folder.iterdir())[5]]
    inputs = manifest(tmp_path, files, rpm=[1200] * 5 + [1800] * 2)
    machine = watch(inputs, tmp_path)
    assert states(machine) == "bbbbbao"
    assert MachineNote.NEW_SPEED in kinds(machine)


@pytest.mark.parametrize("samples", [128, 200, 256, 1000])
def test_short_snapshots_need_no_options(tmp_path, samples):
    node = Logger(tmp_path / "node", rate=1600, samples=samples)
    node.add(60)
    node.add(5, decibels=8)
    machine = watch(node.folder, tmp_path, 20)
    assert states(machine)[:60] == "b" * 20 + "o" * 40
    assert machine.state == "alarm"
    assert machine.latest.velocity is not None


def test_each_file_is_read_once(tmp_path, monkeypatch):
    monkeypatch.setattr(completing, "read_spans", None)
    read, real = [], spans.ConformedRecording.pieces

    def pieces(self, *args, **options):
        read.append(self.header.name)
        return real(self, *args, **options)

    monkeypatch.setattr(spans.ConformedRecording, "pieces", pieces)
    files = Logger(tmp_path / "fan").add(6)
    machine = watch(tmp_path / "fan", tmp_path, readers=0)
    assert read == [*map(str, files)]
    assert machine.latest.velocity is not None


@pytest.mark.slow
def test_reader_processes_take_the_gauges_too(tmp_path, monkeypatch):
    monkeypatch.setattr(completing, "read_spans", None)
    Logger(tmp_path / "fan").add(6)
    own, apart = (watch(tmp_path / "fan", tmp_path / f"{count}", readers=count) for count in (0, 1))
    assert apart.latest.velocity == own.latest.velocity is not None


def test_a_log_without_gauges_gains_them_from_the_files_that_exist(tmp_path, monkeypatch):
    fan = Logger(tmp_path / "fan")
    files = fan.add(5)
    add_fault(fan, "unbalance", 2.5)
    with monkeypatch.context() as patch:
        patch.setattr(updating, "enter_gauges", lambda *_: None)
        machine = watch(fan.folder, tmp_path)
    assert (machine.state, kinds(machine)) == ("ok", {MachineNote.NO_INDICATOR_BASELINE})
    files[0].unlink()
    machine = watch(fan.folder, tmp_path)
    assert (machine.state, kinds(machine)) == ("alarm", set())
    assert machine.readings[0].velocity is None


def test_snapshots_of_128_samples_show_an_unbalance(tmp_path):
    node = Logger(tmp_path / "node", rate=3200, samples=128)
    node.add(20)
    for _ in range(5):
        add_fault(node, "unbalance", 6)
    machine = watch(node.folder, tmp_path, 20)
    assert machine.state == "alarm"
    assert machine.latest.velocity > 10


@pytest.mark.parametrize("start", [1_500, 4_500, 6_000, 7_500])
def test_one_thump_in_a_second_does_not_move_the_velocity(start):
    x = tone(1, 30)
    thumped = x.copy()
    thumped[start : start + 600] += tone(50, 60, 600)
    assert gauge(thumped)["velocity"] == pytest.approx(gauge(x)["velocity"], rel=0.01)


def test_a_rise_in_noise_alone_names_no_line_and_no_cause(tmp_path):
    fan, random = Logger(tmp_path / "fan"), np.random.default_rng(0)
    for gain in [1] * 5 + [5] * 15:
        fan.write(gain * random.standard_normal((2 * RATE, 1)))
    raised = watch(fan.folder, tmp_path).readings[5:]
    assert min(reading.velocity for reading in raised) > 6
    assert {(reading.line_hz, reading.hint) for reading in raised} == {(None, None)}


@pytest.mark.parametrize(("velocity", "expected"), [(8, "wwwww"), (13, "wwwwa")])
def test_no_snapshot_in_zone_c_or_d_passes(tmp_path, velocity, expected):
    node = Logger(tmp_path / "node", rate=3200, samples=128)
    for _ in range(5):
        node.write(tone(velocity, 110, 128, 3200) + node.signal() / 100)
    assert states(watch(node.folder, tmp_path, 20, signal_unit="mm/s")) == expected


@pytest.mark.parametrize("ratio", [1.05, 1.09, 1.11])
def test_a_slightly_higher_speed_is_allowed_for_too(tmp_path, ratio):
    fan, gain = Logger(tmp_path / "fan"), 40 * math.log10(ratio)
    files = [*fan.add(5), *fan.add(decibels=gain), *fan.add(decibels=gain + 2)]
    machine = watch(manifest(tmp_path, files, rpm=[1500] * 5 + [1500 * ratio] * 2), tmp_path)
    assert states(machine) == "bbbbbow"
    assert (MachineNote.NEW_SPEED in kinds(machine)) == (ratio > 1.1)


def test_a_machine_that_stays_in_zone_d_is_not_called_cured(tmp_path):
    fan = Logger(tmp_path / "fan")
    for _ in range(6):
        fan.write(tone(13, 50) + fan.signal() / 1000)
    assert watch(fan.folder, tmp_path, signal_unit="mm/s").state == "alarm"
    fan.write(tone(13, 50) + fan.signal() / 1000)
    machine = watch(fan.folder, tmp_path, renew="fan")
    [check] = (note for note in machine.notes if note.kind == MachineNote.RENEWAL_CHECKED)
    assert (machine.state, check.facts["is_cured"]) == ("alarm", False)


def test_a_geometry_with_no_speed_is_pointed_out_during_the_baseline(tmp_path):
    Logger(tmp_path / "pump").add(2)
    machine = watch(tmp_path / "pump", tmp_path, geometry=BEARING["geometry"])
    assert (machine.state, kinds(machine)) == ("baseline", {MachineNote.NO_BEARING_ANALYSIS})
