"""The measures that have a kernel, and the settings and buffers that each one's header reads."""

import math
import re
from collections.abc import Callable
from itertools import chain
from typing import Any

import torch

from torchentropy import methods
from torchentropy.backends.cuda.plan import WARP, Plan, Table
from torchentropy.backends.cuda.views import Derived
from torchentropy.methods import HistogramMeasure, Measure
from torchentropy.methods.forms import Form
from torchentropy.methods.numerics import TIE_SLACK
from torchentropy.methods.pairwise import PairwiseMeasure

# Kernels hold a vector in registers.
LONGEST_VECTOR = 64
# Up to this many symbols for each of a vector's votes have a slot each. More are hashed.
MOST_DENSE_SYMBOLS = 8192
# Slots for the histograms of several offsets at once.
GROUP_SLOTS = 4096
# A hash table is indexed with 32 bits, and has up to three slots for each vote.
MOST_HASHED_VOTES = 2**27
# A count has 32 bits.
MOST_COUNTED = 2**32 - 1
# Vectors in a run share samples only without a delay. An odd run spreads a warp over the banks.
RUN, LONG_RUN = 9, 17


def header(measure: Measure) -> str:
    """The file under `kernels` that defines the measure."""
    return f"measures/{re.sub('(?<=[a-z])(?=[A-Z])', '_', type(measure).__name__).lower()}.cuh"


def too_large(measure: Measure, joined: int, length: int) -> str | None:
    """Why the measure's kernel cannot take these settings, or None if it can."""
    if measure.dimension * (joined if isinstance(measure, PairwiseMeasure) else 1) > LONGEST_VECTOR:
        return f"the kernels take vectors of at most {LONGEST_VECTOR} samples"
    if isinstance(measure, methods.MultivariateDispersion):
        if _is_hashed(measure) or joined * measure.dimension > LONGEST_VECTOR:
            return (
                f"its kernel takes at most {MOST_DENSE_SYMBOLS} words of {LONGEST_VECTOR} letters"
            )
        if measure.choice_count(joined) * length > MOST_COUNTED:
            return f"its kernel counts at most {MOST_COUNTED} words in a window"
    if isinstance(measure, HistogramMeasure) and _is_hashed(measure):
        most = MOST_HASHED_VOTES // measure.votes
        if joined * length > most:
            return f"with so many symbols, its kernel takes at most {most} samples at once"
    return None


def _is_hashed(measure: HistogramMeasure) -> bool:
    return measure.symbols > MOST_DENSE_SYMBOLS * measure.votes


