"""What a page says happened, against what was put there."""

import re
import tracemalloc
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import torchentropy as te
from tests.archive.archives import WINDOW, noise, save
from tests.report.pages import opening, read_run, shown_text, steady
from torchentropy.monitoring.inspection import overview, series
from torchentropy.monitoring.inspection.overview import Overview
from torchentropy.report import publish
from torchentropy.report.findings.answer import feature_answer
from torchentropy.report.findings.inputs import data_cautions
from torchentropy.report.plots.series import series_charts
from torchentropy.report.plots.style import drawing

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def answer(table):
    return feature_answer(Overview(table))


@pytest.mark.slow
@given(st.integers(6, 3000), st.sampled_from([1, 2, 10]), st.integers(0, 99))
def test_noise_is_no_change(recordings, windows, seed):
    first, caveat = answer(steady(recordings, windows, seed))
    assert first.startswith("No change stands out")
    assert "does not show the machine healthy" in caveat


@given(st.integers(30, 500), st.floats(0.2, 1), st.floats(5, 40), st.integers(0, 99))
def test_a_step_is_named_by_its_file_even_if_it_is_the_last(recordings, share, decibels, seed):
    table, first = steady(recordings, 2, seed), round(share * recordings)
    table.marks["level"][2 * (first - 1) :] += decibels
    [change] = Overview(table).changes
    assert change.lead.size == pytest.approx(decibels, abs=1)
    assert answer(table)[0].startswith(f"At {first:05}.wav, the level of x rises by")


def test_a_slope_is_a_drift_from_where_it_begins():
    table = steady(200)
    table.marks["level"][:, 0] += 0.3 * (np.arange(200) - 119).clip(0)
    [change] = Overview(table).changes
    assert (change.kind, change.reached) == ("drift", pytest.approx(199, abs=2))
    assert change.first == pytest.approx(120, abs=3)


def test_the_largest_lasting_rise_opens_and_the_other_changes_are_named():
    table = steady(1000)
    level = table.marks["level"][:, 0]
    level[100] += 25
    level[200:] += 5
    level[400:430] += 15
    level[560:600] += 2
    level[800:] += np.linspace(0, 12, 200)
    changes = Overview(table).changes
    assert [change.first for change in changes] == [pytest.approx(805, abs=10), 200, 400, 100]
    assert [change.last for change in changes] == [999, 999, 429, 100]
    first, second, brief, _ = answer(table)
    assert first.startswith(f"From {changes[0].first + 1:05}.wav, the level of x rises by 1")
    assert second.startswith("At 00201.wav")
    assert brief.startswith("At 00101.wav")
    assert brief.endswith("has 1 more.")


@pytest.mark.slow
def test_the_page_and_the_run_do_not_date_a_rise_by_a_bump_before_it(tmp_path):
    table = steady(600)
    table.marks["level"][200:360] += 2
    table.marks["level"][440:, 0] += np.linspace(0, 20, 160)
    publish(table, report=tmp_path / "page.html", logdir=tmp_path / "runs")
    text = opening(tmp_path / "page.html")
    assert int(re.match(r"From (\d+).wav", text)[1]) == pytest.approx(441, abs=10)
    [events] = (tmp_path / "runs").glob("*features-1/events*")
    assert text.startswith(shown_text(read_run(events.parent), "Answer").texts[0])


def test_a_rise_that_partly_goes_away_says_how_much_lasts():
    table = steady(300)
    table.marks["level"][:, 0] += np.interp(range(300), [99, 100, 130, 150], [0, 12, 12, 8])
    assert re.search(r"by 12 dB .* of which [78]\.\d dB last until the end", answer(table)[0])


def test_the_restart_after_one_long_stop_is_no_rise():
    table = steady(100)
    table.marks["level"][40:60] -= 30
    [change] = Overview(table).changes
    assert (change.first, change.last, round(change.lead.size)) == (40, 59, -30)


def test_a_rise_out_of_a_stop_is_measured_from_the_running_before_it():
    table = steady(100)
    table.marks["level"][60:70] -= 30
    table.marks["level"][70:] += 10
    rise = Overview(table).changes[0]
    assert (rise.first, rise.lead.size) == (70, pytest.approx(10, abs=1))


def test_a_run_that_ends_high_is_named_though_its_scatter_hides_the_rise():
    swings = np.array([0, 2, -2, 1, -1, 3, -3, 0, 2, -2, 1, 0])
    table = steady(12)
    table.marks["level"][:, 0] += swings + 8 * (np.arange(12) >= 9)
    assert not Overview(table).changes
    level = table.marks["level"][:, 0]
    assert answer(table)[0].endswith(
        f"in 00012.wav (by {level[-1] - np.median(level[:5]):.1f} dB)."
    )
    fleet = steady(24, label=lambda number: "fan" if number < 12 else "pump")
    fleet.marks["level"][:, 0] += np.tile(swings, 2) + 8 * (np.arange(24) >= 21)
    [ending] = (text for text in answer(fleet) if text.startswith("At the end"))
    assert re.findall(r"\d+\.wav", ending) == ["00024.wav"]


