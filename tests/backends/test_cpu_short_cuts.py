"""What the CPU's kernels do differently from the definitions, at each width of vector."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import torchentropy as te
import torchentropy.functional as F
from tests.backends.contract.cases import noise
from torchentropy.backends import cpu
from torchentropy.backends.cpu import jobs
from torchentropy.compiled import lanes
from torchentropy.features.companions import Burstiness, SpectralShape, Spectrum, TimeStatistics
from torchentropy.functional import inputs

pytestmark = pytest.mark.slow

TIME = np.arange(4500)
NOISE = noise(1, len(TIME))[0]
SIGNALS = np.stack(
    [
        NOISE,
        np.round(NOISE),
        np.round(NOISE / 4),
        np.sin(TIME / 97),
        np.sin(TIME * np.pi / 2) + 1e-7 * NOISE,
        NOISE * 10.0 ** (-TIME / 150),
        np.where(TIME == 77, 1e9, NOISE),
    ]
).astype(np.float32)[:, None]


def forget_scratch():
    for kept in (cpu.job_for, cpu.companions.job_for, jobs._spares, inputs._direct):
        kept.cache_clear()


@pytest.fixture(params=[8, 16], ids="{} lanes".format)
def _each_width(request, monkeypatch):
    monkeypatch.setattr(lanes, "WIDE", request.param)
    forget_scratch()
    yield
    forget_scratch()


def assert_agrees(blocks, windows, tolerance):
    actual, expected = (te.Extractor(blocks, backend=name)(windows) for name in ("numba", "torch"))
    assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.usefixtures("_each_width")
class TestEachWidth:
    @pytest.mark.parametrize("bins", [2, 30, 100, 5000])
    def test_no_cosine_falls_in_another_bin(self, bins):
        """One that did would move an entropy by about 1e-4."""
        views = [te.Whole(), te.Hierarchical(), te.Hierarchical(2, True), te.Composite((2, 3))]
        blocks = [(view, te.Diversity(bins=bins, delay=d)) for view in views for d in (1, 3)]
        for length in (100, 2054, 4500):
            assert_agrees(blocks, SIGNALS[..., :length], 2e-6)

    @pytest.mark.parametrize(
        "measure",
        [
            te.Permutation(dimension=4),
            te.AmplitudeAware(),
            te.Dispersion(),
            te.FuzzyDispersion(),
            te.Increment(),
            te.Bubble(delay=3),
            te.Attention(),
        ],
        ids=repr,
    )
    def test_symbols_are_counted_across_blocks(self, measure):
        views = [te.Whole(), te.Composite((1, 3, 17, 70)), te.TimeShift((2, 70))]
        assert_agrees([(view, measure) for view in views], SIGNALS, 1e-4)

    @pytest.mark.parametrize("measure", [te.Sample(), te.Approximate()], ids=repr)
    def test_the_same_templates_match(self, measure):
        assert_agrees([(te.Whole(), measure)], SIGNALS[..., :700], 1e-6)

    def test_fuzzy_pairs_that_are_left_out_do_not_show(self):
        measures = [te.Fuzzy(tolerance=tolerance) for tolerance in (1e-3, 0.02, 0.2, 5)]
        assert_agrees([(te.Whole(), measure) for measure in measures], SIGNALS[..., :600], 1e-4)

    @pytest.mark.parametrize("length", [64, 2048, 2054, 4095])
    def test_spectra_by_either_transform(self, length):
        views = [te.Whole(), te.Hierarchical(2), te.Hierarchical(4, True), te.BlockVariance(5)]
        views += [kind((1, 2, 7, 16)) for kind in (te.TimeShift, te.RefinedComposite)]
        assert_agrees([(view, te.PowerSpectral()) for view in views], SIGNALS[..., :length], 1e-4)

    def test_upemd_in_float32(self):
        series = noise(5, 600, dtype=np.float32)
        errors = (F.upemd(series) - F.upemd(series, backend="torch")).abs().amax((1, 2))
        assert errors.median() < 1e-3


@pytest.mark.parametrize("length", [4097, 4500])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-9)])
def test_long_spectra_keep_the_rules_through_scipy(length, dtype, tolerance):
    units = np.array([1, 1e-25, 1e25], dtype).reshape(3, 1, 1, 1)
    windows = np.concatenate([*(SIGNALS * units), *[SIGNALS + dtype(1e3)] * 7])[..., :length]
    windows[3, 0, 9], windows[4, 0, -1], windows[5] = np.nan, np.inf, 0.1
    assert_agrees([(te.Whole(), te.PowerSpectral(normalize=True))], windows, tolerance)
    together = F.spectral_entropy(windows)
    assert together[5] == 0
    assert_array_equal([F.spectral_entropy(x) for x in windows], together)


def test_more_classes_need_a_longer_polynomial():
    measures = [te.FuzzyDispersion(dimension=1, classes=classes) for classes in (2, 3, 30, 512)]
    blocks = [(te.Whole(), measure) for measure in measures]
    assert_agrees(blocks, SIGNALS.astype(np.float64), 1e-10)
    assert_agrees(blocks, SIGNALS, 1e-4)


@pytest.mark.parametrize("classes", [12, 70])
def test_fuzzy_words_that_outnumber_the_votes_are_counted_one_by_one(classes):
    views = [te.Whole(), te.Composite((1, 30)), te.RefinedComposite((2, 3))]
    blocks = [(view, te.FuzzyDispersion(classes=classes, delay=2, pooled=True)) for view in views]
    for length in (200, 2100):
        assert_agrees(blocks, SIGNALS[..., :length].astype(np.float64), 1e-9)


def test_fuzzy_short_cuts_keep_float64_accuracy():
    measures = [te.Fuzzy(tolerance=tolerance) for tolerance in (1e-3, 0.02, 0.2, 5)]
    windows = SIGNALS[..., :600].astype(np.float64)
    assert_agrees([(te.Whole(), measure) for measure in measures], windows, 1e-10)


@pytest.mark.parametrize("length", [16, 519, 4500])
def test_fused_companions_agree_with_their_definitions(length):
    blocks = [
        Burstiness(),
        Spectrum(8),
        TimeStatistics(),
        SpectralShape(),
        SpectralShape(16, band=1),
        Spectrum(100),
        Spectrum(512, band=0),
        Burstiness(4096),
    ]
    assert_agrees(blocks, SIGNALS[..., :length].astype(np.float64).reshape(1, -1, length), 1e-7)


def test_what_was_computed_before_changes_nothing():
    """Series of different lengths share scratch, also among threads."""
    measures = [te.Diversity(), te.AmplitudeAware(), te.Sample(), te.Fuzzy()]
    measures += [
        te.FuzzyDispersion(),
        te.Increment(),
        te.Bubble(),
        te.Attention(),
        te.PowerSpectral(),
    ]
    views = te.Hierarchical(1), te.Composite(2), te.TimeShift(3), te.BlockVariance(3)
    blocks = [(view, measure) for measure in measures for view in views]
    extractors = [te.Extractor([*blocks, Burstiness(64)]), F.upemd]
    series = [noise(1, 1, length, seed=length) for length in (500, 257, 511, 300, 263, 384, 511)]
    series[2][..., -1] = np.inf

    def compute(x, afresh=False):
        if afresh:
            forget_scratch()
        return torch.cat([extractor(x).flatten() for extractor in extractors])

    expected = [compute(x, afresh=True) for x in series]
    with ThreadPoolExecutor(3) as pool:
        for actual, fresh in zip(pool.map(compute, 3 * series), 3 * expected, strict=True):
            assert_array_equal(actual, fresh)


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f4", "f8", "g", "i2", "u1", "?"])
@pytest.mark.parametrize("shape", [(60,), (2, 60), (2, 3, 60), (2, 1, 2, 60)], ids=str)
def test_arrays_go_straight_to_the_kernel_with_the_same_result(dtype, shape):
    x = (noise(24, 60).ravel()[: np.prod(shape)] % 7).astype(dtype).reshape(shape)[..., ::-1]
    expected = F.sample_entropy(x, backend="numba")
    torch.testing.assert_close(F.sample_entropy(x), expected, rtol=0, atol=0, equal_nan=True)
