import re
import shutil

import numpy as np
import pytest

import torchentropy as te
from tests.monitoring.plant import Logger, states
from torchentropy.archive.writer import locked
from torchentropy.common.checked_json import read_checked_json, write_checked_json
from torchentropy.monitoring import updating
from torchentropy.monitoring.notes import BASELINE_DOUBTS, MachineNote


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def pump(tmp_path):
    return Logger(tmp_path / "plant" / "pump")


@pytest.fixture
def fan(tmp_path):
    return Logger(tmp_path / "plant" / "fan", rate=8_000, channels=2)


def standings(fleet):
    return [(machine.name, machine.state, states(machine)) for machine in fleet.machines]


def test_machines_may_differ_and_the_worst_comes_first(pump, fan, out):
    fan.add(7), pump.add(6), pump.add(1, 4)
    (pump.folder.parent / "README.md").write_text("Our plant")
    expected = [("pump", "alarm", "bbbbboa"), ("fan", "ok", "bbbbboo")]
    assert standings(te.monitor(sorted(pump.folder.parent.iterdir()), out, 5)) == expected
    loose = sorted(pump.folder.parent.glob("*/*.wav"), reverse=True)
    assert standings(te.monitor(loose, out.with_name("other"), 5)) == expected


def test_a_manifest_gives_machines_and_times(tmp_path, out):
    logger = Logger(tmp_path / "all", name="{number}")
    files = [*logger.add(1, 4), *logger.add(11)]
    names = ["Pump/1", "pump/1"] * 3 + ["../fan"] * 6
    rows = [f"{files[at]};{names[at]};{20 - at % 6}.01.2024;8:30" for at in range(12)]
    (tmp_path / "list.csv").write_text("\n".join(["File;Machine;Date;Time", *rows]))
    fleet = te.monitor(tmp_path / "list.csv", out, 5)
    assert standings(fleet) == [("Pump/1", "alarm", "bbbbba"), ("../fan", "ok", "bbbbbo")]
    assert fleet.to_pandas()["time"][5] == "2024-01-20T08:30:00"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["all", "list.csv", "out"]


def test_sub_folders_belong_to_their_machine_unless_they_interleave(tmp_path, pump, fan, out):
    daily = Logger(tmp_path / "mill", name="{time:%Y/%m/%d/%H-%M}")
    daily.add(20), daily.add(1, 4)
    [machine] = te.monitor(daily.folder, out, 5).machines
    assert (machine.state, str(machine.latest.time)) == ("alarm", "2024-03-02 02:00:00")
    pump.add(3), fan.add(3)
    with pytest.raises(ValueError, match=r"fan and .*pump interleave in time.*plant.\*"):
        te.monitor(pump.folder.parent, out, 5)
    assert len(te.monitor(daily.folder, out).machines) == 1


def test_without_times_the_order_is_natural_and_said_to_be(tmp_path, out):
    logger = Logger(tmp_path / "pump", name="run{number}")
    logger.add(10), logger.add(1, 4)
    [machine] = te.monitor(logger.folder, out, 5).machines
    assert (states(machine), machine.latest.time) == ("bbbbboooooa", None)
    assert machine.notes[0].kind == MachineNote.NO_TIMES
    logger.add(6, decibels=6)
    assert states(te.monitor(logger.folder, out, renew="pump").machines[0]) == "bbbbboooooabbbbbo"


@pytest.mark.parametrize("is_template", [False, True])
def test_a_files_own_start_goes_before_its_name_unless_all_share_it(pump, out, is_template):
    pump.folder.mkdir(parents=True)
    for day in range(1, 7):
        start = f"2023-05-{10 if is_template else 10 - day:02}T12:00"
        samples = pump.signal(4 * (day == 1))
        np.savez(pump.folder / f"2024-01-0{day}.npz", x=samples, fs=12_000, start_time=start)
    last = te.monitor(pump.folder, out, 5).readings[-1]
    expected = ("2024-01-06", "ok") if is_template else ("2023-05-09 12:00", "alarm")
    assert (last.moment, last.state) == expected


