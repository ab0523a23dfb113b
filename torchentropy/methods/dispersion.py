"""Two variants of dispersion entropy: of the steps between classes, and of soft classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from torchentropy.methods.histogram import Dispersion, standard_scores
from torchentropy.methods.numerics import deviation

# The most weighted words that a CPU holds for one entropy. Each takes about 50 bytes.
MOST_VOTES = 2**24


@dataclass(frozen=True, kw_only=True)
class FluctuationDispersion(Dispersion):
    """Fluctuation dispersion entropy: words of the differences between neighbouring classes.

    Args:
        dimension: Samples in a vector, which has one difference fewer.
        classes: Amplitude classes.
        delay: The distance between a vector's samples.
        pooled: Add all channels' counts into one histogram, and give one value for them together.
        normalize: Divide by the logarithm of the number of possible symbols.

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
        normalize: Divide by the logarithm of the number of possible symbols.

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

    def entropy(self, parts: Sequence[Tensor], reference: Tensor) -> Tensor:
        samples, most = sum(part[0].numel() for part in parts), MOST_VOTES // self.votes
        if reference.is_cpu and samples > most:
            raise ValueError(
                f"fuzzy dispersion entropy with these settings takes at most {most} samples at "
                f"once, got {samples}; use shorter windows or a lower dimension"
            )
        return super().entropy(parts, reference)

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
