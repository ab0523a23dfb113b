import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.data.files import noise
from torchentropy.data import open_recording, read
from torchentropy.data.formats.text import reader

SIGNALS = (noise(2, 300) * [[1], [2000]]).round(4)
TABLE = pd.DataFrame({"time": np.arange(300) / 1000, "DE": SIGNALS[0], "FE": SIGNALS[1]})
CLEAN = TABLE.to_csv(index=False)
HEADER, *ROWS = CLEAN.splitlines()


def lines(*parts):
    return "\n".join(parts) + "\n"


@pytest.fixture
def read_text(tmp_path):
    def read_text(content, **options):
        path = tmp_path / "recording.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(path, **options)

    return read_text


SAVED_FORMS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "blanks": CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "padded": CLEAN.replace(",", " , "),
    "decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "tabs and decimal commas": TABLE.to_csv(index=False, sep="\t", decimal=","),
    "quoted decimal commas": TABLE.to_csv(index=False, decimal=",", quoting=1),
    "thousands": TABLE.to_csv(index=False, float_format="{:,.4f}".format),
    "typographic minus": CLEAN.replace("-", "−"),
    "exponents": TABLE.to_csv(index=False, float_format="%.18e"),
    "pandas index": TABLE.to_csv(),
    "time last": TABLE[["DE", "FE", "time"]].to_csv(index=False),
    "label column": TABLE.assign(state="inner race", label=3).to_csv(index=False),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "titles": lines("Pump 3 report,,", "2024", "Gain,10,10", "", CLEAN),
    "latin-1 title": ("Beschleunigung m/s²\n" + CLEAN).encode("latin-1"),
    "long preamble": "a setting: some value\n" * 2000 + CLEAN,
    "units": lines(HEADER, "s,g,g", *ROWS),
    "commented header": "# " + CLEAN,
    "blank rows": lines(HEADER, "", *ROWS[:9], "", "  ", ",,", *ROWS[9:], *[",,"] * 9),
    "comment": lines(HEADER, *ROWS[:9], "# paused", *ROWS[9:]),
    "repeated header": lines(HEADER, *ROWS[:9], HEADER, *ROWS[9:]),
    "footer": CLEAN + "Total,1.5,2.5\nEnd of export\n",
    "cut off": CLEAN + "0.3,0.12",
    "zero padding": CLEAN + "\0" * 5000,
    "dates": TABLE.assign(time=pd.date_range("2024-03-01", periods=300, freq="1ms")).to_csv(),
    "milliseconds": TABLE.assign(time=range(300)).to_csv(index=False).replace("time", "Time (ms)"),
    "camel case": TABLE.assign(time=range(300)).to_csv(index=False).replace("time", "TimeMs"),
    "stated rate": "Sampling rate: 1 kHz\n" + TABLE[["DE", "FE"]].to_csv(index=False),
    "stated step": "dt;0,001\n" + TABLE[["DE", "FE"]].to_csv(index=False, sep=";", decimal=","),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_forms_read_alike(read_text, form):
    recording = read_text(SAVED_FORMS[form])
    assert (recording.channels, recording.rate) == (("DE", "FE"), 1000)
    assert np.array_equal(recording.samples, SIGNALS)


@pytest.mark.parametrize(
    "content",
    [
        lines(*ROWS),
        pd.DataFrame(SIGNALS.T).to_csv(),
        pd.DataFrame(SIGNALS.T).to_csv(index=False),
        pd.DataFrame(SIGNALS).to_csv(index=False, header=False),
        "300\n" + pd.DataFrame(SIGNALS.T).to_csv(index=False, header=False, sep=" "),
    ],
    ids=["time", "index and numbered header", "numbered header", "signals as rows", "count"],
)
def test_unnamed_columns(read_text, content):
    recording = read_text(content)
    assert recording.channels == ("ch0", "ch1")
    assert np.array_equal(recording.samples, SIGNALS)


@pytest.mark.parametrize("decimal", ".,")
@pytest.mark.parametrize("top", ["Drive end\n", "2024\nDrive end\n", 'Report\n""\nDrive end\n', ""])
def test_one_column(read_text, top, decimal):
    recording = read_text(top + lines(*map(str, SIGNALS[0])).replace(".", decimal))
    assert recording.channels == ("Drive end" if top else "ch0",)
    assert np.array_equal(recording.samples, SIGNALS[:1])


def test_whole_numbers_with_commas(read_text):
    counts = np.random.default_rng(0).integers(100, 999, (2, 50))
    rows = [f"{a},{b}" for a, b in counts.T]
    assert np.array_equal(read_text(lines("x,y", *rows)).samples, counts)
    with pytest.raises(ValueError, match=r"one decimal number or two.*header"):
        read_text(lines(*rows))


