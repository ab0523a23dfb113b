"""Entropies of (..., time) samples, as given: no mean is removed."""

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from torchentropy.backends.operations import Entropies, result_dtype
from torchentropy.functional.calls import is_watched
from torchentropy.functional.inputs import Samples, as_tensor, check_pair, run
from torchentropy.methods import (
    AmplitudeAware,
    Approximate,
    Attention,
    Bubble,
    CrossSample,
    Dispersion,
    Diversity,
    FluctuationDispersion,
    Fuzzy,
    FuzzyDispersion,
    Increment,
    LempelZiv,
    Measure,
    MultivariateDispersion,
    MultivariateSample,
    Permutation,
    Phase,
    PowerSpectral,
    Sample,
    Slope,
    View,
    WeightedPermutation,
    Whole,
)


def entropies(x: Samples, view: View, measure: Measure, *, backend: str = "auto") -> Tensor:
    """Compute a measure of each series of a view.

    Args:
        x: Samples of shape (..., time), or (..., channels, time) for a pooled or multivariate
            measure.
        view: The series to derive, such as `Multiscale(5)`.
        measure: The entropy to take of each, such as `Permutation()`.
        backend: "auto", "torch", "numba" or "cuda".

    Returns:
        A tensor of shape (..., outputs).

    Raises:
        ValueError: The view and the measure do not go together, or the samples are too few or not
            real.

    >>> from torchentropy import Multiscale, Permutation
    >>> entropies([4, 7, 9, 10, 6, 11, 3, 8], Multiscale(2), Permutation(dimension=2))
    tensor([0.5983, 0.6365], dtype=torch.float64)
    """
    check_pair(view, measure)
    return run(Entropies(view, measure), x, backend)


def _of_whole(x: Samples, backend: str, kind: type[Measure], **settings: Any) -> Tensor:
    if is_dynamo_compiling():
        from torchentropy.functional.compiling import constant

        return run(Entropies(Whole(), constant(kind, settings)), x, backend, squeeze=True)
    try:
        operation = _whole(kind, **settings)
    except TypeError:  # A setting cannot be hashed, and the measure will say what it should be.
        operation = _whole.__wrapped__(kind, **settings)
    return run(operation, x, backend, squeeze=True)


@lru_cache(maxsize=256, typed=True)
def _whole(kind: type[Measure], **settings: Any) -> Entropies:
    return Entropies(Whole(), kind(**settings))


def diversity_entropy(
    x: Samples,
    dimension: int = 4,
    bins: int = 30,
    *,
    delay: int = 1,
    entropy: str = "shannon",
    order: float = 2.0,
    backend: str = "auto",
) -> Tensor:
    """Compute diversity entropy: the spread of the cosines between consecutive vectors.

    It is H / ln(bins) of their histogram. Pairs with a zero vector are left out. An offset pushes
    every cosine toward 1, so remove the mean first, as `Extractor` does. After Wang, Si and Li
    (2021).

    Args:
        x: Samples of shape (..., time).
        dimension: Samples in a vector.
        bins: Equal bins on [-1, 1].
        delay: The distance between a vector's samples.
        entropy: "shannon", "renyi", "tsallis" or "reverse".
        order: The order q of Rényi's or Tsallis's entropy.
        backend: "auto", "torch", "numba" or "cuda".

    Returns:
        One value for each series, of shape (...).

    Raises:
        ValueError: A setting is out of range, or the samples are too few or not real.

    >>> diversity_entropy([1] * 9 + [-1, 1, -1, 1], dimension=3, bins=4)
    tensor(0.7855, dtype=torch.float64)
    """
    return _of_whole(
        x,
        backend,
        Diversity,
        dimension=dimension,
        bins=bins,
        delay=delay,
        entropy=entropy,
        order=order,
    )


