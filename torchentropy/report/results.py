"""The tables and figures of an evaluation, and of a model."""

from collections.abc import Iterator

import numpy as np
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from torchentropy.diagnosis.evaluation import BASELINE, Evaluation, Scores
from torchentropy.diagnosis.model import Model
from torchentropy.report.excerpt import spread
from torchentropy.report.style import Chart, heat_map, panels, short
from torchentropy.report.tables import TextTable

MOST_BARS = 48
BAR_COLOURS = ("C0", "0.7")


def model_sections(model: Model) -> Iterator[TextTable]:
    """What was trained. It holds no accuracy, which only held-out data can give."""
    rows = [
        ("Recipe", model.recipe),
        ("Classes", len(model.classes)),
        ("Training windows", f"{sum(model.windows.values()):,}"),
        ("Accuracy", "not measured by training; run torchentropy evaluate"),
    ]
    yield TextTable("Model", [*rows, *(("Note", note) for note in model.notes)])


def evaluation_sections(evaluation: Evaluation) -> Iterator[TextTable | Chart]:
    """The accuracies beside the baseline's, with the split that they come from."""
    recipes: dict[str, Scores] = {evaluation.recipe: evaluation}
    if evaluation.baseline:
        recipes[f"{BASELINE} (baseline)"] = evaluation.baseline
    notes = [("Note", note) for note in evaluation.notes]
    yield TextTable("Test", [("Split", evaluation.split), *notes])
    yield TextTable(
        "Accuracy",
        [(name, *one.headline().values()) for name, one in recipes.items()],
        ("Recipe", "Windows", "Recordings", "Mean recall", "Worst fold", "Best fold"),
    )
    yield _confusion(evaluation)
    yield _recall_and_folds(recipes)


def metrics_of(evaluation: Evaluation | None) -> dict[str, float | None]:
    """The figures by which TensorBoard compares runs; None where there is none."""
    baseline = evaluation.baseline if evaluation else None
    return {
        "accuracy/windows": evaluation.window_accuracy if evaluation else None,
        "accuracy/recordings": evaluation.recording_accuracy if evaluation else None,
        "accuracy/mean recall": evaluation.balanced_accuracy if evaluation else None,
        "accuracy/baseline windows": baseline.window_accuracy if baseline else None,
    }


def _confusion(evaluation: Evaluation) -> Chart:
    counts = evaluation.confusion
    shares = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
    cells = np.where(counts > 0, counts.astype(str), "")
    figure, axes = heat_map(shares, evaluation.classes, cells, cmap="Blues", vmin=0, vmax=1)
    axes.set(xlabel="Chosen class", ylabel="True class")
    caption = (
        f"Test windows of {evaluation.recipe} over all folds, {evaluation.split}. "
        "The colour is the share of the true class."
    )
    return Chart("Confusion matrix", caption, figure)


def _recall_and_folds(recipes: dict[str, Scores]) -> Chart:
    studies = {
        "Recall of each class": [scores.recall for scores in recipes.values()],
        "Window accuracy of each fold": [scores.folds for scores in recipes.values()],
    }
    longest = max(len(series[0]) for series in studies.values())
    figure, axes = panels(2, 2, 0.8 + 0.28 * min(longest, MOST_BARS))
    for panel, (title, series) in zip(axes, studies.items(), strict=True):
        names = np.array([*series[0]], object)[spread(len(series[0]), MOST_BARS)]
        places, height = np.arange(len(names)), 0.8 / len(series)
        for index, (shares, colour) in enumerate(zip(series, BAR_COLOURS, strict=False)):
            bars = [shares[name] for name in names]
            panel.barh(places - 0.4 + index * height, bars, height, align="edge", color=colour)
        panel.set_yticks(places, [short(name) for name in names])
        panel.set(xlim=(0, 1), ylim=(len(names) - 0.5, -0.5))
        panel.xaxis.set_major_formatter(PercentFormatter(1))
        panel.set_title(title, loc="left")
    handles = [Patch(color=colour) for colour in BAR_COLOURS[: len(recipes)]]
    figure.legend(handles, recipes, loc="outside lower center", ncols=2, frameon=False)
    return Chart("Recall and folds", "A mean can hide one weak class or condition.", figure)
