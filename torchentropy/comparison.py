"""Recipes, heads and noise levels side by side, as the table and the figure of a paper.

What draws them is imported on use, so that a comparison does not wait for Matplotlib.
"""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from torchentropy.archive import FeatureTable
from torchentropy.archive.computing import Resources
from torchentropy.backends.devices import Device
from torchentropy.common.options import (
    Channels,
    Selection,
    SplitOptions,
    WindowingOptions,
)
from torchentropy.data.discovery import Inputs
from torchentropy.data.sources.selection import Where
from torchentropy.diagnosis.evaluation.arrays import Arrays, default_hold_out
from torchentropy.diagnosis.evaluation.choices import Several, noise_of
from torchentropy.diagnosis.evaluation.tables import as_frame, as_text, find_row, predictions_of
from torchentropy.diagnosis.evaluation.trials import Trial, Trials, run_trials
from torchentropy.diagnosis.inputs import Loading


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Trials):
    """The scores of several recipes on the same folds. `print` shows its table and its notes.

    Attributes:
        rows: An `Evaluation` for each preset, head and noise level, which also has the columns of
            `to_pandas` as attributes.
        table: The `FeatureTable` of the first preset without noise, or of the store.
            For arrays, it only describes the windows.
        windows: How many of its windows were fit to use.
        fold_kind: "fold", or "repeat" for random draws.
        notes: What was left out, and what this test cannot show.
    """

    @property
    def predictions(self) -> pd.DataFrame:
        """Every row's `predictions`, after its `preset`, `head`, `snr` and `test_snr`."""
        return predictions_of(self)

    def to_pandas(self) -> pd.DataFrame:
        """Turn the comparison into a DataFrame.

        Returns:
            A row for each preset, head and noise level. `snr` is NaN where no noise was added.
        """
        return as_frame(self)

    def save_table(self, path: str | Path) -> None:
        """Write the table to a file.

        Args:
            path: A .csv, .md or .tex file. An earlier such table is replaced.

        Raises:
            ValueError: `path` has another suffix, or is a file of another kind.
        """
        from torchentropy.report.comparison_tables import write_table

        write_table(self, Path(path))

    def save_figure(
        self, path: str | Path, kind: str | None = None, row: Trial | int | str | None = None
    ) -> None:
        """Draw the accuracies of all rows, or one row's confusion matrix or t-SNE.

        Args:
            path: A .pdf, .svg or .png file. An earlier such figure is replaced.
            kind: "accuracy" (curves against noise, or bars), "heatmap", "panels", "confusion" or
                "tsne". The default is "accuracy", or one of the next two for a large sweep.
            row: For the last two: one of `rows`, its position, its `recipe` or its preset's name.
                Of several rows, it is the best with the least noise.

        Raises:
            ValueError: `path` has another suffix or is a file of another kind, or there is no
                such kind or row.
        """
        from torchentropy.report.comparison_figures import write_figure

        write_figure(self, Path(path), kind, None if row is None else find_row(self, row))

    def publish(self, logdir: str | Path | None = None, report: str | Path | None = None) -> None:
        """Show the comparison in TensorBoard, as an HTML page, or both.

        Args:
            logdir: The folder that gets a TensorBoard run for the answer, each curve and each row.
            report: The HTML page to write.
        """
        from torchentropy.report.publishing import publish_comparison

        publish_comparison(self, logdir, report)

    def __repr__(self) -> str:
        return as_text(self)


def compare(
    inputs: Inputs | FeatureTable | Arrays,
    presets: Several = None,
    heads: Several = None,
    snr: Several = None,
    *,
    test_snr: Several = None,
    screen: bool = False,
    baseline: bool = False,
    hold_out: str | None = None,
    train_on_one: bool = False,
    repeats: int | None = None,
    train_share: float | None = None,
    seed: int = 0,
    where: Where | None = None,
    label_by: str | None = None,
    include_withdrawn: bool = False,
    window: int | None = None,
    hop: int | None = None,
    channels: Channels | None = None,
    rate: float | None = None,
    resample: float | None = None,
    band: float | None = None,
    device: Device = None,
    backend: str | None = None,
    readers: int | None = None,
    progress: bool = False,
) -> Comparison:
    """Score each preset with each head at each noise level, on the same windows and folds.

    The recordings are read once for all. Each row equals `evaluate` with the same window and no
    screening, and is tested against the best row of its noise level.

    Args:
        inputs: Labelled folders, manifests or data sets; one store or `FeatureTable`, whose
            recordings must be in place for noise or other presets; or `(windows, labels, groups)`
            in memory, whose groups are held out.
        presets: A list of presets' names, recipes' JSON files, `Extractor`s, functions, torch
            modules and scikit-learn transformers, or a dict of such by the names to show. A
            transformer is fitted in each fold. The default is "resonance", or a store's own.
        heads: A list or dict of the heads of `evaluate`: names, or scikit-learn classifiers. The
            default is "discriminant".
        snr: Signal-to-noise ratios in dB, where None is no noise. White Gaussian noise is added to
            training and test windows alike, against each channel's variance in each window.
        test_snr: Levels for the test windows only. Training is on clean ones, or at one `snr`.
        screen: Leave out of every row's fit what seems misfiled by any row's features.
        baseline: Also score a plain spectrum, which reads the recordings again.
        hold_out, train_on_one, repeats, train_share, seed: The folds, as in `evaluate`.
        where, label_by, include_withdrawn: The recordings and their classes, as in `evaluate`.
        window, hop, channels, rate, resample, band: How recordings become windows, as in `extract`.
        device, backend, readers, progress: Where the work is done, as in `extract`.

    Returns:
        A row for each preset, head and noise level, in that order.

    Raises:
        ValueError: An option is unusable or is not the store's, the input would not fit in memory,
            or the split leaves nothing to test.
    """
    noise = noise_of(snr, test_snr)
    split = SplitOptions(
        default_hold_out(inputs, hold_out), train_on_one, repeats, train_share, seed
    )
    loading = Loading(
        WindowingOptions(window, hop, channels, rate, resample, band),
        Selection(where, label_by, include_withdrawn),
        Resources(device, readers, progress=progress, backend=backend),
    )
    trials = run_trials(inputs, presets, heads, noise, split, loading, baseline, screen)
    return Comparison(**vars(trials))
