"""Jumps in time, segments, and channels that are not one recording."""

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nptdms import ChannelObject, TdmsWriter

import torchentropy as te
from tests.data.files import (
    TABLE_FORMATS,
    labview_segment,
    noise,
    opened,
    write_labview,
    write_table,
    write_uff_function,
)
from torchentropy.data.columns.breaks import JumpFinder
from torchentropy.data.formats.streams.stream import ReadingNote
from torchentropy.data.formats.text import reader

COUNT = 6000
STEPS = np.arange(COUNT)
SIGNALS = noise(2, COUNT).round(4)
X, Y = SIGNALS
RANDOM = np.random.default_rng(0)
START = np.datetime64("2024-03-01T10:00:00", "us")
# Seconds, each about a millisecond a row.
CLOCKS = {
    "even": STEPS / 1000,
    "rounded": (STEPS / 1280).round(3),
    "five digits": np.array([float(f"{time:.5g}") for time in 97 + STEPS / 1000]),
    "float32": (16_380 + STEPS / 1000).astype(np.float32),
    "whole seconds": 1.7e9 + STEPS // 1000,
    "jittery": STEPS / 1000 + RANDOM.normal(size=COUNT) / 3000,
    "stalling": np.cumsum(RANDOM.exponential(0.001, COUNT)),
    "bursts": STEPS // 64 * 0.064 + STEPS % 64 * 1e-5,
    "a stamp a block": STEPS // 500 * 0.5,
    "blank stamps": np.where(STEPS % 100, np.nan, STEPS / 1000),
    "a lost row": (STEPS + (STEPS > 4000)) / 1000,
}


def write_segments(path, *properties, names="a"):
    with TdmsWriter(path) as writer:
        for part, own in zip(np.split(X, len(properties)), properties, strict=True):
            writer.write_segment([ChannelObject("g", name, part, own) for name in names])
    return path


def starting(seconds, step=0.001):
    return {"wf_start_time": START + int(seconds * 1e6), "wf_increment": step}


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    clock=st.sampled_from(sorted(CLOCKS)),
    jumps=st.sets(st.integers(15, 59), max_size=2),
    size=st.sampled_from([3600, 90, -3600, 86_400]),
    block=st.sampled_from([3000, 3001, 4096, COUNT]),
)
def test_jumps_are_found_and_nothing_else(clock, jumps, size, block):
    rows = sorted(100 * jump for jump in jumps)
    times = CLOCKS[clock].astype(float) + size * np.searchsorted(rows, STEPS, "right")
    finder = JumpFinder(1.0, is_counter=False)
    assert [
        row for at in range(0, COUNT, block) for row in finder.find(times[at : at + block])
    ] == rows


@pytest.mark.parametrize("suffix", TABLE_FORMATS)
@pytest.mark.parametrize("row", [3000, 90_000])
def test_the_window_across_a_jump_is_flagged(tmp_path, suffix, row):
    steps = np.arange(100_000)
    columns = {"time": steps / 1000 + 3600 * (steps >= row), "acc": noise(100_000).round(3)}
    path = write_table(tmp_path / f"a.{suffix}", columns)
    flags = te.compute_features([path], preset="mhde", window=2048).flags
    assert [(at, flag) for at, flag in enumerate(flags) if flag] == [(row // 2048, "break")]


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M:%S.%f",
        "%H:%M:%S.%f",
        "%d.%m.%Y,%H:%M:%S.%f",
        "%m/%d/%y %I:%M:%S.%f %p",
        "%H,%M,%S,%f",
        "%H,%M,%S.%f",
    ],
)
@pytest.mark.parametrize("start", ["2024-02-29 23:59:57", "2024-03-01 12:59:57"])
@pytest.mark.parametrize("jump", [0, 3600])
def test_midnight_is_no_break(tmp_path, monkeypatch, form, start, jump):
    monkeypatch.setattr(reader, "_CHUNK", 1 << 17)
    times = pd.Timestamp(start) + pd.to_timedelta(STEPS + 1000 * jump * (STEPS >= 5500), "ms")
    rows = (f"{time},{x}\n" for time, x in zip(times.strftime(form), X, strict=True))
    (tmp_path / "a.csv").write_text("".join(rows))
    recording = opened(tmp_path / "a.csv")
    assert (recording.rate, recording.breaks) == (1000, [5500] * bool(jump))
    assert np.array_equal(recording.samples, [X])


@pytest.mark.parametrize("suffix", ["csv", "parquet", "npz", "tdms"])
@pytest.mark.parametrize("jump", [60, 86_400])
def test_dates_that_jump(tmp_path, suffix, jump):
    times = START + STEPS * 1000 + (STEPS >= 2500) * jump * 10**6
    recording = opened(write_table(tmp_path / f"a.{suffix}", {"when": times, "acc": X}))
    assert (recording.rate, recording.breaks) == (1000, [2500])


