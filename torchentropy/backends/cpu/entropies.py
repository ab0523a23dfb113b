"""Which tally takes a measure, and how threads share the entropies of one long series."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from torchentropy.backends.cpu import counting, fuzzy, histograms, matches, views
from torchentropy.backends.cpu.jobs import MOST_CHUNK_SAMPLES, Filler, Job, bind
from torchentropy.backends.cpu.ledger import STRANDS, Ledger, blank_sums, ledger_for
from torchentropy.backends.cpu.threads import supervise
from torchentropy.backends.operations import Entropies, joined_channels
from torchentropy.methods import (
    Composite,
    Diversity,
    Fuzzy,
    HistogramMeasure,
    Multiscale,
    Permutation,
    RefinedComposite,
    Whole,
)
from torchentropy.methods.pairwise import PairwiseMeasure


class EntropyJob(Job):
    """Gives the entropies of each group. A `thorough` job takes no short cut that could show."""

    def __init__(
        self, operation: Entropies, channels: int, length: int, dtype: type, thorough: bool = False
    ) -> None:
        view, measure = operation.view, operation.measure
        joined, outputs = joined_channels(operation, channels), len(view.labels)
        samples, is_pairwise = joined * length, isinstance(measure, PairwiseMeasure)
        work = outputs * samples
        if is_pairwise:
            work *= 8 + samples * measure.dimension // (32 if isinstance(measure, Fuzzy) else 256)
        if isinstance(view, Multiscale):
            work += samples * view.scales[-1] // 4
        super().__init__((operation, thorough), channels, joined, length, dtype, outputs, work)
        self.operation, self.thorough = operation, thorough
        self.most_ways = STRANDS if is_pairwise else outputs
        self.may_doubt = isinstance(measure, Fuzzy) and not thorough

    def __call__(self, windows: NDArray) -> NDArray:
        out = super().__call__(windows)
        if self.may_doubt and (doubtful := out == views.DOUBTFUL).any():
            job = EntropyJob(self.operation, 1, self.length, self.dtype, thorough=True)
            rows, step = np.flatnonzero(doubtful.any(axis=1)), MOST_CHUNK_SAMPLES // self.length + 1
            for some in np.split(rows, range(step, len(rows), step)):
                out[some] = job(windows[some // self.groups, some % self.groups, None])
        return out

    def filler(self, halt: NDArray) -> Filler:
        return self._filler(ledger_for(halt))

    def share_one(self, samples: NDArray, out: NDArray, ways: int, halt: NDArray) -> None:
        view = self.operation.view
        if isinstance(self.operation.measure, PairwiseMeasure):
            sums = blank_sums(sum(view.scales) if isinstance(view, Composite) else self.width)
            fills = [self._filler(ledger_for(halt, sums, way, ways)) for way in range(ways)]
            supervise([partial(fill, samples, np.empty_like(out)) for fill in fills], halt)
            self._filler(ledger_for(halt, sums, STRANDS))(samples, out)
            return
        tasks = []
        for way in range(ways):
            first, stop = (self.width * edge // ways for edge in (way, way + 1))
            tasks.append(
                partial(self._filler(ledger_for(halt), first), samples, out[:, first:stop])
            )
        supervise(tasks, halt)

    def _filler(self, ledger: Ledger, first_output: int = 0) -> Filler:
        operation = self.operation
        # Comparing samples as they are given takes no more precision than they have.
        is_plain = type(operation.view) is Whole and type(operation.measure) is Permutation
        dtype = self.dtype if is_plain and not operation.center else np.float64
        exact_sums = self.dtype is np.float32
        plan = views.plan_for(operation, self.joined, self.room, dtype, exact_sums, ledger.halt)
        plan = plan._replace(first_output=first_output)
        return bind(views.entropies, self.dtype, plan, self._tally(ledger))

    def _tally(self, ledger: Ledger) -> Any:
        measure = self.operation.measure
        if isinstance(measure, Fuzzy):
            return fuzzy.tally_for(measure, self.room, self.dtype, ledger, self.thorough)
        if isinstance(measure, PairwiseMeasure):
            return matches.tally_for(measure, self.joined, self.room, ledger)
        assert isinstance(measure, HistogramMeasure)
        # A histogram takes all offsets of a scale at once, which is better than many short series.
        has_offsets = isinstance(self.operation.view, Composite | RefinedComposite)
        is_few = measure.symbols <= counting.MOST_SYMBOLS and not (measure.weighted or has_offsets)
        if is_few or isinstance(measure, Diversity):
            return counting.tally_for(measure, self.dtype)
        return histograms.tally_for(measure, self.joined, self.room, self.dtype)
