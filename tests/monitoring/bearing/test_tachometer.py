import json

import numpy as np
import pytest

import torchentropy as te
from tests.monitoring.bearing.machines import Machine, run_up
from torchentropy import cli
from torchentropy.data import find_sources, read
from torchentropy.monitoring.bearing import analysis, passages
from torchentropy.monitoring.bearing.tachometer import _usual, count_turns
from torchentropy.monitoring.bearing.verdict import BearingNote

SKF_6205 = (9, 7.94, 39.04)


def facts(notes):
    return {note.kind: note.facts for note in notes}


@pytest.fixture
def drive():
    return Machine(1500, SKF_6205, run_up=0.2)


@pytest.mark.parametrize("fault", ["outer", "inner", "ball"])
@pytest.mark.parametrize("pulses", [1, 7])
def test_a_run_up_is_named_by_its_tachometer(examine, drive, fault, pulses):
    x = drive.fault(fault)
    assert examine(drive, x).verdict == "none"
    found = examine(drive, x, drive.tachometer(pulses), rpm=None, tacho="ch1", pulses=pulses)
    assert (found.verdict, found.rpm_from, found.notes) == (fault, "tachometer", ())
    assert found.rpm == pytest.approx(1500, rel=5e-3)
    assert found.rpm_range == pytest.approx((1200, 1800), rel=0.015)


@pytest.mark.parametrize("tones", [(1,), (2,)], ids=str)
def test_a_run_up_is_followed_by_a_shaft_tone(examine, drive, tones):
    found = examine(drive, drive.tones(*tones, size=1) + drive.fault("inner"))
    assert (found.verdict, found.rpm_from) == ("inner", "shaft lines")
    assert found.rpm_range == pytest.approx((1200, 1800), rel=0.02)
    assert examine(drive, drive.tones(*tones, size=1)).verdict == "none"


def test_the_tachometer_is_never_judged(examine, drive):
    pulses = drive.tachometer() + 0.02 * drive.fault("outer", 30)
    for channels in (None, [0, 1]):
        found = examine(drive, 0, pulses, tacho=1, channels=channels)
        assert (found.verdict, found.channel) == ("none", "ch0")
    assert "but the tachometer" in examine(drive, 0, pulses, tacho=1, channels=[1]).error


@pytest.mark.parametrize(
    "shape",
    [
        lambda turns: turns % 1 < 0.004,
        lambda turns: -24.0 * (turns % 1 < 0.1),
        lambda turns: 1e-3 * np.sin(2 * np.pi * turns) + 7,
    ],
    ids=["narrow", "negative", "sine"],
)
def test_pulses_of_any_shape_count_the_turns(drive, shape):
    [run] = count_turns([shape(drive.turns).astype(float)], "tach", 1).runs
    turns = np.interp(run, np.arange(len(drive.turns)), drive.turns)
    np.testing.assert_allclose(np.diff(turns), 1, atol=0.005)
    assert len(run) >= 99


@pytest.mark.parametrize("pulses", [1, 10])
def test_missing_and_doubled_pulses_are_mended_and_counted(examine, drive, pulses):
    number, within = np.divmod(drive.turns * pulses, 1)
    is_high = (within < 0.1) & ~np.isin(number, (9, 30, 31, 70))
    for doubled, late in ((20, 0.2), (50, 0.5), (60, 0.75)):
        is_high |= (number == doubled) & (late < within) & (within < late + 0.1)
    found = examine(drive, drive.fault("inner"), is_high, tacho=1, pulses=pulses)
    assert found.verdict == "inner"
    assert facts(found.notes) == {
        BearingNote.PULSES_MENDED: {"channel": "ch1", "missing": 4, "extra": 3}
    }


@pytest.mark.parametrize("late", [0.4, 0.5, 0.6])
def test_an_extra_pulse_does_not_stand_in_for_a_missing_one(drive, late):
    number, within = np.divmod(drive.turns, 1)
    is_high = (within < 0.1) & (number != 41)
    is_high |= (number == 40) & (late < within) & (within < late + 0.1)
    turns = count_turns([1.0 * is_high], "tach", 1)
    [run] = turns.runs
    counted = np.interp(run, np.arange(len(drive.turns)), drive.turns)
    np.testing.assert_allclose(np.diff(counted), 1, atol=0.01)
    assert (turns.missing, turns.extra) == (1, 1)


def test_a_contact_that_bounces_at_every_pulse_is_mended(drive):
    within = drive.turns % 1
    turns = count_turns([1.0 * ((within < 0.03) | (abs(within - 0.08) < 0.02))], "tach", 1)
    assert turns.period == pytest.approx(drive.rate / 25, rel=0.03)
    assert turns.extra >= 99


def test_a_stretch_without_pulses_is_left_out_and_told(examine, drive):
    pulses = drive.tachometer() * (abs(drive.time - 1) > 0.5)
    found = examine(drive, drive.fault("outer"), pulses, tacho=1)
    assert found.verdict == "outer"
    assert found.seconds == pytest.approx((1.5, 4), abs=0.06)
    assert facts(found.notes)[BearingNote.PULSES_LOST]["share"] == pytest.approx(0.27, abs=0.03)


