"""Variants of dispersion entropy: of the steps between classes, of soft classes, of channels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import ClassVar

import torch
from torch import Tensor

from torchentropy.methods.histogram import Dispersion, spell, standard_scores
from torchentropy.methods.numerics import deviation

# The most weighted words that a CPU holds for one entropy. Each takes about 50 bytes.
MOST_VOTES = 2**24
# The most choices of letters at one start, and the most words that torch holds for one series.
_MOST_CHOICES, _MOST_CHOSEN_WORDS = 2**16, 2**27


@dataclass(frozen=True, kw_only=True)
class FluctuationDispersion(Dispersion):
    """Fluctuation dispersion entropy: words of the differences between neighbouring classes.

    Args:
        dimension: Samples in a vector, which has one difference fewer.
        classes: Amplitude classes.
        delay: The distance between a vector's samples.
        pooled: Add all channels' counts into one histogram, and give one value for them together.
        normalize: Divide by the largest possible value.
        entropy: "shannon", "renyi", "tsallis" or "reverse".
        order: The order q of Rényi's or Tsallis's entropy.

    Raises:
        ValueError: A setting is out of range.
    """

    def __post_init__(self) -> None:
        self._check_integer("classes", 2, 2**16)
        self._check_word(2 * self.classes - 1, 2)
        super().__post_init__()

    @property
    def symbols(self) -> int:
        return (2 * self.classes - 1) ** (self.dimension - 1)

    def encode(self, x: Tensor, reference: Tensor) -> tuple[Tensor, None]:
        earlier, later = self.coordinates(self.letters(x, reference), 2)
        differences = later - earlier + (self.classes - 1)
        return self.words(differences, 2 * self.classes - 1, self.dimension - 1), None


@dataclass(frozen=True, kw_only=True)
class FuzzyDispersion(Dispersion):
    """Fuzzy dispersion entropy: each sample is shared between its two nearest classes.

    Args:
        dimension: Letters in a word, from 1 to 10. Each vector adds to `2**dimension` words.
        classes: Amplitude classes.
        delay: The distance between a vector's samples.
        pooled: Add all channels' counts into one histogram, and give one value for them together.
        normalize: Divide by the largest possible value.
        entropy: "shannon", "renyi", "tsallis" or "reverse".
        order: The order q of Rényi's or Tsallis's entropy.

    Raises:
        ValueError: A setting is out of range.
    """

    def __post_init__(self) -> None:
        self._check_integer("dimension", 1, 10)
        super().__post_init__()

    @property
    def votes(self) -> int:
        return 2**self.dimension

    def workspace(self, channels: int, length: int) -> int:
        return self.votes * super().workspace(channels, length)

    def _of_counts(self, parts: Sequence[Tensor], reference: Tensor) -> Tensor:
        samples, most = sum(part[0].numel() for part in parts), MOST_VOTES // self.votes
        if reference.is_cpu and samples > most:
            raise ValueError(
                f"fuzzy dispersion entropy with these settings takes at most {most} samples at "
                f"once, got {samples}; use shorter windows or a lower dimension"
            )
        return super()._of_counts(parts, reference)

    def encode(self, x: Tensor, reference: Tensor) -> tuple[Tensor, Tensor]:
        places = self.classes * torch.special.ndtr(standard_scores(x, reference)) - 0.5
        # A constant would lie between the two middle classes, and must have no entropy.
        places = places.clamp(0, self.classes - 1) * (deviation(reference) > 0)
        lower = places.floor().clamp(max=self.classes - 2)
        upper_share = places - lower
        letters = torch.stack([lower, lower + 1], -2).long()
        memberships = torch.stack([1 - upper_share, upper_share], -2)
        (words, weights), *rest = zip(
            self.coordinates(letters), self.coordinates(memberships), strict=True
        )
        for letter, membership in rest:
            words = (words.unsqueeze(-2) * self.classes + letter.unsqueeze(-3)).flatten(-3, -2)
            weights = (weights.unsqueeze(-2) * membership.unsqueeze(-3)).flatten(-3, -2)
        return words, weights


@dataclass(frozen=True, kw_only=True)
class MultivariateDispersion(Dispersion):
    """Multivariate dispersion entropy: words chosen from the letters of all channels' vectors.

    Args:
        dimension: Letters in each channel's vector, and in a word.
        classes: Amplitude classes.
        delay: The distance between a vector's samples.
        normalize: Divide by the largest possible value.
        entropy: "shannon", "renyi", "tsallis" or "reverse".
        order: The order q of Rényi's or Tsallis's entropy.

    Raises:
        ValueError: A setting is out of range.
    """

    dimension: int = 2
    pooled: ClassVar[bool] = True  # type: ignore[misc]

    def choice_count(self, channels: int) -> int:
        """How many words the joined vectors at one start give."""
        return math.comb(channels * self.dimension, self.dimension)

    def choices(self, channels: int) -> list[tuple[int, ...]]:
        """For each of those words, the places of its letters in the joined vectors."""
        if self.choice_count(channels) > _MOST_CHOICES:
            raise ValueError(
                f"multivariate dispersion entropy takes at most {_MOST_CHOICES} words from each "
                f"start, and {channels} channels give {self.choice_count(channels)}; use fewer "
                "channels or a lower dimension"
            )
        return list(combinations(range(channels * self.dimension), self.dimension))

    def workspace(self, channels: int, length: int) -> int:
        return (8 * channels + 4 * self.choice_count(channels)) * length

    def encode(self, x: Tensor, reference: Tensor) -> tuple[Tensor, None]:
        choices = torch.tensor(self.choices(x.shape[1]), device=x.device)
        if x.shape[2] > (most := _MOST_CHOSEN_WORDS // len(choices)):
            raise ValueError(
                f"on torch, multivariate dispersion entropy with these settings takes at most "
                f"{most} samples a channel, got {x.shape[2]}; use shorter windows"
            )
        joined = torch.stack(self.coordinates(self.letters(x, reference)), 2).flatten(1, 2)
        return spell((joined[:, places] for places in choices.T), self.classes), None
