"""A comparison's figure: accuracy against noise, or bars if there is one noise level."""

import math
import textwrap
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from torchentropy.common.outputs import FIGURE, FIGURE_CREATOR
from torchentropy.diagnosis.evaluation.tables import (
    by_recipe,
    method,
    noise_levels,
    one_line,
    spread_name,
    with_spread,
)
from torchentropy.diagnosis.evaluation.trials import Trial, Trials
from torchentropy.report.plots.style import colours, drawing, figure_names

# The width of a journal's page, so that the lettering keeps its size there.
PAGE_INCHES = 6.5
# Without a date, the same comparison gives the same file.
_METADATA: dict[str, Any] = {
    ".pdf": {"Creator": FIGURE_CREATOR, "CreationDate": None},
    ".svg": {"Creator": FIGURE_CREATOR, "Date": None},
    ".png": {"Software": FIGURE_CREATOR},
}
_MARKERS = "osD^vPX<>*"
_PANEL_INCHES = 3.0
_LETTERS_AN_INCH = 16


def write_figure(trials: Trials, path: Path) -> None:
    """Write a comparison's figure, with its method, in the format that the path's suffix names."""
    suffix = path.suffix.lower()
    # Publishers refuse the Type 3 fonts that Matplotlib embeds by default.
    style = mpl.rc_context({"pdf.fonttype": 42, "svg.hashsalt": "torchentropy"})
    with FIGURE.writing(path) as file, drawing(), style:
        figure = accuracy_figure(trials, PAGE_INCHES)
        lines = textwrap.wrap(
            one_line(accuracy_caption(trials)), int(_LETTERS_AN_INCH * PAGE_INCHES)
        )
        figure.suptitle("\n".join(lines), x=0.01, ha="left", fontsize=8)
        figure.set_figheight(figure.get_figheight() + 0.14 * len(lines))
        figure.savefig(file, format=suffix[1:], dpi=200, metadata=_METADATA[suffix])


def accuracy_caption(trials: Trials) -> str:
    """Say what a comparison's figure shows, and how that was measured."""
    return f"Window accuracy{spread_name(trials)}. {method(trials)}"


def accuracy_figure(trials: Trials, width: float) -> Figure:
    """Draw a comparison's figure, so many inches wide. Call it within `drawing`."""
    return _curves(trials, width) if len(noise_levels(trials)) > 1 else _bars(trials.rows, width)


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
    figures.set_yticks(places, [*map(with_spread, rows)])
    figures.tick_params(length=0)
    figures.spines[:].set_visible(False)
    return figure


def _curves(trials: Trials, width: float) -> Figure:
    """Draw a panel a head and a curve a preset or, with one preset, a curve a head."""
    groups = by_recipe(trials.rows)
    presets, heads = (list(dict.fromkeys(names)) for names in zip(*groups, strict=True))
    is_by_head = len(presets) > 1
    titles, names = (heads, presets) if is_by_head else (presets, heads)
    columns = min(len(titles), max(1, int(width / _PANEL_INCHES)))
    lines = math.ceil(len(titles) / columns)
    labels = [*figure_names(names, int(7 * width)).values()]
    headings = figure_names(titles, int(10 * width / columns))
    across = max(1, min(len(names), int(width / (0.6 + 0.075 * max(map(len, labels))))))
    height = lines * (3.0 if columns == 1 else 2.4) + 0.2 * math.ceil(len(names) / across)
    figure = Figure((width, height + 0.2))
    panels = figure.subplots(lines, columns, squeeze=False, sharey=True).ravel()
    looks: dict[str, dict[str, Any]] = {
        name: {"color": colour, "marker": marker, "markersize": 4, "linewidth": 1.2}
        for (name, colour), marker in zip(colours(names).items(), cycle(_MARKERS))
    }
    places = _places(noise_levels(trials))
    for panel, title in zip(panels, titles, strict=False):
        for name in names:
            rows = groups[(name, title) if is_by_head else (title, name)]
            _curve(panel, rows, places, looks[name])
        _label_levels(panel, places)
        kind = "Head" if is_by_head else "Preset"
        panel.set_title(f"{kind}: {headings[title]}", loc="left")
        panel.grid(axis="y", color="0.9")
    for panel in panels[::columns]:
        panel.set_ylabel("Window accuracy (%)")
    low, high = panels[0].get_ylim()
    panels[0].set_ylim(max(low, 0), min(high, 100 + (100 - low) / 50))
    for spare in panels[len(titles) :]:
        spare.remove()
    _add_legend(figure, [*looks.values()], labels, across)
    return figure


def _label_levels(panel: Axes, places: dict[float | None, float]) -> None:
    ticks = ["none" if snr is None else f"{snr:g}".replace("-", "−") for snr in places]
    panel.set_xticks([*places.values()], ticks)
    panel.set_xlabel("Signal-to-noise ratio (dB)")


def _add_legend(
    figure: Figure, looks: list[dict[str, Any]], labels: list[str], across: int
) -> None:
    handles = [Line2D([], [], **look) for look in looks]
    legend = figure.legend(
        handles, ["name"] * len(labels), loc="outside lower center", ncols=across, frameon=False
    )
    # Set afterwards: some releases drop an entry whose label starts with an underscore.
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)


def _places(levels: list[float | None]) -> dict[float | None, float]:
    """Place the noise levels on the axis, from left to right. No noise is a step past the rest."""
    noisy = sorted(snr for snr in levels if snr is not None)
    places: dict[float | None, float] = {snr: snr for snr in noisy}
    if None in levels:
        places[None] = noisy[-1] + max(np.ptp(noisy) / min(max(len(noisy) - 1, 1), 6), 1)
    return places


def _curve(
    panel: Axes, rows: list[Trial], places: dict[float | None, float], look: dict[str, Any]
) -> None:
    rows = sorted(rows, key=lambda row: places[row.snr])
    x, (means, spreads) = [places[row.snr] for row in rows], _percentages(rows)
    panel.errorbar(x, means, spreads, capsize=2, elinewidth=0.8, linestyle="", **look)
    noisy = sum(row.snr is not None for row in rows)
    panel.plot(x[:noisy], means[:noisy], **look)
    # The way to no noise has no length in dB.
    panel.plot(x[noisy - 1 :], means[noisy - 1 :], linestyle=":", **look)


def _percentages(rows: list[Trial]) -> np.ndarray:
    return 100 * np.array([(row.window_accuracy, row.fold_std) for row in rows]).T
