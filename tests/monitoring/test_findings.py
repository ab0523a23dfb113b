"""What is said of a machine: its finding, since when, its next step, and the warnings."""

import json
import shutil
import sys
import time
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

import torchentropy as te
from tests.monitoring.plant import RATE, START, Logger, states
from torchentropy.cli import main
from torchentropy.common.option_names import naming_flags
from torchentropy.data import Recording
from torchentropy.data.simulate import add_rotor_fault
from torchentropy.monitoring.health.advice import Finding, finding, next_step
from torchentropy.monitoring.health.episodes import Judged, trace
from torchentropy.monitoring.history.logbook import read_logbook
from torchentropy.monitoring.migrations import upgrade_logbook
from torchentropy.monitoring.results import Reading

BEARING = {"rpm": 1772, "geometry": (9, 7.94, 39.04)}
FAULT, SUDDEN = 3, "sensor or mounting"


@pytest.fixture
def pump(tmp_path):
    return Logger(tmp_path / "pump")


def run(logger, baseline=5, **options):
    return te.monitor(logger.folder, logger.folder.parent / "out", baseline, **options)


def watch(logger, baseline=5, **options):
    return run(logger, baseline, **options).machines[0]


def found(machine):
    """The state, the kind of the finding, and the file that it is dated by."""
    return machine.state, machine.finding.kind, machine.since and Path(machine.since.source)


def add_rotor(logger, fault, severity, how_many=1, wear=0):
    recordings = (Recording(logger.signal(wear).T, ("ch0",), RATE) for _ in range(how_many))
    faulty = (add_rotor_fault(item, fault, severity, seed=logger.rng) for item in recordings)
    return [logger.write(item.samples.T) for item in faulty]


@pytest.mark.parametrize("kind", Finding)
def test_every_finding_has_words_and_a_next_step(kind):
    note = finding(kind, part="inner", channels=["DE"], zone="C")
    assert note[0].isupper()
    for state in ("watch", "alarm"):
        assert "{" not in note + next_step(note, state)


@pytest.mark.slow
def test_a_named_part_is_one_sentence_and_without_geometry_that_is_asked_for(tmp_path):
    pump = Logger(tmp_path / "pump", name="2024-12-{number:02}")
    next(pump.hours), pump.add(11)
    first, *_ = pump.add(3, FAULT)
    machine = watch(pump)
    assert found(machine) == ("alarm", Finding.IMPACTS, first)
    assert "`rpm` and `geometry`" in machine.details
    assert "give `geometry`" in watch(pump, rpm=1772).details
    machine = watch(pump, **BEARING)
    headline = "Damage to the outer race, since 12 December 2024: plan a bearing change."
    assert (machine.headline, machine.finding.facts) == (headline, {"part": "outer"})
    assert machine.summary == f"{headline} {machine.details}"
    assert "geometry" not in machine.details
    add_rotor(pump, "vanes", 20)  # It names no part, but the race has not healed.
    machine = watch(pump)
    assert (machine.latest.bearing, machine.headline) == ("none", headline)


@pytest.mark.slow
def test_a_part_that_is_named_once_does_not_read_as_healthy(pump):
    pump.add(3)
    [first] = pump.add(1, 1.5)
    assert found(watch(pump, 20, **BEARING)) == ("baseline", Finding.POSSIBLE_DAMAGE, first)
    pump.add(1, 1.5)
    assert found(watch(pump, 20)) == ("watch", Finding.DAMAGE, first)


@pytest.mark.parametrize("fault", ["unbalance", "misalignment", "looseness", "stator"])
def test_a_rotor_fault_is_dated_by_its_own_rise_and_not_by_an_older_one(pump, fault):
    pump.add(6), pump.add(8, 0.9)
    first, *_ = add_rotor(pump, fault, 8, 3, wear=0.9)
    machine = watch(pump, rpm=1772)
    assert states(machine)[6:14] == "w" * 8
    assert found(machine)[1:] == (fault, first)


