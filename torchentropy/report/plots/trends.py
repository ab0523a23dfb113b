"""One machine's figure: its trends with their lines, and its spectrum against its baseline."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from torchentropy.features.bands import EDGES
from torchentropy.monitoring.results import Machine, Reading
from torchentropy.report.plots.style import (
    NARROW_INCHES,
    WIDTH_INCHES,
    Chart,
    date_axis,
    pauses,
    short,
)

COLOURS = {"baseline": "0.6", "ok": "#2a7f62", "watch": "#e08a00", "alarm": "#c62828"}
# More dots than this are drawn as one image, which keeps the page small.
_MOST_VECTOR_DOTS = 300
# Inches, for a label and numbers such as 0.0125.
_MARGIN = 0.8


def trend_chart(machine: Machine, is_narrow: bool = False) -> Chart:
    """The figure, for a page or for a phone."""
    figure, axes = _panels(is_narrow, machine.spectra is not None)
    places, is_dated = _places(machine.readings)
    _draw_trend(axes["trend"], machine, places)
    _draw_series(axes["entropy"], machine.readings, places, "entropy_trend")
    _draw_line(axes["entropy"], machine.readings, places, "entropy_line", "0.4")
    axes["entropy"].set(ylabel="Entropy trend", xlabel="Time" if is_dated else "Recording number")
    axes["entropy"].sharex(axes["trend"])
    axes["trend"].tick_params(labelbottom=False)
    if is_dated:
        date_axis(axes["entropy"], is_narrow)
    else:
        axes["entropy"].xaxis.set_major_locator(MaxNLocator(5, integer=True))
    if machine.spectra is not None:
        _draw_spectrum(axes["spectrum"], machine, machine.spectra)
    figure.legend(
        loc="lower center",
        ncols=3 if is_narrow else 10,
        frameon=False,
        handles=axes["trend"].get_legend_handles_labels()[0],
        columnspacing=1,
        handletextpad=0.4,
    )
    caption = (
        "A dot is a recording, against the dashed lines that the baseline sets. The entropy trend "
        "raises no alarm. The spectrum is that of the newest recording that could be judged."
    )
    return Chart(f"{machine.name}: {machine.state}", caption, figure)


def _panels(is_narrow: bool, has_spectrum: bool) -> tuple[Figure, dict[str, Axes]]:
    """At fixed places, since finding a layout would take half the time of a fleet's page."""
    width = NARROW_INCHES if is_narrow else WIDTH_INCHES
    is_beside, is_below = has_spectrum and not is_narrow, has_spectrum and is_narrow
    # In inches: left, bottom, width and height.
    floor = (0.75 if is_narrow else 0.35) + 2.3 * is_below
    across = (6.6 if is_beside else width - 0.25) - _MARGIN
    boxes = {
        "trend": (_MARGIN, floor + 1.6, across, 1.8),
        "entropy": (_MARGIN, floor + 0.55, across, 0.9),
    }
    if has_spectrum:
        boxes["spectrum"] = (_MARGIN, 1.25, across, 1.5) if is_below else (7.4, 0.9, 2.35, 2.85)
    figure = Figure((width, height := floor + 3.7), layout="none")  # type: ignore[arg-type]
    size = (width, height) * 2
    return figure, {
        name: figure.add_axes(np.divide(box, size).tolist()) for name, box in boxes.items()
    }


def _places(readings: Sequence[Reading]) -> tuple[np.ndarray, bool]:
    """Each recording's time on its own clock, or else its number."""
    times = [reading.time.replace(tzinfo=None) for reading in readings if reading.time]
    judged = [reading for reading in readings if reading.state != "baseline"]
    if len(set(times)) < 2 or not all(reading.time for reading in judged):
        return np.arange(1.0, len(readings) + 1), False
    places = np.full(len(readings), np.nan)
    places[[bool(reading.time) for reading in readings]] = dates.date2num(times)
    return places, True


def _draw_trend(axes: Axes, machine: Machine, places: np.ndarray) -> None:
    readings = machine.readings
    _draw_series(axes, readings, places, "trend")
    for state in ("watch", "alarm"):
        _draw_line(axes, readings, places, f"{state}_line", COLOURS[state])
    for state, marker in (("stopped", "s"), ("error", "x")):
        if len(own := places[[reading.state == state for reading in readings]]):
            axes.plot(
                own, np.full(len(own), 0.03), marker, ms=4, color="#4a4a8a", label=state,
                transform=axes.get_xaxis_transform(), rasterized=len(own) > _MOST_VECTOR_DOTS,
            )  # fmt: skip
    if first := machine.first_alarm:
        place = places[next(at for at, reading in enumerate(readings) if reading is first)]
        axes.axvline(place, color=COLOURS["alarm"], lw=0.8)
        title = f"First alarm: {short(Path(first.source).name, 36)}"
        axes.set_title(title, loc="right", color=COLOURS["alarm"])
    axes.set_ylabel("Trend (dB)")


def _draw_series(axes: Axes, readings: Sequence[Reading], places: np.ndarray, name: str) -> None:
    values = np.array([getattr(reading, name) for reading in readings], float)
    states = np.array([reading.state for reading in readings])
    gaps, is_dense = pauses(places), len(values) > _MOST_VECTOR_DOTS
    line = (np.insert(series, gaps, np.nan) for series in (places, values))
    axes.plot(*line, color="0.75", lw=0.7, rasterized=is_dense)
    for state, colour in COLOURS.items():
        if (own := states == state).any():
            size = 3 if is_dense else 6
            axes.plot(
                places[own], values[own], ".", ms=size, color=colour, label=state,
                rasterized=is_dense,
            )  # fmt: skip


def _draw_line(
    axes: Axes, readings: Sequence[Reading], places: np.ndarray, name: str, colour: str
) -> None:
    values = np.array([getattr(reading, name) for reading in readings], float)
    label = name.replace("_", " ")
    axes.plot(places, values, "--", drawstyle="steps-post", lw=1, color=colour, label=label)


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
