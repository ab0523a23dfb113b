"""Which recordings share samples, told from their windows' landmarks by sorting them.

Two equal landmarks propose an offset between their recordings. It holds if the landmarks around
them agree too. One with the very same samples is enough where there are few others to ask; a
rescaled or rounded one never is.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from torchentropy.data.quality.marks import LANDMARK, SHAPE_BITS

# Rounding flips a few of a shape's bits. Two unrelated shapes are this close once in a thousand.
_FLIPPED_BITS = 6
# The landmarks to each side that are asked, and the share that must agree.
_ASKED, _AGREEING = 8, 0.2
# The shapes that must agree. Two are often of one burst, and two bursts may well look alike.
_FEWEST_SHAPES, _FEWEST_DENSE_SHAPES = 3, 5
# The share of the extremes that remain extremes under another cut.
_REMAINING = 2 / 3
# Each landmark is compared with so many that sort, or lie, after it.
_FOLLOWERS = 3
# A channel with this share of recurring shapes has too little noise to be told by them.
_RECURRING, _RECURRING_BITS = 0.5, 4
# In dB: how much a copy's gain may seem to vary from window to window, and what rounding does.
_GAIN_SPREAD, _ROUNDING_GAIN = 0.1, 0.001
# Without shapes, a copy's levels must follow the original's this closely, for how much they vary.
# Two runs of a signal generator have one gain, so without another the test is stricter.
_RESCALED_LEVELS, _EQUAL_LEVELS, _FEWEST_LEVELS = 0.01, 0.001, 4
# A shape at one time in more unequal recordings than this comes from a signal generator.
_MOST_VERSIONS = 4
_OWNER_SHIFT = 40


class Overlap(NamedTuple):
    """The samples of recording `later` are those of `earlier` from `offset` on.

    `earlier` has the lower number; the offset may be negative. `is_copy` means that `earlier` holds
    all of `later`.
    """

    earlier: int
    later: int
    offset: int
    is_copy: bool


class Marked(NamedTuple):
    """Windows of `length` samples in order of their recordings, numbered from 0, and of time.

    Attributes:
        landmarks: (windows, kinds) of `marks.LANDMARK`.
        levels: (windows, channels) in dB; NaN if unknown.
    """

    owners: np.ndarray
    starts: np.ndarray
    length: int
    landmarks: np.ndarray
    levels: np.ndarray

    @classmethod
    def of(cls, starts: Sequence[np.ndarray], length: int, marks: Sequence[np.ndarray]) -> Self:
        """From each recording's window starts and marks."""
        owners = np.repeat(np.arange(len(starts)), list(map(len, starts)))
        # As bytes, since NumPy would compare the fields of every pair of arrays.
        joined = np.frombuffer(b"".join(own.tobytes() for own in marks), marks[0].dtype)
        return cls(owners, np.concatenate(starts), length, joined["landmarks"], joined["level"])


def find_overlaps(windows: Marked, is_dense: bool = False) -> list[Overlap]:
    """Enough pairs to connect all the recordings that share samples. Number the longest first.

    Short windows (`is_dense`) give chance far more landmarks to match, so more must agree.
    """
    if not windows.landmarks["place"].any():
        return []
    atlas = _Atlas(windows)
    these, those = atlas.proposals()
    holds = atlas.confirm(these, those, is_dense)
    found = [atlas.overlap(*pair) for pair in zip(these[holds], those[holds], strict=True)]
    if is_dense:
        return found
    # A pair that is found twice is a copy if either way says so.
    return list({one[:3]: one for one in sorted([*found, *atlas.copies_by_level()])}.values())


def key_landmarks(keys: np.ndarray) -> np.ndarray:
    """A landmark at the start of each window, from a 64-bit hash of it; none where that is 0."""
    landmarks = np.empty((len(keys), 1), LANDMARK)
    for name, values in (("place", keys != 0), ("shape", keys >> 32), ("digest", keys)):
        landmarks[name][:, 0] = values
    return landmarks


def timelines(overlaps: list[Overlap]) -> dict[int, tuple[int, int]]:
    """For each recording named, the first that it is connected to, and its offset from that."""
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


