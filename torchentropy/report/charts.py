"""The figures of a table of features."""

from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator
from sklearn.decomposition import PCA

from torchentropy import functional
from torchentropy.archive import Record, Settings
from torchentropy.data.windows import OpenSource
from torchentropy.diagnosis.extension import ExtensionClassifier
from torchentropy.report.excerpt import Excerpt, spread
from torchentropy.report.style import Chart, add_legend, colours, heat_map, panels, short

LEADING_FEATURES = 8
MAPPED_FEATURES = 48
MAPPED_CLASSES = 48
SCATTER_POINTS = 4_000
PROFILE_PANELS = 12
DECOMPOSED_RECORDINGS = 3
DECOMPOSED_SAMPLES = 2048


def feature_charts(excerpt: Excerpt) -> Iterator[Chart]:
    """Every figure that this excerpt has the data for."""
    for draw in (trends, profiles, histograms, projection, class_overlap, correlations, modes):
        yield from draw(excerpt)


def trends(excerpt: Excerpt) -> Iterator[Chart]:
    """Features in recording order."""
    names = excerpt.leading(LEADING_FEATURES)
    figure, axes = panels(len(names), 2, 1.6, sharex=True)
    shown = spread(len(excerpt.rows), SCATTER_POINTS)
    palette = colours(excerpt.classes)
    tints = [palette[label] for label in excerpt.rows["label"][shown]]
    for panel, name in zip(axes, names, strict=True):
        values = excerpt.features[name][shown]
        panel.scatter(excerpt.positions[shown], values, 5, tints, alpha=0.5, lw=0, rasterized=True)
        panel.plot(excerpt.trend[name], color="0.15", lw=0.8)
        panel.set_title(short(name, 60), loc="left")
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    for panel in axes[-2:]:
        panel.set_xlabel(excerpt.unit.capitalize())
        panel.tick_params(labelbottom=True)
    add_legend(figure, excerpt.classes)
    caption = f"A dot is a window and the line is their median.{_choice(excerpt, names)}"
    yield Chart("Trends in recording order", caption, figure)


def profiles(excerpt: Excerpt) -> Iterator[Chart]:
    """Each numbered family of features, such as one channel's nodes, as a curve for each class."""
    yield from _profiles(excerpt, "Entropy by node and scale", ("node", "scale"))
    yield from _profiles(excerpt, "Spectra by class", ("bin",))


def _profiles(excerpt: Excerpt, heading: str, kinds: tuple[str, ...]) -> Iterator[Chart]:
    families: dict[tuple[str, str], dict[int, str]] = {}
    for column in excerpt.table.columns:
        if column.kind in kinds and column.number is not None:
            title = f"{column.block}.{column.channel or 'all'}"
            families.setdefault((title, column.kind), {})[column.number] = column.name
    shown = [(key, members) for key, members in families.items() if len(members) > 1]
    if not shown:
        return
    figure, axes = panels(min(len(shown), PROFILE_PANELS), 2, 3.0)
    by_class = excerpt.features.groupby(excerpt.rows["label"])
    means, deviations = by_class.mean(), by_class.std(ddof=0)
    shifts = np.linspace(-0.2, 0.2, len(excerpt.classes) + 2)[1:-1]  # Keeps the bars apart.
    for panel, ((title, unit), members) in zip(axes, shown, strict=False):
        names = list(members.values())
        for shift, (label, colour) in zip(shifts, colours(excerpt.classes).items(), strict=True):
            curve = means.loc[label, names], deviations.loc[label, names]
            panel.errorbar(np.add([*members], shift), *curve, color=colour, lw=1.2, elinewidth=0.7)
        panel.set_title(short(title, 60), loc="left")
        panel.set_xlabel(unit.capitalize())
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    add_legend(figure, excerpt.classes)
    caption = "The mean over each class's windows. Bars reach one standard deviation either way."
    if len(shown) > len(axes):
        caption += f" These are the first {len(axes)} of {len(shown)} families of features."
    yield Chart(heading, caption, figure)


def histograms(excerpt: Excerpt) -> Iterator[Chart]:
    """The distribution of features in each class."""
    names = excerpt.leading(LEADING_FEATURES)
    figure, axes = panels(len(names), 4, 1.9)
    for panel, name in zip(axes, names, strict=True):
        values = excerpt.features[name].dropna()
        edges = np.histogram_bin_edges(values, 40)
        for label, colour in colours(excerpt.classes).items():
            counts = np.histogram(values[excerpt.rows["label"] == label], edges)[0]
            shares = counts / max(1, counts.sum())
            panel.stairs(shares, edges, fill=True, fc=(colour, 0.3), ec=colour, lw=0.8)
        panel.set_title(short(name), loc="left")
        panel.xaxis.set_major_locator(MaxNLocator(4))
    add_legend(figure, excerpt.classes)
    caption = f"The share of each class's windows in each bin.{_choice(excerpt, names)}"
    yield Chart("Histograms by class", caption, figure)


