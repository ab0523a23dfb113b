"""Score `analyse_bearing` on public recordings, and time it against SciPy.

python -m experiments.bearing DATA_FOLDER [--draws N] [--each]
python -m experiments.bearing --look-alikes [--seed N]
python -m experiments.bearing --speed

The folder may hold `adi`, `cwru`, `hit`, `mfpt`, `phm2009` and `ims-test2`; see docs/bearing.md.
"""

import argparse
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import torch
from scipy import signal

import torchentropy as te
from tests.monitoring.bearing import oracle
from tests.monitoring.bearing.machines import Machine, run_up
from torchentropy.data import find_sources, read
from torchentropy.monitoring.bearing.orders import FAULTS, fault_orders
from torchentropy.monitoring.bearing.stated import stated_rpm

SPEED_ERROR = 0.015
SKF_6205 = (9, 0.3126, 1.537)
# The faults that the makers list. Cases 1 to 3 have sound bearings, and 2 and 3 damaged gears.
PHM_FAULTS = {4: {"ball"}, 5: set(FAULTS), 6: set(FAULTS), 7: {"inner"}, 8: {"ball", "outer"}}


def cases(folder):
    """Each recording's group, source, true speed, options and faults."""

    def sources(name, prefix=""):
        return find_sources(f"{prefix}{folder / name}") if (folder / name).exists() else []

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
    for source in sources("adi/manifest.csv"):
        faults = {source.groups["fault"]} & set(FAULTS)
        kind = "ball" if "ball" in faults else "race"
        options = {"geometry": (8, 0.3125, 1.318)}
        yield f"ADI {kind if faults else 'healthy'}", source, stated_rpm(source), options, faults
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
            counts[group][outcome_of(found, faults)] += 1
            if found.whitened and found.leading != "ball":
                second, first = sorted(found.scores.values())[-2:]
                strengths[group.split()[0]].append((2 * first - second, found.leading in faults))
            if each:
                print(source.path.name, found.summary)
    print_counts(dict(sorted(counts.items())))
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


def analyse(x, **options):
    """The verdict on an array."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "x.npy"), x)
        return te.analyse_bearing(path, **options)[0]


def outcome_of(found, faults):
    if found.is_named:
        return "right" if found.verdict in faults else "wrong"
    return found.verdict or "error"


def print_counts(counts):
    columns = ("right", "wrong", "suspect", "none", "error")
    print("\n| Recordings | Analyses |", " | ".join(columns), "|\n" + "|---" * 7 + "|")
    for group, count in counts.items():
        print(f"| {group} | {count.total()} |", " | ".join(str(count[c]) for c in columns), "|")


def run_ups(folder):
    """Warp CWRU's race faults of 0.007 and 0.021 inches into run-ups of 20% each way."""
    counts = defaultdict(Counter)
    for group, source, rpm, _, faults in cases(folder):
        if group == "CWRU race" and "014" not in source.label:
            x = run_up(read(source.path, "DE").samples, 12_000, rpm)
            given = {"geometry": SKF_6205, "rate": 12_000}
            for name, found in (
                ("with a tachometer", analyse(x, tacho=1, **given)),
                ("with none", analyse(x[0], rpm=rpm, **given)),
            ):
                counts[f"Run-up, {name}"][outcome_of(found, faults)] += 1
    print_counts(counts)


def tachometers(folder):
    """Compare PHM 2009's tachometer with the highest tone within 4% of the nominal speed."""
    errors, counts = [], defaultdict(Counter)
    for group, source, rpm, _, faults in cases(folder):
        if group.startswith("PHM"):
            [found] = te.analyse_bearing(source, tacho=2, pulses=10)
            x = read(source.path, 0).samples[0]
            hz, power = signal.periodogram(x, source.rate, "hann", 16 * len(x))
            line = 60 * hz[np.argmax(power * (np.abs(60 * hz / rpm - 1) < 0.04))]
            errors.append(abs(found.rpm / line - 1))
            counts[f"{group}, with its tachometer"][outcome_of(found, faults)] += 1
    if errors:
        print_counts(counts)
        print(f"\nPHM's tachometer is within {max(errors):.3%} of the shaft's line.")


