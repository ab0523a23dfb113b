"""An extractor as a run applies it to batch after batch."""

from collections.abc import Callable

from torch import Tensor

from torchentropy.features.extractor import Extractor
from torchentropy.features.rows import row_kernels


def for_batches(extractor: Extractor) -> Callable[[Tensor], Tensor]:
    """Give the extractor's function, for tensors that have windows, with its choices made once.

    Checking a batch and choosing its kernels would otherwise cap the speed of a GPU.
    """
    has_hooks = extractor._forward_pre_hooks or extractor._forward_hooks
    if type(extractor) is not Extractor or extractor.denoise or has_hooks:
        return extractor
    functions: dict[tuple[object, ...], Callable[[Tensor], Tensor]] = {}

    def compute(windows: Tensor) -> Tensor:
        kind = windows.device, windows.dtype, *windows.shape[1:]
        if function := functions.get(kind):
            return function(windows)
        features = extractor(windows)
        kernels = row_kernels(extractor.blocks, windows, extractor.center, extractor.backend)
        functions[kind] = kernels or extractor
        return features

    return compute
