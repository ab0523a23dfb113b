"""Files that were never finished, are damaged within, or bear another format's name."""

import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
from nptdms import ChannelObject, TdmsWriter
from scipy.io import savemat

from tests.data.files import TABLE_FORMATS, noise, opened, write_table, write_uff_function
from torchentropy.data import read
from torchentropy.data.formats.streams.stream import ReadingNote

X = (noise(3000) * 4000).round() / 2**15


def partly(file, **options):
    file.create_dataset("bad", (9000,), "f8", **options)[:3000] = X


def virtual(file, source, length=3000):
    layout = h5py.VirtualLayout((length,), "f8")
    layout[:3000] = h5py.VirtualSource(source, "good", (3000,))
    file.create_virtual_dataset("bad", layout)


def filtered(file):
    options = {"chunks": (3000,), "compression": 32_015, "allow_unknown_filter": True}
    file.create_dataset("bad", (3000,), "f8", **options).id.write_direct_chunk((0,), b"packed")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (partly, "never written"),
        (lambda file: partly(file, fillvalue=-1), "never written"),
        (lambda file: partly(file, chunks=(1000,)), "never written"),
        (lambda file: partly(file, chunks=(9000,)), "never written"),
        (lambda file: file.create_dataset("bad", (3000,), "f8"), "never written"),
        (lambda file: virtual(file, "gone.h5"), "lacks the source of bad: good in gone.h5"),
        (lambda file: virtual(file, ".", 9000), "never written"),
        (filtered, "HDF5 filter 32015.*not installed"),
    ],
)
def test_an_unreadable_data_set_is_refused_but_blocks_no_other(tmp_path, spoil, cause):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["good"] = X
        spoil(file)
    for wanted in (None, "bad"):
        with pytest.raises(ValueError, match=cause):
            read(tmp_path / "a.h5", wanted)
    assert np.array_equal(read(tmp_path / "a.h5", "good").samples, [X])


def test_whole_data_sets_are_read(tmp_path):
    write_table(tmp_path / "source.h5", {"good": X})
    with h5py.File(tmp_path / "a.h5", "w") as file:
        virtual(file, "source.h5")
        file["dead"] = np.zeros(3000)
    assert np.array_equal(read(tmp_path / "a.h5").samples, [X, 0 * X])


@pytest.mark.parametrize(("dtype", "fill"), [("i2", -32768), ("f4", 9.96921e36), ("f8", -99_999)])
def test_a_fill_value_is_missing(tmp_path, dtype, fill):
    counts, is_lost = (X * 2**15).astype(dtype), np.arange(3000) % 1000 > 700
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"] = np.where(is_lost, np.array(fill, dtype), counts)
        file["x"].attrs["_FillValue"] = fill
    np.testing.assert_array_equal(
        read(tmp_path / "a.h5").samples[0], np.where(is_lost, np.nan, counts)
    )


