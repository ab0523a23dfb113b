"""The measures, views and signals that back ends are tested with."""

import numpy as np
import pytest
import scipy.io

import torchentropy as te

CHECK = np.random.default_rng(0).standard_normal((2, 512))

#: Those whose time grows in proportion to the length.
LINEAR_MEASURES = [
    te.Diversity(),
    te.Diversity(pooled=True),
    te.Permutation(dimension=4),
    te.WeightedPermutation(dimension=4),
    te.AmplitudeAware(),
    te.AmplitudeAware(pooled=True),
    te.Dispersion(),
    te.Dispersion(pooled=True),
    te.FluctuationDispersion(),
    te.FuzzyDispersion(),
    te.Slope(),
    te.Increment(),
    te.Bubble(),
    te.Attention(),
    te.PowerSpectral(),
    te.Phase(),
    te.MultivariateDispersion(),
]
MEASURES = [
    *LINEAR_MEASURES,
    te.Sample(),
    te.Approximate(),
    te.Fuzzy(),
    te.MultivariateSample(tolerance=0.6),
]
UNUSUAL_MEASURES = [
    te.Diversity(dimension=2, bins=2),
    te.Diversity(dimension=7, delay=3, bins=301, normalize=False),
    te.Permutation(dimension=2, normalize=True),
    te.Permutation(dimension=7, delay=2, pooled=True),
    te.AmplitudeAware(dimension=10, amplitude_weight=0.9),
    te.Dispersion(dimension=5, classes=11, delay=2, normalize=True),
    te.FluctuationDispersion(dimension=5, classes=9, delay=2, pooled=True, normalize=True),
    te.FuzzyDispersion(dimension=1, classes=40),
    te.FuzzyDispersion(dimension=5, classes=3, delay=2, pooled=True, normalize=True),
    te.Slope(dimension=6, thresholds=(0, 0.7), delay=3, pooled=True, normalize=True),
    te.Increment(dimension=3, resolution=7, delay=2, pooled=True, normalize=True),
    te.Bubble(dimension=2, delay=7),
    te.Bubble(dimension=23),
    te.PowerSpectral(normalize=True),
    te.Phase(sectors=7, delay=2, pooled=True, normalize=True),
    te.MultivariateDispersion(dimension=3, classes=7, delay=2, normalize=True),
    te.Sample(dimension=1, delay=3),
    te.Sample(dimension=4, tolerance=1.0),
    te.Approximate(dimension=4, delay=2, tolerance=0.7),
    te.Fuzzy(dimension=3, delay=2, tolerance=0.4),
    te.MultivariateSample(dimension=1, delay=2),
]
#: Between them, these reach each tally of symbols.
OTHER_ENTROPIES = [
    te.Dispersion(entropy="renyi", order=0.5, normalize=True),
    te.Diversity(entropy="reverse", normalize=True),
    te.AmplitudeAware(dimension=10, entropy="tsallis", order=3.5, normalize=True),
    te.FuzzyDispersion(entropy="renyi"),
]
#: These have a kernel for a CPU only.
HOST_MEASURES = [
    te.LempelZiv(),
    te.CrossSample(tolerance=0.5),
    te.CrossSample(delay=3, radius=2.0),
]
VIEWS = [
    te.Whole(),
    te.Hierarchical(),
    te.Hierarchical(levels=2, decimate=True),
    te.Multiscale(3),
    te.Composite((1, 2, 5)),
    te.RefinedComposite((1, 3)),
    te.TimeShift((1, 2, 5)),
    te.BlockVariance((2, 5)),
]
#: Those that derive their series from whole numbers without rounding, or with one division.
EXACT_VIEWS = [*VIEWS[:3], *VIEWS[-2:]]
#: Those that have no entropy kernel of their own.
COMPOSED_VIEWS = [te.Modes, te.WaveletPacket, te.VariationalModes, te.Envelope, te.Decompose]
HISTOGRAM_PRESETS = ["mhde", "hde", "mde", "mhpe", "imvmaape", "mvmaape", "maape"]

each_measure = pytest.mark.parametrize("measure", MEASURES, ids=repr)
each_precision = pytest.mark.parametrize("dtype", [np.float64, np.float32])


def noise(*shape, seed=1, dtype=np.float64):
    """Coloured noise whose channels differ in size and offset."""
    white = np.random.default_rng(seed).standard_normal(shape)
    sizes = 1.0 + 2 * np.arange(shape[-2])[:, None]
    return ((white + 0.6 * np.roll(white, 1, -1)) * sizes + 0.3).astype(dtype)


def recordings(real_data):
    """Two channels of a faulty bearing, and two of a rig at rest, which have few levels."""
    variables = scipy.io.loadmat(real_data / "cwru" / "118.mat")
    bearing = np.stack([variables[f"X118_{end}_time"][:2048, 0] for end in ("DE", "FE")])
    silent = np.loadtxt(real_data / "ims" / "2004.02.19.06.22.39", max_rows=2048)[:, :2].T
    return np.stack([bearing, silent]).astype(np.float32)


def views_for(measure, views=VIEWS):
    return [view for view in views if measure.poolable or type(view) is not te.RefinedComposite]