def test_a_raised_velocity_asks_for_the_speed(pump):
    pump.add(6)
    [first] = add_rotor(pump, "unbalance", 3)
    machine = watch(pump)
    assert found(machine) == ("alarm", Finding.VELOCITY_RISE, first)
    assert "misalignment: give `rpm`." in machine.details


def test_a_machine_that_was_always_rough_still_shows_a_new_fault(pump):
    first, *_ = pump.add(8)
    assert found(watch(pump, signal_unit="g")) == ("alarm", Finding.ROUGH, first)
    [worn] = pump.add(1, FAULT)
    assert found(watch(pump)) == ("alarm", Finding.IMPACTS, worn)


def test_a_warning_says_why_a_machine_in_alarm_cannot_be_judged(tmp_path, pump):
    fan = Logger(tmp_path / "fan")
    pump.add(6), pump.add(1, FAULT), fan.add(7), run(pump)
    shutil.rmtree(pump.folder)
    [warning] = te.monitor([pump.folder, fan.folder], tmp_path / "out").warnings()
    assert warning.startswith("pump: It is in alarm")
    assert str(pump.folder) in warning


def test_a_gain_is_not_taken_for_unbalance(pump):
    pump.add(10)
    first, _ = pump.add(2, decibels=12)
    machine = watch(pump, 10, rpm=1772)
    assert found(machine) == ("alarm", Finding.EVEN_RISE, first)
    assert "mounting" in machine.next_step
    assert (machine.latest.line_order, machine.latest.hint) == (pytest.approx(1, abs=0.02), None)
    assert "unbalance" not in machine.summary


def test_an_alarm_is_not_put_down_to_a_velocity_that_is_only_in_watch(tmp_path):
    pump = Logger(tmp_path / "pump")
    times = np.arange(RATE)[:, None] / RATE

    def add(shaft, severity=0):
        return pump.write(pump.signal(severity) + shaft * np.sin(2 * np.pi * 1772 / 60 * times))

    for _ in range(6):
        add(4)
    unbalanced = add(10)
    assert found(watch(pump, rpm=1772)) == ("watch", Finding.UNBALANCE, unbalanced)
    worn = add(10, 2 * FAULT)
    machine = watch(pump)
    assert found(machine) == ("alarm", Finding.IMPACTS, worn)
    assert f"({unbalanced.name}), before this finding" in machine.details


def traced(trends):
    """The last episode of a machine with these trends, a watch line of 1 dB and an alarm's of 3."""
    judged, rise = [], finding(Finding.RISE)
    for number, trend in enumerate(trends):
        state = ("ok", "watch", "alarm")[np.searchsorted([1, 3], trend)]
        reading = Reading("pump", str(number), None, state, trend, 1, 3, finding=rise)
        judged.append(Judged(reading, "trend", 5))
    return trace(judged)[-1]


@pytest.mark.parametrize(("lingering", "since"), [(2, 10), (30, 40)])
def test_an_alarm_keeps_its_watchs_date_unless_that_had_long_stood_still(lingering, since):
    episode = traced([0] * 10 + [1.2] * lingering + [2.8, 3.5])
    assert (episode.since.source, episode.is_late) == (str(since), since > 10)


def test_a_slow_rise_is_not_sudden_on_the_day_that_it_crosses_a_line():
    assert not traced([0] * 10 + [0.2, 0.4, 0.6, 0.8, 1.05]).is_sudden
    assert traced([0] * 10 + [0.1, 1.05]).is_sudden


def test_a_sudden_rise_may_be_the_sensor_or_its_mounting(tmp_path):
    step, ramp = Logger(tmp_path / "a" / "step"), Logger(tmp_path / "b" / "ramp")
    step.add(8), step.add(3, FAULT), ramp.add(8)
    for severity in np.arange(0.4, 3, 0.2):
        ramp.add(1, severity)
    sudden, gradual = watch(step), watch(ramp)
    assert (SUDDEN in sudden.details, SUDDEN in gradual.details) == (True, False)
    assert "cannot" not in sudden.summary + gradual.summary
    assert gradual.readings.index(gradual.since) == pytest.approx(states(gradual).index("w"), abs=1)


