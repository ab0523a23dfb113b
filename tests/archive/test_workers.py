"""Several processes and a Dask cluster give the store that one process gives."""

import os
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal

from tests.archive.archives import fresh_frame, make_archive, run
from torchentropy.archive import job, read_store, workers
from torchentropy.archive.workers import resolve_devices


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
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def die_at_marked_files():
    """On a worker: exit without warning at a file that has a marker, and remove the marker."""
    read_windows = job.read_windows

    def read_or_die(source, *rest):
        marker = source.path.parents[2] / f"{source.path.stem}.die"
        if marker.exists():
            marker.unlink()
            os._exit(1)
        return read_windows(source, *rest)

    job.read_windows = read_or_die


def test_dask_equals_a_local_run_though_a_worker_is_lost(client, tmp_path, monkeypatch):
    make_archive(tmp_path / "archive", files=40)
    (tmp_path / "archive" / "good" / "bad.npy").write_bytes(b"junk")
    (tmp_path / "25.die").touch()
    client.run(die_at_marked_files)
    monkeypatch.chdir(tmp_path)  # The workers are somewhere else.
    summary = run("archive", "store", scheduler=client.scheduler.address)
    assert not Path("25.die").exists()
    assert_frame_equal(pd.read_parquet("store"), fresh_frame("archive", "fresh"))
    assert read_store("store").recordings == read_store("fresh").recordings
    assert len(summary.failures) == 1
    assert run("archive", "store").extracted == []


def test_a_file_that_kills_every_worker_fails_alone(client, tmp_path, monkeypatch):
    from distributed import KilledWorker

    def lose_workers(sources, settings, device):
        if any(source.path.stem == "5" for source in sources):
            raise KilledWorker("job", SimpleNamespace(address="a worker"), 3)  # As Dask gives up.
        return list(job.run_job(sources, settings, "cpu"))

    monkeypatch.setattr(workers, "_cluster_job", lose_workers)
    archive = make_archive(tmp_path / "archive", files=24)
    summary = run(archive, tmp_path / "store", scheduler=client.scheduler.address)
    assert list(summary.failures.values()) == ["every worker that tried it died"]
    assert len(summary.extracted) == 23


def test_one_process_a_device_equals_a_single_process(tmp_path):
    archive = make_archive(tmp_path / "archive", files=40)
    run(archive, tmp_path / "store", device="cpu,cpu")
    assert_frame_equal(pd.read_parquet(tmp_path / "store"), fresh_frame(archive, tmp_path / "one"))


@pytest.mark.parametrize(
    ("gpus", "device", "expected"),
    [
        (0, None, ["cpu"]),
        (2, None, ["cuda:0", "cuda:1"]),
        (2, "cuda", ["cuda:0", "cuda:1"]),
        (3, "cuda:2, CUDA:0", ["cuda:2", "cuda:0"]),
        (2, torch.device("cpu"), ["cpu"]),
    ],
)
def test_device_names(monkeypatch, gpus, device, expected):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    assert resolve_devices(device) == expected


@pytest.mark.parametrize("device", ["cuda:99", "gpu", ""])
def test_a_missing_device_is_refused_before_a_store_is_made(tmp_path, device):
    with pytest.raises(ValueError, match="--device takes cpu"):
        run(make_archive(tmp_path / "archive"), tmp_path / "store", device=device)
    assert not (tmp_path / "store").exists()
