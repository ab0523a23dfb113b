"""The samples behind a page's features, if their files still hold them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from torchentropy.archive import Record
from torchentropy.backends.operations import Decomposition
from torchentropy.common.sampling import evenly_spaced
from torchentropy.common.wording import listing
from torchentropy.data.pipeline.spans import read_spans
from torchentropy.functional.inputs import run
from torchentropy.monitoring.inspection.overview import Overview
from torchentropy.report.findings.changes import is_of_classes, place_words, told_changes
from torchentropy.report.names import short
from torchentropy.report.plots.style import RED, TITLE_LETTERS, figure_names, tile
from torchentropy.report.sections import Gallery, TextTable

DECOMPOSED_WINDOWS = 2
#: A file is read to its end to know that it has not changed, so a longer one is not drawn.
MOST_SAMPLES = 100_000_000


def waveform_sections(overview: Overview) -> Iterator[Gallery | TextTable]:
    """Draw the signal away from the largest change and in it, and any denoising's modes."""
    table, told = overview.table, told_changes(overview)
    compared, decomposed = [], []
    if told and not is_of_classes(overview):
        compared = [told[0].quiet_window, told[0].window]
    if table.settings.module.denoise is not None:
        chosen = evenly_spaced(len(overview.windows), DECOMPOSED_WINDOWS)
        decomposed = overview.windows[chosen].tolist()
    samples, stale = _read(overview, [*compared, *decomposed])
    if stale:
        cause = f"Not drawn, as moved or changed since the features were made: {listing(stale)}."
        yield TextTable("The signal", [("Note", cause)])
    if compared and all(window in samples for window in compared):
        name = overview.columns[told[0].lead.column].channel or table.channels[0]
        traces = {window: samples[window][table.channels.index(name)] for window in compared}
        caption = f"One window of {name} away from change 1 and one in it, to the same scale."
        yield Gallery("The signal at the largest change", caption, _traces(overview, traces))
    if shown := [window for window in decomposed if window in samples]:
        caption = (
            f"What denoising splits a window of {table.channels[0]} into. Each row has its own "
            "scale, with its standard deviation beside its name."
        )
        tiles = {
            f"window {window + 1}": _modes(overview, window, samples[window][0]) for window in shown
        }
        yield Gallery("UPEMD modes", caption, tiles)


def _read(overview: Overview, windows: list[int]) -> tuple[dict[int, np.ndarray], list[str]]:
    """Return the windows of unchanged files, each (channels, time), and the other files' names."""
    time_series, windowing = overview.time_series, overview.table.settings.windowing
    samples: dict[int, np.ndarray] = {}
    stale = []
    for owner in np.unique(time_series.owners(np.array(windows, int))):
        entry, first = overview.entries[owner], int(time_series.firsts[owner])
        record, again = entry.record, None
        found: dict[int, np.ndarray] = {}
        if not record or windowing.samples(record.windows) * len(record.channels) > MOST_SAMPLES:
            continue
        # The record names its own channels, in the order of the features.
        own = replace(windowing, channels=None)
        with suppress(ValueError, OSError):
            for again in read_spans(record.to_source(), own, None, None):
                if isinstance(again, np.ndarray):
                    cut = windowing.cut(again)
                    inside = (window for window in windows if first <= window < first + len(cut))
                    found |= {window: cut[window - first].astype(np.float64) for window in inside}
                    first += len(cut)
        if isinstance(again, Record) and again.digests == record.digests:
            samples |= found
        else:
            stale.append(entry.name)
    return samples, stale


def _times(overview: Overview) -> tuple[np.ndarray, str]:
    numbers, rate = np.arange(overview.table.settings.window), overview.table.rate
    return (1000 * numbers / rate, "Time in the window (ms)") if rate else (numbers, "Sample")


def _traces(overview: Overview, traces: dict[int, np.ndarray]) -> dict[str, Figure]:
    times, label = _times(overview)
    centred = {window: trace - trace.mean() for window, trace in traces.items()}
    limit = 1.05 * np.nan_to_num(np.abs([*centred.values()])).max() or 1
    places = [place_words(overview, window, is_exact=True) for window in traces]
    titles, tiles = figure_names(places, TITLE_LETTERS), {}
    roles = ("away from it", "0.4"), ("in it", RED)
    for place, trace, (role, colour) in zip(places, centred.values(), roles, strict=False):
        figure, axes = tile(titles[place], 2.1)
        axes.plot(times, trace, color=colour, lw=0.5, rasterized=len(trace) > 4096)
        axes.set(xlabel=label, ylabel="In the file's units", ylim=(-limit, limit))
        tiles[role] = figure
    return tiles


def _modes(overview: Overview, window: int, signal: np.ndarray) -> Figure:
    denoise = overview.table.settings.module.denoise
    assert denoise
    # Too little to compile a kernel for.
    rows = [signal, *run(Decomposition(denoise), signal, "torch").numpy()]
    names = ["signal", *(f"mode {number}" for number in range(1, len(rows) - 1)), "residue"]
    figure, axes = tile(
        short(place_words(overview, window, is_exact=True), TITLE_LETTERS), 0.9 + 0.35 * len(rows)
    )
    times, label = _times(overview)
    for place, row in enumerate(rows):
        trace = (row - (row.max() + row.min()) / 2) / (np.ptp(row) or 1)
        axes.plot(times, 0.85 * trace - place, color="C0" if place else "0.15", lw=0.5)
    ticks = [f"{name}\n{row.std():.2g}" for name, row in zip(names, rows, strict=True)]
    axes.set_yticks(-np.arange(len(rows)), ticks)
    axes.set(xlabel=label, ylabel="Modes, fastest first")
    return figure
