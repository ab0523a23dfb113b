"""Measures that compare every pair of templates, a strip of the pair matrix at a time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from torchentropy.methods.measure import Measure
from torchentropy.methods.numerics import deviation, mean, total
from torchentropy.methods.stopping import check_stop

# Distances held at once for one row. Strips depend on the length alone, never on the batch, so
# that fuzzy sums keep their order.
STRIP = 2**16
# A distance that equals the radius is a match, also when rounding has left the radius short by
# this share: in float64, or in a tolerance that was worked out in float32.
_SLACK, _FLOAT32_SLACK = 2.0**-36, 2.0**-21
# With this, an absolute radius allows for the rounding of samples that are 128 times as large.
_RADII = 512


@dataclass(frozen=True, kw_only=True)
class PairwiseMeasure(Measure):
    """An entropy of how often templates that match go on matching for one more sample.

    Args:
        dimension: Samples in the shorter template.
        tolerance: The matching radius, in standard deviations of the series.
        radius: The matching radius in the units of the samples, in place of `tolerance`.
    """

    dimension: int = 2
    tolerance: float = 0.2
    radius: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_above_zero("tolerance")
        if self.radius is not None:
            self._check_above_zero("radius")
            if self.tolerance != type(self).tolerance:
                raise ValueError("give either tolerance or radius, not both")

    def _check_above_zero(self, name: str) -> None:
        self._check_number(name, 0)
        if getattr(self, name) == 0:
            raise ValueError(f"{name} must be a number above 0, got 0")

    def to_config(self) -> dict[str, Any]:
        config = super().to_config()
        if self.radius is None:
            del config["radius"]
        return config

    @property
    def ignores_units(self) -> bool:
        return self.radius is None

    @property
    def reach(self) -> float:
        """The largest distance that matches: `radius` or else `tolerance`, with its slack."""
        if self.radius is not None:
            return self.radius * (1 + max(_SLACK, _RADII * self._rounding))
        # A round number, such as 0.25, is a float32 too, but was not rounded to one.
        digits = math.frexp(self.tolerance)[0]
        is_rounded = float(np.float32(digits)) == digits != float(np.float16(digits))
        return self.tolerance * (1 + (_FLOAT32_SLACK if is_rounded else _SLACK))

    @property
    def shortest_series(self) -> int:
        return self.dimension * self.delay + 2

    def workspace(self, channels: int, length: int) -> int:
        templates = channels * length
        strip = max(min(STRIP, templates**2), templates)
        return 4 * strip + 4 * templates * (channels * self.dimension + 1)

    def templates(self, x: Tensor, dimension: int) -> Tensor:
        """The templates of (rows, channels, time), as (rows, channels, starts, dimension)."""
        return torch.stack(self.coordinates(x, dimension), dim=-1)

    def units(self, reference: Tensor) -> Tensor:
        """What each of several channels is divided by, so that `reach` is the radius in all."""
        spread = deviation(reference) if self.radius is None else reference.new_ones(())
        return spread.where(spread > 0, torch.inf)

    def radii(self, reference: Tensor) -> Tensor:
        """The matching radius, of shape (rows, 1, 1)."""
        if self.radius is None:
            return self.reach * deviation(reference)
        return reference.new_full((len(reference), 1, 1), self.reach)


def _strips(count: int) -> Iterator[slice]:
    height = max(1, STRIP // count)
    for first in range(0, count, height):
        check_stop()
        yield slice(first, first + height)


def _chebyshev(left: Tensor, right: Tensor) -> Tensor:
    distances = (left[:, :, None, 0] - right[:, None, :, 0]).abs_()
    for j in range(1, left.shape[-1]):
        gaps = (left[:, :, None, j] - right[:, None, :, j]).abs_()
        torch.maximum(distances, gaps, out=distances)
    return distances


@dataclass(frozen=True, kw_only=True)
class Sample(PairwiseMeasure):
    """Sample entropy: ln(B/A), for B pairs that match and A that go on matching.

    It is +inf when A = 0, and NaN when B = 0.

    Args:
        dimension: Samples in the shorter template.
        delay: The distance between a template's samples.
        tolerance: The matching radius, in standard deviations of the series.
        radius: The matching radius in the units of the samples, in place of `tolerance`.

    Raises:
        ValueError: A setting is out of range.
    """

    def entropy(self, parts: Sequence[Tensor], reference: Tensor) -> Tensor:
        radius = self.radii(reference)
        short = long = reference.new_zeros(len(reference))
        for part in parts:
            templates = self.templates(part, self.dimension + 1)[:, 0]
            short = short + self.matches(templates[..., :-1], radius)
            long = long + self.matches(templates, radius)
        return _log_ratio(short, long)

    def matches(self, templates: Tensor, radius: Tensor) -> Tensor:
        """The summed similarity of all pairs i < j of (rows, starts, dimension) templates."""
        templates = templates.mT.contiguous().mT
        sums = templates.new_zeros(len(templates))
        for strip in _strips(templates.shape[1]):
            distances = _chebyshev(templates[:, strip], templates[:, strip.start :])
            sums += self.add_up(distances, radius)
        return sums

    def add_up(self, distances: Tensor, radius: Tensor) -> Tensor:
        """The summed similarity above the diagonal of a strip."""
        return (distances <= radius).triu_(1).count_nonzero(dim=(1, 2))


def _log_ratio(short: Tensor, long: Tensor) -> Tensor:
    return (short.log() - long.log()).where(short > 0, torch.nan)


@dataclass(frozen=True, kw_only=True)
class Fuzzy(Sample):
    """Fuzzy entropy: sample entropy of templates less their means, matched by exp(-(d / r)²).

    Args:
        dimension: Samples in the shorter template.
        delay: The distance between a template's samples.
        tolerance: The matching radius, in standard deviations of the series.
        radius: The matching radius in the units of the samples, in place of `tolerance`.

    Raises:
        ValueError: A setting is out of range.
    """

    @property
    def reach(self) -> float:
        return self.radius or self.tolerance  # Nothing jumps at the radius.

    def matches(self, templates: Tensor, radius: Tensor) -> Tensor:
        shapes = templates - templates[..., :1]
        return super().matches(shapes - mean(shapes), radius)

    def add_up(self, distances: Tensor, radius: Tensor) -> Tensor:
        # The radius is zero only for a constant, whose distances are zero too.
        scaled = distances.div_(radius.where(radius > 0, 1.0))
        return total(scaled.square_().neg_().exp_().triu_(1).flatten(1))


@dataclass(frozen=True, kw_only=True)
class MultivariateSample(Sample):
    """Sample entropy of all channels' templates joined, each channel scaled to unit variance.

    With an absolute `radius`, the channels are not scaled.

    Args:
        dimension: Samples in the shorter template.
        delay: The distance between a template's samples.
        tolerance: The matching radius, in standard deviations of the series.
        radius: The matching radius in the units of the samples, in place of `tolerance`.

    Raises:
        ValueError: A setting is out of range.
    """

    @property
    def multivariate(self) -> bool:
        return True

    def entropy(self, parts: Sequence[Tensor], reference: Tensor) -> Tensor:
        spread, radius = self.units(reference), reference.new_full((1, 1, 1), self.reach)
        short = long = reference.new_zeros(len(reference))
        short_pairs = long_pairs = 0
        for part in parts:
            extended = self.templates(part / spread, self.dimension + 1).unbind(1)
            blocks = [block[..., :-1] for block in extended]
            joined = torch.cat(blocks, dim=-1)
            union = torch.cat(
                [
                    torch.cat([*blocks[:channel], block, *blocks[channel + 1 :]], dim=-1)
                    for channel, block in enumerate(extended)
                ],
                dim=1,
            )
            short = short + self.matches(joined, radius)
            long = long + self.matches(union, radius)
            short_pairs += joined.shape[1] * (joined.shape[1] - 1) // 2
            long_pairs += union.shape[1] * (union.shape[1] - 1) // 2
        return _log_ratio(short / short_pairs, long / long_pairs)


@dataclass(frozen=True, kw_only=True)
class CrossSample(PairwiseMeasure):
    """Cross-sample entropy of two channels: sample entropy of the pairs of a template from each.

    Both are standardised, unless there is an absolute `radius`. It is +inf if no pair goes on
    matching, and NaN if none matches.

    Args:
        dimension: Samples in the shorter template.
        delay: The distance between a template's samples.
        tolerance: The matching radius, in standard deviations of each series.
        radius: The matching radius in the units of the samples, in place of `tolerance`.

    Raises:
        ValueError: A setting is out of range.
    """

    @property
    def multivariate(self) -> bool:
        return True

    @property
    def shortest_series(self) -> int:
        return self.dimension * self.delay + 1

    def check_channels(self, channels: int) -> None:
        """Raise ValueError unless there are two channels."""
        if channels != 2:
            raise ValueError(f"cross-sample entropy needs exactly 2 channels, got {channels}")

    def entropy(self, parts: Sequence[Tensor], reference: Tensor) -> Tensor:
        self.check_channels(reference.shape[1])
        centre, spread = mean(reference) if self.radius is None else 0.0, self.units(reference)
        short = long = reference.new_zeros(len(reference))
        for part in parts:
            left, right = self.templates((part - centre) / spread, self.dimension + 1).unbind(1)
            for strip in _strips(left.shape[1]):
                near = _chebyshev(left[:, strip, :-1], right[..., :-1]) <= self.reach
                short = short + near.count_nonzero(dim=(1, 2))
                near &= _chebyshev(left[:, strip, -1:], right[..., -1:]) <= self.reach
                long = long + near.count_nonzero(dim=(1, 2))
        return _log_ratio(short, long)


@dataclass(frozen=True, kw_only=True)
class Approximate(PairwiseMeasure):
    """Approximate entropy: how far the mean log share of matches falls with one more sample.

    Args:
        dimension: Samples in the shorter template.
        delay: The distance between a template's samples.
        tolerance: The matching radius, in standard deviations of the series.
        radius: The matching radius in the units of the samples, in place of `tolerance`.

    Raises:
        ValueError: A setting is out of range.
    """

    poolable: ClassVar[bool] = False

    def entropy(self, parts: Sequence[Tensor], reference: Tensor) -> Tensor:
        (x,) = parts
        radius = self.radii(reference)
        short = _mean_log_share(self.templates(x, self.dimension)[:, 0], radius)
        return short - _mean_log_share(self.templates(x, self.dimension + 1)[:, 0], radius)


def _mean_log_share(templates: Tensor, radius: Tensor) -> Tensor:
    templates = templates.mT.contiguous().mT
    count = templates.shape[1]
    matches = templates.new_empty(len(templates), count)
    for strip in _strips(count):
        matches[:, strip] = (_chebyshev(templates[:, strip], templates) <= radius).count_nonzero(-1)
    return total((matches / count).log()) / count
