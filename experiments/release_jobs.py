"""The jobs that `compare_release` runs in each tree, on whichever package Python finds.

    python -P release_jobs.py GROUP,... DATA [FILES]

It imports nothing from `experiments`, since only the package is taken from the other commit.
"""

import hashlib
import html
import json
import logging
import re
import runpy
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

import torchentropy as te

ON_ONE_CORE = {"device": "cpu", "readers": 0}

#: Fields that hold sentences. Only how many they hold is compared.
WORDED = {"notes", "reasons", "limits", "error", "reason", "split", "recipe"}
RECORD_FIELDS = (
    *("name", "label", "groups", "channels", "rate", "file_rate", "windows", "flagged"),
    *("digests", "sensors", "units", "samples", "started"),
)
FEMTO_RUN, FEMTO_RATE, IMS_RATE, HIT_RATE = "femto/Bearing2_7", 25_600, 20_480, 51_200
ADI_GEOMETRY, GEOMETRY_6205 = (8, 0.3125, 1.318), (9, 7.94, 39.04)
IMS_GEOMETRY = (16, 0.331, 2.815, 15.17)


def fields(result, *names):
    return {name: getattr(result, name) for name in names}


def files_in(folder):
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    if not paths:
        raise FileNotFoundError(f"{folder} holds no files")
    return paths


def command(*arguments):
    """Run the command line in this process, which spares the imports."""
    with patch.object(sys, "argv", ["torchentropy", *map(str, arguments)]):
        try:
            runpy.run_module("torchentropy", run_name="__main__")
        except SystemExit as stop:
            if stop.code:
                raise RuntimeError(f"`{arguments[0]}` gave the exit code {stop.code}") from stop


def read_file(path):
    try:
        recording = te.read(path)
    except ValueError:
        return {"refused": True}
    samples = recording.samples
    digest = hashlib.sha256(samples.tobytes()).hexdigest()
    return fields(recording, "channels", "rate") | {"shape": samples.shape, "samples": digest}


