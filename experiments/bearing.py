"""Score `analyse_bearing` on public recordings, and time it against SciPy.

python -m experiments.bearing DATA_FOLDER [--draws N] [--each]
python -m experiments.bearing --speed

The folder may hold `cwru`, `hit`, `mfpt`, `phm2009` and `ims-test2`; see docs/bearing.md.
"""

import argparse
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import torch

import torchentropy as te
from tests.monitoring.bearing import oracle
from torchentropy.data import find_sources
from torchentropy.monitoring.bearing.orders import FAULTS, fault_orders
from torchentropy.monitoring.bearing.stated import stated_rpm

SPEED_ERROR = 0.015
SKF_6205 = (9, 0.3126, 1.537)
# The faults that the makers list. Cases 1 to 3 have sound bearings, and 2 and 3 damaged gears.
PHM_FAULTS = {4: {"ball"}, 5: set(FAULTS), 6: set(FAULTS), 7: {"inner"}, 8: {"ball", "outer"}}


def cases(folder):
    """Each recording's group, source, true speed, options and faults."""

    def sources(name, prefix=""):
        return find_sources(f"{prefix}{folder / name}") if (folder / name).is_dir() else []

    for source in sources("cwru", "cwru:"):
        fault = source.groups["fault"]
        kind = {"normal": "healthy", "ball": "ball"}.get(fault, "race")
        if "028" not in source.label:
            yield f"CWRU {kind}", source, stated_rpm(source), {}, {fault} - {"normal"}
    for source in sources("hit"):
        name, rpm = source.path.stem.split("_")
        faults = {"IR": {"inner"}, "OR": {"outer"}}.get(name[:2], set())
        options = {"geometry": SKF_6205, "rate": 51_200}
        yield f"HIT {'race' if faults else 'healthy'}", source, float(rpm), options, faults
    for source in sources("mfpt"):
        faults = {source.path.name[:5].lower()} & set(FAULTS)
        options = {"geometry": (8, 0.235, 1.245)}
        yield f"MFPT {'race' if faults else 'healthy'}", source, 1500, options, faults
    for source in sources("phm2009", "phm2009:"):
        if source.groups["gear"] == "spur":
            faults = PHM_FAULTS.get(int(source.label[-1]), set())
            yield f"PHM {'mixed' if faults else 'healthy'}", source, stated_rpm(source), {}, faults
    for number, source in enumerate(sources("ims-test2"), 1):
        stage = "1-42 healthy" if number <= 42 else "43-47" if number < 48 else "from 48"
        options = {"geometry": (16, 0.331, 2.815, 15.17), "rate": 20_480}
        yield f"IMS {stage}", source, 2000, options, {"outer"} if number > 42 else set()


def score(folder, draws, each):
    random, counts = np.random.default_rng(0), defaultdict(Counter)
    strengths = defaultdict(list)
    for group, source, rpm, options, faults in cases(folder):
        for error in random.uniform(-SPEED_ERROR, SPEED_ERROR, draws):
            [found] = te.analyse_bearing(source, rpm=rpm * (1 + error), device="cpu", **options)
            outcome = "right" if found.verdict in faults else "wrong"
            counts[group][outcome if found.is_named else found.verdict or "error"] += 1
            if found.whitened and found.leading != "ball":
                second, first = sorted(found.scores.values())[-2:]
                strengths[group.split()[0]].append((2 * first - second, found.leading in faults))
            if each:
                print(source.path.name, found.summary)
    columns = ("right", "wrong", "suspect", "none", "error")
    print("| Recordings | Analyses |", " | ".join(columns), "|\n" + "|---" * 7 + "|")
    for group, count in sorted(counts.items()):
        print(f"| {group} | {count.total()} |", " | ".join(str(count[c]) for c in columns), "|")
    hold_out(strengths)


def hold_out(strengths):
    """Set the line for a race's score plus lead just above the other rigs' strongest wrong one."""
    print("\n| Rig held out | Line from the others | Its strongest wrong race | Wrong names |")
    print("|---" * 4 + "|")
    wrong = {rig: [one for one, right in found if not right] for rig, found in strengths.items()}
    for rig, own in sorted(wrong.items()):
        line = max((one for other in wrong if other != rig for one in wrong[other]), default=0)
        print(
            f"| {rig} | {line:.1f} | {max(own, default=0):.1f} | {sum(one > line for one in own)} |"
        )


def time_both(repeats=5, rate=48_000, rpm=1772):
    """Ten seconds with a fault, and of noise, which also takes the pass without whitening."""
    random = np.random.default_rng(0)
    x = random.standard_normal(10 * rate).astype(np.float32)
    orders = vars(fault_orders(SKF_6205))

    def scipy(path, whiten, decimate):
        oracle.analyse(np.load(path), rate, rpm, orders, whiten, decimate)

    with tempfile.TemporaryDirectory() as folder:
        noise, fault = Path(folder, "noise.npy"), Path(folder, "fault.npy")
        np.save(noise, x)
        strikes = np.arange(10, len(x) - 10, rate * 60 / rpm / orders["outer"])
        x[(strikes + random.uniform(-9, 9, len(strikes))).astype(int)] += 20
        np.save(fault, x)
        given = {"rpm": rpm, "geometry": SKF_6205, "rate": rate, "device": "cpu"}
        for path, whiten in ((fault, True), (noise, False)):
            runs = {
                "analyse_bearing": lambda p=path: te.analyse_bearing(p, **given),
                "SciPy": lambda p=path, w=whiten: scipy(p, w, False),
                "SciPy, decimated": lambda p=path, w=whiten: scipy(p, w, True),
            }
            times = defaultdict(list)
            for _ in range(repeats):
                for name, run in runs.items():
                    start = time.process_time()
                    run()
                    times[name].append(time.process_time() - start)
            ours = statistics.median(times["analyse_bearing"])
            for name, seconds in times.items():
                median = statistics.median(seconds)
                print(f"{path.stem}: {name}: {1000 * median:.0f} ms ({median / ours:.1f}x)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--draws", type=int, default=3, help="wrong speeds for each recording")
    parser.add_argument("--each", action="store_true", help="print every verdict")
    parser.add_argument("--speed", action="store_true", help="time it against SciPy")
    args = parser.parse_args()
    torch.set_num_threads(1)
    if args.folder:
        score(args.folder, args.draws, args.each)
    if args.speed:
        time_both()
