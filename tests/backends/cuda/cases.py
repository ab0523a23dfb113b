"""Operations and windows that between them reach every part of the kernels."""

import numpy as np
import torch

import torchentropy as te
from tests.backends.contract.cases import noise
from tests.backends.contract.summaries import BLOCKS
from torchentropy.backends import cuda, reference
from torchentropy.backends.operations import Decomposition, Entropies, Reconstruction
from torchentropy.cli.info import preset_operations
from torchentropy.features.companions import summaries_of

PRESET_OPERATIONS = [operation for _, operation in preset_operations()]

EVERY_KERNEL = [
    Entropies(te.Hierarchical(), te.Diversity(), True),
    Entropies(te.Hierarchical(2, decimate=True), te.Diversity(), True),
    Entropies(te.Hierarchical(2), te.Permutation(dimension=4)),
    Entropies(te.Composite((2, 3, 7)), te.AmplitudeAware(pooled=True), True),
    Entropies(te.Composite((2, 3)), te.WeightedPermutation(dimension=8, delay=2)),
    Entropies(te.RefinedComposite((1, 3)), te.Dispersion(pooled=True)),
    Entropies(te.BlockVariance((2, 7)), te.FluctuationDispersion(pooled=True)),
    Entropies(te.Composite((1, 3)), te.FuzzyDispersion(dimension=2, classes=200)),
    Entropies(te.TimeShift((1, 3)), te.Slope(pooled=True), True),
    Entropies(te.Hierarchical(1), te.Increment()),
    Entropies(te.Composite((1, 3)), te.Phase(entropy="renyi", order=3)),
    Entropies(te.Composite((1, 3)), te.MultivariateDispersion()),
    Entropies(te.RefinedComposite((1, 3)), te.Bubble(dimension=4)),
    Entropies(te.TimeShift((1, 2, 35)), te.Attention()),
    Entropies(te.Composite((2, 5)), te.PowerSpectral()),
    Entropies(te.Hierarchical(1), te.Sample(tolerance=0.5)),
    Entropies(te.RefinedComposite((1, 2)), te.Fuzzy()),
    Entropies(te.Composite(2), te.Approximate()),
    Entropies(te.Multiscale(2), te.MultivariateSample(tolerance=1.0)),
    summaries_of(BLOCKS, 2048)[1],
    Decomposition(te.UPEMD(rows=3, sifts=2, phases=2)),
    Reconstruction(te.UPEMD(rows=3, sifts=1, phases=2, keep=1)),
]


def awkward_windows(length, dtype=np.float32):
    """Noise, a window with a gap, and one of few levels with a flat channel."""
    windows = noise(3, 2, length, dtype=dtype)
    windows[1, 1, length // 2] = np.nan
    windows[2, 0], windows[2, 1] = np.round(windows[2, 0]), 0.25
    return torch.from_numpy(windows)


def assert_matches_torch(operation, windows, tolerance=1e-4):
    """Run the kernel with no probe before it. UPEMD is compared on the first two windows."""
    actual = cuda.run(operation, windows).cpu()
    expected = reference.run(operation, windows.cpu())
    if isinstance(operation, Decomposition | Reconstruction):
        # On a plateau, rounding decides which samples are extrema.
        actual, expected = actual[:2], expected[:2]
    torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance, equal_nan=True)
