"""The numba back end: fused kernels that keep a window in cache from samples to result."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchentropy.backends.cpu import cosines, fuzzy, histograms, matches, upemd, views
from torchentropy.backends.cpu.series import LONGEST_ROUGH_SUM
from torchentropy.backends.cpu.threads import share
from torchentropy.backends.operations import (
    Entropies,
    Operation,
    Reconstruction,
    empty_result,
    joined_channels,
)
from torchentropy.methods import Diversity, Fuzzy, HistogramMeasure, Permutation, Whole
from torchentropy.methods.pairwise import PairwiseMeasure

NAME = "numba"

_MOST_SAMPLES = 2**31 - 128
_MOST_COORDINATES = 256
# A unit of work takes about a nanosecond. A chunk is worth a call and a thread, yet ends soon after
# Ctrl-C, and stays in cache if it has to be copied.
_LEAST_CHUNK_WORK, _MOST_CHUNK_WORK = 2**20, 2**25
_MOST_CHUNK_SAMPLES = 2**20

#: Fills (groups, outputs) from contiguous (groups, channels, time).
Filler = Callable[[NDArray, NDArray], None]


def refusal(operation: Operation, windows: Tensor) -> str | None:
    """Why there is no kernel for this operation on such windows, or None if there is."""
    if windows.device.type != "cpu":
        return f"it runs on the CPU, and the samples are on {windows.device}"
    _, channels, length = windows.shape
    joined = joined_channels(operation, channels)
    if joined * length > _MOST_SAMPLES:
        return f"its kernels take at most {_MOST_SAMPLES} samples in a window"
    if not isinstance(operation, Entropies):
        return None
    view, measure = operation.view, operation.measure
    known = (*histograms.MEASURES, *matches.MEASURES, Fuzzy)
    if type(view) not in views.VIEWS or type(measure) not in known:
        return "it has kernels for the built-in views and measures only"
    blocks = joined if isinstance(measure, PairwiseMeasure) else 1
    if blocks * measure.dimension > _MOST_COORDINATES:
        return f"its kernels take at most {_MOST_COORDINATES} values in an embedded vector"
    return None


def run(operation: Operation, windows: Tensor) -> Tensor:
    """Run the operation on as many threads as `torch.get_num_threads()`."""
    result = empty_result(operation, windows)
    count, channels, length = windows.shape
    joined = joined_channels(operation, channels)
    groups = channels // joined
    out = result.numpy().reshape(count * groups, -1)

    def work(chunks: Iterator[slice]) -> None:
        fill = _filler(operation, joined, length, out.dtype.type)
        for chunk in chunks:
            first, stop = chunk.start // groups, -(-chunk.stop // groups)
            samples = _contiguous(windows[first:stop], out.dtype).reshape(-1, joined, length)
            fill(samples[chunk.start - first * groups : chunk.stop - first * groups], out[chunk])

    cost = joined * _work(operation, length)
    most = min(_MOST_CHUNK_WORK // cost, _MOST_CHUNK_SAMPLES // (joined * length))
    share(work, len(out), _LEAST_CHUNK_WORK // cost, most)
    return result


def _work(operation: Operation, length: int) -> int:
    if not isinstance(operation, Entropies):
        return 512 * length
    pairs = max(1, length // 64) if isinstance(operation.measure, PairwiseMeasure) else 1
    return len(operation.view.labels) * length * pairs


def _contiguous(windows: Tensor, dtype: np.dtype) -> NDArray:
    if windows.is_floating_point() and windows.dtype.itemsize < 4:
        windows = windows.to(torch.float32)
    return np.ascontiguousarray(windows.numpy(), dtype)


def _filler(operation: Operation, joined: int, length: int, dtype: type) -> Filler:
    if isinstance(operation, Entropies):
        return _entropy_filler(operation, joined, length, dtype)
    if operation.upemd.row_count(length) > upemd.MOST_FLOAT32_ROWS:
        dtype = np.float64
    keep = operation.upemd.keep if isinstance(operation, Reconstruction) else 0
    plan = upemd.plan_for(operation.upemd, keep, length, dtype)
    return lambda samples, out: upemd.decompose(samples, plan, out)


def _entropy_filler(operation: Entropies, joined: int, length: int, dtype: type) -> Filler:
    prepare = partial(_prepare, operation, joined, length, dtype)
    exact = cache(partial(prepare, np.float64))
    if dtype is np.float64 or length > LONGEST_ROUGH_SUM or not _may_be_rough(operation):
        return lambda samples, out: views.entropies(samples, *exact(), out)
    rough = prepare(np.float32)

    def fill(samples: NDArray, out: NDArray) -> None:
        views.entropies(samples, *rough, out)
        doubtful = (out == views.DOUBTFUL).any(axis=1)
        if doubtful.any():
            redone = out[doubtful]
            views.entropies(samples[doubtful], *exact(), redone)
            out[doubtful] = redone

    return fill


def _may_be_rough(operation: Entropies) -> bool:
    """Whether a float32 tally is either exact or able to tell when it is not."""
    measure = operation.measure
    if isinstance(measure, Diversity):
        return measure.bins <= cosines.MOST_BINS
    is_as_given = isinstance(operation.view, Whole) and not operation.center
    return isinstance(measure, Fuzzy) or (is_as_given and type(measure) is Permutation)


def _prepare(
    operation: Entropies, joined: int, length: int, result_dtype: type, dtype: type
) -> tuple[views.ViewPlan, Any]:
    """A plan and a tally that work in `dtype`."""
    measure = operation.measure
    series_dtype = np.float64 if isinstance(measure, Fuzzy) else dtype
    plan = views.plan_for(operation, joined, length, series_dtype, result_dtype is np.float32)
    if isinstance(measure, Diversity) and dtype is np.float32:
        return plan, cosines.tally_for(measure)
    if isinstance(measure, HistogramMeasure):
        return plan, histograms.tally_for(measure, joined, length, result_dtype)
    if isinstance(measure, Fuzzy):
        return plan, fuzzy.tally_for(measure, length, dtype)
    assert isinstance(measure, PairwiseMeasure)
    return plan, matches.tally_for(measure, joined, length)
