"""An `Extractor` as a scikit-learn transformer."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from torchentropy.features.extractor import Extractor
from torchentropy.features.presets import preset
from torchentropy.functional.inputs import Samples, as_tensor


class FeatureTransformer(TransformerMixin, BaseEstimator):
    """Turn raw windows into features inside a `Pipeline` or a `GridSearchCV`.

    X has shape (windows, channels, time), or (windows, time) for one channel. Nothing is learnt
    from it but its shape, which `transform` then requires: entropies of windows of different
    lengths are not comparable.

    Args:
        extractor: A preset's name, or an `Extractor`.
        channels: Names for `get_feature_names_out`; `ch0`, `ch1` and so on by default.
        device: Where to compute. Features come back as a NumPy array.

    >>> FeatureTransformer("mhde").fit_transform(np.zeros((3, 2048))).shape
    (3, 8)
    """

    def __init__(
        self,
        extractor: str | Extractor = "mhde",
        channels: Sequence[str] | None = None,
        device: str = "cpu",
    ) -> None:
        self.extractor = extractor
        self.channels = channels
        self.device = device

    def fit(self, X: Samples, y: Any = None) -> Self:
        """Check the settings against the windows' shape, and remember that shape."""
        windows = _as_windows(X)
        count = windows.shape[1]
        default_names = [f"ch{channel}" for channel in range(count)]
        channels = default_names if self.channels is None else list(self.channels)
        if len(channels) != count:
            raise ValueError(f"channels has {len(channels)} names, but X has {count} channels")
        given = self.extractor
        extractor = given if isinstance(given, Extractor) else preset(given)
        extractor(windows[:0])
        self.extractor_, self.channels_ = extractor, channels
        self.window_shape_ = tuple(windows.shape[1:])
        return self

    def transform(self, X: Samples) -> np.ndarray:
        """Return the features, of shape (windows, features)."""
        check_is_fitted(self)
        windows = _as_windows(X)
        if windows.shape[1:] != self.window_shape_:
            raise ValueError(
                f"X has windows of (channels, time) = {tuple(windows.shape[1:])}, "
                f"but the transformer was fitted on {self.window_shape_}"
            )
        return self.extractor_.stream(windows, self.device).numpy()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns of `transform`."""
        check_is_fitted(self)
        return np.array(self.extractor_.feature_names(self.channels_), dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _as_windows(X: Samples) -> Tensor:
    windows = as_tensor(X)
    if windows.ndim not in (2, 3):
        raise ValueError(
            "X must have shape (windows, channels, time) or (windows, time), "
            f"got {tuple(windows.shape)}"
        )
    return windows.unsqueeze(1) if windows.ndim == 2 else windows
