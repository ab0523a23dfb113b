"""Follow a changing speed without a tachometer, by the shaft's own tones."""

import math

import numpy as np
from scipy import fft, interpolate, ndimage

from torchentropy.monitoring.bearing.envelope import BandPlan
from torchentropy.monitoring.bearing.shaft import SKIRT, SPEED_ERROR

#: The speed may stray from the given one by this factor either way, and by 1% in a turn.
WIDEST = 1.4
# Samples in a turn of the slow signal, and turns in a frame and between frames.
_SAMPLES, _FRAME, _HOP = 8, 12, 2
# The speeds that are tried are this share apart, and a path moves so many of them in a hop.
_STEP, _MOVES = 0.005, 4
_PADDING = 8
# The bins of a frame, on each side of a harmonic, that give its floor.
_FLOOR_REACH = 8
# The mean height of a harmonic along a path that no noise gives.
_TONE = 2.0
# Knots are so many turns apart over the tone's power, which keeps the angle to about a degree.
_KNOTS_APART = 18_000


def follow_shaft(spectra: np.ndarray, plan: BandPlan) -> np.ndarray | None:
    """Return the sample at which each turn begins, if a tone shows that the speed changes.

    Its mean must be the given speed. As with a steady one, only two harmonics have a say.

    Args:
        spectra: The `rfft` of each channel, at least as far as the fourth order.
        plan: It has the given speed.
    """
    length = 2 * round(_SAMPLES * plan.turns / 2)
    slow = fft.irfft(spectra[:, : length // 2], length)
    heights = _heights(slow, plan.turns / length)
    if heights.max(-1).mean(-1).max() < _TONE:  # No path can do better.
        return None
    path = _best_path((heights[:, 0] + heights[:, 1] / 2).max(0))
    along = heights[:, :, np.arange(len(path)), path].mean(-1)
    if along.max() < _TONE:
        return None
    speeds = ndimage.gaussian_filter1d(_speeds()[path], _FRAME / _HOP / 2, mode="nearest")
    time = np.arange(length)
    turns = np.interp(time / (_HOP * _SAMPLES), np.arange(len(path)), speeds).cumsum()
    turns *= plan.turns / length
    # A tone's phase gives the angle far better than its frequency does, the more so the higher.
    powers = np.where(along < _TONE, 0, np.exp(along) * (1, 4))
    channel, index = divmod(int(powers.argmax()), 2)
    apart = max(_FRAME, _KNOTS_APART / float(powers.max()))
    turns = _by_phase(slow[channel], turns, index + 1, max(2, round(plan.turns / apart)))
    speeds = np.diff(turns)[_FRAME * _SAMPLES : -_FRAME * _SAMPLES] * length / plan.turns
    if abs(speeds.mean() - 1) > SPEED_ERROR or np.ptp(speeds) < SKIRT or speeds.min() <= 0:
        return None
    whole = np.arange(math.ceil(turns[0]), turns[-1])
    return np.interp(whole, turns, time) * (plan.length / length)


def _by_phase(row: np.ndarray, turns: np.ndarray, harmonic: int, pieces: int) -> np.ndarray:
    """Correct the turns at each sample by a harmonic's phase, as a spline of so many pieces."""
    time, radians = np.arange(len(row), dtype=float), 2 * math.pi * harmonic
    knots = np.pad(np.linspace(0, time[-1], pieces + 1), 3, mode="edge")
    for _ in range(3):
        turning = row * np.exp(-1j * radians * turns)
        steady = ndimage.gaussian_filter1d(turning, _FRAME * _SAMPLES / 4, mode="constant")
        measured = turns + np.unwrap(np.angle(steady)) / radians
        turns = interpolate.make_lsq_spline(time[::2], measured[::2], knots)(time)
    return turns


def _speeds() -> np.ndarray:
    """Return the speeds that are tried, as multiples of the given one."""
    count = round(math.log(WIDEST) / _STEP)
    return np.exp(_STEP * np.arange(-count, count + 1))


def _heights(slow: np.ndarray, given: float) -> np.ndarray:
    """Return (channels, two harmonics, frames, speeds), for a speed of `given` turns a sample."""
    size = _FRAME * _SAMPLES
    padded = np.pad(slow, ((0, 0), (size // 2, size // 2)))
    frames = np.lib.stride_tricks.sliding_window_view(padded, size, 1)[:, :: _HOP * _SAMPLES]
    power = np.abs(fft.rfft(frames * np.hanning(size).astype(slow.dtype), _PADDING * size)) ** 2
    lines = np.rint(np.outer((1, 2), _speeds()) * given * _PADDING * size).astype(int)
    near = power[..., lines].transpose(0, 2, 1, 3)
    # A tone fills half of the speeds that are tried, so its floor is taken from a wider stretch.
    reach = np.arange(-_FLOOR_REACH, _FLOOR_REACH + 1)
    around = power[..., _PADDING * (_FRAME * np.array([[1], [2]]) + reach)]
    floor = np.median(around, (1, 3))[..., None, None] / math.log(2)
    return np.log1p(near / floor.clip(min=1e-30))


def _best_path(scores: np.ndarray) -> np.ndarray:
    """Return a column for each row, with the highest sum of any path that moves slowly."""
    totals = scores.copy()
    for row in range(1, len(totals)):
        totals[row] += ndimage.maximum_filter1d(totals[row - 1], 2 * _MOVES + 1)
    path = [int(totals[-1].argmax())]
    for before in totals[-2::-1]:
        first = max(0, path[-1] - _MOVES)
        path.append(first + int(before[first : path[-1] + _MOVES + 1].argmax()))
    return np.array(path[::-1])
