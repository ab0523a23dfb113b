"""The figure of a diagnosis: a mark for each recording, in the row of its outcome."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from torchentropy.report.plots.style import MOST_VECTOR_MARKS, NARROW_INCHES, RED, figure_names

DRAWN_OUTCOMES = 20
#: The outcomes that are no class. No class's name has a line break.
UNKNOWN, OTHER_LEVEL, ERROR = "unknown\n", "only the level is off\n", "no diagnosis\n"
_COLOURS = {UNKNOWN: RED, OTHER_LEVEL: RED, ERROR: "0.5"}


def outcomes_figure(outcomes: Sequence[str], order: Sequence[str], width: float) -> Figure:
    """Draw each recording's outcome against its number, with a row for the first of `order`."""
    shown = order[:DRAWN_OUTCOMES]
    figure = Figure((width, 0.8 + 0.25 * len(shown)))
    axes = figure.subplots()
    is_dense = len(outcomes) > MOST_VECTOR_MARKS
    for row, outcome in enumerate(shown):
        numbers = np.flatnonzero(np.array(outcomes) == outcome) + 1
        heights, colour = np.full(len(numbers), row), _COLOURS.get(outcome, "C0")
        axes.plot(numbers, heights, "|", ms=11, mew=2, color=colour, rasterized=is_dense)
    names = figure_names(order, 22 if width == NARROW_INCHES else 44)
    axes.set_yticks(range(len(shown)), [names[outcome].strip() for outcome in shown])
    axes.set(ylim=(len(shown) - 0.5, -0.5), xlabel="Recording number", ylabel="Verdict")
    axes.xaxis.set_major_locator(MaxNLocator(int(width), integer=True))
    return figure
