"""Simulated recordings on disk."""

import numpy as np
from scipy.io import wavfile

from torchentropy.data.simulate import simulate_bearing
from torchentropy.data.splits.notes import SplitNote
from torchentropy.diagnosis.inputs import Loading, load_tables
from torchentropy.diagnosis.screening import ScreeningNote
from torchentropy.diagnosis.verdicts import Reason

RATE = 12_000
TRAINED = ("inner", "normal", "outer")


def samples(state, seed, windows=8, **options):
    return simulate_bearing(state, windows * 2048 / RATE, seed=seed, **options).samples[0]


def save(path, x, rate=RATE):
    """Write (time,) or (channels, time) as WAV, which states its rate, or as NPY or CSV."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".wav":
        wavfile.write(path, rate, np.asarray(x, np.float32).T)
    elif path.suffix == ".npy":
        np.save(path, x)
    else:
        np.savetxt(
            path, np.transpose(list(x.values())), "%.7g", ",", header=",".join(x), comments=""
        )
    return path


def labelled_folders(folder, recordings=3, windows=8, states=TRAINED):
    """A sub-folder a state, whose recordings are at different speeds."""
    for number, state in enumerate(states):
        for run in range(recordings):
            x = samples(state, 100 * number + run, windows, rpm=1700 + 40 * run)
            save(folder / state / f"{run}.wav", x)
    return folder


def level_reason(result):
    """The class and the whole decibels of a verdict's or a stretch's one reason of level."""
    [reason] = [reason for reason in result.reasons if reason.kind == Reason.LEVEL]
    return reason.facts["label"], round(reason.facts["decibels"])


def left_out(result):
    """The notes of a model or an evaluation that leave out a recording or some of its windows."""
    kinds = {ScreeningNote.MISFILED, ScreeningNote.STRAY, ScreeningNote.LEVEL_APART}
    kinds |= {SplitNote.UNLABELLED, SplitNote.FLAGGED_WINDOWS, SplitNote.COPY}
    return [note for note in result.notes if note.kind in kinds]


def manifest(folder, column, value=lambda path: path.stem):
    """A manifest of labelled folders, with one more column."""
    rows = [f"{path},{path.parent.name},{value(path)}" for path in sorted(folder.glob("*/*"))]
    path = folder / "manifest.csv"
    path.write_text("\n".join([f"path,label,{column}", *rows]))
    return path


def faint_faults(folder):
    """A manifest of faults so slight that there are errors to count, in classes of uneven size."""
    for number, state in enumerate(["ball", "inner", "outer"]):
        for run in range(3):
            x = samples(state, 10 * number + run, 7 + 2 * number, severity=0.2)
            save(folder / state / f"{run}.wav", x)
    return manifest(folder, "group")


def load_table(inputs, preset=None, **options):
    """The features that `train` would learn from."""
    return load_tables(inputs, preset, Loading.pick(options)).first
