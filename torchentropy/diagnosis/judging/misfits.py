"""The stretches of a recording that do not fit the class of the rest."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from torchentropy.common.lazy_rows import LazyRows
from torchentropy.data.quality.marks import runs
from torchentropy.diagnosis.heads.classifier import rank_classes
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
        """The windows' mean features."""
        return self.features.mean()


class _Misfit(NamedTuple):
    """A stretch that has changed by more than its class allows.

    Attributes:
        excess: The change, as a multiple of its limit.
        values: What shows the change, a row a window.
        start: Its first row.
        length: How many rows it has.
    """

    excess: float
    values: LazyRows
    start: int
    length: int


def split_changes(
    model: Model, windows: ValidWindows, target: int
) -> tuple[ValidWindows, list[ValidWindows]]:
    """Split a recording of class `target` into its main part and its misfit stretches, in order."""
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
        worst = max(misfits, key=lambda misfit: misfit.excess)
        start, stop = fit_edges(worst.values, worst.start, worst.start + worst.length)
        is_main[rest[start:stop]] = False
    stretches = [windows[start:stop] for start, stop in runs(is_main) if not is_main[start]]
    return windows[is_main], stretches


def class_of_stretch(model: Model, stretch: ValidWindows, target: int) -> int:
    """Choose the nearest class of a stretch in a recording of class `target`.

    A window in which a fault only begins is still nearest to the class that it leaves. So a shape
    that no longer fits the healthy class gets the next.
    """
    ranking, _ = rank_classes(stretch.scores)
    is_unlike = model.novelty.distance(stretch.centre, len(stretch), target) > 1
    if is_unlike and ranking[0] == target == model.levels.quietest:
        return int(ranking[1])
    return int(ranking[0])


def _shape_misfits(
    model: Model, offsets: LazyRows, scores: LazyRows, target: int
) -> Iterator[_Misfit]:
    """Find stretches that differ from the rest, and are outside the class or nearer to another."""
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
            yield _Misfit(excess.max(), offsets, contrast.starts[excess.argmax()], contrast.length)


def _level_misfits(model: Model, levels: LazyRows, target: int) -> Iterator[_Misfit]:
    """Find stretches that are louder or quieter than the rest, and than all of the class."""
    for contrast in contrasts(levels):
        # At a low speed, a window may fall between two impacts, so a lull must be deeper.
        least = np.where(contrast.changes > 0, LEAST_MARGIN, 2 * MARGIN)
        limit = least + HEADROOM * model.levels.swings[target, :, contrast.scale]
        is_outside = model.levels.beyond(contrast.means, target) > 0
        excess = np.where(is_outside, np.abs(contrast.changes) / limit, 0).max(axis=1)
        if excess.max() > 1:
            yield _Misfit(excess.max(), levels, contrast.starts[excess.argmax()], contrast.length)
