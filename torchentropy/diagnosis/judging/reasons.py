"""How a recording differs from a class, in an engineer's terms: level, bands and impacts."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from torchentropy.common.notes import Note
from torchentropy.common.wording import decibels
from torchentropy.diagnosis.judging.misfits import ValidWindows
from torchentropy.diagnosis.levels import LEAST_MARGIN
from torchentropy.diagnosis.model import Model
from torchentropy.diagnosis.novelty import is_in_stop_band
from torchentropy.diagnosis.verdicts import Reason, decibels_of
from torchentropy.features import Column
from torchentropy.features.blocks import Block, Entropy
from torchentropy.features.columns import band_words
from torchentropy.features.companions import Burstiness, SpectralShape, Spectrum
from torchentropy.features.ripple import Ripple

MOST_REASONS = 3
BANDS_NAMED = 2
# Less than this is no reason: dB for a band, and a feature's own spread for the rest.
LEAST_DECIBELS, LEAST_DEVIATION = 2.0, 1.0
_DB = 10 / np.log(10)
_FACTORS = {"log-kurtosis": "kurtosis", "log-crest": "crest factor", "log-shape": "shape factor"}


class _Spectrum(NamedTuple):
    """Where a channel's spectrum is among a model's features.

    Attributes:
        channel: The channel's position.
        powers: The positions of its log powers.
        bursts: The positions of the burstiness that makes those mean powers, if they need it.
        has_level: Whether the powers move with the level, and are not only a shape.
    """

    channel: int
    powers: np.ndarray
    bursts: np.ndarray | None
    has_level: bool


class _Layout(NamedTuple):
    """Each feature's description and block, and each channel's first spectrum."""

    columns: list[Column]
    blocks: list[Block]
    spectra: list[_Spectrum]


def misfit_reasons(model: Model, windows: ValidWindows, target: int) -> list[Note]:
    """Say why the windows' level or shape does not fit a class. There is no reason if both do."""
    is_outside = model.levels.is_outside(windows.levels, target)
    reasons = _level_reasons(model, windows, target, is_outside)
    is_unlike = model.novelty.distance(windows.centre, len(windows), target) > 1
    if is_unlike or _band_outweighs_level(model, windows, target, is_outside):
        label = model.classes[target]
        unlike = Note(Reason.SHAPE, f"its features are unlike those of {label}", label=label)
        reasons += _shape_reasons(model, windows, target) or [unlike]
    return largest_first(reasons)


def _band_outweighs_level(
    model: Model, windows: ValidWindows, target: int, is_outside: np.ndarray
) -> bool:
    """Tell whether a band stands out by more than the level is off, on a channel where it is.

    The distance is a mean over all features, so one loud tone, as of unbalance, can stay within it.
    """
    offsets = np.abs(level_offsets(model, windows, target))
    return any(
        size > offsets[spectrum.channel]
        for spectrum in _layout(model).spectra
        if is_outside[spectrum.channel]
        for size, _ in _bands(model, spectrum, windows, target)
    )


def class_but_for_level(model: Model, windows: ValidWindows, voted: int) -> int | None:
    """Return the class that only their level keeps the windows from, or None.

    A head that sees the level may vote for a louder class, so the nearest in shape is tried too.
    """
    novelty, centre, target = model.novelty, windows.centre, voted
    if novelty.distance(centre, len(windows), voted) > 1:
        offsets = [novelty.offsets(centre[None], number) for number in range(len(model.classes))]
        target = int(np.linalg.norm(np.concatenate(offsets), axis=1).argmin())
    kinds = {reason.kind for reason in misfit_reasons(model, windows, target)}
    return target if kinds == {Reason.LEVEL} else None


def differences(model: Model, windows: ValidWindows, target: int) -> list[Note]:
    """Say how the windows differ most from a class, whether or not they fit it."""
    is_apart = np.abs(level_offsets(model, windows, target)) >= LEAST_MARGIN
    of_level = _level_reasons(model, windows, target, is_apart)
    return largest_first(of_level + _shape_reasons(model, windows, target))


