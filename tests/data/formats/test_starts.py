import struct
from datetime import datetime

import h5py
import numpy as np
import pandas as pd
import pytest
import soundfile
from nptdms import ChannelObject, TdmsWriter
from scipy.io import savemat

from tests.data.files import noise
from torchentropy.data import open_recording
from torchentropy.data.sources.times import read_times

START, UNIX, SAMPLES = "2024-01-31T14:30:05", 1_706_711_405, noise(400)
STAMPS = pd.date_range(START, periods=len(SAMPLES), freq="ms")


def started(path):
    with open_recording(path) as recording:
        [time] = read_times([recording.started])
    return time and time.isoformat()[:19]


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("# Start time: 2024-01-31 14:30:05", START),
        ("Date,31/01/2024,31/01/2024\nTime,14:30:05,14:30:05", START),
        ("Date\t2024/01/31\nTime\t14:30:05,7271890640258789063", START),
        ("Recorded = January 31, 2024 2:30:05 PM", START),
        ("Calibration date: 2024-01-31 14:30:05", None),
        ("Time: 14:30:05", None),
    ],
)
def test_settings_above_a_table(tmp_path, header, expected):
    rows = "\n".join(f"{at / 1000},{value}" for at, value in enumerate(SAMPLES))
    (tmp_path / "a.csv").write_text(f"{header}\ntime,x\n{rows}\n")
    assert started(tmp_path / "a.csv") == expected


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (STAMPS, START),
        (UNIX + np.arange(400) / 1000, START),
        (UNIX * 1000 + 2 * np.arange(400), START),
        (UNIX + np.arange(400) * 1000, None),  # A device's microseconds.
        (np.arange(400) / 1000, None),
    ],
)
def test_a_column_of_times(tmp_path, suffix, times, expected):
    title = "time (us)" if times[1] == UNIX + 1000 else "timestamp"
    frame, path = pd.DataFrame({title: times, "x": SAMPLES}), tmp_path / f"a.{suffix}"
    getattr(frame, f"to_{suffix}")(path, index=False)
    assert started(path) == expected


def test_containers(tmp_path):
    savemat(tmp_path / "a.mat", {"x": SAMPLES, "start_time": "31-Jan-2024 14:30:05"})
    np.savez(tmp_path / "a.npz", x=SAMPLES, t=STAMPS.to_numpy())
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"], file.attrs["timestamp"] = SAMPLES, UNIX
    properties = {"wf_increment": 0.001, "wf_start_time": datetime.fromisoformat(START)}
    with TdmsWriter(tmp_path / "a.tdms") as writer:
        writer.write_segment([ChannelObject("g", "x", SAMPLES, properties)])
    with soundfile.SoundFile(tmp_path / "a.wav", "w", 8000, 1) as file:
        file.date = START
        file.write(SAMPLES / 8)
    soundfile.write(tmp_path / "b.wav", SAMPLES / 8, 8000)
    plain = (tmp_path / "b.wav").read_bytes()
    chunk = b"bext" + struct.pack("<I320s282s", 602, b"", b"2024:01:3114-30-05")
    size = struct.pack("<I", len(plain) + len(chunk) - 8)
    (tmp_path / "b.wav").write_bytes(b"RIFF" + size + b"WAVE" + chunk + plain[12:])
    found = {path.name: started(path) for path in tmp_path.iterdir()}
    assert found == dict.fromkeys(found, START)


def test_real_files(real_data):
    assert started(real_data / "formats" / "short.lvm") == "2013-02-19T09:51:40"
    with open_recording(real_data / "formats" / "Sample_UFF58_ascii.uff") as recording:
        assert read_times([recording.started]) == [datetime(2016, 4, 18, 13, 49, 58)]
    assert started(real_data / "formats" / "PC_fan.csv") is None
