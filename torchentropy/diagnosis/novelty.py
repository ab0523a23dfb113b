"""Whether a recording's features are near enough to a trained class to be given its name."""

from dataclasses import dataclass

import numpy as np

from torchentropy.diagnosis.heads.discriminant import Discriminant
from torchentropy.features import Column


@dataclass(frozen=True, eq=False)
class Novelty:
    """A radius around each class, from how far held-out training recordings lay from their own.

    A recording is placed at the mean of its windows. That is noisier when it has few, so the
    radius grows as a recording gets shorter than the held-out ones.

    Attributes:
        means: Each class's mean features, (classes, features).
        columns: The features that the distance uses.
        gains: Orthonormal directions in which a gain moves those columns. Level is judged apart.
        space: The distance, on those columns.
        radii: For recordings of at least the usual length, (classes,).
        usual_windows: That length, (classes,).
        window_noise: What a single window adds to the squared radius, (classes,).
        scatter: A window's mean squared distance from its recording, (classes,).
        swings: How far a stretch strayed from its recording, (classes, scales).
    """

    means: np.ndarray
    columns: np.ndarray
    gains: np.ndarray
    space: Discriminant
    radii: np.ndarray
    usual_windows: np.ndarray
    window_noise: np.ndarray
    scatter: np.ndarray
    swings: np.ndarray

    def offsets(self, features: np.ndarray, target: int) -> np.ndarray:
        """Return each row's offsets from a class, in standard deviations."""
        shapes = without_gain(features[:, self.columns], self.gains)
        return self.space.whiten(shapes - self.space.means[target])

    def distance(self, centre: np.ndarray, windows: int, target: int) -> float:
        """Measure from the mean of so many windows to a class, in radii: above 1 is outside it."""
        shortness = max(0, 1 / windows - 1 / self.usual_windows[target])
        radius = np.sqrt(self.radii[target] ** 2 + shortness * self.window_noise[target])
        distance = np.sqrt(np.mean(self.offsets(centre[None], target) ** 2))
        return float(distance / max(radius, np.finfo(np.float32).eps))

    def deviations(self, centre: np.ndarray, target: int) -> np.ndarray:
        """Measure how far each feature is from a class, in its own spread; 0 if it is not used."""
        result = np.zeros(len(centre))
        offsets = without_gain((centre - self.means[target])[self.columns], self.gains)
        result[self.columns] = np.abs(offsets) / self.space.scale
        return result


def is_in_stop_band(column: Column, band: float | None) -> bool:
    """Tell whether a spectral column lies above the pass `band`, where only the filter shows."""
    return bool(band and column.kind == "bin" and column.band and column.band[0] > band)


def without_gain(features: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Remove from features (..., columns) their part along the rows of `gains`."""
    return features - features @ gains.T @ gains
