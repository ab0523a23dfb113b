"""The methods: each view, each measure and UPEMD as frozen settings with a torch definition."""

from torchentropy.methods.attention import Attention
from torchentropy.methods.dispersion import (
    FluctuationDispersion,
    FuzzyDispersion,
    MultivariateDispersion,
)
from torchentropy.methods.functions import Apply, Decompose
from torchentropy.methods.histogram import Dispersion, Diversity, HistogramMeasure
from torchentropy.methods.lempel_ziv import LempelZiv
from torchentropy.methods.measure import Measure
from torchentropy.methods.ordinal import AmplitudeAware, Bubble, Permutation, WeightedPermutation
from torchentropy.methods.pairwise import (
    Approximate,
    CrossSample,
    Fuzzy,
    MultivariateSample,
    Sample,
)
from torchentropy.methods.phase import Phase
from torchentropy.methods.registry import MissingClassError
from torchentropy.methods.settings import Configurable
from torchentropy.methods.spectral import PowerSpectral
from torchentropy.methods.steps import Increment, Slope
from torchentropy.methods.upemd import UPEMD
from torchentropy.methods.views import (
    BlockVariance,
    Composite,
    DecomposingView,
    Envelope,
    Hierarchical,
    Modes,
    Multiscale,
    RefinedComposite,
    TimeShift,
    VariationalModes,
    View,
    WaveletPacket,
    Whole,
)

__all__ = [
    "UPEMD",
    "AmplitudeAware",
    "Apply",
    "Approximate",
    "Attention",
    "BlockVariance",
    "Bubble",
    "Composite",
    "Configurable",
    "CrossSample",
    "Decompose",
    "DecomposingView",
    "Dispersion",
    "Diversity",
    "Envelope",
    "FluctuationDispersion",
    "Fuzzy",
    "FuzzyDispersion",
    "Hierarchical",
    "HistogramMeasure",
    "Increment",
    "LempelZiv",
    "Measure",
    "MissingClassError",
    "Modes",
    "Multiscale",
    "MultivariateDispersion",
    "MultivariateSample",
    "Permutation",
    "Phase",
    "PowerSpectral",
    "RefinedComposite",
    "Sample",
    "Slope",
    "TimeShift",
    "VariationalModes",
    "View",
    "WaveletPacket",
    "WeightedPermutation",
    "Whole",
]
