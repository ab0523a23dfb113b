"""An evaluation's confusion matrix, as a figure."""

from collections.abc import Sequence
from functools import partial

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from torchentropy.diagnosis.evaluation.scores import Evaluation
from torchentropy.report.plots.style import NARROW_INCHES, chart, figure_names
from torchentropy.report.sections import Chart, Gallery

#: So many classes fit a figure as wide as a phone, with a number in every cell.
FEW_CLASSES = 10
#: Of more classes, only the weakest get a row. Every class has a column.
MOST_ROWS = 50
_DIGITS_ACROSS = 30
# The size of the lettering in points, and the width of one of its letters in inches.
_SIZE, _LETTER_INCHES = 8, 0.072


def confusion_section(evaluation: Evaluation, order: Sequence[str] = ()) -> Chart | Gallery:
    """Draw the confusion matrix, with the true classes in its rows.

    Args:
        order: The classes as the page's other figures number them.
    """
    title, count = "Confusion matrix", len(evaluation.classes)
    digits = count * len(str(evaluation.confusion.max()))
    in_percent = count > FEW_CLASSES or digits > _DIGITS_ACROSS
    draw = partial(_page_figure, evaluation, order, in_percent)
    unit = " in percent of their class" if in_percent else ""
    caption = f"Tested windows{unit}, over all folds. Blue is right, and red is an error."
    if count <= FEW_CLASSES:
        return Gallery(title, caption, {"windows": draw(NARROW_INCHES)})
    caption += " Each row ends with its recall."
    if count > MOST_ROWS:
        caption += f" The rows are the weakest {MOST_ROWS} of {count} classes."
    return chart(title, caption, draw)


def _page_figure(
    evaluation: Evaluation, order: Sequence[str], in_percent: bool, width: float
) -> Figure:
    listed = [*dict.fromkeys([*order, *evaluation.classes])]
    numbers = {label: number for number, label in enumerate(listed, 1)}
    columns = sorted(evaluation.classes, key=numbers.__getitem__)
    weakest = sorted(columns, key=lambda label: evaluation.recall.get(label, 0))[:MOST_ROWS]
    rows = sorted(weakest, key=numbers.__getitem__)
    names = figure_names(listed, int(4 * width) if len(columns) > 6 else 22)
    labels = [_numbered(names[label], numbers[label]) for label in rows]
    has_recalls = len(columns) > FEW_CLASSES
    margins = 0.9 if has_recalls else 0.45
    # In letters, across the matrix and across one of its cells.
    letters = (width - margins) / _LETTER_INCHES - max(map(len, labels))
    room = letters / len(columns)

    figure = Figure((width, 1.1 + (0.19 if has_recalls else 0.26) * len(rows)))
    axes = figure.subplots()
    positions = [[evaluation.classes.index(label) for label in side] for side in (rows, columns)]
    counts = evaluation.confusion[np.ix_(*positions)]
    is_right = np.equal.outer(*positions)
    _draw(axes, counts, is_right, in_percent, _SIZE, room if has_recalls else np.inf)
    if max(len(names[label]) for label in columns) + 1 <= room:
        labels, ticks = [names[label] for label in rows], [names[label] for label in columns]
    else:
        ticks = [str(numbers[label]) for label in columns]
    axes.set_yticks(range(len(rows)), labels, size=_SIZE)
    step = int(np.ceil(1.2 * len(str(len(listed))) / room)) if has_recalls else 1
    axes.set_xticks(range(0, len(columns), step), ticks[::step], size=_SIZE)
    if has_recalls:
        _add_recalls(axes, [evaluation.recall.get(label) for label in rows])
    return figure


def _numbered(name: str, number: int) -> str:
    return name if name.endswith(f" #{number}") else f"{name} #{number}"


def _add_recalls(axes: Axes, recalls: list[float | None]) -> None:
    texts = ["-" if share is None else f"{_percentage(share)}%" for share in recalls]
    beside = axes.secondary_yaxis("right")
    beside.set_yticks(range(len(texts)), texts, size=_SIZE)
    beside.tick_params(length=0)


def confusion_figure(evaluation: Evaluation, width: float) -> Figure:
    """Draw the whole confusion matrix in percent, at most so many inches wide."""
    count = len(evaluation.classes)
    names = [*figure_names(evaluation.classes, 20).values()]
    side = min(width, max(4.0, 1.8 + 0.42 * count))
    figure = Figure((side, 0.9 * side))
    axes, size = figure.subplots(), min(9, 30 * (side - 1.5) / count)
    _draw(axes, evaluation.confusion, np.eye(count, dtype=bool), True, size, np.inf)
    axes.set_yticks(range(count), names)
    axes.tick_params(labelsize=min(9, 1.5 * size))
    axes.set_xticks(range(count), names, rotation=45, ha="right", rotation_mode="anchor")
    return figure


def _draw(
    axes: Axes, counts: np.ndarray, is_right: np.ndarray, in_percent: bool, size: float, room: float
) -> None:
    """Draw all the tested windows of a class in each row. A cell has `room` for so many digits."""
    shares = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
    axes.imshow(_tints(shares, is_right), interpolation="none", aspect="auto")
    for row, column in np.argwhere(counts):
        share = shares[row, column]
        text = _percentage(share) if in_percent else str(counts[row, column])
        if max(2, len(text)) <= room:  # Lone digits would draw the eye to the least errors.
            colour = "white" if share > 0.6 else "black"
            axes.text(column, row, text, ha="center", va="center", color=colour, size=size)
    axes.set(xlabel="Chosen class", ylabel="True class")
    axes.spines[:].set_visible(True)


def _percentage(share: float) -> str:
    """Round a share to a whole percentage, which is 100 only for all and 0 only for none."""
    if 0 < share < 0.01:
        return "<1"
    return "100" if share == 1 else str(min(99, round(100 * share)))


def _tints(shares: np.ndarray, is_right: np.ndarray) -> np.ndarray:
    """Colour the right cells blue, errors red and empty cells white. Even one error must show."""
    tints = mpl.colormaps["Reds"](0.2 + 0.7 * shares)
    tints[is_right] = mpl.colormaps["Blues"](0.1 + 0.7 * shares[is_right])
    tints[shares == 0] = 1
    return tints
