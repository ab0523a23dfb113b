"""Entropy features and fault diagnosis for vibration recordings.

Names load on first use, so importing the package, or asking for `--help`, does not import torch.
"""

from importlib import import_module
from typing import Any

_EXPORTS = {
    "methods": (
        "AmplitudeAware Approximate Composite Dispersion Diversity Fuzzy Hierarchical Multiscale "
        "MultivariateSample Permutation RefinedComposite Sample UPEMD WeightedPermutation Whole"
    ),
    "features": "Extractor preset",
    "features.transformer": "FeatureTransformer",
    "data": "Recording read",
    "diagnosis.extension": "ExtensionClassifier",
    "diagnosis.tsne": "TSNE",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
