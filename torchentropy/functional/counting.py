"""The histogram that a counting measure takes its entropy of."""

from dataclasses import dataclass

import torch
from torch import Tensor

from torchentropy.backends import reference
from torchentropy.backends.operations import Entropies, result_dtype
from torchentropy.functional.calls import Call, Shape
from torchentropy.functional.inputs import Samples, as_tensor, shapes
from torchentropy.methods import HistogramMeasure, Whole

# The most symbols that a row of shares is made for.
MOST_LISTED_SYMBOLS = 2**26


def probabilities(x: Samples, measure: HistogramMeasure) -> Tensor:
    """Compute each symbol's share of the vectors, or of their weights. This runs on torch.

    Args:
        x: Samples of shape (..., time), or (..., channels, time) for a pooled or multivariate
            measure.
        measure: A measure that counts symbols, such as `Permutation()`.

    Returns:
        A tensor of shape (..., symbols), in the symbols' order. A row adds up to 1, or to 0 if
        nothing was counted. It is NaN if a sample is not finite.

    Raises:
        ValueError: The measure counts no symbols or more than 2²⁶, or the samples are too few or
            not real.

    >>> from torchentropy import Permutation
    >>> probabilities([4, 7, 9, 10, 6], Permutation(dimension=2))
    tensor([0.7500, 0.2500], dtype=torch.float64)
    """
    return ProbabilitiesCall(measure).apply(as_tensor(x))


@dataclass(frozen=True)
class ProbabilitiesCall(Call):
    """The call of `probabilities`."""

    measure: HistogramMeasure

    def compute(self, x: Tensor, other: Tensor | None = None) -> Tensor:
        result = x.new_empty(self.shape(x.shape), dtype=result_dtype(x))
        operation = Entropies(Whole(), self.measure)
        measure = operation.measure_for(result.dtype == torch.float32)
        assert isinstance(measure, HistogramMeasure)
        rows = result.view(-1, measure.symbols)
        series = x.reshape(len(rows), x.shape[-2] if measure.multivariate else 1, x.shape[-1])
        device, step = reference.chunking(x, measure.workspace(*series.shape[1:]) + measure.symbols)
        for start in range(0, len(rows), step):
            samples = series[start : start + step].to(device).to(torch.float64)
            samples, finite = reference.prepared(operation, samples)
            shares = measure.probabilities(samples).where(finite, torch.nan)
            rows[start : start + step] = shares.to(rows.dtype)
        return result

    def shape(self, x: Shape, other: Shape | None = None) -> Shape:
        if not isinstance(self.measure, HistogramMeasure):
            raise ValueError(
                f"expected a measure that counts symbols, such as Permutation(); "
                f"got {self.measure!r}"
            )
        if self.measure.symbols > MOST_LISTED_SYMBOLS:
            raise ValueError(
                f"the shares of at most {MOST_LISTED_SYMBOLS} symbols can be listed, and these "
                f"settings have {self.measure.symbols}; use a lower dimension"
            )
        _, batch = shapes(Entropies(Whole(), self.measure), x, squeeze=True)
        return *batch, self.measure.symbols
