"""How every figure looks, and how it becomes an image."""

import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from os.path import commonprefix
from typing import Any
from unicodedata import east_asian_width

import matplotlib as mpl
import matplotlib.style
import numpy as np
from matplotlib import dates, font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

WIDTH_INCHES, NARROW_INCHES = 10, 3.9
#: The letters that fit across a phone's figure.
TITLE_LETTERS = 52
#: The letters of a class's name in a sentence or a heading.
SPOKEN_LETTERS = 48
DOTS_AN_INCH = 130
COLOURED = 20
#: Recordings this many times further apart than usual are not joined by a line.
PAUSE = 5
# Used, where installed, for labels in scripts that the bundled font lacks.
FALLBACK_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "Microsoft YaHei", "PingFang SC")


@dataclass(frozen=True)
class Chart:
    """A figure with the words that explain it. A phone shows the `narrow` one, if there is one."""

    title: str
    caption: str
    figure: Figure
    narrow: "Chart | None" = None


@dataclass(frozen=True)
class Gallery:
    """Phone-wide figures by name, which a wide page sets side by side."""

    title: str
    caption: str
    tiles: dict[str, Figure]


def render(figure: Figure, kind: str) -> bytes:
    """The figure as "png" or "svg"."""
    image = io.BytesIO()
    figure.savefig(image, format=kind, dpi=DOTS_AN_INCH)
    figure.set_layout_engine("none")  # Laying out is half the work, and once is enough.
    return image.getvalue()


@contextmanager
def drawing() -> Iterator[None]:
    """The style to draw and render in. The user's own Matplotlib settings come back after it."""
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
    """A new figure that is as wide as a phone."""
    figure = Figure((NARROW_INCHES, height))
    if title:
        figure.suptitle(title, x=0.01, ha="left", size="medium")
    return figure, figure.subplots()


def colours(names: Sequence[str]) -> dict[str, Any]:
    """A colour for each name. They repeat after `COLOURED`."""
    palette = mpl.colormaps["tab20"]([*range(0, COLOURED, 2), *range(1, COLOURED, 2)])
    return dict(zip(names, cycle(palette)))


def legend_tile(palette: dict[str, Any]) -> Figure:
    """A figure that only names colours, so that long names take no room from another."""
    names = figure_names([*palette], TITLE_LETTERS - 4)
    figure = Figure((NARROW_INCHES, 0.2 * len(names) + 0.1))
    figure.set_layout_engine("none")
    for row, (name, colour) in enumerate(palette.items()):
        height = 1 - (row + 0.75) / (len(names) + 0.5)
        figure.text(0.02, height, "■", color=colour, size="large", va="center")
        figure.text(0.07, height, names[name], va="center")
    return figure


def date_axis(axes: Axes, is_narrow: bool) -> None:
    """Label the horizontal axis with dates that do not collide."""
    # Round hours are easy to read, but round days would put the 29th or the 31st beside the 1st.
    is_round = bool(np.ptp(axes.get_xlim()) < 4)
    locator = dates.AutoDateLocator(None, 2, 5 if is_narrow else 8, interval_multiples=is_round)
    formatter = dates.ConciseDateFormatter(locator)
    formatter.formats[2] = formatter.zero_formats[2] = formatter.zero_formats[3] = "%d %b"
    formatter.offset_formats[2:5] = "%Y", "%d %b %Y", "%d %b %Y"
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(formatter)


def pauses(places: np.ndarray) -> np.ndarray:
    """The positions that follow far later than usual, before which a line is broken."""
    steps = np.diff(places)
    usual = np.median(steps[steps > 0]) if (steps > 0).any() else np.inf
    return np.flatnonzero(steps > PAUSE * usual) + 1


def short(text: str, most: int = 32) -> str:
    """Users' text on one line, with the middle of a long one left out."""
    text = "".join(character if character.isprintable() else " " for character in str(text))
    # Capitals and Chinese characters take more room than the letters that `most` counts.
    widths = [2 if east_asian_width(c) in "WF" else 1.3 if c.isupper() else 1 for c in text]
    if sum(widths) <= most:
        return text
    most = int(most * len(text) / sum(widths))
    return f"{text[: most // 2]}…{text[most // 2 + 1 - most :]}"


def distinct_names(names: Sequence[str], most: int) -> dict[str, str]:
    """Short names that keep the words in which the long ones differ, or else get their numbers.

    >>> names = [f"pump 12, the {side} bearing, at full load" for side in "AB"]
    >>> [*distinct_names(names, 20).values()]
    ['…the A bearing…', '…the B bearing…']
    """
    shown = {name: short(name, most) for name in names}
    alike: dict[str, list[str]] = {}
    for name, text in shown.items():
        alike.setdefault(text, []).append(name)
    for group in (group for group in alike.values() if len(group) > 1):
        shown |= zip(group, _differing_words(group, most), strict=True)
    counts = Counter(text.strip() for text in shown.values())
    return {
        name: text if counts[text.strip()] == 1 else f"{text} #{number}"
        for number, (name, text) in enumerate(shown.items(), 1)
    }


def _differing_words(names: list[str], most: int) -> list[str]:
    """Without the words that all begin and end with, but for one on each side if there is room."""
    words = [re.findall(r"[^\W\d_]+[\W_]*|\d+[\W_]*|[\W_]+", name) for name in names]
    head, tail = (len(commonprefix([one[::way] for one in words])) for way in (1, -1))  # noqa: RUF071
    for spare in (1, 0):
        first, cut = max(head - spare, 0), max(tail - spare, 0)
        cores = ["".join(one[first : len(one) - cut]).strip(" ,_-") for one in words]
        texts = [f"{'…' * bool(first)}{core}{'…' * bool(cut)}" for core in cores]
        if max(map(len, texts)) <= most:
            break
    return [short(text, most) for text in texts]


def spoken_names(names: Sequence[str]) -> dict[str, str]:
    """Classes' names for a sentence, in which long ones would bury the point."""
    return distinct_names(names, SPOKEN_LETTERS)


def figure_names(names: Sequence[str], most: int) -> dict[str, str]:
    """Short, distinct names. One that no font here can draw also gets its number, from 1."""
    fonts = [font_manager.get_font(font_manager.findfont(name)) for name in _families()]

    def is_drawn(text: str) -> bool:
        return all(any(font.get_char_index(ord(letter)) for font in fonts) for letter in text)

    return {
        name: text if is_drawn(text) or text.endswith(f"#{number}") else f"{text} #{number}"
        for number, (name, text) in enumerate(distinct_names(names, most).items(), 1)
    }


def _families() -> list[str]:
    """The font that comes with Matplotlib, and those of the fallbacks that are installed."""
    installed = font_manager.fontManager.get_font_names()
    return ["DejaVu Sans", *(name for name in FALLBACK_FONTS if name in installed)]
