"""The accuracies of many recipes as a heat map, and the grid of settings that they may form."""

import math
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from torchentropy.diagnosis.evaluation.scores import percent
from torchentropy.diagnosis.evaluation.settings import Setting, differing
from torchentropy.diagnosis.evaluation.tables import (
    by_recipe,
    cleanness,
    level_name,
    mark,
    noise_levels,
)
from torchentropy.diagnosis.evaluation.trials import Trial, Trials
from torchentropy.report.plots.style import figure_names

_CELL_INCHES, _LINE_INCHES = 0.55, 0.27


class Grid(NamedTuple):
    """Recipes that differ in two things: their titles, and each recipe's rows by its two values."""

    down: str
    across: str
    rows: dict[tuple[str, str], list[Trial]]

    def values(self, axis: int) -> list[str]:
        """Return the values down (0) or across (1), in the order given."""
        return list(dict.fromkeys(key[axis] for key in self.rows))


def find_grid(trials: Trials) -> Grid | None:
    """Return the grid of two settings that tells all recipes apart, or of presets and heads."""
    recipes = by_recipe(trials.rows)
    settings = differing([row.settings for row in trials.rows])
    if len(settings) == 2:
        rows = {}
        for own in recipes.values():
            down, across = (_value_text(own[0].settings.get(name)) for name in settings)
            rows[down, across] = own
        if len(rows) == len(recipes):
            first, second = settings.values()
            return Grid(first, second, rows)
    grid = Grid("Preset", "Head", recipes)
    return grid if min(len(grid.values(0)), len(grid.values(1))) > 1 else None


def heat_map(trials: Trials, width: float) -> Figure:
    """Draw a grid with a panel for each noise level, or else the recipes against the levels."""
    levels = sorted(noise_levels(trials), key=cleanness)
    if grid := find_grid(trials):
        panels = {
            level_name(snr): {
                key: [row for row in rows if row.test_snr == snr] for key, rows in grid.rows.items()
            }
            for snr in levels
        }
    else:
        cells = {
            (" + ".join(names), level_name(row.test_snr)): [row]
            for names, rows in by_recipe(trials.rows).items()
            for row in sorted(rows, key=lambda row: cleanness(row.test_snr))
        }
        grid, panels = Grid("", "", cells), {"": cells}
    inches = 0.5 + _CELL_INCHES * len(grid.values(1))
    columns = min(len(panels), max(1, int((width - 1.2) / inches)))
    lines = math.ceil(len(panels) / columns)
    figure = Figure((width, max(1.8, lines * (0.8 + _LINE_INCHES * len(grid.values(0))))))
    places = figure.subplots(lines, columns, squeeze=False, sharey=True).ravel()
    accuracies = [100 * row.window_accuracy for row in trials.rows]
    limits = min(min(accuracies), max(accuracies) - 1), max(accuracies)
    for axes, (title, rows) in zip(places, panels.items(), strict=False):
        image = _panel(axes, grid._replace(rows=rows), limits, width, columns)
        if len(panels) > 1:
            axes.set_title(title, loc="left")
    for axes in places[::columns]:
        axes.set_ylabel(grid.down)
    for spare in places[len(panels) :]:
        spare.remove()
    figure.colorbar(image, ax=[*places[: len(panels)]], label="Window accuracy (%)")
    return figure


def _panel(
    axes: Axes, grid: Grid, limits: tuple[float, float], width: float, columns: int
) -> AxesImage:
    down, across = grid.values(0), grid.values(1)
    shown = np.full((len(down), len(across)), np.nan)
    size = min(8, 11 * (width - 1.5) / columns / len(across) / _CELL_INCHES)
    for (first, second), [row] in grid.rows.items():
        line, column = down.index(first), across.index(second)
        shown[line, column] = 100 * row.window_accuracy
        colour = "white" if shown[line, column] > np.average(limits, weights=(2, 3)) else "black"
        text = percent(row.window_accuracy).removesuffix("%") + mark(row)
        axes.text(column, line, text, ha="center", va="center", color=colour, size=size)
    axes.set_yticks(range(len(down)), figure_names(down, int(4 * width)).values())
    letters = max(8, int(10 * (width - 1.5) / columns / len(across)))
    axes.set_xticks(range(len(across)), figure_names(across, letters).values(), size=size)
    axes.set_xlabel(grid.across)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    return axes.imshow(shown, "Blues", aspect="auto", vmin=limits[0], vmax=limits[1])


def _value_text(value: Setting) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
