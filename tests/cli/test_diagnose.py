import json
import re
import subprocess
import sys

import numpy as np
import pytest

from tests.diagnosis.rig import labelled_folders, samples, save
from tests.report.pages import opening
from torchentropy.cli import main
from torchentropy.diagnosis.judging.diagnose import diagnose
from torchentropy.diagnosis.training import train


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return train(labelled_folders(tmp_path_factory.mktemp("data")))


@pytest.fixture
def new(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("model")
    save(tmp_path / "new" / "a.wav", samples("outer", 900))
    save(tmp_path / "new" / "b.wav", samples("ball", 901))
    return tmp_path / "new"


@pytest.mark.slow
def test_a_new_process_gives_the_same_answers(model, new):
    command = [sys.executable, "-m", "torchentropy", "diagnose", "model", "new", "--json"]
    lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    first, second = map(json.loads, lines)
    assert (first["label"], first["known"], first["votes"]) == ("outer", True, {"outer": 8})
    assert (second["source"], second["known"]) == (str(new / "b.wav"), False)
    for printed, verdict in zip((first, second), diagnose(model, new), strict=True):
        expected = verdict.to_dict()
        # BLAS may sum in another order on another number of threads.
        assert printed.pop("distance") == pytest.approx(expected.pop("distance"), 1e-12)
        assert printed == expected


def test_what_alike_files_leave_out_is_said_once(new, capsys):
    (new.parent / "logs").mkdir()
    signal = np.ravel(samples("outer", 900))
    for name in ("one", "two"):
        table = np.c_[signal, np.full(len(signal), 1500)]
        np.savetxt(f"logs/{name}.csv", table, "%g", ",", header="acc,rpm", comments="")
    assert main(["diagnose", "model", "logs"]) == 0
    [line] = [line for line in capsys.readouterr().out.splitlines() if "rpm" in line]
    assert "one.csv" in line
    assert "two.csv" in line


def test_the_text_names_the_class_or_says_unknown(new, capsys):
    assert main(["diagnose", "model", "new"]) == 0
    text = capsys.readouterr().out
    assert "a.wav: outer (8 of 8 windows)" in text
    assert "b.wav: unknown (nearest: " in text
    assert re.search(r"\n  3\.\d+ to 3\.\d+ kHz is 1\d dB above normal\n", text)
    assert "shape256" not in text


def test_a_fault_in_the_last_tenth_shows_in_the_text_and_the_json(new, capsys):
    save(new / "late.wav", np.append(samples("normal", 902, 27), samples("outer", 903, 3)))
    assert main(["diagnose", "model", "new/late.wav"]) == 0
    line = capsys.readouterr().out.splitlines()[0]
    assert line.endswith("late.wav: unknown as a whole, with outer from 4.61 s to 5.12 s")
    assert main(["diagnose", "model", "new/late.wav", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["label"], printed["known"], printed["confidence"]) == ("outer", False, 0)
    assert [(one["start"], one["stop"]) for one in printed["stretches"]] == [(4.608, 5.12)]


def test_a_bad_recording_gets_its_line_and_the_rest_go_on(new, capsys):
    save(new / "0.wav", np.zeros(9000))
    (new / "1.mat").write_bytes(b"MATLAB 5.0")
    assert main(["diagnose", "model", "new", "--json"]) == 1
    printed = capsys.readouterr()
    verdicts = [json.loads(line) for line in printed.out.splitlines()]
    assert [verdict["label"] for verdict in verdicts[:3]] == [None, None, "outer"]
    assert "dead sensor" in verdicts[0]["error"]
    assert len(printed.err.splitlines()) == 2


def test_the_page_opens_with_what_needs_a_look(new, capsys):
    save(new / "c<i>.wav", samples("normal", 902))
    save(new / "dead.wav", np.zeros(9000))
    save(new / "fast.wav", samples("normal", 903, rate=24_000), 24_000)
    save(new / "pump" / "loud.wav", 10 * samples("normal", 904))
    assert main(["diagnose", "model", "new", "--json", "--report", "page.html"]) == 1
    assert len([*map(json.loads, capsys.readouterr().out.splitlines())]) == 6
    text = opening(new.parent / "page.html")
    counts, new_fault, loud, advice, *_ = text.splitlines()
    assert counts == (
        "Of 6 recordings, the model names 1 as outer and 2 as normal. "
        "No trained class fits 2. In 1 of those, the shape is known and only the level is off. "
        "1 could not be diagnosed."
    )
    assert new_fault.startswith("b.wav fits no trained class")
    assert loud.startswith("pump/loud.wav needs a look, though the shape fits normal, and only the")
    assert advice.index("inspect the machine") < advice.index("gain")
    assert "dead.wav has no diagnosis" in text
    assert "Diagnosed as normal: c<i>.wav and fast.wav." in text
    assert "Resampled from 24000 Hz" in text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("new/a.wav model", "not a torchentropy model"),
        ("missing new", "missing"),
        ("model new --rate 0", "--rate"),
    ],
)
def test_a_wrong_command_is_refused_in_one_line(new, capsys, arguments, cause):
    assert main(["diagnose", *arguments.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
