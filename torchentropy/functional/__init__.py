"""Views, measures and UPEMD as plain functions: arrays or tensors in, tensors out.

Time is the last axis and every other axis is a batch. Results stay on the input's device. They are
float32 for float32 and half-precision input, and float64 for float64 and integers.
"""

from torchentropy.functional.decompositions import (
    coarse_grain,
    hierarchy,
    mode_correlations,
    upemd,
    upemd_denoise,
)
from torchentropy.functional.measures import (
    amplitude_aware_entropy,
    approximate_entropy,
    dispersion_entropy,
    diversity_entropy,
    entropies,
    fuzzy_entropy,
    multivariate_sample_entropy,
    permutation_entropy,
    sample_entropy,
    weighted_permutation_entropy,
)

__all__ = [
    "amplitude_aware_entropy",
    "approximate_entropy",
    "coarse_grain",
    "dispersion_entropy",
    "diversity_entropy",
    "entropies",
    "fuzzy_entropy",
    "hierarchy",
    "mode_correlations",
    "multivariate_sample_entropy",
    "permutation_entropy",
    "sample_entropy",
    "upemd",
    "upemd_denoise",
    "weighted_permutation_entropy",
]
