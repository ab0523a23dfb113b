import sys

import numpy as np
import pandas as pd
import pytest
from scipy.io import loadmat

import torchentropy as te
from tests.archive.archives import WINDOW, make_archive, noise, save
from torchentropy.archive import read_store
from torchentropy.cli import main


def extract(recordings, store, *options):
    return main(["extract", str(recordings), "--out", str(store), "--device", "cpu", *options])


def test_failures_and_flags_are_reported_and_the_rest_is_stored(tmp_path, capsys):
    archive = make_archive(tmp_path / "archive")
    save(archive / "good" / "short.npy", noise(0, 100))
    save(archive / "worn" / "torn.npy", np.r_[noise(0, WINDOW), np.nan, np.zeros(2 * WINDOW)])
    save(archive / "worn" / "sound.wav", noise(7, WINDOW), rate=8_000)
    assert extract(archive, tmp_path / "store", "--window", "256") == 1
    out, err = capsys.readouterr()
    assert "8 extracted, 0 unchanged, 1 failed" in out
    assert "gap: 1, in" in out
    assert "dead: 1, in" in out
    assert "Taken to be at 8000 Hz" in out
    [line] = err.splitlines()
    assert "short.npy: it is too short" in line
    assert pd.read_parquet(tmp_path / "store")["source"].nunique() == 8


def test_a_terminal_gets_a_progress_bar(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert extract(make_archive(tmp_path / "archive"), tmp_path / "store", "--window", "256") == 0
    assert "0/6" in capsys.readouterr().err


def test_cwrus_48_khz_files_fail_by_name_until_resampled(real_data, tmp_path, capsys):
    assert extract(real_data / "cwru", tmp_path / "store", "--channels", "DE,FE") == 1
    lines = capsys.readouterr().err.splitlines()
    assert [line.split("/")[-1][:26] for line in lines] == [
        f"{number}.mat: it is at 48000 Hz," for number in (97, 98)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["mhde", "imvmaape"])
def test_cwru_on_the_fused_kernels(real_data, tmp_path, capsys, preset):
    options = ["--channels", "DE,FE", "--resample", "12000", "--band", "0", "--preset", preset]
    assert extract(real_data / "cwru", tmp_path / "store", *options) == 0
    assert "back end: numba" in capsys.readouterr().out
    frame = pd.read_parquet(tmp_path / "store")
    extractor = te.preset(preset, backend="torch")
    assert [*frame] == ["source", "start", "label", "flag", *extractor.feature_names(["DE", "FE"])]
    assert frame["source"].nunique() == 38

    variables = loadmat(real_data / "cwru" / "105.mat")
    window = np.stack([variables[f"X105_{end}_time"][4096:6144, 0] for end in ("DE", "FE")])
    row = frame[frame["source"].str.endswith("105.mat") & (frame["start"] == 4096)]
    np.testing.assert_allclose(row.iloc[:, 4:], extractor(window[None]), atol=5e-3)
    normal = len(loadmat(real_data / "cwru" / "97.mat")["X097_DE_time"])
    assert frame["source"].str.endswith("/97.mat").sum() == normal // 4 // 2048


def test_the_cwru_data_set_resamples_by_itself(real_data, tmp_path):
    assert extract(f"cwru:{real_data / 'cwru'}", tmp_path / "store") == 0
    table = read_store(tmp_path / "store")
    assert (table.rate, table.rows["label"].nunique()) == (12_000, 10)
    assert table.settings.band == 4_500
