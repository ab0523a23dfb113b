"""The papers' scripts in their quick mode."""

import re

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from experiments import paper_a, paper_b
from tests.data.files import write_cwru, write_qpzz
from torchentropy.data.datasets import cwru

pytestmark = pytest.mark.slow


def mean_accuracy(page, title, method):
    section = page.split(f"## {title}: accuracy in %")[1]
    header, row = (re.search(rf"^\| {name} \|.*", section, re.M)[0] for name in ("", method))
    return float(row.split("|")[header.split("|").index(" mean ")])


def test_paper_a_runs_the_exact_files_when_they_are_there(tmp_path):
    for number in cwru.TEN_CLASSES:
        if cwru.RECORDS[number].load == 3:
            write_cwru(tmp_path / f"{number}.mat", number, length=41_000)
    write_qpzz(tmp_path / "gears", length=6200)
    out = tmp_path / "out"
    paper_a.main(["--quick", f"--cwru={tmp_path}", f"--qpzz={tmp_path / 'gears'}", f"--out={out}"])
    page = (out / "results.md").read_text(encoding="utf-8")
    assert "Substitute" not in page
    assert "Not run" not in page
    assert 0 <= mean_accuracy(page, "QPZZ-II", "mhse") <= 100
    logged = EventAccumulator(str(out)).Reload().Tags()
    assert len(logged["images"]) == len(list(out.glob("*.png"))) == 7
    assert "CWRU: accuracy in %/mhde, mean" in logged["scalars"]


def test_paper_a_names_substitutes_and_what_was_not_run(tmp_path, real_data):
    paper_a.main(["--quick", f"--cwru={real_data / 'cwru'}", f"--out={tmp_path}"])
    page = (tmp_path / "results.md").read_text(encoding="utf-8")
    assert ("stands in" in page) != (real_data / "cwru" / "100.mat").exists()
    assert "## QPZZ-II\n\nNot run" in page
    assert mean_accuracy(page, "CWRU", "mhde") > 80


def test_paper_b_on_real_recordings(tmp_path, real_data):
    folders = [f"--{name}={real_data / name}" for name in ("cwru", "phm2009")]
    paper_b.main(["--quick", *folders, f"--out={tmp_path}"])
    page = (tmp_path / "results.md").read_text(encoding="utf-8")
    assert mean_accuracy(page, "CWRU, as published", "without t-SNE") > 70
    assert mean_accuracy(page, "PHM 2009, as deployed", "without either") > 25
    assert "open choices" in page
    assert len(list(tmp_path.glob("*.png"))) == 6


def test_paper_b_says_which_recordings_are_missing(tmp_path):
    write_cwru(tmp_path / "105.mat", 105)
    with pytest.raises(SystemExit, match="lacks the paper's recordings of: normal, ball_007"):
        paper_b.main(["--quick", f"--cwru={tmp_path}", f"--out={tmp_path / 'out'}"])
