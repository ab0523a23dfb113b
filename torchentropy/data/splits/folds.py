"""Ways to hold windows out so that a test says something about new recordings."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.common.options import SplitOptions
from torchentropy.common.wording import listing
from torchentropy.data.splits.curation import Curated
from torchentropy.data.splits.grouping import Grouping, find_grouping
from torchentropy.data.splits.notes import SplitNote

FOLDS = 5
MAX_GROUP_FOLDS = 10
_ALWAYS_TRAINING = -1


class Fold(NamedTuple):
    """One round of an evaluation: the ascending numbers of the windows to train on and to test.

    Attributes:
        kind: A "fold" tests windows that no other does. A "repeat" is one of several random draws.
    """

    name: str
    train: np.ndarray
    test: np.ndarray
    kind: Literal["fold", "repeat"] = "fold"


@dataclass(frozen=True)
class Split:
    """The folds of an evaluation, what they hold out in words, and what they cannot show.

    Attributes:
        unit: What counts as independent evidence: the held-out condition, or "recording".
        units: The name of each recording's unit.
    """

    description: str
    folds: list[Fold]
    notes: list[Note]
    unit: str = "recording"
    units: list[str] = field(default_factory=list)


def make_split(curated: Curated, options: SplitOptions) -> Split:
    """Divide windows into folds, by "recording", "time", "random" or a condition such as "load".

    The default is a column that names units, such as `group` or `bearing`, or else recordings.
    With `train_on_one`, each value of a condition is trained on in turn, and the rest are tested.
    """
    grouping = find_grouping(curated, options.hold_out, "hold_out", ("time", "random"))
    if grouping.groups:
        split = _by_group(curated, grouping, options.train_on_one)
    elif options.train_on_one:
        raise ValueError(
            f"{option('train_on_one')} needs {option('hold_out')} with the name of a group, such "
            "as load"
        )
    elif grouping.name == "random":
        split = _at_random(curated, options)
    else:
        split = _by_recording(curated, grouping.bundles, all_by_time=grouping.name == "time")
    split = replace(split, notes=split.notes + grouping.notes)
    split = _without_unfair_tests(split, curated.labels)
    if grouping.groups:
        unit, keys = grouping.name, grouping.groups
        names = [record.groups[unit] for record in curated.records]
    else:
        unit, keys = "recording", grouping.bundles.tolist()
        names = [record.name for record in curated.records]
    firsts: dict[object, str] = {}
    units = [firsts.setdefault(key, name) for key, name in zip(keys, names, strict=True)]
    return replace(split, unit=unit, units=units)


def _by_group(curated: Curated, grouping: Grouping, train_on_one: bool) -> Split:
    """Hold out each group, or train on it alone. No fold trains on a bundle that it tests."""
    column, bundles, owners = grouping.name, grouping.bundles, curated.owners
    labels = pd.factorize(pd.Series([record.label for record in curated.records]))[0]
    shares = _deal(bundles, _bundles_by_class(curated, bundles), FOLDS)
    folds, shares_bundles = [], False
    for name, chosen in _group_choices(curated, grouping, one_each=train_on_one):
        train, test = (chosen, ~chosen) if train_on_one else (~chosen, chosen)
        is_apart = ~np.isin(bundles, bundles[test])
        shares_bundles |= not is_apart[train].all()
        if np.isin(labels[train], labels[train & is_apart]).all():
            tests = {name: test}
        else:  # Testing all at once would take a class from training.
            tests = {
                f"{name}, fold {number}": test & (shares == share)
                for number, share in enumerate(np.unique(shares[test]), 1)
            }
        for title, tested in tests.items():
            trained = train & ~np.isin(bundles, bundles[tested])
            folds.append(
                Fold(title, np.flatnonzero(trained[owners]), np.flatnonzero(tested[owners]))
            )
    notes = []
    if shares_bundles:
        text = "No fold trains on a recording that shares samples or a unit with one that it tests."
        notes.append(Note(SplitNote.KEPT_APART, text))
    if train_on_one:
        return Split(f"trained on one {column}, tested on the others", folds, notes)
    return Split(f"held out by {column}", folds, notes)


def _group_choices(
    curated: Curated, grouping: Grouping, one_each: bool
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield a name and a mask of recordings for each group, or each set of them if many."""
    spellings = pd.Series([record.groups[grouping.name] for record in curated.records])
    codes, distinct = pd.factorize(pd.Series(grouping.groups))
    parts = codes
    if len(distinct) > MAX_GROUP_FOLDS and not one_each:
        parts = _merged_groups(curated, codes)[codes]
    for part in np.unique(parts):
        chosen = parts == part
        values = spellings[chosen].groupby(codes[chosen]).first().tolist()
        yield f"{grouping.name} {listing(values)}", chosen


