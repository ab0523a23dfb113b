"""Time every measure, view and preset on every kind of input, to find the slow corners.

    python -m experiments.sweep [--against COMMIT] [--recording FILE] [--device cuda]

It prints Markdown tables. Each tree is timed in a process of its own, on one thread, and the trees
take turns. A figure is the least CPU time of its turns; on a GPU it is the least time on the clock.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import torch

import torchentropy as te
import torchentropy.functional as F
from torchentropy.data.simulate import simulate_bearing
from torchentropy.features import PRESET_NAMES

ROOT = Path(__file__).resolve().parents[1]
LENGTH = 2048
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}

LINEAR_FUNCTIONS = [
    f"{measure}_entropy"
    for measure in (
        *("diversity", "permutation", "weighted_permutation", "amplitude_aware", "dispersion"),
        *("fluctuation_dispersion", "fuzzy_dispersion", "slope", "increment", "bubble"),
        *("attention", "spectral", "phase"),
    )
]
PAIRWISE_FUNCTIONS = [
    f"{measure}_entropy" for measure in ("sample", "approximate", "fuzzy", "multivariate_sample")
]
# The presets cover the other views.
VIEWS = ["Composite", "RefinedComposite", "TimeShift", "BlockVariance"]
OTHER_FUNCTIONS = ["multivariate_dispersion_entropy", "lempel_ziv_complexity", "upemd"]
WORKS = [*LINEAR_FUNCTIONS, *PAIRWISE_FUNCTIONS, *OTHER_FUNCTIONS, *VIEWS, *PRESET_NAMES]
TWO_CHANNELS = {work for work in WORKS if work.startswith(("multivariate", "mv")) or "imv" in work}
# Their time grows with the square of the length, so their long series is shorter.
PAIRWISE = {*PAIRWISE_FUNCTIONS, "mhfe", "mhse", "mfe", "mse", "mvmse"}

#: How each input differs from a batch of windows of 2048 float32 samples of white noise.
INPUTS = {
    "noise": {},
    "float64": {"dtype": "float64"},
    "int16": {"dtype": "int16"},
    "smooth": {"signal": "smooth"},
    "quantised": {"signal": "quantised"},
    "bearing": {"signal": "bearing"},
    "256": {"length": 256},
    "long": {"length": 2**20},
    "alone": {"count": 1},
}

FIRST_RESULT = """
import time, numpy as np, torch
start = time.perf_counter()
import torchentropy as te, torchentropy.functional as F
x = np.random.default_rng(0).standard_normal((1, 2, 2048), np.float32)
{call}
print(time.perf_counter() - start)
"""
FIRST_CALLS = {
    "`mhde`": "te.preset('mhde')(x)",
    "`diagnosis`": "te.preset('diagnosis')(x)",
    "`sample_entropy`": "F.sample_entropy(x)",
}


def samples(count, channels, length, signal="noise", dtype="float32", recording=None):
    rng, shape = np.random.default_rng(0), (count, channels, length)
    if signal == "smooth":
        x = np.sin(np.arange(length) / 97 + rng.uniform(0, 6, (count, channels, 1)))
    elif signal == "bearing":
        x = np.resize(np.load(recording), shape)
    else:
        x = rng.standard_normal(shape, np.float32)
        x = np.round(2 * x) if signal == "quantised" else x
    return (3000 * x if dtype == "int16" else x).astype(dtype)


def serve(device, recording):
    """Answer each line, a work and an input, with the seconds that 2048 time steps take."""

    def seconds(function, x, repeats=1):
        clock = time.process_time if device == "cpu" else time.perf_counter
        start = clock()
        for _ in range(repeats):
            result = function(x)
        result.cpu()
        return (clock() - start) / repeats

    last = None
    for line in sys.stdin:
        work, name, budget = json.loads(line)
        if not (work in PRESET_NAMES or hasattr(te if work in VIEWS else F, work)):
            print(np.nan, flush=True)  # An earlier commit lacks it.
            continue
        if line != last:
            if work in VIEWS:
                function = partial(F.entropies, view=getattr(te, work)(), measure=te.Dispersion())
            else:
                function = te.preset(work) if work in PRESET_NAMES else getattr(F, work)
            options = {"length": LENGTH, **INPUTS[name]}
            length, count = options.pop("length"), options.pop("count", None)
            if name == "long" and (work in PAIRWISE or "upemd" in work):
                length = 2**14 if work in PAIRWISE else 2**17

            def make(count, length=length, options=options, work=work):
                x = samples(
                    count, 1 + (work in TWO_CHANNELS), length, recording=recording, **options
                )
                return x if device == "cpu" else torch.from_numpy(x).to(device)

            seconds(function, make(1, min(length, LENGTH)))  # Compiles.
            few = make(count or max(1, 4 * LENGTH // length))
            each = max(seconds(function, few) / len(few), 1e-7)
            x = make(count or int(np.clip(budget / each, 1, max(1, 2**22 // length))))
            repeats, last = int(np.clip(budget / (each * len(x)), 1, 50)), line
        print(seconds(function, x, repeats) * LENGTH / (len(x) * length), flush=True)


class Tree:
    """A copy of the package, and a process that times it."""

    def __init__(self, root, stack, arguments):
        self.root = root
        self.environment = os.environ | ONE_THREAD | {"PYTHONPATH": str(root)}
        command = [sys.executable, "-P", __file__, "--serve", *arguments]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        self.timer = stack.enter_context(subprocess.Popen(command, env=self.environment, **pipes))

    def time(self, *case):
        print(json.dumps(case), file=self.timer.stdin)
        return float(self.timer.stdout.readline())

    def python(self, *arguments, **variables):
        command, environment = [sys.executable, "-P", *arguments], self.environment | variables
        return subprocess.run(command, env=environment, check=True, capture_output=True).stdout


@contextmanager
def started(against=None, recording=None, device="cpu"):
    """This tree and, if given, that of the commit `against`; and a temporary folder."""
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder, roots = Path(name), [ROOT]
        if against:
            code = subprocess.check_output(["git", "archive", against, "torchentropy"], cwd=ROOT)
            subprocess.run(["tar", "-x", "-C", folder], input=code, check=True)
            roots.append(folder)
        bearing = te.read(recording) if recording else simulate_bearing("inner", seed=0)
        np.save(folder / "bearing.npy", bearing.samples[0])
        arguments = ["--device", device, "--recording", str(folder / "bearing.npy")]
        yield [Tree(root, stack, arguments) for root in roots], folder


def print_table(header, rows):
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def figure(value):
    return f"{value:,.{1 if value < 100 else 0}f}"


def sweep(trees, works, turns, budget):
    """Microseconds as (work, input, tree)."""
    times = np.empty((len(works), len(INPUTS), turns, len(trees)))
    for row, work in enumerate(works):
        for column, name in enumerate(INPUTS):
            for turn in range(turns):
                times[row, column, turn] = [tree.time(work, name, budget) for tree in trees]
    return 1e6 * times.min(axis=2)


def rows_of(works, values):
    for work, row in zip(works, values, strict=True):
        if not np.isnan(row).all():
            yield [f"`{work}`", *map(figure, row)]


def first_results(trees, folder):
    for name, call in FIRST_CALLS.items():
        code, row = FIRST_RESULT.format(call=call), [name]
        for tree in trees:
            cache = tempfile.mkdtemp(dir=folder)
            waits = [float(tree.python("-c", code, NUMBA_CACHE_DIR=cache)) for _ in range(2)]
            row += [f"{wait:.1f} s" for wait in waits]
        yield row


def commands(trees, folder, turns):
    (folder / "files").mkdir()
    for index, x in enumerate(samples(20, 1, 1000 * LENGTH)):
        np.save(folder / "files" / f"{index}.npy", x[0])
    for preset in ("mhde", "diagnosis"):
        waits = np.empty((turns + 1, len(trees)))
        for turn, number in np.ndindex(waits.shape):
            options = ["--preset", preset, "--out", str(folder / f"{preset}-{turn}-{number}")]
            start = time.perf_counter()
            trees[number].python("-m", "torchentropy", "extract", str(folder / "files"), *options)
            waits[turn, number] = time.perf_counter() - start
        yield f"`{preset}`", *(f"{wait:.1f} s" for wait in waits.min(axis=0))


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--against", metavar="COMMIT", help="also time this commit")
    parser.add_argument("--recording", help="a real recording, in place of a simulated bearing")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--works", nargs="+", choices=WORKS, help="only these, and no commands")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.02, help="of work in a turn")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args(argv)
    if args.serve:
        return serve(args.device, args.recording)

    works, names = args.works or WORKS, ["now", args.against] if args.against else ["now"]
    with started(args.against, args.recording, args.device) as (trees, folder):
        times = sweep(trees, works, args.turns, args.seconds)
        tables = {"µs": times[..., 0]}
        if args.against:
            tables[f"× {args.against}"] = times[..., 1] / times[..., 0]
        for title, values in tables.items():
            print_table([title, *INPUTS], rows_of(works, values))
        if not args.works:
            waits = [f"{kind}, {tree}" for tree in names for kind in ("New install", "New process")]
            print_table(["First result", *waits], first_results(trees, folder))
            print_table(["`extract`, 20,000 windows", *names], commands(trees, folder, 1))


if __name__ == "__main__":
    main()
