import struct
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import pyuff
import soundfile
from nptdms import ChannelObject, TdmsWriter
from scipy.io import savemat

from tests.data.files import noise
from torchentropy.data import open_recording, read
from torchentropy.data.formats import audio, npy, parquet, tdms
from torchentropy.data.formats.streams import matrix, stream, variables

SIGNALS = (noise(2, 3000) / 8).astype(np.float32)
TIME = np.arange(3000) / 5000
X, Y = SIGNALS


def write_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file[f"run/{name}"] = array
        file["run"].attrs["Sample Rate"] = 5000
        file["run"].attrs.update(gains=[1.0, 2.0], unset=h5py.Empty("f"))


def write_mat73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["log/data"], file["log/fs"] = SIGNALS, [[5000.0]]
        for name, text in {"#refs#/a": "x", "#refs#/b": "y", "note": "a long note " * 99}.items():
            file[name] = np.array([[ord(letter)] for letter in text], np.uint16)
            file[name].attrs["MATLAB_class"] = np.bytes_("char")
        cells = [[file["#refs#/a"].ref], [file["#refs#/b"].ref]]
        file.create_dataset("log/channel_names", data=cells, dtype=h5py.ref_dtype)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def write_tdms(path, segments=3):
    with TdmsWriter(path) as writer:
        for part in np.array_split(SIGNALS, segments, axis=1):
            timing = {"wf_increment": 0.0002}
            writer.write_segment(
                [
                    ChannelObject("g", name, row, timing)
                    for name, row in zip("xy", part, strict=True)
                ]
            )


def write_uff(path):
    for name, row in zip("xy", SIGNALS, strict=True):
        function = pyuff.prepare_58(
            binary=1, func_type=1, rsp_node=1, rsp_dir=1, ref_node=1, ref_dir=1, rsp_ent_name=name,
            data=row.astype(float), x=TIME, abscissa_spacing=1, abscissa_spec_data_type=17,
            ordinate_spec_data_type=12, orddenom_spec_data_type=0,
        )  # fmt: skip
        pyuff.UFF(str(path)).write_sets(function, "add")


RECORDS = np.rec.fromarrays([TIME, X, Y], names="time,x,y")
STAMPS = pd.date_range("2024-03-01", periods=3000, freq="200us")
WRITERS = {
    "rows.npy": lambda path: np.save(path, np.vstack([TIME.astype("f4"), SIGNALS])),
    "columns.npy": lambda path: np.save(path, np.vstack([TIME, SIGNALS]).T.astype(">f4")),
    "records.npy": lambda path: np.save(path, RECORDS),
    "vectors.npz": lambda path: np.savez(path, x=X, y=Y, fs=5000, gains=[1.0, 2.0], note={}),
    "matrix.npz": lambda path: np.savez(path, data=SIGNALS, channels=["x", "y"], rate=5000),
    "vectors.mat": lambda path: savemat(path, {"t": TIME, "x": X, "y": Y, "note": "text"}),
    "struct.mat": lambda path: savemat(path, {"rig": {"x": X, "y": Y, "rate": 25, "sr": 5000}}),
    "v4.mat": lambda path: savemat(path, {"x": X, "y": Y, "dt": 0.0002}, format="4"),
    "v73.mat": write_mat73,
    "vectors.h5": lambda path: write_hdf5(path, x=X, y=Y, index=np.arange(3000)),
    "matrix.h5": lambda path: write_hdf5(path, data=SIGNALS.T, channels=["x", "y"]),
    "records.h5": lambda path: write_hdf5(path, table=RECORDS),
    "a.wav": lambda path: soundfile.write(path, SIGNALS.T, 5000, "FLOAT"),
    "a.tdms": write_tdms,
    "a.uff": write_uff,
    "time.parquet": lambda path: pd.DataFrame(RECORDS).assign(state="ok").to_parquet(path),
    "stamps.parquet": lambda path: pd.DataFrame({"x": X, "y": Y}, STAMPS).to_parquet(path),
}


@pytest.fixture
def small_blocks(monkeypatch):
    for module in (matrix, variables, parquet):
        monkeypatch.setattr(module, "BLOCK", 1400)
    for module in (audio, stream):
        monkeypatch.setattr(module, "PIECE", 1400)
    monkeypatch.setattr(npy, "_READ_WHOLE", 0)
    monkeypatch.setattr(tdms, "_LARGE_CHUNK", 0)


@pytest.mark.parametrize("name", WRITERS)
def test_samples_names_and_rate(tmp_path, name):
    WRITERS[name](tmp_path / name)
    recording = read(tmp_path / name, rate=None)
    unnamed = name in ("rows.npy", "columns.npy", "a.wav")
    assert recording.channels == (("ch0", "ch1") if unnamed else ("x", "y"))
    assert recording.rate == 5000
    assert recording.samples.dtype == (np.float64 if name == "a.uff" else np.float32)
    assert np.array_equal(recording.samples, SIGNALS)


@pytest.mark.parametrize("name", WRITERS)
def test_blocks_of_chosen_channels(tmp_path, small_blocks, name):
    WRITERS[name](tmp_path / name)
    with open_recording(tmp_path / name, [1, "0"]) as recording:
        blocks = list(recording.blocks())
    assert max(block.size for block in blocks) <= 1400
    assert np.array_equal(np.hstack(blocks), SIGNALS[::-1])


