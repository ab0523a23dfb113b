"""An index of the landmarks of many recordings, in which equal ones are found by sorting.

A landmark is a short run of samples beside a window's extreme. Its *digest* is equal for the very
same samples, and its *shape* is nearly equal for rescaled or rounded ones. All landmarks lie on one
axis, on which each recording has a stretch of its own, so one *shift* along that axis leads both to
another recording and to another time.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from torchentropy.data.quality.landmark_type import SHAPE_BITS

# Rounding flips a few of a shape's bits. Two unrelated shapes are this close once in a thousand.
_FLIPPED_BITS = 6
# Each landmark is compared with so many that sort, or lie, after it.
_FOLLOWERS = 3
# A channel with this share of recurring shapes has too little noise to be told by them.
_RECURRING, _RECURRING_BITS = 0.5, 4
# A shape at one time in more unequal recordings than this comes from a signal generator. So many
# others of that time are compared with it.
_MOST_VERSIONS, _VERSIONS_COMPARED = 4, 8
# The bits of a point on the axis that hold its time. Those above hold its recording.
_TIME_BITS = 40


class MarkedWindows(NamedTuple):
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
        """Join the window starts and the marks of each recording."""
        owners = np.repeat(np.arange(len(starts)), list(map(len, starts)))
        # As bytes, since NumPy would compare the fields of every pair of arrays.
        joined = np.frombuffer(b"".join(own.tobytes() for own in marks), marks[0].dtype)
        return cls(owners, np.concatenate(starts), length, joined["landmarks"], joined["level"])


class LandmarkIndex:
    """The landmarks of all recordings, in the order of their points on the axis.

    Attributes:
        points: Each landmark's place on the axis.
        owners: Its recording.
        times: Its place in that recording.
        has_digest: Whether its digest can identify a recording.
        has_shape: Whether its shape can, too.
        begins: Where on the axis each recording's windows begin.
        ends: Where they end.
        window_counts: How many windows each recording has.
    """

    def __init__(self, windows: MarkedWindows) -> None:
        self._levels = windows.levels
        self._starts = (windows.owners.astype(np.int64) << _TIME_BITS) + windows.starts
        self._edges = windows.owners.searchsorted(np.arange(windows.owners[-1] + 2))
        self.begins = self._starts[self._edges[:-1]]
        self.ends = self._starts[self._edges[1:] - 1] + windows.length
        self.window_counts = np.diff(self._edges)

        marks = windows.landmarks
        rows, kinds = np.nonzero(marks["place"])
        # Windows that overlap give the same landmark again.
        points = self._starts[rows] + marks["place"][rows, kinds]
        self.points, once = np.unique(points, return_index=True)
        rows, kinds = rows[once], kinds[once]
        self.owners = windows.owners[rows]
        self.times = self.points & (2**_TIME_BITS - 1)
        self._shapes = marks["shape"][rows, kinds]
        self._digests = self._shapes.astype(np.uint64) << 32 | marks["digest"][rows, kinds]
        self.has_digest, self.has_shape = self._identifying(self.owners * marks.shape[1] + kinds)

    def equal_digests(self) -> np.ndarray:
        """Return (2, pairs) of landmarks with the very same samples."""
        return self._equal(self._digests, self.has_digest)

    def equal_shapes(self) -> np.ndarray:
        """Return (2, pairs) of landmarks with the same shape."""
        return self._equal(self._shapes, self.has_shape)

    def equal_openings(self) -> np.ndarray:
        """Return (2, pairs) of early landmarks that lie at one time, as the next ones do.

        These find copies that were rounded so coarsely that no shape is left whole.
        """
        is_early = np.arange(len(self.owners)) < self.owners.searchsorted(self.owners) + _FOLLOWERS
        is_early &= self.owners == np.roll(self.owners, -1)
        return self._equal(self.times << 32 ^ np.roll(self.times, -1), is_early)

    def landmarks_of(self, owner: int) -> np.ndarray:
        """Return the numbers of a recording's landmarks."""
        return np.arange(*self.owners.searchsorted([owner, owner + 1]))

    def twins(self, these: np.ndarray, shifts: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        """Return the landmarks that lie `shifts` away from these, and whether there is one."""
        return _look_up(self.points, self.points[these] + shifts)

    def compare(self, these: np.ndarray, shifts: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        """Tell whether each landmark's twin has its samples, and whether at least its shape."""
        those, is_there = self.twins(these, shifts)
        is_exact = self._digests[these] == self._digests[those]
        is_close = _are_close(self._shapes[these], self._shapes[those])
        is_close &= self.has_shape[these] & self.has_shape[those]
        return is_exact & is_there, (is_exact | is_close) & is_there

    def levels_and_gains(self, owner: int, shift: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the levels of a recording's windows that have a twin, and the dB above those."""
        rows = np.arange(self._edges[owner], self._edges[owner + 1])
        twins, is_aligned = _look_up(self._starts, self._starts[rows] + shift)
        levels = self._levels[rows[is_aligned]]
        return levels, levels - self._levels[twins[is_aligned]]

    def _equal(self, keys: np.ndarray, is_wanted: np.ndarray) -> np.ndarray:
        """Pair the wanted landmarks that have one key. Many such give a chain, in order of time."""
        order = np.flatnonzero(is_wanted)
        order = order[keys[order].argsort()]
        is_repeat = keys[order[1:]] == keys[order[:-1]]
        order = order[(np.r_[is_repeat, False] | np.r_[False, is_repeat])[: len(order)]]
        order = order[np.lexsort((order, self.times[order], keys[order]))]
        lagged = [np.stack([order[:-lag], order[lag:]]) for lag in range(1, _FOLLOWERS + 1)]
        pairs = np.concatenate(lagged, axis=1)
        return pairs[:, keys[pairs[0]] == keys[pairs[1]]]

    def _identifying(self, tracks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Tell which digests and shapes can identify. A track is a recording's marks of one kind.

        What recurs within a recording, as in a tachometer's channel, identifies nothing.
        """
        ones = np.bitwise_count(self._shapes)
        is_varied = (ones > _FLIPPED_BITS // 2) & (ones < SHAPE_BITS - _FLIPPED_BITS // 2)
        has_digest = _in_reliable_tracks(is_varied & ~self._recurs(self._digests), tracks)
        is_single = ~self._recurs(self._shapes) & ~self._has_close_neighbour()
        return has_digest, _in_reliable_tracks(has_digest & is_single & ~self._is_common(), tracks)

    def _recurs(self, keys: np.ndarray) -> np.ndarray:
        own_keys = keys.astype(np.uint64) + (self.owners.astype(np.uint64) << 32)
        _, numbers, counts = np.unique(own_keys, return_inverse=True, return_counts=True)
        return counts[numbers] > 1

    def _has_close_neighbour(self) -> np.ndarray:
        shapes, found = self._shapes, np.zeros(len(self._shapes), bool)
        for lag in range(1, _FOLLOWERS + 1):
            is_close = np.bitwise_count(shapes[lag:] ^ shapes[:-lag]) <= _RECURRING_BITS
            is_close &= self.owners[lag:] == self.owners[:-lag]
            found[lag:] |= is_close
            found[:-lag] |= is_close
        return found

    def _is_common(self) -> np.ndarray:
        """Tell for each landmark whether many other samples give nearly its shape at its time."""
        _, firsts, versions = np.unique(self._digests, return_index=True, return_inverse=True)
        order = self.times[firsts].argsort(kind="stable")
        times, shapes = self.times[firsts[order]], self._shapes[firsts[order]]
        counts = np.ones(len(order), int)
        for lag in range(1, _VERSIONS_COMPARED + 1):
            is_close = _are_close(shapes[lag:], shapes[:-lag]) & (times[lag:] == times[:-lag])
            counts[order[lag:]] += is_close
            counts[order[:-lag]] += is_close
        return counts[versions] > _MOST_VERSIONS


def shift_between(origin: int, target: int) -> int:
    """Return the shift from a time in one recording to the same time in another."""
    return (target - origin) << _TIME_BITS


def _are_close(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    return np.bitwise_count(these ^ those) <= _FLIPPED_BITS


def _in_reliable_tracks(is_telling: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    """Keep the telling landmarks only in the tracks where most are."""
    failing = np.bincount(tracks, ~is_telling) > _RECURRING * np.bincount(tracks)
    return is_telling & ~failing[tracks]


def _look_up(ascending: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    positions = ascending.searchsorted(values).clip(max=len(ascending) - 1)
    return positions, ascending[positions] == values
