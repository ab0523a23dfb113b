"""Training recordings that cannot be of their class: misfiled, or from an unplugged sensor."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist, pdist

from torchentropy.common.wording import listing
from torchentropy.data.pipeline.records import Record
from torchentropy.data.sources.conditions import operating_point
from torchentropy.data.spelling import plain_spelling
from torchentropy.data.splits.folds import Fold
from torchentropy.diagnosis.calibration import shape_columns
from torchentropy.diagnosis.examples import Examples
from torchentropy.diagnosis.heads.classifier import MAX_CLASS_WINDOWS, evenly_by_class
from torchentropy.diagnosis.heads.discriminant import DRIFT_SHARE
from torchentropy.diagnosis.novelty import without_gain
from torchentropy.features.filling import Filler

# A stray lies this many times as far from its class as the recordings of other classes do.
# Another load or speed moves every class, so it makes no stray.
STRAY = 2.5
# A handful of entropies can move as far with the load as with a fault, so they show no stray,
# and a misfiled recording only where those of all other classes are nearest to their own.
FEWEST_FEATURES = 32
# A misfiled one lies this many times nearer to another class than to its own, and about as near
# as that class's recordings.
MISFILED, FITS = 2.0, 1.5
# The gap in dB between a suspect and the rest of its class. Doubling the speed adds about 12.
LEVEL_GAP = 18.0
# In a larger class, one recording hardly moves the median.
_SMALL_CLASS = 16
_OTHER_DUTY = 1.1
_MAD_TO_DEVIATION = 1.4826


def screen_folds(examples: Examples, folds: list[Fold]) -> tuple[list[Fold], list[str]]:
    """The folds, each training on what `train` would of its windows, and what that leaves out."""
    causes = suspects(examples, np.arange(len(examples.rows)))
    screened, only_in = [], defaultdict(list)
    for fold in folds:
        own = suspects(examples, fold.train)
        is_kept = ~np.isin(examples.owners[fold.train], list(own))
        screened.append(fold._replace(train=fold.train[is_kept]))
        # Among fewer recordings, one may stand out that does not among all.
        for owner in sorted(own.keys() - causes.keys()):
            only_in[own[owner]].append(fold.name)
    notes = [
        *causes.values(),
        *(f"{why} (only in {listing(names)})" for why, names in only_in.items()),
    ]
    tested = "What is left out of the fit is still tested, under the label that it has."
    return screened, notes + [tested] * bool(notes)


def suspects(examples: Examples, windows: np.ndarray) -> dict[int, str]:
    """Judging by these windows, the positions in `records` to leave out, each with a note."""
    causes = dict(_by_shape(examples, windows))
    # Level names the cause better. But first, shape says which of two recordings is the odd one.
    if causes:
        causes |= {owner: why for owner, why in _by_level(examples, windows) if owner in causes}
    rest = windows[~np.isin(examples.owners[windows], list(causes))]
    causes |= dict(_by_level(examples, rest))
    if not causes:
        return causes
    others = [examples.records[n] for n in np.unique(examples.owners[windows]) if n not in causes]
    return {
        owner: f"Left out of the fit: {examples.records[owner].name}: {causes[owner]}"
        for owner in sorted(causes)
        if not _is_at_another_duty(examples.records[owner], others)
    }


def _is_at_another_duty(record: Record, others: list[Record]) -> bool:
    """Whether it states a speed or load well outside the others', which explains any difference."""
    for name in operating_point(record.groups):
        stated = [plain_spelling(one.groups.get(name, "")) for one in (record, *others)]
        numbers = pd.to_numeric(pd.Series(stated), errors="coerce")
        own, rest = numbers[0], numbers[1:]
        if own > _OTHER_DUTY * rest.max() or _OTHER_DUTY * own < rest.min():
            return True
    return False


