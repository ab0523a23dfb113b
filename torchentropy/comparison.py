"""Recipes, heads and noise levels side by side, as the table and the figure of a paper.

What draws them is imported on use, so that a comparison does not wait for Matplotlib.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from torchentropy.archive import FeatureTable
from torchentropy.data.discovery import Inputs
from torchentropy.diagnosis.evaluation.choices import Several
from torchentropy.diagnosis.evaluation.tables import as_frame, as_text
from torchentropy.diagnosis.evaluation.trials import Trials, run_trials


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Trials):
    """What `compare` returns. `print` shows its table and its notes.

    Attributes:
        rows: An `Evaluation` for each preset, head and noise level, which also has the columns of
            `to_pandas` as attributes.
        table: The `FeatureTable` of the first preset without noise, or of the store.
        windows: How many of its windows were fit to use.
        notes: What was left out, and what this test cannot show.
    """

    def to_pandas(self) -> pd.DataFrame:
        """A row for each preset, head and noise level. `snr` is NaN where no noise was added."""
        return as_frame(self)

    def save_table(self, path: str | Path) -> None:
        """Write a .csv, .md or .tex file. It replaces an earlier such table, but no other file."""
        from torchentropy.report.comparison_tables import write_table

        write_table(self, Path(path))

    def save_figure(self, path: str | Path) -> None:
        """Write a .pdf, .svg or .png file: accuracy against noise, or bars for one level.

        It replaces an earlier such figure, but no other file.
        """
        from torchentropy.report.plots.comparison import write_figure

        write_figure(self, Path(path))

    def publish(self, logdir: str | Path | None = None, report: str | Path | None = None) -> None:
        """Write a TensorBoard run for each row into `logdir`, and an HTML page to `report`."""
        from torchentropy.report.pages.comparison import publish_comparison

        publish_comparison(self, logdir, report)

    def __repr__(self) -> str:
        return as_text(self)


def compare(
    inputs: Inputs | FeatureTable,
    presets: Several = None,
    heads: Several = None,
    snr: Several = None,
    **options: Any,
) -> Comparison:
    """Score each preset with each head at each noise level, on the same windows and folds.

    The recordings are read once for all, and each row equals `evaluate` with the same window.

    Args:
        inputs: Labelled folders, manifests or data sets; or one store or `FeatureTable`, whose
            recordings must be in place for noise or other presets.
        presets: A list of presets' names, recipes' JSON files and `Extractor`s, or a dict of such
            by the names to show. The default is "resonance", or a store's own.
        heads: A list or dict of the heads of `evaluate`: names, or scikit-learn classifiers. The
            default is "discriminant".
        snr: Signal-to-noise ratios in dB, where None is no noise. White Gaussian noise is added to
            training and test windows alike, against each channel's variance in each window.
        **options: Those of `evaluate`, such as `where`, `label_by`, `hold_out` and `seed`. Here
            `baseline` is false by default.
    """
    for one, several in (("preset", "presets"), ("head", "heads")):
        if one in options:
            raise TypeError(f"compare takes {several}=[...], not {one}=")
    return Comparison(**vars(run_trials(inputs, presets, heads, snr, **options)))
