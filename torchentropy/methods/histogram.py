"""Measures that encode each vector as a symbol, count the symbols and take Shannon's entropy."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from statistics import NormalDist
from typing import ClassVar

import torch
from torch import Tensor

from torchentropy.methods.measure import Measure
from torchentropy.methods.numerics import deviation, mean, total
from torchentropy.methods.stopping import check_stop

# Symbols are int64.
MOST_SYMBOLS = 2**62


@dataclass(frozen=True, kw_only=True)
class HistogramMeasure(Measure):
    """Shannon's entropy, in nats, of a histogram of symbols. A subclass defines `encode`.

    Args:
        pooled: Add all channels' counts into one histogram, and give one value for them together.
        normalize: Divide by the logarithm of the number of possible symbols.
    """

    pooled: bool = False
    normalize: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_flag("pooled")
        self._check_flag("normalize")

    @property
    def multivariate(self) -> bool:
        return self.pooled

    @property
    @abstractmethod
    def symbols(self) -> int:
        """How many symbols are possible."""

    @property
    def votes(self) -> int:
        """How many symbols one vector adds to."""
        return 1

    @property
    def divisor(self) -> float:
        """What the entropy in nats is divided by."""
        return math.log(self.symbols) if self.normalize else 1.0

    @abstractmethod
    def encode(self, x: Tensor, reference: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return each vector's int64 symbol, and its weight, or None if all weigh the same."""

    def entropy(self, parts: Sequence[Tensor], reference: Tensor) -> Tensor:
        check_stop()
        encoded = [self.encode(part, reference) for part in parts]
        return shannon(distribution(encoded, self.symbols)).to(reference.dtype) / self.divisor

    def words(self, letters: Tensor, alphabet: int, length: int) -> Tensor:
        """Number the words of `length` letters that stand `delay` apart."""
        return spell(self.coordinates(letters, length), alphabet)

    def _check_word(self, alphabet: int, least: int) -> None:
        self._check_integer("dimension", least, int(math.log(MOST_SYMBOLS, alphabet)))


def spell(letters: Sequence[Tensor], alphabet: int) -> Tensor:
    """The number whose digits are these letters, the first highest."""
    return reduce(lambda word, letter: word * alphabet + letter, letters)


def distribution(encoded: Sequence[tuple[Tensor, Tensor | None]], possible: int) -> Tensor:
    """Each row's shares of its symbols, in no fixed order, from (symbols, weights) of each part."""
    symbols = _joined([symbol for symbol, _ in encoded])
    weights = [weight for _, weight in encoded if weight is not None]
    ones = symbols.new_ones(()).expand_as(symbols)
    counts = _count(symbols, _fixed_point(_joined(weights)) if weights else ones, possible)
    return counts.double() / counts.sum(1, keepdim=True).clamp(min=1)


def shannon(shares: Tensor) -> Tensor:
    """-Σ p ln p over the last axis."""
    return total(shares * shares.where(shares > 0, 1.0).log()).abs()


def _joined(parts: list[Tensor]) -> Tensor:
    rows = [part.flatten(1) for part in parts]
    return rows[0] if len(rows) == 1 else torch.cat(rows, dim=1)


def _fixed_point(weights: Tensor) -> Tensor:
    """Weights as integers, which add up to the same bits in any order, also under GPU atomics."""
    if weights.dtype == torch.bool:
        return weights.long()
    largest = weights.amax(1, keepdim=True)
    bits = 62 - weights.shape[1].bit_length()
    return (weights / largest.where(largest > 0, 1.0) * 2.0**bits).long()


def _count(symbols: Tensor, amounts: Tensor, possible: int) -> Tensor:
    rows, vectors = symbols.shape
    if possible > 4 * vectors:
        # Most symbols cannot occur, so number the ones that do.
        symbols, order = symbols.sort(dim=1)
        amounts = amounts.gather(1, order)
        symbols = (symbols != symbols.roll(1, dims=1)).cumsum(1)
        possible = vectors + 1
    return amounts.new_zeros(rows, possible).scatter_add_(1, symbols, amounts)


@dataclass(frozen=True, kw_only=True)
class Diversity(HistogramMeasure):
    """Diversity entropy: the spread of the cosines between consecutive vectors.

    Args:
        dimension: Samples in a vector.
        bins: Equal bins on [-1, 1].
        delay: The distance between a vector's samples.
        pooled: Add all channels' counts into one histogram, and give one value for them together.
        normalize: Divide by the logarithm of the number of possible symbols.

    Raises:
        ValueError: A setting is out of range.
    """

    dimension: int = 4
    bins: int = 30
    normalize: bool = True

    least_dimension: ClassVar[int] = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_integer("bins", 2, 2**20)

    @property
    def symbols(self) -> int:
        return self.bins

    @property
    def shortest_series(self) -> int:
        return super().shortest_series + 1

    def encode(self, x: Tensor, reference: Tensor) -> tuple[Tensor, Tensor]:
        # Coarsely quantised samples put many cosines on the bins' edges, where rounding decides. So
        # a fused float64 kernel repeats these operations in this order: no fused multiply-add, and
        # nothing added to move a cosine off an edge.
        squares = _add_up(self.coordinates(x.square()))
        lengths = (squares[..., :-1] * squares[..., 1:]).sqrt_()
        del squares  # Fewer arrays at once stay in cache.
        cosines = _add_up(self.coordinates(x[..., :-1] * x[..., 1:])).div_(lengths).nan_to_num_()
        return cosines.add_(1).mul_(self.bins / 2).clamp_(0, self.bins - 1).long(), lengths > 0


def _add_up(terms: list[Tensor]) -> Tensor:
    return reduce(Tensor.add_, terms[2:], terms[0] + terms[1])


@dataclass(frozen=True, kw_only=True)
class Dispersion(HistogramMeasure):
    """Dispersion entropy: words of amplitude classes that are equally likely under a normal law.

    Args:
        dimension: Letters in a word.
        classes: Amplitude classes.
        delay: The distance between a vector's samples.
        pooled: Add all channels' counts into one histogram, and give one value for them together.
        normalize: Divide by the logarithm of the number of possible symbols.

    Raises:
        ValueError: A setting is out of range.
    """

    dimension: int = 3
    classes: int = 6

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_integer("classes", 2, 2**16)
        self._check_word(self.classes, 1)

    @property
    def symbols(self) -> int:
        return self.classes**self.dimension

    @property
    def edges(self) -> list[float]:
        """The standard scores at which the classes after the first begin."""
        return [NormalDist().inv_cdf(k / self.classes) for k in range(1, self.classes)]

    def letters(self, x: Tensor, reference: Tensor) -> Tensor:
        """Each sample's class, from 0."""
        scores = standard_scores(x, reference).contiguous()
        return torch.bucketize(scores, x.new_tensor(self.edges), right=True)

    def encode(self, x: Tensor, reference: Tensor) -> tuple[Tensor, Tensor | None]:
        return self.words(self.letters(x, reference), self.classes, self.dimension), None


def standard_scores(x: Tensor, reference: Tensor) -> Tensor:
    """(x - μ)/σ, by the mean and the deviation of `reference`; 0 if that is constant."""
    spread = deviation(reference)
    return (x - mean(reference)) / spread.where(spread > 0, torch.inf)
