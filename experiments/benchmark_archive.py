"""The speed and memory of `extract`, beside those of an earlier commit.

    python -m experiments.benchmark_archive    # writes 5 GB of temporary files
    python -m experiments.benchmark_archive --only overhead --against 03d8e71

Files are read from the page cache, so this measures the software and not the disk. Each timing is
taken in a process of its own, held to one core or two, and the commits take turns. It needs Linux.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.io import wavfile

WINDOW = 2048
TURNS = 3
ROOT = Path(__file__).resolve().parents[1]
TIMER = Path(__file__).with_name("time_extract.py")
RNG = np.random.default_rng(0)


def save_npy(path, samples):
    np.save(path.with_suffix(".npy"), samples)


def save_wav(path, samples):
    wavfile.write(path.with_suffix(".wav"), 48_000, (3000 * samples).astype(np.int16))


def save_csv(path, samples):
    np.savetxt(path.with_suffix(".csv"), samples.reshape(-1, 2), "%.6f", ",", header="DE,FE")


# Files, windows in each, and how they are saved.
ARCHIVES = {
    "NPY files of 33 MB": (30, 4000, save_npy),
    "16-bit WAV files of 16 MB": (30, 4000, save_wav),
    "NPY files of 160 kB": (5000, 20, save_npy),
    "CSV files of 3.9 MB": (500, 200, save_csv),
    "such CSV files": (2500, 200, save_csv),
    "WAV files of 4 MB": (500, 1000, save_wav),
    "2,000 files of 2 windows": (2000, 2, save_npy),
    "20,000 files of 2 windows": (20_000, 2, save_npy),
    "One recording of 4 GB": (1, 488_000, None),
    "One file of 160 kB": (1, 20, save_npy),
    "CSV files of 2 MB": (400, 103, save_csv),
}


def unpack_commit(commit, folder):
    """Put a commit's package in a new folder."""
    folder.mkdir()
    code = subprocess.check_output(["git", "archive", commit, "torchentropy"], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=code, check=True)
    return folder


class Bench:
    def __init__(self, folder, commit):
        self.folder, self.commit = folder, commit
        self.trees = {commit: unpack_commit(commit, folder / "earlier"), "now": ROOT}

    def archive(self, name):
        """A new folder of such files. Past a few, they are links, to spare the disk."""
        files, windows, save = ARCHIVES[name]
        folder = self.folder / "archive"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        if save is None:
            write_long_recording(folder / "long.npy", windows)
            return folder
        distinct = 20 if save is save_csv else files
        for index in range(distinct):
            save(folder / str(index), RNG.standard_normal(windows * WINDOW, np.float32))
        for index in range(distinct, files):
            os.link(folder / f"{index % distinct}.csv", folder / f"{index}.csv")
        return folder

    def run(self, tree, cores, *arguments):
        chosen = sorted(os.sched_getaffinity(0))[:cores]
        environment = os.environ | {"PYTHONPATH": str(tree), "OMP_NUM_THREADS": str(cores)}
        return subprocess.check_output(
            ["taskset", "-c", ",".join(map(str, chosen)), sys.executable, *map(str, arguments)],
            env=environment,
            cwd=self.folder,
        )

    def best(self, cases, turns=TURNS):
        """For each (commit, cores, archive, options), the least of each figure over the turns."""
        results = [[] for _ in cases]
        for _ in range(turns):
            for figures, (commit, cores, *rest) in zip(results, cases, strict=True):
                figures.append(json.loads(self.run(self.trees[commit], cores, TIMER, *rest)))
        return [{key: min(one[key] for one in runs) for key in runs[0]} for runs in results]

    def overhead(self):
        yield "One core", "Kernels, µs a window", f"Beyond them, {self.commit}", "Now", "Less"
        for name in list(ARCHIVES)[:3]:
            archive = self.archive(name)
            old, new = self.best([(commit, 1, archive, "--kernels") for commit in self.trees])
            figures = new["kernels"], old["beyond"], new["beyond"]
            yield name, *(f"{x:.2f}" for x in figures), f"{old['beyond'] / new['beyond']:.1f}×"

    def cores(self):
        yield "Input", "Seconds on one core", "On two", "Gain", f"Gain of {self.commit}"
        cases = {
            name: [] for name in ("CSV files of 2 MB", "CSV files of 3.9 MB", "such CSV files")
        }
        cases |= {"WAV files of 4 MB": ["--resample", 12_000], "NPY files of 33 MB": []}
        for name, options in cases.items():
            archive = self.archive(name)
            runs = [(commit, cores, archive, *options) for commit in self.trees for cores in (1, 2)]
            old_one, old_two, one, two = (run["seconds"] for run in self.best(runs, 1))
            title = " ".join([f"{ARCHIVES[name][0]:,} {name}", *map(str, options)])
            yield (
                title,
                f"{one:.1f}",
                f"{two:.1f}",
                f"{one / two:.2f}×",
                f"{old_one / old_two:.2f}×",
            )

    def readers(self):
        yield "Input", "Windows a second from one reader, with no features"
        for name in list(ARCHIVES)[:4]:
            [run] = self.best([("now", 1, self.archive(name), "--read-only")], 1)
            yield name, f"{run['series'] / run['seconds']:,.0f}"

    def command(self):
        yield "The whole command, seconds", self.commit, "Now"
        name = "One file of 160 kB"
        [file], store = self.archive(name).iterdir(), self.folder / "store"
        seconds = {commit: [] for commit in self.trees}
        for _ in range(2 * TURNS):
            for commit, tree in self.trees.items():
                began = time.perf_counter()
                self.run(tree, 2, "-m", "torchentropy", "extract", file, "--out", store)
                seconds[commit].append(time.perf_counter() - began)
                shutil.rmtree(store)
        yield name, *(f"{min(times):.2f}" for times in seconds.values())

    def memory(self):
        yield "Input, two cores", "Seconds", "Peak MB: the command", "Each reader"
        for name in list(ARCHIVES)[6:9]:
            [run] = self.best([("now", 2, self.archive(name), "--memory")], 1)
            yield name, f"{run['seconds']:.2f}", f"{run['own']:,.0f}", f"{run['reader']:,.0f}"


def write_long_recording(path, windows):
    block = RNG.standard_normal(1000 * WINDOW, np.float32)
    header = {"descr": block.dtype.str, "fortran_order": False, "shape": (windows * WINDOW,)}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for _ in range(windows // 1000):
            block.tofile(file)


def main():
    studies = ("overhead", "cores", "readers", "command", "memory")
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", choices=studies, nargs="+", default=studies)
    parser.add_argument("--against", default="7b07e62", metavar="COMMIT")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), args.against)
        for study in args.only:
            for number, row in enumerate(getattr(bench, study)()):
                print(
                    f"| {' | '.join(row)} |" + f"\n|{'---|' * len(row)}" * (not number), flush=True
                )
            print()


if __name__ == "__main__":
    main()
