"""Throughput, scaling and peak memory of `extract`.

    python experiments/benchmark_archive.py    # writes 5 GB of temporary files
    python experiments/benchmark_archive.py --only throughput

Files are read from the page cache, so this measures the software and not the disk. Kernels get one
thread; the reader has its own, as in any run. Peak memory needs Linux.
"""

import argparse
import multiprocessing
import re
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch

import torchentropy as te
from torchentropy.archive import Settings, extract
from torchentropy.data import find_sources

WINDOW = 2048
REPEATS = 5
RNG = np.random.default_rng(0)


def write_archive(folder, files, windows, channels=1):
    folder.mkdir()
    for index in range(files):
        samples = RNG.standard_normal((channels, windows * WINDOW), np.float32)
        np.save(folder / f"{index}.npy", samples)
    return folder


def write_long_recording(path, gigabytes):
    block = RNG.standard_normal(25_000_000, np.float32)
    blocks = round(gigabytes * 1e9 / block.nbytes)
    header = {"descr": block.dtype.str, "fortran_order": False, "shape": (blocks * len(block),)}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for _ in range(blocks):
            block.tofile(file)
    return path


def time_extract(recordings, preset="mhde"):
    """Seconds from the input's name to a finished store."""
    store = recordings.with_name("store")
    settings = Settings(te.preset(preset).to_config())
    began = time.perf_counter()
    summary = extract(find_sources([recordings]), store, settings, device="cpu")
    seconds = time.perf_counter() - began
    shutil.rmtree(store)
    if summary.failures:
        raise RuntimeError(summary.failures)
    return seconds


def time_kernels(windows, preset):
    extractor = te.preset(preset)
    began = time.perf_counter()
    extractor(windows)
    return time.perf_counter() - began


def throughput(folder):
    print(
        "| Preset | Float32 NPY files | Kernels alone, windows/s | `extract`, windows/s | Share |"
    )
    print("|---|---|---|---|---|")
    cases = [("mhde", 1, 100, 500), ("mhde", 1, 1000, 50), ("mhde", 1, 5000, 10)]
    for preset, channels, files, count in [*cases, ("imvmaape", 2, 100, 50)]:
        archive = write_archive(folder / "archive", files, count, channels)
        samples = np.concatenate([np.load(path) for path in archive.iterdir()], axis=1)
        windows = np.ascontiguousarray(samples.reshape(channels, -1, WINDOW).swapaxes(0, 1))
        runs = [
            (time_kernels(windows, preset), time_extract(archive, preset)) for _ in range(REPEATS)
        ]
        kernels, whole = len(windows) / np.min(runs, axis=0)
        print(
            f"| `{preset}` | {files:,} of {channels} × {count * WINDOW:,} samples "
            f"| {kernels:,.0f} | {whole:,.0f} | {whole / kernels:.0%} |"
        )
        shutil.rmtree(archive)


def measure_alone(recordings, warm_up):
    """In a new process: the best seconds of three runs, and the peak resident megabytes."""
    torch.set_num_threads(1)
    time_extract(warm_up)
    seconds = min(time_extract(recordings) for _ in range(3))
    status = Path("/proc/self/status").read_text()
    return seconds, int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6


def scale(folder):
    warm_up = write_archive(folder / "warm-up", 1, 2)
    inputs = {
        "2,000 files of 2 windows": write_archive(folder / "few", 2_000, 2),
        "20,000 files of 2 windows": write_archive(folder / "many", 20_000, 2),
        "One recording of 4 GB": write_long_recording(folder / "long.npy", 4),
    }
    print("| Input, `mhde` | Seconds | Peak memory, MB |")
    print("|---|---|---|")
    for name, recordings in inputs.items():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            seconds, megabytes = pool.submit(measure_alone, recordings, warm_up).result()
        print(f"| {name} | {seconds:.2f} | {megabytes:,.0f} |")


def main():
    studies = {"throughput": throughput, "scale": scale}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", choices=studies)
    only = parser.parse_args().only
    torch.set_num_threads(1)
    for name, study in studies.items():
        if only in (None, name):
            with tempfile.TemporaryDirectory() as folder:
                study(Path(folder))
            print()


if __name__ == "__main__":
    main()
