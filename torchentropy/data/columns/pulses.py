"""Tell a tachometer's pulses from vibration."""

from operator import sub

import numpy as np

#: Values in which to look for a pulse: enough for one turn at 400 rpm and 51.2 kHz.
PULSE_HEAD = 1 << 13
# As shares of the swing: how far a value may lie from its level, and a logic level from zero.
_LEVEL_WIDTH, _NEAR_ZERO = 0.15, 0.15
# The mean distance from a level, as such a share. The crest of a short impact is rounder.
_FLATNESS = 0.027
# In volts or counts. A coarse sensor flickers by less.
_LEAST_SWING = 0.9
_FEWEST_PULSES = 3
# In volts: a logic level moves by less in a quarter or more of its steps.
_LEVEL_NOISE = 0.1


def are_pulses(head: np.ndarray) -> bool:
    """Tell whether a column's first values are a tachometer's, whatever it is called."""
    if not (starts_at_rest(head) and starts_at_an_extreme(head)):
        return False
    known = head[np.isfinite(head)].astype(np.float64)
    return len(known) > 0 and _are_logic_pulses(known)


def starts_at_rest(head: np.ndarray) -> bool:
    """Tell whether a column's first 16 values may be a logic level, in volts or in counts."""
    start = head[:16].tolist()
    steps = sorted(map(abs, map(sub, start, start[1:])))
    return bool(steps) and not (steps[len(steps) // 4] > _LEVEL_NOISE and steps[-1] % 1)


def starts_at_an_extreme(head: np.ndarray) -> bool:
    """Tell whether a column starts at one end of a wide range, as a vibration seldom does."""
    values = head[:PULSE_HEAD]
    low, high = float(values.min()), float(values.max())
    start = sorted(values[:9].tolist())
    level, margin = start[len(start) // 2], _LEVEL_WIDTH * (high - low)
    return not (high - low < _LEAST_SWING or low + margin < level < high - margin)


def _are_logic_pulses(values: np.ndarray) -> bool:
    """Tell whether finite values switch at a steady pace between zero and one other level.

    Impacts have no flat top, a square wave lies about zero, and a clipped wave either passes
    between two rails that have no noise, or keeps no pace.
    """
    is_high = _is_high(values)
    # Nearly every vibration ends here, before the medians, which are slow.
    if not is_high.any() or not keeps_pace(values):
        return False
    low, high = _typical(values[~is_high]), _typical(values[is_high])
    swing = high - low
    if swing < _LEAST_SWING or min(abs(low), abs(high)) > _NEAR_ZERO * swing:
        return False
    distances = np.abs(values - np.where(is_high, high, low)) / swing
    is_between = distances > _LEVEL_WIDTH
    edges = np.count_nonzero(is_high[1:] != is_high[:-1])
    # One sample of an edge may fall between the levels. A pulse lasts two or more, and far longer
    # than its edges.
    shorter = min(np.count_nonzero(is_high & ~is_between), np.count_nonzero(~is_high & ~is_between))
    between = np.count_nonzero(is_between)
    if between > edges or shorter < 0.75 * edges or shorter <= 2 * between:
        return False
    sides = [distances[side & ~is_between] for side in (is_high, ~is_high)]
    is_clipped = max(map(_typical, sides)) == 0 and distances.any()
    return max(side.mean() for side in sides) < _FLATNESS and not is_clipped


def has_two_levels(values: np.ndarray) -> bool:
    """Tell whether nearly all of these finite values lie near their least or their greatest."""
    low, high = values.min(), values.max()
    distances = np.minimum(values - low, high - values)
    return bool((distances <= _LEVEL_WIDTH * (high - low)).mean() > 0.9)


def keeps_pace(values: np.ndarray) -> bool:
    """Tell whether finite values rise through their middle at intervals that change but slowly."""
    is_high = _is_high(values)
    periods = np.diff(np.flatnonzero(is_high[1:] & ~is_high[:-1]))
    if len(periods) + 1 < _FEWEST_PULSES:
        return False
    # A wheel may lack a tooth, and a period is rounded to whole samples.
    is_steady = np.abs(np.diff(periods)) <= 1 + 0.1 * periods[1:]
    return bool(is_steady.mean() >= 0.85)


def _typical(values: np.ndarray) -> float:
    """Return the median of the first values, which is enough for a level, and quick."""
    return float(np.median(values[:512]))


def _is_high(values: np.ndarray) -> np.ndarray:
    return values > (values.min() + values.max()) / 2
