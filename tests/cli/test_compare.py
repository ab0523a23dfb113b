import json

import pytest

from tests.diagnosis.rig import labelled_folders, manifest
from torchentropy.cli import main
from torchentropy.cli.options import ALL_HEADS, SAVABLE_HEADS
from torchentropy.diagnosis.heads.classifier import HEADS
from torchentropy.diagnosis.heads.estimators import ESTIMATORS


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return str(manifest(labelled_folders(tmp_path / "data"), "load"))


def test_the_help_names_every_head():
    assert (tuple(HEADS), (*HEADS, *ESTIMATORS)) == (SAVABLE_HEADS, ALL_HEADS)


def test_json_has_a_line_a_row_that_equals_evaluate(data, tmp_path, capsys):
    (tmp_path / "mine.json").write_text('{"blocks": [{"measure": "Permutation"}]}')
    shared = [data, "--where", "load=0", "--where", "load=2", "--seed", "4", "--json"]
    grid = ["--presets", "mhde,mine.json", "--heads", "SVM,extension", "--snr", "-4,0,none"]
    assert main(["compare", *shared, *grid, "--table", "a.csv", "--figure", "a.svg"]) == 0
    rows = [*map(json.loads, capsys.readouterr().out.splitlines())]
    assert [row["snr"] for row in rows] == [-4, 0, None] * 4
    assert (rows[6]["preset"], rows[6]["head"]) == ("mine", "svm")
    assert all(row["seconds"] > 0 for row in rows)
    assert main(["evaluate", *shared, "--preset", "mine.json", "--head", "svm", "--snr", "-4"]) == 0
    single = json.loads(capsys.readouterr().out)
    for field in ("window_accuracy", "fold_std", "recording_accuracy", "confusion", "recipe"):
        assert single[field] == rows[6][field]
    assert len((tmp_path / "a.csv").read_text().splitlines()) == 13
    assert (tmp_path / "a.svg").exists()


def test_a_file_that_fails_is_named_and_gives_exit_code_1(data, tmp_path, capsys):
    (tmp_path / "data" / "inner" / "0.wav").write_bytes(b"RIFF")
    assert main(["compare", data, "--presets", "mhde,mde", "--report", "a.html"]) == 1
    text = capsys.readouterr().out
    assert "held out by recording" in text
    assert text.count("Could not use") == 1
    assert "Could not use" in (tmp_path / "a.html").read_text(encoding="utf-8")


def test_tables_among_the_recordings_are_not_read_as_recordings(data):
    for table in ("a.csv", "a.tex", "a.md"):
        assert main(["compare", "data", "--presets", "mhde", "--table", f"data/new/{table}"]) == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--table a.xlsx", ".csv or .md or .tex"),
        ("--figure a.jpg", ".pdf or .svg"),
        ("--table data/manifest.csv", "no table that torchentropy wrote"),
        ("--figure data/manifest.csv/a.pdf", "which is a file"),
        ("--figure a.svg --report a.svg", "both write to"),
        ("--presets mhde,mdhe", "unknown preset"),
        ("--presets mine.json", "mine.json: No such file"),
    ],
)
def test_a_mistake_is_told_before_the_input_is_looked_at(data, capsys, options, cause):
    assert main(["compare", "missing", *options.split()]) == 2
    assert cause in capsys.readouterr().err


def test_paper_as_table_on_real_recordings(real_data, capsys):
    options = "--where speed=1772 --presets mhde,mde --heads extension --hold-out random --band 0"
    arguments = [f"cwru:{real_data / 'cwru'}", *options.split(), "--snr", "-4,none", "--json"]
    assert main(["compare", *arguments]) == 0
    noisy, clean, _, rival = map(json.loads, capsys.readouterr().out.splitlines())
    assert len(clean["classes"]) == 10
    assert clean["window_accuracy"] > max(0.98, rival["window_accuracy"])
    assert noisy["window_accuracy"] < 0.9
