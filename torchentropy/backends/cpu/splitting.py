"""Kernels that write out a composed view's series: tree nodes, moving moments and VMD's spectra."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchentropy.backends.cpu.jobs import Filler, Job, bind
from torchentropy.backends.cpu.series import copy_in, normalise
from torchentropy.compiled.jit import inline, is_set, kernel, routine
from torchentropy.compiled.lanes import (
    NARROW,
    Lanes,
    convert,
    lane_sum,
    load_wide,
    multiply_add,
    root,
    select,
    spread_wide,
    store,
    unzip,
    widest,
)
from torchentropy.compiled.memory import padded, scratch
from torchentropy.methods.views import Hierarchical, VariationalModes, WaveletPacket
from torchentropy.methods.views.view import by_frequency

_MOMENTS = "variance", "std", "rms", "skewness"
_VARIANCE, _STD, _RMS, _SKEWNESS = range(4)
_PAIR = NARROW * 2


def nodes(
    view: Hierarchical | WaveletPacket, windows: Tensor, center: bool, dtype: torch.dtype
) -> Tensor:
    """Split (windows, channels, time) into (windows, channels, nodes, time) of `dtype`."""
    samples = windows.to(dtype).numpy()
    tree = view.wavelet if isinstance(view, WaveletPacket) else view.decimate
    job = _tree_job(view.levels, tree, center, *samples.shape[1:], samples.dtype)
    return torch.from_numpy(job(samples).reshape(*samples.shape[:2], 2**view.levels, -1))


def moving_moments(x: Tensor, scale: int, moment: str) -> Tensor:
    """The moment of the block from each sample of float64 (windows, channels, time)."""
    _, channels, length = x.shape
    settings = _moment_plan, scale, _MOMENTS.index(moment)
    job = _SplitJob(_moments, settings, channels, length, np.float64, length - scale + 1, scale)
    return torch.from_numpy(job(x.numpy()).reshape(len(x), channels, -1))


def share(view: VariationalModes, spectrum: Tensor) -> Tensor:
    """Compute `VariationalModes.share`."""
    rows, bins = spectrum.shape
    settings, work = (_mode_plan, view.count, view.alpha), view.count * view.most_passes // 4
    job = _SplitJob(_share, settings, 1, bins, np.float64, view.count * bins, work)
    return torch.from_numpy(job(spectrum.numpy()[:, None]).reshape(rows, view.count, bins))


class _SplitJob(Job):
    """Runs a kernel on each series. `settings` are a maker of its plan, and that one's own."""

    def __init__(
        self,
        entry: Callable[..., None],
        settings: tuple[Any, ...],
        channels: int,
        length: int,
        dtype: type,
        width: int,
        work: int,
    ) -> None:
        super().__init__(settings, channels, 1, length, dtype, width, work * length, True)
        self.entry, self.settings = entry, settings

    def filler(self, halt: NDArray) -> Filler:
        plan_for, *settings = self.settings
        return bind(self.entry, self.dtype, plan_for(self.length, halt, *settings))


@inline
def _copy_out(series: NDArray, start: int, size: int, row: NDArray, at: int, lanes: Lanes) -> None:
    whole = size - size % len(lanes)
    for t in range(0, whole, len(lanes)):
        store(row, at + t, convert(load_wide(series, start + t, lanes), row))
    for t in range(whole, size):
        row[at + t] = series[start + t]


class _TreePlan(NamedTuple):
    lanes: Lanes
    center: bool
    #: (tap, 2): a wavelet's low and high pass. A hierarchy has none.
    taps: NDArray
    decimate: bool
    #: The length of a node at each level, from the window's on.
    sizes: NDArray
    #: For each path through the tree, the place of its node in the result.
    places: NDArray
    #: (level, 2, time): the two children on the path to the current node.
    children: NDArray
    #: A wavelet's input with its ends wrapped: (2, time), the even samples and the odd ones.
    phases: NDArray
    halt: NDArray


