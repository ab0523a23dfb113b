from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from torchentropy.data.sources.times import read_times, stated_time

SPELLINGS = [
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%dT%H-%M-%S",
    "%Y.%m.%d.%H.%M.%S",
    "%Y%m%d_%H%M%S",
    "%Y%m%d%H%M%S",
    "%Y/%m/%d %I:%M:%S %p",
    "%d.%m.%Y %Hh%Mm%Ss",
    "%d-%b-%Y %H:%M:%S",
    "%A, %B %d, %Y %H:%M:%S",
    "%Y年%m月%d日 %H:%M:%S",
]


@given(st.datetimes(datetime(1990, 1, 1), datetime(2090, 1, 1)), st.sampled_from(SPELLINGS))
def test_the_usual_spellings(time, spelling):
    time, text = time.replace(microsecond=0), time.strftime(spelling)
    assert read_times([text], "dmy") == [time]
    assert read_times([f"pump2_{text}_ch1.wav"], "dmy", in_names=True) == [time]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("2024-01-31T14:30:00.25+01:00", "2024-01-31T14:30:00.250000+01:00"),
        ("2024-01-31 14:30-0530", "2024-01-31T14:30:00-05:30"),
        ("2024-01-31T14:30:00Z", "2024-01-31T14:30:00+00:00"),
        ("1/31/24 12:05 AM", "2024-01-31T00:05:00"),
        ("31-Jan-24", "2024-01-31T00:00:00"),
        ("45322.5", "2024-01-31T12:00:00"),
        ("1706711400", "2024-01-31T14:30:00+00:00"),
        ("1706711400000", "2024-01-31T14:30:00+00:00"),
        ("2024-02-30", None),
        ("2024-01-31 25:00", None),
        ("14:30", None),
        ("17", None),
    ],
)
def test_cells(cell, expected):
    [time] = read_times([cell])
    assert (time and time.isoformat()) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("2024-01-31_1750rpm.wav", "2024-01-31T00:00:00"),
        ("2024-01-31_14-30-00-01.wav", "2024-01-31T14:30:00"),
        ("2025-10-26T0215+0100.wav", "2025-10-26T02:15:00+01:00"),
        ("2025-10-26T0215-0500_pump.wav", "2025-10-26T02:15:00-05:00"),
        ("2025-10-26_0215-0300.wav", "2025-10-26T02:15:00"),
        ("13-03-2024 09.30.wav", "2024-03-13T09:30:00"),
        ("rec_1706711400.npy", "2024-01-31T14:30:00+00:00"),
        ("acc_00226.csv", None),
        ("10_11_12.csv", None),
        ("spur 1_30hz_High_1.txt", None),
    ],
)
def test_names(name, expected):
    [time] = read_times([name], in_names=True)
    assert (time and time.isoformat()) == expected


def test_day_and_month_are_settled_by_the_other_dates_or_the_user():
    assert read_times(["01/02/2024", "01/13/2024"])[0] == datetime(2024, 1, 2)
    assert read_times(["01/02/2024"], "dmy") == [datetime(2024, 2, 1)]
    assert read_times(["02/02/2024"]) == [datetime(2024, 2, 2)]
    with pytest.raises(ValueError, match=r"01 February 2024.*02 January 2024"):
        read_times(["02/02/2024", "01/02/2024"])
    with pytest.raises(ValueError, match="one order"):
        read_times(["13/02/2024", "02/13/2024"])


def test_a_manifests_columns():
    assert stated_time({"time": "8:30", "date": "2024-01-31", "load": "1"}) == "2024-01-31 8:30"
    assert stated_time({"recorded_at": "2024-01-31 8:30", "date": "x"}) == "2024-01-31 8:30"
    assert stated_time({"run time": "5"}) is None
