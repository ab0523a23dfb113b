"""The encoders of dispersion entropy and of its fluctuation and multivariate forms."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchentropy.backends.cpu import counting
from torchentropy.backends.cpu.counting import Counts, count_symbols
from torchentropy.backends.cpu.derivations import Derivation
from torchentropy.backends.cpu.encoders import Encoded, lags_of, spell
from torchentropy.backends.cpu.symbols import tally_of
from torchentropy.backends.cpu.tallies import Kernel, Reads, Setup
from torchentropy.compiled.jit import is_set
from torchentropy.compiled.lanes import (
    Lanes,
    Vector,
    convert,
    load_wide,
    spread,
    spread_wide,
    store,
    widest,
)
from torchentropy.compiled.memory import padded, scratch
from torchentropy.methods import Dispersion, FluctuationDispersion, MultivariateDispersion

# Each word has a count of 32 bits.
_MOST_WORDS, _MOST_COUNTED = 2**22, 2**31 - 1


class DispersionEncoder(NamedTuple):
    """Words of amplitude classes."""

    lanes: Lanes
    lags: tuple[int, ...]
    edges: NDArray
    #: The class of each sample.
    letters: NDArray

    def prepare(self, x: NDArray, length: int, stride: int, statistics: NDArray) -> None:
        mean, deviation, lanes = statistics[0], statistics[1], self.lanes
        # A constant's standard score is 0. Its class shows when it is pooled with other channels.
        least, count = (0, len(self.edges)) if deviation > 0 else ((len(self.edges) + 1) // 2, 0)
        for t in range(0, length, len(lanes)):
            offsets = load_wide(x, t, lanes) - mean
            letters = spread_wide(least, self.letters, lanes)
            for edge in self.edges[:count]:
                letters += convert(offsets >= edge * deviation, letters)
            store(self.letters, t, letters)

    def encode(self, x: NDArray, t: int, stride: int, like: Vector) -> Encoded:
        classes = len(self.edges) + 1
        return spell(self.letters, classes, t, self.lags, stride, like, self.lanes), None


class FluctuationDispersionEncoder(NamedTuple):
    """Words of the differences between neighbouring classes."""

    classes: DispersionEncoder

    def prepare(self, x: NDArray, length: int, stride: int, statistics: NDArray) -> None:
        self.classes.prepare(x, length, stride, statistics)

    def encode(self, x: NDArray, t: int, stride: int, like: Vector) -> Encoded:
        lanes, lags, edges, letters = self.classes
        words, earlier = spread(0, like), load_wide(letters, t, lanes)
        for j in range(1, len(lags)):
            later = load_wide(letters, t + lags[j] * stride, lanes)
            words = words * (2 * len(edges) + 1) + convert(later - earlier + len(edges), like)
            earlier = later
        return words, None


class ChoiceTally(NamedTuple):
    """Words chosen from all channels' letters; see `tallies` for the methods."""

    #: Its source is the encoder of the letters.
    counts: Counts
    #: (channel, time): a block of letters.
    letters: NDArray
    #: (choice, letter): how far into `letters`, read flat, each lies from its word's start.
    offsets: NDArray
    flat_letters: NDArray
    halt: NDArray
    widest_stride: int = 1

    def add(self, series: NDArray, length: int, stride: int, statistics: NDArray) -> None:
        counter, span = self.counts.counter, self.counts.span
        lanes, lags, edges, _ = self.counts.source
        block, like = counting.BLOCK * len(lanes), spread_wide(0, counter.symbols, lanes)
        for start in range(0, length - span, block):
            if is_set(self.halt):
                return
            size = min(block, length - span - start)
            for channel in range(len(series)):
                classes = DispersionEncoder(lanes, lags, edges, self.letters[channel])
                classes.prepare(series[channel, start:], size + span, stride, statistics[channel])
            for offsets in self.offsets:
                for t in range(0, size, len(lanes)):
                    words = spell(self.flat_letters, len(edges) + 1, t, offsets, 1, like, lanes)
                    store(counter.symbols, t, words)
                count_symbols(counter, size)

    def finish(self, apart: int) -> float:
        return self.counts.finish(apart)


def _dispersion(measure: Dispersion, length: int, weights: type) -> DispersionEncoder:
    letters = scratch(padded(length), np.int32)
    return DispersionEncoder(widest(), lags_of(measure), np.array(measure.edges), letters)


def _fluctuation(
    measure: FluctuationDispersion, length: int, weights: type
) -> FluctuationDispersionEncoder:
    return FluctuationDispersionEncoder(_dispersion(measure, length, weights))


def _choices(measure: MultivariateDispersion, setup: Setup) -> ChoiceTally:
    counter = counting.counter_for(measure.symbols, measure.shortest_series)
    letters = scratch((setup.channels, len(counter.symbols)), np.int32)
    channels, lags = np.divmod(measure.choices(setup.channels), measure.dimension)
    offsets = channels * letters.shape[1] + lags * measure.delay
    counts = counting.tally_for(measure, setup, _dispersion(measure, 0, setup.dtype), counter)
    return ChoiceTally(counts, letters, offsets, letters.ravel(), setup.ledger.halt)


def _refusal(
    measure: MultivariateDispersion, view: Derivation, channels: int, length: int
) -> str | None:
    if measure.symbols > _MOST_WORDS:
        return f"its kernel takes at most {_MOST_WORDS} possible words"
    if measure.choice_count(channels) * length > _MOST_COUNTED:
        return f"its kernel counts at most {_MOST_COUNTED} words in a window"
    return None


def _work(measure: Dispersion, samples: int) -> int:
    return 1 + measure.classes // 16


DISPERSION = Kernel(tally_of(_dispersion), Reads.STATISTICS, _work)
FLUCTUATION_DISPERSION = Kernel(tally_of(_fluctuation), Reads.STATISTICS, _work)
MULTIVARIATE_DISPERSION = Kernel(
    _choices, Reads.STATISTICS, lambda measure, samples: 4**measure.dimension // 4, _refusal
)
