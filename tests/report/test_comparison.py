import csv
import html
import re
from xml.etree import ElementTree

import markdown
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from matplotlib.figure import Figure
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.diagnosis.rig import labelled_folders
from torchentropy import compare

NAMES = ["=1+1", "_a|b\\|<script>&amp;", "[x](y) *$\\frac{$ 5% #~^ ε"]
HEAD = "@x\ny"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return labelled_folders(tmp_path_factory.mktemp("data"), states=["inner", "outer"])


@pytest.fixture(scope="module", params=[[None], [-12, 0, None]], ids=["bars", "curves"])
def result(request, data):
    presets = dict(zip(NAMES, ["mhde", "mde", "hde"], strict=True))
    return compare(data, presets, {HEAD: "knn"}, request.param, hold_out="random")


def test_csv_has_every_figure_and_no_formula(result, tmp_path):
    result.save_table(tmp_path / "new" / "a.CSV")
    with (tmp_path / "new" / "a.CSV").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert {row["preset"] for row in rows} == {"'=1+1", *NAMES[1:]}
    assert {row["head"] for row in rows} == {"'@x y"}
    written, frame = pd.read_csv(tmp_path / "new" / "a.CSV"), result.to_pandas()
    pd.testing.assert_frame_equal(written.iloc[:, 2:], frame.iloc[:, 2:])
    assert "optimistic" in rows[0]["split"]


@pytest.mark.parametrize(
    "render",
    [
        MarkdownIt().enable("table").render,
        lambda text: markdown.markdown(text, extensions=["tables"]),
    ],
)
def test_markdown_renders_names_as_text(result, tmp_path, render):
    result.save_table(tmp_path / "a.md")
    page = render((tmp_path / "a.md").read_text(encoding="utf-8"))
    rows = [re.findall(r"<td.*?>([^<]*)</td>", row) for row in page.split("<tr>")[2:]]
    assert [html.unescape(row[0]) for row in rows] == NAMES
    first = result.rows[0]
    assert rows[0][2] == f"{100 * first.window_accuracy:.1f} ± {100 * first.fold_std:.1f}"
    assert "optimistic" in page


def test_latex_escapes_every_special(result, tmp_path):
    result.save_table(tmp_path / "a.tex")
    source = (tmp_path / "a.tex").read_text(encoding="ascii")
    assert (
        r"\_a\textbar{}b\textbackslash{}\textbar{}\textless{}script\textgreater{}\&amp; &" in source
    )
    assert (
        r"{[}x](y) {*}\$\textbackslash{}frac\{\$ 5\% \#\textasciitilde{}\textasciicircum{} "
        r"$\epsilon$ & @x y & "
    ) in source
    assert re.search(r"\\caption.*5 repeats.*optimistic", source)


def test_printed_columns_line_up_beside_wide_characters(data):
    lines = str(compare(data, {"多尺度熵": "mde", "mhde": "mhde"})).splitlines()
    assert [line.split("discriminant")[0] for line in lines[3:5]] == ["多尺度熵  ", "mhde      "]


def test_a_table_replaces_only_a_table(result, tmp_path):
    for suffix in ("csv", "md", "tex"):
        result.save_table(tmp_path / f"a.{suffix}")
        result.save_table(tmp_path / f"a.{suffix}")
        (tmp_path / f"mine.{suffix}").write_text("path,label\n")
        with pytest.raises(FileExistsError, match=f"mine.{suffix}"):
            result.save_table(tmp_path / f"mine.{suffix}")
        assert (tmp_path / f"mine.{suffix}").read_text() == "path,label\n"


@pytest.mark.parametrize("suffix", ["pdf", "svg", "png"])
def test_a_figure_replaces_only_a_figure(data, tmp_path, suffix):
    result, other = compare(data, "mhde"), tmp_path / f"paper.{suffix}"
    result.save_figure(tmp_path / f"a.{suffix}")
    result.save_figure(tmp_path / f"a.{suffix}")
    Figure().savefig(other)
    with pytest.raises(FileExistsError, match=other.name):
        result.save_figure(other)
    other.write_bytes(b"%PDF /PTEX.InfoDict " + (tmp_path / f"a.{suffix}").read_bytes())
    with pytest.raises(FileExistsError):
        result.save_figure(other)


def test_figures_show_names_as_text_and_state_the_split(result, tmp_path):
    result.save_figure(tmp_path / "a.svg")
    result.save_figure(tmp_path / "a.pdf")
    tree = ElementTree.parse(tmp_path / "a.svg")
    text = " ".join(node.text for node in tree.iter("{http://www.w3.org/2000/svg}text"))
    assert all(name in text for name in [*NAMES[:2], "5% #~^ ε"])
    assert "optimistic" in text
    pdf = (tmp_path / "a.pdf").read_bytes()
    assert pdf.startswith(b"%PDF")
    assert b"/Type3" not in pdf


def test_the_page_opens_with_the_leader_and_each_row_is_a_run(result, tmp_path):
    result.publish(tmp_path / "runs", tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert "<script>" not in page
    opening = html.unescape(page[page.index("<h1") : page.index("<section")])
    best = max((row for row in result.rows if row.snr is None), key=lambda row: row.window_accuracy)
    assert best.recipe in opening
    assert result.notes
    assert all(note in opening for note in result.notes)
    runs = [EventAccumulator(str(run)).Reload() for run in (tmp_path / "runs").iterdir()]
    logged = sorted(run.Scalars("accuracy")[0].value for run in runs)
    assert logged == pytest.approx(sorted(row.window_accuracy for row in result.rows))
