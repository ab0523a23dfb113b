"""One compiled look at each window's samples: level, landmarks, and signs of a faulty sensor."""

import math

import numpy as np
from numpy.typing import NDArray

from torchentropy.compiled.jit import inline, kernel, routine
from torchentropy.compiled.lanes import (
    WIDTH,
    Vector,
    bit_count,
    convert,
    lane,
    lane_sum,
    larger,
    load,
    mask_bits,
    multiply_add,
    prefetch,
    select,
    smaller,
    spread,
)
from torchentropy.data.quality.flags import COARSE, FLAG_CODES
from torchentropy.data.quality.landmark_type import LANDMARK
from torchentropy.data.quality.landmarks_kernel import note_landmark

_GAP, _DEAD, _FILLED, _CLIPPED, _FLICKER = (
    FLAG_CODES[flag] for flag in ("gap", "dead", "filled", "clipped", "flicker")
)
# A value has piled up if this share of the samples have it, and far fewer have the next values.
# That holds at any resolution: however coarse a valid signal is, its counts change gradually.
CLIPPED_SHARE, CLIPPED_RATIO, SLOW_CLIPPED_RATIO = 0.02, 4, 12
FILLED_SHARE, FILLED_RATIO = 0.05, 8
FEWEST_PILED = 8
# The share of a window that holds still, in a signal that otherwise changes at most samples.
HELD_SHARE = 0.1
#: What loggers write for a missing sample, with either sign.
MISSING_CODES = (999.0, 999.25, 9999.0, 99999.0, 999999.0, 9999999.0, 32767.0, 32768.0)
_USUAL_CODE = -9999.0
_LEAST_VARIANCE = 1e-25
_SCREEN_STEP = 7 * WIDTH
_ALL_LANES = 2**WIDTH - 1
_LANDMARK_WORDS = LANDMARK.itemsize // 4


@kernel
def examine_windows(
    row: NDArray,
    starts: NDArray,
    length: int,
    channel: int,
    has_peaks: bool,
    has_troughs: bool,
    marks: NDArray,
    codes: NDArray,
) -> None:
    """For each window of one channel, fill `codes`, and its part of `marks`, in 32-bit words."""
    half, levels = length // 2, marks.view(np.float32)[:, 2 * _LANDMARK_WORDS + channel]
    for window in range(len(starts)):
        x = row[starts[window] : starts[window] + length]
        low, high, is_dead, is_tied, variance, low_from, high_from = _survey(
            x[:half], x[half:], 1.0
        )
        gain = 1.0
        if not _LEAST_VARIANCE < variance < math.inf:  # Squares of the samples are out of range.
            size = max(np.float64(high) / 2 - np.float64(low) / 2, 1e3 * np.finfo(x.dtype).tiny)
            gain = math.ldexp(1.0, -math.frexp(size)[1])
            variance = _survey(x[:half], x[half:], gain)[4]
        if not math.isfinite(variance):
            code, variance = _GAP, math.nan
        elif is_dead:
            code = _DEAD
        elif _is_missing_code(x, low, high) or _is_missing_code(x, high, low):
            code = _FILLED
        else:
            code = (_end_fault(x, low, high) if is_tied else 0) or _filling(x, low)
        if has_peaks and not code:
            note_landmark(x, high_from, high, 1.0, gain, marks[window])
        if has_troughs and not code:
            note_landmark(x, low_from, low, -1.0, gain, marks[window, _LANDMARK_WORDS:])
        codes[window] = code
        levels[window] = 10 * math.log10(variance) - (20 * math.log10(gain) if gain != 1 else 0)


@routine
def _survey(
    first: NDArray, second: NDArray, gain: float
) -> tuple[float, float, bool, bool, float, int, int]:
    """Measure a series in one pass over its two halves.

    Returns:
        Its least and greatest value; whether a half holds one value; whether an extreme may recur;
        its variance after `gain`, which a gap spoils; and the starts of the first halves that hold
        the least and the greatest value.
    """
    # From the first sample, so that an offset costs no digits.
    origin = np.float64(first[0]) * gain
    lows = highs = spread(first[0], first)
    other_lows = other_highs = spread(second[0], second)
    sums = squares = other_sums = other_squares = spread(0, first)
    whole = len(first) - len(first) % WIDTH
    for t in range(0, whole, WIDTH):
        x, y = load(first, t), load(second, t)
        prefetch(first, 2 * (len(first) + t))  # The next window, which is seldom in cache.
        lows, highs = smaller(x, lows), larger(x, highs)
        other_lows, other_highs = smaller(y, other_lows), larger(y, other_highs)
        x, y = multiply_add(x, gain, -origin), multiply_add(y, gain, -origin)
        sums, squares = sums + x, multiply_add(x, x, squares)
        other_sums, other_squares = other_sums + y, multiply_add(y, y, other_squares)
    total = lane_sum(convert(sums + other_sums, np.float64))
    square = lane_sum(convert(squares + other_squares, np.float64))
    for rest in (first[whole:], second[whole:]):
        for t in range(len(rest)):
            value = np.float64(rest[t]) * gain - origin
            total, square = total + value, square + value * value
    low, high = _span(lows, highs, first[whole:])
    other_low, other_high = _span(other_lows, other_highs, second[whole:])
    is_dead = low == high or other_low == other_high
    low_from, high_from = len(first) * (other_low < low), len(first) * (other_high > high)
    low, high = min(low, other_low), max(high, other_high)
    at_low = bit_count(mask_bits(lows == low)) + bit_count(mask_bits(other_lows == low))
    at_high = bit_count(mask_bits(highs == high)) + bit_count(mask_bits(other_highs == high))
    length = len(first) + len(second)
    variance = abs(square / length - (total / length) ** 2)
    return low, high, is_dead, max(at_low, at_high) > 1, variance, low_from, high_from


