"""The zones of ISO 20816-3, which judge a velocity with no baseline."""

from torchentropy.common.option_names import option
from torchentropy.data.spelling import letters

#: For each group and mounting, the RMS velocities in mm/s at which the zones B, C and D begin.
ZONE_LIMITS = {
    "1-rigid": (2.3, 4.5, 7.1),
    "1-flexible": (3.5, 7.1, 11.0),
    "2-rigid": (1.4, 2.8, 4.5),
    "2-flexible": (2.3, 4.5, 7.1),
}
MOST_LENIENT = "1-flexible"


def check_iso_group(group: str) -> str:
    """Return a group as `ZONE_LIMITS` spells it.

    >>> check_iso_group("Group 2, rigid")
    '2-rigid'

    Raises:
        ValueError: It is none of those.
    """
    for name in ZONE_LIMITS:
        if letters(str(group)).removeprefix("group") == letters(name):
            return name
    names = ", ".join(ZONE_LIMITS)
    raise ValueError(f"{option('iso_group')} must be one of {names}, not {group!r}")


def zone_of(velocity: float, group: str) -> str:
    """Return the zone, "A" to "D", of an RMS velocity in mm/s."""
    return "ABCD"[sum(velocity > limit for limit in ZONE_LIMITS[group])]
