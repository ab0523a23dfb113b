"""A user's classes: how configs tell them apart, and what samples they get."""

import json
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
import torch

import torchentropy as te
import torchentropy.functional as F
from tests.backends.contract.cases import noise
from torchentropy.archive.settings import Settings
from torchentropy.methods import HistogramMeasure, MissingClassError, registry

WINDOWS = noise(2, 1, 256)

CELL = """
from dataclasses import dataclass
import torchentropy as te
LEVEL = 0.5
def helper(x):
    return x > LEVEL
@dataclass(frozen=True, kw_only=True)
class Diversity(te.Diversity):
    shift = 1
    def encode(self, x, reference):
        return helper(x + self.shift).long(), None
extractor = te.Extractor([(te.Whole(), Diversity())])
"""


@pytest.fixture(autouse=True)
def _forget_classes(monkeypatch):
    """Also those of other test files, whose namesakes would change the errors."""
    own = [kind for kind in registry._own if kind.__module__ == __name__]
    monkeypatch.setattr(registry, "_own", own)


def define(cell=CELL, module="notebook"):
    names = {"__name__": __name__}
    exec(compile(cell, module, "exec"), names)
    return names["extractor"]


def rebuilt(extractor):
    return te.Extractor.from_config(json.loads(json.dumps(extractor.to_config())))


def test_a_namesake_does_not_replace_a_built_in():
    own, mhde = define(), te.preset("mhde")
    assert rebuilt(mhde).blocks == mhde.blocks
    assert rebuilt(own).blocks == own.blocks
    assert Settings(own).differences(Settings(te.Extractor([(te.Whole(), te.Diversity())])))


@pytest.mark.slow
@pytest.mark.parametrize(
    "edit",
    [
        ("0.5", "0.6"),
        ("x >", "x.abs() >"),
        ("shift = 1", "shift = 2"),
        ("x + self", "2*x + self"),
    ],
    ids=["global", "helper", "attribute", "method"],
)
def test_a_redefined_class_is_another_class(edit):
    first, second = define(), define(CELL.replace(*edit))
    assert rebuilt(first).blocks == first.blocks
    assert rebuilt(second).blocks == second.blocks
    assert Settings(first.to_config()).differences(Settings(second)) == ["extractor"]


def test_a_line_that_moves_out_of_an_if_counts():
    body = "if x.std() > 5:\n            x = x / 5\n{}x = x - 1\n        return helper"
    inside, outside = (CELL.replace("return helper", body.format(" " * depth)) for depth in (12, 8))
    assert Settings(define(inside)).differences(Settings(define(outside))) == ["extractor"]


def test_comments_and_the_place_of_a_class_do_not_count():
    noted = CELL.replace("reference):\n", 'reference):\n        """Signs."""\n\n        # Why.\n')
    assert define().to_config() == define(noted, "script.py").to_config()


@pytest.mark.slow
def test_another_process_finds_the_class_or_says_that_it_is_missing():
    load = f"te.Extractor.from_config({define().to_config()!r})"
    code = f"import torchentropy as te\ntry: {load}\nexcept ValueError as error: print(error)"
    code += f"{CELL}assert {load}.blocks == extractor.blocks"
    said = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "'Diversity', a class that is missing here" in said


def test_a_model_whose_class_is_missing_is_not_called_damaged(tmp_path):
    for seed in range(8):
        folder = tmp_path / "in" / "ab"[seed % 2]
        folder.mkdir(parents=True, exist_ok=True)
        np.save(folder / f"{seed}.npy", noise(1, 20_000, seed=seed)[0] * (1 + seed % 2))
    te.train(tmp_path / "in", preset=define(), rate=1000).save(tmp_path / "model")
    te.Model.load(tmp_path / "model")
    registry._own.pop()
    with pytest.raises(MissingClassError, match="model cannot be used: the config names 'Div"):
        te.Model.load(tmp_path / "model")


@pytest.mark.parametrize("line", ["", "; definition = 'cpython-312:0'"])
def test_an_edited_class_opens_old_configs_only_if_its_values_stay(line):
    cell = CELL.replace("shift = 1", f"shift = 1{line}")
    config = define(cell).to_config()
    registry._own.pop()
    define(cell.replace("0.5", "0.6"))
    with pytest.raises(MissingClassError, match="gave other values"):
        te.Extractor.from_config(config)
    harmless = define(cell.replace("x + self.shift", "self.shift + x"))
    assert te.Extractor.from_config(config).blocks == harmless.blocks


@pytest.mark.parametrize("mark", [{}, {"type_definition": "cpython-39:0"}], ids=str)
def test_a_config_that_cannot_be_compared_takes_the_only_class_of_its_name(mark):
    cell = CELL.replace("class Diversity", "class Above").replace(" Diversity()", " Above()")
    own = define(cell)
    config = own.to_config()
    del config["blocks"][0]["measure"]["type_probes"]
    config["blocks"][0]["measure"] |= mark
    assert not Settings(config).differences(Settings(own))
    define(cell.replace("0.5", "0.6"))
    with pytest.raises(MissingClassError, match="different classes have had"):
        te.Extractor.from_config(config)


@dataclass(frozen=True, kw_only=True)
class AboveTen(HistogramMeasure):
    dimension: int = 1
    symbols = 2

    def encode(self, x, reference):
        return (x > 10).long(), None


@pytest.mark.parametrize("view", [te.Whole(), te.Composite((1, 2))], ids=repr)
def test_a_users_measure_gets_the_samples_in_their_units(view):
    x = np.repeat([-40.0, 40.0], 50)
    assert F.entropies(x, view, AboveTen())[0] == pytest.approx(np.log(2))
    extractor = te.Extractor([(view, AboveTen())])
    assert extractor(x[None, None] + 1000)[0, 0] == pytest.approx(np.log(2))
    assert not extractor(x[None, None] / 8).any()


def test_an_own_entropy_method_and_an_own_default_are_both_inherited():
    @dataclass(frozen=True, kw_only=True)
    class Doubled(te.Dispersion):
        def entropy(self, parts, reference):
            return 2 * super().entropy(parts, reference)

    @dataclass(frozen=True, kw_only=True)
    class DoubledTsallis(Doubled):
        entropy: str = "tsallis"

    @dataclass(frozen=True, kw_only=True)
    class RaisedTsallis(DoubledTsallis):
        def entropy(self, parts, reference):
            return 1 + super().entropy(parts, reference)

    x = torch.randn(1, 1, 300, dtype=torch.float64)
    plain = te.Dispersion(entropy="tsallis").entropy([x], x)
    assert RaisedTsallis().entropy([x], x) == 1 + 2 * plain
    shannon = RaisedTsallis(entropy="shannon")
    assert RaisedTsallis.from_config(shannon.to_config()) == shannon
