"""Sums over pairs of templates, which threads can share without changing a bit of the result.

Runs of `RUN` templates are dealt to the strands in turn. Each strand is summed alone, by
whichever thread has it, and the strands are added in order.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchentropy.compiled.jit import inline, keep_small, routine

STRANDS, RUN = 16, 32
#: The sums at both template lengths, and how many pairs each is over.
SHORT, LONG, SHORT_PAIRS, LONG_PAIRS = range(4)


class Ledger(NamedTuple):
    """One thread's place in the sums. It has the strands `range(first, STRANDS, step)`.

    With a step above 1, others have the rest. A last pass with no strands then reads the totals.
    """

    #: (entry, strand, sum). Shared sums have an entry for each entropy of one window.
    sums: NDArray
    first: int
    step: int
    entry: NDArray
    #: Set by another thread to end the work early.
    halt: NDArray


def ledger_for(halt: NDArray, sums: NDArray | None = None, first: int = 0, step: int = 1) -> Ledger:
    """A ledger, by default for one thread alone."""
    sums = blank_sums(1) if sums is None else sums
    return Ledger(sums, first, step, np.zeros(1, np.int64), halt)


def blank_sums(entries: int) -> NDArray:
    """Room for the sums of this many entropies."""
    return np.zeros((entries, STRANDS, 4))


@inline
def enter(ledger: Ledger, strand: int, which: int, amount: float) -> None:
    """Add to one of a strand's sums."""
    ledger.sums[ledger.entry[0], strand, which] += amount


@inline
def enter_once(ledger: Ledger, which: int, amount: float) -> None:
    """Add an amount that every thread works out."""
    if ledger.first == 0:
        enter(ledger, 0, which, amount)


@routine
def settle(ledger: Ledger) -> tuple[float, float, float, float]:
    """Return the four totals and go on to the next entropy. Shared sums are left for later."""
    keep_small()
    sums = ledger.sums[ledger.entry[0]]
    ledger.entry[0] = (ledger.entry[0] + 1) % len(ledger.sums)
    a = b = c = d = 0.0
    for strand in range(STRANDS if ledger.step == 1 else 0):
        own = sums[strand]
        a, b, c, d = a + own[0], b + own[1], c + own[2], d + own[3]
        own[0] = own[1] = own[2] = own[3] = 0
    return a, b, c, d


@inline
def log_ratio(short: float, long: float) -> float:
    """ln(short / long): +inf if nothing goes on matching, NaN if nothing matches."""
    return math.log(short) - math.log(long) if short > 0 else math.nan
