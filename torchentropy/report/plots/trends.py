"""A machine's trends, a tile for each indicator, and its band levels against its baseline's."""

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from torchentropy.features.bands import EDGES
from torchentropy.monitoring.health.indicators import INDICATORS
from torchentropy.monitoring.notes import MachineNote
from torchentropy.monitoring.results import Machine, position_of
from torchentropy.report.names import short
from torchentropy.report.plots.style import MOST_VECTOR_MARKS, NARROW_INCHES, RED, placed_panels
from torchentropy.report.plots.time_axis import TimeAxis, date_places, distinct_dates

COLOURS = {"baseline": "0.6", "ok": "#2a7f62", "watch": "#b86e00", "alarm": RED}
# The entropy trend raises nothing, so it has a colour of its own.
COLOURS["changed"] = "#1f63a8"
#: The marks of the recordings that have no trend, and what they look like in a text.
FLOOR_MARKS = {"stopped": ("s", "■"), "error": ("x", "×")}
#: The gap after a machine's last recording is drawn whole up to so many times its history.
LONGEST_GAP = 3
_HEIGHT, _ABSENT = 1.75, "#4a4a8a"


class _Limit(NamedTuple):
    """A line in a trend: its name, the state whose colour it has, and its height or heights."""

    name: str
    state: str
    heights: np.ndarray | float


def trend_tiles(machine: Machine, zone_limits: Sequence[float], lag: float) -> dict[str, Figure]:
    """Draw each indicator that a machine has, over one span of time, and then its band levels.

    Args:
        machine: It has readings.
        zone_limits: Where the zones B, C and D begin in mm/s, if that is known.
        lag: The days by which its newest recording is older than the fleet's.
    """

    def lines(watch: np.ndarray | float, alarm: np.ndarray | float) -> list[_Limit]:
        return [_Limit("watch", "watch", watch), _Limit("alarm", "alarm", alarm)]

    own_lines = lines(values_of(machine, "watch_line"), values_of(machine, "alarm_line"))
    trends = {"trend": ("Trend (dB)", own_lines)}
    for name, indicator in INDICATORS.items():
        title = f"{name.capitalize()} (dB)"
        trends[name] = title, lines(indicator.watch_line, indicator.alarm_line)
    zones = zip(("zone C", "zone D"), ("watch", "alarm"), zone_limits[1:], strict=False)
    trends["velocity_mm_s"] = "Velocity (mm/s)", [_Limit(*zone) for zone in zones]
    usual = _Limit("usual", "changed", values_of(machine, "entropy_line"))
    trends["entropy_trend"] = "Entropy trend", [usual]

    axis, tiles = _axis(machine), {}
    gap = _gap(machine, axis, lag)
    for field, (title, limits) in trends.items():
        if not np.isnan(values := values_of(machine, field)).all():
            figure, axes = _tile(title)
            _draw_values(axes, machine, axis, values, limits)
            _draw_limits(figure, axes, axis, limits)
            _draw_events(axes, machine, axis, gap)
            axis.draw_ticks(axes, is_narrow=True, most_numbers=4)
            tiles[title] = figure
    if machine.spectra is not None:
        tiles["Band levels (dB)"] = _band_tile(machine, machine.spectra)
    return tiles


def values_of(machine: Machine, field: str) -> np.ndarray:
    """Return one field of all of a machine's readings, with NaN for None."""
    return np.array([getattr(reading, field) for reading in machine.readings], float)


def _tile(title: str) -> tuple[Figure, Axes]:
    figure, [axes] = placed_panels(NARROW_INCHES, _HEIGHT, left=0.6, top=0.28, bottom=0.45)
    figure.text(0.01, 0.91, title, weight="bold")
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    return figure, axes


def _axis(machine: Machine) -> TimeAxis:
    """Place the readings by time if all but the baseline have a sure one, or else by number."""
    readings = machine.readings
    places = date_places([reading.time for reading in readings])
    is_dated = all(reading.time for reading in readings if reading.state != "baseline")
    is_dated &= all(note.kind != MachineNote.DOUBTFUL_TIMES for note in machine.notes)
    if is_dated and distinct_dates(places) > 1:
        return TimeAxis.of_dates("", places)
    numbers = np.arange(1.0, len(readings) + 1)
    return TimeAxis("Recording number", "count", numbers, np.array([], int))


