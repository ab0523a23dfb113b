"""Spectra and time statistics: their values against SciPy, and what must not change them."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, signal, stats

import torchentropy as te
from tests.backends.contract.cases import each_precision, noise
from tests.backends.contract.harness import Harness
from torchentropy.features.bands import BandLevels
from torchentropy.features.companions import Burstiness, SpectralShape, Spectrum, TimeStatistics
from torchentropy.features.ripple import Ripple

BLOCKS = [
    SpectralShape(256, band=0.3),
    Spectrum(),
    TimeStatistics(),
    Ripple(),
    SpectralShape(512),
    BandLevels(),
    Burstiness(band=1),
]


def powers(x, segment, hops):
    """SciPy's two-sided density at a rate of 1, over the floor, as (bins, segments)."""
    overlap = segment - segment // hops
    options = {"detrend": False, "return_onesided": False}
    found = signal.spectrogram(x - x.mean(), 1, "hann", segment, overlap, **options)[2]
    return found + 1e-12 * x.var()


def by_scipy(x, block):
    if type(block) is TimeStatistics:
        size, rms = np.abs(x - x.mean()), x.std()
        factors = [stats.kurtosis(x, fisher=False), size.max() / rms, rms / size.mean()]
        return [np.log(rms), stats.skew(x), *np.log(factors)]
    bins = int(block.band * block.segment / 2) + 1
    if type(block) is Spectrum:
        return np.log(powers(x, block.segment, 2)[:bins].mean(1))
    dense = powers(x, block.segment, 4)[:bins]
    logs = np.log(dense).mean(1)
    if type(block) is Ripple:
        weights = np.bartlett(2 * block.reach + 3)
        return logs - ndimage.convolve1d(logs, weights / weights.sum(), mode="nearest")
    if type(block) is BandLevels:
        return 10 * np.log10(dense[1:]).reshape(17, -1).mean(1)
    return logs - logs.mean() if type(block) is SpectralShape else np.log(dense.mean(1)) - logs


class Summaries(Harness):
    def summaries(self, windows, blocks=BLOCKS):
        extractor = te.Extractor(blocks, backend=self.backend)
        empty = torch.empty(0, *windows.shape[1:], device=self.device)
        for block in extractor.blocks:
            assert block.backend_name(empty, True, self.backend) == self.backend
        return extractor(self.place(windows)).cpu().numpy()

    def assert_summaries_match_scipy(self, windows, blocks, tolerance):
        expected = [
            np.hstack([by_scipy(x, block) for block in blocks for x in window])
            for window in windows.astype(np.float64)
        ]
        assert_allclose(self.summaries(windows, blocks), expected, rtol=0, atol=tolerance)

    @each_precision
    @pytest.mark.parametrize("length", [512, 1217, 4500])
    def test_summaries_match_scipy(self, length, dtype):
        windows = (noise(2, 3, length).cumsum(-1) * [[1e-3], [1], [50]] + 7).astype(dtype)
        # Levels reach 80 dB, where float32's steps are 8e-6.
        self.assert_summaries_match_scipy(windows, BLOCKS, 5e-5 if dtype == np.float32 else 1e-8)

    def test_summaries_take_every_size_of_segment(self):
        blocks = [Spectrum(8), Ripple(16, 1, reach=20), Burstiness(32), Spectrum(64, band=0)]
        blocks += [Burstiness(1024), SpectralShape(2048), Spectrum(8192)]
        self.assert_summaries_match_scipy(noise(1, 1, 12_500), blocks, 1e-9)

    def test_bands_far_below_a_tone_keep_their_values_in_float32(self):
        tone = np.sin(0.3 * np.arange(2048))
        windows = np.stack(
            [tone, tone + 1e-5 * noise(1, 2048)[0], 1e6 * (np.arange(2048) == 700) + tone]
        )
        self.assert_summaries_match_scipy(windows[None].astype(np.float32), BLOCKS, 2e-5)

    @pytest.mark.parametrize(("dtype", "unit"), [(np.float32, 1e37), (np.float64, 1e300)])
    def test_extreme_units_move_only_the_levels_of_summaries(self, dtype, unit):
        units = np.array([1, unit, 1 / unit])[:, None, None]
        plain, huge, tiny = self.summaries((noise(1, 1, 600) * units).astype(dtype))
        degrees = {"spectrum": 2, "level": 20 / np.log(10)}
        columns = te.Extractor(BLOCKS).columns(["x"])
        shifts = np.log(unit) * np.array(
            [degrees.get(column.block, column.label == "log-rms") for column in columns]
        )
        assert_allclose([huge - shifts, tiny + shifts], [plain, plain], rtol=0, atol=1e-3)

    @each_precision
    def test_summaries_of_a_constant_are_zero_or_silent(self, dtype):
        windows = np.ones((3, 1, 1600), dtype) * np.array([0, 0.1, -7e20], dtype)[:, None, None]
        found = self.summaries(windows)
        assert np.isfinite(found).all()
        assert ((np.abs(found) < 1e-12) | (found <= -100)).all()

    @pytest.mark.parametrize("place", [0, 3, len(BLOCKS)])
    def test_a_gap_spoils_the_whole_row_beside_summaries(self, place):
        entropy = (te.Hierarchical(), te.Diversity())
        blocks = [*BLOCKS[:place], entropy, *BLOCKS[place:]]
        windows = noise(5, 3, 600, dtype=np.float32)
        clean = np.hstack([self.summaries(windows, [block]) for block in blocks])
        windows[0, 0, 0], windows[2, 2, -1], windows[3, 1, 50] = np.nan, np.inf, -np.inf
        spoilt = self.summaries(windows, blocks)
        assert np.isnan(spoilt[[0, 2, 3]]).all()
        assert_array_equal(spoilt[[1, 4]], clean[[1, 4]])

    def test_summaries_repeat_bit_for_bit_in_any_batch_layout_and_type(self):
        counts = (noise(5, 2, 1300) * 5000).astype(np.int16)[..., ::2]
        together = self.summaries(counts)
        apart = [self.summaries(part.astype(np.float64)) for part in np.split(counts, [1, 3])]
        assert_array_equal(np.vstack(apart), together)