def projection(excerpt: Excerpt) -> Iterator[Chart]:
    """The windows on the features' first two principal components."""
    shown = spread(len(excerpt.rows), SCATTER_POINTS)
    values = excerpt.standardised[shown]
    if min(values.shape) < 2 or not values.any():
        return
    pca = PCA(2, random_state=0)
    x, y = pca.fit_transform(values).T
    figure, [panel] = panels(1, 1, 4.5)
    if len(excerpt.classes) > 1:
        palette = colours(excerpt.classes)
        tints = [palette[label] for label in excerpt.rows["label"][shown]]
        panel.scatter(x, y, s=9, c=tints, alpha=0.7, lw=0, rasterized=True)
        add_legend(figure, excerpt.classes)
    else:
        dots = panel.scatter(x, y, s=9, c=excerpt.positions[shown], lw=0, rasterized=True)
        figure.colorbar(dots, label=excerpt.unit.capitalize())
    first, second = (f"{share:.0%} of the variance" for share in pca.explained_variance_ratio_)
    panel.set(xlabel=f"Component 1, {first}", ylabel=f"Component 2, {second}")
    caption = "Principal components of the standardised features. A dot is a window."
    yield Chart("Projection", caption, figure)


def class_overlap(excerpt: Excerpt) -> Iterator[Chart]:
    """Extension theory's correlation of each class's windows with each class's domains."""
    defined = excerpt.features.notna().all().to_numpy()
    if not 1 < len(excerpt.classes) <= MAPPED_CLASSES or not defined.any():
        return
    values = excerpt.standardised[:, defined]
    codes = pd.Index(excerpt.classes).get_indexer(excerpt.rows["label"])
    classifier = ExtensionClassifier().fit(values, codes)
    members = (values[codes == code] for code in classifier.classes_)
    scores = np.array([classifier.class_scores(x[spread(len(x), 100)]).mean(0) for x in members])
    cells = np.char.mod("%.2f", scores.round(2) + 0.0)
    figure, axes = heat_map(scores, excerpt.classes, cells, cmap="RdBu", vmin=-0.5, vmax=0.5)
    axes.set(xlabel="Domains of", ylabel="Windows of")
    caption = (
        "The mean extension correlation: up to 0.5 inside a class's domains, and below 0 outside. "
        "The domains come from these same windows, so this shows overlap, not accuracy."
    )
    yield Chart("Correlation with each class", caption, figure)


def correlations(excerpt: Excerpt) -> Iterator[Chart]:
    """How the features move together."""
    names = excerpt.leading(MAPPED_FEATURES)
    if len(names) > 1:
        matrix = excerpt.features[names].corr().to_numpy()
        figure, _ = heat_map(matrix, names, cmap="RdBu", vmin=-1, vmax=1)
        caption = f"Pearson's correlation over the windows.{_choice(excerpt, names)}"
        yield Chart("Correlation between features", caption, figure)


def modes(excerpt: Excerpt) -> Iterator[Chart]:
    """The UPEMD modes of the start of a few recordings, if their files are still there."""
    firsts = excerpt.rows.drop_duplicates("label" if len(excerpt.classes) > 1 else "source")
    names = firsts["source"].iloc[spread(len(firsts), DECOMPOSED_RECORDINGS)]
    decomposed = []
    for record in (excerpt.table.recordings[name] for name in names):
        try:
            signal = _opening(record, excerpt.table.settings)
            parts = functional.upemd(signal, backend="torch")  # Too little to compile a kernel for.
            decomposed.append((record, [signal, *parts.numpy()]))
        except (ValueError, OSError):
            continue
    if not decomposed:
        return
    figure, axes = panels(len(decomposed), DECOMPOSED_RECORDINGS, 5.5)
    for panel, (record, rows) in zip(axes, decomposed, strict=True):
        labels = ["signal", *(f"mode {number}" for number in range(1, len(rows) - 1)), "residue"]
        for place, row in enumerate(rows):
            trace = (row - (row.max() + row.min()) / 2) / (np.ptp(row) or 1)
            panel.plot(0.85 * trace - place, color="C0" if place else "0.15", lw=0.5)
        ticks = [f"{label}\n{row.std():.2g}" for label, row in zip(labels, rows, strict=True)]
        panel.set_yticks(-np.arange(len(rows)), ticks, fontsize=7)
        title = ", ".join(filter(None, [record.label, Path(record.name).name, record.channels[0]]))
        panel.set_title(short(title, 40), loc="left")
        panel.set_xlabel("Sample")
    caption = "Each row is drawn to its own scale, with its standard deviation under its name."
    yield Chart("UPEMD modes", caption, figure)


def _opening(record: Record, settings: Settings) -> np.ndarray:
    """The first samples of a recording's first channel, at the rate of its features."""
    with OpenSource(record.to_source(), settings.cutting) as opened:
        samples = np.empty(0)
        for samples in accumulate((block[0] for block in opened.pieces()), np.append):
            if len(samples) >= DECOMPOSED_SAMPLES:
                break
    return samples[:DECOMPOSED_SAMPLES].astype(np.float64)


def _choice(excerpt: Excerpt, names: list[str]) -> str:
    """A sentence on which features a figure shows, if not all."""
    total = len(excerpt.ranking)
    if len(names) == total:
        return ""
    how = "differ most between classes" if len(excerpt.classes) > 1 else "change most over time"
    return f" Of {total} features, these {len(names)} {how}."
