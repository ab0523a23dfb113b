"""The view of a tree of half sums and half differences."""

from dataclasses import KW_ONLY, dataclass, field

import torch
from torch import Tensor

from torchentropy.methods.measure import Measure
from torchentropy.methods.views.view import (
    MOST_LEVELS,
    DecomposingView,
    Position,
    View,
    by_frequency,
    equal_bands,
    whole,
)

# A deeper tree is taken a branch at a time, so memory does not double with every level.
_LEVELS_AT_ONCE = 3


@dataclass(frozen=True)
class Hierarchical(DecomposingView):
    """The view of the last-level nodes of a tree of half sums and half differences.

    Node numbers read the choices as bits, the first level highest, 0 for a sum. The mean and the
    deviation that a measure needs come from each node.

    Args:
        levels: Depth of the tree, which has `2**levels` nodes at its last level.
        decimate: Halve the length at each level. Otherwise the length is kept and the distance
            between the two taps doubles, which is the modified hierarchy.
        each: The view that is taken of each node, such as `Multiscale(5)`.

    Raises:
        ValueError: A setting is out of range.
    """

    levels: int = 3
    decimate: bool = False
    _: KW_ONLY
    each: View = field(default_factory=whole)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_integer("levels", 1, MOST_LEVELS)
        self._check_flag("decimate")

    @property
    def series_labels(self) -> list[str]:
        return [f"node{node}" for node in range(2**self.levels)]

    @property
    def positions(self) -> list[Position]:
        return equal_bands(by_frequency(self.levels))

    def shortest_to_split(self, length: int) -> int:
        nodes = 2**self.levels
        return length * nodes if self.decimate else length + nodes - 1

    @property
    def series_at_once(self) -> int:
        return 2 ** min(self.levels, _LEVELS_AT_ONCE) * self.each.series_at_once

    def series(self, x: Tensor) -> Tensor:
        return self.split(x, range(self.levels))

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
        return self._of_each(self.split(x, range(level, self.levels)), measure)
