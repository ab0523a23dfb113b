"""A comparison as an HTML page, and as rows of TensorBoard's HParams table."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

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
from torchentropy.report.findings import data_name, input_words
from torchentropy.report.pages.glossary import terms_table
from torchentropy.report.pages.results import log_evaluation
from torchentropy.report.pages.skeleton import Page
from torchentropy.report.plots.comparison import describe, draw
from torchentropy.report.plots.style import NARROW_INCHES, WIDTH_INCHES, Chart, drawing
from torchentropy.report.publishing import check_destinations
from torchentropy.report.tables import TextTable

_TERMS = {
    "Preset, head": "A recipe's features, and its classifier.",
    "SNR": "The signal-to-noise ratio. At 0 dB the added noise has as much power as the signal, "
    "and at 10 dB a tenth of it.",
}


def publish_comparison(
    trials: Trials, logdir: str | Path | None = None, report: str | Path | None = None
) -> None:
    """Write a page to `report`, and a run for each row into `logdir`."""
    check_destinations(logdir, report)
    if report is not None:
        title = f"Comparison on {data_name(trials.table)}"
        about, cautions = input_words(Overview(trials.table)), [*map(sentence, trials.notes)]
        with drawing():
            Page(title, _answer(trials), about, [*_sections(trials)], cautions).write(Path(report))
    if logdir is not None:
        for row in trials.rows:
            log_evaluation(Path(logdir), row, trials.table)


def _answer(trials: Trials) -> list[str]:
    """Who leads with the least noise and with the most, and how that was measured."""
    levels = sorted(noise_levels(trials), key=lambda snr: (snr is None, snr))
    leads = [
        _lead([row for row in trials.rows if row.snr == snr], is_sweep=len(levels) > 1)
        for snr in dict.fromkeys([levels[-1], levels[0]])
    ]
    return [*leads, method(trials)]


def _lead(rows: list[Trial], is_sweep: bool) -> str:
    best, *rest = sorted(rows, key=lambda row: -row.window_accuracy)
    name, snr = recipe_name(best.preset, best.head), best.snr
    setting = "Without noise, " * is_sweep if snr is None else f"At {level_name(snr)} SNR, "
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
    is_close = gap <= max(best.fold_std, second.fold_std)
    return (
        f"{setting}{name} does best, with {result}. Next is {other}, with "
        f"{percent(second.window_accuracy)}; it is behind in {wins} of {len(best.folds)} splits."
        + " That gap is within the spread, so it may be chance."
        * is_close
    )


def _sections(trials: Trials) -> Iterator[TextTable | Chart]:
    title, caption = "Accuracy", describe(trials)
    narrow = Chart(title, caption, draw(trials, NARROW_INCHES))
    yield Chart(title, caption, draw(trials, WIDTH_INCHES), narrow)
    header, lines = cells(trials)
    lines = [[cell.replace(" ± ", "\xa0±\xa0") for cell in line] for line in lines]
    yield TextTable(f"Accuracy in percent{spread_name(trials)}", lines, header)
    details = [
        (row.recipe, *row.headline().values(), _weakest(row), *_times(row)) for row in trials.rows
    ]
    shares = [name.capitalize() for name in trials.rows[0].headline()]
    header = ["Recipe", *shares, "Weakest class", "Features (s)", "Head (s)"]
    yield TextTable("Each row", details, header)
    terms = terms_table("Window", "Recipe", "Held out", "Accuracy", "Recall")
    yield replace(terms, rows=[*terms.rows, *_TERMS.items()])


def _weakest(row: Trial) -> str:
    label = min(row.recall, key=row.recall.__getitem__)
    return "-" if row.recall[label] == 1 else f"{label}, {percent(row.recall[label])}"


def _times(row: Trial) -> tuple[str, str]:
    features = "stored" if row.feature_seconds is None else f"{row.feature_seconds:.2f}"
    return features, f"{row.fit_seconds + row.predict_seconds:.2f}"