def _node_sizes(length: int, levels: int, tree: str | bool) -> list[int]:
    """The nodes' lengths. `tree` is a wavelet's name, or whether a hierarchy decimates."""
    if isinstance(tree, str):
        return [-(-length // 2**level) for level in range(levels + 1)]
    return [length >> level if tree else length + 1 - 2**level for level in range(levels + 1)]


@lru_cache(maxsize=64)
def _tree_job(
    levels: int, tree: str | bool, center: bool, channels: int, length: int, dtype: np.dtype
) -> Job:
    width = 2**levels * _node_sizes(length, levels, tree)[-1]
    settings, work = (_tree_plan, levels, tree, center), levels + width // length
    return _SplitJob(_split_tree, settings, channels, length, dtype.type, width, work)


def _tree_plan(
    length: int, halt: NDArray, levels: int, tree: str | bool, center: bool
) -> _TreePlan:
    if isinstance(tree, str):
        taps, places = np.array(WaveletPacket(levels, tree).taps), np.argsort(by_frequency(levels))
    else:
        taps, places = np.empty((0, 2)), np.arange(2**levels)
    room = padded(length + len(taps) + 32)
    return _TreePlan(
        widest(),
        center,
        taps,
        tree is True,
        np.array(_node_sizes(length, levels, tree)),
        places,
        scratch((levels + 1, 2, room), np.float64),
        scratch((2, padded(room // 2) if len(taps) else 0), np.float64),
        halt,
    )


@kernel
def _split_tree(plan: _TreePlan, groups: NDArray, out: NDArray) -> None:
    """Fill (groups, nodes × time) from (groups, 1, time), a branch at a time."""
    levels, size = len(plan.sizes) - 1, plan.sizes[-1]
    for group in range(len(groups)):
        window, row = plan.children[0, 0], out[group]
        if np.isnan(copy_in(groups[group, 0], window, plan.lanes)):
            row[:] = np.nan
            continue
        if plan.center:
            normalise(window, groups.shape[2], 1.0, True, plan.lanes)
        for path in range(len(plan.places)):
            for level in range(levels):
                below = levels - level
                if path & ((1 << below) - 1) == 0:
                    parent = plan.children[level, path >> below & 1]
                    if len(plan.taps):
                        _filter(plan, parent, level)
                    else:
                        _add_and_subtract(plan, parent, level)
            if is_set(plan.halt):
                return
            node = plan.children[levels, path & 1]
            _copy_out(node, 0, size, row, plan.places[path] * size, plan.lanes)


@routine
def _add_and_subtract(plan: _TreePlan, x: NDArray, level: int) -> None:
    lanes, low, high = plan.lanes, plan.children[level + 1, 0], plan.children[level + 1, 1]
    for t in range(0, plan.sizes[level + 1], len(lanes)):
        if plan.decimate:
            a, b = unzip(load_wide(x, 2 * t, lanes), load_wide(x, 2 * t + len(lanes), lanes))
        else:
            a, b = load_wide(x, t, lanes), load_wide(x, t + (1 << level), lanes)
        a, b = a * 0.5, b * 0.5
        store(low, t, a + b)
        store(high, t, a - b)


@routine
def _filter(plan: _TreePlan, x: NDArray, level: int) -> None:
    """Halve a periodic series by both passes. An odd last sample counts twice."""
    lanes, low, high = plan.lanes, plan.children[level + 1, 0], plan.children[level + 1, 1]
    size, half, lead = plan.sizes[level], plan.sizes[level + 1], len(plan.taps) // 2 - 1
    x[size] = x[size - 1]
    # Sample t stands at place t + lead, whose lowest bit is its phase.
    evens, odds = plan.phases[lead & 1], plan.phases[1 - (lead & 1)]
    for t in range(0, half, len(lanes)):
        a, b = unzip(load_wide(x, 2 * t, lanes), load_wide(x, 2 * t + len(lanes), lanes))
        store(evens, t + lead // 2, a)
        store(odds, t + (lead + 1) // 2, b)
    before, after = 2 * half - 1, 0
    for step in range(lead):
        first, last = lead - 1 - step, lead + 2 * half + step
        plan.phases[first & 1, first >> 1], plan.phases[last & 1, last >> 1] = x[before], x[after]
        before = before - 1 if before else 2 * half - 1
        after = after + 1 if after < 2 * half - 1 else 0
    evens, odds = plan.phases[0], plan.phases[1]
    for t in range(0, half, len(lanes)):
        lows = highs = spread_wide(0, x, lanes)
        for pair in range(lead + 1):
            a, b = load_wide(evens, t + pair, lanes), load_wide(odds, t + pair, lanes)
            # No fused multiply-add: quantised samples must tie as they do in the definition.
            lows = lows + a * plan.taps[2 * pair, 0] + b * plan.taps[2 * pair + 1, 0]
            highs = highs + a * plan.taps[2 * pair, 1] + b * plan.taps[2 * pair + 1, 1]
        store(low, t, lows)
        store(high, t, highs)


class _MomentPlan(NamedTuple):
    lanes: Lanes
    scale: int
    moment: int
    series: NDArray
    halt: NDArray


def _moment_plan(length: int, halt: NDArray, scale: int, moment: int) -> _MomentPlan:
    return _MomentPlan(widest(), scale, moment, scratch(padded(length), np.float64), halt)


@kernel
def _moments(plan: _MomentPlan, groups: NDArray, out: NDArray) -> None:
    """Fill (groups, blocks) from (groups, 1, time), as `scales.moving_moments` does."""
    lanes, scale, x = plan.lanes, plan.scale, plan.series
    for group in range(len(groups)):
        copy_in(groups[group, 0], x, lanes)
        for start in range(0, out.shape[1], len(lanes)):
            if is_set(plan.halt):
                return
            sums = squares = cubes = spread_wide(0, x, lanes)
            first = sums if plan.moment == _RMS else load_wide(x, start, lanes)
            for t in range(start, start + scale):
                gaps = load_wide(x, t, lanes) - first
                square = gaps * gaps
                sums, squares = sums + gaps, squares + square
                cubes = cubes + square * gaps
            scatter = squares * scale - sums * sums
            if plan.moment == _RMS:
                values = root(squares / scale)
            elif plan.moment == _SKEWNESS:
                third = cubes * (scale * scale) - sums * (3 * scale) * squares
                third += sums * sums * 2 * sums
                values = select(scatter > 0, third / (scatter * root(scatter)), 0)
            elif plan.moment == _STD:
                values = root(scatter / (scale * scale))
            else:
                values = scatter / (scale * scale)
            store(x, start, values)  # No later block reads these samples.
        _copy_out(x, 0, out.shape[1], out[group], 0, lanes)


class _ModePlan(NamedTuple):
    alpha: float
    most_passes: int
    settled: float
    frequencies: NDArray
    #: What no mode has taken yet.
    rest: NDArray
    #: (mode, bin)
    modes: NDArray
    centres: NDArray
    powers: NDArray
    halt: NDArray


def _mode_plan(bins: int, halt: NDArray, count: int, alpha: float) -> _ModePlan:
    frequencies, rest = scratch(padded(bins), np.float64), scratch(padded(bins), np.float64)
    frequencies[:bins] = np.arange(bins) / (2 * bins)
    modes = scratch((count, padded(bins)), np.float64)
    ending = VariationalModes.most_passes, VariationalModes.settled
    return _ModePlan(
        alpha, *ending, frequencies, rest, modes, np.zeros(count), np.zeros(count), halt
    )


@kernel
def _share(plan: _ModePlan, groups: NDArray, out: NDArray) -> None:
    """Fill (groups, modes × bins) from cosine transforms (groups, 1, bins)."""
    count, bins = len(plan.modes), groups.shape[2]
    for group in range(len(groups)):
        copy_in(groups[group, 0], plan.rest, _PAIR)
        for k in range(count):
            plan.modes[k][:] = 0.0
            plan.centres[k], plan.powers[k] = k / (2 * count), 0.0
        for _ in range(plan.most_passes):
            change = 0.0
            for k in range(count):
                change += _update(plan, k, bins)
            if change < plan.settled or is_set(plan.halt):
                break
        for k in range(count):
            place = 0
            for other in range(count):
                is_tied = plan.centres[other] == plan.centres[k] and other < k
                if plan.centres[other] > plan.centres[k] or is_tied:
                    place += 1
            _copy_out(plan.modes[k], 0, bins, out[group], place * bins, _PAIR)


@routine
def _update(plan: _ModePlan, k: int, bins: int) -> float:
    """Filter mode k anew and move its centre. Return its squared change over its former power."""
    lanes, mode, centre = _PAIR, plan.modes[k], plan.centres[k]
    moves = powers = moments = spread_wide(0, mode, lanes)
    for t in range(0, bins, len(lanes)):
        frequencies, old = load_wide(plan.frequencies, t, lanes), load_wide(mode, t, lanes)
        free, away = load_wide(plan.rest, t, lanes) + old, frequencies - centre
        new = free / (away * away * plan.alpha + 1)
        store(mode, t, new)
        store(plan.rest, t, free - new)
        squares = new * new
        moves, powers = multiply_add(new - old, new - old, moves), powers + squares
        moments = multiply_add(squares, frequencies, moments)
    moved, before = lane_sum(moves), plan.powers[k]
    plan.powers[k] = lane_sum(powers)
    if plan.powers[k] > 0:
        plan.centres[k] = lane_sum(moments) / plan.powers[k]
    return moved / before if moved > 0 else 0.0
