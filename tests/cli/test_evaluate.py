import json

import numpy as np

from tests.diagnosis.rig import TRAINED, labelled_folders, manifest
from torchentropy.cli import main


def test_the_text_gives_the_split_the_baseline_and_the_limits(tmp_path, capsys):
    assert main(["evaluate", str(labelled_folders(tmp_path, recordings=1))]) == 0
    text = capsys.readouterr().out
    for part in ("blocks of time", "resonance + discriminant", "baseline", "recall", "cannot show"):
        assert part in text


def test_json_is_one_object_with_every_figure(tmp_path, capsys):
    listing = manifest(labelled_folders(tmp_path), "load")
    assert main(["evaluate", str(listing), "--hold-out", "load", "--train-on-one", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["split"] == "trained on one load, tested on the others"
    assert result["confusion"] == (48 * np.eye(3)).tolist()
    assert result["folds"] == {"load 0": 1, "load 1": 1, "load 2": 1}
    assert result["recall"] == dict.fromkeys(TRAINED, 1)
    assert result["window_accuracy"] == result["recording_accuracy"] == 1
    assert np.sum(result["baseline"]["confusion"]) == 144


def test_a_store_gets_a_baseline_from_its_recordings(tmp_path, capsys):
    data, store = str(labelled_folders(tmp_path / "data")), str(tmp_path / "store")
    assert main(["extract", data, "--out", store]) == 0
    capsys.readouterr()
    assert main(["evaluate", store, "--json"]) == 0
    assert main(["evaluate", data, "--preset", "mhde", "--json"]) == 0
    stored, direct = map(json.loads, capsys.readouterr().out.splitlines())
    assert stored == direct
    assert stored["baseline"]["window_accuracy"] == 1
