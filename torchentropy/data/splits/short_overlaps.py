"""Overlaps that the windows' own landmarks miss, from closer ones in the files that are at hand.

Two files may share less than a window, and resampling makes different samples of two cuts.
"""

from collections.abc import Sequence

import numpy as np

from torchentropy.data.formats.opening import read
from torchentropy.data.pipeline.records import Record
from torchentropy.data.quality.marks import examine
from torchentropy.data.splits.landmarks import MarkedWindows
from torchentropy.data.splits.overlaps import Overlap, find_overlaps

_WINDOW, _HOP = 256, 128
#: A larger archive is not read again, since that would take more than a few seconds.
MOST_SAMPLES = 2**26
# Opening a file takes about as long as looking at so many samples.
_FILE_COST = 4096


def find_short_overlaps(records: Sequence[Record], lengths: Sequence[int]) -> list[Overlap]:
    """Read the files again and return their overlaps, none of which is called a copy.

    Args:
        records: The recordings, whose positions the overlaps give.
        lengths: How many samples each one's windows span.
    """
    sizes = zip(records, lengths, strict=True)
    samples = sum(length * len(record.channels) / _scale(record) for record, length in sizes)
    if samples + _FILE_COST * len(records) > MOST_SAMPLES:
        return []
    found = {at: marked for at, record in enumerate(records) if (marked := _dense_marks(record))}
    if len(found) < 2:
        return []
    positions = list(found)
    starts, marks = zip(*found.values(), strict=True)
    overlaps = []
    for overlap in find_overlaps(MarkedWindows.of(starts, _WINDOW, marks), is_dense=True):
        earlier, later = positions[overlap.earlier], positions[overlap.later]
        offset = round(overlap.offset * _scale(records[earlier]))
        overlaps.append(Overlap(earlier, later, offset, is_copy=False))
    return overlaps


def _dense_marks(record: Record) -> tuple[np.ndarray, np.ndarray] | None:
    try:
        samples = read(record.path, record.channels).samples
    except (OSError, ValueError):  # A store outlasts its files.
        return None
    starts = np.arange(0, samples.shape[1] - _WINDOW + 1, _HOP)
    if not len(starts):
        return None
    return starts, examine(np.ascontiguousarray(samples), starts, _WINDOW)[0]


def _scale(record: Record) -> float:
    """Return how many samples the windows have for each one of the file."""
    return record.rate / record.file_rate if record.rate and record.file_rate else 1
