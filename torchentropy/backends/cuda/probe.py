"""Check a kernel against the torch back end on a few short windows."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from torchentropy.backends import reference
from torchentropy.backends.cuda.views import VIEWS
from torchentropy.backends.operations import (
    Decomposition,
    Entropies,
    Operation,
    Reconstruction,
    Summaries,
    shortest_window,
)
from torchentropy.methods.pairwise import PairwiseMeasure

WINDOWS = 3
# Enough for several warps, and little enough for the torch back end on the host.
SAMPLES = 1200
UPEMD_LENGTH = 128
LARGEST_SCALE, MOST_LEVELS = 20, 5
REACH = 0.7


@lru_cache(maxsize=256)
def miniature(operation: Operation, channels: int, length: int) -> tuple[Operation, int]:
    """A quick operation and length to try, with the same kernel and no larger buffers."""
    if isinstance(operation, Summaries):
        return operation, min(length, shortest_window(operation) + SAMPLES)
    if not isinstance(operation, Entropies):
        upemd = operation.upemd
        upemd = replace(upemd, sifts=min(upemd.sifts, 10), phases=min(upemd.phases, 8))
        return replace(operation, upemd=upemd), min(
            length, shortest_window(operation) + UPEMD_LENGTH
        )
    view, measure = operation.view, operation.measure
    derived, smaller = VIEWS[type(view)](view), view.to_config()
    if derived.scales[-1] > LARGEST_SCALE:
        smaller["scales"] = sorted({min(scale, LARGEST_SCALE) for scale in derived.scales})
    if derived.levels > MOST_LEVELS:
        smaller["levels"] = MOST_LEVELS
    operation = replace(operation, view=view.from_config(smaller))
    if isinstance(measure, PairwiseMeasure):
        # The caller's reach may leave this noise so few matches that rounding would decide.
        if measure.radius is None:
            operation = replace(operation, measure=replace(measure, tolerance=REACH))
        else:
            operation = replace(operation, measure=replace(measure, radius=REACH))
    return operation, min(length, shortest_window(operation) + SAMPLES // channels)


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
    if isinstance(operation, Entropies):
        jumps = isinstance(operation.measure, PairwiseMeasure)
    else:
        jumps = isinstance(operation, Decomposition | Reconstruction)
    error = float(errors.median() if jumps and dtype == torch.float32 else errors.max())
    if error <= (1e-7 if dtype == torch.float64 else 1e-3):
        return None
    return f"its kernel differs from the torch back end by {error:.2g} on a probe"
