"""Which kernel computes an operation, with what settings and buffers."""

from functools import lru_cache

import torch

from torchentropy import methods
from torchentropy.backends.cuda.plan import MOST_THREADS, WARP, Chip, Plan, Table
from torchentropy.backends.operations import Entropies, Operation, Reconstruction
from torchentropy.methods import UPEMD, HistogramMeasure
from torchentropy.methods.pairwise import PairwiseMeasure

# Kernels index a row with 32 bits, and hold a vector in registers.
MOST_SAMPLES = 2**27
LONGEST_VECTOR = 64
# Up to this many symbols have a slot each. More are hashed.
MOST_DENSE_SYMBOLS = 8192
# Slots for the histograms of several offsets at once.
GROUP_SLOTS = 4096

_ORDINAL = (methods.Permutation, methods.WeightedPermutation, methods.AmplitudeAware)
_PAIRWISE = (methods.Sample, methods.Fuzzy, methods.MultivariateSample, methods.Approximate)
_COMPOSITE = (methods.Composite, methods.RefinedComposite)
_FUSED = {
    *(methods.Diversity, methods.Dispersion, *_ORDINAL, *_PAIRWISE),
    *(methods.Whole, methods.Hierarchical, methods.Multiscale, *_COMPOSITE),
    UPEMD,
}


def unsupported(operation: Operation, joined: int, length: int) -> str | None:
    """Why no kernel computes the operation, or None if one does."""
    for method in vars(operation).values():
        # A subclass may compute anything, so only the exact types are fused.
        if isinstance(method, methods.Configurable) and type(method) not in _FUSED:
            return f"there is no kernel for {type(method).__name__}"
    if joined * length > MOST_SAMPLES:
        return f"the kernels take at most {MOST_SAMPLES} samples at once"
    if isinstance(operation, Entropies):
        measure = operation.measure
        if measure.dimension * (joined if type(measure) in _PAIRWISE else 1) > LONGEST_VECTOR:
            return f"the kernels take vectors of at most {LONGEST_VECTOR} samples"
    return None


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
    plan = Plan(chip, dtype, length, joined, off_chip)
    if not isinstance(operation, Entropies):
        _upemd(plan, operation.upemd, isinstance(operation, Reconstruction))
        return plan
    view, measure = operation.view, operation.measure
    plan.constants.update(DIMENSION=measure.dimension, DELAY=measure.delay)
    plan.settings.update(center=int(operation.center))
    if (
        isinstance(view, methods.Hierarchical)
        and isinstance(measure, methods.Diversity)
        and _fits_registers(view, measure, joined)
    ):
        _hierarchy_diversity(plan, view, measure)
        return plan
    plan.constants.update(WEIGHTED=int(measure.weighted))
    for name in ("gains", "means", "spreads"):
        plan.reserve(name, torch.float64, joined)
    if isinstance(measure, HistogramMeasure):
        _histogram(plan, view, measure)
    elif isinstance(measure, PairwiseMeasure):
        _pairs(plan, measure)
    _view(plan, view)
    return plan


def _fits_registers(view: methods.Hierarchical, measure: methods.Diversity, joined: int) -> bool:
    is_small = view.levels <= 4 and measure.dimension <= 8 and measure.bins <= 256
    return is_small and measure.delay == 1 and joined == 1 and not view.decimate


