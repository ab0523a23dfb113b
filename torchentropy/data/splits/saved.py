"""A split as plain values, which a checkpoint can hold and which outlast a move of the archive."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, TypedDict

import numpy as np

from torchentropy.common.wording import listing
from torchentropy.data.pipeline.records import Record
from torchentropy.data.splits.curation import Curated
from torchentropy.data.splits.parts import PARTS, Parts

#: For each part that a recording is in, its samples there, `[start, stop]`.
Spans = dict[str, list[int]]


class Placement(TypedDict):
    """Where one recording went."""

    name: str
    digest: str
    spans: Spans


@dataclass(frozen=True)
class SavedSplit:
    """What a checkpoint holds of a data module.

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
        placements = [Placement(name=r.name, digest=_digest(r), spans={}) for r in curated.records]
        for part, windows in parts.windows.items():
            for own in curated.by_recording(windows) if len(windows) else ():
                first, last = curated.starts[own[[0, -1]]].tolist()
                placements[curated.owners[own[0]]]["spans"][part] = [first, last + curated.window]
        return cls(classes, channels, choice, placements)

    def find(self, records: Sequence[Record]) -> dict[str, Spans]:
        """The spans of the records that it knows: by their samples, or else by their names."""
        digests = {record.name: _digest(record) for record in records}
        present = set(digests.values())
        by_digest = {one["digest"]: one for one in self.placements}
        by_name = {one["name"]: one for one in self.placements if one["digest"] not in present}
        found = {name: by_digest.get(digest, by_name.get(name)) for name, digest in digests.items()}
        return {name: one["spans"] for name, one in found.items() if one}

    def parts(self, curated: Curated) -> Parts:
        """The parts again. A recording that it does not know is in none."""
        found = self.find(curated.records)
        parts = {}
        for part in PARTS:
            spans = [found.get(record.name, {}).get(part, [0, 0]) for record in curated.records]
            start, stop = np.array(spans)[curated.owners].T
            is_inside = (start <= curated.starts) & (curated.starts + curated.window <= stop)
            parts[part] = np.flatnonzero(is_inside)
        missing = len(self.placements) - len(found)
        note = f"Could not find {missing} of the checkpoint's {len(self.placements)} recordings"
        return Parts(parts, [note] * (missing > 0))

    def without_trained(self, curated: Curated, parts: Parts) -> Parts:
        """Other parts, in which nothing that this split trained on is held out."""
        found, own = self.find(curated.records), self.parts(curated).windows
        is_trained = np.array(["train" in found.get(r.name, {}) for r in curated.records])
        families = curated.families
        is_seen = np.isin(families, families[is_trained])[curated.owners]
        is_seen[own["val"]] = is_seen[own["test"]] = False
        windows, notes = dict(parts.windows), list(parts.notes)
        for part in ("val", "test"):
            seen = is_seen[windows[part]]
            if names := [
                curated.records[at].name for at in np.unique(curated.owners[windows[part][seen]])
            ]:
                notes.append(
                    f"Left out of {part}, as the checkpoint trained on them: {listing(names)}"
                )
            windows[part] = windows[part][~seen]
        return Parts(windows, notes)


def _digest(record: Record) -> str:
    return "".join(sorted(record.digests))
