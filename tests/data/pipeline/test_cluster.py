"""A Dask cluster gives the store that one process gives."""

import os
import time
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from tests.archive.archives import fresh_frame, make_archive, run
from torchentropy.archive import read_store
from torchentropy.data.pipeline import batches, cluster, reader_pool

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # Its health check's port.
        ) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


def die_at_marked_files():
    """On a worker: exit without warning at a file that has a marker, and remove the marker."""
    read_spans = batches.read_spans

    def read_or_die(source, *rest):
        marker = source.path.parents[2] / f"{source.path.stem}.die"
        if marker.exists():
            marker.unlink()
            os._exit(1)
        return read_spans(source, *rest)

    batches.read_spans = read_or_die


def test_dask_equals_a_local_run_though_a_worker_is_lost(client, tmp_path, monkeypatch):
    make_archive(tmp_path / "archive", files=40)
    (tmp_path / "archive" / "good" / "bad.npy").write_bytes(b"junk")
    (tmp_path / "25.die").touch()
    client.run(die_at_marked_files)
    monkeypatch.setattr(reader_pool, "JOB_FILES", 5)
    monkeypatch.chdir(tmp_path)  # The workers are somewhere else.
    summary = run("archive", "store", scheduler=client.scheduler.address)
    assert not Path("25.die").exists()
    assert_frame_equal(pd.read_parquet("store"), fresh_frame("archive", "fresh"))
    assert read_store("store").recordings == read_store("fresh").recordings
    assert len(summary.failures) == 1
    assert run("archive", "store").extracted == []


def test_a_file_that_kills_every_worker_fails_alone(client, tmp_path, monkeypatch):
    from distributed import KilledWorker

    def lose_workers(task, job, as_flags):
        if task.func.__name__ == "_do_job" and any(source.path.stem == "5" for source in job):
            raise KilledWorker("job", SimpleNamespace(address="a worker"), 3)  # As Dask gives up.
        return cluster._do_job(task, job, as_flags)

    monkeypatch.setattr(cluster, "_do_job", lose_workers)
    archive = make_archive(tmp_path / "archive", files=24)
    summary = run(archive, tmp_path / "store", scheduler=client.scheduler.address)
    assert [Path(name).name for name in summary.failures] == ["5.npy"]
    assert "died" in "".join(summary.failures.values())
    assert len(summary.extracted) == 23


def test_a_file_that_only_waited_on_dying_workers_is_tried_alone(client, tmp_path, monkeypatch):
    from distributed import KilledWorker

    culprit_ended = tmp_path / "ended"

    def lose_workers(task, job, as_flags):
        stem = job[0].path.stem if task.func.__name__ == "_do_job" else None
        if stem == "5":
            time.sleep(1)
            culprit_ended.touch()
        if stem == "5" or (stem == "4" and not culprit_ended.exists()):
            raise KilledWorker("job", SimpleNamespace(address="a worker"), 3)
        return cluster._do_job(task, job, as_flags)

    client.wait_for_workers(2)
    monkeypatch.setattr(cluster, "_do_job", lose_workers)
    monkeypatch.setattr(reader_pool, "JOB_FILES", 1)
    archive = make_archive(tmp_path / "archive", files=8)
    summary = run(archive, tmp_path / "store", scheduler=client.scheduler.address)
    assert [Path(name).name for name in summary.failures] == ["5.npy"]
    assert len(summary.extracted) == 7


def test_a_worker_without_this_release_is_named_and_lives_on(client, tmp_path, monkeypatch):
    def hide(hidden):
        import sys

        sys.modules.pop("torchentropy.data.pipeline.cluster", None)
        sys.modules.update({"torchentropy.data.pipeline.cluster": None} if hidden else {})

    archive, address = make_archive(tmp_path / "archive"), client.scheduler.address
    client.wait_for_workers(2)
    lacking = min(client.nthreads())
    client.run(hide, True, workers=[lacking])
    with pytest.raises(ValueError, match=f"{lacking}: .*cannot import"):
        run(archive, tmp_path / "store", scheduler=address)
    client.run(hide, False, workers=[lacking])
    with monkeypatch.context() as patch:
        patch.setattr(cluster, "release", lambda: "another")
        with pytest.raises(ValueError, match="another release"):
            run(archive, tmp_path / "store", scheduler=address)
    assert not (tmp_path / "store").exists()
    assert lacking in client.nthreads()
    assert len(run(archive, tmp_path / "store", scheduler=address).extracted) == 6


def test_a_worker_that_joins_later_is_checked_too(client, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster.Cluster, "check", lambda self: None)
    monkeypatch.setattr(cluster, "release", lambda: "another")
    with pytest.raises(ValueError, match="another release"):
        run(make_archive(tmp_path / "in"), tmp_path / "out", scheduler=client.scheduler.address)
