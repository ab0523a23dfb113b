"""Arithmetic whose result for one row never depends on the other rows or on the thread count."""

import numpy as np
import torch
from torch import Tensor

# Means are rounded to this many bits below the range of the samples. Subtracting such a mean from
# float32 or integer samples is exact in float64, so centring neither makes nor breaks a tie.
MEAN_BITS = 40
# A step within this share of a threshold lies on it. Quantised samples put many there, and their
# units or the rounding of a block mean must not decide the side.
TIE_SLACK = 2.0**-30


def total(x: Tensor) -> Tensor:
    """Sum the last axis by halving. `torch.sum` picks its order from the batch's shape."""
    while x.shape[-1] > 1:
        half = x.shape[-1] // 2
        folded = x[..., :half] + x[..., half : 2 * half]
        if x.shape[-1] % 2:
            folded[..., 0] += x[..., -1]
        x = folded
    return x[..., 0]


def divided(x: Tensor, number: int) -> Tensor:
    """Divide by a number with one rounding, on every device.

    On a GPU, `x / number` multiplies by the rounded inverse, which breaks ties another way.
    """
    return x / x.new_full((), number)


def mean(x: Tensor) -> Tensor:
    """The mean of the last axis, which is kept. A constant's mean is that constant exactly."""
    first = x[..., :1]
    return first + divided(total(x - first).unsqueeze(-1), x.shape[-1])


def deviation(x: Tensor, ddof: int = 0) -> Tensor:
    """The standard deviation of the last axis, which is kept."""
    return divided(total((x - mean(x)).square()).unsqueeze(-1), x.shape[-1] - ddof).sqrt()


def arctangent(y: Tensor, x: Tensor) -> Tensor:
    """The angle of (x, y). On a CPU, the last bit of torch's depends on a value's place."""
    return torch.from_numpy(np.arctan2(y.numpy(), x.numpy())) if x.is_cpu else torch.atan2(y, x)


def unit_gain(magnitude: Tensor) -> Tensor:
    """The power of two that brings `magnitude` into [0.5, 1). Scaling by it is exact."""
    magnitude = magnitude.clamp(min=torch.finfo(magnitude.dtype).tiny * 2.0**MEAN_BITS)
    return torch.frexp(magnitude).mantissa / magnitude


def centred(x: Tensor) -> Tensor:
    """Remove the mean of the last axis, rounded as `MEAN_BITS` describes."""
    lifted = x - x.amin(-1, keepdim=True)
    steps = unit_gain(lifted.amax(-1, keepdim=True)) * 2.0**MEAN_BITS
    return lifted - (mean(lifted) * steps).round() / steps


# On a CPU, the last bits of torch's transforms depend on the number of threads.


def rfft(x: Tensor, length: int | None = None) -> Tensor:
    """The one-sided Fourier transform of the last axis, padded with zeros to any `length`."""
    if x.is_cpu:
        return torch.from_numpy(np.fft.rfft(x.numpy(force=True), length))
    return torch.fft.rfft(x, length)


def irfft(spectrum: Tensor, length: int) -> Tensor:
    """The series of this length whose one-sided Fourier transform is the last axis."""
    if spectrum.is_cpu:
        return torch.from_numpy(np.fft.irfft(spectrum.numpy(force=True), length))
    return torch.fft.irfft(spectrum, length)
