"""The tallies of fuzzy dispersion entropy.

A vector adds to the words at all corners of a box of classes. Eight corners, those of its last
three letters, are the lanes of one cell, so they take one addition. The lanes go to their own words
at the end. That reads every cell, so where most words cannot occur, a histogram takes the corners
one by one instead.
"""

import math
from functools import lru_cache, partial
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, chebyshev
from numpy.typing import NDArray

from torchentropy.backends.cpu import histograms
from torchentropy.backends.cpu.derivations import Derivation
from torchentropy.backends.cpu.encoders import Encoded, lags_of, spell
from torchentropy.backends.cpu.histograms import (
    Histogram,
    PowerSum,
    count_series,
    power_sum_for,
    take_form,
)
from torchentropy.backends.cpu.tallies import Kernel, Reads, Setup
from torchentropy.compiled.jit import inline, keep_small, never_inline, routine
from torchentropy.compiled.lanes import (
    WIDTH,
    Lanes,
    Vector,
    convert,
    lane_numbers,
    larger,
    load,
    load_wide,
    multiply_add,
    smaller,
    spread,
    spread_wide,
    store,
    unzip,
    widest,
)
from torchentropy.compiled.memory import padded, scratch
from torchentropy.methods import FuzzyDispersion
from torchentropy.methods.dispersion import MOST_VOTES

_LETTERS_IN_LANES = 3
# Vectors at a time, so that their classes stay in the first-level cache.
_BLOCK = 1024
# Neighbours in a smooth series share a cell, and each addition would wait for the last. So this
# many places in a block take turns.
_TURNS = 16
_FEW_CELLS, _MOST_CELLS = 2**11, 2**18
# With more classes, float32 blurs a membership.
_MOST_CLASSES = 2**9


class Memberships(NamedTuple):
    """An encoder of the word at one corner of each vector's box, and of its weight."""

    lanes: Lanes
    lags: tuple[int, ...]
    classes: int
    #: The standard score beyond which a sample is wholly in an end class, and `_normal_curve`.
    limit: float
    curve: NDArray
    #: For each sample: the lower of its classes, and its share in the upper one.
    lower: NDArray
    shares: NDArray
    #: Bit j of its one entry says whether letter j is in its upper class.
    corner: NDArray

    def prepare(self, x: NDArray, length: int, stride: int, statistics: NDArray) -> None:
        lanes, shares, curve, last = self.lanes, self.shares, self.curve, self.classes - 1
        mean, deviation = statistics[0], statistics[1]
        # A constant is wholly in the first class.
        gain, middle = (1 / (deviation * self.limit), last / 2) if deviation > 0 else (0.0, 0.0)
        for t in range(0, length, len(lanes)):
            scores = convert((load_wide(x, t, lanes) - mean) * gain, shares)
            scores = smaller(larger(scores, -1), 1)
            squares, slopes = multiply_add(scores, scores + scores, -1), spread(0, scores)
            for coefficient in curve:
                slopes = multiply_add(slopes, squares, coefficient)
            places = smaller(larger(multiply_add(scores, slopes, middle), 0), last)
            lower = smaller(convert(places, np.int32), last - 1)
            store(self.lower, t, lower)
            store(shares, t, places - convert(lower, places))

    def encode(self, x: NDArray, t: int, stride: int, like: Vector) -> Encoded:
        lanes, lags = self.lanes, self.lags
        weights, rise = spread_wide(1, self.shares, lanes), 0
        for j in range(len(lags)):
            is_upper, shares = self.corner[0] >> j & 1, load_wide(self.shares, t + lags[j], lanes)
            weights *= multiply_add(shares, 2 * is_upper - 1, 1 - is_upper)
            rise = rise * self.classes + is_upper
        return spell(self.lower, self.classes, t, lags, stride, like, lanes) + rise, weights


class CornerTally(NamedTuple):
    """Weighted words, a corner at a time; see `tallies` for the methods."""

    histogram: Histogram
    widest_stride: int = 1

    def add(self, series: NDArray, length: int, stride: int, statistics: NDArray) -> None:
        encoder, span = self.histogram.encoder, self.histogram.span
        for channel in range(len(series)):
            for start in range(0, length - span, _BLOCK):
                x, size = series[channel, start:], min(_BLOCK, length - span - start)
                encoder.prepare(x, size + span, stride, statistics[channel])
                for corner in range(1 << len(encoder.lags)):
                    encoder.corner[0] = corner
                    count_series(self.histogram, x, size, stride, 1, 0)

    def finish(self, apart: int) -> float:
        return self.histogram.finish(apart)


