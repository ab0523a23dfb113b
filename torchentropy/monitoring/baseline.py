"""What a healthy machine looks like, and how far a recording has risen above that."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from torchentropy.common.sampling import evenly_spaced
from torchentropy.monitoring.history import Profiles

#: The lowest lines, in dB. The watch line never lies above `ALARM_FLOOR`.
WATCH_FLOOR, ALARM_FLOOR = 1.0, 3.0
#: Recordings of fewer windows are too noisy to count singly.
SHORT = 5
#: Short ones are pooled up to so many windows, with others that are within so many dB.
POOL_WINDOWS, POOL_REACH = 10, 2.0
#: (recordings, windows): a baseline must reach either.
ENOUGH = ((5, 10), (2, 80))
#: An outlier is this many times as far from its neighbour as references usually are.
OUTLYING = 2.0
#: Level counts for little in the choice of a reference, or a fault would pass for a higher load.
#: Without any, two loads that differ only in level would be confused.
LEVEL_WEIGHT = 0.1
#: A channel is silent this far under its quietest reference, in dB.
SILENCE = 10.0
#: Among a baseline's candidates, which may be at many speeds: silent under a gap so wide, or at
#: such a depth.
SILENT_GAP, SILENT_DEPTH = 15.0, 25.0
ENTROPY_MARGIN = 1.5
MOST_REFERENCES = 400
_ROWS_AT_ONCE = 4096


class Rises(NamedTuple):
    """Recordings against their nearest references.

    Attributes:
        bands: The difference in dB, (recordings, channels, bands).
        trend: The mean rise over the bands of the worst `channel`. NaN if nothing can be seen.
    """

    bands: np.ndarray
    channel: np.ndarray
    trend: np.ndarray


@dataclass(frozen=True, eq=False)
class Baseline:
    """References, and the lines that their own scatter gives.

    Attributes:
        headroom: The dB of an even rise that are put down to speed, beyond the watch line.
        outliers: The places, among the recordings that it was learnt from, of those left out.
    """

    references: Profiles
    watch_line: float
    alarm_line: float
    entropy_line: float | None
    headroom: float
    outliers: list[int]
    is_enough: bool

    @classmethod
    def learn(cls, healthy: Profiles, conditions: Sequence[Hashable] = ()) -> "Baseline":
        """From valid recordings in time order, with each one's speed and load where stated."""
        pools = _pools(healthy)
        pools = [pools[at] for at in evenly_spaced(len(pools), MOST_REFERENCES)]
        references = Profiles.joined([_median(healthy[pool]) for pool in pools])
        apart = _distances(references.levels)
        gaps = apart.min(axis=1)
        is_lone = gaps > max(WATCH_FLOOR, OUTLYING * float(np.median(gaps)))
        is_kept = ~is_lone | _is_own_condition(pools, conditions)
        outliers = [
            at for pool, kept in zip(pools, is_kept, strict=True) for at in pool * (not kept)
        ]
        pools = [pool for pool, kept in zip(pools, is_kept, strict=True) if kept]
        references, apart, is_lone = (
            references[is_kept],
            apart[is_kept][:, is_kept],
            is_lone[is_kept],
        )

        # A speed that the baseline lacks may be as far off as its own are from each other.
        by_regime = _held_out(references.levels, _regimes(apart))
        by_reference = _held_out(references.levels[~is_lone], np.arange((~is_lone).sum()))
        windows = int(healthy.windows.sum())
        return cls(
            references,
            watch_line=min(max(WATCH_FLOOR, by_regime, by_reference), ALARM_FLOOR),
            alarm_line=max(ALARM_FLOOR, by_reference),
            entropy_line=_entropy_line(healthy, pools, references),
            headroom=max(0.0, by_regime - ALARM_FLOOR),
            outliers=outliers,
            is_enough=any(len(healthy) >= some and windows >= least for some, least in ENOUGH),
        )

    def rises(self, levels: np.ndarray) -> Rises:
        """How far these profiles lie above the references that they are most like."""
        references = self.references.levels
        rises = _rises(levels, references, headroom=self.headroom)
        # A guessed speed may explain a watch, but never an alarm.
        mild = np.flatnonzero((rises.trend > WATCH_FLOOR) & (rises.trend <= ALARM_FLOOR))
        if len(mild) and len(guesses := _further_regimes(references)):
            again = _rises(levels[mild], np.concatenate([references, guesses]), 0, self.headroom)
            is_lower = again.trend < rises.trend[mild]
            for values, others in zip(rises, again, strict=True):
                values[mild[is_lower]] = others[is_lower]
        return rises

    def entropy_trend(self, entropies: np.ndarray) -> np.ndarray:
        """The RMS distance of each recording's worst channel from the nearest reference's."""
        references = self.references.entropies
        return np.concatenate([_entropy_gaps(some, references) for some in _chunks(entropies)])

    def depths(self, levels: np.ndarray) -> np.ndarray:
        """How far each channel lies under its quietest reference, in dB."""
        return self.references.levels.mean(axis=2).min(axis=0) - levels.mean(axis=2)

    def to_config(self) -> dict[str, Any]:
        """Plain values for JSON."""
        references = {name: values.tolist() for name, values in vars(self.references).items()}
        return vars(self) | {"references": references}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Baseline":
        """The inverse of `to_config`."""
        rest = dict(config)
        arrays = {name: np.array(values) for name, values in rest.pop("references").items()}
        return cls(Profiles(**arrays), **rest)


