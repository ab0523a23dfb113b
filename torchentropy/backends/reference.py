"""The torch back end: the methods' own definitions, in float64, chunked to a memory budget.

Neither TF32 nor autocast applies to float64, so no global setting can touch the arithmetic.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from torchentropy.backends.operations import (
    Decomposition,
    Entropies,
    Operation,
    Reconstruction,
    Summaries,
    empty_result,
    joined_channels,
)
from torchentropy.methods.numerics import centred, unit_gain
from torchentropy.methods.stopping import check_stop

NAME = "torch"

# Bytes of intermediates for one chunk. A CPU is fastest when they stay near its cache.
CPU_BUDGET = 2**24
DEVICE_BUDGET = 2**30


def refusal(operation: Operation, windows: Tensor) -> str | None:
    """Every operation runs here."""
    return None


def run(operation: Operation, windows: Tensor) -> Tensor:
    """Run the operation, and return its result on the windows' device."""
    if isinstance(operation, Summaries):
        result = torch.cat([define(windows) for define in operation.definitions], 1)
        return result.masked_fill_(result.isnan().any(1, keepdim=True), torch.nan)
    result = empty_result(operation, windows)
    _, channels, length = windows.shape
    joined = joined_channels(operation, channels)
    if isinstance(operation, Entropies):
        operation = replace(operation, measure=operation.measure_for(result.dtype == torch.float32))
        numbers = operation.view.series_at_once * operation.measure.workspace(joined, length)
    else:
        numbers = operation.upemd.workspace(length)
    device, rows = chunking(windows, numbers)
    groups = channels // joined
    step = max(1, rows // groups)
    for chunk, out in zip(windows.split(step), result.split(step), strict=True):
        for part, target in zip(chunk.split(rows * joined, 1), out.split(rows, 1), strict=True):
            check_stop()
            x = part.to(device).reshape(-1, joined, length)
            if isinstance(operation, Entropies) and not operation.is_built_in:
                values = of_finite_rows(partial(_in_own_units, operation), x, target.shape[-1])
            else:
                values = _compute(operation, x.double())
            target.copy_(values.view_as(target))
    return result


def of_finite_rows(function: Callable[[Tensor], Tensor], x: Tensor, *blank: int) -> Tensor:
    """Apply a function to a float64 copy of the finite rows, so that it sees no stand-in.

    The other rows give NaN, of shape `blank` if there is no finite one.
    """
    x = x.to(torch.float64, copy=True, memory_format=torch.contiguous_format)
    if x.sum().isfinite():  # One pass clears nearly every batch.
        return function(x)
    finite = x.flatten(1).isfinite().all(1)
    if not finite.any():
        return x.new_full((len(x), *blank), torch.nan)
    values = function(x[finite])
    return values.new_full((len(x), *values.shape[1:]), torch.nan).index_put_((finite,), values)


def _in_own_units(operation: Entropies, x: Tensor) -> Tensor:
    return operation.view.entropies(centred(x) if operation.center else x, operation.measure)


def chunking(windows: Tensor, numbers: int) -> tuple[torch.device, int]:
    """Where to compute rows that each need so many numbers, and how many of them at a time."""
    # Apple's GPUs have no float64, so their chunks are computed on the host.
    device = torch.device("cpu") if windows.device.type == "mps" else windows.device
    budget = CPU_BUDGET if device.type == "cpu" else DEVICE_BUDGET
    return device, max(1, budget // (8 * numbers))


def prepared(operation: Entropies, x: Tensor) -> tuple[Tensor, Tensor]:
    """Scale and centre float64 rows for a view, and say which are finite, as (rows, 1)."""
    x, peaks, finite = _finite(x)
    if operation.measure.weighted:
        peaks = peaks.amax(1, keepdim=True)
    if operation.ignores_units:
        x = x * unit_gain(peaks)
    return centred(x) if operation.center else x, finite[:, 0]


def _finite(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The rows, with zeros for any that is not finite; their peaks; and which are finite."""
    peaks = x.abs().amax(-1, keepdim=True)
    finite = peaks.isfinite().all(1, keepdim=True)
    return x.where(finite, 0.0), peaks.where(finite, 0.0), finite


def _compute(operation: Entropies | Decomposition | Reconstruction, x: Tensor) -> Tensor:
    if isinstance(operation, Entropies):
        x, finite = prepared(operation, x)
        return operation.view.entropies(x, operation.measure).where(finite, torch.nan)

    x, peaks, finite = _finite(x)
    # Modes do not depend on the mean, and a constant's are exactly zero once it is removed.
    gain = unit_gain(peaks)
    series = centred(x * gain)[:, 0]
    if isinstance(operation, Decomposition):
        rows, residue = [], x[:, 0]
        for mode in operation.upemd.modes(series):
            rows.append(mode / gain[:, 0])
            residue = residue - rows[-1]
        return torch.stack([*rows, residue], dim=1).where(finite, torch.nan)
    return (operation.upemd.reconstruct(series) / gain[:, 0]).where(finite[:, 0], torch.nan)
