"""One machine's figure: its trends with their lines, and its spectrum against its baseline."""

from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from torchentropy.features.bands import EDGES
from torchentropy.monitoring.health.indicators import INDICATORS
from torchentropy.monitoring.notes import MachineNote
from torchentropy.monitoring.results import Machine
from torchentropy.report.names import short
from torchentropy.report.plots.style import MOST_VECTOR_MARKS, NARROW_INCHES, RED
from torchentropy.report.plots.time_axis import TimeAxis, date_places, distinct_dates

COLOURS = {"baseline": "0.6", "ok": "#2a7f62", "watch": "#e08a00", "alarm": RED}
_MARKERS = "^vD"
# Inches, for a label and numbers such as 0.0125.
_MARGIN = 0.8


def trend_figure(machine: Machine, width: float) -> Figure:
    """Draw a machine's trend, entropy trend and spectrum, so many inches wide."""
    is_narrow = width == NARROW_INCHES
    figure, panels = _panels(width, has_spectrum=machine.spectra is not None)
    trend, entropy, axis = panels["trend"], panels["entropy"], _axis(machine)
    _draw_trend(trend, machine, axis)
    _draw_readings(entropy, machine, axis, "entropy_trend")
    _draw_limit(entropy, machine, axis, "entropy_line", "0.4")
    entropy.set_ylabel("Entropy trend")
    entropy.sharex(trend)
    trend.tick_params(labelbottom=False)
    axis.draw_ticks(entropy, is_narrow, most_numbers=5)
    if machine.spectra is not None:
        _draw_spectrum(panels["spectrum"], machine, machine.spectra)
    figure.legend(
        loc="lower center",
        ncols=3 if is_narrow else 8,
        frameon=False,
        handles=trend.get_legend_handles_labels()[0],
        columnspacing=1,
        handletextpad=0.4,
    )
    return figure


def values_of(machine: Machine, field: str) -> np.ndarray:
    """Return one field of all of a machine's readings, with NaN for None."""
    return np.array([getattr(reading, field) for reading in machine.readings], float)


def first_alarm_position(machine: Machine) -> int:
    """Return the position of a machine's first alarm among its readings. It must have one."""
    return next(at for at, reading in enumerate(machine.readings) if reading is machine.first_alarm)


def _panels(width: float, has_spectrum: bool) -> tuple[Figure, dict[str, Axes]]:
    """Set the panels at fixed places, since finding a layout would double a fleet page's time."""
    is_narrow = width == NARROW_INCHES
    # In inches. A box is its left, bottom, width and height.
    floor, right = (0.75 if is_narrow else 0.35), width - 0.25
    spectrum = {}
    if has_spectrum and is_narrow:  # Below the trends.
        floor += 2.3
        spectrum = {"spectrum": (_MARGIN, 1.25, right - _MARGIN, 1.5)}
    elif has_spectrum:  # Beside them.
        right = 4.9
        spectrum = {"spectrum": (5.7, 0.9, 2.05, 2.85)}
    boxes = {
        "trend": (_MARGIN, floor + 1.6, right - _MARGIN, 1.8),
        "entropy": (_MARGIN, floor + 0.55, right - _MARGIN, 0.9),
        **spectrum,
    }
    height = floor + 3.7
    figure = Figure((width, height), layout="none")  # type: ignore[arg-type]
    size = (width, height, width, height)
    return figure, {
        name: figure.add_axes(np.divide(box, size).tolist()) for name, box in boxes.items()
    }


def _axis(machine: Machine) -> TimeAxis:
    """Place the readings by time if all but the baseline have a sure one, or else by number."""
    readings = machine.readings
    places = date_places([reading.time for reading in readings])
    is_dated = all(reading.time for reading in readings if reading.state != "baseline")
    is_dated &= all(note.kind != MachineNote.DOUBTFUL_TIMES for note in machine.notes)
    if is_dated and distinct_dates(places) > 1:
        return TimeAxis.of_dates("Time", places)
    numbers = np.arange(1.0, len(readings) + 1)
    return TimeAxis("Recording number", "count", numbers, np.array([], int))


