import tracemalloc
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

import torchentropy as te
from tests.diagnosis.rig import labelled_folders, samples, save
from torchentropy.archive import in_memory, store
from torchentropy.common import memory
from torchentropy.common.checked_json import DamageError
from torchentropy.common.lazy_rows import CHUNK_ROWS, LazyRows
from torchentropy.diagnosis.heads import classifier
from torchentropy.diagnosis.stretches import contrasts

pytestmark = pytest.mark.slow


@contextmanager
def traced():
    """Its `peak` is the most bytes that arrays and objects took at once."""
    result = SimpleNamespace()
    tracemalloc.start()
    try:
        yield result
        result.peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return labelled_folders(tmp_path_factory.mktemp("data"))


@pytest.mark.parametrize("count", [1, 2, 37, CHUNK_ROWS, CHUNK_ROWS + 1, 5 * CHUNK_ROWS - 3])
def test_contrasts_are_those_of_the_whole_recording(count):
    values = np.random.default_rng(count).normal(size=(count, 3))
    starts = {}
    for contrast in contrasts(LazyRows.of(values)):
        starts.setdefault(contrast.length, []).extend(contrast.starts)
        stretches = [np.arange(start, start + contrast.length) for start in contrast.starts]
        means = np.array([values[rows].mean(axis=0) for rows in stretches])
        rests = np.array([np.delete(values, rows, axis=0).mean(axis=0) for rows in stretches])
        np.testing.assert_allclose(contrast.means, means, atol=1e-12)
        np.testing.assert_allclose(contrast.changes, means - rests, atol=1e-12)
    lengths = [2**power for power in range(12) if 2 * 2**power <= count]
    assert starts == {n: [*range(0, count - n, max(1, n // 2)), count - n] for n in lengths}


def test_a_long_recording_is_judged_in_less_memory_than_its_features(folder, tmp_path):
    model, hop = te.train(folder), 32
    x = samples("normal", 900, 400)
    x[200 * 2048 : 210 * 2048] = samples("inner", 901, 10)
    table = te.compute_features(save(tmp_path / "long.wav", x), "resonance", hop=hop)
    with traced() as used:
        (verdict,) = te.diagnose(model, table)
    assert used.peak < table.values.nbytes
    assert verdict.label == "inner"
    assert any(abs(part.samples[0] - 200 * 2048) <= 2048 for part in verdict.stretches)


@pytest.mark.parametrize(
    ("learn", "options"),
    [
        (te.train, {}),
        (te.train, {"head": "extension"}),
        (te.evaluate, {"baseline": False}),
        (te.compare, {"presets": ["resonance", "mhde"]}),
    ],
)
@pytest.mark.parametrize(("hop", "most_fitted"), [(64, 5000), (16, 200)])
def test_learning_stays_within_its_estimate(folder, monkeypatch, learn, options, hop, most_fitted):
    learn(folder, **options)  # Imports and kernels are in the fixed part of the estimate.
    estimates = []
    for module in ("heads.classifier", "calibration", "screening"):
        monkeypatch.setattr(f"torchentropy.diagnosis.{module}.MAX_CLASS_WINDOWS", most_fitted)
    monkeypatch.setattr(in_memory, "_FIXED_BYTES", 0)
    monkeypatch.setattr(in_memory, "free_memory", lambda: 0)
    monkeypatch.setattr(in_memory, "require_memory", lambda size, *_: estimates.append(size))
    with traced() as used:
        learn(folder, hop=hop, **options)
    assert estimates[0] / 3 < used.peak < estimates[0]


def test_a_store_is_estimated_by_its_windows_and_not_by_its_files(folder, tmp_path, monkeypatch):
    te.extract(folder, tmp_path / "store", "resonance")
    windows, width = te.read_store(tmp_path / "store").values.shape
    needed = in_memory.tables_bytes(windows, [width]) + classifier.fitting_bytes(3, windows, width)
    monkeypatch.setattr(memory, "free_memory", lambda: needed)
    assert sum(te.train(tmp_path / "store").windows.values()) == windows
    monkeypatch.setattr(memory, "free_memory", lambda: needed - 1)
    with pytest.raises(ValueError, match="would need about"):
        te.train(tmp_path / "store")


def test_a_store_is_verified_once_to_be_sized_and_loaded(folder, tmp_path, monkeypatch):
    te.extract(folder, tmp_path, "resonance")
    monkeypatch.setattr(store, "open_part", opening := Mock(wraps=store.open_part))
    te.train(tmp_path)
    files = sorted(tmp_path.glob("part-*.parquet"))
    assert [call.args[0] for call in opening.call_args_list] == files

    files[-1].write_bytes(files[-1].read_bytes()[:-20])
    with pytest.raises(DamageError, match=f"{files[-1].name}.*mend"):
        te.train(tmp_path)
