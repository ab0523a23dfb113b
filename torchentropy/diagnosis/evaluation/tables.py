"""A comparison's figures, laid out as its tables show them."""

from collections.abc import Iterable
from unicodedata import east_asian_width

import pandas as pd

from torchentropy.common.wording import listing
from torchentropy.diagnosis.evaluation.scores import percent
from torchentropy.diagnosis.evaluation.trials import Trial, Trials

#: The columns of `cells` that hold names. The rest hold numbers.
NAME_COLUMNS = 2


def as_frame(trials: Trials) -> pd.DataFrame:
    """Every figure, with a row for each trial."""
    frame = pd.DataFrame([row.figures() for row in trials.rows])
    return frame.astype({"snr": float, "feature_seconds": float})


def noise_levels(trials: Trials) -> list[float | None]:
    """The levels, in the order given."""
    return list(dict.fromkeys(row.snr for row in trials.rows))


def level_name(snr: float | None) -> str:
    """Such as "-4 dB"."""
    return "No noise" if snr is None else f"{snr:g} dB"


def by_recipe(rows: Iterable[Trial]) -> dict[tuple[str, str], list[Trial]]:
    """The rows of each preset and head."""
    groups: dict[tuple[str, str], list[Trial]] = {}
    for row in rows:
        groups.setdefault((row.preset, row.head), []).append(row)
    return groups


def cells(trials: Trials) -> tuple[list[str], list[list[str]]]:
    """A header, and a line for each preset and head: by noise level, or else with more figures."""
    levels = noise_levels(trials)
    middle = [*map(level_name, levels)] if levels[1:] else ["Windows", "Recordings", "Mean recall"]
    lines = []
    for names, rows in by_recipe(trials.rows).items():
        figures = [*map(with_spread, rows)]
        if not levels[1:]:
            figures += map(_points, (rows[0].recording_accuracy, rows[0].balanced_accuracy))
        seconds = sum(row.seconds for row in rows) / len(rows)
        lines.append([*names, *figures, f"{seconds:.2f}"])
    return ["Preset", "Head", *middle, "Seconds"], lines


def with_spread(row: Trial) -> str:
    """Such as "99.3 ± 0.4". One fold has no spread."""
    return _points(row.window_accuracy) + f" ± {100 * row.fold_std:.1f}" * (len(row.folds) > 1)


def method(trials: Trials) -> str:
    """How the figures were obtained, in sentences."""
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
    """What stands beside each accuracy, or "" if there is one fold."""
    folds = trials.rows[0].folds
    unit = "repeats" if next(iter(folds)).startswith("repeat ") else "folds"
    return f" ± standard deviation over {len(folds)} {unit}" * (len(folds) > 1)


def caption(trials: Trials) -> str:
    """What the table of `cells` shows."""
    is_stored = any(row.feature_seconds is None for row in trials.rows)
    each = ", per noise level" * (len(noise_levels(trials)) > 1)
    return (
        f"Accuracy in percent{spread_name(trials)}. {method(trials)} Seconds are for the features"
        f"{' (unless stored)' * is_stored} and the head{each}."
    )


def as_text(trials: Trials) -> str:
    """The table and the notes, for a terminal."""
    header, lines = cells(trials)
    table = [[one_line(cell) for cell in line] for line in (header, *lines)]
    widths = [max(map(_width, column)) for column in zip(*table, strict=True)]
    aligned = (
        "  ".join(
            cell + " " * (width - _width(cell)) if column < NAME_COLUMNS else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(line, widths, strict=True))
        )
        for line in table
    )
    return "\n\n".join([caption(trials), "\n".join(aligned), "\n".join(trials.notes)]).rstrip()


def one_line(text: str) -> str:
    """Users' text with no line break or control character."""
    return "".join(character if character.isprintable() else " " for character in text)


def _width(text: str) -> int:
    """In a terminal, a Chinese character takes two columns."""
    return sum(1 + (east_asian_width(character) in "WF") for character in text)


def _points(share: float) -> str:
    return percent(share).removesuffix("%")
