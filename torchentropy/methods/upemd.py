"""Uniform-phase empirical mode decomposition (Wang, Hu and Lo 2018)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from torchentropy.methods import probes
from torchentropy.methods.numerics import deviation, mean, total
from torchentropy.methods.settings import Configurable
from torchentropy.methods.spline import upper_envelope
from torchentropy.methods.stopping import check_stop

# Samples sifted at once for one series. A longer series takes its phases one by one.
_SAMPLES_AT_ONCE = 2**17


@dataclass(frozen=True, kw_only=True)
class UPEMD(Configurable):
    """Uniform-phase empirical mode decomposition, and denoising by its best-correlated modes.

    Mode k is sifted under cosine masks of period `2**k` at evenly spaced phases.

    Args:
        rows: The modes and the residue together. A series of N samples gives at most log2(N).
        sifts: Sifting passes for each mask.
        phases: Masks for each mode; never more than the period.
        amplitude: The masks' amplitude, in standard deviations of what is left to decompose.
        keep: How many modes a reconstruction adds up.

    Raises:
        ValueError: A setting is out of range.
    """

    rows: int = 11
    sifts: int = 10
    phases: int = 8
    amplitude: float = 0.2
    keep: int = 4

    def __post_init__(self) -> None:
        self._check_integer("rows", 2, 32)
        self._check_integer("sifts", 1, 10_000)
        self._check_integer("phases", 1, 1024)
        self._check_number("amplitude", 0)
        self._check_integer("keep", 1, 31)

    def row_count(self, length: int) -> int:
        """How many rows a series of `length` samples gives."""
        return min(self.rows, length.bit_length() - 1)

    def workspace(self, length: int) -> int:
        """Roughly how many numbers `modes` and `reconstruct` hold at once for one series."""
        return (32 * self._phases_at_once(length) + 2 * self.rows) * length

    def _phases_at_once(self, length: int) -> int:
        return max(1, min(self.phases, _SAMPLES_AT_ONCE // length))

    def modes(self, x: Tensor) -> Iterator[Tensor]:
        """Yield the modes of finite (series, time), fastest first, without the residue."""
        length = x.shape[-1]
        remainder = x
        for k in range(1, self.row_count(length)):
            period, phases = 2**k, min(self.phases, 2**k)
            amplitude = self.amplitude * deviation(remainder, ddof=1)
            turns = torch.arange(length, device=x.device).remainder(period).to(x.dtype) / period
            shifts = torch.arange(phases, device=x.device, dtype=x.dtype) / phases
            mode = torch.zeros_like(x)
            for batch in shifts.split(self._phases_at_once(length)):
                masks = amplitude * torch.cos(2 * math.pi * (turns + batch[:, None, None]))
                for sifted in self._sift(remainder + masks) - masks:
                    mode += sifted
            mode /= phases
            remainder = remainder - mode
            yield mode

    def _sift(self, masked: Tensor) -> Tensor:
        h = masked.flatten(0, 1)
        for _ in range(self.sifts):
            check_stop()
            upper, lower = upper_envelope(torch.cat([h, -h])).chunk(2)
            h = h - (upper - lower) / 2
        return h.view_as(masked)

    def _probe_calls(self) -> list[probes.Call]:
        return [lambda window: self.reconstruct(window[0]).abs().mean(-1)]

    def _takes_probe(self, length: int) -> bool:
        return length >= 2 ** (self.keep + 1)

    def reconstruct(self, x: Tensor) -> Tensor:
        """The sum of the `keep` modes that correlate best with finite (series, time)."""
        modes = list(self.modes(x))
        scores = torch.stack([correlation(mode, x) for mode in modes])
        ranks = scores.argsort(dim=0, descending=True, stable=True).argsort(dim=0)
        kept = torch.zeros_like(x)
        for mode, rank in zip(modes, ranks, strict=True):
            kept += mode * (rank < self.keep).unsqueeze(-1)
        return kept


def correlation(a: Tensor, b: Tensor) -> Tensor:
    """Pearson's correlation along the last axis; 0 if either series is constant."""
    a, b = a - mean(a), b - mean(b)
    spread = total(a.square()).sqrt() * total(b.square()).sqrt()
    return total(a * b) / spread.where(spread != 0, torch.inf)
