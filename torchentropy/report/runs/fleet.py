"""The series of a fleet's TensorBoard run: each machine's trends."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from torchentropy.monitoring.health.indicators import INDICATORS
from torchentropy.monitoring.results import Fleet, Machine, position_of
from torchentropy.report.names import tag_names
from torchentropy.report.plots.trends import values_of

if TYPE_CHECKING:
    from torchentropy.report.tensorboard import BoardRun


def log_fleet(fleet: Fleet, run: "BoardRun") -> None:
    """Add each machine's trends. A step is a recording's number, and has that recording's time."""
    tags = tag_names([machine.name for machine in fleet.machines])
    for rank, machine in enumerate(fleet.machines, 1):
        heading = f"No. {rank}, {tags[machine.name]}: {machine.state}"
        if reading := machine.raised_by:
            [name] = tag_names([Path(reading.source).name]).values()
            heading += f" from step {position_of(reading, machine) + 1}, {name}"
        _log_trends(run, machine, run.ordered(0, heading))


def _log_trends(run: "BoardRun", machine: Machine, heading: str) -> None:
    steps = np.arange(1, len(machine.readings) + 1)
    times = [reading.time for reading in machine.readings]
    limits = {
        "watch-line": values_of(machine, "watch_line"),
        "alarm-line": values_of(machine, "alarm_line"),
    }
    run.add_series(f"{heading}/1 trend (dB)", steps, values_of(machine, "trend"), times, limits)
    run.add_series(f"{heading}/2 entropy trend", steps, values_of(machine, "entropy_trend"), times)
    for number, (name, indicator) in enumerate(INDICATORS.items(), 3):
        tag = f"{heading}/{number} {name} (dB)"
        lines = {"watch-line": indicator.watch_line, "alarm-line": indicator.alarm_line}
        run.add_series(tag, steps, values_of(machine, name), times, lines)