def largest_first(reasons: list[Note]) -> list[Note]:
    """Order reasons by their size in dB. Those without one follow, in the order that they had."""
    return sorted(reasons, key=lambda reason: abs(decibels_of(reason)), reverse=True)


def level_offsets(model: Model, windows: ValidWindows, target: int) -> np.ndarray:
    """Return each channel's level in dB above a class's, or NaN where either is not known."""
    return windows.levels.mean(axis=0) - model.levels.typical[target]


def _level_reasons(
    model: Model, windows: ValidWindows, target: int, named: np.ndarray
) -> list[Note]:
    """Compare the level of the `named` channels with a class's."""
    label, offsets = model.classes[target], level_offsets(model, windows, target)
    reasons = []
    for position in np.flatnonzero(named):
        channel, offset = model.channels[position], float(offsets[position])
        text = f"{_on(model, channel)}the level is {_above_or_below(offset)} {label}"
        reasons.append(Note(Reason.LEVEL, text, channel=channel, label=label, decibels=offset))
    return reasons


def _shape_reasons(model: Model, windows: ValidWindows, target: int) -> list[Note]:
    """Name the bands that differ most from a class, and then the other features that do."""
    layout = _layout(model)
    bands = [
        band for spectrum in layout.spectra for band in _bands(model, spectrum, windows, target)
    ]
    reasons = [reason for _, reason in sorted(bands, reverse=True)[:BANDS_NAMED]]
    deviations = model.novelty.deviations(windows.centre, target)
    named_blocks = set()
    for position in np.argsort(-deviations, kind="stable"):
        if len(reasons) == MOST_REASONS or (reasons and deviations[position] < LEAST_DEVIATION):
            break
        column, block = layout.columns[position], layout.blocks[position]
        if isinstance(block, Spectrum | SpectralShape | Ripple) or column.label == "log-rms":
            continue
        # Neighbouring bands of one block repeat each other, unless there is nothing else to tell.
        if layout.spectra and column.block in named_blocks:
            continue
        named_blocks.add(column.block)
        reasons.append(_feature_reason(model, position, windows.centre[position], target))
    return reasons


@lru_cache(maxsize=4)
def _layout(model: Model) -> _Layout:
    columns = model.extractor.columns(model.channels, model.rate)
    blocks = [block for block in model.extractor.blocks for _ in block.columns(model.channels)]
    candidates = [block for block in blocks if isinstance(block, Spectrum | SpectralShape)]
    if not candidates:
        return _Layout(columns, blocks, [])
    spectral = candidates[0]

    def positions(block: Block, channel: str) -> np.ndarray:
        return np.array(
            [
                position
                for position, column in enumerate(columns)
                if blocks[position] is block
                and column.channel == channel
                and not is_in_stop_band(column, model.settings.band)
            ]
        )

    has_level = isinstance(spectral, Spectrum)
    twins = [block for block in blocks if block == Burstiness(spectral.segment, spectral.band)]
    spectra = []
    for number, channel in enumerate(model.channels):
        bursts = positions(twins[0], channel) if twins and not has_level else None
        spectra.append(_Spectrum(number, positions(spectral, channel), bursts, has_level))
    return _Layout(columns, blocks, spectra)


