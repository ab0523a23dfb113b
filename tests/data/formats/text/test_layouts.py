"""Finding the table, its header and its columns, in the layouts that instruments write."""

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.data.files import noise, opened, write_table
from torchentropy.data.formats.text import reader

SIGNALS = noise(2, 300).round(3)
ROWS = [
    {"n": n, "t": f"{n / 1000:.3f}", "at": f"10:15:00.{n:03}", "x": x, "y": y}
    for n, (x, y) in enumerate(SIGNALS.T.tolist())
]
UNNAMED, NAMED = ("ch0", "ch1"), ("X", "Y")


def body(form, comma=False):
    rows = ({key: str(value) for key, value in row.items()} for row in ROWS)
    if comma:
        rows = ({k: v if k == "at" else v.replace(".", ",") for k, v in r.items()} for r in rows)
    return "".join(form.format(**row) + "\n" for row in rows)


def beside(settings, form, left=True):
    rows, blank = body(form).splitlines(), "," * settings[0].count(",")
    cells = settings + [blank] * (len(rows) - len(settings))
    return "".join(f"{a},{b}\n" if left else f"{b},{a}\n" for a, b in zip(cells, rows, strict=True))


@pytest.fixture
def open_text(tmp_path):
    def open_text(content, **options):
        (tmp_path / "log.txt").write_text(content)
        return opened(tmp_path / "log.txt", **options)

    return open_text


