"""The tallies of sample, approximate and multivariate sample entropy.

Sorting the values turns "within r of this value" into "rank within this run", decided once in
float64. Templates are then sorted by their first value, so only a run of them can match, and the
inner loop compares 16-bit ranks, sixteen at a time.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchentropy.backends.cpu.ranking import Ranking, rank_values, ranking_for
from torchentropy.compiled.jit import inline, routine
from torchentropy.compiled.lanes import convert, lane_sum, load, padded, spread, store
from torchentropy.methods import Approximate, MultivariateSample, Sample
from torchentropy.methods.pairwise import PairwiseMeasure

MEASURES = (Sample, Approximate, MultivariateSample)

_SHORT, _LONG, _SHORT_PAIRS, _LONG_PAIRS = range(4)


class Templates(NamedTuple):
    """Templates as ranks, in the order of their first value."""

    #: One entry a coordinate. Only its length is used, which is known when compiling.
    coordinates: tuple[int, ...]
    #: (coordinate, template). A missing coordinate holds the largest integer, which matches none.
    ranks: NDArray
    #: For each rank, how many templates start with a lower one.
    before: NDArray
    #: (kind, coordinate): how far from a template's start each of its values lies.
    offsets: NDArray
    ranking: Ranking


@routine
def _list_templates(templates: Templates, values: int, starts: int, kinds: int) -> int:
    """List a template of each kind for every start, and return how many there are."""
    ranks, ranking = templates.ranks, templates.ranking
    missing = np.iinfo(ranks.dtype).max
    count = 0
    for rank in range(values):
        templates.before[rank] = count
        start = ranking.order[rank]
        for kind in range(kinds if start < starts else 0):
            for j in range(len(templates.coordinates)):
                at = np.uint64(start + templates.offsets[kind, j])
                ranks[j, np.uint64(count)] = ranking.rank[at] if at < values else missing
            count += 1
    templates.before[values] = count
    for j in range(len(templates.coordinates)):
        store(ranks[j], count, missing)
    return count


@inline
def _matches(templates: Templates, own: int, first: int) -> tuple[np.int64, np.int64]:
    """How many templates from `first` on match this one without its last value, and with it."""
    ranks, lowest, beyond = templates.ranks, templates.ranking.lowest, templates.ranking.beyond
    last = len(templates.coordinates) - 1
    # A missing last value is looked up as some valid rank; the caller ignores that count.
    own_last = min(ranks[last, own], np.uint32(len(lowest) - 1))
    short = long = spread(0, ranks)
    end = np.int64(templates.before[beyond[ranks[0, own]]])
    step = 16 if ranks.itemsize == 2 else 8
    while first < end:
        rank = ranks[0, own]
        near = load(ranks[0], first) - lowest[rank] < beyond[rank] - lowest[rank]
        for j in range(1, last):
            rank = ranks[j, own]
            near &= load(ranks[j], first) - lowest[rank] < beyond[rank] - lowest[rank]
        short += convert(near, ranks)
        near &= load(ranks[last], first) - lowest[own_last] < beyond[own_last] - lowest[own_last]
        long += convert(near, ranks)
        first += step
    return np.int64(lane_sum(short)), np.int64(lane_sum(long))


@routine
def _matching_pairs(templates: Templates, count: int) -> tuple[int, int]:
    short = long = 0
    for own in range(count):
        more_short, more_long = _matches(templates, np.uint64(own), own + 1)
        short, long = short + more_short, long + more_long
    return short, long


@inline
def log_ratio(short: float, long: float) -> float:
    """ln(short / long): +inf if nothing goes on matching, NaN if nothing matches."""
    return math.log(short) - math.log(long) if short > 0 else math.nan


class SampleMatches(NamedTuple):
    """Sample entropy's tally; see `views` for the methods."""

    templates: Templates
    span: int
    tolerance: float
    sums: NDArray
    widest_stride: int = 1

    def add(self, series: NDArray, length: int, stride: int, statistics: NDArray) -> None:
        rank_values(series[0], length, self.tolerance * statistics[0, 1], self.templates.ranking)
        count = _list_templates(self.templates, length, length - self.span, np.int64(1))
        short, long = _matching_pairs(self.templates, count)
        self.sums[_SHORT] += short
        self.sums[_LONG] += long

    def finish(self, apart: int) -> float:
        short, long = self.sums[_SHORT], self.sums[_LONG]
        self.sums[_SHORT] = self.sums[_LONG] = 0
        return log_ratio(short, long)


