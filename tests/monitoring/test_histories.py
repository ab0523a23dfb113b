"""Histories of files that must not hide an alarm. Each starts with eight healthy dated ones."""

import errno
import shutil
import time
from datetime import datetime, timedelta

import pytest

import torchentropy as te
from tests.monitoring.plant import Logger, states
from torchentropy import report
from torchentropy.cli import main
from torchentropy.monitoring import updating
from torchentropy.monitoring.notes import MachineNote

pytestmark = pytest.mark.slow
FAULT = 4


class Plant:
    def __init__(self, root, **options):
        self.root, self.out = root, root / "out"
        self.pump = Logger(root / "plant" / "pump", **options)
        self.files, self.inputs = self.pump.add(8), [self.pump.folder]
        self.run()

    def run(self, **options):
        self.fleet = te.monitor(self.inputs, self.out, 5, **options)
        return self.fleet.machines[0]

    def code(self, *options):
        return main(["monitor", *map(str, [*self.inputs, "--out", self.out, *options])])

    def put(self, name, severity=0):
        [path] = self.pump.add(1, severity)
        return path.replace(path.with_name(name))

    def fail(self):
        files = self.pump.add(2, FAULT)
        assert self.run().state == "alarm"
        return files

    def add_fan(self, **options):
        fan = Logger(self.root / "plant" / "fan", **options)
        self.inputs.append(fan.folder)
        return fan

    def standings(self):
        return {machine.name: machine.state for machine in self.fleet.machines}


@pytest.fixture
def plant(tmp_path):
    return Plant(tmp_path)


def facts(machine, kind):
    [note] = [note for note in machine.notes if note.kind == kind]
    return note.facts


@pytest.mark.parametrize("name", ["test.wav", "2095-01-01_0000.wav", "2026-01-01_0000.wav"])
def test_a_stray_healthy_file_hides_no_later_fault_nor_its_cure(plant, name):
    plant.add_fan().add(10)
    stray = plant.put(name)
    plant.run()
    assert plant.standings() == {"pump": "ok", "fan": "ok"}
    stray.unlink()
    plant.fail()
    assert "in doubt" in plant.run().summary
    plant.pump.add(1)
    plant.run()
    assert plant.standings() == {"pump": "ok", "fan": "ok"}


@pytest.mark.parametrize("name", ["test.wav", "2095-01-01_0000.wav", "2000-01-01_0000.wav", None])
def test_a_healthy_file_of_doubtful_time_ends_no_alarm(plant, name):
    last = plant.fail()[-1]
    path = plant.put(name or last.name)
    machine = plant.run()
    assert (machine.state, states(machine)) == ("alarm", "bbbbboooaao")
    assert facts(machine, MachineNote.DOUBTFUL_TIMES) == {"sources": [str(path)]}


@pytest.mark.parametrize("year", [1970, 2000, 2015])
def test_a_fault_under_a_reset_clock_alarms_until_it_is_gone(plant, year):
    plant.put(f"{year}-01-01_0100.wav", FAULT)
    assert plant.run().state == "alarm"
    plant.put(f"{year}-01-01_0200.wav")
    assert plant.run().state == "ok"


def test_a_late_upload_before_healthy_recordings_raises_nothing(plant):
    plant.put("2024-03-01_1130.wav", FAULT)
    machine = plant.run()
    assert (machine.state, states(machine)) == ("ok", "bbbbboaoo")


def test_a_clock_that_is_set_back_into_the_history_alarms_in_the_third_run(plant):
    found = []
    for minute, severity in enumerate([FAULT, FAULT, FAULT, FAULT, 0], 10):
        plant.put(f"2024-03-01_11{minute}.wav", severity)
        machine = plant.run()
        found.append(machine.state[0])
    assert "".join(found) == "ooaao"
    assert "is dated before" in machine.summary


@pytest.mark.parametrize(
    ("name", "severity"), [("2015-01-01_0000.wav", FAULT), ("2026-01-01_0000.wav", 0)]
)
def test_a_misdated_file_hides_no_fault_of_its_own_run(plant, name, severity):
    plant.pump.add(1, FAULT - severity)
    plant.put(name, severity)
    machine = plant.run()
    assert (machine.state, name in machine.summary) == ("alarm", True)
    plant.pump.add(1)
    assert plant.run().state == "ok"


@pytest.mark.parametrize("ring", [1, 3])
def test_a_logger_may_overwrite_its_names(tmp_path, ring):
    pump, found = Logger(tmp_path / "pump", name="new"), []
    for number, severity in enumerate([0] * 7 + [FAULT, 0]):
        pump.add(1, severity)[0].replace(pump.folder / f"latest{number % ring}.wav")
        [machine] = te.monitor(pump.folder, tmp_path / "out", 5).machines
        found.append(machine.state[0])
    assert "".join(found) == states(machine) == "bbbbbooao"


