"""Envelope analysis as one would write it in SciPy: a band at a time, in float64."""

import math

import numpy as np
from scipy import fft, signal


def over_floor(x, turns, bins):
    power = np.abs(fft.rfft((x - x.mean()) * signal.get_window("hann", len(x)), 2 * len(x))) ** 2
    hop = max(12, round(turns / 2))
    sparse = power[:bins:4]
    middles = np.arange(hop, len(sparse) - hop + 1, hop)
    medians = [np.quantile(sparse[at - hop : at + hop], 0.5, method="lower") for at in middles]
    return power[:bins] / np.interp(np.arange(bins), 4 * middles, medians) * math.log(2)


def envelope_spectra(x, turns, highest, bins, whiten, decimate=False):
    """With `decimate`, each band's envelope is taken at a rate that just holds it."""
    spectrum, half, spectra = fft.rfft(x), len(x) // 2, []
    if whiten:
        spectrum = spectrum / np.maximum(np.abs(spectrum), 1e-300)
        spectrum[0] = 0
    for width in (half >> level for level in range(5)):
        if width == half or width >= 3 * highest * turns:
            length = fft.next_fast_len(max(width + bins // 2, bins), True) if decimate else len(x)
            for start in range(0, half - width + 1, width // 2):
                envelope = np.abs(fft.ifft(spectrum[start : start + width], length)) ** 2
                spectra.append(over_floor(envelope, turns, bins))
                spectra[-1][2 * width :] = 0
    return np.array(spectra)


def combs(heights, spacing, low, high, count):
    lasts = np.arange(round(count * spacing * (1 + low)), round(count * spacing * (1 + high)) + 1)
    lines = np.floor(np.outer(lasts, np.arange(1, count + 1)) / count + 0.5).astype(int)
    return lasts / count, heights[..., lines]


def analyse(x, rate, rpm, orders, whiten=True, decimate=False, true_rpm=None):
    """The score of each order in a dict of "outer", "inner" and "ball", at a known speed."""
    x, turns, highest = x - x.mean(dtype=float), len(x) / rate * rpm / 60, max(orders.values())
    bins = 2 * fft.next_fast_len(math.ceil(1.08 * max(5 * highest, 10) * turns), real=True)
    spectra, shaft = envelope_spectra(x, turns, highest, bins, True, decimate), 2 * turns
    shaft *= (true_rpm or rpm) / rpm
    if not whiten:
        spectra = envelope_spectra(x, turns, highest, bins, False, decimate)
    at = np.arange(bins)
    near = np.abs(at - np.round(at / shaft) * shaft) <= np.maximum(3, at / 1000)
    spectra[:, near] = np.minimum(spectra[:, near], 1)

    scores, heights = {}, np.log1p(spectra)
    for fault, order in orders.items():
        below, above = np.hypot((0.045 if fault == "outer" else 0.015, 0.015), 0.004)
        spacings, lines = combs(heights, order * shaft, -below, above, 5)
        is_skirt = np.abs(np.round(spacings / shaft) * shaft - spacings) <= 0.004 * spacings
        scores[fault] = np.sort(lines)[:, ~is_skirt, :-1].mean(-1).max()
    return scores
