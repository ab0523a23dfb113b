"""Turn what a caller passes into tensors that a back end accepts, or say why not."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchentropy import backends
from torchentropy.backends.operations import (
    Entropies,
    Operation,
    Reconstruction,
    shortest_window,
)
from torchentropy.methods import UPEMD, Measure, View

#: A tensor, a NumPy array, or anything that `numpy.asarray` accepts.
Samples = Any
Shape = tuple[int, ...]

_HOST = torch.device("cpu")


def as_tensor(x: Samples) -> Tensor:
    """View real samples as a tensor, without a copy where their layout allows."""
    if isinstance(x, Tensor):
        if x.is_complex():
            raise ValueError(f"samples must be real numbers, got {x.dtype}")
        return x.detach().resolve_neg()
    array = np.asarray(x)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"samples must be real numbers, got {array.dtype}")
    if isinstance(x, np.ma.MaskedArray):
        array = np.where(np.ma.getmaskarray(x), np.nan, array)
    if array.itemsize > 8:
        array = array.astype(np.float64)
    odd_strides = any(stride < 0 or stride % array.itemsize for stride in array.strides)
    if odd_strides or not array.dtype.isnative or not array.flags.aligned:
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    # `from_numpy` is quicker, but warns of a read-only array.
    return torch.from_numpy(array) if array.flags.writeable else torch.from_dlpack(array)


def run(operation: Operation, x: Samples, backend: str, squeeze: bool = False) -> Tensor:
    """Validate (..., time), or (..., channels, time) if multivariate, and run the operation.

    With `squeeze`, the result's last axis, of one output, is dropped.
    """
    # A user's settings need not be hashable.
    if type(x) is np.ndarray and backend == "auto" and operation.is_built_in:
        direct = _direct(backends.fused_for(_HOST), operation, x.shape, x.dtype, squeeze)
        if direct:
            return direct(x)
    x = as_tensor(x)
    if torch.jit.is_tracing():
        raise RuntimeError(
            f"torch.jit.trace cannot record {operation} as a function; trace an Extractor instead"
        )
    windows_shape, result_shape = _shapes(operation, x.shape, squeeze)
    return backends.run(backend, operation, x.reshape(windows_shape)).reshape(result_shape)


def _shapes(operation: Operation, shape: Shape, squeeze: bool) -> tuple[Shape, Shape]:
    """The shape of such samples as (windows, channels, time), and the shape of their result."""
    multivariate = isinstance(operation, Entropies) and operation.measure.multivariate
    if len(shape) < 1 + multivariate or (multivariate and shape[-2] == 0):
        layout = "(..., channels, time)" if multivariate else "(..., time)"
        raise ValueError(f"{operation} needs samples of shape {layout}, got {tuple(shape)}")
    check(operation, shape[-1])
    channels = shape[-2:-1] if multivariate or len(shape) > 2 else ()
    windows = math.prod(shape[: -1 - len(channels)]), math.prod(channels), shape[-1]
    outputs = () if squeeze else operation.shape(*windows[1:])[1:]
    return windows, (*shape[: -1 - multivariate], *outputs)


@lru_cache(maxsize=256)
def _direct(
    backend: backends.Backend, operation: Operation, shape: Shape, dtype: np.dtype, squeeze: bool
) -> Callable[[np.ndarray], Tensor] | None:
    """A way from such arrays straight to the CPU's kernel, checked once, if there is one.

    For one short series, the checks and each step through torch take longer than the kernel does.
    """
    if backend.NAME != "numba" or dtype.kind not in "biuf" or 0 in shape:
        return None
    from torchentropy.backends.cpu import job_for

    windows, result = _shapes(operation, shape, squeeze)
    if backend.refusal(operation, torch.empty(0, *windows[1:], device=_HOST)):
        return None
    is_narrow = dtype.kind == "f" and dtype.itemsize <= 4
    job = job_for(operation, *windows[1:], np.float32 if is_narrow else np.float64)
    return lambda x: torch.from_numpy(job(x.reshape(windows)).reshape(result))


def check(operation: Operation, length: int) -> None:
    """Raise a ValueError that states what is needed if windows of `length` are too short."""
    if isinstance(operation, Entropies):
        check_pair(operation.view, operation.measure)
    elif isinstance(operation, Reconstruction):
        check_reconstruction(operation.upemd)
    needed = shortest_window(operation)
    if length < needed:
        raise ValueError(
            f"{operation} with these settings needs at least {needed} samples, got {length}"
        )


def check_pair(view: View, measure: Measure) -> None:
    """Raise ValueError unless these are a view and a measure that work together."""
    if not (isinstance(view, View) and isinstance(measure, Measure)):
        raise ValueError(
            "expected a view and then a measure, such as Hierarchical() and Diversity(); "
            f"got {view!r} and {measure!r}"
        )
    view.check(measure)


def check_reconstruction(upemd: UPEMD) -> None:
    """Raise ValueError unless these are UPEMD settings with enough modes to choose from."""
    if not isinstance(upemd, UPEMD):
        raise ValueError(f"expected UPEMD settings, such as UPEMD(), got {upemd!r}")
    if upemd.keep >= upemd.rows:
        raise ValueError(
            f"keep must be below rows, since the residue does not compete; "
            f"got keep={upemd.keep} and rows={upemd.rows}"
        )
