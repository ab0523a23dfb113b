"""Ways to hold windows out so that a test says something about new recordings."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from torchentropy.data.curation import Curated, some
from torchentropy.data.splits.units import find_units

FOLDS = 5
MAX_GROUP_FOLDS = 10
_ALWAYS_TRAINING = -1


class Fold(NamedTuple):
    """Ascending window numbers to train on and to test."""

    name: str
    train: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class Split:
    """Folds, what they hold out in words, and what they cannot show."""

    description: str
    folds: list[Fold]
    notes: list[str]


def make_split(curated: Curated, hold_out: str | None = None, train_on_one: bool = False) -> Split:
    """Hold out "recording", "time", "random" windows, or a group such as "load".

    The default is the manifest's `group` column if there is one, and otherwise whole recordings.
    With `train_on_one`, each value of a group is trained on in turn, and the rest are tested.
    """
    units = find_units(curated.records, hold_out, "--hold-out", ("time", "random"))
    if units.groups:
        split = _by_group(curated, units.name, units.groups, train_on_one)
    elif train_on_one:
        raise ValueError("--train-on-one needs --hold-out with the name of a group, such as load")
    elif units.name == "random":
        split = _at_random(curated)
    else:
        split = _by_recording(curated, all_by_time=units.name == "time")
    return _testable(split, curated.labels)


def _by_group(curated: Curated, group: str, units: list[str], train_on_one: bool) -> Split:
    values = pd.Series([record.groups[group] for record in curated.records])
    codes, distinct = pd.factorize(pd.Series(units))
    parts = _parts(len(distinct), len(distinct) if train_on_one else MAX_GROUP_FOLDS)[codes]
    folds = []
    for part in np.unique(parts):
        names = values[parts == part].groupby(codes[parts == part]).first().tolist()
        chosen = parts[curated.owners] == part
        train, test = (chosen, ~chosen) if train_on_one else (~chosen, chosen)
        folds.append(Fold(f"{group} {some(names)}", np.flatnonzero(train), np.flatnonzero(test)))
    if train_on_one:
        return Split(f"trained on one {group}, tested on the others", folds, [])
    return Split(f"held out by {group}", folds, [])


def _by_recording(curated: Curated, all_by_time: bool) -> Split:
    """Neighbouring recordings, often repeats of one run, go into the same fold."""
    labels, owners = curated.labels, curated.owners
    members = {label: np.unique(owners[labels == label]) for label in np.unique(labels)}
    by_time = [label for label, own in members.items() if all_by_time or len(own) == 1]
    count = min(FOLDS, max(map(len, members.values())))
    count = FOLDS if len(by_time) == len(members) else count
    parts = np.full(len(labels), _ALWAYS_TRAINING)
    for label, own in members.items():
        windows = np.flatnonzero(labels == label)
        if label not in by_time:
            parts[windows] = _parts(len(own), count)[np.searchsorted(own, owners[windows])]
            continue
        for recording in curated.by_recording(windows):
            if len(recording) > 1:
                parts[recording] = _parts(len(recording), count)
    folds = list(_without_overlap(curated, parts))
    if not by_time:
        note = (
            "Recordings of one bearing at one load are near repeats. To test on a new load or "
            "bearing, name it in a manifest column and give that to --hold-out."
        )
        return Split("held out by recording", folds, [note])
    limit = "cannot show that the model holds on another recording, load, speed or bearing."
    if len(by_time) == len(members):
        note = f"Training and test windows come from the same recordings. This {limit}"
        return Split("held out by blocks of time", folds, [note])
    note = f"For {some(by_time)}, with one recording, blocks of time are held out. That {limit}"
    return Split("held out by recording, and some classes by blocks of time", folds, [note])


def _without_overlap(curated: Curated, parts: np.ndarray) -> Iterator[Fold]:
    """A fold for each part, training on no window that shares a sample with a tested one."""
    starts, window = curated.starts, curated.window
    for part in np.unique(parts[parts != _ALWAYS_TRAINING]):
        test = np.flatnonzero(parts == part)
        first, last = np.zeros((2, len(curated.records))) - np.inf
        for block in curated.by_recording(test):
            owner = curated.owners[block[0]]
            first[owner], last[owner] = starts[block[0]], starts[block[-1]]
        apart = (starts + window <= first[curated.owners]) | (
            starts >= last[curated.owners] + window
        )
        yield Fold(f"fold {part + 1}", np.flatnonzero(apart), test)


def _at_random(curated: Curated) -> Split:
    labels, rng = curated.labels, np.random.default_rng(0)
    folds = []
    for repeat in range(FOLDS):
        tested = np.zeros(len(labels), bool)
        for label in np.unique(labels):
            tested[rng.permutation(np.flatnonzero(labels == label))[1::2]] = True
        folds.append(Fold(f"repeat {repeat + 1}", np.flatnonzero(~tested), np.flatnonzero(tested)))
    note = (
        "Optimistic: windows of one recording are on both sides, so a model that only recognises "
        "the recording scores well. Expect less on a new one."
    )
    return Split("windows split in half at random, as in the papers (optimistic)", folds, [note])


def _parts(items: int, most: int) -> np.ndarray:
    """Number consecutive items into at most `most` even parts."""
    return np.arange(items) * min(items, most) // items


def _testable(split: Split, labels: np.ndarray) -> Split:
    """Drop the tests of classes that their fold does not train on, and say so."""
    folds = []
    skipped: set[str] = set()
    for name, train, test in split.folds:
        trained = np.unique(labels[train])
        fair = np.isin(labels[test], trained) & (len(trained) > 1)
        skipped.update(labels[test[~fair]])
        if fair.any():
            folds.append(Fold(name, train, test[fair]))
    notes = list(split.notes)
    tested = {label for fold in folds for label in np.unique(labels[fold.test])}
    if never := sorted(set(labels) - tested):
        notes.append(f"Never tested, for lack of other data to train on: {some(never)}")
    if partly := sorted(skipped & tested):
        notes.append(f"Not tested in the folds that could not train on them: {some(partly)}")
    return Split(split.description, folds, notes)
