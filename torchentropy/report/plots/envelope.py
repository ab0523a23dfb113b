"""The figure of a bearing analysis: an envelope spectrum, with its expected and found lines."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from torchentropy.monitoring.bearing.envelope import HARMONICS
from torchentropy.monitoring.bearing.orders import FAULTS
from torchentropy.monitoring.bearing.verdict import BearingVerdict

# Shapes too, for readers who cannot tell the colours apart.
FAULT_MARKS = {
    "outer": ("#d55e00", "v"),
    "inner": ("#0072b2", "o"),
    "ball": ("#009e73", "D"),
    "cage": ("#a0488c", "s"),
}
_TRACE = {"color": "#333a42", "zorder": 3}
_STACKED_INCHES = 6
_LEFT = 0.5


class FoundLines(NamedTuple):
    """The lines behind a name or a suspicion.

    Attributes:
        part: What they are taken for: a fault, or "cage".
        hz: Their spacing.
        expected_hz: The spacing that the geometry gives.
        heights: Each one's height in dB.
    """

    part: str
    hz: float
    expected_hz: float
    heights: tuple[float, ...]


def reference_rpm(verdict: BearingVerdict) -> float:
    """Return the speed to place the geometry's lines by, which is never one fitted to them."""
    rpm = verdict.given_rpm if verdict.rpm_from == "fault lines" else verdict.rpm
    assert rpm
    return rpm


def found_lines(verdict: BearingVerdict) -> FoundLines | None:
    """Return the lines that a verdict names or suspects, if it does."""
    if verdict.leading is None or verdict.verdict == "none":
        return None
    evidence = verdict.evidence[verdict.leading]
    part = "cage" if evidence.sign == "cage lines" else verdict.leading
    expected_hz = verdict.orders[part] * reference_rpm(verdict) / 60
    return FoundLines(part, evidence.hz, expected_hz, evidence.harmonics)


def envelope_figure(verdict: BearingVerdict, width: float) -> Figure:
    """Draw a verdict's envelope spectrum so many inches wide, with a close-up of a found line."""
    found, is_stacked = found_lines(verdict), width < _STACKED_INCHES
    # The panels have fixed places: finding a layout would take as long as all the rest.
    floor, across = 1.15 if is_stacked else 0.95, width - _LEFT - 0.18
    whole_box, close_box = (_LEFT, floor, across, 1.9), (width - 1.73, floor, 1.55, 1.9)
    if found and is_stacked:
        whole_box, close_box = (_LEFT, floor + 1.9, across, 1.6), (_LEFT, floor, across, 1.15)
    elif found:
        whole_box = _LEFT, floor, across - 2.15, 1.9
    height = whole_box[1] + whole_box[3] + 0.5
    figure = Figure((width, height), layout="none")  # type: ignore[arg-type]
    _whole(_panel(figure, whole_box, "Above the noise floor (dB)"), verdict, found)
    if found:
        _close_up(_panel(figure, close_box, "dB"), verdict, found)
    figure.legend(
        loc="lower center",
        ncols=2 if is_stacked else 3,
        frameon=False,
        borderaxespad=0,
        columnspacing=1,
        handlelength=1,
        handletextpad=0.4,
    )
    return figure


def _panel(figure: Figure, box: tuple[float, float, float, float], heights: str) -> Axes:
    """Add axes of dB against Hz, in a box of left, bottom, width and height in inches."""
    axes = figure.add_axes(tuple(np.divide(box, np.tile(figure.get_size_inches(), 2))))
    axes.set(xlabel="Frequency (Hz)", ylabel=heights)
    axes.xaxis.set_label_coords(0.5, -0.27 / box[3])
    axes.yaxis.set_label_coords(-0.3 / box[2], 0.5)
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    return axes


def _whole(axes: Axes, verdict: BearingVerdict, found: FoundLines | None) -> None:
    assert verdict.spectrum is not None
    (hertz, decibels), shaft = verdict.spectrum, reference_rpm(verdict) / 60
    axes.plot(hertz, decibels, linewidth=0.6, **_TRACE)  # type: ignore[arg-type]
    top = max(20, 1.05 * float(decibels.max()))
    parts = [*FAULTS, "cage"] if found and found.part == "cage" else FAULTS
    for row, part in enumerate(parts):
        (colour, marker), height = FAULT_MARKS[part], top * (1.24 - 0.07 * row)
        spacing = verdict.orders[part] * shaft
        lines = spacing * np.arange(1, HARMONICS + 1)
        label = f"{part}, expected {spacing:.1f} Hz"
        axes.plot(lines, [height] * HARMONICS, marker, color=colour, markersize=5, label=label)
        axes.vlines(lines, 0, height, color=colour, linewidth=0.6, alpha=0.6)
    if found:
        lines, colour = found.hz * np.arange(1, len(found.heights) + 1), FAULT_MARKS[found.part][0]
        label = f"found {found.hz:.1f} Hz"
        axes.vlines(lines, 0, top, color=colour, linewidth=5, alpha=0.3, label=label)
    axes.set(xlim=(0, hertz[-1]), ylim=(0, 1.3 * top))
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
    _add_orders(axes, shaft, hertz[-1])


def _add_orders(axes: Axes, shaft: float, highest: float) -> None:
    """Number the top edge in orders, with minor ticks, which cost far less than a second axes."""
    orders = MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(0, highest / shaft)
    shown = [order for order in orders if order * shaft <= highest]
    axes.xaxis.remove_overlapping_locs = False
    axes.tick_params("x", which="minor", top=True, labeltop=True, bottom=False, labelbottom=False)
    axes.set_xticks(np.multiply(shown, shaft), [f"{order:g}" for order in shown], minor=True)
    axes.spines["top"].set_visible(True)
    axes.set_title("Order (multiples of the shaft's speed)", y=1, pad=21)


def _close_up(axes: Axes, verdict: BearingVerdict, found: FoundLines) -> None:
    """Show the last of the strong lines, where the found and the expected lie furthest apart."""
    assert verdict.spectrum is not None
    (hertz, decibels), shaft = verdict.spectrum, reference_rpm(verdict) / 60
    heights = np.array(found.heights)  # A line beyond the end of the spectrum has none.
    number = 1 + int(np.flatnonzero(heights >= np.median(heights[heights > 0]))[-1])
    line, expected = number * found.hz, number * found.expected_hz
    reach = 0.6 * shaft + abs(line - expected) / 2
    low, high = max(0, (line + expected) / 2 - reach), (line + expected) / 2 + reach
    first, last = hertz.searchsorted([low, high])
    shown = slice(max(first - 1, 0), last + 1)
    axes.plot(hertz[shown], decibels[shown], linewidth=0.9, **_TRACE)  # type: ignore[arg-type]
    top, (colour, marker) = 1.2 * decibels[shown].max(initial=15), FAULT_MARKS[found.part]
    axes.vlines(line, 0, top, color=colour, linewidth=7, alpha=0.3)
    axes.plot([expected] * 2, [0, top], color=colour, lw=1, marker=marker, markevery=[1], ms=5)
    harmonics = shaft * np.arange(np.ceil(low / shaft), high / shaft)
    axes.vlines(harmonics, 0, top, color="0.3", linestyle=":", lw=1.2, label="shaft harmonic")
    axes.set(xlim=(low, high), ylim=(0, 1.06 * top))
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.set_title(f"Close-up of line {number}", loc="left", y=1)
