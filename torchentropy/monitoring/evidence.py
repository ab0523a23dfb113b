"""The evidence for a work order: spectra and waveforms of a machine's telling recordings.

Only a page asks for it, since it reads files again. A file counts only while it holds the samples
that were judged. Otherwise the strongest lines, which the log keeps, stand in for its spectrum.
"""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from torchentropy.common.sampling import evenly_spaced
from torchentropy.data.columns.units import unit_of
from torchentropy.data.sources.conditions import signal_unit
from torchentropy.monitoring.bearing.orders import FaultOrders, fault_orders
from torchentropy.monitoring.bearing.stated import stated_orders
from torchentropy.monitoring.bearing_check import bearing_verdicts
from torchentropy.monitoring.health.baseline import Baseline
from torchentropy.monitoring.health.indicators import INDICATORS, Yardstick
from torchentropy.monitoring.health.measured import Measured
from torchentropy.monitoring.history.completing import is_stored, read_again
from torchentropy.monitoring.history.entries import Entry
from torchentropy.monitoring.history.logbook import Logbook, read_logbook
from torchentropy.monitoring.history.order import in_order
from torchentropy.monitoring.history.stored import Stored, digest_of, read_stored
from torchentropy.monitoring.migrations import upgrade_logbook
from torchentropy.monitoring.results import Machine, Reading
from torchentropy.monitoring.rotor.causes import SAME_LINE
from torchentropy.monitoring.rotor.gauges import NOMINAL_RATE
from torchentropy.monitoring.rotor.severity import MOST_LENIENT, ZONE_LIMITS
from torchentropy.monitoring.rotor.traces import Excerpt, Spectrum, Tracer

#: The baseline's spectrum is from so many of its recordings, or fewer if they hold more samples.
BASELINE_RECORDINGS, BASELINE_SAMPLES = 5, 20_000_000
#: A waveform spans so many turns of the shaft, or seconds if the speed is unknown; and at least so
#: many repeated impacts, and samples.
TURNS, SECONDS, IMPACTS, SAMPLES = 6, 0.25, 4, 256
#: A stated speed stands if the shaft's line is within this share of it.
LEAST_SLIP = 0.005


class Waveform(NamedTuple):
    """A piece of one channel, and its unit, which is "" if that is unknown."""

    channel: str
    unit: str
    excerpt: Excerpt