def _draw_trend(axes: Axes, machine: Machine, axis: TimeAxis) -> None:
    _draw_readings(axes, machine, axis, "trend")
    for state in ("watch", "alarm"):
        _draw_limit(axes, machine, axis, f"{state}_line", COLOURS[state])
    for (name, indicator), marker in zip(INDICATORS.items(), cycle(_MARKERS)):
        rises = values_of(machine, name)
        if (is_high := rises > indicator.watch_line).any():
            colours = np.where(rises > indicator.alarm_line, COLOURS["alarm"], COLOURS["watch"])
            axes.scatter(
                axis.places[is_high], rises[is_high], 14, marker=marker, facecolors="none",
                edgecolors=colours[is_high].tolist(), label=name,
                rasterized=len(rises) > MOST_VECTOR_MARKS,
            )  # fmt: skip
    # These have no trend, and so stand on the panel's floor.
    for state, marker in (("stopped", "s"), ("error", "x")):
        if len(places := axis.places[[reading.state == state for reading in machine.readings]]):
            axes.plot(
                places, np.full(len(places), 0.03), marker, ms=4, color="#4a4a8a", label=state,
                transform=axes.get_xaxis_transform(), rasterized=len(places) > MOST_VECTOR_MARKS,
            )  # fmt: skip
    if machine.first_alarm:
        axes.axvline(axis.places[first_alarm_position(machine)], color=COLOURS["alarm"], lw=0.8)
        title = f"First alarm: {short(Path(machine.first_alarm.source).name, 36)}"
        axes.set_title(title, loc="right", color=COLOURS["alarm"])
    axes.set_ylabel("Trend (dB)")


def _draw_readings(axes: Axes, machine: Machine, axis: TimeAxis, field: str) -> None:
    """Draw one field as a grey line, with a dot for each reading in the colour of its state."""
    values = values_of(machine, field)
    states = np.array([reading.state for reading in machine.readings])
    is_dense = len(values) > MOST_VECTOR_MARKS
    axis.draw_line(axes, values, "0.75", width=0.7).set_rasterized(is_dense)
    for state, colour in COLOURS.items():
        if (own := states == state).any():
            axes.plot(
                axis.places[own], values[own], ".", ms=3 if is_dense else 6, color=colour,
                label=state, rasterized=is_dense,
            )  # fmt: skip


def _draw_limit(axes: Axes, machine: Machine, axis: TimeAxis, field: str, colour: str) -> None:
    values, label = values_of(machine, field), field.replace("_", " ")
    axes.plot(axis.places, values, "--", drawstyle="steps-post", lw=1, color=colour, label=label)


def _draw_spectrum(axes: Axes, machine: Machine, spectra: np.ndarray) -> None:
    channel = int(np.nanargmax((spectra[0] - spectra[1]).clip(0).mean(axis=1)))
    edges = np.multiply(EDGES, machine.rate or 1)
    latest, reference = spectra[:, channel]
    assert machine.latest
    colour = COLOURS.get(machine.latest.state, "C0")
    # Some releases of Matplotlib drop a label that starts with an underscore.
    name = f" {short(Path(machine.latest.source).name, 28)}"
    lines = [
        axes.stairs(latest, edges, baseline=None, color=colour, lw=1.5),
        axes.stairs(reference, edges, baseline=None, color="0.45"),
    ]
    axes.stairs(
        latest.clip(reference), edges, baseline=reference, fill=True, color=colour, alpha=0.15
    )
    axes.legend(lines, [name, " baseline"], frameon=False, loc="upper left")
    low, high = spectra[:, channel].min(), spectra[:, channel].max()
    axes.set_ylim(low - 1, high + 0.4 * (high - low) + 2)
    axes.set_title(f"Spectrum of {short(machine.channels[channel])}", loc="left")
    axes.set_xlabel("Frequency (Hz)" if machine.rate else "Frequency / sampling rate")
    axes.set_ylabel("Level (dB)")
