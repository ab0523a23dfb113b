import numpy as np
import pandas as pd
import pytest

from tests.data.files import noise
from torchentropy.data import read
from torchentropy.data.columns.rates import parse_rate, rate_from_step

COUNT = 5000
STEPS = np.arange(COUNT)
SIGNAL = noise(COUNT).round(5)


def read_table(folder, columns, header=True, **options):
    pd.DataFrame(columns).to_csv(folder / "table.csv", index=False, header=header)
    return read(folder / "table.csv", **options)


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(
    ("name", "values", "rate"),
    [
        ("index", STEPS, None),
        ("Nr.", STEPS + 1, None),
        ("Zeit", (STEPS / 48_000).round(6), 48_000),
        ("t", (STEPS / 12_000).round(4), 12_000),
        ("time", STEPS / 48_828, 48_828),
        ("time", STEPS / 10, None),
        ("timestamp", 1.7e9 + STEPS / 1000, 1000),
        ("timestamp", 1_700_000_000 + STEPS // 2000, None),
        ("time", (STEPS + 500 * (STEPS > 3000)) / 2048, 2048),
        ("millis", np.cumsum(np.random.default_rng(0).integers(0, 5, COUNT)), None),
    ],
)
def test_time_and_index_columns_are_no_signals(tmp_path, name, values, rate, header):
    recording = read_table(tmp_path, {name: values, "acc": SIGNAL}, header)
    assert np.array_equal(recording.samples, [SIGNAL])
    assert recording.rate == rate


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("DE_time", noise(COUNT, seed=1)),
        ("sample", noise(COUNT, seed=1)),
        ("sway", np.sin(STEPS / 2000)),
        ("drift", STEPS / 100 + noise(COUNT, seed=1)),
        ("angle", STEPS % 360),
        ("trigger", 5.0 * (STEPS > 2000)),
        ("dead", np.zeros(COUNT)),
    ],
)
def test_slow_or_oddly_named_signals_are_kept(tmp_path, name, values, header):
    recording = read_table(tmp_path, {name: values, "acc": SIGNAL}, header)
    assert np.array_equal(recording.samples, [values, SIGNAL])


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("start", [8 * 3600 + 25.15, 9 * 3600 - 0.05, 0.3])
def test_clock_columns_are_no_signals(tmp_path, start, header):
    micros = np.round((start + STEPS / 25_600) * 1e6).astype(int)
    clock = {"hour": micros // 3_600_000_000, "minute": micros // 60_000_000 % 60}
    clock |= {"second": micros // 1_000_000 % 60, "microsecond": micros % 1_000_000}
    recording = read_table(tmp_path, clock | {"h": SIGNAL, "v": -SIGNAL}, header)
    assert np.array_equal(recording.samples, [SIGNAL, -SIGNAL])
    assert recording.rate == 25_600


def test_small_counts_are_not_taken_for_a_clock(tmp_path):
    counts = np.random.default_rng(0).integers(0, 20, (6, COUNT))
    assert np.array_equal(read_table(tmp_path, counts.T, header=False).samples, counts)


def test_the_given_rate_wins_only_over_an_assumed_one(tmp_path):
    assert read_table(tmp_path, {"time": STEPS / 100, "x": SIGNAL}, rate=1e5).rate == 1e5
    assert read_table(tmp_path, {"time (s)": STEPS / 100, "x": SIGNAL}, rate=1e5).rate == 100
    with pytest.raises(ValueError, match="positive"):
        read_table(tmp_path, {"x": SIGNAL}, rate=0)


@pytest.mark.parametrize(
    ("step", "rate"),
    [
        (0.000977, 1024),
        (0.000039, 25_600),
        (0.000083, 12_000),
        (0.00002, 50_000),
        (0.000015, 200_000 / 3),
        (1 / 48_828, 48_828),
        (float(np.float32(1 / 44_100)), 44_100),
    ],
)
def test_rounded_steps(step, rate):
    assert rate_from_step(step) == pytest.approx(rate, rel=1e-5)


def test_typed_rates():
    for typed in ("25600", "25.6 kHz", "25,6kHz", "25 600 Hz", "2.56e4", "25,600.0", "25.600,0"):
        assert parse_rate(typed) == 25_600
    with pytest.raises(ValueError, match="ambiguous"):
        parse_rate("25.600")