def permutation_entropy(
    x: Samples,
    dimension: int = 3,
    delay: int = 1,
    normalize: bool = False,
    *,
    entropy: str = "shannon",
    order: float = 2.0,
    backend: str = "auto",
) -> Tensor:
    """Compute permutation entropy: H = -Σ p ln p of the ordinal patterns.

    Equal values rank by position. After Bandt and Pompe (2002).

    Args:
        x: Samples of shape (..., time).
        dimension: Samples in a vector.
        delay: The distance between a vector's samples.
        normalize: Divide by the largest value, which for H is ln(dimension!).
        entropy: "shannon", "renyi", "tsallis" or "reverse".
        order: The order q of Rényi's or Tsallis's entropy.
        backend: "auto", "torch", "numba" or "cuda".

    Returns:
        One value for each series, of shape (...).

    Raises:
        ValueError: A setting is out of range, or the samples are too few or not real.

    >>> permutation_entropy([0, 0, 0, 2, 2, 1, 0, 0], dimension=4)
    tensor(1.3322, dtype=torch.float64)
    """
    return _of_whole(
        x,
        backend,
        Permutation,
        dimension=dimension,
        delay=delay,
        normalize=normalize,
        entropy=entropy,
        order=order,
    )


def weighted_permutation_entropy(
    x: Samples,
    dimension: int = 3,
    delay: int = 1,
    normalize: bool = False,
    *,
    entropy: str = "shannon",
    order: float = 2.0,
    backend: str = "auto",
) -> Tensor:
    """Compute permutation entropy with each vector weighted by its variance.

    After Fadlallah et al. (2013).

    Args:
        x: Samples of shape (..., time).
        dimension: Samples in a vector.
        delay: The distance between a vector's samples.
        normalize: Divide by the largest value, which for H is ln(dimension!).
        entropy: "shannon", "renyi", "tsallis" or "reverse".
        order: The order q of Rényi's or Tsallis's entropy.
        backend: "auto", "torch", "numba" or "cuda".

    Returns:
        One value for each series, of shape (...).

    Raises:
        ValueError: A setting is out of range, or the samples are too few or not real.

    >>> weighted_permutation_entropy([4, 7, 9, 10, 6, 11, 3])
    tensor(0.9801, dtype=torch.float64)
    """
    return _of_whole(
        x,
        backend,
        WeightedPermutation,
        dimension=dimension,
        delay=delay,
        normalize=normalize,
        entropy=entropy,
        order=order,
    )


def amplitude_aware_entropy(
    x: Samples,
    dimension: int = 5,
    delay: int = 1,
    normalize: bool = False,
    *,
    amplitude_weight: float = 0.5,
    entropy: str = "shannon",
    order: float = 2.0,
    backend: str = "auto",
) -> Tensor:
    """Compute permutation entropy with each vector weighted by its mean size and its mean step.

    The weight is A·mean|v[j]| + (1 - A)·mean|v[j+1] - v[j]|. Equal values rank by position. After
    Azami and Escudero (2016).

    Args:
        x: Samples of shape (..., time).
        dimension: Samples in a vector.
        delay: The distance between a vector's samples.
        normalize: Divide by the largest value, which for H is ln(dimension!).
        amplitude_weight: A, from 0 to 1.
        entropy: "shannon", "renyi", "tsallis" or "reverse".
        order: The order q of Rényi's or Tsallis's entropy.
        backend: "auto", "torch", "numba" or "cuda".

    Returns:
        One value for each series, of shape (...).

    Raises:
        ValueError: A setting is out of range, or the samples are too few or not real.

    >>> amplitude_aware_entropy([4, 7, 9, 10, 6, 11, 3], dimension=3)
    tensor(1.0723, dtype=torch.float64)
    """
    return _of_whole(
        x,
        backend,
        AmplitudeAware,
        dimension=dimension,
        delay=delay,
        normalize=normalize,
        amplitude_weight=amplitude_weight,
        entropy=entropy,
        order=order,
    )


