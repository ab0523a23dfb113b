"""The numba back end: fused kernels that keep a window in cache from samples to result."""

import numpy as np
import torch
from torch import Tensor

from torchentropy.backends.cpu import histograms, matches, views
from torchentropy.backends.cpu.jobs import job_for
from torchentropy.backends.operations import Entropies, Operation, joined_channels, result_dtype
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
    dtype = np.float32 if result_dtype(windows) == torch.float32 else np.float64
    job = job_for(operation, channels, length, dtype)
    if not windows.is_floating_point() or windows.dtype.itemsize >= 4:
        out = job(windows.numpy())
    else:  # NumPy lacks most narrow floats.
        step = max(1, _WIDENED_SAMPLES // (channels * length))
        out = np.concatenate([job(some.float().numpy()) for some in windows.split(step)])
    return torch.from_numpy(out.reshape(count, *job.shape))