def _merged_groups(curated: Curated, codes: np.ndarray) -> np.ndarray:
    """Give each group a fold, dividing each class's own groups, and then the rest, into runs.

    A fold of one class would train on less of the very class that it tests, or on none.
    """
    labels = pd.Series(pd.factorize(pd.Series([record.label for record in curated.records]))[0])
    by_group = labels.groupby(codes)
    kinds = by_group.first().where(by_group.nunique() == 1, -1)
    count, parts = min(MAX_GROUP_FOLDS, kinds.value_counts().max()), np.empty(len(kinds), int)
    for alike in kinds.groupby(kinds).indices.values():
        parts[alike] = np.arange(len(alike)) * count // len(alike)
    return parts


def _by_recording(curated: Curated, bundles: np.ndarray, all_by_time: bool) -> Split:
    """Hold out whole bundles, and blocks of time of the classes that have only one.

    Neighbouring recordings, often repeats of one run, go into the same fold.
    """
    by_class = _bundles_by_class(curated, bundles)
    by_time = [label for label, own in by_class.items() if all_by_time or len(own) == 1]
    is_all_by_time = len(by_time) == len(by_class)
    count = FOLDS if is_all_by_time else min(FOLDS, max(map(len, by_class.values())))
    parts = _deal(bundles, by_class, count)[curated.owners]
    for windows in _families_in_time(curated, by_time):
        parts[windows] = _even_parts(len(windows), count) if len(windows) > 1 else _ALWAYS_TRAINING
    folds = list(_without_overlap(curated, parts))
    if not by_time:
        text = (
            "Recordings of one bearing at one load are near repeats. To test on a new load or "
            f"bearing, name it in a manifest column and give that to {option('hold_out')}."
        )
        return Split("held out by recording", folds, [Note(SplitNote.NEAR_REPEATS, text)])
    limit = "cannot show that the model holds on another recording, load, speed or bearing."
    if is_all_by_time:
        description = "held out by blocks of time"
        text = f"Training and test windows come from the same recordings. This {limit}"
    else:
        description = "held out by recording, and some classes by blocks of time"
        text = (
            f"For {listing(by_time)}, with one recording or one set that overlaps, blocks of time "
            f"are held out. That {limit}"
        )
    return Split(description, folds, [Note(SplitNote.HELD_OUT_BY_TIME, text, labels=by_time)])


def _families_in_time(curated: Curated, classes: list[str]) -> Iterator[np.ndarray]:
    """Yield the windows of each family of these classes, in order of time."""
    labels, times, families = curated.labels, curated.times, curated.families[curated.owners]
    for label in classes:
        windows = np.flatnonzero(labels == label)
        windows = windows[times[windows].argsort(kind="stable")]
        yield from np.split(windows, np.flatnonzero(np.diff(families[windows])) + 1)


def _bundles_by_class(curated: Curated, bundles: np.ndarray) -> dict[str, np.ndarray]:
    labels = np.array([record.label for record in curated.records], dtype=str)
    return {label: np.unique(bundles[labels == label]) for label in np.unique(labels).tolist()}


