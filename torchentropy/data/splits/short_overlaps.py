"""Overlaps that the windows' own landmarks miss, from closer ones in the files that are at hand.

Two files may share less than a window, and resampling makes different samples of two cuts.
"""

from collections.abc import Sequence

import numpy as np

from torchentropy.data.formats.opening import read
from torchentropy.data.pipeline.records import Record
from torchentropy.data.quality.marks import examine
from torchentropy.data.splits.overlaps import Marked, Overlap, find_overlaps

_WINDOW, _HOP = 256, 128
#: A larger archive is not read again, since that would take more than a few seconds.
MOST_SAMPLES = 2**26
# Opening a file takes about as long as looking at so many samples.
_FILE_COST = 4096


def look_closer(records: Sequence[Record], lengths: Sequence[int]) -> list[Overlap]:
    """Pairs of positions in `records`, whose windows span `lengths`. None is called a copy."""
    sizes = zip(records, lengths, strict=True)
    samples = sum(length * len(one.channels) / _scale(one) for one, length in sizes)
    if samples + _FILE_COST * len(records) > MOST_SAMPLES:
        return []
    found = {at: marked for at, one in enumerate(records) if (marked := _marked(one))}
    if len(found) < 2:
        return []
    positions, (starts, marks) = list(found), zip(*found.values(), strict=True)
    windows = Marked.of(starts, _WINDOW, marks)
    return [
        Overlap(positions[a], positions[b], round(offset * _scale(records[positions[a]])), False)
        for a, b, offset, _ in find_overlaps(windows, is_dense=True)
    ]


def _marked(record: Record) -> tuple[np.ndarray, np.ndarray] | None:
    try:
        samples = read(record.path, record.channels).samples
    except (OSError, ValueError):  # A store outlasts its files.
        return None
    starts = np.arange(0, samples.shape[1] - _WINDOW + 1, _HOP)
    if not len(starts):
        return None
    return starts, examine(np.ascontiguousarray(samples), starts, _WINDOW)[0]


def _scale(record: Record) -> float:
    return record.rate / record.file_rate if record.rate and record.file_rate else 1
