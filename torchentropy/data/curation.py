"""The rules for copies, labels and groups: which windows are fit to learn from, and why not."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from torchentropy.data.records import FLAGS, Record

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?")


class Candidate(NamedTuple):
    """A recording's windows that are at hand.

    Attributes:
        record: The recording.
        rows: The windows' positions in the caller's table, in order of time.
        starts: Their first samples.
        flags: Their flags.
        keys: Equal for equal windows. 0 matches nothing.
    """

    record: Record
    rows: np.ndarray
    starts: np.ndarray
    flags: np.ndarray
    keys: np.ndarray

    def sound(self) -> "Candidate":
        """Without the flagged windows."""
        kept = self.flags == ""
        return Candidate(self.record, *(values[kept] for values in self[1:]))


@dataclass(frozen=True, eq=False)
class Curated:
    """The sound windows of distinct labelled recordings, in recording order.

    Attributes:
        records: The recordings.
        rows: Each window's position in the caller's table.
        owners: Each window's recording, as a position in `records`.
        starts: Each window's first sample.
        window: Samples in a window.
        notes: What was left out, and why.
    """

    records: list[Record]
    rows: np.ndarray
    owners: np.ndarray
    starts: np.ndarray
    window: int
    notes: list[str]

    @property
    def labels(self) -> np.ndarray:
        """Each window's class."""
        return np.array([record.label for record in self.records], dtype=str)[self.owners]

    def by_recording(self, windows: np.ndarray | None = None) -> list[np.ndarray]:
        """Split ascending window numbers, by default all, into those of each recording."""
        windows = np.arange(len(self.rows)) if windows is None else windows
        return np.split(windows, np.flatnonzero(np.diff(self.owners[windows])) + 1)


def curate(
    candidates: Sequence[Candidate],
    failures: Mapping[str, str],
    window: int,
    rate: float | None,
    needs_two_classes: bool = True,
) -> Curated:
    """Leave out what cannot be used.

    Raises:
        ValueError: Copies have two labels, labels are nearly alike, or classes are missing.
    """
    notes = [f"Could not use {name}: {cause}" for name, cause in failures.items()]
    if unlabelled := [one.record.name for one in candidates if one.record.label is None]:
        notes.append(f"Left out for having no label: {some(unlabelled)}")
    labelled = [one for one in candidates if one.record.label is not None]
    flagged = [one for one in labelled if (one.flags != "").any()]
    for flag, cause in FLAGS.items():
        if names := [one.record.name for one in flagged if flag in one.flags]:
            notes.append(f"Left out the windows with {cause} in {some(names)}")
    usable = {one.record.name: one for one in map(Candidate.sound, labelled) if len(one.rows)}
    for copy, original in _copies(list(usable.values())):
        if copy.label != original.label:
            raise ValueError(
                f"{copy.name} ({copy.label}) holds the same samples as {original.name} "
                f"({original.label}); remove the one whose label is wrong"
            )
        notes.append(f"Left out {copy.name}: it holds the same samples as {original.name}")
        del usable[copy.name]
    records = [one.record for one in usable.values()]
    if rate and (unstated := [record.name for record in records if record.rate is None]):
        notes.append(f"Taken to be at {rate:g} Hz like the rest: {some(unstated)}")
    classes = {str(record.label) for record in records}
    _require_classes(classes, needs_two_classes, notes)
    _require_distinct(classes)
    if lost := [one for one in labelled if one.record.label not in classes]:
        record, cause = lost[0].record, FLAGS[lost[0].flags[0]]
        raise ValueError(
            f"{record.label!r} has no usable window to train on: {record.name} has {cause}; "
            "replace or remove that class's recordings, or choose other --channels"
        )
    return Curated(
        records=records,
        rows=np.concatenate([one.rows for one in usable.values()]),
        owners=np.repeat(np.arange(len(records)), [len(one.rows) for one in usable.values()]),
        starts=np.concatenate([one.starts for one in usable.values()]),
        window=window,
        notes=notes,
    )


def plain_spelling(value: str) -> str:
    """One spelling for the values of a condition that mean the same, as "Rig A" and "rig a" do.

    >>> plain_spelling("1,0") == plain_spelling("01")
    True
    """
    text = _folded(value)
    number = text.replace(",", ".")
    return f"{Decimal(number).normalize():f}" if _NUMBER.fullmatch(number) else text


def some(names: Sequence[str], shown: int = 3) -> str:
    """The first few names, and how many more there are."""
    return ", ".join(names[:shown]) + (f" and {len(names) - shown:,} more" * (len(names) > shown))


def _copies(candidates: list[Candidate]) -> Iterator[tuple[Record, Record]]:
    """Recordings with another's samples, or mostly its windows, as a shortened copy has."""
    first_with: dict[tuple[str, ...] | int, int] = {}
    longest_first = sorted(candidates, key=lambda one: -len(one.rows))
    for place, one in enumerate(longest_first):
        keys = one.keys[one.keys != 0].tolist()
        shared = Counter(first_with[key] for key in keys if key in first_with)
        mostly = (other for other, count in shared.items() if count > len(one.rows) / 2)
        original = first_with.get(one.record.digests, next(mostly, None))
        if original is None:
            first_with |= dict.fromkeys([one.record.digests, *keys], place)
        else:
            yield one.record, longest_first[original].record


def _require_classes(classes: set[str], needs_two: bool, notes: list[str]) -> None:
    if len(classes) < 1 + needs_two:
        need = "at least two classes are needed, and " * needs_two
        found = f"only {min(classes)!r} has" if classes else "there are no"
        raise ValueError(
            f"{need}{found} usable labelled recordings; put each class in a sub-folder of its "
            "name, or give a manifest with a label column"
            + "".join(f". {note}" for note in notes[:2])
        )


def _require_distinct(classes: set[str]) -> None:
    spellings: dict[str, str] = {}
    for label in sorted(classes):
        if (other := spellings.setdefault(_folded(label), label)) != label:
            raise ValueError(
                f"the labels {other!r} and {label!r} differ only in letter case or spaces; spell "
                "them alike if they are one class, and differently if they are two"
            )


def _folded(text: str) -> str:
    return text.strip().casefold()
