"""Entropies equal the check values and the oracle."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import torchentropy as te
import torchentropy.functional as F
from tests import oracle
from tests.backends.contract.cases import (
    CHECK,
    EXACT_VIEWS,
    HISTOGRAM_PRESETS,
    LINEAR_MEASURES,
    MEASURES,
    OTHER_ENTROPIES,
    UNUSUAL_MEASURES,
    VIEWS,
    each_measure,
    each_precision,
    noise,
    recordings,
    views_for,
)
from tests.backends.contract.harness import Harness


class EntropyValues(Harness):
    @pytest.mark.parametrize(
        ("function", "options", "expected"),
        [
            (F.diversity_entropy, {}, 0.9605669156),
            (F.permutation_entropy, {"dimension": 4}, 3.1523943196),
            (F.weighted_permutation_entropy, {"dimension": 4}, 3.1411440171),
            (F.amplitude_aware_entropy, {}, 4.6194375341),
            (F.dispersion_entropy, {}, 5.2048092895),
            (F.fluctuation_dispersion_entropy, {}, 4.3355100369),
            (F.slope_entropy, {}, 2.8856563715),
            (F.increment_entropy, {}, 3.2160229312),
            (F.phase_entropy, {}, 1.1067833742),
            # EntropyHub's sum, and the terms of the 13 words that do not occur.
            (F.dispersion_entropy, {"entropy": "reverse"}, 0.0010894284 + 13 / 216**2),
            (F.bubble_entropy, {}, 0.6977969639),
            (F.attention_entropy, {}, 1.1273467072),
            (F.spectral_entropy, {}, 5.0926828830),
            (F.sample_entropy, {}, 2.2785172852),
            (F.approximate_entropy, {}, 1.3719305082),
            (F.fuzzy_entropy, {}, 2.1632240710),
        ],
    )
    def test_check_values(self, function, options, expected):
        assert self.call(function, CHECK[0], **options) == pytest.approx(expected, abs=1e-9)

    def test_the_check_value_of_multivariate_dispersion(self):
        value = self.call(F.multivariate_dispersion_entropy, CHECK)
        assert value == pytest.approx(3.5751627857, abs=1e-9)

    def test_multivariate_dispersion_of_many_channels_matches_the_oracle(self):
        measure = te.MultivariateDispersion()
        self.assert_matches_oracle(noise(1, 12, 40), measure, VIEWS[:1], True, 1e-9)

    @pytest.mark.parametrize("measure", OTHER_ENTROPIES, ids=repr)
    def test_other_entropies_match_the_oracle(self, measure):
        windows = np.concatenate([noise(1, 2, 150), np.zeros((1, 2, 150))])
        self.assert_matches_oracle(windows, measure, [VIEWS[1], VIEWS[5]], True, 1e-9)

    @each_precision
    def test_the_extreme_orders_count_the_symbols_and_the_commonest(self, dtype):
        x = np.array([0, 1, 2, 3, 4, 3] * 50 + [4, 5, 6], dtype)
        shares = F.probabilities(x, te.Permutation()).double().numpy()

        def renyi(order):
            return self.call(F.permutation_entropy, x, entropy="renyi", order=order)

        assert renyi(0) == pytest.approx(math.log(np.count_nonzero(shares)), abs=1e-6)
        assert renyi(1) == self.call(F.permutation_entropy, x)
        assert renyi(1e7) == pytest.approx(-math.log(shares.max()), abs=1e-6)

    def test_check_values_of_the_papers_features(self):
        mhde = [0.72506086, 0.86006438, 0.82989598, 0.86048694]
        mhde += [0.65775708, 0.86580031, 0.82341937, 0.90100675]
        assert_allclose(self.preset("mhde", CHECK[None, :1], False)[0], mhde, rtol=0, atol=1e-8)
        imvmaape = self.preset("imvmaape", CHECK[None], False)[0, [0, 1, 4, 19]]
        expected = [4.70721258, 4.65556007, 4.43876716, 3.44142084]
        assert_allclose(imvmaape, expected, rtol=0, atol=1e-8)

    @each_precision
    def test_cases_that_peers_get_wrong(self, dtype):
        def value(function, samples, **options):
            return self.call(function, np.array(samples, dtype), **options)

        ties = value(F.permutation_entropy, [0, 0, 0, 2, 2, 1, 0, 0], dimension=4)
        assert ties == pytest.approx(1.3321790402, abs=1e-6)
        for size in (1, 3):
            samples = size * np.array([1] * 9 + [-1, 1, -1, 1])
            clamped = value(F.diversity_entropy, samples, dimension=3, bins=4)
            assert clamped == pytest.approx(0.7854752972, abs=1e-6)
        assert value(F.sample_entropy, [0, 1] * 6) == 0
        assert value(F.sample_entropy, [0, 0, 1, 0, 0, 2], tolerance=0.1) == math.inf
        assert np.isnan(value(F.sample_entropy, range(6), tolerance=0.1))

    @each_measure
    @pytest.mark.parametrize("center", [False, True])
    def test_float64_matches_the_oracle(self, measure, center):
        self.assert_matches_oracle(noise(1, 2, 203), measure, VIEWS, center, 1e-9)

    @each_measure
    def test_float32_matches_the_oracle(self, measure):
        self.assert_matches_oracle(noise(1, 2, 301, dtype=np.float32), measure, VIEWS, True, 1e-3)

    @pytest.mark.parametrize("measure", UNUSUAL_MEASURES, ids=repr)
    def test_unusual_settings_match_the_oracle(self, measure):
        self.assert_matches_oracle(noise(1, 3, 150), measure, VIEWS, True, 1e-9)

    @pytest.mark.parametrize("kind", [te.Sample, te.Approximate, te.Fuzzy, te.MultivariateSample])
    @each_precision
    def test_an_absolute_radius_matches_the_oracle(self, kind, dtype):
        windows = noise(1, 2, 120, dtype=dtype) * 300
        tolerance = 1e-9 if dtype is np.float64 else 1e-3
        self.assert_matches_oracle(windows, kind(radius=410), VIEWS, True, tolerance)

    @pytest.mark.parametrize("function", [F.sample_entropy, F.approximate_entropy])
    @each_precision
    def test_a_distance_of_exactly_the_radius_matches(self, function, dtype):
        for x in np.round(noise(24, 1, 90)[:, 0] * 3).astype(dtype):
            expected = self.call(function, x, radius=2.5)
            assert self.call(function, x, radius=2) == expected
            assert self.call(function, x, tolerance=2 / x.std()) == expected

    @each_precision
    def test_block_means_at_exactly_the_radius_match(self, dtype):
        x, view = np.round(noise(3, 300) * 3).astype(dtype), te.Composite((3, 5, 7))
        expected = self.call(F.entropies, x, view, te.Sample(radius=2.01))
        assert_array_equal(self.call(F.entropies, x, view, te.Sample(radius=2)), expected)

    @pytest.mark.parametrize(
        "view",
        [
            te.Hierarchical(6),
            te.Hierarchical(5, True),
            te.Composite(40),
            te.TimeShift(40),
            te.BlockVariance(40),
        ],
    )
    def test_deep_views_match_the_oracle(self, view):
        self.assert_matches_oracle(noise(1, 1, 333), te.Diversity(), [view], False, 1e-9)

    @each_measure
    def test_the_shortest_window_matches_the_oracle(self, measure):
        for view in views_for(measure):
            length = view.shortest_window(measure.shortest_series)
            self.assert_matches_oracle(noise(2, 2, length), measure, [view], False, 1e-9)
            with pytest.raises(ValueError, match=f"needs at least {length} samples"):
                self.features(noise(1, 2, length - 1), measure, [view])

    @pytest.mark.parametrize("measure", LINEAR_MEASURES, ids=repr)
    def test_a_long_window_matches_the_oracle(self, measure):
        windows = noise(1, 1, 70_001, dtype=np.float32)
        self.assert_matches_oracle(windows, measure, [te.Whole()], True, 1e-4)

    @each_measure
    @each_precision
    def test_coarse_quantisation_matches_the_oracle(self, measure, dtype):
        """Few levels give ties, zero vectors and cosines on the edges of bins."""
        windows = np.round(noise(1, 2, 400) / 2).astype(dtype)
        self.assert_matches_oracle(windows, measure, EXACT_VIEWS, False, 5e-3)

    @pytest.mark.parametrize(
        "measure",
        [te.Increment(dimension=3), te.Slope(thresholds=(1, 2)), te.Bubble(), te.Attention()],
        ids=repr,
    )
    @pytest.mark.parametrize("center", [False, True])
    def test_ties_in_whole_numbers_fall_as_defined(self, measure, center):
        """The second channel has a deviation of exactly 1, so its steps lie on the thresholds."""
        levels = np.random.default_rng(0).permutation([-1, 1] * 160)
        windows = np.stack([np.round(noise(1, 320)[0]), levels]).astype(np.int16)[None]
        self.assert_matches_oracle(windows, measure, EXACT_VIEWS, center, 1e-9)

    @each_precision
    def test_a_ramp_in_tenths_has_no_increment_entropy(self, dtype):
        ramp = (np.arange(1, 10) / 10).astype(dtype)
        assert self.call(F.increment_entropy, ramp) == 0
        assert self.call(F.increment_entropy, ramp, 3) == 0

    @each_measure
    @pytest.mark.parametrize("center", [False, True])
    def test_rounding_scaled_counts_to_float32_breaks_no_tie(self, measure, center):
        """The last channel's mean is one of its levels."""
        counts = np.round(noise(1, 2, 600) * 5)
        counts[0, 1, 300:] = 6 - counts[0, 1, :300]
        expected = self.features(counts, measure, VIEWS[:1], center)
        for unit in (0.00244, 0.1, 9.81 / 32768):
            actual = self.features((counts * unit).astype(np.float32), measure, VIEWS[:1], center)
            assert_allclose(actual, expected, rtol=0, atol=1e-3)

    @pytest.mark.parametrize(
        ("measure", "offset"),
        [
            (te.Increment(), 30_000),
            (te.Increment(dimension=3), 300),
            (te.Slope(thresholds=(0, 1)), 3),
            (te.Phase(sectors=8), 300),
        ],
        ids=repr,
    )
    @each_precision
    def test_steps_between_means_of_scaled_counts_keep_their_ties(self, measure, offset, dtype):
        counts, views = np.round(noise(1, 2, 600) * 4) + offset, VIEWS[:-1]
        actual = self.features((counts * 0.00244).astype(dtype), measure, views)
        expected = [oracle.features(counts - offset, view, measure) for view in views]
        assert_allclose(actual, np.hstack(expected), rtol=0, atol=5e-3)

    @pytest.mark.parametrize("kind", [te.Sample, te.Approximate, te.MultivariateSample])
    def test_a_radius_of_whole_levels_matches_in_float32(self, kind):
        counts = np.round(noise(1, 2, 200) * 2)
        actual = self.features(
            (counts * 0.1).astype(np.float32), kind(radius=0.3), VIEWS[:1], False
        )
        assert_allclose(actual, oracle.features(counts, VIEWS[0], kind(radius=3)), atol=1e-5)

    @pytest.mark.parametrize("classes", [2, 3, 6])
    def test_a_constant_channel_is_pooled_in_the_middle_class(self, classes):
        windows = noise(1, 2, 99)
        windows[0, 1] = 0.25
        measure = te.Dispersion(classes=classes, pooled=True)
        self.assert_matches_oracle(windows, measure, VIEWS[:2], False, 1e-9)

    def test_plateaus_of_any_length_count_at_their_middle(self):
        rng = np.random.default_rng(0)
        for longest in (2, 9, 150):
            runs = np.repeat(rng.integers(0, 4, 900), rng.integers(1, longest + 1, 900))
            windows = runs[:900].reshape(1, 1, -1) * 1.0
            self.assert_matches_oracle(windows, te.Attention(), VIEWS, False, 1e-9)

    @each_precision
    def test_a_spectrum_of_any_length_matches_the_oracle(self, dtype):
        tolerance = 1e-9 if dtype is np.float64 else 1e-4
        for length in [
            *range(2, 12),
            16,
            31,
            32,
            33,
            64,
            66,
            128,
            171,
            256,
            1000,
            1024,
            2041,
            2048,
        ]:
            windows = noise(1, 2, length, seed=length, dtype=dtype)
            windows[0, 1] += 9 * (-1) ** np.arange(length)
            self.assert_matches_oracle(windows, te.PowerSpectral(), VIEWS[:1], False, tolerance)

    @pytest.mark.parametrize("measure", [te.Dispersion(), te.AmplitudeAware(pooled=True)], ids=repr)
    def test_entropies_of_modes_match_the_oracle(self, measure):
        views = [te.Modes(3), te.Modes(2, each=te.Multiscale(2))]
        self.assert_matches_oracle(noise(2, 2, 128), measure, views, False, 1e-7)

    @pytest.mark.parametrize("measure", LINEAR_MEASURES, ids=repr)
    def test_a_smooth_float32_window_matches_the_oracle(self, measure):
        """The difference nodes of a slow sine are as small as float32's rounding."""
        windows = np.sin(np.arange(700) / 97 + 0.1).astype(np.float32)[None, None]
        self.assert_matches_oracle(windows, measure, [*VIEWS[:2], *VIEWS[-2:]], False, 1e-3)

    @pytest.mark.parametrize("name", HISTOGRAM_PRESETS)
    def test_real_recordings_match_the_oracle(self, name, real_data):
        (block,) = te.preset(name).blocks
        self.assert_matches_oracle(recordings(real_data), block.measure, [block.view], False, 5e-3)

    @pytest.mark.parametrize("measure", LINEAR_MEASURES[8:], ids=repr)
    def test_real_recordings_match_the_oracle_beyond_the_presets(self, measure, real_data):
        self.assert_matches_oracle(
            recordings(real_data), measure, [VIEWS[0], *VIEWS[-2:]], True, 5e-3
        )

    def test_random_windows_match_the_oracle(self):
        @settings(max_examples=20)
        @given(st.sampled_from(MEASURES), st.sampled_from(VIEWS), st.integers(60, 160))
        def check(measure, view, length):
            windows = noise(2, 1 + length % 3, length, seed=length)
            self.assert_matches_oracle(windows, measure, [VIEWS[0], view], length % 2, 1e-9)

        check()
