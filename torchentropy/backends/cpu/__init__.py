"""The numba back end."""

from torch import Tensor

from torchentropy.backends.operations import Operation

NAME = "numba"


def refusal(operation: Operation, windows: Tensor) -> str | None:
    return "it has no kernel for this operation"
