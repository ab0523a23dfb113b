"""Score `monitor` beside an RMS rule on public recordings, and time it beside `extract`.

    python experiments/monitoring.py DATA [runs] [ims] [speeds] [rotor] [tones] [time]

DATA has the folders of the tests, and `femto-runs` (a FLAC file a run, its records end to end),
`ims-test2`, `hit` and `adi`. A folder under DATA/femto with 100 or more `acc_*.csv` is a run too.
"""

import argparse
import logging
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import torchentropy as te
from torchentropy.data import Source, find_sources, resample
from torchentropy.data.simulate import ROTOR_FAULTS, add_rotor_fault
from torchentropy.monitoring.features import monitoring_extractor

FEMTO_RECORD, FEMTO_RATE, IMS_RATE = 2560, 25_600, 20_480
EARLIEST, SPARE_RECORDS, IN_A_ROW = 0.4, 6, 5
PIECES = 4
IMS_BEARING = {"rpm": 2000, "geometry": (16, 0.331, 2.815, 15.17)}
RAISED = ["watch", "alarm"]


def save(folder, pieces):
    folder.mkdir(parents=True, exist_ok=True)
    for number, piece in enumerate(pieces):
        np.save(folder / f"{number:05}.npy", np.ascontiguousarray(piece.T, np.float32))
    return sorted(folder.iterdir())


def at_speed(file, rpm):
    return Source(file, str(file), groups={"rpm": str(rpm)} if rpm else {})


def judge(files, baseline, rate, **options):
    """Each file's row, and the RMS of each channel in dB, of the baseline's files too."""
    with tempfile.TemporaryDirectory() as out:
        rows = te.monitor(files, out, baseline, rate=rate, **options).to_pandas()
        table = te.read_store(next(Path(out).glob("*/store")))
    levels = pd.DataFrame(table.marks["level"]).groupby(table.rows["source"]).mean()
    names = [file.name if isinstance(file, Source) else str(file) for file in files]
    return rows.set_index("source").loc[names], levels


def watch(files, baseline, rate, **options):
    """Each file's state, and the levels that `judge` gives."""
    rows, levels = judge(files, baseline, rate, **options)
    return rows["state"].to_numpy(), levels


def rms_rise(levels, files, baseline):
    """The worst channel's rise over its median in the baseline."""
    levels = levels.loc[[*map(str, files)]].to_numpy()
    rise = (levels - np.median(levels[:baseline], axis=0)).max(axis=1)
    return np.where(np.arange(len(rise)) < baseline, -np.inf, rise)


def first(crossed, in_a_row=1):
    counts = np.convolve(crossed, np.ones(in_a_row))[: len(crossed)]
    return int(counts.argmax()) if counts.max() == in_a_row else None


def outcome(alarm, life):
    if alarm is None or alarm >= life - SPARE_RECORDS:
        return "missed"
    return "false" if alarm < EARLIEST * life else "timely"