def test_a_long_recording_is_followed_in_passages(examine, drive, monkeypatch):
    monkeypatch.setattr(passages, "PASSAGE_TURNS", 30)
    found = examine(drive, drive.fault("outer"), drive.tachometer(), tacho=1)
    assert facts(found.notes)[BearingNote.PASSAGES]["verdicts"] == {"outer": 4}


def test_a_wrong_count_of_pulses_names_no_other_fault(examine):
    motor = Machine(1772, SKF_6205)
    x = motor.tones(1) + motor.fault("outer")
    found = examine(motor, x, motor.tachometer(2), tacho=1, pulses=3)
    assert facts(found.doubts)[BearingNote.OTHER_SPEED]["rpm"] == pytest.approx(1772, rel=2e-3)
    assert facts(found.notes)[BearingNote.TACHOMETER_DIFFERS]["rpm"] == pytest.approx(1181, abs=3)


def test_a_channel_without_pulses_fails_its_recording(examine, drive):
    for row in (drive.noise(), 0 * drive.time, np.nan * drive.time):
        assert "no steady pulses" in examine(drive, 0, row, tacho=1).error
    assert "no channel 'tach'" in examine(drive, 0, tacho="tach").error


@pytest.mark.parametrize(
    "options",
    [{"pulses": 2}, {"tacho": 1, "pulses": 0}, {"tacho": 1, "pulses": 1.5}, {"tacho": [0, 1]}],
    ids=str,
)
def test_unusable_options_are_refused(examine, drive, options):
    with pytest.raises(ValueError, match=[*options][-1]):
        examine(drive, 0, **options)


def test_the_command_takes_a_named_column(tmp_path, capsys, drive):
    columns = np.stack([drive.tachometer(2), drive.noise() + drive.fault("outer")], 1)
    np.savetxt(tmp_path / "x.csv", columns, "%.3f", ",", header="tach,de", comments="")
    options = ["--geometry", "9,7.94,39.04", "--rate", "12800", "--tacho", "tach", "--pulses", "2"]
    assert cli.main(["bearing", str(tmp_path / "x.csv"), *options, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["verdict"], found["channel"]) == ("outer", "de")


def test_no_gpu_is_taken_unless_it_is_named(examine, drive, monkeypatch):
    monkeypatch.setattr(analysis, "resolve_devices", lambda _: ["cuda:99"])
    assert examine(drive, 0).verdict == "none"


@pytest.mark.slow
def test_real_faults_in_a_run_up_and_a_real_tachometer(real_data, tmp_path):
    for number, fault in ((105, "inner"), (130, "outer"), (209, "inner"), (234, "outer")):
        steady = read(real_data / "cwru" / f"{number}.mat", "DE").samples
        np.save(tmp_path / "x.npy", run_up(steady, 12_000, 1797))
        [found] = te.analyse_bearing(tmp_path / "x.npy", geometry=SKF_6205, rate=12_000, tacho=1)
        assert found.verdict == fault
    source = find_sources(f"phm2009:{real_data / 'phm2009'}")[0]
    [by_tones], [by_pulses] = (
        te.analyse_bearing(source),
        te.analyse_bearing(source, tacho=2, pulses=10),
    )
    assert (by_tones.rpm_from, by_pulses.rpm_from) == ("shaft lines", "tachometer")
    assert by_pulses.rpm == pytest.approx(by_tones.rpm, rel=1e-3)


@pytest.mark.slow
def test_monitor_keeps_its_tachometer_and_never_judges_it(tmp_path):
    (folder := tmp_path / "pump").mkdir()

    def record(day, size):
        pump = Machine(1500, SKF_6205, 2, seed=day, run_up=0.1)
        # A sine, which the reader would take for vibration.
        tach = np.sin(4 * np.pi * pump.turns)
        de = pump.noise() + pump.fault("outer", size)
        np.savez(folder / f"2025-06-{day:02}.npz", probe=tach, de=de, fs=pump.rate)

    for day in range(1, 7):
        record(day, 0)
    with pytest.raises(ValueError, match="tacho"):
        te.monitor(folder, tmp_path / "out", 5, tacho="missing")
    [machine] = te.monitor(folder, tmp_path / "out", 5, tacho="probe", pulses=2).machines
    assert (machine.state, machine.channels) == ("ok", ("de",))
    for day in range(7, 14):
        record(day, 60)
    [machine] = te.monitor(folder, tmp_path / "out", geometry=SKF_6205).machines
    assert (machine.state, machine.channels) == ("alarm", ("de",))
    assert (machine.bearing.verdict, machine.bearing.rpm_from) == ("outer", "tachometer")
    assert machine.bearing.rpm == pytest.approx(1500, rel=0.01)


@pytest.mark.parametrize("count", [3, 9, 10, 11, 50])
def test_the_usual_period_of_few_pulses_is_a_percentile_of_their_mirror_image(count):
    for seed in range(20):
        gaps = np.random.default_rng(seed).random(count)
        cycle = np.concatenate([gaps, gaps[-2:0:-1]])
        around = cycle.take(np.arange(count)[:, None] + np.arange(-10, 11), mode="wrap")
        assert np.array_equal(_usual(gaps), np.sort(around)[:, 12])
