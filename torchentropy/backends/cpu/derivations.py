"""The views that the entropy kernel can derive, and how."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

from torchentropy.methods import (
    BlockVariance,
    Composite,
    Hierarchical,
    Multiscale,
    RefinedComposite,
    TimeShift,
    Whole,
)


class Grain(IntEnum):
    """What stands for a block of samples at a scale."""

    MEAN, FIRST_SAMPLE, VARIANCE = range(3)


class Derivation(NamedTuple):
    """How a view's series are derived. With no scales it is a hierarchy; `Whole` has no levels."""

    levels: int = 0
    decimate: bool = False
    scales: tuple[int, ...] = ()
    grain: Grain = Grain.MEAN
    all_offsets: bool = False
    #: Whether each offset has an entropy of its own. Otherwise their counts are pooled.
    average_offsets: bool = False

    @property
    def entropies(self) -> int:
        """How many times a tally is finished for one window, if it takes one series at a time."""
        return sum(self.scales) if self.average_offsets else len(self.scales) or 2**self.levels

    @property
    def work(self) -> int:
        """Units of work for each sample; see `jobs`."""
        return max(self.scales, default=0) // 4

    @property
    def thinning(self) -> int:
        """About how many times more samples the window has than one entropy is taken of."""
        if self.scales and (self.average_offsets or not self.all_offsets):
            return sum(self.scales) // len(self.scales)
        return 2**self.levels if self.decimate else 1

    def lengths(self, window: int) -> set[int]:
        """The lengths of the series that are derived from a window."""
        if not self.scales:
            return {window >> self.levels if self.decimate else window + 1 - 2**self.levels}
        lengths = set()
        for scale in self.scales:
            starts = window if self.grain == Grain.FIRST_SAMPLE else window - scale + 1
            lengths |= {-(-starts // scale), starts // scale if self.all_offsets else 0}
        return lengths - {0}


#: By exact type, since a subclass is another view.
DERIVATIONS: dict[type, Callable[[Any], Derivation]] = {
    Whole: lambda view: Derivation(),
    Hierarchical: lambda view: Derivation(view.levels, view.decimate),
    Multiscale: lambda view: Derivation(scales=view.scales),
    RefinedComposite: lambda view: Derivation(scales=view.scales, all_offsets=True),
    Composite: lambda view: Derivation(scales=view.scales, all_offsets=True, average_offsets=True),
    TimeShift: lambda view: Derivation(
        scales=view.scales,
        grain=Grain.FIRST_SAMPLE,
        all_offsets=True,
        average_offsets=not view.refined,
    ),
    BlockVariance: lambda view: Derivation(scales=view.scales, grain=Grain.VARIANCE),
}
