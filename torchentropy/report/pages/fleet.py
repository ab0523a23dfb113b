"""The page and the TensorBoard run of a monitored fleet."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np

from torchentropy.common.wording import MANY, counted, listing
from torchentropy.monitoring.results import Fleet, Machine
from torchentropy.report.pages.skeleton import Page
from torchentropy.report.plots.style import Chart, drawing
from torchentropy.report.plots.trends import trend_chart
from torchentropy.report.publishing import check_destinations
from torchentropy.report.tables import TextTable, index_table
from torchentropy.report.tensorboard import BoardRun, tag_names

DRAWN_MACHINES, LISTED_STRETCHES, TOLD_DOUBTS = 20, 20, 4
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
    (
        "Bearing analysis",
        "The part whose rate of impacts shows in the vibration, as lines at that rate in Hz. The "
        "numbers after outer, inner and ball are scores, of which noise gets about 1.3.",
    ),
    ("Stopped", "Every channel is far quieter than the baseline. That does not clear an alarm."),
    ("Error", "The file, a sensor or the baseline does not allow a judgement."),
]


def publish_fleet(
    fleet: Fleet,
    logdir: str | Path | None = None,
    report: str | Path | None = None,
    note: str = "",
) -> None:
    """Write the ranked list of `monitor`'s machines, with their trends and spectra.

    Args:
        fleet: From `monitor`.
        logdir: A folder that gets one new TensorBoard run.
        report: The HTML file to write.
        note: A sentence of your own to open with.
    """
    if logdir is None and report is None:
        return
    check_destinations(logdir, report)
    rates = [f"{names}: {text}" for text, names in fleet.notes().items() if "resampled" in text]
    about = " ".join([f"Input: {listing(fleet.inputs, MANY)}.", *rates])
    with drawing():
        sections = [*_sections(fleet, is_for_page=report is not None)]
        page = Page("Monitoring", [*filter(None, [note]), *_answer(fleet)], about, sections)
        page.cautions += _cautions(fleet)
        if report is not None:
            page.write(Path(report))
        if logdir is not None:
            tags = tag_names([machine.name for machine in fleet.machines])
            with BoardRun(Path(logdir), "monitoring") as run:
                run.add_page(page)
                for rank, machine in enumerate(fleet.machines, 1):
                    _log_trends(run, machine, f"00 No. {rank}, {tags[machine.name]}")


def _cautions(fleet: Fleet) -> Iterator[str]:
    if blind := [one.name for one in fleet.machines if one.state == "error" or one.has_ceased]:
        yield f"The newest recordings of {listing(blind)} are missing or unusable."
    # A fault in the baseline makes "ok" untrue.
    doubts = [f"{names}: {note}" for note, names in fleet.notes().items() if "baseline" in note]
    yield from doubts[:TOLD_DOUBTS]
    if doubts[TOLD_DOUBTS:]:
        yield f"The Notes below hold {len(doubts) - TOLD_DOUBTS:,} more on baselines."
    if failed := [Path(name).name for name in fleet.failures]:
        yield f"{counted(len(failed), 'file')} could not be read: {listing(failed)}."


def _answer(fleet: Fleet) -> Iterator[str]:
    worst, *rest = fleet.machines
    if worst.state in ("alarm", "watch"):
        opening = f"Look at {worst.name} first."
    elif worst.state == "ok":
        opening = "No machine is in watch or alarm."
    else:  # To say that nothing is in alarm would pass for good news.
        unknown = (one.name for one in fleet.machines if one.state != "ok")
        opening = f"The present health of {listing(unknown)} is not known."
    yield f"{opening} {fleet.headline()}"
    if worst.state != "ok":
        yield f"{worst.name}: {worst.summary}"
    for state in ("alarm", "watch"):
        if names := [one.name for one in rest if one.state == state]:
            yield f"{'Also in' if state == worst.state else 'In'} {state}: {listing(names, 8)}."


def _sections(fleet: Fleet, is_for_page: bool) -> Iterator[TextTable | Chart]:
    rows = [(one.name, one.state, _decibels(one.trend), one.summary) for one in fleet.machines]
    yield TextTable("Machines, worst first", rows, ("Machine", "State", "Trend", "Why"), True)
    notes = [(names, note) for note, names in fleet.notes().items()]
    judged = [one for one in fleet.machines if one.first_alarm or one.latest]
    if undrawn := [one.name for one in judged[DRAWN_MACHINES:]]:
        notes.append(
            (listing(undrawn, MANY), f"Only the worst {DRAWN_MACHINES} machines are drawn.")
        )
    if notes:
        yield TextTable("Notes", notes, ("Machines", "Note"), True)
    for machine in judged[:DRAWN_MACHINES]:
        narrow = trend_chart(machine, is_narrow=True)
        yield replace(trend_chart(machine), narrow=narrow) if is_for_page else narrow
    if changes := [row for machine in fleet.machines for row in _changes(machine)]:
        header = ("Machine", "Recording number", "State", "Recordings", "From", "Why")
        yield TextTable("Changes of state", changes, header, True)
    yield from (_recordings(machine) for machine in fleet.machines if machine.readings)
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
    oldest = len(rows) - LISTED_STRETCHES
    return [row for at, (is_first_alarm, row) in enumerate(rows) if is_first_alarm or at >= oldest]


def _log_trends(run: BoardRun, machine: Machine, heading: str) -> None:
    """A step is a recording's number, and its wall time is when it was recorded."""
    readings = machine.readings
    steps, times = np.arange(1, len(readings) + 1), [reading.time for reading in readings]
    heading += f": {machine.state}"
    if first := machine.first_alarm:
        step = next(at for at, one in enumerate(readings, 1) if one is first)
        [name] = tag_names([Path(first.source).name]).values()
        heading += f", first alarm at step {step}, {name}"

    def column(name: str) -> np.ndarray:
        return np.array([getattr(reading, name) for reading in readings], float)

    lines = {"watch-line": column("watch_line"), "alarm-line": column("alarm_line")}
    run.add_series(f"{heading}/1 trend (dB)", steps, column("trend"), times, lines)
    run.add_series(f"{heading}/2 entropy trend", steps, column("entropy_trend"), times)


def _recordings(machine: Machine) -> TextTable:
    rows = [
        (number, Path(one.source).name, one.time and one.moment, one.state, _decibels(one.trend))
        for number, one in enumerate(machine.readings, 1)
    ]
    header = ("Recording number", "File", "Time", "State", "Trend")
    return index_table(f"Recordings of {machine.name}", rows, header)


def _decibels(value: float | None) -> str:
    return "" if value is None else f"{value:.1f} dB"
