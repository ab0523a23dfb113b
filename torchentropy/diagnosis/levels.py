"""How loud each class is, whatever the features. Levels are RMS in dB, a column a channel."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from torchentropy.diagnosis.stretches import SCALES, largest_changes, usual_changes

# Remounting a sensor or a change of load moves the level by a few dB. A doubling is a finding.
MARGIN = 6.0
# A class whose level moves with speed gets half its span besides. But a tenfold level must lie
# outside, so the span and the margin together stop at the widest span if they can.
LEAST_MARGIN, WIDEST_SPAN = 3.0, 18.0
COVERAGE = 0.95


@dataclass(frozen=True, eq=False)
class Levels:
    """The levels of each class's training recordings. NaN where training did not show them.

    Attributes:
        typical: Their mean, (classes, channels).
        lowest: The quietest recording's.
        highest: The loudest recording's.
        swings: How far a stretch strayed from its recording, (classes, channels, scales).
    """

    typical: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray
    swings: np.ndarray

    @classmethod
    def fit(cls, classes: list[list[np.ndarray]]) -> Self:
        """Fit to the (windows, channels) of each recording of each class."""
        shape = len(classes), classes[0][0].shape[1]
        typical, lowest, highest = np.full((3, *shape), np.nan)
        swings = np.zeros((*shape, SCALES))
        for target, recordings in enumerate(classes):
            measured = [levels for levels in recordings if np.isfinite(levels).all()]
            if not measured:
                continue
            means = np.array([levels.mean(axis=0, dtype=np.float64) for levels in measured])
            typical[target] = means.mean(axis=0)
            lowest[target], highest[target] = means.min(axis=0), means.max(axis=0)
            for channel in range(shape[1]):
                changes = [largest_changes(levels[:, [channel]]) for levels in measured]
                swings[target, channel] = usual_changes(changes, COVERAGE)
        return cls(typical, lowest, highest, swings)

    @property
    def quietest(self) -> int | None:
        """The class that is taken to be healthy, since no name says so and faults add vibration."""
        totals = self.typical.sum(axis=1)
        return int(totals.argmin()) if np.isfinite(totals).all() else None

    def loudest(self, targets: list[int]) -> int:
        """Return the loudest of these classes, or the last if they have no levels."""
        return max(reversed(targets), key=lambda target: np.nan_to_num(self.typical[target]).sum())

    def beyond(self, levels: np.ndarray, target: int) -> np.ndarray:
        """Measure how far (..., channels) lie outside a class's range: 0 inside, or if unknown."""
        return np.fmax(np.fmax(levels - self.highest[target], self.lowest[target] - levels), 0)

    def is_outside(self, levels: np.ndarray, target: int) -> np.ndarray:
        """Tell for each channel whether the mean of (windows, channels) is too far from a class."""
        span = self.highest[target] - self.lowest[target]
        margin = np.clip(WIDEST_SPAN - span, LEAST_MARGIN, MARGIN + span / 2)
        # A short recording is like a stretch of a longer one.
        swing = self.swings[target, :, min(len(levels).bit_length(), SCALES) - 1]
        return self.beyond(levels.mean(axis=0), target) > np.maximum(margin, LEAST_MARGIN + swing)
