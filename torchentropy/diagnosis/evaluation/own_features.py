"""A user's own features: any function, torch module or scikit-learn transformer of windows."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import get_tags
from torch import Tensor, nn

from torchentropy.diagnosis.heads.estimators import head_name, seed_estimator
from torchentropy.features import Column, Extractor
from torchentropy.features.companions import TimeStatistics


class WindowSamples(Extractor):
    """Gives each window's channels end to end, as the row that `OwnFeatures` start from."""

    def __init__(self, window: int) -> None:
        super().__init__([TimeStatistics()])
        self._window = window

    def forward(self, windows: Any) -> Tensor:
        return torch.as_tensor(windows).flatten(1)

    def columns(self, channels: Sequence[str], rate: float | None = None) -> list[Column]:
        return [Column(f"{name}.{at}") for name in channels for at in range(self._window)]

    def _check(self, channels: int, length: int) -> None:
        """Take windows of any length, whatever the block that stands in the config."""


def is_own(preset: Any) -> bool:
    """Tell whether a preset is a function, a transformer or a module other than an `Extractor`."""
    if isinstance(preset, type | Extractor):
        return False
    return callable(preset) or _is_transformer(preset)


def own_name(preset: Any) -> str:
    """Name a function, a module or a transformer."""
    if _is_transformer(preset):
        return head_name(preset)
    if isinstance(preset, partial):
        settings = ", ".join(f"{name}={value}" for name, value in preset.keywords.items())
        return f"{own_name(preset.func)}({settings})".removesuffix("()")
    name = getattr(preset, "__name__", type(preset).__name__)
    return "custom features" if name == "<lambda>" else name


@dataclass(frozen=True, eq=False)
class OwnFeatures:
    """A user's preset, as a map from the rows of `WindowSamples` to rows of features.

    Attributes:
        preset: The function, module or transformer.
        shape: The shape that it takes one window in.
        takes_tensors: Whether a function gets tensors, and not NumPy arrays.
    """

    preset: Any
    shape: tuple[int, ...]
    takes_tensors: bool = False

    @classmethod
    def of(cls, preset: Any, shape: tuple[int, ...], takes_tensors: bool) -> Self:
        """Wrap a preset. A module is copied, so that the user's own keeps its mode."""
        if _is_transformer(preset):
            return cls(preset, (-1,) if _needs_table(preset) else shape)
        if isinstance(preset, nn.Module):
            return cls(deepcopy(preset).eval(), shape, takes_tensors=True)
        return cls(preset, shape, takes_tensors)

    @property
    def needs_fitting(self) -> bool:
        """Whether it learns from the training windows."""
        return _is_transformer(self.preset)

    def fitted(self, rows: np.ndarray, labels: np.ndarray, seed: int) -> tuple[Self, np.ndarray]:
        """Fit a clone of the transformer, and return it with these windows' features."""
        transformer, windows = clone(self.preset, safe=False), self._windows(rows)
        seed_estimator(transformer, seed)
        # As in a pipeline, where what a transformer gives of its training rows may be special.
        if hasattr(transformer, "fit_transform"):
            features = transformer.fit_transform(windows, labels)
        else:
            transformer.fit(windows, labels)
            features = transformer.transform(windows)
        return replace(self, preset=transformer), _as_rows(features, len(rows))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Compute (windows, features)."""
        compute = self.preset.transform if self.needs_fitting else self.preset
        with torch.no_grad():
            return _as_rows(compute(self._windows(rows)), len(rows))

    def _windows(self, rows: np.ndarray) -> np.ndarray | Tensor:
        windows = rows.reshape(len(rows), *self.shape)
        if not self.takes_tensors:
            return windows
        tensor = torch.from_numpy(windows)
        if isinstance(self.preset, nn.Module):
            for weights in self.preset.state_dict().values():
                if isinstance(weights, Tensor) and weights.is_floating_point():
                    return tensor.to(weights)
        return tensor


def _is_transformer(preset: Any) -> bool:
    return hasattr(preset, "fit") and hasattr(preset, "transform")


def _needs_table(transformer: Any) -> bool:
    """Tell whether the first step is one of scikit-learn's own that takes only two dimensions."""
    if isinstance(transformer, Pipeline):
        return _needs_table(transformer.steps[0][1])
    if isinstance(transformer, FeatureUnion):
        return any(_needs_table(part) for _, part in transformer.transformer_list)
    is_built_in = type(transformer).__module__.startswith("sklearn.")
    return is_built_in and not get_tags(transformer).no_validation


def _as_rows(features: Any, windows: int) -> np.ndarray:
    if isinstance(features, Tensor):
        features = features.detach().cpu()
        features = features if features.is_complex() else features.double()
    elif sparse.issparse(features):
        features = features.toarray()
    array = np.asarray(features)
    if array.shape[:1] != (windows,) or not array.size or array.dtype.kind not in "biuf":
        raise ValueError(
            f"it must give real numbers, with a row for each of {windows} windows, but gave "
            f"{array.dtype} of shape {array.shape}"
        )
    return array.reshape(windows, -1).astype(np.float64)