def _hierarchy_diversity(
    plan: Plan, view: methods.Hierarchical, measure: methods.Diversity
) -> None:
    run = 16
    plan.files = ("cosine.cuh", "hierarchy_diversity.cu")
    plan.bounds = (128, 4)
    plan.spread(-(-plan.length // run))
    plan.constants.update(LEVELS=view.levels, BINS=measure.bins, RUN=run)
    plan.settings.update(divisor=measure.divisor)
    plan.reserve("counts", torch.uint32, 2**view.levels * (measure.bins + 1))
    last = plan.length + run - 1
    plan.reserve("window", plan.dtype, last + last // run + 1)


def _view(plan: Plan, view: methods.View) -> None:
    levels = view.levels if isinstance(view, methods.Hierarchical) else 0
    scales = view.scales if isinstance(view, methods.Multiscale) else (1,)
    plan.files = ("series.cuh", *plan.files, "views.cu")
    plan.settings.update(
        levels=levels,
        decimate=int(isinstance(view, methods.Hierarchical) and view.decimate),
        scales=Table(scales, torch.int32),
        every_offset=int(isinstance(view, _COMPOSITE)),
        pool_offsets=int(isinstance(view, methods.RefinedComposite)),
    )
    samples = plan.joined * plan.length
    plan.reserve("derived", torch.float64, samples * (levels or int(scales[-1] > 1)))
    plan.reserve("window", torch.float64, samples)


def _histogram(plan: Plan, view: methods.View, measure: HistogramMeasure) -> None:
    samples = plan.joined * plan.length
    is_narrow = plan.dtype == torch.float32
    is_hashed = measure.symbols > MOST_DENSE_SYMBOLS
    # Vectors in a run share samples only without a delay. An odd run spreads a warp over the banks.
    run = 17 if measure.weighted and is_narrow else 9
    if measure.delay > 1 or measure.dimension > 6:
        run = 1
    plan.bounds = (256, 2)
    plan.spread(samples // 8)
    symbol = "long long" if is_hashed else "int"
    plan.constants.update(RUN=run, HASHED=int(is_hashed), Symbol=symbol)

    if isinstance(measure, methods.Diversity):
        plan.files = ("cosine.cuh", "diversity.cuh", "histogram.cuh")
        plan.settings.update(bins=measure.bins)
    elif isinstance(measure, methods.Dispersion):
        plan.files = ("dispersion.cuh", "histogram.cuh")
        plan.constants.update(CLASS_BITS=(measure.classes - 1).bit_length())
        edges = Table(tuple(measure.edges), torch.float64)
        plan.settings.update(classes=measure.classes, edges=edges)
    else:
        plan.files = ("ordinal.cuh", "histogram.cuh")
        plan.constants.update(AMPLITUDE_AWARE=int(isinstance(measure, methods.AmplitudeAware)))
        if isinstance(measure, methods.AmplitudeAware):
            plan.settings.update(size_factor=measure.factors[0], step_factor=measure.factors[1])

    if is_hashed:
        slots = 2 ** (samples + samples // 2).bit_length()
    else:
        offsets = view.scales[-1] if isinstance(view, methods.Composite) else 1
        slots = measure.symbols * max(1, min(offsets, WARP, GROUP_SLOTS // measure.symbols))
    plan.settings.update(
        symbols=0 if is_hashed else measure.symbols,
        slots=slots,
        divisor=measure.divisor,
        # In float32, enough that the rounding of all weights is lost beside the largest one.
        weight_bits=min(15 + samples.bit_length(), 31) if is_narrow else 62 - samples.bit_length(),
    )
    plan.reserve("entropies", plan.dtype, WARP)
    plan.reserve("exponents", torch.int32, WARP)
    plan.reserve("counts", torch.uint32, slots)
    plan.reserve("carries", torch.uint32, slots * measure.weighted)
    plan.reserve("owners", torch.uint64, slots * is_hashed)


def _pairs(plan: Plan, measure: PairwiseMeasure) -> None:
    plan.files = ("pairs.cuh",)
    plan.bounds = (256, 1)
    plan.spread(plan.joined * plan.length // 4)
    plan.constants.update(
        CHANNELS=plan.joined,
        FUZZY=int(isinstance(measure, methods.Fuzzy)),
        APPROXIMATE=int(isinstance(measure, methods.Approximate)),
    )
    plan.settings.update(reach=measure.reach, absolute=int(measure.radius is not None))
    plan.reserve("origins", torch.float64, plan.joined)
    plan.reserve("staged", plan.dtype, plan.joined * plan.length)


def _upemd(plan: Plan, upemd: UPEMD, reconstruct: bool) -> None:
    length, modes = plan.length, upemd.row_count(plan.length) - 1
    stretch = 5
    stretches = -(-length // stretch)
    plan.files = ("sift.cuh", "upemd.cu")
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
