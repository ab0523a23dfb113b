"""Whether a recording is near enough to a trained class to be given its name."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np

from torchentropy.data.splits.folds import Fold, make_split
from torchentropy.diagnosis.discriminant import Discriminant
from torchentropy.diagnosis.examples import Examples
from torchentropy.diagnosis.heads import MAX_CLASS_WINDOWS, evenly_by_class
from torchentropy.features.companions import Spectral

COVERAGE = 0.95
# A few held-out recordings understate the spread, so the radius may grow by this factor, but only
# into the room between classes: this share of the usual distance to the nearest one. Blocks of a
# single recording show nothing of how recordings differ, so such a class gets all of that room.
HEADROOM = 1.25
ROOM = 0.8
# In a finer spectrum, lines change bands with the speed, and a trained class would look new.
FINEST_SEGMENT = 256


@dataclass(frozen=True, eq=False)
class Novelty:
    """A radius around each class, from how far held-out training recordings lay from their own.

    A recording is placed at the mean of its windows. That is noisier when it has few, so the
    radius grows as a recording gets shorter than the held-out ones.

    Attributes:
        means: Each class's mean features, (classes, features).
        columns: The features that the distance uses.
        space: The distance, on those columns.
        radii: For recordings of at least the usual length, (classes,).
        usual_windows: That length.
        window_noise: What a single window adds to the squared radius.
    """

    means: np.ndarray
    columns: np.ndarray
    space: Discriminant
    radii: np.ndarray
    usual_windows: np.ndarray
    window_noise: np.ndarray

    @classmethod
    def fit(cls, examples: Examples, features: np.ndarray) -> Self:
        """Calibrate on the folds that `evaluate` would use, given the examples' finite features."""
        classes, targets = np.unique(examples.labels, return_inverse=True)
        means = np.stack([features[targets == n].mean(0, np.float64) for n in range(len(classes))])
        columns = _steady_columns(examples)
        features = features[:, columns]

        recordings, windows, lengths = [], [], []
        for fold in _calibration_folds(examples):
            trained, numbers = np.unique(targets[fold.train], return_inverse=True)
            space = _fit_space(features[fold.train], numbers)
            for rows in examples.by_recording(fold.test):
                own = space.means[trained.searchsorted(targets[rows[0]])]
                offsets = space.whiten(features[rows] - own)
                recordings.append(np.mean(offsets.mean(axis=0) ** 2))
                windows.extend(np.mean(offsets**2, axis=1))
                lengths.append(len(rows))
        whole, single = (np.quantile(squares or [0], COVERAGE) for squares in (recordings, windows))

        space = _fit_space(features, targets)
        room = ROOM * np.median(np.sort(space.distances(space.means), axis=1)[:, 1])
        counts = Counter(record.label for record in examples.records)
        is_alone = [counts[label] == 1 for label in classes]
        widened = np.where(is_alone, room, min(room, HEADROOM * np.sqrt(whole)))
        return cls(
            means,
            columns,
            space,
            radii=np.maximum(np.sqrt(whole), widened),
            usual_windows=np.array(np.median(lengths or [1])),
            window_noise=np.array(max(single - whole, 0.0)),
        )

    def distance(self, centre: np.ndarray, windows: int, target: int) -> float:
        """From the mean of so many windows to a class, in radii: above 1 is outside it."""
        shortness = max(0, 1 / windows - 1 / float(self.usual_windows))
        radius = np.sqrt(self.radii[target] ** 2 + shortness * self.window_noise)
        distance = self.space.distances(centre[None, self.columns])[0, target]
        return float(distance / max(radius, np.finfo(np.float32).eps))

    def deviations(self, centre: np.ndarray, target: int) -> np.ndarray:
        """How far each feature is from a class, in its own spread; 0 for those not used."""
        result = np.zeros(len(centre))
        result[self.columns] = np.abs(centre - self.means[target])[self.columns] / self.space.scale
        return result


def _fit_space(features: np.ndarray, targets: np.ndarray) -> Discriminant:
    sample = evenly_by_class(targets, MAX_CLASS_WINDOWS)
    return Discriminant.fit(features[sample].astype(np.float64), targets[sample])


def _steady_columns(examples: Examples) -> np.ndarray:
    blocks = examples.table.settings.module.blocks
    is_fine = [isinstance(block, Spectral) and block.segment > FINEST_SEGMENT for block in blocks]
    fine = np.repeat(is_fine, [len(block.columns(examples.table.channels)) for block in blocks])
    return np.flatnonzero(~fine | fine.all())


def _calibration_folds(examples: Examples) -> list[Fold]:
    is_grouped = all("group" in record.groups for record in examples.records)
    by_group = make_split(examples, "group").folds if is_grouped else []
    return by_group or make_split(examples, "recording").folds
