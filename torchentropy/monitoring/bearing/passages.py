"""Read a recording as passages that are short enough to have one speed and to fit in memory."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.fft import prev_fast_len

from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.data.pipeline.conforming import ConformedRecording
from torchentropy.data.pipeline.windowing import Windowing
from torchentropy.data.quality.flags import BLINDING_FLAGS, COARSE, FLAG_CODES, FLAGS
from torchentropy.data.quality.marks import examine, without_coarseness
from torchentropy.data.sources.source import Source
from torchentropy.monitoring.bearing.envelope import LENGTH_STEP, BandPlan
from torchentropy.monitoring.bearing.orders import FaultOrders
from torchentropy.monitoring.bearing.verdict import BearingNote

#: A passage has this many turns or values, whichever is less. The last may have half as many more.
PASSAGE_TURNS, PASSAGE_VALUES = 400, 1 << 22
# The rounding of a noiseless tone repeats, and would pass for impacts. This noise, 85 dB under the
# peak, covers it.
_DITHER = 2e-4
# Clipped windows are used, since their impacts keep their timing.
_BLINDING_CODES = [FLAG_CODES[flag] for flag in BLINDING_FLAGS]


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
    source: Source, windowing: Windowing, rpm: float, orders: FaultOrders, notes: list[Note]
) -> Iterator[Passage]:
    """Yield a recording's passages that have usable samples, and add to `notes` what was not.

    Raises:
        ValueError: It cannot be read, has no rate, or has no usable samples.
    """
    with ConformedRecording(source, windowing) as opened:
        channels, rate = opened.header.channels, opened.header.rate
        if rate is None:
            raise ValueError(f"it states no sampling rate; give {option('rate')} in Hz")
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
            is_usable = ~np.isin(codes, _BLINDING_CODES)
            shares = is_usable @ lengths / plan.length
            if kept := np.flatnonzero(shares > 0.5).tolist():
                rows = _prepared(samples, is_usable, lengths, kept)
                names, turns = tuple(channels[at] for at in kept), plan.turns * shares.max()
                usable += 1
                yield Passage(source.name, rows, names, plan, first / rate, float(turns))
        flagged = list(_flagged(counts, channels))
        if not usable:
            raise ValueError(f"too few of its samples are usable: {'; '.join(flagged)}")
        notes += [*opened.notes, *(clause.reworded(f"Flagged: {clause}.") for clause in flagged)]
        if opened.hidden_flags(1) is not None:
            text = f"Flagged: {FLAGS['break']}, which blurs the lines and can hide a fault."
            notes.append(Note(BearingNote.FLAGGED, text, flag="break"))


def _fast_length(most: float) -> int:
    """Return the longest length up to `most` that has small prime factors and suits the bands."""
    return LENGTH_STEP * prev_fast_len(int(most) // LENGTH_STEP, real=True)


def _cut(pieces: Iterator[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """Yield arrays of `size` samples, and then one with the rest, which is not much shorter."""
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
    """Return (channels, windows) of `FLAG_CODES`, and the samples that each window stands for."""
    edges = np.arange(0, samples.shape[1], window)
    codes = examine(samples, edges.clip(max=samples.shape[1] - window), window)[1]
    return without_coarseness(codes), np.diff(edges, append=samples.shape[1])


def _prepared(
    samples: np.ndarray, is_usable: np.ndarray, lengths: np.ndarray, channels: list[int]
) -> np.ndarray:
    """Return these channels as a passage holds them, with a little noise added."""
    rows = np.empty((len(channels), samples.shape[1]), np.float32)
    for row, channel in zip(rows, channels, strict=True):
        _centre(samples[channel], is_usable[channel], lengths, row)
    rows += _DITHER * (np.random.default_rng(0).random(samples.shape[1], np.float32) - 0.5)
    return rows


def _centre(row: np.ndarray, is_usable: np.ndarray, lengths: np.ndarray, out: np.ndarray) -> None:
    """Centre a row at unit peak, in its own precision, which an offset or an odd unit may need."""
    where = True if is_usable.all() else is_usable.repeat(lengths)
    low, high = row.min(where=where, initial=np.inf), row.max(where=where, initial=-np.inf)
    out[:] = 0
    np.divide(row - (low / 2 + high / 2), high / 2 - low / 2, out=out, where=where)
    np.subtract(out, out.mean(where=where), out=out, where=where)


def _flagged(counts: np.ndarray, channels: tuple[str, ...]) -> Iterator[Note]:
    """Yield a clause for each flag of each channel, from the samples that have each code."""
    for name, row in zip(channels, counts, strict=True):
        for flag, code in FLAG_CODES.items():
            if row[code]:
                share, is_kept = float(row[code] / row.sum()), flag not in BLINDING_FLAGS
                fate = "kept" if is_kept else "left out"
                text = f"{max(share, 0.01):.0%} of {name} has {FLAGS[flag]}, and was {fate}"
                yield Note(
                    BearingNote.FLAGGED, text, flag=flag, channel=name, share=share, is_kept=is_kept
                )
