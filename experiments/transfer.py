"""How well each recipe holds at another load, at another speed and on another bearing.

    python experiments/transfer.py CWRU_FOLDER PHM2009_FOLDER HIT_FOLDER

Prints the tables of docs/accuracy.md. `--quick` leaves out the slow UPEMD recipe.
"""

import argparse
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import torchentropy as te
from torchentropy.data import Source, find_sources
from torchentropy.diagnosis.evaluation import BASELINE, evaluate
from torchentropy.diagnosis.inputs import load_tables
from torchentropy.diagnosis.model import train
from torchentropy.diagnosis.verdicts import diagnose

HIT_RATE = 51_200.0
WITHOUT_ENTROPY = "resonance without MHDE"
# A preset, a head, and whether the windows are as long as the default's, and not 2048 samples.
RECIPES = [
    ("resonance", "discriminant", True),
    (WITHOUT_ENTROPY, "discriminant", True),
    ("diagnosis", "discriminant", True),
    ("resonance", "discriminant", False),
    ("diagnosis", "discriminant", False),
    ("diagnosis", "forest", False),
    ("mhde", "extension", False),
    ("mhde", "forest", False),
    ("imvmaape", "forest", False),
    ("upemd-imvmaape", "tsne-forest", False),
]


def extractor(name):
    if name == WITHOUT_ENTROPY:
        return te.Extractor(te.preset("resonance").blocks[1:], name=name)
    return te.preset(name)


def hit_sources(folder):
    """HIT's files are named like IR2_600.mat: the state, and the speed in rpm."""
    names = {path: path.stem.split("_") for path in sorted(Path(folder).glob("*_*.mat"))}
    return [
        Source(path, path.name, label, HIT_RATE, groups={"speed": speed})
        for path, (label, speed) in names.items()
    ]


def transfer_table(faults, gears, bearings, recipes):
    by_type = [replace(source, label=source.groups["fault"]) for source in faults]
    # The three bearings of one defect size are held out together, so every fold has every type.
    by_type = [replace(s, groups={"size": s.groups["bearing"].partition("_")[2]}) for s in by_type]
    tasks = {
        "CWRU, one load → others": (faults, {"hold_out": "load", "train_on_one": True}),
        "PHM, one speed → others": (gears, {"hold_out": "speed", "train_on_one": True}),
        "HIT, one speed → others": (bearings, {"hold_out": "speed", "train_on_one": True}),
        "CWRU, unseen bearing": (by_type, {"hold_out": "size"}),
        "CWRU, random split": (faults, {"hold_out": "random"}),
    }
    columns = {}
    for task, (sources, split) in tasks.items():
        column, tables = columns.setdefault(task, {}), {}
        longest = load_tables(sources)[0].settings.window
        for name, head, is_long in recipes:
            window, suffix = (longest, ", from the rate") if is_long else (2048, ", 2048")
            if (name, window) not in tables:
                [tables[name, window]] = load_tables(sources, preset=extractor(name), window=window)
            result = evaluate(
                tables[name, window], head=head, baseline=name == "resonance", **split
            )
            column[result.recipe + suffix] = describe(result)
            print(f"{task}: {result.recipe}, {window}: {describe(result)}", file=sys.stderr)
            if result.baseline:
                column[BASELINE + suffix] = describe(result.baseline)
    return pd.DataFrame(columns)


def describe(scores):
    folds = scores.folds.values()
    return f"{scores.window_accuracy:.1%} ({100 * min(folds):.0f}–{100 * max(folds):.0f})"


def marked_unknown(sources, group, train_on_one=False):
    """Leave out each class with each value of `group`, and judge the conditions left out.

    Returns whether each recording of the unseen class, and of a trained one, was marked unknown.
    """
    table = load_tables(sources)[0]
    unseen, trained = [], []
    values = sorted({source.groups[group] for source in sources})
    for label, value in product(sorted({source.label for source in sources}), values):
        tested = [source for source in sources if (source.groups[group] == value) != train_on_one]
        model = train(subset(table, [s for s in sources if s not in tested and s.label != label]))
        for source, verdict in zip(tested, diagnose(model, subset(table, tested)), strict=True):
            (unseen if source.label == label else trained).append(not verdict.known)
    return unseen, trained


def subset(table, sources):
    return table.without(table.recordings.keys() - {source.name for source in sources})


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cwru", help="a folder with the 12 kHz drive-end fault files")
    parser.add_argument("phm2009", help="a folder with the spur cases at several speeds")
    parser.add_argument("hit", help="a folder with the SpectraQuest rig's files")
    parser.add_argument("--quick", action="store_true", help="leave out the UPEMD recipe")
    args = parser.parse_args()
    nine = {"_".join(name) for name in product(["inner", "ball", "outer"], ["007", "014", "021"])}
    faults = [s for s in find_sources(f"cwru:{args.cwru}") if s.label in nine and s.rate == 12_000]
    healthy = [s for s in find_sources(f"cwru:{args.cwru}") if s.label == "normal"]
    gears = [s for s in find_sources(f"phm2009:{args.phm2009}") if s.label.startswith("spur")]
    bearings = hit_sources(args.hit)

    recipes = [recipe for recipe in RECIPES if not (args.quick and "upemd" in recipe[0])]
    print("Window accuracy (worst–best fold)")
    print(transfer_table(faults, gears, bearings, recipes).to_string(), flush=True)
    unknown = {
        "CWRU, trained on three loads": marked_unknown(faults, "load"),
        "CWRU, trained on one load": marked_unknown(faults, "load", train_on_one=True),
        "CWRU with its healthy class, three loads": marked_unknown(healthy + faults, "load"),
        "PHM, trained on two speeds": marked_unknown(gears, "speed"),
        "HIT, trained on two speeds": marked_unknown(bearings, "speed"),
    }
    shares = pd.DataFrame(unknown, ["unseen class", "trained classes"]).T
    print("\nRecordings at a new load or speed that are marked unknown")
    print(shares.map(lambda marks: f"{np.mean(marks):.1%} of {len(marks)}").to_string())


if __name__ == "__main__":
    main()
