"""The tally of measures with few symbols that all weigh the same.

Adding 1 to a count in memory takes a cycle or two for each symbol. Here a symbol becomes one bit of
a word, and whole vectors of words are added with logic operations, a bit position for each symbol.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchentropy.backends.cpu.histograms import PowerSum, power_sum_for, take_form
from torchentropy.backends.cpu.tallies import Setup
from torchentropy.compiled.jit import inline, keep_small, method, routine
from torchentropy.compiled.lanes import (
    Lanes,
    Vector,
    lane_sum,
    load_wide,
    select,
    spread_wide,
    store,
    widest,
)
from torchentropy.compiled.memory import padded, scratch
from torchentropy.methods import HistogramMeasure

MOST_SYMBOLS = 128
#: Stands for a vector that is left out.
NO_SYMBOL = -1

#: Vectors at a time: few enough to stay in the first-level cache, and for a byte to count them.
BLOCK = 128
# Below this many symbols for each word of 32 counts, they are counted one by one.
_FEWEST_FOR_BITS = 128
_BYTE_ONES, _EVEN_BYTES = 0x01010101, 0x00FF00FF


@method()
def encode_all(self: Any, x: NDArray, count: int, statistics: NDArray, symbols: NDArray) -> None:
    """What a source of symbols does: give those of the first `count` vectors of x."""


class Encoding(NamedTuple):
    """An encoder as a source of symbols."""

    lanes: Lanes
    encoder: Any
    span: int

    def encode_all(self, x: NDArray, count: int, statistics: NDArray, symbols: NDArray) -> None:
        encoder, stride = self.encoder, np.int64(1)
        encoder.prepare(x, count + self.span, stride, statistics)
        like = spread_wide(0, symbols, self.lanes)
        for t in range(0, count, len(self.lanes)):
            store(symbols, t, encoder.encode(x, t, stride, like)[0])


class Counter(NamedTuple):
    """The counts of symbols below `possible`, and scratch."""

    lanes: Lanes
    possible: int
    #: A block of symbols to be counted.
    symbols: NDArray
    #: Whole words of counts, and one more for the vectors that have no symbol.
    counts: NDArray
    bytewise: NDArray


class Counts(NamedTuple):
    """A tally; see `tallies` for the methods."""

    source: Any
    counter: Counter
    #: How far an embedded vector, or diversity's pair of them, reaches past its first sample.
    span: int
    power_sum: PowerSum | None
    divisor: float
    #: Its dtype is the one that the logarithms are taken in.
    precision: NDArray
    widest_stride: int = 1

    def add(self, series: NDArray, length: int, stride: int, statistics: NDArray) -> None:
        counter = self.counter
        for channel in range(len(series)):
            for start in range(0, length - self.span, BLOCK * len(counter.lanes)):
                x, size = series[channel, start:], length - self.span - start
                size = min(size, BLOCK * len(counter.lanes))
                self.source.encode_all(x, size, statistics[channel], counter.symbols)
                count_symbols(counter, size)

    def finish(self, apart: int) -> float:
        counts, lanes = self.counter.counts, self.counter.lanes
        counts[-1] = 0
        entropy = take_form(self.power_sum, counts, len(counts) - 1, self.precision, lanes)
        return entropy / self.divisor


@routine
def count_symbols(counter: Counter, size: int) -> None:
    """Count the first `size` symbols, at most `BLOCK` vectors of them. The rest are overwritten."""
    keep_small()
    lanes, possible, symbols, counts, bytewise = counter
    width = len(lanes)
    if possible > MOST_SYMBOLS or size <= _FEWEST_FOR_BITS * (possible + 31 >> 5):
        for t in range(size):
            counts[min(symbols[t], np.uint32(len(counts) - 1))] += 1
        return
    for k in range(8):
        store(symbols, size + k * width, spread_wide(NO_SYMBOL, symbols, lanes))
    for first in range(0, possible, 32):
        ones = twos = fours = spread_wide(0, symbols, lanes)
        for t in range(0, size, 8 * width):
            fours_a, twos, ones = _add_four(symbols, t, first, twos, ones, lanes)
            fours_b, twos, ones = _add_four(symbols, t + 4 * width, first, twos, ones, lanes)
            eights, fours = _add_bits(fours, fours_a, fours_b)
            _add_to_bytes(bytewise, eights, lanes)
        for bit in range(8):
            sums = load_wide(bytewise, bit * width, lanes) * 8 + (ones >> bit & _BYTE_ONES)
            sums += (twos >> bit & _BYTE_ONES) * 2 + (fours >> bit & _BYTE_ONES) * 4
            store(bytewise, bit * width, spread_wide(0, bytewise, lanes))
            even, odd = lane_sum(sums & _EVEN_BYTES), lane_sum(sums >> 8 & _EVEN_BYTES)
            at = np.uint32(first + bit)
            counts[at] += even & 0xFFFF
            counts[at + np.uint32(8)] += odd & 0xFFFF
            counts[at + np.uint32(16)] += even >> 16
            counts[at + np.uint32(24)] += odd >> 16


@inline
def _add_to_bytes(bytewise: NDArray, bits: Vector, lanes: Lanes) -> None:
    """Byte b of vector k counts the words that have bit 8b + k."""
    for bit in range(8):
        at = bit * len(lanes)
        store(bytewise, at, load_wide(bytewise, at, lanes) + (bits >> bit & _BYTE_ONES))


@inline
def _add_four(
    symbols: NDArray, t: int, first: int, twos: Vector, ones: Vector, lanes: Lanes
) -> tuple[Vector, Vector, Vector]:
    width = len(lanes)
    a, b = _bit(symbols, t, first, lanes), _bit(symbols, t + width, first, lanes)
    twos_a, ones = _add_bits(ones, a, b)
    a, b = _bit(symbols, t + 2 * width, first, lanes), _bit(symbols, t + 3 * width, first, lanes)
    twos_b, ones = _add_bits(ones, a, b)
    fours, twos = _add_bits(twos, twos_a, twos_b)
    return fours, twos, ones


@inline
def _bit(symbols: NDArray, t: int, first: int, lanes: Lanes) -> Vector:
    place = load_wide(symbols, t, lanes) - first
    return select(place < 32, 1 << place, 0)


@inline
def _add_bits(a: Vector, b: Vector, c: Vector) -> tuple[Vector, Vector]:
    """The carry and the sum at each bit position."""
    return a & b | c & (a ^ b), a ^ b ^ c


def counter_for(possible: int, spare: int) -> Counter:
    """A fresh counter, whose block of symbols has room for `spare` more."""
    lanes = widest()
    return Counter(
        lanes,
        possible,
        scratch(padded((BLOCK + 8) * len(lanes) + spare), np.uint32),
        scratch(-(-possible // 32) * 32 + 1, np.int32),
        scratch(8 * len(lanes), np.uint32),
    )


def tally_for(measure: HistogramMeasure, setup: Setup, source: Any, counter: Counter) -> Counts:
    """A fresh tally of a source's symbols, for series of any length."""
    precision: NDArray = np.zeros(1, setup.dtype)
    span = measure.shortest_series - 1
    return Counts(source, counter, span, power_sum_for(measure), measure.divisor, precision)
