"""Measure a whole recording as it is read: its velocity, its peak, its lines and its impacts.

This runs in the reader processes, so it imports no torch.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from torchentropy.data.columns.units import motion_of
from torchentropy.data.sources.taps import NamedUnits

#: The band of the velocity in Hz, and the length in seconds of its spectrum's segments.
LOW, HIGH, SEGMENT_SECONDS = 10.0, 1000.0, 0.5
#: An offset does not reach this bin, under a Hann taper.
FEWEST_BINS = 2
#: A recording of unknown rate is measured as if at this one. Only its rises then mean anything.
NOMINAL_RATE = 10_000.0
#: The peak is that of the signal over so many Hz, in blocks of so many samples.
PEAK_FROM, PEAK_BLOCK = 500.0, 2048
#: No block or segment that ranks above this counts, so that one knock does not.
RANK = 3
#: So many of the strongest lines are kept.
LINES = 12
#: A line has so many times the power of the lower quartile of the bins within this reach.
PROMINENCE, REACH = 16.0, 10
#: Impacts are looked for where the peak is so many times the RMS, and in so many samples. They
#: repeat if their envelope's autocorrelation reaches `LEAST_REPEATING`.
LEAST_CREST, IMPACT_SAMPLES, LEAST_REPEATING = 4.5, 1 << 18, 0.2

#: What is measured of one channel. `velocity` is the RMS if the signal is a displacement, a
#: velocity or an acceleration, since its unit may be stated only later. `amplitudes` are the RMS of
#: the signal itself at the frequencies of `lines`. `impacts` is their rate in Hz.
GAUGE = np.dtype(
    [
        ("rate", "<f4"),
        ("seconds", "<f4"),
        ("velocity", "<f4", 3),
        ("peak", "<f4"),
        ("impacts", "<f4"),
        ("lines", "<f4", LINES),
        ("amplitudes", "<f4", LINES),
    ]
)


class GaugeTap(NamedTuple):
    """Asks a source's reader for its gauges.

    Attributes:
        like: The machine's channels and units, to which a file's are converted.
        unit: That of the channels that state none.
    """

    like: NamedUnits = ()
    unit: str = ""

    def meter(self, channels: NamedUnits, rate: float | None) -> "GaugeMeter":
        """Return a meter for a recording with these channels and this rate."""
        derivatives = [motion_of(name, unit or self.unit).derivative for name, unit in channels]
        return GaugeMeter(derivatives, rate or NOMINAL_RATE)


class GaugeMeter:
    """Measures one recording. Its memory does not grow with the samples, but with their segments.

    Args:
        derivatives: Each channel's `Motion.derivative`.
        rate: The sampling rate in Hz.
        finer: How many times as long as usual the spectrum's segments are.
    """

    def __init__(self, derivatives: Sequence[int], rate: float, finer: int = 1) -> None:
        self._derivatives, self._rate = derivatives, rate
        self._segment = finer * _segment_length(rate)
        self._span = max(10, round(rate / PEAK_FROM)) | 1
        self._unsegmented = self._unblocked = np.empty((len(derivatives), 0), np.float32)
        self._length = 0
        self._spectrum: np.ndarray | float = 0.0
        self._velocities: list[np.ndarray] = []
        self._peaks: list[np.ndarray] = []
        self._opening: list[np.ndarray] = []
        self._offset: np.ndarray | None = None

    @np.errstate(all="ignore")
    def add(self, piece: np.ndarray) -> None:
        """Take the next samples, (channels, n)."""
        if not piece.size:
            return
        if self._offset is None:  # A large offset would leave float32 no bits for the vibration.
            self._offset = np.where(np.isfinite(piece[:, :1]), piece[:, :1], 0)
        piece = (piece - self._offset).astype(np.float32, copy=False)
        self._length += piece.shape[1]
        self._unsegmented = self._add_segments(_joined(self._unsegmented, piece))
        self._unblocked = _joined(self._unblocked, piece)
        if blocks := max(0, self._unblocked.shape[1] - self._span) // PEAK_BLOCK:
            self._add_blocks(blocks, PEAK_BLOCK)

    @np.errstate(all="ignore")
    def result(self) -> np.ndarray:
        """Return a `GAUGE` for each channel, with NaN for what the recording does not show."""
        if not self._velocities:
            self._segment = self._length
            self._add_segments(self._unsegmented)
        rest = self._unblocked.shape[1] - self._span
        if rest >= PEAK_BLOCK // 2 or (rest > 0 and not self._peaks):
            self._add_blocks(1, rest)
        gauges = blank_gauges(len(self._derivatives))
        gauges["rate"], gauges["seconds"] = self._rate, self._length / self._rate
        velocities = np.sort(np.concatenate(self._velocities, axis=1), axis=1)
        peaks = np.sort(np.concatenate(self._peaks, axis=1), axis=1) if self._peaks else None
        plan = _plan(self._segment, self._rate)
        for channel, gauge in enumerate(gauges):
            if not (count := int(np.isfinite(velocities[channel, :, 0]).sum())):
                continue
            # The median, or lower where the two segments that share one knock would reach that.
            lower, upper = (min(at // 2, max(0, count - RANK)) for at in (count - 1, count))
            middle = velocities[channel, lower] + velocities[channel, upper]
            gauge["velocity"] = np.sqrt(middle / 2)
            powers = np.asarray(self._spectrum)[channel] / count
            _enter_lines(gauge, powers, plan, self._derivatives[channel])
            if peaks is not None:
                self._enter_peak(gauge, peaks[channel], channel)
        return gauges

    @np.errstate(all="ignore")
    def velocity_spectrum(self, channel: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the frequencies of the velocity's band, and the RMS of a tone at each.

        It follows `result`. The velocities are NaN if every segment had a gap.
        """
        plan = _plan(self._segment, self._rate)
        count = sum(np.isfinite(part[channel, :, 0]).sum() for part in self._velocities)
        powers = np.asarray(self._spectrum)[channel] / count
        # A Hann taper leaves two thirds of a tone in its bin, or less if it lies between two. So a
        # peak takes in its neighbours, as the log's lines do.
        heights = 1.5 * powers
        is_peak, sums = _peaks(powers)
        heights[1:-1][is_peak] = sums[is_peak]
        weights = plan.weights[:, self._derivatives[channel]]
        bins = np.flatnonzero(weights)
        return bins * plan.spacing, np.sqrt(heights * weights)[bins]

    def _add_segments(self, samples: np.ndarray) -> np.ndarray:
        """Add the spectra of the whole segments, which overlap by half, and return the rest."""
        length, hop = self._segment, self._segment // 2
        if samples.shape[1] < length:
            return samples
        count, plan = (samples.shape[1] - length) // hop + 1, _plan(length, self._rate)
        segments = np.empty((len(samples), count, length), np.float32)
        for at in range(count):
            np.multiply(samples[:, at * hop : at * hop + length], plan.taper, out=segments[:, at])
        # Under this taper an offset reaches only the first two bins, which are never used.
        powers = np.abs(fft.rfft(segments)[..., : len(plan.weights)]).astype(float) ** 2
        self._velocities.append(powers @ plan.weights)
        self._spectrum += np.where(np.isfinite(powers), powers, 0).sum(axis=1)
        return samples[:, count * hop :]

    def _add_blocks(self, count: int, length: int) -> None:
        """Add the peaks of so many blocks, less their moving mean, which is the high-pass."""
        span, size = self._span, count * length
        samples = self._unblocked[:, : size + span]
        high = (
            samples[:, span // 2 : span // 2 + size] - _moving_sum(samples, span)[:, :size] / span
        )
        np.abs(high, out=high)
        self._peaks.append(high.reshape(len(high), count, length).max(axis=2))
        if sum(part.shape[1] for part in self._opening) < IMPACT_SAMPLES:
            self._opening.append(high)
        self._unblocked = self._unblocked[:, size:]

    def _enter_peak(self, gauge: np.void, ascending: np.ndarray, channel: int) -> None:
        if not (count := int(np.isfinite(ascending).sum())):
            return
        gauge["peak"] = peak = ascending[max(0, count - RANK)]
        high = np.concatenate([part[channel] for part in self._opening]) / peak
        if LEAST_CREST**2 * (high @ high) < len(high):
            gauge["impacts"] = self._rate * _repetition(high)


def blank_gauges(channels: int) -> np.ndarray:
    """Return the gauges of a recording that was not measured."""
    return np.full(channels * GAUGE.itemsize // 4, np.nan, "<f4").view(GAUGE)


class _Plan(NamedTuple):
    """A segment's taper, and each bin's weight in the velocity for each kind of signal."""

    taper: np.ndarray
    weights: np.ndarray
    spacing: float


@lru_cache(maxsize=16)
def _segment_length(rate: float) -> int:
    # At a slow rate the band starts lower, and so needs longer segments.
    length = max(SEGMENT_SECONDS * rate, LOW * SEGMENT_SECONDS * 100)
    return fft.next_fast_len(round(length), real=True)


@lru_cache(maxsize=16)
def _plan(length: int, rate: float) -> _Plan:
    taper = np.sin(np.pi * np.arange(length) / length) ** 2
    taper *= math.sqrt(2 / length / (taper @ taper))
    spacing = rate / length
    # A tone spreads over its neighbours, so one at the band's edge needs the next bin too.
    first = max(FEWEST_BINS, round(min(LOW, rate / 100) / spacing) - 1)
    last = max(first, min(round(HIGH / spacing) + 1, int(0.45 * length)))
    weights = np.zeros((last + 1, 3))
    weights[first:] = (2 * np.pi * spacing * np.arange(first, last + 1))[:, None] ** [2, 0, -2]
    return _Plan(taper.astype(np.float32), weights, spacing)


def _joined(rest: np.ndarray, piece: np.ndarray) -> np.ndarray:
    return np.concatenate([rest, piece], axis=1) if rest.size else piece


def _moving_sum(samples: np.ndarray, span: int) -> np.ndarray:
    """Sum each `span` samples, an odd number, by doubling. A gap spoils only its own sums."""
    size = samples.shape[1] - span + 1
    total, sums, width, done = samples[:, :size].copy(), samples, 1, 1
    while 2 * width <= span:
        sums, width = sums[:, :-width] + sums[:, width:], 2 * width
        if span & width:
            total += sums[:, done : done + size]
            done += width
    return total


def _peaks(powers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each bin but the end ones, give whether it is a peak, and its sum with its neighbours."""
    below, middle, above = powers[:-2], powers[1:-1], powers[2:]
    return (middle > below) & (middle >= above), below + middle + above


def _enter_lines(gauge: np.void, powers: np.ndarray, plan: _Plan, derivative: int) -> None:
    """Enter the frequency and the RMS of the peaks with the most velocity, but not of noise."""
    is_peak, sums = _peaks(powers)
    strengths = np.where(is_peak, sums, 0)
    strengths *= plan.weights[1:-1, derivative]
    bins = strengths.argsort()[: -LINES - 1 : -1]
    around = np.sort(powers.take(bins[:, None] + np.arange(1 - REACH, REACH + 2), mode="wrap"))
    bins = bins[(strengths[bins] > 0) & (powers[bins + 1] > PROMINENCE * around[:, REACH // 2])]
    # Under a Hann taper, the three bins' magnitudes give a tone's place exactly.
    low, top, high = np.sqrt(powers[bins + np.arange(3)[:, None]])
    gauge["lines"][: len(bins)] = (
        bins + 1 + 2 * (high - low) / (low + 2 * top + high)
    ) * plan.spacing
    gauge["amplitudes"][: len(bins)] = np.sqrt(sums[bins])


def _repetition(high: np.ndarray) -> float:
    """Return how many times in a sample the impacts of a rectified signal repeat, or NaN."""
    # Impacts come a little early or late, so a slow repetition shows only in a coarse envelope.
    for step in (8, 64, 512):
        count = len(high) // step
        if count < 32:
            break
        envelope = np.square(high[: count * step]).reshape(count, step).mean(axis=1)
        size = fft.next_fast_len(2 * count, real=True)
        spectrum = np.abs(fft.rfft(envelope - envelope.mean(), size)) ** 2
        correlation = fft.irfft(spectrum, size)[: 2 * count // 3]
        correlation /= correlation[0]
        start = int((correlation < 0).argmax())
        if not start or (best := correlation[start:].max()) < LEAST_REPEATING:
            continue
        # Impacts that swell with each turn, as an inner race's do, match best a whole turn apart.
        lag = start + int((correlation[start:] >= best / 4).argmax())
        # The top of that hump, and not the first ripple of the ringing on its flank.
        lag += int(correlation[lag : 3 * lag // 2 + 1].argmax())
        lags = np.arange(lag - 1, min(lag + 2, len(correlation)))
        return 1 / (step * np.average(lags, weights=correlation[lags].clip(0)))
    return math.nan
