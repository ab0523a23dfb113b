"""The page of a comparison: which recipe leads, and each one's accuracy and time."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from torchentropy.common.wording import counted, listing, sentence
from torchentropy.diagnosis.evaluation.arrays import IN_MEMORY
from torchentropy.diagnosis.evaluation.scores import percent
from torchentropy.diagnosis.evaluation.tables import (
    NO_KERNEL,
    best_row,
    by_recipe,
    cleanness,
    level_name,
    mark,
    marks_words,
    method,
    noise_levels,
    spread_name,
    with_spread,
)
from torchentropy.diagnosis.evaluation.trials import Trial, TrialNote, Trials
from torchentropy.diagnosis.examples import recipe_name
from torchentropy.monitoring.inspection.overview import Overview
from torchentropy.report.findings.inputs import data_name, input_words
from torchentropy.report.names import spoken_names
from torchentropy.report.pages.glossary import OF_COMPARISONS, terms_table
from torchentropy.report.pages.results import error_sections
from torchentropy.report.pages.skeleton import Page
from torchentropy.report.plots.comparison import accuracy_caption, accuracy_figure, default_kind
from torchentropy.report.plots.style import chart
from torchentropy.report.sections import Section, TextTable

#: So many columns of numbers fit across a phone. More noise levels go on in another table.
MOST_COLUMNS = 6


def comparison_page(trials: Trials) -> Page:
    """Make the page of a comparison."""
    name = data_name(trials.table)
    return Page(
        f"Comparison on {name}",
        _answer(trials),
        f"Input: {name}." if name == IN_MEMORY else input_words(Overview(trials.table)),
        [*_sections(trials)],
        [*_cautions(trials)],
    )


def _answer(trials: Trials) -> list[str]:
    """Say who leads with the least noise and with the most, and how that was measured."""
    levels, paragraphs = sorted(noise_levels(trials), key=cleanness), []
    for snr in dict.fromkeys([levels[-1], levels[0]]):
        rows = [row for row in trials.rows if row.test_snr == snr]
        rows.sort(key=lambda row: -row.window_accuracy)
        behind = [row for row in rows[1:] if not row.is_best]
        paragraphs.append(_lead(rows, behind, is_sweep=len(levels) > 1))
        if behind:
            paragraphs.append(_runner_up(behind))
    return [*paragraphs, method(trials)]


def _lead(rows: list[Trial], behind: list[Trial], is_sweep: bool) -> str:
    best, leaders = rows[0], _names(rows[: len(rows) - len(behind)])
    if best.test_snr is not None:
        setting = f"At {level_name(best.test_snr)} SNR, "
    else:
        setting = "Without noise, " if is_sweep else ""
    result = f"{percent(best.window_accuracy)} of the held-out windows right"
    if len(rows) == 1:
        return f"{setting}{leaders} gets {result}."
    verb = "does best" if len(rows) - len(behind) == 1 else "share the lead"
    text = f"{setting}{leaders} {verb}, with {result}."
    if close := [row for row in behind if not _is_worse(row)]:
        text += f" This test cannot tell {_names(close)} from the best."
    return text


def _runner_up(behind: list[Trial]) -> str:
    second = behind[0]
    text = (
        f"Next is {_names([second])}, with {percent(second.window_accuracy)}. Its gap is "
        f"{second.gap}."
    )
    if len(behind) > 1 and (worse := sum(map(_is_worse, behind))):
        text += f" The test finds {counted(worse, 'recipe')} significantly worse than the best."
    return text


def _names(rows: list[Trial]) -> str:
    return listing(recipe_name(row.preset, row.head) for row in rows)


def _is_worse(row: Trial) -> bool:
    return bool(row.gap and row.gap.significant)


def _cautions(trials: Trials) -> Iterator[str]:
    """Yield the notes. Of the classes that rows miss, only the best row's stand this high."""
    yield from (sentence(note) for note in trials.notes if note.kind != TrialNote.MOSTLY_MISSED)
    best = best_row(trials.rows)
    if missed := listing(map(spoken_names(best.classes).__getitem__, best.missed)):
        yield f"Mostly missed by {best.recipe}, with under half the windows right: {missed}."


def _sections(trials: Trials) -> Iterator[Section]:
    kind = default_kind(trials)
    yield chart("Accuracy", accuracy_caption(trials, kind), partial(accuracy_figure, trials, kind))
    yield from _accuracy_tables(trials)
    best = best_row(trials.rows)
    for section in error_sections(best):
        yield replace(section, title=f"{section.title}, for {best.recipe}")
    yield from _detail_tables(trials)
    yield terms_table(OF_COMPARISONS)


