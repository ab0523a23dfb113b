"""Score the dating of a lasting rise on simulated levels, and count changes found in noise.

python experiments/changes.py [--points 500] [--seed 0]
"""

import argparse

import numpy as np
from scipy.signal import lfilter

from torchentropy.monitoring.changes import find_shifts, rise_start

TRIALS, LEAST = 200, 3.0
#: A rise's share of its size, by the share of its time.
SHAPES = {
    "step": lambda share: 1.0 * (share > 0),
    "ramp": lambda share: share,
    "saturating": lambda share: -np.expm1(-5 * share),
    "exponential": lambda share: np.expm1(3 * share) / np.expm1(3),
}
#: What comes before the rise, in dB, by the share of the time until it.
BACKGROUNDS = {
    "steady": lambda share, random: 0 * share,
    "bump": lambda share, random: random.uniform(2, 15) * (abs(share - 0.6) < 0.1),
    "run-in": lambda share, random: random.uniform(3, 10) * np.exp(-6 * share),
    "stop": lambda share, random: -30.0 * (abs(share - 0.5) < 0.1),
    "outliers": lambda share, random: 15.0 * (random.random(len(share)) < 0.02) * (share < 1),
    "wander": lambda share, random: 0.5 * noise(random, len(share), 0.98),
}


def noise(random, points, memory=0.0):
    """Return noise of unit variance, with this correlation between neighbours."""
    white = random.standard_normal(points + 500)
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], white)[500:]


def errors(random, points, shape, background, find=rise_start):
    """Yield each trial's error in percent of the series, or NaN if no rise was found."""
    index = np.arange(points)
    for _ in range(TRIALS):
        onset = int(random.uniform(0.4, 0.9) * points)
        rise = random.uniform(6, 20) * shape(((index + 1 - onset) / (points - onset)).clip(0))
        levels = rise + background(index / onset, random)
        found = find(levels + random.uniform(0.2, 0.8) * noise(random, points), LEAST)
        yield np.nan if found is None else 100 * (found - onset) / points


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    random = np.random.default_rng(options.seed)
    print("Error in % of the series: 5th, 50th and 95th percentile; rises missed")
    for name, shape in SHAPES.items():
        found = {
            before: [*errors(random, options.points, shape, background)]
            for before, background in BACKGROUNDS.items()
        }
        for before, own in {**found, "all": np.concatenate([*found.values()])}.items():
            spread = np.nanpercentile(own, [5, 50, 95]).round(1)
            print(f"{name:12} {before:9} {spread}  {np.isnan(own).sum()} of {len(own)}")
    print("Share of series of noise with a lasting change")
    for memory in (0, 0.5, 0.9, 0.99):
        for size in (0.5, 1, 3):
            trials = (size * noise(random, options.points, memory) for _ in range(TRIALS))
            share = np.mean([bool(find_shifts(levels, LEAST)) for levels in trials])
            print(f"correlation {memory:<4}  {size:3} dB  {share:.1%}")


if __name__ == "__main__":
    main()
