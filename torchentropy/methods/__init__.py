"""The methods: each view, each measure and UPEMD as frozen settings with a torch definition."""

from torchentropy.methods.histogram import Dispersion, Diversity, HistogramMeasure
from torchentropy.methods.measure import Measure
from torchentropy.methods.ordinal import AmplitudeAware, Permutation, WeightedPermutation
from torchentropy.methods.pairwise import Approximate, Fuzzy, MultivariateSample, Sample
from torchentropy.methods.registry import MissingClassError
from torchentropy.methods.settings import Configurable
from torchentropy.methods.upemd import UPEMD
from torchentropy.methods.views import (
    Composite,
    Hierarchical,
    Multiscale,
    RefinedComposite,
    View,
    Whole,
)

__all__ = [
    "UPEMD",
    "AmplitudeAware",
    "Approximate",
    "Composite",
    "Configurable",
    "Dispersion",
    "Diversity",
    "Fuzzy",
    "Hierarchical",
    "HistogramMeasure",
    "Measure",
    "MissingClassError",
    "Multiscale",
    "MultivariateSample",
    "Permutation",
    "RefinedComposite",
    "Sample",
    "View",
    "WeightedPermutation",
    "Whole",
]
