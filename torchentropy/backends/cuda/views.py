"""The views that have a kernel, and what `kernels/views.cu` needs to know of each."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any

from torchentropy import methods


class SeriesKind(IntEnum):
    """The ways in which the kernel makes a series from the window."""

    BLOCK_MEANS = auto()
    TREE_NODES = auto()
    TIME_SHIFTS = auto()
    BLOCK_VARIANCES = auto()


@dataclass(frozen=True)
class Derived:
    """A view's series. The kernel reads all this as it runs, so that one serves every view."""

    kind: SeriesKind
    scales: tuple[int, ...] = (1,)
    levels: int = 0
    decimate: bool = False
    #: Whether a scale has a part for each offset, and whether the parts' counts are then added.
    every_offset: bool = False
    pool_offsets: bool = False
    #: Whether the mean and the deviation come from each series, and not from the window.
    own_spread: bool = False

    @property
    def arrays(self) -> int:
        """How many series as long as the window the kernel holds beside it."""
        if self.kind is SeriesKind.TIME_SHIFTS:
            return 0
        return self.levels or int(self.scales[-1] > 1)

    @property
    def most_histograms(self) -> int:
        """How many parts of one series have an entropy of their own."""
        return self.scales[-1] if self.every_offset and not self.pool_offsets else 1


#: Looked up by exact type.
VIEWS: dict[type[methods.View], Callable[[Any], Derived]] = {
    methods.Whole: lambda view: Derived(SeriesKind.BLOCK_MEANS),
    methods.Hierarchical: lambda view: Derived(
        SeriesKind.TREE_NODES, levels=view.levels, decimate=view.decimate, own_spread=True
    ),
    methods.Multiscale: lambda view: Derived(SeriesKind.BLOCK_MEANS, view.scales),
    methods.Composite: lambda view: Derived(SeriesKind.BLOCK_MEANS, view.scales, every_offset=True),
    methods.RefinedComposite: lambda view: Derived(
        SeriesKind.BLOCK_MEANS, view.scales, every_offset=True, pool_offsets=True
    ),
    methods.TimeShift: lambda view: Derived(
        SeriesKind.TIME_SHIFTS, view.scales, every_offset=True, pool_offsets=view.refined
    ),
    methods.BlockVariance: lambda view: Derived(
        SeriesKind.BLOCK_VARIANCES, view.scales, own_spread=True
    ),
}
