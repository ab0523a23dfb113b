"""The numba back end: fused kernels that keep a window in cache from samples to result."""

from functools import lru_cache
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor

from torchentropy.backends.cpu import companions, histograms, matches, views
from torchentropy.backends.cpu.entropies import EntropyJob
from torchentropy.backends.cpu.jobs import Job
from torchentropy.backends.cpu.upemd import UpemdJob
from torchentropy.backends.operations import (
    Entropies,
    Operation,
    SummarySpec,
    joined_channels,
    result_dtype,
)
from torchentropy.methods import Fuzzy
from torchentropy.methods.pairwise import PairwiseMeasure

NAME = "numba"

_MOST_SAMPLES = 2**31 - 128
_MOST_COORDINATES = 256
_WIDENED_SAMPLES = 2**23


def refusal(operation: Operation, windows: Tensor) -> str | None:
    """Why there is no kernel for this operation on such windows, or None if there is."""
    if not windows.is_cpu:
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
    count, channels, length = windows.shape
    out = _apply(job_for(operation, channels, length, _dtype(windows)), windows)
    return torch.from_numpy(out.reshape(count, *operation.shape(channels, length)))


def summarise(summaries: tuple[SummarySpec, ...], windows: Tensor) -> list[Tensor]:
    """Each summary as (windows, channels × columns), from one pass over the windows."""
    count, channels, length = windows.shape
    out = _apply(companions.job_for(summaries, channels, length, _dtype(windows)), windows)
    edges = accumulate((summary.columns for summary in summaries), initial=0)
    return [torch.from_numpy(out[:, a:b].reshape(count, -1)) for a, b in pairwise(edges)]


@lru_cache(maxsize=256)
def job_for(operation: Operation, channels: int, length: int, dtype: type) -> Job:
    """The job that runs the operation on such windows, for results in `dtype`."""
    if isinstance(operation, Entropies):
        return EntropyJob(operation, channels, length, dtype)
    return UpemdJob(operation, channels, length, dtype)


def _dtype(windows: Tensor) -> type:
    return np.float32 if result_dtype(windows) == torch.float32 else np.float64


def _apply(job: Job, windows: Tensor) -> np.ndarray:
    if not windows.is_floating_point() or windows.dtype.itemsize >= 4:
        return job(windows.numpy())
    # NumPy lacks most narrow floats.
    step = max(1, _WIDENED_SAMPLES // windows[0].numel())
    return np.concatenate([job(some.float().numpy()) for some in windows.split(step)])