LAYOUTS = {
    "serial monitor": (body("{at} -> {x},{y}"), UNNAMED, 1000),
    "serial tabs": (body("{at} -> {x}\t{y}"), UNNAMED, 1000),
    "serial header": (
        "10:14:59.000 -> ready\n10:14:59.900 -> X,Y\n" + body("{at} -> {x},{y}"),
        NAMED,
        1000,
    ),
    "serial names": (body("{at} -> X:{x} Y:{y}"), NAMED, 1000),
    "bracketed stamp": (body("[2024-03-01 {at}] {x}, {y}"), UNNAMED, 1000),
    "stamp and blank": (body("{at} {x},{y}"), UNNAMED, 1000),
    "stamp and colon": (body("{at}: {x};{y}", comma=True), UNNAMED, 1000),
    "stamp and mark": (body("{at}> {x} {y}"), UNNAMED, 1000),
    "stamp, decimal commas": (body("{at} {x} {y}", comma=True), UNNAMED, 1000),
    "terminal log": (body("[Fri Mar 01 {at} 2024] {x},{y}"), UNNAMED, 1000),
    "system log": (body("Mar  1 {at} {x},{y}"), UNNAMED, 1000),
    "dashes": (body("{at} - INFO - {x},{y}"), UNNAMED, 1000),
    "long arrow": (body("{at} --> {x},{y}"), UNNAMED, 1000),
    "checksum": (body("$ACC,{t},{x},{y}*5A"), UNNAMED, 1000),
    "two separators": (body("{t}\t{x},{y};"), UNNAMED, 1000),
    "bracketed label": ("id,X,Y\n" + body("WT901(c8:aa),{x},{y}"), NAMED, None),
    "remark": ("X,Y\n" + body("{x},{y}").replace("\n", "\n;battery low\n", 99), NAMED, None),
    "odd units": ("Time,X,Y\nMilliseconds,Gs,µε\n" + body("{n},{x},{y}"), NAMED, 1000),
    "unit in a setting": ("Time unit: ms\ntime,X,Y\n" + body("{n},{x},{y}"), NAMED, 1000),
    "power of ten": ("Time (10^-3 s),X,Y\n" + body("{n},{x},{y}"), NAMED, 1000),
    "long, any name": ("t,what,g\n" + body("{t},X,{x}\n{t},Y,{y}"), NAMED, 1000),
    "long, two keys": (
        "t,sensor,axis,unit,g\n" + body("{t},DE,x,g,{x}\n{t},FE,x,V,{y}"),
        ("DE", "FE"),
        1000,
    ),
    "log level": (body("2024-03-01 {at} INFO [imu] x={x} y={y}"), ("x", "y"), 1000),
    "kernel log": (body("[{t}] accel: {x},{y}"), UNNAMED, 1000),
    "tag": (body("ACC {x},{y}"), UNNAMED, None),
    "tag and colon": (body("accel: {x}, {y}"), UNNAMED, None),
    "tag in a cell": (body("$ACC,{x},{y}"), UNNAMED, None),
    "names": (body("X:{x},Y:{y}"), NAMED, None),
    "names and blanks": (body("X: {x}  Y: {y}"), NAMED, None),
    "names and bars": (body("X = {x} | Y = {y}"), NAMED, None),
    "names and units": (body("t={n}ms X={x} m/s^2 Y={y} m/s^2"), NAMED, 1000),
    "names, decimal commas": (body("X:{x};Y:{y}", comma=True), NAMED, None),
    "long names": (body("Accel X: {x}, Accel Y: {y}"), ("Accel X", "Accel Y"), None),
    "json": (body('{{"time_ms": {n}, "X": {x}, "Y": {y}}}'), NAMED, 1000),
    "tuples": (body("({x}, {y})"), UNNAMED, None),
    "a name a line": (body(">X:{x}\n>Y:{y}"), NAMED, None),
    "time cells": ("Time,X,Y\n" + body("{t} s,{x},{y}"), NAMED, 1000),
    "quoted time cells": ("Time,X,Y\n" + body('"{t} sec",{x},{y}'), NAMED, 1000),
    "time cells and a label": ("Zeit;X;Y;Lager\n" + body("{n} ms;{x};{y};7 mm", True), NAMED, 1000),
    "changing units": (
        "t,X,Y\n" + body("{n} ms,{x},{y}").replace("\n250 ms", "\n0.25 s"),
        NAMED,
        1000,
    ),
    "durations": ("t,X,Y\n" + body("0 days {at},{x},{y}"), NAMED, 1000),
    "labels with digits": ("X,Y,run\n" + body("{x},{y},run {n}"), NAMED, None),
    "marked header": (
        ";Title, logger\n;SampleRate, 1000,Hz\n;Headers, time,X,Y\n" + body("{t},{x},{y}"),
        NAMED,
        1000,
    ),
    "keyed header": ("# Columns: time X Y\n" + body("{t} {x} {y}"), NAMED, 1000),
    "distant header": ("Legend\tX\tY\nTime and channels\n" + body("{t}\t{x}\t{y}"), NAMED, 1000),
    "settings in one line": ("# range=2g, fs=1 kHz, gain=4\nX,Y\n" + body("{x},{y}"), NAMED, 1000),
    "settings in two rows": ("Range,Sample rate (kHz)\n2,1\nX,Y\n" + body("{x},{y}"), NAMED, 1000),
    "settings over nothing": (
        "Nr,X,Y,Start,Increment,\nSequence,Volt,Volt,-1e-2,1e-3\n" + body("{n},{x},{y},"),
        NAMED,
        1000,
    ),
    "settings in row 1": ("X,Y,dt\n" + body("{x},{y},").replace(",\n", ",0.001\n", 1), NAMED, 1000),
    "settings to the left": (
        beside(["Points,300,", "Sample Interval,1e-3,s", "Source,CH1,"], "{x},{y}"),
        UNNAMED,
        1000,
    ),
    "settings to the right": (
        beside([",Sample rate,1000", ",Gain,2.5"], "{x},{y}", False),
        UNNAMED,
        1000,
    ),
    "events above": (
        "No\tEvent\tTime\n1\tstart\t0.0\n2\tstop\t0.3\n\nt\tX\tY\n" + body("{t}\t{x}\t{y}"),
        NAMED,
        1000,
    ),
    "numbers above": ("gain,offset\n1.5,0.25\n2.5,0.75\nX,Y\n" + body("{x},{y}"), NAMED, None),
    "long": ("time,sensor,value\n" + body("{t},X,{x}\n{t},Y,{y}"), NAMED, 1000),
    "long, no header": (body("{at};X;{x}\n{at};Y;{y}"), NAMED, 1000),
    "long, no time": ("Achse,Wert\n" + body("X,{x}\nY,{y}"), NAMED, None),
    "long, numbered": ("t,node,g\n" + body("{t},7,{x}\n{t},9,{y}"), ("node 7", "node 9"), 1000),
    "stacked": ("t,channel,g\n" + body("{t},X,{x}") + body("{t},Y,{y}"), NAMED, 1000),
    "one sensor": ("t,sensor,X,Y\n" + body("{t},DE,{x},{y}"), NAMED, 1000),
}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_read_alike(open_text, layout, newline):
    content, channels, rate = LAYOUTS[layout]
    recording = open_text(content.replace("\n", newline))
    assert (recording.channels, recording.rate, recording.breaks) == (channels, rate, [])
    assert np.array_equal(recording.samples, SIGNALS)


