"""A comparison's figures, laid out as its tables show them."""

from collections.abc import Iterable
from unicodedata import east_asian_width

import pandas as pd

from torchentropy.common.wording import counted, listing
from torchentropy.diagnosis.evaluation.scores import percent
from torchentropy.diagnosis.evaluation.trials import Trial, Trials

#: The columns of `cells` that hold names. The rest hold numbers.
NAME_COLUMNS = 2


def as_frame(trials: Trials) -> pd.DataFrame:
    """Put every figure in a data frame, with a row for each trial."""
    frame = pd.DataFrame([row.figures() for row in trials.rows])
    return frame.astype({"snr": float, "feature_seconds": float})


def noise_levels(trials: Trials) -> list[float | None]:
    """Return the noise levels, in the order given."""
    return list(dict.fromkeys(row.snr for row in trials.rows))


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

    Several noise levels get a column each. One level leaves room for more figures.
    """
    levels = noise_levels(trials)
    if len(levels) > 1:
        titles = [level_name(snr) for snr in levels]
    else:
        titles = ["Windows", "Recordings", "Mean recall"]
    lines = []
    for names, rows in by_recipe(trials.rows).items():
        figures = [with_spread(row) for row in rows]
        if len(levels) == 1:
            figures += [_points(rows[0].recording_accuracy), _points(rows[0].balanced_accuracy)]
        seconds = sum(row.seconds for row in rows) / len(rows)
        lines.append([*names, *figures, f"{seconds:.2f}"])
    return ["Preset", "Head", *titles, "Seconds"], lines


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
    if levels != [None]:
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
    return f"Accuracy in percent{spread_name(trials)}. {method(trials)} {seconds}."


def as_text(trials: Trials) -> str:
    """Write the table and the notes for a terminal."""
    header, lines = cells(trials)
    table = [[one_line(cell) for cell in line] for line in (header, *lines)]
    widths = [max(map(_width, column)) for column in zip(*table, strict=True)]
    aligned = "\n".join(_aligned(line, widths) for line in table)
    return "\n\n".join([caption(trials), aligned, "\n".join(trials.notes)]).rstrip()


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
    return "  ".join(padded)


def _width(text: str) -> int:
    """Count a text's columns in a terminal, where a Chinese character takes two."""
    return sum(2 if east_asian_width(character) in "WF" else 1 for character in text)


def _points(share: float) -> str:
    return percent(share).removesuffix("%")