def dispersion_entropy(
    x: Samples,
    dimension: int = 3,
    classes: int = 6,
    *,
    delay: int = 1,
    normalize: bool = False,
    entropy: str = "shannon",
    order: float = 2.0,
    backend: str = "auto",
) -> Tensor:
    """Compute dispersion entropy: H of the words of amplitude classes ⌊classes·Φ((x - μ)/σ)⌋.

    After Rostaghi and Azami (2016).

    Args:
        x: Samples of shape (..., time).
        dimension: Letters in a word.
        classes: Amplitude classes.
        delay: The distance between a vector's samples.
        normalize: Divide by the largest value, which for H is dimension·ln(classes).
        entropy: "shannon", "renyi", "tsallis" or "reverse".
        order: The order q of Rényi's or Tsallis's entropy.
        backend: "auto", "torch", "numba" or "cuda".

    Returns:
        One value for each series, of shape (...).

    Raises:
        ValueError: A setting is out of range, or the samples are too few or not real.

    >>> dispersion_entropy([9, 8, 1, 12, 5, -3, 1.5, 8.01, 2.99, 4, -1, 10], 2, classes=3)
    tensor(1.8462, dtype=torch.float64)
    """
    return _of_whole(
        x,
        backend,
        Dispersion,
        dimension=dimension,
        classes=classes,
        delay=delay,
        normalize=normalize,
        entropy=entropy,
        order=order,
    )


def fluctuation_dispersion_entropy(
    x: Samples,
    dimension: int = 3,
    classes: int = 6,
    *,
    delay: int = 1,
    normalize: bool = False,
    entropy: str = "shannon",
    order: float = 2.0,
    backend: str = "auto",
) -> Tensor:
    """Compute fluctuation dispersion entropy: H of the words of steps between amplitude classes.

    The classes are those of `dispersion_entropy`. After Azami and Escudero (2018).

    Args:
        x: Samples of shape (..., time).
        dimension: Samples in a vector, which has one step fewer.
        classes: Amplitude classes.
        delay: The distance between a vector's samples.
        normalize: Divide by the largest value, which for H is (dimension - 1)·ln(2·classes - 1).
        entropy: "shannon", "renyi", "tsallis" or "reverse".
        order: The order q of Rényi's or Tsallis's entropy.
        backend: "auto", "torch", "numba" or "cuda".

    Returns:
        One value for each series, of shape (...).

    Raises:
        ValueError: A setting is out of range, or the samples are too few or not real.

    >>> fluctuation_dispersion_entropy([3, 4.5, 6.2, 5.1, 3.2, 1.2, 3.5, 5.6, 4.9, 8.4], classes=2)
    tensor(1.5596, dtype=torch.float64)
    """
    settings = {"dimension": dimension, "classes": classes, "delay": delay, "normalize": normalize}
    return _of_whole(x, backend, FluctuationDispersion, entropy=entropy, order=order, **settings)


def fuzzy_dispersion_entropy(
    x: Samples,
    dimension: int = 3,
    classes: int = 6,
    *,
    delay: int = 1,
    normalize: bool = False,
    entropy: str = "shannon",
    order: float = 2.0,
    backend: str = "auto",
) -> Tensor:
    """Compute dispersion entropy with each sample shared linearly between its two nearest classes.

    A word weighs the product of its samples' shares. After Rostaghi et al. (2022).

    Args:
        x: Samples of shape (..., time).
        dimension: Letters in a word.
        classes: Amplitude classes.
        delay: The distance between a vector's samples.
        normalize: Divide by the largest value, which for H is dimension·ln(classes).
        entropy: "shannon", "renyi", "tsallis" or "reverse".
        order: The order q of Rényi's or Tsallis's entropy.
        backend: "auto", "torch", "numba" or "cuda".

    Returns:
        One value for each series, of shape (...).

    Raises:
        ValueError: A setting is out of range, or the samples are too few or not real.

    >>> fuzzy_dispersion_entropy([9, 8, 1, 12, 5, -3, 1.5, 8.01, 2.99, 4, -1, 10], 2, classes=3)
    tensor(2.0310, dtype=torch.float64)
    """
    settings = {"dimension": dimension, "classes": classes, "delay": delay, "normalize": normalize}
    return _of_whole(x, backend, FuzzyDispersion, entropy=entropy, order=order, **settings)