def simulated(random):
    """One of each case at a random speed: its name, machine, signal, fault and stated speed."""

    def machine(lowest, highest, fault, **options):
        """One whose fault has an order so far from a whole number, an even one for a ball."""
        while True:
            balls, ratio = int(random.integers(7, 13)), random.uniform(0.14, 0.25)
            order = getattr(fault_orders((balls, ratio, 1)), fault)
            whole = 2 * round(order / 2) if fault == "ball" else round(order)
            if lowest <= abs(order / whole - 1) <= highest:
                rpm, seconds = random.uniform(700, 3500), random.uniform(2, 6)
                seed = int(random.integers(1 << 30))
                return Machine(rpm, (balls, ratio, 1), seconds, seed=seed, **options), whole

    race = str(random.choice(["outer", "inner"]))
    for name, tones, wander in (
        ("one shaft tone", (1,), 0),
        ("a speed that wanders by 0.6%", (1,), 0.006),
        ("no shaft tone", (), 0),
    ):
        pump, vanes = machine(0.008, 0.03, race, wander=wander)
        swell = pump.vanes(vanes, random.uniform(2, 8))
        yield f"Vanes, {name}", pump, pump.tones(*tones) + swell, None, 1
        yield (
            f"Race near a whole order, {name}",
            pump,
            pump.tones(*tones) + pump.fault(race),
            race,
            1,
        )
    tones = range(1, random.integers(1, 6))
    drive, poles = machine(0, 0.04, "ball")
    hum = drive.inverter(
        poles * drive.rpm / 60 * random.uniform(1.005, 1.04), size=random.uniform(0.3, 9)
    )
    yield "Inverter, on the motor's shaft", drive, drive.tones(*tones) + hum, None, 1
    drive, _ = machine(0, 1, "ball")
    hum = drive.inverter(drive.orders.ball * drive.rpm / 60, size=random.uniform(0.3, 9))
    yield "Inverter, at the ball's very order", drive, drive.tones(*tones) + hum, None, 1
    yield "Ball fault, one shaft tone", drive, drive.tones(1) + drive.fault("ball"), "ball", 1
    motor, _ = machine(0, 1, race)
    other = str(random.choice([fault for fault in FAULTS if fault != race]))
    ratio = getattr(motor.orders, race) / getattr(motor.orders, other)
    x = motor.tones(*range(1, random.integers(2, 8))) + motor.fault(race)
    yield "Race, at a speed that fits another fault", motor, x, race, ratio


def look_alikes(seed, each, repeats=50):
    random, counts = np.random.default_rng(seed), defaultdict(Counter)
    for _ in range(repeats):
        for name, machine, x, fault, ratio in simulated(random):
            rpm = machine.rpm * ratio * (1 + random.uniform(-SPEED_ERROR, SPEED_ERROR))
            given = {"rpm": rpm, "geometry": machine.geometry, "rate": machine.rate}
            found = analyse(x + machine.noise(), **given)
            counts[name][outcome_of(found, {fault})] += 1
            if each:
                print(name, outcome_of(found, {fault}), machine, found.summary)
    print_counts(counts)


def time_both(repeats=3, rate=48_000, rpm=1772):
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
    parser.add_argument("--look-alikes", action="store_true", help="score simulated machines")
    parser.add_argument("--seed", type=int, default=0, help="draws the simulated machines")
    parser.add_argument("--speed", action="store_true", help="time it against SciPy")
    args = parser.parse_args()
    torch.set_num_threads(1)
    if args.folder:
        score(args.folder, args.draws, args.each)
        run_ups(args.folder)
        tachometers(args.folder)
    if args.look_alikes:
        look_alikes(args.seed, args.each)
    if args.speed:
        time_both()
