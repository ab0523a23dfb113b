"""Sorting values, and finding for each the run of sorted values within a radius of it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchentropy.compiled.jit import inline, is_set, routine
from torchentropy.compiled.lanes import WIDTH, bit_count, load, mask_bits, padded, store

_MOST_DIGIT_BITS = 15


class Ranking(NamedTuple):
    """Scratch and results. Value i matches the ranks `lowest[rank[i]]` to `beyond[rank[i]] - 1`."""

    order: NDArray
    rank: NDArray
    lowest: NDArray
    beyond: NDArray
    ascending: NDArray
    keys: NDArray
    buckets: NDArray


def ranking_for(count: int) -> Ranking:
    """Scratch for up to `count` values."""
    order, rank, lowest, beyond, keys = np.zeros((5, padded(count)), np.uint32)
    buckets = np.zeros((2, 1 << min(count.bit_length(), _MOST_DIGIT_BITS)), np.uint32)
    return Ranking(order, rank, lowest, beyond, np.zeros(padded(count)), keys, buckets)


@routine
def rank_values(
    values: NDArray, count: int, radius: float, ranking: Ranking, halt: NDArray
) -> bool:
    """Fill `ranking` for the first `count` float64 values. False if `halt` cut that short."""
    radius = min(radius, 1e300)  # Infinity ends the sorted values, and must match nothing.
    _sort_roughly(values, count, ranking)
    order, ascending = ranking.order, ranking.ascending
    for k in range(count):
        if is_set(halt):
            return False
        index, place = order[k], k
        while place > 0 and ascending[place - 1] > values[index]:
            ascending[place], order[place] = ascending[place - 1], order[place - 1]
            place -= 1
        ascending[place], order[place] = values[index], index
    store(ascending, count, np.inf)

    lowest = beyond = 0
    for k in range(count):
        ranking.rank[order[k]] = k
        value = ascending[k]
        # The subtractions are the definition's own, so a distance of exactly r is a match.
        while True:
            left = bit_count(mask_bits(value - load(ascending, lowest) > radius))
            right = bit_count(mask_bits(load(ascending, beyond) - value <= radius))
            lowest, beyond = lowest + left, beyond + right
            if (left | right) < WIDTH:
                break
        ranking.lowest[k], ranking.beyond[k] = lowest, beyond
    return True


@inline
def _sort_roughly(values: NDArray, count: int, ranking: Ranking) -> None:
    """A two-digit radix sort on about count² levels, which leaves few values out of order."""
    bits = 1
    while bits < _MOST_DIGIT_BITS and 4 << bits < count:
        bits += 1
    digits = 1 << bits
    low = high = values[0]
    for i in range(count):
        low, high = min(low, values[i]), max(high, values[i])
    levels = (digits * digits - 1) / max(high - low, 1e-290)

    keys, fine, coarse = ranking.keys, ranking.buckets[0], ranking.buckets[1]
    for digit in range(digits):
        fine[digit] = coarse[digit] = 0
    last_digit, shift = np.uint32(digits - 1), np.uint32(bits)
    for i in range(count):
        keys[i] = np.int32((values[i] - low) * levels)
    for i in range(count):
        fine[keys[i] & last_digit] += 1
        coarse[keys[i] >> shift] += 1
    fine_start = coarse_start = 0
    for digit in range(digits):
        fine[digit], fine_start = fine_start, fine_start + fine[digit]
        coarse[digit], coarse_start = coarse_start, coarse_start + coarse[digit]

    halfway = ranking.rank
    for i in range(count):
        bucket = keys[i] & last_digit
        halfway[fine[bucket]] = i
        fine[bucket] += 1
    for k in range(count):
        bucket = keys[halfway[k]] >> shift
        ranking.order[coarse[bucket]] = halfway[k]
        coarse[bucket] += 1
