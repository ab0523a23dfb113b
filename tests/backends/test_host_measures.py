"""Lempel-Ziv complexity and cross-sample entropy, which have no kernel for a GPU."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import torchentropy as te
import torchentropy.functional as F
from tests import oracle
from tests.backends.contract.cases import CHECK, HOST_MEASURES, VIEWS, each_precision, noise
from tests.backends.contract.harness import Harness

pytestmark = pytest.mark.slow

each_measure = pytest.mark.parametrize("measure", HOST_MEASURES, ids=repr)


class HostMeasures(Harness):
    def test_check_values(self):
        assert self.call(F.lempel_ziv_complexity, CHECK[0]) == 1.125
        assert self.call(F.cross_sample_entropy, *CHECK) == pytest.approx(2.1841018122, abs=1e-9)

    @each_measure
    @each_precision
    def test_every_view_matches_the_oracle(self, measure, dtype):
        tolerance = 1e-9 if dtype is np.float64 else 1e-3
        self.assert_matches_oracle(noise(1, 2, 203, dtype=dtype), measure, VIEWS, True, tolerance)

    @each_measure
    def test_the_shortest_window_matches_the_oracle(self, measure):
        windows = noise(9, 2, measure.shortest_series)
        self.assert_matches_oracle(windows, measure, VIEWS[:1], False, 1e-9)

    @each_measure
    def test_constants_and_gaps_touch_their_own_window_only(self, measure):
        windows = noise(3, 2, 150)
        clean = self.features(windows[:1], measure)
        windows[1], windows[2, 1, 70] = 0.1, np.inf
        kept, constant, spoilt = self.features(windows, measure)
        assert_array_equal(kept, clean[0])
        assert_array_equal(constant, 0)
        assert np.isnan(spoilt).all()

    @pytest.mark.parametrize("measure", HOST_MEASURES[:2], ids=repr)
    def test_units_do_not_matter(self, measure):
        units = np.array([1, 1e-25, 1e25])[:, None, None]
        plain, tiny, huge = self.features((noise(1, 2, 200) * units).astype(np.float32), measure)
        assert_allclose([tiny, huge], [plain, plain], rtol=0, atol=1e-3)

    @each_precision
    def test_long_phrases_and_tied_medians_match_the_oracle(self, dtype):
        rng = np.random.default_rng(0)
        for length in (31, 32, 33, 64, 65, 257, 1500):
            time = np.arange(length)
            series = [np.sin(time / period) for period in (0.7, 3.1, 17, 400)]
            series += [time % period == 1 for period in (2, 33, 100)]
            series += [rng.random(length) < share for share in (0.01, 0.1, 0.9)]
            series += [rng.integers(0, 3, length), time, 0.95**time]
            windows = np.array(series, dtype)[:, None]
            self.assert_matches_oracle(windows, te.LempelZiv(), VIEWS[:1], False, 1e-6)

    def test_cross_sample_entropy_is_symmetric_on_any_threads(self):
        x, y = noise(2, 9000 if self.backend == "numba" else 300)
        alone, threads = self.call(F.cross_sample_entropy, x, y, 3), torch.get_num_threads()
        try:
            torch.set_num_threads(3)
            assert self.call(F.cross_sample_entropy, y, x, 3) == alone
        finally:
            torch.set_num_threads(threads)

    def test_a_radius_of_whole_levels_matches_in_float32(self):
        counts = np.round(noise(1, 2, 200) * 2)
        x, y = (counts[0] * 0.1).astype(np.float32)
        expected = oracle.features(counts, te.Whole(), te.CrossSample(radius=3)).item()
        assert self.call(F.cross_sample_entropy, x, y, radius=0.3) == pytest.approx(expected)

    @pytest.mark.parametrize("channels", [1, 3])
    def test_cross_sample_entropy_needs_two_channels(self, channels):
        with pytest.raises(ValueError, match=f"2 channels, got {channels}"):
            self.features(noise(1, channels, 99), te.CrossSample())


class TestTorch(HostMeasures):
    backend = "torch"


class TestNumba(HostMeasures):
    backend = "numba"


def test_two_series_must_have_one_shape():
    with pytest.raises(ValueError, match=r"\(50,\) and \(60,\)"):
        F.cross_sample_entropy(np.zeros(50), np.zeros(60))