def _histograms(
    plan: Plan,
    slots: int,
    divisor: float,
    run: int,
    symbols: int = 0,
    votes: int = 1,
    is_hashed: bool = False,
    is_wide: bool = False,
) -> None:
    """What `histogram.cuh` reads. A thread takes `run` consecutive vectors at a time."""
    samples = plan.joined * plan.length
    plan.bounds = (256, 2)
    plan.spread(samples // 8)
    plan.constants.update(RUN=run, VOTES=votes, WIDE_COUNTS=int(is_wide), HASHED=int(is_hashed))
    plan.constants.update(Symbol="long long" if is_hashed else "int")
    # In float32, enough that the rounding of all weights is lost beside the largest one.
    bits = min(15 + (samples * votes).bit_length(), 31)
    bits = bits if plan.dtype == torch.float32 else 62 - samples.bit_length()
    plan.settings.update(symbols=symbols, slots=slots, divisor=divisor, weight_bits=bits)
    plan.reserve("entropies", plan.dtype, WARP)
    plan.reserve("exponents", torch.int32, WARP)
    plan.reserve("counts", torch.uint32, slots)
    plan.reserve("carries", torch.uint32, slots if is_wide else 0)
    plan.reserve("owners", torch.uint64, slots if is_hashed else 0)


def _dense_slots(derived: Derived, symbols: int) -> int:
    return symbols * max(1, min(derived.most_histograms, WARP, GROUP_SLOTS // symbols))


def _symbols(plan: Plan, derived: Derived, measure: HistogramMeasure) -> None:
    """The entropy of the measure's symbols."""
    run = LONG_RUN if measure.weighted and plan.dtype == torch.float32 else RUN
    if measure.delay > 1 or measure.dimension > 6:
        run = 1
    votes, is_hashed = measure.votes, _is_hashed(measure)
    if is_hashed:
        symbols, slots = 0, 2 ** (3 * votes * plan.joined * plan.length // 2).bit_length()
    else:
        symbols, slots = measure.symbols, _dense_slots(derived, measure.symbols)
    _histograms(plan, slots, measure.divisor, run, symbols, votes, is_hashed, measure.has_weights)
    form, power, _ = measure.reduction
    if form is not Form.SHANNON:
        plan.constants.update({known.name: known.value for known in Form}, FORM=form.value)
        plan.settings.update(power=power, even_share=1 / measure.symbols)


def _diversity(plan: Plan, derived: Derived, measure: methods.Diversity) -> None:
    _symbols(plan, derived, measure)
    plan.settings.update(bins=measure.bins)


def _amplitude_aware(plan: Plan, derived: Derived, measure: methods.AmplitudeAware) -> None:
    _symbols(plan, derived, measure)
    plan.settings.update(size_factor=measure.factors[0], step_factor=measure.factors[1])


def _dispersion(plan: Plan, derived: Derived, measure: methods.Dispersion) -> None:
    _symbols(plan, derived, measure)
    plan.constants.update(CLASS_BITS=(measure.classes - 1).bit_length())
    plan.settings.update(classes=measure.classes, edges=Table(tuple(measure.edges), torch.float64))


def _fuzzy_dispersion(plan: Plan, derived: Derived, measure: methods.FuzzyDispersion) -> None:
    _dispersion(plan, derived, measure)
    # A place among many classes leaves float32 too few bits for its fraction.
    plan.constants.update(Share="Real" if measure.classes <= 64 else "double")


def _multivariate_dispersion(
    plan: Plan, derived: Derived, measure: methods.MultivariateDispersion
) -> None:
    _dispersion(plan, derived, measure)
    choices = measure.choices(plan.joined)
    plan.constants.update(CHANNELS=plan.joined, RUN=1)
    places = Table(tuple(chain.from_iterable(choices)), torch.int32)
    plan.settings.update(choices=places, choice_count=len(choices))


def _phase(plan: Plan, derived: Derived, measure: methods.Phase) -> None:
    _symbols(plan, derived, measure)
    plan.settings.update(edge_width=measure.edge_width, margin=measure.margin)


def _slope(plan: Plan, derived: Derived, measure: methods.Slope) -> None:
    _symbols(plan, derived, measure)
    plan.settings.update(flat_limit=measure.limits[0], gentle_limit=measure.limits[1])


def _increment(plan: Plan, derived: Derived, measure: methods.Increment) -> None:
    _symbols(plan, derived, measure)
    plan.settings.update(resolution=measure.resolution, slack=TIE_SLACK, margin=measure.margin)


def _bubble(plan: Plan, derived: Derived, measure: methods.Bubble) -> None:
    symbols = 2 * (math.comb(measure.dimension + 1, 2) + 1)
    run = RUN if measure.delay == 1 else 1
    _histograms(plan, _dense_slots(derived, symbols), measure.divisor, run, symbols)
    plan.constants.update(SPAN=(measure.dimension - 1) * measure.delay)


def _attention(plan: Plan, derived: Derived, measure: methods.Attention) -> None:
    kinds = 4
    # The parts of a series are as long together as the window, but for their rounding up.
    _histograms(plan, kinds * (plan.length + WARP), float(kinds), RUN)


def _power_spectral(plan: Plan, derived: Derived, measure: methods.PowerSpectral) -> None:
    # Complex numbers for the longest series' convolution, and as many for its chirp.
    room = 2 * 2 ** (plan.length + plan.length // 2 - 1).bit_length()
    plan.bounds = (256, 2)
    plan.spread(plan.length // 8)
    plan.settings.update(room=room, normalize=int(measure.normalize))
    plan.reserve("entropies", plan.dtype, WARP)
    plan.reserve("spectra", plan.dtype, 2 * room)
    plan.reserve("powers", torch.float64, plan.length // 2 + WARP)


def _pairwise(plan: Plan, derived: Derived, measure: PairwiseMeasure) -> None:
    plan.bounds = (256, 1)
    plan.spread(plan.joined * plan.length // 4)
    plan.constants.update(CHANNELS=plan.joined)
    plan.settings.update(reach=measure.reach, absolute=int(measure.radius is not None))
    plan.reserve("origins", torch.float64, plan.joined)
    plan.reserve("staged", plan.dtype, plan.joined * plan.length)


#: Looked up by exact type. Each function adds to the plan what the measure's header reads.
MEASURES: dict[type[Measure], Callable[[Plan, Derived, Any], None]] = {
    methods.Diversity: _diversity,
    methods.Permutation: _symbols,
    methods.WeightedPermutation: _symbols,
    methods.AmplitudeAware: _amplitude_aware,
    methods.Dispersion: _dispersion,
    methods.FluctuationDispersion: _dispersion,
    methods.FuzzyDispersion: _fuzzy_dispersion,
    methods.MultivariateDispersion: _multivariate_dispersion,
    methods.Phase: _phase,
    methods.Slope: _slope,
    methods.Increment: _increment,
    methods.Bubble: _bubble,
    methods.Attention: _attention,
    methods.PowerSpectral: _power_spectral,
    methods.Sample: _pairwise,
    methods.MultivariateSample: _pairwise,
    methods.Fuzzy: _pairwise,
    methods.Approximate: _pairwise,
}