def _by_level(examples: Examples, windows: np.ndarray) -> Iterator[tuple[int, str]]:
    """Recordings that a wide gap in level parts from most of their class."""
    levels = examples.table.marks["level"][examples.rows[windows]]
    owners, firsts, sizes = np.unique(
        examples.owners[windows], return_index=True, return_counts=True
    )
    means = np.add.reduceat(levels, firsts, dtype=np.float64) / sizes[:, None]
    is_measured = np.isfinite(means).all(axis=1)
    owners, means = owners[is_measured], means[is_measured]
    labels = np.array([examples.records[owner].label for owner in owners], dtype=str)
    is_found = np.zeros(len(means), bool)
    for channel, values in zip(examples.table.channels, means.T, strict=True):
        spans = {label: np.ptp(values[labels == label]) for label in np.unique(labels)}
        for label in (label for label, span in spans.items() if span > LEVEL_GAP):
            others = [span for other, span in spans.items() if other != label]
            members = np.flatnonzero((labels == label) & ~is_found)
            members = members[np.argsort(values[members])]
            # Of two equal halves, the one nearer to the level of all recordings is kept.
            halves = members[[(len(members) - 1) // 2, len(members) // 2]]
            middle = halves[np.abs(values[halves] - np.median(values)).argmin()]
            gaps = np.diff(values[members], prepend=values[members[0]])
            clusters = np.cumsum(gaps > max(LEVEL_GAP, 2 * np.median(others or [0])))
            for place in members[clusters != clusters[members == middle]]:
                is_found[place], offset = True, values[place] - values[middle]
                side, check = ("below", "sensor") if offset < 0 else ("above", "label and gain")
                cause = f"{channel} is {abs(offset):.0f} dB {side} the rest of {label}"
                yield int(owners[place]), f"{cause}; check its {check}"


def _by_shape(examples: Examples, windows: np.ndarray) -> Iterator[tuple[int, str]]:
    """Recordings far from their class, where the recordings of other classes keep together."""
    recordings = examples.by_recording(windows)
    firsts = [rows[0] for rows in recordings]
    classes, targets = np.unique(examples.labels[firsts], return_inverse=True)
    counts = np.bincount(targets)
    if np.count_nonzero(counts > 1) < 2:
        return
    centres = _centres(examples, windows, recordings, targets)
    medians = np.stack([np.median(centres[targets == n], axis=0) for n in range(len(classes))])
    distances, places = cdist(centres, medians), np.arange(len(targets))
    own = distances[places, targets]
    distances[places, targets] = np.inf
    for place in np.flatnonzero((counts[targets] > 1) & (counts[targets] <= _SMALL_CLASS)):
        mates = (targets == targets[place]) & (places != place)
        own[place] = _from_mates(centres[place], centres[mates])
    spreads = {n: np.quantile(own[targets == n], 0.95) for n in np.flatnonzero(counts > 1)}
    is_confused = own > distances.min(axis=1)
    # However steady the rest are, a stray is also half of the usual way to another class.
    least = np.median(pdist(medians)) / 2
    for target in spreads:
        members = np.flatnonzero(targets == target)
        usual = np.median([spread for other, spread in spreads.items() if other != target])
        # A short recording's centre is noisier.
        lengths = np.array([len(recordings[place]) for place in members])
        noise = centres.shape[1] * np.maximum(1 / lengths - 1 / np.median(lengths), 0)
        usual, far = np.sqrt(usual**2 + noise), own[members]
        near = distances[members].min(axis=1)
        is_misfiled = (near < FITS * usual) & (far > MISFILED * np.maximum(near, usual))
        is_stray = far > np.maximum(STRAY * np.maximum(usual, np.median(far)), least)
        if centres.shape[1] >= FEWEST_FEATURES:
            chosen = is_misfiled | is_stray
        else:
            chosen = is_misfiled & ~is_confused[targets != target].any()
        if 2 * chosen.sum() > len(members):
            continue
        for place, misfiled in zip(members[chosen], is_misfiled[chosen], strict=True):
            like = f"like {classes[distances[place].argmin()]}, and " * bool(misfiled)
            cause = f"it is {like}unlike the rest of {classes[target]}; check its label and sensor"
            yield int(examples.owners[firsts[place]]), cause


def _from_mates(centre: np.ndarray, mates: np.ndarray) -> float:
    """The distance to the median of the others. Of two others, either may be a suspect."""
    points = mates if len(mates) == 2 else np.median(mates, axis=0, keepdims=True)
    return float(cdist(centre[None], points).min())


def _centres(
    examples: Examples, windows: np.ndarray, recordings: list[np.ndarray], targets: np.ndarray
) -> np.ndarray:
    """Each recording's mean features, in a spread that no single recording can widen."""
    columns, gains = shape_columns(examples)
    values = examples.features.map(lambda rows: rows[:, columns])
    numbers = np.repeat(targets, [len(rows) for rows in recordings])
    chosen = evenly_by_class(numbers, MAX_CLASS_WINDOWS)
    sample, numbers = values[windows[chosen]].read(), numbers[chosen]
    filler = Filler.fit(sample)
    sample = without_gain(filler(sample), gains)
    classes = [sample[numbers == n] for n in range(targets.max() + 1)]
    medians = np.stack([np.median(own, axis=0) for own in classes])
    spreads = [np.median(np.abs(own - m), axis=0) for own, m in zip(classes, medians, strict=True)]
    variance = np.mean(np.square(spreads), axis=0) * _MAD_TO_DEVIATION**2
    scale = np.sqrt(variance + DRIFT_SHARE * medians.var(axis=0))
    centres = np.stack([values[rows].map(filler).mean() for rows in recordings])
    return without_gain(centres, gains) / np.where(scale > 0, scale, np.inf)
