import numpy as np
import pandas as pd
import pytest

from tests.data.files import TABLE_FORMATS, noise, opened, write_table
from torchentropy.data import read
from torchentropy.data.columns.side_channels import COUNTER, FLAG, SLOW
from torchentropy.data.formats.streams.stream import ReadingNote

STEPS = np.arange(3000)
SIGNAL, OTHER = noise(2, 3000).round(4)
HELD = 20 + noise(30).round(2).repeat(100)


@pytest.mark.parametrize("suffix", TABLE_FORMATS)
def test_side_channels_are_left_out_but_keep_their_place(tmp_path, suffix):
    columns = {"packet": STEPS % 256, "acc": SIGNAL, "temp_C": 40 + OTHER / 10}
    path = write_table(tmp_path / f"a.{suffix}", columns | {"valid": (OTHER > 0).astype("u1")})
    recording = opened(path)
    assert recording.channels == ("acc",)
    assert np.array_equal(recording.samples, [SIGNAL])
    (note,) = recording.notes
    assert note.kind == ReadingNote.SIDE_CHANNELS
    assert note.facts == {"channels": {"packet": COUNTER, "temp_C": SLOW, "valid": FLAG}}
    for wanted in ([1, 2], ["acc", "temp_c"]):
        recording = opened(path, wanted)
        assert (recording.channels, recording.notes) == (("acc", "temp_C"), [])
        assert np.array_equal(recording.samples, [SIGNAL, columns["temp_C"]])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("frame", STEPS % 4),
        ("pkt_no", STEPS // 32 % 16),
        ("Zähler", (STEPS + 65_000) % 65_536),
        ("status", np.zeros(3000)),
        ("accValid", np.ones(3000)),
        ("CRC", (OTHER * 9000).round()),
        ("Temperatur [°C]", OTHER / 10 + 21),
        ("acc_temp", np.linspace(-2, 2, 3000) + OTHER / 1000),
        ("温度", OTHER + 60),
        ("Speed (rpm)", OTHER + 1500),
        ("Drehzahl", np.zeros(3000)),
        ("motor_load", OTHER + 75),
        ("Torque_Nm", OTHER + 75),
        ("vbat", OTHER / 100 + 3.7),
        ("Czas", np.cumsum(OTHER > 0)),
        ("Öl", HELD),
        ("oil", np.where(STEPS % 100, np.nan, HELD)),
        ("", HELD),
        ("", OTHER > 0),
        ("", STEPS % 256),
        ("", STEPS % 500 / 1000),
    ],
)
def test_kinds_of_side_channel(tmp_path, name, values):
    table = pd.DataFrame({name: np.array(values, float), "acc": SIGNAL})
    table.to_csv(tmp_path / "a.csv", index=False, header=bool(name))
    assert np.array_equal(read(tmp_path / "a.csv").samples, [SIGNAL])
    assert np.array_equal(read(tmp_path / "a.csv", 1).samples, [SIGNAL])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("temp", OTHER),
        ("speed", OTHER),
        ("Speed (mm/s)", OTHER + 9),
        ("load_side", (OTHER * 30 + 2048).round()),
        ("run_1500rpm", (OTHER * 30 + 2048).round()),
        ("high speed shaft", OTHER + 9),
        ("acc_z", OTHER > 0),
        ("stuck", np.where(STEPS < 40, OTHER, 0.5)),
        ("lost", np.where(STEPS < 40, OTHER, np.nan)),
        ("quiet", (OTHER / 5 + 512).round()),
        ("sway", (3 * np.sin(STEPS / 100)).round()),
        ("state", OTHER),
    ],
)
def test_sensors_that_resemble_one_are_kept(tmp_path, name, values):
    path = write_table(tmp_path / "a.csv", {"acc": SIGNAL, name: np.array(values, float)})
    assert read(path).channels == ("acc", name)


def test_a_mask_in_a_bare_matrix(tmp_path):
    np.save(tmp_path / "a.npy", np.array([OTHER > 0, SIGNAL], np.float32))
    assert read(tmp_path / "a.npy").channels == ("ch1",)


def test_a_file_of_side_channels_is_refused_unless_one_is_named(tmp_path):
    path = write_table(tmp_path / "a.csv", {"time": STEPS, "temp": HELD, "rpm": OTHER + 1500})
    with pytest.raises(ValueError, match=r"no vibration.* temp .*`channels`"):
        read(path)
    assert np.array_equal(read(path, "temp").samples, [HELD])


@pytest.mark.parametrize("suffix", TABLE_FORMATS)
def test_newest_first_is_turned_round(tmp_path, suffix):
    path = write_table(tmp_path / f"a.{suffix}", {"time": STEPS[::-1] / 1000, "acc": SIGNAL[::-1]})
    recording = opened(path)
    assert (recording.rate, recording.breaks) == (1000, [])
    assert np.array_equal(recording.samples, [SIGNAL])
    assert recording.notes[0].kind == ReadingNote.TIME_BACKWARDS


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("time", [STEPS / 1000, pd.date_range("2024", periods=3000, freq="1ms")])
def test_newest_first_in_text(tmp_path, header, time):
    table = pd.DataFrame({"t": time, "acc": SIGNAL})[::-1]
    table.to_csv(tmp_path / "a.csv", index=False, header=header)
    assert np.array_equal(read(tmp_path / "a.csv").samples, [SIGNAL])


def test_read_logs_what_it_left_out(tmp_path, caplog):
    read(write_table(tmp_path / "a.csv", {"index": STEPS, "acc": SIGNAL}))
    assert not caplog.records
    read(write_table(tmp_path / "a.csv", {"acc": SIGNAL, "rpm": HELD}))
    (record,) = caplog.records
    path, note = record.args
    assert (path.name, note.facts) == ("a.csv", {"channels": {"rpm": SLOW}})
