"""What every view is, and what those share that split a window into several series."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from torchentropy.methods import probes
from torchentropy.methods.histogram import Dispersion
from torchentropy.methods.measure import Measure
from torchentropy.methods.settings import Configurable

MOST_LEVELS = 16
_PROBED_SERIES = 16


class Position(NamedTuple):
    """An output's place in a numbered family, and any band, in shares of the sampling rate."""

    kind: str
    number: int
    relative_band: tuple[float, float] | None = None


@dataclass(frozen=True)
class View(Configurable, ABC):
    """A way to turn a window into several entropies of one measure."""

    @property
    @abstractmethod
    def labels(self) -> list[str]:
        """What each output is called in feature names."""

    @property
    def positions(self) -> list[Position]:
        """The outputs whose label is a kind and a number."""
        return []

    @property
    def paths(self) -> list[tuple[Position, ...]]:
        """For each output, its positions from the outermost view inward."""
        return paths_of(self.labels, self.positions)

    @abstractmethod
    def shortest_window(self, shortest_series: int) -> int:
        """The fewest samples that leave every derived series `shortest_series` long."""

    @abstractmethod
    def entropies(self, x: Tensor, measure: Measure) -> Tensor:
        """Map finite (rows, channels, time) to (rows, outputs)."""

    def check(self, measure: Measure) -> None:
        """Raise ValueError if this view cannot be combined with `measure`."""

    @property
    def series_at_once(self) -> int:
        """How many derived series `entropies` holds at once for one row."""
        return 1

    def _probe_calls(self) -> list[probes.Call]:
        def entropies(window: Tensor, measure: Measure) -> Tensor:
            return self.entropies(window.transpose(0, 1), measure)

        return [partial(entropies, measure=measure) for measure in GAUGES]

    def _takes_probe(self, length: int) -> bool:
        return length >= self.shortest_window(_PROBED_SERIES)


@dataclass(frozen=True, kw_only=True)
class _Gauge(Measure):
    """A measure for probing views, which moves with its series' units, sign, offset and order."""

    dimension: int = 1

    def entropy(self, parts: Sequence[Tensor], reference: Tensor) -> Tensor:
        value = reference.abs().mean((1, 2))
        for part in parts:
            ramped = part * torch.linspace(1, 2, part.shape[-1], dtype=part.dtype)
            value = value + (ramped.abs() + ramped / 2).mean((1, 2))
        return value


#: The measures by which a user's view is known.
GAUGES = _Gauge(), Dispersion()


@dataclass(frozen=True)
class Whole(View):
    """The view that takes the window itself."""

    @property
    def labels(self) -> list[str]:
        return [""]

    def shortest_window(self, shortest_series: int) -> int:
        return shortest_series

    def entropies(self, x: Tensor, measure: Measure) -> Tensor:
        return measure.entropy([x], x).unsqueeze(1)


def whole() -> Whole:
    """Make the default of `each`. torch's compiler traces neither a class nor an instance there."""
    return Whole()


class DecomposingView(View):
    """A view that splits each channel into series of one length, and takes `each` of every one.

    The mean and the deviation that a measure needs come from each series. A pooled measure joins
    the channels' series of one number.
    """

    each: View = Whole()

    def __post_init__(self) -> None:
        if not isinstance(self.each, View):
            raise ValueError(f"each must be a view, such as Multiscale(5), got {self.each!r}")

    @abstractmethod
    def series(self, x: Tensor) -> Tensor:
        """Map finite float64 (rows, time) to (rows, series, time), perhaps of another length."""

    @property
    def series_labels(self) -> list[str]:
        """What each series is called, in the order of `series`."""
        return [f"{position.kind}{position.number}" for position in self.positions]

    def shortest_to_split(self, length: int) -> int:
        """The fewest samples that give series of this length."""
        return length

    @property
    def labels(self) -> list[str]:
        endings = self.each.labels
        return [
            f"{label}-{ending}" if label and ending else label or ending
            for label in self.series_labels
            for ending in endings
        ]

    @property
    def paths(self) -> list[tuple[Position, ...]]:
        if isinstance(self.each, Whole):
            return super().paths
        starts = paths_of(self.series_labels, self.positions)
        # An inner band is a share of another series' rate, and not of the window's.
        endings = [
            tuple(position._replace(relative_band=None) for position in path)
            for path in self.each.paths
        ]
        return [start + ending for start in starts for ending in endings]

    @property
    def series_at_once(self) -> int:
        return len(self.series_labels) * self.each.series_at_once

    def check(self, measure: Measure) -> None:
        self.each.check(measure)

    def shortest_window(self, shortest_series: int) -> int:
        return self.shortest_to_split(self.each.shortest_window(shortest_series))

    def entropies(self, x: Tensor, measure: Measure) -> Tensor:
        return self._of_each(self.series(x.flatten(0, 1)).unflatten(0, x.shape[:2]), measure)

    def _of_each(self, series: Tensor, measure: Measure) -> Tensor:
        """Map (rows, channels, series, time) to (rows, outputs)."""
        values = self.each.entropies(series.transpose(1, 2).flatten(0, 1), measure)
        return values.reshape(len(series), -1)


def paths_of(labels: Sequence[str], positions: Sequence[Position]) -> list[tuple[Position, ...]]:
    """For each label, the one position that it spells, or none."""
    numbered = {f"{position.kind}{position.number}": position for position in positions}
    return [(numbered[label],) if label in numbered else () for label in labels]


def equal_bands(numbers: Sequence[int]) -> list[Position]:
    """The positions of nodes that share the spectrum evenly, given by rising frequency."""
    width = 0.5 / len(numbers)
    return [
        Position("node", number, (rank * width, (rank + 1) * width))
        for rank, number in enumerate(numbers)
    ]


def by_frequency(levels: int) -> list[int]:
    """The paths through a tree of low and high passes, as numbers, by rising frequency."""
    # A high pass mirrors the spectrum below it, so they rise in Gray code order.
    return [rank ^ rank >> 1 for rank in range(2**levels)]