def read_jobs(data, files):
    paths = []
    for name in ("formats", "cwru-quirks", "mfpt", "ims", "femto/Bearing1_4"):
        paths += files_in(data / name)
    for name in ("cwru", "phm2009", "hit", "adi", "ims-test2", FEMTO_RUN, "femto-runs"):
        found = files_in(data / name)
        paths += [found[0], found[len(found) // 2], found[-1]]
    for path in paths:
        yield str(path.relative_to(data)), partial(read_file, path)
    if files:
        for path in files_in(files):
            yield f"files/{path.relative_to(files)}", partial(read_file, path)


def extracted(inputs, **options):
    store = tempfile.mkdtemp(dir=".")
    te.extract(inputs, store, **ON_ONE_CORE, **options)
    table = te.read_store(store)
    return fields(table, "values", "flags", "feature_names", "channels", "rate") | {
        "rows": {name: np.asarray(table.rows[name]) for name in ("source", "start", "label")},
        "levels": table.marks["level"],
        "records": [fields(record, *RECORD_FIELDS) for record in table.recordings.values()],
        "failures": sorted(table.failures),
    }


def extract_jobs(data, files):
    cwru, adi = f"cwru:{data}/cwru", data / "adi/manifest.csv"
    for preset in ("mhde", "resonance"):
        job = partial(extracted, preset=preset)
        yield f"cwru, {preset}", partial(job, cwru, where={"load": [0]})
        yield f"adi resampled, {preset}", partial(job, adi, resample=12_000, where={"rpm": [1800]})
        yield f"ims, {preset}", partial(job, data / "ims", rate=IMS_RATE, hop=1024)
    yield "femto", partial(extracted, data / FEMTO_RUN)
    yield "phm2009", partial(extracted, f"phm2009:{data}/phm2009/spur 1", resample=20_000)


def trained(inputs, tests, **options):
    path = Path(tempfile.mkdtemp(dir="."), "trained.model")
    model = te.train(inputs, **ON_ONE_CORE, **options)
    model.save(path)
    with np.load(path) as archive:
        arrays = {name: archive[name] for name in archive if not name.endswith(".json")}
    verdicts = te.diagnose(path, tests, **ON_ONE_CORE)
    return fields(model, "rate", "file_rate", "channels", "units", "windows", "notes") | {
        "arrays": arrays,
        "verdicts": [verdict.to_dict() for verdict in verdicts],
    }


def train_jobs(data, files):
    cwru, adi = f"cwru:{data}/cwru", data / "adi/manifest.csv"
    strangers = [*files_in(data / "cwru-quirks"), *files_in(data / "mfpt")]
    on_cwru = partial(trained, cwru, where={"load": [0, 1]})
    yield "cwru", partial(on_cwru, [cwru, *strangers])
    yield "cwru, extension", partial(on_cwru, cwru, preset="mhde", head="extension")
    yield "adi", partial(trained, adi, adi, where={"load": [0]}, label_by="fault")


def evaluated(inputs, **options):
    return te.evaluate(inputs, **ON_ONE_CORE, **options).to_dict()


def compared(inputs, **options):
    rows = [row.to_dict() for row in te.compare(inputs, **ON_ONE_CORE, **options).rows]
    return [{name: row[name] for name in row if not name.endswith("seconds")} for row in rows]


def evaluate_jobs(data, files):
    cwru, adi = f"cwru:{data}/cwru", data / "adi/manifest.csv"
    on_cwru = partial(evaluated, cwru, preset="mhde", baseline=False, where={"load": [0, 1]})
    yield "cwru", partial(evaluated, cwru, where={"load": [0, 1]})
    for hold_out in ("load", "time", "random"):
        yield f"cwru by {hold_out}", partial(on_cwru, hold_out=hold_out)
    faults = {"fault": ["inner", "ball", "outer"], "load": [0]}
    yield "cwru by bearing", partial(on_cwru, hold_out="bearing", label_by="fault", where=faults)
    on_adi = partial(evaluated, adi, preset="mhde", baseline=False)
    yield "adi by rpm", partial(on_adi, hold_out="rpm", label_by="fault")
    yield "adi on one load", partial(on_adi, hold_out="load", train_on_one=True)
    grid = {"presets": ["mhde", "mhpe"], "heads": ["discriminant", "extension"], "snr": [None, 0]}
    yield "compare cwru", partial(compared, cwru, hold_out="load", where={"load": [0, 1]}, **grid)
    yield "compare adi", partial(compared, adi, where={"rpm": [1800]})


def split(inputs, **options):
    from torchentropy.lightning import RecordingsDataModule  # Slow, and only this group needs it.

    module = RecordingsDataModule(inputs, **options)
    module.setup()
    return fields(module, "classes", "channel_names", "sample_rate") | {
        "sources": [source.name for source in module.sources],
        "parts": {
            part: fields(windows, "recordings", "starts", "targets")
            for part, windows in module.datasets.items()
        },
    }


def splits_jobs(data, files):
    cwru, adi = f"cwru:{data}/cwru", data / "adi/manifest.csv"
    yield "cwru", partial(split, cwru)
    yield "cwru, one load", partial(split, cwru, where={"load": [0]}, hop=1024)
    yield "cwru by load", partial(split, cwru, split_by="load", test_groups=[1])
    yield "cwru by bearing", partial(split, cwru, split_by="bearing", label_by="fault")
    yield "adi", partial(split, adi, seed=1)
    yield "adi by rpm", partial(split, adi, split_by="rpm")


def monitored(inputs, **options):
    fleet = te.monitor(inputs, tempfile.mkdtemp(dir="."), **ON_ONE_CORE, **options)
    machines = [
        fields(machine, "name", "state", "has_ceased", "channels", "rate", "spectra")
        | {"readings": [reading.to_dict() for reading in machine.readings]}
        for machine in fleet.machines
    ]
    return {"machines": machines, "failures": sorted(fleet.failures)}


def monitor_jobs(data, files):
    yield "femto", partial(monitored, data / FEMTO_RUN, baseline=50, rate=FEMTO_RATE)
    shaft = {"rpm": 2000, "geometry": IMS_GEOMETRY}
    yield "ims-test2", partial(monitored, data / "ims-test2", baseline=20, rate=IMS_RATE, **shaft)
    yield "adi", partial(monitored, data / "adi/manifest.csv", baseline=6)


def analysed(inputs, **options):
    verdicts = te.analyse_bearing(inputs, device="cpu", **options)
    return [verdict.to_dict() | fields(verdict, "scores", "rpm") for verdict in verdicts]


def bearing_jobs(data, files):
    yield "cwru", partial(analysed, f"cwru:{data}/cwru")
    adi = sorted(data.glob("adi/*_1800_0.flac"))
    yield "adi", partial(analysed, adi, rpm=1800, geometry=ADI_GEOMETRY)
    hit = sorted(data.glob("hit/*_900.mat"))
    yield "hit", partial(analysed, hit, rpm=900, geometry=GEOMETRY_6205, rate=HIT_RATE)
    ims = files_in(data / "ims-test2")[::8]
    yield "ims-test2", partial(analysed, ims, rpm=2000, geometry=IMS_GEOMETRY, rate=IMS_RATE)
    yield "mfpt", partial(analysed, data / "mfpt", rpm=1500, orders=(3.245, 4.755, 5.112))


def facts_in(markup):
    """The numbers in a piece of HTML, and its names with a digit, such as those of files."""
    text = html.unescape(re.sub(r"<[^>]*>", " ", markup))
    words = (word.strip(".,:;()") for word in text.split())
    return [word for word in words if re.search(r"\d", word)]


def inspected(inputs, **options):
    folder = Path(tempfile.mkdtemp(dir="."))
    te.extract(inputs, folder / "store", **ON_ONE_CORE, **options)
    command("inspect", folder / "store", "--report", folder / "page.html")
    page = (folder / "page.html").read_text(encoding="utf-8")
    answer = re.findall(r'<p class="answer">(.*?)</p>', page, re.DOTALL)
    if not answer:
        raise ValueError("the page has no answer")
    changes = re.findall(r"<h2>Largest changes</h2>(.*?)</table>", page, re.DOTALL)
    rows = re.findall(r"<tr>(.*?)</tr>", "".join(changes), re.DOTALL)
    return {"answer": facts_in(" ".join(answer)), "changes": [facts_in(row) for row in rows]}


def inspect_jobs(data, files):
    yield "femto", partial(inspected, data / FEMTO_RUN, rate=FEMTO_RATE)
    yield "ims-test2", partial(inspected, data / "ims-test2", rate=IMS_RATE)
    yield "cwru", partial(inspected, f"cwru:{data}/cwru", where={"load": [0]})


GROUPS = {
    "read": read_jobs,
    "extract": extract_jobs,
    "train": train_jobs,
    "evaluate": evaluate_jobs,
    "splits": splits_jobs,
    "monitor": monitor_jobs,
    "bearing": bearing_jobs,
    "inspect": inspect_jobs,
}


def plain(value, key=None):
    """The value as JSON holds it, with sentences replaced by their number."""
    if key in WORDED:
        return len(value) if isinstance(value, list | tuple) else int(bool(value))
    if isinstance(value, Mapping):
        return {str(name): plain(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def run_groups(groups, data, files):
    """Write each group's results, failures and CPU time to a file in the working folder."""
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    for group in groups:
        start, results, failures = time.process_time(), {}, {}
        for name, job in GROUPS[group](data, files):
            try:
                results[name] = plain(job())
            except Exception:  # The other jobs still tell something.
                failures[name] = traceback.format_exc(limit=-3)
        outcome = {"results": results, "failures": failures, "seconds": time.process_time() - start}
        Path(f"{group}.json").write_text(json.dumps(outcome))


if __name__ == "__main__":
    names, data, *files = sys.argv[1:]
    run_groups(names.split(","), Path(data), Path(files[0]) if files else None)
