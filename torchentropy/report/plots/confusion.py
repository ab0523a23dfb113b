"""An evaluation's confusion matrix, as a figure."""

from collections.abc import Sequence
from string import ascii_uppercase

import matplotlib as mpl
import numpy as np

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
    classes = evaluation.classes
    kept = [*dict.fromkeys([*confused, *classes])][:DRAWN_CLASSES]
    shown = sorted(map(classes.index, kept))
    counts = evaluation.confusion[np.ix_(shown, shown)]
    shares = counts / np.maximum(1, evaluation.confusion.sum(axis=1, keepdims=True))[shown]
    figure, axes = tile(height=1.3 + 0.24 * len(shown))
    axes.imshow(_tints(shares), interpolation="none", aspect="auto")
    has_room = len(shown) * len(str(counts.max())) <= _DIGITS_ACROSS
    for row, column in np.argwhere(counts):
        percentage = int(100 * shares[row, column]) or "<1"
        text = f"{counts[row, column] if has_room else percentage}"
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column, row, text, ha="center", va="center", color=colour, size=8)
    names = figure_names([*dict.fromkeys([*order, *classes])], 16 if len(shown) > 6 else 22)
    letters = [*ascii_uppercase[: len(shown)]]
    rows = [f"{names[classes[at]]} ({letter})" for at, letter in zip(shown, letters, strict=True)]
    axes.set_xticks(range(len(shown)), letters)
    axes.set_yticks(range(len(shown)), rows)
    axes.set(xlabel="Chosen class", ylabel="True class")
    axes.spines[:].set_visible(True)
    unit = "" if has_room else " in percent of their class"
    caption = f"Tested windows{unit}, over all folds. Blue is right, and red is an error."
    if len(shown) < len(classes):
        caption += f" These are {len(shown)} of {len(classes)} classes, first the most confused."
    return Gallery("Confusion matrix", caption, {"windows": figure})


def _tints(shares: np.ndarray) -> np.ndarray:
    """Colour the diagonal blue, errors red and empty cells white. Even one error must show."""
    tints = mpl.colormaps["Reds"](0.2 + 0.7 * shares)
    tints[np.diag_indices(len(shares))] = mpl.colormaps["Blues"](0.1 + 0.7 * shares.diagonal())
    tints[shares == 0] = 1
    return tints
