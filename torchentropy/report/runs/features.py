"""The series of a TensorBoard run of features: scalars, histograms and the projector."""

from typing import TYPE_CHECKING

import numpy as np

from torchentropy.common.sampling import evenly_spaced
from torchentropy.monitoring.inspection.overview import Overview
from torchentropy.report.findings.changes import is_of_classes
from torchentropy.report.names import SPOKEN_LETTERS, short, tag_names
from torchentropy.report.plots.classes import COMPARED_CLASSES, principal_components
from torchentropy.report.plots.series import leading_features, leading_levels

if TYPE_CHECKING:
    from torchentropy.diagnosis.evaluation.scores import Evaluation
    from torchentropy.diagnosis.model import Model
    from torchentropy.report.tensorboard import BoardRun

LOGGED_FEATURES, HISTOGRAM_FEATURES = 48, 8
PROJECTED_WINDOWS, PROJECTED_DIMENSIONS = 5_000, 64


def run_name(overview: Overview, evaluation: "Evaluation | None", model: "Model | None") -> str:
    """Name a run after its recipe or preset, and after what it shows."""
    if evaluation:
        return f"{evaluation.recipe} evaluation"
    if model:
        return f"{model.recipe} model"
    return f"{overview.table.settings.extractor['name'] or 'custom'} features"


def log_features(overview: Overview, run: "BoardRun") -> None:
    """Add the levels and features. A step is a number from the page's table of recordings."""
    _log_scalars(run, overview)
    if len(overview.sample):
        _log_histograms(run, overview)
        _log_embedding(run, overview)


def _log_scalars(run: "BoardRun", overview: Overview) -> None:
    time_series, changes = overview.time_series, overview.changes
    columns = [*leading_levels(overview), *leading_features(overview)[:LOGGED_FEATURES]]
    names = tag_names([*map(overview.title, columns)])
    times = [overview.entries[owner].time for owner in time_series.owners(time_series.edges[:-1])]
    heading = _first_heading(run, overview)
    for column in columns:
        name = names[overview.title(column)]
        if column in overview.levels:
            tag = f"{heading}/{name} (dB)"
        elif changes and column == changes[0].lead.column:
            tag = f"{heading}/{name}"
        else:
            tag = f"features by {time_series.unit}/{name}"
        run.add_series(tag, *_steps_and_values(overview, column), times)


def _first_heading(run: "BoardRun", overview: Overview) -> str:
    """Name the group of the levels, which TensorBoard opens first unless the run is of classes."""
    time_series = overview.time_series
    if is_of_classes(overview):
        return f"levels by {time_series.unit}"
    if not overview.changes:
        return run.ordered(0, f"Levels by {time_series.unit}")
    window = overview.changes[0].mark
    [name] = tag_names([overview.entries[time_series.owners(window)].name]).values()
    return run.ordered(0, f"Largest change: step {time_series.steps(window)}, {name}")


def _steps_and_values(overview: Overview, column: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a column's means, with each brief event in place of the mean that would hide it."""
    time_series = overview.time_series
    steps, values = time_series.steps(time_series.edges[:-1]), time_series.means[:, column].copy()
    for change in overview.changes:
        peaks = [move.after for move in (change.lead, *change.features) if move.column == column]
        if change.kind == "brief" and peaks:
            point = time_series.points(change.window)
            steps[point], values[point] = time_series.steps(change.window), peaks[0]
    return steps, values


def _log_histograms(run: "BoardRun", overview: Overview) -> None:
    """Add a histogram for each class under a tag of its own, since a step can only be a number."""
    columns = [*overview.levels[:2], *overview.ranking[:HISTOGRAM_FEATURES]]
    features = tag_names([*map(overview.title, columns)])
    classes = tag_names(overview.classes, SPOKEN_LETTERS)
    for column in columns:
        group = f"histograms of {features[overview.title(column)]}"
        samples = {
            f"{group}/{classes[label]}": values.dropna().to_numpy()
            for label, values in overview.sample[column].groupby(overview.labels)
            if label in overview.classes[:COMPARED_CLASSES] and values.notna().any()
        }
        if samples:
            run.add_histograms(samples)


def _log_embedding(run: "BoardRun", overview: Overview) -> None:
    time_series, shown = (
        overview.time_series,
        evenly_spaced(len(overview.sample), PROJECTED_WINDOWS),
    )
    windows, points = overview.windows[shown], overview.standardised[shown]
    if min(points.shape) > PROJECTED_DIMENSIONS:  # The browser has to load it all, as text.
        points, _ = principal_components(points, PROJECTED_DIMENSIONS)
    owners = time_series.owners(windows)
    sources = [overview.entries[owner].source for owner in owners]
    # The projector's file is tab-separated, and has no way to quote a tab or a line break.
    texts = {text: short(text, 1_000) for text in {*sources, *overview.classes}}
    starts = (windows - time_series.firsts[owners]) * overview.table.settings.step
    columns = map(texts.get, overview.labels[shown]), map(texts.get, sources), starts
    run.writer.add_embedding(
        points.astype(np.float32),
        [*zip(*columns, time_series.steps(windows), strict=True)],
        tag="features",
        metadata_header=["label", "source", "start", time_series.unit],
    )
