"""The stretches of a recording that do not fit the class of the rest."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtri

from torchentropy.data.quality.marks import runs
from torchentropy.diagnosis.heads.classifier import rank_classes
from torchentropy.diagnosis.lazy_rows import LazyRows
from torchentropy.diagnosis.levels import LEAST_MARGIN, MARGIN
from torchentropy.diagnosis.model import Model
from torchentropy.diagnosis.stretches import contrasts, fit_edges

MOST_STRETCHES = 5
# The chance that noise alone marks some stretch of a recording, however long that is.
FALSE_ALARM = 1e-3
# A change must be this many times the largest that the class's training recordings showed.
HEADROOM = 1.25
# It must also span this share of the class's radius, or of the way to the class that it is like.
LEAST_CHANGE = 0.5
# Neighbouring bands, and the views of one band, vary together. A few broad ones hardly do.
_COLUMNS_PER_FREEDOM, _FEW_COLUMNS = 4, 5


@dataclass(frozen=True, eq=False)
class ValidWindows:
    """Valid windows of one recording: their positions in it, features, levels and head's scores."""

    positions: np.ndarray
    features: LazyRows
    levels: np.ndarray
    scores: np.ndarray

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, chosen: np.ndarray | slice) -> "ValidWindows":
        return ValidWindows(
            self.positions[chosen], self.features[chosen], self.levels[chosen], self.scores[chosen]
        )

    @cached_property
    def centre(self) -> np.ndarray:
        """Their mean features."""
        return self.features.mean()


def split_changes(
    model: Model, windows: ValidWindows, target: int
) -> tuple[ValidWindows, list[ValidWindows]]:
    """The main part of a recording of class `target`, and its misfit stretches in time order."""
    is_main = np.ones(len(windows), bool)
    offsets = windows.features.map(lambda rows: model.novelty.offsets(rows, target))
    for _ in range(MOST_STRETCHES):
        rest = np.flatnonzero(is_main)
        misfits = [
            *_shape_misfits(model, offsets[rest], LazyRows(windows.scores, rest), target),
            *_level_misfits(model, LazyRows(windows.levels, rest), target),
        ]
        if not misfits:
            break
        _, values, start, length = max(misfits, key=lambda misfit: misfit[0])
        is_main[rest[slice(*fit_edges(values, start, start + length))]] = False
    return windows[is_main], [windows[slice(*run)] for run in runs(is_main) if not is_main[run[0]]]


def class_of_stretch(model: Model, stretch: ValidWindows, target: int) -> int:
    """Its nearest class, but never the healthy one for a shape that has just been found unlike it.

    A window in which a fault only begins is still nearest to the class that it leaves.
    """
    ranking, _ = rank_classes(stretch.scores)
    is_unlike = model.novelty.distance(stretch.centre, len(stretch), target) > 1
    return int(ranking[int(is_unlike and ranking[0] == target == model.levels.quietest)])


# How far past its limit a stretch is, the values that show it, its first window and its length.
_Misfit = tuple[float, LazyRows, int, int]


def _shape_misfits(
    model: Model, offsets: LazyRows, scores: LazyRows, target: int
) -> Iterator[_Misfit]:
    """Stretches that differ from the rest, and are outside the class or nearer to another."""
    novelty = model.novelty
    columns = len(novelty.columns)
    freedom = max(min(columns, _FEW_COLUMNS), columns / _COLUMNS_PER_FREEDOM)
    tail = chdtri(freedom, FALSE_ALARM / len(offsets)) / freedom
    scatter, radius = novelty.scatter[target], novelty.radii[target]
    gaps = novelty.space.distances(novelty.space.means[[target]])[0]
    for contrast, votes in zip(contrasts(offsets), contrasts(scores), strict=True):
        nearest = votes.means.argmax(axis=1)
        is_outside = np.mean(contrast.means**2, axis=1) > radius**2 + scatter / contrast.length
        room = np.where(nearest == target, np.inf, gaps[nearest])
        room = np.where(is_outside, np.minimum(room, radius), room)
        limit = np.maximum(
            tail * scatter * contrast.variance + (LEAST_CHANGE * room) ** 2,
            (HEADROOM * novelty.swings[target, contrast.scale]) ** 2,
        )
        excess = np.sqrt(np.mean(contrast.changes**2, axis=1) / np.maximum(limit, 1e-12))
        if excess.max() > 1:
            yield excess.max(), offsets, contrast.starts[excess.argmax()], contrast.length


def _level_misfits(model: Model, levels: LazyRows, target: int) -> Iterator[_Misfit]:
    """Stretches that are louder or quieter than the rest, and than any recording of the class."""
    for contrast in contrasts(levels):
        # At a low speed, a window may fall between two impacts, so a lull must be deeper.
        least = np.where(contrast.changes > 0, LEAST_MARGIN, 2 * MARGIN)
        limit = least + HEADROOM * model.levels.swings[target, :, contrast.scale]
        is_outside = model.levels.beyond(contrast.means, target) > 0
        excess = np.where(is_outside, np.abs(contrast.changes) / limit, 0).max(axis=1)
        if excess.max() > 1:
            yield excess.max(), levels, contrast.starts[excess.argmax()], contrast.length
