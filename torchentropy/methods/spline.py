"""Upper envelopes of a batch of series: not-a-knot cubic splines through their maxima."""

import torch
from torch import Tensor
from torch.nn.functional import pad

# Off-diagonal terms of a spline's equations shrink at least as fast as 2**-(2**steps) under cyclic
# reduction, so six steps reach float64's rounding for any number of knots.
REDUCTION_STEPS = 6


def upper_envelope(h: Tensor) -> Tensor:
    """The spline through the ends and the interior maxima of each row of (rows, time)."""
    length = h.shape[1]
    inner = h[:, 1:-1]
    is_knot = pad((inner >= h[:, :-2]) & (inner >= h[:, 2:]), (1, 1), value=True)
    knots_so_far = is_knot.cumsum(1)
    last = knots_so_far[:, -1:] - 1

    # Rows with fewer knots are padded past the end with knots that take no part in the solution.
    slots = torch.arange(max(4, int(last.max()) + 1), device=h.device)
    times = torch.searchsorted(knots_so_far, (slots + 1).expand(len(h), -1).contiguous())
    values = h.gather(1, times.clamp(max=length - 1))
    times = times.where(slots <= last, length + slots)
    widths = times.diff().to(h.dtype)
    values = _raise_ends(values, widths, last)
    slopes = values.diff() / widths
    bends = _second_derivatives(widths, slopes, last)

    linear = slopes - widths * (2 * bends[:, :-1] + bends[:, 1:]) / 6
    cubic = bends.diff() / (6 * widths)
    piece = torch.minimum(knots_so_far, last) - 1
    elapsed = (torch.arange(length, device=h.device) - times.gather(1, piece)).to(h.dtype)
    envelope = cubic.gather(1, piece)
    for coefficient in (bends / 2, linear, values):
        envelope.mul_(elapsed).add_(coefficient.gather(1, piece))
    return envelope


def _at(x: Tensor, index: Tensor) -> Tensor:
    return x.gather(1, index.clamp(min=0))


def _raise_ends(values: Tensor, widths: Tensor, last: Tensor) -> Tensor:
    """Wu and Huang's rule: an end lies no lower than the line through the two nearest maxima."""
    first = torch.zeros_like(last)
    for end, inward, outer_piece in ((first, 1, first), (last, -1, last - 1)):
        near, far, own = _at(values, end + inward), _at(values, end + 2 * inward), _at(values, end)
        line = near + (near - far) * _at(widths, outer_piece) / _at(widths, outer_piece + inward)
        values = values.scatter(1, end, torch.maximum(own, line).where(last >= 3, own))
    return values


def _second_derivatives(widths: Tensor, slopes: Tensor, last: Tensor) -> Tensor:
    """Solve for the second derivative at every knot."""
    before, after = widths[:, :-1], widths[:, 1:]
    knot = torch.arange(1, widths.shape[1], device=widths.device)
    is_first, is_last, is_inner = knot == 1, knot == last - 1, knot < last
    change = 6 * slopes.diff() / (before + after)

    # Not-a-knot ends are folded into the outermost equations, which keeps the system tridiagonal.
    lower, upper = before / (2 * (before + after)), after / (2 * (before + after))
    right = change / 2
    upper = ((after - before) / (before + 2 * after)).where(is_first, upper)
    right = (change * after / (before + 2 * after)).where(is_first, right)
    lower = ((before - after) / (after + 2 * before)).where(is_last, lower)
    right = (change * before / (after + 2 * before)).where(is_last, right)
    right = (change / 3).where(last == 2, right)
    inner = _solve(
        lower.where(is_inner & ~is_first, 0.0),
        upper.where(is_inner & ~is_last, 0.0),
        right.where(is_inner, 0.0),
    )

    bends = pad(inner, (1, 1))
    first = torch.zeros_like(last)
    for end, inward, outer_piece in ((first, 1, first), (last, -1, last - 1)):
        near, far = _at(bends, end + inward), _at(bends, end + 2 * inward)
        line = near + (near - far) * _at(widths, outer_piece) / _at(widths, outer_piece + inward)
        bends = bends.scatter(1, end, line.where(last >= 3, near))
    return bends


def _solve(lower: Tensor, upper: Tensor, right: Tensor) -> Tensor:
    """Parallel cyclic reduction of tridiagonal systems with a unit diagonal."""
    size = right.shape[1]
    for reach in (2**step for step in range(REDUCTION_STEPS) if 2**step < size):
        rows = pad(torch.stack([lower, upper, right]), (reach, reach))
        lower_above, upper_above, right_above = rows[..., :size]
        lower_below, upper_below, right_below = rows[..., -size:]
        diagonal = 1 - lower * upper_above - upper * lower_below
        right = (right - lower * right_above - upper * right_below) / diagonal
        lower, upper = -lower * lower_above / diagonal, -upper * upper_below / diagonal
    return right
