"""Stores that released commits wrote open whole, resume, train and diagnose."""

import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import torchentropy as te
from tests.archive.archives import WINDOW, noise, save
from tests.released.fixtures import at_origin, unpack, write_archives, write_with_temperature
from tests.released.regenerate import Release
from torchentropy.cli import main
from torchentropy.common.checked_json import DamageError
from torchentropy.diagnosis.inputs import InputNote

# The kernels of two releases may add in another order.
LAST_BITS = 1e-6
REAL = {
    "cwru": ["cwru:cwru"],
    "phm": ["phm2009:phm2009", "--hop", "50000"],
    "femto": ["femto/Bearing2_7"],
    "ims": ["ims-test2", "--hop", "3000"],
}


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """Runs commands of commit 03d8e71, for what no committed file can show."""
    try:
        return Release("03d8e71", tmp_path_factory.mktemp("release")).run
    except (FileNotFoundError, subprocess.CalledProcessError):
        pytest.skip("this is no git checkout with commit 03d8e71")


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = unpack("03d8e71", tmp_path_factory.mktemp("old"))
    write_archives(folder)
    return folder


def assert_same_rows(table, fresh, folder):
    """A released store has the rows and the records that its recordings in `folder` give today."""
    rows = fresh.to_pandas()
    rows["source"] = rows["source"].map(lambda name: at_origin(name, folder))
    rows["source"] = rows["source"].astype(table.to_pandas()["source"].dtype)
    assert_frame_equal(table.to_pandas(), rows, rtol=0, atol=LAST_BITS)
    assert [*table.failures] == [at_origin(name, folder) for name in fresh.failures]
    for then, now in zip(table.recordings.values(), fresh.recordings.values(), strict=True):
        assert replace(then, name=now.name, path=now.path, fingerprint=now.fingerprint) == now


@pytest.mark.parametrize("commit", ["03d8e71", "7b07e62"])
def test_a_released_store_opens_whole_resumes_and_trains(old, tmp_path, commit):
    store = unpack(commit, tmp_path / "released") / "store"
    frame, table = pd.read_parquet(store), te.read_store(store)
    fresh = te.compute_features(old / "list.csv", window=WINDOW)
    assert (len(frame), len(table.recordings), len(table.failures)) == (42, 9, 1)
    assert_same_rows(table, fresh, old)
    assert te.train(store).windows == te.Model.load(old / "model").windows

    # The recordings have moved, and each takes the place of its old rows.
    te.extract(old / "list.csv", store, window=WINDOW)
    assert te.read_store(store).recordings == fresh.recordings
    np.testing.assert_allclose(te.read_store(store).values, table.values, rtol=0, atol=LAST_BITS)
    te.extract(save(tmp_path / "new.npy", noise(30, WINDOW)), store, window=WINDOW)
    assert len(te.read_store(store).rows) == len(frame) + 1

    part = store / "part-00000001.parquet"
    part.write_bytes(part.read_bytes().replace(b".npy", b".npz", 1))
    with pytest.raises(DamageError, match=part.name):
        te.read_store(store)


def test_a_released_store_of_chosen_channels_opens_resumes_and_trains(old, tmp_path):
    store = unpack("7b07e62", tmp_path / "released") / "channel-store"
    options = {"window": WINDOW, "channels": ["FE"]}
    fresh = te.compute_features(old / "pair", **options)
    assert_same_rows(te.read_store(store), fresh, old)
    assert te.train(store).channels == ["FE"]
    te.extract(old / "pair", store, **options)
    assert te.read_store(store).recordings == fresh.recordings


@pytest.mark.slow
def test_files_that_the_release_read_in_place_are_not_read_again(release, old, tmp_path):
    # This rests on the files' change times, which no copy keeps.
    store = tmp_path / "store"
    release(old, f"extract list.csv --out {store} --window 256")
    frame, fresh = pd.read_parquet(store), te.compute_features(old / "list.csv", window=WINDOW)
    # The folder states neither the conditions nor the rate.
    summary = te.extract(old / "archive", store, window=WINDOW)
    assert (len(summary.extracted), len(summary.unchanged), len(summary.failures)) == (0, 9, 1)
    assert te.read_store(store).recordings == fresh.recordings
    assert_frame_equal(pd.read_parquet(store).drop(columns="flag"), frame)


def test_a_released_model_diagnoses_files_and_stores_alike(old):
    from_files = te.diagnose(old / "model", old / "list.csv")
    from_store = te.diagnose(old / "model", old / "store")
    assert {verdict.source: verdict.votes for verdict in from_store} == {
        at_origin(verdict.source, old): verdict.votes for verdict in from_files
    }
    assert sum(bool(verdict.votes) for verdict in from_files) == 9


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
    assert len(te.extract(old / "rates", store, window=WINDOW, resample=8000).extracted) == 4
    np.testing.assert_allclose(te.read_store(store).values, before, rtol=0, atol=LAST_BITS)
    assert InputNote.NO_COMMON_BAND in [note.kind for note in te.train(store).notes]


@pytest.mark.slow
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
        digests = (
            [record.digests for record in table.recordings.values()] for table in (then, now)
        )
        assert next(digests) == next(digests)


@pytest.mark.parametrize("is_quantised", [False, True])
def test_increment_entropy_is_never_mixed_with_that_of_an_older_release(
    tmp_path, monkeypatch, is_quantised
):
    def add(seed):
        samples = noise(seed, 4 * WINDOW)
        if is_quantised:
            samples = np.round(samples * 3) * np.float32(0.1)
        save(tmp_path / "data" / f"{seed}.npy", samples)
        extractor = te.Extractor([(te.Whole(), te.Increment())], backend="torch")
        te.extract(tmp_path / "data", tmp_path / "store", extractor, window=WINDOW)

    with monkeypatch.context() as older:
        older.setattr(te.Increment, "margin", 0.0)
        add(0)
    if is_quantised:
        with pytest.raises(ValueError, match=r"older release.*0\.npy now gives other values"):
            add(1)
    else:
        add(1)
    assert len(te.read_store(tmp_path / "store").rows) == (4 if is_quantised else 8)
