"""Polyphase resampling with an anti-aliasing filter, whole or in blocks."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import lru_cache

import numpy as np

from torchentropy.data.rates import check_rate
from torchentropy.data.recording import Recording

# A Kaiser filter, flat to 0.87 of the lower Nyquist frequency and 80 dB down from 1.03 of it.
_HALF_WIDTH, _CUTOFF, _BETA = 32, 0.95, 8.0
_LARGEST_FACTOR = 1000
_STEP = 1 << 19


def resample(recording: Recording, rate: float) -> Recording:
    """Bring a recording to `rate` Hz, filtering out what the new rate cannot hold."""
    if recording.rate is None:
        raise ValueError("cannot resample a recording of unknown rate: give it with --rate")
    samples = recording.samples
    blocks = list(resample_blocks([samples], recording.rate, rate))
    if blocks:
        samples = blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1)
    return Recording(samples, recording.channels, float(rate))


def resample_blocks(
    blocks: Iterable[np.ndarray], from_rate: float, to_rate: float
) -> Iterator[np.ndarray]:
    """Resample consecutive (channels, n) blocks. Joined, they equal the resampled whole.

    The ends are extended with their last value, so an offset makes no transient. A NaN spreads
    over the filter's length, 64 samples at the lower rate.
    """
    up, down = _ratio(check_rate(from_rate), check_rate(to_rate))
    if up == down:
        yield from blocks
        return
    # Pieces start at multiples of `down`, where input and output samples coincide.
    margin = down * math.ceil((_reach(up, down) + 1) / down)
    step = down * max(_STEP // max(up, down), 4 * margin // down)
    held, done = None, 0
    for block in blocks:
        held = block if held is None else np.concatenate([held, block], axis=1)
        while held.shape[1] >= done + step + margin:
            piece = _filter(held[:, : done + step + margin], up, down)
            yield piece[:, done * up // down : (done + step) * up // down]
            held, done = held[:, done + step - margin :], margin
    if held is not None and held.shape[1] > done:
        yield _filter(held, up, down)[:, done * up // down :]


def _ratio(from_rate: float, to_rate: float) -> tuple[int, int]:
    """The simplest (up, down) that gives the new rate to a part in a million, or nearly."""
    low, high = sorted((from_rate, to_rate))
    if high > low * _LARGEST_FACTOR:
        raise ValueError(
            f"cannot resample {from_rate:g} Hz to {to_rate:g} Hz: the limit is a factor of "
            f"{_LARGEST_FACTOR}; check that both rates are in Hz"
        )
    for limit in (100, 1000, 10_000, 50_000):
        ratio = Fraction(low / high).limit_denominator(limit)
        if math.isclose(ratio, low / high, rel_tol=1e-6):
            break
    small, large = ratio.as_integer_ratio()
    return (small, large) if to_rate < from_rate else (large, small)


def _reach(up: int, down: int) -> int:
    """How many input samples on each side bear on an output sample."""
    return math.ceil(_HALF_WIDTH * max(up, down) / up)


@lru_cache(maxsize=8)
def _taps(up: int, down: int) -> np.ndarray:
    from scipy.signal import firwin

    factor = max(up, down)
    taps = firwin(2 * _HALF_WIDTH * factor + 1, _CUTOFF / factor, window=("kaiser", _BETA))
    # Equal gain in every phase, or an offset such as gravity would turn into a tone.
    phases = np.arange(len(taps)) % up
    return taps / (up * np.bincount(phases, taps)[phases])


def _filter(samples: np.ndarray, up: int, down: int) -> np.ndarray:
    from scipy.signal import resample_poly

    wide = samples.astype(np.float64)
    result = resample_poly(wide, up, down, axis=1, window=_taps(up, down), padtype="edge")
    # A dead sensor must stay exactly flat: entropies would read rounding noise as a signal.
    changes = np.cumsum(np.diff(wide, axis=1, prepend=wide[:, :1]) != 0, axis=1)
    centres, reach = np.arange(result.shape[1]) * down // up, _reach(up, down)
    before = changes.take(centres - reach, axis=1, mode="clip")
    after = changes.take(centres + reach, axis=1, mode="clip")
    np.copyto(result, wide[:, centres], where=before == after)
    return result.astype(np.result_type(samples.dtype, np.float32), copy=False)
