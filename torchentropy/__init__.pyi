from . import archive, data, functional
from .archive import compute_features, extract, read_store
from .data import Recording, read
from .diagnosis.evaluation import Evaluation, evaluate
from .diagnosis.extension import ExtensionClassifier
from .diagnosis.model import Model, train
from .diagnosis.tsne import TSNE
from .diagnosis.verdicts import Verdict, diagnose
from .features import Column, Extractor, preset
from .features.transformer import FeatureTransformer
from .methods import (
    UPEMD,
    AmplitudeAware,
    Approximate,
    Composite,
    Dispersion,
    Diversity,
    Fuzzy,
    Hierarchical,
    Multiscale,
    MultivariateSample,
    Permutation,
    RefinedComposite,
    Sample,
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
    "Approximate",
    "BearingVerdict",
    "Column",
    "Composite",
    "Dispersion",
    "Diversity",
    "Evaluation",
    "ExtensionClassifier",
    "Extractor",
    "FeatureTransformer",
    "Fleet",
    "Fuzzy",
    "Hierarchical",
    "Machine",
    "Model",
    "Multiscale",
    "MultivariateSample",
    "Permutation",
    "Reading",
    "Recording",
    "RefinedComposite",
    "Sample",
    "Verdict",
    "WeightedPermutation",
    "Whole",
    "analyse_bearing",
    "archive",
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
