"""Whether a recording is near enough to a trained class to be given its name."""

from collections import Counter
from dataclasses import dataclass
from typing import Self, cast

import numpy as np

from torchentropy.diagnosis.discriminant import Discriminant
from torchentropy.diagnosis.examples import Examples
from torchentropy.diagnosis.heads import Classifier
from torchentropy.diagnosis.splits import Fold, make_split

COVERAGE = 0.95
MARGIN = 1.1
# The radius is at least this share of the usual distance between neighbouring classes. Blocks of
# one recording show nothing of how recordings differ, so such a class gets more room.
LEAST_RADIUS = 0.5
LEAST_RADIUS_FROM_ONE_RECORDING = 0.8


@dataclass(frozen=True, eq=False)
class Novelty:
    """A radius around each class, from how far held-out training recordings lay from their own.

    A recording is placed at the mean of its windows. That is noisier when it has few, so the
    radius grows as a recording gets shorter than the held-out ones.

    Attributes:
        space: The class means and the distance.
        radii: For recordings of at least the usual length, (classes,).
        usual_windows: That length.
        window_noise: What a single window adds to the squared radius.
    """

    space: Discriminant
    radii: np.ndarray
    usual_windows: np.ndarray
    window_noise: np.ndarray

    @classmethod
    def fit(cls, examples: Examples) -> Self:
        """Calibrate on the folds that `evaluate` would use."""
        values, labels = examples.values, examples.labels
        space = cast(Discriminant, Classifier.fit("discriminant", values, labels).head)
        recordings, windows, lengths = [], [], []
        for fold in _calibration_folds(examples):
            fitted = Classifier.fit("discriminant", values[fold.train], labels[fold.train])
            held_out = cast(Discriminant, fitted.head)
            for rows in examples.by_recording(fold.test):
                own = held_out.means[fitted.classes.searchsorted(labels[rows[0]])]
                offsets = held_out.whiten(fitted.filler(values[rows]) - own)
                recordings.append(np.mean(offsets.mean(axis=0) ** 2))
                windows.extend(np.mean(offsets**2, axis=1))
                lengths.append(len(rows))
        whole, single = (MARGIN**2 * np.quantile(d or [0], COVERAGE) for d in (recordings, windows))

        separation = np.median(np.sort(space.distances(space.means), axis=1)[:, 1])
        counts = Counter(record.label for record in examples.records)
        is_alone = [counts[label] == 1 for label in np.unique(labels)]
        least = separation * np.where(is_alone, LEAST_RADIUS_FROM_ONE_RECORDING, LEAST_RADIUS)
        radii = np.maximum(np.sqrt(whole), least)
        usual_windows, window_noise = np.median(lengths or [1]), max(single - whole, 0)
        return cls(space, radii, np.array(usual_windows), np.array(window_noise, float))

    def distance(self, features: np.ndarray, target: int) -> float:
        """From a recording's windows to a class, in radii: above 1 is outside it."""
        shortness = max(0, 1 / len(features) - 1 / float(self.usual_windows))
        radius = np.sqrt(self.radii[target] ** 2 + shortness * self.window_noise)
        distance = self.space.distances(features.mean(axis=0, keepdims=True))[0, target]
        return float(distance / max(radius, np.finfo(np.float32).eps))


def _calibration_folds(examples: Examples) -> list[Fold]:
    is_grouped = all("group" in record.groups for record in examples.records)
    by_group = make_split(examples, "group").folds if is_grouped else []
    return by_group or make_split(examples, "recording").folds
