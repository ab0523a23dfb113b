"""A manifest's title means the same to every command."""

import numpy as np
import pytest
from scipy.io import wavfile

import torchentropy as te
from tests.monitoring.plant import RATE, Logger, states
from torchentropy.data import find_sources
from torchentropy.data.sources.conditions import machine_name, operating_point, shaft_rpm
from torchentropy.diagnosis.screening import ScreeningNote

SHAFT_SPEEDS = [
    *("rpm", "RPM", "speed (rpm)", "shaft speed (rpm)", "Motor_Speed_RPM", "running speed [1/min]"),
    *("rotor rpm", "rotational speed in r/min", "X097RPM", "shaft (rev/min)"),
]
IN_HERTZ = ["shaft speed (Hz)", "shaft frequency (Hz)", "rotation rate (rps)", "rotor [Hz]"]
OTHER_SPEEDS_AND_LOADS = [
    *("speed", "speed setpoint", "speedset", "fan speed", "windspeed", "rpm_avg", "shaft freq"),
    *("load", "Load (kW)", "load %", "loadcase", "load id", "loading", "motor load", "motorload"),
    *("preload", "workload", "setup load", "tire load", "payload (kg)", "load cell (N)"),
    *("torque", "brake torque (Nm)", "power", "horsepower", "shaft power (kW)", "speed at start"),
]
LOOK_ALIKES = [
    *("download", "downloaded", "download speed", "upload", "upload_id", "reload count", "loader"),
    *("payload id", "payload_size", "PayloadID", "power plant", "load date", "loaded at"),
    *("load cell id", "speed sensor id", "motor", "shaft", "line frequency (Hz)", "operator"),
]
MACHINES = ["machine", "Machine ID", "machine_name", "machine no.", "MachineNr", "machine tag"]
THROUGH_COMMANDS = [
    *((title, True) for title in ("speed (rpm)", "shaft speed (rpm)", "rotor [Hz]", "motor load")),
    *((title, False) for title in ("download", "payload id", "loader")),
]


def write_manifest(path, titles, rows):
    path.write_text("\n".join(",".join(map(str, row)) for row in [titles, *rows]))
    return path


@pytest.mark.parametrize("title", SHAFT_SPEEDS + IN_HERTZ + OTHER_SPEEDS_AND_LOADS)
def test_speeds_and_loads_count_however_they_are_titled(title):
    assert operating_point({title: "30", "site": "north"}) == {title: "30"}


@pytest.mark.parametrize("title", LOOK_ALIKES)
def test_a_title_that_only_looks_like_one_does_not(title):
    assert operating_point({title: "30"}) == {}


def test_a_cell_with_a_unit_of_speed_settles_a_vague_title():
    assert operating_point({"motor": "1800 rpm", "rotor": "R2"}) == {"motor": "1800 rpm"}
    assert shaft_rpm({"motor": "1800 rpm", "rotor": "R2"}) == 1800


@pytest.mark.parametrize("title", SHAFT_SPEEDS + IN_HERTZ)
def test_the_shafts_speed_is_read_in_the_unit_of_its_title(title):
    assert shaft_rpm({title: "30", "download": "7"}) == (1800 if title in IN_HERTZ else 30)


def test_a_machines_name_goes_before_its_number():
    assert machine_name({"machine no": "7", "asset": "A", "machine name": "pump"}) == "pump"
    assert machine_name({"machine type": "pump", "asset": "A"}) is None


@pytest.mark.slow
@pytest.mark.parametrize(("title", "counts"), THROUGH_COMMANDS)
def test_monitor_keeps_the_lone_recording_of_a_stated_speed(tmp_path, title, counts):
    pump = Logger(tmp_path / "pump")
    files = [*pump.add(4), *pump.add(2, decibels=6)]
    rows = zip(files, [15, 15, 15, 15, 30, 30], strict=True)
    manifest = write_manifest(tmp_path / "list.csv", ["path", title], rows)
    [machine] = te.monitor(manifest, tmp_path / "out", 5).machines
    assert states(machine) == ("bbbbbo" if counts else "bbbbba")


@pytest.fixture(scope="module")
def two_classes(tmp_path_factory):
    """Rows of a path and a label, four for each class. The first recording is 30 dB louder."""
    folder, rng, rows = tmp_path_factory.mktemp("classes"), np.random.default_rng(0), []
    for number in range(8):
        label = "ab"[number // 4]
        samples = np.convolve(rng.standard_normal(8192), [1, 1 if label == "a" else -1], "same")
        gain = 32 if number == 0 else 1
        wavfile.write(folder / f"{number}.wav", RATE, (gain * samples).astype(np.float32))
        rows.append((folder / f"{number}.wav", label))
    return rows


OPTIONS = {"preset": "spectrum", "window": 1024, "device": "cpu"}


@pytest.mark.parametrize(("title", "counts"), THROUGH_COMMANDS)
def test_screening_keeps_a_loud_recording_of_another_speed(two_classes, tmp_path, title, counts):
    rows = [(*row, 60 if number == 0 else 15) for number, row in enumerate(two_classes)]
    manifest = write_manifest(tmp_path / "list.csv", ["path", "label", title], rows)
    result = te.evaluate(manifest, **OPTIONS)
    assert result.split == "held out by recording"
    apart = [note.facts["name"] for note in result.notes if note.kind == ScreeningNote.LEVEL_APART]
    assert apart == ([] if counts else [str(two_classes[0][0])])


@pytest.mark.parametrize("title", ["speed (rpm)", "shaft speed (rpm)", "rotor [Hz]"])
def test_bearing_reads_the_same_titles(tmp_path, title):
    [file] = Logger(tmp_path / "pump", samples=3 * RATE).add(1, severity=2)
    speed = 1772 / 60 if "Hz" in title else 1772
    manifest = write_manifest(tmp_path / "list.csv", ["path", title], [(file, speed)])
    [verdict] = te.analyse_bearing(manifest, geometry=(9, 7.94, 39.04))
    assert verdict.rpm == pytest.approx(1772, rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("title", MACHINES)
def test_a_machine_is_one_to_monitor_and_to_the_default_hold_out(two_classes, tmp_path, title):
    rows = [(*row, f"m{number % 2}") for number, row in enumerate(two_classes)]
    manifest = write_manifest(tmp_path / "list.csv", ["path", "label", title], rows)
    assert [machine_name(source.groups) for source in find_sources(manifest)] == ["m0", "m1"] * 4
    assert te.evaluate(manifest, **OPTIONS).split == f"held out by {title.lower()}"
    fleet = te.monitor(manifest, tmp_path / "out", 2)
    assert sorted(machine.name for machine in fleet.machines) == ["m0", "m1"]
