"""What torch must know to open a saved graph or checkpoint: one operator and one safe function.

Saved files name both of them, so neither may move. This module is imported together with torch, and
the rest of the package only when one of the two is used.
"""

import json
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

_NAME = "torchentropy::compute"


def blank(name: str) -> Any:
    """Make an empty instance of the package's class of that name, for an unpickler to fill."""
    import torchentropy.features  # noqa: F401  It defines every class that a file can name.
    from torchentropy.methods import registry

    return object.__new__(registry.find(name, object)[0])


@lru_cache(maxsize=256)
def _parsed(call: str) -> Any:
    import torchentropy.features  # noqa: F401
    from torchentropy.functional.calls import Call

    return Call.from_config(json.loads(call))


def _compute(x: Tensor, call: str, other: Tensor | None = None) -> Tensor:
    return _parsed(call).fresh_result(x, other)


def _fake(x: Tensor, call: str, other: Tensor | None = None) -> Tensor:
    return _parsed(call).empty_result(x, other)


def _vmap(
    info: Any, axes: tuple[int | None, ...], x: Tensor, call: str, other: Tensor | None = None
) -> tuple[Tensor, int]:
    """Move the mapped axis to the front, where every call takes it as a batch."""

    def leading(samples: Tensor, axis: int | None) -> Tensor:
        if axis is None:
            return samples.expand(info.batch_size, *samples.shape)
        return samples.movedim(axis, 0)

    x, other = leading(x, axes[0]), None if other is None else leading(other, axes[2])
    # This refuses samples with too few axes, where the mapped one would pass for time or channels.
    _parsed(call).shape(x.shape[1:], None if other is None else other.shape[1:])
    return torch.ops.torchentropy.compute(x, call, other), 0


# Not `torch.library.custom_op`, whose first call imports the compiler, which takes seconds.
torch.library.define(
    _NAME, "(Tensor x, str call, Tensor? other=None) -> Tensor", tags=[torch.Tag.pt2_compliant_tag]
)
torch.library.impl(_NAME, "default", _compute)
torch.library.impl(_NAME, "Autograd", torch.library.fallthrough_kernel)
torch.library.register_fake(_NAME, _fake)
torch.library.register_vmap(_NAME, _vmap)
torch.serialization.add_safe_globals([blank])