def test_a_slow_rise_never_reads_as_no_change():
    for seed in range(20):
        table = steady(300, seed=seed)
        table.marks["level"][:, 0] += np.linspace(0, 4, 300)
        text = " ".join(answer(table))
        assert text.startswith(("From ", "At the end"))
        assert "No change" not in text


def test_many_bursts_do_not_crowd_out_changes_of_another_kind():
    table = steady(1000)
    level = table.marks["level"][:, 0]
    for first in range(50, 500, 50):
        level[first : first + 6] += 8
    level[800:] -= 30
    table.values[650:, 2] += 30
    assert {800, 650} <= {change.first for change in Overview(table).changes}


@pytest.mark.slow
def test_the_numbers_of_close_changes_do_not_run_together():
    table = steady(1000)
    table.marks["level"][[860, 950, 960, 970, 980], 0] += [10, 30, 25, 20, 15]
    with drawing():
        figure = next(series_charts(Overview(table))).narrow
        figure.draw_without_rendering()
        [top] = figure.axes[0].child_axes
        boxes = [label.get_window_extent().padded(3) for label in top.get_xticklabels()]
    assert boxes
    assert not any(left.overlaps(right) for left, right in combinations(boxes, 2))


def test_bursts_in_one_window_of_each_recording_are_a_lasting_change():
    table = steady(100, 10)
    table.marks["level"][603::10] += 15
    assert answer(table)[0].startswith("At 00061.wav, the level of x rises in some windows by 1")


def test_one_change_in_many_features_is_told_once():
    table = steady(100)
    table.values[60:] += np.arange(20, 60, 5)
    [change] = Overview(table).changes
    assert (change.first, change.is_level, len(change.features)) == (60, False, 3)


def test_a_rise_leads_though_the_machine_then_stops():
    table = steady(100)
    table.marks["level"][80:] += 10
    table.marks["level"][95:] -= 50
    first, *rest = answer(table)
    assert first.startswith("At 00081.wav, the level of x rises")
    assert rest[0].startswith("At 00096.wav, the level of x falls by 50 dB")


@pytest.mark.parametrize(("period", "running"), [(2, 1), (24, 8), (7, 5)])
def test_stops_and_starts_are_no_changes_and_hide_none(period, running):
    table = steady(200)
    table.marks["level"][np.arange(200) % period >= running] -= 30
    assert answer(table)[0].startswith("No change stands out")
    assert "as when a machine stops" in next(data_cautions(Overview(table)))
    table.marks["level"][168:] += 8
    assert answer(table)[0].startswith("At 00169.wav, the level of x rises by")


def test_bursts_that_begin_late_are_not_taken_for_the_usual_running():
    table = steady(200)
    table.marks["level"][80::2] += 20
    assert not answer(table)[0].startswith("No ")
    assert not [*data_cautions(Overview(table))]


