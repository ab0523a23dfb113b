"""The page of a monitored fleet: which machine to look at first, and each one's trends."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby
from pathlib import Path

from torchentropy.common.wording import MANY, counted, decibels, listing
from torchentropy.monitoring.notes import BASELINE_DOUBTS, MachineNote
from torchentropy.monitoring.results import Fleet, Machine
from torchentropy.report.pages.glossary import OF_FLEETS, terms_table
from torchentropy.report.pages.skeleton import Page
from torchentropy.report.plots.style import NARROW_INCHES, chart
from torchentropy.report.plots.trends import trend_figure
from torchentropy.report.sections import Chart, Section, TextTable, index_table

DRAWN_MACHINES, LISTED_STRETCHES, TOLD_DOUBTS = 20, 20, 4
_CAPTION = (
    "A dot is a recording, against the dashed lines that the baseline sets. Velocity (▲) and "
    "peak (▼) are shown where they are over their own watch line. The entropy trend raises no "
    "alarm. The spectrum is that of the newest recording that could be judged."
)


def fleet_page(fleet: Fleet, has_wide_charts: bool) -> Page:
    """Make the page of a fleet. TensorBoard alone needs no wide charts, which are slow to draw."""
    about = f"Input: {listing(fleet.inputs, MANY)}."
    for note, names in fleet.notes().items():
        if note.kind == MachineNote.RESAMPLED:
            about += f" {names}: {note}"
    sections = [*_sections(fleet, has_wide_charts)]
    return Page("Monitoring", [*_answer(fleet)], about, sections, [*_cautions(fleet)])


def _answer(fleet: Fleet) -> Iterator[str]:
    worst, *rest = fleet.machines
    if worst.state in ("alarm", "watch"):
        opening = f"Look at {worst.name} first."
    elif worst.state == "ok":
        opening = "No machine is in watch or alarm."
    else:  # To say that nothing is in alarm would pass for good news.
        unknown = (machine.name for machine in fleet.machines if machine.state != "ok")
        opening = f"The present health of {listing(unknown)} is not known."
    yield f"{opening} {fleet.headline()}"
    if worst.state != "ok":
        yield f"{worst.name}: {worst.summary}"
    for state in ("alarm", "watch"):
        if names := [machine.name for machine in rest if machine.state == state]:
            yield f"{'Also in' if state == worst.state else 'In'} {state}: {listing(names, 8)}."


def _cautions(fleet: Fleet) -> Iterator[str]:
    blind = [
        machine.name
        for machine in fleet.machines
        if machine.state == "error" or machine.has_ceased or machine.trouble
    ]
    if blind:
        yield f"The newest recordings of {listing(blind)} are missing or unusable."
    # A fault in the baseline makes "ok" untrue.
    doubts = [
        f"{names}: {note}" for note, names in fleet.notes().items() if note.kind in BASELINE_DOUBTS
    ]
    yield from doubts[:TOLD_DOUBTS]
    if len(doubts) > TOLD_DOUBTS:
        yield f"The Notes below hold {len(doubts) - TOLD_DOUBTS:,} more on baselines."
    if failed := [Path(name).name for name in fleet.failures]:
        yield f"{counted(len(failed), 'file')} could not be read: {listing(failed)}."


def _sections(fleet: Fleet, has_wide_charts: bool) -> Iterator[Section]:
    machines = fleet.machines
    rows = [
        (machine.name, machine.state, _trend_words(machine.rise), machine.summary)
        for machine in machines
    ]
    yield TextTable(
        "Machines, worst first", rows, ("Machine", "State", "Rise", "Why"), is_wordy=True
    )
    notes = [(names, str(note)) for note, names in fleet.notes().items()]
    judged = [machine for machine in machines if machine.first_alarm or machine.latest]
    if undrawn := listing((machine.name for machine in judged[DRAWN_MACHINES:]), MANY):
        notes.append((undrawn, f"Only the worst {DRAWN_MACHINES} machines are drawn."))
    if notes:
        yield TextTable("Notes", notes, ("Machines", "Note"), is_wordy=True)
    for machine in judged[:DRAWN_MACHINES]:
        title, draw = f"{machine.name}: {machine.state}", partial(trend_figure, machine)
        if has_wide_charts:
            yield chart(title, _CAPTION, draw)
        else:
            yield Chart(title, _CAPTION, draw(NARROW_INCHES))
    if stretches := [row for machine in machines for row in _stretches(machine)]:
        header = ("Machine", "Recording number", "State", "Recordings", "From", "Why")
        yield TextTable("Changes of state", stretches, header, is_wordy=True)
    yield from (_recordings_table(machine) for machine in machines if machine.readings)
    yield terms_table(OF_FLEETS)


def _stretches(machine: Machine) -> Iterator[tuple[str, ...]]:
    """Yield a row for each of the newest stretches in one state, and for the first alarm's."""
    stretches = [[*group] for _, group in groupby(machine.readings, lambda reading: reading.state)]
    number = 1
    for at, stretch in enumerate(stretches):
        first = stretch[0]
        if first is machine.first_alarm or at >= len(stretches) - LISTED_STRETCHES:
            count, why = f"{len(stretch):,}", first.reason or ""
            yield machine.name, f"{number:,}", first.state, count, first.label, why
        number += len(stretch)


def _recordings_table(machine: Machine) -> TextTable:
    rows = []
    for number, reading in enumerate(machine.readings, 1):
        name, time = Path(reading.source).name, reading.moment if reading.time else ""
        rises = map(_trend_words, (reading.trend, reading.velocity, reading.peak))
        zone = f"{reading.zone}, {reading.velocity_mm_s:.1f} mm/s" if reading.zone else ""
        rows.append((number, name, time, reading.state, *rises, zone))
    header = ("Recording number", "File", "Time", "State", "Trend", "Velocity", "Peak", "Zone")
    return index_table(f"Recordings of {machine.name}", rows, header)


def _trend_words(trend: float | None) -> str:
    return "" if trend is None else decibels(trend)
