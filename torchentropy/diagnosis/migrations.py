"""All that is known of older model files, which are converted to today's contents at load."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from torchentropy.archive import Settings
from torchentropy.archive.migrations import levels_in, upgraded_settings
from torchentropy.data.columns.units import unit_of
from torchentropy.diagnosis.levels import MARGIN
from torchentropy.diagnosis.stretches import SCALES

#: The kind of a note of which a model's file holds only the text.
KIND_NOT_STORED = "kind_not_stored"

_Header = dict[str, Any]
_Arrays = Mapping[str, np.ndarray]


def migrate(header: _Header, arrays: _Arrays) -> tuple[_Header, _Arrays]:
    """Give a model file's header and arrays all that a file of this release has."""
    if header["format_version"] == 1:
        header, arrays = _from_format_1(header, arrays)
    return _with_note_kinds(header), arrays


def _with_note_kinds(header: _Header) -> _Header:
    """Fill in `note_kinds`, which format 1 and the first files of format 2 lack."""
    unknown = [{"kind": KIND_NOT_STORED, "facts": {}} for _ in header["notes"]]
    header = {"note_kinds": unknown} | header
    if header["short"]:
        header["short"] = _with_note_kinds(header["short"])
    return header


def _from_format_1(header: _Header, arrays: _Arrays) -> tuple[_Header, _Arrays]:
    """Add what format 1 lacks, as far as its arrays show it. The head and the radii are kept."""
    header = header | {"settings": upgraded_settings(header["settings"])}
    units = [unit_of(channel) for channel in header["channels"]]
    # An undefined entropy took the training median, and the head was fitted to that.
    filler = {"filler.undefined": arrays["filler.median"]}
    added = filler | _novelty_of_format_1(arrays) | _levels_of_format_1(header, arrays)
    return header | {"short": None, "units": units}, {**arrays, **added}


def _novelty_of_format_1(arrays: _Arrays) -> dict[str, np.ndarray]:
    """Give each class the usual length and the noise that format 1 has once for all."""
    radii = arrays["novelty.radii"]
    usual_windows, noise = arrays["novelty.usual_windows"], arrays["novelty.window_noise"]
    window_noise = np.full(len(radii), noise)
    return {
        "novelty.usual_windows": np.full(len(radii), usual_windows),
        "novelty.window_noise": window_noise,
        "novelty.scatter": window_noise if usual_windows > 1 else radii**2,
        "novelty.gains": np.zeros((0, len(arrays["novelty.columns"]))),
        # Nothing shows how steady a class is, so a stretch must stray by a whole radius.
        "novelty.swings": np.outer(radii, np.ones(SCALES)),
    }


def _levels_of_format_1(header: _Header, arrays: _Arrays) -> dict[str, np.ndarray]:
    """Take each class's level from its mean features, with a margin in place of each spread."""
    extractor = Settings.from_config(header["settings"]).module
    typical = levels_in(arrays["novelty.means"], extractor, header["channels"])
    swings = MARGIN / np.sqrt(2 ** np.arange(SCALES))
    return {
        "levels.typical": typical,
        "levels.lowest": typical - MARGIN / 2,
        "levels.highest": typical + MARGIN / 2,
        "levels.swings": np.broadcast_to(swings, (*typical.shape, SCALES)),
    }
