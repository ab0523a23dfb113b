"""Phase entropy (Rohila and Sharma 2019)."""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from torchentropy.methods.histogram import HistogramMeasure
from torchentropy.methods.numerics import arctangent


@dataclass(frozen=True, kw_only=True)
class Phase(HistogramMeasure):
    """Phase entropy: how the angles in a plot of each step against the last add up in its sectors.

    Args:
        sectors: Equal sectors of the plot, from 2 to 1024.
        delay: The distance between the samples of a step.
        pooled: Add all channels' counts into one histogram, and give one value for them together.
        normalize: Divide by the largest possible value.
        entropy: "shannon", "renyi", "tsallis" or "reverse".
        order: The order q of Rényi's or Tsallis's entropy.

    Raises:
        ValueError: A setting is out of range.
    """

    dimension: ClassVar[int] = 3  # type: ignore[misc]
    sectors: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_integer("sectors", 2, 1024)

    @property
    def symbols(self) -> int:
        return self.sectors

    @property
    def has_weights(self) -> bool:
        return True

    @property
    def edge_width(self) -> float:
        """The angle, in turns, within which a point lies on a sector's edge."""
        return self._slack / 4

    @property
    def margin(self) -> float:
        """How far the samples' rounding can move a point along a circle, over 2π."""
        return self._rounding / 2

    def encode(self, x: Tensor, reference: Tensor) -> tuple[Tensor, Tensor]:
        first, second, third = self.coordinates(x)
        across, up = second - first, third - second
        turns = (arctangent(up, across) / math.tau).remainder(1)
        places = turns * self.sectors
        clearance = (places - places.round()).abs() / self.sectors - self.edge_width
        is_inside = clearance * torch.maximum(across.abs(), up.abs()) > self.margin
        return places.long().clamp(max=self.sectors - 1), turns.where(is_inside, 0.0)
