"""Turn what a caller passes into tensors that a back end accepts, or say why not."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from torchentropy import backends
from torchentropy.backends.operations import (
    Entropies,
    Operation,
    Reconstruction,
    shortest_window,
)
from torchentropy.functional import gradients
from torchentropy.functional.calls import Call, Shape, is_known, is_watched
from torchentropy.methods import UPEMD, Measure, View

#: A tensor, a NumPy array, or anything that `numpy.asarray` accepts.
Samples = Any

_HOST = "cpu"


def as_tensor(x: Samples) -> Tensor:
    """View real samples as a tensor, without a copy where their layout allows."""
    if is_dynamo_compiling():
        x = x if isinstance(x, Tensor) else torch.as_tensor(np.asarray(x))
    if isinstance(x, Tensor):
        if x.is_complex():
            raise ValueError(f"samples must be real numbers, got {x.dtype}")
        return _detached(x).resolve_neg()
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
    return torch.from_numpy(array if array.flags.writeable else _unlocked(array))


def _detached(x: Tensor) -> Tensor:
    """Drop the samples' history, and warn if the caller seems to expect gradients."""
    if is_dynamo_compiling():
        if x.requires_grad and torch.is_grad_enabled():
            from torchentropy.functional.compiling import warn_of_gradients

            warn_of_gradients()
    elif gradients.requires_grad(x) and torch.is_grad_enabled():
        gradients.warn_once()
    return x.detach()


def _unlocked(array: np.ndarray) -> np.ndarray:
    """View an array without its read-only mark, of which torch warns. Nothing here writes."""
    interface = array.__array_interface__
    interface["data"] = interface["data"][0], False
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))


def run(operation: Operation, x: Samples, backend: str, squeeze: bool = False) -> Tensor:
    """Validate (..., time), or (..., channels, time) if multivariate, and run the operation.

    With `squeeze`, the result's last axis, of one output, is dropped.
    """
    if is_dynamo_compiling() or type(x) is not np.ndarray:
        x = as_tensor(x)
        if is_watched(x):
            return OperationCall(operation, backend, squeeze).apply(x)
    return _run(operation, x, backend, squeeze)


@dataclass(frozen=True)
class OperationCall(Call):
    """An operation of the back ends."""

    operation: Operation
    backend: str
    squeeze: bool

    def compute(self, x: Tensor, other: Tensor | None = None) -> Tensor:
        return _run(self.operation, x, self.backend, self.squeeze)

    def shape(self, x: Shape, other: Shape | None = None) -> Shape:
        backends.check_name(self.backend)
        return shapes(self.operation, x, self.squeeze)[1]


def _run(operation: Operation, x: Tensor | np.ndarray, backend: str, squeeze: bool) -> Tensor:
    # A user's settings need not be hashable.
    if backend == "auto" and operation.is_built_in:
        array = x if type(x) is np.ndarray else _shared_array(x)
        if array is not None:
            fused = backends.fused_for(_HOST)
            if direct := _direct(fused, operation, array.shape, array.dtype, squeeze):
                return direct(array)
    x = x if isinstance(x, Tensor) else as_tensor(x)
    windows_shape, result_shape = shapes(operation, x.shape, squeeze)
    return backends.run(backend, operation, x.reshape(windows_shape)).reshape(result_shape)


def _shared_array(x: Any) -> np.ndarray | None:
    is_narrow_float = x.is_floating_point() and x.itemsize < 4  # NumPy lacks most of them.
    return x.numpy() if x.is_cpu and not is_narrow_float else None


def shapes(operation: Operation, shape: Shape, squeeze: bool) -> tuple[Shape, Shape]:
    """Return the samples' shape as (windows, channels, time), and the shape of their result."""
    multivariate = isinstance(operation, Entropies) and operation.measure.multivariate
    series_axes = 2 if multivariate else 1
    if len(shape) < series_axes or (multivariate and shape[-2] == 0):
        layout = "(..., channels, time)" if multivariate else "(..., time)"
        raise ValueError(f"{operation} needs samples of shape {layout}, got {tuple(shape)}")
    if is_known(shape[-1]):
        check(operation, shape[-1])
    channels = shape[-2:-1] if multivariate or len(shape) > 2 else ()
    windows = math.prod(shape[: -1 - len(channels)]), math.prod(channels), shape[-1]
    outputs = () if squeeze else operation.shape(*windows[1:])[1:]
    return windows, (*shape[:-series_axes], *outputs)


@lru_cache(maxsize=256)
def _direct(
    backend: backends.Backend, operation: Operation, shape: Shape, dtype: np.dtype, squeeze: bool
) -> Callable[[np.ndarray], Tensor] | None:
    """Make a function that takes such arrays straight to the CPU's kernel, if there is one.

    For one short series, the checks and each step through torch take longer than the kernel does.
    """
    if backend.NAME != "numba" or dtype.kind not in "biuf" or 0 in shape:
        return None
    from torchentropy.backends.cpu import job_for

    windows, result = shapes(operation, shape, squeeze)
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
