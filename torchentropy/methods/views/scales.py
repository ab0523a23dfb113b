"""The views with one output for each scale."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Self

import torch
from torch import Tensor

from torchentropy.methods.measure import Measure
from torchentropy.methods.numerics import divided, total
from torchentropy.methods.settings import integer
from torchentropy.methods.stopping import check_stop
from torchentropy.methods.views.view import Position, View

LARGEST_SCALE = 2**20
#: For each moment, the fewest samples in a block that leave it free to vary.
LEAST_SCALES = {"mean": 1, "variance": 2, "std": 2, "rms": 1, "skewness": 3}
_FEW_NUMBERS = 2**22


@dataclass(frozen=True, init=False)
class ScaleView(View):
    """A view with one output for each of its scales."""

    scales: tuple[int, ...]

    def __init__(self, scales: int | Iterable[int] = 20) -> None:
        least = self.least_scale
        if not isinstance(scales, Iterable):
            scales = _up_to(integer("scales", scales, least, LARGEST_SCALE), least)
        listed = [integer("each of scales", scale, least, LARGEST_SCALE) for scale in scales]
        if not listed or listed != sorted(set(listed)):
            raise ValueError(f"scales must be one or more rising integers, got {listed}")
        object.__setattr__(self, "scales", tuple(listed))

    @property
    def least_scale(self) -> int:
        """The first scale at which the view is defined."""
        return 1

    @property
    def labels(self) -> list[str]:
        return [f"scale{scale}" for scale in self.scales]

    @property
    def positions(self) -> list[Position]:
        return [Position("scale", scale) for scale in self.scales]

    def shortest_window(self, shortest_series: int) -> int:
        return shortest_series * self.scales[-1]


@dataclass(frozen=True, init=False)
class Multiscale(ScaleView):
    """The view of the means of consecutive blocks of `scale` samples.

    The mean and the deviation that a measure needs come from the whole window, or from the series
    itself if it is of another `moment`.

    Args:
        scales: The scales in rising order, or a number n for 1 to n.
        moment: What stands for a block: its "mean", "variance", "std", "rms" or "skewness". Scales
            start at 2 for a variance or a std, and at 3 for a skewness.

    Raises:
        ValueError: A setting is out of range.
    """

    moment: str = field(default="mean", kw_only=True)

    def __init__(self, scales: int | Iterable[int] = 20, *, moment: str = "mean") -> None:
        if not isinstance(moment, str) or moment not in LEAST_SCALES:
            raise ValueError(f"moment must be one of {', '.join(LEAST_SCALES)}; got {moment!r}")
        object.__setattr__(self, "moment", str(moment))
        super().__init__(scales)

    def changed(self, **settings: Any) -> Self:
        if "scales" not in settings and self.scales == _up_to(self.scales[-1], self.least_scale):
            settings["scales"] = self.scales[-1]  # Another moment may start at another scale.
        return super().changed(**settings)

    @property
    def name(self) -> str:
        return super().name if self.moment == "mean" else f"{super().name}-{self.moment}"

    @property
    def least_scale(self) -> int:
        return LEAST_SCALES[self.moment]

    @property
    def positions(self) -> list[Position]:
        if self.moment != "mean":
            return super().positions
        return [Position("scale", scale, (0.0, 0.5 / scale)) for scale in self.scales]

    def offsets(self, scale: int) -> int:
        """How many coarse series there are at a scale."""
        return 1

    def shortest_window(self, shortest_series: int) -> int:
        return super().shortest_window(shortest_series) + self.offsets(self.scales[-1]) - 1

    def coarse_series(self, x: Tensor) -> Iterator[list[Tensor]]:
        """For each scale, the block means of the last axis from each offset."""
        sums, width = x, 1
        for scale in self.scales:
            # Adding left to right gives equal blocks equal sums, which a cumulative sum would not.
            for added in range(width, scale):
                check_stop()
                sums = sums[..., :-1] + x[..., added:]
            width = scale
            yield [
                divided(sums[..., offset::scale], scale) for offset in range(self.offsets(scale))
            ]

    def entropies(self, x: Tensor, measure: Measure) -> Tensor:
        if self.moment == "mean":
            values = [self.combine(parts, x, measure) for parts in self.coarse_series(x)]
        else:
            values = [self._of_moments(x, scale, measure) for scale in self.scales]
        return torch.stack(values, 1)

    def _of_moments(self, x: Tensor, scale: int, measure: Measure) -> Tensor:
        if self.moment == "variance":  # The very values of `BlockVariance`.
            return _own_entropy(block_variances(x, scale), measure)
        return _own_entropy(moving_moments(x, scale, self.moment)[..., ::scale], measure)

    def combine(self, parts: Sequence[Tensor], window: Tensor, measure: Measure) -> Tensor:
        """One value from the coarse series of one scale."""
        return measure.entropy(parts, window)


@dataclass(frozen=True, init=False)
class Composite(Multiscale):
    """The view that averages the entropies of the block means from every offset below the scale.

    Args:
        scales: The scales in rising order, or a number n for 1 to n.
        moment: What stands for a block: its "mean", "variance", "std", "rms" or "skewness". Scales
            start at 2 for a variance or a std, and at 3 for a skewness.

    Raises:
        ValueError: A setting is out of range.
    """

    def offsets(self, scale: int) -> int:
        return scale

    def combine(self, parts: Sequence[Tensor], window: Tensor, measure: Measure) -> Tensor:
        return _mean_entropy(parts, window, measure)

    def _of_moments(self, x: Tensor, scale: int, measure: Measure) -> Tensor:
        moving = moving_moments(x, scale, self.moment)
        values = [_own_entropy(part, measure) for part in _shifts(moving, scale)]
        return total(torch.stack(values, 1)) / scale


def _mean_entropy(parts: Sequence[Tensor], window: Tensor, measure: Measure) -> Tensor:
    if len(window) * len(parts) * measure.workspace(*window.shape[1:]) > _FEW_NUMBERS:
        values = [measure.entropy([part], window).unsqueeze(0) for part in parts]
    else:  # The calls would cost more than the work, so offsets of one length share a call.
        values = []
        for _, run in groupby(parts, lambda part: part.shape):
            series = torch.stack(list(run))
            references = window.expand(len(series), *window.shape).flatten(0, 1)
            found = measure.entropy([series.flatten(0, 1)], references)
            values.append(found.view(len(series), -1))
    return total(torch.cat(values).T) / len(parts)


@dataclass(frozen=True, init=False)
class RefinedComposite(Multiscale):
    """The view that takes one entropy of the counts of the block means from every offset.

    Args:
        scales: The scales in rising order, or a number n for 1 to n.
        moment: What stands for a block: its "mean", "variance", "std", "rms" or "skewness". Scales
            start at 2 for a variance or a std, and at 3 for a skewness.

    Raises:
        ValueError: A setting is out of range.
    """

    def offsets(self, scale: int) -> int:
        return scale

    def check(self, measure: Measure) -> None:
        _check_poolable(measure, "refined composite", "Composite")

    def _of_moments(self, x: Tensor, scale: int, measure: Measure) -> Tensor:
        moving = moving_moments(x, scale, self.moment)
        return measure.entropy(_shifts(moving, scale), moving)


@dataclass(frozen=True, init=False)
class TimeShift(ScaleView):
    """The view that averages the entropies of every `scale`-th sample, from each offset below it.

    The mean and the deviation that a measure needs come from the whole window.

    Args:
        scales: The scales in rising order, or a number n for 1 to n.
        refined: Take one entropy of all offsets' counts, and not the mean of their entropies.

    Raises:
        ValueError: A setting is out of range.
    """

    refined: bool = field(default=False, kw_only=True)

    def __init__(self, scales: int | Iterable[int] = 20, *, refined: bool = False) -> None:
        super().__init__(scales)
        object.__setattr__(self, "refined", refined)
        self._check_flag("refined")

    @property
    def name(self) -> str:
        return f"refined-{super().name}" if self.refined else super().name

    def check(self, measure: Measure) -> None:
        if self.refined:
            _check_poolable(measure, "refined time-shift", "refined=False")

    def entropies(self, x: Tensor, measure: Measure) -> Tensor:
        shifted = (_shifts(x, scale) for scale in self.scales)
        if self.refined:
            return torch.stack([measure.entropy(parts, x) for parts in shifted], 1)
        return torch.stack([_mean_entropy(parts, x, measure) for parts in shifted], 1)


@dataclass(frozen=True, init=False)
class BlockVariance(ScaleView):
    """The view of the variances of consecutive blocks, which follow the signal's envelope.

    The mean and the deviation that a measure needs come from each series of variances.

    Args:
        scales: The scales in rising order, from 2, or a number n for 2 to n.

    Raises:
        ValueError: A setting is out of range.
    """

    @property
    def least_scale(self) -> int:
        return 2

    def entropies(self, x: Tensor, measure: Measure) -> Tensor:
        derived = (block_variances(x, scale) for scale in self.scales)
        return torch.stack([_own_entropy(series, measure) for series in derived], 1)


def block_variances(x: Tensor, scale: int) -> Tensor:
    """The variances of the last axis' blocks, dividing by `scale`."""
    blocks = x.unfold(-1, scale, scale)
    # On integers this is exact up to the division, so equal variances stay equal.
    gaps = blocks - blocks[..., :1]
    return divided(scale * total(gaps.square()) - total(gaps).square(), scale**2)