@pytest.mark.slow
@pytest.mark.parametrize("most", [series.MOST_VALUES, 9_000], ids=["whole", "joined"])
@pytest.mark.parametrize("column", ["level", "feature"])
@pytest.mark.parametrize(
    ("recordings", "place"), [(1, "18,235.90 s of 00001.wav"), (10_000, "1.02 s of 07124.wav")]
)
def test_one_window_of_100_000_is_found(monkeypatch, recordings, place, column, most):
    monkeypatch.setattr(series, "MOST_VALUES", most)
    table = steady(recordings, 100_000 // recordings)
    (table.marks["level"][:, 0] if column == "level" else table.values[:, 3])[71_234] += 15
    shown = Overview(table)
    [change] = shown.changes
    assert (change.kind, change.window) == ("brief", 71_234)
    assert feature_answer(shown)[0].startswith(f"At {place}, ")
    with drawing():
        chart = [*series_charts(shown)][column == "feature"]
    band = chart.figure.axes[0].collections[0].get_paths()[0]
    assert band.vertices[:, 1].max() == pytest.approx(change.lead.after)


def test_the_feature_that_jumps_is_shown_before_one_that_drifts():
    table = steady(200)
    table.values[:, 1] += np.linspace(0, 6, 200)
    table.values[197:, 5] += 30
    shown = Overview(table)
    assert [shown.columns[at].label for at in shown.ranking[:2]] == ["node5", "node1"]


def test_a_change_is_sought_within_a_class_and_a_failing_one_comes_first():
    table = steady(80, label=lambda number: "fan" if number < 40 else "pump")
    table.marks["level"][40:] += 20
    assert not Overview(table).changes
    assert "The loudest, pump, is 20 dB above the quietest, fan" in answer(table)[0]
    table.marks["level"][30:40] += 10
    assert answer(table)[0].startswith("Within fan, at 00031.wav, the level of x rises")


def test_every_machine_that_fails_is_named():
    table = steady(600, label=lambda number: f"m{number // 100}")
    for machine, decibels in enumerate([30, 25, 0, 15, 10, 6]):
        table.marks["level"][100 * machine + 70 : 100 * machine + 100] += decibels
    text = " ".join(answer(table)[:3])
    assert re.findall(r"m\d", text) == ["m0", "m1", "m3", "m4", "m5"]
    assert len(Overview(table).changes) == 5


def test_a_steep_rise_at_the_end_of_a_short_run_is_named():
    table = steady(26, label=lambda number: "fan" if number < 13 else "pump")
    table.marks["level"][-4:, 0] += [5, 10, 15, 20]
    assert answer(table)[0].startswith("Within pump, at 00023.wav, the level of x rises by 20 dB")


def test_a_step_that_takes_two_recordings_says_so():
    table = steady(100)
    table.marks["level"][80:, 0] += [12, *[20] * 19]
    assert re.match(r"At 00081.wav, .* by 2[01] dB .* over [2-5] recordings", answer(table)[0])


def test_a_few_undated_recordings_are_not_joined_into_one_run():
    table = steady(3, 100)
    table.marks["level"] += np.repeat([[0], [4], [8]], 100, axis=0)
    span = np.ptp(table.marks["level"].reshape(3, -1).mean(axis=1))
    assert f"x is {span:.1f} dB higher in 00003.wav than in 00001.wav" in answer(table)[0]
    assert not Overview(table).changes
    table.marks["level"][80:100] += 20
    table.marks["level"][280:] += 12
    first, second, *_ = answer(table)
    assert first.startswith("At 20.48 s of 00001.wav, the level of x rises by 20 dB")
    assert second.startswith("At 20.48 s of 00003.wav, the level of x rises by 12 dB")


def test_a_peak_that_the_scatter_hides_is_told_all_the_same():
    table = steady(20)
    table.marks["level"][:, 0] += [0, 3, -3] * 4 + [6, 12, 6, 0, 3, -3, 0, 0]
    assert not Overview(table).changes
    assert re.match(r"The level varies by 1[56] dB .* highest at 00014.wav", answer(table)[0])


def test_one_sensor_of_one_machine_that_dies_is_told(tmp_path):
    recorded(tmp_path / "fan", range(12), [[1, 1]] * 12)
    recorded(tmp_path / "pump", range(12), [[1, number < 9] for number in range(12)])
    text = " ".join(answer(te.compute_features(tmp_path, window=WINDOW)))
    assert "From pump/9.wav on, there is no usable signal in ch1" in text
    assert "No change" not in text


def test_undated_recordings_among_dated_ones_are_told(tmp_path):
    recorded(tmp_path, ["2024-01-01", "2024-01-02", "spare"], [[1]] * 3)
    [caution] = data_cautions(Overview(te.compute_features(tmp_path, window=WINDOW)))
    assert caution.endswith("out of order: spare.wav.")


def test_a_small_class_outlasts_the_sampling(monkeypatch):
    monkeypatch.setattr(overview, "SAMPLED_WINDOWS", 100)
    shown = Overview(steady(1000, 5, label=lambda number: "rare" if number == 333 else "usual"))
    assert pd.Series(shown.labels).value_counts().to_dict() == {
        "rare": 5,
        "usual": pytest.approx(50, abs=20),
    }


def recorded(folder, names, gains):
    for number, (name, gain) in enumerate(zip(names, gains, strict=True)):
        save(folder / f"{name}.wav", noise(number, *np.shape(gain), 4 * WINDOW) * np.c_[gain], 1000)
    return folder


def test_dates_give_the_order_across_folders_of_months(tmp_path):
    days = pd.date_range("2024-01-20", periods=30)
    names = [f"{day:%Y-%m}/{day:%b %d %Y}" for day in days[::-1]]
    recorded(tmp_path, names, [[10 if day.month == 2 else 1] for day in days[::-1]])
    first = answer(te.compute_features(tmp_path, window=WINDOW))[0]
    assert first.startswith("At Feb 01 2024.wav (2024-02-01), the level of ch0 rises by 20 dB")


def test_two_machines_are_not_joined_into_one_run(tmp_path):
    days = [f"2024-01-{day:02}" for day in range(1, 16)]
    folders = [recorded(tmp_path / name, days, [[len(name)]] * 15) for name in ("a", "loud")]
    shown = Overview(te.compute_features(folders, window=WINDOW))
    assert (shown.classes, shown.changes) == (["a", "loud"], [])


def test_dead_and_unreadable_recordings_are_gaps_and_an_unseen_end_is_told(tmp_path):
    recorded(tmp_path, range(20), [[number not in (5, 6, 19)] for number in range(20)])
    (tmp_path / "12.wav").write_bytes(b"RIFF and no more")
    shown = Overview(te.compute_features(tmp_path, window=WINDOW))
    with drawing():
        x, y = next(series_charts(shown)).figure.axes[0].lines[0].get_data()
    assert set(range(1, 21)) - set(x[~np.isnan(y)]) == {6, 7, 13, 20}
    assert np.nanmax(np.diff(x + 0 * y)) == 1
    assert not shown.changes
    assert feature_answer(shown)[0].startswith("From 19.wav on, there is no usable signal in ch0")
    dead, failed = data_cautions(shown)
    assert dead.endswith("in 5.wav, 6.wav and 19.wav.")
    assert failed == "1 file could not be read: 12.wav."


def test_neither_a_dead_sensor_nor_clipping_hides_a_failure(tmp_path):
    for number in range(20):
        live = (noise(number, 4 * WINDOW) * (30 if number >= 17 else 1)).clip(-10, 10)
        save(tmp_path / f"{number}.wav", np.stack([0 * live, live]), 1000)
    table = te.compute_features(tmp_path, window=WINDOW)
    assert (table.flags != "").all()
    assert answer(table)[0].startswith("At 17.wav, the level of ch1 rises")


@pytest.mark.slow
def test_a_store_is_read_in_pieces_and_gives_its_own_means_and_extremes(tmp_path, monkeypatch):
    folder = tmp_path / "in"
    for number in range(12):
        save(folder / f"{number}.npy", noise(number, 5_000 + 500 * number))
    te.extract(folder, tmp_path / "store", window=WINDOW, hop=1, device="cpu")
    monkeypatch.setattr(overview, "_VALUES_AT_ONCE", 5_000)
    monkeypatch.setattr(overview, "SAMPLED_WINDOWS", 100)
    tracemalloc.start()
    shown = Overview(tmp_path / "store")
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    frame = pd.read_parquet(tmp_path / "store")
    assert held < frame.iloc[:, 4:].to_numpy().nbytes / 4
    by_file = frame.iloc[:, 4:].astype(float).groupby(frame["source"], sort=False)
    np.testing.assert_allclose(shown.time_series.means[:, 1:], by_file.mean())
    np.testing.assert_array_equal(
        shown.time_series.extremes[:, :, 1:], [by_file.min(), by_file.max()]
    )
    peaks = np.take_along_axis(
        frame.iloc[:, 4:].to_numpy(), shown.time_series.extreme_windows[1, :, 1:], 0
    )
    np.testing.assert_array_equal(peaks, by_file.max())


def test_a_sampled_table_says_what_it_cannot_show():
    table = steady(20, 10)
    parts = {name: vars(table)[name][::4] for name in ("rows", "values", "flags", "marks")}
    [caution] = data_cautions(Overview(replace(table, **parts)))
    assert caution.startswith("Only 50 of 200 windows")


@pytest.mark.slow
def test_the_ims_bearing_drifts_from_its_fault_and_is_steady_before(real_data):
    table = te.compute_features(real_data / "ims-test2", rate=20_480)
    change = Overview(table).changes[0]
    assert (change.kind, change.lead.column) == ("drift", 0)
    assert change.first == pytest.approx(45, abs=2)
    assert answer(table.without([*table.recordings][40:]))[0].startswith("No change stands out")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bearing", "earliest", "latest"),
    [
        ("1_1", 1300, 1400),
        ("1_2", 820, 830),
        ("2_1", 870, 880),
        ("2_2", 745, 755),
        ("3_1", 488, 495),
        ("3_2", 1575, 1590),
    ],
)
def test_each_femto_run_opens_where_its_failure_begins(real_data, bearing, earliest, latest):
    """The bounds were read off plots of the RMS."""
    path = real_data / "femto-runs" / f"Bearing{bearing}.flac"
    change = Overview(te.compute_features(path, window=2560)).changes[0]
    levels = 20 * np.log10(soundfile.read(path)[0].reshape(-1, 2560, 2).std(axis=1))
    assert change.is_lasting_rise
    assert earliest <= change.first <= latest
    # 2_2 has risen before, and its last rise alone is of about 10 dB.
    assert change.lead.size > (9 if bearing == "2_2" else 10)
    assert change.lead.after == pytest.approx(levels[-30:, change.lead.column].max(), abs=3)
