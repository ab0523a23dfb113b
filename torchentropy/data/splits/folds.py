"""Ways to hold windows out so that a test says something about new recordings."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from torchentropy.common.wording import listing
from torchentropy.data.splits.curation import Curated
from torchentropy.data.splits.grouping import Units, find_units

FOLDS = 5
MAX_GROUP_FOLDS = 10
_ALWAYS_TRAINING = -1


class Fold(NamedTuple):
    """Ascending window numbers to train on and to test.

    Attributes:
        kind: A "fold" tests windows that no other does. A "repeat" is one of several random draws.
    """

    name: str
    train: np.ndarray
    test: np.ndarray
    kind: Literal["fold", "repeat"] = "fold"


@dataclass(frozen=True)
class Split:
    """Folds, what they hold out in words, and what they cannot show."""

    description: str
    folds: list[Fold]
    notes: list[str]


@dataclass(frozen=True)
class Draws:
    """How a random split is drawn. By default, half of each class trains, five times over."""

    repeats: int | None = None
    train_share: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        repeats, share = self.repeats, self.train_share
        if repeats is not None and not (isinstance(repeats, Integral) and repeats > 0):
            raise ValueError(f"--repeats must be a whole number above 0, not {repeats!r}")
        if share is not None and not (isinstance(share, Real) and 0 < share < 1):
            raise ValueError(f"--train-share must lie between 0 and 1, not {share!r}")
        check_seed(self.seed)

    def require_random(self, hold_out: str | None) -> None:
        """Refuse settings that another split would ignore."""
        if (self.repeats or self.train_share) and str(hold_out).lower() != "random":
            raise ValueError("--repeats and --train-share need --hold-out random")


def check_seed(seed: int) -> None:
    """Refuse what NumPy or scikit-learn would, but only after the work is done."""
    if not (isinstance(seed, Integral) and 0 <= seed < 2**32):
        raise ValueError(f"--seed must be a whole number from 0 to {2**32 - 1}, not {seed!r}")


def make_split(
    curated: Curated,
    hold_out: str | None = None,
    train_on_one: bool = False,
    draws: Draws | None = None,
) -> Split:
    """Hold out "recording", "time", "random" windows, or a group such as "load".

    The default is a column that names units, such as `group` or `bearing`, or else recordings.
    With `train_on_one`, each value of a group is trained on in turn, and the rest are tested.
    """
    units = find_units(curated, hold_out, "--hold-out", ("time", "random"))
    if units.groups:
        split = _by_group(curated, units, train_on_one)
    elif train_on_one:
        raise ValueError("--train-on-one needs --hold-out with the name of a group, such as load")
    elif units.name == "random":
        split = _at_random(curated, draws or Draws())
    else:
        split = _by_recording(curated, units.bundles, all_by_time=units.name == "time")
    return _testable(replace(split, notes=split.notes + units.notes), curated.labels)


def _by_group(curated: Curated, units: Units, train_on_one: bool) -> Split:
    """A fold trains on no bundle that it tests. If that would cost it a class, it is divided."""
    group, bundles, owners = units.name, units.bundles, curated.owners
    values = pd.Series([record.groups[group] for record in curated.records])
    labels = pd.factorize(pd.Series([record.label for record in curated.records]))[0]
    codes, distinct = pd.factorize(pd.Series(units.groups))
    parts = _parts(len(distinct), len(distinct) if train_on_one else MAX_GROUP_FOLDS)[codes]
    shares = _deal(bundles, _members(curated, bundles), FOLDS)
    folds, is_purged = [], False
    for part in np.unique(parts):
        chosen = parts == part
        name = f"{group} {listing(values[chosen].groupby(codes[chosen]).first().tolist())}"
        train, test = (chosen, ~chosen) if train_on_one else (~chosen, chosen)
        tests, is_apart = {name: test}, ~np.isin(bundles, bundles[test])
        is_purged |= not is_apart[train].all()
        if not np.isin(labels[train], labels[train & is_apart]).all():
            tests = {
                f"{name}, fold {number}": test & (shares == share)
                for number, share in enumerate(np.unique(shares[test]), 1)
            }
        for title, tested in tests.items():
            trained = train & ~np.isin(bundles, bundles[tested])
            folds.append(Fold(title, *(np.flatnonzero(side[owners]) for side in (trained, tested))))
    note = "No fold trains on a recording that shares samples or a unit with one that it tests."
    notes = [note] * is_purged
    if train_on_one:
        return Split(f"trained on one {group}, tested on the others", folds, notes)
    return Split(f"held out by {group}", folds, notes)


def _by_recording(curated: Curated, bundles: np.ndarray, all_by_time: bool) -> Split:
    """Neighbouring recordings, often repeats of one run, go into the same fold."""
    members = _members(curated, bundles)
    by_time = [label for label, own in members.items() if all_by_time or len(own) == 1]
    count = min(FOLDS, max(map(len, members.values())))
    count = FOLDS if len(by_time) == len(members) else count
    parts = _deal(bundles, members, count)[curated.owners]
    labels, times, families = curated.labels, curated.times, curated.families[curated.owners]
    for label in by_time:
        windows = np.flatnonzero(labels == label)
        windows = windows[times[windows].argsort(kind="stable")]
        for family in np.split(windows, np.flatnonzero(np.diff(families[windows])) + 1):
            parts[family] = _parts(len(family), count) if len(family) > 1 else _ALWAYS_TRAINING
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
    note = (
        f"For {listing(by_time)}, with one recording or one set that overlaps, blocks of time are "
        f"held out. That {limit}"
    )
    return Split("held out by recording, and some classes by blocks of time", folds, [note])


def _members(curated: Curated, bundles: np.ndarray) -> dict[str, np.ndarray]:
    """Each class's bundles."""
    labels = np.array([record.label for record in curated.records], dtype=str)
    return {label: np.unique(bundles[labels == label]) for label in np.unique(labels).tolist()}


