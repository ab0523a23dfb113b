"""How well each recipe holds at another load, at another speed and on another bearing.

    python -m experiments.transfer CWRU_FOLDER PHM2009_FOLDER HIT_FOLDER

Prints the tables of docs/accuracy.md. `--quick` leaves out the slow UPEMD recipe.
"""

import argparse
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import torchentropy as te
from torchentropy.data import Source, find_sources
from torchentropy.diagnosis.inputs import load_tables

HIT_RATE = 51_200.0
WITHOUT_ENTROPY = te.Extractor(te.preset("resonance").blocks[1:], name="resonance without MHDE")
# Presets, their head, and their window, where None is the one that the default takes from the rate.
RECIPES = [
    (["resonance", WITHOUT_ENTROPY, "diagnosis"], "discriminant", None),
    (["resonance", "diagnosis"], "discriminant", 2048),
    (["diagnosis", "mhde", "imvmaape"], "forest", 2048),
    (["mhde"], "extension", 2048),
    (["upemd-imvmaape"], "tsne-forest", 2048),
]


def hit_sources(folder):
    """HIT's files are named like IR2_600.mat: the state, and the speed in rpm."""
    names = {path: path.stem.split("_") for path in sorted(Path(folder).glob("*_*.mat"))}
    return [
        Source(path, path.name, label, HIT_RATE, groups={"speed": speed})
        for path, (label, speed) in names.items()
    ]


def transfer_table(faults, gears, bearings, recipes):
    # The three bearings of one defect size are held out together, so every fold has every type.
    sized = [replace(s, groups=s.groups | {"size": s.label.partition("_")[2]}) for s in faults]
    tasks = {
        "CWRU, one load → others": (faults, {"hold_out": "load", "train_on_one": True}),
        "PHM, one speed → others": (gears, {"hold_out": "speed", "train_on_one": True}),
        "HIT, one speed → others": (bearings, {"hold_out": "speed", "train_on_one": True}),
        "CWRU, unseen bearing": (sized, {"hold_out": "size", "label_by": "fault"}),
        "CWRU, random split": (faults, {"hold_out": "random"}),
    }
    columns = {task: {} for task in tasks}
    for task, (sources, split) in tasks.items():
        longest = load_tables(sources).first.settings.window
        for presets, head, window in recipes:
            options = {"window": window or longest, "baseline": head == "discriminant"}
            rows = te.compare(sources, presets, head, **options, **split).rows
            scores = {row.recipe: row for row in rows} | {"baseline": rows[0].baseline}
            for name, one in scores.items():
                if one:
                    columns[task][f"{name}, {window or 'from the rate'}"] = describe(one)
    return pd.DataFrame(columns)


def describe(scores):
    folds = scores.folds.values()
    return f"{100 * scores.window_accuracy:.1f} ({100 * min(folds):.0f}–{100 * max(folds):.0f})"


def marked_unknown(sources, group, train_on_one=False):
    """Leave out each class with each value of `group`, and judge the conditions left out.

    Returns whether each recording of the unseen class, and of a trained one, was marked unknown.
    """
    table = load_tables(sources).first
    unseen, trained = [], []
    labels, values = {one.label for one in sources}, {one.groups[group] for one in sources}
    for label, value in product(sorted(labels), sorted(values)):
        seen = {value} if train_on_one else values - {value}
        model = te.train(table, where={"label": labels - {label}, group: seen})
        for verdict in te.diagnose(model, table.select({group: values - seen})):
            is_unseen = table.recordings[verdict.source].label == label
            (unseen if is_unseen else trained).append(not verdict.known)
    return unseen, trained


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

    recipes = RECIPES[:-1] if args.quick else RECIPES
    print("Window accuracy in % (worst–best fold)")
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
