import numpy as np
import pytest
from numpy.testing import assert_allclose

import torchentropy.functional as F
from tests import oracle

X = np.random.default_rng(0).standard_normal((2, 101))


@pytest.mark.parametrize("decimate", [False, True])
def test_hierarchy_matches_the_oracle(decimate):
    expected = np.stack(oracle.nodes(X, 3, decimate), axis=1)
    assert_allclose(F.hierarchy(X, decimate=decimate), expected, atol=1e-15)


def test_nodes_by_rising_frequency():
    tones = np.sin(np.pi * (np.arange(8)[:, None] + 0.5) / 8 * np.arange(512))
    assert F.hierarchy(tones).square().mean(-1).argmax(1).tolist() == [0, 1, 3, 2, 6, 7, 5, 4]


def test_coarse_grain_matches_the_oracle():
    assert_allclose(F.coarse_grain(X, 7, offset=4), oracle.block_means(X, 7, 4), atol=1e-15)


def test_mode_correlations_are_pearsons():
    modes = F.upemd(X)
    expected = [
        [np.corrcoef(mode, x)[0, 1] for mode in rows] for rows, x in zip(modes, X, strict=True)
    ]
    assert_allclose(F.mode_correlations(modes, X), expected, atol=1e-12)


def test_a_whole_recording_is_denoised_like_its_float64_copy():
    time = np.arange(200_000)
    tone = np.sin(time / 9)
    recording = (tone + 0.3 * np.random.default_rng(0).standard_normal(len(time))).astype("f4")
    denoised = F.upemd_denoise(recording, keep=2).numpy()
    assert np.median(np.abs(denoised - F.upemd_denoise(recording.astype("f8"), 2).numpy())) < 1e-5
    assert np.std(denoised - tone) < 0.7 * np.std(recording - tone)
