"""Turn what a caller passes into tensors that a back end accepts, or say why not."""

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
    # Unlike `from_numpy`, this takes a read-only array without a warning.
    return torch.from_dlpack(array)


def run(operation: Operation, x: Samples, backend: str) -> Tensor:
    """Validate (..., time), or (..., channels, time) if multivariate, and run the operation."""
    x = as_tensor(x)
    multivariate = isinstance(operation, Entropies) and operation.measure.multivariate
    if x.ndim < 1 + multivariate or (multivariate and x.shape[-2] == 0):
        layout = "(..., channels, time)" if multivariate else "(..., time)"
        raise ValueError(f"{operation} needs samples of shape {layout}, got {tuple(x.shape)}")
    check(operation, x.shape[-1])
    if x.ndim < 3:
        windows = x.unsqueeze(0) if multivariate else x.reshape(-1, 1, x.shape[-1])
    else:
        windows = x.flatten(0, -3)
    result = backends.run(backend, operation, windows)
    return result.reshape(*x.shape[: -1 - multivariate], *result.shape[2:])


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
