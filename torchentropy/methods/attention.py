"""Attention entropy (Yang et al. 2020)."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchentropy.methods.forms import shannon
from torchentropy.methods.histogram import distribution
from torchentropy.methods.measure import SeriesMeasure
from torchentropy.methods.stopping import check_stop


@dataclass(frozen=True, kw_only=True)
class Attention(SeriesMeasure):
    """Attention entropy: the spread of the intervals between a series' maxima and minima."""

    @property
    def shortest_series(self) -> int:
        return 3

    def workspace(self, channels: int, length: int) -> int:
        return 20 * channels * length

    def entropy(self, parts: Sequence[Tensor], reference: Tensor) -> Tensor:
        check_stop()
        longest = max(part.shape[-1] for part in parts)
        kinds = zip(*map(_intervals, parts), strict=True)
        first, *rest = (shannon(distribution(kind, longest)) for kind in kinds)
        return sum(rest, first).to(reference.dtype) / 4


def _intervals(x: Tensor) -> list[tuple[Tensor, Tensor]]:
    """For each of the four kinds, the length of the interval at each step, and where one ends."""
    signs = x.diff().sign()
    time = torch.arange(signs.shape[-1], device=x.device)
    # An extremum is found at the step that leaves it, and reaches back to the last that moved.
    arrival = _latest_before(time.where(signs != 0, -1))
    turns = signs * signs.gather(-1, arrival.clamp(min=0)) * (arrival >= 0) < 0
    places = (arrival + 1 + time) // 2
    extrema = turns & (signs < 0), turns & (signs > 0)
    starts = [_latest_before(places.where(is_one, -1)) for is_one in extrema]
    return [
        ((places - start) * (start >= 0), end & (start >= 0)) for start in starts for end in extrema
    ]


def _latest_before(places: Tensor) -> Tensor:
    """The largest of the earlier entries, or -1."""
    return pad(places[..., :-1], (1, 0), value=-1).cummax(-1).values
