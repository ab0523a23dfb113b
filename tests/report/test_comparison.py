import csv
import html
import re
from xml.etree import ElementTree

import markdown
import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from matplotlib.figure import Figure
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

import torchentropy as te
from tests.diagnosis.rig import labelled_folders
from torchentropy import compare
from torchentropy.diagnosis.evaluation.trials import TrialNote
from torchentropy.report.pages.comparison import comparison_page
from torchentropy.report.plots.confusion import confusion_section
from torchentropy.report.plots.style import drawing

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
    pd.testing.assert_frame_equal(written.iloc[:, 2:-2], frame.iloc[:, 2:-2])
    assert [row["missed"] for row in rows] == frame["missed"].tolist()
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
    assert (
        rows[0][2].rstrip("*†") == f"{100 * first.window_accuracy:.1f} ± {100 * first.fold_std:.1f}"
    )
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


@pytest.mark.slow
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
    for note in result.notes:
        if note.kind == TrialNote.MOSTLY_MISSED:
            weakest = page.partition("with their recall")[2]
            assert all(f"{label} (" in weakest for label in note.facts["classes"])
        else:
            assert note in opening
    runs = [EventAccumulator(str(run)).Reload() for run in (tmp_path / "runs").glob("*-result-*")]
    logged = sorted(run.Scalars("accuracy")[0].value for run in runs)
    assert logged == pytest.approx(sorted(row.window_accuracy for row in result.rows))


