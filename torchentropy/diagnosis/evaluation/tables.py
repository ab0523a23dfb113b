"""A comparison's figures, laid out as its tables show them."""

from collections.abc import Iterable
from unicodedata import east_asian_width

import numpy as np
import pandas as pd

from torchentropy.common.wording import counted, listing
from torchentropy.diagnosis.evaluation.gaps import too_few_words
from torchentropy.diagnosis.evaluation.scores import percent
from torchentropy.diagnosis.evaluation.trials import Trial, Trials
from torchentropy.diagnosis.examples import recipe_name

#: The columns of `cells` that hold names. The rest hold numbers.
NAME_COLUMNS = 2
#: What follows the best accuracy, a significantly lower one, and a time without a kernel.
BEST, WORSE, NO_KERNEL = "†", "*", "‡"
_OPTIONAL_NUMBERS = ("snr", "test_snr", "feature_seconds", "gap", "gap_low", "gap_high", "p_value")


def as_frame(trials: Trials) -> pd.DataFrame:
    """Put every figure in a data frame, with a row for each trial."""
    frame = pd.DataFrame([row.figures() for row in trials.rows])
    return frame.astype(dict.fromkeys(_OPTIONAL_NUMBERS, float))


def predictions_of(trials: Trials) -> pd.DataFrame:
    """Join the predictions of all rows, each after the columns that name its row."""
    frames = [row.predictions for row in trials.rows]
    names = as_frame(trials)[["preset", "head", "snr", "test_snr"]]
    names = names.loc[names.index.repeat(list(map(len, frames)))].reset_index(drop=True)
    return names.join(pd.concat(frames, ignore_index=True))


def best_row(rows: Iterable[Trial]) -> Trial:
    """Return the most accurate of the rows with the least noise."""
    return max(rows, key=lambda row: (cleanness(row.test_snr), row.window_accuracy))


def cleanness(snr: float | None) -> float:
    """Order noise levels from the most noise to none."""
    return np.inf if snr is None else snr


def find_row(trials: Trials, wanted: Trial | int | str) -> Trial:
    """Return a row by itself, its position or its recipe, or else the best of a preset."""
    rows = trials.rows
    if isinstance(wanted, Trial):
        return wanted
    if isinstance(wanted, int | np.integer) and -len(rows) <= wanted < len(rows):
        return rows[wanted]
    names = [(row.recipe, row.preset, recipe_name(row.preset, row.head)) for row in rows]
    if found := [row for row, own in zip(rows, names, strict=True) if wanted in own]:
        return best_row(found)
    known = listing(repr(row.recipe) for row in rows)
    raise ValueError(f"there is no row {wanted!r}; give a position below {len(rows)}, or {known}")


def noise_levels(trials: Trials) -> list[float | None]:
    """Return the test windows' noise levels, in the order given."""
    return list(dict.fromkeys(row.test_snr for row in trials.rows))


def level_name(snr: float | None) -> str:
    """Name a noise level, such as "-4 dB"."""
    return "No noise" if snr is None else f"{snr:g} dB"


def by_recipe(rows: Iterable[Trial]) -> dict[tuple[str, str], list[Trial]]:
    """Group the rows by preset and head."""
    groups: dict[tuple[str, str], list[Trial]] = {}
    for row in rows:
        groups.setdefault((row.preset, row.head), []).append(row)
    return groups


def cells(trials: Trials) -> tuple[list[str], list[list[str]]]:
    """Return a header, and a line for each preset and head.

    Several noise levels get a column each, from the most noise to none, as a figure has them. One
    level leaves room for more figures.
    """
    levels, groups = sorted(noise_levels(trials), key=cleanness), by_recipe(trials.rows)
    is_ranked = len(groups) > 1
    if len(levels) > 1:
        titles = [level_name(snr) for snr in levels]
    else:
        titles = ["Windows", "Recordings", "Mean recall", "Precision", "F1"]
        if is_ranked:
            titles.append("Gap to best")
    lines = []
    for names, rows in groups.items():
        rows = sorted(rows, key=lambda row: cleanness(row.test_snr))
        figures = [with_spread(row) + (mark(row) if is_ranked else "") for row in rows]
        if len(levels) == 1:
            [row] = rows
            shares = row.recording_accuracy, row.balanced_accuracy, row.macro_precision
            figures += map(_points, (*shares, row.macro_f1))
            if is_ranked:
                figures.append(row.gap.interval() if row.gap else "-")
        seconds = f"{sum(row.seconds for row in rows) / len(rows):.2f}"
        if any(row.has_kernel is False for row in rows):
            seconds += NO_KERNEL
        lines.append([*names, *figures, seconds])
    return ["Preset", "Head", *titles, "Seconds"], lines