@pytest.mark.slow
@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    separator=st.sampled_from([",", ";", "\t", " ", ", ", " | "]),
    comma=st.booleans(),
    time=st.sampled_from(["", "{at} -> ", "[{at}] ", "{t}|", "{t} s|", "{at}|", "t={n}ms|"]),
    assign=st.sampled_from(["", ":", "=", ": ", " = "]),
    unit=st.sampled_from(["", "g", " mV"]),
    top=st.lists(st.sampled_from(["Pump 3", "", "# Sample rate: 1 kHz", "Gain: 10"]), max_size=3),
    footer=st.sampled_from(["", "\n\n", "End of log\n"]),
)
def test_any_mix_of_layouts(tmp_path_factory, separator, comma, time, assign, unit, top, footer):
    cells = [f"{name + assign if assign else ''}{{{name.lower()}}}{unit}" for name in NAMED]
    form = time.replace("|", separator) + separator.join(cells)
    path = tmp_path_factory.getbasetemp() / "mixed.txt"
    rows = body(form, comma and "," not in separator)
    path.write_text("".join(f"{line}\n" for line in top) + rows + footer)
    recording = opened(path)
    assert np.array_equal(recording.samples, SIGNALS)
    assert recording.rate == (1000 if time or any("rate" in line for line in top) else None)
    assert not assign or recording.channels == NAMED


@pytest.mark.parametrize(
    "mark",
    ["∞", "-∞", "OVER", "+OVER", "OL", "ovf", "****", "1.#INF", "-nan(ind)", ">10", "9.9E+37"],
)
@pytest.mark.parametrize("row", [0, 150, 299])
@pytest.mark.parametrize("form", ["{t},{x},{y}", "X:{x} Y:{y}"])
def test_an_over_range_mark_is_missing_in_place(open_text, mark, row, form):
    rows, expected = body(form).splitlines(), SIGNALS.copy()
    rows[row], expected[0, row] = form.format(**ROWS[row] | {"x": mark}), np.nan
    np.testing.assert_array_equal(open_text("\n".join(rows)).samples, expected)


@pytest.mark.parametrize(("mark", "separator"), [(".", ";"), (".", "\t"), (",", "\t")])
@pytest.mark.parametrize("scale", [400, 1500, 2e6])
def test_marks_between_thousands(open_text, mark, separator, scale):
    counts = (SIGNALS * scale).round()
    rows = (separator.join(f"{value:,.0f}".replace(",", mark) for value in row) for row in counts.T)
    assert np.array_equal(open_text("\n".join([f"a{separator}b", *rows])).samples, counts)


@pytest.mark.parametrize("decimal", ".,")
def test_three_decimals_are_no_thousands(open_text, decimal):
    columns = np.array([(9.81 + SIGNALS[0] / 10).round(3), (500 * SIGNALS[1]).round()])
    rows = (f"{a:.3f};{b:.0f}".replace(".", decimal) for a, b in columns.T)
    assert np.array_equal(open_text("\n".join(rows)).samples, columns)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (body("X:{x},Y:{y}").replace(f"X:{ROWS[99]['x']},", "", 1), "line 100: .* not like the"),
        (body("X:{x}") + body("X:{x},Y:{y}"), "line 301: the rows change their form"),
        (body("{t},1,{x}\n{t},2,{y}"), "one row for each sensor and time"),
        ("t,sensor,g\n" + body("{t},X,{x}") + body("1{t},Y,{y}"), "do not overlap in time"),
        ("id,wave\n" + f'1,"{SIGNALS[0].tolist()}"\n' * 4, "list of samples in each row"),
        ("# fs: 100\n" + body("{x},{y}") + "# fs: 200\n" + body("{x},{y}"), "line 302: the rate"),
        ("a,b\n" + body("{x},{y}") + "c,d\n" + body("{x},{y}"), "line 302"),
        ("a\n1.234\n500\n2.345\n", "decimal or mark thousands"),
    ],
    ids=range(8),
)
def test_doubtful_layouts_are_refused_by_their_cause(open_text, content, message):
    with pytest.raises(ValueError, match=message):
        open_text(content)


