"""One machine's part of a fleet's page: its finding, the evidence for it, and its recordings."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from pathlib import Path

from matplotlib.figure import Figure

from torchentropy.common.option_names import option
from torchentropy.common.wording import decibels, listing
from torchentropy.monitoring.evidence import Evidence, Exhibit, evidence_of
from torchentropy.monitoring.results import Machine, Reading
from torchentropy.report.pages.bearing import envelope_caption
from torchentropy.report.plots.envelope import envelope_figure
from torchentropy.report.plots.exhibits import spectra_figure, waveform_tiles
from torchentropy.report.plots.trends import FLOOR_MARKS, trend_tiles
from torchentropy.report.sections import Chart, Gallery, TextTable, index_table

LISTED_STRETCHES = 20
#: Makes a chart from its title, its caption, and a function that draws so many inches wide.
ChartMaker = Callable[[str, str, Callable[[float], Figure]], Chart]


def machine_paragraphs(machine: Machine) -> list[str]:
    """Return what is said of a machine, its finding first."""
    return [machine.headline, f"{machine.details} Newest recording: {machine.recency}.".strip()]


def machine_figures(
    machine: Machine, lag: float, chart: ChartMaker
) -> Iterator[Gallery | Chart | TextTable]:
    """Draw a machine's evidence. `lag` is the days by which it is behind the fleet's newest."""
    evidence = evidence_of(machine)
    if tiles := trend_tiles(machine, evidence.zone_limits, lag):
        yield Gallery("Trends", _trends_caption(machine), tiles)
    exhibits = {_role(exhibit.reading, machine): exhibit for exhibit in evidence.exhibits}
    if spectra := {role: exhibit for role, exhibit in exhibits.items() if exhibit.spectrum}:
        caption = " ".join(_spectra_sentences(machine, spectra, evidence))
        yield chart("Velocity spectrum", caption, partial(spectra_figure, spectra, machine.rate))
    if traces := {role: exhibit.waveform for role, exhibit in exhibits.items() if exhibit.waveform}:
        channels = listing(dict.fromkeys(waveform.channel for waveform in traces.values()))
        caption = f"A loud stretch of channel {channels}, unfiltered."
        yield Gallery("Waveform", caption, waveform_tiles(traces, machine.rate))
    if lacks := [*_lacks(machine, exhibits)]:
        yield TextTable("Not drawn", lacks)
    if (verdict := machine.bearing) and verdict.verdict != "none" and verdict.spectrum is not None:
        assert machine.latest
        caption = f"Of {machine.latest.label}. {envelope_caption(verdict)}"
        yield chart("Envelope spectrum", caption, partial(envelope_figure, verdict))


def machine_tables(machine: Machine) -> Iterator[TextTable]:
    """List a machine's changes of state and its recordings, for look-up."""
    if machine.readings:
        header = ("Recording number", "From", "State", "Recordings", "Why")
        yield index_table("Changes of state", [*_stretches(machine)], header)
        yield _recordings_table(machine)


def _role(reading: Reading, machine: Machine) -> str:
    """Say in a title why a recording is shown."""
    if reading is machine.raised_by:
        if reading is machine.newest:
            return f"Newest, which raised the {machine.state}"
        return f"Raised the {machine.state}"
    return "Newest" if reading is machine.newest else "Newest that was judged"


def _trends_caption(machine: Machine) -> str:
    sentences = ["A dot is a recording, grey in the baseline. Rises in dB are over the baseline."]
    states = {reading.state for reading in machine.readings}
    if marks := [f"{sign} is {word}" for word, (_, sign) in FLOOR_MARKS.items() if word in states]:
        sentences.append(f"{listing(marks)}.")
    if reading := machine.raised_by:
        sentences.append(f"The dotted line is {reading.label}, which raised the {machine.state}.")
    if machine.has_ceased:
        sentences.append("The shaded time has no recordings.")
    if machine.latest and machine.spectra is not None:
        sentences.append(f"The bands are those of {machine.latest.moment}.")
    return " ".join(sentences)


def _spectra_sentences(
    machine: Machine, exhibits: dict[str, Exhibit], evidence: Evidence
) -> Iterator[str]:
    """Yield what each panel is of, and then what all of them lack."""
    for role, exhibit in exhibits.items():
        speed = f", at {exhibit.rpm:,.0f} rpm" if exhibit.rpm else ""
        if exhibit.stated_rpm:
            speed += f" by its 1× line ({exhibit.stated_rpm:,.0f} stated)"
        yield f"{role}: {exhibit.reading.label}, channel {exhibit.channel}{speed}."
    shown = exhibits.values()
    baselines = [exhibit.baseline for exhibit in shown if exhibit.baseline]
    if not baselines:
        yield "There is no baseline's spectrum to compare."
    elif not all(baseline.is_resolved for baseline in baselines):
        yield "The baseline's files are gone or changed, so dashes give its strongest lines."
    if baselines and evidence.has_old_baseline:
        yield "The baseline is that from before the renewal."
    if not machine.rate:
        yield f"No sampling rate is known, so no orders are marked: give {option('rate')}."
    elif not all(exhibit.rpm for exhibit in shown):
        yield f"No speed is known, so no orders are marked: give {option('rpm')}."
    elif not any(exhibit.orders for exhibit in shown):
        yield f"With {option('geometry')}, the bearing's lines are marked too."
    if machine.rate and not all(exhibit.is_in_mm_s for exhibit in shown):
        yield f"The unit is unknown, so heights are relative: {option('signal_unit')} gives mm/s."


def _lacks(machine: Machine, exhibits: dict[str, Exhibit]) -> Iterator[tuple[str, str]]:
    """Yield the role of each recording that is not drawn in full, and the cause."""
    for reading in (machine.newest, machine.raised_by):
        if reading and _role(reading, machine) not in exhibits:
            yield _role(reading, machine), f"{reading.label} could not be read."
    for role, exhibit in exhibits.items():
        label = exhibit.reading.label
        if not exhibit.is_held:
            kept = " The spectrum has only the lines that the log keeps." if exhibit.lines else ""
            yield role, f"The file of {label} is gone or has changed.{kept}"
        elif not (exhibit.spectrum and exhibit.spectrum.is_resolved and exhibit.waveform):
            yield role, f"{label} has too many missing samples."


def _stretches(machine: Machine) -> Iterator[tuple[str, ...]]:
    """Yield a row for each of the newest stretches in one state, and for the first alarm's."""
    stretches = [[*group] for _, group in groupby(machine.readings, lambda reading: reading.state)]
    number = 1
    for at, stretch in enumerate(stretches):
        first = stretch[0]
        if first is machine.first_alarm or at >= len(stretches) - LISTED_STRETCHES:
            yield f"{number:,}", first.moment, first.state, f"{len(stretch):,}", first.reason or ""
        number += len(stretch)


def _recordings_table(machine: Machine) -> TextTable:
    rows = []
    for number, reading in enumerate(machine.readings, 1):
        name, time = Path(reading.source).name, reading.moment if reading.time else ""
        rises = (reading.trend, reading.velocity, reading.peak)
        words = ("" if rise is None else decibels(rise) for rise in rises)
        zone = f"{reading.zone}, {reading.velocity_mm_s:.1f} mm/s" if reading.zone else ""
        rows.append((number, name, time, reading.state, *words, zone))
    header = ("Recording number", "File", "Time", "State", "Trend", "Velocity", "Peak", "Zone")
    return index_table(f"Recordings of {machine.name}", rows, header)
