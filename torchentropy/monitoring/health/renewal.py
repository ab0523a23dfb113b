"""Check the recordings after a renewal against the fault that the repair was to cure."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.common.wording import decibels
from torchentropy.monitoring import stops
from torchentropy.monitoring.health.advice import Finding, finding
from torchentropy.monitoring.health.baseline import ALARM_FLOOR
from torchentropy.monitoring.health.indicators import INDICATORS, Comparison, Yardstick
from torchentropy.monitoring.health.measured import Measured
from torchentropy.monitoring.health.states import RAISED
from torchentropy.monitoring.history.order import Highs, Place
from torchentropy.monitoring.notes import MachineNote
from torchentropy.monitoring.results import Machine, Reading

#: A fault's own bands are so many that rose most.
FAULT_BANDS = 4
#: The fault remains if they stand out by this share of what they did.
REMAINING = 1 / 3


class Fault(NamedTuple):
    """An alarm that stood at a renewal.

    Attributes:
        yardstick: What it was measured against.
        place, reading: Its last high recording.
        first_alarm, raised_by, since: Those of its machine.
        channel: The last high recording's worst channel.
        bands: Its rise in dB, (channels, bands).
    """

    yardstick: Yardstick
    place: Place
    reading: Reading
    first_alarm: Reading | None
    raised_by: Reading | None
    since: Reading | None
    channel: int
    bands: np.ndarray

    @property
    def contrast(self) -> float:
        """By how many dB its own bands stood out from the rest."""
        rises = np.sort(self.bands[self.channel])
        return float(rises[-FAULT_BANDS:].mean() - rises[:-FAULT_BANDS].mean())

    @property
    def is_even(self) -> bool:
        """Whether all rose alike, so that no band and no indicator stood out."""
        highest = max(getattr(self.reading, name) or 0.0 for name in INDICATORS)
        return max(self.contrast, highest - (self.reading.trend or 0.0)) <= ALARM_FLOOR

    def shows_in(self, comparison: Comparison) -> np.ndarray:
        """Tell which recordings look like the fault, by any indicator that it raised.

        Another bearing may be louder throughout, so a rise alone is not enough.
        """
        trend, trends = self.reading.trend or 0.0, comparison.rises.trend
        is_alike = np.zeros(len(trends), bool)
        if trend > (self.reading.watch_line or 0.0):
            is_alike = self._shows_in_bands(comparison)
        for name, indicator in INDICATORS.items():
            then, now = getattr(self.reading, name) or 0.0, comparison.indicators[name].rise
            if then > indicator.watch_line and then - trend > ALARM_FLOOR:
                stands_out = now - trends >= max(ALARM_FLOOR, REMAINING * (then - trend))
                is_alike |= (now > indicator.watch_line) & (stands_out | (now >= then))
        return is_alike

    def _shows_in_bands(self, comparison: Comparison) -> np.ndarray:
        then, now = self.bands[self.channel], comparison.rises.bands[:, self.channel]
        own = np.argsort(then)[-FAULT_BANDS:]
        level, levels = then[own].mean(), now[:, own].mean(axis=1)
        if self.contrast > ALARM_FLOOR:
            contrasts = levels - np.delete(now, own, axis=1).mean(axis=1)
            is_alike = (contrasts >= REMAINING * self.contrast) | (levels >= level)
        else:  # An even rise has only its level to go by.
            is_alike = levels >= level / 2
        return is_alike & (now.clip(0).mean(axis=1) > comparison.watch_lines)


class RenewalCheck:
    """Follows a fault through the recordings of the next period, until its baseline is complete.

    Attributes:
        barred: The state of each recording, by its position, that may not enter the baseline.
    """

    def __init__(
        self, fault: Fault | None, places: Sequence[Place], measured: Measured, is_accepted: bool
    ) -> None:
        self._fault, self._is_accepted = fault, is_accepted
        self.barred: dict[int, str] = {}
        # By position, whether each recording that tells either way shows a cure.
        self._cures: dict[int, bool] = {}
        self._trends: list[float] = []
        self._rises: dict[str, list[float]] = {}
        self._marked: Reading | None = None
        if fault and places:
            self._compare(fault, places, measured)

    def _compare(self, fault: Fault, places: Sequence[Place], measured: Measured) -> None:
        comparison = fault.yardstick.compare(measured)
        is_alike, self._trends = fault.shows_in(comparison), comparison.rises.trend.tolist()
        self._rises = {name: found.rise.tolist() for name, found in comparison.indicators.items()}
        depths = fault.yardstick.baseline.depths(measured.profiles.levels)
        is_silent = stops.have_silent_channel(depths)
        highs, is_cured = Highs(), False
        highs.add(fault.place)
        for at, place in enumerate(places):
            if is_alike[at]:
                highs.add(place)
                is_cured = False
                self._cures[at], self.barred[at] = False, "alarm"
            elif place.entry.unfitness or not place.entry.windows:
                continue
            elif not is_cured and is_silent[at]:
                self.barred[at] = "stopped"
            elif is_cured or place.entry.is_outside or highs.precede(place):
                is_cured = is_cured or not place.entry.is_outside
                if is_cured:
                    self._cures[at] = True
            else:
                self.barred[at] = "error"
        if self._is_accepted:
            self.barred = {}

    def end_with(self, members: Sequence[int], is_given: Sequence[bool]) -> None:
        """Leave to the new baseline, now complete, the recordings that follow it and a cure."""
        if any(is_given):
            end = min((at for at, is_cure in self._cures.items() if is_cure), default=len(is_given))
        else:
            end = max(members, default=len(is_given))
        self.barred = {at: state for at, state in self.barred.items() if at <= end}
        self._cures = {at: is_cure for at, is_cure in self._cures.items() if at <= end}

    def mark(self, readings: Sequence[Reading]) -> None:
        """Give the barred recordings their state, and their trend over the old baseline."""
        if not self._fault:
            return
        reasons = {
            "alarm": "it looks like the fault before the renewal",
            "stopped": "it is far quieter than the old baseline, so it does not show a cure",
            "error": "it may be from before the renewal, so it does not show a cure",
        }
        findings = {
            "alarm": finding(Finding.NOT_CURED),
            "stopped": finding(Finding.STOPPED),
            "error": finding(Finding.UNCONFIRMED_REPAIR),
        }
        baseline = self._fault.yardstick.baseline
        for at, state in self.barred.items():
            reading = readings[at]
            reading.state, reading.reason = state, reasons[state]
            reading.finding = findings[state]
            reading.problem = findings[state] if state == "stopped" else None
            reading.trend = reading.entropy_trend = reading.entropy_line = None
            for name, rises in self._rises.items():
                is_shown = state == "alarm" and not math.isnan(rises[at])
                setattr(reading, name, rises[at] if is_shown else None)
            if state == "alarm":
                reading.trend, self._marked = self._trends[at], reading
                reading.watch_line, reading.alarm_line = baseline.watch_line, baseline.alarm_line
                reading.channel, reading.since = (
                    self._fault.reading.channel,
                    self._fault.reading.since,
                )

    def report(self, machine: Machine) -> Fault | None:
        """Enter the outcome in the machine's standing, and return the fault if its alarm stays."""
        fault = self._fault
        if not fault:
            return None
        last = max(self._cures, default=None)
        is_cured = last is not None and self._cures[last]
        subject, before, rises = "it", fault.reading.trend or 0.0, self._trends
        if before <= fault.yardstick.baseline.alarm_line:  # Another indicator raised the alarm.
            for name in INDICATORS:
                if (rise := getattr(fault.reading, name) or 0.0) > before:
                    subject, before, rises = f"its {name}", rise, self._rises.get(name, [])
        after = None if last is None else rises[last]
        levels = f"Over the old baseline {subject} was {decibels(before)} before the renewal"
        levels += "." if after is None else f", and {decibels(after)} after."
        # A machine that was always rough shows no rise, and its zone keeps the alarm.
        is_rough = machine.latest is not None and machine.latest.zone == fault.reading.zone == "D"
        facts = {"before": before, "after": after}
        facts |= {"is_cured": is_cured and not is_rough, "is_accepted": self._is_accepted}
        machine.notes.append(Note(MachineNote.RENEWAL_CHECKED, levels, **facts))
        if is_cured or self._is_accepted:
            if machine.state not in RAISED:
                machine.details += f" {levels}"
            return None
        machine.state, machine.spectra = "alarm", None
        machine.latest, machine.first_alarm = self._marked or fault.reading, fault.first_alarm
        machine.raised_by, machine.since = fault.raised_by, fault.since
        machine.finding = finding(Finding.UNCONFIRMED_REPAIR if last is None else Finding.NOT_CURED)
        machine.details = (
            f"{levels} Its finding before: {fault.reading.finding}. To take it as healthy, give "
            f"{option('accept', machine.name)}."
        )
        return fault
