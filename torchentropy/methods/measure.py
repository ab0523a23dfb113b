"""What every entropy measure is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Self

from torch import Tensor

from torchentropy.methods import probes
from torchentropy.methods.numerics import TIE_SLACK
from torchentropy.methods.settings import Configurable


@dataclass(frozen=True, kw_only=True)
class Measure(Configurable, ABC):
    """An entropy of embedded vectors `(x[t], x[t + delay], ..., x[t + (dimension - 1) delay])`.

    A subclass that defines `entropy` works with every view, on the torch back end.
    """

    dimension: int
    delay: int = 1

    least_dimension: ClassVar[int] = 1
    #: Whether the counts of several series can be added before the entropy is taken.
    poolable: ClassVar[bool] = True
    #: Whether the channels' relative sizes matter, so that they must be rescaled together.
    weighted: ClassVar[bool] = False

    # No setting, since it follows from the samples; see `allowing_for`.
    _rounding = 0.0

    def __post_init__(self) -> None:
        self._check_integer("dimension", self.least_dimension)
        self._check_integer("delay", 1)

    @property
    def multivariate(self) -> bool:
        """Whether all channels give one value together, rather than one each."""
        return False

    @property
    def ignores_units(self) -> bool:
        """Whether a back end may rescale the samples. It never does for a user's class."""
        return True

    @property
    def shortest_series(self) -> int:
        """The fewest samples on which the measure is defined."""
        return (self.dimension - 1) * self.delay + 1

    def workspace(self, channels: int, length: int) -> int:
        """Roughly how many numbers `entropy` holds at once for one row."""
        return 8 * channels * length

    @abstractmethod
    def entropy(self, parts: Sequence[Tensor], reference: Tensor) -> Tensor:
        """Return one entropy a row.

        Args:
            parts: Finite series of shape (rows, channels, time), whose counts are pooled. There is
                one part, except in a refined composite view, and one channel unless `multivariate`.
            reference: The series, of the same layout, that gives the mean and the deviation.
        """

    def allowing_for(self, rounding: float) -> Self:
        """Return a copy that keeps the ties of samples that are each off by up to `rounding`.

        Quantised samples put many steps exactly on a threshold, until they are scaled to physical
        units and rounded. `rounding` is in the units of the window as a back end has scaled it.
        """
        measure = copy(self)
        vars(measure)["_rounding"] = rounding
        return measure

    @property
    def _slack(self) -> float:
        """How near to a threshold is on it, in standard deviations. Peaks reach about 16."""
        return max(TIE_SLACK, 32 * self._rounding)

    def coordinates(self, x: Tensor, dimension: int | None = None) -> list[Tensor]:
        """The embedded vectors of the last axis, as one view for each coordinate."""
        dimension = dimension or self.dimension
        count = x.shape[-1] - (dimension - 1) * self.delay
        return [x.narrow(-1, j * self.delay, count) for j in range(dimension)]

    def _probe_calls(self) -> list[probes.Call]:
        def entropy(window: Tensor, parts: int) -> Tensor:
            x = window if self.multivariate else window.transpose(0, 1)
            return self.entropy([x[..., start::parts].contiguous() for start in range(parts)], x)

        return [partial(entropy, parts=1), partial(entropy, parts=2)]

    def _takes_probe(self, length: int) -> bool:
        return length >= 2 * self.shortest_series


@dataclass(frozen=True, kw_only=True)
class SeriesMeasure(Measure):
    """An entropy of a series as a whole, so `dimension` and `delay` are not among its settings."""

    dimension: ClassVar[int] = 1  # type: ignore[misc]
    delay: ClassVar[int] = 1  # type: ignore[misc]

    def __post_init__(self) -> None:
        pass
