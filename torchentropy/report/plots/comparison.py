"""A comparison's accuracies: against noise, as bars if there is one level, or as a heat map."""

import math
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from torchentropy.diagnosis.evaluation.tables import (
    by_recipe,
    mark,
    marks_words,
    method,
    noise_levels,
    spread_name,
    with_spread,
)
from torchentropy.diagnosis.evaluation.trials import Trial, Trials
from torchentropy.report.plots.style import MARKERS, add_legend, colours, figure_names
from torchentropy.report.plots.sweeps import find_grid, heat_map

#: More curves than this cannot be told apart in one panel.
MOST_CURVES = 7
_PANEL_INCHES, _SMALL_PANEL_INCHES = 3.0, 1.9


class _Panels(NamedTuple):
    """The rows of each curve by its name, in each panel by its title."""

    curves: dict[str, dict[str, list[Trial]]]
    least_inches: float


def default_kind(trials: Trials) -> str:
    """Choose the figure that shows a comparison best: a large sweep needs a heat map or panels."""
    if len(noise_levels(trials)) > 1:
        is_crowded = max(map(len, _overlaid(trials).curves.values())) > MOST_CURVES
        return "panels" if is_crowded else "accuracy"
    return "heatmap" if len(trials.rows) > MOST_CURVES and find_grid(trials) else "accuracy"


def accuracy_caption(trials: Trials, kind: str) -> str:
    """Say what a comparison's figure shows, and how that was measured."""
    spread = "" if kind == "heatmap" else spread_name(trials)
    has_marks = kind == "heatmap" or len(noise_levels(trials)) == 1
    marks = marks_words(trials) if has_marks else ""
    return " ".join(filter(None, [f"Window accuracy{spread}.", marks, method(trials)]))


def accuracy_figure(trials: Trials, kind: str, width: float) -> Figure:
    """Draw "accuracy", "panels" or "heatmap", so many inches wide. Call it within `drawing`."""
    if kind == "heatmap":
        return heat_map(trials, width)
    if len(noise_levels(trials)) == 1:
        return _bars(trials.rows, width)
    return _curves(trials, _apart(trials) if kind == "panels" else _overlaid(trials), width)


def _bars(rows: list[Trial], width: float) -> Figure:
    figure = Figure((width, 0.7 + 0.26 * len(rows)))
    axes, places = figure.subplots(), range(len(rows))
    palette = colours(list(dict.fromkeys(row.preset for row in rows)))
    means, spreads = _percentages(rows)
    axes.barh(places, means, xerr=spreads, color=[palette[row.preset] for row in rows], capsize=2)
    presets, heads = (
        figure_names(list(dict.fromkeys(names)), int(3.5 * width))
        for names in zip(*by_recipe(rows), strict=True)
    )
    axes.set_yticks(places, [f"{presets[row.preset]} + {heads[row.head]}" for row in rows])
    axes.set(xlim=(0, 100), ylim=(len(rows) - 0.4, -0.6), xlabel="Window accuracy (%)")
    figures = axes.secondary_yaxis("right")
    is_ranked = len(rows) > 1
    figures.set_yticks(
        places, [with_spread(row) + (mark(row) if is_ranked else "") for row in rows]
    )
    figures.tick_params(length=0)
    figures.spines[:].set_visible(False)
    return figure


def _overlaid(trials: Trials) -> _Panels:
    """Give each head a panel with a curve a preset or, with one preset, a curve a head."""
    recipes = by_recipe(trials.rows)
    is_by_head = len({preset for preset, _ in recipes}) > 1
    curves: dict[str, dict[str, list[Trial]]] = {}
    for (preset, head), rows in recipes.items():
        title, name = (f"Head: {head}", preset) if is_by_head else (f"Preset: {preset}", head)
        curves.setdefault(title, {})[name] = rows
    return _Panels(curves, _PANEL_INCHES)


