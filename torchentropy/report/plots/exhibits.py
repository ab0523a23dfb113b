"""The figures of a machine's evidence: velocity spectra with their orders, and waveforms."""

from collections.abc import Mapping
from itertools import count

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from torchentropy.monitoring.bearing.orders import FAULTS
from torchentropy.monitoring.bearing.verdict import PARTS
from torchentropy.monitoring.evidence import Exhibit, Waveform
from torchentropy.monitoring.rotor.gauges import NOMINAL_RATE
from torchentropy.monitoring.rotor.traces import Spectrum
from torchentropy.report.names import short
from torchentropy.report.plots.envelope import FAULT_MARKS
from torchentropy.report.plots.style import NARROW_INCHES, placed_panels

#: A spectrum runs to its last line with this share of the highest, and at least to so many orders,
#: harmonics of the bearing's highest line, and Hz.
LEAST_SHARE, LEAST_ORDERS, LEAST_HARMONICS, LEAST_HERTZ = 0.1, 10.5, 2.2, 250
#: So many harmonics of each bearing line are marked, and so many lines get their frequency.
MARKED_HARMONICS, NAMED_LINES = 5, 4
RECORDING, BASELINE = "#14467d", "#b0b0b0"
_WAVEFORM_COLUMNS = 500


def spectra_figure(exhibits: Mapping[str, Exhibit], rate: float | None, width: float) -> Figure:
    """Draw a panel for each exhibit that has a spectrum, under its title, so many inches wide."""
    is_narrow = width == NARROW_INCHES
    has_faults = any(exhibit.rpm and exhibit.orders for exhibit in exhibits.values())
    legend = 0.45 if has_faults and is_narrow else 0.25
    figure, panels = placed_panels(
        width, 2.2, left=0.8, top=0.48, bottom=0.22, count=len(exhibits), footer=0.22 + legend
    )
    end = max(map(_last_frequency, exhibits.values()))
    for axes, (title, exhibit) in zip(panels, exhibits.items(), strict=True):
        axes.text(0, 1.17 if exhibit.rpm else 1.05, title, transform=axes.transAxes, weight="bold")
        _draw_spectra(axes, exhibit, end, 1 if rate else 1 / NOMINAL_RATE)
        if exhibit.rpm:
            _mark_orders(axes, exhibit.rpm / 60, end)
            _mark_faults(axes, exhibit, exhibit.rpm / 60, end)
        axes.xaxis.set_major_locator(MaxNLocator(5 if is_narrow else 10, steps=[1, 2, 5, 10]))
    panels[-1].set_xlabel("Frequency (Hz)" if rate else "Frequency / sampling rate")
    handles: dict[str, Artist] = {}
    for axes in panels:
        handles |= dict(zip(*reversed(axes.get_legend_handles_labels()), strict=True))
    figure.legend(
        handles.values(), handles.keys(), loc="lower center", ncols=3 if is_narrow else 5,
        frameon=False, borderaxespad=0, columnspacing=0.8, handlelength=1, handletextpad=0.3,
    )  # fmt: skip
    return figure


def waveform_tiles(waveforms: Mapping[str, Waveform], rate: float | None) -> dict[str, Figure]:
    """Draw each waveform under its title. Those of one channel and unit share their scale."""
    tiles = {}
    for title, (channel, unit, (start, samples)) in waveforms.items():
        figure, [axes] = placed_panels(NARROW_INCHES, 1.75, left=0.7, top=0.28, bottom=0.45)
        figure.text(0.01, 0.91, title, weight="bold")
        places, heights = _thinned(samples)
        axes.plot((start + places) / (rate or 1), heights, color=RECORDING, lw=0.5)
        alike = (other for other in waveforms.values() if other[:2] == (channel, unit))
        limit = 1.05 * max(np.abs(other.excerpt.samples).max() for other in alike) or 1
        axes.set(xlabel="Time in the recording (s)" if rate else "Sample", ylim=(-limit, limit))
        figure.text(0.97, 0.91, f"in {short(unit, 9)}" if unit else "file's units", ha="right")
        axes.margins(x=0)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        _set_height_ticks(axes)
        tiles[title] = figure
    return tiles


def _last_frequency(exhibit: Exhibit) -> float:
    """Return where a panel's axis may end, so that the low orders stand apart."""
    ends, band = [float(LEAST_HERTZ)], np.inf
    spectra = [spectrum for spectrum in (exhibit.spectrum, exhibit.baseline) if spectrum]
    highest = max(spectrum.velocities.max() for spectrum in spectra)
    for hertz, velocities, is_resolved in spectra:
        ends.append(1.1 * hertz[velocities >= LEAST_SHARE * highest].max(initial=0))
        if is_resolved:
            band = min(band, hertz[-1])
    if exhibit.rpm:
        orders = LEAST_HARMONICS * exhibit.orders.highest if exhibit.orders else 0
        ends.append(max(LEAST_ORDERS, orders) * exhibit.rpm / 60)
    return min(max(ends), band)


