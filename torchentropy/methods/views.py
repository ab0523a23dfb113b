"""Views: the series that are derived from a window before a measure is taken of each."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from torchentropy.methods import probes
from torchentropy.methods.histogram import Dispersion
from torchentropy.methods.measure import Measure
from torchentropy.methods.numerics import divided, total
from torchentropy.methods.settings import Configurable, integer
from torchentropy.methods.stopping import check_stop

MOST_LEVELS = 16
LARGEST_SCALE = 2**20
_FEW_NUMBERS = 2**22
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

        return [partial(entropies, measure=measure) for measure in (_Gauge(), Dispersion())]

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


@dataclass(frozen=True)
class Hierarchical(View):
    """The view of the last-level nodes of a tree of half sums and half differences.

    Node numbers read the choices as bits, the first level highest, 0 for a sum. The mean and the
    deviation that a measure needs come from each node.

    Args:
        levels: Depth of the tree, which has `2**levels` nodes at its last level.
        decimate: Halve the length at each level. Otherwise the length is kept and the distance
            between the two taps doubles, which is the modified hierarchy.

    Raises:
        ValueError: A setting is out of range.
    """

    levels: int = 3
    decimate: bool = False

    def __post_init__(self) -> None:
        self._check_integer("levels", 1, MOST_LEVELS)
        self._check_flag("decimate")

    @property
    def labels(self) -> list[str]:
        return [f"node{node}" for node in range(2**self.levels)]

    @property
    def positions(self) -> list[Position]:
        # A difference mirrors the spectrum below it, so the nodes rise in Gray code order.
        width = 0.5 / 2**self.levels
        return [
            Position("node", rank ^ rank >> 1, (rank * width, (rank + 1) * width))
            for rank in range(2**self.levels)
        ]

    def shortest_window(self, shortest_series: int) -> int:
        nodes = 2**self.levels
        return shortest_series * nodes if self.decimate else shortest_series + nodes - 1

    @property
    def series_at_once(self) -> int:
        return 2 ** min(self.levels, _LEVELS_AT_ONCE)

    def split(self, x: Tensor, levels: range) -> Tensor:
        """Apply some of the levels, counted from 0: (..., time) to (..., nodes, time)."""
        nodes = x.unsqueeze(-2)
        for level in levels:
            # A two-tap convolution, which torch's own does several times slower in float64.
            halves, gap = nodes / 2, 1 if self.decimate else 2**level
            step = 2 if self.decimate else 1
            left, right = halves[..., :-gap:step], halves[..., gap::step]
            nodes = left.new_empty(*left.shape[:-1], 2, left.shape[-1])
            torch.add(left, right, out=nodes[..., 0, :])
            torch.sub(left, right, out=nodes[..., 1, :])
            nodes = nodes.flatten(-3, -2)
        return nodes

    def entropies(self, x: Tensor, measure: Measure) -> Tensor:
        return self._descend(x, measure, 0)

    def _descend(self, x: Tensor, measure: Measure, level: int) -> Tensor:
        if self.levels - level > _LEVELS_AT_ONCE:
            children = self.split(x, range(level, level + 1)).unbind(2)
            return torch.cat([self._descend(child, measure, level + 1) for child in children], 1)
        nodes = self.split(x, range(level, self.levels)).transpose(1, 2).flatten(0, 1)
        return measure.entropy([nodes], nodes).view(len(x), -1)


# A deeper tree is taken a branch at a time, so memory does not double with every level.
_LEVELS_AT_ONCE = 3


@dataclass(frozen=True, init=False)
class ScaleView(View):
    """A view with one output for each of its scales."""

    scales: tuple[int, ...]

    least_scale: ClassVar[int] = 1

    def __init__(self, scales: int | Iterable[int] = 20) -> None:
        least = self.least_scale
        if not isinstance(scales, Iterable):
            scales = range(least, integer("scales", scales, least, LARGEST_SCALE) + 1)
        listed = [integer("each of scales", scale, least, LARGEST_SCALE) for scale in scales]
        if not listed or listed != sorted(set(listed)):
            raise ValueError(f"scales must be one or more rising integers, got {listed}")
        object.__setattr__(self, "scales", tuple(listed))

    @property
    def labels(self) -> list[str]:
        return [f"scale{scale}" for scale in self.scales]

    @property
    def positions(self) -> list[Position]:
        return [Position("scale", scale) for scale in self.scales]

    def shortest_window(self, shortest_series: int) -> int:
        return shortest_series * self.scales[-1]


@dataclass(frozen=True, init=False)
class Multiscale(ScaleView):
    """The view of the means of consecutive blocks of `scale` samples.

    The mean and the deviation that a measure needs come from the whole window.

    Args:
        scales: The scales in rising order, or a number n for 1 to n.

    Raises:
        ValueError: A setting is out of range.
    """

    @property
    def positions(self) -> list[Position]:
        return [Position("scale", scale, (0.0, 0.5 / scale)) for scale in self.scales]

    def offsets(self, scale: int) -> int:
        """How many coarse series there are at a scale."""
        return 1

    def shortest_window(self, shortest_series: int) -> int:
        return super().shortest_window(shortest_series) + self.offsets(self.scales[-1]) - 1

    def coarse_series(self, x: Tensor) -> Iterator[list[Tensor]]:
        """For each scale, the block means of the last axis from each offset."""
        sums, width = x, 1
        for scale in self.scales:
            # Adding left to right gives equal blocks equal sums, which a cumulative sum would not.
            for added in range(width, scale):
                check_stop()
                sums = sums[..., :-1] + x[..., added:]
            width = scale
            yield [
                divided(sums[..., offset::scale], scale) for offset in range(self.offsets(scale))
            ]

    def entropies(self, x: Tensor, measure: Measure) -> Tensor:
        return torch.stack([self.combine(parts, x, measure) for parts in self.coarse_series(x)], 1)

    def combine(self, parts: Sequence[Tensor], window: Tensor, measure: Measure) -> Tensor:
        """One value from the coarse series of one scale."""
        return measure.entropy(parts, window)


@dataclass(frozen=True, init=False)
class Composite(Multiscale):
    """The view that averages the entropies of the block means from every offset below the scale.

    Args:
        scales: The scales in rising order, or a number n for 1 to n.

    Raises:
        ValueError: A setting is out of range.
    """

    def offsets(self, scale: int) -> int:
        return scale

    def combine(self, parts: Sequence[Tensor], window: Tensor, measure: Measure) -> Tensor:
        return _mean_entropy(parts, window, measure)


def _mean_entropy(parts: Sequence[Tensor], window: Tensor, measure: Measure) -> Tensor:
    if len(window) * len(parts) * measure.workspace(*window.shape[1:]) > _FEW_NUMBERS:
        values = [measure.entropy([part], window).unsqueeze(0) for part in parts]
    else:  # The calls would cost more than the work, so offsets of one length share a call.
        values = []
        for _, run in groupby(parts, lambda part: part.shape):
            series = torch.stack(list(run))
            references = window.expand(len(series), *window.shape).flatten(0, 1)
            found = measure.entropy([series.flatten(0, 1)], references)
            values.append(found.view(len(series), -1))
    return total(torch.cat(values).T) / len(parts)


@dataclass(frozen=True, init=False)
class RefinedComposite(Multiscale):
    """The view that takes one entropy of the counts of the block means from every offset.

    Args:
        scales: The scales in rising order, or a number n for 1 to n.

    Raises:
        ValueError: A setting is out of range.
    """

    def offsets(self, scale: int) -> int:
        return scale

    def check(self, measure: Measure) -> None:
        if not measure.poolable:
            raise ValueError(
                f"{measure.name} entropy has no counts that offsets could pool, so it has no "
                "refined composite form; use Composite, which averages the offsets' entropies"
            )


@dataclass(frozen=True, init=False)
class TimeShift(ScaleView):
    """The view that averages the entropies of every `scale`-th sample, from each offset below it.

    The mean and the deviation that a measure needs come from the whole window.

    Args:
        scales: The scales in rising order, or a number n for 1 to n.

    Raises:
        ValueError: A setting is out of range.
    """

    def entropies(self, x: Tensor, measure: Measure) -> Tensor:
        shifted = ([x[..., offset::scale] for offset in range(scale)] for scale in self.scales)
        return torch.stack([_mean_entropy(parts, x, measure) for parts in shifted], 1)


@dataclass(frozen=True, init=False)
class BlockVariance(ScaleView):
    """The view of the variances of consecutive blocks, which follow the signal's envelope.

    The mean and the deviation that a measure needs come from each series of variances.

    Args:
        scales: The scales in rising order, from 2, or a number n for 2 to n.

    Raises:
        ValueError: A setting is out of range.
    """

    least_scale: ClassVar[int] = 2

    def entropies(self, x: Tensor, measure: Measure) -> Tensor:
        derived = (block_variances(x, scale) for scale in self.scales)
        return torch.stack([measure.entropy([series], series) for series in derived], 1)


def block_variances(x: Tensor, scale: int) -> Tensor:
    """The variances of the last axis' blocks, dividing by `scale`."""
    blocks = x.unfold(-1, scale, scale)
    # On integers this is exact up to the division, so equal variances stay equal.
    gaps = blocks - blocks[..., :1]
    return divided(scale * total(gaps.square()) - total(gaps).square(), scale**2)
