"""The TensorBoard run of features: their page, and scalars, histograms and the projector."""

from pathlib import Path

import numpy as np

from torchentropy.common.sampling import evenly_spaced
from torchentropy.monitoring.inspection.overview import Overview
from torchentropy.report.findings import is_of_classes
from torchentropy.report.pages.skeleton import Page
from torchentropy.report.plots.classes import COMPARED_CLASSES, principal_components
from torchentropy.report.plots.series import leading_features, leading_levels
from torchentropy.report.plots.style import SPOKEN_LETTERS, short
from torchentropy.report.tensorboard import BoardRun, tag_names

LOGGED_FEATURES, HISTOGRAM_FEATURES = 48, 8
PROJECTED_WINDOWS, PROJECTED_DIMENSIONS = 5_000, 64


def write_run(logdir: Path, name: str, page: Page, overview: Overview) -> None:
    """A step is the number of a recording or a window, as in the table of recordings."""
    with BoardRun(logdir, name) as run:
        run.add_page(page)
        _log_courses(run, overview)
        if len(overview.sample):
            _log_histograms(run, overview)
            _log_embedding(run, overview)


def _log_courses(run: BoardRun, overview: Overview) -> None:
    course, changes = overview.time_series, overview.changes
    columns = [*leading_levels(overview), *leading_features(overview)[:LOGGED_FEATURES]]
    names = tag_names([*map(overview.title, columns)])
    times = [overview.entries[owner].time for owner in course.owners(course.edges[:-1])]
    # The group that TensorBoard opens first is named after the largest change.
    heading = f"00 Levels by {course.unit}"
    if is_of_classes(overview):
        heading = f"levels by {course.unit}"
    elif changes:
        window = changes[0].mark
        name = tag_names([name := overview.entries[course.owners(window)].name])[name]
        heading = f"00 Largest change: step {course.steps(window)}, {name}"
    for column in columns:
        steps, values = course.steps(course.edges[:-1]), course.means[:, column].copy()
        own = [one for one in changes if column in (move.column for move in one.moves)]
        for change in (one for one in own if one.kind == "brief"):
            point = course.points(change.window)
            values[point] = next(move.after for move in change.moves if move.column == column)
            steps[point] = course.steps(change.window)
        is_leading = column in overview.levels or (own and column == changes[0].lead.column)
        group = heading if is_leading else f"features by {course.unit}"
        unit = " (dB)" * (column in overview.levels)
        run.add_series(f"{group}/{names[overview.title(column)]}{unit}", steps, values, times)


def _log_histograms(run: BoardRun, overview: Overview) -> None:
    """A histogram's step can only be a number, so each class has a tag."""
    columns = [*overview.levels[:2], *overview.ranking[:HISTOGRAM_FEATURES]]
    features = tag_names([*map(overview.title, columns)])
    classes = tag_names(overview.classes, SPOKEN_LETTERS)
    for column in columns:
        known = overview.sample[column].groupby(overview.labels)
        group = f"histograms of {features[overview.title(column)]}"
        samples = {
            f"{group}/{classes[label]}": values.dropna().to_numpy()
            for label, values in known
            if label in overview.classes[:COMPARED_CLASSES] and values.notna().any()
        }
        if samples:
            run.add_histograms(samples)


def _log_embedding(run: BoardRun, overview: Overview) -> None:
    course, shown = overview.time_series, evenly_spaced(len(overview.sample), PROJECTED_WINDOWS)
    windows, points = overview.windows[shown], overview.standardised[shown]
    if min(points.shape) > PROJECTED_DIMENSIONS:  # The browser has to load it all, as text.
        points, _ = principal_components(points, PROJECTED_DIMENSIONS)
    owners = course.owners(windows)
    sources = [overview.entries[owner].source for owner in owners]
    # The projector's file is tab-separated, and has no way to quote a tab or a line break.
    texts = {text: short(text, 1_000) for text in {*sources, *overview.classes}}
    starts = (windows - course.firsts[owners]) * overview.table.settings.step
    columns = map(texts.get, overview.labels[shown]), map(texts.get, sources), starts
    run.writer.add_embedding(
        points.astype(np.float32),
        [*zip(*columns, course.steps(windows), strict=True)],
        tag="features",
        metadata_header=["label", "source", "start", course.unit],
    )
