"""The measures' kernels, each in the module of its name or of the measure that it varies."""

from torchentropy import methods
from torchentropy.backends.cpu.measures import (
    attention,
    bubble,
    dispersion,
    diversity,
    fuzzy,
    fuzzy_dispersion,
    increment,
    lempel_ziv,
    permutation,
    phase,
    sample,
    slope,
    spectral,
)
from torchentropy.backends.cpu.tallies import Kernel

#: By exact type, since a subclass is another measure.
KERNELS: dict[type, Kernel] = {
    methods.AmplitudeAware: permutation.AMPLITUDE_AWARE,
    methods.Approximate: sample.APPROXIMATE,
    methods.Attention: attention.ATTENTION,
    methods.Bubble: bubble.BUBBLE,
    methods.CrossSample: sample.CROSS_SAMPLE,
    methods.Dispersion: dispersion.DISPERSION,
    methods.Diversity: diversity.DIVERSITY,
    methods.FluctuationDispersion: dispersion.FLUCTUATION_DISPERSION,
    methods.Fuzzy: fuzzy.FUZZY,
    methods.FuzzyDispersion: fuzzy_dispersion.FUZZY_DISPERSION,
    methods.Increment: increment.INCREMENT,
    methods.LempelZiv: lempel_ziv.LEMPEL_ZIV,
    methods.MultivariateDispersion: dispersion.MULTIVARIATE_DISPERSION,
    methods.MultivariateSample: sample.MULTIVARIATE_SAMPLE,
    methods.Permutation: permutation.PERMUTATION,
    methods.Phase: phase.PHASE,
    methods.Sample: sample.SAMPLE,
    methods.Slope: slope.SLOPE,
    methods.PowerSpectral: spectral.POWER_SPECTRAL,
    methods.WeightedPermutation: permutation.WEIGHTED_PERMUTATION,
}
