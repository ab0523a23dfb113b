"""The figures of a sample of windows: how classes differ, and in which bands."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from torchentropy.common.sampling import evenly_spaced
from torchentropy.features import Column
from torchentropy.features.blocks import Block, Entropy
from torchentropy.features.companions import Burstiness, SpectralShape, Spectrum
from torchentropy.features.ripple import Ripple
from torchentropy.monitoring.inspection.overview import SAMPLED_WINDOWS, Overview
from torchentropy.monitoring.inspection.series import start_of
from torchentropy.report.findings.changes import place_words, told_changes
from torchentropy.report.names import short
from torchentropy.report.plots.style import (
    COLOURED,
    RED,
    TITLE_LETTERS,
    colours,
    figure_names,
    legend_tile,
    tile,
)
from torchentropy.report.sections import Gallery

COMPARED_FEATURES, COMPARED_CLASSES = 3, 40
PROFILE_TILES = 4
SCATTER_POINTS = 4_000
_REPEAT = 0.95  # A correlation.
_DECIBELS = 10 / np.log(10)

#: The mean and the standard deviation of each column, and a colour.
_Curve = tuple[np.ndarray, np.ndarray, object]


def sample_galleries(overview: Overview) -> Iterator[Gallery]:
    """Draw every figure of the sample that this overview has the data for."""
    if len(overview.sample):
        for draw in (class_ranges, profiles, projection):
            yield from draw(overview)


def class_ranges(overview: Overview) -> Iterator[Gallery]:
    """Draw how far the classes overlap in level, and in the features that differ most."""
    if len(overview.classes) < 2:
        return
    classes, palette = overview.classes[:COMPARED_CLASSES], colours(overview.classes)
    names = figure_names(overview.classes, 24)
    loudest = int(overview.sample[[*overview.levels]].mean().fillna(-np.inf).idxmax())
    columns = [loudest, *_unlike_features(overview)]
    titles, tiles = figure_names([*map(overview.title, columns)], TITLE_LETTERS), {}
    for column in columns:
        if overview.sample[column].isna().all():
            continue
        ranges = overview.sample[column].groupby(overview.labels).quantile([0, 0.25, 0.5, 0.75, 1])
        low, first, median, third, high = ranges.unstack().reindex(classes).to_numpy().T
        figure, axes = tile(titles[overview.title(column)], 0.9 + 0.2 * len(classes))
        rows, tints = np.arange(len(classes)), [palette[label] for label in classes]
        axes.hlines(rows, low, high, tints, lw=1)
        axes.hlines(rows, first, third, tints, lw=7)
        axes.plot(median, rows, "|", color="black", ms=7)
        axes.set_yticks(rows, [names[label] for label in classes])
        axes.set(
            ylim=(len(rows) - 0.5, -0.5), xlabel="Level (dB)" if column == loudest else "Value"
        )
        axes.xaxis.set_major_locator(MaxNLocator(4))
        tiles[overview.columns[column].name] = figure
    caption = (
        "The level, and the features that differ most, without near repeats of one another. A bar "
        "holds the middle half of a class's windows, and its line reaches the rest. Classes whose "
        "lines do not meet are easy to tell apart."
        f"{_omission_words(overview, classes)}"
    )
    if overview.examined > SAMPLED_WINDOWS:
        caption += f" It is drawn from {len(overview.sample):,} windows, taken from every class."
    yield Gallery("How the classes differ", caption, tiles)


def _unlike_features(overview: Overview) -> list[int]:
    """Choose the leading features, but none that repeats another as a spectrum's bins do."""
    values, chosen = overview.standardised, list[int]()
    for at in (column - len(overview.levels) for column in overview.ranking):
        if (np.abs(values[:, at] @ values[:, chosen]) < _REPEAT * len(values)).all():
            chosen.append(at)
        if len(chosen) == COMPARED_FEATURES:
            break
    return [at + len(overview.levels) for at in chosen]


def profiles(overview: Overview) -> Iterator[Gallery]:
    """Draw each numbered family of features, such as one channel's nodes, against frequency."""
    curves, caption = (
        _class_curves(overview) if len(overview.classes) > 1 else _time_curves(overview)
    )
    table = overview.table
    blocks = [
        block for block in table.settings.module.blocks for _ in block.columns(table.channels)
    ]
    families: dict[str, list[int]] = {}
    for position in overview.ranking:
        if (column := overview.columns[position]).kind:
            name = f"{column.block} of {column.channel or 'all channels'}"
            families.setdefault(name, []).append(position)
    for title, is_entropy in (("Entropy by node and scale", True), ("Spectra", False)):
        own = {
            name: (members, block)
            for name, members in families.items()
            if isinstance(block := blocks[members[0] - len(overview.levels)], Entropy) == is_entropy
            and len(members) > 1
        }
        if shown := [*own][:PROFILE_TILES]:
            titles = figure_names(shown, TITLE_LETTERS)
            tiles = {name: _profile(overview, titles[name], *own[name], curves) for name in shown}
            key = legend_tile({name: curve[2] for name, curve in curves.items()})
            text = caption
            if len(own) > len(shown):
                text += (
                    f" These are the {len(shown)} of {len(own)} sets of features that differ most."
                )
            yield Gallery(title, text, {**tiles, "key": key})


