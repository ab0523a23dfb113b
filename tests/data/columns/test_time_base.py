import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nptdms import ChannelObject, TdmsWriter
from scipy.io import savemat

from tests.data.files import (
    TABLE_FORMATS,
    labview_segment,
    noise,
    opened,
    write_labview,
    write_table,
    write_uff_function,
)
from torchentropy.data import read
from torchentropy.data.formats.streams.stream import ReadingNote

STEPS = np.arange(1000)
SIGNALS = noise(2, 1000).round(4)
X, Y = SIGNALS
UNITS = {"s": 1, "ms": 1e-3, "µs": 1e-6, "us": 1e-6, "ns": 1e-9, "min": 60, "h": 3600}


def with_top(folder, top, columns=None):
    (folder / "a.csv").write_text(
        top + "\n" + pd.DataFrame(columns or {"x": X}).to_csv(index=False)
    )
    return folder / "a.csv"


def write_waveform(path, **properties):
    with TdmsWriter(path) as writer:
        writer.write_segment([ChannelObject("g", "a", X, properties)])
    return path


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    name=st.sampled_from(["Time", "t", "Zeit", "Czas", "Tid", "Время", "时间", "x"]),
    form=st.sampled_from(["{} ({})", "{} [{}]", "{}_{}", "{} in {}", "{}/{}"]),
    unit=st.sampled_from(sorted(UNITS)),
    rate=st.sampled_from([10, 1000, 12_000, 25_600, 51_200]),
    suffix=st.sampled_from(["csv", "parquet", "tdms"]),
)
def test_a_time_column_in_any_unit(tmp_path_factory, name, form, unit, rate, suffix):
    columns = {form.format(name, unit): STEPS / rate / UNITS[unit], "acc": X}
    recording = read(write_table(tmp_path_factory.getbasetemp() / f"t.{suffix}", columns), rate=7)
    assert (recording.channels, recording.rate) == (("acc",), rate)


@pytest.mark.parametrize("unit", UNITS)
def test_a_step_in_any_unit_and_format(tmp_path, unit):
    step = 1 / 25_600 / UNITS[unit]
    savemat(tmp_path / "a.mat", {"x": X, "dt": step, "time_unit": unit})
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"], file["t"] = X, STEPS * step
        file["t"].attrs["units"] = unit
    write_waveform(tmp_path / "a.tdms", wf_increment=step, wf_xunit_string=unit)
    write_uff_function(tmp_path / "a.uff", X, step=step, unit=unit.replace("µ", "u"))
    with_top(tmp_path, f"Sample interval: {step} {unit}")
    assert {read(path).rate for path in tmp_path.iterdir()} == {25_600}


@pytest.mark.parametrize(
    "top",
    [
        "Sample rate,25.6,kHz",
        "Sample Rate (kS/s): 25.6",
        "Sampling frequency [Hz];25600",
        "fs = 0.0256 MHz",
        "Device: A1, sample rate: 25600 Hz, range: 2 g",
        "Fréquence d'échantillonnage: 25 600 Hz",
        "Sample rate: 25,600.0 Hz",
        "Sample interval,39.0625,us",
        "Sampling period [ms]: 0.0390625",
        "XIncrement,3.90625e-2\nX Units,ms",
        "Sample rate: 25600\ndt: 0.00004",
        "Sample rate: 25000\ndt: 3.90625e-5",
    ],
)
def test_rates_as_they_are_stated(tmp_path, top):
    assert read(with_top(tmp_path, top), rate=7).rate == 25_600


@pytest.mark.parametrize(
    ("top", "columns", "cause"),
    [
        ("Sample rate: 25.600 Hz", None, "ambiguous"),
        ("Sample rate: 25,600 Hz", None, "ambiguous"),
        ("", {"time": STEPS * 2, "x": X}, "no unit"),
        ("", {"time": 45_352 + STEPS / 86_400_000, "x": X}, "may count days"),
        ("", {"time": 45_352 + STEPS / 86_400, "x": X}, "may count days"),
        ("", {"Time (ticks)": STEPS / 1000, "x": X}, "not in a unit of time"),
        ("", {"Distance (mm)": STEPS / 1000, "x": X}, "not in a unit of time"),
        ("", {"Time (s)": np.cumsum(np.abs(Y)), "x": X}, "not evenly spaced"),
    ],
)
def test_a_doubtful_rate_is_left_to_the_user(tmp_path, top, columns, cause):
    recording = opened(with_top(tmp_path, top, columns))
    assert recording.rate is None
    assert recording.notes[0].kind == ReadingNote.NO_RATE
    assert cause in recording.notes[0].facts["cause"]
    recording = opened(tmp_path / "a.csv", rate=500)
    assert (recording.rate, recording.notes) == (500, [])


