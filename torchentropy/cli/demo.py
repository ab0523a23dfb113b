"""Diagnose and monitor simulated bearing faults from start to finish, with no download."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING

from torchentropy.cli.monitor import ranked_lines
from torchentropy.cli.options import add_option, add_resource_options
from torchentropy.common.options import ResourceOptions
from torchentropy.common.outputs import DEMO
from torchentropy.common.wording import listing

if TYPE_CHECKING:
    from torchentropy.archive import FeatureTable
    from torchentropy.diagnosis.evaluation.scores import Evaluation
    from torchentropy.features import Extractor
    from torchentropy.monitoring.results import Fleet

SIMULATED = "The data are SIMULATED: they show the workflow, not the accuracy on a real machine."
HEADS = {
    "extension": "extension classifier",
    "forest": "random forest",
    "discriminant": "linear discriminant",
}
RATE = 12_000
SECONDS = 10
TRAINING_RPM = (1730, 1750, 1772, 1797)
TESTING_RPM = (1700, 1760, 1830)
SEVERITIES = (0.8, 2.0)
TIMED_SECONDS = 0.5
DAYS = 30
HEALTHY_DAYS = 10
FAULT_BEGINS = 18
WEAR_A_DAY, UNBALANCE_A_DAY = 0.15, 0.15
RPM = 1772
PLANT = (
    f"{DAYS} days of three machines, each against its first {HEALTHY_DAYS}. After day "
    f"{FAULT_BEGINS}, the outer race of the pump's bearing wears, and the fan loses its balance."
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="a new folder for the recordings, stores and reports (default: a temporary one)",
    )
    add_resource_options(parser)
    add_option(parser, "seed", "picks the simulation (default: 0)")


def run(args: argparse.Namespace) -> int:
    if args.out:
        DEMO.check(args.out)
    print(SIMULATED, end="\n\n")

    from torchentropy.archive import extract, read_store
    from torchentropy.archive.settings import settings_for
    from torchentropy.backends.devices import resolve_devices
    from torchentropy.report import how_to_open, publish, publish_fleet
    from torchentropy.report.runs.results import log_evaluation

    device = resolve_devices(args.device)[0]
    folder = args.out or Path(tempfile.mkdtemp(prefix="torchentropy-demo-"))
    _simulate(folder, args.seed)
    settings = settings_for("mhde", args.backend)
    extractor = settings.module
    tables = []
    for part in ("training", "testing"):
        store = folder / f"{part}-store"
        extract(folder / f"simulated-{part}", store, settings, device, readers=args.readers)
        tables.append(table := read_store(store))
        print(
            f"Extracted {len(table.rows):,} windows of {len(table.recordings)} {part} recordings."
        )

    backends = ", ".join(extractor.backends(device))
    speed = _throughput(extractor, device, settings.window)
    print(f"MHDE throughput: {speed:,.0f} windows/s on {device} (back end: {backends})\n")
    first, *others = _evaluations(*tables)

    logdir, report = folder / "runs", folder / "report.html"
    monitoring = folder / "monitoring.html"
    publish(
        tables[1],
        first,
        logdir=logdir,
        report=report,
        note=_diagnosis_note(*tables),
        title="Demo: diagnosing bearing faults",
        links={"Next: monitoring three machines for a month, with no labels": monitoring.name},
    )
    for evaluation in others:
        log_evaluation(logdir, evaluation, tables[1])
    fleet = _monitor(folder, args.seed, ResourceOptions(device, args.readers, backend=args.backend))
    publish_fleet(
        fleet,
        report=monitoring,
        note=f"{SIMULATED}\nThey are {PLANT}",
        links={"Back: diagnosing bearing faults from labelled recordings": report.name},
    )
    print(
        f"\nEverything is in {folder}. The report links to the machines' page, {monitoring.name}."
    )
    print(how_to_open(logdir, report))
    return 0


def _diagnosis_note(training: "FeatureTable", testing: "FeatureTable") -> str:
    """Say what the recordings are of, and which were trained on and which tested."""
    return (
        "A model learns to tell from a ball bearing's vibration whether it is healthy (normal), or "
        f"damaged on its inner race, its outer race or a ball. {SIMULATED}\n"
        f"It was trained on {len(training.recordings)} recordings of {SECONDS} s: each of the four "
        f"states at {listing(map(str, TRAINING_RPM))} rpm. This page shows its test on "
        f"{len(testing.recordings)} others, at {listing(map(str, TESTING_RPM))} rpm. Its features "
        "are the entropies of eight frequency bands (mhde)."
    )


def _simulate(folder: Path, seed: int) -> None:
    """Write labelled folders of WAV files. Each has its own speed, severity and resonances."""
    import numpy as np
    from scipy.io import wavfile

    from torchentropy.data.simulate import STATES, simulate_bearing

    rng = np.random.default_rng(seed)
    for part, speeds in (("training", TRAINING_RPM), ("testing", TESTING_RPM)):
        for state in STATES:
            (folder / f"simulated-{part}" / state).mkdir(parents=True)
            for rpm in speeds:
                severity = rng.uniform(*SEVERITIES)
                recording = simulate_bearing(
                    state, SECONDS, rate=RATE, rpm=rpm, severity=severity, seed=rng
                )
                wavfile.write(
                    folder / f"simulated-{part}" / state / f"{rpm}rpm.wav",
                    RATE,
                    recording.samples[0],
                )
    print(f"Simulated {SECONDS}-second recordings of a bearing in the states {', '.join(STATES)}.")


def _monitor(folder: Path, seed: int, resources: ResourceOptions) -> "Fleet":
    """Write a month of a plant's recordings, in which two machines fail, and watch it."""
    from datetime import date, timedelta

    import numpy as np
    from scipy.io import wavfile

    from torchentropy.data.simulate import SKF_6205, add_rotor_fault, simulate_bearing
    from torchentropy.monitoring.fleet import monitor

    rng, today = np.random.default_rng(seed), date.today()
    machines = [folder / "simulated-plant" / name for name in ("fan", "motor", "pump")]
    for machine in machines:
        machine.mkdir(parents=True)
        for day in range(1, DAYS + 1):
            faulty_days = max(0, day - FAULT_BEGINS)
            severity = WEAR_A_DAY * faulty_days if machine.name == "pump" else 0
            recording = simulate_bearing(
                "outer", 2, rate=RATE, rpm=RPM, severity=severity, seed=rng
            )
            if machine.name == "fan":
                unbalance = UNBALANCE_A_DAY * faulty_days
                recording = add_rotor_fault(recording, "unbalance", unbalance, rpm=RPM, seed=rng)
            wavfile.write(
                machine / f"{today - timedelta(DAYS - day)}.wav", RATE, recording.samples[0]
            )
    print(f"\nWith no labels: {PLANT}")
    out, geometry = folder / "monitoring", astuple(SKF_6205)
    fleet = monitor(machines, out, HEALTHY_DAYS, rpm=RPM, geometry=geometry, **resources.given())
    print(*ranked_lines(fleet), sep="\n")
    return fleet


