"""Whatever a binary file holds is read, or its loss is stated."""

import io
import re
import struct
import sys
import warnings

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
from nptdms import ChannelObject, TdmsWriter
from scipy.io import savemat
from scipy.sparse import eye_array

from tests.data.files import noise, opened, write_table, write_uff_function
from torchentropy import extract, read_store
from torchentropy.data import open_recording, read
from torchentropy.data.formats import hdf5
from torchentropy.data.formats.audio_chunks import Chunks
from torchentropy.data.formats.streams.stream import ReadingNote
from torchentropy.data.pipeline import records

SIGNALS = (noise(3, 3000) * 4000).round() / 2**15
X, Y, Z = SIGNALS
TIME = np.arange(3000) / 1000


def kinds(recording):
    return [note.kind for note in recording.notes]


def unread(recording):
    notes = [note for note in recording.notes if note.kind == ReadingNote.UNREAD]
    return [name for note in notes for name in note.facts["parts"]]


def edit(path, change):
    path.write_bytes(change(path.read_bytes()))
    return path


def write_tdms(path, segments):
    with TdmsWriter(path) as writer:
        for channels in segments:
            writer.write_segment([ChannelObject("g", *channel) for channel in channels])
    return path


@pytest.mark.parametrize("suffix", ["npz", "mat", "h5", "tdms", "parquet"])
def test_all_that_a_file_lists_is_read_or_named(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    if suffix == "tdms":
        write_tdms(path, [[("x", X), ("other", Y + 1j * Z)]])
    elif suffix == "parquet":
        pq.write_table(pa.table({"x": X, "other": Y.astype(str)}), path)
    else:
        write_table(path, {"x": X, "other": Y + 1j * Z})
    recording = opened(path)
    assert np.array_equal(recording.samples, [X])
    (name,) = unread(recording)
    assert name.endswith("other")
    assert name in dict(recording.left_out)
    assert not opened(path, "x").notes


@pytest.mark.parametrize("suffix", ["npy", "wav", "aiff", "w64", "rf64", "uff"])
def test_bytes_after_a_recording_are_named_unless_they_are_padding(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    if suffix == "npy":
        np.save(path, X)
    elif suffix == "uff":
        write_uff_function(path, X)
    else:
        soundfile.write(path, X, 8000)
    whole = path.read_bytes()
    more = b"0.1 0.2 0.3" if suffix == "uff" else whole
    for tail, lost in ((bytes(700), []), (more, ["the end of the file"])):
        path.write_bytes(whole + tail)
        recording = opened(path)
        np.testing.assert_allclose(recording.samples, [X], rtol=1e-11)
        assert unread(recording) == lost


UFF_CHANGES = {
    "blank": lambda text: text[:-1] + b" ",
    "blank and newline": lambda text: text[:-1] + b" \n",
    "ctrl-z": lambda text: text[:-1] + b"\x1a",
    "80 columns": lambda text: text[:-1] + b" " * 74,
    "every line padded": lambda text: b"\r\n".join(line.ljust(80) for line in text.splitlines()),
    "D exponents": lambda text: text.replace(b"e-", b"D-").replace(b"e+", b"D+"),
    "full columns": lambda text: re.sub(rb"   (\d\.\d{11})e", rb"\g<1>000e", text),
    "other sets": lambda text: b"    -1\n   151\nmodel\n    -1\n" + text,
}


@pytest.mark.parametrize("change", UFF_CHANGES)
def test_every_channel_of_a_uff_file(tmp_path, change):
    write_uff_function(tmp_path / "a.uff", X[:2999], name="x")
    path = write_uff_function(tmp_path / "a.uff", Y[:2999], name="y")
    recording = opened(edit(path, UFF_CHANGES[change]))
    assert (recording.channels, recording.rate, recording.notes) == (("x", "y"), 1000, [])
    np.testing.assert_allclose(recording.samples, SIGNALS[:2, :2999], rtol=1e-11)


def test_uff_values_beyond_those_stated_are_named(tmp_path):
    recording = opened(write_uff_function(tmp_path / "a.uff", X, stated=2000))
    assert (recording.samples.shape, unread(recording)) == ((1, 2000), ["the end of acc"])


@pytest.mark.parametrize("abscissa", ["f4", "f8"])
def test_binary_uff_doubles_with_a_time_each(tmp_path, abscissa):
    path = write_uff_function(tmp_path / "a.uff", [], stated=3000)
    lines = path.read_bytes().splitlines(keepends=True)
    pairs = np.rec.fromarrays([np.arange(3000) / 1024, X], formats=[f">{abscissa}", ">f8"])
    lines[1] = b"    58b%6d%6d%12d%12d\n" % (2, 2, 11, pairs.nbytes)
    lines[8] = lines[8][:29] + b"0" + lines[8][30:]
    path.write_bytes(b"".join([*lines[:13], pairs.tobytes(), lines[13]]))
    recording = read(path)
    assert recording.rate == 1024
    assert np.array_equal(recording.samples, [X])


def test_binary_uff_doubles_that_are_stated_to_be_singles_are_refused(tmp_path):
    path = write_uff_function(tmp_path / "a.uff", [], stated=3000)
    lines = path.read_bytes().splitlines(keepends=True)
    lines[1] = b"    58b%6d%6d%12d%12d\n" % (1, 2, 11, 12_000)
    lines[8] = lines[8][:9] + b"2" + lines[8][10:]
    path.write_bytes(b"".join([*lines[:13], X.tobytes(), lines[13]]))
    with pytest.raises(ValueError, match="single precision"):
        read(path)


@pytest.mark.parametrize(("mark", "shift"), [(b"/'g'/'a'", -2), (b"wf_increment", 12)])
def test_damaged_tdms_metadata_is_named(tmp_path, mark, shift):
    with TdmsWriter(path := tmp_path / "a.tdms") as writer:
        writer.write_segment([ChannelObject("g", "a", noise(200), {"wf_increment": 0.001})])
    content = bytearray(path.read_bytes())
    content[content.index(mark) + shift] = 127
    path.write_bytes(content)
    with pytest.raises(ValueError, match="metadata cannot be read"):
        read(path)


def test_a_slow_channel_does_not_shorten_a_truncated_tdms_file(tmp_path):
    parts = np.split(SIGNALS[:2], 20, axis=1)
    segments = [
        [("temperature", np.array([40.0 + at])), ("x", x), ("y", y)]
        for at, (x, y) in enumerate(parts)
    ]
    path = edit(write_tdms(tmp_path / "a.tdms", segments), lambda content: content[: -13 * 8])
    recording = opened(path)
    assert np.array_equal(recording.samples, SIGNALS[:2, :2987])
    assert ReadingNote.CUT_SHORT in kinds(recording)


@pytest.mark.parametrize("kept", [10, 40, 400])
def test_a_tdms_file_cut_in_a_segment_of_one_channel(tmp_path, kept):
    segments = [[("x", X[:1500])], [("y", Y[:1500])], [("x", X[1500:])]]
    size = write_tdms(tmp_path / "a.tdms", segments).stat().st_size
    path = write_tdms(tmp_path / "a.tdms", [*segments, [("y", Y[1500:])]])
    recording = opened(edit(path, lambda content: content[: size + kept]))
    length = recording.samples.shape[1]
    assert length >= 1500
    assert np.array_equal(recording.samples, SIGNALS[:2, :length])
    assert kinds(recording) == [ReadingNote.CUT_SHORT]


@pytest.mark.parametrize(
    ("seconds", "breaks"),
    [
        ((None, 0, None), []),
        ((None, None, 0), []),
        ((None, 0, 2), []),
        ((None, 0, 1), []),
        ((None, 0, 60), [2000]),
    ],
)
def test_a_tdms_start_that_is_stated_late(tmp_path, seconds, breaks):
    start, segments = np.datetime64("2024-03-01T10:00:00"), []
    for part, after in zip(np.split(X, 3), seconds, strict=True):
        stated = {} if after is None else {"wf_start_time": start + np.timedelta64(after, "s")}
        segments.append([("x", part, {"wf_increment": 0.001, **stated})])
    recording = opened(write_tdms(tmp_path / "a.tdms", segments))
    assert list(recording.breaks) == breaks
    assert float(recording.started) == start.astype(int)


@pytest.mark.parametrize("kind", ["WAV", "RF64", "AIFF", "W64"])
@pytest.mark.parametrize("stated", [0, 1000])
@pytest.mark.parametrize("padding", [0, 9000])
def test_audio_after_a_crash_that_opens_with_silence(tmp_path, kind, stated, padding):
    samples = np.c_[np.zeros((2, 5000)), SIGNALS[:2], [2**-15, 0]].T
    early, whole = io.BytesIO(), io.BytesIO()
    soundfile.write(early, samples[:stated], 8000, format=kind)
    soundfile.write(whole, samples, 8000, format=kind)
    rest = whole.getvalue()[len(early.getvalue()) :][: 4 * (len(samples) - stated)]
    (tmp_path / "a").write_bytes(early.getvalue() + rest + bytes(padding))
    recording = opened(tmp_path / "a")
    assert np.array_equal(recording.samples, samples.T)
    assert kinds(recording) == [ReadingNote.UNFINISHED_HEADER]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a sparse file")
def test_a_piped_wav_file_of_over_4_gib(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", np.zeros(0), 8000, "DOUBLE")
    edit(path, lambda header: header[:4] + b"\xff" * 4 + header[8:-4] + b"\xff" * 4)
    with path.open("r+b") as file:
        file.seek(1 << 32, 2)
        file.write(X.tobytes())
    with open_recording(path) as recording:
        assert kinds(recording) == [ReadingNote.UNFINISHED_HEADER]
    with path.open("rb") as file:
        end, _ = soundfile.read(Chunks(file).mended(), start=1 << 29)
    assert np.array_equal(end, X)


def test_a_bext_chunk_after_the_samples(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", np.tile(X, 4), 8000)
    chunk = (
        b"bext" + struct.pack("<I", 602) + (bytes(320) + b"2024-03-0110:15:00").ljust(602, b"\0")
    )
    edit(path, lambda old: b"RIFF" + struct.pack("<I", len(old + chunk) - 8) + old[8:] + chunk)
    recording = opened(path)
    assert (recording.started, recording.notes) == ("2024-03-01 10:15:00", [])
    assert recording.samples.shape == (1, 12_000)


def without_length(flac):
    return flac[:21] + bytes([flac[21] & 0xF0]) + bytes(20) + flac[42:]


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24"])
@pytest.mark.parametrize(
    ("name", "kind", "change"),
    [
        ("a.flac", "FLAC", without_length),
        ("a.wav", "RF64", lambda content: b"BW64" + content[4:]),
        ("a.raw", "WAV", bytes),
    ],
)
def test_valid_audio_that_libsndfile_alone_refuses(tmp_path, subtype, name, kind, change):
    soundfile.write(tmp_path / name, SIGNALS.T, 8000, subtype, format=kind)
    with open_recording(edit(tmp_path / name, change)) as recording:
        for _ in range(2):
            assert np.array_equal(np.hstack(list(recording.blocks())), SIGNALS)
    assert (recording.rate, recording.notes) == (8000, [])


def test_flac_cut_between_frames_is_refused(tmp_path):
    soundfile.write(path := tmp_path / "a.flac", np.tile(X, 4), 8000)
    edit(path, lambda content: content[: content.rindex(b"\xff\xf8")])
    with pytest.raises(ValueError, match="truncated"):
        read(path)


@pytest.mark.parametrize("kind", [pa.string_view(), pa.binary(), pa.binary_view()])
def test_a_long_parquet_table_whatever_its_type_of_text(tmp_path, kind):
    sensors = pa.array(["x", "y"] * 3000, kind)
    table = pa.table({"time": TIME.repeat(2), "sensor": sensors, "value": SIGNALS[:2].T.ravel()})
    try:
        pq.write_table(table, tmp_path / "a.parquet")
    except pa.ArrowNotImplementedError:
        pytest.skip(f"this pyarrow cannot write {kind}")
    recording = read(tmp_path / "a.parquet")
    assert (recording.channels, recording.rate) == (("x", "y"), 1000)
    assert np.array_equal(recording.samples, SIGNALS[:2])


def test_a_parquet_struct_and_a_rate_in_the_footer(tmp_path):
    is_null = np.arange(3000) == 7
    axes = pa.StructArray.from_arrays([X, Y], "xy", mask=pa.array(is_null))
    table = pa.table({"acc": axes, "mic": Z})
    with pq.ParquetWriter(tmp_path / "a.parquet", table.schema) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"sample_rate": "5000"})
    recording = read(tmp_path / "a.parquet")
    assert (recording.channels, recording.rate) == (("acc.x", "acc.y", "mic"), 5000)
    np.testing.assert_array_equal(recording.samples, [*np.where(is_null, np.nan, [X, Y]), Z])
    assert np.array_equal(read(tmp_path / "a.parquet", "acc.y").samples[0, 8:], Y[8:])


@pytest.mark.parametrize("suffix", ["h5", "npy"])
@pytest.mark.parametrize("acc", [("f4", (3,)), [("x", "f4"), ("y", "f4"), ("z", "f4")]])
def test_a_field_with_three_axes(tmp_path, suffix, acc):
    rows = np.zeros(3000, [("time", "f8"), ("acc", "f4", (3,))])
    rows["time"], rows["acc"] = TIME, SIGNALS.T
    rows, path = rows.view([("time", "f8"), ("acc", acc)]), tmp_path / f"a.{suffix}"
    if suffix == "npy":
        np.save(path, rows)
    else:
        write_table(path, {"log": rows})
    recording = read(path)
    assert recording.rate == 1000
    assert np.array_equal(recording.samples, SIGNALS)


def test_a_long_hdf5_table(tmp_path):
    columns = [TIME.repeat(2), np.array([b"x", b"y"] * 3000), SIGNALS[:2].T.ravel()]
    rows = np.rec.fromarrays(columns, names="time,sensor,value")
    recording = read(write_table(tmp_path / "a.h5", {"log": rows}))
    assert (recording.channels, recording.rate) == (("x", "y"), 1000)
    assert np.array_equal(recording.samples, SIGNALS[:2])


def test_a_packed_netcdf_variable_on_a_bare_dimension(tmp_path):
    counts = (X * 2**15).astype("i2")
    counts[5] = -32768
    with h5py.File(tmp_path / "a.nc", "w") as file:
        dimension = file.create_dataset("n", (3000,), ">f4")
        dimension.make_scale("This is a netCDF dimension but not a netCDF variable.      3000")
        file["x"] = counts
        file["x"].dims[0].attach_scale(dimension)
        file["x"].attrs.update(scale_factor=[0.25], add_offset=[1.5], _FillValue=counts[5])
    recording = opened(tmp_path / "a.nc")
    expected = np.where(counts == -32768, np.nan, counts / 4 + 1.5)
    np.testing.assert_array_equal(recording.samples, [expected])
    assert (recording.channels, kinds(recording)) == (("x",), [ReadingNote.SCALED])


def test_zero_padding_in_gzip_and_names_in_latin_1(tmp_path):
    padded = np.r_[X, np.zeros(1096)]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        dataset = file.create_dataset("Gehäuse".encode("latin-1"), data=padded, compression="gzip")
        dataset.attrs.update({"Größe".encode("latin-1"): 3, "fs": 1000})
        file["more"] = h5py.ExternalLink("b.h5", "x")
    recording = opened(tmp_path / "a.h5")
    assert (recording.channels, recording.rate) == (("Gehäuse",), 1000)
    assert np.array_equal(recording.samples, [padded])
    assert (recording.settings()["Gehäuse/Größe"], unread(recording)) == (3, ["more"])


def put_matlab(group, name, value):
    """Save a value as MATLAB's v7.3 does."""
    if isinstance(value, str | list):
        rows = [[ord(letter) for letter in row] for row in np.atleast_1d(value)]
        value, kind = np.array(rows, "u2"), "char"
    else:
        kind = "double"
    group[name] = np.atleast_2d(value).T
    group[name].attrs["MATLAB_class"] = np.bytes_(kind)
    return group[name]


def test_a_timetable_is_no_samples(tmp_path):
    with h5py.File(tmp_path / "a.mat", "w") as file:
        file["log"] = np.array([[0xDD000000, 2, 1, 1, 1, 1]], "u4")
        file["log"].attrs.update(MATLAB_class=np.bytes_("timetable"), MATLAB_object_decode=3)
    with pytest.raises(ValueError, match=r"log.*timetable"):
        read(tmp_path / "a.mat")
    with h5py.File(tmp_path / "a.mat", "a") as file:
        put_matlab(file, "x", X)
    assert unread(opened(tmp_path / "a.mat")) == ["log"]


def test_a_struct_array_reads_alike_in_mat_7_and_7_3(tmp_path):
    fields = {"Name": ["DE", "FE"], "Data": [X, Y], "fs": [1000.0, 2000.0]}
    elements = list(zip(*fields.values(), strict=True))
    savemat(tmp_path / "7.mat", {"Y": np.array(elements, [(name, "O") for name in fields])})
    with h5py.File(tmp_path / "73.mat", "w") as file:
        file.create_group("Y").attrs["MATLAB_class"] = np.bytes_("struct")
        for name, values in fields.items():
            cells = [
                [put_matlab(file, f"#refs#/{name}{at}", value).ref]
                for at, value in enumerate(values)
            ]
            file["Y"].create_dataset(name, data=cells, dtype=h5py.ref_dtype)
    for name, samples, rate in elements:
        old, new = read(tmp_path / "7.mat", name), read(tmp_path / "73.mat", name)
        assert (new.channels, new.rate, old.rate) == (old.channels, rate, rate)
        assert np.array_equal(new.samples, [samples])


def test_a_char_matrix_names_the_channels_of_mat_7_3(tmp_path):
    with h5py.File(tmp_path / "a.mat", "w") as file:
        put_matlab(file, "data", SIGNALS)
        put_matlab(file, "channels", ["DE  ", "FE  ", "base"])
    assert read(tmp_path / "a.mat").channels == ("DE", "FE", "base")


@pytest.mark.parametrize(("version", "header"), [("4", 0), ("5", 128)])
def test_repeated_mat_variables_are_named_without_a_warning(tmp_path, version, header):
    savemat(tmp_path / "a.mat", {"x": X, "links": eye_array(3)}, format=version)
    savemat(later := io.BytesIO(), {"x": Y}, format=version)
    path = edit(tmp_path / "a.mat", lambda content: content + later.getvalue()[header:])
    with warnings.catch_warnings(action="error"):
        recording = opened(path)
    assert np.array_equal(recording.samples, [Y])
    assert unread(recording) == ["links", "an earlier x"]


def test_npy_version_3_has_names_in_utf_8(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        rows = np.rec.fromarrays([X, Y], names=["振动", "Gehäuse"])
        np.lib.format.write_array(file, rows, version=(3, 0))
    assert read(tmp_path / "a.npy").channels == ("振动", "Gehäuse")


@pytest.mark.slow
def test_rows_of_packed_counts_are_replaced_by_a_rerun(tmp_path, monkeypatch):
    (tmp_path / "in").mkdir()
    np.save(tmp_path / "in/a.npy", X)
    with h5py.File(tmp_path / "in/b.h5", "w") as file:
        file["x"] = Y
        file["x"].attrs["scale_factor"] = 0.1

    def levels():
        extract(tmp_path / "in", tmp_path / "store", window=1024, device="cpu")
        table = read_store(tmp_path / "store")
        return table.marks["level"][:, 0]

    with monkeypatch.context() as older:
        older.setattr(records, "_READING_REVISIONS", {})
        older.setattr(hdf5, "_scale", lambda *_: None)
        before = levels()
    np.testing.assert_allclose(levels() - before, [0, 0, -20, -20], atol=0.01)
