"""Measures that encode each vector as a symbol, count the symbols and take an entropy."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from inspect import getattr_static
from statistics import NormalDist
from typing import Any, ClassVar

import torch
from torch import Tensor

from torchentropy.methods.forms import FORM_NAMES, Form, Reduction, SettingAndMethod
from torchentropy.methods.measure import Measure
from torchentropy.methods.numerics import deviation, mean
from torchentropy.methods.stopping import check_stop

# Symbols are int64.
MOST_SYMBOLS = 2**62


@dataclass(frozen=True, kw_only=True)
class HistogramMeasure(Measure):
    """An entropy of a histogram of symbols. A subclass defines `symbols` and `encode`.

    Args:
        pooled: Add all channels' counts into one histogram, and give one value for them together.
        normalize: Divide by the largest possible value.
        entropy: "shannon", "renyi", "tsallis" or "reverse".
        order: The order q of Rényi's or Tsallis's entropy.
    """

    pooled: bool = False
    normalize: bool = False
    entropy: Any = "shannon"  # It is also `Measure.entropy`; see below the class.
    order: float = 2.0

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # A subclass's own method, or its own default, must not hide the other.
        own = getattr_static(cls, "entropy")
        of_bases = (vars(base).get("entropy") for base in cls.__mro__[1:])
        inherited = next(found for found in of_bases if isinstance(found, SettingAndMethod))
        if isinstance(own, str):
            cls.entropy = SettingAndMethod(inherited.method, own)
        elif callable(own):
            cls.entropy = SettingAndMethod(own, inherited.default)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_flag("pooled")
        self._check_flag("normalize")
        if (form := vars(self).get("entropy")) not in FORM_NAMES:
            raise ValueError(f"entropy must be one of {', '.join(FORM_NAMES)}; got {form!r}")
        if not self._has_own_order:
            self._check_number("order", 0)
            if self.order != HistogramMeasure.order and form in ("shannon", "reverse"):
                raise ValueError(
                    f'order is for entropy="renyi" or "tsallis", and not for {form!r}; the length '
                    "of a vector is its dimension"
                )

    @property
    def _has_own_order(self) -> bool:
        """Whether a subclass has a setting of that name, which may mean anything."""
        return (
            self.__dataclass_fields__["order"] is not HistogramMeasure.__dataclass_fields__["order"]
        )

    @property
    def name(self) -> str:
        return super().name if self.entropy == "shannon" else f"{self.entropy}-{super().name}"

    def to_config(self) -> dict[str, Any]:
        config = super().to_config() | {"entropy": str(self.entropy)}
        # Left out at their defaults, so that a recipe reads the same with or without them.
        if self.entropy == type(self).entropy == "shannon":
            del config["entropy"]
            if not self._has_own_order:
                del config["order"]
        return config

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
    def has_weights(self) -> bool:
        """Whether vectors add anything else than 1 to their symbols."""
        return self.weighted or self.votes > 1

    @property
    def reduction(self) -> Reduction:
        """What is taken of the symbols' shares. Of order 1, every entropy is Shannon's."""
        if self.entropy == "reverse":
            return Reduction(Form.REVERSE, 2.0, self.symbols)
        if self.entropy == "shannon" or self.order == 1:
            return Reduction(Form.SHANNON, 1.0, self.symbols)
        return Reduction(Form[self.entropy.upper()], self.order, self.symbols)

    @property
    def divisor(self) -> float:
        """What the entropy is divided by."""
        return self.reduction.largest if self.normalize else 1.0

    @abstractmethod
    def encode(self, x: Tensor, reference: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return each vector's int64 symbol, and its weight, or None if all weigh the same."""

    def probabilities(self, x: Tensor) -> Tensor:
        """Map finite (rows, channels, time) to each symbol's share, as (rows, symbols)."""
        check_stop()
        return distribution([self.encode(x, x)], self.symbols, in_order=True)

    def _of_counts(self, parts: Sequence[Tensor], reference: Tensor) -> Tensor:
        check_stop()
        encoded = [self.encode(part, reference) for part in parts]
        shares = distribution(encoded, self.symbols)
        return self.reduction.of(shares).to(reference.dtype) / self.divisor

    def words(self, letters: Tensor, alphabet: int, length: int) -> Tensor:
        """Number the words of `length` letters that stand `delay` apart."""
        return spell(self.coordinates(letters, length), alphabet)

    def _check_word(self, alphabet: int, least: int) -> None:
        self._check_integer("dimension", least, int(math.log(MOST_SYMBOLS, alphabet)))


# Set only now, so that the field's default is plain text, which torch's compiler can read.
HistogramMeasure.entropy = SettingAndMethod(
    lambda self, parts, reference: self._of_counts(parts, reference)
)


def spell(letters: Iterable[Tensor], alphabet: int) -> Tensor:
    """The number whose digits are these letters, the first highest."""
    return reduce(lambda word, letter: word * alphabet + letter, letters)


def distribution(
    encoded: Sequence[tuple[Tensor, Tensor | None]], possible: int, in_order: bool = False
) -> Tensor:
    """Each row's shares of its symbols, from the (symbols, weights) of each part.

    Unless they are to be `in_order`, symbols that do not occur may be left out.
    """
    symbols = _joined([symbol for symbol, _ in encoded])
    weights = [weight for _, weight in encoded if weight is not None]
    ones = symbols.new_ones(()).expand_as(symbols)
    amounts = _fixed_point(_joined(weights)) if weights else ones
    if not in_order and possible > 4 * symbols.shape[1]:
        # Most symbols cannot occur, so number the ones that do.
        symbols, order = symbols.sort(dim=1)
        amounts = amounts.gather(1, order)
        symbols = (symbols != symbols.roll(1, dims=1)).cumsum(1)
        possible = symbols.shape[1] + 1
    counts = amounts.new_zeros(len(symbols), possible).scatter_add_(1, symbols, amounts)
    return counts.double() / counts.sum(1, keepdim=True).clamp(min=1)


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


@dataclass(frozen=True, kw_only=True)
class Diversity(HistogramMeasure):
    """Diversity entropy: the spread of the cosines between consecutive vectors.

    Args:
        dimension: Samples in a vector.
        bins: Equal bins on [-1, 1].
        delay: The distance between a vector's samples.
        pooled: Add all channels' counts into one histogram, and give one value for them together.
        normalize: Divide by the largest possible value.
        entropy: "shannon", "renyi", "tsallis" or "reverse".
        order: The order q of Rényi's or Tsallis's entropy.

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
        normalize: Divide by the largest possible value.
        entropy: "shannon", "renyi", "tsallis" or "reverse".
        order: The order q of Rényi's or Tsallis's entropy.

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
        edges = [NormalDist().inv_cdf(k / self.classes) for k in range(1, self.classes)]
        # A level of quantised samples can be the mean, and rounding must not put it below.
        return [edge or -self._slack for edge in edges]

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
