"""A split as plain values, which a checkpoint can hold and which outlast a move of the archive."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, TypedDict

import numpy as np

from torchentropy.common.notes import Note
from torchentropy.common.wording import listing
from torchentropy.data.pipeline.records import Record
from torchentropy.data.splits.curation import Curated
from torchentropy.data.splits.notes import SplitNote
from torchentropy.data.splits.parts import PARTS, Parts

#: For each part that a recording is in, its samples there, `[start, stop]`.
Spans = dict[str, list[int]]


class Placement(TypedDict):
    """The parts that one recording is in, with what it is known by."""

    name: str
    digest: str
    spans: Spans


@dataclass(frozen=True)
class SavedSplit:
    """The split of a data module, as its checkpoint holds it.

    Attributes:
        classes: In the order of their indices.
        channels: In the order of the windows' rows.
        choice: The options that picked the recordings, the classes and the units.
        placements: One for each recording.
    """

    classes: list[str]
    channels: list[str]
    choice: dict[str, Any]
    placements: list[Placement]

    @classmethod
    def of(
        cls,
        curated: Curated,
        parts: Parts,
        classes: list[str],
        channels: list[str],
        choice: dict[str, Any],
    ) -> Self:
        """Describe `parts` by samples, which do not depend on the window or on other recordings."""
        placements = [
            Placement(name=record.name, digest=_digest(record), spans={})
            for record in curated.records
        ]
        for part, windows in parts.windows.items():
            if not len(windows):
                continue
            for own in curated.by_recording(windows):
                first, last = curated.starts[own[[0, -1]]].tolist()
                placements[curated.owners[own[0]]]["spans"][part] = [first, last + curated.window]
        return cls(classes, channels, choice, placements)

    def find(self, records: Sequence[Record]) -> dict[str, Spans]:
        """Return the spans of the records that it knows: by their samples, or else by name."""
        digests = {record.name: _digest(record) for record in records}
        present = set(digests.values())
        by_digest = {placement["digest"]: placement for placement in self.placements}
        by_name = {
            placement["name"]: placement
            for placement in self.placements
            if placement["digest"] not in present
        }
        found = {name: by_digest.get(digest, by_name.get(name)) for name, digest in digests.items()}
        return {name: placement["spans"] for name, placement in found.items() if placement}

    def parts(self, curated: Curated) -> Parts:
        """Restore the parts. A recording that this split does not know is in none."""
        found = self.find(curated.records)
        parts = {}
        for part in PARTS:
            spans = [found.get(record.name, {}).get(part, [0, 0]) for record in curated.records]
            start, stop = np.array(spans)[curated.owners].T
            is_inside = (start <= curated.starts) & (curated.starts + curated.window <= stop)
            parts[part] = np.flatnonzero(is_inside)
        notes = []
        if (missing := len(self.placements) - len(found)) > 0:
            text = f"Could not find {missing} of the checkpoint's {len(self.placements)} recordings"
            notes.append(Note(SplitNote.MISSING_FROM_INPUT, text, count=missing))
        return Parts(parts, notes)

    def without_trained(self, curated: Curated, parts: Parts) -> Parts:
        """Take what this split trained on out of the validation and test parts of another."""
        is_seen = self._trained_windows(curated)
        windows, notes = dict(parts.windows), list(parts.notes)
        for part in ("val", "test"):
            seen = is_seen[windows[part]]
            owners = np.unique(curated.owners[windows[part][seen]])
            if names := [curated.records[owner].name for owner in owners]:
                text = f"Left out of {part}, as the checkpoint trained on them: {listing(names)}"
                notes.append(Note(SplitNote.TRAINED_ON_BEFORE, text, part=part, names=names))
            windows[part] = windows[part][~seen]
        return Parts(windows, notes)

    def _trained_windows(self, curated: Curated) -> np.ndarray:
        """Mark the windows of every family that it trained on, but for those that it held out."""
        found, own = self.find(curated.records), self.parts(curated).windows
        is_trained = np.array(["train" in found.get(record.name, {}) for record in curated.records])
        families = curated.families
        is_seen = np.isin(families, families[is_trained])[curated.owners]
        is_seen[own["val"]] = is_seen[own["test"]] = False
        return is_seen


def _digest(record: Record) -> str:
    return "".join(sorted(record.digests))
