"""What a machine's log says of its recordings, in units that can be compared."""

from base64 import b64decode
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from torchentropy.data.columns.units import Motion, motion_of, unit_of
from torchentropy.data.sources.conditions import iso_group, signal_unit
from torchentropy.monitoring.bearing.stated import stated_rpm
from torchentropy.monitoring.history.entries import Entry, Profiles
from torchentropy.monitoring.history.logbook import Logbook
from torchentropy.monitoring.rotor.gauges import GAUGE, NOMINAL_RATE, blank_gauges
from torchentropy.monitoring.rotor.severity import check_iso_group

_RATE_TOLERANCE = 0.01


@dataclass(frozen=True, eq=False)
class Measured:
    """Some recordings of one machine, in the unit of its first.

    Attributes:
        gauges: (recordings, channels) of `GAUGE`, NaN where one was not measured.
        derivatives: 0 for a displacement, 1 for a velocity and 2 for an acceleration, likewise.
        millimetres: The millimetres in the unit's length, likewise. NaN if it is unknown.
        gains: What has brought each from its own unit to the first's, likewise.
        rpm: Each one's stated speed, or NaN.
        groups: Each one's ISO group, if that is stated.
        unreadable: What a manifest states and cannot be used.
    """

    profiles: Profiles
    gauges: np.ndarray
    derivatives: np.ndarray
    millimetres: np.ndarray
    gains: np.ndarray
    rpm: np.ndarray
    groups: list[str | None]
    unreadable: list[str]

    @classmethod
    def of(cls, book: Logbook, entries: Sequence[Entry]) -> "Measured":
        """Gather these entries of a logbook."""
        channels = len(book.channels) or 1
        shape, blank = (len(entries), channels), blank_gauges(channels).tobytes()
        packed = b"".join(b64decode(entry.gauges) or blank for entry in entries)
        gauges = np.frombuffer(packed, GAUGE).reshape(shape).copy()
        # Those that were measured before the rate was known are on another scale.
        rate = book.sampling_rate or NOMINAL_RATE
        gauges[~np.isclose(gauges["rate"], rate, _RATE_TOLERANCE)] = blank_gauges(1)

        motions = np.array([_motions(book, entry) for entry in entries], float).reshape(*shape, 2)
        derivatives, millimetres = motions[..., 0].astype(int), motions[..., 1]
        gains = np.nan_to_num(millimetres / _first_millimetres(book), nan=1.0)
        profiles = Profiles.of(entries, channels)
        profiles = replace(profiles, levels=profiles.levels + 20 * np.log10(gains)[..., None])
        gauges["peak"] *= gains
        for name in ("velocity", "amplitudes"):
            gauges[name] *= gains[..., None]
        millimetres = millimetres / gains if book.sampling_rate else np.full(shape, np.nan)

        unreadable: dict[str, None] = {}
        groups = [_group(book, entry, unreadable) for entry in entries]
        rpm = np.array([_rpm(book, entry) for entry in entries], float)
        return cls(profiles, gauges, derivatives, millimetres, gains, rpm, groups, [*unreadable])

    @property
    def velocity(self) -> np.ndarray:
        """The RMS velocity, (recordings, channels), in the unit's length a second."""
        return np.take_along_axis(self.gauges["velocity"], self.derivatives[..., None], 2)[..., 0]

    @property
    def peak(self) -> np.ndarray:
        """The peak of the high-passed signal, (recordings, channels)."""
        return self.gauges["peak"]

    def lines(self, rows: np.ndarray | int, channel: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the frequencies and the RMS velocities of some recordings' strongest lines."""
        gauges = self.gauges[rows, channel]
        hertz, powers = (
            gauges["lines"].astype(float),
            1 - self.derivatives[rows, channel][..., None],
        )
        return hertz, gauges["amplitudes"] * (2 * np.pi * hertz) ** powers


def _motions(book: Logbook, entry: Entry) -> tuple[Motion, ...]:
    """Say what each channel measures. The file's unit goes before a manifest's and the option."""
    stated = signal_unit(entry.groups) or book.options.get("signal_unit", "")
    return _motions_of(tuple(book.channels) or ("",), tuple(book.units), stated)


@lru_cache(maxsize=256)
def _motions_of(names: tuple[str, ...], units: tuple[str, ...], stated: str) -> tuple[Motion, ...]:
    pairs = zip(names, units or [""] * len(names), strict=True)
    return tuple(motion_of(name, unit_of(name, unit) or stated) for name, unit in pairs)


def _first_millimetres(book: Logbook) -> np.ndarray:
    """Return the scale of each channel in the first recording that has a unit."""
    scales = np.full(1, np.nan)
    for entry in book.entries:
        if signal_unit(entry.groups) or entry is book.entries[0]:
            scales = np.array([motion.millimetres for motion in _motions(book, entry)])
            if not np.isnan(scales).all():
                break
    return scales


def _group(book: Logbook, entry: Entry, unreadable: dict[str, None]) -> str | None:
    if not entry.groups:
        return book.options.get("iso_group")
    unit, group = signal_unit(entry.groups), iso_group(entry.groups)
    if unit and not unit_of("", unit):
        unreadable[f"signal unit {unit!r}"] = None
    try:
        return check_iso_group(group) if group else book.options.get("iso_group")
    except ValueError:
        unreadable[f"iso group {group!r}"] = None
        return book.options.get("iso_group")


def _rpm(book: Logbook, entry: Entry) -> float | None:
    """Return a recording's speed. A manifest's goes before the option, which all share."""
    rpm = None
    if entry.groups:
        with suppress(ValueError):  # An unreadable speed is as good as none here.
            rpm = stated_rpm(entry.to_source())
    return rpm or book.options.get("rpm")
