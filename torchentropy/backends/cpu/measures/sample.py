"""The tallies of sample, approximate, multivariate sample and cross-sample entropy.

Sorting the values turns "within r of this value" into "rank within this run", decided once in
float64. Templates are then sorted by their first value, so only a run of them can match, and the
inner loop compares 16-bit ranks, a vector at a time.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchentropy.backends.cpu.ledger import (
    LONG,
    LONG_PAIRS,
    RUN,
    SHORT,
    SHORT_PAIRS,
    STRANDS,
    Ledger,
    enter,
    enter_once,
    log_ratio,
    settle,
)
from torchentropy.backends.cpu.ranking import Ranking, rank_values, ranking_for
from torchentropy.backends.cpu.tallies import Kernel, Reads, Setup
from torchentropy.compiled.jit import inline, is_set, routine
from torchentropy.compiled.lanes import (
    Lanes,
    Vector,
    bit_count,
    load_wide,
    mask_bits,
    spread_wide,
    store,
    widest,
)
from torchentropy.compiled.memory import padded, scratch
from torchentropy.methods import Approximate, CrossSample, MultivariateSample, Sample
from torchentropy.methods.pairwise import PairwiseMeasure


class Templates(NamedTuple):
    """Templates as ranks, in the order of their first value."""

    lanes: Lanes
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
        start = np.int64(ranking.order[rank])
        for kind in range(kinds if start < starts else 0):
            for j in range(len(templates.coordinates)):
                at = np.uint64(start + templates.offsets[kind, j])
                ranks[j, np.uint64(count)] = ranking.rank[at] if at < np.uint64(values) else missing
            count += 1
    templates.before[values] = count
    for j in range(len(templates.coordinates)):
        store(ranks[j], count, spread_wide(missing, ranks, templates.lanes))
    return count


@inline
def _matches(templates: Templates, own: int, first: int) -> tuple[int, int]:
    """How many templates from `first` on match this one without its last value, and with it."""
    ranks, lowest, beyond = templates.ranks, templates.ranking.lowest, templates.ranking.beyond
    last = len(templates.coordinates) - 1
    # A missing last value is looked up as some valid rank; the caller ignores that count.
    own_last = min(ranks[last, own], np.uint32(len(lowest) - 1))
    lanes = templates.lanes
    short = long = 0
    end = np.int64(templates.before[beyond[ranks[0, own]]])
    while first < end:
        near = _is_near(templates, 0, first, ranks[0, own])
        for j in range(1, last):
            near &= _is_near(templates, j, first, ranks[j, own])
        short += bit_count(mask_bits(near))
        long += bit_count(mask_bits(near & _is_near(templates, last, first, own_last)))
        first += len(lanes) * 4 // ranks.itemsize
    return short, long


@inline
def _is_near(templates: Templates, coordinate: int, first: int, rank: int) -> Vector:
    lowest, beyond = templates.ranking.lowest[rank], templates.ranking.beyond[rank]
    return load_wide(templates.ranks[coordinate], first, templates.lanes) - lowest < beyond - lowest


@routine
def _enter_pairs(
    templates: Templates, count: int, ledger: Ledger, with_short: bool, with_long: bool
) -> None:
    """Enter how many pairs match at each length."""
    for strand in range(ledger.first, STRANDS, ledger.step):
        short = long = 0
        for run in range(strand * RUN, count, STRANDS * RUN):
            if is_set(ledger.halt):
                return
            for own in range(run, min(run + RUN, count)):
                more_short, more_long = _matches(templates, np.uint64(own), own + 1)
                short, long = short + more_short, long + more_long
        enter(ledger, strand, SHORT, short * with_short)
        enter(ledger, strand, LONG, long * with_long)


@inline
def _rank(tally: Any, values: NDArray, count: int, unit: float) -> bool:
    """Rank the values, unless this thread has nothing more to do."""
    ledger, ranking = tally.ledger, tally.templates.ranking
    is_idle = ledger.first == STRANDS
    return not is_idle and rank_values(values, count, tally.reach * unit, ranking, ledger.halt)


class SampleTally(NamedTuple):
    """Sample entropy's tally; see `tallies` for the methods."""

    templates: Templates
    span: int
    reach: float
    ledger: Ledger
    widest_stride: int = 1

    def add(self, series: NDArray, length: int, stride: int, statistics: NDArray) -> None:
        if _rank(self, series[0], length, statistics[0, 1]):
            count = _list_templates(self.templates, length, length - self.span, np.int64(1))
            _enter_pairs(self.templates, count, self.ledger, True, True)

    def finish(self, apart: int) -> float:
        short, long, _, _ = settle(self.ledger)
        return log_ratio(short, long)


