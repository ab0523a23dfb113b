"""The recipes of the literature, and the default for diagnosis, by name."""

from torchentropy.features.blocks import Block
from torchentropy.features.companions import Burstiness, SpectralShape, Spectrum, TimeStatistics
from torchentropy.features.extractor import Extractor
from torchentropy.features.ripple import Ripple
from torchentropy.methods import (
    UPEMD,
    AmplitudeAware,
    Composite,
    Dispersion,
    Diversity,
    FluctuationDispersion,
    Fuzzy,
    Hierarchical,
    Measure,
    Modes,
    Multiscale,
    MultivariateSample,
    Permutation,
    RefinedComposite,
    Sample,
    View,
)

_RECIPES: dict[str, list[Block | tuple[View, Measure]]] = {
    "mhde": [(Hierarchical(), Diversity())],
    "hde": [(Hierarchical(decimate=True), Diversity())],
    # Diversity, as in the paper of `mhde`. Elsewhere these letters often mean dispersion.
    "mde": [(Multiscale(8), Diversity())],
    "mhpe": [(Hierarchical(), Permutation(dimension=4))],
    "mhfe": [(Hierarchical(), Fuzzy(tolerance=0.15))],
    "mhse": [(Hierarchical(), Sample(tolerance=0.15))],
    "imvmaape": [(Composite(20), AmplitudeAware(pooled=True))],
    "mvmaape": [(Multiscale(20), AmplitudeAware(pooled=True))],
    "maape": [(Multiscale(20), AmplitudeAware())],
    "mse": [(Multiscale(20), Sample(tolerance=0.15))],
    "mpe": [(Multiscale(20), Permutation(dimension=4))],
    "mfe": [(Multiscale(20), Fuzzy(tolerance=0.15))],
    "rcmde": [(RefinedComposite(20), Dispersion())],
    "rcmfde": [(RefinedComposite(20), FluctuationDispersion())],
    "mvmse": [(Multiscale(20), MultivariateSample(tolerance=0.15))],
    "upemd-imvmaape": [(Composite(20), AmplitudeAware(pooled=True))],
    "upemd-pe": [(Modes(), Permutation(dimension=4))],
    "spectrum": [Spectrum()],
    "diagnosis": [
        (Hierarchical(), Diversity()),
        SpectralShape(256),  # Resonances, which stay put when the speed changes.
        SpectralShape(512),  # Lines.
        Burstiness(),
        TimeStatistics(),
    ],
    "resonance": [
        (Hierarchical(), Diversity()),
        SpectralShape(256),
        Ripple(),
        Burstiness(),
        TimeStatistics(),
    ],
}

PRESET_NAMES = tuple(_RECIPES)


def preset(name: str, center: bool = True, backend: str = "auto") -> Extractor:
    """Build the `Extractor` of a named recipe.

    Args:
        name: The recipe, such as "mhde" or "imvmaape", in any letter case.
        center: First remove each channel's mean from each window.
        backend: "auto", "torch", "numba" or "cuda".

    Returns:
        A new extractor, with the recipe's name.

    Raises:
        ValueError: There is no such recipe or back end.

    >>> preset("mhde").feature_names(["DE"])[:2]
    ['mhde.DE.node0', 'mhde.DE.node1']
    """
    key = str(name).lower()
    if key not in _RECIPES:
        raise ValueError(f"unknown preset {name!r}; choose one of {', '.join(PRESET_NAMES)}")
    denoise = UPEMD() if key == "upemd-imvmaape" else None
    return Extractor(_RECIPES[key], name=key, center=center, denoise=denoise, backend=backend)
