"""The view whose series are UPEMD's modes."""

from dataclasses import KW_ONLY, dataclass, field

import torch
from torch import Tensor

from torchentropy.methods.numerics import centred
from torchentropy.methods.upemd import UPEMD
from torchentropy.methods.views.view import DecomposingView, Position, View, whole


@dataclass(frozen=True)
class Modes(DecomposingView):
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
    each: View = field(default_factory=whole)
    _: KW_ONLY
    sifts: int = UPEMD.sifts
    phases: int = UPEMD.phases
    amplitude: float = UPEMD.amplitude

    def __post_init__(self) -> None:
        self._check_integer("count", 1, 31)
        super().__post_init__()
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
    def positions(self) -> list[Position]:
        # A mode has no fixed band: it follows whatever is strongest near its mask.
        return [Position("mode", k) for k in range(1, self.count + 1)]

    @property
    def series_at_once(self) -> int:
        return max(super().series_at_once, 4 * self.phases)

    def shortest_to_split(self, length: int) -> int:
        return max(2 ** (self.count + 1), length)

    def series(self, x: Tensor) -> Tensor:
        return torch.stack(list(self.upemd.modes(centred(x))), 1)