def texts_of(path):
    return [node.text for node in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


@pytest.fixture(scope="module")
def sweep(data):
    presets = {
        f"熵 {classes} {dimension}": te.Extractor(
            [(te.Whole(), te.Dispersion(classes=classes, dimension=dimension))]
        )
        for classes in (3, 4, 5, 6)
        for dimension in (2, 3)
    }
    return compare(data, presets, "lda", [None, 4, -4])


@pytest.mark.slow
def test_each_kind_of_figure_shows_its_numbers(sweep, tmp_path):
    path = tmp_path / "a.svg"
    sweep.save_figure(path)
    assert {"dimension: 2", "classes: 6"} <= set(texts_of(path))
    sweep.save_figure(path, "heatmap")
    shown = {text.rstrip("†*") for text in texts_of(path)}
    assert {"classes", *(f"{100 * row.window_accuracy:.1f}" for row in sweep.rows)} <= shown
    row = sweep.rows[2]
    sweep.save_figure(path, "confusion", row.recipe)
    assert {f"{100 * share:.0f}" for share in row.recall.values()} <= set(texts_of(path))
    assert "each SNR" not in " ".join(texts_of(path))
    sweep.save_figure(path, "tsne", 2)
    assert set(row.classes) <= set(texts_of(path))
    with pytest.raises(ValueError, match="no row 'other'"):
        sweep.save_figure(path, "tsne", "other")
    with pytest.raises(ValueError, match="'pie'"):
        sweep.save_figure(path, "pie")


@pytest.mark.slow
def test_tensorboard_holds_curves_settings_and_the_answer(sweep, tmp_path):
    sweep.publish(tmp_path)

    def run(name):
        return EventAccumulator(str(tmp_path / f"{name}-1")).Reload()

    clean, quiet, loud = sweep.rows[:3]
    curve = run("熵-3-2-lda-curve")
    accuracy, spread = map(curve.Scalars, sorted(curve.Tags()["scalars"]))
    assert [event.step for event in accuracy] == [-4, 4, 12]
    for events, name in ((accuracy, "window_accuracy"), (spread, "fold_std")):
        expected = [getattr(row, name) for row in (loud, quiet, clean)]
        assert [event.value for event in events] == pytest.approx(expected)
    for name, noise in (("4", "4 dB"), ("minus-4", "-4 dB")):
        contents = run(f"熵-3-2-lda-at-{name}-dB-SNR-result").PluginTagToContent("hparams")
        columns = parse_session_start_info_plugin_data(*contents.values()).hparams
        assert set(columns) == {"preset", "head", "noise", "classes", "dimension", "split", "data"}
        assert (columns["noise"].string_value, columns["classes"].number_value) == (noise, 3)
    assert "00 Answer/text_summary" in run("comparison").Tags()["tensors"]


def test_a_table_runs_as_its_chart_and_marks_the_best_the_worse_and_the_slow():
    groups = np.arange(200) % 20
    windows = np.random.default_rng(0).normal(size=(200, 64)) * (1 + groups[:, None] % 2)
    presets = {"level": lambda x: x.std(1), "blind": lambda x: x[:, 0] > 0}
    result = compare((windows, groups % 2, groups), presets, snr=[None, 20])
    header, best, worse = str(result).splitlines()[2:5]
    assert header.index("20 dB") < header.index("No noise")
    assert [re.findall("[†*‡]", line) for line in (best, worse)] == [[*"††‡"], [*"**‡"]]


def ranked_page(snr):
    """The page of a recipe that is blind, one that is nearly right, and one that is right."""
    groups = np.arange(200) % 20
    windows = np.random.default_rng(0).normal(size=(200, 64)) * (1 + groups[:, None] % 2)
    presets = {
        "blind": lambda x: x[:, 0] > 0,
        "near": lambda x: x[:, :24].std(1),
        "level": lambda x: x.std(1),
    }
    with drawing():
        return comparison_page(compare((windows, groups % 2, groups), presets, "lda", snr))


def test_the_pages_table_marks_the_best_and_what_cannot_be_told_from_it():
    page = ranked_page(None)
    chart, table, *_ = page.sections
    names = [row[0] for row in table.rows]
    assert names == [label.get_text() for label in chart.figure.axes[0].get_yticklabels()]
    assert chart.figure.axes[0].yaxis_inverted()
    assert {names[row] for row, _ in table.bold} == {"level + lda"}
    assert [row[-1].lstrip("-.0123456789 ") for row in table.rows] == [
        "worse",
        "may be chance",
        "best",
    ]
    assert re.match(r"level \+ lda does best.* cannot tell near \+ lda from", page.answer[0])


def test_the_table_of_all_scores_lines_up_and_marks_the_best():
    [table] = [part for part in ranked_page(None).sections if part.title == "Each row's scores"]
    assert table.is_numeric
    assert {(table.rows[row][0], table.rows[row][-1]) for row, _ in table.bold} == {
        ("level + lda", "best")
    }


def test_a_matrix_numbers_its_rows_only_if_its_columns_need_it():
    for classes, first in (("ab", "a"), (["a" * 30, "b", "c", "d"], "b #2")):
        scores = te.Evaluation([*classes], np.eye(len(classes), dtype=int), 1, {}, "", "", None, [])
        with drawing():
            [axes] = confusion_section(scores).tiles["windows"].axes
        assert first in [label.get_text() for label in axes.get_yticklabels()]


def test_many_noise_levels_run_as_in_the_chart_and_fit_a_phone():
    chart, first, second, *_ = ranked_page([None, 30, 25, 20, 15, 10, 5, 0]).sections
    ticks = [label.get_text() for label in chart.figure.axes[0].get_xticklabels()]
    assert ticks == ["0", "5", "10", "15", "20", "25", "30", "none"]
    assert first.header[1:] == ["0 dB", "5 dB", "10 dB", "15 dB"]
    assert second.header[1:] == ["20 dB", "25 dB", "30 dB", "No noise"]
    assert [row[-1][0] for row in second.rows] == ["*", "9", "†"]


@pytest.mark.parametrize("count", [12, 40, 70])
def test_a_matrix_of_many_classes_hides_no_error(count):
    confusion = 10 * np.eye(count, dtype=int)
    confusion[-2, [-2, 0]] = 6, 4
    classes = [f"gearbox input shaft, state {number}, at full load" for number in range(count)]
    scores = te.Evaluation(classes, confusion, 1, {"1": 1}, "", "", None, [])
    with drawing():
        chart = confusion_section(scores)
    for figure in (chart.figure, chart.narrow):
        [axes] = figure.axes
        labels = [label.get_text() for label in axes.get_yticklabels()]
        [row] = [at for at, label in enumerate(labels) if label.endswith(f"#{count - 1}")]
        assert len(labels) == min(count, 50)
        assert axes.child_axes[0].get_yticklabels()[row].get_text() == "60%"
        red, _, blue, _ = axes.images[0].get_array()[row].T
        assert len(red) == count
        assert (np.flatnonzero(red > blue), np.flatnonzero(blue > red)) == ([0], [count - 2])
