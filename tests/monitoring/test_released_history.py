"""A history that commit 7b07e62 wrote, with an alarm and a renewal, opens whole and goes on."""

from pathlib import Path

import pytest

import torchentropy as te
from tests.monitoring.plant import states
from tests.released.fixtures import HEALTHY, REPAIRED, WORN, expected, unpack, write_pump
from torchentropy.monitoring.notes import MachineNote

KEPT = HEALTHY + WORN + REPAIRED
FIGURES = ("trend", "watch_line", "alarm_line", "entropy_trend", "entropy_line", "band", "rise")


def assert_as_released(machine, count):
    released = expected("7b07e62")["readings"][:count]
    for reading, then in zip(machine.readings, released, strict=True):
        now = reading.to_dict()
        for name in ("machine", "time", "state", "channel"):
            assert now[name] == then[name]
        for name in ("source", "since"):
            assert Path(now[name] or "").name == Path(then[name] or "").name
        for name in FIGURES:
            assert now[name] == pytest.approx(then[name], abs=1e-4)


def test_a_released_history_is_whole_without_its_recordings(tmp_path):
    history = unpack("7b07e62", tmp_path) / "history"
    (tmp_path / "pump").mkdir()
    [pump] = te.monitor(tmp_path / "pump", history).machines
    assert states(pump) == "b" * HEALTHY + "a" * WORN + "b" * REPAIRED
    assert_as_released(pump, KEPT)
    assert MachineNote.NO_INDICATOR_BASELINE in [note.kind for note in pump.notes]


def test_a_released_history_judges_new_recordings_against_its_renewed_baseline(tmp_path):
    history = unpack("7b07e62", tmp_path) / "history"
    folder = write_pump(tmp_path, None)
    for path in sorted(folder.iterdir())[:KEPT]:
        path.unlink()
    [pump] = te.monitor(folder, history).machines
    assert (pump.state, pump.first_alarm) == ("alarm", pump.readings[KEPT])
    assert_as_released(pump, None)


def test_a_released_history_follows_its_recordings_to_another_folder(tmp_path):
    history = unpack("7b07e62", tmp_path) / "history"
    [pump] = te.monitor(write_pump(tmp_path, None), history).machines
    assert_as_released(pump, None)
    assert all(None not in (reading.velocity, reading.peak) for reading in pump.readings)
