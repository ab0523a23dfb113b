"""The page of a comparison: which recipe leads, and each one's accuracy and time."""

from collections.abc import Iterator
from functools import partial

from torchentropy.common.wording import sentence
from torchentropy.diagnosis.evaluation.scores import percent
from torchentropy.diagnosis.evaluation.tables import (
    cells,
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
from torchentropy.report.plots.comparison import accuracy_caption, accuracy_figure
from torchentropy.report.plots.style import chart
from torchentropy.report.sections import Section, TextTable


def comparison_page(trials: Trials) -> Page:
    """Make the page of a comparison."""
    return Page(
        f"Comparison on {data_name(trials.table)}",
        _answer(trials),
        input_words(Overview(trials.table)),
        [*_sections(trials)],
        [*map(sentence, trials.notes)],
    )


def _answer(trials: Trials) -> list[str]:
    """Say who leads with the least noise and with the most, and how that was measured."""
    levels = sorted(noise_levels(trials), key=lambda snr: (snr is None, snr))
    leads = [
        _lead([row for row in trials.rows if row.snr == snr], is_sweep=len(levels) > 1)
        for snr in dict.fromkeys([levels[-1], levels[0]])
    ]
    return [*leads, method(trials)]


def _lead(rows: list[Trial], is_sweep: bool) -> str:
    best, *rest = sorted(rows, key=lambda row: -row.window_accuracy)
    name = recipe_name(best.preset, best.head)
    if best.snr is not None:
        setting = f"At {level_name(best.snr)} SNR, "
    else:
        setting = "Without noise, " if is_sweep else ""
    result = f"{percent(best.window_accuracy)} of the held-out windows right"
    if not rest:
        return f"{setting}{name} gets {result}."
    second, gap = rest[0], best.window_accuracy - rest[0].window_accuracy
    other = recipe_name(second.preset, second.head)
    if not gap:
        ties = sum(row.window_accuracy == best.window_accuracy for row in rest) - 1
        names = f"{name}, {other} and {ties} more" if ties else f"{name} and {other}"
        return f"{setting}{names} share the lead, with {result}."
    wins = sum(best.folds[fold] > second.folds[fold] for fold in best.folds)
    text = (
        f"{setting}{name} does best, with {result}. Next is {other}, with "
        f"{percent(second.window_accuracy)}; it is behind in {wins} of {len(best.folds)} splits."
    )
    if gap <= max(best.fold_std, second.fold_std):
        text += " That gap is within the spread, so it may be chance."
    return text


def _sections(trials: Trials) -> Iterator[Section]:
    yield chart("Accuracy", accuracy_caption(trials), partial(accuracy_figure, trials))
    header, lines = cells(trials)
    lines = [[cell.replace(" ± ", "\xa0±\xa0") for cell in line] for line in lines]
    yield TextTable(f"Accuracy in percent{spread_name(trials)}", lines, header)
    details = [
        (row.recipe, *row.headline().values(), _weakest(row), *_times(row)) for row in trials.rows
    ]
    shares = [name.capitalize() for name in trials.rows[0].headline()]
    header = ["Recipe", *shares, "Weakest class", "Features (s)", "Head (s)"]
    yield TextTable("Each row", details, header)
    yield terms_table(OF_COMPARISONS)


def _weakest(row: Trial) -> str:
    label = min(row.recall, key=row.recall.__getitem__)
    return "-" if row.recall[label] == 1 else f"{label}, {percent(row.recall[label])}"


def _times(row: Trial) -> tuple[str, str]:
    features = "stored" if row.feature_seconds is None else f"{row.feature_seconds:.2f}"
    return features, f"{row.fit_seconds + row.predict_seconds:.2f}"
