"""Each class's radius, from training recordings that are held out in every way that is stated."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from torchentropy.common.lazy_rows import LazyRows
from torchentropy.common.options import SplitOptions
from torchentropy.data.spelling import plain_spelling
from torchentropy.data.splits.folds import Fold, make_split
from torchentropy.diagnosis.examples import Examples
from torchentropy.diagnosis.heads.classifier import MAX_CLASS_WINDOWS, evenly_by_class
from torchentropy.diagnosis.heads.discriminant import Discriminant
from torchentropy.diagnosis.novelty import Novelty, is_in_stop_band, without_gain
from torchentropy.diagnosis.stretches import largest_changes, usual_changes
from torchentropy.features import Column
from torchentropy.features.blocks import Block
from torchentropy.features.companions import Spectral, Spectrum
from torchentropy.features.ripple import Ripple

COVERAGE = 0.95
# A few held-out recordings understate the spread, so the radius may grow by this factor, but only
# into the room between classes: this share of the usual distance to the nearest one. Blocks of a
# single recording show nothing of how recordings differ, so such a class gets all of that room.
HEADROOM = 1.25
ROOM = 0.8
# The spread of all classes counts for this many of a class's own recordings.
POOLED_RECORDINGS = 1
# In a finer spectrum, lines change bands with the speed, and a trained class would look new.
FINEST_SEGMENT = 256
# Measured speeds such as 799 and 801 are one condition, if this share of the range covers them.
_SAME_CONDITION = 0.05


class _HeldOut(NamedTuple):
    """A recording, or a block of one, in a space that was fitted without it.

    Attributes:
        target: Its class's number.
        windows: How many windows it has.
        square: Its squared distance from its class.
        scatter: Each window's squared distance from it.
        changes: Its `largest_changes`.
    """

    target: int
    windows: int
    square: float
    scatter: np.ndarray
    changes: np.ndarray


def calibrate(examples: Examples, features: LazyRows, kept: np.ndarray) -> Novelty:
    """Fit the test for unknown recordings.

    Args:
        examples: The training windows.
        features: Their features, with stand-ins for those that are not finite.
        kept: For each window, whether to learn from it.
    """
    classes, targets = np.unique(examples.labels, return_inverse=True)
    members = [kept & (targets == target) for target in range(len(classes))]
    columns, gains = shape_columns(examples)
    shapes = features.map(lambda rows: without_gain(rows[:, columns], gains))
    trials = [list(_hold_out(examples, shapes, kept, folds)) for folds in _splits(examples)]
    trials = [trial for trial in trials if trial]

    space = _fit_space(shapes[kept], targets[kept])
    families = examples.families[examples.owners]
    counts = np.array([len(np.unique(families[is_member])) for is_member in members])
    by_class = [_of_class(trials, target) for target in range(len(classes))]
    scatters = [_scatter(held) for held in by_class]
    return Novelty(
        means=np.stack([features[is_member].mean() for is_member in members]),
        columns=columns,
        gains=gains,
        space=space,
        radii=_radii(space, trials, counts),
        usual_windows=np.array([_usual_windows(held) for held in by_class]),
        window_noise=HEADROOM * np.array([_covering(scatter) for scatter in scatters]),
        scatter=np.array([scatter.mean() for scatter in scatters]),
        swings=np.array([_usual_swings(held) for held in by_class]),
    )


def shape_columns(examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """Choose the features that stay put when the speed changes a little.

    Returns:
        Their positions, and the orthonormal directions in which each channel's gain moves them.
    """
    table = examples.table
    blocks = [
        block for block in table.settings.module.blocks for _ in block.columns(table.channels)
    ]
    described, band = table.columns, table.settings.band
    is_used = ~np.array([is_in_stop_band(column, band) for column in described])
    shows_lines = np.array([_shows_lines(block) for block in blocks])
    if not shows_lines.all():
        is_used &= ~shows_lines
    columns = np.flatnonzero(is_used)

    slopes = [_gain_slope(blocks[position], described[position]) for position in columns]
    channels = np.array([described[position].channel for position in columns])
    gains = np.array([np.where(channels == name, slopes, 0) for name in table.channels], float)
    # A gain may be ignored only if the level is judged apart.
    has_levels = np.isfinite(table.marks["level"][examples.rows]).all()
    gains = gains[gains.any(axis=1) & has_levels]
    return columns, gains / np.linalg.norm(gains, axis=1, keepdims=True)


def _gain_slope(block: Block, column: Column) -> int:
    """Return how far a feature moves for each neper of gain."""
    if isinstance(block, Spectrum):
        return 2
    if column.label == "log-rms":
        return 1
    return 0


def _shows_lines(block: Block) -> bool:
    is_fine = isinstance(block, Spectral) and block.segment > FINEST_SEGMENT
    return is_fine or isinstance(block, Ripple)


def _splits(examples: Examples) -> Iterator[list[Fold]]:
    """Yield the folds that hold out recordings, and then those for each stated condition."""
    yield make_split(examples, SplitOptions(hold_out="recording")).folds
    seen = {(0,) * len(examples.records)}
    for name in sorted({name for record in examples.records for name in record.groups}):
        values = _conditions([record.groups.get(name, "") for record in examples.records])
        if values not in seen:
            seen.add(values)
            records = [
                replace(record, groups={"group": str(value)})
                for record, value in zip(examples.records, values, strict=True)
            ]
            yield make_split(
                replace(examples, records=records), SplitOptions(hold_out="group")
            ).folds


def _conditions(stated: list[str]) -> tuple[int, ...]:
    """Number the distinct conditions as they appear. Stating none is one of them."""
    values = pd.Series([plain_spelling(text) for text in stated])
    numbers = pd.to_numeric(values, errors="coerce")
    if numbers.notna().equals(values != ""):
        ordered = numbers.dropna().sort_values()
        steps = ordered.diff() > _SAME_CONDITION * (ordered.max() - ordered.min())
        values = steps.cumsum().reindex(values.index, fill_value=-1)
    return tuple(pd.factorize(values)[0].tolist())


def _hold_out(
    examples: Examples, features: LazyRows, kept: np.ndarray, folds: list[Fold]
) -> Iterator[_HeldOut]:
    """Measure each fold's test recordings in a space that is fitted to its training windows."""
    targets = np.unique(examples.labels, return_inverse=True)[1]
    for fold in folds:
        train = fold.train[kept[fold.train]]
        trained, numbers = np.unique(targets[train], return_inverse=True)
        test = fold.test[kept[fold.test] & np.isin(targets[fold.test], trained)]
        if len(trained) < 2 or not len(test):
            continue
        space = _fit_space(features[train], numbers)
        for rows in examples.by_recording(test):
            target = targets[rows[0]]
            mean = space.means[trained.searchsorted(target)]
            yield _measure(features[rows], target, space, mean)


