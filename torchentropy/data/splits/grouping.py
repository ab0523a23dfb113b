"""Which recordings stay on one side of a split: by a condition, a unit or shared samples.

A *unit* is a thing under test, such as a machine or a bearing. A *family* is a set of recordings
that share samples. A *bundle* is a set that no split divides: a family, or those that a unit joins.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.common.wording import listing
from torchentropy.data.pipeline.records import Record
from torchentropy.data.sources.conditions import unit_columns
from torchentropy.data.spelling import plain_spelling
from torchentropy.data.splits.curation import Curated
from torchentropy.data.splits.notes import SplitNote

#: Names a column whose title is also a way to split, such as `time`.
CONDITION_PREFIX = "condition."


class Grouping(NamedTuple):
    """What a split holds out, and which recordings it keeps together.

    Attributes:
        name: A condition such as "load", "recording", or one of the caller's other ways to split.
        groups: If it is a condition, each recording's value in its plain spelling.
        bundles: A number for each recording. Those that share samples have the same, and so have
            those of one unit, unless their class has no other or something else is held out.
        notes: Which units are on both sides, and which column was not meant.
    """

    name: str
    groups: list[str] | None
    bundles: np.ndarray
    notes: list[Note]


def find_grouping(
    curated: Curated, wanted: str | None, option_name: str, other_ways: Sequence[str] = ()
) -> Grouping:
    """Return the grouping that the user asks for: by default by a unit's column, or by recording.

    Args:
        curated: The recordings.
        wanted: What to hold out, if the user chose.
        option_name: The option that `wanted` came from, for messages.
        other_ways: The caller's ways to split that need no condition, besides "recording".

    Raises:
        ValueError: No recording, or not every recording, has the condition.
    """
    records, ways = curated.records, ("recording", *other_ways)
    titles = sorted({title for record in records for title in record.groups})
    columns = unit_columns(titles)
    name = str(wanted) if wanted else _default_name(records, columns)
    if name not in titles:
        name = name.lower()
    if name in other_ways:
        notes = [_column_not_held_out(name, option_name)] if name in titles else []
        return Grouping(name, None, curated.families, notes)

    column = None if name == "recording" else _column_named(name, titles, ways)
    if wanted and column not in columns:  # The user has another question than that of a new unit.
        bundles, notes = curated.families, _recurring_unit_notes(records, columns, option_name)
    else:
        bundles, divided = _bundle_units(curated, columns)
        notes = [_no_new_unit(title, divided[title]) for title in divided if title != column]
    if column is None:
        return Grouping(name, None, bundles, notes)
    return Grouping(column, _values_of(records, column, option_name), bundles, notes)


def connected(stated: Sequence[Mapping[str, str]], sets: np.ndarray) -> np.ndarray:
    """Number alike the recordings that a chain of equal conditions and of equal `sets` connects."""
    first: dict[object, int] = {}
    links = [
        (at, first.setdefault(key, at))
        for at, (number, conditions) in enumerate(zip(sets.tolist(), stated, strict=True))
        for key in (number, *conditions.items())
    ]
    graph = coo_array((np.ones(len(links)), np.transpose(links)), shape=(len(stated), len(stated)))
    return connected_components(graph, directed=False)[1]


def divisible(labels: Iterable[str], groups: Iterable[Hashable]) -> set[str]:
    """Return the classes whose recordings are in two groups or more."""
    counts = Counter(label for label, _ in set(zip(labels, groups, strict=True)))
    return {label for label, count in counts.items() if count > 1}


def _default_name(records: Sequence[Record], columns: list[str]) -> str:
    usable = (title for title in columns if title == "group" or _has_spare_unit(records, title))
    return next(usable, "recording")


def _has_spare_unit(records: Sequence[Record], column: str) -> bool:
    stating = [record for record in records if column in record.groups]
    units = (plain_spelling(record.groups[column]) for record in stating)
    return bool(divisible((str(record.label) for record in stating), units))


def _column_named(name: str, titles: list[str], ways: Sequence[str]) -> str:
    column = name if name in titles else name.removeprefix(CONDITION_PREFIX)
    if column not in titles:
        choices = [CONDITION_PREFIX + title if title in ways else title for title in titles]
        raise ValueError(
            f"there is no {column!r} to hold out; choose one of {', '.join([*ways, *choices])}, or "
            "give a manifest with that column"
        )
    return column


def _values_of(records: Sequence[Record], column: str, option_name: str) -> list[str]:
    if lacking := [record.name for record in records if column not in record.groups]:
        raise ValueError(
            f"no {column} is given for {listing(lacking)}; fill it in, or set "
            f"{option(option_name)} to recording"
        )
    return [plain_spelling(record.groups[column]) for record in records]


def _bundle_units(curated: Curated, columns: list[str]) -> tuple[np.ndarray, dict[str, list[str]]]:
    """Return each recording's bundle and, by column, the classes whose units the bundles divide."""
    labels = [str(record.label) for record in curated.records]
    binding = _binding_columns(curated, columns)
    bound: list[dict[str, str]] = []
    divided = defaultdict(set)
    for label, record in zip(labels, curated.records, strict=True):
        bound.append(_units_of(record, binding.get(label, [])))
        for column in columns:
            if column in record.groups and column not in bound[-1]:
                divided[column].add(label)
    classes = {column: sorted(divided[column]) for column in columns if column in divided}
    return connected(bound, curated.families), classes


def _binding_columns(curated: Curated, columns: list[str]) -> dict[str, list[str]]:
    """Return, by class, all the columns if they leave it two bundles, or else the first to."""
    if not columns:
        return {}
    choices = [columns]
    if len(columns) > 1:
        choices += [[column] for column in columns]
    labels = [str(record.label) for record in curated.records]
    binding: dict[str, list[str]] = {}
    for choice in choices:
        units = [_units_of(record, choice) for record in curated.records]
        for label in divisible(labels, connected(units, curated.families).tolist()):
            binding.setdefault(label, choice)
    return binding


def _units_of(record: Record, columns: list[str]) -> dict[str, str]:
    stated = record.groups
    return {column: plain_spelling(stated[column]) for column in columns if column in stated}


def _column_not_held_out(column: str, option_name: str) -> Note:
    text = (
        f"The column {column!r} was not held out; for that, set {option(option_name)} to "
        f"{CONDITION_PREFIX}{column}"
    )
    return Note(SplitNote.COLUMN_NOT_HELD_OUT, text, column=column)


def _recurring_unit_notes(
    records: Sequence[Record], columns: list[str], option_name: str
) -> list[Note]:
    if not columns:
        return []
    column = columns[0]
    can_hold_out = _has_spare_unit(records, column)
    text = (
        f"No unit was sure to be new: one {column} may be both trained on and tested. Expect less "
        f"on a new {column}"
    )
    if can_hold_out:
        text += f", and set {option(option_name)} to {column} to measure that."
    else:
        text += f". To measure that, a class needs more than one {column}."
    return [Note(SplitNote.UNIT_MAY_RECUR, text, column=column, can_hold_out=can_hold_out)]


def _no_new_unit(column: str, labels: list[str]) -> Note:
    text = (
        f"No unit was new for {listing(labels)}: for lack of another {column} to hold out, the "
        f"same is trained on and tested. Expect less on a new {column}."
    )
    return Note(SplitNote.NO_NEW_UNIT, text, column=column, labels=labels)
