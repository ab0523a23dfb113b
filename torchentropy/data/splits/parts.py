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

from torchentropy.common.notes import Note
from torchentropy.common.wording import listing
from torchentropy.data.pipeline.records import Record
from torchentropy.data.spelling import plain_spelling
from torchentropy.data.splits.curation import Curated
from torchentropy.data.splits.grouping import Grouping, connected, divisible, find_grouping
from torchentropy.data.splits.notes import SplitNote

PARTS = ("train", "val", "test")
_NO_PART = ""
# A window's part takes one byte, since a store may have very many.
_CODES = {part: code for code, part in enumerate((*PARTS, _NO_PART))}


class Parts(NamedTuple):
    """The ascending numbers of the windows in each of `PARTS`, and what the parts cannot show."""

    windows: dict[str, np.ndarray]
    notes: list[Note]


@dataclass(frozen=True)
class Shares:
    """The options of a data module that say how much to hold out, and by what."""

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

    @property
    def fractions(self) -> dict[str, float]:
        """The share of each held-out part, in the order in which they are taken."""
        return {"test": self.test_fraction, "val": self.val_fraction}


def make_parts(curated: Curated, shares: Shares) -> Parts:
    """Hold out whole units, about the given share of each class's.

    Where units are recordings, a class with too few gives the end of those that it trains on
    instead, after a gap of one window. A group is never divided, and recordings that share samples
    count as one.

    Args:
        curated: The windows.
        shares: What to hold out.

    Raises:
        ValueError: Nothing can be tested, or a class would have nothing to train on.
    """
    grouping = find_grouping(curated, shares.split_by, "split_by")
    labels = [str(record.label) for record in curated.records]
    bundles = _name_sets(grouping.bundles, map(_lot_name, curated.records), shares.seed)
    names = _name_groups(grouping, labels, shares) if grouping.groups else bundles
    draw = _draw_units(names, labels, grouping, shares)
    sides = [draw.held.get(name, "train") for name in names]
    notes = list(grouping.notes)
    if grouping.groups:
        sides = _one_side_each(bundles, labels, sides, shares)
        notes += _unused_notes(curated, sides)
        places = _places(curated, sides)
    else:
        places = _places_with_ends_held(curated, grouping.bundles, sides, draw, shares)
    parts = {part: np.flatnonzero(places == _CODES[part]) for part in PARTS}
    if shares.test_fraction and not len(parts["test"]):
        raise _nothing_to_test(grouping)
    return Parts(parts, [*notes, *_limit_notes(curated, parts, grouping.name, shares)])


class _Draw:
    """A draw that holds units out in the order of their lots, but never a class's last one.

    Attributes:
        totals: How many units each class has.
        held: The part of each unit that is held out.
        served: For "test" and "val", how many units each class has there.
    """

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
        if not fraction:
            return
        # Low lots beyond a class's share go to validation, where there is any.
        shares = {
            label: min(round(total * fraction), total - 2) if has_validation else math.inf
            for label, total in self.totals.items()
        }
        for name, labels in self._classes.items():
            is_low = self._lots[name] < fraction
            wanted = {label: max(1, shares[label]) if is_low else 1 for label in labels}
            is_wanted = any(self.served["test"][label] < wanted[label] for label in labels)
            if self._can_spare(name) and is_wanted:
                self._hold(name, "test")

    def hold_named(self, names: set[str]) -> None:
        for name in names:
            self._hold(name, "test")
        if untrained := [label for label, count in self._left.items() if not count]:
            raise ValueError(f"the test part would take every recording of {min(untrained)!r}")

    def hold_validation(self, fraction: float, least_trained_lot: float) -> None:
        if not fraction:
            return
        shares = {label: max(1, round(total * fraction)) for label, total in self.totals.items()}
        for name, labels in self._classes.items():
            is_wanted = any(self.served["val"][label] < shares[label] for label in labels)
            if self._can_spare(name) and (is_wanted or self._lots[name] < least_trained_lot):
                self._hold(name, "val")

    def _can_spare(self, name: str) -> bool:
        return name not in self.held and all(self._left[label] > 1 for label in self._classes[name])

    def _hold(self, name: str, part: str) -> None:
        self.held[name] = part
        self.served[part].update(self._classes[name])
        self._left.subtract(self._classes[name])