def slope_entropy(
    x: Samples,
    dimension: int = 3,
    thresholds: tuple[float, float] = Slope.thresholds,
    *,
    delay: int = 1,
    normalize: bool = False,
    entropy: str = "shannon",
    order: float = 2.0,
    backend: str = "auto",
) -> Tensor:
    """Compute slope entropy: H of the words of steps, each flat, or gently or steeply up or down.

    After Cuesta-Frau (2019).

    Args:
        x: Samples of shape (..., time).
        dimension: Samples in a vector, which has one step fewer.
        thresholds: The largest flat step and the largest gentle one, in standard deviations of `x`.
        delay: The distance between a vector's samples.
        normalize: Divide by the largest value, which for H is (dimension - 1)·ln 5.
        entropy: "shannon", "renyi", "tsallis" or "reverse".
        order: The order q of Rényi's or Tsallis's entropy.
        backend: "auto", "torch", "numba" or "cuda".

    Returns:
        One value for each series, of shape (...).

    Raises:
        ValueError: A setting is out of range, or the samples are too few or not real.

    >>> slope_entropy([0, 0, 1, 5, 4, 0, 0], dimension=2)
    tensor(1.5607, dtype=torch.float64)
    """
    settings = {"dimension": dimension, "delay": delay, "normalize": normalize}
    return _of_whole(
        x, backend, Slope, thresholds=thresholds, entropy=entropy, order=order, **settings
    )


def increment_entropy(
    x: Samples,
    dimension: int = 2,
    resolution: int = 4,
    *,
    delay: int = 1,
    normalize: bool = False,
    entropy: str = "shannon",
    order: float = 2.0,
    backend: str = "auto",
) -> Tensor:
    """Compute increment entropy: H of the words of steps, each by its sign and its size.

    A step v is the letter sign(v)·min(R, ⌊R·|v|/s⌋), for the word's deviation s. After Liu et al.
    (2016).

    Args:
        x: Samples of shape (..., time).
        dimension: Steps in a word.
        resolution: R, the number of sizes.
        delay: The distance between a word's steps.
        normalize: Divide by the largest value, which for H is dimension·ln(2R + 1).
        entropy: "shannon", "renyi", "tsallis" or "reverse".
        order: The order q of Rényi's or Tsallis's entropy.
        backend: "auto", "torch", "numba" or "cuda".

    Returns:
        One value for each series, of shape (...).

    Raises:
        ValueError: A setting is out of range, or the samples are too few or not real.

    >>> increment_entropy([0, 1, 2, 3, 1, 2, 0])
    tensor(1.0549, dtype=torch.float64)
    """
    settings = {"dimension": dimension, "delay": delay, "normalize": normalize}
    return _of_whole(
        x, backend, Increment, resolution=resolution, entropy=entropy, order=order, **settings
    )


def bubble_entropy(
    x: Samples, dimension: int = 10, *, delay: int = 1, backend: str = "auto"
) -> Tensor:
    """Compute bubble entropy: how the spread of the swaps that sort a vector grows with its length.

    It is (H₂(m + 1) - H₂(m)) / ln((m + 1)/(m - 1)), which can be negative. H₂(k) = -ln Σ p² of the
    number of swaps that a bubble sort makes in a vector of k samples. After Manis, Aktaruzzaman and
    Sassi (2017).

    Args:
        x: Samples of shape (..., time).
        dimension: Samples in the shorter vector, m.
        delay: The distance between a vector's samples.
        backend: "auto", "torch", "numba" or "cuda".

    Returns:
        One value for each series, of shape (...).

    Raises:
        ValueError: A setting is out of range, or the samples are too few or not real.

    >>> bubble_entropy([4, 7, 9, 10, 6, 11, 3], dimension=2)
    tensor(0.3949, dtype=torch.float64)
    """
    return _of_whole(x, backend, Bubble, dimension=dimension, delay=delay)