def _deal(bundles: np.ndarray, members: dict[str, np.ndarray], count: int) -> np.ndarray:
    """A part for each recording that spreads each class's bundles. Some hold several classes."""
    parts = np.full(bundles.max() + 1, _ALWAYS_TRAINING)
    for own in sorted((own for own in members.values() if len(own) > 1), key=len):
        is_new = parts[own] == _ALWAYS_TRAINING
        if is_new.all():
            parts[own] = _parts(len(own), count)
            continue
        sizes = np.bincount(parts[own[~is_new]], minlength=count)
        for bundle in own[is_new]:
            parts[bundle] = sizes.argmin()
            sizes[parts[bundle]] += 1
    return parts[bundles]


def _without_overlap(curated: Curated, parts: np.ndarray) -> Iterator[Fold]:
    """A fold for each part, training on no window that shares a sample with a tested one."""
    times, window = curated.times, curated.window
    for part in np.unique(parts[parts != _ALWAYS_TRAINING]):
        test = np.flatnonzero(parts == part)
        tested = np.sort(times[test])
        apart = tested.searchsorted(times - window, "right") == tested.searchsorted(times + window)
        yield Fold(f"fold {part + 1}", np.flatnonzero(apart), test)


def _at_random(curated: Curated, draws: Draws) -> Split:
    labels, rng, share = curated.labels, np.random.default_rng(draws.seed), draws.train_share
    classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    folds = []
    for repeat in range(draws.repeats or FOLDS):
        tested = np.zeros(len(labels), bool)
        for windows in map(rng.permutation, classes):
            if share is None:
                tested[windows[1::2]] = True
            else:
                trained = max(1, min(round(share * len(windows)), len(windows) - 1))
                tested[windows[trained:]] = True
        train, test = np.flatnonzero(~tested), np.flatnonzero(tested)
        folds.append(Fold(f"repeat {repeat + 1}", train, test, kind="repeat"))
    note = (
        "Optimistic: windows of one recording are on both sides, so a model that only recognises "
        "the recording scores well. Expect less on a new one."
    )
    how = "in half at random" if share is None else f"at random, {100 * share:.3g}% to train"
    notes, caveat = [note], "optimistic"
    if (np.diff(np.sort(curated.times)) < curated.window).any():
        caveat += ", and they overlap"
        notes.append(
            "The windows overlap, so test windows share samples with training ones, and even pure "
            "noise can be told apart. --hold-out time keeps them apart."
        )
    return Split(f"windows split {how}, as in the papers ({caveat})", folds, notes)


def _parts(items: int, most: int) -> np.ndarray:
    """Number consecutive items into at most `most` even parts."""
    return np.arange(items) * min(items, most) // items


def _testable(split: Split, labels: np.ndarray) -> Split:
    """Drop the tests of classes that their fold does not train on, and say so."""
    folds = []
    skipped: set[str] = set()
    for fold in split.folds:
        test, trained = fold.test, np.unique(labels[fold.train])
        fair = np.isin(labels[test], trained) & (len(trained) > 1)
        skipped.update(labels[test[~fair]])
        if fair.any():
            folds.append(fold._replace(test=test[fair]))
    notes = list(split.notes)
    tested = {label for fold in folds for label in np.unique(labels[fold.test])}
    if never := sorted(set(labels) - tested):
        notes.append(f"Never tested, for lack of other data to train on: {listing(never)}")
    if partly := sorted(skipped & tested):
        notes.append(f"Not tested in the folds that could not train on them: {listing(partly)}")
    return Split(split.description, folds, notes)
