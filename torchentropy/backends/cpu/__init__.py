"""The numba back end: fused kernels that keep a window in cache from samples to result."""

from collections.abc import Callable, Container
from functools import lru_cache
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor

from torchentropy.backends import spectra
from torchentropy.backends.cpu import companions
from torchentropy.backends.cpu.derivations import DERIVATIONS
from torchentropy.backends.cpu.entropies import EntropyJob
from torchentropy.backends.cpu.jobs import Job
from torchentropy.backends.cpu.measures import KERNELS
from torchentropy.backends.cpu.upemd import UpemdJob
from torchentropy.backends.operations import (
    Decomposition,
    Entropies,
    Operation,
    Reconstruction,
    Summaries,
    is_composed,
    joined_channels,
    result_dtype,
)
from torchentropy.methods import UPEMD
from torchentropy.methods.pairwise import PairwiseMeasure

NAME = "numba"

_JOBS: dict[type, Callable[..., Job]] = {
    Entropies: EntropyJob,
    Decomposition: UpemdJob,
    Reconstruction: UpemdJob,
}

_MOST_SAMPLES = 2**31 - 128
_MOST_COORDINATES = 256
_WIDENED_SAMPLES = 2**23


def refusal(operation: Operation, windows: Tensor) -> str | None:
    """Why there is no kernel for this operation on such windows, or None if there is."""
    if not windows.is_cpu:
        return f"it runs on the CPU, and the samples are on {windows.device}"
    if isinstance(operation, Summaries):
        return None
    if unknown := _unknown(operation):
        return unknown
    _, channels, length = windows.shape
    joined = joined_channels(operation, channels)
    if joined * length > _MOST_SAMPLES:
        return f"its kernels take at most {_MOST_SAMPLES} samples in a window"
    if not isinstance(operation, Entropies):
        return None
    measure = operation.measure
    blocks = joined if isinstance(measure, PairwiseMeasure) else 1
    if blocks * measure.dimension > _MOST_COORDINATES:
        return f"its kernels take at most {_MOST_COORDINATES} values in an embedded vector"
    refuse, view = KERNELS[type(measure)].refusal, operation.view
    return refuse(measure, DERIVATIONS[type(view)](view), joined, length) if refuse else None


def run(operation: Operation, windows: Tensor) -> Tensor:
    """Run the operation on as many threads as `torch.get_num_threads()`."""
    if isinstance(operation, Summaries):
        return _summarise(operation, windows)
    count, channels, length = windows.shape
    out = _apply(job_for(operation, channels, length, _dtype(windows)), windows)
    return torch.from_numpy(out.reshape(count, *operation.shape(channels, length)))


def _summarise(operation: Summaries, windows: Tensor) -> Tensor:
    count, channels, length = windows.shape
    plain = tuple(part for spec in operation.specs for part in spectra.ingredients(spec))
    out = _apply(companions.job_for(plain, channels, length, _dtype(windows)), windows)
    if channels == 1 and plain == operation.specs:
        return torch.from_numpy(out)
    out = out.reshape(count, channels, -1)
    if channels > 1:
        out[np.isnan(out[..., 0]).any(1)] = np.nan
    edges = accumulate((part.columns for part in plain), initial=0)
    parts = (torch.from_numpy(out[..., start:end]) for start, end in pairwise(edges))
    return torch.cat([spectra.made_from(spec, parts).flatten(1) for spec in operation.specs], 1)


@lru_cache(maxsize=256)
def job_for(operation: Operation, channels: int, length: int, dtype: type) -> Job:
    """The job that runs the operation on such windows, for results in `dtype`."""
    if unknown := _unknown(operation):
        raise ValueError(f"the {NAME} back end cannot run {operation}: {unknown}")
    return _JOBS[type(operation)](operation, channels, length, dtype)


def _unknown(operation: Operation) -> str | None:
    """A refusal unless every class is exactly one with a kernel. A subclass is another method."""
    parts: list[tuple[object, Container[type]]] = [(operation, _JOBS)]
    if isinstance(operation, Entropies):
        parts += [(operation.view, DERIVATIONS), (operation.measure, KERNELS)]
    elif isinstance(operation, Decomposition | Reconstruction):
        parts += [(operation.upemd, [UPEMD])]
    for part, known in parts:
        if type(part) not in known:
            name = type(part).__name__
            return f"it has kernels for the built-in views and measures only, and none for {name}"
    if isinstance(operation, Entropies) and is_composed(operation.view):
        return "no one kernel takes a composed view"
    return None


def _dtype(windows: Tensor) -> type:
    return np.float32 if result_dtype(windows) == torch.float32 else np.float64


def _apply(job: Job, windows: Tensor) -> np.ndarray:
    if not windows.is_floating_point() or windows.dtype.itemsize >= 4:
        return job(windows.numpy())
    # NumPy lacks most narrow floats.
    step = max(1, _WIDENED_SAMPLES // windows[0].numel())
    return np.concatenate([job(chunk.float().numpy()) for chunk in windows.split(step)])
