"""The level and the features against time, with their changes marked and their gaps left open."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from torchentropy.monitoring.inspection.overview import Overview
from torchentropy.report.findings import is_of_classes
from torchentropy.report.plots.style import (
    COLOURED,
    NARROW_INCHES,
    TITLE_LETTERS,
    WIDTH_INCHES,
    Chart,
    colours,
    date_axis,
    figure_names,
    pauses,
    short,
)

DRAWN_CHANNELS, DRAWN_FEATURES, MARKED_CHANGES = 6, 4, 6
#: More points than this are joined into as many stretches, which keep their extremes.
DRAWN_POINTS = 400
_MARK = "#c62828"


class _Axis(NamedTuple):
    """Where each point stands, and the points before which a line is broken."""

    places: np.ndarray
    label: str
    breaks: np.ndarray


def course_charts(overview: Overview) -> Iterator[Chart]:
    """Each channel's level, and then the features that change most."""
    course, axis = overview.time_series, _axis(overview)
    has_values = course.counts.max(axis=0) > 0
    levels = [one for one in leading_levels(overview) if has_values[one]]
    features = [one for one in leading_features(overview) if has_values[one]]
    key = f"A point is a {course.unit}."
    if course.counts.max(initial=0) > 1 or len(course.counts) > DRAWN_POINTS:
        key = "The line is the mean, and its band reaches the lowest and the highest window."
    if overview.changes:
        key += " Red lines mark the largest changes, by their numbers."
    if not course.counts[:, has_values].all():
        key += " Grey stripes are gaps: a faulty sensor, an unread file or an undefined value."
    if len(course.series) > 1:
        key += f" Each {overview.noun} follows the last, in a colour of its own."
    more = f" These are {DRAWN_CHANNELS} of {len(levels)} channels, first those that changed."
    figures = {
        "Level over time": (levels[:DRAWN_CHANNELS], key + more * bool(levels[DRAWN_CHANNELS:]))
    }
    if len(course.counts) > 1 and not is_of_classes(overview):
        caption = f"The features that change most, of {len(overview.table.feature_names):,}."
        figures["Features over time"] = features[:DRAWN_FEATURES], caption
    for title, (columns, caption) in figures.items():
        if columns:
            narrow = Chart(title, caption, _figure(overview, axis, columns, True))
            yield Chart(title, caption, _figure(overview, axis, columns, False), narrow)


def leading_levels(overview: Overview) -> list[int]:
    """The levels' positions, first those that changed."""
    changed = (change.lead.column for change in overview.changes if change.is_level)
    return [*dict.fromkeys([*changed, *overview.levels])]


def leading_features(overview: Overview) -> list[int]:
    """The same for the features."""
    return [*dict.fromkeys([*overview.movers, *overview.ranking])]


def _axis(overview: Overview) -> _Axis:
    course, table = overview.time_series, overview.table
    firsts = course.edges[:-1]
    breaks = np.array([points.start for points in course.series.values()])
    if course.unit == "window":
        if len(overview.entries) == 1 and table.rate:
            return _Axis(firsts * table.settings.step / table.rate, "Time (s)", breaks)
        return _Axis(firsts + 1.0, "Window number", course.edges.searchsorted(course.firsts[:-1]))
    times = [overview.entries[owner].time for owner in course.owners(firsts)]
    known = {at: time.replace(tzinfo=None) for at, time in enumerate(times) if time}
    if len(course.series) > 1 or len(set(known.values())) <= len(times) / 2:
        return _Axis(course.steps(firsts).astype(float), "Recording number", breaks)
    places = np.interp(range(len(times)), [*known], dates.date2num([*known.values()]))
    return _Axis(places, "Date", np.append(0, pauses(places)))


def _figure(overview: Overview, axis: _Axis, columns: Sequence[int], is_narrow: bool) -> Figure:
    height = (1.5 if is_narrow else 1.35) * len(columns) + 0.9
    figure = Figure((NARROW_INCHES if is_narrow else WIDTH_INCHES, height))
    if len(overview.time_series.series) > 1:
        _name_colours(figure, overview, 2 if is_narrow else 5)
    panels = figure.subplots(len(columns), squeeze=False, sharex=True)[:, 0]
    letters = (TITLE_LETTERS - 8) * (1 if is_narrow else 3)
    titles = figure_names([*map(overview.title, columns)], letters)
    for panel, column in zip(panels, columns, strict=True):
        _draw_course(panel, overview, axis, column)
        panel.set_title(titles[overview.title(column)], loc="left")
        panel.set_ylabel("Level (dB)" if column in overview.levels else "Value")
        panel.yaxis.set_major_locator(MaxNLocator(4))
    _mark_changes(panels, overview, axis, 12 if is_narrow else 40)
    panels[-1].set_xlabel(axis.label)
    if axis.label == "Date":
        date_axis(panels[-1], is_narrow)
    else:
        is_count = axis.label.endswith("number")
        locator = MaxNLocator(4 if is_narrow else 10, integer=is_count, min_n_ticks=1)
        panels[-1].xaxis.set_major_locator(locator)
        panels[-1].xaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    if overview.changes and len(overview.entries) > 1:
        change, course = overview.changes[0], overview.time_series
        name = short(overview.entries[course.owners(change.mark)].name, letters - 14)
        word = "from" if change.kind == "drift" else "at"
        figure.suptitle(f"Change 1 {word} {name}", x=0.99, ha="right", color=_MARK, size="medium")
    return figure


