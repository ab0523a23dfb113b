"""Find when the shaft completes each turn, from a channel of a tachometer's pulses."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.common.wording import counted
from torchentropy.monitoring.bearing.verdict import BearingNote

#: After more turns than this without a pulse, the count of turns is lost.
LONGEST_GAP = 5
# A pulse rises from under the first share of the channel's range to over the second.
_LOW, _HIGH = 0.35, 0.65
# So many of the highest and the lowest samples may be spikes.
_SPIKES = 3
# The period is this percentile of so many intervals. Doubled pulses, which shorten them, are the
# commoner defect.
_PERCENTILE, _NEIGHBOURS = 60, 21
# Pulses are no tachometer's if half of their intervals stray from the period by this share.
_STRAY = 0.1
# A pulse that strays by this share is an extra one, even if the true one beside it is missing.
_OFF_BEAT = 0.3
_FEWEST_PULSES = 4


class Tachometer(NamedTuple):
    """The channel that holds a tachometer's pulses, and how many it gives in a turn."""

    channel: str | int
    pulses: int


@dataclass(frozen=True, eq=False)
class Turns:
    """When the shaft completed its turns.

    Attributes:
        runs: For each stretch whose turns could be counted, the sample at which each one begins.
        missing, extra: The pulses that were put in and left out.
    """

    runs: list[np.ndarray]
    missing: int
    extra: int

    @property
    def period(self) -> float:
        """The samples in a typical turn."""
        return float(np.median(np.concatenate([np.diff(run) for run in self.runs])))

    def between(self, start: int, end: int) -> list[np.ndarray]:
        """Return the parts of the runs that lie between two samples, counted from the first."""
        parts = (run[slice(*np.searchsorted(run, (start, end - 1)))] - start for run in self.runs)
        return [part for part in parts if len(part) > 2]

    def notes(self, channel: str, length: int) -> list[Note]:
        """Say what was mended, and what share of `length` samples has no speed."""
        notes = []
        if self.missing or self.extra:
            text = (
                f"The tachometer {channel} was mended: {counted(self.missing, 'missing pulse')} "
                f"put in, and {counted(self.extra, 'extra pulse')} left out."
            )
            counts = {"missing": self.missing, "extra": self.extra}
            notes.append(Note(BearingNote.PULSES_MENDED, text, channel=channel, **counts))
        lost = length - sum(float(run[-1] - run[0]) for run in self.runs)
        if lost > LONGEST_GAP * self.period:
            share = lost / length
            text = (
                f"The tachometer {channel} has no pulses for {max(share, 0.01):.0%} of the "
                "recording, which was left out."
            )
            notes.append(Note(BearingNote.PULSES_LOST, text, channel=channel, share=share))
        return notes


def tachometer_of(tacho: str | int | None, pulses: int | None) -> Tachometer | None:
    """Return the tachometer that the options describe, if any. By default it has a pulse a turn.

    Raises:
        ValueError: `pulses` is no whole number above 0, or `tacho` is not one channel.
    """
    if tacho is None:
        if pulses is not None:
            raise ValueError(
                f"{option('pulses')} counts a tachometer's; give {option('tacho')} too"
            )
        return None
    if isinstance(tacho, bool) or not isinstance(tacho, str | Integral):
        raise ValueError(f"{option('tacho')} must be one channel's name or position, not {tacho!r}")
    if pulses is None:
        pulses = 1
    if isinstance(pulses, bool) or not isinstance(pulses, Integral) or pulses < 1:
        raise ValueError(f"{option('pulses')} must be a whole number above 0, not {pulses!r}")
    return Tachometer(tacho if isinstance(tacho, str) else int(tacho), int(pulses))


def count_turns(pieces: Iterable[np.ndarray], channel: str, pulses: int) -> Turns:
    """Count the turns in the long, consecutive pieces of a tachometer's channel.

    Raises:
        ValueError: It has too few pulses, or they keep no rhythm.
    """
    found, start = [], 0
    for piece in pieces:
        found.append(start + _rising_edges(piece))
        start += len(piece)
    edges = np.concatenate(found)
    if len(edges) >= _FEWEST_PULSES:
        turns = _mended(edges, pulses)
        if turns and turns.runs:
            return turns
    raise ValueError(
        f"its channel {channel} has no steady pulses over two turns; check {option('tacho')} and "
        f"{option('pulses')}"
    )


def _rising_edges(row: np.ndarray) -> np.ndarray:
    """Return where the pulses rise, between samples. Noise near one level makes no second edge."""
    valid = row[np.isfinite(row)]
    if len(valid) <= 2 * _SPIKES:
        return np.empty(0)
    least, most = np.partition(valid, (_SPIKES, -1 - _SPIKES))[[_SPIKES, -1 - _SPIKES]].tolist()
    low, high = least + _LOW * (most - least), least + _HIGH * (most - least)
    settled = np.flatnonzero((row < low) | (row > high))
    at = settled[1:][np.diff((row[settled] > high).astype(np.int8)) > 0]
    before, after = row[at - 1].astype(float), row[at].astype(float)
    return at - np.nan_to_num((after - high) / (after - before))


def _usual(gaps: np.ndarray) -> np.ndarray:
    """Return the period of the pulses around each gap between two of them."""
    # SciPy's own mirroring goes wrong on a series that is shorter than its reach.
    reach = _NEIGHBOURS // 2
    padded = np.pad(gaps, reach, "reflect")
    return ndimage.percentile_filter(padded, _PERCENTILE, _NEIGHBOURS)[reach:-reach]


def _mended(edges: np.ndarray, pulses: int) -> Turns | None:
    """Number the pulses by the period around each, or return None if they have no period."""
    periods = _usual(np.diff(edges))
    times = edges.tolist()
    runs, strays, missing, extra = [[(0, times[0])]], [], 0, 0
    for time, following, period in zip(
        times[1:], [*times[2:], np.inf], periods.tolist(), strict=True
    ):
        number, last = runs[-1][-1]
        steps = (time - last) / period
        whole = round(steps)
        stray = abs(steps - whole)
        if not whole or abs((following - last) / period - whole) < stray:
            extra += 1
        elif whole > LONGEST_GAP * pulses:
            runs.append([(0, time)])
        elif stray > _OFF_BEAT:
            strays.append(stray)
            extra += 1
        else:
            runs[-1].append((number + whole, time))
            strays.append(stray)
            missing += whole - 1
    if not strays or np.median(strays) > _STRAY:
        return None
    # One pulse of each turn is used, so marks need not be evenly spaced.
    turns = [
        np.interp(np.arange(0, run[-1][0] + 1, pulses), *np.transpose(run))
        for run in runs
        if run[-1][0] >= 2 * pulses
    ]
    return Turns(turns, missing, extra)
