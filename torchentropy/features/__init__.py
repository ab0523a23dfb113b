"""Extractors: views, measures and companions composed into named features."""

from torchentropy.features.bands import BandLevels
from torchentropy.features.blocks import Block
from torchentropy.features.columns import Column
from torchentropy.features.extractor import Extractor
from torchentropy.features.presets import PRESET_NAMES, preset

__all__ = ["PRESET_NAMES", "BandLevels", "Block", "Column", "Extractor", "preset"]
