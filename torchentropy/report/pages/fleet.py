"""The page of a monitored fleet: what to do about each machine, and the evidence for that."""

from collections.abc import Iterator
from datetime import timedelta

from torchentropy.common.wording import counted, listing
from torchentropy.monitoring.health.states import RAISED
from torchentropy.monitoring.notes import MachineNote
from torchentropy.monitoring.results import Fleet, Machine
from torchentropy.report.pages.glossary import OF_FLEETS, terms_table
from torchentropy.report.pages.machines import machine_figures, machine_paragraphs, machine_tables
from torchentropy.report.pages.skeleton import Page
from torchentropy.report.plots.style import chart, narrow_chart
from torchentropy.report.sections import Badge, Group, Link, Section, TextTable

#: So many of the worst machines are drawn, and up to so many if they need a look.
DRAWN_MACHINES, DRAWN_TROUBLED = 20, 40
#: So many warnings stand above the table. All are listed below it if there are more.
TOLD_WARNINGS = 8
_HEADER = ("Machine", "State", "Finding", "Since", "Next step", "Newest recording")


def fleet_page(fleet: Fleet, has_wide_charts: bool) -> Page:
    """Make the page of a fleet. TensorBoard alone needs no wide charts, which are slow to draw."""
    about = f"Input: {listing(fleet.inputs)}."
    for note, names in fleet.notes().items():
        if note.kind == MachineNote.RESAMPLED:
            about += f" {names}: {note}"
    warnings = fleet.warnings()
    cautions = warnings[:TOLD_WARNINGS]
    sections: list[Section] = [_table(fleet)]
    if rest := warnings[TOLD_WARNINGS:]:
        cautions.append(f"See {counted(len(rest), 'more warning')} below the table.")
        sections.append(TextTable("More warnings", [(text,) for text in rest], ("Warning",)))
    if notes := [(names, str(note)) for note, names in fleet.notes().items()]:
        sections.append(TextTable("Notes", notes, ("Machines", "Note"), is_wordy=True))
    sections += [*_groups(fleet, has_wide_charts), terms_table(OF_FLEETS)]
    return Page("Monitoring", [*_answer(fleet)], about, sections, cautions)


def _answer(fleet: Fleet) -> Iterator[str]:
    worst, *rest = fleet.machines
    if worst.state in RAISED:
        opening = f"Look at {worst.name} first."
    elif worst.state == "ok":
        opening = "No machine is in watch or alarm."
    else:  # To say that nothing is in alarm would pass for good news.
        unknown = (machine.name for machine in fleet.machines if machine.state != "ok")
        opening = f"The present health of {listing(unknown)} is not known."
    yield f"{opening} {fleet.headline()}"
    if worst.state != "ok":
        yield f"{worst.name}: {worst.headline}"
    for state in ("alarm", "watch"):
        if names := [machine.name for machine in rest if machine.state == state]:
            yield f"{'Also in' if state == worst.state else 'In'} {state}: {listing(names, 8)}."


def _table(fleet: Fleet) -> TextTable:
    rows = [
        (
            Link(machine.name, _anchor(rank)),
            Badge(machine.state),
            machine.finding,
            machine.when(machine.since) if machine.since else "",
            machine.next_step,
            machine.recency,
        )
        for rank, machine in enumerate(fleet.machines, 1)
    ]
    return TextTable("Machines, worst first", rows, _HEADER, is_wordy=True)


def _groups(fleet: Fleet, has_wide_charts: bool) -> Iterator[Group]:
    ages = [machine.age for machine in fleet.machines if machine.age is not None]
    freshest = min(ages, default=timedelta())
    for rank, machine in enumerate(fleet.machines, 1):
        paragraphs, figures = machine_paragraphs(machine), []
        if _is_drawn(machine, rank):
            # Its sheets may be all that a work order has.
            paragraphs += [note for note in machine.notes if note not in machine.details]
            lag = ((machine.age or freshest) - freshest) / timedelta(days=1)
            figures = [*machine_figures(machine, lag, chart if has_wide_charts else narrow_chart)]
        elif rank > DRAWN_MACHINES:
            paragraphs.append("It has no charts, since only the worst machines are drawn.")
        parts = [*figures, *machine_tables(machine)]
        badge = Badge(machine.state)
        yield Group(machine.name, _anchor(rank), badge, paragraphs, parts, machine.warning)


def _is_drawn(machine: Machine, rank: int) -> bool:
    most = DRAWN_MACHINES if machine.state in ("ok", "baseline") else DRAWN_TROUBLED
    return rank <= most and any(reading.state != "baseline" for reading in machine.readings)


def _anchor(rank: int) -> str:
    return f"machine-{rank}"
