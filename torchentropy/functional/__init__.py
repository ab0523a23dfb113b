"""Views, measures and UPEMD as plain functions: arrays or tensors in, tensors out.

Time is the last axis and every other axis is a batch. Results stay on the input's device. They are
float32 for float32 and half-precision input, and float64 for float64 and integers.
"""

from torchentropy.common import torch_hooks
from torchentropy.functional.counting import probabilities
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
    attention_entropy,
    bubble_entropy,
    cross_sample_entropy,
    dispersion_entropy,
    diversity_entropy,
    entropies,
    fluctuation_dispersion_entropy,
    fuzzy_dispersion_entropy,
    fuzzy_entropy,
    increment_entropy,
    lempel_ziv_complexity,
    multivariate_dispersion_entropy,
    multivariate_sample_entropy,
    permutation_entropy,
    phase_entropy,
    sample_entropy,
    slope_entropy,
    spectral_entropy,
    weighted_permutation_entropy,
)

__all__ = [
    "amplitude_aware_entropy",
    "approximate_entropy",
    "attention_entropy",
    "bubble_entropy",
    "coarse_grain",
    "cross_sample_entropy",
    "dispersion_entropy",
    "diversity_entropy",
    "entropies",
    "fluctuation_dispersion_entropy",
    "fuzzy_dispersion_entropy",
    "fuzzy_entropy",
    "hierarchy",
    "increment_entropy",
    "lempel_ziv_complexity",
    "mode_correlations",
    "multivariate_dispersion_entropy",
    "multivariate_sample_entropy",
    "permutation_entropy",
    "phase_entropy",
    "probabilities",
    "sample_entropy",
    "slope_entropy",
    "spectral_entropy",
    "upemd",
    "upemd_denoise",
    "weighted_permutation_entropy",
]

# Another library's import hook may have loaded torch past ours.
torch_hooks.register()
