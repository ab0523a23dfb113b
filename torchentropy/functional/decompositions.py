"""The series that the views derive, and UPEMD, for callers who want the samples themselves."""

from dataclasses import dataclass

import torch
from torch import Tensor

from torchentropy.backends.operations import Decomposition, Reconstruction, result_dtype
from torchentropy.functional.calls import Call, Shape, is_known
from torchentropy.functional.inputs import Samples, as_tensor, run
from torchentropy.methods import UPEMD, Hierarchical
from torchentropy.methods.numerics import total
from torchentropy.methods.settings import integer
from torchentropy.methods.upemd import correlation


def hierarchy(x: Samples, levels: int = 3, *, decimate: bool = False) -> Tensor:
    """Split series into the last-level nodes of a tree of half sums and half differences.

    Args:
        x: Samples of shape (..., time).
        levels: Depth of the tree.
        decimate: Halve the length at each level.

    Returns:
        A tensor of shape (..., 2**levels, shorter time).

    Raises:
        ValueError: A setting is out of range, or the samples are too few or not real.

    >>> hierarchy([1, 3, 7, 15], levels=1)
    tensor([[ 2.,  5., 11.],
            [-1., -2., -4.]], dtype=torch.float64)
    """
    return HierarchyCall(Hierarchical(levels, decimate)).apply(as_tensor(x))


def coarse_grain(x: Samples, scale: int, offset: int = 0) -> Tensor:
    """Average consecutive blocks of samples.

    Args:
        x: Samples of shape (..., time).
        scale: Samples in a block.
        offset: Where the first block starts, below `scale`.

    Returns:
        A tensor of shape (..., blocks).

    Raises:
        ValueError: A setting is out of range, or the samples are too few or not real.

    >>> coarse_grain([1, 3, 7, 15, 31], scale=2, offset=1)
    tensor([ 5., 23.], dtype=torch.float64)
    """
    scale = integer("scale", scale, 1)
    return CoarseGrainCall(scale, integer("offset", offset, 0, scale - 1)).apply(as_tensor(x))


def upemd(
    x: Samples,
    rows: int = 11,
    *,
    sifts: int = 10,
    phases: int = 8,
    amplitude: float = 0.2,
    backend: str = "auto",
) -> Tensor:
    """Split series into modes by uniform-phase empirical mode decomposition.

    After Wang, Hu and Lo (2018).

    Args:
        x: Samples of shape (..., time).
        rows: The modes and the residue together. A series of N samples gives at most ⌊log2 N⌋.
        sifts: Sifting passes for each mask.
        phases: Masks for each mode.
        amplitude: The masks' amplitude, in standard deviations of what is left to decompose.
        backend: "auto", "torch", "numba" or "cuda".

    Returns:
        A tensor of shape (..., rows, time): the modes, fastest first, and then the residue. They
        add up to `x`.

    Raises:
        ValueError: A setting is out of range, or the samples are too few or not real.

    >>> upemd(torch.randn(3, 512)).shape
    torch.Size([3, 9, 512])
    """
    settings = UPEMD(rows=rows, sifts=sifts, phases=phases, amplitude=amplitude)
    return run(Decomposition(settings), x, backend)


def upemd_denoise(
    x: Samples,
    keep: int = 4,
    *,
    rows: int = 11,
    sifts: int = 10,
    phases: int = 8,
    amplitude: float = 0.2,
    backend: str = "auto",
) -> Tensor:
    """Denoise series by adding the UPEMD modes with the largest signed correlation with each.

    The residue does not compete. It takes windows or whole recordings, and never holds the modes of
    the whole batch.

    Args:
        x: Samples of shape (..., time).
        keep: How many modes to add, below `rows`.
        rows: The modes and the residue together.
        sifts: Sifting passes for each mask.
        phases: Masks for each mode.
        amplitude: The masks' amplitude, in standard deviations of what is left to decompose.
        backend: "auto", "torch", "numba" or "cuda".

    Returns:
        A tensor of the shape of `x`.

    Raises:
        ValueError: A setting is out of range, or the samples are too few or not real.

    >>> upemd_denoise(torch.randn(2, 4096)).shape
    torch.Size([2, 4096])
    """
    settings = UPEMD(rows=rows, sifts=sifts, phases=phases, amplitude=amplitude, keep=keep)
    return run(Reconstruction(settings), x, backend)


def mode_correlations(modes: Samples, x: Samples) -> Tensor:
    """Compute Pearson's correlation of each mode with its series.

    Args:
        modes: Modes of shape (..., rows, time).
        x: Samples of shape (..., time).

    Returns:
        A tensor of shape (..., rows), with 0 for a constant.

    Raises:
        ValueError: The shapes do not match, or there are fewer than 2 samples.

    >>> mode_correlations([[1, 2, 3], [3, 2, 1]], [2, 4, 6])
    tensor([ 1.0000, -1.0000], dtype=torch.float64)
    """
    return CorrelationsCall().apply(as_tensor(x), as_tensor(modes))


@dataclass(frozen=True)
class HierarchyCall(Call):
    """The call of `hierarchy`."""

    view: Hierarchical

    def compute(self, x: Tensor, other: Tensor | None = None) -> Tensor:
        self.shape(x.shape)
        return self.view.split(x.double(), range(self.view.levels)).to(result_dtype(x))

    def shape(self, x: Shape, other: Shape | None = None) -> Shape:
        nodes = 2**self.view.levels
        _check_length(x, nodes)
        return *x[:-1], nodes, x[-1] // nodes if self.view.decimate else x[-1] - nodes + 1


@dataclass(frozen=True)
class CoarseGrainCall(Call):
    """The call of `coarse_grain`."""

    scale: int
    offset: int

    def compute(self, x: Tensor, other: Tensor | None = None) -> Tensor:
        self.shape(x.shape)
        blocks = x[..., self.offset :].unfold(-1, self.scale, self.scale)
        return (total(blocks.double()) / self.scale).to(result_dtype(x))

    def shape(self, x: Shape, other: Shape | None = None) -> Shape:
        _check_length(x, self.offset + self.scale)
        return *x[:-1], (x[-1] - self.offset) // self.scale


@dataclass(frozen=True)
class CorrelationsCall(Call):
    """The call of `mode_correlations`, whose other tensor is the modes."""

    def compute(self, x: Tensor, other: Tensor | None = None) -> Tensor:
        assert other is not None
        self.shape(x.shape, other.shape)
        return correlation(other.double(), x.to(torch.float64).unsqueeze(-2)).to(result_dtype(x))

    def shape(self, x: Shape, other: Shape | None = None) -> Shape:
        assert other is not None
        _check_length(x, 2)
        if len(other) != len(x) + 1 or (*other[:-2], other[-1]) != tuple(x):
            raise ValueError(
                f"modes of shape (..., rows, time) must match samples of shape {tuple(x)}, "
                f"got {tuple(other)}"
            )
        return other[:-1]


def _check_length(shape: Shape, needed: int) -> None:
    if not shape or (is_known(shape[-1]) and shape[-1] < needed):
        raise ValueError(f"at least {needed} samples are needed, got shape {tuple(shape)}")