class ApproximateMatches(NamedTuple):
    """Approximate entropy's tally."""

    templates: Templates
    span: int
    tolerance: float
    sums: NDArray
    delay: int
    widest_stride: int = 1

    def add(self, series: NDArray, length: int, stride: int, statistics: NDArray) -> None:
        templates, ranks = self.templates, self.templates.ranks
        rank_values(series[0], length, self.tolerance * statistics[0, 1], templates.ranking)
        long_count = length - self.span
        count = _list_templates(templates, length, long_count + self.delay, np.int64(1))
        short_logs = long_logs = 0.0
        for own in range(count):
            first = np.int64(templates.before[templates.ranking.lowest[ranks[0, own]]])
            short, long = _matches(templates, np.uint64(own), first)
            short_logs += math.log(short / count)
            if ranks[-1, own] < length:
                long_logs += math.log(long / long_count)
        self.sums[_SHORT] = short_logs / count - long_logs / long_count

    def finish(self, apart: int) -> float:
        return self.sums[_SHORT]


class JointMatches(NamedTuple):
    """Multivariate sample entropy's tally. All channels' values are ranked together."""

    templates: Templates
    span: int
    tolerance: float
    sums: NDArray
    delay: int
    values: NDArray
    widest_stride: int = 1

    def add(self, series: NDArray, length: int, stride: int, statistics: NDArray) -> None:
        channels, dimension = len(series), self.span // self.delay
        for channel in range(channels):
            deviation = statistics[channel, 1] if statistics[channel, 1] > 0 else np.inf
            for t in range(length):
                self.values[channel * length + t] = series[channel, t] / deviation
        values, starts = channels * length, length - self.span
        rank_values(self.values, values, self.tolerance, self.templates.ranking)

        # Kind c extends channel c. The last kind without its last value is the joined template.
        for kind in range(channels):
            offsets, j = self.templates.offsets[channels - 1 - kind], 0
            for channel in range(channels):
                for lag in range(dimension + (channel == kind)):
                    offsets[j] = channel * length + lag * self.delay
                    j += 1
        for kinds, matched, pairs in ((1, _SHORT, _SHORT_PAIRS), (channels, _LONG, _LONG_PAIRS)):
            count = _list_templates(self.templates, values, starts, kinds)
            self.sums[matched] += _matching_pairs(self.templates, count)[matched]
            self.sums[pairs] += count * (count - 1) // 2

    def finish(self, apart: int) -> float:
        sums = self.sums
        entropy = log_ratio(sums[_SHORT] / sums[_SHORT_PAIRS], sums[_LONG] / sums[_LONG_PAIRS])
        sums[_SHORT] = sums[_LONG] = sums[_SHORT_PAIRS] = sums[_LONG_PAIRS] = 0
        return entropy


def tally_for(
    measure: PairwiseMeasure, channels: int, length: int
) -> SampleMatches | ApproximateMatches | JointMatches:
    """A fresh tally for groups of `channels` series of at most `length` samples."""
    values, coordinates = channels * length, channels * measure.dimension + 1
    templates = Templates(
        tuple(range(coordinates)),
        np.zeros((coordinates, padded(values)), np.uint16 if values < 2**16 - 1 else np.uint32),
        np.zeros(values + 1, np.uint32),
        np.tile(np.arange(coordinates) * measure.delay, (channels, 1)),
        ranking_for(values),
    )
    shared = templates, measure.dimension * measure.delay, measure.tolerance, np.zeros(4)
    if isinstance(measure, Approximate):
        return ApproximateMatches(*shared, measure.delay)
    if isinstance(measure, MultivariateSample):
        return JointMatches(*shared, measure.delay, np.zeros(values))
    return SampleMatches(*shared)
