"""Divide recordings into training, validation and test parts that share no sample."""

import random
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

PARTS = ("train", "val", "test")


class Item(NamedTuple):
    """A recording to be placed. Those of one `unit` stay on one side."""

    label: str
    unit: str
    length: int


class Span(NamedTuple):
    """The samples `start:stop` of the recording at position `item`."""

    item: int
    start: int
    stop: int


def split(
    items: Sequence[Item],
    *,
    window: int,
    val_fraction: float,
    test_fraction: float,
    seed: int,
    test_units: Collection[str] | None = None,
    test_by_time: bool = True,
) -> dict[str, list[Span]]:
    """Hold out whole units, about the given share of each class's.

    A class with too few units gives the end of its training recordings instead, after a gap of one
    window. `test_by_time=False` forbids that for the test part; `test_units` fixes its units.
    """
    if min(val_fraction, test_fraction) < 0 or val_fraction + test_fraction >= 1:
        raise ValueError("val_fraction and test_fraction must be at least 0 and sum to less than 1")
    classes: dict[str, set[str]] = {}
    for item in items:
        classes.setdefault(item.unit, set()).add(item.label)
    totals = Counter(label for labels in classes.values() for label in labels)
    order = sorted(classes)
    random.Random(seed).shuffle(order)
    training = {unit: classes[unit] for unit in order}
    if test_units is None:
        test_units = _draw(training, totals, test_fraction)
    training = {unit: labels for unit, labels in training.items() if unit not in test_units}
    if untrained := set(totals).difference(*training.values()):
        raise ValueError(f"the test part would take every recording of {min(untrained)!r}")
    held = {"test": test_units, "val": _draw(training, totals, val_fraction)}
    served = {part: set().union(*(classes[unit] for unit in held[part])) for part in held}

    spans: dict[str, list[Span]] = {part: [] for part in PARTS}
    for position, item in enumerate(items):
        if part := next((part for part in held if item.unit in held[part]), None):
            spans[part].append(Span(position, 0, item.length))
            continue
        stop = item.length
        for part, fraction in (("test", test_fraction * test_by_time), ("val", val_fraction)):
            if fraction and item.label not in served[part]:
                start = stop - max(window, round(item.length * fraction))
                spans[part].append(Span(position, start, stop))
                stop = start - window
        if stop < window:
            raise ValueError(
                f"{item.label!r} has too few recordings to hold one out, and {item.length} samples "
                f"are too few to split by time into windows of {window}: use a shorter window"
            )
        spans["train"].append(Span(position, 0, stop))
    return spans


def _draw(units: dict[str, set[str]], totals: Counter[str], fraction: float) -> set[str]:
    """Take units in order while a class of theirs needs one, but never a class's last."""
    left = Counter(label for labels in units.values() for label in labels)
    needed = Counter({label: max(1, round(count * fraction)) for label, count in totals.items()})
    drawn = set()
    for unit, labels in units.items() if fraction else ():
        if any(needed[label] > 0 for label in labels) and all(left[label] > 1 for label in labels):
            drawn.add(unit)
            needed.subtract(labels)
            left.subtract(labels)
    return drawn
