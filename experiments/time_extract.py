"""Time one `extract` of whichever release is on the path, for `benchmark_archive`. Prints JSON."""

import argparse
import json
import re
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

import torchentropy as te
from torchentropy.archive import Settings, extract
from torchentropy.data import find_sources


def time_extract(inputs, resample):
    """Seconds from the input's name to a finished store, and the windows in it."""
    settings = Settings(te.preset("mhde").to_config(), resample=resample)
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        summary = extract(find_sources([inputs]), Path(folder, "store"), settings, device="cpu")
        seconds = time.perf_counter() - began
    if summary.failures:
        raise RuntimeError(summary.failures)
    return seconds, sum(record.windows for record in summary.extracted)


def with_kernels(archive):
    """Microseconds a window: in the kernels, and in the rest of the same run.

    The extractor's CPU time is taken as it runs, since it drifts by more than the rest takes.
    """
    forward, spent = te.Extractor.forward, []

    def timed(*arguments):
        began = time.thread_time()
        features = forward(*arguments)
        spent.append(time.thread_time() - began)
        return features

    te.Extractor.forward = timed
    seconds, windows = time_extract(archive, None)
    return {"kernels": 1e6 * sum(spent) / windows, "beyond": 1e6 * (seconds - sum(spent)) / windows}


def read_only(archive):
    """One reader's work: open, cut, hash, pack into a slot, and flag."""
    from torchentropy.data.pipeline.batches import SLOT_BYTES, Batch, read_batches
    from torchentropy.data.pipeline.windowing import Windowing
    from torchentropy.data.quality.marks import examine

    sources, slot = find_sources(archive)[:5000], np.zeros(SLOT_BYTES, np.uint8)
    began = time.perf_counter()
    items = read_batches(sources, Windowing(), None, lambda: slot)
    batches = (item for item in items if isinstance(item, Batch))
    series = sum(examine(batch.samples, batch.starts, 2048)[1].size for batch in batches)
    return {"seconds": time.perf_counter() - began, "series": series}


def with_memory(archive):
    peaks = {"own": 0, "reader": 0}

    def peak(process):
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6

    def watch():
        while True:
            for child in psutil.Process().children():
                with suppress(OSError, TypeError, psutil.Error):  # It has just ended.
                    if "reader_process" in " ".join(child.cmdline()):
                        peaks["reader"] = max(peaks["reader"], peak(child))
            time.sleep(0.05)

    threading.Thread(target=watch, daemon=True).start()
    seconds, _ = time_extract(archive, None)
    return peaks | {"seconds": seconds, "own": peak(psutil.Process())}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("--resample", type=float)
    for name, study in {
        "kernels": with_kernels,
        "read-only": read_only,
        "memory": with_memory,
    }.items():
        parser.add_argument(f"--{name}", dest="study", action="store_const", const=study)
    args = parser.parse_args()
    first = min(args.archive.iterdir())
    if first.stat().st_size > 1e9:
        np.save(first := args.archive.with_name("warm-up.npy"), np.sin(np.arange(4096, dtype="f4")))
    time_extract(first, args.resample)  # Loads the libraries and the kernels.
    if args.study:
        print(json.dumps(args.study(args.archive)))
    else:
        print(json.dumps({"seconds": time_extract(args.archive, args.resample)[0]}))


if __name__ == "__main__":
    main()
