"""Time an epoch of `RecordingsDataModule` from a large store, under a cap on memory (Linux).

The store has hierarchical diversity entropies of white noise, in short windows that overlap, so
that it is quick to make. The cap is on the data segment, beyond what the loaded libraries take.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import torchentropy as te

RECORDINGS, CLASSES, WINDOW, HOP = 200, 4, 64, 8


def make_store(folder: Path, rows: int, channels: int) -> Path:
    """Extract a store of about so many rows, and delete its files."""
    random = np.random.default_rng(0)
    paths = [folder / "data" / f"class {at % CLASSES}" / f"{at}.npy" for at in range(RECORDINGS)]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        length = rows // RECORDINGS * HOP + WINDOW - HOP
        np.save(path, random.standard_normal((channels, length), np.float32))
    extractor = te.Extractor([(te.Hierarchical(3), te.Diversity(dimension=2))])
    te.extract(folder / "data", folder / "store", extractor, window=WINDOW, hop=HOP)
    for path in paths:
        path.unlink()
    return folder / "store"


def measure(store: Path, cap: float, batch_size: int) -> None:
    """Set up a data module under the cap, and read its training part once."""
    import pyarrow.parquet  # noqa: F401

    from torchentropy.lightning import RecordingsDataModule

    libraries = psutil.Process().memory_info()
    resource.setrlimit(resource.RLIMIT_DATA, (libraries.data + int(cap),) * 2)
    data = RecordingsDataModule(store, batch_size=batch_size)
    began = time.process_time()
    data.setup()
    rows = sum(map(len, data.datasets.values()))
    seconds = time.process_time() - began
    print(f"{rows:,} rows of {len(data.feature_names)} features: set up in {seconds:.1f} CPU s")
    began, wall = time.process_time(), time.perf_counter()
    rows = sum(len(targets) for _, targets in data.train_dataloader())
    seconds, wall = time.process_time() - began, time.perf_counter() - wall
    print(
        f"Epoch of {rows:,} rows: {rows / seconds:,.0f} a CPU second, {rows / wall:,.0f} a second"
    )
    # Unlike `getrusage`, this does not count the parent's memory.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    peak = 1024 * int(status["VmHWM"].split()[0]) - libraries.rss
    print(f"Peak resident memory beyond the libraries: {peak / 1e9:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--channels", type=int, default=1, help="each gives 8 features")
    parser.add_argument("--cap", type=float, default=2e9, help="bytes")
    parser.add_argument("--batch-size", type=int, default=8192)
    parser.add_argument("--store", type=Path, help="measure this store, and make none")
    args = parser.parse_args()
    if args.store:
        measure(args.store, args.cap, args.batch_size)
        return
    with tempfile.TemporaryDirectory() as folder:
        store = make_store(Path(folder), args.rows, args.channels)
        command = [sys.executable, "-m", "experiments.store_epoch", *sys.argv[1:]]
        subprocess.run([*command, "--store", str(store)], check=True)


if __name__ == "__main__":
    main()
