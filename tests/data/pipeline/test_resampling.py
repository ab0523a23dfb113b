from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from tests.data.files import noise
from torchentropy.common.option_names import option
from torchentropy.data import Recording, cut_windows, resample, resample_blocks
from torchentropy.data.pipeline import resampling

PAIRS = [(48_000, 12_000), (200_000 / 3, 12_000), (48_828, 12_000), (12_000, 25_600)]


def resampled(samples, from_rate, to_rate):
    return resample(Recording(np.atleast_2d(samples), ("x",), from_rate), to_rate).samples


def tone(hz, rate, count):
    return np.sin(2 * np.pi * hz * np.arange(count) / rate)


@pytest.mark.parametrize(("from_rate", "to_rate"), PAIRS)
@pytest.mark.parametrize("hz", [100, 5000])
def test_a_tone_keeps_its_amplitude_and_phase(from_rate, to_rate, hz):
    result = resampled(9.81 + tone(hz, from_rate, 20_000), from_rate, to_rate)[0]
    assert len(result) == pytest.approx(20_000 * to_rate / from_rate, abs=1)
    expected = 9.81 + tone(hz, to_rate, len(result))
    np.testing.assert_allclose(result[99:-99], expected[99:-99], atol=1e-3)


@pytest.mark.parametrize(("from_rate", "to_rate"), PAIRS[:3])
@pytest.mark.parametrize("hz", [6300, 11_000, 20_000])
def test_nothing_aliases(from_rate, to_rate, hz):
    assert abs(resampled(tone(hz, from_rate, 20_000), from_rate, to_rate)[0, 99:-99]).max() < 1e-4


@given(st.sampled_from(PAIRS), st.integers(1, 40_000), st.lists(st.integers(0, 40_000), max_size=9))
def test_blocks_equal_the_whole(rates, length, cuts):
    samples = noise(2, length).astype(np.float32)
    samples[0, length // 2] = np.nan
    whole = resampled(samples, *rates)
    with patch.object(resampling, "_STEP", 4096):
        blocks = list(resample_blocks(np.split(samples, sorted(cuts), axis=1), *rates))
    assert whole.dtype == np.float32
    np.testing.assert_array_equal(np.hstack(blocks), whole)


@pytest.mark.parametrize(("from_rate", "to_rate"), PAIRS)
def test_a_dead_sensor_stays_flat_and_a_gap_stays_local(from_rate, to_rate):
    samples = noise(20_000)
    samples[10_000:], samples[3000] = 0.123, np.nan
    result = resampled(samples, from_rate, to_rate)[0]
    assert set(result[-len(result) // 3 :]) == {0.123}
    assert 0 < np.isnan(result).sum() <= 70 * max(1, to_rate / from_rate)


@pytest.mark.parametrize(("up", "down"), [(1, 4), (9, 50), (32, 15), (3, 1)])
def test_the_kernel_equals_scipys_polyphase_filter(up, down):
    samples, factor = noise(2, 5001), max(up, down)
    taps = signal.firwin(64 * factor + 1, 0.95 / factor, window=("kaiser", 8.0))
    phases = np.arange(len(taps)) % up
    taps /= up * np.bincount(phases, taps)[phases]
    expected = signal.resample_poly(samples, up, down, axis=1, window=taps, padtype="edge")
    np.testing.assert_allclose(resampled(samples, 100 * down, 100 * up), expected, atol=1e-13)


@pytest.mark.parametrize(("from_rate", "to_rate"), [*PAIRS, (12_000, 12_000)])
def test_a_band_passes_and_stops_the_same_at_any_rate(from_rate, to_rate):
    def banded(hz):
        blocks = resample_blocks([tone(hz, from_rate, 20_000)[None]], from_rate, to_rate, 4500)
        return np.hstack(list(blocks))[0]

    kept = banded(4100)
    np.testing.assert_allclose(kept[400:-400], tone(4100, to_rate, len(kept))[400:-400], atol=1e-5)
    assert abs(banded(4500)[400:-400]).max() == pytest.approx(0.5, abs=0.01)
    assert max(abs(banded(hz)[400:-400]).max() for hz in (4900, 5900)) < 2e-7


def test_rates_that_cannot_be_resampled():
    cases = [(None, 1, option("rate")), (1, 0, "positive"), (48e3, 12, "Hz")]
    for from_rate, to_rate, message in cases:
        with pytest.raises(ValueError, match=message):
            resampled(noise(100), from_rate, to_rate)


@given(st.integers(0, 50), st.integers(1, 20), st.integers(1, 25))
def test_windows_are_views_of_their_samples(length, window, hop):
    samples = noise(2, length)
    windows = cut_windows(samples, window, hop)
    expected = [samples[:, at : at + window] for at in range(0, length - window + 1, hop)]
    assert np.array_equal(windows, np.reshape(expected, (-1, 2, window)))
    assert not expected or np.shares_memory(windows, samples)
