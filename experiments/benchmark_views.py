"""Print the table of composed views in docs/performance.md.

    python -m experiments.benchmark_views [--against COMMIT] [--turns N]

Whatever is compared takes turns on one thread, and each figure is the best of its turns.
"""

import argparse
import os
from functools import partial
from pathlib import Path

if __name__ == "__main__":  # The libraries read these as they are imported.
    for variable in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
        os.environ[f"{variable}_NUM_THREADS"] = "1"

import antropy
import numpy as np
import pywt
import torch
import vmdpy

import torchentropy as te
import torchentropy.functional as F
from experiments.benchmark import as_float64, best_times, microseconds, noise, race
from experiments.sweep import print_table, started


def of(view, measure):
    return partial(F.entropies, view=view, measure=measure)


def slopes(x):
    return torch.stack([x[..., 1:], x.diff()], -2)


def against_hand(turns):
    scales = te.RefinedComposite(5)
    for work, view, split, measure, count in (
        ("Hierarchy, refined scales, dispersion", te.Hierarchical(2, each=scales),
         partial(F.hierarchy, levels=2), te.Dispersion(), 500),
        ("Hierarchy, scales, diversity", te.Hierarchical(2, each=te.Multiscale(5)),
         partial(F.hierarchy, levels=2), te.Diversity(), 500),
        ("Hierarchy, scales, sample", te.Hierarchical(2, each=te.Multiscale(5)),
         partial(F.hierarchy, levels=2), te.Sample(), 40),
        ("`Decompose`, refined scales, permutation", te.Decompose(slopes, 2, scales),
         lambda x: slopes(torch.from_numpy(x).double()), te.Permutation(), 1000),
    ):  # fmt: skip
        windows = noise(count)

        def by_hand(x, view=view, split=split, measure=measure):
            return F.entropies(split(x), view.each, measure)

        yield race(work, of(view, measure), windows, "by hand", by_hand, [windows], turns, count)


def packet_entropies(x):
    nodes = pywt.WaveletPacket(x, "db4", "periodization", 3).get_level(3, "freq")
    return [antropy.perm_entropy(node.data, 3) for node in nodes]


def mode_entropies(x):
    return [antropy.perm_entropy(mode, 3) for mode in vmdpy.VMD(x, 2000, 0, 4, 0, 1, 1e-7)[0]]


def against_peers(turns):
    measure, time = te.Permutation(dimension=3), np.arange(2048)
    tones = (np.cos(0.05 * time) + np.cos(0.9 * time) + np.cos(2.1 * time)).astype(np.float32)
    for work, view, windows, peer_name, peer, peer_count in (
        ("Wavelet packets, permutation", te.WaveletPacket(), noise(4000),
         "PyWavelets + antropy", packet_entropies, 50),
        ("VMD of noise, permutation", te.VariationalModes(), noise(50),
         "vmdpy + antropy", mode_entropies, 2),
        ("VMD of noisy tones, permutation", te.VariationalModes(), tones + noise(50) / 10,
         "vmdpy + antropy", mode_entropies, 2),
    ):  # fmt: skip
        inputs = [as_float64(window) for window in windows[:peer_count]]
        yield race(work, of(view, measure), windows, peer_name, peer, inputs, turns)


def against_function(turns):
    windows, function = noise(200), partial(antropy.perm_entropy, order=4)
    for view in (te.Whole(), te.Multiscale(5)):
        series = []
        F.entropies(windows, view, te.Apply(lambda x, kept=series: kept.append(x) or 0))
        ours, own = best_times(
            [partial(of(view, te.Apply(function)), windows), partial(each, function, series)], turns
        ) / len(windows)
        work = f"`Apply` of antropy's `perm_entropy`, `{type(view).__name__}`"
        yield work, microseconds(ours), "the function", microseconds(own), f"{own / ours:.2f}×"


def each(function, series):
    return [function(x) for x in series]


def against_commit(commit, turns):
    """Time the measures of `own_measures.py` in a process for each tree."""
    with started(commit) as (trees, _):
        script = Path(__file__).with_name("own_measures.py")
        outputs = [tree.python(script, str(turns)).decode().splitlines() for tree in trees]
    for now, before in zip(*outputs, strict=True):
        name, ours, theirs = now.split()[0], float(now.split()[1]), float(before.split()[1])
        work = f"Your own `{name}`, `RefinedComposite(20)`"
        yield work, microseconds(ours), commit, microseconds(theirs), f"{theirs / ours:.1f}×"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--against", metavar="COMMIT", help="also time a user's class there")
    parser.add_argument("--turns", type=int, default=5)
    args = parser.parse_args()
    rows = [*against_hand(args.turns), *against_peers(args.turns), *against_function(args.turns)]
    if args.against:
        rows += against_commit(args.against, args.turns)
    print_table(["Work", "Ours", "Against", "Its time", "Times faster"], rows)


if __name__ == "__main__":
    main()
