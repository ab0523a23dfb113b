"""A user's function as a measure or as a view."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from torchentropy.methods import probes, registry
from torchentropy.methods.measure import Measure, SeriesMeasure
from torchentropy.methods.settings import Configurable
from torchentropy.methods.stopping import check_stop
from torchentropy.methods.views.view import GAUGES, DecomposingView, Position, View, whole

_LONGEST_PROBE = 2**16


class _Wrapper(Configurable):
    """Settings that stand for a user's function, take its name, and are known by its values."""

    function: Callable[[Any], Any]

    wraps_function: ClassVar[bool] = True

    def _register(self) -> None:
        if not callable(self.function):
            raise ValueError(f"{type(self).__name__} takes a function, got {self.function!r}")
        registry.register_function(type(self), self.function)

    @property
    def name(self) -> str:
        words = re.findall(r"[^\W_]+", registry.function_name(self.function).lower())
        return super().name if words in ([], ["lambda"]) else "-".join(words)

    def _takes_probe(self, length: int) -> bool:
        # A function does not say how many samples it needs.
        return length <= _LONGEST_PROBE and probes.runs(self._probe_calls()[0], length)


@dataclass(frozen=True)
class Apply(_Wrapper, SeriesMeasure):
    """Your own function as a measure.

    It runs on the host, once for each series of the view. Stores and models know it by its values
    on fixed signals, and do not hold it: make this measure again before you open one.

    Args:
        function: Maps one finite float64 NumPy series, in its own units, to a number.

    Raises:
        ValueError: `function` cannot be called.

    >>> import torchentropy as te
    >>> te.functional.entropies([1, 3, 2, 8], te.Multiscale(2), Apply(np.ptp))
    tensor([7., 3.], dtype=torch.float64)
    """

    function: Callable[[np.ndarray], float] = field()

    poolable: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self._register()

    def entropy(self, parts: Sequence[Tensor], reference: Tensor) -> Tensor:
        (part,) = parts
        values = []
        for series in part[:, 0].cpu().numpy():
            check_stop()
            values.append(self._number(self.function(series.copy())))  # It may write to it.
        return torch.from_numpy(np.array(values, np.float64)).to(reference)

    def _number(self, value: Any) -> float:
        if isinstance(value, float):
            return value
        if isinstance(value, np.ndarray | np.generic | Tensor) and value.reshape(-1).shape == (1,):
            value = value.item()
        if not isinstance(value, Real):
            raise ValueError(
                f"the function {registry.function_name(self.function)!r} must return one real "
                f"number, got {_described(value)}; pick one from it, as in `SampEn(x)[0][-1]`"
            )
        return float(value)

    def _probe_calls(self) -> list[probes.Call]:
        return super()._probe_calls()[:1]


@dataclass(frozen=True)
class Decompose(_Wrapper, DecomposingView):
    """Your own decomposition as a view.

    The mean and the deviation that a measure needs come from each series. Stores and models know
    the function by its values on fixed signals, and do not hold it: make this view again before you
    open one.

    Args:
        function: Maps a finite float64 tensor (..., time), in its own units and on the windows'
            device, to a tensor or an array (..., count, time), perhaps of another length.
        count: How many series it gives for each one.
        each: The view that is taken of each series, such as `Multiscale(5)`.

    Raises:
        ValueError: `function` cannot be called, or a setting is out of range.

    >>> import torchentropy as te
    >>> halves = Decompose(lambda x: x.unflatten(-1, (2, -1)), 2)
    >>> te.functional.entropies([1, 2, 3, 5, 9, 4], halves, te.Permutation(dimension=2))
    tensor([0.0000, 0.6931], dtype=torch.float64)
    """

    function: Callable[[Tensor], Any]
    count: int
    each: View = field(default_factory=whole)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_integer("count", 1, 2**16)
        self._register()

    @property
    def positions(self) -> list[Position]:
        return [Position("part", k) for k in range(1, self.count + 1)]

    def series(self, x: Tensor) -> Tensor:
        return self.call(x.clone())

    def call(self, x: Tensor) -> Tensor:
        """Compute `series` of samples that the function may write to."""
        check_stop()
        given = self.function(x)
        if isinstance(given, np.ndarray):
            given = torch.from_numpy(np.array(given, order="C"))
        is_real = isinstance(given, Tensor) and not given.is_complex()
        if not is_real or given.shape[:-1] != (len(x), self.count):
            raise ValueError(
                f"the function {registry.function_name(self.function)!r} must map samples of shape "
                f"{tuple(x.shape)} to real ones of shape ({len(x)}, {self.count}, time), got "
                f"{_described(given)}"
            )
        return given.detach().to(x)

    def check_series(self, length: int, measure: Measure) -> None:
        """Raise ValueError if the function's series are too short, which only they can show."""
        if length < (needed := self.each.shortest_window(measure.shortest_series)):
            raise ValueError(
                f"the function {registry.function_name(self.function)!r} gave series of {length} "
                f"samples, and {measure.name} entropy with these settings needs at least {needed}"
            )

    def _of_each(self, series: Tensor, measure: Measure) -> Tensor:
        self.check_series(series.shape[-1], measure)
        rows = series.transpose(1, 2).flatten(0, 1)
        finite = rows.isfinite().flatten(1).all(1)
        values = rows.new_full((len(rows), len(self.each.labels)), torch.nan)
        if finite.any():
            values[finite] = self.each.entropies(rows[finite], measure)
        return values.view(len(series), -1)

    def _probe_calls(self) -> list[probes.Call]:
        def gauged(window: Tensor) -> Tensor:
            rows = self.series(window[0]).flatten(0, 1).unsqueeze(1)
            fitting = [gauge for gauge in GAUGES if gauge.shortest_series <= rows.shape[-1]]
            return torch.cat([gauge.entropy([rows], rows) for gauge in fitting])

        return [gauged]


def _described(value: Any) -> str:
    if isinstance(value, np.ndarray | Tensor):
        return f"{value.dtype} of shape {tuple(value.shape)}"
    return f"a {type(value).__name__}"
