"""Read a recording as passages that are short enough to have one speed and to fit in memory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, interpolate, ndimage

from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.data.formats.opening import open_recording
from torchentropy.data.formats.streams.stream import ReadingNote
from torchentropy.data.pipeline.conforming import ConformedRecording
from torchentropy.data.pipeline.windowing import Windowing
from torchentropy.data.quality.flags import BLINDING_FLAGS, COARSE, FLAG_CODES, FLAGS
from torchentropy.data.quality.marks import examine, without_coarseness
from torchentropy.data.sources.source import Source
from torchentropy.monitoring.bearing.envelope import LENGTH_STEP, BandPlan
from torchentropy.monitoring.bearing.orders import FaultOrders
from torchentropy.monitoring.bearing.shaft import SPEED_ERROR
from torchentropy.monitoring.bearing.tachometer import Tachometer, Turns, count_turns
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
        pulses: Those in a turn, if a tachometer gave the speed.
        rpm_range: The lowest and the highest speed, if the samples are evenly spaced in angle.
    """

    source: str
    samples: np.ndarray
    channels: tuple[str, ...]
    plan: BandPlan
    start: float
    turns: float
    pulses: int | None = None
    rpm_range: tuple[float, float] | None = None

    @property
    def is_by_angle(self) -> bool:
        return self.rpm_range is not None


def by_angle(passage: Passage, turns: np.ndarray) -> Passage:
    """Resample a passage evenly in the shaft's angle, given the sample at which each turn begins.

    The result is as if the shaft had turned at its mean speed all along.
    """
    plan, count, span = passage.plan, len(turns) - 1, float(turns[-1] - turns[0])
    length = _fast_length(max(span, LENGTH_STEP))
    at = interpolate.CubicSpline(np.arange(count + 1), turns)(np.arange(length) * (count / length))
    # A spline dulls what is near half the rate, by an amount that would beat like a fault.
    size = fft.next_fast_len(passage.samples.shape[1], real=True)
    doubled = 2 * fft.irfft(fft.rfft(passage.samples, size), 2 * size)
    rows = np.stack([ndimage.map_coordinates(row, [2 * at], mode="nearest") for row in doubled])
    rpms = 60 * plan.rate / np.diff(turns)
    return replace(
        passage,
        samples=rows,
        plan=BandPlan(
            length, plan.rate * length / span, 60 * plan.rate * count / span, plan.orders
        ),
        start=passage.start + float(turns[0]) / plan.rate,
        turns=count * passage.turns / plan.turns,
        rpm_range=(round(float(rpms.min()), 1), round(float(rpms.max()), 1)),
    )