def test_a_file_left_open_in_swmr_mode(tmp_path):
    script = """
import os, sys, h5py
file = h5py.File(sys.argv[1], "w", libver="latest")
file.create_dataset("x", data=[3.0, 1.0, 2.0] * 100, chunks=(100,), maxshape=(None,))
file.swmr_mode = True
file.flush()
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "a.h5"], check=True)
    recording = opened(tmp_path / "a.h5")
    assert recording.samples.tolist() == [[3, 1, 2] * 100]
    assert recording.notes[0].kind == ReadingNote.NEVER_CLOSED


def test_parquet_checksums_are_checked(tmp_path):
    path = tmp_path / "a.parquet"
    options = {"compression": "none", "use_dictionary": False, "write_page_checksum": True}
    pq.write_table(pa.table({"x": X}), path, **options)
    content = bytearray(path.read_bytes())
    content[9000] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match=r"damaged.*checksum"):
        read(path)


def test_a_stale_tdms_index_is_not_trusted(tmp_path):
    with TdmsWriter(str(tmp_path / "a.tdms"), index_file=True) as writer:
        writer.write_segment([ChannelObject("g", "a", X[:1000], {"unit_string": "g"})])
    with TdmsWriter(tmp_path / "a.tdms", "a") as writer:
        writer.write_segment([ChannelObject("g", "a", X[1000:])])
        writer.write_segment([ChannelObject("fft", "b", X, {"wf_xunit_string": "Hz"})])
    recording = opened(tmp_path / "a.tdms")
    assert np.array_equal(recording.samples, [X])
    assert recording.units == ("g",)
    (note,) = recording.notes
    assert (note.kind, list(note.facts["channels"])) == (ReadingNote.SIDE_CHANNELS, ["b"])
    assert "Hz" in note.facts["channels"]["b"]


@pytest.mark.parametrize("stated", [0, 1000])
@pytest.mark.parametrize("padding", [0, 9000])
def test_a_wav_header_that_was_never_finished(tmp_path, stated, padding):
    path = tmp_path / "a.wav"
    soundfile.write(path, X, 8000)
    content = bytearray(path.read_bytes() + bytes(padding))
    content[4:8], content[40:44] = ((size + stated).to_bytes(4, "little") for size in (36, 0))
    path.write_bytes(content)
    recording = opened(path)
    assert np.array_equal(recording.samples, [X])
    assert recording.notes[0].kind == ReadingNote.UNFINISHED_HEADER
    assert path.read_bytes() == content


@pytest.mark.parametrize("tail", [b"LIST\x10\0\0\0" + b"words of the tag", bytes(999), b"TAG" * 50])
def test_what_follows_a_finished_wav_is_no_samples(tmp_path, tail):
    soundfile.write(path := tmp_path / "a.wav", X, 8000)
    path.write_bytes(path.read_bytes() + tail)
    assert (opened(path).samples.shape, opened(path).notes) == ((1, 3000), [])


@pytest.mark.parametrize("kind", ["WAV", "AIFF", "W64", "RF64"])
def test_truncated_audio_says_so(tmp_path, kind):
    soundfile.write(path := tmp_path / "a", X, 8000, format=kind)
    assert not opened(path).notes
    path.write_bytes(path.read_bytes()[:-2000])
    recording = opened(path)
    assert np.array_equal(recording.samples, [X[:2000]])
    assert [note.kind for note in recording.notes] == [ReadingNote.CUT_SHORT]


def write_user_block(path):
    with h5py.File(path, "w", userblock_size=1024) as file:
        file["x"] = X


WRITERS = {suffix: lambda path: write_table(path, {"x": X}) for suffix in TABLE_FORMATS} | {
    "npy": lambda path: np.save(path, X),
    "uff": lambda path: write_uff_function(path, X),
    "v4.mat": lambda path: savemat(path, {"x": X}, format="4"),
    "block.h5": write_user_block,
    "rifx.wav": lambda path: soundfile.write(path, X, 8000, endian="BIG"),
    **dict.fromkeys(["wav", "w64", "aiff", "flac"], lambda path: soundfile.write(path, X, 8000)),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_the_extension_may_be_wrong(tmp_path, kind):
    WRITERS[kind](path := tmp_path / f"a.{kind}")
    for suffix in ("", ".dat", ".csv", ".npy", ".npz", ".mat", ".wav", ".h5", ".uff", ".tdms"):
        path = path.rename(tmp_path / f"b{suffix}")
        np.testing.assert_allclose(read(path).samples, [X], rtol=1e-11)


def test_metadata_beside_a_zipped_recording(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(write_table(tmp_path / "a.csv", {"x": X}), "Raw Data.csv")
        archive.writestr("meta/time.csv", "event,time\n" + "1,0.5\n" * 20)
        archive.writestr("Gerät.csv", "property,value\nmodel,phone\nrange,16\n")
    recording = opened(tmp_path / "a.zip")
    assert np.array_equal(recording.samples, [X])
    assert recording.left_out == [("meta/time.csv", "metadata"), ("Gerät.csv", "metadata")]
