"""The page and the TensorBoard run of a monitored fleet."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from torchentropy.data.formats.stream import listing
from torchentropy.data.times import seconds_of
from torchentropy.monitoring.results import Fleet, Machine
from torchentropy.report.board import open_run
from torchentropy.report.page import write_page
from torchentropy.report.publishing import check_destinations
from torchentropy.report.style import Chart, drawing, short
from torchentropy.report.tables import LISTED_ROWS, TextTable
from torchentropy.report.trends import trend_chart

DRAWN_MACHINES = 20
_TERMS = [
    ("Baseline", "The recordings that are taken to show the machine healthy."),
    (
        "Trend",
        "How far a recording's spectrum lies above the most similar one of the baseline, in dB, as "
        "a mean over 17 bands of the worst channel. 6 dB is twice the amplitude.",
    ),
    ("Watch", "The trend is above what the baseline's own scatter explains, or a sensor clips."),
    ("Alarm", "The trend passed the alarm line, and has not come back under the watch line."),
    (
        "Entropy trend",
        "How far the signal's irregularity (ImvMAAPE) has moved. A sensor's gain has no effect on "
        "it, so a trend that rises without it may be the sensor's. It raises no alarm.",
    ),
    ("Stopped", "Every channel is far quieter than the baseline. That does not clear an alarm."),
    ("Error", "The file, a sensor or the baseline does not allow a judgement."),
]


def publish_fleet(
    fleet: Fleet, logdir: str | Path | None = None, report: str | Path | None = None
) -> None:
    """Write the ranked list of `monitor`'s machines, with their trends and spectra.

    Args:
        fleet: From `monitor`.
        logdir: A folder that gets one new TensorBoard run.
        report: The HTML file to write.
    """
    if logdir is None and report is None:
        return
    check_destinations(logdir, report)
    with drawing():
        sections = [*_sections(fleet, has_phones=report is not None)]
        if report is not None:
            about = f"Input: {listing(fleet.inputs)}."
            write_page(Path(report), "torchentropy: monitoring", sections, _answer(fleet), about)
        if logdir is not None:
            with open_run(Path(logdir), "monitoring", sections) as writer:
                for machine in fleet.machines:
                    _add_trends(writer, machine)


def _answer(fleet: Fleet) -> list[str]:
    worst = fleet.machines[0]
    if worst.state in ("alarm", "watch"):
        return [f"Look at {worst.name} first. {fleet.headline()}", worst.summary]
    opening = f"No machine is in watch or alarm. {fleet.headline()}"
    return [opening] if worst.state == "ok" else [opening, f"{worst.name}: {worst.summary}"]


def _sections(fleet: Fleet, has_phones: bool) -> Iterator[TextTable | Chart]:
    rows = [(one.name, one.state, _decibels(one.trend), one.summary) for one in fleet.machines]
    yield TextTable("Machines, worst first", rows, ("Machine", "State", "Trend", "Why"), True)
    notes = [(names, note) for note, names in fleet.notes().items()]
    judged = [one for one in fleet.machines if one.first_alarm or one.latest]
    if undrawn := [one.name for one in judged[DRAWN_MACHINES:]]:
        notes.append((listing(undrawn), f"Only the worst {DRAWN_MACHINES} machines are drawn."))
    if notes:
        yield TextTable("Notes", notes, ("Machines", "Note"), True)
    for machine in judged[:DRAWN_MACHINES]:
        narrow = trend_chart(machine, is_narrow=True) if has_phones else None
        yield replace(trend_chart(machine), narrow=narrow)
    if changes := [row for machine in fleet.machines for row in _changes(machine)]:
        header = ("Machine", "Recording number", "State", "Recordings", "From", "Why")
        yield TextTable("Changes of state", changes, header, True)
    yield TextTable("Terms", _TERMS)


def _changes(machine: Machine) -> list[tuple[str, ...]]:
    """Each stretch in one state. Of very many, the first alarm's and the newest."""
    rows, number = [], 1
    for state, stretch in groupby(machine.readings, lambda reading: reading.state):
        first, *rest = stretch
        row = (
            machine.name,
            f"{number:,}",
            state,
            f"{len(rest) + 1:,}",
            first.label,
            first.reason or "",
        )
        rows.append((first is machine.first_alarm, row))
        number += len(rest) + 1
    oldest = len(rows) - LISTED_ROWS // 5
    return [row for at, (is_first_alarm, row) in enumerate(rows) if is_first_alarm or at >= oldest]


def _add_trends(writer: SummaryWriter, machine: Machine) -> None:
    """A step is a recording's number, and its wall time is when it was recorded."""
    tag = short(machine.name, 200).replace("/", "-")
    for number, reading in enumerate(machine.readings, 1):
        time = reading.time and seconds_of(reading.time)
        values = {"trend (dB)": reading.trend, "entropy trend": reading.entropy_trend}
        for name, value in values.items():
            if value is not None:
                writer.add_scalar(f"{tag}/{name}", value, number, time)
        # Both lines are level, so their ends are enough.
        before, after = (
            machine.readings[at % len(machine.readings)] for at in (number - 2, number)
        )
        for name in ("watch_line", "alarm_line"):
            line = getattr(reading, name)
            is_end = number in (1, len(machine.readings))
            if line and (is_end or not getattr(before, name) == line == getattr(after, name)):
                writer.add_scalar(f"{tag}/{name.replace('_', ' ')} (dB)", line, number, time)


def _decibels(value: float | None) -> str:
    return "" if value is None else f"{value:.1f} dB"