def _lot(name: str, seed: int) -> float:
    return xxhash.xxh3_64_intdigest(f"{seed}:{name}".encode(errors="backslashreplace")) / 2**64


def _lot_name(record: Record) -> str:
    """Name a recording by its content, so that a move keeps its lot and a store has the same."""
    return record.opening or "".join(sorted(record.digests))


def _name_sets(sets: np.ndarray, names: Iterable[str], seed: int) -> list[str]:
    """Name each set after its member of the highest lot, which a new member cannot lower."""
    pairs = zip(sets.tolist(), names, strict=True)
    highest = dict(sorted(pairs, key=lambda pair: _lot(pair[1], seed)))
    return [highest[number] for number in sets.tolist()]


def _name_groups(grouping: Grouping, labels: list[str], shares: Shares) -> list[str]:
    """Name each recording's group, with one name for groups that a bundle connects.

    They keep their own if the user names the test groups, or if a class would have no other.
    """
    groups = grouping.groups or []
    joined = connected([{"group": group} for group in groups], grouping.bundles)
    stays_divisible = divisible(labels, groups) <= divisible(labels, joined.tolist())
    if stays_divisible and shares.test_groups is None:
        return _name_sets(joined, groups, shares.seed)
    return groups


def _draw_units(names: list[str], labels: list[str], grouping: Grouping, shares: Shares) -> _Draw:
    draw = _Draw(names, labels, shares.seed)
    if shares.test_groups is None:
        draw.hold_tests(shares.test_fraction, has_validation=shares.val_fraction > 0)
        draw.hold_validation(shares.val_fraction, least_trained_lot=shares.test_fraction)
    else:
        draw.hold_named(_known_groups(shares.test_groups, grouping))
        draw.hold_validation(shares.val_fraction, least_trained_lot=0)
    return draw


def _known_groups(values: Collection[str], grouping: Grouping) -> set[str]:
    found = set(grouping.groups or ())
    if absent := [value for value in values if plain_spelling(value) not in found]:
        known = ", ".join(sorted(found)) or "none"
        raise ValueError(
            f"no recording has the {grouping.name} {min(absent)!r}; there are: {known}"
        )
    return set(map(plain_spelling, values))


def _one_side_each(
    bundles: list[str], labels: list[str], sides: list[str], shares: Shares
) -> list[str]:
    """Choose one part for each bundle that is in several, and leave its other recordings out.

    It is tested if its classes can spare it, and otherwise its part is drawn.
    """
    draw = _Draw(bundles, labels, shares.seed)
    draw.hold_tests(shares.test_fraction or Shares.test_fraction, has_validation="val" in sides)
    if "val" in sides:
        draw.hold_validation(shares.val_fraction, least_trained_lot=0)
    present = set(zip(bundles, sides, strict=True))
    held = {name for name, side in present if side != "train"}
    safe = {label for name, label in zip(bundles, labels, strict=True) if name not in held}
    needed = {name for name, label in zip(bundles, labels, strict=True) if label not in safe}
    chosen = {}
    for name in bundles:
        preferred = draw.held.get(name, "train") if name in needed else "test"
        chosen[name] = next(part for part in (preferred, *PARTS) if (name, part) in present)
    sides = [
        side if side == chosen[name] else _NO_PART
        for name, side in zip(bundles, sides, strict=True)
    ]
    trained = {label for label, side in zip(labels, sides, strict=True) if side == "train"}
    if untrained := set(labels) - trained:
        raise ValueError(
            f"every training recording of {min(untrained)!r} shares samples or a unit with a "
            "held-out one; split by another condition or by recording"
        )
    return sides