def _draw_spectra(axes: Axes, exhibit: Exhibit, end: float, per_hertz: float) -> None:
    """Draw a recording's spectrum and the baseline's. Without a unit, the latter's top is 1."""
    spectrum, baseline = exhibit.spectrum, exhibit.baseline
    assert spectrum
    unit = 1.0 if exhibit.is_in_mm_s else (baseline or spectrum).velocities.max() or 1

    def shown(whole: Spectrum) -> tuple[np.ndarray, np.ndarray]:
        is_inside = whole.hertz <= end
        return whole.hertz[is_inside] * per_hertz, whole.velocities[is_inside] / unit

    hertz, heights = shown(spectrum)
    highest = heights.max(initial=0)
    if spectrum.is_resolved:
        axes.plot(hertz, heights, color=RECORDING, lw=0.9, label="recording")
    else:
        axes.vlines(hertz, 0, heights, color=RECORDING, lw=1.5, label="recording")
    if baseline:
        hertz, heights = shown(baseline)
        style = "-" if baseline.is_resolved else "_"
        # It is broad and lies beneath, so that neither hides the other.
        axes.plot(
            hertz, heights, style, color=BASELINE, lw=2.8, ms=9, mew=2, zorder=1.5, label="baseline"
        )
        highest = max(highest, heights.max(initial=0))
    headroom = 1.45 if exhibit.rpm and exhibit.orders else 1.15  # For the marks and the numbers.
    axes.set(xlim=(0, end * per_hertz), ylim=(0, headroom * highest or 1))
    axes.set_ylabel("mm/s RMS" if exhibit.is_in_mm_s else "Relative")
    _set_height_ticks(axes)
    if exhibit.lines:
        _name_lines(axes, *shown(exhibit.lines), least=LEAST_SHARE * highest)


def _name_lines(axes: Axes, hertz: np.ndarray, heights: np.ndarray, least: float) -> None:
    """Write the frequency beside each of the highest lines that has room for it."""
    end, named = axes.get_xlim()[1], list[float]()
    room = end * 0.5 / _inches_across(axes)
    for at in np.argsort(-heights):
        is_free = all(abs(hertz[at] - other) > room for other in named) and hertz[at] < end - room
        if is_free and heights[at] >= least and len(named) < NAMED_LINES:
            text = f"{hertz[at]:.1f}" if end > 1 else f"{hertz[at]:.4f}"
            axes.annotate(text, (hertz[at], heights[at]), (2, 0), textcoords="offset points")
            named.append(hertz[at])


def _mark_orders(axes: Axes, shaft: float, end: float) -> None:
    """Rule the shaft's orders, and number the first and as many others as there is room for."""
    orders = np.arange(1, int(end / shaft) + 1)
    fitting = 0.36 / _inches_across(axes) * end / shaft
    steps = (digit * 10**power for power in count() for digit in (1, 2, 5))
    step = next(step for step in steps if step >= fitting)
    named = orders[(orders == 1) | ((orders % step == 0) & (orders >= 1 + 0.58 * fitting))]
    above = axes.get_xaxis_transform()
    ruled = orders if step <= 2 else named
    axes.vlines(ruled * shaft, 0, 1, color="0.8", lw=0.5, transform=above, zorder=0)
    for order in named:
        axes.text(order * shaft, 1.03, f"{order}×", ha="center", color="0.3", transform=above)


def _mark_faults(axes: Axes, exhibit: Exhibit, shaft: float, end: float) -> None:
    """Mark where the geometry puts each fault's line and its harmonics, a row for each fault."""
    if not exhibit.orders:
        return
    above = axes.get_xaxis_transform()
    for row, fault in enumerate(FAULTS):
        colour, marker = FAULT_MARKS[fault]
        order, height = getattr(exhibit.orders, fault), 0.96 - 0.06 * row
        lines = order * shaft * np.arange(1, MARKED_HARMONICS + 1)
        lines = lines[lines <= end]
        axes.plot(
            lines, np.full(len(lines), height), marker, ms=4, color=colour, transform=above,
            label=f"{PARTS[fault]} {order:.2f}×",
        )  # fmt: skip
        axes.vlines(lines, 0, height, color=colour, lw=0.5, ls=":", transform=above, zorder=1)


def _set_height_ticks(axes: Axes) -> None:
    """Keep the numbers short, whatever the unit, since the margin is fixed."""
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(lambda value, _: f"{value:.3g}".replace("-", "−"))


def _inches_across(axes: Axes) -> float:
    return axes.bbox.width / axes.figure.dpi


def _thinned(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions and values of each stretch's extremes, which draw as all samples do."""
    if (width := len(samples) // _WAVEFORM_COLUMNS) < 3:
        return np.arange(len(samples)), samples
    stretches = np.pad(samples, (0, -len(samples) % width), "edge").reshape(-1, width)
    extremes = np.array([stretches.argmin(axis=1), stretches.argmax(axis=1)])
    places = np.unique(extremes + width * np.arange(len(stretches)))
    return places, samples[places]
