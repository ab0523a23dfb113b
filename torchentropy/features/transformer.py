"""An `Extractor` as a scikit-learn transformer."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data
from torch import Tensor

from torchentropy.features.extractor import Extractor
from torchentropy.features.filling import Filler, needs_filler
from torchentropy.features.parameters import settings_of, with_settings
from torchentropy.features.presets import preset
from torchentropy.functional.inputs import Samples, as_tensor


class FeatureTransformer(TransformerMixin, BaseEstimator):
    """A transformer that turns raw windows into features in a `Pipeline` or a `GridSearchCV`.

    X has shape (windows, channels, time), or (windows, time) for one channel. `transform` requires
    the shape that `fit` saw: entropies of windows of different lengths are not comparable.
    `set_params` also takes the extractor's settings, such as `measure__dimension`, `view__levels`
    and `blocks__1__segment`, and then holds a changed copy of it.

    Args:
        extractor: A preset's name, or an `Extractor`.
        channels: Names for `get_feature_names_out`; `ch0`, `ch1` and so on by default.
        device: Where to compute. Features come back as a NumPy array.
        finite: Give the column's largest value in `fit` where no pattern recurs in a window, so
            that its entropy is infinite or undefined. A window that holds NaN or infinity still
            gives a row of NaN.

    Attributes:
        extractor_: The `Extractor` in use.
        n_features_in_: `X.shape[1]`, as everywhere in scikit-learn.

    >>> FeatureTransformer("mhde").fit_transform(np.zeros((3, 2048))).shape
    (3, 8)
    >>> FeatureTransformer("mhde").set_params(view__levels=2).fit_transform(np.ones((3, 99))).shape
    (3, 4)
    """

    _filler: Filler | None

    def __init__(
        self,
        extractor: str | Extractor = "mhde",
        channels: Sequence[str] | None = None,
        device: str = "cpu",
        finite: bool = True,
    ) -> None:
        self.extractor = extractor
        self.channels = channels
        self.device = device
        self.finite = finite

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the transformer's parameters.

        Args:
            deep: Also give the extractor's settings.

        Returns:
            The values by name.
        """
        params = super().get_params(deep=False)
        if deep:
            with suppress(ValueError):  # By convention, `fit` is what refuses an unknown preset.
                params |= settings_of(self._given())
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, and then settings of the extractor.

        Args:
            **params: The values by name. A setting's name may start with `extractor__`.

        Returns:
            This transformer.

        Raises:
            ValueError: The extractor has no such setting, or its value is out of range.
        """
        for name in self.get_params(deep=False).keys() & params.keys():
            setattr(self, name, params.pop(name))
        if params:
            changes = {name.removeprefix("extractor__"): value for name, value in params.items()}
            self.extractor = with_settings(self._given(), changes)
        return self

    def fit(self, X: Samples, y: Any = None) -> Self:
        """Check the settings, and learn the windows' shape and what stands in for infinities.

        Args:
            X: Windows of shape (windows, channels, time), or (windows, time).
            y: Ignored.

        Returns:
            This transformer.

        Raises:
            ValueError: A setting is not valid, or the windows do not suit the extractor.
        """
        windows = self._start(X)
        if self._needs_filler():
            self._filler = Filler.fit(self._features(windows))
        return self

    def fit_transform(self, X: Samples, y: Any = None) -> np.ndarray:
        """Fit to windows and return their features, which are computed only once.

        Args:
            X: Windows of shape (windows, channels, time), or (windows, time).
            y: Ignored.

        Returns:
            An array of shape (windows, features).

        Raises:
            ValueError: A setting is not valid, or the windows do not suit the extractor.
        """
        windows = self._start(X)
        features = self._features(windows)
        if self._needs_filler():
            self._filler = Filler.fit(features)
        return self._filled(features, windows)

    def transform(self, X: Samples) -> np.ndarray:
        """Compute the features of windows.

        Args:
            X: Windows with the channels and the length that `fit` saw.

        Returns:
            An array of shape (windows, features).

        Raises:
            ValueError: The windows have another shape, or `fit` has not been called.
        """
        check_is_fitted(self)
        samples = _as_samples(X, fewest=0)
        if samples.ndim == self._axes == 2:
            validate_data(self, X, reset=False, skip_check_array=True)
        windows = _as_windows(samples)
        if windows.shape[1:] != self.window_shape_:
            raise ValueError(
                f"X has windows of (channels, time) = {tuple(windows.shape[1:])}, "
                f"but the transformer was fitted on {self.window_shape_}"
            )
        return self._filled(self._features(windows), windows)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns of `transform`.

        Args:
            input_features: Names for X's second axis. Where that holds the channels, and `channels`
                was not given, the columns are named after them.

        Returns:
            An array of the names.
        """
        check_is_fitted(self)
        # This checks them against what `fit` saw, in the words that scikit-learn expects.
        given = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        names_channels = input_features is not None and self._axes == 3 and self.channels is None
        channels = [*map(str, given)] if names_channels else self.channels_
        return np.array(self.extractor_.feature_names(channels), dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _given(self) -> Extractor:
        return self.extractor if isinstance(self.extractor, Extractor) else preset(self.extractor)

    def _start(self, X: Samples) -> Tensor:
        samples = _as_samples(X, fewest=1)
        windows = _as_windows(samples)
        count = windows.shape[1]
        default_names = [f"ch{channel}" for channel in range(count)]
        channels = default_names if self.channels is None else list(self.channels)
        if len(channels) != count:
            raise ValueError(f"channels has {len(channels)} names, but X has {count} channels")
        extractor = self._given()
        extractor(windows[:0])
        validate_data(self, X, skip_check_array=True)
        self.extractor_, self.channels_ = extractor, channels
        self.window_shape_, self._axes = tuple(windows.shape[1:]), samples.ndim
        self._filler = None
        return windows

    def _needs_filler(self) -> bool:
        return self.finite and needs_filler(self.extractor_)

    def _features(self, windows: Tensor) -> np.ndarray:
        return self.extractor_.stream(windows, self.device).numpy()

    def _filled(self, features: np.ndarray, windows: Tensor) -> np.ndarray:
        if self._filler is None:
            return features
        gaps = ~np.isfinite(features)
        for row in np.flatnonzero(gaps.all(axis=1)):
            gaps[row] = bool(windows[row].isfinite().all())
        np.copyto(features, self._filler(features), where=gaps)
        return features


def _as_samples(X: Samples, fewest: int) -> Tensor:
    if not isinstance(X, Tensor | np.ma.MaskedArray):
        X = check_array(X, allow_nd=True, ensure_all_finite=False, ensure_min_samples=fewest)
    return as_tensor(X)


def _as_windows(samples: Tensor) -> Tensor:
    if samples.ndim not in (2, 3):
        raise ValueError(
            "X must have shape (windows, channels, time) or (windows, time), "
            f"got {tuple(samples.shape)}"
        )
    return samples.unsqueeze(1) if samples.ndim == 2 else samples