@pytest.mark.parametrize("cell", ["", "NaN", "n/a", "#DIV/0!"])
@pytest.mark.parametrize("row", [0, 150, 299])
@pytest.mark.parametrize("column", [0, 1])
def test_missing_values_stay_in_place(read_text, cell, row, column):
    cells, expected = SIGNALS.T.astype(str), SIGNALS.copy()
    cells[row, column], expected[column, row] = cell, np.nan
    recording = read_text(lines("DE,FE", *map(",".join, cells)))
    np.testing.assert_array_equal(recording.samples, expected)


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("separator", ",\t")
def test_a_dropout_in_every_channel_keeps_its_length(read_text, channels, separator):
    expected = SIGNALS[:channels].copy()
    expected[:, 100:140] = np.nan
    table = pd.DataFrame(expected.T, columns=["x", "y"][:channels])
    recording = read_text(table.to_csv(index=False, sep=separator))
    np.testing.assert_array_equal(recording.samples, expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "no table of numbers"),
        ("Meeting at 3, in room 12.\nBring the 2 sensors.\n", "holds no"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (lines(HEADER, "0.0,oops,2.5", *ROWS[1:]), "line 2: 'oops' is not a number"),
        (lines(HEADER, *ROWS[:99], "0.099,1.2.3,4", *ROWS[100:]), "line 101: '1.2.3'"),
        (lines(HEADER, *ROWS[:99], "restarted", *ROWS[100:]), "line 101: 'restarted'"),
        (lines(HEADER, *ROWS[:99], "0.099,1,2,3", *ROWS[100:]), "line 101: it has 4 columns"),
        (lines(HEADER, *ROWS[:99], '0.099,1,"2,406"', *ROWS[100:]), "'2,406' is ambiguous"),
        (lines(*["1.5 -2.5"] * 50, "1.5", "1.5 -2.5"), "line 51: it has 1 columns"),
        (TABLE[["time"]].to_csv(index=False), "no signal"),
        (CLEAN.replace("time", "Frequency (Hz)"), "spectrum"),
        (lines("X_Dimension,Frequency,Frequency", CLEAN), "spectrum"),
    ],
    ids=range(13),
)
def test_bad_text_is_refused_by_its_cause(read_text, content, message):
    with pytest.raises(ValueError, match=message):
        read_text(content)


def test_labview_segments_join(read_text):
    def segment(rows):
        head = ["\t", "Channels\t2\t\t", f"Samples\t{len(rows)}\t{len(rows)}\t"]
        head += ["Delta_X\t0.000977\t0.000977\t", "***End_of_Header***\t\t\t"]
        return [*head, "X_Value\tDE\tFE\tComment", *(f"\t{a}\t{b}" for a, b in rows)]

    top = ["LabVIEW Measurement\t", "Separator\tTab", "***End_of_Header***\t"]
    recording = read_text(lines(*top, *segment(SIGNALS.T[:200]), *segment(SIGNALS.T[200:])))
    assert (recording.channels, recording.rate) == (("DE", "FE"), 1024)
    assert np.array_equal(recording.samples, SIGNALS)


def test_packed_and_bare_files(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    (tmp_path / "2004.02.12").write_text(CLEAN)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("run/a.txt", "README.txt", "__MACOSX/run/._a.txt"):
            archive.writestr(name, CLEAN if name == "run/a.txt" else "words")
    binary = io.BytesIO()
    np.save(binary, SIGNALS)
    (tmp_path / "a.npy.gz").write_bytes(gzip.compress(binary.getvalue()))
    for path in tmp_path.iterdir():
        assert np.array_equal(read(path).samples, SIGNALS)
    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.writestr("run/b.txt", CLEAN)
    with pytest.raises(ValueError, match=r"2 recordings.*run/b\.txt"):
        read(tmp_path / "a.zip")
    (tmp_path / "cut.gz").write_bytes(gzip.compress(CLEAN.encode())[:-99])
    with pytest.raises(ValueError, match="truncated"):
        read(tmp_path / "cut.gz")


@pytest.mark.parametrize("chunk", [500, 777, 1024])
def test_blocks_join_to_the_whole_and_can_be_read_twice(tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(reader, "_CHUNK", chunk)
    expected = SIGNALS.copy()
    expected[:, 60:280] = np.nan
    path = tmp_path / "long.csv"
    pd.DataFrame(expected.T, columns=["x", "y"]).to_csv(path, index=False)
    with open_recording(path) as recording:
        for _ in range(2):
            blocks = list(recording.blocks())
            assert len(blocks) > 1
            np.testing.assert_array_equal(np.hstack(blocks), expected)
    path.write_text(lines(HEADER, *ROWS[:250], "0.25,x,1", *ROWS[251:]))
    with pytest.raises(ValueError, match="line 252"):
        read(path)


@pytest.mark.parametrize("style", ["%r", "%.18e", "%.25f", "%.7E", "%+.3f", "%.0f"])
def test_numbers_round_as_python_rounds_them(read_text, style):
    random = np.random.default_rng(1)
    values = random.normal(size=20_000) * 10.0 ** random.integers(-12, 25, 20_000)
    values[:2000] = random.normal(size=2000) * 10.0 ** random.integers(-320, 300, 2000)
    cells = [style % value for value in values.tolist()] + ["9007199254740993", "1e23", "-inf"]
    assert read_text(lines(*cells)).samples[0].tolist() == list(map(float, cells))


@pytest.mark.slow
@given(st.text('0123456789.,-+eEnaN" \t;', max_size=12), st.sampled_from(",;\t "))
def test_any_line_is_refused_or_leaves_the_other_rows_alone(tmp_path_factory, line, separator):
    path = tmp_path_factory.getbasetemp() / "fuzzed.csv"
    rows = [row.replace(",", separator) for row in (HEADER, *ROWS)]
    path.write_text(lines(*rows[:100], line, *rows[100:]))
    try:
        samples = read(path).samples
    except ValueError as error:
        refusal = str(error)
    else:
        refusal = None
        assert np.array_equal(np.hstack([samples[:, :99], samples[:, -201:]]), SIGNALS)
    assert refusal is None or "line 101" in refusal
