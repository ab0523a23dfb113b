import csv
import re
from dataclasses import replace
from datetime import UTC, date, datetime
from importlib.metadata import version

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data
from tensorboard.util.tensor_util import make_ndarray

import torchentropy as te
from tests.archive.archives import WINDOW, make_archive, noise, run, save, settings
from tests.report.pages import opening, read_page, read_run, shown_text, steady
from torchentropy.cli import main
from torchentropy.data import Source
from torchentropy.data.simulate import simulate_bearing
from torchentropy.monitoring.inspection.overview import Overview
from torchentropy.report import publish, publish_fleet, publish_verdicts
from torchentropy.report.names import distinct_names
from torchentropy.report.pages.results import evaluation_answer, evaluation_sections
from torchentropy.report.plots import classes
from torchentropy.report.plots.style import drawing
from torchentropy.report.plots.waveforms import waveform_sections
from torchentropy.report.tensorboard import BoardRun

LABELS = {"normal": "<b>x</b>", "inner": "_$\\a^$ *b* [c](d)|", "outer": "点蚀\t2"}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    sources = []
    for state, label in LABELS.items():
        for seed in range(4):
            samples = simulate_bearing(state, 0.25, seed=len(sources)).samples[0]
            path = save(folder / f"{state}{seed}.wav", samples, 12_000)
            sources.append(Source(path, str(path), label))
    return te.compute_features(sources, settings(resample=8_000))


@pytest.fixture(scope="module")
def evaluation(table):
    return te.evaluate(table, head="extension")


