"""Measures of ordinal patterns. Equal values rank by position."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import torch
from torch import Tensor

from torchentropy.methods.histogram import HistogramMeasure


@dataclass(frozen=True, kw_only=True)
class Permutation(HistogramMeasure):
    """Permutation entropy: the spread of the orders in which a vector's samples can stand.

    Args:
        dimension: Samples in a vector, from 2 to 20.
    """

    dimension: int = 3

    def __post_init__(self) -> None:
        self._check_integer("dimension", 2, 20)
        super().__post_init__()

    @property
    def symbols(self) -> int:
        return math.factorial(self.dimension)

    def encode(self, x: Tensor, reference: Tensor) -> tuple[Tensor, Tensor | None]:
        coordinates = self.coordinates(x)
        # The Lehmer code: digit i counts the later samples that are smaller than sample i.
        codes = torch.zeros_like(coordinates[0], dtype=torch.int64)
        for i, earlier in enumerate(coordinates[:-1]):
            digit = torch.zeros_like(earlier, dtype=torch.uint8)
            for later in coordinates[i + 1 :]:
                digit += later < earlier
            codes.mul_(self.dimension - i).add_(digit)
        return codes, self.weigh(coordinates)

    def weigh(self, coordinates: list[Tensor]) -> Tensor | None:
        """Each vector's weight, or None if all weigh the same."""
        return None


@dataclass(frozen=True, kw_only=True)
class WeightedPermutation(Permutation):
    """Permutation entropy with each vector weighted by its variance."""

    weighted: ClassVar[bool] = True

    def weigh(self, coordinates: list[Tensor]) -> Tensor:
        # Measured from the first sample, a flat vector weighs exactly nothing.
        steps = [coordinate - coordinates[0] for coordinate in coordinates]
        centre = sum(steps[1:], steps[0]) / self.dimension
        squares = [(step - centre).square() for step in steps]
        return sum(squares[1:], squares[0]) / self.dimension


@dataclass(frozen=True, kw_only=True)
class AmplitudeAware(Permutation):
    """Permutation entropy with each vector weighted by its mean size and its mean step.

    Args:
        dimension: Samples in a vector, from 2 to 20.
        amplitude_weight: The share of the mean absolute sample, from 0 to 1. The mean absolute
            difference between successive samples has the rest.
    """

    dimension: int = 5
    amplitude_weight: float = 0.5

    weighted: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_number("amplitude_weight", 0, 1)

    @property
    def factors(self) -> tuple[float, float]:
        """What the sum of absolute samples and the sum of absolute steps are multiplied by."""
        share = self.amplitude_weight
        return share / self.dimension, (1 - share) / (self.dimension - 1)

    def weigh(self, coordinates: list[Tensor]) -> Tensor:
        sizes, steps = coordinates[0].abs(), torch.zeros_like(coordinates[0])
        for earlier, later in pairwise(coordinates):
            sizes += later.abs()
            steps += (later - earlier).abs()
        return self.factors[0] * sizes + self.factors[1] * steps
