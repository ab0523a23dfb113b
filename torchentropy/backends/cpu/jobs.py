"""An operation made ready for windows of one shape, and how its work is shared among threads."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from numba import typeof
from numpy.typing import NDArray

from torchentropy.backends.cpu import counting, fuzzy, histograms, matches, upemd, views
from torchentropy.backends.cpu.ledger import STRANDS, Ledger, blank_sums, ledger_for
from torchentropy.backends.cpu.threads import new_halt, share, supervise
from torchentropy.backends.operations import Entropies, Operation, Reconstruction, joined_channels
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

# A unit of work takes up to about a nanosecond. A chunk is worth a call and a thread, yet ends soon
# after Ctrl-C, and stays in cache if it has to be copied.
_LEAST_CHUNK_WORK, _MOST_CHUNK_WORK = 2**20, 2**25
_MOST_CHUNK_SAMPLES = 2**18
# From here on, one series is worth several threads, although each of them has to load it.
_LEAST_SHARED_WORK = 2**22
# Scratch is kept between calls for series up to this long.
_MOST_KEPT_SAMPLES = 2**16

#: Fills (groups, outputs) from contiguous (groups, channels, time).
Filler = Callable[[NDArray, NDArray], None]


class Job:
    """Maps (windows, channels, time) in any dtype to (groups, outputs) in `dtype`.

    A group is the channels that give one result together.
    """

    def __init__(
        self, operation: Operation, channels: int, length: int, dtype: type, thorough: bool
    ) -> None:
        self.operation, self.length, self.dtype, self.thorough = operation, length, dtype, thorough
        self.joined = joined_channels(operation, channels)
        self.groups = channels // self.joined
        self.shape = operation.shape(channels, length)
        self.width = int(np.prod(self.shape[1:]))
        self.cost = _work(operation, self.joined, length)
        self.may_doubt = not thorough and isinstance(getattr(operation, "measure", None), Fuzzy)
        self.room = length
        self.is_kept = self.joined * length <= _MOST_KEPT_SAMPLES
        if self.is_kept and isinstance(operation, Entropies):
            self.room = 1 << (length - 1).bit_length()  # Series of many lengths share scratch.
        self._key = operation, self.joined, self.room, dtype, thorough

    def __call__(self, windows: NDArray) -> NDArray:
        out: NDArray = np.empty((len(windows) * self.groups, self.width), self.dtype)
        if len(out) * self.cost <= _LEAST_CHUNK_WORK:
            fill, spares = self._borrow()
            fill(self._samples(windows), out)
            spares.append(fill)
        elif self.cost >= _LEAST_SHARED_WORK and (ways := self._ways(len(out))) > 1:
            for group in range(len(out)):
                rows = slice(group, group + 1)
                self._share_one(self._chunk(windows, rows), out[rows], ways)
        else:
            halt = new_halt() if self.cost > _MOST_CHUNK_WORK else None
            size = self.joined * self.length
            most = min(_MOST_CHUNK_WORK // self.cost, _MOST_CHUNK_SAMPLES // size)
            work = partial(self._fill_chunks, windows, out, halt)
            share(work, len(out), _LEAST_CHUNK_WORK // self.cost, most, halt)
        if self.may_doubt and (doubtful := out == views.DOUBTFUL).any():
            self._redo(windows, out, np.flatnonzero(doubtful.any(axis=1)))
        return out

    def _samples(self, windows: NDArray) -> NDArray:
        return np.ascontiguousarray(windows, self.dtype).reshape(-1, self.joined, self.length)

    def _chunk(self, windows: NDArray, rows: slice) -> NDArray:
        first, stop = rows.start // self.groups, -(-rows.stop // self.groups)
        skipped = first * self.groups
        if stop - first == 1:
            channels = slice(*((row - skipped) * self.joined for row in (rows.start, rows.stop)))
            return self._samples(windows[first, channels])
        return self._samples(windows[first:stop])[rows.start - skipped : rows.stop - skipped]

    def _borrow(self) -> tuple[Filler, list[Filler]]:
        """A filler for this thread alone, and where to put it afterwards."""
        spares = _spares(*self._key) if self.is_kept else []
        try:
            return spares.pop(), spares
        except IndexError:
            return self._filler(ledger_for(new_halt())), spares

    def _fill_chunks(
        self, windows: NDArray, out: NDArray, halt: NDArray | None, chunks: Iterator[slice]
    ) -> None:
        fill, spares = self._borrow() if halt is None else (self._filler(ledger_for(halt)), [])
        for rows in chunks:
            fill(self._chunk(windows, rows), out[rows])
        spares.append(fill)

    def _ways(self, groups: int) -> int:
        """Among how many threads to share each group, if that ends sooner than a group a thread."""
        operation, threads = self.operation, torch.get_num_threads()
        if not isinstance(operation, Entropies):
            ways = operation.upemd.phases
        else:
            ways = STRANDS if isinstance(operation.measure, PairwiseMeasure) else self.width
        return min(ways, threads) if groups < min(ways, threads) else 1

    def _share_one(self, samples: NDArray, out: NDArray, ways: int) -> None:
        operation, halt = self.operation, new_halt()
        if not isinstance(operation, Entropies):
            plans = [self._upemd_plan(halt, helper=way > 0) for way in range(ways)]
            upemd.decompose_together(samples[0, 0], plans, out[0])
        elif isinstance(operation.measure, PairwiseMeasure):
            view = operation.view
            sums = blank_sums(sum(view.scales) if isinstance(view, Composite) else self.width)
            fills = [self._filler(ledger_for(halt, sums, way, ways)) for way in range(ways)]
            supervise([partial(fill, samples, np.empty_like(out)) for fill in fills], halt)
            self._filler(ledger_for(halt, sums, STRANDS))(samples, out)
        else:
            tasks = []
            for way in range(ways):
                first, stop = (self.width * edge // ways for edge in (way, way + 1))
                fill = self._filler(ledger_for(halt), first)
                tasks.append(partial(fill, samples, out[:, first:stop]))
            supervise(tasks, halt)

    def _redo(self, windows: NDArray, out: NDArray, rows: NDArray) -> None:
        job = job_for(self.operation, 1, self.length, self.dtype, thorough=True)
        step = max(1, _MOST_CHUNK_SAMPLES // self.length)
        for some in np.split(rows, range(step, len(rows), step)):
            out[some] = job(windows[some // self.groups, some % self.groups, None])

    def _filler(self, ledger: Ledger, first_output: int = 0) -> Filler:
        operation = self.operation
        if not isinstance(operation, Entropies):
            return _bind(upemd.decompose, self.dtype, self._upemd_plan(ledger.halt))
        # Comparing samples as they are given takes no more precision than they have.
        is_plain = type(operation.view) is Whole and type(operation.measure) is Permutation
        dtype = self.dtype if is_plain and not operation.center else np.float64
        exact_sums = self.dtype is np.float32
        plan = views.plan_for(operation, self.joined, self.room, dtype, exact_sums, ledger.halt)
        plan = plan._replace(first_output=first_output)
        return _bind(views.entropies, self.dtype, plan, self._tally(operation, ledger))

    def _tally(self, operation: Entropies, ledger: Ledger) -> Any:
        measure = operation.measure
        if isinstance(measure, Fuzzy):
            return fuzzy.tally_for(measure, self.room, self.dtype, ledger, self.thorough)
        if isinstance(measure, PairwiseMeasure):
            return matches.tally_for(measure, self.joined, self.room, ledger)
        assert isinstance(measure, HistogramMeasure)
        # A histogram takes all offsets of a scale at once, which is better than many short series.
        has_offsets = isinstance(operation.view, Composite | RefinedComposite)
        is_few = measure.symbols <= counting.MOST_SYMBOLS and not (measure.weighted or has_offsets)
        if is_few or isinstance(measure, Diversity):
            return counting.tally_for(measure, self.dtype)
        return histograms.tally_for(measure, self.joined, self.room, self.dtype)

    def _upemd_plan(self, halt: NDArray, helper: bool = False) -> upemd.UpemdPlan:
        operation = self.operation
        assert not isinstance(operation, Entropies)
        is_slow = operation.upemd.row_count(self.length) > upemd.MOST_FLOAT32_ROWS
        keep = operation.upemd.keep if isinstance(operation, Reconstruction) and not helper else 0
        dtype = np.float64 if is_slow else self.dtype
        return upemd.plan_for(operation.upemd, keep, self.length, dtype, halt)


@lru_cache(maxsize=256)
def job_for(
    operation: Operation, channels: int, length: int, dtype: type, thorough: bool = False
) -> Job:
    """The job for such windows."""
    return Job(operation, channels, length, dtype, thorough)


@lru_cache(maxsize=32)
def _spares(*key: Any) -> list[Filler]:
    return []


def _bind(kernel: Any, dtype: type, *settings: Any) -> Filler:
    """Choose the compiled code once. numba would take longer over that than over a short series."""
    arrays: tuple[NDArray, NDArray] = np.empty((1, 1, 1), dtype), np.empty((1, 1), dtype)
    compiled = kernel.compile(tuple(map(typeof, (*settings, *arrays))))
    return partial(compiled, *settings)


def _work(operation: Operation, joined: int, length: int) -> int:
    samples = joined * length
    if not isinstance(operation, Entropies):
        upemd = operation.upemd
        return samples * upemd.row_count(length) * upemd.phases * upemd.sifts // 2
    view, measure = operation.view, operation.measure
    work = len(view.labels) * samples
    if isinstance(measure, PairwiseMeasure):
        work *= 8 + samples * measure.dimension // (32 if isinstance(measure, Fuzzy) else 256)
    return work + (samples * view.scales[-1] // 4 if isinstance(view, Multiscale) else 0)