def attention_entropy(x: Samples, *, backend: str = "auto") -> Tensor:
    """Compute attention entropy: the spread of the intervals between maxima and minima.

    It is the mean H of four kinds of interval: from a maximum or a minimum to the next of either. A
    plateau counts once, at its middle. After Yang et al. (2020).

    Args:
        x: Samples of shape (..., time).
        backend: "auto", "torch", "numba" or "cuda".

    Returns:
        One value for each series, of shape (...).

    Raises:
        ValueError: A setting is out of range, or the samples are too few or not real.

    >>> attention_entropy([0, 2, 1, 3, 2, 1, 4, 0])
    tensor(0.3466, dtype=torch.float64)
    """
    return _of_whole(x, backend, Attention)


def spectral_entropy(x: Samples, *, normalize: bool = False, backend: str = "auto") -> Tensor:
    """Compute spectral entropy: H of the one-sided periodogram of `x` less its mean.

    After Inouye et al. (1991).

    Args:
        x: Samples of shape (..., time).
        normalize: Divide by ln(⌊N/2⌋ + 1), for N samples.
        backend: "auto", "torch", "numba" or "cuda".

    Returns:
        One value for each series, of shape (...).

    Raises:
        ValueError: A setting is out of range, or the samples are too few or not real.

    >>> spectral_entropy([1, 0, 0, 0, 0])
    tensor(0.6931, dtype=torch.float64)
    """
    return _of_whole(x, backend, PowerSpectral, normalize=normalize)


def sample_entropy(
    x: Samples,
    dimension: int = 2,
    tolerance: float = 0.2,
    *,
    radius: float | None = None,
    delay: int = 1,
    backend: str = "auto",
) -> Tensor:
    """Compute sample entropy: ln(B/A), for B and A pairs that match at lengths m and m + 1.

    It is +inf when A = 0 and NaN when B = 0. After Richman and Moorman (2000).

    Args:
        x: Samples of shape (..., time).
        dimension: Samples in the shorter template, m.
        tolerance: The matching radius, in standard deviations σ of the series.
        radius: The matching radius in the units of `x`, in place of `tolerance`.
        delay: The distance between a template's samples.
        backend: "auto", "torch", "numba" or "cuda".

    Returns:
        One value for each series, of shape (...).

    Raises:
        ValueError: A setting is out of range, or the samples are too few or not real.

    >>> sample_entropy([0, 1] * 6)
    tensor(0., dtype=torch.float64)
    """
    return _of_whole(
        x, backend, Sample, dimension=dimension, tolerance=tolerance, radius=radius, delay=delay
    )


def approximate_entropy(
    x: Samples,
    dimension: int = 2,
    tolerance: float = 0.2,
    *,
    radius: float | None = None,
    delay: int = 1,
    backend: str = "auto",
) -> Tensor:
    """Compute approximate entropy: how far the mean log share of matches falls from m to m + 1.

    It is Φ(m) - Φ(m + 1), where Φ is the mean log share of templates within tolerance·σ of each.
    After Pincus (1991).

    Args:
        x: Samples of shape (..., time).
        dimension: Samples in the shorter template, m.
        tolerance: The matching radius, in standard deviations σ of the series.
        radius: The matching radius in the units of `x`, in place of `tolerance`.
        delay: The distance between a template's samples.
        backend: "auto", "torch", "numba" or "cuda".

    Returns:
        One value for each series, of shape (...).

    Raises:
        ValueError: A setting is out of range, or the samples are too few or not real.

    >>> approximate_entropy([0, 1, 0, 1, 1, 0, 1, 0, 0, 1])
    tensor(0.5180, dtype=torch.float64)
    """
    return _of_whole(
        x,
        backend,
        Approximate,
        dimension=dimension,
        tolerance=tolerance,
        radius=radius,
        delay=delay,
    )


