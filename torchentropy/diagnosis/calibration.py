"""Each class's radius, from training recordings that are held out in every way that is stated."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from torchentropy.data.spelling import plain_spelling
from torchentropy.data.splits.folds import Fold, make_split
from torchentropy.diagnosis.examples import Examples
from torchentropy.diagnosis.heads.classifier import MAX_CLASS_WINDOWS, evenly_by_class
from torchentropy.diagnosis.heads.discriminant import Discriminant
from torchentropy.diagnosis.lazy_rows import LazyRows
from torchentropy.diagnosis.novelty import Novelty, is_stopped, without_gain
from torchentropy.diagnosis.stretches import largest_changes, usual_changes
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
    """A recording, or a block of one, in a space that was fitted without it."""

    target: int
    windows: int
    square: float
    scatter: np.ndarray
    changes: np.ndarray


def calibrate(examples: Examples, features: LazyRows, kept: np.ndarray) -> Novelty:
    """Fit to the examples' finite features, in the windows for which `kept` is true."""
    classes, targets = np.unique(examples.labels, return_inverse=True)
    numbers = range(len(classes))
    means = np.stack([features[kept & (targets == n)].mean() for n in numbers])
    columns, gains = shape_columns(examples)
    features = features.map(lambda rows: without_gain(rows[:, columns], gains))
    trials = [list(_hold_out(examples, features, kept, folds)) for folds in _splits(examples)]
    trials = [trial for trial in trials if trial]

    space = _fit_space(features[kept], targets[kept])
    room = ROOM * np.median(np.sort(space.distances(space.means), axis=1)[:, 1])
    families = examples.families[examples.owners]
    counts = np.array([len(np.unique(families[kept & (targets == n)])) for n in numbers])
    reaches = [np.zeros((2, len(classes))), *(_reaches(trial, counts) for trial in trials)]
    reach, pooled = np.max(reaches, axis=0)
    widened = np.minimum(room, HEADROOM * np.maximum(reach, pooled))
    widened[(counts == 1) | (reach == 0)] = room

    held = [one for trial in trials for one in trial]
    members = [[one for one in held if one.target == n] or held for n in numbers]
    scatters = [np.concatenate([one.scatter for one in own] or [np.ones(1)]) for own in members]
    return Novelty(
        means,
        columns,
        gains,
        space,
        radii=np.maximum(reach, widened),
        usual_windows=np.array([np.median([one.windows for one in own] or 1) for own in members]),
        window_noise=HEADROOM * np.array([_covering(scatter) for scatter in scatters]),
        scatter=np.array([scatter.mean() for scatter in scatters]),
        swings=np.array([usual_changes([one.changes for one in own], COVERAGE) for own in members]),
    )


def shape_columns(examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """The features that stay put when the speed changes a little, and how a gain moves them."""
    table = examples.table
    blocks = [b for b in table.settings.module.blocks for _ in b.columns(table.channels)]
    fine = np.array([_shows_lines(block) for block in blocks])
    described, band = table.columns, table.settings.band
    stopped = np.array([is_stopped(column, band) for column in described])
    columns = np.flatnonzero((~fine | fine.all()) & ~stopped)
    # A gain adds the same to each logarithm of a power, and half as much to that of the RMS.
    slopes = [
        2 * isinstance(blocks[n], Spectrum) + (described[n].label == "log-rms") for n in columns
    ]
    owners = np.array([described[n].channel for n in columns])
    gains = np.array([(owners == channel) * slopes for channel in table.channels], float)
    gains = gains[gains.any(axis=1) & np.isfinite(table.marks["level"][examples.rows]).all()]
    return columns, gains / np.linalg.norm(gains, axis=1, keepdims=True)


def _shows_lines(block: Block) -> bool:
    is_fine = isinstance(block, Spectral) and block.segment > FINEST_SEGMENT
    return is_fine or isinstance(block, Ripple)


def _splits(examples: Examples) -> Iterator[list[Fold]]:
    """The folds that hold out recordings, and those that hold out each stated condition."""
    yield make_split(examples, "recording").folds
    seen = {(0,) * len(examples.records)}
    for name in sorted({name for record in examples.records for name in record.groups}):
        values = _conditions([record.groups.get(name, "") for record in examples.records])
        if values not in seen:
            seen.add(values)
            records = [
                replace(record, groups={"group": str(value)})
                for record, value in zip(examples.records, values, strict=True)
            ]
            yield make_split(replace(examples, records=records), "group").folds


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
            yield _held_out(
                features[rows], target, space, space.means[trained.searchsorted(target)]
            )


def _held_out(features: LazyRows, target: int, space: Discriminant, mean: np.ndarray) -> _HeldOut:
    offsets = features.map(lambda rows: space.whiten(rows - mean))
    centre, count = offsets.mean(), len(offsets)
    spread = offsets
    if count > 1:
        spread = offsets.map(lambda rows: (rows - centre) * np.sqrt(count / (count - 1)))
    scatter = spread.map(lambda rows: np.mean(rows**2, axis=1)).read()
    return _HeldOut(target, count, np.mean(centre**2), scatter, largest_changes(offsets))


def _reaches(trial: list[_HeldOut], counts: np.ndarray) -> np.ndarray:
    """How far each class's held-out recordings lay, drawn towards that of all; and that of all.

    Every class weighs the same in the latter. A class that the trial could not test gets zeros.
    """
    targets = np.array([one.target for one in trial])
    distances = np.sqrt([one.square for one in trial])
    weights = 1 / np.bincount(targets)[targets]
    pooled = np.quantile(distances, COVERAGE, weights=weights, method="inverted_cdf")
    reaches = np.zeros((2, len(counts)))
    for target in np.unique(targets):
        share = (counts[target] - 1) / (counts[target] - 1 + POOLED_RECORDINGS)
        own = _covering(distances[targets == target])
        reaches[:, target] = own**share * pooled ** (1 - share), pooled
    return reaches


def _covering(values: np.ndarray) -> float:
    return float(np.quantile(values, COVERAGE, method="inverted_cdf"))


def _fit_space(features: LazyRows, targets: np.ndarray) -> Discriminant:
    sample = evenly_by_class(targets, MAX_CLASS_WINDOWS)
    return Discriminant.fit(features[sample].read(), targets[sample])