def test_a_cleared_alarm_dates_nothing_of_the_present_one(pump):
    pump.add(6)
    old, *_ = pump.add(6, FAULT)
    [calm] = pump.add(1)
    machine = watch(pump)
    assert found(machine) == ("ok", Finding.CLEARED, calm)
    assert machine.raised_by is None
    new, *_ = pump.add(3, FAULT)
    machine = watch(pump)
    assert (found(machine)[2], machine.raised_by.source) == (new, str(new))
    assert (machine.first_alarm.source, old.name in machine.summary) == (str(old), False)
    pump.add(20)
    assert found(watch(pump))[1] == Finding.HEALTHY


def test_the_date_stays_and_todays_band_has_todays_date(pump):
    pump.add(6)
    [first] = pump.add(1, 2)
    assert found(watch(pump))[2] == first
    *_, last = pump.add(8, 8)
    machine = watch(pump)
    assert (found(machine)[2], machine.latest.since) == (first, str(first))
    assert "Hz" not in machine.headline
    [on_the_band] = [part for part in machine.details.split(". ") if "most at" in part]
    assert last.name in on_the_band
    assert machine.since.moment not in on_the_band + machine.latest.reason


@pytest.mark.parametrize(
    ("gains", "state", "kind"),
    [
        ([0.01, 0.01], "stopped", Finding.STOPPED),
        ([1, 0], "error", Finding.DEAD_SENSOR),
        ([1, 0.01], "error", Finding.SILENT_SENSOR),
    ],
)
@pytest.mark.parametrize("is_in_alarm", [False, True])
def test_a_stop_or_a_dead_sensor_is_dated_by_its_first_recording(
    tmp_path, gains, state, kind, is_in_alarm
):
    pump = Logger(tmp_path / "pump", channels=2)
    pump.add(6), pump.write(pump.signal() * gains), pump.add(1, FAULT if is_in_alarm else 0)
    first, _, _ = (pump.write(pump.signal() * gains) for _ in range(3))
    fleet = run(pump)
    [machine] = fleet.machines
    if not is_in_alarm:
        assert (*found(machine), machine.rise) == (state, kind, first, None)
    else:
        assert (machine.state, machine.newest.problem.kind) == ("alarm", kind)
    if is_in_alarm or state == "error":
        [warning] = fleet.warnings()
        assert warning.startswith("pump: ")
        assert f"{machine.newest.problem}, since 1 March 2024 at 14:00" in warning
    else:
        assert fleet.warnings() == []


def test_a_dead_sensor_beside_a_rise_is_warned_of_through_a_stop(tmp_path):
    pump = Logger(tmp_path / "pump", channels=2)
    pump.add(6)
    for gain in (1, 0.001, 1):
        pump.write(pump.signal(FAULT) * [gain, 0])
    machine = watch(pump)
    assert states(machine)[6:] == "asa"
    assert "Dead sensor on ch1, since 1 March 2024 at 12:00" in machine.warning


def test_a_second_dead_sensor_does_not_make_the_first_new(tmp_path):
    pump = Logger(tmp_path / "pump", channels=3)
    pump.add(6)
    first, _ = (pump.write(pump.signal() * gains) for gains in ([1, 1, 0], [1, 0, 0]))
    machine = watch(pump)
    assert found(machine) == ("error", Finding.DEAD_SENSOR, first)
    assert machine.finding.facts == {"channels": ["ch1", "ch2"]}


def test_an_undated_baseline_does_not_take_a_machines_dates(tmp_path, pump):
    healthy = Logger(tmp_path / "healthy", name="good{number}")
    healthy.add(6), pump.add(1), pump.add(2, FAULT)
    machine = watch(pump, [healthy.folder])
    assert (machine.since.time, machine.notes) == (START + timedelta(hours=1), [])


def test_a_recording_from_the_future_has_no_age(pump, monkeypatch):
    pump.add(7)
    monkeypatch.setattr(time, "time", (START - timedelta(days=30)).timestamp)
    machine = watch(pump)
    assert (machine.age, "unknown age" in machine.recency) == (None, True)


