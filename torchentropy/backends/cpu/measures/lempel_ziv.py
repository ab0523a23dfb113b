"""The tally of Lempel-Ziv complexity.

Each place has a word of the 32 bits from there on. The earlier word that agrees with a phrase's for
longest is the one whose exclusive or with it is least, which is found a vector at a time.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchentropy.backends.cpu.series import extent
from torchentropy.backends.cpu.tallies import Kernel, Reads, Setup
from torchentropy.compiled.jit import inline, is_set, keep_small, routine
from torchentropy.compiled.lanes import (
    Lanes,
    bit_count,
    bit_length,
    convert,
    lane,
    lane_max,
    lane_numbers,
    larger,
    load_wide,
    mask_bits,
    select,
    smaller,
    spread_wide,
    store,
    widest,
)
from torchentropy.compiled.memory import padded, scratch
from torchentropy.methods import LempelZiv

_BITS, _ONES = 32, 2**32 - 1


class PhraseTally(NamedTuple):
    """The complexity of the last series; see `tallies` for the methods."""

    lanes: Lanes
    #: The bits from each place on, the first highest. Those past the end are of no account.
    words: NDArray
    complexity: NDArray
    halt: NDArray
    widest_stride: int = 1

    def add(self, series: NDArray, length: int, stride: int, statistics: NDArray) -> None:
        x, words, lanes = series[0], self.words, self.lanes
        low, high = extent(x, length, lanes)
        median = _median(x, length, low, high, lanes)
        for t in range(0, length, len(lanes)):
            store(words, t, convert(load_wide(x, t, lanes) > median, words))
        for doubling in range(5):
            held = 1 << doubling
            for t in range(0, length, len(lanes)):
                later = load_wide(words, t + held, lanes) & (1 << held) - 1
                store(words, t, load_wide(words, t, lanes) << held | later)
        phrases = start = 1
        while start < length and not is_set(self.halt):
            phrases, start = phrases + 1, start + _longest_match(words, start, length, lanes) + 1
        self.complexity[0] = phrases * math.log2(length) / length if low < high else 0

    def finish(self, apart: int) -> float:
        return self.complexity[0]


@routine
def _median(x: NDArray, length: int, low: float, high: float, lanes: Lanes) -> float:
    """The lower middle value, by halving the range from `low` to `high` that it lies in."""
    keep_small()
    wanted, whole = (length + 1) // 2, length - length % len(lanes)
    while low < high:
        pivot = lane(spread_wide(low + (high - low) / 2, x, lanes), 0)
        pivot = pivot if pivot < high else low
        lows, highs = spread_wide(low, x, lanes), spread_wide(high, x, lanes)
        count = 0
        for t in range(0, whole, len(lanes)):
            values = load_wide(x, t, lanes)
            is_below = values <= pivot
            count += bit_count(mask_bits(is_below))
            lows = select(is_below, larger(values, lows), lows)
            highs = select(is_below, highs, smaller(values, highs))
        below, above = lane_max(lows), -lane_max(0 - highs)
        for t in range(whole, length):
            if x[t] <= pivot:
                count, below = count + 1, max(below, x[t])
            else:
                above = min(above, x[t])
        if count == wanted:
            return below
        low, high = (low, below) if count > wanted else (above, high)
    return low


@inline
def _longest_match(words: NDArray, start: int, length: int, lanes: Lanes) -> int:
    """How many bits from `start` on repeat those from an earlier place, or more past the end."""
    opposite = spread_wide(words[start] ^ _ONES, words, lanes)
    whole = start - start % len(lanes)
    agreed = load_wide(words, whole, lanes) ^ opposite
    agreed = select(lane_numbers(agreed) < start - whole, agreed, 0)
    for t in range(0, whole, len(lanes)):
        agreed = larger(load_wide(words, t, lanes) ^ opposite, agreed)
    longest = _BITS - bit_length(np.int64(lane_max(agreed)) ^ _ONES)
    return longest if longest < _BITS else _long_match(words, start, length, lanes)


@routine
def _long_match(words: NDArray, start: int, length: int, lanes: Lanes) -> int:
    """The same, for a match that is known to fill a word."""
    keep_small()
    longest = _BITS
    for t in range(0, start, len(lanes)):
        if start + longest >= length:
            break
        # A longer match agrees in the first word, and in the one that ends on its new bit.
        last = longest + 1 - _BITS
        starts_alike = load_wide(words, t, lanes) == words[start]
        ends_alike = load_wide(words, t + last, lanes) == words[start + last]
        found = np.int64(mask_bits(starts_alike & ends_alike))
        while found:
            source, size = t + bit_count(~found & (found - 1)), _BITS
            found &= found - 1
            while source < start and start + size < length:
                differing = np.int64(words[source + size] ^ words[start + size])
                size += _BITS - bit_length(differing)
                if differing:
                    break
            longest = max(longest, size)
    return longest


def _tally(measure: LempelZiv, setup: Setup) -> PhraseTally:
    words = scratch(padded(setup.length + _BITS), np.uint32)
    return PhraseTally(widest(), words, np.zeros(1), setup.ledger.halt)


LEMPEL_ZIV = Kernel(_tally, Reads.ORDER, lambda measure, samples: 4 + samples // 1024)