@pytest.fixture(scope="module")
def published(table, evaluation, tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    publish(table, evaluation, logdir=folder / "runs", report=folder / "new" / "page.html")
    return folder


@pytest.fixture(scope="module")
def page(published):
    return read_page(published / "new" / "page.html")


@pytest.fixture(scope="module")
def events(published):
    return read_run(published / "runs" / "mhde-extension-evaluation-1")


@pytest.mark.slow
def test_the_page_needs_nothing_else(page):
    assert not page.tags & {"script", "link", "iframe"}
    assert all(link.startswith(("#", "data:")) for link in page.links)


def test_it_opens_with_the_accuracy_its_limits_and_the_input(published, table, evaluation):
    text, folder = opening(published / "new" / "page.html"), next(iter(table.recordings))
    assert f"{evaluation.window_accuracy:.1%}" in text.splitlines()[0]
    assert evaluation.split in text.splitlines()[0]
    assert f"{evaluation.baseline.window_accuracy:.1%}" in "".join(text.splitlines()[1:])
    assert evaluation.notes
    assert all(note in text for note in evaluation.notes)
    about = text.splitlines()[-1]
    assert f"12 recordings in {folder.removesuffix('normal0.wav')[:-1]}, undated" in about
    assert re.search("8000 Hz.* 12 .*12000 Hz", about)
    assert f"{date.today()} by torchentropy {version('torchentropy')}" in text


def test_errors_are_told_in_words_and_drawn_with_true_classes_in_rows(evaluation):
    counts = np.array([[99_996, 3, 0], [1, 20_000, 0], [0, 0, 5]])
    lopsided = replace(evaluation, classes=["a", "b", "c"], confusion=counts, baseline=None)
    accuracy, errors = evaluation_answer(lopsided)
    assert "99.9%" in accuracy
    assert re.match(r"4 of 120,005 .* a taken for b \(3\).* b taken for a \(1\)", errors)
    with drawing():
        [axes] = [*evaluation_sections(lopsided)][2].tiles["windows"].axes
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("Chosen class", "True class")
    assert {text.get_text(): text.get_position() for text in axes.texts}["3"] == (1, 0)


def test_labels_stay_text_in_the_page_and_its_figures(page):
    assert "b" not in page.tags
    assert set(LABELS.values()) <= set(page.texts)
    confusion, ranges, *_ = map(" ".join, page.figures)
    for label in LABELS.values():
        assert label.replace("\t", " ") in ranges
        assert label.replace("\t", " ") in confusion


def test_labels_stay_text_in_tensorboard(events):
    for title in ("Classes", "Recordings"):
        shown = shown_text(events, title)
        assert not shown.tags & {"b", "em", "a"}
        assert set(LABELS.values()) <= set(shown.texts)


@given(
    st.lists(st.text("ab \n点", max_size=30), unique=True), st.integers(0, 60), st.integers(16, 52)
)
def test_names_that_differ_anywhere_stay_distinct(middles, length, most):
    names = [f"{'x' * length}{middle}{'y' * length}" for middle in middles]
    shown = {text.strip() for text in distinct_names(names, most).values()}
    assert len(shown) == len(names)
    assert all(len(text) <= most + 4 for text in shown)


def test_long_names_keep_the_words_in_which_they_differ():
    faults = ["inner", "outer", "ball"]
    names = [f"drive end bearing with {fault} damage at full load and speed" for fault in faults]
    shown = distinct_names(names, 16).values()
    assert [*shown] == [f"…{fault}…" for fault in faults]


def test_histograms_are_named_after_their_classes_and_share_their_bins(events, table):
    edges = np.histogram_bin_edges(table.values[:, 0].astype(float), 30)
    for label in LABELS.values():
        name = label.replace("\t", " ").replace("/", "∕")
        [event] = events.Tensors(f"histograms of mhde.ch0.node0 (0 to 500 Hz)/{name}")
        counts, _ = np.histogram(table.values[table.rows["label"] == label, 0], edges)
        expected = np.c_[edges[:-1], edges[1:], counts]
        np.testing.assert_allclose(make_ndarray(event.tensor_proto), expected)


def test_the_result_is_a_row_of_hparams(published, events, evaluation):
    assert any("Confusion matrix" in tag for tag in events.Tags()["images"])
    result = read_run(published / "runs" / "mhde-extension-result-1")
    assert result.Scalars("accuracy")[0].value == pytest.approx(evaluation.window_accuracy)
    content = result.PluginTagToContent("hparams")["_hparams_/session_start_info"]
    values = parse_session_start_info_plugin_data(content).hparams
    assert values["recipe"].string_value == evaluation.recipe
    assert values["split"].string_value == evaluation.split
    assert values["data"].string_value.startswith("recordings")


def test_the_projector_has_a_label_for_each_point(published, table):
    [metadata] = published.glob("runs/**/metadata.tsv")
    with metadata.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert [row["label"] for row in rows] == table.rows["label"].str.replace("\t", " ").tolist()
    assert [int(row["start"]) for row in rows] == table.rows["start"].tolist()
    assert np.loadtxt(metadata.with_name("tensors.tsv")).shape == table.values.shape


def test_nodes_stand_at_their_frequencies(table):
    with drawing():
        [gallery] = classes.profiles(Overview(table))
    [axes] = gallery.tiles["mhde of ch0"].axes
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("Frequency (Hz)", "Diversity entropy")
    order = np.argsort([column.band[0] for column in table.columns])
    for label, line in zip(LABELS.values(), axes.lines, strict=True):
        means = table.values[table.rows["label"] == label].mean(axis=0, dtype=float)
        np.testing.assert_allclose(line.get_data(), [250 + 500 * np.arange(8), means[order]])


def test_a_feature_that_repeats_another_takes_no_figure():
    table = steady(40, 5, label=lambda number: "ab"[number // 20])
    table.values[100:, [2, 4, 6]] += 9, 4, 2
    table.values[:, 3] = -table.values[:, 2] + 0.1 * table.values[:, 3]
    with drawing():
        [gallery] = classes.class_ranges(Overview(table))
    assert [name[-1] for name in gallery.tiles] in ([*"x246"], [*"x346"])


def test_the_projection_is_scikit_learns():
    from sklearn.decomposition import PCA

    values = noise(0, 300, 40).astype(float) / np.arange(1, 41)
    points, shares = classes.principal_components(values, 2)
    pca = PCA(2, svd_solver="full")
    np.testing.assert_allclose(np.abs(points), np.abs(pca.fit_transform(values)), atol=1e-6)
    np.testing.assert_allclose(shares, pca.explained_variance_ratio_)


@pytest.mark.slow
def test_tensorboards_defaults_show_one_event_and_lead_to_its_file(tmp_path):
    table = steady(3000)
    table.marks["level"][2344] = 20
    publish(table, logdir=tmp_path, report=tmp_path / "page.html")
    runs = [read_run(tmp_path / f"mhde-features-1{end}") for end in ("", "-lowest", "-highest")]
    tag = "00 Largest change: step 2345, 02345.wav/level of x (dB)"
    assert len(runs[0].Scalars(tag)) < 1000
    assert (2345, 20) in [(point.step, point.value) for point in runs[0].Scalars(tag)]
    # It scales a chart to the middle nine tenths of all the runs' values.
    assert np.quantile([point.value for run in runs for point in run.Scalars(tag)], 0.95) == 20
    cells = shown_text(runs[0], "Recordings").texts
    assert cells[cells.index("2345") + 1] == "02345.wav"
    listed = re.findall(r"(\d+) · (\d+)\.wav", "".join(read_page(tmp_path / "page.html").texts))
    assert listed == [(f"{number}", f"{number:05}") for number in range(1, 3001)]


def test_each_series_keeps_its_own_dates(tmp_path):
    starts = {"fan": datetime(2024, 1, 1, tzinfo=UTC), "pump": datetime(2025, 6, 1, tzinfo=UTC)}
    with BoardRun(tmp_path, "plant") as board:
        for name, start in starts.items():
            board.add_series(name, np.array([1]), np.zeros(1), [start])
    events = read_run(board.folder)
    for name, start in starts.items():
        assert events.Scalars(name)[0].wall_time == start.timestamp()


@pytest.mark.parametrize("preset", ["mhde", "upemd-imvmaape"])
def test_a_signal_is_drawn_only_while_its_file_is_unchanged(tmp_path, preset):
    samples = [noise(number, 2 * WINDOW) * (1 + 9 * (number == 11)) for number in range(12)]
    paths = [save(tmp_path / f"{number}.npy", x) for number, x in enumerate(samples)]
    shown = Overview(te.compute_features(paths, preset, window=2 * WINDOW, backend="torch"))
    with drawing():
        signal, *modes = waveform_sections(shown)
        drawn = signal.tiles["in it"].axes[0].lines[0].get_ydata()
        np.testing.assert_allclose(drawn, samples[11] - samples[11].mean(), atol=1e-5)
        assert [len(gallery.tiles) for gallery in modes] == ([] if preset == "mhde" else [2])
        save(paths[11], -samples[11])
        note, *modes = waveform_sections(shown)
    assert re.search(r"changed.*11\.npy", str(note))
    assert [len(gallery.tiles) for gallery in modes] == ([] if preset == "mhde" else [1])


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("gain", "words"), [(1, "too little"), (0, "Nothing")])
def test_one_window_with_undefined_features_and_no_file(tmp_path, gain, words):
    path = save(tmp_path / "a.npy", gain * noise(0, WINDOW))
    table = te.compute_features(path, settings())
    table.values[0, :2] = np.inf, np.nan
    path.unlink()
    (tmp_path / "runs" / "mhde-features-1").mkdir(parents=True)
    publish(table, logdir=tmp_path / "runs", report=tmp_path / "page.html")
    assert words in opening(tmp_path / "page.html")
    assert not any((tmp_path / "runs" / "mhde-features-1").iterdir())
    assert any((tmp_path / "runs" / "mhde-features-2").iterdir())


@pytest.mark.parametrize(
    ("option", "path", "cause"),
    [
        ("report", "archive/good/0.npy", "no HTML page"),
        ("logdir", "archive/good/0.npy", "is a file"),
        ("logdir", "store", "in a store"),
        ("report", "store/page.html", "in a store"),
    ],
)
def test_recordings_and_stores_are_never_written_to(table, tmp_path, option, path, cause):
    run(make_archive(tmp_path / "archive", files=2), tmp_path / "store")
    with pytest.raises(ValueError, match=re.escape(cause)):
        publish(table, **{option: tmp_path / path})


@pytest.mark.parametrize("name", ["dir/", "x.pdf", "x", ".", "folder.html", "new.html/"])
def test_only_a_pages_name_is_taken_and_that_before_any_work(tmp_path, monkeypatch, capsys, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "folder.html").mkdir()
    for call in (publish, publish_fleet, publish_verdicts):
        with pytest.raises(ValueError, match=r"\.html or \.htm"):
            call(None, report=name)
    commands = ["inspect a", "evaluate a", "diagnose a b", "bearing a", "compare a --presets mhde"]
    commands += ["train a --out ../m", "monitor a --out ../m"]
    if name == "new.html/":  # The command line makes a Path of it, which drops the slash.
        commands = []
    for command in commands:
        assert main([*command.split(), "--report", name]) == 2
        assert ".html or .htm" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["folder.html"]
