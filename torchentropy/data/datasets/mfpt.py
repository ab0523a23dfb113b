"""The bearing data of the Society for Machinery Failure Prevention Technology."""

from collections.abc import Mapping

from torchentropy.data.sources.conditions import check_rpm, parse_number


def shaft_rpm(settings: Mapping[str, str]) -> float | None:
    """Return the shaft's speed if these are the settings of an MFPT file, or else None.

    There, `sr` is the sampling rate and `rate` is the shaft's, in Hz.
    """
    if {"sr", "rate"} <= settings.keys():
        return check_rpm(60 * parse_number("rate", settings["rate"]))
    return None