class ApproximateTally(NamedTuple):
    """Approximate entropy's tally."""

    templates: Templates
    span: int
    reach: float
    ledger: Ledger
    delay: int
    widest_stride: int = 1

    def add(self, series: NDArray, length: int, stride: int, statistics: NDArray) -> None:
        if not _rank(self, series[0], length, statistics[0, 1]):
            return
        templates, ranks, ledger = self.templates, self.templates.ranks, self.ledger
        long_count = length - self.span
        count = _list_templates(templates, length, long_count + self.delay, np.int64(1))
        for strand in range(ledger.first, STRANDS, ledger.step):
            short_logs = long_logs = 0.0
            for run in range(strand * RUN, count, STRANDS * RUN):
                if is_set(ledger.halt):
                    return
                # The product of a run's shares cannot underflow, and takes one logarithm.
                short_shares = long_shares = 1.0
                for own in range(run, min(run + RUN, count)):
                    first = np.int64(templates.before[templates.ranking.lowest[ranks[0, own]]])
                    short, long = _matches(templates, np.uint64(own), first)
                    short_shares *= short / count
                    long_shares *= long / long_count if ranks[-1, own] < length else 1.0
                short_logs += math.log(short_shares)
                long_logs += math.log(long_shares)
            enter(ledger, strand, SHORT, short_logs / count - long_logs / long_count)

    def finish(self, apart: int) -> float:
        return settle(self.ledger)[SHORT]