def _apart(trials: Trials) -> _Panels:
    """Give a small panel to each value of a grid's first setting, or else to each recipe."""
    curves: dict[str, dict[str, list[Trial]]] = {}
    grid = find_grid(trials)
    if grid and len(grid.values(1)) <= MOST_CURVES:
        for (down, across), rows in grid.rows.items():
            curves.setdefault(f"{grid.down}: {down}", {})[f"{grid.across}: {across}"] = rows
    else:
        for names, rows in by_recipe(trials.rows).items():
            curves[" + ".join(names)] = {"": rows}
    return _Panels(curves, _SMALL_PANEL_INCHES)


def _curves(trials: Trials, layout: _Panels, width: float) -> Figure:
    titles = list(layout.curves)
    names = list(dict.fromkeys(name for curves in layout.curves.values() for name in curves))
    lines = math.ceil(len(titles) / max(1, int(width / layout.least_inches)))
    columns = math.ceil(len(titles) / lines)
    labels = [*figure_names(names, int(7 * width)).values()]
    headings = figure_names(titles, int(12 * width / columns))
    across = max(1, min(len(names), int(width / (0.6 + 0.075 * max(map(len, labels))))))
    panel_height = np.clip(0.75 * width / columns, 1.8, 3.0 if columns == 1 else 2.4)
    figure = Figure((width, lines * panel_height + 0.2 * math.ceil(len(names) / across) + 0.2))
    panels = figure.subplots(lines, columns, squeeze=False, sharey=True).ravel()
    looks: dict[str, dict[str, Any]] = {
        name: {"color": colour, "marker": marker, "markersize": 4, "linewidth": 1.2}
        for (name, colour), marker in zip(colours(names).items(), cycle(MARKERS))
    }
    places = level_places(noise_levels(trials))
    for panel, (title, curves) in zip(panels, layout.curves.items(), strict=False):
        for name, rows in curves.items():
            _curve(panel, rows, places, looks[name])
        _label_levels(panel, places)
        panel.set_title(headings[title], loc="left")
        panel.grid(axis="y", color="0.9")
    for panel in panels[::columns]:
        panel.set_ylabel("Window accuracy (%)")
    low, high = panels[0].get_ylim()
    panels[0].set_ylim(max(low, 0), min(high, 100 + (100 - low) / 50))
    for spare in panels[len(titles) :]:
        spare.remove()
    if any(names):
        handles = [Line2D([], [], **look) for look in looks.values()]
        add_legend(figure, handles, labels, "outside lower center", across)
    return figure


def _label_levels(panel: Axes, places: dict[float | None, float]) -> None:
    ticks = ["none" if snr is None else f"{snr:g}".replace("-", "−") for snr in places]
    panel.set_xticks([*places.values()], ticks)
    panel.set_xlabel("Signal-to-noise ratio (dB)")


def level_places(levels: list[float | None]) -> dict[float | None, float]:
    """Place the noise levels on the axis, from left to right. No noise is a step past the rest."""
    noisy = sorted(snr for snr in levels if snr is not None)
    places: dict[float | None, float] = {snr: snr for snr in noisy}
    if None in levels:
        places[None] = noisy[-1] + max(np.ptp(noisy) / min(max(len(noisy) - 1, 1), 6), 1)
    return places


def _curve(
    panel: Axes, rows: list[Trial], places: dict[float | None, float], look: dict[str, Any]
) -> None:
    rows = sorted(rows, key=lambda row: places[row.test_snr])
    x, (means, spreads) = [places[row.test_snr] for row in rows], _percentages(rows)
    panel.errorbar(x, means, spreads, capsize=2, elinewidth=0.8, linestyle="", **look)
    noisy = sum(row.test_snr is not None for row in rows)
    panel.plot(x[:noisy], means[:noisy], **look)
    # The way to no noise has no length in dB.
    panel.plot(x[noisy - 1 :], means[noisy - 1 :], linestyle=":", **look)


def _percentages(rows: list[Trial]) -> np.ndarray:
    return 100 * np.array([(row.window_accuracy, row.fold_std) for row in rows]).T
