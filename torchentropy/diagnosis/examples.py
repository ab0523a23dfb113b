"""From the user's input to the labelled windows that are fit to learn from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from torchentropy.archive import (
    FeatureTable,
    Record,
    Settings,
)

# Fewer features than this can agree in two different windows by chance.
_IDENTIFYING_FEATURES = 8


@dataclass(frozen=True, eq=False)
class Examples:
    """The usable windows of the distinct labelled recordings of a table, in recording order.

    Attributes:
        table: Where they are from.
        rows: Their positions in the table.
        records: Their recordings.
        owners: For each window, its position in `records`.
        notes: What was left out, and why.
    """

    table: FeatureTable
    rows: np.ndarray
    records: list[Record]
    owners: np.ndarray
    notes: list[str]

    @classmethod
    def from_table(cls, table: FeatureTable) -> Self:
        """Leave out what cannot be used. Refuse copies under two labels, and a single class."""
        notes = [f"Could not use {name}: {cause}" for name, cause in table.failures.items()]
        positions = table.rows.groupby("source", sort=False).indices
        if unlabelled := [name for name in positions if table.recordings[name].label is None]:
            notes.append(f"Left out for having no label: {some(unlabelled)}")
        positions = {n: p for n, p in positions.items() if table.recordings[n].label is not None}
        for flag, cause in (
            ("gap", "missing samples"),
            ("dead", "a dead channel (see --channels)"),
        ):
            if names := [name for name, p in positions.items() if (table.flags[p] == flag).any()]:
                notes.append(f"Left out the windows with {cause} in {some(names)}")
        usable = {name: p[table.flags[p] == ""] for name, p in positions.items()}
        usable = {name: p for name, p in usable.items() if len(p)}
        for copy, original in _copies(table, usable):
            if copy.label != original.label:
                raise ValueError(
                    f"{copy.name} ({copy.label}) holds the same samples as {original.name} "
                    f"({original.label}); remove the one whose label is wrong"
                )
            notes.append(f"Left out {copy.name}: it holds the same samples as {original.name}")
            del usable[copy.name]
        unstated = [name for name in usable if table.recordings[name].rate is None]
        if table.rate and unstated:
            notes.append(f"Taken to be at {table.rate:g} Hz like the rest: {some(unstated)}")
        records = [table.recordings[name] for name in usable]
        _check_classes({str(record.label) for record in records}, notes)
        owners = np.repeat(np.arange(len(records)), [len(p) for p in usable.values()])
        return cls(table, np.concatenate(list(usable.values())), records, owners, notes)

    @property
    def values(self) -> np.ndarray:
        """The features, (windows, features)."""
        is_whole = len(self.rows) == len(self.table.values)
        return self.table.values if is_whole else self.table.values[self.rows]

    @property
    def labels(self) -> np.ndarray:
        """Each window's class."""
        return np.array([record.label for record in self.records], dtype=str)[self.owners]

    @property
    def starts(self) -> np.ndarray:
        """Each window's first sample."""
        return self.table.rows["start"].to_numpy()[self.rows]

    def by_recording(self, windows: np.ndarray) -> list[np.ndarray]:
        """Split ascending window numbers into those of each recording."""
        return np.split(windows, np.flatnonzero(np.diff(self.owners[windows])) + 1)


def recipe_name(settings: Settings, head: str) -> str:
    """The features and the head, such as "mhde + extension"."""
    return f"{settings.extractor['name'] or 'custom features'} + {head}"


def some(names: Sequence[str], shown: int = 3) -> str:
    """The first few names, and how many more there are."""
    return ", ".join(names[:shown]) + (f" and {len(names) - shown:,} more" * (len(names) > shown))


def _copies(table: FeatureTable, usable: dict[str, np.ndarray]) -> list[tuple[Record, Record]]:
    """Recordings with another's samples, or mostly its windows, as a shortened copy has."""
    keys = pd.util.hash_pandas_object(
        pd.DataFrame(table.values, copy=False), index=False
    ).to_numpy()
    identifying = np.isfinite(table.values).sum(axis=1) >= _IDENTIFYING_FEATURES
    first_with: dict[Any, str] = {}
    copies = []
    for name in sorted(usable, key=lambda name: -len(usable[name])):
        record, rows = table.recordings[name], usable[name]
        windows = keys[rows[identifying[rows]]].tolist()
        shared = Counter(first_with[key] for key in windows if key in first_with)
        original = first_with.get(record.digests) or next(
            (other for other, count in shared.items() if count > len(rows) / 2), None
        )
        if original:
            copies.append((record, table.recordings[original]))
        else:
            first_with |= dict.fromkeys([record.digests, *windows], name)
    return copies


def _check_classes(classes: set[str], notes: list[str]) -> None:
    if len(classes) < 2:
        found = f"only {min(classes)!r} has" if classes else "there are no"
        raise ValueError(
            f"at least two classes are needed, and {found} usable labelled recordings; put each "
            "class in a sub-folder of its name, or give a manifest with a label column"
            + "".join(f". {note}" for note in notes[:2])
        )
    spellings: dict[str, str] = {}
    for label in sorted(classes):
        if (other := spellings.setdefault(label.strip().casefold(), label)) != label:
            raise ValueError(
                f"the labels {other!r} and {label!r} differ only in letter case or spaces; spell "
                "them alike if they are one class, and differently if they are two"
            )
