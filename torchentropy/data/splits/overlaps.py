"""Which recordings share samples, told from their windows' landmarks by sorting them.

Two equal landmarks propose an offset between their recordings. It holds if the landmarks around
them agree too. One with the very same samples is enough where there are few others to ask; a
rescaled or rounded one never is.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from torchentropy.data.quality.landmark_type import LANDMARK
from torchentropy.data.splits.landmarks import LandmarkIndex, MarkedWindows, shift_between

# The landmarks to each side that are asked, and the share that must agree.
_ASKED, _AGREEING = 8, 0.2
# The shapes that must agree. Two are often of one burst, and two bursts may well look alike.
_FEWEST_SHAPES, _FEWEST_DENSE_SHAPES = 3, 5
# The share of the extremes that remain extremes under another cut.
_REMAINING = 2 / 3
# In dB: how much a copy's gain may seem to vary from window to window, and what rounding does.
_GAIN_SPREAD, _ROUNDING_GAIN = 0.1, 0.001
# Without shapes, a copy's levels must follow the original's this closely, for how much they vary.
# Two runs of a signal generator have one gain, so without another the test is stricter.
_RESCALED_LEVELS, _EQUAL_LEVELS, _FEWEST_LEVELS = 0.01, 0.001, 4


class Overlap(NamedTuple):
    """Two recordings that share samples: `later` has those of `earlier` from `offset` on.

    `earlier` has the lower number; the offset may be negative. `is_copy` means that `earlier` holds
    all of `later`.
    """

    earlier: int
    later: int
    offset: int
    is_copy: bool


def find_overlaps(windows: MarkedWindows, is_dense: bool = False) -> list[Overlap]:
    """Return enough overlaps to connect all the recordings that share samples.

    Args:
        windows: The recordings' windows, with the longest recording first.
        is_dense: Whether they are short. That gives chance far more landmarks to match, so more
            must agree.
    """
    if not windows.landmarks["place"].any():
        return []
    index = LandmarkIndex(windows)
    these, those = _propose_pairs(index)
    holds = _confirm_pairs(index, these, those, is_dense)
    found = [_overlap_of(index, *pair) for pair in zip(these[holds], those[holds], strict=True)]
    if is_dense:
        return found
    # A pair that is found twice is a copy if either way says so, and copies sort last.
    found = sorted([*found, *_copies_by_level(index)])
    return list({(pair.earlier, pair.later, pair.offset): pair for pair in found}.values())


def key_landmarks(keys: np.ndarray) -> np.ndarray:
    """Make a landmark at the start of each window from a 64-bit hash of it, unless that is 0."""
    landmarks = np.empty((len(keys), 1), LANDMARK)
    for name, values in (("place", keys != 0), ("shape", keys >> 32), ("digest", keys)):
        landmarks[name][:, 0] = values
    return landmarks


def timelines(overlaps: list[Overlap]) -> dict[int, tuple[int, int]]:
    """Return for each recording named the first that it is connected to, and its offset there."""
    links = defaultdict(list)
    for earlier, later, offset, _ in overlaps:
        links[earlier].append((later, offset))
        links[later].append((earlier, -offset))
    placed: dict[int, tuple[int, int]] = {}
    for first in sorted(links):
        waiting = [(first, 0)]
        for at, start in waiting:
            if at not in placed:
                placed[at] = first, start
                waiting += [(other, start + offset) for other, offset in links[at]]
    return placed


def _propose_pairs(index: LandmarkIndex) -> tuple[np.ndarray, np.ndarray]:
    """Return a pair of landmarks for each offset between two recordings that is worth a look."""
    pairs = [index.equal_digests(), index.equal_shapes(), index.equal_openings()]
    these, those = np.sort(np.concatenate(pairs, axis=1), axis=0)
    claims = np.c_[index.owners[these], index.points[these] - index.points[those]]
    once = np.unique(claims, axis=0, return_index=True)[1]
    once = once[index.owners[these[once]] != index.owners[those[once]]]
    return these[once], those[once]


def _confirm_pairs(
    index: LandmarkIndex, these: np.ndarray, those: np.ndarray, is_dense: bool
) -> np.ndarray:
    """Tell for each pair whether the landmarks around it agree too."""
    shifts, others = index.points[those] - index.points[these], index.owners[those]
    asked, exact, agreeing = np.zeros((3, len(these)), int)
    for step in range(-_ASKED, _ASKED + 1):
        near = (these + step).clip(0, len(index.points) - 1)
        there = index.points[near] + shifts
        is_asked = (near == these + step) & index.has_digest[near]
        is_asked &= (index.begins[others] <= there) & (there <= index.ends[others])
        is_exact, agrees = index.compare(near, shifts)
        asked += is_asked
        exact += is_exact & is_asked
        agreeing += agrees & is_asked
    if is_dense:
        is_enough = (exact > 1) | (agreeing >= _FEWEST_DENSE_SHAPES)
    else:
        # A recording of one window has only two landmarks to ask.
        is_one_window = (index.times[these] == index.times[those]) & (asked == 2)
        fewest = np.where(is_one_window, _FEWEST_SHAPES - 1, _FEWEST_SHAPES)
        is_enough = (exact > 0) | (agreeing >= fewest)
    return is_enough & (agreeing >= _AGREEING * asked)


def _overlap_of(index: LandmarkIndex, this: int, that: int) -> Overlap:
    """Return what a confirmed pair of landmarks says of their recordings."""
    earlier, later = int(index.owners[this]), int(index.owners[that])
    shift = int(index.points[this] - index.points[that])
    is_inside = (
        index.begins[earlier] <= index.begins[later] + shift
        and index.ends[later] + shift <= index.ends[earlier]
    )
    is_copy = bool(is_inside and _agrees_throughout(index, later, shift))
    return Overlap(earlier, later, shift - shift_between(later, earlier), is_copy)


def _agrees_throughout(index: LandmarkIndex, owner: int, shift: int) -> bool:
    """Tell whether most of a recording's landmarks recur `shift` away, at a steady gain."""
    own = index.landmarks_of(owner)
    _, agrees = index.compare(own[index.has_digest[own]], shift)
    _, gains = index.levels_and_gains(owner, shift)
    if len(gains) == 1 and _ROUNDING_GAIN < np.abs(gains).max() < _GAIN_SPREAD:
        return False  # Neither equal nor rescaled, as two runs of a signal generator are.
    changes = (np.abs(np.diff(gains, axis=0)) > _GAIN_SPREAD).any(axis=1)
    findable = len(agrees) if len(gains) else len(agrees) * _REMAINING
    return agrees.sum() > findable / 2 and changes.sum() <= changes.size / 4


def _copies_by_level(index: LandmarkIndex) -> Iterator[Overlap]:
    """Yield the copies that extremes and levels show, since a smooth signal's shapes say little."""
    pairs = np.sort(index.owners[index.equal_openings()], axis=0)
    counts = index.window_counts
    pairs = pairs[:, (pairs[0] != pairs[1]) & (counts[pairs[1]] >= _FEWEST_LEVELS)]
    for earlier, later in np.unique(pairs, axis=1).T.tolist():
        shift = shift_between(later, earlier)
        levels, gains = index.levels_and_gains(later, shift)
        if len(levels) < counts[later]:
            continue
        precision = _RESCALED_LEVELS if abs(gains[0]).max() > _GAIN_SPREAD else _EQUAL_LEVELS
        levels_follow = (gains.std(axis=0) < precision * levels.std(axis=0)).all()
        _, is_there = index.twins(index.landmarks_of(later), shift)
        if is_there.mean() > 0.5 and levels_follow:
            yield Overlap(earlier, later, offset=0, is_copy=True)
