"""The words, tables and figure of an evaluation, and of a model."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import matplotlib as mpl
import numpy as np

from torchentropy.archive import FeatureTable
from torchentropy.common.wording import counted, listing
from torchentropy.diagnosis.evaluation.scores import Evaluation, percent
from torchentropy.diagnosis.model import Model
from torchentropy.report.findings import data_name
from torchentropy.report.plots.style import Gallery, figure_names, spoken_names, tile
from torchentropy.report.tables import TextTable
from torchentropy.report.tensorboard import log_result

TOLD_PAIRS, LISTED_PAIRS = 3, 15
MAPPED_CLASSES = 10
_DIGITS_ACROSS = 30


def model_answer(model: Model) -> list[str]:
    """What was trained. It holds no accuracy, which only held-out data can give."""
    fewest = min(model.windows, key=model.windows.__getitem__)
    names = spoken_names(model.classes)
    return [
        f"This model chooses among {len(names)} classes: {listing(names.values(), 6)}.",
        "Training does not measure its accuracy: run the evaluate command on the same input.",
        f"The recipe {model.recipe} was fitted to {counted(sum(model.windows.values()), 'window')}"
        f". No class has fewer than {names[fewest]}, with {model.windows[fewest]:,}. The figures "
        "below show the training data.",
    ]


def evaluation_answer(evaluation: Evaluation) -> Iterator[str]:
    """The accuracy with its split, the errors, and the baseline."""
    shares, counts = evaluation.headline(), evaluation.confusion
    yield (
        f"{evaluation.recipe} gives the right class to {shares['windows']} of the windows and "
        f"{shares['recordings']} of the recordings. The test: {evaluation.split}."
    )
    tests = f"{counted(counts.sum(), 'tested window')}"
    if pairs := _confused(evaluation):
        names = spoken_names(evaluation.classes)
        told = [f"{names[a]} taken for {names[b]} ({count:,})" for a, b, count in pairs]
        others = f" and {counted(len(pairs) - TOLD_PAIRS, 'other pair')}" * bool(told[TOLD_PAIRS:])
        weakest = min(evaluation.recall, key=evaluation.recall.__getitem__)
        yield (
            f"{counts.sum() - counts.trace():,} of {tests} went wrong: "
            f"{'; '.join(told[:TOLD_PAIRS])}{others}. The weakest class is {names[weakest]}, with "
            f"{percent(evaluation.recall[weakest])} right."
        )
    else:
        yield f"None of {tests} went wrong."
    if evaluation.untested:
        yield f"Never tested, and so counted as missed: {listing(evaluation.untested)}."
    if plain := evaluation.baseline:
        lead = np.sign(plain.window_accuracy - evaluation.window_accuracy)
        how = {1: "does better", 0: "does as well", -1: "does worse"}[lead]
        yield f"A plain spectrum {how} in the same test, with {plain.headline()['windows']}."


def evaluation_sections(
    evaluation: Evaluation, order: Sequence[str] = ()
) -> Iterator[TextTable | Gallery]:
    """The accuracies beside the baseline's, and where the errors are. Classes count in `order`."""
    plain = evaluation.baseline
    recipes = {evaluation.recipe: evaluation, **({"spectrum baseline": plain} if plain else {})}
    rows = [(name, *one.headline().values()) for name, one in recipes.items()]
    yield TextTable("Accuracy", rows, ("Recipe", *map(str.capitalize, evaluation.headline())))
    totals = dict(zip(evaluation.classes, evaluation.confusion.sum(axis=1), strict=True))
    if pairs := _confused(evaluation):
        names = spoken_names(evaluation.classes)
        rows = [
            (f"{names[true]} taken for {names[chosen]}", f"{count:,} of {totals[true]:,}")
            for true, chosen, count in pairs[:LISTED_PAIRS]
        ]
        more = f", the commonest {LISTED_PAIRS} of {len(pairs):,}" * (len(pairs) > LISTED_PAIRS)
        yield TextTable(f"Errors{more}", rows, ("Confusion", "Windows"))
    yield _confusion(evaluation, order)
    header = ("Right", "Spectrum baseline")[: len(recipes)]
    rows = [
        (
            label,
            *(
                percent(one.recall[label]) if totals[label] else "never tested"
                for one in recipes.values()
            ),
        )
        for label in sorted(evaluation.classes, key=lambda one: evaluation.recall.get(one, -1))
    ]
    yield TextTable("Recall of each class, weakest first", rows, ("Class", *header))
    # A fold's accuracy would leave out the classes that were never tested.
    if len(evaluation.folds) > 1 and not evaluation.untested:
        rows = [
            (name, *(percent(one.folds[name]) for one in recipes.values()))
            for name in evaluation.folds
        ]
        yield TextTable("Accuracy of each fold", rows, ("Fold", *header))


def metrics_of(evaluation: Evaluation) -> dict[str, float | None]:
    """The figures by which TensorBoard compares runs, by name. None where there is none."""
    baseline = evaluation.baseline
    return {
        "accuracy": evaluation.window_accuracy,
        "accuracy of recordings": evaluation.recording_accuracy,
        "mean recall": evaluation.balanced_accuracy,
        "baseline accuracy": baseline.window_accuracy if baseline else None,
    }


def log_evaluation(logdir: Path, evaluation: Evaluation, table: FeatureTable) -> None:
    """Add its row to the HParams table."""
    rate = f" at {table.rate:g} Hz" if table.rate else ""
    windows = f"windows of {table.settings.window} every {table.settings.step}"
    # More columns would push the accuracy off the screen.
    settings = {
        "recipe": evaluation.recipe,
        "split": evaluation.split,
        "data": f"{data_name(table)}: {', '.join(table.channels)}{rate}, {windows}",
    }
    log_result(logdir, f"{evaluation.recipe} result", settings, metrics_of(evaluation))


def _confused(evaluation: Evaluation) -> list[tuple[str, str, int]]:
    """The true class, the chosen one and the count of each kind of error, the commonest first."""
    classes, counts = evaluation.classes, evaluation.confusion
    pairs = [(classes[a], classes[b], int(counts[a, b])) for a, b in np.argwhere(counts) if a != b]
    return sorted(pairs, key=lambda pair: -pair[2])


def _confusion(evaluation: Evaluation, order: Sequence[str]) -> Gallery:
    classes, counts = evaluation.classes, evaluation.confusion
    shares = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
    erring = [label for *pair, _ in _confused(evaluation) for label in pair]
    chosen = [*dict.fromkeys([*erring, *classes])][:MAPPED_CLASSES]
    shown = sorted(map(classes.index, chosen))
    counts, shares = (one[np.ix_(shown, shown)] for one in (counts, shares))
    # Even one error must catch the eye.
    tints = mpl.colormaps["Reds"](0.2 + 0.7 * shares)
    tints[np.diag_indices(len(shown))] = mpl.colormaps["Blues"](0.1 + 0.7 * shares.diagonal())
    tints[counts == 0] = 1
    figure, axes = tile(height=1.3 + 0.24 * len(shown))
    axes.imshow(tints, interpolation="none", aspect="auto")
    has_room = len(shown) * len(str(counts.max())) <= _DIGITS_ACROSS
    for row, column in np.argwhere(counts):
        share = int(100 * shares[row, column]) or "<1"
        text = f"{counts[row, column] if has_room else share}"
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column, row, text, ha="center", va="center", color=colour, size=8)
    names = figure_names([*dict.fromkeys([*order, *classes])], 16 if len(shown) > 6 else 22)
    letters = [chr(ord("A") + place) for place in range(len(shown))]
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
