"""One sifting pass: find the extrema, fit both envelopes and subtract their mean."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchentropy.backends.cpu.jit import inline, routine
from torchentropy.backends.cpu.lanes import (
    WIDTH,
    bit_count,
    convert,
    lane_numbers,
    load,
    mask_bits,
    multiply_add,
    padded,
    scratch,
    spread,
    store,
)
from torchentropy.methods.spline import REDUCTION_STEPS

# The equations have this many empty ones on either side, as far as the last reduction reaches.
_MARGIN = 2 ** (REDUCTION_STEPS - 1)

# Eight entries for each byte: the positions of its set bits, lowest first.
_SET_BITS = np.array(
    [sorted(range(8), key=lambda bit: not byte >> bit & 1) for byte in range(256)], np.uint8
).ravel()


class Sifter(NamedTuple):
    """Scratch for sifting one series. The first axis is the upper and the lower envelope."""

    times: NDArray
    envelopes: NDArray
    #: (quantity, knot): values, widths, slopes, and the pieces' second and third coefficients.
    knots: NDArray
    #: (copy, term, _MARGIN + equation): lower, upper and right sides over a unit diagonal.
    equations: NDArray


def sifter_for(length: int, dtype: type) -> Sifter:
    """Scratch for series of `length` samples. Only the part that knots fill is ever touched."""
    size = padded(length)
    return Sifter(
        scratch((2, size), np.int32),
        scratch((2, size), dtype),
        scratch((5, size + 16), dtype),
        scratch((2, 3, size + 2 * _MARGIN + 16), dtype),
    )


@routine
def sift(h: NDArray, length: int, sifter: Sifter) -> None:
    """Subtract from h the mean of its envelopes."""
    counts = _find_knots(h, length, sifter.times[0], sifter.times[1])
    for side in range(2):
        times = sifter.times[side]
        _fit(h, times, counts[side], 1.0 - 2 * side, sifter)
        _evaluate(times, counts[side], sifter.knots, sifter.envelopes[side])
    upper, lower = sifter.envelopes[0], sifter.envelopes[1]
    for t in range(0, length, WIDTH):
        store(h, t, multiply_add(load(upper, t) + load(lower, t), -0.5, load(h, t)))


@routine
def _find_knots(h: NDArray, length: int, maxima: NDArray, minima: NDArray) -> tuple[int, int]:
    """List both ends and the interior extrema, and return the index of each list's last knot."""
    store(h, length, np.nan)
    highs = lows = 1
    times = spread(1, maxima)
    for t in range(1, length - 1, WIDTH):
        before, here, after = load(h, t - 1), load(h, t), load(h, t + 1)
        high = mask_bits((here >= before) & (here >= after))
        low = mask_bits((here <= before) & (here <= after))
        store(maxima, highs, times + convert(load(_SET_BITS, WIDTH * high), maxima))
        store(minima, lows, times + convert(load(_SET_BITS, WIDTH * low), minima))
        highs, lows, times = highs + bit_count(high), lows + bit_count(low), times + WIDTH
    # The knots past the last one are a unit apart, which keeps the unused lanes finite.
    ends = lane_numbers(maxima) + (length - 1)
    for extra in (0, WIDTH):
        store(maxima, highs + extra, ends + extra)
        store(minima, lows + extra, ends + extra)
    return highs, lows


@inline
def _line_at_end(y: NDArray, times: NDArray, end: int, inward: int) -> float:
    """The line through the two knots nearest to an end, at that end."""
    near, far = end + inward, end + 2 * inward
    return y[near] + (y[near] - y[far]) * (times[near] - times[end]) / (times[far] - times[near])