def _palette(overview: Overview) -> dict[str, Any]:
    return colours([*dict.fromkeys([*overview.classes, *overview.time_series.series])])


def _name_colours(figure: Figure, overview: Overview, across: int) -> None:
    """Add a key below, and the room for it."""
    palette, shown = _palette(overview), [*overview.time_series.series][:COLOURED]
    names = figure_names([*palette], 20)
    # Some releases of Matplotlib drop a label that starts with an underscore.
    keys = [Patch(color=palette[name], label=f" {names[name]}") for name in shown]
    style: dict[str, Any] = {"handlelength": 0.8, "handletextpad": 0.4, "columnspacing": 1}
    figure.legend(handles=keys, loc="outside lower center", ncols=across, frameon=False, **style)
    figure.set_figheight(figure.get_figheight() + 0.2 * -(-len(keys) // across))


def _draw_course(panel: Axes, overview: Overview, axis: _Axis, column: int) -> None:
    course = overview.time_series
    means, (lows, highs) = course.means[:, column], course.extremes[:, :, column]
    width = -(-len(means) // DRAWN_POINTS)
    # No stretch spans a break or a gap, unless those are too many to draw.
    is_gap = np.isnan(means)
    breaks = np.union1d(axis.breaks, np.flatnonzero(np.diff(is_gap)) + 1)
    breaks = (
        breaks[np.diff(breaks // width, prepend=-1) > 0] if len(breaks) > DRAWN_POINTS else breaks
    )
    series = [points.start for points in course.series.values()]
    starts = np.unique(np.concatenate([np.arange(0, len(means), width), breaks, series]))
    stretches = starts.searchsorted(np.arange(len(means)), "right")
    lines = np.array(
        [
            *pd.DataFrame({"x": axis.places, "y": means}).groupby(stretches).mean().to_numpy().T,
            np.fmin.reduceat(lows, starts),
            np.fmax.reduceat(highs, starts),
        ]
    )
    palette = _palette(overview)
    for name, points in course.series.items():
        own = slice(*starts.searchsorted([points.start, points.stop]))
        cuts = np.flatnonzero(np.isin(starts[own], axis.breaks))
        x, y, low, high = np.insert(lines[:, own], cuts, np.nan, axis=1)
        panel.fill_between(x, low, high, fc=(palette[name], 0.25), ec=(palette[name], 0.5), lw=0.6)
        is_alone = np.isnan(np.roll(y, 1)) & np.isnan(np.append(y[1:], np.nan))
        dots = is_alone | (len(starts) <= DRAWN_POINTS / 4)
        panel.plot(x, y, ".-", color=palette[name], lw=1, ms=4, markevery=dots.tolist())
    if is_gap.any():
        ends = [
            pick.reduceat(np.where(is_gap, axis.places, np.nan), starts)
            for pick in (np.fmin, np.fmax)
        ]
        half = np.median(np.diff(axis.places)) / 2 if len(means) > 1 else 0.5
        spans = [(a - half, b - a + 2 * half) for a, b in zip(*ends, strict=True) if a <= b]
        transform = panel.get_xaxis_transform()
        panel.broken_barh(spans, (0, 1), color="0.85", lw=0.8, transform=transform, zorder=0)
    for change in overview.changes[:MARKED_CHANGES]:
        if change.kind == "brief" and change.lead.column == column:  # Its line may hide it.
            panel.plot(axis.places[course.points(change.mark)], change.lead.after, ".", color=_MARK)
    if column in overview.levels:  # So that a steady level does not look wild.
        low, high = panel.get_ylim()
        room = max(6 - (high - low), 0) / 2
        panel.set_ylim(low - room, high + room)


def _mark_changes(panels: np.ndarray, overview: Overview, axis: _Axis, slots: int) -> None:
    """Neighbours share a label, which sits on a second axis and so never covers the data."""
    labels: dict[float, list[str]] = {}
    for number, change in enumerate(overview.changes[:MARKED_CHANGES], 1):
        place = axis.places[overview.time_series.points(change.mark)]
        for panel in panels:
            panel.axvline(
                place, color=_MARK, lw=1 if number == 1 else 0.6, ls=(0, (4, 2)), zorder=1
            )
        near = (one for one in labels if abs(one - place) < np.ptp(axis.places) / slots)
        labels.setdefault(next(near, place), []).append(str(number))
    if labels:
        top = panels[0].secondary_xaxis("top")
        top.set_xticks([*labels], [",".join(numbers) for numbers in labels.values()], color=_MARK)
        top.tick_params(length=0, pad=1)
        top.spines[:].set_visible(False)
