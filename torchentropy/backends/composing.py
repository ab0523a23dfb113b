"""Composed views: series are derived a chunk at a time, and handed to another view's kernel.

So no pair of a decomposition and a measure needs a kernel of its own. On a CPU the series come
from the kernels of `cpu/splitting.py`, where it has one, and otherwise from torch.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from torchentropy.backends.operations import (
    Decomposition,
    Entropies,
    Operation,
    empty_result,
    is_composed,
    result_dtype,
)
from torchentropy.backends.reference import of_finite_rows
from torchentropy.methods import (
    BlockVariance,
    Composite,
    Decompose,
    DecomposingView,
    Hierarchical,
    Increment,
    Modes,
    Multiscale,
    Phase,
    RefinedComposite,
    TimeShift,
    VariationalModes,
    View,
    WaveletPacket,
    Whole,
)
from torchentropy.methods.numerics import centred, total
from torchentropy.methods.pairwise import PairwiseMeasure
from torchentropy.methods.stopping import check_stop
from torchentropy.methods.views.scales import moving_moments

#: Runs an operation on the back end that the caller asked for.
Runner = Callable[[Operation, Tensor], Tensor]

# Derived samples that are held at once: for each of a CPU's threads, to stay in cache, or a GPU.
_THREAD_SAMPLES, _DEVICE_SAMPLES = 2**18, 2**26


def stages(operation: Operation) -> tuple[Operation, ...]:
    """List the operations that kernels see. The last one takes the entropies."""
    if not isinstance(operation, Entropies) or not is_composed(operation.view):
        return (operation,)
    view, measure = operation.view, operation.measure
    if isinstance(view, DecomposingView):
        last = Entropies(view.each, measure)
        return (Decomposition(view.upemd), last) if isinstance(view, Modes) else (last,)
    assert isinstance(view, Multiscale)
    if _is_block_variance(view):
        return (replace(operation, view=BlockVariance(view.scales)),)
    if isinstance(view, RefinedComposite):
        return (Entropies(TimeShift(view.scales[-1:], refined=True), measure),)
    return (Entropies(Whole(), measure),)


def run(run_stage: Runner, operation: Entropies, windows: Tensor) -> Tensor:
    """Take the entropies of a composed view of non-empty (windows, channels, time)."""
    view = operation.view
    if isinstance(view, Multiscale) and _is_block_variance(view):
        return run_stage(stages(operation)[-1], windows)
    result = empty_result(operation, windows)
    if windows.device.type == "mps":  # Apple's GPUs have no float64.
        windows = windows.cpu()
    samples = _THREAD_SAMPLES * torch.get_num_threads() if windows.is_cpu else _DEVICE_SAMPLES
    step = max(1, samples // (windows[0].numel() * _growth(view)))
    compute = _of_series if isinstance(view, DecomposingView) else _of_moments
    for chunk, out in zip(windows.split(step), result.split(step), strict=True):
        check_stop()
        out.copy_(compute(run_stage, operation, chunk))
    return result


def _is_block_variance(view: Multiscale) -> bool:
    return type(view) is Multiscale and view.moment == "variance"


def _growth(view: View) -> int:
    """About how many derived samples there are at once for each of a window's."""
    if not isinstance(view, DecomposingView):
        return 1
    halves = isinstance(view, WaveletPacket) or (isinstance(view, Hierarchical) and view.decimate)
    return 1 if halves else len(view.series_labels)


def _of_series(run_stage: Runner, operation: Entropies, windows: Tensor) -> Tensor:
    series, last = _series(run_stage, operation, windows), stages(operation)[-1]
    if operation.allows_for_rounding:
        assert isinstance(last, Entropies)
        is_coarse = operation.from_float32 or result_dtype(windows) == torch.float32
        last = replace(last, from_float32=is_coarse)
        if isinstance(operation.measure, Increment | Phase):
            # These see only steps, and allow for rounding by the peak: it must be the window's.
            peaks = windows.double().abs().amax(-1)[..., None, None]
            series.sub_(series.amax(-1, keepdim=True)).add_(peaks)
    count, channels = windows.shape[:2]
    if operation.measure.multivariate:
        return run_stage(last, series.transpose(1, 2).flatten(0, 1)).reshape(count, 1, -1)
    return run_stage(last, series.flatten(0, 1)).reshape(count, channels, -1)


def _series(run_stage: Runner, operation: Entropies, windows: Tensor) -> Tensor:
    """Derive (windows, channels, series, time). A channel that is not finite gives NaN."""
    view, dtype = operation.view, _series_dtype(operation, windows)
    assert isinstance(view, DecomposingView)
    if isinstance(view, Modes):
        return run_stage(Decomposition(view.upemd), windows)[:, :, :-1]
    split = view.call if isinstance(view, Decompose) else view.series
    if windows.is_cpu:
        from torchentropy.backends.cpu import splitting

        if isinstance(view, Hierarchical | WaveletPacket):
            return splitting.nodes(view, windows, operation.center, dtype)
        if isinstance(view, VariationalModes):
            split = partial(view.series, share=partial(splitting.share, view))
    shortest = view.each.shortest_window(operation.measure.shortest_series)
    blank = len(view.series_labels), shortest
    series = of_finite_rows(
        lambda x: split(centred(x) if operation.center else x), windows.flatten(0, 1), *blank
    )
    if isinstance(view, Decompose):
        view.check_series(series.shape[-1], operation.measure)
    return series.to(dtype).unflatten(0, windows.shape[:2])


def _series_dtype(operation: Entropies, windows: Tensor) -> torch.dtype:
    """float32 for float32 windows, whose kernels are faster, unless that rounding could show."""
    # The nodes of quantised samples are full of ties, which rounding would make and break.
    is_tree = isinstance(operation.view, Hierarchical | WaveletPacket)
    if not operation.is_built_in or (
        is_tree and not isinstance(operation.measure, PairwiseMeasure)
    ):
        return torch.float64
    return result_dtype(windows)


def _of_moments(run_stage: Runner, operation: Entropies, windows: Tensor) -> Tensor:
    view, measure = operation.view, operation.measure
    assert isinstance(view, Multiscale)
    x = centred(windows.double()) if operation.center else windows.double()
    whole, values = Entropies(Whole(), measure), []
    for scale in view.scales:
        moving = _moving_moments(x, scale, view.moment)
        if isinstance(view, RefinedComposite):
            values.append(run_stage(Entropies(TimeShift([scale], refined=True), measure), moving))
        elif isinstance(view, Composite):
            shifts = [run_stage(whole, moving[..., offset::scale]) for offset in range(scale)]
            values.append(total(torch.stack(shifts, -1)) / scale)
        else:
            values.append(run_stage(whole, moving[..., ::scale]))
    # The blocks may leave out the very sample that is not finite.
    finite = x.amax(-1, keepdim=True).isfinite() & x.amin(-1, keepdim=True).isfinite()
    if measure.multivariate:
        finite = finite.all(1, keepdim=True)
    return torch.cat(values, -1).where(finite, torch.nan)


def _moving_moments(x: Tensor, scale: int, moment: str) -> Tensor:
    if not x.is_cpu:
        return moving_moments(x, scale, moment)
    from torchentropy.backends.cpu import splitting

    return splitting.moving_moments(x, scale, moment)
