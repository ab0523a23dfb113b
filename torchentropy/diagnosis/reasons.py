"""How a recording differs from a class, in an engineer's terms: level, bands and impacts."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from torchentropy.diagnosis.model import Model
from torchentropy.diagnosis.novelty import is_in_stop_band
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


class _BandColumns(NamedTuple):
    """Where a channel's log powers are, and the burstiness that makes them mean powers."""

    channel: int
    powers: np.ndarray
    bursts: np.ndarray | None
    has_level: bool


def level_reasons(model: Model, levels: np.ndarray, target: int, named: np.ndarray) -> list[str]:
    """The level of the `named` channels against a class's."""
    offsets = levels - model.levels.typical[target]
    return [
        f"{_on(model, channel)}the level is {_decibels(offset)} {model.classes[target]}"
        for channel, offset, is_named in zip(model.channels, offsets, named, strict=True)
        if is_named
    ]


def shape_reasons(model: Model, centre: np.ndarray, levels: np.ndarray, target: int) -> list[str]:
    """The bands that differ most from a class, and then the other features that do."""
    columns, blocks, spectra = _layout(model)
    bands = [band for one in spectra for band in _bands(model, one, centre, levels, target)]
    reasons = [text for _, text in sorted(bands, reverse=True)[:BANDS_NAMED]]
    deviations = model.novelty.deviations(centre, target)
    told = set()
    for position in np.argsort(-deviations, kind="stable"):
        if len(reasons) == MOST_REASONS or (reasons and deviations[position] < LEAST_DEVIATION):
            break
        column, block = columns[position], blocks[position]
        if isinstance(block, Spectrum | SpectralShape | Ripple) or column.label == "log-rms":
            continue
        # Neighbouring bands of one block repeat each other, unless there is nothing else to tell.
        if not (spectra and column.block in told):
            told.add(column.block)
            typical = model.novelty.means[target, position]
            text = _feature(column, block, centre[position], typical)
            reasons.append(f"{_on(model, column.channel)}{text} in {model.classes[target]}")
    return reasons


@lru_cache(maxsize=4)
def _layout(model: Model) -> tuple[list[Column], list[Block], list[_BandColumns]]:
    """Each feature's description and block, and each channel's first spectrum."""
    columns = model.extractor.columns(model.channels, model.rate)
    blocks = [block for block in model.extractor.blocks for _ in block.columns(model.channels)]

    def positions(block: Block, channel: str) -> np.ndarray:
        own = [n for n, one in enumerate(columns) if blocks[n] is block and one.channel == channel]
        return np.array([n for n in own if not is_in_stop_band(columns[n], model.settings.band)])

    spectra = []
    for block in [one for one in blocks if isinstance(one, Spectrum | SpectralShape)][:1]:
        twins = [one for one in blocks if one == Burstiness(block.segment, block.band)]
        has_level = isinstance(block, Spectrum)
        for number, channel in enumerate(model.channels):
            bursts = positions(twins[0], channel) if twins and not has_level else None
            spectra.append(_BandColumns(number, positions(block, channel), bursts, has_level))
    return columns, blocks, spectra


def _bands(
    model: Model, spectrum: _BandColumns, centre: np.ndarray, levels: np.ndarray, target: int
) -> Iterator[tuple[float, str]]:
    """The runs of bands that stand out most, each with how far it does."""
    pair = np.stack([centre, model.novelty.means[target]])
    logs = pair[:, spectrum.powers] + (0 if spectrum.bursts is None else pair[:, spectrum.bursts])
    gain = 0.0
    if not spectrum.has_level:
        logs = logs - logsumexp(logs, axis=1, keepdims=True)
        gain = np.nan_to_num((levels - model.levels.typical[target])[spectrum.channel])
    offsets = _DB * (logs[0] - logs[1]) + gain
    # What all bands share is the level's to tell.
    excess = offsets - np.clip(0, *np.quantile(offsets, [0.1, 0.9]))
    columns = [_layout(model)[0][position] for position in spectrum.powers]
    for _ in range(BANDS_NAMED):
        peak = int(np.abs(excess).argmax())
        if (size := abs(excess[peak])) < LEAST_DECIBELS:
            return
        along = excess * np.sign(excess[peak])
        first, stop = _run(along > max(size - 3, size * 0.6), peak)
        band = band_words(columns[first], columns[stop - 1])
        text = f"{band} is {_decibels(offsets[first:stop].mean())} {model.classes[target]}"
        yield size, _on(model, columns[peak].channel) + text
        excess[slice(*_run(along > size / 2, peak))] = 0
        excess[max(first - 2, 0) : stop + 2] = 0


def _run(is_inside: np.ndarray, member: int) -> tuple[int, int]:
    outside = np.flatnonzero(~is_inside)
    first = outside[outside < member].max(initial=-1) + 1
    return int(first), int(outside[outside > member].min(initial=len(is_inside)))


def _feature(column: Column, block: Block, value: float, typical: float) -> str:
    band = band_words(column, column) if column.relative_band else None
    if isinstance(block, Burstiness):
        how = "burstier" if value > typical else "steadier"
        return f"{band} is {_DB * abs(value - typical):.1f} dB {how} than"
    if column.label in _FACTORS:
        return f"the {_FACTORS[column.label]} is {np.exp(value):.3g}, against {np.exp(typical):.3g}"
    what = "the skewness" if column.label == "skewness" else column.name
    if isinstance(block, Entropy):
        what = f"the {block.measure.name} entropy" + (f" of {band}" if band else "")
    return f"{what} is {value:.3g}, against {typical:.3g}"


def _decibels(offset: float) -> str:
    return f"{abs(offset):.{int(abs(offset) < 3)}f} dB {'above' if offset > 0 else 'below'}"


def _on(model: Model, channel: str | None) -> str:
    return f"on {channel}, " if channel and len(model.channels) > 1 else ""