def test_gauges_that_are_measured_later_keep_the_sensors_that_work(tmp_path):
    pump = Logger(tmp_path / "pump", channels=2)
    pump.add(6), pump.write(pump.signal(FAULT) * [1, 0])
    before = watch(pump)
    book = read_logbook(before.folder, upgrade_logbook)
    for entry in book.entries:  # As in a history of the release, which had no gauges.
        entry.gauges = ""
    book.input_stamp = ""
    book.write()
    assert watch(pump).newest.peak == pytest.approx(before.newest.peak)
    assert before.newest.peak > 10


def test_recordings_that_cannot_be_used_say_why(pump):
    pump.add(6)
    first, _ = (pump.write(pump.signal().clip(-1, 1)) for _ in range(2))
    assert found(watch(pump)) == ("watch", Finding.CLIPPING, first)
    pump.add(1)
    first = pump.write(np.concatenate([pump.signal(), np.full((6_000, 1), np.nan)]))
    assert found(watch(pump)) == ("error", Finding.LOST_SAMPLES, first)
    first, second = pump.add(2)
    first.write_bytes(b""), second.write_bytes(b"RIFF")
    fleet = run(pump)
    assert found(fleet.machines[0]) == ("error", Finding.UNREADABLE, first)
    assert fleet.warnings()[-1].startswith(f"pump: 2 files could not be read: {first.name}")


def test_a_stuck_logger_is_dated_by_its_last_true_recording(pump):
    *_, last = pump.add(7)
    for path in pump.add(3):
        shutil.copy(last, path)
    assert found(watch(pump)) == ("error", Finding.STUCK_LOGGER, last)


def test_a_ceased_machine_says_how_old_its_newest_recording_is(tmp_path, pump, monkeypatch):
    *_, last = pump.add(7)
    now = (START + timedelta(hours=7)).timestamp()
    monkeypatch.setattr(time, "time", lambda: now)
    machine = watch(pump)
    assert (machine.finding.kind, machine.age) == (Finding.HEALTHY, timedelta(hours=1))
    now += timedelta(days=9).total_seconds()
    machine = watch(pump)
    assert found(machine) == ("ceased", Finding.CEASED, last)
    assert machine.recency == "1 March 2024 at 12:00, 9 days old"
    assert machine.finding in machine.warning


def test_a_machine_that_has_never_recorded_is_warned_of(tmp_path, pump):
    pump.add(7)
    (tmp_path / "fan").mkdir()
    fleet = te.monitor([pump.folder, tmp_path / "fan"], tmp_path / "out", 5)
    [fan] = [machine for machine in fleet.machines if machine.name == "fan"]
    assert fan.headline == "No recordings yet: check the logger and its uploads."
    assert [warning.partition(":")[0] for warning in fleet.warnings()] == ["fan"]


def test_a_baseline_that_cannot_vouch_does_not_read_as_healthy(pump):
    first, *_ = pump.add(8)
    assert found(watch(pump, 20)) == ("baseline", Finding.LEARNING, first)
    assert found(watch(pump, 2))[:2] == ("error", Finding.SMALL_BASELINE)
    pump.add(5, 4)
    assert found(watch(pump, 20))[:2] == ("baseline", Finding.RISING_BASELINE)
    assert found(watch(pump, 12))[:2] == ("ok", Finding.RISING_BASELINE)


def test_a_rise_that_too_few_windows_show_does_not_read_as_healthy(tmp_path):
    pump = Logger(tmp_path / "pump", samples=2560)
    pump.add(22)
    first, _ = pump.add(2, decibels=2)
    assert found(watch(pump, 20)) == ("ok", Finding.UNCONFIRMED_RISE, first)


