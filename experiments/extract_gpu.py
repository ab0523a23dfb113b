"""Time `extract` from files on a GPU and on the CPU, and check that their stores agree.

    python -m experiments.extract_gpu [--device cuda:1] [--gigabytes 16]

It writes one-channel NPY files of float32 noise to the temporary folder, and reads them from the
page cache. A run covers the whole call, from starting the readers to the finished store. That start
may take as long as a GPU needs for the archive, so the rate once started is given too: the slope
between a quarter of the files and all of them.
"""

import argparse
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from joblib import cpu_count

import torchentropy as te
from experiments.benchmark_gpu import print_table

PRESETS = ("mhde", "resonance")
# A quarter of them still gives every reader a file.
FILES = 128
TURNS = 3
# What the back ends promise for float32: on the CPU, rounding may move a cosine to the next bin.
TOLERANCE = 1e-3


def write_archive(folder, gigabytes):
    folder.mkdir()
    noise = np.random.default_rng(0).standard_normal(int(gigabytes * 1e9 / 4 / FILES), np.float32)
    for index in range(FILES):
        # No two files have a window in common, so a row in the wrong place would show.
        np.save(folder / f"{index:03}.npy", np.roll(noise, index))
    # Writing back to the disk would compete with the readers.
    getattr(os, "sync", lambda: None)()
    return folder


def timed(inputs, store, preset, device, backend):
    """Extract every file, and return the windows and the seconds."""
    summary = te.extract(inputs, store, preset=preset, device=device, backend=backend)
    if summary.failures:
        sys.exit(f"on {device}, not every file was extracted: {summary.failures}")
    return sum(record.windows for record in summary.extracted), summary.seconds


def measure(archive, preset, device, backend):
    """The stored features, and the windows and seconds of each whole run and each quarter run."""
    quarter = sorted(archive.iterdir())[: FILES // 4]
    whole_runs, quarter_runs, features = [], [], None
    for _ in range(TURNS):
        with TemporaryDirectory() as store:
            whole_runs.append(timed(archive, store, preset, device, backend))
            earlier, features = features, te.read_store(store).values
        if earlier is not None and not np.array_equal(earlier, features):
            sys.exit(f"on {device}, two runs gave different stores")
        with TemporaryDirectory() as store:
            quarter_runs.append(timed(quarter, store, preset, device, backend))
    return features, whole_runs, quarter_runs


def figures(whole_runs, quarter_runs):
    """The windows a second of the first run, of the best and of the slope, and the start's time."""
    (windows, seconds), (few_windows, few_seconds) = min(whole_runs), min(quarter_runs)
    rates = [f"{windows / whole_runs[0][1]:,.0f}", f"{windows / seconds:,.0f}"]
    if seconds <= few_seconds:
        return *rates, "too short to tell", ""
    slope = (windows - few_windows) / (seconds - few_seconds)
    return *rates, f"{slope:,.0f}", f"{seconds - windows / slope:.2f}"


def compare(archive, preset, runs):
    """Print a preset's rates in both runs, and return whether their stores agree."""
    stores, rows = [], []
    for run in runs:
        features, *times = measure(archive, preset, *run)
        stores.append(features)
        rows.append((*run, *figures(*times)))
    header = ["Device", "Back end", "First run", f"Best of {TURNS}", "Once started", "Start, s"]
    print_table(f"`{preset}`, windows a second:", header, rows)
    actual, expected = stores
    difference = np.abs(actual - expected).max()
    print(
        f"\nThe stores differ by at most {difference:.1e} in {len(actual):,} windows.", flush=True
    )
    return difference <= TOLERANCE


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--gigabytes", type=float, default=16, help="the size of the archive")
    args = parser.parse_args(argv)
    is_gpu = args.device != "cpu"
    if is_gpu and not torch.cuda.is_available():
        parser.error("torch finds no CUDA GPU")
    # A named back end raises where "auto" would quietly fall back to torch.
    runs = (args.device, "cuda" if is_gpu else "torch"), ("cpu", "numba")
    card = torch.cuda.get_device_name(args.device) if is_gpu else "No GPU"
    print(f"{card} and {cpu_count()} cores, from {args.gigabytes:g} GB of NPY files.", flush=True)
    with TemporaryDirectory() as folder:
        archive = write_archive(Path(folder, "archive"), args.gigabytes)
        agreed = [compare(archive, preset, runs) for preset in PRESETS]
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