def are_running(levels: np.ndarray) -> np.ndarray:
    """Which of a baseline's candidates, in time order, have no channel that is silent.

    The louder quarter is taken to be running. So is a tenth, and at least two, if quiet ones follow
    them, since a machine may mostly stand still but a failure does not pass.
    """
    loudness = levels.mean(axis=2)
    lowest = []
    for series in loudness.T:
        ascending = np.sort(series)
        passed = series[: np.flatnonzero(series <= np.median(series))[-1] + 1]
        tenth = min(passed.max(), ascending[-max(2, len(series) // 10) :][0])
        running = max(ascending[3 * (len(series) - 1) // 4], tenth)
        gaps = np.flatnonzero(np.diff(ascending[ascending <= running]) > SILENT_GAP)
        lowest.append(max(running - SILENT_DEPTH, ascending[gaps.max(initial=-1) + 1]))
    return (loudness >= lowest).all(axis=1)


def _pools(healthy: Profiles) -> list[list[int]]:
    pools: list[list[int]] = []
    filling: list[list[int]] = []
    for at, level in enumerate(healthy.levels):
        if healthy.windows[at] >= SHORT:
            pools.append([at])
            continue
        firsts = healthy.levels[[pool[0] for pool in filling]]
        apart = np.abs(firsts - level).mean(axis=2).max(axis=1)
        if apart.min(initial=np.inf) > POOL_REACH:
            filling.append([at])
            pools.append(filling[-1])
            continue
        pool = filling[apart.argmin()]
        pool.append(at)
        if healthy.windows[pool].sum() >= POOL_WINDOWS:
            filling.remove(pool)
    return pools


def _median(pool: Profiles) -> Profiles:
    if len(pool) == 1:
        return pool
    levels, entropies = (np.median(x, axis=0, keepdims=True) for x in (pool.levels, pool.entropies))
    return Profiles(levels, entropies, pool.windows.sum(keepdims=True))


def _distances(levels: np.ndarray) -> np.ndarray:
    """The trend of each profile against each other one, whichever way round it is larger."""
    rises = np.stack([(one - levels).clip(0).mean(axis=2).max(axis=1) for one in levels])
    np.fill_diagonal(rises, np.inf)
    return np.maximum(rises, rises.T)


def _regimes(apart: np.ndarray) -> np.ndarray:
    """A number for each reference, which those of one speed and load share."""
    return connected_components(apart <= WATCH_FLOOR)[1]


def _further_regimes(levels: np.ndarray) -> np.ndarray:
    """The profiles one step beyond each speed or load, going on from its nearest neighbour."""
    regimes = _regimes(_distances(levels))
    if not regimes.any():
        return levels[:0]
    centres = np.stack([levels[regimes == one].mean(axis=0) for one in np.unique(regimes)])
    return 2 * centres - centres[_distances(centres).argmin(axis=1)]


def _is_own_condition(pools: list[list[int]], conditions: Sequence[Hashable]) -> np.ndarray:
    """Whether each pool is all that there is of a stated speed and load, while others recur."""
    stated = [conditions[pool[0]] if conditions else None for pool in pools]
    counts = Counter(stated)
    return np.array([counts[one] == 1 and len(counts) < 0.75 * len(pools) for one in stated])


def _held_out(levels: np.ndarray, groups: np.ndarray) -> float:
    """The largest trend of a reference against those of the other groups."""
    if len(set(groups)) < 2:
        return 0.0
    return float(_rises(levels, levels, np.where(groups[:, None] == groups, np.inf, 0)).trend.max())


def _entropy_line(healthy: Profiles, pools: list[list[int]], references: Profiles) -> float | None:
    if len(pools) < 2:
        return None
    owners = np.array([number for number, pool in enumerate(pools) for _ in pool])
    barred = np.where(owners[:, None] == np.arange(len(pools)), np.inf, 0)
    gaps = _entropy_gaps(healthy.entropies[np.concatenate(pools)], references.entropies, barred)
    return ENTROPY_MARGIN * float(np.quantile(gaps, 0.95))


def _entropy_gaps(entropies: np.ndarray, references: np.ndarray, barred: Any = 0) -> np.ndarray:
    pairs = zip(entropies.swapaxes(0, 1), references.swapaxes(0, 1), strict=True)
    nearest = [(_squares(*pair) + barred).min(axis=1) for pair in pairs]
    return np.sqrt(np.fmax.reduce(nearest).clip(0))


def _rises(
    levels: np.ndarray, references: np.ndarray, barred: Any = 0, headroom: float = 0
) -> Rises:
    def shapes(x: np.ndarray) -> np.ndarray:
        return (x - (1 - LEVEL_WEIGHT**0.5) * x.mean(axis=2, keepdims=True)).swapaxes(0, 1)

    def nearest(some: np.ndarray) -> np.ndarray:
        pairs = zip(shapes(some), shapes(references), strict=True)
        return (sum(np.nan_to_num(_squares(*pair), copy=False) for pair in pairs) + barred).argmin(
            1
        )

    reference = np.concatenate([*map(nearest, _chunks(levels))])
    bands, loudness = levels - references[reference], references.mean(axis=2)
    # A fault at a light load must not hide under the reference of a heavy one. So that is lowered
    # towards the bands that have risen least, but never under the quietest reference.
    floors = np.sort(bands, axis=2)[..., bands.shape[2] // 4]
    lowered = (floors + WATCH_FLOOR).clip(loudness.min(axis=0) - loudness[reference], 0)
    bands -= (lowered + floors.clip(0, headroom))[..., None]
    trends = bands.clip(0).mean(axis=2)
    channel = np.nan_to_num(trends, nan=-1).argmax(axis=1)
    return Rises(bands, channel, trends[np.arange(len(levels)), channel])


def _squares(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The mean squared difference between each row of `a` and each of `b`."""
    return ((a * a).sum(axis=1)[:, None] - 2 * a @ b.T + (b * b).sum(axis=1)) / a.shape[1]


def _chunks(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
