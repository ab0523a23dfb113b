"""The level and the features against time, with their changes marked and their gaps left open."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from torchentropy.monitoring.inspection.overview import Overview
from torchentropy.report.findings.changes import is_of_classes
from torchentropy.report.names import short
from torchentropy.report.plots.style import (
    COLOURED,
    NARROW_INCHES,
    RED,
    TITLE_LETTERS,
    chart,
    colours,
    figure_names,
)
from torchentropy.report.plots.time_axis import TimeAxis, date_places, distinct_dates
from torchentropy.report.sections import Chart

DRAWN_CHANNELS, DRAWN_FEATURES, MARKED_CHANGES = 6, 4, 6
#: More points than this are joined into as many stretches, which keep their extremes.
DRAWN_POINTS = 400
#: The least height of a level's panel, so that a steady level does not look wild.
_LEAST_SPAN_DECIBELS = 6


def series_charts(overview: Overview) -> Iterator[Chart]:
    """Draw each channel's level, and then the features that change most."""
    time_series, axis = overview.time_series, _axis(overview)
    has_values = time_series.counts.max(axis=0) > 0
    if levels := [column for column in leading_levels(overview) if has_values[column]]:
        caption = _key_words(overview, has_values)
        if len(levels) > DRAWN_CHANNELS:
            caption += (
                f" These are {DRAWN_CHANNELS} of {len(levels)} channels, first those that changed."
            )
        draw = partial(_figure, overview, axis, levels[:DRAWN_CHANNELS])
        yield chart("Level over time", caption, draw)
    features = [column for column in leading_features(overview) if has_values[column]]
    if features and len(time_series.counts) > 1 and not is_of_classes(overview):
        caption = f"The features that change most, of {len(overview.table.feature_names):,}."
        draw = partial(_figure, overview, axis, features[:DRAWN_FEATURES])
        yield chart("Features over time", caption, draw)


def leading_levels(overview: Overview) -> list[int]:
    """Return the levels' positions among the columns, first those that changed."""
    changed = (change.lead.column for change in overview.changes if change.is_level)
    return [*dict.fromkeys([*changed, *overview.levels])]


def leading_features(overview: Overview) -> list[int]:
    """Return the features' positions among the columns, first those that changed."""
    return [*dict.fromkeys([*overview.movers, *overview.ranking])]


def _key_words(overview: Overview, has_values: np.ndarray) -> str:
    """Explain the lines, marks and colours that this overview's charts have."""
    time_series = overview.time_series
    if time_series.counts.max(initial=0) > 1 or len(time_series.counts) > DRAWN_POINTS:
        text = "The line is the mean, and its band reaches the lowest and the highest window."
    else:
        text = f"A point is a {time_series.unit}."
    if overview.changes:
        text += " Red lines mark the largest changes, by their numbers."
    if not time_series.counts[:, has_values].all():
        text += " Grey stripes are gaps: a faulty sensor, an unread file or an undefined value."
    if len(time_series.series) > 1:
        text += f" Each {overview.noun} follows the last, in a colour of its own."
    return text


def _axis(overview: Overview) -> TimeAxis:
    """Place windows by their time or number, and recordings by their date or number."""
    time_series, table = overview.time_series, overview.table
    firsts = time_series.edges[:-1]
    no_breaks = np.array([], int)
    if time_series.unit == "window":
        if len(overview.entries) == 1 and table.rate:
            seconds = firsts * table.settings.step / table.rate
            return TimeAxis("Time (s)", "seconds", seconds, no_breaks)
        recording_starts = time_series.edges.searchsorted(time_series.firsts[:-1])
        return TimeAxis("Window number", "count", firsts + 1.0, recording_starts)
    places = date_places([overview.entries[owner].time for owner in time_series.owners(firsts)])
    if len(time_series.series) > 1 or distinct_dates(places) <= len(places) / 2:
        return TimeAxis(
            "Recording number", "count", time_series.steps(firsts).astype(float), no_breaks
        )
    dated = np.flatnonzero(~np.isnan(places))
    return TimeAxis.of_dates("Date", np.interp(range(len(places)), dated, places[dated]))


def _figure(overview: Overview, axis: TimeAxis, columns: Sequence[int], width: float) -> Figure:
    is_narrow = width == NARROW_INCHES
    figure = Figure((width, (1.5 if is_narrow else 1.35) * len(columns) + 0.9))
    if len(overview.time_series.series) > 1:
        _add_legend(figure, overview, 2 if is_narrow else 5)
    panels = figure.subplots(len(columns), squeeze=False, sharex=True)[:, 0]
    letters = (TITLE_LETTERS - 8) * (1 if is_narrow else 2)
    titles = figure_names([*map(overview.title, columns)], letters)
    for panel, column in zip(panels, columns, strict=True):
        _draw_column(panel, overview, axis, column)
        panel.set_title(titles[overview.title(column)], loc="left")
        panel.set_ylabel("Level (dB)" if column in overview.levels else "Value")
        panel.yaxis.set_major_locator(MaxNLocator(4))
    _mark_changes(panels, overview, axis, 7 if is_narrow else 18)
    axis.draw_ticks(panels[-1], is_narrow, most_numbers=4 if is_narrow else 10)
    if overview.changes and len(overview.entries) > 1:
        change = overview.changes[0]
        name = short(overview.entries[overview.time_series.owners(change.mark)].name, letters - 14)
        word = "from" if change.kind == "drift" else "at"
        figure.suptitle(f"Change 1 {word} {name}", x=0.99, ha="right", color=RED, size="medium")
    return figure


