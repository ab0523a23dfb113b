"""Measure the shaft's speed from its own tones, and never from lines that a fault could leave.

Positions are in bins, and spectra are in units of their noise floor.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from torchentropy.monitoring.bearing.envelope import SHAFT_HARMONICS, BandPlan

#: How wrong the given speed may be.
SPEED_ERROR = 0.04
#: No speed is known to better than this share, since a shaft wavers.
SKIRT = 0.004
#: A shaft that is not at the given speed is looked for from this share of it.
SLOWEST = 0.25
# The power that noise seldom reaches in the signal, and in the highest of the bands' envelopes.
_TONE, _ENVELOPE_LINE = 11, 20
# A tone is beyond doubt at this power, so a louder one counts only by this share more: enough to
# outvote its own side bands.
_PLAIN_TONE, _LOUDER = 400, 0.05
# A Hann window's peak is placed to within this many bins over the root of its power (3 sigma). It
# has this variance in bins, and its side lobes are under this share of it.
_PLACING, _PEAK_VARIANCE, _SIDE_LOBES = 3.3, 4 / 3, 0.002
_MAINS_HZ, _MAINS_DRIFT = (50, 60, 100, 120), 0.0006


@dataclass(frozen=True)
class Shaft:
    """What is known of the shaft's speed, as the bins between its harmonics.

    Attributes:
        spacing: The likeliest.
        low, high: The least and the most that it may be.
        origin: "shaft lines", "tachometer" or "given".
        elsewhere: Where the signal may show a shaft instead, if this one has no first harmonic.
        is_steady: Whether a loud, sharp tone shows that the speed hardly changes.
    """

    spacing: float
    low: float
    high: float
    origin: str
    elsewhere: float | None = None
    is_steady: bool = False

    @property
    def is_measured(self) -> bool:
        return self.origin != "given"

    @property
    def error(self) -> float:
        """The share by which `spacing` may be wrong."""
        return max(self.high / self.spacing - 1, 1 - self.low / self.spacing)


class _Tone(NamedTuple):
    """A peak, taken as one of the shaft's harmonics.

    Attributes:
        spacing, error: The speed that it gives, and the bins by which that may be wrong.
        vote: How much it says for that speed.
    """

    spacing: float
    error: float
    power: float
    vote: float
    harmonic: int
    is_in_signal: bool

    def agrees_with(self, other: "_Tone") -> bool:
        return abs(self.spacing - other.spacing) <= self.error + other.error + SKIRT * self.spacing


def find_shaft(
    signal: np.ndarray, envelope: np.ndarray, plan: BandPlan, pulses: int | None = None
) -> Shaft:
    """Return the speed that the first two harmonics show. No fault strikes as seldom as those.

    Args:
        signal, envelope: The highest of the channels' spectra, and of their envelope spectra.
        plan: It has the given speed.
        pulses: Those in a turn, if the given speed is a tachometer's.
    """
    given = 2 * plan.turns
    tones = _agreeing([*_tones(signal, plan, True), *_tones(envelope, plan, False)])
    has_first = any(tone.harmonic == 1 for tone in tones)
    elsewhere = None if has_first else _other_shaft(signal, plan, tones)
    if pulses:
        # A tachometer is wrong only if its pulses were miscounted.
        if elsewhere and not _is_multiple(pulses * given, elsewhere):
            elsewhere = None
        return Shaft(given, given * (1 - SKIRT), given * (1 + SKIRT), "tachometer", elsewhere)
    if elsewhere or not tones:
        reach = SPEED_ERROR * given
        return Shaft(given, given - reach, given + reach, "given", elsewhere)
    weights = [tone.error**-2 for tone in tones]
    middle = float(np.average([tone.spacing for tone in tones], weights=weights))
    error = sum(weights) ** -0.5
    spacing = _by_all_harmonics(signal, envelope, middle, error)
    reach = max(error, SKIRT * middle)
    loudest = max(tones, key=lambda tone: tone.vote)
    low, high = _extent(signal if loudest.is_in_signal else envelope, loudest)
    is_steady = high - low < 4 * SKIRT * middle and loudest.power >= _PLAIN_TONE / 4
    low, high = min(middle - reach, low), max(middle + reach, high)
    return Shaft(spacing, low, high, "shaft lines", None if has_first else 2 * spacing, is_steady)


def mains_at(hz: float, error: float = 0) -> int | None:
    """Return the frequency of the mains, or of their hum, if `hz` is within `error` of one."""
    for mains in _MAINS_HZ:
        if abs(hz - mains) < _MAINS_DRIFT * mains + error:
            return mains
    return None


def _peaks(
    spectrum: np.ndarray, low: float, high: float, least: float
) -> list[tuple[float, float]]:
    """Return the position and the power of each peak between two positions that reaches `least`."""
    first = max(0, math.floor(low) - 1)
    power = spectrum[first : math.ceil(high) + 2].astype(float).clip(min=1e-30)
    left, top, right = power[:-2], power[1:-1], power[2:]
    if not (top > least).any():
        return []
    around = ndimage.maximum_filter1d(top, 25)
    at = np.flatnonzero(
        (top > left) & (top >= right) & (top > np.fmax(least, _SIDE_LOBES * around))
    )
    rise, fall = np.log(top[at] / left[at]), np.log(top[at] / right[at])
    positions = first + 1 + at + (rise - fall) / (rise + fall) / 2
    return [*zip(positions.tolist(), top[at].tolist(), strict=True)]


def _tones(spectrum: np.ndarray, plan: BandPlan, is_signal: bool) -> list[_Tone]:
    """Return the peaks that may be the first or the second harmonic of the given speed."""
    tones, least = [], _TONE if is_signal else _ENVELOPE_LINE
    for harmonic in (1, 2):
        at = harmonic * 2 * plan.turns
        for position, power in _peaks(
            spectrum, at * (1 - SPEED_ERROR), at * (1 + SPEED_ERROR), least
        ):
            error = _PLACING / math.sqrt(min(power, _PLAIN_TONE))
            # A drive's own tone may lie near the second harmonic, so that counts for less.
            plain = min(power, _PLAIN_TONE / harmonic**2)
            vote = math.log(plain / least) + _LOUDER * math.log(power / plain)
            # It may be hum, though a shaft may well turn at just that speed.
            if mains_at(position * plan.bin_hz, error * plan.bin_hz):
                vote /= 2
            tones.append(
                _Tone(position / harmonic, error / harmonic, power, vote, harmonic, is_signal)
            )
    return tones


def _agreeing(tones: list[_Tone]) -> list[_Tone]:
    """Return the tones of the speed that has the most votes, one of each kind."""
    ranked = sorted(tones, key=lambda tone: tone.vote)
    choices = []
    for candidate in tones:
        by_kind = {
            (not tone.is_in_signal, tone.harmonic): tone
            for tone in [*ranked, candidate]
            if tone.agrees_with(candidate)
        }
        choices.append([by_kind[kind] for kind in sorted(by_kind)])
    return max(choices, key=lambda chosen: sum(tone.vote for tone in chosen), default=[])


def _by_all_harmonics(
    signal: np.ndarray, envelope: np.ndarray, middle: float, error: float
) -> float:
    """Return the spacing within `error` of `middle` whose harmonics are highest."""
    spacings = middle + error * np.linspace(-1, 1, 21)
    harmonics = np.arange(1, SHAFT_HARMONICS + 1)[:, None]
    bins = np.arange(len(signal))
    heights = np.log(signal.clip(min=_TONE)) + np.log(envelope.clip(min=_ENVELOPE_LINE))
    totals = np.interp(harmonics[2:] * spacings, bins, heights).sum(0)
    return float(spacings[np.argmax(totals - 0.5 * np.linspace(-1, 1, 21) ** 2)])


def _extent(spectrum: np.ndarray, tone: _Tone) -> tuple[float, float]:
    """Return the least and the most speed under a tone, which a wandering speed widens."""
    at = tone.harmonic * tone.spacing
    reach = max(6, at * SPEED_ERROR / 2)
    bins = np.arange(max(0, round(at - reach)), min(len(spectrum), round(at + reach) + 1))
    # Weak tones are left out, since noise and their neighbours widen them too.
    power = (spectrum[bins] - _PLAIN_TONE / 10).clip(min=0)
    if not power.any():
        return tone.spacing, tone.spacing
    middle = np.average(bins, weights=power)
    variance = np.average((bins - middle) ** 2, weights=power)
    excess = variance - _PEAK_VARIANCE * (1 + _PLACING / math.sqrt(power.max()))
    if excess <= 0:
        return tone.spacing, tone.spacing
    half = math.sqrt(3 * excess) + SKIRT * middle  # As if it spent equally long at each speed.
    return float(middle - half) / tone.harmonic, float(middle + half) / tone.harmonic


def _other_shaft(signal: np.ndarray, plan: BandPlan, seconds: list[_Tone]) -> float | None:
    """Return the spacing of the clearest shaft in the signal, unless the given speed is as good.

    A tone at twice it supports the given speed, unless it is a higher one of that shaft.
    """
    given = 2 * plan.turns
    # It stops short of the faults' lines, which may be tones too.
    peaks = _peaks(signal, SLOWEST * given, 0.9 * plan.orders.outer * given, 2 * _TONE)

    def votes(spacing: float) -> float:
        at = np.rint(spacing * np.arange(1, 4)).astype(int)
        heights = np.log(signal.take(at, mode="clip").clip(_TONE, _PLAIN_TONE) / _TONE)
        total = float(heights @ (1 / np.arange(1, 4)))
        return total / 2 if mains_at(spacing * plan.bin_hz, plan.bin_hz / 2) else total

    others = [position for position, _ in peaks]
    if seconds and seconds[0].is_in_signal:
        second = 2 * seconds[0].spacing
        others = [other for other in others if second > 2.5 * other and _is_multiple(second, other)]
    return max(others, key=votes, default=None)


def _is_multiple(position: float, spacing: float) -> bool:
    return abs(math.remainder(position, spacing)) < 2 * SKIRT * position