@pytest.mark.parametrize("suffix", TABLE_FORMATS)
def test_a_stated_rate_against_the_time_column(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    assert read(write_table(path, {"t_s": STEPS / 25_600, "x": X}, 25_000)).rate == 25_600
    assert read(write_table(path, {"t_s": STEPS / 997.3, "x": X}, 1000)).rate == 1000
    with pytest.raises(ValueError, match=r"1000 Hz.* fs .*500 Hz.*`rate`"):
        read(write_table(path, {"t_s": STEPS / 500, "x": X}, 1000))
    assert read(path, rate=500).rate == 500


def test_each_channel_goes_by_its_own_time(tmp_path):
    slow = np.r_[STEPS[:400] / 400, np.full(600, np.nan)]
    columns = {"Time 1 (s)": STEPS / 1000, "a": X, "Time 2 (s)": slow, "b": Y + 0 * slow}
    path = write_table(tmp_path / "a.csv", columns)
    with pytest.raises(ValueError, match=r"rates.* a .*1000 Hz.* b .*400 Hz"):
        read(path)
    recording = read(path, "b")
    assert recording.rate == 400
    assert np.array_equal(recording.samples, [Y[:400]])


def test_labview_steps_are_each_channels_own(tmp_path):
    path = write_labview(tmp_path / "a.lvm", labview_segment(SIGNALS, steps=[0.001, 0.0005]))
    assert [read(path, name).rate for name in "ab"] == [1000, 2000]
    with pytest.raises(ValueError, match="different rates"):
        read(path)
    write_labview(path, labview_segment(SIGNALS, steps=["1.000000"]))
    assert (read(path).rate, read(path, rate=50).rate) == (None, 50)


def test_tdms_goes_by_the_increment_and_not_the_setting(tmp_path):
    path = write_waveform(tmp_path / "a.tdms", wf_increment=1 / 25_600, fs=20_000.0)
    assert read(path).rate == 25_600
    assert read(write_waveform(path, wf_increment=1.0, fs=20_000.0)).rate == 20_000
    assert read(write_waveform(path, wf_increment=1.0, wf_xunit_string="ms")).rate == 1000


@pytest.mark.parametrize(
    "contents",
    [
        {"ch0": X, "ch1": Y, "ch0_fs": 1000, "dt_ch1": 0.0005},
        {"data": SIGNALS.T, "fs": [1000, 2000]},
        {"ch0": {"x": X, "fs": 1, "fs_unit": "kHz"}, "ch1": {"x": Y, "dt": 0.5, "dtUnits": "ms"}},
    ],
)
def test_rates_that_belong_to_one_variable(tmp_path, contents):
    savemat(tmp_path / "a.mat", contents)
    assert [read(tmp_path / "a.mat", name).rate for name in ("ch0", "ch1")] == [1000, 2000]
    with pytest.raises(ValueError, match="different rates"):
        read(tmp_path / "a.mat")


def test_structs_that_describe_their_axis(tmp_path):
    def signal(step, label):
        axis = {"start_value": 0, "increment": step, "quantity": {"label": label}}
        return {"x_values": axis, "y_values": {"values": X}}

    contents = {"slow": signal(0.5, "ms"), "fast": signal(1e-4, "s"), "fft": signal(2, "Hz")}
    savemat(tmp_path / "a.mat", contents)
    assert [read(tmp_path / "a.mat", name).rate for name in ("slow", "fast")] == [2000, 10_000]
    with pytest.raises(ValueError, match="function of Hz"):
        read(tmp_path / "a.mat", "fft")


def test_time_in_a_struct_of_its_own(tmp_path):
    times = [{"Name": "", "Data": STEPS[:count] / rate} for count, rate in ((1000, 8000), (99, 80))]
    signals = [{"Name": "vibration", "Data": X}, {"Name": "speed", "Data": Y[:99] + 900}]
    savemat(tmp_path / "a.mat", {"run": {"X": times, "Y": signals}})
    for wanted in (None, "vibration", 2):
        recording = read(tmp_path / "a.mat", wanted)
        assert recording.rate == 8000
        assert np.array_equal(recording.samples, [X])


@pytest.mark.parametrize("axis", ["Hz", "order", "rpm"])
def test_a_function_of_something_else_is_no_time_signal(tmp_path, axis):
    write_waveform(tmp_path / "unit.tdms", wf_increment=0.01, wf_xunit_string=axis)
    write_waveform(
        tmp_path / "name.tdms", wf_increment=0.01, wf_xname=axis.replace("Hz", "Frequency")
    )
    write_uff_function(
        tmp_path / "a.uff", X, axis={"Hz": 18, "rpm": 19, "order": 20}[axis], unit=""
    )
    write_uff_function(tmp_path / "b.uff", X, axis=0, unit=axis)
    write_table(tmp_path / "a.csv", {f"x [{axis}]": STEPS / 100, "a": X})
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="not a time signal"):
            read(path)


