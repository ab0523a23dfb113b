"""Whatever stops a run, the store opens, holds only right rows, and resumes."""

import errno
import io
import multiprocessing
import os
import shutil
import signal
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from tests.archive.archives import (
    WINDOW,
    contents,
    fresh_frame,
    in_order,
    make_archive,
    noise,
    run,
    save,
)
from torchentropy.archive import extraction, is_store, read_store, writer
from torchentropy.cli import main
from torchentropy.data.pipeline import batches, reader_pool

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


def assert_whole_recordings(store, *versions):
    """Each recording in the store has exactly its rows of one of the expected frames."""
    frame = pd.read_parquet(store)
    if is_store(store):
        assert len(read_store(store).rows) == len(frame)
    if len(frame.columns):
        assert frame.columns.tolist() == versions[0].columns.tolist()
        for name, rows in frame.groupby("source"):
            wanted = [version[version["source"] == name] for version in versions]
            assert any(
                rows.reset_index(drop=True).equals(version.reset_index(drop=True))
                for version in wanted
            )
    return frame


@pytest.fixture(scope="module")
def processes():
    """Forks of a process that has imported the package, so that they start at once."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pytest", "tests.archive.archives"])
    return context


@pytest.mark.slow
def test_a_crash_between_any_two_file_operations(tmp_path, monkeypatch):
    archive, store = make_archive(tmp_path / "archive"), tmp_path / "store"
    monkeypatch.setattr(writer, "PART_RECORDINGS", 2)
    crashes = []

    def after_a_snapshot(operation):
        def call(*args, **keywords):
            crashes.append(shutil.copytree(store, tmp_path / f"crash{len(crashes)}"))
            return operation(*args, **keywords)

        return call

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", after_a_snapshot(Path.replace))
        patch.setattr(Path, "unlink", after_a_snapshot(Path.unlink))
        run(archive, store)
        old, first_run = pd.read_parquet(store), len(crashes)
        for name in ("good/0.npy", "good/1.npy", "good/2.npy"):
            save(archive / name, noise(len(crashes) + int(name[5]), 3 * WINDOW))
        (archive / "worn/5.npy").rename(archive / "good/5.npy")
        run(archive, store)

    new = fresh_frame(archive, tmp_path / "fresh")
    assert len(crashes) > 20
    for number, crash in enumerate(crashes):
        frame = assert_whole_recordings(crash, old, new)
        assert not frame.iloc[:, 4:].duplicated().any()
        assert number < first_run or frame["source"].nunique() == 6
        run(archive, crash)
        assert_frame_equal(in_order(pd.read_parquet(crash)), in_order(new))
        assert not list(crash.glob("_unfinished*"))
        assert len(list(crash.glob("_marks-*"))) == len(list(crash.glob("part-*"))) - 1


def extract_in_small_steps(archive, store, started):
    run(next(archive.glob("*/*")), store.with_name(f"warm-up{os.getpid()}"))
    writer.PART_RECORDINGS, reader_pool.JOB_FILES = 3, 2
    started.set()
    run(archive, store, readers=0)


@pytest.mark.slow
@posix_only
def test_killed_at_random_points_and_resumed(tmp_path, processes):
    archive, store = make_archive(tmp_path / "archive", files=600), tmp_path / "store"
    expected = fresh_frame(archive, tmp_path / "fresh")
    rng = np.random.default_rng(0)
    sizes = [0]
    for _ in range(6):
        started = processes.Event()
        process = processes.Process(target=extract_in_small_steps, args=(archive, store, started))
        process.start()
        assert started.wait(120)
        parts = len(list(store.glob("part*"))) + rng.integers(2, 12)
        while process.is_alive() and len(list(store.glob("part*"))) < parts:
            time.sleep(0.001)
        time.sleep(rng.uniform(0, 0.01))
        process.kill()
        process.join()
        sizes.append(len(assert_whole_recordings(store, expected)))
    assert sizes == sorted(sizes)
    assert 0 < sizes[1] < len(expected)
    run(archive, store)
    assert_frame_equal(pd.read_parquet(store), expected)


def hold(store, holding):
    with writer.locked(store):
        holding.set()
        time.sleep(300)


@pytest.mark.slow
@posix_only
def test_a_second_writer_is_refused_until_the_first_is_gone(tmp_path, processes):
    archive, store = make_archive(tmp_path / "archive"), tmp_path / "store"
    holding = processes.Event()
    first = processes.Process(target=hold, args=(store, holding), daemon=True)
    first.start()
    assert holding.wait(120)
    before = contents(store)
    with pytest.raises(OSError, match="another process"):
        run(archive, store)
    assert contents(store) == before
    first.kill()
    first.join()
    assert len(run(archive, store).extracted) == 6


@posix_only
def test_ctrl_c_keeps_every_finished_recording(tmp_path, monkeypatch, capsys):
    archive, store = make_archive(tmp_path / "archive"), tmp_path / "store"
    command = ["extract", str(archive), "--out", str(store), "--window", "256", "--device", "cpu"]
    read_spans = batches.read_spans

    def interrupt_and_read(source, *rest):
        if source.name.endswith("4.npy"):
            signal.raise_signal(signal.SIGINT)
        return read_spans(source, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(reader_pool, "JOB_FILES", 1)
        patch.setattr(batches, "read_spans", interrupt_and_read)
        assert main(command) == 130
    assert "resume" in capsys.readouterr().err
    assert len(read_store(store).recordings) == 4
    assert main(command) == 0
    assert "2 extracted, 4 unchanged" in capsys.readouterr().out
    assert_frame_equal(pd.read_parquet(store), fresh_frame(archive, tmp_path / "fresh"))


def test_ctrl_c_tidies_nothing_while_the_writer_is_at_work(archive, store, monkeypatch):
    @contextmanager
    def interrupted_twice(run):
        (store / "_marks-00000002-new.npy").touch()  # Its part is about to be committed.
        yield lambda outcomes: None
        raise KeyboardInterrupt

    monkeypatch.setattr(extraction._Run, "writing", interrupted_twice)
    with pytest.raises(KeyboardInterrupt):
        run(archive, store)
    assert (store / "_marks-00000002-new.npy").exists()


@pytest.mark.parametrize("space", [10, 3_000, 8_000, 16_000])
def test_a_full_disk_leaves_a_store_that_resumes(tmp_path, monkeypatch, space):
    archive, store = make_archive(tmp_path / "archive", files=12), tmp_path / "store"
    expected = fresh_frame(archive, tmp_path / "fresh")
    open_file = Path.open

    class OnSmallDisk(io.FileIO):
        def write(self, data):
            if sum(path.stat().st_size for path in store.iterdir()) + len(data) > space:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data)

    def open_on_small_disk(path, mode="r", *args, **keywords):
        if path.parent == store and "w" in mode:
            return io.BufferedRandom(OnSmallDisk(path, mode), 512)
        return open_file(path, mode, *args, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(writer, "PART_RECORDINGS", 2)
        patch.setattr(Path, "open", open_on_small_disk)
        with pytest.raises(OSError, match="space"):
            run(archive, store)
    assert not list(store.glob("_unfinished*"))
    assert len(assert_whole_recordings(store, expected)) < len(expected)
    run(archive, store)
    assert_frame_equal(pd.read_parquet(store), expected)
