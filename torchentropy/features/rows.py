"""A recipe as a back end's operations, whose kernels fill one row together on a GPU."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from torch import Tensor

from torchentropy import backends
from torchentropy.backends.operations import Entropies, Operation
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


def row_kernels(
    blocks: Sequence[Block], windows: Tensor, center: bool, backend: str
) -> Callable[[Tensor], Tensor] | None:
    """Give a function from such windows to finished rows, if CUDA kernels alone can make them.

    Several channels take summaries among the operations, whose kernel spoils the whole row of a
    window that is broken in one.
    """
    if backends.fused_name(windows.device) != "cuda" or not may_fuse(windows, backend):
        return None
    if windows.shape[1] > 1 and not any(isinstance(block, Companion) for block in blocks):
        return None
    from torchentropy.backends import cuda

    operations = []
    for operation in operations_of(blocks, windows.shape[-1], center):
        if operation is None or cuda.refusal(operation, windows):
            return None
        operations.append(operation)
    return cuda.side_by_side(operations, windows)