def test_names_like_cwrus_give_way_to_any_other_rate(tmp_path):
    path = tmp_path / "105.mat"
    savemat(path, {"X105_DE_time": noise(121_265, 1)})
    assert (read(path).rate, read(path, rate=25_600).rate) == (12_000, 25_600)
    savemat(path, {"X105_DE_time": X, "fs": 20_000})
    assert read(path, rate=25_600).rate == 20_000
    savemat(path, {"X105_DE_time": (noise(121_265, 1) * 900).round() * 0.000162})
    assert read(path, rate=25_600).rate == 12_000


UNEVEN = np.cumsum(1 + np.abs(4 * Y).round()) / 1000
STAMPS = pd.Timestamp("2025-03-04") + pd.to_timedelta(UNEVEN, "s")


@pytest.mark.parametrize(
    "times",
    [
        {"Time (s)": UNEVEN},
        {"t_ms": UNEVEN * 1000},
        {"time": UNEVEN},
        {"time": STEPS / 250},
        {"when": STAMPS},
        {"t_ms": np.cumsum(1 + (Y > 0.5))},
        {"Time (s)": UNEVEN / 20},
    ],
)
def test_times_that_contradict_the_stated_rate(tmp_path, times):
    path = with_top(tmp_path, "Sample rate: 1 kHz", times | {"x": X})
    with pytest.raises(ValueError, match=r"1000 Hz.*steps apart.*`rate`"):
        read(path)
    assert read(path, rate=200).rate == 200


@pytest.mark.parametrize(
    "times",
    [
        STEPS + Y / 4,
        STEPS // 32 * 32 + STEPS % 32 / 100,
        STEPS // 16 * 16,
        STEPS + Y / 4 + 5000 * (STEPS // 300),
        STEPS % 400 + Y / 5,
    ],
    ids=["jitter", "bursts", "coarse", "breaks", "restarts"],
)
def test_uneven_times_that_bear_out_the_stated_rate(tmp_path, times):
    path = with_top(tmp_path, "Sample rate: 1 kHz", {"t_ms": times, "x": X})
    assert read(path).rate == 1000


@pytest.mark.parametrize("suffix", TABLE_FORMATS)
@pytest.mark.parametrize("rows", [slice(None), slice(1, None)])
@pytest.mark.parametrize("sign", [1, -1])
def test_pairs_of_minimum_and_maximum(tmp_path, suffix, rows, sign):
    times, pairs = (STEPS // 2 / 1000)[rows], sign * np.sort(X.reshape(-1, 2)).ravel()[rows]
    with pytest.raises(ValueError, match="minimum and a maximum"):
        read(write_table(tmp_path / f"a.{suffix}", {"t_s": times, "x": pairs}), rate=2000)
    # A clock that is too coarse for its rate also gives each time two rows.
    assert read(write_table(tmp_path / f"b.{suffix}", {"t_s": times, "x": X[rows]})).rate == 2000
