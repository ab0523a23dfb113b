"""How every figure looks, and how it becomes an image."""

import io
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import matplotlib as mpl
import matplotlib.style
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from torchentropy.report.names import distinct_names
from torchentropy.report.sections import Chart

#: A figure of this width, or two narrow ones, fill a sheet or a tablet with text of 8 points.
WIDTH_INCHES, NARROW_INCHES = 8, 3.9
#: The letters that fit across a phone's figure.
TITLE_LETTERS = 52
DOTS_AN_INCH = 130
#: So many names have a colour of their own.
COLOURED = 20
#: The colour of whatever needs a look: a change, an alarm, or an unknown recording.
RED = "#c62828"
MARKERS = "osD^vPX<>*"
#: More marks than this are drawn as one image, which keeps the page small.
MOST_VECTOR_MARKS = 300
# Used, where installed, for labels in scripts that the bundled font lacks.
FALLBACK_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "Microsoft YaHei", "PingFang SC")
_PATH = re.compile(rb'<path d="[^"]*"')


def chart(title: str, caption: str, draw: Callable[[float], Figure]) -> Chart:
    """Make a chart for a page and for a phone, from a function that draws so many inches wide."""
    return Chart(title, caption, draw(WIDTH_INCHES), draw(NARROW_INCHES))


def narrow_chart(title: str, caption: str, draw: Callable[[float], Figure]) -> Chart:
    """Make a chart for TensorBoard alone, whose cards are as narrow as a phone."""
    return Chart(title, caption, draw(NARROW_INCHES))


def render(figure: Figure, kind: str) -> bytes:
    """Return the bytes of a figure as "png" or "svg"."""
    image = io.BytesIO()
    figure.savefig(image, format=kind, dpi=DOTS_AN_INCH)
    figure.set_layout_engine("none")  # Laying out is half the work, and once is enough.
    return _PATH.sub(_shortened, image.getvalue()) if kind == "svg" else image.getvalue()


def _shortened(path: re.Match[bytes]) -> bytes:
    """Cut an SVG path's numbers to a hundredth of a point, which halves its size."""
    return re.sub(rb"(?<=\.\d\d)\d+| \n", b"", path[0])


@contextmanager
def drawing() -> Iterator[None]:
    """Set the style to draw and render in, and restore the user's Matplotlib settings after it."""
    style: dict[Any, Any] = {
        "font.family": [*_families(), "sans-serif"],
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
    with mpl.style.context(["default", style]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def tile(title: str = "", height: float = 2.7) -> tuple[Figure, Axes]:
    """Make an empty figure that is as wide as a phone."""
    figure = Figure((NARROW_INCHES, height))
    if title:
        figure.suptitle(title, x=0.01, ha="left", size="medium")
    return figure, figure.subplots()


def placed_panels(
    width: float,
    height: float,
    left: float,
    top: float,
    bottom: float,
    count: int = 1,
    footer: float = 0,
) -> tuple[Figure, list[Axes]]:
    """Stack panels at fixed places, for pages whose time finding a layout would double.

    All is in inches. Each panel has a row of `height`, with the margins inside that.
    """
    total, across = count * height + footer, width - left - 0.25
    figure = Figure((width, total), layout="none")  # type: ignore[arg-type]
    floors = (footer + row * height + bottom for row in reversed(range(count)))
    size = across / width, (height - top - bottom) / total
    return figure, [figure.add_axes((left / width, floor / total, *size)) for floor in floors]


def colours(names: Sequence[str]) -> dict[str, Any]:
    """Give each name a colour. The colours repeat after `COLOURED`."""
    palette = mpl.colormaps["tab20"]([*range(0, COLOURED, 2), *range(1, COLOURED, 2)])
    return dict(zip(names, cycle(palette)))


def add_legend(
    figure: Figure, handles: list[Any], labels: list[str], place: Any, columns: int
) -> None:
    """Name a figure's lines or markers, outside its panels."""
    legend = figure.legend(handles, ["name"] * len(labels), loc=place, ncols=columns, frameon=False)
    # Set afterwards: some releases drop an entry whose label starts with an underscore.
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)


def legend_tile(palette: dict[str, Any]) -> Figure:
    """Draw a figure that only names colours, so that long names take no room from another."""
    names = figure_names([*palette], TITLE_LETTERS - 4)
    figure = Figure((NARROW_INCHES, 0.2 * len(names) + 0.1))
    figure.set_layout_engine("none")
    for row, (name, colour) in enumerate(palette.items()):
        height = 1 - (row + 0.75) / (len(names) + 0.5)
        figure.text(0.02, height, "■", color=colour, size="large", va="center")
        figure.text(0.07, height, names[name], va="center")
    return figure


def figure_names(names: Sequence[str], most: int) -> dict[str, str]:
    """Shorten names for a figure. One that no font here can draw also gets its number, from 1."""
    fonts = [font_manager.get_font(font_manager.findfont(name)) for name in _families()]

    def is_drawn(text: str) -> bool:
        return all(any(font.get_char_index(ord(letter)) for font in fonts) for letter in text)

    return {
        name: text if is_drawn(text) or text.endswith(f"#{number}") else f"{text} #{number}"
        for number, (name, text) in enumerate(distinct_names(names, most).items(), 1)
    }


def _families() -> list[str]:
    """Return the font that comes with Matplotlib, and those of the fallbacks that are installed."""
    installed = font_manager.fontManager.get_font_names()
    return ["DejaVu Sans", *(name for name in FALLBACK_FONTS if name in installed)]
