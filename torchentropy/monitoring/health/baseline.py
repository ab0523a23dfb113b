"""What a healthy machine looks like, and how far a recording has risen above that."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from torchentropy.common.sampling import evenly_spaced
from torchentropy.monitoring.history.entries import Profiles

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
#: The entropy line is this many times what 95% of the baseline's own recordings reach.
ENTROPY_MARGIN = 1.5
MOST_REFERENCES = 400
_ROWS_AT_ONCE = 4096


class Rises(NamedTuple):
    """How far some recordings lie above their nearest references.

    Attributes:
        bands: The difference in dB, (recordings, channels, bands).
        trend: The mean rise over the bands of the worst `channel`. NaN if nothing can be seen.
    """

    bands: np.ndarray
    channel: np.ndarray
    trend: np.ndarray


@dataclass(frozen=True, eq=False)
class Baseline:
    """A healthy machine's reference profiles, and the lines that their own scatter gives.

    Attributes:
        headroom: The dB of an even rise that are put down to speed, beyond the watch line.
        outliers: The places, among the recordings that it was learnt from, of those left out.
        is_enough: Whether it is large enough to vouch for the machine.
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
        """Learn a baseline from a healthy machine's recordings.

        Args:
            healthy: The profiles of valid recordings, in time order.
            conditions: Each one's speed and load, where those are stated.
        """
        pools, references = _references(healthy)
        apart = _distances(references.levels)
        gaps = apart.min(axis=1)
        is_lone = gaps > max(WATCH_FLOOR, OUTLYING * float(np.median(gaps)))
        is_kept = ~is_lone | _is_own_condition(pools, conditions)
        outliers = [at for pool in compress(pools, ~is_kept) for at in pool]
        pools, references = list(compress(pools, is_kept)), references[is_kept]
        apart, is_lone = apart[np.ix_(is_kept, is_kept)], is_lone[is_kept]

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
            is_enough=any(len(healthy) >= count and windows >= least for count, least in ENOUGH),
        )

    def narrowed(self, healthy: Profiles) -> "Baseline":
        """Return the baseline with only these of its recordings, which are all at one speed."""
        references = _references(healthy)[1]
        levels, watch_line = references.levels, self.watch_line
        by_regime = _held_out(levels, _regimes(_distances(levels)))
        if len(levels) > 1:  # The other speeds no longer widen the watch line.
            scatter = max(WATCH_FLOOR, by_regime, _held_out(levels, np.arange(len(levels))))
            watch_line = min(watch_line, scatter)
        headroom = max(0.0, by_regime - ALARM_FLOOR)
        return replace(self, references=references, watch_line=watch_line, headroom=headroom)

    def rises(self, levels: np.ndarray) -> Rises:
        """Return how far these profiles lie above the references that they are most like."""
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
        """Return the RMS distance of each recording's worst channel from its nearest reference."""
        references = self.references.entropies
        return np.concatenate([_entropy_gaps(chunk, references) for chunk in _chunks(entropies)])

    def depths(self, levels: np.ndarray) -> np.ndarray:
        """Return how far each channel lies under its quietest reference, in dB."""
        return self.references.levels.mean(axis=2).min(axis=0) - levels.mean(axis=2)

    def to_config(self) -> dict[str, Any]:
        """Return the baseline as plain values for JSON."""
        references = {name: values.tolist() for name, values in vars(self.references).items()}
        return vars(self) | {"references": references}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Baseline":
        """Return the baseline that `to_config` gave these values for."""
        rest = dict(config)
        arrays = {name: np.array(values) for name, values in rest.pop("references").items()}
        return cls(Profiles(**arrays), **rest)


def _references(healthy: Profiles) -> tuple[list[list[int]], Profiles]:
    """Return the recordings that make each reference, and the references."""
    pools = _pools(healthy)
    pools = [pools[at] for at in evenly_spaced(len(pools), MOST_REFERENCES)]
    return pools, Profiles.joined([_median(healthy[pool]) for pool in pools])


def _pools(healthy: Profiles) -> list[list[int]]:
    """Group the recordings into references: a long one alone, and short ones with their like."""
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
    """Return the trend between each two profiles, whichever way round it is larger."""
    rises = np.stack([(row - levels).clip(0).mean(axis=2).max(axis=1) for row in levels])
    np.fill_diagonal(rises, np.inf)
    return np.maximum(rises, rises.T)


def _regimes(apart: np.ndarray) -> np.ndarray:
    """Number the references, so that those of one speed and load share a number."""
    return connected_components(apart <= WATCH_FLOOR)[1]


def _further_regimes(levels: np.ndarray) -> np.ndarray:
    """Guess the profile one step beyond each speed or load, away from its nearest neighbour."""
    regimes = _regimes(_distances(levels))
    if not regimes.any():
        return levels[:0]
    centres = np.stack([levels[regimes == regime].mean(axis=0) for regime in np.unique(regimes)])
    return 2 * centres - centres[_distances(centres).argmin(axis=1)]


def _is_own_condition(pools: list[list[int]], conditions: Sequence[Hashable]) -> np.ndarray:
    """Tell which pools are all that there is of a stated speed and load, while others recur."""
    stated = [conditions[pool[0]] if conditions else None for pool in pools]
    counts = Counter(stated)
    others_recur = len(counts) < 0.75 * len(pools)
    return np.array([others_recur and counts[condition] == 1 for condition in stated])


def _held_out(levels: np.ndarray, groups: np.ndarray) -> float:
    """Return the largest trend of a reference against those of the other groups."""
    if len(set(groups)) < 2:
        return 0.0
    return float(_rises(levels, levels, np.where(groups[:, None] == groups, np.inf, 0)).trend.max())


def _entropy_line(healthy: Profiles, pools: list[list[int]], references: Profiles) -> float | None:
    """Return the entropy trend that healthy recordings reach against the other references."""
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
    """Compare each profile with its nearest reference, after `barred` is added to the distances."""
    reference = np.concatenate([_nearest(chunk, references, barred) for chunk in _chunks(levels)])
    bands, loudness = levels - references[reference], references.mean(axis=2)
    # A fault at a light load must not hide under the reference of a heavy one. So that is lowered
    # towards the bands that have risen least, but never under the quietest reference.
    floors = np.sort(bands, axis=2)[..., bands.shape[2] // 4]
    lowered = (floors + WATCH_FLOOR).clip(loudness.min(axis=0) - loudness[reference], 0)
    bands -= (lowered + floors.clip(0, headroom))[..., None]
    trends = bands.clip(0).mean(axis=2)
    channel = np.nan_to_num(trends, nan=-1).argmax(axis=1)
    return Rises(bands, channel, trends[np.arange(len(levels)), channel])


def _nearest(levels: np.ndarray, references: np.ndarray, barred: Any) -> np.ndarray:
    """Return the position of the reference whose spectrum is most like each profile's."""
    channels = zip(_shapes(levels), _shapes(references), strict=True)
    distances = sum(np.nan_to_num(_squares(*pair), copy=False) for pair in channels)
    return (distances + barred).argmin(1)


def _shapes(levels: np.ndarray) -> np.ndarray:
    """Return the spectra with most of their mean level taken out, (channels, profiles, bands)."""
    return (levels - (1 - LEVEL_WEIGHT**0.5) * levels.mean(axis=2, keepdims=True)).swapaxes(0, 1)


def _squares(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the mean squared difference between each row of `a` and each of `b`."""
    return ((a * a).sum(axis=1)[:, None] - 2 * a @ b.T + (b * b).sum(axis=1)) / a.shape[1]


def _chunks(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
