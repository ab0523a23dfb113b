"""The rules for copies, labels and groups: which windows are fit to learn from, and why not."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from torchentropy.common.wording import listing
from torchentropy.data.pipeline.records import Record
from torchentropy.data.quality.flags import FLAGS
from torchentropy.data.spelling import plain_spelling
from torchentropy.data.splits.overlaps import (
    Marked,
    Overlap,
    find_overlaps,
    key_landmarks,
    timelines,
)
from torchentropy.data.splits.short_overlaps import look_closer

# Room for each family on the axis of `Curated.times`.
_FAMILY_SHIFT = 42


class Candidate(NamedTuple):
    """A recording's windows that are at hand.

    Attributes:
        record: The recording.
        rows: The windows' positions in the caller's table, in order of time.
        starts: Their first samples.
        flags: Their flags.
        marks: Their landmarks and levels.
        keys: If some windows lack landmarks, numbers that equal windows share. 0 matches nothing.
    """

    record: Record
    rows: np.ndarray
    starts: np.ndarray
    flags: np.ndarray
    marks: np.ndarray
    keys: np.ndarray

    def valid(self) -> "Candidate":
        """Without the flagged windows."""
        kept = self.flags == ""
        return Candidate(self.record, *(values[kept] for values in self[1:]))


@dataclass(frozen=True, eq=False)
class Curated:
    """The valid windows of distinct labelled recordings, in recording order.

    Attributes:
        records: The recordings.
        rows: Each window's position in the caller's table.
        owners: Each window's recording, as a position in `records`.
        starts: Each window's first sample.
        window: Samples in a window.
        notes: What was left out, and why.
        kin: By name, for the recordings that share samples with others: the name of their family,
            and where their first sample lies in its time.
    """

    records: list[Record]
    rows: np.ndarray
    owners: np.ndarray
    starts: np.ndarray
    window: int
    notes: list[str]
    kin: dict[str, tuple[str, int]]

    @property
    def labels(self) -> np.ndarray:
        """Each window's class."""
        return np.array([record.label for record in self.records], dtype=str)[self.owners]

    @property
    def families(self) -> np.ndarray:
        """A number for each recording, which those that share samples have in common."""
        numbers: dict[str, int] = {}
        names = (self.kin.get(one.name, (one.name, 0))[0] for one in self.records)
        return np.array([numbers.setdefault(name, len(numbers)) for name in names], np.int64)

    @property
    def times(self) -> np.ndarray:
        """Each window's first sample, on one axis on which only windows that share samples meet."""
        offsets = [self.kin.get(one.name, ("", 0))[1] for one in self.records]
        return ((self.families << _FAMILY_SHIFT) + offsets)[self.owners] + self.starts

    def by_recording(self, windows: np.ndarray | None = None) -> list[np.ndarray]:
        """Split ascending window numbers, by default all, into those of each recording."""
        windows = np.arange(len(self.rows)) if windows is None else windows
        return np.split(windows, np.flatnonzero(np.diff(self.owners[windows])) + 1)


def curate(
    candidates: Sequence[Candidate],
    failures: Mapping[str, str],
    failed_labels: Mapping[str, str],
    window: int,
    rate: float | None,
    needs_two_classes: bool = True,
) -> Curated:
    """Leave out what cannot be used.

    Raises:
        ValueError: Copies have two labels, labels are nearly alike, or classes are missing.
    """
    at_hand = {one.record.name for one in candidates}
    notes = [
        f"Used the rows stored earlier for {name}, which can no longer be read: {cause}"
        if name in at_hand
        else f"Could not use {name}: {cause}"
        for name, cause in failures.items()
    ]
    if unlabelled := [one.record.name for one in candidates if one.record.label is None]:
        notes.append(f"Left out for having no label: {listing(unlabelled)}")
    labelled = [one for one in candidates if one.record.label is not None]
    flagged = [one for one in labelled if (one.flags != "").any()]
    for flag, cause in FLAGS.items():
        if names := [one.record.name for one in flagged if flag in one.flags]:
            notes.append(f"Left out the windows with {cause} in {listing(names)}")
    usable = {one.record.name: one for one in map(Candidate.valid, labelled) if len(one.rows)}
    longest_first = sorted(usable.values(), key=lambda one: -len(one.rows))
    overlaps = _overlaps(longest_first, window)
    # Of several originals the first is named, since the others may be left out too.
    originals = {one.later: one.earlier for one in sorted(overlaps, reverse=True) if one.is_copy}
    for pair in sorted(originals.items()):
        copy, original = (longest_first[at].record for at in pair)
        if copy.label != original.label:
            raise ValueError(
                f"{copy.name} ({copy.label}) holds the same samples as {original.name} "
                f"({original.label}); remove the one whose label is wrong"
            )
        notes.append(f"Left out {copy.name}: it holds the same samples as {original.name}")
        del usable[copy.name]
    records = [one.record for one in usable.values()]
    names = [one.record.name for one in longest_first]
    kin = {names[at]: (names[first], start) for at, (first, start) in timelines(overlaps).items()}
    sizes = Counter(kin[name][0] for name in usable if name in kin)
    if sharing := [name for name in usable if name in kin and sizes[kin[name][0]] > 1]:
        notes.append(f"Held out together, since they share samples with others: {listing(sharing)}")
    if rate and (unstated := [record.name for record in records if record.rate is None]):
        notes.append(f"Taken to be at {rate:g} Hz like the rest: {listing(unstated)}")
    classes = {str(record.label) for record in records}
    losses = {
        label: f"{name} could not be used: {failures[name]}"
        for name, label in failed_labels.items()
    } | {
        str(one.record.label): f"{one.record.name} has {FLAGS[one.flags[0]]}"
        for one in flagged
        if one.flags[0]
    }
    _require_distinct(classes)
    if lost := sorted(losses.keys() - classes):
        raise ValueError(
            f"{listing([*map(repr, lost)])} {'have' if lost[1:] else 'has'} no usable "
            "window to train "
            f"on: {losses[lost[0]]}; replace or remove that class's recordings, or choose other "
            "--channels or a shorter --window"
        )
    _require_classes(classes, needs_two_classes, notes)
    return Curated(
        records=records,
        rows=np.concatenate([one.rows for one in usable.values()]),
        owners=np.repeat(np.arange(len(records)), [len(one.rows) for one in usable.values()]),
        starts=np.concatenate([one.starts for one in usable.values()]),
        window=window,
        notes=notes,
        kin=kin,
    )


def _overlaps(candidates: list[Candidate], window: int) -> list[Overlap]:
    """The pairs with one digest, and those that their landmarks, keys or files show."""
    if len(candidates) < 2:
        return []
    first: dict[tuple[str, ...], int] = {}
    firsts = [first.setdefault(one.record.digests, at) for at, one in enumerate(candidates)]
    overlaps = [Overlap(earlier, at, 0, True) for at, earlier in enumerate(firsts) if earlier != at]
    starts = [one.starts for one in candidates]
    windows = Marked.of(starts, window, [one.marks for one in candidates])
    keys = key_landmarks(np.concatenate([one.keys for one in candidates]))
    return [
        *overlaps,
        *find_overlaps(windows),
        *find_overlaps(windows._replace(landmarks=keys)),
        *look_closer([one.record for one in candidates], [own[-1] + window for own in starts]),
    ]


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
        if (other := spellings.setdefault(plain_spelling(label), label)) != label:
            raise ValueError(
                f"the labels {other!r} and {label!r} differ only in letter case, blanks, "
                "underscores or the form of a character or number; spell them alike if they are "
                "one class, and differently if they are two"
            )