def _class_curves(overview: Overview) -> tuple[dict[str, _Curve], str]:
    by_class, classes = overview.sample.groupby(overview.labels), overview.classes[:COLOURED]
    means, deviations = by_class.mean().reindex(classes), by_class.std(ddof=0).reindex(classes)
    curves = zip(means.to_numpy(), deviations.to_numpy(), colours(classes).values(), strict=True)
    caption = (
        "Where in frequency the classes differ. A line is a class's mean, and its band reaches one "
        f"standard deviation either way.{_omission_words(overview, classes)}"
    )
    return dict(zip(classes, curves, strict=True)), caption


def _time_curves(overview: Overview) -> tuple[dict[str, _Curve], str]:
    time_series, told = overview.time_series, told_changes(overview)
    shown = np.concatenate([run for run in overview.running if not told or told[0].first in run])
    start = pd.DataFrame(time_series.means[start_of(shown)])
    curves: dict[str, _Curve] = {
        "at the start": (start.mean().to_numpy(), start.std(ddof=0).to_numpy(), "0.45")
    }
    later = {int(shown[-1]): ("at the end", "C0")} if len(shown) > 1 else {}
    if told:
        change = told[0]
        point = int(time_series.points(change.window))
        later[point] = f"at {place_words(overview, change.window)}", RED
    for point, (name, colour) in later.items():
        curves[name] = time_series.means[point], np.zeros(len(overview.columns)), colour
    return curves, "Where in frequency things change. The band is the scatter at the start."


def _profile(
    overview: Overview, title: str, members: list[int], block: Block, curves: dict[str, _Curve]
) -> Figure:
    places, label = _frequencies([overview.columns[member] for member in members])
    order = np.argsort(places, kind="stable")
    places, members = places[order], [members[at] for at in order]
    first = overview.columns[members[0]]
    figure, axes = tile(title)
    name, factor = _quantity(block)
    for means, deviations, colour in curves.values():
        mean, deviation = factor * means[members], factor * deviations[members]
        axes.fill_between(places, mean - deviation, mean + deviation, fc=colour, alpha=0.15)
        axes.plot(places, mean, ".-" if len(places) <= 20 else "-", color=colour, lw=1, ms=4)
    axes.set(xlabel=label, ylabel=name)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=first.kind == "scale"))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    if first.kind == "scale" and first.band:
        ticks = [members[at] for at in evenly_spaced(len(members), 4)]
        shown = [(overview.columns[at].number, overview.columns[at].band) for at in ticks]
        texts = [f"{number}\n{band[1]:,.0f}" for number, band in shown if band]
        axes.set_xticks([number or 0 for number, _ in shown], texts)
        axes.set_xlabel("Scale, and its highest frequency (Hz)")
    return figure


def _frequencies(columns: list[Column]) -> tuple[np.ndarray, str]:
    """Place columns at the middles of their bands, or by number if they nest as scales do."""
    first = columns[0]
    if first.kind == "scale" or not first.relative_band:
        return np.array([column.number for column in columns]), f"{first.kind} number".capitalize()
    middles = np.array([column.band or column.relative_band for column in columns]).mean(axis=1)
    return middles, "Frequency (Hz)" if first.band else "Frequency / sampling rate"


def _quantity(block: Block) -> tuple[str, float]:
    """Name a block's values, and return the factor that brings them to that unit."""
    if isinstance(block, Entropy):
        return short(f"{block.measure.name} entropy".capitalize(), 36), 1
    if isinstance(block, Burstiness):
        return "Burstiness (dB)", _DECIBELS
    if isinstance(block, SpectralShape | Ripple):
        return "Relative power (dB)", _DECIBELS
    return ("Power (dB)", _DECIBELS) if isinstance(block, Spectrum) else (short(block.name), 1)


def projection(overview: Overview) -> Iterator[Gallery]:
    """Draw the windows on the features' first two principal components."""
    shown = evenly_spaced(len(overview.sample), SCATTER_POINTS)
    values = overview.standardised[shown]
    if len(overview.classes) < 2 or min(values.shape) < 2 or not values.any():
        return
    points, shares = principal_components(values, 2)
    palette = colours(classes := overview.classes[:COLOURED])
    tints = [palette.get(label, (0.8, 0.8, 0.8, 1)) for label in overview.labels[shown]]
    figure, axes = tile(height=3.4)
    axes.scatter(points[:, 0], points[:, 1], s=7, c=tints, alpha=0.7, lw=0, rasterized=True)
    first, second = (f"{share:.0%} of the variance" for share in shares)
    axes.set(xlabel=f"Component 1, {first}", ylabel=f"Component 2, {second}")
    caption = (
        "Whether the classes form clusters. A dot is a window, and all features are pressed into "
        "two directions (principal components), so classes that meet here may still be separable."
        f"{_omission_words(overview, classes)}"
    )
    yield Gallery("Projection", caption, {"windows": figure, "key": legend_tile(palette)})


def principal_components(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows on their first components, and each component's share of the variance."""
    # scikit-learn's would take longer to import than a page takes to draw.
    centred = torch.from_numpy(values - values.mean(axis=0))
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        left, sizes, _ = torch.svd_lowrank(centred, min(count + 10, *values.shape), niter=4)
    return (left * sizes)[:, :count].numpy(), (sizes[:count] ** 2 / centred.square().sum()).numpy()


def _omission_words(overview: Overview, named: list[str]) -> str:
    """Say that only some classes are named, in a sentence to append, or return "" if all are."""
    if len(named) == len(overview.classes):
        return ""
    return f" The first {len(named)} of {len(overview.classes):,} classes are named."
