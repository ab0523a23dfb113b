"""The series that the views derive, and UPEMD, for callers who want the samples themselves."""

import torch
from torch import Tensor

from torchentropy.backends.operations import Decomposition, Reconstruction, result_dtype
from torchentropy.functional.inputs import Samples, as_tensor, run
from torchentropy.methods import UPEMD, Hierarchical
from torchentropy.methods.numerics import total
from torchentropy.methods.settings import integer
from torchentropy.methods.upemd import correlation


def hierarchy(x: Samples, levels: int = 3, *, decimate: bool = False) -> Tensor:
    """The last-level nodes of the hierarchy: (..., time) to (..., 2**levels, shorter time).

    >>> hierarchy([1, 3, 7, 15], levels=1)
    tensor([[ 2.,  5., 11.],
            [-1., -2., -4.]], dtype=torch.float64)
    """
    view = Hierarchical(levels, decimate)
    x = _at_least(x, view.shortest_window(1))
    return view.split(x.double(), range(view.levels)).to(result_dtype(x))


def coarse_grain(x: Samples, scale: int, offset: int = 0) -> Tensor:
    """The means of consecutive blocks of `scale` samples, starting at `offset`.

    >>> coarse_grain([1, 3, 7, 15, 31], scale=2, offset=1)
    tensor([ 5., 23.], dtype=torch.float64)
    """
    scale = integer("scale", scale, 1)
    offset = integer("offset", offset, 0, scale - 1)
    x = _at_least(x, offset + scale)
    blocks = x[..., offset:].unfold(-1, scale, scale)
    return (total(blocks.double()) / scale).to(result_dtype(x))


def upemd(
    x: Samples,
    rows: int = 11,
    *,
    sifts: int = 10,
    phases: int = 8,
    amplitude: float = 0.2,
    backend: str = "auto",
) -> Tensor:
    """Uniform-phase empirical mode decomposition: (..., time) to (..., rows, time).

    The rows are the modes, fastest first, and then the residue; they add up to `x`. A series of N
    samples gives at most ⌊log2 N⌋ rows. `UPEMD` describes the settings. After Wang, Hu and Lo
    (2018).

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
    """The sum of the `keep` UPEMD modes with the largest signed correlation with each series.

    The residue does not compete. It takes windows or whole recordings, and never holds the modes of
    the whole batch.

    >>> upemd_denoise(torch.randn(2, 4096)).shape
    torch.Size([2, 4096])
    """
    settings = UPEMD(rows=rows, sifts=sifts, phases=phases, amplitude=amplitude, keep=keep)
    return run(Reconstruction(settings), x, backend)


def mode_correlations(modes: Samples, x: Samples) -> Tensor:
    """Pearson's correlation of each row of (..., rows, time) with (..., time); 0 for a constant.

    >>> mode_correlations([[1, 2, 3], [3, 2, 1]], [2, 4, 6])
    tensor([ 1.0000, -1.0000], dtype=torch.float64)
    """
    modes, x = as_tensor(modes), _at_least(x, 2)
    if modes.ndim != x.ndim + 1 or (*modes.shape[:-2], modes.shape[-1]) != x.shape:
        raise ValueError(
            f"modes of shape (..., rows, time) must match samples of shape {tuple(x.shape)}, "
            f"got {tuple(modes.shape)}"
        )
    return correlation(modes.double(), x.to(torch.float64).unsqueeze(-2)).to(result_dtype(x))


def _at_least(x: Samples, needed: int) -> Tensor:
    x = as_tensor(x)
    if x.ndim == 0 or x.shape[-1] < needed:
        raise ValueError(f"at least {needed} samples are needed, got shape {tuple(x.shape)}")
    return x
