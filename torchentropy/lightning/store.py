"""Read a store once for a data module: its features to a file, and its landmarks for the split."""

import math
from dataclasses import replace
from enum import StrEnum, auto
from pathlib import Path
from typing import Any

import numpy as np

from torchentropy.archive import FeatureTable
from torchentropy.archive.parts import OpenPart
from torchentropy.archive.store import StoreState, load_store
from torchentropy.common.notes import Note
from torchentropy.data.pipeline.records import Record, RecordRows
from torchentropy.data.quality.flags import FLAG_TYPE
from torchentropy.data.splits.curation import Curated, RecordingWindows
from torchentropy.data.splits.partition import Offer
from torchentropy.diagnosis.inputs import Loading, load_tables
from torchentropy.lightning.stored_rows import RowFile

#: The search for shared samples takes about 400 bytes a window, so a larger store is sampled.
MOST_SEARCHED = 1 << 20
_READ_VALUES = 1 << 21
_LANDMARKS_A_WINDOW = 2
# Spreads the shapes evenly over the upper bits of a product.
_GOLDEN = np.uint32(0x9E3779B1)


class StoreNote(StrEnum):
    """The kinds of note on a store that a data module serves."""

    LANDMARKS_SAMPLED = auto()


class CopiedStore:
    """The chosen recordings of a store, with their features in a `RowFile`.

    Attributes:
        table: The store as `train` would take it, but with no rows.
        file: The features of its labelled recordings.
        is_finite: Whether those of all valid windows are finite.
    """

    def __init__(self, path: Path, preset: Any, loading: Loading) -> None:
        self.table: FeatureTable = load_tables(load_store(path, 0), preset, loading).first
        self.file, self.is_finite = RowFile(len(self.table.feature_names)), True
        records = self.table.recordings
        windows = sum(record.windows for record in records.values())
        self._share = 1.0
        if windows > MOST_SEARCHED:
            self._share = MOST_SEARCHED / windows / _LANDMARKS_A_WINDOW
        self._firsts: dict[str, int] = {}
        self._candidates: dict[str, RecordingWindows] = {}
        StoreState.read(path, self._copy_part)
        if self._candidates.keys() != records.keys():
            raise ValueError(f"{path} changed while it was being read; try again")

    def offer(self) -> Offer:
        """Offer the recordings to be split."""
        table = self.table
        return Offer(
            candidates=[self._candidates[name] for name in table.recordings],
            failures=table.failures,
            failed_labels=table.failed_labels,
            channels=table.channels,
            rate=table.rate,
            window=table.settings.window,
            complete=self._with_all_windows,
        )

    def _copy_part(self, opened: OpenPart) -> None:
        for item in opened.items:
            record = self.table.recordings.get(item.record.name)
            if record and record.fingerprint == item.record.fingerprint:
                self._firsts[record.name] = self.file.count
                self._candidates[record.name] = self._copy(item, record)

    def _copy(self, item: RecordRows, record: Record) -> RecordingWindows:
        """Copy a recording's features, and return the windows that curation has to see."""
        is_valid, step = _valid_mask(record), math.ceil(_READ_VALUES / self.file.width)
        # The ends say where a recording lies, and a flagged window why it lacks others.
        is_needed = np.zeros(record.windows, bool)
        is_needed[[is_valid.argmax(), -1 - is_valid[::-1].argmax()]] = True
        flagged = {ranges[0][0]: flag for flag, ranges in record.flagged.items()}
        is_needed[list(flagged)] = True
        numbers, marks = [], []
        for first in range(0, record.windows, step):
            own = slice(first, min(first + step, record.windows))
            rows = item.rows.read(item.first + own.start, item.first + own.stop)
            self.file.append(rows["values"])
            if not (is_finite := np.isfinite(rows["values"])).all():
                self.is_finite &= bool(is_finite[is_valid[own]].all())
            # By their own content, so that two recordings keep the same of those that they share.
            is_searched = rows["marks"]["landmarks"]["shape"] * _GOLDEN < self._share * 2**32
            is_searched &= rows["marks"]["landmarks"]["place"] > 0
            chosen = np.flatnonzero(is_needed[own] | (is_valid[own] & is_searched.any(axis=1)))
            marks.append(rows["marks"][chosen])
            marks[-1]["landmarks"]["place"] *= is_searched[chosen]
            numbers.append(first + chosen)
        kept = np.concatenate(numbers)
        flags = np.zeros(len(kept), FLAG_TYPE)
        flags[kept.searchsorted(list(flagged))] = list(flagged.values())
        starts, keys = kept * self.table.settings.step, np.zeros(len(kept), np.uint64)
        return RecordingWindows(record, kept, starts, flags, np.concatenate(marks), keys)

    def _with_all_windows(self, curated: Curated) -> Curated:
        """Give the recordings that curation kept all their valid windows, as rows of the file."""
        numbers = [np.flatnonzero(_valid_mask(record)) for record in curated.records]
        owners = np.arange(len(numbers), dtype=np.int32).repeat(list(map(len, numbers)))
        firsts = np.array([self._firsts[record.name] for record in curated.records])
        joined, notes = np.concatenate(numbers), [*curated.notes, *self.table.notes]
        if self._share < 1:
            text = (
                f"Recordings that share samples were sought by 1 in {1 / self._share:.0f} of their "
                "fingerprints, so a short overlap may be missed. Give such recordings one group."
            )
            notes.append(Note(StoreNote.LANDMARKS_SAMPLED, text, share=self._share))
        starts = joined * self.table.settings.step
        return replace(
            curated, rows=firsts[owners] + joined, owners=owners, starts=starts, notes=notes
        )


def _valid_mask(record: Record) -> np.ndarray:
    is_valid = np.ones(record.windows, bool)
    for ranges in record.flagged.values():
        for first, stop in ranges:
            is_valid[first:stop] = False
    return is_valid