@pytest.mark.parametrize(
    ("columns", "breaks"),
    [
        ({"time": STEPS % 2000 / 1000}, [2000, 4000]),
        ({"time": (86_397 + STEPS / 1000) % 86_400}, []),
        ({"micros": (2**32 - 10**6 + STEPS * 1000) % 2**32}, []),
        ({"sec": 1_700_000_000 + STEPS // 1000, "nsec": STEPS % 1000 * 10**6}, []),
        ({"sample": STEPS + 500 * (STEPS >= 10)}, [10]),
        ({"packet": STEPS % 256}, []),
    ],
)
def test_clocks_and_counters_that_start_again(tmp_path, columns, breaks):
    recording = opened(write_table(tmp_path / "a.csv", columns | {"acc": X}))
    assert (recording.channels, recording.breaks) == (("acc",), breaks)


@pytest.mark.parametrize("suffix", TABLE_FORMATS)
@pytest.mark.parametrize("step", [0.0005, 0.01])
def test_a_change_of_rate_is_refused(tmp_path, suffix, step):
    times = np.cumsum(np.where(STEPS < 4000, 0.001, step))
    with pytest.raises(ValueError, match="changes its rate by sample 40"):
        opened(write_table(tmp_path / f"a.{suffix}", {"time": times, "acc": X}))


@pytest.mark.parametrize(("second", "breaks"), [(3, []), (3.001, []), (4, [3000]), (3600, [3000])])
def test_segments_join_with_their_breaks(tmp_path, second, breaks):
    write_segments(tmp_path / "a.tdms", starting(0), starting(second))
    offsets = [starting(0) | {"wf_start_offset": float(offset)} for offset in (0, second)]
    write_segments(tmp_path / "b.tdms", *offsets)
    first, later = np.split(X[None], 2, axis=1)
    time = f"{10 + second // 3600:.0f}:00:{0.5 + second % 3600:06.3f}"
    write_labview(tmp_path / "a.lvm", labview_segment(first), labview_segment(later, time))
    write_labview(tmp_path / "b.lvm", labview_segment(first), labview_segment(later, x0=second))
    write_uff_function(tmp_path / "a.uff", first[0])
    write_uff_function(tmp_path / "a.uff", later[0], start=second)
    for path in tmp_path.iterdir():
        recording = opened(path)
        assert (path.name, recording.rate, recording.breaks) == (path.name, 1000, breaks)
        assert (recording.notes, len(recording.channels)) == ([], 1)
        assert np.array_equal(recording.samples, [X])


def test_uff_blocks_of_several_sensors(tmp_path):
    for date, part in zip(("10:00", "11:00"), np.split(SIGNALS, 2, axis=1), strict=True):
        for node, samples in enumerate(part):
            write_uff_function(tmp_path / "a.uff", samples, node=node + 1, date=date)
    recording = opened(tmp_path / "a.uff")
    assert (recording.channels, recording.units) == (("acc 1Z", "acc 2Z"), ("g", "g"))
    assert recording.breaks == [3000]
    assert np.array_equal(recording.samples, SIGNALS)


def test_segments_of_another_rate_or_name_are_refused(tmp_path):
    write_segments(tmp_path / "rate.tdms", starting(0), starting(3, 0.002))
    write_uff_function(tmp_path / "rate.uff", X)
    write_uff_function(tmp_path / "rate.uff", X, start=6, step=0.002)
    first = labview_segment(SIGNALS)
    write_labview(tmp_path / "rate.lvm", first, labview_segment(SIGNALS, steps=[0.002]))
    write_labview(tmp_path / "name.lvm", first, labview_segment(SIGNALS, names="ba"))
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=rf"(another|different) {path.stem}"):
            opened(path)


def test_channels_that_start_apart_are_refused(tmp_path):
    with TdmsWriter(tmp_path / "a.tdms") as writer:
        channels = [("a", X, starting(0)), ("b", Y, starting(0.5))]
        writer.write_segment([ChannelObject("g", *channel) for channel in channels])
    write_labview(tmp_path / "a.lvm", labview_segment(SIGNALS, "10:00:00.5 10:00:01.0"))
    write_uff_function(tmp_path / "a.uff", X, "a")
    write_uff_function(tmp_path / "a.uff", Y, "b", start=0.5)
    with h5py.File(write_table(tmp_path / "a.h5", {"a": X, "b": Y}, 1000), "r+") as file:
        file["a"].attrs["start_time"] = "2024-03-01T10:00:00"
        file["b"].attrs["start_time"] = "2024-03-01T10:00:00.5"
    write_table(tmp_path / "a.csv", {"t": STEPS / 1000, "a": X, "time": 0.5 + STEPS / 1000, "b": Y})
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=r"start 0\.5 s apart.*`channels`"):
            opened(path)
        assert np.array_equal(opened(path, "b").samples, [Y])


def test_a_file_that_holds_less_than_it_states_says_so(tmp_path, monkeypatch):
    write_labview(tmp_path / "a.lvm", labview_segment(SIGNALS, stated=9000))
    write_labview(tmp_path / "b.lvm", labview_segment(SIGNALS), labview_segment(SIGNALS)[:-9])
    (tmp_path / "a.csv").write_text("Record Length,1e4\n" + "\n".join(map(str, X)))
    path = write_segments(tmp_path / "a.tdms", starting(0))
    path.write_bytes(path.read_bytes()[:-800])
    for chunk in (1 << 20, 1 << 15):
        monkeypatch.setattr(reader, "_CHUNK", chunk)
        for path in tmp_path.iterdir():
            assert [note.kind for note in opened(path).notes] == [ReadingNote.CUT_SHORT]
    with pytest.raises(ValueError, match="states 9000 samples and holds 6000"):
        opened(write_uff_function(tmp_path / "a.uff", X, stated=9000))
