"""A store, model or history that has a column keeps reading it, though it is now left out."""

import shutil

import numpy as np
import pytest

import torchentropy as te
from tests.data.files import noise
from torchentropy.data.columns import channels

WINDOW = 256
STEPS = np.arange(4 * WINDOW)

pytestmark = pytest.mark.slow


@pytest.fixture(params=["Tacho,acc", ""])
def rig(request, tmp_path, monkeypatch):
    """Paths of recordings with a tachometer, and their channels. No rule leaves it out yet."""
    paths = [tmp_path / "rig" / "ab"[run % 2] / f"{run}.csv" for run in range(9)]
    for run, (path, (hum, signal)) in enumerate(zip(paths, noise(9, 2, len(STEPS)), strict=True)):
        path.parent.mkdir(parents=True, exist_ok=True)
        columns = np.c_[5.0 * ((STEPS + run) % 50 < 10) + hum / 100, signal]
        np.savetxt(path, columns, "%.4f", ",", header=request.param, comments="")
    monkeypatch.setattr(channels, "find_side_channels", lambda *_: {})
    return paths, te.read(paths[0]).channels


def test_a_store_and_its_model(rig, tmp_path, monkeypatch):
    (*_, new), both = rig
    new = new.rename(tmp_path / new.name)
    store, options = tmp_path / "store", {"window": WINDOW, "rate": 1000, "readers": 0}
    te.extract(tmp_path / "rig", store, **options)
    model = te.train(store)
    [before] = te.diagnose(model, new, rate=1000)
    monkeypatch.undo()
    assert te.read(new).channels == both[1:]
    [after] = te.diagnose(model, new, rate=1000)
    assert not after.error
    assert after.votes == before.votes
    [record] = te.extract(new, store, **options).extracted
    assert record.channels == both


def test_a_history(rig, tmp_path, monkeypatch):
    paths, _ = rig
    (pump := tmp_path / "pump").mkdir()

    def monitor(history, days):
        for day in days:
            shutil.copy(paths[day], pump / f"2025-03-1{day}.csv")
        options = {"rate": 1000, "window": WINDOW, "readers": 0}
        [machine] = te.monitor(pump, tmp_path / history, 5, **options).machines
        return [reading.to_dict() for reading in machine.readings]

    monitor("history", range(8))
    shutil.copytree(tmp_path / "history", tmp_path / "twin")
    before = monitor("twin", [8])
    monkeypatch.undo()
    assert len(before) == 9
    assert monitor("history", []) == before