def _gap(machine: Machine, axis: TimeAxis, lag: float) -> float:
    """Return how far a ceased machine's axis runs on: to now, or else to the fleet's newest.

    If either would leave its history no room, only the beginning of the gap is drawn.
    """
    if not machine.has_ceased:
        return 0
    span = float(np.nanmax(axis.places) - np.nanmin(axis.places)) or 1
    if axis.scale == "date" and machine.age is not None:
        for days in (machine.age / timedelta(days=1), lag):
            if 0 < days <= LONGEST_GAP * span:
                return max(days, span / 12)  # A thinner one has no room for its words.
    return span / 2


def _draw_values(
    axes: Axes, machine: Machine, axis: TimeAxis, values: np.ndarray, limits: list[_Limit]
) -> None:
    """Draw a grey line, and a dot for each reading in the colour of the highest line it passes."""
    states = np.array([reading.state for reading in machine.readings])
    kinds = np.where(states == "baseline", "baseline", "ok").astype(object)
    for limit in limits:
        kinds[values > limit.heights] = limit.state
    # A machine has up to five of these tiles.
    is_dense = len(values) > MOST_VECTOR_MARKS // 5
    axis.draw_line(axes, values, "0.75", width=0.7).set_rasterized(is_dense)
    for kind, colour in COLOURS.items():
        if (own := kinds == kind).any():
            size = 3 if len(values) > MOST_VECTOR_MARKS else 5
            axes.plot(
                axis.places[own], values[own], ".", ms=size, color=colour, rasterized=is_dense
            )
    for state, (marker, _) in FLOOR_MARKS.items():
        if len(places := axis.places[states == state]):
            axes.plot(
                places, np.full(len(places), 0.04), marker, ms=4, color=_ABSENT,
                transform=axes.get_xaxis_transform(), rasterized=is_dense,
            )  # fmt: skip


def _draw_limits(figure: Figure, axes: Axes, axis: TimeAxis, limits: list[_Limit]) -> None:
    """Draw each line, and name it above the panel."""
    for slot, (name, state, heights) in enumerate(reversed(limits)):
        style, sign = ("-", "—") if state == "alarm" else ("--", "- -")
        colour, steps = COLOURS[state], np.broadcast_to(heights, axis.places.shape)
        axes.plot(axis.places, steps, style, drawstyle="steps-post", lw=0.9, color=colour)
        figure.text(0.97 - 0.22 * slot, 0.91, f"{sign} {name}", ha="right", color=colour)


def _draw_events(axes: Axes, machine: Machine, axis: TimeAxis, gap: float) -> None:
    """Mark the recording that raised the machine, and the time since its recordings ceased."""
    if reading := machine.raised_by:
        axes.axvline(axis.places[position_of(reading, machine)], color="0.2", lw=0.8, ls=":")
    first, last = np.nanmin(axis.places), np.nanmax(axis.places)
    margin = 0.03 * (last + gap - first) or 0.5
    axes.set_xlim(first - margin, last + (gap or margin))
    if gap:
        axes.axvspan(last, last + gap, color=_ABSENT, alpha=0.15, lw=0, zorder=0)
        is_wide = gap >= 0.5 * (last - first)
        axes.text(
            last + gap / 2, 0.5, "no recordings", rotation=0 if is_wide else 90, ha="center",
            va="center", color=_ABSENT, transform=axes.get_xaxis_transform(),
        )  # fmt: skip


def _band_tile(machine: Machine, spectra: np.ndarray) -> Figure:
    assert machine.latest
    rises = (spectra[0] - spectra[1]).clip(0).mean(axis=1)
    channel = int(np.nan_to_num(rises, nan=-1).argmax())
    edges = np.multiply(EDGES, machine.rate or 1)
    latest, reference = spectra[:, channel]
    colour = COLOURS.get(machine.latest.state, "C0")
    figure, axes = _tile(f"Bands of {short(machine.channels[channel], 10)} (dB)")
    axes.stairs(latest, edges, baseline=None, color=colour, lw=1.5)
    axes.stairs(reference, edges, baseline=None, color="0.4", ls="--")
    axes.stairs(
        latest.clip(reference), edges, baseline=reference, fill=True, color=colour, alpha=0.15
    )
    figure.text(0.97, 0.91, "- - baseline", ha="right", color="0.4")
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.set_xlabel("Frequency (Hz)" if machine.rate else "Frequency / sampling rate")
    return figure
