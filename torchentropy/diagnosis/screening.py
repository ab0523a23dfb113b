"""Training recordings that cannot be of their class: misfiled, or from an unplugged sensor."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist, pdist

from torchentropy.common.notes import Note
from torchentropy.common.wording import listing
from torchentropy.data.pipeline.records import Record
from torchentropy.data.sources.conditions import operating_amount, operating_point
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
# A speed or load this many times beyond all the others' is another operating point.
_OTHER_OPERATING_POINT = 1.1
_MAD_TO_DEVIATION = 1.4826


class ScreeningNote(StrEnum):
    """What a note of the screening is about. All but the last give a recording's name and label."""

    MISFILED = "misfiled"
    STRAY = "stray"
    LEVEL_APART = "level_apart"
    LEFT_OUT_IS_TESTED = "left_out_is_tested"


class _Distances(NamedTuple):
    """How far recordings lie from the classes.

    Attributes:
        own: Each recording's distance from its own class.
        others: (recordings, classes), infinite for its own.
        between_classes: The usual distance between two classes.
    """

    own: np.ndarray
    others: np.ndarray
    between_classes: float


def screen_folds(
    examples: Examples, views: Sequence[Examples], folds: list[Fold]
) -> tuple[list[Fold], list[Note]]:
    """Leave out of each fold's training what `train` would, and return the folds with notes.

    Args:
        examples: The windows.
        views: The same windows with each set of features. What any of them shows is left out.
            With none, only their levels are judged.
        folds: The folds of those windows.
    """
    overall = _suspects_of_any(examples, views, np.arange(len(examples.rows)))
    screened, only_in = [], defaultdict(list)
    for fold in folds:
        own = _suspects_of_any(examples, views, fold.train)
        is_kept = ~np.isin(examples.owners[fold.train], list(own))
        screened.append(fold._replace(train=fold.train[is_kept]))
        # Among fewer recordings, one may stand out that does not among all.
        for owner in sorted(own.keys() - overall.keys()):
            only_in[own[owner]].append(fold.name)
    notes = list(overall.values())
    for note, names in only_in.items():
        text = f"{note} (only in {listing(names)})"
        notes.append(Note(note.kind, text, **note.facts, folds=names))
    if notes:
        text = "What is left out of the fit is still tested, under the label that it has."
        notes.append(Note(ScreeningNote.LEFT_OUT_IS_TESTED, text))
    return screened, notes


def _suspects_of_any(
    examples: Examples, views: Sequence[Examples], windows: np.ndarray
) -> dict[int, Note]:
    """Join the suspects of all views, but for those of a class that they would leave empty."""
    found = {} if views else suspects(examples, windows, by_shape=False)
    for view in views:
        found = suspects(view, windows) | found
    records, owners = examples.records, np.unique(examples.owners[windows])
    remaining = {records[owner].label for owner in owners if owner not in found}
    return {owner: note for owner, note in found.items() if records[owner].label in remaining}


def suspects(examples: Examples, windows: np.ndarray, by_shape: bool = True) -> dict[int, Note]:
    """Return a note for each recording that these windows show to be unfit, by its position."""
    found = dict(_by_shape(examples, windows)) if by_shape else {}
    # Level names the cause better. But first, shape says which of two recordings is the odd one.
    if found:
        found |= {owner: note for owner, note in _by_level(examples, windows) if owner in found}
    rest = windows[~np.isin(examples.owners[windows], list(found))]
    found |= dict(_by_level(examples, rest))
    if not found:
        return found
    owners = np.unique(examples.owners[windows])
    others = [examples.records[owner] for owner in owners if owner not in found]
    return {
        owner: found[owner]
        for owner in sorted(found)
        if not _is_at_another_operating_point(examples.records[owner], others)
    }


def _left_out(kind: ScreeningNote, record: Record, cause: str, **facts: Any) -> Note:
    text = f"Left out of the fit: {record.name}: {cause}"
    return Note(kind, text, name=record.name, label=record.label, **facts)


