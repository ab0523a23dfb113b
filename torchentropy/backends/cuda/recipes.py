"""Which kernel computes an operation, with what settings and buffers."""

from functools import lru_cache
from typing import cast

import torch

from torchentropy.backends.cuda.measures import MEASURES, header, too_large
from torchentropy.backends.cuda.plan import MOST_THREADS, Chip, Plan, Table
from torchentropy.backends.cuda.summaries import plan_summaries
from torchentropy.backends.cuda.views import VIEWS, Derived, SeriesKind
from torchentropy.backends.operations import (
    Decomposition,
    Entropies,
    Operation,
    Reconstruction,
    Summaries,
    is_composed,
)
from torchentropy.methods import UPEMD, Diversity, Measure

# Kernels index a row with 32 bits.
MOST_SAMPLES = 2**27


def unsupported(operation: Operation, joined: int, length: int) -> str | None:
    """Why no kernel computes the operation, or None if one does."""
    if unknown := _unknown_types(operation):
        return f"there is no kernel for {unknown[0].__name__}"
    if isinstance(operation, Entropies) and is_composed(operation.view):
        return "no one kernel takes a composed view"
    if joined * length > MOST_SAMPLES:
        return f"the kernels take at most {MOST_SAMPLES} samples at once"
    return (
        too_large(operation.measure, joined, length) if isinstance(operation, Entropies) else None
    )


def _unknown_types(operation: Operation) -> list[type]:
    """List the classes that have no kernel. A subclass has none, since it may compute anything."""
    if type(operation) is Entropies:
        view, measure = type(operation.view), type(operation.measure)
        return [kind for kind, known in ((view, VIEWS), (measure, MEASURES)) if kind not in known]
    if type(operation) is Decomposition or type(operation) is Reconstruction:
        return [] if type(operation.upemd) is UPEMD else [type(operation.upemd)]
    return [] if type(operation) is Summaries else [type(operation)]


@lru_cache(maxsize=256)
def make_plan(
    operation: Operation,
    joined: int,
    length: int,
    dtype: torch.dtype,
    chip: Chip,
    off_chip: frozenset[str] = frozenset(),
) -> Plan:
    """The plan for rows of `joined` channels of `length` float32 or float64 samples."""
    if reason := unsupported(operation, joined, length):
        raise ValueError(reason)
    plan = Plan(chip, dtype, length, joined, off_chip)
    if isinstance(operation, Summaries):
        plan_summaries(plan, operation.specs)
        return plan
    if not isinstance(operation, Entropies):
        _upemd(plan, operation.upemd, isinstance(operation, Reconstruction))
        return plan
    derived = VIEWS[type(operation.view)](operation.view)
    measure = operation.measure_for(dtype == torch.float32)
    plan.constants.update(
        DIMENSION=measure.dimension, DELAY=measure.delay, SPAN=measure.shortest_series - 1
    )
    plan.settings.update(center=int(operation.center))
    if type(measure) is Diversity and _fits_registers(derived, measure, joined):
        _hierarchy_diversity(plan, derived.levels, measure)
    else:
        _any_view(plan, derived, measure)
    return plan


def _fits_registers(derived: Derived, measure: Diversity, joined: int) -> bool:
    is_modified = derived.kind is SeriesKind.TREE_NODES and not derived.decimate
    is_small = derived.levels <= 4 and measure.dimension <= 8 and measure.bins <= 256
    return (
        is_modified
        and is_small
        and measure.delay == 1
        and joined == 1
        and measure.entropy == "shannon"
    )


def _hierarchy_diversity(plan: Plan, levels: int, measure: Diversity) -> None:
    run = 16
    plan.files = ("hierarchy_diversity.cu",)
    plan.bounds = (128, 4)
    plan.spread(-(-plan.length // run))
    plan.constants.update(LEVELS=levels, BINS=measure.bins, RUN=run)
    plan.settings.update(divisor=measure.divisor)
    plan.reserve("counts", torch.uint32, 2**levels * (measure.bins + 1))
    last = plan.length + run - 1
    plan.reserve("window", plan.dtype, last + last // run + 1)


def _any_view(plan: Plan, derived: Derived, measure: Measure) -> None:
    plan.files = (header(measure), "views.cu")
    plan.constants.update({kind.name: kind.value for kind in SeriesKind})
    plan.constants.update(SERIES_KINDS=len(SeriesKind), WEIGHTED=int(measure.weighted))
    for name in ("gains", "means", "spreads"):
        plan.reserve(name, torch.float64, plan.joined)
    MEASURES[type(measure)](plan, derived, measure)
    plan.settings.update(
        kind=derived.kind.value,
        levels=derived.levels,
        decimate=int(derived.decimate),
        scales=Table(derived.scales, torch.int32),
        every_offset=int(derived.every_offset),
        pool_offsets=int(derived.pool_offsets),
        own_spread=int(derived.own_spread),
    )
    samples = plan.joined * plan.length
    # A part's last run reads past its end, which is cheaper than a check of every read.
    run = cast(int, plan.constants.get("RUN", 1))
    beyond = (run + measure.shortest_series + measure.delay) * derived.scales[-1]
    plan.reserve("derived", torch.float64, samples * derived.arrays + beyond)
    plan.reserve("window", torch.float64, samples + beyond)


def _upemd(plan: Plan, upemd: UPEMD, reconstruct: bool) -> None:
    length, modes = plan.length, upemd.row_count(plan.length) - 1
    stretch = 5
    stretches = -(-length // stretch)
    plan.files = ("upemd.cu",)
    plan.bounds = (MOST_THREADS, 2 if plan.dtype == torch.float32 else 1)
    plan.spread(stretches)
    plan.constants.update(RECONSTRUCT=int(reconstruct), STRETCH=stretch)
    plan.reserve("scores", torch.float64, modes)
    plan.reserve("stretches", torch.int32, 4 * stretches)
    plan.reserve("sifted", plan.dtype, stretch * stretches + 1)
    for name in ("mode", "remainder"):
        plan.reserve(name, plan.dtype, length)
    plan.reserve("series", plan.dtype, length * reconstruct)
    # Written once and read once. On chip they would halve the blocks that a multiprocessor holds.
    plan.reserve("modes", plan.dtype, modes * length * reconstruct, on_chip=False)

    # Without plateaus, only the two ends are knots of both envelopes.
    knot_bytes = 8 * plan.dtype.itemsize + 4
    knots = max(0, min(length + 2, plan.room // knot_bytes))
    plan.reserve("knots", torch.uint8, knots * knot_bytes)
    plan.reserve("overflow", torch.uint8, 2 * length * knot_bytes, on_chip=False)
    plan.settings.update(
        mode_count=modes,
        sifts=upemd.sifts,
        phases=upemd.phases,
        amplitude=upemd.amplitude,
        keep=upemd.keep,
        stretch_count=stretches,
        knots_on_chip=knots,
    )
