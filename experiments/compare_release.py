"""Check that this tree gives the same results as another commit on real recordings.

    python -m experiments.compare_release --against COMMIT --data DIR [--only GROUP,...]
        [--files FOLDER] [--keep FOLDER]

DIR is the folder that the tests take from `TORCHENTROPY_DATA`. Each tree runs its jobs in one
process, through documented names and the command line alone. Numbers, states, labels and counts
must be equal, floats to within 1e-9 of their size. Wording and timings are left out. The exit code
is 1 if anything differs, or if a job fails in either tree.
"""

import argparse
import hashlib
import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from experiments import release_jobs
from experiments.release_jobs import GROUPS, files_in

ROOT = Path(__file__).resolve().parents[1]
JOBS = Path(release_jobs.__file__)
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
TOLERANCE = 1e-9
MOST_SHOWN = 5
ABSENT = "<absent>"


def run_tree(root, groups, args):
    """Each group's outcome, from a process that imports the package in `root`."""
    arguments = [",".join(groups), args.data]
    if args.files:
        arguments.append(args.files)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [sys.executable, "-P", JOBS, *arguments],
            env=os.environ | ONE_THREAD | {"PYTHONPATH": str(root)},
            cwd=folder,
            stdout=subprocess.DEVNULL,
            check=True,
        )
        return {group: json.loads(Path(folder, f"{group}.json").read_text()) for group in groups}


def git(*arguments):
    return subprocess.check_output(["git", *arguments], cwd=ROOT)


def kept_path(commit, group, args):
    """Where an outcome is kept. The name changes with the jobs and with the input files."""
    folders = [args.data]
    if args.files and group == "read":
        folders.append(args.files)
    inputs = [(path, path.stat().st_mtime_ns) for folder in folders for path in files_in(folder)]
    key = hashlib.sha256(JOBS.read_bytes() + repr(inputs).encode()).hexdigest()
    return args.keep / f"{commit[:12]}-{group}-{key[:12]}.json"


def run_commit(args):
    """Each group's outcome in the other commit, which runs only those that are not kept."""
    commit = git("rev-parse", "--verify", f"{args.against}^{{commit}}").decode().strip()
    paths = {}
    if args.keep:
        args.keep.mkdir(parents=True, exist_ok=True)
        paths = {group: kept_path(commit, group, args) for group in args.only}
    kept = {group: json.loads(path.read_text()) for group, path in paths.items() if path.exists()}
    missing = [group for group in args.only if group not in kept]
    if not missing:
        return kept
    with tempfile.TemporaryDirectory() as root:
        code = git("archive", commit, "torchentropy")
        subprocess.run(["tar", "-x", "-C", root], input=code, check=True)
        outcomes = run_tree(root, missing, args)
    for group, outcome in outcomes.items():
        if args.keep and not outcome["failures"]:
            unfinished = paths[group].with_suffix(f".{os.getpid()}.tmp")  # Runs may share a folder.
            unfinished.write_text(json.dumps(outcome))
            unfinished.replace(paths[group])
    return kept | outcomes


def leaves(value, place=""):
    """Each single value in nested results, with its place."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from leaves(item, f"{place}.{name}")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from leaves(item, f"{place}[{index}]")
    else:
        yield place, value


def is_same(before, now):
    if isinstance(before, float) and isinstance(now, float):
        both_nan = math.isnan(before) and math.isnan(now)
        return both_nan or math.isclose(before, now, rel_tol=TOLERANCE)
    return before == now


def report_group(group, before, now):
    """Print a group's differences. Return how many values were compared, and how many differ."""
    count = different = 0
    failed = before["failures"] | now["failures"]
    for tree, outcome in (("the other commit", before), ("this tree", now)):
        for name, cause in outcome["failures"].items():
            print(f"{group}, {name}: failed in {tree}\n{cause}")
    for name in before["results"] | now["results"]:
        if name in failed:
            continue
        old, new = (dict(leaves(outcome["results"].get(name))) for outcome in (before, now))
        pairs = {place: (old.get(place, ABSENT), new.get(place, ABSENT)) for place in old | new}
        places = [place for place, pair in pairs.items() if not is_same(*pair)]
        for place in places[:MOST_SHOWN]:
            print(f"{group}, {name}: {place} was {pairs[place][0]!r}, is {pairs[place][1]!r}")
        if len(places) > MOST_SHOWN:
            print(f"{group}, {name}: and {len(places) - MOST_SHOWN:,} more")
        count += len(pairs)
        different += len(places)
    return count, different + len(failed)


def group_names(text):
    names = list(dict.fromkeys(text.split(",")))
    if not set(names) <= set(GROUPS):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(GROUPS)}")
    return names


def existing_folder(text):
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a folder")
    return Path(text).resolve()


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--against", metavar="COMMIT", required=True)
    parser.add_argument("--data", type=existing_folder, required=True, help="the real recordings")
    parser.add_argument("--only", type=group_names, default=list(GROUPS), help=",".join(GROUPS))
    parser.add_argument("--files", type=existing_folder, help="a folder of more files to read")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the other commit's results")
    args = parser.parse_args(argv)

    before, now = run_commit(args), run_tree(ROOT, args.only, args)
    counts = {group: report_group(group, before[group], now[group]) for group in args.only}
    print("\n| Group | Values compared | Differences | CPU time of this tree |\n|---|---|---|---|")
    for group, (count, different) in counts.items():
        print(f"| {group} | {count:,} | {different:,} | {now[group]['seconds']:.1f} s |")
    return int(any(different for _, different in counts.values()))


if __name__ == "__main__":
    sys.exit(main())