def test_two_sites_keep_a_pump_each(plant):
    plant.fail()
    other = Logger(plant.root / "siteB" / "pump")
    other.add(14)
    for inputs in ([other.folder], [other.folder, plant.pump.folder]):
        plant.inputs = inputs
        plant.run()
        assert plant.standings() == {"pump": "alarm", "siteB/pump": "ok"}


def test_a_corrected_manifest_corrects_the_history(tmp_path):
    logger, manifest = Logger(tmp_path / "all"), tmp_path / "list.csv"
    files = [*logger.add(12), *logger.add(1, FAULT)]

    def run(title, last):
        names = ["pump", "fan"] * 6 + [last]
        rows = [f"{path},{name}" for path, name in zip(files, names, strict=True)]
        manifest.write_text("\n".join([f"path,{title}", *rows]))
        fleet = te.monitor(manifest, tmp_path / "out", 5)
        return {machine.name: states(machine) for machine in fleet.machines}

    assert run("remark", "fan") == {"all": "bbbbboooooooa"}
    assert run("Machine No.", "fan") == {"fan": "bbbbboa", "pump": "bbbbbo"}
    for _ in range(2):
        assert run("Machine No.", "pump") == {"fan": "bbbbbo", "pump": "bbbbboa"}


def test_a_manifest_that_is_corrected_back_gives_a_machine_its_recordings_again(tmp_path):
    files, manifest = Logger(tmp_path / "all").add(6), tmp_path / "list.csv"
    for name in ("pump", "fan", "pump"):
        manifest.write_text("\n".join(["path,machine", *(f"{path},{name}" for path in files)]))
        fleet = te.monitor(manifest, tmp_path / "out", 5)
        assert {machine.name: states(machine) for machine in fleet.machines} == {name: "bbbbbo"}


def test_a_run_on_the_folder_above_takes_nothing_from_a_machine(plant):
    plant.fail()
    for folder in (plant.pump.folder.parent, plant.pump.folder):
        plant.inputs = [folder]
        assert plant.code() == 3
    assert states(plant.run()) == "bbbbboooaa"


@pytest.mark.parametrize("name", ["{number}", "{time:%Y-%m-%d_%H%M}"])
@pytest.mark.parametrize(
    ("move", "place"),
    [(shutil.move, "a/pump"), (shutil.move, "plant/pump 2"), (shutil.copytree, "backup/pump")],
)
def test_a_machine_follows_its_folder(tmp_path, name, move, place):
    plant = Plant(tmp_path, name=name)
    plant.fail(), plant.pump.add(6, decibels=6)
    plant.run(renew="pump")
    plant.pump.add(1, 2 * FAULT, decibels=6)
    plant.run()
    for path in plant.files:
        path.unlink()
    (tmp_path / "a").mkdir()
    plant.inputs = [move(plant.pump.folder, tmp_path / place)]
    plant.run()
    assert [states(machine) for machine in plant.fleet.machines] == ["bbbbboooaabbbbboa"]


def test_touched_files_and_an_interruption_do_not_shift_a_renewal(plant, monkeypatch):
    for path in plant.fail():
        path.chmod(0o600)
    plant.pump.add(6, decibels=6)

    def interrupted(*args, **options):
        te.extract(*args, **options)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(updating, "extract", interrupted)
        assert plant.code("--renew", "pump") == 130
    for _ in range(2):
        machine = plant.run(renew="pump")
        assert (machine.state, states(machine)) == ("ok", "bbbbboooaabbbbbo")


@pytest.mark.parametrize("severity", [FAULT / 2, FAULT, 50 * FAULT])
def test_a_failed_repair_stays_in_alarm_unless_it_is_accepted(plant, severity):
    plant.fail()
    assert plant.run(renew="pump").state == "alarm"
    plant.pump.add(6, severity)
    machine = plant.run()
    assert (machine.state, states(machine)[10:]) == ("alarm", "aaaaaa")
    found = facts(machine, MachineNote.RENEWAL_CHECKED)
    assert (found["is_cured"], found["after"]) == (False, machine.trend)
    assert f"{found['before']:.1f}" in machine.summary
    assert plant.code("--report", plant.root / "page.html") == 3
    assert states(plant.run(accept="pump"))[10:] == "bbbbbo"


@pytest.mark.parametrize(
    ("severity", "decibels", "expected"), [(FAULT, 0, "aaaaaa"), (0, 6, "bbbbbo")]
)
def test_a_renewal_dated_back_before_the_alarm_is_checked(plant, severity, decibels, expected):
    plant.pump.add(6, severity, decibels)
    assert plant.run().state == "alarm"
    machine = plant.run(renew="pump", since="2024-03-01T14:00")
    assert (machine.state[0], states(machine)[8:]) == (expected[-1], expected)


def test_the_first_recording_without_the_fault_ends_the_alarm_but_a_stop_does_not(plant):
    plant.fail(), plant.pump.add(1, FAULT), plant.pump.add(1, decibels=-30)
    assert plant.run(renew="pump").state == "alarm"
    plant.pump.add(1)
    machine = plant.run()
    assert (machine.state, states(machine)[10:]) == ("baseline", "asb")
    found = facts(machine, MachineNote.RENEWAL_CHECKED)
    assert found["before"] > 3 > 1 > found["after"]


