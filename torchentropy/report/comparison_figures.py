"""A comparison's figures as files for a paper, each under the words that state its method."""

import textwrap
from dataclasses import replace
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from torchentropy.common.options import FIGURE_KINDS
from torchentropy.common.outputs import FIGURE, FIGURE_CREATOR
from torchentropy.diagnosis.evaluation.tables import best_row, method, one_line
from torchentropy.diagnosis.evaluation.trials import Trial, Trials
from torchentropy.report.plots.comparison import accuracy_caption, accuracy_figure, default_kind
from torchentropy.report.plots.confusion import confusion_figure
from torchentropy.report.plots.embedding import embedding_figure
from torchentropy.report.plots.style import drawing

# The width of a journal's page, so that the lettering keeps its size there.
PAGE_INCHES = 6.5
# Without a date, the same comparison gives the same file.
_METADATA: dict[str, Any] = {
    ".pdf": {"Creator": FIGURE_CREATOR, "CreationDate": None},
    ".svg": {"Creator": FIGURE_CREATOR, "Date": None},
    ".png": {"Software": FIGURE_CREATOR},
}
_LETTERS_AN_INCH = 16


def write_figure(trials: Trials, path: Path, kind: str | None, row: Trial | None) -> None:
    """Write one of `FIGURE_KINDS` in the format that the path's suffix names."""
    if kind is not None and kind not in FIGURE_KINDS:
        raise ValueError(f"unknown figure {kind!r}; choose one of {', '.join(FIGURE_KINDS)}")
    if row is not None and kind not in ("confusion", "tsne"):
        raise ValueError("only the kinds 'confusion' and 'tsne' show one row; give one as `kind`")
    suffix = path.suffix.lower()
    # Publishers refuse the Type 3 fonts that Matplotlib embeds by default.
    style = mpl.rc_context({"pdf.fonttype": 42, "svg.hashsalt": "torchentropy"})
    with FIGURE.writing(path) as file, drawing(), style:
        figure, caption = _drawn(trials, kind or default_kind(trials), row or best_row(trials.rows))
        lines = textwrap.wrap(one_line(caption), int(_LETTERS_AN_INCH * figure.get_figwidth()))
        figure.suptitle("\n".join(lines), x=0.01, ha="left", fontsize=8)
        figure.set_figheight(figure.get_figheight() + 0.14 * len(lines))
        figure.savefig(file, format=suffix[1:], dpi=200, metadata=_METADATA[suffix])


def _drawn(trials: Trials, kind: str, row: Trial) -> tuple[Figure, str]:
    if kind == "confusion":
        own_method = method(replace(trials, rows=[row]))
        caption = f"{row.recipe}: tested windows in percent of their class. {own_method}"
        return confusion_figure(row, PAGE_INCHES), caption
    if kind == "tsne":
        caption = (
            f"t-SNE of the standardised features of {row.recipe}, for {len(row.sample.labels):,} "
            "windows. It holds nothing out, and the distances between clusters mean little."
        )
        return embedding_figure(row.sample, PAGE_INCHES), caption
    return accuracy_figure(trials, kind, PAGE_INCHES), accuracy_caption(trials, kind)