def test_a_repair_is_followed_from_unconfirmed_to_healthy(pump):
    pump.add(6)
    began, _ = pump.add(2, FAULT)
    watch(pump)
    assert found(watch(pump, renew="pump")) == ("alarm", Finding.UNCONFIRMED_REPAIR, began)
    pump.add(1, FAULT)
    machine = watch(pump)
    assert found(machine) == ("alarm", Finding.NOT_CURED, began)
    assert machine.raised_by.source == str(began)
    cured, _ = pump.add(2)
    assert found(watch(pump)) == ("baseline", Finding.REPAIRED, cured)
    *_, judged = pump.add(4)
    assert found(watch(pump)) == ("ok", Finding.HEALTHY, judged)


def test_an_accepted_fault_does_not_read_as_healthy(pump):
    pump.add(6), pump.add(2, FAULT), watch(pump)
    first, *_ = pump.add(7, FAULT)
    assert found(watch(pump, renew="pump", accept="pump")) == ("ok", Finding.ACCEPTED, first)


def test_a_renewal_that_is_dated_back_keeps_the_alarms_own_rows(pump):
    pump.add(6)
    began, _ = pump.add(2, FAULT)
    watch(pump)
    machine = watch(pump, renew="pump", since=datetime(2024, 3, 1, 11, 30))
    assert found(machine) == ("alarm", Finding.NOT_CURED, began)
    assert machine.since is machine.raised_by is machine.readings[6]


def test_files_without_times_are_dated_by_name_or_number(tmp_path):
    pump = Logger(tmp_path / "a" / "pump", name="run{number}")
    pump.add(7), pump.add(2, FAULT)
    machine = watch(pump)
    assert (", since run7.wav: " in machine.headline, machine.age) == (True, None)
    assert "unknown age" in machine.recency
    fan = Logger(tmp_path / "b" / "fan", name="day{number}/x")
    fan.add(7), fan.add(2, FAULT)
    assert ", since recording 8 (x.wav): " in watch(fan).headline


def test_the_terminal_json_and_tables_say_the_same(tmp_path, pump, capsys, monkeypatch):
    pump.add(6)
    [first] = pump.add(1, FAULT)
    last = pump.write(np.zeros(12_000))
    command = ["monitor", str(pump.folder), "--out", str(tmp_path / "out"), "--baseline", "5"]
    assert main(command) == 3
    lines = capsys.readouterr().out.splitlines()
    with naming_flags():
        fleet = run(pump)
    [machine] = fleet.machines
    assert lines[0].endswith(f"{machine.summary} Newest recording: {machine.recency}.")
    assert f"Warning on pump: {machine.warning}" in lines

    with monkeypatch.context() as patched:
        patched.setattr(sys.stdout, "isatty", lambda: True)
        patched.setenv("COLUMNS", "160")
        main(command)
    folded = capsys.readouterr().out.split("\n\n")[0].splitlines()
    assert folded[0].endswith(machine.headline)
    assert (" ".join(folded).split(), max(map(len, folded)) <= 160) == (lines[0].split(), True)

    assert main([*command, "--per-machine"]) == 3
    printed = capsys.readouterr()
    row = json.loads(printed.out)
    assert (row["kind"], row["since"], row["newest"]) == ("impacts", str(first), str(last))
    assert (row["since_time"], row["next_step"]) == ("2024-03-01T12:00:00", machine.next_step)
    assert "Warning on pump" in printed.err
    assert list(fleet.to_pandas(per_machine=True)) == list(row)
    findings = fleet.to_pandas()["finding"].tolist()
    assert findings[-2:] == [machine.finding, "Dead sensor on ch0"]


@pytest.mark.slow
def test_the_natural_fault_of_ims_is_named_and_dated(real_data, tmp_path):
    files = sorted((real_data / "ims-test2").iterdir())
    options = {"rate": 20_480, "rpm": 2000, "geometry": (16, 0.331, 2.815, 15.17)}
    [machine] = te.monitor([*files[:8], *files[40:62]], tmp_path / "out", 8, **options).machines
    assert machine.finding.facts == {"part": "outer"}
    names = [file.name for file in files]
    assert 44 <= names.index(Path(machine.since.source).name) <= 48  # It shows from about the 46th.