def _throughput(extractor: "Extractor", device: str, window: int) -> float:
    """Measure windows a second from host memory, with the kernels compiled and no files to read."""
    import numpy as np

    windows = np.random.default_rng(0).standard_normal((4096, 1, window), np.float32)
    extractor.stream(windows, device)
    count, began = 0, time.perf_counter()
    while (seconds := time.perf_counter() - began) < TIMED_SECONDS:
        count += len(extractor.stream(windows, device))
    return count / seconds


def _evaluations(training: "FeatureTable", testing: "FeatureTable") -> Iterator["Evaluation"]:
    """Print how each head does on the testing recordings, and yield its evaluation."""
    import numpy as np
    from sklearn.metrics import confusion_matrix

    from torchentropy.diagnosis.evaluation.scores import Evaluation
    from torchentropy.diagnosis.heads.classifier import Classifier

    print("Accuracy on the testing recordings, which are at other speeds and severities:")
    for head, name in HEADS.items():
        classifier = Classifier.fit(head, training.values, np.array(training.rows["label"], str))
        classes = classifier.classes
        rows = testing.rows.assign(verdict=classes[classifier.scores(testing.values).argmax(1)])
        recordings = rows.groupby("source")[["label", "verdict"]].agg(lambda votes: votes.mode()[0])
        share = (rows["verdict"] == rows["label"]).mean()
        right = (recordings["verdict"] == recordings["label"]).sum()
        print(f"  {name:<21}{share:7.1%} of windows, {right} of {len(recordings)} recordings")
        yield Evaluation(
            classes=classes.tolist(),
            confusion=confusion_matrix(rows["label"], rows["verdict"], labels=classes),
            recording_accuracy=right / len(recordings),
            folds={"testing": share},
            recipe=f"mhde + {head}",
            split=f"{len(recordings)} simulated recordings at new speeds and severities",
            baseline=None,
            notes=[],
        )