def moving_moments(x: Tensor, scale: int, moment: str) -> Tensor:
    """A moment other than the mean of the block from each sample of the last axis.

    A variance divides by `scale`, and a constant block has no skewness. Rounding decides ties, so a
    kernel repeats these operations in this order.
    """
    blocks = x.unfold(-1, scale, 1)
    sums, squares, cubes = (torch.zeros_like(blocks[..., 0]) for _ in range(3))
    for samples in blocks.unbind(-1):
        check_stop()
        gaps = samples if moment == "rms" else samples - blocks[..., 0]
        sums += gaps
        squares += gaps * gaps
        if moment == "skewness":
            cubes += gaps * gaps * gaps
    if moment == "rms":
        return divided(squares, scale).sqrt()
    scatter = squares * scale - sums * sums
    if moment == "skewness":
        third = cubes * scale**2 - sums * (3 * scale) * squares + sums * sums * 2 * sums
        return (third / (scatter * scatter.sqrt())).where(scatter > 0, 0.0)
    variances = divided(scatter, scale**2)
    return variances.sqrt() if moment == "std" else variances


def _up_to(last: int, first: int) -> tuple[int, ...]:
    return tuple(range(first, last + 1))


def _shifts(x: Tensor, scale: int) -> list[Tensor]:
    return [x[..., offset::scale] for offset in range(scale)]


def _own_entropy(series: Tensor, measure: Measure) -> Tensor:
    return measure.entropy([series], series)


def _check_poolable(measure: Measure, form: str, remedy: str) -> None:
    if not measure.poolable:
        raise ValueError(
            f"{measure.name} entropy has no counts that offsets could pool, so it has no "
            f"{form} form; use {remedy}, which averages the offsets' entropies"
        )
