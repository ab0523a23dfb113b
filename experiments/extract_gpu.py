"""Time `extract` from files on a GPU, and check its store against the CPU's.

    python -m experiments.extract_gpu [--device cuda:1] [--gigabytes 16]

It writes one-channel NPY files of float32 noise to the temporary folder, and reads them from the
page cache. A time covers the whole call, from starting the readers to the finished store.
"""

import argparse
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

import torchentropy as te
from experiments.benchmark_gpu import print_table

FILES = 64
TURNS = 3
# What the back ends promise for float32: on the CPU, rounding may move a cosine to the next bin.
TOLERANCE = 1e-3


def write_archive(folder, gigabytes):
    folder.mkdir()
    noise = np.random.default_rng(0).standard_normal(int(gigabytes * 1e9 / 4 / FILES), np.float32)
    for index in range(FILES):
        # No two files have a window in common, so a row in the wrong place would show.
        np.save(folder / f"{index:02}.npy", np.roll(noise, index))
    # Writing back to the disk would compete with the readers.
    getattr(os, "sync", lambda: None)()
    return folder


def measure(archive, device, backend):
    """The stored features, and the windows a second of the first run and of the best."""
    rates, features = [], None
    for _ in range(TURNS):
        with TemporaryDirectory() as store:
            summary = te.extract(archive, store, preset="mhde", device=device, backend=backend)
            if summary.failures or len(summary.extracted) != FILES:
                sys.exit(f"on {device}, not every file was extracted: {summary.failures}")
            rates.append(sum(record.windows for record in summary.extracted) / summary.seconds)
            earlier, features = features, te.read_store(store).values
        if earlier is not None and not np.array_equal(earlier, features):
            sys.exit(f"on {device}, two runs gave different stores")
    return features, rates[0], max(rates)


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
    with TemporaryDirectory() as folder:
        archive = write_archive(Path(folder, "archive"), args.gigabytes)
        results = [measure(archive, *run) for run in runs]
    rows = [
        (*run, f"{first:,.0f}", f"{best:,.0f}")
        for run, (_, first, best) in zip(runs, results, strict=True)
    ]
    title = f"`mhde` from {args.gigabytes:g} GB of NPY, {os.cpu_count()} cores, windows a second:"
    print_table(title, ["Device", "Back end", "First run", f"Best of {TURNS}"], rows)
    (actual, *_), (expected, *_) = results
    difference = np.abs(actual - expected).max()
    print(f"\nThe stores differ by at most {difference:.1e} in {len(expected):,} windows.")
    return 0 if difference <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
