"""Runs of consecutive windows that differ from the rest of their recording."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from torchentropy.common.lazy_rows import LazyRows

#: Stretches of 1, 2, 4, ... windows are compared with training. Longer ones count as the last.
SCALES = 8


class Contrast(NamedTuple):
    """Stretches of one length, each compared with the rest of the recording.

    Attributes:
        scale: The position of that length among the `SCALES`.
        length: Windows in a stretch.
        starts: Each stretch's first window. Neighbours overlap by half.
        means: Each stretch's mean, (stretches, columns).
        changes: That, less the mean of all other windows.
        variance: Of such a change, if the windows are independent and have variance 1.
    """

    scale: int
    length: int
    starts: np.ndarray
    means: np.ndarray
    changes: np.ndarray
    variance: float


def contrasts(values: LazyRows) -> Iterator[Contrast]:
    """Compare each stretch of (windows, columns) with the rest of the windows.

    The lengths are the powers of two up to half of the windows. The rows are read a chunk at a
    time, and a `Contrast` has the stretches that end in one chunk.
    """
    count, total = len(values), values.sum()
    lengths = [2**power for power in range((count // 2).bit_length())]
    starts = {length: _starts(count, length) for length in lengths}
    # The running sums at the starts of the stretches that have begun and not yet ended.
    waiting = {length: np.empty((0, len(total))) for length in lengths}
    first, sums = 0, np.zeros((1, len(total)))
    for chunk in values.chunks():
        sums = np.concatenate([sums[-1:], chunk]).cumsum(axis=0)
        stop = first + len(chunk)
        for power, length in enumerate(lengths):
            beginning = _between(starts[length], first, stop)
            ending = _between(starts[length], first - length + 1, stop - length + 1)
            before = np.concatenate([waiting[length], sums[beginning - first]])
            waiting[length] = before[len(ending) :].copy()
            if len(ending):
                inside, rest = sums[ending + length - first] - before[: len(ending)], count - length
                means, scale = inside / length, min(power, SCALES - 1)
                changes = means - (total - inside) / rest
                yield Contrast(scale, length, ending, means, changes, 1 / length + 1 / rest)
        first = stop


def _starts(count: int, length: int) -> np.ndarray:
    """Place stretches so that they overlap by half, and the last one ends with the windows."""
    last = count - length
    return np.append(np.arange(0, last, max(1, length // 2)), last)


def _between(ascending: np.ndarray, first: int, stop: int) -> np.ndarray:
    return ascending[ascending.searchsorted(first) : ascending.searchsorted(stop)]


def largest_changes(values: np.ndarray | LazyRows) -> np.ndarray:
    """Find the largest root-mean-square change at each scale; NaN if the windows are too few."""
    largest = np.full(SCALES, np.nan)
    for contrast in contrasts(LazyRows.of(values)):
        size = np.sqrt(np.mean(contrast.changes**2, axis=1).max())
        largest[contrast.scale] = np.fmax(largest[contrast.scale], size)
    return largest


def usual_changes(recordings: list[np.ndarray], coverage: float) -> np.ndarray:
    """Find at each scale the change that covers a share of the recordings' `largest_changes`."""
    usual = np.zeros(SCALES)
    for scale, sizes in enumerate(np.reshape(recordings, (-1, SCALES)).T):
        if len(seen := sizes[np.isfinite(sizes)]):
            usual[scale:] = np.quantile(seen, coverage, method="inverted_cdf")
    return usual


def fit_edges(values: LazyRows, start: int, stop: int) -> tuple[int, int]:
    """Move a stretch's ends to where its windows stop being more like it than like the rest."""
    inside = values[start:stop].mean()
    outside = values[np.r_[:start, stop : len(values)]].mean()
    likeness = values.map(lambda rows: (rows - (inside + outside) / 2) @ (inside - outside)).read()
    peak = start + int(likeness[start:stop].argmax())
    sums = np.concatenate([[0], likeness.cumsum()])
    return int(sums[: peak + 1].argmin()), peak + 1 + int(sums[peak + 1 :].argmax())