def _palette(overview: Overview) -> dict[str, Any]:
    return colours([*dict.fromkeys([*overview.classes, *overview.time_series.series])])


def _add_legend(figure: Figure, overview: Overview, across: int) -> None:
    """Name each series' colour below the panels, and add the room for that."""
    palette, shown = _palette(overview), [*overview.time_series.series][:COLOURED]
    names = figure_names([*palette], 20)
    # Some releases of Matplotlib drop a label that starts with an underscore.
    keys = [Patch(color=palette[name], label=f" {names[name]}") for name in shown]
    style: dict[str, Any] = {"handlelength": 0.8, "handletextpad": 0.4, "columnspacing": 1}
    figure.legend(handles=keys, loc="outside lower center", ncols=across, frameon=False, **style)
    figure.set_figheight(figure.get_figheight() + 0.2 * ceil(len(keys) / across))


def _draw_column(panel: Axes, overview: Overview, axis: TimeAxis, column: int) -> None:
    time_series = overview.time_series
    is_gap = np.isnan(time_series.means[:, column])
    starts = _stretch_starts(overview, axis, is_gap)
    _draw_stretches(panel, overview, axis, column, starts)
    if is_gap.any():
        _draw_gaps(panel, axis, is_gap, starts)
    for change in overview.changes[:MARKED_CHANGES]:
        if change.kind == "brief" and change.lead.column == column:  # Its line may hide it.
            panel.plot(
                axis.places[time_series.points(change.mark)], change.lead.after, ".", color=RED
            )
    if column in overview.levels:
        low, high = panel.get_ylim()
        room = max(_LEAST_SPAN_DECIBELS - (high - low), 0) / 2
        panel.set_ylim(low - room, high + room)


def _stretch_starts(overview: Overview, axis: TimeAxis, is_gap: np.ndarray) -> np.ndarray:
    """Return the first point of each stretch, which is drawn as one point.

    No stretch spans two series. None spans a break or a gap, unless those are too many to draw.
    """
    width = ceil(len(is_gap) / DRAWN_POINTS)
    series_starts = [points.start for points in overview.time_series.series.values()]
    gap_edges = np.flatnonzero(np.diff(is_gap)) + 1
    breaks = np.unique(np.concatenate([series_starts, axis.breaks, gap_edges]))
    if len(breaks) > DRAWN_POINTS:
        breaks = breaks[np.diff(breaks // width, prepend=-1) > 0]
    return np.unique(np.concatenate([np.arange(0, len(is_gap), width), breaks, series_starts]))


def _draw_stretches(
    panel: Axes, overview: Overview, axis: TimeAxis, column: int, starts: np.ndarray
) -> None:
    """Draw the stretches' means as a line and their extremes as a band, in each series' colour."""
    time_series, palette = overview.time_series, _palette(overview)
    stretches = starts.searchsorted(np.arange(len(axis.places)), "right")
    frame = pd.DataFrame({"place": axis.places, "mean": time_series.means[:, column]})
    places, means = frame.groupby(stretches).mean().to_numpy().T
    lows = np.fmin.reduceat(time_series.extremes[0, :, column], starts).astype(float)
    highs = np.fmax.reduceat(time_series.extremes[1, :, column], starts).astype(float)
    is_sparse = len(starts) <= DRAWN_POINTS / 4
    for name, points in time_series.series.items():
        own = slice(*starts.searchsorted([points.start, points.stop]))
        breaks = np.flatnonzero(np.isin(starts[own], axis.breaks))
        part = replace(axis, places=places[own], breaks=breaks)
        part.draw_band(panel, lows[own], highs[own], palette[name])
        line = part.draw_line(panel, means[own], palette[name], width=1)
        # A point with no neighbour has no line, and shows only as a dot.
        is_missing = np.pad(np.isnan(line.get_ydata()), 1, constant_values=True)
        has_dot = (is_missing[:-2] & is_missing[2:]) | is_sparse
        line.set(marker=".", markersize=4, markevery=has_dot.tolist())


def _draw_gaps(panel: Axes, axis: TimeAxis, is_gap: np.ndarray, starts: np.ndarray) -> None:
    """Draw a grey stripe from the first to the last gap of each stretch."""
    places = np.where(is_gap, axis.places, np.nan)
    ends = zip(np.fmin.reduceat(places, starts), np.fmax.reduceat(places, starts), strict=True)
    half = np.median(np.diff(axis.places)) / 2 if len(places) > 1 else 0.5
    spans = [(first - half, last - first + 2 * half) for first, last in ends if first <= last]
    transform = panel.get_xaxis_transform()
    panel.broken_barh(spans, (0, 1), color="0.85", lw=0.8, transform=transform, zorder=0)


def _mark_changes(panels: np.ndarray, overview: Overview, axis: TimeAxis, slots: int) -> None:
    """Draw a line at each change, with its number on a second axis, where it covers no data.

    Changes that are closer than one of `slots` equal parts of the axis share a label.
    """
    labels: dict[float, list[str]] = {}
    for number, change in enumerate(overview.changes[:MARKED_CHANGES], 1):
        place = axis.places[overview.time_series.points(change.mark)]
        for panel in panels:
            panel.axvline(place, color=RED, lw=1 if number == 1 else 0.6, ls=(0, (4, 2)), zorder=1)
        near = (other for other in labels if abs(other - place) < np.ptp(axis.places) / slots)
        labels.setdefault(next(near, place), []).append(str(number))
    if labels:
        top = panels[0].secondary_xaxis("top")
        top.set_xticks([*labels], [",".join(numbers) for numbers in labels.values()], color=RED)
        top.tick_params(length=0, pad=1)
        top.spines[:].set_visible(False)
