"""Measures that count words of the steps between samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from torchentropy.methods.histogram import HistogramMeasure, spell
from torchentropy.methods.numerics import TIE_SLACK, deviation
from torchentropy.methods.settings import is_number

SLOPES = 5


@dataclass(frozen=True, kw_only=True)
class Slope(HistogramMeasure):
    """Slope entropy: words of steps that are flat, or rise or fall gently or steeply.

    Args:
        dimension: Samples in a vector, which has one step fewer.
        thresholds: The largest flat step and the largest gentle one, in standard deviations of the
            series. The defaults are the slopes of 5° and 45°.
        delay: The distance between a vector's samples.
        pooled: Add all channels' counts into one histogram, and give one value for them together.
        normalize: Divide by the largest possible value.
        entropy: "shannon", "renyi", "tsallis" or "reverse".
        order: The order q of Rényi's or Tsallis's entropy.

    Raises:
        ValueError: A setting is out of range.
    """

    dimension: int = 3
    thresholds: tuple[float, float] = (math.tan(math.radians(5)), 1.0)

    def __post_init__(self) -> None:
        self._check_word(SLOPES, 2)
        super().__post_init__()
        given: Any = self.thresholds
        pair = given.tolist() if hasattr(given, "tolist") else given
        is_pair = isinstance(pair, Sequence) and len(pair) == 2 and all(map(is_number, pair))
        if not (is_pair and 0 <= pair[0] < pair[1]):
            raise ValueError(f"thresholds must be two rising numbers of at least 0, got {given!r}")
        object.__setattr__(self, "thresholds", tuple(map(float, pair)))

    @property
    def symbols(self) -> int:
        return SLOPES ** (self.dimension - 1)

    @property
    def limits(self) -> tuple[float, float]:
        """The thresholds, widened so that rounding lifts no step over one."""
        flat, gentle = self.thresholds
        return flat + self._slack, gentle + self._slack

    def encode(self, x: Tensor, reference: Tensor) -> tuple[Tensor, None]:
        earlier, later = self.coordinates(x, 2)
        steps, spread = later - earlier, deviation(reference)
        letters = torch.full_like(steps, SLOPES // 2, dtype=torch.int64)
        for limit in self.limits:
            letters += (steps > limit * spread).long() - (steps < -limit * spread).long()
        return self.words(letters, SLOPES, self.dimension - 1), None


@dataclass(frozen=True, kw_only=True)
class Increment(HistogramMeasure):
    """Increment entropy: words of steps, each by its sign and its size among those of its word.

    Args:
        dimension: Steps in a word. Each joins two adjacent samples, whatever the `delay`.
        resolution: How many sizes there are up to the word's standard deviation.
        delay: The distance between a word's steps.
        pooled: Add all channels' counts into one histogram, and give one value for them together.
        normalize: Divide by the largest possible value.
        entropy: "shannon", "renyi", "tsallis" or "reverse".
        order: The order q of Rényi's or Tsallis's entropy.

    Raises:
        ValueError: A setting is out of range.
    """

    dimension: int = 2
    resolution: int = 4

    def __post_init__(self) -> None:
        self._check_integer("resolution", 1, 2**16)
        self._check_word(self.alphabet, 2)
        super().__post_init__()

    @property
    def alphabet(self) -> int:
        """How many letters a step can have."""
        return 2 * self.resolution + 1

    @property
    def symbols(self) -> int:
        return self.alphabet**self.dimension

    @property
    def shortest_series(self) -> int:
        return super().shortest_series + 1

    @property
    def margin(self) -> float:
        """More than the samples' rounding can move a step and its word's deviation together."""
        return 5 * self._rounding

    def workspace(self, channels: int, length: int) -> int:
        return (8 + 2 * self.dimension) * channels * length

    def encode(self, x: Tensor, reference: Tensor) -> tuple[Tensor, None]:
        steps, most = self.coordinates(x.diff()), self.resolution
        gaps = [step - steps[0] for step in steps[1:]]
        sums = sum(gaps[1:], gaps[0])
        squares = sum((gap * gap for gap in gaps[1:]), gaps[0] * gaps[0])
        spread = ((squares - sums * sums / self.dimension) / (self.dimension - 1)).sqrt()
        # Steps that are equal but for rounding have no deviation.
        is_spread = spread > TIE_SLACK * steps[0].abs() + self.margin
        gain = (most * (1 + TIE_SLACK) / spread).where(is_spread, 0.0)
        if self.dimension > 2:  # The deviation of two steps is irrational, so none is on an edge.
            steps = [step + step.clamp(-self.margin, self.margin) for step in steps]
        letters = [(step * gain).clamp(-most, most).long() + most for step in steps]
        return spell(letters, self.alphabet), None