def _measure(features: LazyRows, target: int, space: Discriminant, mean: np.ndarray) -> _HeldOut:
    offsets = features.map(lambda rows: space.whiten(rows - mean))
    centre, count = offsets.mean(), len(offsets)
    spread = offsets
    if count > 1:
        spread = offsets.map(lambda rows: (rows - centre) * np.sqrt(count / (count - 1)))
    scatter = spread.map(lambda rows: np.mean(rows**2, axis=1)).read()
    return _HeldOut(target, count, np.mean(centre**2), scatter, largest_changes(offsets))


def _radii(space: Discriminant, trials: list[list[_HeldOut]], counts: np.ndarray) -> np.ndarray:
    """Give each class, which has `counts` distinct recordings, its furthest reach and headroom."""
    to_nearest = np.sort(space.distances(space.means), axis=1)[:, 1]
    room = ROOM * np.median(to_nearest)
    reaches = [np.zeros((2, len(counts))), *(_reaches(trial, counts) for trial in trials)]
    reach, pooled = np.max(reaches, axis=0)
    widened = np.minimum(room, HEADROOM * np.maximum(reach, pooled))
    widened[(counts == 1) | (reach == 0)] = room
    return np.maximum(reach, widened)


def _reaches(trial: list[_HeldOut], counts: np.ndarray) -> np.ndarray:
    """Find how far held-out recordings lay from their classes.

    Returns:
        (2, classes): each class's reach, drawn towards the pooled one; and the pooled one, in
        which every class weighs the same. A class that the trial could not test gets zeros.
    """
    targets = np.array([recording.target for recording in trial])
    distances = np.sqrt([recording.square for recording in trial])
    weights = 1 / np.bincount(targets)[targets]
    pooled = np.quantile(distances, COVERAGE, weights=weights, method="inverted_cdf")
    reaches = np.zeros((2, len(counts)))
    for target in np.unique(targets):
        share = (counts[target] - 1) / (counts[target] - 1 + POOLED_RECORDINGS)
        own = _covering(distances[targets == target])
        reaches[:, target] = own**share * pooled ** (1 - share), pooled
    return reaches


def _of_class(trials: list[list[_HeldOut]], target: int) -> list[_HeldOut]:
    """Return a class's held-out recordings, or those of all classes if it has none."""
    held = list(chain.from_iterable(trials))
    return [recording for recording in held if recording.target == target] or held


def _scatter(held: list[_HeldOut]) -> np.ndarray:
    if not held:
        return np.ones(1)
    return np.concatenate([recording.scatter for recording in held])


def _usual_windows(held: list[_HeldOut]) -> float:
    if not held:
        return 1.0
    return float(np.median([recording.windows for recording in held]))


def _usual_swings(held: list[_HeldOut]) -> np.ndarray:
    return usual_changes([recording.changes for recording in held], COVERAGE)


def _covering(values: np.ndarray) -> float:
    return float(np.quantile(values, COVERAGE, method="inverted_cdf"))


def _fit_space(features: LazyRows, targets: np.ndarray) -> Discriminant:
    sample = evenly_by_class(targets, MAX_CLASS_WINDOWS)
    return Discriminant.fit(features[sample].read(), targets[sample])
