"""The operations that a back end can run on windows of shape (windows, channels, time).

Windows arrive validated and non-empty, in any real dtype and with any strides. A series that holds
NaN or infinity gives NaN; so do multivariate measures and summaries of a window that holds one.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from torchentropy.methods import (
    UPEMD,
    Composite,
    Configurable,
    Decompose,
    Envelope,
    Hierarchical,
    Measure,
    Modes,
    Multiscale,
    RefinedComposite,
    TimeShift,
    VariationalModes,
    View,
    WaveletPacket,
    Whole,
)
from torchentropy.methods.settings import is_all_built_in

# The means that these take are off by no more than the samples are.
_AVERAGING_VIEWS = Whole, Multiscale, Composite, RefinedComposite, TimeShift
# Half of the last place. In float64, centring and each addition are rounded as well.
_FLOAT32_ROUNDING, _FLOAT64_ROUNDING = 2.0**-25, 2.0**-50


class _Operation(Configurable):
    @cached_property
    def is_built_in(self) -> bool:
        """Whether all of its settings run only this package's own code."""
        return is_all_built_in(self)


@dataclass(frozen=True)
class Entropies(_Operation):
    """A measure of each of a view's series, after removing each channel's mean if `center`."""

    view: View
    measure: Measure
    center: bool = False
    #: Whether the samples are means of float32 ones, whose rounding they carry in any dtype.
    from_float32: bool = False

    def shape(self, channels: int, length: int) -> tuple[int, ...]:
        """The shape of one window's result."""
        return 1 if self.measure.multivariate else channels, len(self.view.labels)

    @property
    def ignores_units(self) -> bool:
        """Whether the samples may be scaled by a power of two, which keeps squares in range."""
        return self.is_built_in and self.measure.ignores_units

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """The hash, which would otherwise take a quarter of a call on one short series."""
        return hash((self.view, self.measure, self.center, self.from_float32))

    def measure_for(self, is_float32: bool) -> Measure:
        """The measure, allowing for the rounding of samples whose peak is scaled to [0.5, 1)."""
        if not self.allows_for_rounding:
            return self.measure
        is_coarse = is_float32 or self.from_float32
        return self.measure.allowing_for(_FLOAT32_ROUNDING if is_coarse else _FLOAT64_ROUNDING)

    @property
    def allows_for_rounding(self) -> bool:
        """Whether the series are means of samples, so that their rounding is known."""
        view = self.view
        while type(view) is Hierarchical:
            view = view.each
        return self.is_built_in and type(view) in _AVERAGING_VIEWS and not is_composed(view)

    def __str__(self) -> str:
        return f"{self.view.name} {self.measure.name} entropy"


@dataclass(frozen=True)
class Decomposition(_Operation):
    """UPEMD's modes and residue for each channel."""

    upemd: UPEMD

    def shape(self, channels: int, length: int) -> tuple[int, ...]:
        """The shape of one window's result."""
        if not isinstance(length, torch.SymInt):
            return channels, self.upemd.row_count(length), length
        # The same count with no comparison, so that an exported graph takes any length.
        further = (torch.sym_min(length // 2**row, 1) for row in range(3, self.upemd.rows + 1))
        return channels, sum(further, 2), length

    def __str__(self) -> str:
        return "UPEMD"


@dataclass(frozen=True)
class Reconstruction(_Operation):
    """The sum of each channel's best-correlated UPEMD modes."""

    upemd: UPEMD

    def shape(self, channels: int, length: int) -> tuple[int, ...]:
        """The shape of one window's result."""
        return channels, length

    def __str__(self) -> str:
        return "UPEMD reconstruction"


class SummaryKind(IntEnum):
    """The companion blocks that a back end may have a kernel for."""

    TIME, SPECTRUM, SHAPE, BURSTINESS, RIPPLE, BAND_LEVELS = range(6)


class SummarySpec(NamedTuple):
    """What a kernel needs to know of such a block. `columns` counts those of one channel."""

    kind: SummaryKind
    columns: int
    segment: int = 0
    hop: int = 0
    #: The bins on each side that a ripple looks at, or the bins in a band.
    reach: int = 0

    @property
    def bins(self) -> int:
        """How many of the lowest bins it needs. Bands begin above the first."""
        is_banded = self.kind is SummaryKind.BAND_LEVELS
        return 1 + self.columns * self.reach if is_banded else self.columns


@dataclass(frozen=True)
class Summaries:
    """Spectra and time statistics of each channel: a summary's channels, and then the next's."""

    specs: tuple[SummarySpec, ...]
    #: What each spec stands for in torch, from windows to (windows, channels × columns).
    definitions: tuple[Callable[[Tensor], Tensor], ...] = field(compare=False, repr=False)

    is_built_in: ClassVar[bool] = True

    def shape(self, channels: int, length: int) -> tuple[int, ...]:
        """The shape of one window's result."""
        return (channels * sum(spec.columns for spec in self.specs),)

    def __str__(self) -> str:
        return "spectra and time statistics"


Operation = Entropies | Decomposition | Reconstruction | Summaries

# Powers stop this far below the window's variance, so that silence has a logarithm.
POWER_FLOOR = 1e-12
# What stands for the logarithm of a constant window's RMS.
SILENT_LEVEL = -100.0
# Decibels in one unit of a power's natural logarithm.
DECIBELS = 10 / math.log(10)


def is_composed(view: View) -> bool:
    """Whether a view's series are derived first, and then handed to a kernel of another view.

    This goes by exact type, since a subclass is another view.
    """
    if type(view) is Hierarchical:
        return type(view.each) is not Whole
    if isinstance(view, Multiscale) and type(view) in (Multiscale, Composite, RefinedComposite):
        return view.moment != "mean"
    return type(view) in (Modes, WaveletPacket, VariationalModes, Envelope, Decompose)


def joined_channels(operation: Operation, channels: int) -> int:
    """How many channels give one result together."""
    if isinstance(operation, Summaries):
        return channels
    return channels if isinstance(operation, Entropies) and operation.measure.multivariate else 1


def shortest_window(operation: Operation) -> int:
    """The fewest samples on which the operation is defined."""
    if isinstance(operation, Summaries):
        return max(1, *(spec.segment for spec in operation.specs))
    if isinstance(operation, Entropies):
        return operation.view.shortest_window(operation.measure.shortest_series)
    return 2 ** (operation.upemd.keep + 1) if isinstance(operation, Reconstruction) else 4


def result_dtype(windows: Tensor) -> torch.dtype:
    """float32 for floats no wider than that; float64 for float64 and for integers."""
    is_narrow = windows.dtype.is_floating_point and windows.dtype != torch.float64
    return torch.float32 if is_narrow else torch.float64


def empty_result(operation: Operation, windows: Tensor) -> Tensor:
    """An uninitialised tensor for the operation's result, on the windows' device."""
    count, channels, length = windows.shape
    return windows.new_empty(count, *operation.shape(channels, length), dtype=result_dtype(windows))