@dataclass(frozen=True, eq=False)
class Exhibit:
    """What one recording shows.

    Attributes:
        is_held: Whether its file still holds it. If not, it has no waveform, and at most the lines.
        channel: That of the spectra.
        lines: The spectrum's strongest lines, at their exact frequencies.
        baseline: The highest of some of the baseline's recordings, at the same speed if known.
        is_in_mm_s: Whether the spectra are. If not, they still share their unit.
        rpm, orders: The shaft's speed and the bearing's orders, if they are known.
        stated_rpm: The speed that was given, if `rpm` is instead that of the shaft's own line.
    """

    reading: Reading
    is_held: bool
    channel: str
    spectrum: Spectrum | None
    lines: Spectrum | None
    baseline: Spectrum | None
    is_in_mm_s: bool
    waveform: Waveform | None
    rpm: float | None
    orders: FaultOrders | None
    stated_rpm: float | None


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a machine's files and log show beyond its trends.

    Attributes:
        exhibits: Those of its `newest`, `latest` and `raised_by`. Each recording stands once, and
            one that could never be read is left out.
        has_old_baseline: Whether the baseline is from before a renewal, whose own is incomplete.
        zone_limits: The velocities in mm/s at which the zones B, C and D begin.
    """

    exhibits: Sequence[Exhibit] = ()
    has_old_baseline: bool = False
    zone_limits: Sequence[float] = ()


def evidence_of(machine: Machine) -> Evidence:
    """Measure a machine's evidence. It is empty if the machine's log can no longer be read."""
    if not machine.folder:
        return Evidence()
    try:
        book = read_logbook(machine.folder, upgrade_logbook)
    except (ValueError, OSError):
        return Evidence()
    telling = [machine.newest, machine.latest, machine.raised_by]
    readings = {id(reading): reading for reading in telling if reading}.values()
    shown = _with_entries([*readings], machine, book)
    return _Examiner(machine, book, shown).evidence() if shown else Evidence()


def _with_entries(
    readings: list[Reading], machine: Machine, book: Logbook
) -> list[tuple[Reading, Entry]]:
    """Pair readings with their entries. Those of a file that was overwritten go by their order."""
    entries, counts = {}, Counter[tuple]()
    for is_outside in (True, False):
        for place in in_order([entry for entry in book.entries if entry.is_outside == is_outside]):
            key = place.entry.name, place.time
            entries[key, counts[key]] = place.entry
            counts[key] += 1
    pairs = []
    for reading in readings:
        key = reading.source, reading.time
        alike = (other for other in machine.readings if (other.source, other.time) == key)
        rank = next(at for at, other in enumerate(alike) if other is reading)
        if (entry := entries.get((key, rank))) and entry.digest:
            pairs.append((reading, entry))
    return pairs


class _Examiner:
    """Measures some recordings of one machine. A row is one of those, or then of the baseline."""

    def __init__(self, machine: Machine, book: Logbook, shown: list[tuple[Reading, Entry]]) -> None:
        self._machine, self._book = machine, book
        self._readings = [reading for reading, _ in shown]
        self._entries = [entry for _, entry in shown]
        self._period = next((period for period in book.periods[::-1] if period.baseline), None)
        baseline = None
        if self._period and self._period.baseline:
            baseline = Baseline.from_config(self._period.baseline)
            members = self._period.members
            kept = set(members) - {members[at] for at in baseline.outliers}
            self._entries += [entry for entry in book.entries if entry.digest in kept]
        self._measured = Measured.of(book, self._entries)
        healthy = range(len(shown), len(self._entries))
        self._yardstick = baseline and Yardstick(baseline, self._measured, healthy)
        self._stored = Stored()
        with suppress(ValueError, OSError):  # The log does not need its store.
            self._stored = read_stored(book.store)
        self._tracers: dict[int, Tracer | None] = {}

    def evidence(self) -> Evidence:
        """Return the evidence of the recordings that it was given."""
        exhibits = [self._exhibit(row) for row in range(len(self._readings))]
        is_old = self._period is not None and self._period is not self._book.periods[-1]
        return Evidence(exhibits, is_old, ZONE_LIMITS[self._measured.groups[0] or MOST_LENIENT])

    def _exhibit(self, row: int) -> Exhibit:
        reading, names, rpm = self._readings[row], self._book.channels, self._rpm(row)
        loudest = self._loudest_channel(row)
        channel = loudest
        if self._yardstick and (reading.velocity or 0) > INDICATORS["velocity"].watch_line:
            rises = self._yardstick.compare(self._measured).indicators["velocity"]
            channel = int(rises.channel[row])
        tracer, waveform = self._trace(row, loudest, self._length(reading, rpm)), None
        if tracer and (excerpt := tracer.excerpt()):
            waveform = Waveform(names[loudest], self._unit(row, loudest), excerpt)
        millimetres = float(self._measured.millimetres[row, channel])
        lines = _scaled(self._logged([row], channel), millimetres)
        shaft_rpm = _shaft_rpm(lines, rpm)
        return Exhibit(
            reading,
            is_held=tracer is not None,
            channel=names[channel],
            spectrum=_scaled(self._resolved(tracer, row, channel), millimetres) or lines,
            lines=lines,
            baseline=_scaled(self._baseline(row, channel), millimetres),
            is_in_mm_s=not math.isnan(millimetres),
            waveform=waveform,
            rpm=shaft_rpm or rpm,
            orders=self._orders(row),
            stated_rpm=rpm if shaft_rpm else None,
        )

    def _loudest_channel(self, row: int) -> int:
        """Return the channel that has risen most, or else the one with the highest velocity."""
        names, measured = self._book.channels, self._measured
        for reading in (self._readings[row], self._machine.latest):
            if reading and reading.channel in names:
                return names.index(reading.channel)
        velocities = measured.velocity[row] * np.nan_to_num(measured.millimetres[row], nan=1)
        return int(np.nan_to_num(velocities).argmax())

    def _rpm(self, row: int) -> float | None:
        """Return the stated speed, or else the bearing analysis's, as from a tachometer."""
        if not self._book.sampling_rate:
            return None
        if not math.isnan(rpm := float(self._measured.rpm[row])):
            return rpm
        if self._entries[row].bearing and self._is_held(row):
            return bearing_verdicts(self._book, [self._entries[row]], "cpu")[0].rpm
        return None

    def _orders(self, row: int) -> FaultOrders | None:
        options = self._book.options
        with suppress(ValueError):  # A note has told of an unusable geometry.
            given = fault_orders(options.get("geometry"), options.get("orders"))
            return given or stated_orders(self._entries[row].to_source())
        return None

    def _unit(self, row: int, channel: int) -> str:
        book = self._book
        own = unit_of(book.channels[channel], book.units[channel] if book.units else "")
        stated = signal_unit(self._entries[row].groups) or book.options.get("signal_unit", "")
        return own or unit_of("", stated)

    def _length(self, reading: Reading, rpm: float | None) -> int:
        """Return how many samples a recording's waveform shows."""
        seconds = 60 * TURNS / rpm if rpm else SECONDS
        seconds = max(seconds, IMPACTS / (reading.impacts_hz or math.inf))
        return max(SAMPLES, round(seconds * (self._book.sampling_rate or NOMINAL_RATE)))

    def _baseline(self, row: int, channel: int) -> Spectrum | None:
        """Return the highest of a few healthy spectra, or their lines if no file is left."""
        if not self._yardstick:
            return None
        alike = self._yardstick.peers(float(self._measured.rpm[row])).rows
        peers = [peer for peer in alike if self._entries[peer] is not self._entries[row]]
        held, spectra, samples = [peer for peer in peers if self._is_held(peer)], [], 0
        for peer in (held[at] for at in evenly_spaced(len(held), BASELINE_RECORDINGS)):
            if peer not in self._tracers:
                self._tracers[peer] = self._trace(peer, channel, SAMPLES)
            if spectrum := self._resolved(self._tracers[peer], peer, channel):
                spectra.append(spectrum)
            record = self._stored.recordings[self._entries[peer].name].record
            samples += len(record.channels) * (record.samples or 0)
            if spectra and samples > BASELINE_SAMPLES:
                break
        if spectra:
            return Spectrum.highest(spectra)
        chosen = evenly_spaced(len(peers), BASELINE_RECORDINGS)
        return self._logged([peers[at] for at in chosen], channel)

    def _is_held(self, row: int) -> bool:
        """Tell whether a recording's file exists, and held it when it was last read."""
        entry = self._entries[row]
        if not is_stored(entry, self._stored):
            return False
        with suppress(OSError):
            return self._stored.sources[entry.name].path.exists()
        return False

    def _trace(self, row: int, channel: int, length: int) -> Tracer | None:
        """Read a recording's file again. None if that no longer gives the same samples."""
        if not self._is_held(row):
            return None
        entry, derivatives = self._entries[row], self._measured.derivatives[row].tolist()
        tracer = Tracer(self._book.named_units, derivatives, channel, length)
        source = self._stored.sources[entry.name]
        source = replace(source, rate=source.rate or self._book.rate, tap=tracer)
        record = read_again(source, self._stored)
        return tracer if record and digest_of(record) == entry.digest else None

    def _resolved(self, tracer: Tracer | None, row: int, channel: int) -> Spectrum | None:
        spectrum = tracer.spectrum(channel) if tracer else None
        return _scaled(spectrum, self._measured.gains[row, channel])

    def _logged(self, rows: Sequence[int], channel: int) -> Spectrum | None:
        hertz, velocities = self._measured.lines(np.array(rows, int), channel)
        is_line = np.isfinite(velocities)
        return Spectrum(hertz[is_line], velocities[is_line], False) if is_line.any() else None


def _shaft_rpm(lines: Spectrum | None, rpm: float | None) -> float | None:
    """Return the speed by the strongest line near 1×, if that corrects one as from a nameplate."""
    if not (lines and rpm):
        return None
    slips = np.abs(60 * lines.hertz / rpm - 1)
    at = np.where(slips <= SAME_LINE, lines.velocities, 0).argmax()
    return float(60 * lines.hertz[at]) if LEAST_SLIP < slips[at] <= SAME_LINE else None


def _scaled(spectrum: Spectrum | None, factor: float) -> Spectrum | None:
    """Multiply a spectrum by a factor, unless that is NaN."""
    if spectrum is None or math.isnan(factor):
        return spectrum
    return spectrum._replace(velocities=spectrum.velocities * factor)