@pytest.mark.parametrize("name", ["rows.npy", "struct.mat", "v73.mat", "a.wav", "a.tdms", "a.uff"])
def test_the_format_is_known_without_an_extension(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert np.array_equal(read((tmp_path / name).rename(tmp_path / "bare")).samples, SIGNALS)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("share", [0.01, 0.4, 0.9])
def test_a_truncated_file_is_refused_or_read_without_padding(tmp_path, name, share):
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    try:
        samples, refusal = read(path).samples, None
    except ValueError as error:
        refusal = str(error)
    if refusal is None:
        assert np.array_equal(samples, SIGNALS[:, : samples.shape[1]])
    else:
        assert name in refusal
        assert "\n" not in refusal


def test_a_truncated_large_tdms_chunk(tmp_path, small_blocks):
    path = tmp_path / "a.tdms"
    write_tdms(path, segments=1)
    path.write_bytes(path.read_bytes()[:-4002])
    assert np.array_equal(read(path).samples, SIGNALS[:, :1999])


@pytest.mark.parametrize("order", "<>")
def test_a_large_interleaved_tdms_chunk(tmp_path, small_blocks, order):
    objects = b"".join(
        struct.pack(f"{order}I8sIIIQI", 8, b"/'g'/'%c'" % name, 20, 9, 1, 1000, 0) for name in b"xy"
    )
    metadata, samples = (
        struct.pack(f"{order}I", 2) + objects,
        SIGNALS.T.astype(f"{order}f4").tobytes(),
    )
    contents = struct.pack("<I", 0b101110 | 64 * (order == ">"))
    sizes = struct.pack(f"{order}IQQ", 4713, len(metadata + samples), len(metadata))
    (tmp_path / "a.tdms").write_bytes(b"TDSm" + contents + sizes + metadata + samples)
    assert np.array_equal(read(tmp_path / "a.tdms").samples, SIGNALS)


def test_space_never_written_is_not_read_as_zeros(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", (9000,), "f4", chunks=(1000,))[:3000] = X
    with pytest.raises(ValueError, match="never written"):
        read(tmp_path / "a.h5")


def test_integers_become_the_narrowest_exact_float(tmp_path):
    counts = (SIGNALS * 2**15).astype(np.int16)
    soundfile.write(tmp_path / "a.flac", counts.T, 5000)
    assert np.array_equal(read(tmp_path / "a.flac").samples * 2**15, counts)
    for array, dtype in ((counts, np.float32), (counts.astype(np.int32) + 2**30, np.float64)):
        np.save(tmp_path / "a.npy", array)
        samples = read(tmp_path / "a.npy").samples
        assert samples.dtype == dtype
        assert np.array_equal(samples, array)


def test_parquet_nulls_stay_in_place(tmp_path):
    table = pd.DataFrame({"x": pd.array([3, None, 1, 7], "Int16")}, index=[5, 2, 9, 0])
    table.attrs["fs"] = 100
    table.to_parquet(tmp_path / "a.parquet")
    recording = read(tmp_path / "a.parquet")
    np.testing.assert_array_equal(recording.samples, [[3, np.nan, 1, 7]])
    assert recording.rate == 100


@pytest.mark.parametrize(
    ("contents", "choice"),
    [
        ({"first": X, "second": Y[:2000]}, "first"),
        ({"first": X, "second": SIGNALS.T}, "first"),
        ({"first": {"acc": X}, "second": {"acc": Y}}, "first/acc"),
    ],
)
def test_ambiguous_signals_are_listed(tmp_path, contents, choice):
    savemat(tmp_path / "a.mat", contents)
    with pytest.raises(ValueError, match=r"first.*second.*`channels`"):
        read(tmp_path / "a.mat")
    assert np.array_equal(read(tmp_path / "a.mat", choice).samples, [X])


def test_choosing_channels(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, time=TIME, DE=X, FE=Y)
    assert read(path, ["fe", 0]).channels == ("FE", "DE")
    for wrong in ("time", 2, -1):
        with pytest.raises(ValueError, match=r"no channel.*DE \(0\).* FE \(1\)"):
            read(path, [wrong])
    with pytest.raises(ValueError, match="twice"):
        read(path, ["DE", 0])


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((3, 4, 500)), "no real vector"),
        (np.ones(500, complex), "complex"),
        (np.zeros(0), "no real vector"),
        (noise(100, 500), "100 columns"),
    ],
)
def test_arrays_that_are_no_recording(tmp_path, array, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "a.npy")


def test_nothing_is_unpickled(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    np.save(tmp_path / "a.npy", np.array([Touch()]))
    np.savez(tmp_path / "a.npz", x=np.array([Touch()]))
    for name in ("a.npy", "a.npz"):
        with pytest.raises(ValueError, match="pickled"):
            read(tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_a_large_npy_file_does_not_stay_resident(tmp_path):
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.float32, (2, 1 << 26))
    script = """
import sys
from torchentropy.data import open_recording
with open_recording(sys.argv[1]) as recording:
    print(sum(block.shape[1] for block in recording.blocks()))
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.npy"])
    samples, kilobytes = map(int, output.split())
    assert samples == 1 << 26
    assert kilobytes < 200_000
