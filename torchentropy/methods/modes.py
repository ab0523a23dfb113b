"""The view whose series are UPEMD's modes."""

from dataclasses import KW_ONLY, dataclass, field

import torch
from torch import Tensor

from torchentropy.methods.measure import Measure
from torchentropy.methods.numerics import centred
from torchentropy.methods.upemd import UPEMD
from torchentropy.methods.views import Position, View, Whole


@dataclass(frozen=True)
class Modes(View):
    """The view of the first modes of each channel's UPEMD, fastest first.

    The mean and the deviation that a measure needs come from each mode. A pooled measure joins the
    channels' modes of one number.

    Args:
        count: How many modes. A window needs `2**(count + 1)` samples.
        each: The view that is taken of each mode, such as `Multiscale(5)`.
        sifts: As for `UPEMD`.
        phases: As for `UPEMD`.
        amplitude: As for `UPEMD`.

    Raises:
        ValueError: A setting is out of range.
    """

    count: int = 6
    each: View = field(default_factory=lambda: Whole())  # The compiler traces no bare class here.
    _: KW_ONLY
    sifts: int = UPEMD.sifts
    phases: int = UPEMD.phases
    amplitude: float = UPEMD.amplitude

    def __post_init__(self) -> None:
        self._check_integer("count", 1, 31)
        if not isinstance(self.each, View):
            raise ValueError(f"each must be a view, such as Multiscale(5), got {self.each!r}")
        checked = self.upemd
        for name in ("sifts", "phases", "amplitude"):
            object.__setattr__(self, name, getattr(checked, name))

    @property
    def upemd(self) -> UPEMD:
        """The decomposition that has these modes, and then a residue."""
        return UPEMD(
            rows=self.count + 1, sifts=self.sifts, phases=self.phases, amplitude=self.amplitude
        )

    @property
    def labels(self) -> list[str]:
        endings = [label and f"-{label}" for label in self.each.labels]
        return [f"mode{k}{ending}" for k in range(1, self.count + 1) for ending in endings]

    @property
    def positions(self) -> list[Position]:
        # A mode has no fixed band: it follows whatever is strongest near its mask.
        return [Position("mode", k) for k in range(1, self.count + 1)]

    @property
    def series_at_once(self) -> int:
        return max(self.each.series_at_once, 4 * self.phases)

    def check(self, measure: Measure) -> None:
        self.each.check(measure)

    def shortest_window(self, shortest_series: int) -> int:
        return max(2 ** (self.count + 1), self.each.shortest_window(shortest_series))

    def entropies(self, x: Tensor, measure: Measure) -> Tensor:
        modes = self.upemd.modes(centred(x).flatten(0, 1))
        return torch.cat([self.each.entropies(mode.view(x.shape), measure) for mode in modes], 1)
