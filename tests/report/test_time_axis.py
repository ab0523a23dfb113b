from datetime import UTC, datetime, timedelta, timezone

import numpy as np
from matplotlib.figure import Figure

from torchentropy.report.plots.time_axis import TimeAxis, date_places, distinct_dates

START = datetime(2024, 3, 1)


def test_a_line_and_its_band_are_open_at_a_long_pause():
    places = date_places([START + timedelta(days) for days in (0, 1, 2, 4, 30, 31)])
    axis, axes, values = TimeAxis.of_dates("Date", places), Figure().subplots(), np.arange(6.0)
    line = axis.draw_line(axes, values, "C0", width=1)
    np.testing.assert_array_equal(line.get_ydata(), [0, 1, 2, 3, np.nan, 4, 5])
    axis.draw_band(axes, values - 1, values + 1, "C0")
    assert len(axes.collections[0].get_paths()) == 2


def test_a_time_stands_where_its_own_clock_shows_it():
    zones = [None, UTC, timezone(timedelta(hours=8))]
    places = date_places([None, *(START.replace(tzinfo=zone) for zone in zones)])
    assert np.isnan(places[0])
    assert not np.isnan(places[1:]).any()
    assert distinct_dates(places) == 1
    assert distinct_dates(date_places([None, None])) == 0


def test_counts_get_whole_ticks():
    axis = TimeAxis("Recording number", "count", np.array([1.0, 2.0]), np.array([], int))
    axes = Figure().subplots()
    axis.draw_line(axes, np.zeros(2), "C0", width=1)
    axis.draw_ticks(axes, is_narrow=False, most_numbers=10)
    assert {1, 2} <= set(axes.get_xticks()) <= {0, 1, 2, 3}
