"""A recipe as a back end's operations, whose kernels fill one row together on a GPU."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from torch import Tensor

from torchentropy import backends
from torchentropy.backends.operations import Entropies, Operation, Summaries
from torchentropy.features.blocks import Block, Entropy
from torchentropy.features.companions import Companion, may_fuse, summaries_of


def operations_of(blocks: Sequence[Block], length: int, center: bool) -> Iterator[Operation | None]:
    """Yield the blocks' operations in the columns' order, with None for work that is none."""
    for is_companion, run in groupby(blocks, lambda block: isinstance(block, Companion)):
        neighbours = list(run)
        if is_companion:
            places, summaries = summaries_of(neighbours, length)
            yield summaries if len(places) == len(neighbours) else None
            continue
        for block in neighbours:
            yield Entropies(block.view, block.measure, center) if type(block) is Entropy else None


def fused_rows(
    blocks: Sequence[Block], windows: Tensor, center: bool, backend: str
) -> Tensor | None:
    """Compute finished rows with one CUDA kernel for each operation, or None if that cannot be.

    It takes summaries among the operations, whose kernel spoils the rows of broken windows.
    """
    if backends.fused_name(windows.device) != "cuda" or not may_fuse(windows, backend):
        return None
    from torchentropy.backends import cuda

    operations = []
    for operation in operations_of(blocks, windows.shape[-1], center):
        if operation is None or cuda.refusal(operation, windows):
            return None
        operations.append(operation)
    if not any(isinstance(operation, Summaries) for operation in operations):
        return None
    return cuda.run_side_by_side(operations, windows)
