"""What the page of features says and shows of an evaluation, and of a model."""

from collections.abc import Iterator, Sequence

import numpy as np

from torchentropy.common.wording import counted, listing
from torchentropy.diagnosis.evaluation.scores import Evaluation, Scores, percent
from torchentropy.diagnosis.model import Model
from torchentropy.report.names import spoken_names
from torchentropy.report.plots.confusion import confusion_section
from torchentropy.report.sections import Section, TextTable

TOLD_PAIRS, LISTED_PAIRS = 3, 15


def model_answer(model: Model) -> list[str]:
    """Say what was trained, with no accuracy, which only held-out data can give."""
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
    """Say what the accuracy is and how it was tested, what went wrong, and how a baseline does."""
    shares = evaluation.headline()
    yield (
        f"{evaluation.recipe} gives the right class to {shares['windows']} of the windows and "
        f"{shares['recordings']} of the recordings. The test: {evaluation.split}."
    )
    yield _error_words(evaluation)
    if evaluation.untested:
        yield f"Never tested, and so counted as missed: {listing(evaluation.untested)}."
    if words := evaluation.baseline_words():
        yield words


def evaluation_sections(evaluation: Evaluation, order: Sequence[str] = ()) -> Iterator[Section]:
    """Show the accuracies beside the baseline's, and the errors. `order` numbers the classes."""
    results: dict[str, Scores] = {evaluation.recipe: evaluation}
    if evaluation.baseline:
        results["spectrum baseline"] = evaluation.baseline
    shown = [*evaluation.headline()]
    if len(evaluation.folds) == 1:
        shown = [name for name in shown if not name.endswith("fold")]
    rows = [(name, *map(result.headline().get, shown)) for name, result in results.items()]
    yield TextTable("Accuracy", rows, ("Recipe", *map(str.capitalize, shown)))
    yield from error_sections(evaluation, order)
    beside = ["Spectrum baseline"] if evaluation.baseline else []
    rows = []
    for label in sorted(evaluation.classes, key=lambda label: evaluation.recall.get(label, -1)):
        recalls = (
            percent(result.recall[label]) if label in result.recall else "never tested"
            for result in results.values()
        )
        rows.append(
            (label, *recalls, percent(evaluation.precision[label]), percent(evaluation.f1[label]))
        )
    header = "Class", "Recall", *beside, "Precision", "F1"
    yield TextTable("Recall of each class, weakest first", rows, header, is_numeric=True)
    # A fold's accuracy would leave out the classes that were never tested.
    if len(evaluation.folds) > 1 and not evaluation.untested:
        rows = [
            (fold, *(percent(result.folds[fold]) for result in results.values()))
            for fold in evaluation.folds
        ]
        yield TextTable("Accuracy of each fold", rows, ("Fold", "Accuracy", *beside))


def error_sections(evaluation: Evaluation, order: Sequence[str] = ()) -> Iterator[Section]:
    """List the commonest errors, and draw the confusion matrix."""
    if errors := _errors(evaluation):
        yield _errors_table(evaluation, errors)
    yield confusion_section(evaluation, order)


def _errors(evaluation: Evaluation) -> list[tuple[str, str, int]]:
    """Return the true class, the chosen one and the count of each error, the commonest first."""
    classes, counts = evaluation.classes, evaluation.confusion
    errors = [
        (classes[true], classes[chosen], int(counts[true, chosen]))
        for true, chosen in np.argwhere(counts)
        if true != chosen
    ]
    return sorted(errors, key=lambda error: -error[2])


def _error_words(evaluation: Evaluation) -> str:
    counts, errors = evaluation.confusion, _errors(evaluation)
    tested = counted(counts.sum(), "tested window")
    if not errors:
        return f"None of {tested} went wrong."
    names = spoken_names(evaluation.classes)
    told = "; ".join(
        f"{names[true]} taken for {names[chosen]} ({count:,})"
        for true, chosen, count in errors[:TOLD_PAIRS]
    )
    if len(errors) > TOLD_PAIRS:
        told += f" and {counted(len(errors) - TOLD_PAIRS, 'other pair')}"
    weakest = min(evaluation.recall, key=evaluation.recall.__getitem__)
    return (
        f"{counts.sum() - counts.trace():,} of {tested} went wrong: {told}. The weakest class is "
        f"{names[weakest]}, with {percent(evaluation.recall[weakest])} right."
    )


def _errors_table(evaluation: Evaluation, errors: list[tuple[str, str, int]]) -> TextTable:
    totals = dict(zip(evaluation.classes, evaluation.confusion.sum(axis=1), strict=True))
    names = spoken_names(evaluation.classes)
    rows = [
        (f"{names[true]} taken for {names[chosen]}", f"{count:,} of {totals[true]:,}")
        for true, chosen, count in errors[:LISTED_PAIRS]
    ]
    title = "Errors"
    if len(errors) > LISTED_PAIRS:
        title += f", the commonest {LISTED_PAIRS} of {len(errors):,}"
    return TextTable(title, rows, ("Confusion", "Windows"))
