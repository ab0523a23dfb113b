"""How every figure looks, and how it becomes an image."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

WIDTH_INCHES, NARROW_INCHES = 10, 3.9
LEGEND_ENTRIES = 40
LEGEND_COLUMNS = 5
# Used, where installed, for labels in scripts that the bundled font lacks.
FALLBACK_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "Microsoft YaHei", "PingFang SC")


@dataclass(frozen=True)
class Chart:
    """A figure with the words that explain it. A phone shows the `narrow` one, if there is one."""

    title: str
    caption: str
    figure: Figure
    narrow: "Chart | None" = None

    def render(self, kind: str) -> bytes:
        """The figure as "png" or "svg"."""
        image = io.BytesIO()
        self.figure.savefig(image, format=kind, dpi=110)
        self.figure.set_layout_engine("none")  # Laying out is half the work, and once is enough.
        return image.getvalue()


@contextmanager
def drawing() -> Iterator[None]:
    """The style to draw and render in. The user's own Matplotlib settings come back after it."""
    installed = font_manager.fontManager.get_font_names()
    fallbacks = [name for name in FALLBACK_FONTS if name in installed]
    style: dict[Any, Any] = {
        "font.family": ["sans-serif", *fallbacks],
        "font.size": 9,
        "axes.titlesize": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.formatter.useoffset": False,
        "axes.formatter.use_mathtext": False,
        "figure.constrained_layout.use": True,
        "svg.fonttype": "none",  # The browser draws the text, with its own fonts.
        "text.parse_math": False,  # A label with dollar signs is no formula.
        "text.usetex": False,
    }
    with mpl.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def panels(count: int, columns: int, height: float, **shared: Any) -> tuple[Figure, list[Axes]]:
    """A page-wide figure of `count` panels, each `height` inches tall."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure((WIDTH_INCHES, rows * height + 0.4))
    axes = figure.subplots(rows, columns, squeeze=False, **shared).ravel().tolist()
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def colours(classes: Sequence[str]) -> dict[str, Any]:
    """A colour for each class."""
    if len(classes) <= 10:
        palette = mpl.colormaps["tab10"](range(len(classes)))
    else:
        palette = mpl.colormaps["turbo"](np.linspace(0.03, 0.97, len(classes)))
    return dict(zip(classes, palette, strict=True))


def add_legend(figure: Figure, classes: Sequence[str]) -> None:
    """Name the classes' colours under the figure, if there is more than one."""
    if 1 < len(classes) <= LEGEND_ENTRIES:
        handles = [Patch(color=colour) for colour in colours(classes).values()]
        legend = figure.legend(
            handles, ["class"] * len(classes), loc="outside lower center", ncols=LEGEND_COLUMNS
        )
        legend.set_frame_on(False)
        # Set afterwards: some releases drop an entry whose label starts with an underscore.
        for text, label in zip(legend.get_texts(), classes, strict=True):
            text.set_text(short(label, 22))
        figure.set_figheight(
            figure.get_figheight() + 0.2 * math.ceil(len(classes) / LEGEND_COLUMNS)
        )


def short(text: str, most: int = 32) -> str:
    """Users' text on one line, with the middle of a long one left out."""
    text = "".join(character if character.isprintable() else " " for character in str(text))
    return text if len(text) <= most else f"{text[: most // 3]}…{text[most // 3 + 1 - most :]}"


def heat_map(
    values: np.ndarray, names: Sequence[str], cells: np.ndarray | None = None, **scale: Any
) -> tuple[Figure, Axes]:
    """A square map with `names` on both axes, and the text of `cells` where it fits."""
    figure = Figure((WIDTH_INCHES, min(9.0, 3.2 + 0.3 * len(names))), layout="compressed")
    axes = figure.subplots()
    image = axes.imshow(values, interpolation="none", **scale)
    figure.colorbar(image, shrink=0.8)
    ticks = range(0, len(names), math.ceil(len(names) / 48))
    labels = [short(names[tick]) for tick in ticks]
    axes.set_xticks(ticks, labels, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(ticks, labels)
    axes.spines[:].set_visible(True)
    if cells is not None and len(names) <= 20:
        dark = image.to_rgba(values)[..., :3] @ [0.3, 0.6, 0.1] < 0.5
        for (row, column), text in np.ndenumerate(cells):
            colour = "white" if dark[row, column] else "black"
            axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=8)
    return figure, axes