def fuzzy_entropy(
    x: Samples,
    dimension: int = 2,
    tolerance: float = 0.2,
    *,
    radius: float | None = None,
    delay: int = 1,
    backend: str = "auto",
) -> Tensor:
    """Compute fuzzy entropy: sample entropy of templates less their means, with graded matches.

    A distance d matches by exp(-(d / (tolerance·σ))²), which does not depend on the units of `x`.
    After Chen et al. (2007).

    Args:
        x: Samples of shape (..., time).
        dimension: Samples in the shorter template, m.
        tolerance: The matching radius, in standard deviations σ of the series.
        radius: The matching radius in the units of `x`, in place of `tolerance`.
        delay: The distance between a template's samples.
        backend: "auto", "torch", "numba" or "cuda".

    Returns:
        One value for each series, of shape (...).

    Raises:
        ValueError: A setting is out of range, or the samples are too few or not real.

    >>> fuzzy_entropy([0, 1, 0, 1, 1, 0, 1, 0, 0, 1])
    tensor(1.2528, dtype=torch.float64)
    """
    return _of_whole(
        x, backend, Fuzzy, dimension=dimension, tolerance=tolerance, radius=radius, delay=delay
    )


def multivariate_sample_entropy(
    x: Samples,
    dimension: int = 2,
    tolerance: float = 0.2,
    *,
    radius: float | None = None,
    delay: int = 1,
    backend: str = "auto",
) -> Tensor:
    """Compute sample entropy of all channels' templates joined, each channel at unit variance.

    With an absolute `radius`, the channels are not scaled. After Ahmed and Mandic (2011).

    Args:
        x: Samples of shape (..., channels, time).
        dimension: Samples in the shorter template, m.
        tolerance: The matching radius, in standard deviations σ of the series.
        radius: The matching radius in the units of `x`, in place of `tolerance`.
        delay: The distance between a template's samples.
        backend: "auto", "torch", "numba" or "cuda".

    Returns:
        One value for all channels together, of shape (...).

    Raises:
        ValueError: A setting is out of range, or the samples are too few or not real.

    >>> multivariate_sample_entropy([[0, 1] * 6, [1, 0] * 6])
    tensor(0.7472, dtype=torch.float64)
    """
    return _of_whole(
        x,
        backend,
        MultivariateSample,
        dimension=dimension,
        tolerance=tolerance,
        radius=radius,
        delay=delay,
    )


def cross_sample_entropy(
    x: Samples,
    y: Samples,
    dimension: int = 2,
    tolerance: float = 0.2,
    *,
    radius: float | None = None,
    delay: int = 1,
    backend: str = "auto",
) -> Tensor:
    """Compute cross-sample entropy: ln(B/A), over the pairs of one template from each series.

    Both are standardised, unless there is a `radius`. After Richman and Moorman (2000).

    Args:
        x: Samples of shape (..., time).
        y: Samples of the same shape.
        dimension: Samples in the shorter template, m.
        tolerance: The matching radius, in standard deviations of each series.
        radius: The matching radius in the units of the samples, in place of `tolerance`.
        delay: The distance between a template's samples.
        backend: "auto", "torch" or "numba".

    Returns:
        One value for each pair of series, of shape (...).

    Raises:
        ValueError: A setting is out of range, the shapes differ, or the samples are too few or not
            real.

    >>> cross_sample_entropy([0, 1] * 6, [0, 0, 1, 1] * 3, dimension=1)
    tensor(0.7787, dtype=torch.float64)
    """
    x, y = as_tensor(x), as_tensor(y)
    if not is_watched(x) and (x.shape != y.shape or x.ndim == 0):
        raise ValueError(
            f"x and y must have one shape (..., time), got {tuple(x.shape)} and {tuple(y.shape)}"
        )
    # Stacking would round integers to the other series' floats.
    dtype = torch.promote_types(result_dtype(x), result_dtype(y))
    pair = torch.stack([x.to(dtype), y.to(dtype)], -2)
    settings = {"dimension": dimension, "tolerance": tolerance, "radius": radius, "delay": delay}
    return _of_whole(pair, backend, CrossSample, **settings)


