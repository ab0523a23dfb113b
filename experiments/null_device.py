"""How fast `extract` could be with a GPU that took no time. No GPU is measured.

    python -m experiments.null_device [--against 7b07e62] [--only small]

It finds the CPU time that more cores cannot share: that under the interpreter's lock, and that of
any one thread. Each figure is the slope between two sizes of archive, so starting is left out.
It needs Linux and a C compiler, and writes up to 2.6 GB of temporary files.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from experiments.benchmark_archive import ROOT, WINDOW, unpack_commit
from experiments.benchmark_gpu import print_table
from torchentropy.archive.writer import MOST_PART_THREADS
from torchentropy.data.pipeline.reader_pool import MOST_READERS

HERE = Path(__file__).parent
CORES = (16, 64)
# The preset, the windows in a file, the files in each archive, and what the figures are for.
# Every archive has over 4.3 GB, and so the same size of job.
CASES = {
    "mhde": ("mhde", 4000, (140, 700), "window"),
    "resonance": ("resonance", 4000, (140, 440), "window"),
    "small": ("mhde", 20, (27_000, 54_000), "file"),
}


def write_archive(folder, windows, files):
    """Make a folder of NPY files. Past a few they are links, to spare the disk."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    distinct = min(files, 16_000 // windows)
    for index in range(distinct):
        np.save(folder / f"{index}.npy", rng.standard_normal(windows * WINDOW, np.float32))
    for index in range(distinct, files):
        os.link(folder / f"{index % distinct}.npy", folder / f"{index}.npy")
    return folder


def measure(tree, library, preset, archives):
    """Return the clocks' seconds, and the counts of windows and files, for each archive."""
    command = [sys.executable, HERE / "null_extract.py", preset, *archives]
    environment = os.environ | {"PYTHONPATH": str(tree), "LD_PRELOAD": str(library)}
    return json.loads(subprocess.check_output(command, env=environment, cwd=library.parent))


def slopes(turns, unit):
    """Return each clock's microseconds for one more window or file.

    Each archive's least time is taken first, since a slow turn of the smaller would flatter.
    """
    few, many = (
        {name: min(run[name] for run in runs) for name in runs[0]}
        for runs in zip(*turns, strict=True)
    )
    count = many[f"{unit}s"] - few[f"{unit}s"]
    return {name: 1e6 * (many[name] - few[name]) / count for name in many}


def unspread(spent):
    """Return the time that no number of cores can share.

    The main thread's time outside the lock is added to the lock's, since most of it passes before
    any other thread starts.
    """
    locked = spent["lock"] + max(0, spent["main"] - spent["main_locked"])
    return max(locked, spent["writer"], spent["parts"] / MOST_PART_THREADS)


def ceiling(spent, cores):
    """Return the most windows or files a second. Each reader keeps at most two cores busy."""
    return 1e6 / max(unspread(spent), spent["all"] / min(cores, 2 * MOST_READERS))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--against", default="7b07e62", metavar="COMMIT")
    parser.add_argument("--only", choices=CASES, nargs="+", default=CASES)
    parser.add_argument("--turns", type=int, default=3, help="the least time of so many counts")
    args = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        library = folder / "lock_clock.so"
        compiler = ["cc", "-O2", "-shared", "-fPIC", "-o", library, HERE / "lock_clock.c"]
        subprocess.run(compiler, check=True)
        trees = {args.against: unpack_commit(args.against, folder / "earlier"), "now": ROOT}
        for case in args.only:
            preset, windows, sizes, unit = CASES[case]
            with tempfile.TemporaryDirectory() as own:
                archives = [write_archive(Path(own, str(size)), windows, size) for size in sizes]
                runs = {commit: [] for commit in trees}
                for _ in range(args.turns):
                    for commit, tree in trees.items():
                        runs[commit].append(measure(tree, library, preset, archives))
            title = f"`{preset}`, {windows * WINDOW * 4 / 1e6:.2g} MB files, a {unit}"
            for commit, turns in runs.items():
                spent = slopes(turns, unit)
                times = [
                    *(spent[name] for name in ("lock", "main", "writer", "all")),
                    unspread(spent),
                ]
                rates = (f"{ceiling(spent, cores):,.0f}" for cores in CORES)
                rows.append([title, commit, *(f"{time:.3g}" for time in times), *rates])
    titles = ["Work", "Commit", "Under the lock", "Main thread", "Writer thread", "All CPU"]
    titles += ["Serial", *(f"A second, {cores} cores" for cores in CORES)]
    print_table("With a null device, in µs of CPU time:", titles, rows)


if __name__ == "__main__":
    main()