def _deal(bundles: np.ndarray, by_class: dict[str, np.ndarray], count: int) -> np.ndarray:
    """Give each recording one of `count` parts, so that each class's bundles are spread evenly."""
    parts = np.full(bundles.max() + 1, _ALWAYS_TRAINING)
    for own in sorted((own for own in by_class.values() if len(own) > 1), key=len):
        is_new = parts[own] == _ALWAYS_TRAINING
        if is_new.all():
            parts[own] = _even_parts(len(own), count)
            continue
        # Some of these bundles also hold another class, and have their part already.
        sizes = np.bincount(parts[own[~is_new]], minlength=count)
        for bundle in own[is_new]:
            parts[bundle] = sizes.argmin()
            sizes[parts[bundle]] += 1
    return parts[bundles]


def _without_overlap(curated: Curated, parts: np.ndarray) -> Iterator[Fold]:
    """Yield a fold for each part, training on no window that shares a sample with a tested one."""
    times, window = curated.times, curated.window
    for part in np.unique(parts[parts != _ALWAYS_TRAINING]):
        test = np.flatnonzero(parts == part)
        tested = np.sort(times[test])
        apart = tested.searchsorted(times - window, "right") == tested.searchsorted(times + window)
        yield Fold(f"fold {part + 1}", np.flatnonzero(apart), test)


def _at_random(curated: Curated, options: SplitOptions) -> Split:
    labels, rng, share = curated.labels, np.random.default_rng(options.seed), options.train_share
    classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    folds = []
    for repeat in range(options.repeats or FOLDS):
        tested = np.zeros(len(labels), bool)
        for windows in classes:
            tested[_tested_share(rng.permutation(windows), share)] = True
        train, test = np.flatnonzero(~tested), np.flatnonzero(tested)
        folds.append(Fold(f"repeat {repeat + 1}", train, test, kind="repeat"))
    text = (
        "Optimistic: windows of one recording are on both sides, so a model that only recognises "
        "the recording scores well. Expect less on a new one."
    )
    notes, caveat = [Note(SplitNote.RANDOM_SPLIT, text)], "optimistic"
    if (np.diff(np.sort(curated.times)) < curated.window).any():
        caveat += ", and they overlap"
        text = (
            "The windows overlap, so test windows share samples with training ones, and even pure "
            f"noise can be told apart. {option('hold_out', 'time')} keeps them apart."
        )
        notes.append(Note(SplitNote.OVERLAPPING_WINDOWS, text))
    how = "in half at random" if share is None else f"at random, {100 * share:.3g}% to train"
    return Split(f"windows split {how}, as in the papers ({caveat})", folds, notes)


def _tested_share(shuffled: np.ndarray, train_share: float | None) -> np.ndarray:
    if train_share is None:
        return shuffled[1::2]
    trained = max(1, min(round(train_share * len(shuffled)), len(shuffled) - 1))
    return shuffled[trained:]


def _even_parts(items: int, most: int) -> np.ndarray:
    """Number consecutive items into at most `most` even parts."""
    return np.arange(items) * min(items, most) // items


def _without_unfair_tests(split: Split, labels: np.ndarray) -> Split:
    """Drop the tests of classes that their fold does not train on, and say so."""
    folds = []
    skipped: set[str] = set()
    for fold in split.folds:
        trained = np.unique(labels[fold.train])
        is_fair = np.isin(labels[fold.test], trained) & (len(trained) > 1)
        skipped.update(labels[fold.test[~is_fair]].tolist())
        if is_fair.any():
            folds.append(fold._replace(test=fold.test[is_fair]))
    notes = list(split.notes)
    tested = {label for fold in folds for label in np.unique(labels[fold.test]).tolist()}
    if never := sorted(set(labels.tolist()) - tested):
        text = f"Never tested, for lack of other data to train on: {listing(never)}"
        notes.append(Note(SplitNote.NEVER_TESTED, text, labels=never))
    if partly := sorted(skipped & tested):
        text = f"Not tested in the folds that could not train on them: {listing(partly)}"
        notes.append(Note(SplitNote.PARTLY_TESTED, text, labels=partly))
    return Split(split.description, folds, notes)