def mark(row: Trial) -> str:
    """Return the sign of a best row or of a significantly worse one, and otherwise nothing."""
    if row.is_best:
        return BEST
    return WORSE if row.gap and row.gap.significant else ""


def marks_words(trials: Trials) -> str:
    """Say what the signs beside the accuracies mean, or return "" if there is only one recipe."""
    gap = next((row.gap for row in trials.rows if row.gap), None)
    if gap is None:
        return ""
    best = f"{BEST} marks the best"
    if len(noise_levels(trials)) > 1:
        best += " at each noise level"
    if gap.significant is None:
        return f"{best}, but {too_few_words(gap)}."
    return (
        f"{best}, and {WORSE} what is significantly worse (p < 0.05, paired by {gap.unit}, "
        f"n = {gap.units:,}, corrected for {len(by_recipe(trials.rows))} rows)."
    )


def with_spread(row: Trial) -> str:
    """Write a window accuracy with its spread, such as "99.3 ± 0.4". One fold has no spread."""
    accuracy = _points(row.window_accuracy)
    if len(row.folds) < 2:
        return accuracy
    return f"{accuracy} ± {100 * row.fold_std:.1f}"


def method(trials: Trials) -> str:
    """Say how the figures were obtained, in sentences."""
    first, levels = trials.rows[0], noise_levels(trials)
    noise = f"at {level_name(levels[0])} SNR" if len(levels) == 1 else "at each SNR"
    sentences = [
        f"Split: {first.split}.",
        f"{len(first.classes)} classes, {trials.windows:,} windows of "
        f"{trials.table.settings.window} samples.",
    ]
    if first.untested:
        sentences.append(
            f"Never tested, and so counted as missed: {listing(list(first.untested))}."
        )
    if any(row.snr != row.test_snr for row in trials.rows):
        trained = "on clean windows" if first.snr is None else f"at {level_name(first.snr)} SNR"
        tested = "without noise" if levels == [None] else f"with white noise {noise}"
        sentences.append(f"Trained {trained}, and tested {tested}.")
    elif levels != [None]:
        sentences.append(f"White noise {noise} is in training and test windows.")
    return " ".join(sentences)


def spread_name(trials: Trials) -> str:
    """Name what stands beside each accuracy, or return "" if there is one fold."""
    folds = len(trials.rows[0].folds)
    if folds < 2:
        return ""
    return f" ± standard deviation over {counted(folds, trials.fold_kind)}"


def caption(trials: Trials) -> str:
    """Say what the table of `cells` shows."""
    seconds = "Seconds are for the features"
    if any(row.feature_seconds is None for row in trials.rows):
        seconds += " (unless stored)"
    seconds += " and the head"
    if len(noise_levels(trials)) > 1:
        seconds += ", per noise level"
    if any(row.has_kernel is False for row in trials.rows):
        seconds += f"; {NO_KERNEL} ran without a kernel, so it times the code and not the method"
    opening = f"Accuracy in percent{spread_name(trials)}."
    return " ".join(filter(None, [opening, marks_words(trials), method(trials), f"{seconds}."]))


def as_text(trials: Trials) -> str:
    """Write the table and the notes for a terminal."""
    header, lines = cells(trials)
    table = [[one_line(cell) for cell in line] for line in with_hanging_marks([header, *lines])]
    widths = [max(map(_width, column)) for column in zip(*table, strict=True)]
    aligned = "\n".join(_aligned(line, widths) for line in table)
    return "\n\n".join([caption(trials), aligned, "\n".join(trials.notes)]).rstrip()


def with_hanging_marks(lines: list[list[str]]) -> list[list[str]]:
    """Put a blank after each number that lacks the sign of others, to align the digits."""
    signs = BEST, WORSE, NO_KERNEL
    columns = [list(column) for column in zip(*lines, strict=True)]
    for column in columns[NAME_COLUMNS:]:
        if any(cell.endswith(signs) for cell in column):
            column[:] = [cell if cell.endswith(signs) else f"{cell} " for cell in column]
    return [list(line) for line in zip(*columns, strict=True)]


def one_line(text: str) -> str:
    """Put a space for each line break or control character in a user's text."""
    return "".join(character if character.isprintable() else " " for character in text)


def _aligned(line: list[str], widths: list[int]) -> str:
    """Pad a line's cells, with names to the left and numbers to the right."""
    padded = []
    for column, (cell, width) in enumerate(zip(line, widths, strict=True)):
        if column < NAME_COLUMNS:
            padded.append(cell + " " * (width - _width(cell)))
        else:
            padded.append(cell.rjust(width))
    return "  ".join(padded).rstrip()


def _width(text: str) -> int:
    """Count a text's columns in a terminal, where a Chinese character takes two."""
    return sum(2 if east_asian_width(character) in "WF" else 1 for character in text)


def _points(share: float) -> str:
    return percent(share).removesuffix("%")
