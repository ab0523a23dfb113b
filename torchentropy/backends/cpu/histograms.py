"""The tally of any histogram measure: encode a vector at a time, count, and take the entropy."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchentropy.backends.cpu.elementary import half_to_the, log
from torchentropy.backends.cpu.tallies import Setup
from torchentropy.compiled.jit import inline, routine
from torchentropy.compiled.lanes import (
    Lanes,
    Vector,
    convert,
    lane_max,
    lane_sum,
    larger,
    load_wide,
    multiply_add,
    select,
    spread_wide,
    store,
    widest,
)
from torchentropy.compiled.memory import scratch
from torchentropy.methods import HistogramMeasure
from torchentropy.methods.forms import RENYI_CODE, REVERSE_CODE, Form

# Symbols are counted a few vectors after they are encoded, through a ring. The scalar additions
# then never wait for the vector arithmetic, and the processor overlaps the two.
_RING, _LAG = 128, 64
# Interleaved series each have a row of counts. A single one spreads over a few rows, so that a
# run of equal symbols is not one chain of dependent additions.
_SPREAD_ROWS, _MOST_ROWS = 4, 64
_FEW_SYMBOLS = 1024
# Numbering one vector's symbol takes as long as reading this many bytes of counts from cache.
_BYTES_FOR_A_VECTOR, _MOST_CACHED = 32, 2**16
# Vectors at a time, so that what the encoder prepares stays in the first-level cache.
_BLOCK = 1024

_ROWS_USED, _DISTINCT = range(2)


class PowerSum(NamedTuple):
    """A `Reduction` that adds up a power of the shares. Shannon's entropy has None in its place."""

    form: int
    power: float
    even_share: float


class Numbering(NamedTuple):
    """A hash table that numbers symbols as they first occur, when most of them never will."""

    symbols: NDArray
    numbers: NDArray
    slots_used: NDArray


class Histogram(NamedTuple):
    """A tally of symbols; see `tallies` for the methods."""

    lanes: Lanes
    encoder: Any
    #: How many strides an embedded vector spans.
    span: int
    power_sum: PowerSum | None
    divisor: float
    widest_stride: int
    #: The rows end to end, each of `row_size` counts.
    counts: NDArray
    row_size: int
    #: [rows, k]: where the row of the k-th symbol starts, when the symbols take turns over rows.
    row_starts: NDArray
    ring: NDArray
    weights: NDArray | None
    numbering: Numbering | None
    #: Its dtype is the one that the logarithms are taken in.
    precision: NDArray
    state: NDArray

    def add(self, series: NDArray, length: int, stride: int, statistics: NDArray) -> None:
        count = length - self.span * stride
        rows = stride
        if stride == 1 and count >= 8 * self.row_size:
            rows = min(_SPREAD_ROWS, self.widest_stride)
        self.state[_ROWS_USED] = max(self.state[_ROWS_USED], rows)
        block = max(_BLOCK, 4 * self.span * stride)
        for channel in range(len(series)):
            for start in range(0, count, block):
                x, size = series[channel, start:], min(block, count - start)
                self.encoder.prepare(x, size + self.span * stride, stride, statistics[channel])
                count_series(self, x, size, stride, rows, start % rows)

    def finish(self, apart: int) -> float:
        size = _release(self.numbering, self.state, self.row_size)
        counts, lanes = self.counts, self.lanes
        for row in range(1, self.state[_ROWS_USED] if apart == 1 else 0):
            other = counts[row * self.row_size :]
            for k in range(0, size, len(lanes)):
                store(counts, k, load_wide(counts, k, lanes) + load_wide(other, k, lanes))
                store(other, k, spread_wide(0, other, lanes))
        entropy = 0.0
        for row in range(apart):
            entropy += take_form(
                self.power_sum, counts[row * self.row_size :], size, self.precision, lanes
            )
        self.state[_ROWS_USED] = 0
        return entropy / apart / self.divisor


@inline
def count_series(
    tally: Histogram, x: NDArray, count: int, stride: int, rows: int, turn: int
) -> None:
    """Count the first vectors of a prepared series, over `rows` rows from row `turn` on."""
    lanes = tally.lanes
    like = spread_wide(0, tally.ring, lanes)
    row_starts, turn_step = tally.row_starts[rows], len(lanes) % rows
    t = 0
    while t < count:
        symbols, weights = tally.encoder.encode(x, t, stride, like)
        store(tally.ring, t % _RING, symbols + convert(load_wide(row_starts, turn, lanes), symbols))
        _keep_weights(tally.weights, t % _RING, weights)
        turn += turn_step
        turn -= rows if turn >= rows else 0
        if t >= _LAG:
            late = np.uint64((t - _LAG) % _RING)
            for k in range(len(lanes)):
                _count_one(tally, late + np.uint64(k))
        t += len(lanes)
    for last in range(max(0, t - _LAG), count):
        _count_one(tally, np.uint64(last % _RING))


@inline
def _keep_weights(ring: NDArray | None, at: int, weights: Vector) -> None:
    if ring is not None:
        store(ring, at, convert(weights, ring))


@inline
def _count_one(tally: Histogram, at: int) -> None:
    index = _number(tally.numbering, tally.state, tally.ring[at])
    _increase(tally.counts, np.uint32(index), tally.weights, at)


@inline
def _increase(counts: NDArray, index: int, weights: NDArray | None, at: int) -> None:
    if weights is None:
        counts[index] += 1
    else:
        counts[index] += weights[at]


