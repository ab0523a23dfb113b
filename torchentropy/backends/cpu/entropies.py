"""The job that takes entropies, and how threads share those of one long series."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from torchentropy.backends.cpu import views
from torchentropy.backends.cpu.derivations import DERIVATIONS
from torchentropy.backends.cpu.jobs import MOST_CHUNK_SAMPLES, Filler, Job, bind
from torchentropy.backends.cpu.ledger import STRANDS, Ledger, blank_sums, ledger_for
from torchentropy.backends.cpu.measures import KERNELS
from torchentropy.backends.cpu.tallies import DOUBTFUL, Setup
from torchentropy.backends.cpu.threads import supervise
from torchentropy.backends.operations import Entropies, joined_channels


class EntropyJob(Job):
    """Gives the entropies of each group. A `thorough` job takes no short cut that could show."""

    def __init__(
        self, operation: Entropies, channels: int, length: int, dtype: type, thorough: bool = False
    ) -> None:
        view, measure = operation.view, operation.measure
        joined, outputs = joined_channels(operation, channels), len(view.labels)
        self.kernel, self.derivation = KERNELS[type(measure)], DERIVATIONS[type(view)](view)
        samples = joined * length
        work = samples * (outputs * self.kernel.work(measure, samples) + self.derivation.work)
        settings, exact = (operation, thorough), self.kernel.needs_exact_length
        super().__init__(settings, channels, joined, length, dtype, outputs, work, exact)
        self.operation, self.thorough = operation, thorough
        self.most_ways = STRANDS if self.kernel.uses_ledger else outputs
        self.may_doubt = self.kernel.may_doubt and not thorough

    def __call__(self, windows: NDArray) -> NDArray:
        out = super().__call__(windows)
        if self.may_doubt and (doubtful := out == DOUBTFUL).any():
            job = EntropyJob(self.operation, 1, self.length, self.dtype, thorough=True)
            rows, step = np.flatnonzero(doubtful.any(axis=1)), MOST_CHUNK_SAMPLES // self.length + 1
            for chunk in np.split(rows, range(step, len(rows), step)):
                out[chunk] = job(windows[chunk // self.groups, chunk % self.groups, None])
        return out

    def filler(self, halt: NDArray) -> Filler:
        return self._filler(ledger_for(halt))

    def share_one(self, samples: NDArray, out: NDArray, ways: int, halt: NDArray) -> None:
        if self.kernel.uses_ledger:
            sums = blank_sums(self.derivation.entropies)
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
        setup = Setup(self.joined, self.room, self.dtype, self.derivation, ledger, self.thorough)
        measure = self.operation.measure_for(self.dtype is np.float32)
        if fill := self.kernel.bypass(measure, setup):
            return fill
        plan = views.plan_for(self.operation, self.kernel.reads, setup)
        plan = plan._replace(first_output=first_output)
        return bind(views.entropies, self.dtype, plan, self.kernel.tally(measure, setup))