def test_a_date_that_reads_two_ways_needs_an_order_once(tmp_path, out):
    logger = Logger(tmp_path / "pump", name="{time:%d-%m-%Y %H.%M}")
    logger.add(6)
    with pytest.raises(ValueError, match=r"01 March 2024.*03 January 2024.*dates"):
        te.monitor(logger.folder, out, 5)
    assert te.monitor(logger.folder, out, 5, dates="dmy").readings[0].time.month == 3
    assert te.monitor(logger.folder, out).readings[0].time.month == 3


def test_a_renewals_date_is_read_in_the_order_given_before(tmp_path, out):
    logger = Logger(tmp_path / "pump", name="{time:%d-%m-%Y %H.%M}")
    logger.add(12)
    te.monitor(logger.folder, out, 5, dates="dmy")
    fleet = te.monitor(logger.folder, out, renew="pump", since="01/03/2024 12:00")
    assert states(fleet.machines[0])[5:11] == "obbbbb"


@pytest.mark.parametrize("logbook_format", [1, 2])
def test_a_rerun_reads_new_files_as_before(tmp_path, fan, out, logbook_format):
    def add(numbers):
        for number in numbers:
            np.save(fan.folder / f"{number}.npy", fan.signal().T)

    fan.folder.mkdir(parents=True)
    options = {"rate": 8_000, "resample": 6_000, "channels": [1], "window": 1024}
    add(range(6))
    te.monitor(fan.folder, out, 5, **options)
    if logbook_format == 1:
        [path] = out.glob("*/machine.json")
        config = read_checked_json(path)
        [period] = config["periods"]
        names = [entry["name"] for entry in config["entries"]]
        period |= {"after": None, "members": dict(zip(names, period["members"], strict=False))}
        old = {name: config[name] for name in ("name", "periods", "request", "options", "dates")}
        write_checked_json(path, old | {"format_version": 1, "outside": []})
        path.with_suffix(".spare").unlink()
    for number in (6, 7):
        add([number])
        fleet = te.monitor(fan.folder, out)
    assert (fleet.failures, len(fleet.readings)) == ({}, 8)
    assert fleet.readings == te.monitor(fan.folder, tmp_path / "at once", 5, **options).readings


def save_without_rate(logger, count):
    logger.folder.mkdir(parents=True)
    paths = [logger.folder / f"{number}.npy" for number in range(count)]
    for path in paths:
        np.save(path, logger.signal().T)
    return paths


def test_a_rate_that_no_file_of_a_machine_took_is_not_remembered(tmp_path, fan, out):
    manifest = tmp_path / "list.csv"
    rows = [f"{path},fan,8000" for path in save_without_rate(fan, 6)]
    manifest.write_text("\n".join(["path,machine,rate", *rows]))
    te.monitor(manifest, out, 5, rate=12_000)
    fleet = te.monitor(fan.folder, out)
    assert (fleet.failures, fleet.machines[0].rate) == ({}, 8_000)


@pytest.mark.parametrize("mistake", [{"channels": ["XX"]}, {"resample": 4_000}])
def test_options_that_fail_every_file_are_not_remembered(fan, out, mistake):
    save_without_rate(fan, 6)
    assert len(te.monitor(fan.folder, out, 5, **mistake).failures) == 6
    assert standings(te.monitor(fan.folder, out)) == [("fan", "ok", "bbbbbo")]


def test_a_mistyped_rate_is_not_remembered(fan, out):
    save_without_rate(fan, 6)
    te.monitor(fan.folder, out, 5, rate=8_000)
    assert len(te.monitor(fan.folder, out, rate=800).failures) == 6
    assert standings(te.monitor(fan.folder, out)) == [("fan", "ok", "bbbbbo")]