@inline
def _number(table: Numbering | None, state: NDArray, symbol: int) -> int:
    if table is None:
        return symbol
    last_slot = len(table.symbols) - 1
    slot = np.int64(np.uint64(symbol) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) & last_slot
    while table.symbols[slot] != symbol:
        if table.symbols[slot] < 0:
            table.symbols[slot], table.numbers[slot] = symbol, state[_DISTINCT]
            table.slots_used[state[_DISTINCT]] = slot
            state[_DISTINCT] += 1
        else:
            slot = (slot + 1) & last_slot
    return table.numbers[slot]


@inline
def _release(table: Numbering | None, state: NDArray, row_size: int) -> int:
    """Empty the table, and return how many counts of a row are in use."""
    if table is None:
        return row_size
    distinct, state[_DISTINCT] = state[_DISTINCT], 0
    for number in range(distinct):
        table.symbols[table.slots_used[number]] = -1
    return distinct


@routine
def take_entropy(counts: NDArray, size: int, precision: NDArray, lanes: Lanes) -> float:
    """Shannon's entropy of counts, which are left empty, in the dtype of `precision`."""
    sums = spread_wide(0, counts, lanes)
    for k in range(0, size, len(lanes)):
        sums += load_wide(counts, k, lanes)
    whole = lane_sum(sums)
    if whole == 0:
        return 0.0
    terms = spread_wide(0, precision, lanes)
    for k in range(0, size, len(lanes)):
        shares = convert(load_wide(counts, k, lanes), precision) / whole
        terms = multiply_add(shares, log(shares), terms)
        store(counts, k, spread_wide(0, counts, lanes))
    return abs(lane_sum(terms))


@inline
def take_form(
    power_sum: PowerSum | None, counts: NDArray, size: int, precision: NDArray, lanes: Lanes
) -> float:
    """The measure's entropy of counts, which are left empty. Only that one's code is compiled."""
    if power_sum is None:
        return take_entropy(counts, size, precision, lanes)
    return _take_power_sum(power_sum, counts, size, lanes)


@routine
def _take_power_sum(power_sum: PowerSum, counts: NDArray, size: int, lanes: Lanes) -> float:
    form, power, even_share = power_sum
    sums = tops = terms = spread_wide(0, np.float64, lanes)
    for k in range(0, size, len(lanes)):
        amounts = convert(load_wide(counts, k, lanes), np.float64)
        sums, tops = sums + amounts, larger(amounts, tops)
    whole, top = lane_sum(sums), lane_max(tops)
    for k in range(0, size if top > 0 else 0, len(lanes)):
        ratios = convert(load_wide(counts, k, lanes), np.float64) / top
        if power == 2:
            terms = multiply_add(ratios, ratios, terms)
        else:
            terms += select(ratios > 0, half_to_the(log(ratios) * (-power / math.log(2))), 0)
        store(counts, k, spread_wide(0, counts, lanes))
    logarithm = math.log(lane_sum(terms)) + power * math.log(top / whole) if top > 0 else 0.0
    if form == REVERSE_CODE:
        return abs(math.exp(logarithm) - even_share)
    return abs((logarithm if form == RENYI_CODE else math.expm1(logarithm)) / (1 - power))


def power_sum_for(measure: HistogramMeasure) -> PowerSum | None:
    """What `take_form` needs to know of the measure."""
    form, power, symbols = measure.reduction
    return None if form is Form.SHANNON else PowerSum(int(form), power, 1 / symbols)


def tally_for(
    measure: HistogramMeasure, setup: Setup, encoder_for: Callable[[int, type], Any]
) -> Histogram:
    """A fresh tally, with an encoder for the series' length and the weights' dtype."""
    vectors, weight_dtype = setup.channels * setup.length * measure.votes, setup.sum_dtype
    encoder = encoder_for(setup.length, weight_dtype)
    has_weights, lanes = measure.has_weights, widest()
    numbering, size = None, measure.symbols
    itemsize = np.dtype(weight_dtype).itemsize
    affordable = vectors // setup.derivation.thinning * _BYTES_FOR_A_VECTOR // itemsize
    if measure.symbols > max(_FEW_SYMBOLS, vectors, min(affordable, _MOST_CACHED * measure.votes)):
        slots = 2 << vectors.bit_length()
        numbering, size = Numbering(np.full(slots, -1), *np.zeros((2, slots), np.uint32)), vectors
    size = -(-size // len(lanes)) * len(lanes)
    rows = _MOST_ROWS if measure.symbols <= _FEW_SYMBOLS else 1
    return Histogram(
        lanes,
        encoder,
        measure.shortest_series - 1,
        power_sum_for(measure),
        measure.divisor,
        rows,
        scratch(rows * size, weight_dtype if has_weights else np.int32),
        size,
        _row_starts(rows, size, lanes),
        scratch(_RING, np.int32 if numbering is None else np.int64),
        scratch(_RING, weight_dtype) if has_weights else None,
        numbering,
        np.zeros(1, weight_dtype),
        np.zeros(2, np.int64),
    )


@lru_cache(maxsize=64)
def _row_starts(most_rows: int, size: int, lanes: Lanes) -> NDArray:
    rows = np.arange(most_rows + 1).clip(min=1)[:, None]
    return (np.arange(most_rows + len(lanes)) % rows * size).astype(np.int32)
