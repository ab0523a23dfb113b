"""Polyphase resampling with an anti-aliasing filter, whole or in blocks."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from torchentropy.common.option_names import option
from torchentropy.data.columns.rates import check_rate
from torchentropy.data.recording import Recording

#: Recordings of different rates are cut off at this share of the lowest Nyquist frequency.
COMMON_BAND = 0.75
_LARGEST_FACTOR = 1000
_STEP = 1 << 19


class _Filter(NamedTuple):
    """A Kaiser filter of 2 × `half` + 1 taps, between raising the rate by `up` and lowering it."""

    up: int
    down: int
    half: int
    #: As a share of the Nyquist frequency at the raised rate.
    cutoff: float
    beta: float

    @classmethod
    def between(cls, from_rate: float, to_rate: float, band: float | None) -> "_Filter":
        up, down = _ratio(from_rate, to_rate)
        if not band:  # Flat to 0.87 of the lower Nyquist frequency, and 80 dB down from 1.03.
            return cls(up, down, 32 * max(up, down), 0.95 / max(up, down), 8.0)
        nyquist = min(from_rate, to_rate) / 2
        if not nyquist / _LARGEST_FACTOR <= band <= nyquist:
            raise ValueError(f"a band of {band:g} Hz does not suit a rate of {2 * nyquist:g} Hz")
        # Flat to 0.92 of the band. From 1.08 of it, 140 dB down: a log spectrum sees through 80.
        cutoff = 2 * band / (from_rate * up)
        return cls(up, down, math.ceil(60 / cutoff), cutoff, 14.5)

    @property
    def reach(self) -> int:
        """How many input samples on each side bear on an output sample."""
        return math.ceil(self.half / self.up)


def resample(recording: Recording, rate: float) -> Recording:
    """Bring a recording to another rate, filtering out what that rate cannot hold.

    Args:
        recording: A recording whose rate is known.
        rate: The new rate in Hz.

    Returns:
        A recording of the same channels at `rate`.

    Raises:
        ValueError: A rate is unknown or not positive, or one is over 1,000 times the other.
    """
    if recording.rate is None:
        raise ValueError(
            f"cannot resample a recording of unknown rate: read it with {option('rate')}"
        )
    samples = recording.samples
    blocks = list(resample_blocks([samples], recording.rate, rate))
    if blocks:
        samples = blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1)
    return Recording(samples, recording.channels, float(rate))


def resample_blocks(
    blocks: Iterable[np.ndarray], from_rate: float, to_rate: float, band: float | None = None
) -> Iterator[np.ndarray]:
    """Resample consecutive (channels, n) blocks. Joined, they equal the resampled whole.

    The ends are extended with their last value, so an offset makes no transient. A NaN spreads
    over the filter's length, 64 samples at the lower rate.

    Args:
        blocks: The samples in order, in blocks of any length.
        from_rate: Their rate in Hz.
        to_rate: The new rate in Hz.
        band: A frequency in Hz above which a longer filter removes everything, even if the rate
            stays.

    Returns:
        Consecutive blocks at the new rate, whose lengths are not those of `blocks`.

    Raises:
        ValueError: A rate is not positive, one is over 1,000 times the other, or the band does not
            suit the lower one.
    """
    design = _Filter.between(check_rate(from_rate), check_rate(to_rate), band)
    up, down = design.up, design.down
    if up == down and not band:
        yield from blocks
        return
    # Pieces start at multiples of `down`, where input and output samples coincide.
    margin = down * math.ceil((design.reach + 1) / down)
    step = down * max(_STEP // max(up, down), 4 * margin // down)
    held, done = None, 0
    for block in blocks:
        held = block if held is None else np.concatenate([held, block], axis=1)
        while held.shape[1] >= done + step + margin:
            piece = _filter(held[:, : done + step + margin], design)
            yield piece[:, done * up // down : (done + step) * up // down]
            held, done = held[:, done + step - margin :], margin
    if held is not None and held.shape[1] > done:
        yield _filter(held, design)[:, done * up // down :]


def _ratio(from_rate: float, to_rate: float) -> tuple[int, int]:
    """Find the simplest (up, down) that gives the new rate to a part in a million, or nearly."""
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


@lru_cache(maxsize=8)
def _phases(design: _Filter) -> np.ndarray:
    """Compute the taps of each of the `up` phases, in the order of the samples that they meet."""
    count = 2 * design.half + 1
    taps = np.zeros(math.ceil(count / design.up) * design.up)
    taps[:count] = np.sinc(design.cutoff * (np.arange(count) - design.half))
    taps[:count] *= np.kaiser(count, design.beta)
    phases = taps.reshape(-1, design.up).T[:, ::-1]
    # Equal gain in every phase, or an offset such as gravity would turn into a tone.
    return np.ascontiguousarray(phases / phases.sum(axis=1, keepdims=True))


def _filter(samples: np.ndarray, design: _Filter) -> np.ndarray:
    # numba is slow to import.
    from torchentropy.data.pipeline.resampling_kernel import filter_row

    phases, length = _phases(design), samples.shape[1]
    room = phases.shape[1] + 1
    padded = np.empty(length + 2 * room)
    count = -(-length * design.up // design.down)
    result = np.empty((len(samples), count), np.result_type(samples.dtype, np.float32))
    for row, out in zip(samples, result, strict=True):
        padded[:room], padded[room:-room], padded[-room:] = row[0], row, row[-1]
        filter_row(padded, room, phases, design.down, design.half, design.reach, out)
    return result
