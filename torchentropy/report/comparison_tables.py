"""A comparison's table as CSV, Markdown or LaTeX. Users' text stays text in each."""

import csv
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from torchentropy.common.outputs import LATEX_START, TABLE
from torchentropy.diagnosis.evaluation.tables import (
    NAME_COLUMNS,
    as_frame,
    caption,
    cells,
    one_line,
)
from torchentropy.diagnosis.evaluation.trials import Trials

_TEXT_COLUMNS = ["preset", "head", "split", "missed"]
_LATEX = {sign: f"\\{sign}" for sign in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "−": "$-$",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
    # The end of the line before would take these for its own arguments.
    "[": "{[}",
    "*": "{*}",
}
# pdfLaTeX has Greek letters only in formulas, and none of those that look like Latin ones.
_GREEK = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
}
_LATEX |= {
    letter: f"$\\{name.title() if letter.isupper() else name}$" for letter, name in _GREEK.items()
}


def as_csv(trials: Trials) -> str:
    """Return a comparison as CSV, with a line for each row and every figure unrounded."""
    frame = as_frame(trials)
    for name in frame.columns.intersection(_TEXT_COLUMNS):
        # A spreadsheet would run such a cell as a formula.
        frame[name] = [re.sub(r"^(?=\s*[=+\-@])", "'", one_line(text)) for text in frame[name]]
    return frame.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")


def as_markdown(trials: Trials) -> str:
    """Return a comparison's caption, table and notes as Markdown."""
    header, lines = cells(trials)
    rule = ["---" if column < NAME_COLUMNS else "---:" for column in range(len(header))]
    rows = [header, rule, *([*map(_markdown, line)] for line in lines)]
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    notes = "\n".join(f"- {_markdown(note)}" for note in trials.notes)
    return "\n\n".join([_markdown(caption(trials)), table, notes]).rstrip() + "\n"


def as_latex(trials: Trials) -> str:
    """Return a comparison as a LaTeX `table` to `\\input`. The notes follow as comments."""
    header, lines = cells(trials)
    columns = "l" * NAME_COLUMNS + "r" * (len(header) - NAME_COLUMNS)
    source = [
        LATEX_START,
        r"\begin{table}",
        r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{_latex(caption(trials))}}}",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\hline",
        _latex_row([re.sub("^-", "−", name) for name in header]),
        r"\hline",
        *map(_latex_row, lines),
        r"\hline",
        r"\end{tabular}",
        r"\end{table}",
        *(f"% {_latex(note)}" for note in trials.notes),
    ]
    return "\n".join(source) + "\n"


_FORMATS = {".csv": as_csv, ".md": as_markdown, ".tex": as_latex}


def write_table(trials: Trials, path: Path) -> None:
    """Write a comparison's table in the format that the path's suffix names."""
    with TABLE.writing(path) as file:
        file.write(_FORMATS[path.suffix.lower()](trials).encode())


def _markdown(text: str) -> str:
    # Not every dialect takes a backslash before each of these, but all take a reference.
    text = re.sub(r"[&<>|~$`]", lambda sign: f"&#{ord(sign[0])};", one_line(text))
    return re.sub(r"([\\*_\[\]])", r"\\\1", text)


def _latex(text: str) -> str:
    return one_line(text).translate(str.maketrans(_LATEX))


def _latex_row(row: Sequence[str]) -> str:
    return " & ".join(map(_latex, row)) + r" \\"
