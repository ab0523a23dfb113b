"""Bring a new recording to a model's channels and rate, or say why that cannot be done."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from torchentropy.archive import Settings
from torchentropy.archive.layout import RATE_TOLERANCE
from torchentropy.data import Source, open_recording
from torchentropy.diagnosis.model import Model

Channels = tuple[str | int, ...]


def match(model: Model, source: Source, wanted: Settings) -> tuple[Settings, list[str]]:
    """The settings to read `source` with, and notes on what they assume or change.

    `wanted` holds the user's own choice of channels and rate, if any.
    """
    channels, stated, notes = _match_channels(model, source, wanted)
    rate = stated or model.file_rate
    resample = None
    if model.rate is None or rate is None:
        if stated:
            notes.append(f"It is at {stated:g} Hz, but the model's rate is unknown: not checked")
    elif not math.isclose(rate, model.rate, rel_tol=RATE_TOLERANCE):
        if rate < min(model.rate, model.file_rate or math.inf) * (1 - RATE_TOLERANCE):
            raise ValueError(
                f"it is at {rate:g} Hz and lacks the upper frequencies that the model, at "
                f"{model.rate:g} Hz, relies on; record faster, or train with --resample {rate:g}"
            )
        resample = model.rate
        notes.append(f"Resampled from {rate:g} Hz to the model's {model.rate:g} Hz")
    if rate and not stated:
        notes.append(f"It states no rate, and is taken to be at {rate:g} Hz (see --rate)")
    return replace(wanted, channels=channels, rate=rate, resample=resample), notes


def _match_channels(
    model: Model, source: Source, wanted: Settings
) -> tuple[Channels | None, float | None, list[str]]:
    def look(channels: Channels | None) -> tuple[tuple[str, ...], float | None]:
        with open_recording(source.path, channels, source.rate or wanted.rate) as recording:
            return recording.channels, recording.rate

    names = tuple(model.channels)
    if wanted.channels is None and not _are_unnamed(names):
        try:
            return names, look(names)[1], []
        except ValueError:
            pass  # Looking again names the file's own channels, or its damage.
    trained = model.settings.channels
    choice = wanted.channels or (trained if trained and _are_unnamed(trained) else None)
    found, rate = look(choice)
    names_disagree = model.named_channels and not (_are_unnamed(names) or _are_unnamed(found))
    if len(found) != len(names) or (names_disagree and not wanted.channels):
        raise ValueError(
            f"the model needs the channels {', '.join(names)} but this has {', '.join(found)}; "
            "if they are there under other names, give those with --channels"
        )
    note = f"Read {', '.join(found)} as the model's {', '.join(names)}"
    return choice, rate, [note] if found != names else []


def _are_unnamed(channels: Sequence[str | int]) -> bool:
    """Whether these are positions, or the names that readers make up from positions."""
    return all(re.fullmatch(r"ch\d+", c) for c in channels if isinstance(c, str))