@inline
def _span(lows: Vector, highs: Vector, rest: NDArray) -> tuple[float, float]:
    low, high = lane(lows, 0), lane(highs, 0)
    for k in range(1, WIDTH):
        low, high = min(low, lane(lows, k)), max(high, lane(highs, k))
    for t in range(len(rest)):
        low, high = min(low, rest[t]), max(high, rest[t])
    return low, high


@routine
def _end_fault(x: NDArray, low: float, high: float) -> int:
    """Return the code for samples that pile up at the ends of their range, or 0."""
    least = max(FEWEST_PILED, CLIPPED_SHARE * len(x))
    if _count(x, low) + _count(x, high) < least:
        return 0
    at_low, above_low = _pile(x, low)
    at_high, below_high = _pile(x, high)
    between = len(x) - at_low - at_high
    if between == 0 or between == above_low:
        return _FLICKER if between == 0 or min(at_low, at_high) >= least else COARSE
    # A slow signal in whole counts rests on its peaks, but then on the values below them too.
    resting = 0
    for t in range(len(x) - 1):
        resting += (x[t] == x[t + 1]) & (low < x[t]) & (x[t] < high)
    ratio = CLIPPED_RATIO if 4 * resting < at_low + at_high else SLOW_CLIPPED_RATIO
    at_low *= at_low >= ratio * above_low
    at_high *= at_high >= ratio * below_high
    if at_low + at_high < least:
        return 0
    # Zeros in a signal with an offset, and a logger's code, lie at an end too.
    is_filler = (at_low and low in (0.0, _USUAL_CODE)) or (at_high and high == 0)
    return _FILLED if is_filler else _CLIPPED


@routine
def _filling(x: NDArray, low: float) -> int:
    """Return the code for zeros, a logger's code or a held value among the samples, or 0."""
    # A few vectors tell whether to count them all.
    zeros = repeats = seen = 0
    for t in range(0, len(x) - WIDTH, _SCREEN_STEP):
        vector = load(x, t)
        zeros += bit_count(mask_bits(vector == 0))
        repeats += bit_count(mask_bits(vector == load(x, t + 1)))
        seen += WIDTH
    is_filled = (
        (3 * zeros >= FILLED_SHARE * seen and _is_filler(x, 0.0))
        or (low <= _USUAL_CODE and _is_filler(x, _USUAL_CODE))
        or (3 * repeats >= HELD_SHARE * seen and _is_held(x))
    )
    return _FILLED if is_filled else 0


@routine
def _is_filler(x: NDArray, value: float) -> bool:
    count = _count(x, value)
    is_many = count >= max(FEWEST_PILED, FILLED_SHARE * len(x))
    return is_many and count >= FILLED_RATIO * _pile(x, value)[1]


@routine
def _is_missing_code(x: NDArray, end: float, other_end: float) -> bool:
    """Tell whether a series' least or greatest value is a logger's code, far from the others."""
    if abs(end) < MISSING_CODES[0]:
        return False
    is_code = abs(end) >= 1e20
    for code in MISSING_CODES:
        is_code |= abs(end) == code
    if not is_code:
        return False
    below, above = _neighbours(x, end)
    nearest = above if end < other_end else below
    return abs(nearest - end) > abs(other_end - nearest)


@routine
def _pile(x: NDArray, value: float) -> tuple[int, int]:
    """Count the samples that have a value, and those with the commoner of the next two values."""
    below, above = _neighbours(x, value)
    return _count(x, value), max(_count(x, below), _count(x, above))


@routine
def _neighbours(x: NDArray, value: float) -> tuple[float, float]:
    belows, aboves = spread(-math.inf, x), spread(math.inf, x)
    for t in range(0, len(x), WIDTH):
        vector = load(x, min(t, len(x) - WIDTH))
        belows = larger(select(vector < value, vector, -math.inf), belows)
        aboves = smaller(select(vector > value, vector, math.inf), aboves)
    above, below = _span(aboves, belows, x[:0])
    return below, above


@routine
def _count(x: NDArray, value: float) -> int:
    whole, count = len(x) - len(x) % WIDTH, 0
    for t in range(0, whole, WIDTH):
        count += bit_count(mask_bits(load(x, t) == value))
    for t in range(whole, len(x)):
        count += x[t] == value
    return count


@routine
def _is_held(x: NDArray) -> bool:
    held = repeats = 0
    for t in range(0, len(x) - WIDTH, WIDTH):
        same = mask_bits(load(x, t) == load(x, t + 1))
        held += WIDTH * (same == _ALL_LANES)
        repeats += bit_count(same)
    return held >= HELD_SHARE * len(x) and repeats - held < min(held, (len(x) - held) / 2)
