"""Tables with dates, times and texts among their signals read as their clean twins do."""

import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.data.files import noise, opened

ROWS = 120
SIGNALS = noise(3, ROWS).round(4)
DATES = ["04.03.2025", "2025-03-04", "03/04/2025", "4 Mar 2025", "04.03.25"]
TIMES = ["10:15:{}", "04.03.2025 10:15:{}", "2025-03-04T10:15:{}Z"]
TEXTS = [
    ["OK"],
    ["MP1.2"],
    ["MP1.2", "MP1.3"],
    ["v2.0.1"],
    ["192.168.0.7"],
    ["OK", "out of band"],
    ["Lager 1, links"],
    ["a;1"],
    ["run 7"],
    ["block 1 of 9", "block 2 of 9"],
    ["Pos 1.2"],
]


@st.composite
def tables(draw):
    """A table's columns by their titles, its separator, and its signals by their titles."""
    separator, decimal = draw(st.sampled_from(",;\t| ")), draw(st.sampled_from(".,"))
    offset = draw(st.sampled_from([0, 9.81, 1500]))
    signals = dict(zip("xyz", (SIGNALS[: draw(st.integers(1, 3))] + offset).round(4), strict=False))
    columns = {
        name: [f"{value:.4f}".replace(".", decimal) for value in values]
        for name, values in signals.items()
    }
    if draw(st.booleans()):
        columns["Datum"] = [draw(st.sampled_from(DATES))] * ROWS
    if draw(st.booleans()):
        form, mark = draw(st.sampled_from(TIMES)), draw(st.sampled_from([".", decimal]))
        columns["Zeit"] = [
            form.format(f"{row // 100:02}{mark}{row % 100:02}") for row in range(ROWS)
        ]
    for title in draw(st.sets(st.sampled_from(["Status", "Ort"]))):
        texts = draw(st.sampled_from(TEXTS))
        columns[title] = [texts[row >= ROWS - 4 and -1] for row in range(ROWS)]
    order = draw(st.permutations(sorted(columns)))
    return {title: columns[title] for title in order}, separator, signals


@settings(max_examples=300, derandomize=True, deadline=None)
@given(table=tables(), has_header=st.booleans(), newline=st.sampled_from(["\n", "\r\n"]))
@pytest.mark.slow
def test_a_table_reads_as_its_clean_twin_or_is_refused(
    tmp_path_factory, table, has_header, newline
):
    columns, separator, signals = table
    path = tmp_path_factory.getbasetemp() / "table.csv"
    with path.open("w", newline="") as file:
        writer = csv.writer(file, delimiter=separator, lineterminator=newline)
        if has_header:
            writer.writerow(columns)
        writer.writerows(zip(*columns.values(), strict=True))
    try:
        recording = opened(path)
    except ValueError:
        assert not has_header, "the header and the separator leave no doubt"
        return
    names = tuple(title for title in columns if title in signals)
    assert np.array_equal(recording.samples, [signals[name] for name in names])
    assert not has_header or recording.channels == names
    assert recording.rate == (100 if "Zeit" in columns else None)


@pytest.mark.parametrize("length", [8, 100, 3000])
@pytest.mark.parametrize("form", ["1{0}{1}", "{1}{0}1", "10:15:00{0}[{1}]", '1{0}"{1}"'])
@pytest.mark.parametrize(
    ("separator", "inner", "decimal"),
    [(",", ";", "."), (",", " ", "."), (",", "|", "."), (";", ",", "."), ("\t", ";", ",")],
)
def test_a_wave_in_each_cell_is_refused_as_one(tmp_path, length, form, separator, inner, decimal):
    waves = (inner.join(map(str, wave)) for wave in noise(12, length).round(3).tolist())
    rows = [form.format(separator, wave.replace(".", decimal)) for wave in waves]
    (tmp_path / "a.csv").write_text("\n".join([f"one{separator}other", *rows]))
    with pytest.raises(ValueError, match="list of samples"):
        opened(tmp_path / "a.csv")


@pytest.mark.parametrize("form", ['"[{}]"', '7,"{}"'])
def test_a_long_list_needs_no_header_to_be_refused(tmp_path, form):
    rows = (form.format(",".join(map(str, wave))) for wave in noise(12, 40).round(3).tolist())
    (tmp_path / "a.csv").write_text("\n".join(rows))
    with pytest.raises(ValueError, match="list of samples"):
        opened(tmp_path / "a.csv")


@pytest.mark.parametrize("prefix", ["ACC ", "10:15:00 ", "10:15:00 -> "])
def test_whole_numbers_after_a_prefix_are_no_decimals(tmp_path, prefix):
    counts = (512 + 30 * SIGNALS[:2]).round()
    (tmp_path / "a.txt").write_text("".join(f"{prefix}{x:.0f},{y:.0f}\n" for x, y in counts.T))
    assert np.array_equal(opened(tmp_path / "a.txt").samples, counts)


def write_rows(folder, header, form, signals):
    rows = (form.format(*(f"{value:.4f}" for value in row)) for row in signals.T)
    (folder / "a.csv").write_text("\n".join([header, *rows]).lstrip())
    return folder / "a.csv"


@pytest.mark.parametrize("form", ["{},{},a;1", "a;1|{}|{}", '"Lager 1, links" {} {}', "{} {} a;1"])
def test_a_label_may_hold_another_separator(tmp_path, form):
    assert np.array_equal(opened(write_rows(tmp_path, "", form, SIGNALS[:2])).samples, SIGNALS[:2])


@pytest.mark.parametrize(
    ("header", "form", "offset"),
    [("x,y", "{},{}", 0), ("x,y", "{},{}", 9), ("x,Status", "{},OK", 0), ("", "{},{}", 0)],
)
def test_commas_both_in_and_between_numbers_are_refused(tmp_path, header, form, offset):
    path = write_rows(tmp_path, header, form, SIGNALS + offset)
    path.write_text(path.read_text().replace(".", ","))
    with pytest.raises(ValueError, match="both in and between"):
        opened(path)


def test_a_mistyped_first_sample_is_no_title(tmp_path):
    with pytest.raises(ValueError, match=r"line 1: 'about 0.1257' may be a sample"):
        opened(write_rows(tmp_path, "about 0.1257", "{}", SIGNALS))
    assert opened(write_rows(tmp_path, "inner 0.007", "{}", SIGNALS)).channels == ("inner 0.007",)
