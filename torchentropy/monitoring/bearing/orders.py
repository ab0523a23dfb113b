"""How often each fault strikes in one turn of the shaft."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

FAULTS = ("outer", "inner", "ball")
MOST_BALLS = 150
# Catalogues round their diameters, and the rollers of a full bearing touch.
_CROWDING = 1.03


@dataclass(frozen=True)
class FaultOrders:
    """Impacts in a turn, for a fault on each race and on a ball, which strikes twice a spin."""

    outer: float
    inner: float
    ball: float

    @property
    def cage(self) -> float:
        """The turns of the cage in a turn of the shaft."""
        return self.outer / (self.outer + self.inner)

    @property
    def highest(self) -> float:
        """The highest of the three orders."""
        return max(self.inner, self.ball)

    @property
    def has_spin_for_ball(self) -> bool:
        """Whether `ball` is half of what the races' orders imply, as many catalogues give it."""
        ratio = 1 - 2 * self.cage
        return 0.45 < self.ball * ratio / (1 - ratio**2) < 0.51


def fault_orders(
    geometry: Sequence[float] | None = None, orders: Sequence[float] | None = None
) -> FaultOrders | None:
    """Return a bearing's orders, from its geometry or as given, or None if neither is.

    Raises:
        ValueError: Both are given, or no bearing can be like that.

    >>> round(fault_orders((9, 7.94, 39.04)).outer, 3)
    3.585
    """
    if geometry is not None and orders is not None:
        raise ValueError("give the bearing's geometry or its orders, not both")
    if geometry is not None:
        form = "BALLS,BALL_DIAMETER,PITCH_DIAMETER[,ANGLE]"
        return _from_geometry(*_numbers(geometry, (3, 4), f"the geometry must be {form}"))
    if orders is not None:
        return _checked(*_numbers(orders, (3,), "the orders must be OUTER,INNER,BALL"))
    return None


def _numbers(given: Sequence[float], counts: tuple[int, ...], rule: str) -> list[float]:
    try:
        numbers = [] if isinstance(given, str) else [float(number) for number in given]
    except (TypeError, ValueError):
        numbers = []
    if len(numbers) not in counts or not all(map(math.isfinite, numbers)):
        raise ValueError(f"{rule}, as numbers, not {given!r}")
    return numbers


def _from_geometry(balls: float, ball: float, pitch: float, angle: float = 0) -> FaultOrders:
    if not (balls.is_integer() and 3 <= balls <= MOST_BALLS):
        raise ValueError(f"a bearing has a whole number of balls, 3 to {MOST_BALLS}, not {balls:g}")
    if not 0 < ball < pitch:
        raise ValueError(
            f"the ball diameter ({ball:g}) must be above 0 and under the pitch diameter ({pitch:g})"
        )
    if ball > _CROWDING * pitch * math.sin(math.pi / balls):
        raise ValueError(
            f"{balls:g} balls of diameter {ball:g} do not fit on a pitch diameter of {pitch:g}; "
            "count the balls of one row, and give both diameters in one unit"
        )
    if balls * ball < 0.1 * math.pi * pitch:
        raise ValueError(
            f"{balls:g} balls of diameter {ball:g} would leave a pitch diameter of {pitch:g} "
            "nearly empty; give both diameters in one unit"
        )
    if not 0 <= angle <= 90:
        raise ValueError(f"the contact angle must be from 0 to 90 degrees, not {angle:g}")
    ratio = ball / pitch * math.cos(math.radians(angle))
    return FaultOrders(
        balls * (1 - ratio) / 2, balls * (1 + ratio) / 2, pitch / ball * (1 - ratio**2)
    )


def _checked(outer: float, inner: float, ball: float) -> FaultOrders:
    # The races' orders add up to the number of balls.
    if min(outer, inner, ball) < 0.5 or max(outer + inner, ball) > MOST_BALLS:
        raise ValueError(
            f"no bearing has the orders {outer:g}, {inner:g} and {ball:g}; give them as multiples "
            "of the shaft's speed, such as 3.585,5.415,4.714, and not in Hz"
        )
    if outer > inner:
        raise ValueError(
            f"the outer race's order ({outer:g}) cannot exceed the inner's ({inner:g}); "
            "give OUTER,INNER,BALL"
        )
    return FaultOrders(outer, inner, ball)
