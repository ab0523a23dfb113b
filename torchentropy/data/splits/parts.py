"""Training, validation and test parts that share no sample, and that hold as an archive grows.

A unit's lot, from 0 to 1, depends only on the seed and on the unit itself. A unit is tested only if
its lot is below the test fraction or is the lowest of a class, and no such unit is trained on. More
units cannot bring either about, so they move no trained unit into the test part. The exception is a
unit that was trained on only because it was the last of its class.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xxhash

from torchentropy.common.wording import listing
from torchentropy.data.spelling import plain_spelling
from torchentropy.data.splits.curation import Curated
from torchentropy.data.splits.grouping import Units, connected, divisible, find_units

PARTS = ("train", "val", "test")
_OPENING_SAMPLES = 256


class Parts(NamedTuple):
    """Ascending window numbers for each of `PARTS`, and what the parts cannot show."""

    windows: dict[str, np.ndarray]
    notes: list[str]


@dataclass(frozen=True)
class Shares:
    """What to hold out. The fields are options of a data module."""

    val_fraction: float = 0.2
    test_fraction: float = 0.2
    seed: int = 0
    split_by: str | None = None
    test_groups: Collection[str] | None = None

    def __post_init__(self) -> None:
        fractions = self.val_fraction, self.test_fraction
        if not (min(fractions) >= 0 and sum(fractions) < 1):
            raise ValueError(
                "val_fraction and test_fraction must be at least 0 and sum to less than 1"
            )


def make_parts(curated: Curated, samples: Sequence[np.ndarray], shares: Shares) -> Parts:
    """Hold out whole units, about the given share of each class's.

    Where units are recordings, a class with too few gives the end of those that it trains on
    instead, after a gap of one window. A group is never divided, and recordings that share samples
    count as one.
    `samples` has (channels, time) for each record.
    """
    val_fraction, test_fraction = shares.val_fraction, shares.test_fraction
    units = find_units(curated, shares.split_by, "split_by")
    labels = [str(record.label) for record in curated.records]
    names = bundles = _joint_names(units.bundles, map(_opening, samples), shares.seed)
    if units.groups:
        # Groups that a bundle connects are drawn as one, unless a class would then have no other.
        joined = connected([{"group": group} for group in units.groups], units.bundles)
        is_divisible = divisible(labels, units.groups) <= divisible(labels, joined.tolist())
        is_joined = is_divisible and shares.test_groups is None
        names = _joint_names(joined, units.groups, shares.seed) if is_joined else units.groups
    draw = _Draw(names, labels, shares.seed)
    if shares.test_groups is None:
        draw.hold_tests(test_fraction, has_validation=val_fraction > 0)
        draw.hold_validation(val_fraction, least_trained_lot=test_fraction)
    else:
        draw.hold_named(_named(shares.test_groups, units))
        draw.hold_validation(val_fraction, least_trained_lot=0)

    fractions = {"test": test_fraction, "val": val_fraction}
    sides, notes = [draw.held.get(name, "train") for name in names], list(units.notes)
    if units.groups:
        sides = _one_side_each(bundles, labels, sides, shares)
        if unused := [r.name for r, side in zip(curated.records, sides, strict=True) if not side]:
            notes.append(
                f"Left out, for sharing samples or a unit with another part: {listing(unused)}"
            )
    places, times = np.array(sides, "U5")[curated.owners], curated.times
    for first, windows in () if units.groups else _by_time(curated, units.bundles):
        label, part, count = labels[first], sides[first], len(windows)
        places[windows] = ""
        if part == "train":
            for other, fraction in fractions.items():
                if fraction and not draw.served[other][label]:
                    head, tail = _divide(times, windows, count * fraction, curated.window)
                    if len(head):
                        windows, places[tail] = head, other
        elif part == "test" and draw.totals[label] == 2:
            # While it was alone in its class, the rest of it was trained on.
            _, windows = _divide(times, windows, count * test_fraction, curated.window)
        places[windows] = part

    parts = {part: np.flatnonzero(places == part) for part in PARTS}
    if test_fraction and not len(parts["test"]):
        remedy = (
            "split by another condition or by recording, or choose wider classes with label_by"
            if units.groups
            else "add recordings, or use a shorter window so that they can be split by time"
        )
        raise ValueError(
            f"no {units.name} can be held out without taking a whole class from training: {remedy}"
        )
    return Parts(parts, notes + _limits(curated, parts, units, fractions))


class _Draw:
    """Holds units out in the order of their lots, but never the last one of a class."""

    def __init__(self, names: Sequence[str], labels: Sequence[str], seed: int) -> None:
        self._lots = {name: _lot(name, seed) for name in names}
        self._classes: dict[str, set[str]] = {
            name: set() for name in sorted(self._lots, key=self._lots.__getitem__)
        }
        for name, label in zip(names, labels, strict=True):
            self._classes[name].add(label)
        self.totals = Counter(label for own in self._classes.values() for label in own)
        self._left = self.totals.copy()
        self.held: dict[str, str] = {}
        self.served = {"test": Counter[str](), "val": Counter[str]()}

    def hold_tests(self, fraction: float, has_validation: bool) -> None:
        # Low lots beyond a class's share go to validation, where there is any.
        shares = {
            label: min(round(total * fraction), total - 2) if has_validation else math.inf
            for label, total in self.totals.items()
        }
        for name, labels in self._classes.items() if fraction else ():
            is_low = self._lots[name] < fraction
            wanted = {label: max(1, shares[label]) if is_low else 1 for label in labels}
            if self._can_spare(name) and any(self.served["test"][c] < wanted[c] for c in labels):
                self._hold(name, "test")

    def hold_named(self, names: set[str]) -> None:
        for name in names:
            self._hold(name, "test")
        if untrained := [label for label, count in self._left.items() if not count]:
            raise ValueError(f"the test part would take every recording of {min(untrained)!r}")

    def hold_validation(self, fraction: float, least_trained_lot: float) -> None:
        shares = {label: max(1, round(total * fraction)) for label, total in self.totals.items()}
        for name, labels in self._classes.items() if fraction else ():
            is_wanted = any(self.served["val"][label] < shares[label] for label in labels)
            if self._can_spare(name) and (is_wanted or self._lots[name] < least_trained_lot):
                self._hold(name, "val")

    def _can_spare(self, name: str) -> bool:
        return name not in self.held and all(self._left[c] > 1 for c in self._classes[name])

    def _hold(self, name: str, part: str) -> None:
        self.held[name] = part
        self.served[part].update(self._classes[name])
        self._left.subtract(self._classes[name])


def _lot(name: str, seed: int) -> float:
    return xxhash.xxh3_64_intdigest(f"{seed}:{name}".encode(errors="backslashreplace")) / 2**64


def _opening(samples: np.ndarray) -> str:
    """A name from the first samples that vary. A moved file or a longer copy has the same."""
    hashes = []
    for channel in samples:
        first = np.argmax((channel[1:] > channel[:-1]) | (channel[1:] < channel[:-1]))
        opening = channel[first : first + _OPENING_SAMPLES].astype("<f8")
        hashes.append(xxhash.xxh3_64_hexdigest(opening))
    return "".join(sorted(hashes))


def _named(values: Collection[str], units: Units) -> set[str]:
    found = set(units.groups or ())
    if absent := [value for value in values if plain_spelling(value) not in found]:
        known = ", ".join(sorted(found)) or "none"
        raise ValueError(f"no recording has the {units.name} {min(absent)!r}; there are: {known}")
    return set(map(plain_spelling, values))


def _joint_names(sets: np.ndarray, names: Iterable[str], seed: int) -> list[str]:
    """Name each set after its member of the highest lot, which a new member cannot lower."""
    pairs = zip(sets.tolist(), names, strict=True)
    highest = dict(sorted(pairs, key=lambda pair: _lot(pair[1], seed)))
    return [highest[number] for number in sets.tolist()]


def _one_side_each(
    bundles: list[str], labels: list[str], sides: list[str], shares: Shares
) -> list[str]:
    """Choose one part for each bundle that is in several. Its other recordings get none, "".

    It is tested if its classes can spare it, and otherwise its part is drawn.
    """
    draw = _Draw(bundles, labels, shares.seed)
    draw.hold_tests(shares.test_fraction or Shares.test_fraction, has_validation="val" in sides)
    draw.hold_validation(shares.val_fraction * ("val" in sides), least_trained_lot=0)
    present = set(zip(bundles, sides, strict=True))
    held = {name for name, side in present if side != "train"}
    safe = {label for name, label in zip(bundles, labels, strict=True) if name not in held}
    needed = {name for name, label in zip(bundles, labels, strict=True) if label not in safe}
    wishes = {name: draw.held.get(name) if name in needed else "test" for name in bundles}
    chosen = {
        name: next(part for part in (wishes[name], *PARTS) if (name, part) in present)
        for name in bundles
    }
    sides = [side * (side == chosen[name]) for name, side in zip(bundles, sides, strict=True)]
    trained = {label for label, side in zip(labels, sides, strict=True) if side == "train"}
    if untrained := set(labels) - trained:
        raise ValueError(
            f"every training recording of {min(untrained)!r} shares samples or a unit with a "
            "held-out one; split by another condition or by recording"
        )
    return sides


def _by_time(curated: Curated, bundles: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """For each bundle of one family and class: a recording of it, and its windows in time order."""
    families, owners = curated.families, curated.owners
    order = np.lexsort((curated.times, bundles[owners]))
    for windows in np.split(order, np.flatnonzero(np.diff(bundles[owners[order]])) + 1):
        members = set(owners[windows].tolist())
        if len({(families[at], curated.records[at].label) for at in members}) == 1:
            yield min(members), windows


def _divide(
    times: np.ndarray, windows: np.ndarray, count: float, window: int
) -> tuple[np.ndarray, np.ndarray]:
    """The windows that end a window or more before the last `count` of them, and those last."""
    tail = windows[-max(1, round(count)) :]
    return windows[times[windows] + 2 * window <= times[tail[0]]], tail


def _limits(
    curated: Curated, parts: dict[str, np.ndarray], units: Units, fractions: dict[str, float]
) -> list[str]:
    notes, labels = [], curated.labels
    families = curated.families[curated.owners]
    is_trained = np.isin(families[parts["test"]], families[parts["train"]])
    if timed := np.unique(labels[parts["test"][is_trained]]).tolist():
        notes.append(
            "Tested on the end of their training recordings, which cannot show how a model does "
            f"on a new one: {listing(timed)}"
        )
    for part, verb in (("test", "tested"), ("val", "validated")):
        if fractions[part] and (absent := np.setdiff1d(labels, labels[parts[part]]).tolist()):
            notes.append(f"Never {verb}, for lack of a {units.name} to spare: {listing(absent)}")
    return notes
