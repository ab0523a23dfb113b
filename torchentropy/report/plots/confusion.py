"""An evaluation's confusion matrix, as a figure."""

from collections.abc import Sequence
from string import ascii_uppercase

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from torchentropy.diagnosis.evaluation.scores import Evaluation
from torchentropy.report.plots.style import figure_names, tile
from torchentropy.report.sections import Gallery

DRAWN_CLASSES = 10
_DIGITS_ACROSS = 30


def confusion_gallery(
    evaluation: Evaluation, confused: Sequence[str], order: Sequence[str]
) -> Gallery:
    """Draw the confusion matrix, with the true classes in its rows.

    Args:
        confused: The classes to keep first, if there are too many to draw.
        order: The classes as the page's other figures number them.
    """
    classes, confusion = evaluation.classes, evaluation.confusion
    kept = [*dict.fromkeys([*confused, *classes])][:DRAWN_CLASSES]
    shown = sorted(map(classes.index, kept))
    counts, totals = confusion[np.ix_(shown, shown)], confusion[shown].sum(axis=1)
    columns = [*ascii_uppercase[: len(shown)]]
    names = figure_names([*dict.fromkeys([*order, *classes])], 16 if len(shown) > 6 else 22)
    rows = [f"{names[classes[at]]} ({letter})" for at, letter in zip(shown, columns, strict=True)]
    if len(shown) < len(classes):
        counts, columns = np.c_[counts, totals - counts.sum(axis=1)], [*columns, "…"]
    has_room = len(columns) * len(str(counts.max())) <= _DIGITS_ACROSS
    figure, axes = tile(height=1.3 + 0.24 * len(shown))
    _draw(axes, counts, rows, columns, in_percent=not has_room, size=8)
    unit = "" if has_room else " in percent of their class"
    caption = f"Tested windows{unit}, over all folds. Blue is right, and red is an error."
    if len(shown) < len(classes):
        caption += (
            f" These are {len(shown)} of {len(classes)} classes, first the most confused. The last "
            "column is all the others."
        )
    return Gallery("Confusion matrix", caption, {"windows": figure})


def confusion_figure(evaluation: Evaluation, width: float) -> Figure:
    """Draw the whole confusion matrix in percent, at most so many inches wide."""
    count = len(evaluation.classes)
    names = [*figure_names(evaluation.classes, 20).values()]
    side = min(width, max(4.0, 1.8 + 0.42 * count))
    figure = Figure((side, 0.9 * side))
    axes, size = figure.subplots(), min(9, 30 * (side - 1.5) / count)
    _draw(axes, evaluation.confusion, names, names, in_percent=True, size=size)
    axes.tick_params(labelsize=min(9, 1.5 * size))
    axes.set_xticks(range(count), names, rotation=45, ha="right", rotation_mode="anchor")
    return figure


def _draw(
    axes: Axes,
    counts: np.ndarray,
    rows: list[str],
    columns: list[str],
    in_percent: bool,
    size: float,
) -> None:
    """Draw counts whose rows each hold all the tested windows of a class."""
    totals = np.maximum(1, counts.sum(axis=1, keepdims=True))
    shares = counts / totals
    axes.imshow(_tints(shares), interpolation="none", aspect="auto")
    for row, column in np.argwhere(counts):
        share = shares[row, column]
        text = _percentage(share) if in_percent else str(counts[row, column])
        colour = "white" if share > 0.6 else "black"
        axes.text(column, row, text, ha="center", va="center", color=colour, size=size)
    axes.set_xticks(range(len(columns)), columns)
    axes.set_yticks(range(len(rows)), rows)
    axes.set(xlabel="Chosen class", ylabel="True class")
    axes.spines[:].set_visible(True)


def _percentage(share: float) -> str:
    """Round a share to a whole percentage, which is 100 only for all and never 0."""
    if share < 0.01:
        return "<1"
    return "100" if share == 1 else str(min(99, round(100 * share)))


def _tints(shares: np.ndarray) -> np.ndarray:
    """Colour the diagonal blue, errors red and empty cells white. Even one error must show."""
    tints = mpl.colormaps["Reds"](0.2 + 0.7 * shares)
    tints[np.diag_indices(len(shares))] = mpl.colormaps["Blues"](0.1 + 0.7 * shares.diagonal())
    tints[shares == 0] = 1
    return tints
