"""No gradient flows through any result. A caller who seems to expect one is told, once."""

import warnings
from functools import cache

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active


def requires_grad(x: Tensor) -> bool:
    """Tell whether a tensor requires gradients. Under `vmap`, only the tensor inside knows."""
    return x.requires_grad or (
        _are_functorch_transforms_active() and torch.func.debug_unwrap(x).requires_grad
    )


@cache
def warn_once() -> None:
    """Warn the first time that this is called in a process."""
    warnings.warn(
        "the samples require gradients, but none flow through torchentropy, so layers before it "
        "will not learn from its results; pass x.detach() if that is intended",
        stacklevel=2,
    )
