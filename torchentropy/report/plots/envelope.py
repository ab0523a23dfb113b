"""The figure of a bearing analysis: an envelope spectrum, with each fault's lines marked."""

import numpy as np
from matplotlib.figure import Figure

from torchentropy.monitoring.bearing.verdict import BearingVerdict

# Shapes too, for readers who cannot tell the colours apart.
_MARKS = {"outer": ("#d55e00", "v"), "inner": ("#0072b2", "o"), "ball": ("#009e73", "D")}


def envelope_figure(verdict: BearingVerdict, width: float) -> Figure:
    """Draw the envelope spectrum of a verdict that has one, so many inches wide."""
    assert verdict.spectrum is not None
    assert verdict.rpm
    (hertz, decibels), shaft = verdict.spectrum, verdict.rpm / 60
    figure = Figure((width, 3.1))
    axes = figure.subplots()
    axes.plot(hertz, decibels, color="#333a42", linewidth=0.6, zorder=3)
    top = max(20, 1.05 * float(decibels.max()))
    for row, (fault, found) in enumerate(verdict.evidence.items()):
        (colour, marker), height = _MARKS[fault], top * (1.19 - 0.07 * row)
        is_found = fault == verdict.leading and verdict.verdict != "none"
        spacing = found.hz if is_found else found.order * shaft
        lines = spacing * np.arange(1, 1 + (len(found.harmonics) if is_found else 5))
        part = "cage" if is_found and found.sign == "cage lines" else fault
        label = f"{part} {spacing:.1f} Hz"
        axes.plot(lines, [height] * len(lines), marker, color=colour, markersize=5, label=label)
        style = {"linewidth": 4, "alpha": 0.3} if is_found else {"linewidth": 0.6, "alpha": 0.5}
        axes.vlines(lines, 0, height, color=colour, **style)  # type: ignore[arg-type]
    axes.set(xlim=(0, hertz[-1]), ylim=(0, 1.25 * top))
    axes.set(xlabel="Frequency (Hz)", ylabel="Above the noise floor (dB)")
    orders = axes.twiny()
    orders.set_xlim(0, hertz[-1] / shaft)
    orders.spines["top"].set_visible(True)
    orders.set_xlabel("Order (multiples of the shaft's speed)")
    figure.legend(
        loc="outside lower center", ncols=3, frameon=False, columnspacing=0.6, handletextpad=0
    )
    return figure
