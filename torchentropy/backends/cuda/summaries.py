"""The settings and buffers of `kernels/summaries.cu`, the kernel of spectra and time statistics."""

import math
from collections.abc import Sequence
from itertools import accumulate

import torch

from torchentropy.backends.cuda.plan import Plan, Table
from torchentropy.backends.operations import (
    DECIBELS,
    POWER_FLOOR,
    SILENT_LEVEL,
    SummaryKind,
    SummarySpec,
)

# Complex points that are transformed at once. Four blocks then share an H100's multiprocessor.
BATCH_POINTS = 2048
# A product of this many powers stays within float64.
MOST_SEGMENTS = 16


def plan_summaries(plan: Plan, specs: Sequence[SummarySpec]) -> None:
    """Add to the plan all that the kernel reads."""
    segments = {spec.segment for spec in specs if spec.segment}
    longest = max(segments, default=1)
    plan.files = ("summaries.cu",)
    plan.bounds, plan.threads = (128, 4), 128
    plan.constants.update({kind.name: kind.value for kind in SummaryKind})
    plan.constants.update(
        SUMMARY_KINDS=len(SummaryKind),
        SEGMENTS=sum(segments),
        LONGEST_SEGMENT=longest,
        BATCH_POINTS=BATCH_POINTS,
        MOST_SEGMENTS=MOST_SEGMENTS,
        POWER_FLOOR=POWER_FLOOR,
        SILENT_LEVEL=SILENT_LEVEL,
        DECIBELS=DECIBELS,
        MEAN_BITS=53,  # There are no ties to keep, so the mean is not rounded.
    )
    plan.settings.update(summaries=_rows(specs), summary_count=len(specs), turns=_turn(longest))
    for name in ("mean_logs", "log_means"):
        plan.reserve(name, torch.float64, max(spec.bins for spec in specs))
    plan.reserve("points", torch.float64, max(map(_batch_numbers, segments), default=0))
    plan.reserve("window", torch.float64, plan.length + plan.length // 64)


def _rows(specs: Sequence[SummarySpec]) -> Table:
    """List each summary's fields, bins and first column, by segments and with most bins first."""
    firsts = accumulate((spec.columns for spec in specs), initial=0)
    placed = sorted(
        zip(specs, firsts, strict=False),
        key=lambda pair: (pair[0].segment, pair[0].hop, -pair[0].bins),
    )
    numbers = (int(number) for spec, first in placed for number in (*spec, spec.bins, first))
    return Table(tuple(numbers), torch.int32)


def _turn(steps: int) -> Table:
    """List the real and imaginary parts of one clockwise turn."""
    angles = (-math.tau * step / steps for step in range(steps))
    parts = (part(angle) for angle in angles for part in (math.cos, math.sin))
    return Table(tuple(parts), torch.float64)


def _batch_numbers(segment: int) -> int:
    batch = min(max(2 * BATCH_POINTS // segment, 1), MOST_SEGMENTS)
    return segment * (batch | 1)