def read_passages(
    source: Source,
    windowing: Windowing,
    rpm: float | None,
    orders: FaultOrders,
    notes: list[Note],
    tachometer: Tachometer | None = None,
) -> Iterator[Passage]:
    """Yield a recording's passages that have usable samples, and add to `notes` what was not.

    With a tachometer they are resampled by angle, and `rpm` is only compared with its speed.

    Raises:
        ValueError: It cannot be read, has no rate, or has no usable samples or pulses.
    """
    tacho, turns = _read_turns(source, windowing, tachometer) if tachometer else (None, None)
    with ConformedRecording(source, windowing) as opened:
        rate, pieces = opened.header.rate, opened.pieces()
        if rate is None:
            raise ValueError(f"it states no sampling rate; give {option('rate')} in Hz")
        channels = tuple(name for name in opened.header.channels if name != tacho)
        if not channels:
            raise ValueError(f"it has no channel but the tachometer, {tacho}")
        if tacho in opened.header.channels:
            pieces = (np.delete(piece, opened.header.channels.index(tacho), 0) for piece in pieces)
        if turns:
            stated, rpm = rpm, 60 * rate / turns.period
            notes += _on_stated_speed(stated, turns, rate)
        assert rpm
        size = min(PASSAGE_TURNS * rate * 60 / rpm, PASSAGE_VALUES / len(channels))
        # For each channel and code, the samples that have it.
        counts = np.zeros((len(channels), COARSE + 1), np.int64)
        start = usable = 0
        for samples in _cut(pieces, _fast_length(max(size, windowing.window))):
            if samples.shape[1] < LENGTH_STEP:
                raise ValueError(f"it is too short: {samples.shape[1]} samples")
            first, start = start, start + samples.shape[1]
            length = samples.shape[1] if turns else _fast_length(samples.shape[1])
            plan, samples = BandPlan(length, rate, rpm, orders), samples[:, :length]
            codes, lengths = _flags(samples, min(windowing.window, plan.length))
            np.add.at(counts, (np.arange(len(codes))[:, None], codes), lengths)
            is_usable = ~np.isin(codes, _BLINDING_CODES)
            shares = is_usable @ lengths / plan.length
            if not (kept := np.flatnonzero(shares > 0.5).tolist()):
                continue
            rows = _prepared(samples, is_usable, lengths, kept)
            names, good_turns = tuple(channels[at] for at in kept), plan.turns * shares.max()
            passage = Passage(source.name, rows, names, plan, first / rate, float(good_turns))
            if not (tachometer and turns):
                usable += 1
                yield passage
                continue
            for run in turns.between(first, start):
                usable += 1
                yield by_angle(replace(passage, pulses=tachometer.pulses), run)
        if tacho and turns:
            notes += turns.notes(tacho, start)
        flagged = list(_flagged(counts, channels))
        if not usable:
            raise ValueError(f"too few of its samples are usable: {'; '.join(flagged)}")
        notes += [note for note in opened.notes if not _leaves_out_only(note, tacho)]
        notes += [clause.reworded(f"Flagged: {clause}.") for clause in flagged]
        if opened.hidden_flags(1) is not None:
            text = f"Flagged: {FLAGS['break']}, which blurs the lines and can hide a fault."
            notes.append(Note(BearingNote.FLAGGED, text, flag="break"))


def _read_turns(source: Source, windowing: Windowing, tachometer: Tachometer) -> tuple[str, Turns]:
    """Return the name of the tachometer's channel, and the turns that it counts."""
    rate = source.rate or windowing.rate
    with open_recording(source.path, [tachometer.channel], rate) as opened:
        if len(opened.channels) > 1:
            raise ValueError(f"{option('tacho')} must name one channel, not {len(opened.channels)}")
        [name], pieces = opened.channels, _cut(opened.blocks(), PASSAGE_VALUES)
        return name, count_turns((piece[0] for piece in pieces), name, tachometer.pulses)


def _leaves_out_only(note: Note, tacho: str | None) -> bool:
    """Tell whether a note says no more than that the tachometer is no vibration."""
    return note.kind == ReadingNote.SIDE_CHANNELS and [*note.facts["channels"]] == [tacho]


def _on_stated_speed(stated: float | None, turns: Turns, rate: float) -> list[Note]:
    """Return a note if the shaft never turned at the stated speed, by its tachometer."""
    if not stated:
        return []
    periods = np.concatenate([np.diff(run) for run in turns.runs])
    if np.abs(60 * rate / periods / stated - 1).min() <= SPEED_ERROR:
        return []
    rpm = 60 * rate / turns.period
    text = (
        f"The tachometer gives {rpm:.0f} rpm, which was used, and not the stated {stated:.0f} rpm. "
        f"Check {option('pulses')}."
    )
    return [Note(BearingNote.TACHOMETER_DIFFERS, text, rpm=round(rpm, 1), stated_rpm=stated)]


def _fast_length(most: float) -> int:
    """Return the longest length up to `most` that has small prime factors and suits the bands."""
    return LENGTH_STEP * fft.prev_fast_len(int(most) // LENGTH_STEP, real=True)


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