@routine
def _fit(h: NDArray, times: NDArray, last: int, sign: float, sifter: Sifter) -> None:
    """Leave in `sifter.knots` the coefficients of the not-a-knot spline's pieces."""
    values, widths, slopes = sifter.knots[0], sifter.knots[1], sifter.knots[2]
    for k in range(last + 1):
        values[k] = h[np.uint32(times[k])]
    store(values, last + 1, 0)
    if last >= 3:
        for end, inward in ((0, 1), (last, -1)):
            line = _line_at_end(values, times, end, inward)
            values[end] = sign * max(sign * values[end], sign * line)
    for k in range(0, last, WIDTH):
        width = convert(load(times, k + 1) - load(times, k), values)
        store(widths, k, width)
        store(slopes, k, (load(values, k + 1) - load(values, k)) / width)

    # Half the second derivative at each knot, which is also its piece's second coefficient.
    copy = _solve(widths, slopes, last, sifter.equations) if last >= 3 else 0
    bends = sifter.equations[copy, 2, _MARGIN - 1 :]
    if last >= 3:
        bends[0], bends[last] = (
            _line_at_end(bends, times, 0, 1),
            _line_at_end(bends, times, last, -1),
        )
    else:
        store(bends, 0, (slopes[1] - slopes[0]) / (widths[0] + widths[1]) if last == 2 else 0.0)

    for k in range(0, last, WIDTH):
        width, bend = load(widths, k), load(bends, k)
        third = (load(bends, k + 1) - bend) * (1 / 3)
        store(slopes, k, load(slopes, k) - width * (bend + third))
        store(sifter.knots[3], k, bend)
        store(sifter.knots[4], k, third / width)
    bends[0] = 0


@inline
def _solve(widths: NDArray, slopes: NDArray, last: int, equations: NDArray) -> int:
    """Solve for the inner knots by cyclic reduction, and return which copy holds the solution."""
    count = last - 1
    lower, upper, right = equations[0, 0], equations[0, 1], equations[0, 2]
    for k in range(0, count, WIDTH):
        before, after = load(widths, k), load(widths, k + 1)
        inverse = 0.5 / (before + after)
        store(lower, _MARGIN + k, before * inverse)
        store(upper, _MARGIN + k, after * inverse)
        store(right, _MARGIN + k, (load(slopes, k + 1) - load(slopes, k)) * 3 * inverse)
    # Not-a-knot ends are folded into the outermost equations, which keeps the system tridiagonal.
    for at, outer, inner, outward, inward in (
        (_MARGIN, widths[0], widths[1], lower, upper),
        (_MARGIN + count - 1, widths[count], widths[count - 1], upper, lower),
    ):
        outward[at], inward[at] = 0, (inner - outer) / (outer + 2 * inner)
        right[at] *= 2 * inner / (outer + 2 * inner)
    for copy in range(2):
        for term in range(3):
            for k in range(0, _MARGIN + WIDTH, WIDTH):
                store(equations[copy, term], _MARGIN + count + k, 0)

    # float32's rounding is reached two steps before float64's.
    farthest = _MARGIN if equations.itemsize == 8 else _MARGIN // 4
    reach, copy = 1, 0
    while reach < count and reach <= farthest:
        _reduce(equations[copy], equations[1 - copy], count, reach)
        reach, copy = 2 * reach, 1 - copy
    return copy


@inline
def _reduce(source: NDArray, target: NDArray, count: int, reach: int) -> None:
    """Eliminate from each equation the unknowns `reach` away."""
    lower, upper, right = source[0], source[1], source[2]
    for k in range(_MARGIN, _MARGIN + count, WIDTH):
        above, below = k - reach, k + reach
        a, c = load(lower, k), load(upper, k)
        scale = 1 / multiply_add(a, load(upper, above), multiply_add(c, load(lower, below), -1))
        coupled = multiply_add(a, load(right, above), c * load(right, below))
        store(target[0], k, a * load(lower, above) * scale)
        store(target[1], k, c * load(upper, below) * scale)
        store(target[2], k, (coupled - load(right, k)) * scale)


@routine
def _evaluate(times: NDArray, last: int, knots: NDArray, envelope: NDArray) -> None:
    """Write the pieces in order. Each overwrites what the one before wrote past its end."""
    values, linear, square, cubic = knots[0], knots[2], knots[3], knots[4]
    for k in range(last):
        t, end = np.int64(times[k]), np.int64(times[k + 1])
        elapsed = lane_numbers(envelope)
        a, b, c, d = values[k], linear[k], square[k], cubic[k]
        while True:
            inner = multiply_add(multiply_add(elapsed, d, c), elapsed, b)
            store(envelope, t, multiply_add(inner, elapsed, a))
            t, elapsed = t + WIDTH, elapsed + WIDTH
            if t >= end:
                break
    store(envelope, times[last], values[last])