def multivariate_dispersion_entropy(
    x: Samples,
    dimension: int = 2,
    classes: int = 6,
    *,
    delay: int = 1,
    normalize: bool = False,
    entropy: str = "shannon",
    order: float = 2.0,
    backend: str = "auto",
) -> Tensor:
    """Compute multivariate dispersion entropy: H of the words chosen from all channels' classes.

    The channels' vectors are joined, and every choice of `dimension` of their letters, kept in
    order, is a word. After Azami, Fernández and Escudero (2019).

    Args:
        x: Samples of shape (..., channels, time).
        dimension: Letters in each channel's vector, and in a word.
        classes: Amplitude classes.
        delay: The distance between a vector's samples.
        normalize: Divide by the largest value, which for H is dimension·ln(classes).
        entropy: "shannon", "renyi", "tsallis" or "reverse".
        order: The order q of Rényi's or Tsallis's entropy.
        backend: "auto", "torch", "numba" or "cuda".

    Returns:
        One value for all channels together, of shape (...).

    Raises:
        ValueError: A setting is out of range, or the samples are too few or not real.

    >>> multivariate_dispersion_entropy([[0, 1] * 6, [1, 0] * 6], classes=2)
    tensor(1.3297, dtype=torch.float64)
    """
    settings = {"dimension": dimension, "classes": classes, "delay": delay, "normalize": normalize}
    return _of_whole(x, backend, MultivariateDispersion, entropy=entropy, order=order, **settings)


def phase_entropy(
    x: Samples,
    sectors: int = 4,
    *,
    delay: int = 1,
    normalize: bool = False,
    entropy: str = "shannon",
    order: float = 2.0,
    backend: str = "auto",
) -> Tensor:
    """Compute phase entropy: H of the summed angles in each sector of the second-difference plot.

    The plot sets each step against the one before it. A point on a sector's edge is left out. After
    Rohila and Sharma (2019).

    Args:
        x: Samples of shape (..., time).
        sectors: Equal sectors of the plot.
        delay: The distance between the samples of a step.
        normalize: Divide by the largest value, which for H is ln(sectors).
        entropy: "shannon", "renyi", "tsallis" or "reverse".
        order: The order q of Rényi's or Tsallis's entropy.
        backend: "auto", "torch", "numba" or "cuda".

    Returns:
        One value for each series, of shape (...).

    Raises:
        ValueError: A setting is out of range, or the samples are too few or not real.

    >>> phase_entropy([0, 1, 2, 1, 0, 1])
    tensor(1.2123, dtype=torch.float64)
    """
    settings = {"sectors": sectors, "delay": delay, "normalize": normalize}
    return _of_whole(x, backend, Phase, entropy=entropy, order=order, **settings)


def lempel_ziv_complexity(x: Samples, *, backend: str = "auto") -> Tensor:
    """Compute Lempel-Ziv complexity: the number of phrases in `x > median`, times log₂N / N.

    A phrase is the shortest run of bits that does not also start at an earlier place. A constant
    has complexity 0. After Lempel and Ziv (1976).

    Args:
        x: Samples of shape (..., time).
        backend: "auto", "torch" or "numba".

    Returns:
        One value for each series, of shape (...).

    Raises:
        ValueError: A setting is out of range, or the samples are too few or not real.

    >>> lempel_ziv_complexity([0, 0, 0, 1, 1, 0, 1, 0, 0, 1, 0, 0, 0, 1, 0, 1])
    tensor(1.5000, dtype=torch.float64)
    """
    return _of_whole(x, backend, LempelZiv)
