"""White Gaussian noise for windows, to test how a recipe holds up."""

from numbers import Real

import numpy as np
import xxhash

from torchentropy.common.option_names import option

# Beyond this, float32 holds only the signal or only the noise.
WIDEST_SNR = 200


def check_snr(snr: object, name: str = "snr") -> float | None:
    """Return a signal-to-noise ratio in dB as a float, or None for no noise."""
    if snr is None:
        return None
    if isinstance(snr, bool) or not isinstance(snr, Real) or not abs(float(snr)) <= WIDEST_SNR:
        raise ValueError(
            f"{option(name)} takes dB from -{WIDEST_SNR} to {WIDEST_SNR}, or none (in Python, "
            f"None), not {snr!r}"
        )
    return float(snr) + 0.0  # Never -0.


def noise_for(windows: np.ndarray, places: np.ndarray, seed: int) -> np.ndarray:
    """Draw noise with the variance of each channel of (windows, channels, time), which is 0 dB.

    A window's samples and its place in its recording seed its noise. So names, order and batches
    have no say, and windows that overlap or repeat share none that a head could know them by.
    """
    noise = np.empty(windows.shape, windows.dtype)
    for window, place, out in zip(windows, places.tolist(), noise, strict=True):
        digest = xxhash.xxh3_128_intdigest(window.tobytes())
        np.random.default_rng([seed, place, digest]).standard_normal(dtype=out.dtype, out=out)
    with np.errstate(over="ignore", invalid="ignore"):  # Such windows are flagged.
        noise *= windows.std(axis=-1, dtype=np.float64, keepdims=True).astype(noise.dtype)
    return noise


def with_noise(windows: np.ndarray, noise: np.ndarray, snr: float) -> np.ndarray:
    """Add to windows the noise that `noise_for` drew for them, `snr` dB below their power."""
    with np.errstate(over="ignore", invalid="ignore"):
        return windows + noise * 10 ** (-snr / 20)