def _accuracy_tables(trials: Trials) -> Iterator[TextTable]:
    """Lay the accuracies out as the chart does: the recipes in order, and the most noise first."""
    levels = sorted(noise_levels(trials), key=cleanness)
    size = math.ceil(len(levels) / math.ceil(len(levels) / MOST_COLUMNS))
    for first in range(0, len(levels), size):
        shown, title = levels[first : first + size], "Accuracy table"
        if size < len(levels):
            title += f", from {level_name(shown[0])}"
        yield _accuracy_table(title, trials, shown)


def _accuracy_table(title: str, trials: Trials, levels: list[float | None]) -> TextTable:
    recipes = by_recipe(trials.rows)
    is_ranked, is_sweep = len(recipes) > 1, len(noise_levels(trials)) > 1
    header = [*map(level_name, levels)] if is_sweep else ["Windows", "Recordings", "Mean recall"]
    if is_ranked and not is_sweep:
        header.append("Gap to best")
    lines, bold = [], set()
    for number, (names, rows) in enumerate(recipes.items()):
        at_level = {row.test_snr: row for row in rows}
        line = [recipe_name(*names)]
        for row in map(at_level.__getitem__, levels):
            if is_ranked and row.is_best:
                bold |= {(number, 0), (number, len(line))}
            # A sign before its number leaves the digits lined up.
            line.append(mark(row) + with_spread(row) if is_ranked else with_spread(row))
        if not is_sweep:
            [row] = rows
            shares = row.recording_accuracy, row.balanced_accuracy
            line += [percent(share).removesuffix("%") for share in shares]
            if is_ranked:
                line.append(_standing(row))
        lines.append(line)
    caption = " ".join(filter(None, _caption_sentences(trials)))
    return TextTable(title, lines, ["Recipe", *header], is_numeric=True, bold=bold, caption=caption)


def _caption_sentences(trials: Trials) -> Iterator[str]:
    yield f"Accuracy in percent{spread_name(trials)}."
    yield marks_words(trials)
    if any(row.gap and row.gap.significant is False for row in trials.rows):
        yield "An accuracy with no sign cannot be told from the best."
    yield f"Split: {trials.rows[0].split}."


def _standing(row: Trial) -> str:
    if row.is_best or row.gap is None:
        return "best"
    words = {True: "worse", False: "may be chance", None: "too few to tell"}
    return f"{100 * row.gap.difference:+.1f} {words[row.gap.significant]}"


def _detail_tables(trials: Trials) -> Iterator[TextTable]:
    rows = [
        row
        for own in by_recipe(trials.rows).values()
        for row in sorted(own, key=lambda row: cleanness(row.test_snr))
    ]
    names = map(str.capitalize, rows[0].headline())
    header = ["Recipe", *names, "Precision", "F1", "Gap to best"]
    lines = []
    for row in rows:
        shares = *row.headline().values(), percent(row.macro_precision), percent(row.macro_f1)
        lines.append((row.recipe, *shares, _gap(row)))
    bold = {(number, at) for number, row in enumerate(rows) if row.is_best for at in (0, 1)}
    caption = "The best at each noise level is bold." if len(noise_levels(trials)) > 1 else ""
    yield TextTable("Each row's scores", lines, header, is_numeric=True, bold=bold, caption=caption)
    header = ["Recipe", "Features (s)", "Head (s)", "Weakest classes, with their recall"]
    lines = [(row.recipe, *_times(row), _weakest(row)) for row in rows]
    yield TextTable("Each row's time and weakest classes", lines, header)


def _gap(row: Trial) -> str:
    return "best" if row.is_best or row.gap is None else row.gap.interval()


def _weakest(row: Trial) -> str:
    """Name the classes with under half their windows right, or else the weakest one."""
    ranked = sorted(row.recall, key=row.recall.__getitem__)[: max(1, len(row.missed))]
    if row.recall[ranked[0]] == 1:
        return "-"
    names = spoken_names(row.classes)
    return listing(f"{names[label]} ({percent(row.recall[label])})" for label in ranked)


def _times(row: Trial) -> tuple[str, str]:
    features = "stored" if row.feature_seconds is None else f"{row.feature_seconds:.2f}"
    if row.has_kernel is False:
        features += NO_KERNEL
    return features, f"{row.fit_seconds + row.predict_seconds:.2f}"
