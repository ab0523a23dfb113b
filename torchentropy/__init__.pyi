from . import archive, data, functional
from .archive import compute_features, extract, read_store
from .comparison import Comparison, compare
from .data import Recording, read
from .diagnosis.evaluation.evaluate import Evaluation, evaluate
from .diagnosis.heads.extension import ExtensionClassifier
from .diagnosis.heads.tsne import TSNE
from .diagnosis.judging.diagnose import diagnose
from .diagnosis.model import Model
from .diagnosis.training import train
from .diagnosis.verdicts import Verdict
from .features import Column, Extractor, preset
from .features.transformer import FeatureTransformer
from .methods import (
    UPEMD,
    AmplitudeAware,
    Apply,
    Approximate,
    Attention,
    BlockVariance,
    Bubble,
    Composite,
    Decompose,
    Dispersion,
    Diversity,
    Envelope,
    FluctuationDispersion,
    Fuzzy,
    FuzzyDispersion,
    Hierarchical,
    Increment,
    Modes,
    Multiscale,
    MultivariateSample,
    Permutation,
    PowerSpectral,
    RefinedComposite,
    Sample,
    Slope,
    TimeShift,
    VariationalModes,
    WaveletPacket,
    WeightedPermutation,
    Whole,
)
from .monitoring.bearing.analysis import analyse_bearing
from .monitoring.bearing.verdict import BearingVerdict
from .monitoring.fleet import monitor
from .monitoring.results import Fleet, Machine, Reading

__all__ = [
    "TSNE",
    "UPEMD",
    "AmplitudeAware",
    "Apply",
    "Approximate",
    "Attention",
    "BearingVerdict",
    "BlockVariance",
    "Bubble",
    "Column",
    "Comparison",
    "Composite",
    "Decompose",
    "Dispersion",
    "Diversity",
    "Envelope",
    "Evaluation",
    "ExtensionClassifier",
    "Extractor",
    "FeatureTransformer",
    "Fleet",
    "FluctuationDispersion",
    "Fuzzy",
    "FuzzyDispersion",
    "Hierarchical",
    "Increment",
    "Machine",
    "Model",
    "Modes",
    "Multiscale",
    "MultivariateSample",
    "Permutation",
    "PowerSpectral",
    "Reading",
    "Recording",
    "RefinedComposite",
    "Sample",
    "Slope",
    "TimeShift",
    "VariationalModes",
    "Verdict",
    "WaveletPacket",
    "WeightedPermutation",
    "Whole",
    "analyse_bearing",
    "archive",
    "compare",
    "compute_features",
    "data",
    "diagnose",
    "evaluate",
    "extract",
    "functional",
    "monitor",
    "preset",
    "read",
    "read_store",
    "train",
]