def test_a_sensor_that_changes_far_down_is_not_joined_to_the_first(open_text, monkeypatch):
    monkeypatch.setattr(reader, "_CHUNK", 2000)
    with pytest.raises(ValueError, match="one row for each sensor and time"):
        open_text("sensor,g\n" + body("X,{x}") + body("Y,{y}"))


@pytest.mark.parametrize("suffix", ["csv", "parquet", "npz"])
def test_long_tables_with_several_values(tmp_path, suffix):
    columns = {"time": np.arange(300) // 2 / 1000, "sensor": np.tile(["DE", "FE"], 150)}
    recording = opened(
        write_table(tmp_path / f"a.{suffix}", columns | dict(zip("xy", SIGNALS, strict=True)))
    )
    assert (recording.channels, recording.rate) == (("DE x", "DE y", "FE x", "FE y"), 1000)
    assert np.array_equal(recording.samples, [*SIGNALS[:, ::2], *SIGNALS[:, 1::2]])


def test_a_long_table_with_two_keys(open_text):
    rows = body("{t},DE,x,{x}\n{t},DE,y,{y}\n{t},FE,x,{y}\n{t},FE,y,{x}")
    recording = open_text("t,sensor,axis,g\n" + rows)
    assert recording.channels == ("DE x", "DE y", "FE x", "FE y")
    assert np.array_equal(recording.samples, SIGNALS[[0, 1, 1, 0]])


def test_a_rare_sensor_among_the_rows_is_not_mixed_in(open_text):
    rows = body("{t},acc,{x}")
    for time in ("0.100", "0.200"):
        rows = rows.replace(f"\n{time},", f"\n{time},temp,21.5\n{time},")
    assert np.array_equal(open_text("t,what,value\n" + rows).samples, SIGNALS[:1])


@pytest.mark.parametrize("cell", ["", "n/a"])
def test_a_missing_first_value_keeps_its_row(open_text, cell):
    rows = body("{at},X,{x}\n{at},Y,{y}").replace(str(ROWS[0]["x"]), cell, 1)
    expected = SIGNALS.copy()
    expected[0, 0] = np.nan
    np.testing.assert_array_equal(open_text("when,sensor,g\n" + rows).samples, expected)


def test_a_list_in_each_row_is_no_recording(tmp_path):
    for form in (list, np.ndarray.tobytes, lambda row: str(row.tolist())):
        table = pd.DataFrame({"rms": [0.9, 1.1], "wave": list(map(form, SIGNALS))})
        table.to_parquet(tmp_path / f"{form.__name__.strip('<>')}.parquet")
    with h5py.File(write_table(tmp_path / "a.h5", {"rms": [0.9, 1.1]}), "r+") as file:
        file.create_dataset("wave", (2,), h5py.vlen_dtype("f8"))[0] = SIGNALS[0]
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="list in each row of 'wave'"):
            opened(path)


def test_units_stand_apart_from_names(open_text):
    for top in ("t,X,Y\n(s),(g),(mm/s)\n", "Units,g,mm/s\nt,X,Y\n", "t,X,Y\ns,g,mm/s\n"):
        recording = open_text(top + body("{t},{x},{y}"), channels=["Y", "X"])
        assert (recording.channels, recording.units) == (("Y", "X"), ("mm/s", "g"))
    assert open_text(body("{x},{y}")).units == ("", "")


def test_positions_and_made_up_names_still_choose(open_text):
    for channels in (["ch1"], [1], ["y"]):
        recording = open_text(body("X: {x} Y: {y}"), channels=channels)
        assert np.array_equal(recording.samples, SIGNALS[1:])
