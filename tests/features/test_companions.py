import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

import torchentropy as te
from torchentropy.features.companions import Burstiness, SpectralShape, Spectrum, TimeStatistics

BLOCKS = [Spectrum(), SpectralShape(), SpectralShape(512), Burstiness(), TimeStatistics()]
every_block = pytest.mark.parametrize("block", BLOCKS, ids=lambda block: block.name)
WINDOWS = np.random.default_rng(0).standard_t(5, (37, 2, 1100)) + 3


def compute(block, windows):
    return te.Extractor([block])(windows).numpy()


def powers(x, segment, step):
    """SciPy's two-sided density at a rate of 1, (..., bins, segments)."""
    x = x - x.mean(-1, keepdims=True)
    options = {"detrend": False, "return_onesided": False}
    return signal.spectrogram(x, 1, "hann", segment, segment - step, **options)[2]


@given(st.integers(0, 1000), st.sampled_from([16, 64, 256]), st.integers(256, 700))
def test_spectral_blocks_agree_with_scipy(seed, segment, length):
    x = np.random.default_rng(seed).standard_t(4, (2, 2, length)) * 7 + 5
    welch = powers(x, segment, segment // 2)[:, :, : segment // 2 + 1].mean(-1)
    dense = powers(x, segment, segment // 4)[:, :, : int(0.4 * segment) + 1]
    logs = np.log(dense).mean(-1)
    for block, expected in [
        (Spectrum(segment), np.log(welch)),
        (SpectralShape(segment), logs - logs.mean(-1, keepdims=True)),
        (Burstiness(segment), np.log(dense.mean(-1)) - logs),
    ]:
        # The tolerance covers the floor under the powers, which SciPy lacks.
        np.testing.assert_allclose(compute(block, x), expected.reshape(2, -1), atol=1e-3)


def test_time_statistics_agree_with_scipy():
    size, rms = np.abs(WINDOWS - WINDOWS.mean(-1, keepdims=True)), WINDOWS.std(-1)
    factors = [stats.kurtosis(WINDOWS, -1, fisher=False), size.max(-1) / rms, rms / size.mean(-1)]
    expected = np.stack([np.log(rms), stats.skew(WINDOWS, -1), *np.log(factors)], -1)
    np.testing.assert_allclose(compute(TimeStatistics(), WINDOWS), expected.reshape(37, -1), 1e-9)


def test_burstiness_tells_tones_from_noise_from_impacts():
    time = np.arange(2**15)
    noise = np.random.default_rng(0).standard_normal(len(time))
    series = np.stack([np.sin(2 * np.pi * time / 8), noise, noise + 200 * (time % 1000 == 0)])
    tone, steady, impacts = compute(Burstiness(128), series[:, None])[:, 16]
    assert tone == pytest.approx(0, abs=1e-9)
    assert steady == pytest.approx(np.euler_gamma, abs=0.1)
    assert impacts > 2


@every_block
def test_a_window_gives_the_same_bits_in_any_batch_and_thread_count(block):
    threads = torch.get_num_threads()
    try:
        torch.set_num_threads(2)
        together = compute(block, np.tile(WINDOWS, (3, 1, 1)))[-37:]
        torch.set_num_threads(1)
        alone = np.concatenate([compute(block, window[None]) for window in WINDOWS])
    finally:
        torch.set_num_threads(threads)
    np.testing.assert_array_equal(together, alone)


@every_block
@pytest.mark.parametrize("unit", [1e-25, 1e25])
def test_units_move_only_the_levels(block, unit):
    columns = te.Extractor([block]).columns(["a", "b"])
    degree = np.array([2 * (c.block == "spectrum") + (c.label == "log-rms") for c in columns])
    scaled = compute(block, (WINDOWS * unit).astype(np.float32))
    assert scaled.dtype == np.float32
    np.testing.assert_allclose(scaled - degree * np.log(unit), compute(block, WINDOWS), atol=1e-3)


@every_block
def test_integers_strides_and_empty_batches(block):
    counts = np.random.default_rng(0).integers(-(2**15), 2**15, (3, 2, 1200), dtype=np.int16)
    counts.flags.writeable = False
    expected = compute(block, counts[..., ::2].astype(float))
    np.testing.assert_array_equal(compute(block, counts[..., ::2]), expected)
    assert compute(block, counts[:0]).shape == (0, expected.shape[1])


@every_block
def test_constant_and_broken_windows(block):
    windows = WINDOWS[:4, :1].copy()
    windows[0], windows[1, 0, -1], windows[2, 0, 5] = 0.1, np.nan, np.inf
    result = compute(block, windows)
    assert ((np.abs(result[0]) < 1e-12) | (result[0] <= -100)).all()
    assert np.isfinite(result[0]).all()
    assert np.isnan(result[1:3]).all()
    np.testing.assert_array_equal(result[3:], compute(block, windows[3:]))


@every_block
def test_short_windows_are_padded_down_to_a_stated_limit(block):
    assert np.isfinite(compute(block, WINDOWS[..., :16])).all()
    with pytest.raises(ValueError, match="at least 16 samples"):
        compute(block, WINDOWS[..., :15])


@pytest.mark.parametrize("settings", [{"segment": 4}, {"segment": 64.5}, {"band": 1.5}])
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        SpectralShape(**settings)


def test_the_default_preset_starts_with_mhde_and_survives_json():
    extractor = te.preset("diagnosis")
    again = te.Extractor.from_config(json.loads(json.dumps(extractor.to_config())))
    assert torch.equal(again(WINDOWS), extractor(WINDOWS))
    assert torch.equal(again(WINDOWS)[:, :16], te.preset("mhde")(WINDOWS))
    assert len(set(again.feature_names(["DE", "FE"]))) == again(WINDOWS).shape[1] == 2 * 424
