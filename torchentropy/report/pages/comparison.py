"""The page of a comparison: which recipe leads, and each one's accuracy and time."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from torchentropy.common.wording import listing, sentence
from torchentropy.diagnosis.evaluation.arrays import IN_MEMORY
from torchentropy.diagnosis.evaluation.scores import percent
from torchentropy.diagnosis.evaluation.tables import (
    BEST,
    NAME_COLUMNS,
    NO_KERNEL,
    best_row,
    caption,
    cells,
    cleanness,
    level_name,
    method,
    noise_levels,
    spread_name,
)
from torchentropy.diagnosis.evaluation.trials import Trial, Trials
from torchentropy.diagnosis.examples import recipe_name
from torchentropy.monitoring.inspection.overview import Overview
from torchentropy.report.findings.inputs import data_name, input_words
from torchentropy.report.pages.glossary import OF_COMPARISONS, terms_table
from torchentropy.report.pages.skeleton import Page
from torchentropy.report.plots.comparison import accuracy_caption, accuracy_figure, default_kind
from torchentropy.report.plots.confusion import confusion_gallery
from torchentropy.report.plots.style import chart
from torchentropy.report.sections import Section, TextTable


def comparison_page(trials: Trials) -> Page:
    """Make the page of a comparison."""
    name = data_name(trials.table)
    return Page(
        f"Comparison on {name}",
        _answer(trials),
        f"Input: {name}." if name == IN_MEMORY else input_words(Overview(trials.table)),
        [*_sections(trials)],
        [*map(sentence, trials.notes)],
    )


def _answer(trials: Trials) -> list[str]:
    """Say who leads with the least noise and with the most, and how that was measured."""
    levels = sorted(noise_levels(trials), key=cleanness)
    leads = [
        _lead([row for row in trials.rows if row.test_snr == snr], is_sweep=len(levels) > 1)
        for snr in dict.fromkeys([levels[-1], levels[0]])
    ]
    return [*leads, method(trials)]


def _lead(rows: list[Trial], is_sweep: bool) -> str:
    best, *rest = sorted(rows, key=lambda row: -row.window_accuracy)
    name = recipe_name(best.preset, best.head)
    if best.test_snr is not None:
        setting = f"At {level_name(best.test_snr)} SNR, "
    else:
        setting = "Without noise, " if is_sweep else ""
    result = f"{percent(best.window_accuracy)} of the held-out windows right"
    if not rest:
        return f"{setting}{name} gets {result}."
    if ties := [recipe_name(row.preset, row.head) for row in rest if row.is_best]:
        text = f"{setting}{listing([name, *ties])} share the lead, with {result}."
    else:
        text = f"{setting}{name} does best, with {result}."
    behind = [row for row in rest if not row.is_best]
    if not behind:
        return text
    second = behind[0]
    text += (
        f" Next is {recipe_name(second.preset, second.head)}, with "
        f"{percent(second.window_accuracy)}. Its gap is {second.gap}."
    )
    if len(behind) > 1 and second.gap and second.gap.significant is not None:
        worse = sum(bool(row.gap and row.gap.significant) for row in behind)
        text += f" Significantly worse than the best: {worse} of the {len(rest)} other rows."
    return text


def _sections(trials: Trials) -> Iterator[Section]:
    kind = default_kind(trials)
    yield chart("Accuracy", accuracy_caption(trials, kind), partial(accuracy_figure, trials, kind))
    yield _accuracy_table(trials)
    details = [
        (row.recipe, *row.headline().values(), _gap(row), _weakest(row), *_times(row))
        for row in trials.rows
    ]
    shares = [name.capitalize() for name in trials.rows[0].headline()]
    header = ["Recipe", *shares, "Gap to best", "Weakest class", "Features (s)", "Head (s)"]
    yield TextTable("Each row", details, header)
    best = best_row(trials.rows)
    gallery = confusion_gallery(best, sorted(best.recall, key=best.recall.__getitem__), ())
    yield replace(gallery, caption=f"Of {best.recipe}. {gallery.caption}")
    yield terms_table(OF_COMPARISONS)


def _accuracy_table(trials: Trials) -> TextTable:
    header, lines = cells(trials)
    rows = [[recipe_name(*line[:NAME_COLUMNS]), *line[NAME_COLUMNS:]] for line in lines]
    bold = set()
    for number, row in enumerate(rows):
        for column, cell in enumerate(row[1:], 1):
            if cell.endswith(BEST):
                bold |= {(number, 0), (number, column)}
    return TextTable(
        f"Accuracy in percent{spread_name(trials)}",
        rows,
        ["Recipe", *header[NAME_COLUMNS:]],
        is_numeric=True,
        bold=bold,
        caption=caption(trials),
    )


def _gap(row: Trial) -> str:
    return row.gap.interval() if row.gap else "-"


def _weakest(row: Trial) -> str:
    label = min(row.recall, key=row.recall.__getitem__)
    return "-" if row.recall[label] == 1 else f"{label}, {percent(row.recall[label])}"


def _times(row: Trial) -> tuple[str, str]:
    features = "stored" if row.feature_seconds is None else f"{row.feature_seconds:.2f}"
    if row.has_kernel is False:
        features += NO_KERNEL
    return features, f"{row.fit_seconds + row.predict_seconds:.2f}"