def _places(curated: Curated, sides: list[str]) -> np.ndarray:
    """Return the code of each window's part, given each recording's part."""
    return np.array([_CODES[side] for side in sides], np.int8)[curated.owners]


def _places_with_ends_held(
    curated: Curated, bundles: np.ndarray, sides: list[str], draw: _Draw, shares: Shares
) -> np.ndarray:
    """Return each window's part, holding out the ends of recordings where a class lacks a part."""
    places, times = _places(curated, sides), curated.times
    for first, windows in _single_family_bundles(curated, bundles):
        label, side, count = str(curated.records[first].label), sides[first], len(windows)
        places[windows] = _CODES[_NO_PART]
        if side == "train":
            for part, fraction in shares.fractions.items():
                if fraction and not draw.served[part][label]:
                    head, tail = _divide(times, windows, count * fraction, curated.window)
                    if len(head):
                        windows, places[tail] = head, _CODES[part]
        elif side == "test" and draw.totals[label] == 2:
            # While it was alone in its class, the rest of it was trained on.
            _, windows = _divide(times, windows, count * shares.test_fraction, curated.window)
        places[windows] = _CODES[side]
    return places


def _single_family_bundles(
    curated: Curated, bundles: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield a recording, and the windows in time order, of each bundle of one family and class."""
    families, owners = curated.families, curated.owners
    order = np.lexsort((curated.times, bundles[owners]))
    for windows in np.split(order, np.flatnonzero(np.diff(bundles[owners[order]])) + 1):
        members = np.unique(owners[windows]).tolist()
        if len({(families[at], curated.records[at].label) for at in members}) == 1:
            yield min(members), windows


def _divide(
    times: np.ndarray, windows: np.ndarray, count: float, window: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the windows that end a window or more before the last `count`, and those last."""
    tail = windows[-max(1, round(count)) :]
    return windows[times[windows] + 2 * window <= times[tail[0]]], tail


def _nothing_to_test(grouping: Grouping) -> ValueError:
    if grouping.groups:
        remedy = "split by another condition or by recording, or choose wider classes with label_by"
    else:
        remedy = "add recordings, or use a shorter window so that they can be split by time"
    return ValueError(
        f"no {grouping.name} can be held out without taking a whole class from training: {remedy}"
    )


def _unused_notes(curated: Curated, sides: list[str]) -> Iterator[Note]:
    pairs = zip(curated.records, sides, strict=True)
    if names := [record.name for record, side in pairs if side == _NO_PART]:
        text = f"Left out, for sharing samples or a unit with another part: {listing(names)}"
        yield Note(SplitNote.KEPT_APART, text, names=names)


def _limit_notes(
    curated: Curated, parts: dict[str, np.ndarray], held_out: str, shares: Shares
) -> Iterator[Note]:
    """Yield notes of the classes that are tested only by time, or that a part lacks."""
    labels = np.array([record.label for record in curated.records], dtype=str)
    members = {part: np.unique(curated.owners[windows]) for part, windows in parts.items()}
    families = curated.families
    is_trained = np.isin(families[members["test"]], families[members["train"]])
    if by_time := np.unique(labels[members["test"][is_trained]]).tolist():
        text = (
            "Tested on the end of their training recordings, which cannot show how a model does "
            f"on a new one: {listing(by_time)}"
        )
        yield Note(SplitNote.HELD_OUT_BY_TIME, text, labels=by_time)
    for part, kind, verb in (
        ("test", SplitNote.NEVER_TESTED, "tested"),
        ("val", SplitNote.NEVER_VALIDATED, "validated"),
    ):
        absent = np.setdiff1d(labels, labels[members[part]]).tolist()
        if shares.fractions[part] and absent:
            text = f"Never {verb}, for lack of a {held_out} to spare: {listing(absent)}"
            yield Note(kind, text, labels=absent)