class _Atlas:
    """All landmarks on one axis, on which each recording has its own stretch."""

    def __init__(self, windows: Marked) -> None:
        self.windows, marks = windows, windows.landmarks
        self.starts = (windows.owners.astype(np.int64) << _OWNER_SHIFT) + windows.starts
        self.edges = windows.owners.searchsorted(np.arange(windows.owners[-1] + 2))
        self.begins = self.starts[self.edges[:-1]]
        self.ends = self.starts[self.edges[1:] - 1] + windows.length
        rows, kinds = np.nonzero(marks["place"])
        points = self.starts[rows] + marks["place"][rows, kinds]
        # Windows that overlap give the same landmark again.
        self.points, once = np.unique(points, return_index=True)
        rows, kinds = rows[once], kinds[once]
        self.times = self.points & (2**_OWNER_SHIFT - 1)
        self.owners, self.shapes = windows.owners[rows], marks["shape"][rows, kinds]
        self.digests = self.shapes.astype(np.uint64) << 32 | marks["digest"][rows, kinds]
        ones = np.bitwise_count(self.shapes)
        is_varied = (ones > _FLIPPED_BITS // 2) & (ones < SHAPE_BITS - _FLIPPED_BITS // 2)
        # What recurs within a recording, as in a tachometer's channel, identifies nothing.
        tracks = self.owners * marks.shape[1] + kinds
        self.has_digest = _mostly(is_varied & ~self._recurs(self.digests), tracks)
        is_single = ~self._recurs(self.shapes) & ~self._has_close_follower()
        self.has_shape = _mostly(self.has_digest & is_single & ~self._is_common(), tracks)

    def proposals(self) -> tuple[np.ndarray, np.ndarray]:
        """A pair of landmarks for each offset between two recordings that is worth a look."""
        pairs = [
            *self._equal(self.digests, self.has_digest),
            *self._equal(self.shapes, self.has_shape),
            *self._openings(),
        ]
        these, those = np.sort(np.concatenate(pairs, axis=1), axis=0)
        claims = np.c_[self.owners[these], self.points[these] - self.points[those]]
        once = np.unique(claims, axis=0, return_index=True)[1]
        once = once[self.owners[these[once]] != self.owners[those[once]]]
        return these[once], those[once]

    def confirm(self, these: np.ndarray, those: np.ndarray, is_dense: bool) -> np.ndarray:
        """Whether the landmarks around each pair agree."""
        shifts, others = self.points[those] - self.points[these], self.owners[those]
        asked, exact, agreeing = np.zeros((3, len(these)), int)
        for step in range(-_ASKED, _ASKED + 1):
            near = (these + step).clip(0, len(self.points) - 1)
            there = self.points[near] + shifts
            is_asked = (near == these + step) & self.has_digest[near]
            is_asked &= (self.begins[others] <= there) & (there <= self.ends[others])
            is_exact, agrees = self._compare(near, shifts) & is_asked
            asked, exact, agreeing = asked + is_asked, exact + is_exact, agreeing + agrees
        is_one_window = (self.times[these] == self.times[those]) & (asked == 2)
        fewest = _FEWEST_DENSE_SHAPES if is_dense else _FEWEST_SHAPES - is_one_window
        is_enough = (exact > is_dense) | (agreeing >= fewest)
        return is_enough & (agreeing >= _AGREEING * asked)

    def overlap(self, this: int, that: int) -> Overlap:
        """What a confirmed pair says of its recordings."""
        earlier, later = int(self.owners[this]), int(self.owners[that])
        shift = int(self.points[this] - self.points[that])
        is_copy = (
            self.begins[earlier] <= self.begins[later] + shift
            and self.ends[later] + shift <= self.ends[earlier]
            and self._agrees_throughout(later, shift)
        )
        return Overlap(earlier, later, shift + (later - earlier << _OWNER_SHIFT), bool(is_copy))

    def copies_by_level(self) -> Iterator[Overlap]:
        """Copies by their extremes and changes of level. A smooth signal's shapes say little."""
        pairs = np.sort(self.owners[np.concatenate(list(self._openings()), axis=1)], axis=0)
        counts = np.diff(self.edges)[pairs[1]]
        pairs = pairs[:, (pairs[0] != pairs[1]) & (counts >= _FEWEST_LEVELS)]
        for earlier, later in np.unique(pairs, axis=1).T.tolist():
            shift = earlier - later << _OWNER_SHIFT
            levels, gains = self._gains(later, shift)
            if len(levels) < self.edges[later + 1] - self.edges[later]:
                continue
            precision = _RESCALED_LEVELS if abs(gains[0]).max() > _GAIN_SPREAD else _EQUAL_LEVELS
            is_there = _look_up(self.points, self.points[self._own(later)] + shift)[1]
            if is_there.mean() > 0.5 and (gains.std(axis=0) < precision * levels.std(axis=0)).all():
                yield Overlap(earlier, later, 0, True)

    def _agrees_throughout(self, owner: int, shift: int) -> bool:
        own = self._own(owner)
        agrees = self._compare(own[self.has_digest[own]], shift)[1]
        gains = self._gains(owner, shift)[1]
        changes = (np.abs(np.diff(gains, axis=0)) > _GAIN_SPREAD).any(axis=1)
        if len(gains) == 1 and _ROUNDING_GAIN < np.abs(gains).max() < _GAIN_SPREAD:
            return False  # Neither equal nor rescaled, as two runs of a signal generator are.
        findable = len(agrees) * (1 if len(gains) else _REMAINING)
        return agrees.sum() > findable / 2 and changes.sum() <= changes.size / 4

    def _own(self, owner: int) -> np.ndarray:
        return np.arange(*self.owners.searchsorted([owner, owner + 1]))

    def _gains(self, owner: int, shift: int) -> tuple[np.ndarray, np.ndarray]:
        """The levels of the windows that have a twin so far away, and those less the twins'."""
        rows = np.arange(self.edges[owner], self.edges[owner + 1])
        twins, is_aligned = _look_up(self.starts, self.starts[rows] + shift)
        levels = self.windows.levels[rows[is_aligned]]
        return levels, levels - self.windows.levels[twins[is_aligned]]

    def _compare(self, these: np.ndarray, shifts: np.ndarray | int) -> np.ndarray:
        """Whether each has a twin so far away with the same samples, and one with its shape."""
        those, is_there = _look_up(self.points, self.points[these] + shifts)
        is_exact = self.digests[these] == self.digests[those]
        is_close = _are_close(self.shapes[these], self.shapes[those])
        is_close &= self.has_shape[these] & self.has_shape[those]
        return np.stack([is_exact, is_exact | is_close]) & is_there

    def _openings(self) -> Iterator[np.ndarray]:
        """Pairs at one time, early on, as the next are. Coarse rounding leaves no shape whole."""
        is_early = np.arange(len(self.owners)) < self.owners.searchsorted(self.owners) + _FOLLOWERS
        is_early &= self.owners == np.roll(self.owners, -1)
        return self._equal(self.times << 32 ^ np.roll(self.times, -1), is_early)

    def _equal(self, keys: np.ndarray, is_wanted: np.ndarray) -> Iterator[np.ndarray]:
        """(2, pairs) of landmarks with one key. Many such give a chain, in order of time."""
        order = np.flatnonzero(is_wanted)
        order = order[keys[order].argsort()]
        is_repeat = keys[order[1:]] == keys[order[:-1]]
        order = order[(np.r_[is_repeat, False] | np.r_[False, is_repeat])[: len(order)]]
        order = order[np.lexsort((order, self.times[order], keys[order]))]
        for lag in range(1, _FOLLOWERS + 1):
            pairs = np.stack([order[:-lag], order[lag:]])
            yield pairs[:, keys[pairs[0]] == keys[pairs[1]]]

    def _recurs(self, keys: np.ndarray) -> np.ndarray:
        own_keys = keys.astype(np.uint64) + (self.owners.astype(np.uint64) << 32)
        _, numbers, counts = np.unique(own_keys, return_inverse=True, return_counts=True)
        return counts[numbers] > 1

    def _is_common(self) -> np.ndarray:
        """Whether many other samples give nearly this shape at this time."""
        versions = np.unique(self.digests, return_index=True, return_inverse=True)
        times, shapes = self.times[versions[1]], self.shapes[versions[1]]
        order = times.argsort(kind="stable")
        times, shapes, counts = times[order], shapes[order], np.ones(len(order), int)
        for lag in range(1, _ASKED + 1):
            is_close = _are_close(shapes[lag:], shapes[:-lag]) & (times[lag:] == times[:-lag])
            counts[order[lag:]] += is_close
            counts[order[:-lag]] += is_close
        return counts[versions[2]] > _MOST_VERSIONS

    def _has_close_follower(self) -> np.ndarray:
        found = np.zeros(len(self.shapes), bool)
        for lag in range(1, _FOLLOWERS + 1):
            is_close = np.bitwise_count(self.shapes[lag:] ^ self.shapes[:-lag]) <= _RECURRING_BITS
            is_close &= self.owners[lag:] == self.owners[:-lag]
            found[lag:] |= is_close
            found[:-lag] |= is_close
        return found


def _are_close(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    return np.bitwise_count(these ^ those) <= _FLIPPED_BITS


def _mostly(is_telling: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    failing = np.bincount(tracks, ~is_telling) > _RECURRING * np.bincount(tracks)
    return is_telling & ~failing[tracks]


def _look_up(ascending: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    positions = ascending.searchsorted(values).clip(max=len(ascending) - 1)
    return positions, ascending[positions] == values
