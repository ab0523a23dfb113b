"""Check a kernel against the torch back end on a few short windows."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from torchentropy.backends import reference
from torchentropy.backends.operations import Entropies, Operation, Reconstruction
from torchentropy.methods import HistogramMeasure

WINDOWS = 3
# Enough for several warps, and little enough for the torch back end on the host.
LENGTH = 640
UPEMD_LENGTH = 128


def shortest(operation: Operation) -> int:
    """The fewest samples on which the operation is defined."""
    if isinstance(operation, Entropies):
        return operation.view.shortest_window(operation.measure.shortest_series)
    return 2 ** (operation.upemd.keep + 1) if isinstance(operation, Reconstruction) else 4


def probe_length(operation: Operation, length: int) -> int:
    """The length to try for windows of `length`. It is no more, so the buffers fit as theirs do."""
    is_entropy = isinstance(operation, Entropies)
    return min(length, shortest(operation) + (LENGTH if is_entropy else UPEMD_LENGTH))


def disagreement(
    operation: Operation,
    channels: int,
    length: int,
    dtype: torch.dtype,
    fused: Callable[[Tensor], Tensor],
) -> str | None:
    """How `fused`, from host windows to host results, differs from torch, or None if it agrees."""
    white = np.random.default_rng(0).standard_normal((WINDOWS, channels, length))
    windows = torch.from_numpy(white + 0.5 * np.roll(white, 1, -1) + 0.25).to(dtype)
    actual, expected = fused(windows), reference.run(operation, windows)
    same = (actual == expected) | (actual.isnan() & expected.isnan())
    errors = (actual - expected).abs().nan_to_num(torch.inf, torch.inf).where(~same, 0.0)
    errors = errors.flatten(1).amax(1)
    # In float32, a match or an extremum may flip with rounding, and change one window by a lot.
    is_steady = isinstance(operation, Entropies) and isinstance(operation.measure, HistogramMeasure)
    error = float(errors.max() if is_steady or dtype == torch.float64 else errors.median())
    if error <= (1e-7 if dtype == torch.float64 else 1e-3):
        return None
    return f"its kernel differs from the torch back end by {error:.2g} on a probe"
