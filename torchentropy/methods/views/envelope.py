"""The view of a window's envelope."""

from dataclasses import dataclass, field

from torch import Tensor

from torchentropy.methods.numerics import irfft, mean, rfft, unit_gain
from torchentropy.methods.views.view import DecomposingView, View, whole


@dataclass(frozen=True)
class Envelope(DecomposingView):
    """The view of the envelope: the magnitude of the analytic signal of the centred window.

    The mean and the deviation that a measure needs come from the envelope, which keeps its mean.

    Args:
        each: The view that is taken of the envelope, such as `Multiscale(5)`.

    Raises:
        ValueError: `each` is no view.
    """

    each: View = field(default_factory=whole)

    @property
    def series_labels(self) -> list[str]:
        return [""]

    def series(self, x: Tensor) -> Tensor:
        x = x - mean(x)
        gain = unit_gain(x.abs().amax(-1, keepdim=True))
        x = x * gain
        length, turned = x.shape[-1], rfft(x).mul_(-1j)
        # The mean and a tone at half the rate have no quarter turn.
        turned[..., 0] = turned[..., (length + 1) // 2 :] = 0
        hilbert = irfft(turned, length)
        return x.square_().add_(hilbert.square_()).sqrt_().div_(gain).unsqueeze(1)
