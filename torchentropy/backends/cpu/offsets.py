"""The refined composite view for a user's counting measure, whose `encode` stays on torch.

Kernels make the coarse series and count the symbols. Offsets of one length share a call of `encode`
under `vmap`, so that what it takes from the reference is worked out once for all of them.
"""

from dataclasses import dataclass, replace
from functools import partial
from inspect import getattr_static

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchentropy.backends.operations import Entropies, Operation
from torchentropy.compiled.jit import kernel
from torchentropy.compiled.lanes import WIDTH, load, load_apart, store
from torchentropy.compiled.memory import padded
from torchentropy.methods import HistogramMeasure, Measure, RefinedComposite
from torchentropy.methods.stopping import check_stop

_LARGE_BLOCK = 2**24


@dataclass(frozen=True, init=False)
class _CountedOffsets(RefinedComposite):
    """`RefinedComposite` of block means on a CPU, with the same values."""

    def entropies(self, x: Tensor, measure: Measure) -> Tensor:
        assert isinstance(measure, HistogramMeasure)
        # Once glibc has freed a block this large, it keeps the pages of `encode`'s temporaries.
        np.empty(_LARGE_BLOCK, np.uint8)
        try:
            counts = self._counts(x, measure)
        except Exception:  # `vmap` cannot take all code. Any other fault is raised again here.
            return super().entropies(x, measure)
        shares = counts.double() / counts.sum(-1, keepdim=True).clamp(min=1)
        return (measure.reduction.of(shares) / measure.divisor).T

    def _counts(self, x: Tensor, measure: HistogramMeasure) -> Tensor:
        """Count the symbols of all offsets, as (scales, rows, symbols)."""
        rows, channels, length = x.shape
        samples = np.zeros((rows * channels, padded(length)))
        samples[:, :length] = x.flatten(0, 1).numpy()
        sums, width = samples.copy(), 1
        counts = np.zeros((len(self.scales), rows, measure.symbols), np.int64)
        encode = torch.vmap(partial(_symbols, measure, x))
        for scale, histograms in zip(self.scales, counts, strict=True):
            check_stop()
            _widen(sums, samples, length, width, scale)
            width, (blocks, longer) = scale, divmod(length - scale + 1, scale)
            for first, stop, size in ((0, longer, blocks + 1), (longer, scale, blocks)):
                if first == stop:
                    continue
                parts = torch.empty(stop - first, rows, channels, size, dtype=x.dtype, device="cpu")
                _coarse_grain(sums, scale, first, parts.flatten(1, 2).numpy())
                symbols = encode(parts).reshape(len(parts), rows, -1).contiguous()
                if symbols.dtype != torch.int64 or not _count(symbols.numpy(), histograms):
                    raise ValueError("the symbols are not those that the measure declares")
        return torch.from_numpy(counts)


def with_counted_offsets(operation: Operation, length: int) -> Operation:
    """Give the torch back end this module's view in place of `RefinedComposite`, where it can."""
    if not isinstance(operation, Entropies) or type(operation.view) is not RefinedComposite:
        return operation
    measure = operation.measure
    if not isinstance(measure, HistogramMeasure) or _has_own_entropy(type(measure)):
        return operation
    if measure.symbols > length:  # The definition then counts only those that occur.
        return operation
    return replace(operation, view=_CountedOffsets(operation.view.scales))


def _has_own_entropy(kind: type) -> bool:
    own, plain = (getattr_static(owner, "entropy") for owner in (kind, HistogramMeasure))
    return getattr(own, "method", None) is not plain.method


def _symbols(measure: HistogramMeasure, reference: Tensor, part: Tensor) -> Tensor:
    symbols, weights = measure.encode(part, reference)
    if weights is not None:
        raise ValueError("weights are added in fixed point, by the definition")
    return symbols


@kernel
def _widen(sums: NDArray, samples: NDArray, length: int, width: int, scale: int) -> None:
    """Turn the moving sums of `width` samples into those of `scale`, from left to right."""
    for row in range(len(sums)):
        own, x = sums[row], samples[row]
        for added in range(width, scale):
            for t in range(0, length - scale + 1, WIDTH):
                store(own, t, load(own, t) + load(x, t + added))


@kernel
def _coarse_grain(sums: NDArray, scale: int, first: int, parts: NDArray) -> None:
    """Fill (offsets, rows, blocks) with the block means from the offsets that start at `first`."""
    size = parts.shape[2]
    whole = size - size % WIDTH
    for row in range(len(sums)):
        own = sums[row]
        for offset in range(len(parts)):
            part, start = parts[offset, row], first + offset
            for block in range(0, whole, WIDTH):
                store(part, block, load_apart(own, start + block * scale, scale) / scale)
            for block in range(whole, size):
                part[block] = own[start + block * scale] / scale


@kernel
def _count(symbols: NDArray, histograms: NDArray) -> bool:
    """Add (offsets, rows, vectors) to (rows, symbols). False if a symbol is out of range."""
    possible = np.uint64(histograms.shape[1])
    for offset in range(len(symbols)):
        for row in range(len(histograms)):
            histogram, own = histograms[row], symbols[offset, row]
            for t in range(len(own)):
                symbol = np.uint64(own[t])
                if symbol >= possible:
                    return False
                histogram[symbol] += 1
    return True
