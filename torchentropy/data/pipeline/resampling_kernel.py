"""A compiled polyphase filter."""

from numpy.typing import NDArray

from torchentropy.compiled.jit import inline, kernel
from torchentropy.compiled.lanes import WIDTH, lane_sum, load, multiply_add, spread

_STEP = 4 * WIDTH


@kernel
def filter_row(
    row: NDArray, first: int, phases: NDArray, down: int, half: int, reach: int, out: NDArray
) -> None:
    """Fill `out` from the samples that start at `row[first]`, which has room on both sides.

    `phases` is (up, taps): the taps of a filter of 2 × `half` + 1, for rising samples.
    """
    up, taps = phases.shape
    last, phase = divmod(half, up)
    centre = offset = 0
    whole, part = divmod(down, up)
    for number in range(len(out)):
        weights, start = phases[phase], first + last - taps + 1
        a = b = c = d = spread(0, row)
        for t in range(0, taps - _STEP + 1, _STEP):
            a = multiply_add(load(row, start + t), load(weights, t), a)
            b = multiply_add(load(row, start + t + WIDTH), load(weights, t + WIDTH), b)
            c = multiply_add(load(row, start + t + 2 * WIDTH), load(weights, t + 2 * WIDTH), c)
            d = multiply_add(load(row, start + t + 3 * WIDTH), load(weights, t + 3 * WIDTH), d)
        for t in range(taps - taps % _STEP, taps - WIDTH + 1, WIDTH):
            a = multiply_add(load(row, start + t), load(weights, t), a)
        total = lane_sum((a + b) + (c + d))
        for t in range(taps - taps % WIDTH, taps):
            total += row[start + t] * weights[t]
        # A dead sensor must stay exactly flat: entropies would read rounding noise as a signal.
        at, stop = first + centre - reach, first + centre + reach
        while at < stop and row[at] == row[at + 1]:
            at += 1
        out[number] = row[at] if at == stop else total
        last, phase = _advance(last + whole, phase + part, up)
        centre, offset = _advance(centre + whole, offset + part, up)


@inline
def _advance(sample: int, phase: int, up: int) -> tuple[int, int]:
    """Carry a phase into its sample, with no division."""
    return (sample + 1, phase - up) if phase >= up else (sample, phase)