def _is_at_another_operating_point(record: Record, others: list[Record]) -> bool:
    """Tell whether its speed or load is well outside the others', which explains any difference."""
    for title, cell in operating_point(record.groups).items():
        if (amount := operating_amount(title, cell)) is None:
            continue
        own, unit = amount
        amounts = (operating_amount(title, other.groups.get(title, "")) for other in others)
        # A cell without a unit is taken to have that of the rest.
        rest = [
            number
            for number, other_unit in filter(None, amounts)
            if other_unit == unit or not (other_unit and unit)
        ]
        margin = _OTHER_OPERATING_POINT
        if rest and (own > margin * max(rest) or margin * own < min(rest)):
            return True
    return False


def _by_level(examples: Examples, windows: np.ndarray) -> Iterator[tuple[int, Note]]:
    """Yield the recordings that a wide gap in level parts from most of their class."""
    owners, means = _mean_levels(examples, windows)
    labels = np.array([examples.records[owner].label for owner in owners], dtype=str)
    is_found = np.zeros(len(means), bool)
    for channel, levels in zip(examples.table.channels, means.T, strict=True):
        spans = {label: np.ptp(levels[labels == label]) for label in np.unique(labels)}
        for label in (label for label, span in spans.items() if span > LEVEL_GAP):
            other_spans = [span for other, span in spans.items() if other != label]
            least_gap = max(LEVEL_GAP, 2 * np.median(other_spans or [0]))
            members = np.flatnonzero((labels == label) & ~is_found)
            for place, offset in _beyond_gap(levels, members, least_gap):
                is_found[place], owner = True, int(owners[place])
                yield owner, _level_note(examples.records[owner], channel, offset)


