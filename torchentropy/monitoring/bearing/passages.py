"""Read a recording as passages that are short enough to have one speed and to fit in memory."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.fft import prev_fast_len

from torchentropy.data.pipeline.spans import OpenSource
from torchentropy.data.pipeline.windowing import Windowing
from torchentropy.data.quality.flags import COARSE, FLAG_CODES, FLAGS
from torchentropy.data.quality.marks import examine, without_coarseness
from torchentropy.data.sources.source import Source
from torchentropy.monitoring.bearing.envelope import LENGTH_STEP, BandPlan
from torchentropy.monitoring.bearing.orders import FaultOrders

#: A passage has this many turns or values, whichever is less. The last may have half as many more.
PASSAGE_TURNS, PASSAGE_VALUES = 400, 1 << 22
# The rounding of a noiseless tone repeats, and would pass for impacts. This noise, 85 dB under the
# peak, covers it.
_DITHER = 2e-4
# Clipped impacts keep their timing.
_UNUSABLE = [FLAG_CODES[flag] for flag in ("gap", "dead", "filled", "flicker")]


@dataclass(frozen=True, eq=False)
class Passage:
    """A part of a recording, ready for its spectra.

    Attributes:
        samples: (channels, time) in float32, centred and at unit peak. Unusable windows are blank.
        start: In seconds.
        turns: The turns of the shaft that have usable samples.
    """

    source: str
    samples: np.ndarray
    channels: tuple[str, ...]
    plan: BandPlan
    start: float
    turns: float


def read_passages(
    source: Source, windowing: Windowing, rpm: float, orders: FaultOrders, notes: list[str]
) -> Iterator[Passage]:
    """The passages that have usable samples. What was left out is added to `notes`.

    Raises:
        ValueError: It cannot be read, has no rate, or has no usable samples.
    """
    with OpenSource(source, windowing) as opened:
        channels, rate = opened.form.channels, opened.form.rate
        if rate is None:
            raise ValueError("it states no sampling rate; give --rate HZ")
        size = min(PASSAGE_TURNS * rate * 60 / rpm, PASSAGE_VALUES / len(channels))
        # For each channel and code, the samples that have it.
        counts = np.zeros((len(channels), COARSE + 1), np.int64)
        start = usable = 0
        for samples in _cut(opened.pieces(), _fast_length(max(size, windowing.window))):
            if samples.shape[1] < LENGTH_STEP:
                raise ValueError(f"it is too short: {samples.shape[1]} samples")
            plan = BandPlan(_fast_length(samples.shape[1]), rate, rpm, orders)
            first, start = start, start + samples.shape[1]
            samples = samples[:, : plan.length]
            codes, lengths = _flags(samples, min(windowing.window, plan.length))
            np.add.at(counts, (np.arange(len(codes))[:, None], codes), lengths)
            is_valid = ~np.isin(codes, _UNUSABLE)
            shares = is_valid @ lengths / plan.length
            if kept := np.flatnonzero(shares > 0.5).tolist():
                rows = np.empty((len(kept), plan.length), np.float32)
                for row, at in zip(rows, kept, strict=True):
                    _centre(samples[at], is_valid[at], lengths, row)
                rows += _DITHER * (np.random.default_rng(0).random(plan.length, np.float32) - 0.5)
                names, turns = tuple(channels[at] for at in kept), plan.turns * shares.max()
                usable += 1
                yield Passage(source.name, rows, names, plan, first / rate, float(turns))
        flagged = list(_flagged(counts, channels))
        if not usable:
            raise ValueError(f"too few of its samples are usable: {'; '.join(flagged)}")
        notes += [*opened.notes, *(f"Flagged: {one}." for one in flagged)]
        if opened.hidden_flags(1) is not None:
            notes.append(f"Flagged: {FLAGS['break']}, which blurs the lines and can hide a fault.")


def _fast_length(most: float) -> int:
    """The longest that has only small prime factors and suits the bands."""
    return LENGTH_STEP * prev_fast_len(int(most) // LENGTH_STEP, real=True)


def _cut(pieces: Iterator[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """Arrays of `size` samples, and then one with the rest, which is not much shorter."""
    held: list[np.ndarray] = []
    length = 0
    for piece in pieces:
        held.append(piece.copy())  # A reader may use its memory again.
        length += piece.shape[1]
        if length >= 1.5 * size:
            rest = np.concatenate(held, axis=1)
            while rest.shape[1] >= 1.5 * size:
                yield rest[:, :size]
                rest = rest[:, size:]
            held, length = [rest], rest.shape[1]
    yield np.concatenate(held, axis=1)


def _flags(samples: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """(channels, windows) of `FLAG_CODES`, and the samples that each window stands for."""
    edges = np.arange(0, samples.shape[1], window)
    codes = examine(samples, edges.clip(max=samples.shape[1] - window), window)[1]
    return without_coarseness(codes), np.diff(edges, append=samples.shape[1])


def _centre(row: np.ndarray, is_valid: np.ndarray, lengths: np.ndarray, out: np.ndarray) -> None:
    """In the row's own precision, which a large offset or an odd unit may need."""
    where = True if is_valid.all() else is_valid.repeat(lengths)
    low, high = row.min(where=where, initial=np.inf), row.max(where=where, initial=-np.inf)
    out[:] = 0
    np.divide(row - (low / 2 + high / 2), high / 2 - low / 2, out=out, where=where)
    np.subtract(out, out.mean(where=where), out=out, where=where)


def _flagged(counts: np.ndarray, channels: tuple[str, ...]) -> Iterator[str]:
    for name, row in zip(channels, counts, strict=True):
        for flag, code in FLAG_CODES.items():
            if row[code]:
                share = f"{max(row[code] / row.sum(), 0.01):.0%}"
                fate = "left out" if code in _UNUSABLE else "kept"
                yield f"{share} of {name} has {FLAGS[flag]}, and was {fate}"
