"""Print the tables of docs/performance.md.

    python -m experiments.benchmark [--only TABLE...] [--quick]

Whatever is compared takes turns in one process, on one thread unless a table says otherwise, and
each figure is the best of its turns.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

if __name__ == "__main__":  # The libraries read these as they are imported.
    for variable in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
        os.environ[f"{variable}_NUM_THREADS"] = "1"
    os.environ["POLARS_MAX_THREADS"] = "1"

import numpy as np
import torch

import torchentropy as te
import torchentropy.functional as F
from experiments import sweep
from experiments.sweep import print_table
from torchentropy.features import PRESET_NAMES

LENGTH = 2048


def noise(windows, channels=1, length=LENGTH):
    return np.random.default_rng(0).standard_normal((windows, channels, length), np.float32)


def best_times(calls, turns, clock=time.process_time):
    """The least seconds that each call takes, after a first call that compiles and warms up."""
    times = np.empty((turns + 1, len(calls)))
    for turn in range(turns + 1):
        for index, call in enumerate(calls):
            start = clock()
            call()
            times[turn, index] = clock() - start
    return times[1:].min(axis=0)


def microseconds(seconds):
    return f"{seconds * 1e6:,.{1 if seconds < 1e-4 else 0}f} µs"


def first_channel(window):
    return window[0]


def as_float64(window):
    return window[0].astype(np.float64)


def against_peers(turns, share):
    import antropy
    from pysdkit import entropy as pysdkit

    from experiments import peers

    # Work, ours, windows, channels, the peer's name, the peer, its windows, its untimed preparation
    cases = [
        ("`mhde`, one channel", te.preset("mhde"), 4000, 1,
         "NumPy tree + EntropyHub", peers.mhde, 20, first_channel),
        ("`imvmaape`, two channels", te.preset("imvmaape"), 400, 2,
         "antropy on 420 ready-made series", peers.permutation_entropies, 3, peers.coarse_series),
        ("UPEMD", F.upemd, 40, 1, "emd", peers.upemd, 1, first_channel),
        ("Permutation, m = 5", partial(F.permutation_entropy, dimension=5), 8000, 1,
         "antropy", partial(antropy.perm_entropy, order=5), 200, first_channel),
        ("Sample", F.sample_entropy, 600, 1, "antropy", antropy.sample_entropy, 10, as_float64),
        ("Sample", F.sample_entropy, 600, 1,
         "polars-ds", peers.polars_sample_entropy, 10, first_channel),
        ("Fuzzy", F.fuzzy_entropy, 30, 1, "PySDKit", pysdkit.fuzzy_entropy, 2, first_channel),
        ("Dispersion", F.dispersion_entropy, 8000, 1,
         "PySDKit", partial(pysdkit.dispersion_entropy, m=3, c=6), 30, first_channel),
    ]  # fmt: skip
    for work, ours, count, channels, peer_name, peer, peer_count, prepare in cases:
        inputs = [prepare(window) for window in noise(max(1, peer_count // share), channels)]
        yield race(
            work, ours, noise(max(1, count // share), channels), peer_name, peer, inputs, turns
        )


def race(work, ours, windows, peer_name, peer, inputs, turns, windows_in_input=1):
    calls = [partial(ours, windows), lambda: [peer(x) for x in inputs]]
    our_time, peer_time = best_times(calls, turns) / [len(windows), len(inputs) * windows_in_input]
    ratio = peer_time / our_time
    times = f"{ratio:,.{1 if ratio < 10 else 0}f}×"
    return work, microseconds(our_time), peer_name, microseconds(peer_time), times


def further_measures(turns, share):
    from experiments import peers

    windows = noise(max(1, 4000 // share))
    for measure, rivals in peers.further_measures().items():
        work, ours = measure.replace("_", " ").capitalize(), getattr(F, f"{measure}_entropy")
        inputs = list(map(as_float64, noise(1 if measure == "bubble" else max(1, 10 // share))))
        calls = [partial(peer, inputs[0]) for peer in rivals.values()]
        name = list(rivals)[best_times(calls, min(turns, 2)).argmin()]
        yield race(work, ours, windows, name, rivals[name], inputs, turns)
    inputs = list(map(as_float64, noise(max(1, 10 // share))))
    yield race(
        "Lempel-Ziv",
        F.lempel_ziv_complexity,
        windows,
        "antropy",
        peers.lempel_ziv_complexity,
        inputs,
        turns,
    )
    pairs, inputs = noise(max(1, 400 // share), 2), list(noise(1, 2).astype(np.float64))
    for work, ours, peer in (
        (
            "Multivariate dispersion, two channels",
            F.multivariate_dispersion_entropy,
            peers.multivariate_dispersion_entropy,
        ),
        (
            "Cross-sample",
            lambda x: F.cross_sample_entropy(x[:, 0], x[:, 1]),
            peers.cross_sample_entropy,
        ),
    ):
        yield race(work, ours, pairs, "EntropyHub", peer, inputs, turns)
    for length in (LENGTH, 2000, 2041, 12_000):
        windows = noise(max(1, 1000 * LENGTH // length // share), 1, length)
        # antropy is at its fastest on batches that stay in cache.
        batch = windows[: 2**16 // length, 0]
        peer = "antropy, in batches", peers.spectral_entropies, [batch] * 4
        yield race(
            f"Spectral, {length:,} samples", F.spectral_entropy, windows, *peer, turns, len(batch)
        )


def single_series(turns, share):
    import antropy

    pairs = [
        ("Permutation", F.permutation_entropy, antropy.perm_entropy),
        ("Sample", F.sample_entropy, antropy.sample_entropy),
    ]
    for work, *functions in pairs:
        for length in (300, 3000):
            count = max(1, (10 if (work, length) == ("Sample", 3000) else 300) // share)
            inputs = list(noise(count, 1, length)[:, 0].astype(np.float64))
            calls = [lambda f=f, xs=inputs: [f(x) for x in xs] for f in functions]
            ours, theirs = best_times(calls, turns) / count
            yield (
                work,
                f"{length:,}",
                microseconds(ours),
                microseconds(theirs),
                f"{theirs / ours:.1f}×",
            )


def every_input(turns, share):
    works = sweep.WORKS[::share]
    with sweep.started() as (trees, _):
        yield from sweep.rows_of(works, sweep.sweep(trees, works, min(turns, 3), 0.005)[..., 0])


def first_results(turns, share):
    with sweep.started() as (trees, folder):
        yield from sweep.first_results(trees, folder)


def torch_back_end(turns, share):
    for name, count in (
        ("mhde", 64),
        ("mhpe", 64),
        ("maape", 64),
        ("imvmaape", 64),
        ("mse", 2),
        ("diagnosis", 64),
    ):
        windows = noise(max(1, count // share), 2)
        calls = [
            partial(te.preset(name, backend=backend), windows) for backend in ("torch", "auto")
        ]
        plain, fused = best_times(calls, turns) / len(windows)
        yield f"`{name}`", microseconds(plain), f"{plain / fused:.0f}×"


def on_threads(count, call):
    torch.set_num_threads(count)
    call()
    torch.set_num_threads(1)


def scaling(turns, share):
    for name, channels, count in (
        ("mhde", 1, 2000),
        ("imvmaape", 2, 200),
        ("upemd-imvmaape", 2, 8),
    ):
        run, count = te.preset(name), max(1, count // share)
        base, more = partial(run, noise(count, channels)), partial(run, noise(10 * count, channels))
        longer = partial(run, noise(count, channels, 10 * LENGTH))
        times = best_times(
            [base, more, longer, partial(on_threads, 2, more)], turns, time.perf_counter
        )
        ratios = times[1] / times[3], times[1] / times[0], times[2] / times[0]
        yield f"`{name}`", *(f"{ratio:.2f}×" for ratio in ratios)


def one_long_series(turns, share):
    for work, length in (
        ("imvmaape", 2_000_000),
        ("sample_entropy", 100_000),
        ("fuzzy_entropy", 50_000),
        ("upemd_denoise", 200_000),
    ):
        call = partial(named(work), noise(1, 1, length // share))
        alone, shared = best_times([call, partial(on_threads, 2, call)], turns, time.perf_counter)
        yield f"`{work}`", f"{length:,}", f"{alone * 1e3:,.0f} ms", f"{alone / shared:.2f}×"


def named(work):
    return te.preset(work) if work in PRESET_NAMES else getattr(F, work)


def resident_bytes(field):
    """The present (VmRSS) or the peak (VmHWM) resident memory, on Linux."""
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def extra_megabytes(work, windows, channels, length):
    """Peak resident memory beyond the input, the output and the libraries, in this process."""
    run = named(work)
    run(noise(1, channels))
    samples = noise(windows, channels, length)
    before = resident_bytes("VmRSS")
    result = run(samples)
    return (resident_bytes("VmHWM") - before - result.nbytes) / 1e6


def memory(turns, share):
    cases = [
        ("mhde", 20_000 // share, 1, LENGTH),
        ("imvmaape", 10_000 // share, 2, LENGTH),
        ("upemd-imvmaape", 2_500 // share, 2, LENGTH),
        ("sample_entropy", 1, 1, 50_000 // share),
        ("fuzzy_entropy", 1, 1, 50_000 // share),
        ("upemd_denoise", 1, 1, 4_000_000 // share),
    ]
    for work, *shape in cases:
        code = f"import experiments.benchmark as b; print(b.extra_megabytes({work!r}, *{shape}))"
        megabytes = float(subprocess.check_output([sys.executable, "-c", code]))
        yield f"`{work}`", " × ".join(f"{size:,}" for size in shape), f"{max(0, megabytes):.0f} MB"


def without_ours(table):
    """Leave our own time out of a table of races. The sweep has it."""
    return lambda *settings: ((work, *rest) for work, _, *rest in table(*settings))


TABLES = {
    "peers": (["Work", "Peer", "Peer's time", "Times faster"], without_ours(against_peers)),
    "further": (
        ["Entropy", "Fastest peer", "Peer's time", "Times faster"],
        without_ours(further_measures),
    ),
    "single": (["Entropy", "Samples", "Ours", "antropy", "Ratio"], single_series),
    "sweep": (["µs", *sweep.INPUTS], every_input),
    "first": (["First result", "New install", "New process"], first_results),
    "torch": (["Preset, two channels", "torch back end", "Times slower"], torch_back_end),
    "scaling": (["Preset", "Two threads", "10× windows", "10× length"], scaling),
    "long": (["Work", "Samples", "One thread", "Two threads"], one_long_series),
    "memory": (["Work", "Windows × channels × samples", "Extra memory"], memory),
}


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="tiny batches, to check that it runs")
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES)
    args = parser.parse_args(argv)
    turns, share = (1, 100) if args.quick else (7, 1)
    torch.set_num_threads(1)
    for name in args.only:
        header, rows = TABLES[name]
        print_table(header, rows(turns, share))


if __name__ == "__main__":
    main()
