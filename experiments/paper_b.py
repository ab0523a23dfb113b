"""Paper B: UPEMD, ImvMAAPE, t-SNE and a random forest, as published and as it could be deployed.

    python -m experiments.paper_b [--cwru DIR] [--phm2009 DIR] [--out DIR] [--quick]

An experiment whose folder is not given is marked as not run.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.utils.parallel import Parallel, delayed

import torchentropy as te
import torchentropy.functional as F
from experiments.paper_b_protocol import (
    Data,
    Features,
    Head,
    accuracies,
    bounded,
    features_of,
    samples_of,
)
from experiments.study import (
    WINDOW,
    Study,
    cwru_runs,
    panels,
    parser_for,
    require,
    runs,
    summary,
)

METHODS = ["imvmaape", "mvmaape", "maape", "mvmse", "mse"]
SPUR_STATES = [f"spur {case}" for case in range(1, 9)]

PUBLISHED = Features(), Head()
# A deployed model sees one window at a time, at one rate, after it has been fitted.
DEPLOYED = Features(upemd="window", one_rate=True), Head(tsne="training")

# Each changes one thing in the published protocol: (features, head).
ABLATIONS = {
    "without UPEMD": ({"upemd": None}, {}),
    "without t-SNE": ({}, {"tsne": None}),
    "without either": ({"upemd": None}, {"tsne": None}),
}
OPEN_CHOICES = {
    "UPEMD on each window": ({"upemd": "window"}, {}),
    "UPEMD before keeping one sample in three": ({"upemd": "undecimated"}, {}),
    "anti-aliasing filter before keeping one in three": ({"anti_alias": True}, {}),
    "modes by absolute correlation, residue included": ({"selection": "absolute"}, {}),
    "the first four modes": ({"selection": "first"}, {}),
    "mask amplitude 1": ({"amplitude": 1.0}, {}),
    "channels scaled to unit variance": ({"unit_variance": True}, {}),
    "windows not centred": ({"center": False}, {}),
    "without UPEMD, windows not centred": ({"upemd": None, "center": False}, {}),
    "features standardised before t-SNE": ({}, {"standardise": True}),
    "perplexity 10": ({}, {"perplexity": 10}),
    "perplexity 50": ({}, {"perplexity": 50}),
    "1000 t-SNE steps": ({}, {"tsne_steps": 1000}),
    "500 trees": ({}, {"trees": 500}),
}


def show_modes(study, title, data):
    state, path = data.files[1]
    window = samples_of(path, data, Features())[:, :WINDOW]
    modes = F.upemd(window)
    figure, axes = panels(12, 2, height=0.8, sharex=True)
    names = ["signal", *(f"mode {k}" for k in range(1, 11)), "residue"]
    for column, channel in enumerate(data.channels):
        for ax, row, name in zip(
            axes[column::2], [window[column], *modes[column]], names, strict=True
        ):
            ax.plot(row, linewidth=0.4)
            ax.set_ylabel(name, fontsize="small")
        axes[column].set_title(f"{state}, {channel}")
    study.figure(f"{title}: UPEMD modes", figure)

    figure, axes = panels(1, 2, width=11, height=4, sharey=True)
    for state, path in data.files:
        x = samples_of(path, data, Features())[:, : data.windows_each * WINDOW]
        for ax, correlations in zip(axes, F.mode_correlations(F.upemd(x), x), strict=True):
            ax.plot(range(1, 11), correlations[:-1], marker=".", label=state)
    for ax, channel in zip(axes, data.channels, strict=True):
        ax.set(title=channel, xlabel="mode", ylabel="correlation with the recording")
    axes[-1].legend(fontsize="small")
    study.figure(f"{title}: mode correlations", figure)


def show_embeddings(study, title, data, methods):
    figure, axes = panels(1, len(methods), width=1.5 + 3.2 * len(methods), height=3.6)
    for ax, method in zip(axes, methods, strict=True):
        x, labels = features_of(data, Features(method))
        places = te.TSNE(2, max_iter=Head.tsne_steps).fit_transform(bounded(x, x))
        for state, _ in data.files:
            ax.scatter(*places[labels == state].T, s=6, label=state)
        ax.set(title=method, xticks=[], yticks=[])
    figure.legend(*ax.get_legend_handles_labels(), loc="outside right center")
    study.figure(f"{title}: t-SNE in two dimensions", figure)


def variants(study, data, protocol, changes, methods=(), elsewhere=None):
    """A row of accuracies for each method, and then for each change to the protocol."""
    changes = {method: ({"method": method}, {}) for method in methods} | changes
    base_features, base_head = protocol
    jobs = (
        delayed(accuracies)(
            data,
            replace(base_features, **features),
            replace(base_head, **head),
            elsewhere,
            study.repeats,
        )
        for features, head in changes.values()
    )
    rows = {}
    for name, scores in zip(changes, Parallel(1 if study.quick else -1)(jobs), strict=True):
        rows[name] = summary(scores[:, 0])
        if elsewhere:
            rows[name]["other recordings"] = np.mean(scores[:, 1])
    return pd.DataFrame(rows).T


def reproduce(study, title, data, elsewhere):
    methods = METHODS[:1] if study.quick else METHODS
    show_modes(study, title, data)
    show_embeddings(study, title, data, methods)
    published = variants(study, data, PUBLISHED, ABLATIONS, methods)
    study.table(f"{title}, as published: accuracy in %", published)
    deployed = variants(study, data, DEPLOYED, ABLATIONS, methods, elsewhere)
    study.table(f"{title}, as deployed: accuracy in %", deployed)


def files_of(sources):
    return tuple((state, source.path) for state, source in sources.items())


def bearings(study, folder):
    data, elsewhere = (
        Data(files_of(cwru_runs(study, folder, load)), ("DE", "FE"), 50, 300 / 500, rate=12_000)
        for load in (0, 1)
    )
    if study.quick:
        data, elsewhere = replace(data, windows_each=4), None
    reproduce(study, "CWRU", data, elsewhere)


def gearbox(study, folder):
    def at(speed):
        sources = runs("phm2009", folder, SPUR_STATES, speed=speed, load="high", repeat="1")
        data = Data(files_of(sources), ("ch0", "ch1"), 4 if study.quick else 43, 200 / 344, step=3)
        return sources, data

    (sources, data), (faster_sources, faster) = at("30"), at("35")
    require(sources, SPUR_STATES, folder)
    reproduce(study, "PHM 2009", data, faster if faster_sources.keys() == sources.keys() else None)
    choices = dict(list(OPEN_CHOICES.items())[2:5]) if study.quick else OPEN_CHOICES
    study.table("PHM 2009, open choices: accuracy in %", variants(study, data, PUBLISHED, choices))


def main(argv=None):
    args = parser_for(__doc__, "paper_b", ["cwru", "phm2009"]).parse_args(argv)
    with Study(args.out, args.quick) as study:
        for name, experiment in (("cwru", bearings), ("phm2009", gearbox)):
            if folder := getattr(args, name):
                experiment(study, folder)
            else:
                study.note(name, f"Not run: give the folder of its files with `--{name}`.")


if __name__ == "__main__":
    main()
