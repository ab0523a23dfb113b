"""What each recording shows by every indicator: how high that is, and the words for it."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.common.wording import listing
from torchentropy.features.bands import EDGES
from torchentropy.monitoring.bearing.orders import FAULTS
from torchentropy.monitoring.health.advice import Finding, finding
from torchentropy.monitoring.health.indicators import INDICATORS, Yardstick
from torchentropy.monitoring.health.states import Grade, grades_of
from torchentropy.monitoring.history.entries import Entry
from torchentropy.monitoring.notes import MachineNote
from torchentropy.monitoring.results import Machine
from torchentropy.monitoring.rotor.causes import HINTS, risen_line
from torchentropy.monitoring.rotor.severity import MOST_LENIENT, ZONE_LIMITS, zone_of

#: The bands rose alike if they scatter by less than this share of their mean rise.
EVEN_RISE = 1 / 3
#: A recording of so many seconds is enough for a watch, however few its windows.
LONG_SECONDS = 2.0
#: What a damaged bearing passes for while it is not analysed. Its harmonics mimic looseness.
_LIKE_A_BEARING = (Finding.RISE, Finding.IMPACTS, Finding.LOOSENESS, Finding.VELOCITY_RISE)


class Findings:
    """The recordings of one period, against its baseline and against the limits that need none.

    Args:
        machine: Has a reading for each recording.
        entries: Their entries.
        yardstick: The period's baseline and measurements.

    Attributes:
        grades: Each recording's worst `Grade`. The baseline's own have only that of the limits.
        is_decisive: Whether each is enough for a watch on its own.
    """

    def __init__(self, machine: Machine, entries: Sequence[Entry], yardstick: Yardstick) -> None:
        self._machine, self._readings, self._yardstick = machine, machine.readings, yardstick
        self._measured = measured = yardstick.measured
        self.comparison = comparison = yardstick.compare(measured)
        baseline = yardstick.baseline
        self._is_member = np.array([item.state == "baseline" for item in self._readings], bool)

        trend = grades_of(comparison.rises.trend, comparison.watch_lines, baseline.alarm_line)
        self._rise_grades = {"trend": trend}
        for name, item in INDICATORS.items():
            rises = comparison.indicators[name].rise
            self._rise_grades[name] = grades_of(rises, item.watch_line, item.alarm_line)
        for grades in self._rise_grades.values():
            grades[self._is_member] = Grade.LOW

        velocities = measured.velocity * measured.millimetres
        self._roughest = np.nan_to_num(velocities, nan=-1).argmax(axis=1)
        self._mm_s = velocities[np.arange(len(entries)), self._roughest]
        self._groups = [group or MOST_LENIENT for group in measured.groups]
        limits = np.array([ZONE_LIMITS[group] for group in self._groups]).reshape(-1, 3)
        self._zone_grades = grades_of(self._mm_s, limits[:, 1], limits[:, 2])
        self._is_named = _named_twice(entries)
        self._has_geometry = [bool(entry.bearing_stamp) for entry in entries]

        bearing = np.where(self._is_named, Grade.WATCH, Grade.LOW)
        self.grades = np.max([*self._rise_grades.values(), self._zone_grades, bearing], 0).tolist()
        seconds = np.fmax.reduce(measured.gauges["seconds"], axis=1)
        is_beyond_limits = self._is_named | (self._zone_grades > Grade.LOW)
        self.is_decisive = ((seconds >= LONG_SECONDS) | is_beyond_limits).tolist()
        self._enter_values(entries)

    def _enter_values(self, entries: Sequence[Entry]) -> None:
        baseline, comparison = self._yardstick.baseline, self.comparison
        columns = {name: found.rise for name, found in comparison.indicators.items()}
        columns["trend"], columns["velocity_mm_s"] = comparison.rises.trend, self._mm_s
        columns["watch_line"] = comparison.watch_lines
        columns["entropy_trend"] = baseline.entropy_trend(self._measured.profiles.entropies)
        for name, values in columns.items():
            for reading, value in zip(self._readings, values.tolist(), strict=True):
                setattr(reading, name, None if math.isnan(value) else value)
        for reading, entry, group in zip(self._readings, entries, self._groups, strict=True):
            reading.alarm_line = baseline.alarm_line
            reading.entropy_line, reading.bearing = baseline.entropy_line, entry.bearing
            if reading.velocity_mm_s is not None:
                reading.zone = zone_of(reading.velocity_mm_s, group)

    def explain(self, at: int) -> str | None:
        """Enter a raised recording's finding, where it has risen most, and its reason.

        Returns:
            The indicator whose rise the finding rests on, if any.
        """
        reading, names = self._readings[at], self._machine.channels
        risen = [name for name in INDICATORS if self._rise_grades[name][at]]
        channels = {name: int(self.comparison.indicators[name].channel[at]) for name in INDICATORS}
        clauses = []
        # One that is still raised by those before it has only its trend to show.
        has_trend = self._rise_grades["trend"][at] or not self.grades[at]
        if has_trend:
            clauses.append(self._trend_words(at))
        for name in risen:
            reading.channel = reading.channel or names[channels[name]]
            rise = getattr(reading, name)
            clauses.append(f"the {name} of channel {names[channels[name]]} is up {rise:.1f} dB")
        if self._zone_grades[at]:
            reading.channel = reading.channel or names[self._roughest[at]]
            clauses.append(
                f"channel {names[self._roughest[at]]} has {reading.velocity_mm_s:.1f} mm/s, "
                f"which is zone {reading.zone} of ISO 20816-3"
            )
        if self._is_named[at]:
            clauses.append(f"the bearing analysis names {reading.bearing} twice in a row")
        is_alike = has_trend and self._rose_alike(at)
        if self._machine.rate:
            clauses += self._hints(at, risen, channels, is_alike)
        entropy, usual = reading.entropy_trend, reading.entropy_line
        is_even = is_alike and entropy is not None and usual is not None and entropy <= usual
        if is_even:
            clauses.append("all bands rose alike and its entropy is unchanged, so check the gain")
        elif has_trend and (entropy or 0) > (usual or math.inf):
            clauses.append("its entropy has changed too")
        reading.reason = "; ".join(clauses)
        reading.finding, indicator = self._finding(at, is_even)
        return indicator

    def _rose_alike(self, at: int) -> bool:
        """Tell whether a recording's bands have risen as a sensor's gain would raise them."""
        rises = self.comparison.rises
        bands = rises.bands[at, rises.channel[at]]
        return bool(bands.std() < EVEN_RISE * bands.mean())

    def _finding(self, at: int, is_even: bool) -> tuple[Note, str | None]:
        """Choose the most telling finding of a recording, and the indicator that it rests on."""
        reading = self._readings[at]
        grades = {name: found[at] for name, found in self._rise_grades.items()}
        highest = max(grades, key=grades.__getitem__)
        leading = highest if grades[highest] else None
        rotor = reading.hint if reading.hint in HINTS else None
        if reading.bearing in FAULTS:
            return finding(Finding.DAMAGE, part=reading.bearing), leading
        if is_even:
            return finding(Finding.EVEN_RISE), "trend"
        # A velocity that is only worth a watch does not explain another indicator's alarm.
        if rotor and grades["velocity"] >= np.clip(grades[highest], Grade.WATCH, Grade.ALARM):
            return finding(rotor), "velocity"
        if self._zone_grades[at] > grades[highest]:
            rough = finding(rotor) if rotor else finding(Finding.ROUGH, zone=reading.zone)
            return rough, "velocity" if grades["velocity"] else None
        if reading.bearing == "suspect":
            return finding(Finding.POSSIBLE_DAMAGE), leading
        if reading.impacts_hz:
            return finding(Finding.IMPACTS), "peak"
        if reading.line_hz and grades["velocity"] == grades[highest]:
            return finding(Finding.VELOCITY_RISE), "velocity"
        return finding(Finding.RISE), leading

    def what_would_tell(self, at: int) -> Iterator[str]:
        """Yield a sentence on what is not stated, and might name a raised recording's fault."""
        reading = self._readings[at]
        speed = [] if self._machine.rate else [option("rate")]
        if math.isnan(self._measured.rpm[at]):
            speed.append(option("rpm"))
        kind = reading.finding.kind if reading.finding else None
        if speed and kind in (Finding.VELOCITY_RISE, Finding.ROUGH):
            yield f"Its speed would tell unbalance from misalignment: give {listing(speed)}."
        lacking = speed if self._has_geometry[at] else [*speed, option("geometry")]
        if lacking and not reading.bearing and kind in _LIKE_A_BEARING:
            yield (
                "If it is a bearing, its speed and geometry would name the part: give "
                f"{listing(lacking)}."
            )

    def _trend_words(self, at: int) -> str:
        reading, rate = self._readings[at], self._machine.rate
        channel = self.comparison.rises.channel[at]
        rises = self.comparison.rises.bands[at, channel]
        band = int(rises.argmax())
        low, high = EDGES[band : band + 2]
        reading.channel, reading.rise = self._machine.channels[channel], float(rises[band])
        if rate:
            reading.band = low * rate, high * rate
            where = f"{low * rate:,.0f}–{high * rate:,.0f} Hz"
        else:
            where = f"{low:.3f}–{high:.3f} of the sampling rate"
        return (
            f"channel {reading.channel} is up {reading.trend:.1f} dB, most at {where} "
            f"({reading.rise:+.1f} dB)"
        )

    def _hints(
        self, at: int, risen: list[str], channels: dict[str, int], is_alike: bool
    ) -> Iterator[str]:
        """Enter a recording's line, impacts and likely cause, and yield a clause for each."""
        reading, measured = self._readings[at], self._measured
        rpm, line = float(measured.rpm[at]), None
        if "velocity" in risen:
            channel, peers = channels["velocity"], self._yardstick.peers(rpm).rows
            line = risen_line(measured.lines(at, channel), measured.lines(peers, channel), rpm)
        adjective = "rose most" if line else "is strongest"
        if not line and self._zone_grades[at]:
            line = risen_line(measured.lines(at, self._roughest[at]), None, rpm)
        if line:
            if is_alike:  # That lifts the shaft's lines too, which is no sign of their causes.
                line = line._replace(cause=None)
            reading.line_hz, reading.line_order, reading.hint = line
            yield line.words(adjective)
        impacts = float(measured.gauges["impacts"][at, channels["peak"]])
        if "peak" in risen and not math.isnan(impacts):
            reading.impacts_hz, reading.hint = impacts, reading.hint or "impacts"
            order = "" if math.isnan(rpm) else f" ({impacts * 60 / rpm:.2f}×)"
            yield f"a pattern of impacts repeats at about {impacts:,.1f} Hz{order}"

    def notes(self, is_fixed: bool) -> Iterator[Note]:
        """Yield what was assumed or could not be judged, given whether the baseline is complete."""
        measured, ratios = self._measured, self.comparison.speed_ratios
        if is_fixed and (lacking := self._yardstick.lacking):
            text = (
                f"Its {listing(lacking)} have no baseline, since too few of that one's files still "
                f"exist. Put those back, or give {option('renew', self._machine.name)} while the "
                "machine is healthy."
            )
            yield Note(MachineNote.NO_INDICATOR_BASELINE, text, indicators=lacking)
        if not self._readings:
            return
        if ratios[-1] > 1:
            rpm = float(measured.rpm[-1])
            text = (
                f"Its baseline lacks the speed of {rpm:,.0f} rpm, so what speed alone adds to "
                f"{rpm / ratios[-1]:,.0f} rpm is allowed for."
            )
            yield Note(MachineNote.NEW_SPEED, text, rpm=rpm)
        pairs = zip(self._readings, measured.groups, strict=True)
        if any(reading.zone and not group for reading, group in pairs):
            text = (
                f"Its zones are those of the most lenient ISO 20816-3 group, {MOST_LENIENT}; "
                f"give its own with {option('iso_group')}."
            )
            yield Note(MachineNote.ISO_GROUP_ASSUMED, text, group=MOST_LENIENT)
        if measured.unreadable:
            text = f"The manifest's {listing(measured.unreadable)} is not understood, and not used."
            yield Note(MachineNote.CONDITION_UNREADABLE, text, cells=measured.unreadable)


def _named_twice(entries: Sequence[Entry]) -> np.ndarray:
    """Tell which recordings name the same faulty part as the last analysed one before them."""
    is_named, last = np.zeros(len(entries), bool), None
    for at, entry in enumerate(entries):
        if entry.bearing:
            is_named[at], last = entry.bearing == last and last in FAULTS, entry.bearing
    return is_named
