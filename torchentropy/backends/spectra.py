"""The summaries that are made from other spectra: the ripple and the band levels."""

from collections.abc import Iterator

from torch import Tensor
from torch.nn import functional

from torchentropy.backends.operations import DECIBELS, SummaryKind, SummarySpec


def ripple(shapes: Tensor, reach: int) -> Tensor:
    """Take from each of (windows, channels, bins) its triangular mean over the bins around it."""
    around = functional.pad(shapes, (reach, reach), "replicate")
    for _ in range(2):  # Two running means make the triangle.
        around = functional.avg_pool1d(around, reach + 1, stride=1)
    return shapes - around


def band_levels(logs: Tensor, bins_a_band: int) -> Tensor:
    """Average the natural logarithms of powers over bands that begin above bin 0, in dB."""
    return logs[..., 1:].unflatten(-1, (-1, bins_a_band)).mean(-1) * DECIBELS


def ingredients(spec: SummarySpec) -> list[SummarySpec]:
    """List the plain summaries from which `made_from` makes this one."""
    if spec.kind is SummaryKind.RIPPLE:
        kinds = [SummaryKind.SHAPE]
    elif spec.kind is SummaryKind.BAND_LEVELS:
        kinds = [SummaryKind.SPECTRUM, SummaryKind.BURSTINESS]
    else:
        return [spec]
    return [SummarySpec(kind, spec.bins, spec.segment, spec.hop) for kind in kinds]


def made_from(spec: SummarySpec, parts: Iterator[Tensor]) -> Tensor:
    """Make a summary of shape (windows, channels, columns) from the next parts, its ingredients."""
    first = next(parts)
    if spec.kind is SummaryKind.RIPPLE:
        return ripple(first, spec.reach)
    if spec.kind is SummaryKind.BAND_LEVELS:
        # Burstiness is the logarithm of the mean power, less the mean logarithm.
        return band_levels(first - next(parts), spec.reach)
    return first
