"""Take a resolved velocity spectrum and a piece of the waveform from a recording as it is read."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from torchentropy.data.sources.taps import NamedUnits
from torchentropy.monitoring.rotor.gauges import NOMINAL_RATE, RANK, GaugeMeter

#: The spectrum's segments are so many times as long as those of the velocity.
FINER = 4


class Spectrum(NamedTuple):
    """RMS velocities by frequency, in which a tone's height is its RMS.

    Attributes:
        is_resolved: Whether it has every frequency, and not only the lines that a log keeps.
    """

    hertz: np.ndarray
    velocities: np.ndarray
    is_resolved: bool = True

    @classmethod
    def highest(cls, spectra: Sequence[Self]) -> Self:
        """Return the highest of some resolved spectra at each frequency of the finest."""
        hertz = max((spectrum.hertz for spectrum in spectra), key=len)
        curves = [np.interp(hertz, spectrum.hertz, spectrum.velocities) for spectrum in spectra]
        return cls(hertz, np.max(curves, axis=0))


class Excerpt(NamedTuple):
    """Consecutive samples of one channel less their mean, and the position of the first."""

    start: int
    samples: np.ndarray


class Tracer:
    """The tap and the meter of one reading of a recording. Its memory hardly grows with that.

    Args:
        like: The machine's channels and units, to which the file's are converted.
        derivatives: Each channel's `Motion.derivative`.
        channel, length: The channel of the excerpt, and its number of samples.
    """

    def __init__(
        self, like: NamedUnits, derivatives: Sequence[int], channel: int, length: int
    ) -> None:
        self.like, self._derivatives = like, derivatives
        self._channel, self._length = channel, length
        self._rest, self._start = np.empty(0), 0
        self._loudest: list[tuple[float, Excerpt]] = []

    def meter(self, channels: NamedUnits, rate: float | None) -> Self:
        """Begin on a recording with these channels and this rate."""
        self._gauges = GaugeMeter(self._derivatives, rate or NOMINAL_RATE, FINER)
        return self

    @np.errstate(all="ignore")
    def add(self, piece: np.ndarray) -> None:
        """Take the next samples, (channels, n)."""
        self._gauges.add(piece)
        samples = np.concatenate([self._rest, piece[self._channel]])
        size = len(samples) - len(samples) % self._length
        stretches = samples[:size].reshape(-1, self._length)
        stretches -= stretches.mean(axis=1, keepdims=True)
        peaks = np.nan_to_num(np.abs(stretches).max(axis=1), nan=-1)
        for at in np.argsort(-peaks, kind="stable")[:RANK].tolist():
            if peaks[at] >= 0:
                start = self._start + at * self._length
                self._loudest.append((peaks[at], Excerpt(start, stretches[at].copy())))
        self._loudest = sorted(self._loudest, key=lambda pair: -pair[0])[:RANK]
        self._rest, self._start = samples[size:], self._start + size

    def result(self) -> np.ndarray:
        """End the reading, and return the gauges."""
        return self._gauges.result()

    def spectrum(self, channel: int) -> Spectrum | None:
        """Return a channel's spectrum, or None if it has a gap in every segment."""
        hertz, velocities = self._gauges.velocity_spectrum(channel)
        return Spectrum(hertz, velocities) if np.isfinite(velocities).all() else None

    def excerpt(self) -> Excerpt | None:
        """Return the stretch with the third highest peak, so that one knock is not the evidence.

        A shorter recording is returned whole. None if every stretch has a gap.
        """
        if self._loudest:
            return self._loudest[-1][1]
        if self._start or not np.isfinite(self._rest).all():
            return None
        return Excerpt(0, self._rest - self._rest.mean())
