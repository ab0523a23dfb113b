"""The rules for copies, labels and groups: which windows are fit to learn from, and why not."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.common.wording import listing
from torchentropy.data.pipeline.records import Record
from torchentropy.data.quality.flags import FLAGS
from torchentropy.data.spelling import plain_spelling
from torchentropy.data.splits.landmarks import MarkedWindows
from torchentropy.data.splits.notes import SplitNote
from torchentropy.data.splits.overlaps import Overlap, find_overlaps, key_landmarks, timelines
from torchentropy.data.splits.short_overlaps import find_short_overlaps

# Room for each family on the axis of `Curated.times`.
_FAMILY_SHIFT = 42


class RecordingWindows(NamedTuple):
    """The windows of one recording that are offered for learning.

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

    def valid(self) -> "RecordingWindows":
        """Return the same recording with only its valid windows."""
        kept = self.flags == ""
        return RecordingWindows(self.record, *(values[kept] for values in self[1:]))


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
    notes: list[Note]
    kin: dict[str, tuple[str, int]]

    @property
    def labels(self) -> np.ndarray:
        """Each window's class."""
        return np.array([record.label for record in self.records], dtype=str)[self.owners]

    @property
    def families(self) -> np.ndarray:
        """A number for each recording, which those that share samples have in common."""
        numbers: dict[str, int] = {}
        names = (self.kin.get(record.name, (record.name, 0))[0] for record in self.records)
        return np.array([numbers.setdefault(name, len(numbers)) for name in names], np.int64)

    @property
    def times(self) -> np.ndarray:
        """Each window's first sample, on one axis on which only windows that share samples meet."""
        offsets = [self.kin.get(record.name, ("", 0))[1] for record in self.records]
        return ((self.families << _FAMILY_SHIFT) + offsets)[self.owners] + self.starts

    def by_recording(self, windows: np.ndarray | None = None) -> list[np.ndarray]:
        """Split ascending window numbers, by default all, into those of each recording."""
        windows = np.arange(len(self.rows)) if windows is None else windows
        return np.split(windows, np.flatnonzero(np.diff(self.owners[windows])) + 1)


def curate(
    candidates: Sequence[RecordingWindows],
    failures: Mapping[str, str],
    failed_labels: Mapping[str, str],
    window: int,
    rate: float | None,
    needs_two_classes: bool = True,
) -> Curated:
    """Keep the valid windows of the labelled recordings that are no copies, and note the rest.

    Args:
        candidates: The recordings that were read.
        failures: By name, why each of the others could not be.
        failed_labels: By name, the labels of those others.
        window: Samples in a window.
        rate: The rate that the recordings have in common.
        needs_two_classes: Whether to refuse a single class.

    Raises:
        ValueError: Copies have two labels, labels are nearly alike, or classes are missing.
    """
    labelled = [windows for windows in candidates if windows.record.label is not None]
    flagged = [windows for windows in labelled if (windows.flags != "").any()]
    valid = [windows for windows in map(RecordingWindows.valid, labelled) if len(windows.rows)]

    longest_first = sorted(valid, key=lambda windows: -len(windows.rows))
    overlaps = _find_all_overlaps(longest_first, window)
    originals = _originals(longest_first, overlaps)
    kin = _kin(longest_first, overlaps)
    kept = [windows for windows in valid if windows.record.name not in originals]
    records = [windows.record for windows in kept]

    notes = [
        *_failure_notes(candidates, failures),
        *_unlabelled_notes(candidates),
        *_flag_notes(flagged),
        *_copy_notes(originals),
        *_sharing_notes(records, kin),
        *_rate_notes(records, rate),
    ]
    classes = {str(record.label) for record in records}
    _require_distinct(classes)
    _require_no_class_lost(classes, flagged, failures, failed_labels)
    _require_enough_classes(classes, needs_two_classes, notes)
    return Curated(
        records=records,
        rows=np.concatenate([windows.rows for windows in kept]),
        owners=np.repeat(np.arange(len(kept)), [len(windows.rows) for windows in kept]),
        starts=np.concatenate([windows.starts for windows in kept]),
        window=window,
        notes=notes,
        kin=kin,
    )


def _find_all_overlaps(recordings: list[RecordingWindows], window: int) -> list[Overlap]:
    """Return the pairs with one digest, and those that their landmarks, keys or files show."""
    if len(recordings) < 2:
        return []
    records = [windows.record for windows in recordings]
    starts = [windows.starts for windows in recordings]
    marked = MarkedWindows.of(starts, window, [windows.marks for windows in recordings])
    keys = key_landmarks(np.concatenate([windows.keys for windows in recordings]))
    return [
        *_equal_digests(records),
        *find_overlaps(marked),
        *find_overlaps(marked._replace(landmarks=keys)),
        *find_short_overlaps(records, [own[-1] + window for own in starts]),
    ]


def _equal_digests(records: list[Record]) -> Iterator[Overlap]:
    first: dict[tuple[str, ...], int] = {}
    for at, record in enumerate(records):
        earlier = first.setdefault(record.digests, at)
        if earlier != at:
            yield Overlap(earlier, at, offset=0, is_copy=True)


