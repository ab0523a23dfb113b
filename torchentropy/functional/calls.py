"""Calls that torch's compiler, exporter, tracer and `vmap` see as one operator.

None of them can look into a kernel. So a `Call` that is being watched goes through
`torchentropy::compute`, with its settings as JSON, and a plain one skips torch's dispatcher.
"""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active, _is_tracing, _len_torch_dispatch_stack
from torch.compiler import is_dynamo_compiling

from torchentropy.backends.operations import result_dtype
from torchentropy.methods import Configurable

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Call(Configurable, ABC):
    """A function of one or two tensors, with its settings. Any leading axes are a batch."""

    @abstractmethod
    def compute(self, x: Tensor, other: Tensor | None = None) -> Tensor:
        """Check real, detached samples, and compute the result."""

    @abstractmethod
    def shape(self, x: Shape, other: Shape | None = None) -> Shape:
        """Check shapes, and give the result's. A symbolic size is left for `compute` to check."""

    def apply(self, x: Tensor, other: Tensor | None = None) -> Tensor:
        """Compute the result, through the operator if the samples are being watched."""
        if not (is_watched(x) or (other is not None and is_watched(other))):
            return self.compute(x, other)
        if is_dynamo_compiling():
            from torchentropy.functional.compiling import constant_text

            return torch.ops.torchentropy.compute(x, constant_text(self), other)
        return torch.ops.torchentropy.compute(x, self.text(), other)

    def text(self) -> str:
        """Write the call as the JSON that the operator takes."""
        try:
            return json.dumps(self.to_config())
        except TypeError as error:
            raise ValueError(
                f"only settings of numbers, text and lists of them can be put in a graph: {error}"
            ) from error

    def empty_result(self, x: Tensor, other: Tensor | None) -> Tensor:
        """Make the operator's result for meta and fake tensors."""
        shape = self.shape(x.shape, None if other is None else other.shape)
        return x.new_empty(shape, dtype=result_dtype(x))

    def fresh_result(self, x: Tensor, other: Tensor | None) -> Tensor:
        """Compute the operator's result, laid out as `empty_result` says and never a view."""
        result = self.compute(x.detach(), None if other is None else other.detach())
        return result.new_empty(result.shape, dtype=result_dtype(x)).copy_(result)


def is_watched(x: Tensor) -> bool:
    """Whether the tensor holds no samples, or something records or transforms what it meets."""
    return (
        is_dynamo_compiling()
        or type(x) is not Tensor
        or x.is_meta
        or _is_tracing()
        or _are_functorch_transforms_active()
        or _len_torch_dispatch_stack() > 0
    )


def is_known(size: int) -> bool:
    """Whether a size is a plain number. A comparison would bind a symbolic one to a range."""
    return not isinstance(size, torch.SymInt)