def test_a_rerun_reads_only_new_files_and_history_outlives_old_ones(pump, out, monkeypatch):
    old = [*pump.add(6), *pump.add(1, 4)]
    before = te.monitor(pump.folder, out, 5).readings
    for path in old:
        path.unlink()
    assert te.monitor(pump.folder, out).readings == before
    summaries = []
    monkeypatch.setattr(
        updating, "extract", lambda *a, **k: summaries.append(te.extract(*a, **k)) or summaries[-1]
    )
    for _ in range(2):
        [new] = pump.add(1, 4)
        after = te.monitor(pump.folder, out, 5)
        assert [record.name for record in summaries[-1].extracted] == [str(new)]
    assert (after.readings[:7], states(after.machines[0])) == (before, "bbbbboaaa")


def test_the_baseline_stays_fixed_when_files_come_late_change_or_move(pump, out):
    [late] = pump.add(1, 4)
    held = late.rename(out.with_name("held"))
    files = pump.add(6)
    trend = te.monitor(pump.folder, out, 5).machines[0].trend
    held.rename(late)
    shutil.copy(late, files[1])
    files[0].rename(files[0].with_stem(f"{files[0].stem} ok"))
    [machine] = te.monitor(pump.folder, out, 5).machines
    assert (states(machine), machine.readings[5].trend) == ("bbbbboa", trend)


def test_a_renewal_starts_one_baseline_again_and_keeps_the_history(pump, fan, out):
    both = [pump.folder, fan.folder]
    pump.add(5), pump.add(1, 4), fan.add(13)
    te.monitor(both, out, 5)
    pump.add(2, decibels=6)
    fleet = te.monitor(both, out, 6, renew="Pump")
    assert sorted(standings(fleet))[1][2] == "bbbbbabb"
    doubts = {
        note.kind: names for note, names in fleet.notes().items() if note.kind in BASELINE_DOUBTS
    }
    assert doubts == {MachineNote.BASELINE_RENEWED: "pump"}
    pump.add(5, decibels=6)
    expected = [("fan", "ok", "bbbbboooooooo"), ("pump", "ok", "bbbbbabbbbbbo")]
    assert sorted(standings(te.monitor(both, out, 5))) == expected
    with pytest.raises(ValueError, match=r"pmup.*pump, fan"):
        te.monitor(both, out, renew="pmup")


def test_a_renewal_may_start_at_an_earlier_time(pump, out):
    pump.add(6), pump.add(6, decibels=6)
    assert te.monitor(pump.folder, out, 5).machines[0].state == "alarm"
    for _ in range(2):
        fleet = te.monitor(pump.folder, out, 5, renew="pump", since="2024-03-01 12:00")
        assert standings(fleet) == [("pump", "ok", "bbbbbobbbbbo")]


def test_a_baseline_from_other_input_outlives_it(tmp_path, pump, fan, out):
    healthy = Logger(tmp_path / "anywhere", name="{number}")
    healthy.add(5), pump.add(1, 4), pump.add(1)
    expected = [("pump", "ok", "bbbbbao")]
    assert standings(te.monitor(pump.folder, out, healthy.folder)) == expected
    healthy.add(2, 4)
    assert standings(te.monitor(pump.folder, out, healthy.folder)) == expected
    shutil.rmtree(healthy.folder)
    assert standings(te.monitor(pump.folder, out, healthy.folder)) == expected
    assert standings(te.monitor(pump.folder, out)) == expected


def test_each_machine_takes_its_own_share_of_a_baseline(tmp_path, pump, fan, out):
    Logger(tmp_path / "good" / "pump", name="{number}").add(5, decibels=6)
    Logger(tmp_path / "good" / "fan", 8_000, 2, name="{number}").add(5)
    pump.add(1, decibels=6), fan.add(1, decibels=6)
    fleet = te.monitor([pump.folder, fan.folder], out, tmp_path / "good")
    assert standings(fleet) == [("fan", "alarm", "bbbbba"), ("pump", "ok", "bbbbbo")]


def test_a_new_machine_may_borrow_another_ones_recordings(tmp_path, pump, out):
    pump.add(6)
    te.monitor(pump.folder, out, 5)
    spare = Logger(tmp_path / "spare", name="{number}")
    spare.add(1, 4)
    assert standings(te.monitor(spare.folder, out, pump.folder))[0] == ("spare", "alarm", "bbbbbba")