def _bands(
    model: Model, spectrum: _Spectrum, windows: ValidWindows, target: int
) -> Iterator[tuple[float, Note]]:
    """Yield the runs of bands that stand out most, each after how far it does."""
    offsets = _band_offsets(model, spectrum, windows, target)
    # What all bands share is the level's to tell.
    excess = offsets - np.clip(0, *np.quantile(offsets, [0.1, 0.9]))
    columns = [_layout(model).columns[position] for position in spectrum.powers]
    for _ in range(BANDS_NAMED):
        peak = int(np.abs(excess).argmax())
        size = abs(excess[peak])
        if size < LEAST_DECIBELS:
            return
        along = excess * np.sign(excess[peak])
        first, stop = _run_around(along > max(size - 3, size * 0.6), peak)
        yield size, _band_reason(model, columns[first:stop], offsets[first:stop].mean(), target)
        # The next run must not be this one's skirt.
        excess[slice(*_run_around(along > size / 2, peak))] = 0
        excess[max(first - 2, 0) : stop + 2] = 0


def _band_offsets(
    model: Model, spectrum: _Spectrum, windows: ValidWindows, target: int
) -> np.ndarray:
    """Return each band's mean power in dB above a class's."""
    pair = np.stack([windows.centre, model.novelty.means[target]])
    logs = pair[:, spectrum.powers]
    if spectrum.bursts is not None:
        logs = logs + pair[:, spectrum.bursts]
    if spectrum.has_level:
        return _DB * (logs[0] - logs[1])
    shares = logs - logsumexp(logs, axis=1, keepdims=True)
    gain = np.nan_to_num(level_offsets(model, windows, target)[spectrum.channel])
    return _DB * (shares[0] - shares[1]) + gain


def _run_around(is_inside: np.ndarray, member: int) -> tuple[int, int]:
    outside = np.flatnonzero(~is_inside)
    first = outside[outside < member].max(initial=-1) + 1
    return int(first), int(outside[outside > member].min(initial=len(is_inside)))


def _band_reason(model: Model, run: list[Column], offset: float, target: int) -> Note:
    first, last, label = run[0], run[-1], model.classes[target]
    text = f"{band_words(first, last)} is {_above_or_below(offset)} {label}"
    return Note(
        Reason.BAND,
        _on(model, first.channel) + text,
        channel=first.channel,
        label=label,
        decibels=float(offset),
        band=_joined(first.band, last.band),
        relative_band=_joined(first.relative_band, last.relative_band),
    )


def _joined(
    first: tuple[float, float] | None, last: tuple[float, float] | None
) -> list[float] | None:
    if first is None or last is None:
        return None
    return [first[0], last[1]]


def _feature_reason(model: Model, position: int, value: float, target: int) -> Note:
    layout, label = _layout(model), model.classes[target]
    column, typical = layout.columns[position], model.novelty.means[target, position]
    text = _feature_words(column, layout.blocks[position], value, typical)
    reason = Note(
        Reason.FEATURE,
        f"{_on(model, column.channel)}{text} in {label}",
        channel=column.channel,
        label=label,
        feature=column.name,
        value=float(value),
        typical=float(typical),
    )
    if isinstance(layout.blocks[position], Burstiness):
        reason.facts["decibels"] = float(_DB * (value - typical))
    return reason


def _feature_words(column: Column, block: Block, value: float, typical: float) -> str:
    band = band_words(column, column) if column.relative_band else None
    if isinstance(block, Burstiness):
        how = "burstier" if value > typical else "steadier"
        return f"{band} is {decibels(_DB * abs(value - typical))} {how} than"
    if column.label in _FACTORS:
        return f"the {_FACTORS[column.label]} is {np.exp(value):.3g}, against {np.exp(typical):.3g}"
    if isinstance(block, Entropy):
        what = f"the {block.measure.name} entropy"
        if band:
            what += f" of {band}"
    elif column.label == "skewness":
        what = "the skewness"
    else:
        what = column.name
    return f"{what} is {value:.3g}, against {typical:.3g}"


def _above_or_below(offset: float) -> str:
    side = "above" if offset > 0 else "below"
    return f"{decibels(abs(offset), fine_below=3)} {side}"


def _on(model: Model, channel: str | None) -> str:
    """Open a reason with its channel, if the model has several."""
    return f"on {channel}, " if channel and len(model.channels) > 1 else ""