def test_emptied_files_leave_their_alarm(plant):
    for path in plant.fail():
        path.write_bytes(b"")
    assert (plant.code(), states(plant.run())) == (3, "bbbbboooaa")


@pytest.mark.parametrize("trouble", ["logbook", "folder", "date", "missing"])
def test_one_machines_trouble_is_its_own(plant, trouble):
    fan = plant.add_fan(name="13-03-2024 {time:%H.%M}")
    fan.add(10)
    plant.fail()
    if trouble == "logbook":
        for path in plant.out.glob("fan-*/machine.*"):
            path.write_text("{")
    elif trouble == "missing":
        shutil.rmtree(fan.folder)
    else:
        fan.name = {"folder": "sub/13-03-2024 09.30", "date": "03-14-2024"}[trouble]
        fan.add(1)
    assert plant.code() == 3
    plant.run()
    assert plant.standings() == {"pump": "alarm", "fan": "error"}


@pytest.mark.parametrize(("channels", "state"), [(1, "ok"), (2, "error")])
def test_a_deleted_store_is_made_anew_and_troubles_no_other_machine(plant, channels, state):
    fan = plant.add_fan()
    files = fan.add(8)
    plant.run()
    shutil.rmtree(next(plant.out.glob("fan-*/store")))
    for path in files:
        path.unlink()
    fan.channels = channels
    fan.add(1), plant.fail()
    assert plant.standings() == {"pump": "alarm", "fan": state}


def test_a_deleted_logbook_is_mended_or_stays_in_error(plant):
    plant.fail()
    next(plant.out.glob("*/machine.json")).unlink()
    [machine] = te.monitor(plant.inputs, plant.out).machines
    assert (states(machine), facts(machine, MachineNote.LOGBOOK_MENDED)) == ("bbbbboooaa", {})
    for path in plant.out.glob("*/machine.*"):
        path.unlink()
    assert [plant.run().state, plant.run().state] == ["error", "error"]


def test_the_exit_code_of_an_alarm_outlasts_a_full_disk_and_a_refusal(plant, monkeypatch, capsys):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(report, "publish_fleet", full)
    mistakes = [("--report", plant.root / "a.html"), ("--logdir", plant.out), ("--renew", "pmup")]
    assert [plant.code(*options) for options in mistakes] == [2, 2, 2]
    plant.pump.add(1, FAULT)
    capsys.readouterr()
    assert [plant.code(*options) for options in mistakes] == [3, 3, 3]
    assert "No space" in capsys.readouterr().err


@pytest.mark.parametrize("written", [6_000, 12_000])
def test_a_file_that_is_renamed_once_whole_has_one_row(plant, written):
    samples = plant.pump.signal()
    path = plant.pump.write(samples)
    whole = path.read_bytes()
    part = plant.pump.write(samples[:written]).replace(f"{path}.part")
    path.unlink()
    plant.run()
    part.write_bytes(whole)
    part.replace(path)
    machine = plant.run()
    assert (states(machine), machine.latest.source) == ("bbbbboooo", str(path))


@pytest.mark.parametrize("year", ["2024", "2095"])
def test_a_logger_that_repeats_itself_is_stuck(plant, year):
    samples, found = plant.pump.signal(), []
    for number in range(4):
        path = plant.pump.write(samples)
        if number:
            path.rename(path.with_name(year + path.name[4:]))
        found.append(plant.run().state)
    assert (found, len(plant.fleet.readings)) == (["ok", "ok", "ok", "error"], 9)
    plant.pump.add(1)
    assert plant.run().state == "ok"


@pytest.mark.parametrize(
    ("name", "state"), [("{time:%Y-%m-%d_%H%M}", "ceased"), ("{number}", "ok")]
)
def test_a_lone_machine_ceases_by_the_computers_clock(tmp_path, monkeypatch, name, state):
    plant, now = Plant(tmp_path, name=name), time.time()
    monkeypatch.setattr(time, "time", lambda: now + 23 * 3600)
    assert plant.run().state == "ok"
    monkeypatch.setattr(time, "time", lambda: now + 25 * 3600)
    plant.files[-1].touch()
    assert plant.run().state == state
    plant.pump.add(1)
    assert plant.run().state == "ok"


@pytest.mark.parametrize(("days", "expected"), [(30, "bbbbbooo"), (5, "bbbbbbbo"), (1, "bbbbbbbb")])
def test_the_default_baseline_ends_with_five_over_thirty_days(tmp_path, days, expected):
    pump = Logger(tmp_path / "pump")
    for number, path in enumerate(pump.add(8)):
        path.rename(path.with_stem(f"{datetime(2023, 1, 1) + timedelta(days * number):%Y-%m-%d}"))
    assert states(te.monitor(pump.folder, tmp_path / "out").machines[0]) == expected
