"""A row's features in two dimensions, by t-SNE."""

import math
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure
from sklearn.manifold import TSNE
from sklearn.preprocessing import scale

from torchentropy.diagnosis.evaluation.fitting import Sample
from torchentropy.features.filling import Filler
from torchentropy.report.plots.style import MARKERS, add_legend, colours, figure_names

_PERPLEXITY = 30
_LEGEND_LINES = 20


def embedding_figure(sample: Sample, width: float) -> Figure:
    """Draw each window where t-SNE places it, with a colour and a marker for its class."""
    places = _places(scale(Filler.fit(sample.features)(sample.features)))
    classes = np.unique(sample.labels).tolist()
    figure = Figure((width, 0.68 * width))
    axes, handles = figure.subplots(), []
    for (label, colour), marker in zip(colours(classes).items(), cycle(MARKERS)):
        x, y = places[sample.labels == label].T
        handles.append(axes.scatter(x, y, 12, color=colour, marker=marker, linewidths=0, alpha=0.8))
    axes.set(xticks=[], yticks=[], xlabel="t-SNE 1", ylabel="t-SNE 2")
    columns = math.ceil(len(classes) / _LEGEND_LINES)
    names = [*figure_names(classes, max(8, 28 // columns)).values()]
    add_legend(figure, handles, names, "outside right center", columns)
    return figure


def _places(features: np.ndarray) -> np.ndarray:
    # A start from the principal components needs two of them.
    start = "pca" if np.count_nonzero(features.std(axis=0)) > 1 else "random"
    perplexity = min(_PERPLEXITY, (len(features) - 1) / 3)
    return TSNE(perplexity=perplexity, init=start, random_state=0).fit_transform(features)
