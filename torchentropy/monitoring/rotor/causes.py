"""Name the line that rose most, and hint at its cause as an analyst would."""

import math
from typing import NamedTuple

import numpy as np

#: Two lines are one if they lie within this share of each other, or within so many Hz.
SAME_LINE, SAME_HERTZ = 0.04, 1.0
#: A line has risen if it is so many times the baseline's, and has this share of the strongest rise.
RISEN, LEAST_SHARE = 2.0, 0.1
#: So many risen harmonics are a run.
RUN = 4
#: Twice the mains, and how far from that in Hz a line may lie.
TWICE_MAINS, MAINS_TOLERANCE = (100.0, 120.0), 0.25
#: Each cause, and what points to it.
HINTS = {
    "unbalance": "which suggests unbalance",
    "misalignment": "which suggests misalignment",
    "looseness": "in a run of harmonics, which suggests looseness",
    "stator": "at twice the mains, which suggests the stator",
}


class RisenLine(NamedTuple):
    """The line of a velocity spectrum that has gained most.

    Attributes:
        order: Its frequency over the shaft's, if the speed is known.
        cause: A key of `HINTS`, if the lines point to one.
    """

    hertz: float
    order: float | None
    cause: str | None

    def words(self, adjective: str) -> str:
        """Return a clause on the line, which is the one that is `adjective`."""
        text = f"the line that {adjective} is at {self.hertz:,.1f} Hz"
        if self.order:
            text += f" ({self.order:.1f}×)"
        return f"{text}, {HINTS[self.cause]}" if self.cause else text


def risen_line(
    lines: tuple[np.ndarray, np.ndarray], healthy: tuple[np.ndarray, np.ndarray] | None, rpm: float
) -> RisenLine | None:
    """Find the line that has gained most velocity, or None if none has risen.

    Args:
        lines: The frequencies and velocities of a recording's strongest lines, NaN for none.
        healthy: Those of the baseline, (recordings, lines). With None, every line has risen.
        rpm: The shaft's speed, or NaN.
    """
    hertz, velocities = lines
    before = np.zeros(len(hertz))
    if healthy:
        known, levels = healthy
        reach = np.fmax(SAME_LINE * hertz, SAME_HERTZ)[:, None, None]
        matched = np.where(np.abs(known - hertz[:, None, None]) <= reach, levels, 0)
        # A line that a recording had no room for was no stronger than the weakest that it kept.
        floor = np.fmax.reduce(levels.min(axis=1), initial=0)
        before = np.fmax(matched.max(axis=(1, 2), initial=0), floor)
    gains = np.where(velocities > RISEN * before, velocities - before, 0)
    if not gains.any():
        return None
    top, risen = float(hertz[gains.argmax()]), hertz[gains >= LEAST_SHARE * gains.max()]
    order = None if math.isnan(rpm) else top * 60 / rpm
    return RisenLine(top, order, _cause(top, order, risen))


def _cause(top: float, order: float | None, risen: np.ndarray) -> str | None:
    harmonic = round(order) if order else 0
    if order and abs(order - harmonic) > SAME_LINE * harmonic:
        harmonic = 0
    # The line itself gives the speed far better than a nameplate does.
    shafts = [top / harmonic] if harmonic else []
    if order is None:
        shafts = [top, top / 2, top / 3]
    if any(_harmonics(risen, shaft) >= RUN for shaft in shafts):
        return "looseness"
    is_mains = any(abs(top - twice) <= MAINS_TOLERANCE for twice in TWICE_MAINS)
    # A two-pole motor's 2× lies just under twice the mains, and is taken only if it is nearer.
    is_exact = order is not None and harmonic in (1, 2) and abs(order / harmonic - 1) < 0.003
    if is_mains and not is_exact:
        return "stator"
    return {1: "unbalance", 2: "misalignment"}.get(harmonic)


def _harmonics(hertz: np.ndarray, shaft: float) -> int:
    """Count the different multiples of a shaft's frequency among some lines."""
    orders = hertz / shaft
    nearest = orders.round()
    return len(set(nearest[(np.abs(orders - nearest) < SAME_LINE) & (nearest >= 1)]))