def femto_runs(data, scratch):
    for path in sorted(data.glob("femto-runs/*.flac")):
        samples = te.read(path).samples
        records = np.split(samples, samples.shape[1] // FEMTO_RECORD, axis=1)
        yield path.stem, save(scratch / path.stem, records)
    for folder in sorted(data.glob("femto/*")):
        if len(files := sorted(folder.glob("acc_*.csv"))) >= 100:
            yield folder.name, files


def score_runs(data, scratch):
    rows, rises = [], []
    for name, files in femto_runs(data, scratch):
        life, size = len(files), min(100, len(files) // 5)
        moved = int(EARLIEST * life) - size
        judged, levels = judge(files, size, FEMTO_RATE)
        states = judged["state"].to_numpy()
        again = watch(files[moved:], size, FEMTO_RATE)[0]
        rows.append(
            {
                "run": name,
                "life": life,
                "watch": first(np.isin(states, ["watch", "alarm"])),
                "alarm": first(states == "alarm"),
                "since": first(judged.index == judged["since"].iloc[-1]),
                "alarm again": first(np.append([False] * moved, again == "alarm")),
                "not judged": int(np.isin(states, ["stopped", "error"]).sum()),
            }
        )
        later = np.append([-np.inf] * moved, rms_rise(levels, files[moved:], size))
        rises.append((rms_rise(levels, files, size), later))

    def outcomes(alarms):
        return [outcome(alarm, row["life"]) for alarm, row in zip(alarms, rows, strict=True)]

    # The RMS rule gets the lowest line that gives no more false alarms, chosen on these very runs.
    false = outcomes([row["alarm"] for row in rows]).count("false")
    for line in np.arange(0.5, 20, 0.1):
        alarms = [[first(rise > line, IN_A_ROW) for rise in pair] for pair in rises]
        if outcomes([pair[0] for pair in alarms]).count("false") <= false:
            break
    for row, pair in zip(rows, alarms, strict=True):
        row["RMS"], row["RMS again"] = pair
    print(pd.DataFrame(rows, dtype=object).to_string(index=False))
    print(f"Records count from 0. The RMS line is {line:.1f} dB.")
    for rule in ("watch", "alarm", "RMS"):
        found = outcomes([row[rule] for row in rows])
        confirmed = sum(
            kind == "timely"
            and abs((row.get(f"{rule} again") or np.inf) - row[rule]) <= row["life"] / 20
            for kind, row in zip(found, rows, strict=True)
        )
        counts = ", ".join(f"{found.count(kind)} {kind}" for kind in ("timely", "false", "missed"))
        print(f"{rule}: {counts}" + f", {confirmed} confirmed" * (rule != "watch"))


def score_ims(data, scratch):
    files = sorted((data / "ims-test2").iterdir())
    for size in (5, 8, min(100, len(files) // 5), 30):
        states, levels = watch(files, size, IMS_RATE)
        rise = rms_rise(levels, files, size)
        found = states == "watch", states == "alarm", rise > 1, rise > 3
        watched, alarm, low, high = (first(crossed) + 1 for crossed in found)
        print(
            f"Baseline of {size}: watch from file {watched} and alarm from {alarm} of {len(files)};"
            f" RMS is up 1 dB at {low} and 3 dB at {high}"
        )
    states = watch(files, 16, IMS_RATE, **IMS_BEARING)[0]
    print(f"With its geometry, it is raised from file {first(np.isin(states, RAISED)) + 1}.")


def score_rotor(data, scratch):
    """The rig's faults against all of its healthy recordings, and those at a held-out speed."""
    rows = pd.read_csv(data / "adi/manifest.csv")
    rows["kind"] = rows["fault"].where(rows["fault"].isin(["healthy", "unbalance"]), "other")
    is_healthy = rows["kind"] == "healthy"

    def raised(known, tested, is_stated):
        baseline, files = (
            [at_speed(data / "adi" / row.path, row.rpm if is_stated else None) for row in part]
            for part in (known.itertuples(), tested.itertuples())
        )
        return np.isin(watch(files, baseline, None)[0], RAISED)

    for name, is_stated in (("no speed", False), ("speeds stated", True)):
        rows.loc[~is_healthy, name] = raised(rows[is_healthy], rows[~is_healthy], is_stated)
        for _, held in rows[is_healthy].groupby("rpm"):
            rows.loc[held.index, name] = raised(rows[is_healthy].drop(held.index), held, is_stated)
    rows["recordings"] = 1
    print(rows.groupby(["kind", "rpm"])[["recordings", "no speed", "speeds stated"]].sum())


def score_tones(data, scratch):
    """Simulated faults on healthy IMS records: tones that give five times their velocity."""
    files = sorted((data / "ims-test2").iterdir())[:20]
    healthy = te.read(files[-1], [0], IMS_RATE)
    baseline = save(scratch / "old", [te.read(file, [0], IMS_RATE).samples for file in files[:-1]])

    def judged(recording):
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            file, out = save(Path(folder) / "new", [recording.samples]), Path(folder) / "out"
            fleet = te.monitor(file, out, baseline, rate=IMS_RATE, rpm=2000, signal_unit="g")
        return fleet.machines[0].latest

    velocity = judged(healthy).velocity_mm_s
    for fault in ROTOR_FAULTS:
        if fault == "tooth":  # It adds a third to the RMS, four times a second.
            severity, rpm = 0.88 * healthy.samples.std(), 240
        else:
            large = judged(add_rotor_fault(healthy, fault, 10, rpm=2000, seed=0)).velocity_mm_s
            severity, rpm = 10 * 24**0.5 * velocity / large, 2000
        found = judged(add_rotor_fault(healthy, fault, severity, rpm=rpm, seed=0))
        print(f"{fault}: {found.state}, hint {found.hint}: {found.reason}")


def rigs(data):
    """For each rig, its rate, its healthy state, and each recording by (state, speed or load)."""
    hit = {tuple(path.stem.split("_")): te.read(path).samples for path in data.glob("hit/*.mat")}
    yield "HIT", 51_200, "Normal", hit
    phm = {
        tuple(path.stem.split("_")[:2]): te.read(path, [0, 1]).samples
        for path in data.glob("phm2009/**/*.zip")
    }
    yield "PHM 2009", 66_666.67, "spur 1", phm
    cwru = {
        (one.label, one.groups["load"]): te.read(one.path, ["DE", "FE"], one.rate)
        for one in find_sources(f"cwru:{data / 'cwru'}")
    }
    yield "CWRU", 12_000, "normal", {key: resample(x, 12_000).samples for key, x in cwru.items()}


def rpm_of(condition):
    """The speed in a file's name: HIT's is in rpm and PHM's in Hz. CWRU's names give loads."""
    if condition.endswith("hz"):
        return 60 * int(condition[:-2])
    return int(condition) if len(condition) > 1 else None


def at_unseen_speed(folder, rate, recordings, usual, tested, held):
    """A recording's state and its rise in RMS, against the `usual` state at the other speeds."""
    known = [x for (state, speed), x in recordings.items() if state == usual and speed != held]
    cuts = max(PIECES, -(-5 // len(known)))
    baseline = save(folder / "old", [piece for x in known for piece in np.array_split(x, cuts, 1)])
    [file] = save(folder / "new", [recordings[tested, held]])
    [state], levels = watch([file], baseline, rate)
    speeds = [speed for state, speed in recordings if state == usual and speed != held]
    stated = None
    if rpm := rpm_of(held):
        known = map(at_speed, baseline, np.repeat([*map(rpm_of, speeds)], cuts))
        [stated], _ = watch([at_speed(file, rpm)], [*known], rate)
    return state, stated, (levels.loc[str(file)] - levels.loc[[*map(str, baseline)]].max()).max()


def score_speeds(data, scratch):
    rows = []
    for rig, rate, healthy, unsorted in rigs(data):
        recordings = dict(sorted(unsorted.items()))
        for state, held in recordings:
            # A fault that has not grown should be no news to a baseline that has it.
            trials = {"fault": healthy, "unchanged fault": state}
            for kind, usual in ({"healthy": healthy} if state == healthy else trials).items():
                with tempfile.TemporaryDirectory(dir=scratch) as folder:
                    found = at_unseen_speed(Path(folder), rate, recordings, usual, state, held)
                rows.append((rig, kind, *found))
    frame = pd.DataFrame(rows, columns=["rig", "kind", "state", "stated", "rise"])
    frame["raised"] = frame["state"].isin(["watch", "alarm"])
    frame["with speeds"] = frame["stated"].fillna(frame["state"]).isin(RAISED)
    frame["alarm"] = frame["state"] == "alarm"
    healthy = frame[frame["kind"] == "healthy"]
    line = np.sort(healthy["rise"])[-1 - healthy["raised"].sum()]
    frame["RMS"], frame["recordings"] = frame["rise"] > line, 1
    print(
        frame.groupby(["kind", "rig"])[
            ["recordings", "raised", "alarm", "with speeds", "RMS"]
        ].sum()
    )
    print(f"The RMS line, for as many false ones, is {line:.1f} dB over the loudest healthy piece.")


def score_time(data, scratch):
    """10,000 recordings in folders of 100, in folders of ten of those, in one folder."""
    rng, plant = np.random.default_rng(0), scratch / "plant"
    fleet = [plant / f"{machine // 10}" / f"{machine:02}" for machine in range(100)]
    for machine, folder in enumerate(fleet):
        pieces = rng.standard_normal((100, 1, 12_000), np.float32)
        for number, file in enumerate(save(folder, pieces)):
            moment = pd.Timestamp("2024") + pd.Timedelta(hours=machine * len(pieces) + number)
            file.rename(file.with_name(f"{moment:%Y-%m-%d_%H%M}.npy"))
    extractor = monitoring_extractor()
    te.monitor(fleet[0], scratch / "warm", 20, rate=12_000)
    calls = {
        "extract": lambda out: te.extract(plant, out, extractor, rate=12_000),
        "one machine": lambda out: te.monitor(plant, out, rate=12_000),
        "10 machines": lambda out: te.monitor(sorted(plant.iterdir()), out, 20, rate=12_000),
        "100 machines": lambda out: te.monitor(fleet, out, 20, rate=12_000),
    }
    seconds = {name: [] for name in calls}
    for repeat in range(3):
        for name, call in calls.items():
            pair = []
            for _ in range(2):
                began = time.perf_counter()
                call(scratch / f"{name}-{repeat}")
                pair.append(time.perf_counter() - began)
                new = fleet[-1] / f"2030-01-01_00{len(list(fleet[-1].iterdir())) - 100:02}.npy"
                np.save(new, pieces[0, 0] * rng.uniform(0.99, 1.01))
            seconds[name].append(pair)
    for name, pairs in seconds.items():
        print("{}: {:.2f} s; with one new file, {:.2f} s".format(name, *np.min(pairs, axis=0)))


def main():
    studies = {"runs": score_runs, "ims": score_ims, "speeds": score_speeds}
    studies |= {"rotor": score_rotor, "tones": score_tones, "time": score_time}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("studies", nargs="*", help=f"any of {', '.join(studies)}")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in args.studies or studies:
        print(f"\n{name}")
        with tempfile.TemporaryDirectory() as scratch:
            studies[name](args.data.resolve(), Path(scratch).resolve())


if __name__ == "__main__":
    main()
