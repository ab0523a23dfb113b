"""What a measure gives the entropy kernel: a tally, and a `Kernel` that says how to make one.

A tally is a NamedTuple of a measure's settings and scratch arrays. It has the methods declared
here, and the field `widest_stride`: how many interleaved series `add` can take at once.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchentropy.backends.cpu.derivations import Derivation
from torchentropy.backends.cpu.jobs import Filler
from torchentropy.backends.cpu.ledger import Ledger
from torchentropy.compiled.jit import method

DOUBTFUL = -np.inf

# float32 sums of more terms than this are not accurate enough.
_LONGEST_ROUGH_SUM = 2**16


@method()
def add(self: Any, series: NDArray, length: int, stride: int, statistics: NDArray) -> None:
    """Count (channels, padded length) series, or with a stride that many interleaved ones."""


@method()
def finish(self: Any, apart: int) -> Any:
    """Return the mean entropy of `apart` interleaved series, or of all as one, and start afresh.

    A tally that took a short cut returns `DOUBTFUL` if that may show, and the window is then done
    again thoroughly.
    """


class Setup(NamedTuple):
    """What a tally is made for: groups of `channels` series of at most `length` samples."""

    channels: int
    length: int
    #: Of the results.
    dtype: type
    derivation: Derivation
    ledger: Ledger
    #: Whether the tally must never be doubtful.
    thorough: bool

    @property
    def sum_dtype(self) -> type:
        """The dtype in which a term for each sample can be added up."""
        return self.dtype if self.channels * self.length <= _LONGEST_ROUGH_SUM else np.float64


class Reads(IntEnum):
    """How much of a series a measure depends on. The kernel works out no more than that."""

    #: Only which of two samples is larger.
    ORDER = 0
    #: The samples, but for a factor above 0.
    PROPORTIONS = 1
    #: The samples, rounded as in the definition.
    VALUES = 2
    #: Those, and the reference's mean and deviation.
    STATISTICS = 3


class Kernel(NamedTuple):
    """A measure's entry in `measures.KERNELS`. Each function takes the measure first."""

    #: Makes a fresh tally.
    tally: Callable[[Any, Setup], Any]
    reads: Reads
    #: Units of work for each sample of a group of so many samples; see `jobs`.
    work: Callable[[Any, int], int] = lambda measure, samples: 1
    #: Why there is no tally for these settings, this view and so many channels and samples, if so.
    refusal: Callable[[Any, Derivation, int, int], str | None] | None = None
    #: What takes the place of the entropy kernel and the tally, where something else is faster.
    bypass: Callable[[Any, Setup], Filler | None] = lambda measure, setup: None
    #: Whether `Setup.length` must be the window's own. Otherwise tallies serve many lengths.
    needs_exact_length: bool = False
    #: Whether the tally deals its pairs of templates to the ledger's strands.
    uses_ledger: bool = False
    may_doubt: bool = False