def _originals(recordings: list[RecordingWindows], overlaps: list[Overlap]) -> dict[str, str]:
    """Return the name of each copy's original, by the copy's name. Refuse one of another label."""
    # Of several originals the first is named, since the others may be left out too.
    positions = {
        overlap.later: overlap.earlier
        for overlap in sorted(overlaps, reverse=True)
        if overlap.is_copy
    }
    originals = {}
    for later, earlier in sorted(positions.items()):
        copy, original = recordings[later].record, recordings[earlier].record
        if copy.label != original.label:
            raise ValueError(
                f"{copy.name} ({copy.label}) holds the same samples as {original.name} "
                f"({original.label}); remove the one whose label is wrong"
            )
        originals[copy.name] = original.name
    return originals


def _kin(recordings: list[RecordingWindows], overlaps: list[Overlap]) -> dict[str, tuple[str, int]]:
    names = [windows.record.name for windows in recordings]
    return {names[at]: (names[first], start) for at, (first, start) in timelines(overlaps).items()}


def _failure_notes(
    candidates: Sequence[RecordingWindows], failures: Mapping[str, str]
) -> Iterator[Note]:
    at_hand = {windows.record.name for windows in candidates}
    for name, cause in failures.items():
        if name in at_hand:
            text = f"Used the rows stored earlier for {name}, which can no longer be read: {cause}"
            yield Note(SplitNote.STORED_ROWS_USED, text, name=name, cause=cause)
        else:
            text = f"Could not use {name}: {cause}"
            yield Note(SplitNote.UNREADABLE, text, name=name, cause=cause)


def _unlabelled_notes(candidates: Sequence[RecordingWindows]) -> Iterator[Note]:
    if names := [windows.record.name for windows in candidates if windows.record.label is None]:
        text = f"Left out for having no label: {listing(names)}"
        yield Note(SplitNote.UNLABELLED, text, names=names)


def _flag_notes(flagged: list[RecordingWindows]) -> Iterator[Note]:
    for flag, cause in FLAGS.items():
        if names := [windows.record.name for windows in flagged if flag in windows.flags]:
            text = f"Left out the windows with {cause} in {listing(names)}"
            yield Note(SplitNote.FLAGGED_WINDOWS, text, flag=flag, names=names)


def _copy_notes(originals: dict[str, str]) -> Iterator[Note]:
    for name, original in originals.items():
        text = f"Left out {name}: it holds the same samples as {original}"
        yield Note(SplitNote.COPY, text, name=name, original=original)


def _sharing_notes(records: list[Record], kin: dict[str, tuple[str, int]]) -> Iterator[Note]:
    families = {record.name: kin[record.name][0] for record in records if record.name in kin}
    sizes = Counter(families.values())
    if names := [name for name, family in families.items() if sizes[family] > 1]:
        text = f"Held out together, since they share samples with others: {listing(names)}"
        yield Note(SplitNote.SHARED_SAMPLES, text, names=names)


def _rate_notes(records: list[Record], rate: float | None) -> Iterator[Note]:
    if rate and (names := [record.name for record in records if record.rate is None]):
        text = f"Taken to be at {rate:g} Hz like the rest: {listing(names)}"
        yield Note(SplitNote.RATE_ASSUMED, text, rate=rate, names=names)


def _require_distinct(classes: set[str]) -> None:
    spellings: dict[str, str] = {}
    for label in sorted(classes):
        if (other := spellings.setdefault(plain_spelling(label), label)) != label:
            raise ValueError(
                f"the labels {other!r} and {label!r} differ only in letter case, blanks, "
                "underscores or the form of a character or number; spell them alike if they are "
                "one class, and differently if they are two"
            )


def _require_no_class_lost(
    classes: set[str],
    flagged: list[RecordingWindows],
    failures: Mapping[str, str],
    failed_labels: Mapping[str, str],
) -> None:
    causes = {}
    for name, label in failed_labels.items():
        causes[label] = f"{name} could not be used: {failures[name]}"
    for windows in flagged:
        if flag := windows.flags[0]:
            causes[str(windows.record.label)] = f"{windows.record.name} has {FLAGS[flag]}"
    if lost := sorted(causes.keys() - classes):
        verb = "has" if len(lost) == 1 else "have"
        raise ValueError(
            f"{listing(map(repr, lost))} {verb} no usable window to train on: {causes[lost[0]]}; "
            f"replace or remove that class's recordings, or choose other {option('channels')} or "
            f"a shorter {option('window')}"
        )


def _require_enough_classes(classes: set[str], needs_two: bool, notes: list[Note]) -> None:
    if len(classes) >= (2 if needs_two else 1):
        return
    need = "at least two classes are needed, and " if needs_two else ""
    found = f"only {min(classes)!r} has" if classes else "there are no"
    problem = (
        f"{need}{found} usable labelled recordings; put each class in a sub-folder of its name, "
        "or give a manifest with a label column"
    )
    raise ValueError(". ".join([problem, *notes[:2]]))