def _mean_levels(examples: Examples, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the recordings whose levels are known, and their means, (recordings, channels)."""
    levels = examples.table.marks["level"][examples.rows[windows]]
    owners, firsts, sizes = np.unique(
        examples.owners[windows], return_index=True, return_counts=True
    )
    means = np.add.reduceat(levels, firsts, dtype=np.float64) / sizes[:, None]
    is_measured = np.isfinite(means).all(axis=1)
    return owners[is_measured], means[is_measured]


def _beyond_gap(
    levels: np.ndarray, members: np.ndarray, least_gap: float
) -> Iterator[tuple[int, float]]:
    """Yield the members that a gap parts from the middle one, each with its dB above that."""
    members = members[np.argsort(levels[members])]
    # Of two equal halves, the one nearer to the level of all recordings is kept.
    halves = members[[(len(members) - 1) // 2, len(members) // 2]]
    middle = halves[np.abs(levels[halves] - np.median(levels)).argmin()]
    clusters = np.cumsum(np.diff(levels[members], prepend=levels[members[0]]) > least_gap)
    for place in members[clusters != clusters[members == middle]]:
        yield place, float(levels[place] - levels[middle])


def _level_note(record: Record, channel: str, offset: float) -> Note:
    side, to_check = ("below", "sensor") if offset < 0 else ("above", "label and gain")
    cause = (
        f"{channel} is {abs(offset):.0f} dB {side} the rest of {record.label}; check its {to_check}"
    )
    return _left_out(ScreeningNote.LEVEL_APART, record, cause, channel=channel, decibels=offset)


def _by_shape(examples: Examples, windows: np.ndarray) -> Iterator[tuple[int, Note]]:
    """Yield the recordings far from their class, where those of other classes keep together."""
    recordings = examples.by_recording(windows)
    firsts = [rows[0] for rows in recordings]
    classes, targets = np.unique(examples.labels[firsts], return_inverse=True)
    judged = np.flatnonzero(np.bincount(targets) > 1)
    if len(judged) < 2:
        return
    centres = _centres(examples, windows, recordings, targets)
    distances, features = _distances(centres, targets), centres.shape[1]
    spreads = {target: np.quantile(distances.own[targets == target], 0.95) for target in judged}
    is_confused = distances.own > distances.others.min(axis=1)
    for target in judged:
        members = np.flatnonzero(targets == target)
        spread = np.median([spreads[other] for other in judged if other != target])
        lengths = np.array([len(recordings[place]) for place in members])
        usual = _widened_for_short(spread, lengths, features)
        is_misfiled, is_stray = _misfiled_and_strays(distances, members, usual)
        if features >= FEWEST_FEATURES:
            chosen = is_misfiled | is_stray
        else:
            chosen = is_misfiled & ~is_confused[targets != target].any()
        if 2 * chosen.sum() > len(members):
            continue
        for place, misfiled in zip(members[chosen], is_misfiled[chosen], strict=True):
            owner = int(examples.owners[firsts[place]])
            like = str(classes[distances.others[place].argmin()]) if misfiled else None
            yield owner, _shape_note(examples.records[owner], like)


def _distances(centres: np.ndarray, targets: np.ndarray) -> _Distances:
    counts, places = np.bincount(targets), np.arange(len(targets))
    medians = np.stack(
        [np.median(centres[targets == target], axis=0) for target in range(len(counts))]
    )
    others = cdist(centres, medians)
    own = others[places, targets]
    others[places, targets] = np.inf
    for place in np.flatnonzero((counts[targets] > 1) & (counts[targets] <= _SMALL_CLASS)):
        mates = (targets == targets[place]) & (places != place)
        own[place] = _from_mates(centres[place], centres[mates])
    return _Distances(own, others, float(np.median(pdist(medians))))


def _widened_for_short(spread: float, lengths: np.ndarray, features: int) -> np.ndarray:
    """Return the distance to expect of each recording, since a short one's centre is noisier."""
    noise = features * np.maximum(1 / lengths - 1 / np.median(lengths), 0)
    return np.sqrt(spread**2 + noise)


def _misfiled_and_strays(
    distances: _Distances, members: np.ndarray, usual: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Tell which members of a class fit another, and which lie far from their own."""
    far, near = distances.own[members], distances.others[members].min(axis=1)
    is_misfiled = (near < FITS * usual) & (far > MISFILED * np.maximum(near, usual))
    # However steady the rest are, a stray is also half of the usual way to another class.
    least = distances.between_classes / 2
    return is_misfiled, far > np.maximum(STRAY * np.maximum(usual, np.median(far)), least)


def _shape_note(record: Record, like: str | None) -> Note:
    unlike = f"unlike the rest of {record.label}; check its label and sensor"
    if like is None:
        return _left_out(ScreeningNote.STRAY, record, f"it is {unlike}")
    return _left_out(ScreeningNote.MISFILED, record, f"it is like {like}, and {unlike}", like=like)


def _from_mates(centre: np.ndarray, mates: np.ndarray) -> float:
    """Return the distance to the others' median, or to the nearer of two: one may be a suspect."""
    points = mates if len(mates) == 2 else np.median(mates, axis=0, keepdims=True)
    return float(cdist(centre[None], points).min())


def _centres(
    examples: Examples, windows: np.ndarray, recordings: list[np.ndarray], targets: np.ndarray
) -> np.ndarray:
    """Return each recording's mean features, in a spread that no single recording can widen."""
    columns, gains = shape_columns(examples)
    values = examples.features.map(lambda rows: rows[:, columns])
    numbers = np.repeat(targets, [len(rows) for rows in recordings])
    chosen = evenly_by_class(numbers, MAX_CLASS_WINDOWS)
    sample, numbers = values[windows[chosen]].read(), numbers[chosen]
    filler = Filler.fit(sample)
    sample = without_gain(filler(sample), gains)
    classes = [sample[numbers == target] for target in range(targets.max() + 1)]
    medians = np.stack([np.median(own, axis=0) for own in classes])
    spreads = [
        np.median(np.abs(own - median), axis=0)
        for own, median in zip(classes, medians, strict=True)
    ]
    variance = np.mean(np.square(spreads), axis=0) * _MAD_TO_DEVIATION**2
    scale = np.sqrt(variance + DRIFT_SHARE * medians.var(axis=0))
    centres = np.stack([values[rows].map(filler).mean() for rows in recordings])
    return without_gain(centres, gains) / np.where(scale > 0, scale, np.inf)