def test_a_machine_whose_recordings_ceased_is_pointed_out(pump, fan, out):
    pump.add(6), fan.add(8)
    assert {
        machine.state for machine in te.monitor([pump.folder, fan.folder], out, 5).machines
    } == {"ok"}
    fan.add(4)
    first, second = te.monitor(fan.folder, out).machines
    assert (first.name, first.state, second.state) == ("pump", "ceased", "ok")
    assert first.has_ceased
    assert "6 hours" in first.summary


def test_one_machines_mixed_rates_do_not_stop_the_others(pump, fan, out):
    fan.add(5), fan.add(1, 4), pump.add(3)
    pump.rate = 8_000
    pump.add(3)
    fleet = te.monitor([pump.folder, fan.folder], out, 5)
    assert standings(fleet) == [("fan", "alarm", "bbbbba"), ("pump", "error", "eeeeee")]
    assert re.search("resample.8000", fleet.machines[1].summary)
    assert states(te.monitor(pump.folder, out, 5, resample=8_000).machines[1])[:5] == "bbbbb"


def test_a_raised_machine_gets_a_bearing_verdict(tmp_path, pump, fan, out):
    fan.add(6)
    files = [*pump.add(5), *pump.add(1, 3)]
    both, geometry = [pump.folder, fan.folder], (9, 7.94, 39.04)
    [note] = te.monitor(both, out, 5, geometry=geometry).machines[0].notes
    assert note.kind == MachineNote.NO_BEARING_ANALYSIS
    assert "rpm" in note.facts["cause"]
    assert files[-1].name not in note
    first, second = te.monitor(both, out, rpm=1760).machines
    assert (first.bearing.verdict, first.latest.bearing, second.bearing) == ("outer", "outer", None)
    assert second.latest.bearing == "none"
    rows = [f'{path},1760,"9,7.94,39.04"' for path in files]
    (tmp_path / "list.csv").write_text("\n".join(["path,rpm,geometry", *rows]))
    first = te.monitor(tmp_path / "list.csv", tmp_path / "listed", 5).machines[0]
    assert first.bearing.verdict == "outer"
    assert first.bearing.summary in first.summary
    files[-1].unlink()
    first = te.monitor(both, out).machines[0]
    assert (first.state, first.latest.bearing, first.bearing) == ("alarm", "outer", None)
    assert "analysis: outer" in first.summary


def test_an_output_folder_may_hold_what_a_stopped_run_and_the_system_left(pump, out):
    pump.add(6)
    (out / "pump-0123abcd").mkdir(parents=True)
    (out / ".DS_Store").touch()
    assert standings(te.monitor(pump.folder, out, 5)) == [("pump", "ok", "bbbbbo")]
    [store] = out.glob("*/store")
    with pytest.raises(ValueError, match="in a store"):
        te.monitor(pump.folder, store / "more")
    assert not (store / "more").exists()


def test_refusals_leave_things_as_they_were(tmp_path, pump, out):
    pump.add(6)
    twin = Logger(tmp_path / "pump")
    twin.add(1)
    for inputs, options, message in [
        ([pump.folder, twin.folder], {}, "both.*'pump'"),
        (pump.folder, {"baseline": 0}, "baseline.*0"),
        (pump.folder, {"since": "2024-01-01"}, "since.*renew"),
        (pump.folder, {"renew": "fan"}, "fan.*pump"),
        (pump.folder, {"window": 100}, "128"),
    ]:
        with pytest.raises(ValueError, match=message):
            te.monitor(inputs, out, **options)
        assert not out.exists()
    with pytest.raises(ValueError, match="not from monitor"):
        te.monitor(pump.folder, twin.folder)
    before = te.monitor(pump.folder, out, 5).readings
    with pytest.raises(ValueError, match="settings"):
        te.monitor(pump.folder, out, window=1024)
    with locked(out), pytest.raises(OSError, match="another process"):
        te.monitor(pump.folder, out)
    assert te.monitor(pump.folder, out).readings == before
