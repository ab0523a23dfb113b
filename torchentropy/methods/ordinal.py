"""Measures of ordinal patterns. Equal values rank by position."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import torch
from torch import Tensor

from torchentropy.methods.histogram import HistogramMeasure, distribution
from torchentropy.methods.measure import Measure
from torchentropy.methods.numerics import total
from torchentropy.methods.stopping import check_stop


@dataclass(frozen=True, kw_only=True)
class Permutation(HistogramMeasure):
    """Permutation entropy: the spread of the orders in which a vector's samples can stand.

    Args:
        dimension: Samples in a vector, from 2 to 20.
        delay: The distance between a vector's samples.
        pooled: Add all channels' counts into one histogram, and give one value for them together.
        normalize: Divide by the largest possible value.
        entropy: "shannon", "renyi", "tsallis" or "reverse".
        order: The order q of Rényi's or Tsallis's entropy.

    Raises:
        ValueError: A setting is out of range.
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
    """Permutation entropy with each vector weighted by its variance.

    Args:
        dimension: Samples in a vector, from 2 to 20.
        delay: The distance between a vector's samples.
        pooled: Add all channels' counts into one histogram, and give one value for them together.
        normalize: Divide by the largest possible value.
        entropy: "shannon", "renyi", "tsallis" or "reverse".
        order: The order q of Rényi's or Tsallis's entropy.

    Raises:
        ValueError: A setting is out of range.
    """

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
        delay: The distance between a vector's samples.
        pooled: Add all channels' counts into one histogram, and give one value for them together.
        normalize: Divide by the largest possible value.
        entropy: "shannon", "renyi", "tsallis" or "reverse".
        order: The order q of Rényi's or Tsallis's entropy.

    Raises:
        ValueError: A setting is out of range.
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


@dataclass(frozen=True, kw_only=True)
class Bubble(Measure):
    """Bubble entropy: how the spread of the swaps that sort a vector grows with one more sample.

    It can be negative.

    Args:
        dimension: Samples in the shorter vector, from 2 to 255.
        delay: The distance between a vector's samples.

    Raises:
        ValueError: A setting is out of range.
    """

    dimension: int = 10

    def __post_init__(self) -> None:
        self._check_integer("dimension", 2, 255)
        super().__post_init__()

    @property
    def shortest_series(self) -> int:
        return self.dimension * self.delay + 1

    @property
    def divisor(self) -> float:
        """What the rise in entropy is divided by."""
        return math.log((self.dimension + 1) / (self.dimension - 1))

    def entropy(self, parts: Sequence[Tensor], reference: Tensor) -> Tensor:
        possible = math.comb(self.dimension + 1, 2) + 1
        short, long = (
            total(distribution([(swaps, None) for swaps in of_parts], possible).square()).log()
            for of_parts in zip(*map(self._inversions, parts), strict=True)
        )
        return (short - long).to(reference.dtype) / self.divisor

    def _inversions(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The pairs that are out of order in each vector, and in each that is one sample longer."""
        check_stop()
        swaps = shorter = later_smaller = torch.zeros_like(x, dtype=torch.int64)
        for lag in range(self.delay, self.dimension * self.delay + 1, self.delay):
            # A longer vector is its first sample, and the shorter vector that starts after it.
            later_smaller = later_smaller[..., : -self.delay] + (x[..., lag:] < x[..., :-lag])
            shorter, swaps = swaps, later_smaller + swaps[..., self.delay :]
        return shorter, swaps
