from . import archive, data, functional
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

__all__ = [
    "TSNE",
    "UPEMD",
    "AmplitudeAware",
    "Approximate",
    "Column",
    "Composite",
    "Dispersion",
    "Diversity",
    "Evaluation",
    "ExtensionClassifier",
    "Extractor",
    "FeatureTransformer",
    "Fuzzy",
    "Hierarchical",
    "Model",
    "Multiscale",
    "MultivariateSample",
    "Permutation",
    "Recording",
    "RefinedComposite",
    "Sample",
    "Verdict",
    "WeightedPermutation",
    "Whole",
    "archive",
    "data",
    "diagnose",
    "evaluate",
    "functional",
    "preset",
    "read",
    "train",
]