class MultivariateSampleTally(NamedTuple):
    """Multivariate sample entropy's tally. All channels' values are ranked together."""

    templates: Templates
    span: int
    reach: float
    ledger: Ledger
    delay: int
    absolute: bool
    values: NDArray
    widest_stride: int = 1

    def add(self, series: NDArray, length: int, stride: int, statistics: NDArray) -> None:
        channels, dimension = len(series), self.span // self.delay
        for channel in range(channels):
            deviation = 1.0 if self.absolute else statistics[channel, 1] or np.inf
            for t in range(length):
                self.values[channel * length + t] = series[channel, t] / deviation
        values, starts = channels * length, length - self.span
        if not _rank(self, self.values, values, statistics[0, 1] if self.absolute else 1.0):
            return

        # Kind c extends channel c. The last kind without its last value is the joined template.
        for kind in range(channels):
            offsets, j = self.templates.offsets[channels - 1 - kind], 0
            for channel in range(channels):
                for lag in range(dimension + (channel == kind)):
                    offsets[j] = channel * length + lag * self.delay
                    j += 1
        for kinds, pairs in ((1, SHORT_PAIRS), (channels, LONG_PAIRS)):
            count = _list_templates(self.templates, values, starts, kinds)
            is_long = pairs == LONG_PAIRS
            _enter_pairs(self.templates, count, self.ledger, not is_long, is_long)
            enter_once(self.ledger, pairs, count * (count - 1) // 2)

    def finish(self, apart: int) -> float:
        short, long, short_pairs, long_pairs = settle(self.ledger)
        return log_ratio(short / short_pairs, long / long_pairs)


class CrossSampleTally(NamedTuple):
    """Cross-sample entropy's tally. The first channel's templates are listed for the second's."""

    templates: Templates
    span: int
    reach: float
    ledger: Ledger
    absolute: bool
    values: NDArray
    widest_stride: int = 1

    def add(self, series: NDArray, length: int, stride: int, statistics: NDArray) -> None:
        for channel in range(2):
            mean, deviation = statistics[channel, 0], statistics[channel, 1] or np.inf
            if self.absolute:
                mean, deviation = 0.0, 1.0
            for t in range(length):
                self.values[channel * length + t] = (series[channel, t] - mean) / deviation
        if not _rank(self, self.values, 2 * length, statistics[0, 1] if self.absolute else 1.0):
            return
        templates, ledger, starts = self.templates, self.ledger, length - self.span
        ranks, ranking = templates.ranks, templates.ranking
        _list_templates(templates, 2 * length, starts, np.int64(1))
        own = np.uint64(ranks.shape[1] - 1)  # Beyond the list, which fills half of the room.
        for strand in range(ledger.first, STRANDS, ledger.step):
            short = long = 0
            for run in range(strand * RUN, starts, STRANDS * RUN):
                if is_set(ledger.halt):
                    return
                for start in range(length + run, length + min(run + RUN, starts)):
                    for j in range(len(templates.coordinates)):
                        ranks[j, own] = ranking.rank[start + templates.offsets[0, j]]
                    first = np.int64(templates.before[ranking.lowest[ranks[0, own]]])
                    more_short, more_long = _matches(templates, own, first)
                    short, long = short + more_short, long + more_long
            enter(ledger, strand, SHORT, short)
            enter(ledger, strand, LONG, long)

    def finish(self, apart: int) -> float:
        short, long, _, _ = settle(self.ledger)
        return log_ratio(short, long)


def _shared(
    measure: PairwiseMeasure, setup: Setup, joined: int = 1
) -> tuple[Templates, int, float, Ledger]:
    """The fields that all tallies start with, for templates of `joined` channels."""
    channels, length = setup.channels, setup.length
    values, coordinates = channels * length, joined * measure.dimension + 1
    templates = Templates(
        widest(),
        tuple(range(coordinates)),
        scratch((coordinates, padded(values)), np.uint16 if values < 2**16 - 1 else np.uint32),
        np.zeros(values + 1, np.uint32),
        np.tile(np.arange(coordinates) * measure.delay, (channels, 1)),
        ranking_for(values),
    )
    return templates, measure.dimension * measure.delay, measure.reach, setup.ledger


def _sample(measure: Sample, setup: Setup) -> SampleTally:
    return SampleTally(*_shared(measure, setup))


def _approximate(measure: Approximate, setup: Setup) -> ApproximateTally:
    return ApproximateTally(*_shared(measure, setup), measure.delay)


def _multivariate(measure: MultivariateSample, setup: Setup) -> MultivariateSampleTally:
    absolute, values = measure.radius is not None, np.zeros(setup.channels * setup.length)
    return MultivariateSampleTally(
        *_shared(measure, setup, setup.channels), measure.delay, absolute, values
    )


def _cross(measure: CrossSample, setup: Setup) -> CrossSampleTally:
    measure.check_channels(setup.channels)
    values = np.zeros(2 * setup.length)
    return CrossSampleTally(*_shared(measure, setup), measure.radius is not None, values)


def _work(measure: PairwiseMeasure, samples: int) -> int:
    return 8 + samples * measure.dimension // 256


SAMPLE = Kernel(_sample, Reads.STATISTICS, _work, uses_ledger=True)
APPROXIMATE = Kernel(_approximate, Reads.STATISTICS, _work, uses_ledger=True)
MULTIVARIATE_SAMPLE = Kernel(_multivariate, Reads.STATISTICS, _work, uses_ledger=True)
CROSS_SAMPLE = Kernel(_cross, Reads.STATISTICS, _work, uses_ledger=True)
