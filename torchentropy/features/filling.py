"""Finite values that stand in for infinite and undefined entropies."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from torchentropy.features.blocks import Block, Entropy
from torchentropy.features.extractor import Extractor
from torchentropy.methods import HistogramMeasure
from torchentropy.methods.settings import is_all_built_in


@dataclass(frozen=True, eq=False)
class Filler:
    """The stand-ins for -inf, NaN and +inf in each column: its training extremes, or else 0.

    Sample entropy is +inf when no match goes on, and NaN when nothing matches at all. Either is as
    irregular as a window gets, so both take the highest value.
    """

    lowest: np.ndarray
    #: Equal to `highest` when fitted, but a saved model may hold other values.
    undefined: np.ndarray
    highest: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray) -> Self:
        """Find the extremes of features of shape (windows, features)."""
        is_finite = np.isfinite(features)
        lowest = features.min(axis=0, where=is_finite, initial=np.inf)
        highest = features.max(axis=0, where=is_finite, initial=-np.inf)
        lowest, highest = np.where(is_finite.any(axis=0), [lowest, highest], 0).astype(np.float64)
        return cls(lowest, highest, highest)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Return a finite copy, in float64."""
        filled = features.astype(np.float64)
        np.copyto(filled, self.undefined, where=np.isnan(features))
        np.copyto(filled, self.highest, where=features == np.inf)
        np.copyto(filled, self.lowest, where=features == -np.inf)
        return filled

    def fill_tensor(self, features: Tensor) -> Tensor:
        """Return a finite copy of a tensor, of its type and on its device."""
        lowest, undefined, highest = map(
            features.new_tensor, (self.lowest, self.undefined, self.highest)
        )
        filled = torch.where(features.isnan(), undefined, features)
        filled = torch.where(features.isposinf(), highest, filled)
        return torch.where(features.isneginf(), lowest, filled)


def needs_filler(extractor: Extractor) -> bool:
    """Whether finite windows may give features that are not, as far as the recipe shows."""
    return not all(map(_is_always_finite, extractor.blocks))


def _is_always_finite(block: Block) -> bool:
    is_bounded = not isinstance(block, Entropy) or isinstance(block.measure, HistogramMeasure)
    return is_bounded and is_all_built_in(block)
