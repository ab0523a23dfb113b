"""How often `compare` calls equal methods different, and how often it finds a real gap.

Each method reads its own features of the same simulated windows. They all see the classes equally
well, and each recording has an offset of its own, so its windows are not independent.
"""

import argparse
from typing import NamedTuple

import numpy as np
from scipy import stats

import torchentropy as te

FEATURES = 2


class Setting(NamedTuple):
    """A simulated study. `lead` is how much further apart the first method sees the classes."""

    recordings: int
    methods: int
    head: str = "bayes"
    separation: float = 1.0
    is_uneven: bool = False
    hold_out: str | None = None
    lead: float = 0.0


SETTINGS = {
    "8 recordings, no signal": Setting(8, 2, separation=0),
    "10 recordings, no signal": Setting(10, 2, separation=0),
    "12 recordings": Setting(12, 2),
    "12 recordings, one method far better": Setting(12, 2, separation=0, lead=3),
    "30 recordings, no signal": Setting(30, 2, separation=0),
    "20 recordings, 4 methods, no signal": Setting(20, 4, separation=0),
    "20 recordings of 3 to 100 windows": Setting(20, 2, is_uneven=True),
    "20 recordings, random split, nearest neighbours": Setting(20, 2, "knn", hold_out="random"),
    "20 recordings, 92% against 62%": Setting(20, 2, separation=0.7, lead=1.8),
    "20 recordings, 87% against 69%": Setting(20, 2, lead=1),
    "40 recordings, 87% against 69%": Setting(40, 2, lead=1),
}


def study(setting: Setting, seed: int) -> te.Comparison:
    """Simulate one data set, and compare its methods."""
    random, count = np.random.default_rng(seed), setting.recordings
    sizes = np.full(count, 20)
    if setting.is_uneven:
        sizes = np.geomspace(3, 100, count).round().astype(int)[random.permutation(count)]
    groups = np.repeat(np.arange(count), sizes)
    labels = (groups >= count // 2).astype(int)
    shape = setting.methods, FEATURES
    windows = random.normal(0, 0.7, (count, *shape))[groups]
    windows += random.normal(size=windows.shape)
    windows[labels == 1] += setting.separation
    windows[labels == 1, 0] += setting.lead
    presets = {at: lambda windows, at=at: windows[:, at] for at in range(setting.methods)}
    return te.compare((windows, labels, groups), presets, setting.head, hold_out=setting.hold_out)


def is_called_different(result: te.Comparison) -> bool:
    """Tell whether any row is marked as significantly worse than the best."""
    return any(row.gap and row.gap.significant for row in result.rows)


def is_different_by_windows(result: te.Comparison) -> bool:
    """Apply McNemar's test to the first two rows, as if windows were independent."""
    first, second = (
        row.predictions["true"] == row.predictions["chosen"] for row in result.rows[:2]
    )
    wins, differing = int((first & ~second).sum()), int((first != second).sum())
    return bool(differing and stats.binomtest(wins, differing).pvalue < 0.05)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=200, help="data sets for each setting")
    studies = parser.parse_args().studies
    print("| Simulated study | `compare` | McNemar's test on windows |\n|---|---|---|")
    for name, setting in SETTINGS.items():
        results = (study(setting, seed) for seed in range(studies))
        calls = [(is_called_different(own), is_different_by_windows(own)) for own in results]
        ours, naive = np.mean(calls, axis=0)
        print(f"| {name} | {ours:.1%} | {naive:.1%} |", flush=True)


if __name__ == "__main__":
    main()
