"""Time `te.read` against `pandas.read_csv` on the same text files.

    python experiments/benchmark_text.py [DATA]

Generated files are always timed. DATA, or TORCHENTROPY_DATA, adds real ones. pandas is told each
file's separator, decimal mark and header; `te.read` has to work them out. Both use one thread.
"""

import argparse
import logging
import os
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from torchentropy.data import read

REAL = {
    "PHM 2009, zipped": ("phm2009/*/*.zip", {"sep": r"\s+", "header": None}),
    "FEMTO": ("femto/Bearing2_7/acc_*.csv", {"header": None}),
    "IMS": ("ims/*", {"sep": "\t", "header": None}),
    "LabVIEW": ("formats/long_*.lvm", {"sep": "\t", "skiprows": 21}),
    "Logger CSV": ("formats/PC_fan.csv", {}),
}


def generated(folder):
    rows = 400_000
    signals = np.random.default_rng(0).normal(size=(rows, 3))
    table = pd.DataFrame(signals, columns=["x", "y", "z"])
    table.insert(0, "time", np.arange(rows) / 12_000)
    for name, frame, options in [
        ("Commas", table, {}),
        ("Semicolons, decimal commas", table, {"sep": ";", "decimal": ","}),
        ("One column", table[["x"]], {}),
    ]:
        path = folder / f"{name}.csv"
        frame.to_csv(path, index=False, float_format="%.6f", **options)
        yield name, path, options
    path = folder / "aligned.txt"
    np.savetxt(path, signals, fmt="%15.7e")
    yield "Aligned with blanks", path, {"sep": r"\s+", "header": None}


def cpu_seconds(action):
    start = time.process_time()
    action()
    return time.process_time() - start


def compare(name, path, options):
    actions = partial(read, path), partial(pd.read_csv, path, **options)
    repeats = max(5, min(100, 20_000_000 // path.stat().st_size))
    ours, theirs = np.min([[cpu_seconds(act) for act in actions] for _ in range(repeats)], axis=0)
    size = path.stat().st_size / 1e6
    print(f"| {name} | {size:.2f} | {ours * 1e3:.1f} | {theirs * 1e3:.1f} | {theirs / ours:.2f}× |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", type=Path, default=os.environ.get("TORCHENTROPY_DATA"))
    data = parser.parse_args().data
    logging.disable()  # Each reading would repeat the file's notes.
    print("| File | MB | `te.read`, ms | `pandas.read_csv`, ms | Speed |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for case in generated(Path(folder)):
            compare(*case)
    for name, (pattern, options) in REAL.items() if data else ():
        compare(name, min(data.glob(pattern)), options)


if __name__ == "__main__":
    main()
