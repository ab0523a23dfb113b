"""What stays on one side of a split: a value of a condition, a unit, and shared samples."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from torchentropy.common.wording import listing
from torchentropy.data.pipeline.records import Record
from torchentropy.data.sources.conditions import unit_columns
from torchentropy.data.spelling import plain_spelling
from torchentropy.data.splits.curation import Curated

#: Names a column whose title is also a way to split, such as `time`.
CONDITION_PREFIX = "condition."


class Units(NamedTuple):
    """What is held out.

    Attributes:
        name: A condition such as "load", "recording", or one of the caller's other ways.
        groups: If it is a condition, each recording's value, spelt alike for those of one unit.
        bundles: A number for each recording. Those that share samples have the same, and so have
            those of one unit, unless their class has no other or something else is held out.
        notes: Which units are on both sides, and which column was not meant.
    """

    name: str
    groups: list[str] | None
    bundles: np.ndarray
    notes: list[str]


def find_units(
    curated: Curated, wanted: str | None, option: str, other_ways: Sequence[str] = ()
) -> Units:
    """The units that `option` asks for: by default those of a unit's column, or else recordings."""
    records, ways = curated.records, ("recording", *other_ways)
    conditions = sorted({name for record in records for name in record.groups})
    columns = unit_columns(conditions)
    name = str(wanted) if wanted else _default(records, columns)
    name = name if name in conditions else name.lower()
    if name in other_ways:
        note = (
            f"The column {name!r} was not held out; for that, set {option} to "
            f"{CONDITION_PREFIX}{name}"
        )
        return Units(name, None, curated.families, [note] * (name in conditions))
    bundles, divided = _bundles(curated, columns)
    is_recording = name in ways
    name = name if name in conditions else name.removeprefix(CONDITION_PREFIX)
    if wanted and (is_recording or name not in columns):  # The user has another question.
        bundles, notes = curated.families, _optimistic_notes(records, columns, option)
    else:
        notes = _divided_notes(
            {key: value for key, value in divided.items() if is_recording or key != name}
        )
    if is_recording:
        return Units(name, None, bundles, notes)
    if name not in conditions:
        titles = (CONDITION_PREFIX * (title in ways) + title for title in conditions)
        raise ValueError(
            f"there is no {name!r} to hold out; choose one of {', '.join([*ways, *titles])}, or "
            "give a manifest with that column"
        )
    if lacking := [record.name for record in records if name not in record.groups]:
        raise ValueError(
            f"no {name} is given for {listing(lacking)}; fill it in, or set {option} to recording"
        )
    groups = [plain_spelling(record.groups[name]) for record in records]
    return Units(name, groups, bundles, notes)


def _default(records: Sequence[Record], columns: list[str]) -> str:
    usable = (name for name in columns if name == "group" or _has_spare_unit(records, name))
    return next(usable, "recording")


def _has_spare_unit(records: Sequence[Record], column: str) -> bool:
    stating = [one for one in records if column in one.groups]
    units = (plain_spelling(one.groups[column]) for one in stating)
    return bool(divisible((str(one.label) for one in stating), units))


def _bundles(curated: Curated, columns: list[str]) -> tuple[np.ndarray, dict[str, list[str]]]:
    """The bundles and, for each column, the classes whose units they divide.

    A class is bound by all the columns if that leaves it two bundles, or else by the first to.
    """
    records, families = curated.records, curated.families
    stated = [
        {name: plain_spelling(one.groups[name]) for name in columns if name in one.groups}
        for one in records
    ]
    labels = [str(record.label) for record in records]
    binding: dict[str, list[str]] = {}
    for names in [columns, *([name] for name in columns if len(columns) > 1)] if columns else ():
        trial = connected([_only(units, names) for units in stated], families)
        binding = dict.fromkeys(divisible(labels, trial.tolist()), names) | binding
    bound = [binding.get(label, []) for label in labels]
    divided: dict[str, set[str]] = {}
    for label, units, names in zip(labels, stated, bound, strict=True):
        for name in units.keys() - names:
            divided.setdefault(name, set()).add(label)
    classes = {name: sorted(divided[name]) for name in columns if name in divided}
    return connected(list(map(_only, stated, bound)), families), classes


def connected(stated: Sequence[Mapping[str, str]], sets: np.ndarray) -> np.ndarray:
    """Number alike the recordings that a chain of equal conditions and of equal `sets` connects."""
    first: dict[object, int] = {}
    links = [
        (at, first.setdefault(key, at))
        for at, (number, conditions) in enumerate(zip(sets.tolist(), stated, strict=True))
        for key in (number, *conditions.items())
    ]
    graph = coo_array((np.ones(len(links)), np.transpose(links)), shape=(len(stated),) * 2)
    return connected_components(graph, directed=False)[1]


def divisible(labels: Iterable[str], units: Iterable[Hashable]) -> set[str]:
    """The classes that have two units or more."""
    counts = Counter(label for label, _ in set(zip(labels, units, strict=True)))
    return {label for label, count in counts.items() if count > 1}


def _only(units: dict[str, str], names: list[str]) -> dict[str, str]:
    return {name: units[name] for name in names if name in units}


def _optimistic_notes(records: Sequence[Record], columns: list[str], option: str) -> list[str]:
    return [
        f"No unit was sure to be new: one {name} may be both trained on and tested. Expect less on "
        + (
            f"a new {name}, and set {option} to {name} to measure that."
            if _has_spare_unit(records, name)
            else f"a new {name}. To measure that, a class needs more than one {name}."
        )
        for name in columns[:1]
    ]


def _divided_notes(divided: dict[str, list[str]]) -> list[str]:
    return [
        f"No unit was new for {listing(labels)}: for lack of another {name} to hold out, "
        "the same is "
        f"trained on and tested. Expect less on a new {name}."
        for name, labels in divided.items()
    ]
