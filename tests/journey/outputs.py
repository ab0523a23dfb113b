"""Open what a command wrote, as its user would."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import torchentropy as te


def open_store(path):
    table = te.read_store(path)
    assert not table.failures
    assert not table.unfinished
    assert len(pd.read_parquet(path)) == len(table.values) > 0
    assert np.isfinite(table.values).any(axis=1).all()
    return table


def open_history(path):
    books = list(path.glob("*/machine.json"))
    assert books
    for book in books:
        assert json.loads(book.read_text(encoding="utf-8"))
        [store] = filter(te.archive.is_store, [book.parent, *book.parent.iterdir()])
        open_store(store)


def open_model(path):
    assert len(te.Model.load(path).classes) > 1


def open_page(path):
    html = path.read_text(encoding="utf-8")
    assert "</h1>" in html
    assert html.rstrip().endswith("</html>")


def open_runs(path):
    runs = {events.parent for events in path.rglob("*tfevents*")}
    assert runs
    assert any(EventAccumulator(str(run)).Reload().Tags()["tensors"] for run in runs)


def open_table(path):
    if path.suffix == ".csv":
        assert pd.read_csv(path)["window_accuracy"].between(0, 1).all()
    else:
        assert {".md": "---", ".tex": r"\end{tabular}"}[path.suffix] in path.read_text("utf-8")


def open_figure(path):
    if path.suffix == ".svg":
        assert ElementTree.parse(path).getroot().tag.endswith("svg")
    else:
        assert path.read_bytes().startswith({".pdf": b"%PDF", ".png": b"\x89PNG"}[path.suffix])


OPENERS = {"report": open_page, "logdir": open_runs, "table": open_table, "figure": open_figure}
OPENERS_OF_OUT = {"extract": open_store, "train": open_model, "monitor": open_history}
INPUTS = ("store", "model")


def open_outputs(command, args):
    """Open each path that the parsed command has written. One of a new kind is a KeyError."""
    for name, path in vars(args).items():
        if isinstance(path, Path) and name not in INPUTS:
            (OPENERS_OF_OUT[command] if name == "out" else OPENERS[name])(path)