class CellTally(NamedTuple):
    """Weighted words, eight corners at a time; see `tallies` for the methods."""

    encoder: Memberships
    power_sum: PowerSum | None
    divisor: float
    #: Where the cell of each vector's lowest corner starts.
    words: NDArray
    #: Three rows, of which the first holds the cells. Each starts after a `margin` of zeros.
    cells: NDArray
    margin: int
    widest_stride: int = 1

    def add(self, series: NDArray, length: int, stride: int, statistics: NDArray) -> None:
        never_inline()
        encoder = self.encoder
        lanes, span = encoder.lanes, encoder.lags[-1]
        like = spread_wide(0, self.words, lanes)
        for channel in range(len(series)):
            for start in range(0, length - span, _BLOCK):
                x, size = series[channel, start:], min(_BLOCK, length - span - start)
                encoder.prepare(x, size + span, stride, statistics[channel])
                for t in range(0, size, len(lanes)):
                    words = spell(encoder.lower, encoder.classes, t, encoder.lags, 1, like, lanes)
                    store(self.words, t, words * WIDTH + self.margin)
                jump = size // _TURNS + 1
                for first in range(jump):
                    while first < size:
                        _add_vector(self, np.uint64(first))
                        first += jump

    def finish(self, apart: int) -> float:
        keep_small()
        lanes, margin, cells = self.encoder.lanes, self.margin, self.cells[0]
        size = len(cells) - margin
        for letter in range(_LETTERS_IN_LANES):
            # The odd lanes have this letter one class higher, so they move on by its place value.
            place = self.encoder.classes**letter if letter < len(self.encoder.lags) else 0
            size, source = size // 2, cells
            cells = self.cells[1 + letter % 2]
            _fold(source, margin, place * (WIDTH >> letter), size, cells, lanes)
        for k in range(margin, self.cells.shape[1], len(lanes)):
            store(self.cells[0], k, spread_wide(0, cells, lanes))
        return take_form(self.power_sum, cells[margin:], size, cells, lanes) / self.divisor


@inline
def _add_vector(tally: CellTally, t: int) -> None:
    lags, classes, shares = tally.encoder.lags, tally.encoder.classes, tally.encoder.shares
    cells = tally.cells[0]
    in_lanes, corners = min(len(lags), _LETTERS_IN_LANES), lane_numbers(np.int32)
    weights = convert(convert(corners < 1 << in_lanes, corners), shares)
    for letter in range(in_lanes):
        is_upper = convert(corners >> letter & 1, shares)
        share = shares[t + np.uint64(lags[len(lags) - 1 - letter])]
        weights *= multiply_add(is_upper * 2 - 1, share, 1 - is_upper)
    for corner in range(1 << len(lags) - in_lanes):
        word, others = 0, weights
        for j in range(len(lags) - in_lanes):
            share = spread(shares[t + np.uint64(lags[j])], weights)
            word = word * classes + (corner >> j & 1)
            others *= share if corner >> j & 1 else 1 - share
        at = tally.words[t] + word * classes**_LETTERS_IN_LANES * WIDTH
        store(cells, at, load(cells, at) + others)


@routine
def _fold(cells: NDArray, margin: int, lag: int, size: int, out: NDArray, lanes: Lanes) -> None:
    """Halve the lanes of each cell: add to its even ones the odd ones of the cell `lag` before."""
    keep_small()
    for k in range(0, size, len(lanes)):
        at, before = margin + 2 * k, margin + 2 * k - lag
        even, _ = unzip(load_wide(cells, at, lanes), load_wide(cells, at + len(lanes), lanes))
        _, odd = unzip(
            load_wide(cells, before, lanes), load_wide(cells, before + len(lanes), lanes)
        )
        store(out, margin + k, even + odd)


@lru_cache(maxsize=16)
def _normal_curve(classes: int, dtype: type) -> tuple[float, NDArray]:
    """A limit, and p such that classes · (Φ(limit · z) - 1/2) = z · p(2z² - 1) up to it."""
    limit = 1.01 * NormalDist().inv_cdf(1 - 0.5 / classes)

    @np.vectorize
    def slope(square: float) -> float:
        z = math.sqrt((square + 1) / 2)
        return math.erf(limit * z / math.sqrt(2)) / (2 * z)

    terms = Chebyshev.interpolate(slope, 24).trim(1e-7 if dtype is np.float32 else 1e-13).coef
    return limit, (classes * chebyshev.cheb2poly(terms)[::-1]).astype(dtype)


def _encoder(measure: FuzzyDispersion, length: int, weights: type) -> Memberships:
    room = padded(_BLOCK + measure.shortest_series)
    return Memberships(
        widest(),
        lags_of(measure),
        measure.classes,
        *_normal_curve(measure.classes, weights),
        scratch(room, np.int32),
        scratch(room, weights),
        np.zeros(1, np.int64),
    )


def _tally(measure: FuzzyDispersion, setup: Setup) -> CellTally | CornerTally:
    votes = measure.votes * setup.channels * setup.length // setup.derivation.thinning
    if measure.symbols > min(_MOST_CELLS, max(_FEW_CELLS, votes)):
        # So many small weights need float64.
        wide = setup._replace(dtype=np.float64)
        return CornerTally(histograms.tally_for(measure, wide, partial(_encoder, measure)))
    dtype, lanes = setup.sum_dtype, widest()
    margin = padded(WIDTH * measure.classes ** (min(measure.dimension, _LETTERS_IN_LANES) - 1))
    words = -(-measure.symbols // len(lanes)) * len(lanes)
    return CellTally(
        _encoder(measure, setup.length, dtype),
        power_sum_for(measure),
        measure.divisor,
        scratch(padded(_BLOCK), np.int32),
        scratch((3, margin + words * WIDTH), dtype),
        margin,
    )


def _work(measure: FuzzyDispersion, samples: int) -> int:
    return 1 + measure.votes // WIDTH + min(measure.symbols // samples, 4 * measure.votes)


def _refusal(measure: FuzzyDispersion, view: Derivation, channels: int, length: int) -> str | None:
    if measure.classes > _MOST_CLASSES:
        return f"its kernel takes at most {_MOST_CLASSES} classes"
    if min(measure.symbols, measure.votes * channels * length) > MOST_VOTES:
        return f"with so many words, its kernel takes at most {MOST_VOTES // measure.votes} samples"
    return None


FUZZY_DISPERSION = Kernel(_tally, Reads.STATISTICS, _work, _refusal)
