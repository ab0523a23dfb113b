"""What commit 03d8e71 wrote opens whole, resumes, trains and diagnoses. Its own code writes it."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import torchentropy as te
from tests.archive.archives import WINDOW, make_archive, noise, save
from torchentropy.cli import main

RELEASE = "03d8e71"
# The kernels of two releases may add in another order.
LAST_BITS = 1e-6
REAL = {
    "cwru": ["cwru:cwru"],
    "phm": ["phm2009:phm2009", "--hop", "50000"],
    "femto": ["femto/Bearing2_7"],
    "ims": ["ims-test2", "--hop", "3000"],
}
SCRIPT = """
import json, shlex, sys
import torchentropy as te
from torchentropy.cli import main

assert te.__file__.startswith(sys.argv[1])
for command in sys.argv[2:]:
    assert main(shlex.split(command)) in (0, 1)
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory, pytestconfig):
    """Runs commands of the released code in a folder, and returns what they print."""
    code = tmp_path_factory.mktemp("release")
    command = ["git", "archive", RELEASE, "torchentropy"]
    packed = shutil.which("git") and subprocess.run(
        command, cwd=pytestconfig.rootpath, capture_output=True
    )
    if not packed or packed.returncode:
        pytest.skip(f"this is no git checkout with commit {RELEASE}")
    subprocess.run(["tar", "-x", "-C", code], input=packed.stdout, check=True)

    def run(folder, *commands):
        command = [sys.executable, "-c", SCRIPT, str(code), *commands]
        return subprocess.check_output(
            command, cwd=folder, env=os.environ | {"PYTHONPATH": str(code)}, text=True
        )

    return run


def write_with_temperature(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = np.c_[noise(seed, 4 * WINDOW), 20 + np.arange(4 * WINDOW) // 100 % 3 / 10]
    np.savetxt(path, columns, "%.4f", ",", header="acc,temp_C", comments="")
    return path


@pytest.fixture(scope="module")
def old(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    archive = make_archive(folder / "archive", files=8)
    save(archive / "good" / "wide.npy", noise(20, 3 * WINDOW).astype(float) + 1e6)
    (archive / "worn" / "bad.npy").write_bytes(b"junk")
    rows = [f"{path},{path.parent.name},{len(path.stem)},500" for path in archive.glob("*/*")]
    (folder / "list.csv").write_text("\n".join(["path,label,load,rate", *rows]))
    for index, rate in enumerate([8000, 8000, 16_000, 16_000]):
        save(folder / "rates" / str(rate) / f"{index}.wav", noise(index, 8 * WINDOW), rate)
    for index in range(4):
        write_with_temperature(folder / "side" / "ab"[index % 2] / f"{index}.csv", index)
    release(
        folder,
        "extract side --out side-store --window 256",
        "train side-store --out side-model",
        "extract list.csv --out store --window 256",
        "train store --out model",
        "extract rates --out resampled --window 256 --resample 8000",
    )
    return folder


def test_a_released_store_opens_whole_resumes_and_trains(old, tmp_path):
    store = shutil.copytree(old / "store", tmp_path / "store")
    frame, table = pd.read_parquet(store), te.read_store(store)
    fresh = te.compute_features(old / "list.csv", window=WINDOW)
    assert_frame_equal(table.to_pandas(), fresh.to_pandas(), rtol=0, atol=LAST_BITS)
    assert (table.recordings, [*table.failures]) == (fresh.recordings, [*fresh.failures])
    assert te.train(store).windows == te.Model.load(old / "model").windows

    # The folder states neither the conditions nor the rate.
    summary = te.extract(old / "archive", store, window=WINDOW)
    assert (len(summary.extracted), len(summary.unchanged), len(summary.failures)) == (0, 9, 1)
    assert te.read_store(store).recordings == fresh.recordings
    assert_frame_equal(pd.read_parquet(store), frame)
    te.extract(save(tmp_path / "new.npy", noise(30, WINDOW)), store, window=WINDOW)
    assert len(te.read_store(store).rows) == len(frame) + 1

    part = store / "part-00000001.parquet"
    part.write_bytes(part.read_bytes().replace(b".npy", b".npz", 1))
    with pytest.raises(ValueError, match="damaged"):
        te.read_store(store)


def test_a_released_model_diagnoses_files_and_stores_alike(old):
    from_files = te.diagnose(old / "model", old / "list.csv")
    from_store = te.diagnose(old / "model", old / "store")
    assert {one.source: one.votes for one in from_store} == {
        one.source: one.votes for one in from_files
    }
    assert sum(bool(one.votes) for one in from_files) == 9


def test_a_released_store_and_model_still_find_a_side_channel(old, tmp_path):
    new = write_with_temperature(tmp_path / "new.csv", 9)
    assert te.read(new).channels == ("acc",)
    store = shutil.copytree(old / "side-store", tmp_path / "store")
    [record] = te.extract(new, store, window=WINDOW).extracted
    assert record.channels == ("acc", "temp_C")
    assert "needs the channels" not in str(te.diagnose(old / "side-model", new)[0])


def test_a_released_store_keeps_its_filter(old, tmp_path):
    store = shutil.copytree(old / "resampled", tmp_path / "store")
    before = te.read_store(store).values
    for path in (old / "rates").glob("*/*"):
        path.chmod(0o600)
    assert len(te.extract(old / "rates", store, window=WINDOW, resample=8000).extracted) == 4
    np.testing.assert_allclose(te.read_store(store).values, before, rtol=0, atol=LAST_BITS)
    assert any("no common pass band" in note for note in te.train(store).notes)


def test_real_recordings_give_the_values_that_they_gave(release, real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(real_data)
    release(
        real_data,
        *(f"extract {' '.join(given)} --out {tmp_path / name}" for name, given in REAL.items()),
    )
    for name, given in REAL.items():
        assert main(["extract", *given, "--band", "0", "--out", str(tmp_path / "new" / name)]) == 0
        then, now = te.read_store(tmp_path / name), te.read_store(tmp_path / "new" / name)
        # That commit let float32 put a cosine on the wrong side of a bin's edge.
        assert_frame_equal(now.to_pandas(), then.to_pandas(), rtol=0, atol=1e-3)
        exact = te.compute_features(given[0], now.settings, backend="torch")
        np.testing.assert_allclose(now.values, exact.values, rtol=0, atol=LAST_BITS)
        digests = ([one.digests for one in table.recordings.values()] for table in (then, now))
        assert next(digests) == next(digests)
