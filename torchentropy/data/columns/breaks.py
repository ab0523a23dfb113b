"""Where a recording jumps in time, by its time column or by the starts of its segments."""

import math
from collections.abc import Sequence

import numpy as np

# A step is a jump if it is this many times the clock's longest ordinary one.
_STEADY_JUMP, _JITTERY_JUMP = 4, 32
_HOUR, _HALF_DAY = 3600, 43_200
_REGISTERS = (2.0**16, 2.0**24, 2.0**32)
# Rows over which a clock's step is measured, to see whether its rate changes.
_STRETCH = 64


def is_break(elapsed: float, samples: int, hz: float, resolution: float = 0.0) -> bool:
    """Tell whether a segment that starts `elapsed` seconds after one of `samples` leaves a gap."""
    expected = samples / hz
    # A computer's clock stamps a segment a little early or late.
    jitter = min(0.01 * expected, 0.02) + 1e-4 * expected
    return abs(elapsed - expected) > _STEADY_JUMP / hz + jitter + resolution


class JumpFinder:
    """A follower of a time column or counter through a file's blocks, which finds its jumps.

    Its first values show how it ordinarily steps, so that jitter, rounding and bursts are no jumps.
    Nor are midnight, a register that overflows, or a counter that starts again.
    """

    def __init__(self, unit: float | None, is_counter: bool) -> None:
        self._unit, self._is_counter = unit, is_counter
        self._limit = self._mean_step = self._exact_step = math.nan
        self._rows = 0
        # The last time, and the row in which it first stood.
        self._last, self._last_row = math.nan, 0

    def find(self, times: np.ndarray) -> Sequence[int]:
        """Return the first row after each jump in the next block, counted from the file's start."""
        if not len(times):
            return ()
        times, first = np.asarray(times, np.float64), self._rows
        self._rows += len(times)
        steps = np.empty_like(times)
        np.subtract(times[1:], times[:-1], out=steps[1:])
        if first:
            steps[0] = times[0] - self._last
        else:
            steps[0] = steps[-1] if len(steps) > 1 else 0
        low, high = steps.min(), steps.max()
        if math.isnan(self._limit) and 0 < high <= 1.5 * low < math.inf:
            self._limit, self._mean_step = _STEADY_JUMP * high, high
        if not self._is_counter:
            self._check_rate(times, steps, first)
        if low > 0 and high <= self._limit:
            self._last, self._last_row = times[-1], self._rows - 1
            return ()
        return self._jumps(times, first)

    def _learn(self, steps: np.ndarray, rows: np.ndarray) -> None:
        """Take the longest ordinary step, and the mean one, from a clock's first steps."""
        rises = np.sort(steps[steps > 0])
        if count := len(rises):
            is_steady = rises[max(count * 8 // 10 - 1, 0)] <= 2.05 * rises[count // 10]
            longest = rises[max(0, count - 3 - count // (100 if is_steady else 300))]
            self._limit = longest * (_STEADY_JUMP if is_steady else _JITTERY_JUMP)
            is_ordinary = (steps > 0) & (steps <= self._limit)
            self._mean_step = steps[is_ordinary].sum() / rows[is_ordinary].sum()

    def _jumps(self, times: np.ndarray, first: int) -> Sequence[int]:
        is_known = np.isfinite(times)
        is_known[1:] &= times[1:] != times[:-1]
        known = np.flatnonzero(is_known)
        values, rows = np.append(self._last, times[known]), np.append(self._last_row, known + first)
        steps = values[1:] - values[:-1]
        if not steps.all():
            is_new = np.append(True, steps != 0)
            values, rows, steps = values[is_new], rows[is_new], steps[is_new[1:]]
        self._last, self._last_row = values[-1], rows[-1]
        if math.isnan(self._limit):
            self._learn(steps, np.diff(rows))
        at = np.flatnonzero((steps if self._is_counter else np.abs(steps)) > self._limit)
        if not len(at):
            return ()
        # A stamp that is repeated or left blank has to make up for those rows.
        limits = self._limit + 3 * self._mean_step * (rows[at + 1] - rows[at] - 1)
        is_jump = (steps[at] > limits) | (steps[at] < 0)
        return rows[at + 1][is_jump & ~self._wraps(values[at], steps[at], limits)].tolist()

    def _wraps(self, before: np.ndarray, steps: np.ndarray, limits: np.ndarray) -> np.ndarray:
        """Mark the steps that only cross midnight, an hour or a register's end."""

        def crosses(period: float) -> np.ndarray:
            rest = steps % period
            is_long = period > 16 * limits
            return is_long & (rest <= limits) & (before % period + rest >= period * (1 - 1e-12))

        units = [self._unit] if self._unit else [1, 1e-3]
        hours = [_HOUR / unit for unit in units]
        backwards = [crosses(period) for period in (*_REGISTERS, *hours)]
        # A date in the stamp moves it by whole days, in either direction.
        midnight = [crosses(_HALF_DAY / unit) for unit in units]
        return (np.any(backwards, axis=0) & (steps < 0)) | np.any(midnight, axis=0)

    def _check_rate(self, times: np.ndarray, steps: np.ndarray, first: int) -> None:
        """Refuse a stretch whose steps are all alike, but unlike those of the first such."""
        marks = times[::_STRETCH]
        spans = (marks[1:] - marks[:-1]) / _STRETCH
        if len(spans) > 8 and 0 < spans.max() < 1.01 * spans.min():
            self._exact_step = spans[0] if math.isnan(self._exact_step) else self._exact_step
            if abs(spans[0] / self._exact_step - 1) < 0.02:
                return
        stretches = steps[: len(steps) // _STRETCH * _STRETCH].reshape(-1, _STRETCH)
        low = stretches.min(axis=1)
        exact = np.flatnonzero((low > 0) & (stretches.max(axis=1) < 1.05 * low))
        if not len(exact):
            return
        means = stretches.mean(axis=1)[exact]
        if math.isnan(self._exact_step):
            self._exact_step = means[0]
        if len(odd := np.flatnonzero(np.abs(means / self._exact_step - 1) > 0.02)):
            raise ValueError(
                f"changes its rate by sample {first + exact[odd[0]] * _STRETCH}, where its time "
                f"steps by {means[odd[0]]:g} and not {self._exact_step:g}: save each rate apart"
            )
