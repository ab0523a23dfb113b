"""Check the CUDA back end on a real GPU: parity tests, compute-sanitizer, then the timings.

    python -m experiments.check_gpu

Run it from the root of a checkout. It stops within 10 minutes, and fails unless every step passed.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from tempfile import TemporaryFile

import psutil
import torch

CHECK_SECONDS, ALL_SECONDS = 280, 585
BENCHMARK = "experiments.benchmark_gpu"
# They run one after another, with the card to themselves, in the time that the checks leave.
TIMINGS = ("experiments.extract_gpu", BENCHMARK)
# What the first must leave for the benchmark, whose first rows matter most.
SPARED_SECONDS = 60
TESTS = "tests/backends/cuda/test_gpu.py"
PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]


def checks():
    """Each check's command and its extra environment."""
    yield "parity of the kernels", [*PYTEST, f"{TESTS}::TestKernels"], {}
    yield "parity of torch on the GPU", [*PYTEST, f"{TESTS}::TestTorchOnGpu"], {}
    yield (
        "streams, feeding and faults",
        [*PYTEST, TESTS, "-k", "not (TestKernels or TestTorchOnGpu)"],
        {},
    )
    # This also compiles the CPU's kernels, which would take the timing past its limit.
    yield "every row of the benchmark", [sys.executable, "-m", BENCHMARK, "--quick"], {}
    path = os.pathsep.join([*os.get_exec_path(), "/usr/local/cuda/bin"])
    sanitizer = shutil.which("compute-sanitizer", path=path) or "compute-sanitizer"
    # cuda-bindings asks the driver for calls that it may not have, which is no fault.
    options = ["--error-exitcode", "1", "--report-api-errors", "no"]
    for tool in ("memcheck", "racecheck", "synccheck"):
        command = [sanitizer, "--tool", tool, *options, *PYTEST, f"{TESTS}::test_every_kernel"]
        # An overrun within torch's cache of memory would go unseen.
        yield f"compute-sanitizer {tool}", command, {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}


def run_step(name, command, environment, seconds):
    """Run a command, print what it said, and return whether it passed."""
    start = time.monotonic()
    with TemporaryFile("w+") as log:
        try:
            process = subprocess.Popen(
                command, stdout=log, stderr=log, env=os.environ | environment
            )
            verdict = "FAILED" if process.wait(seconds) else "passed"
        except FileNotFoundError:
            verdict = f"NOT RUN, as {command[0]} is not on the PATH"
        except subprocess.TimeoutExpired:
            # The sanitizer runs the tests as a child, which must stop too.
            for started in [*psutil.Process(process.pid).children(recursive=True), process]:
                started.kill()
            process.wait()
            verdict = "STOPPED at its time limit"
        log.seek(0)
        elapsed = time.monotonic() - start
        print(f"\n## {name}: {verdict} ({elapsed:.0f} s)\n\n{log.read()}", flush=True)
    return verdict == "passed"


def main(argv=None):
    argparse.ArgumentParser(description=__doc__.splitlines()[0]).parse_args(argv)
    if not torch.cuda.is_available():
        sys.exit("torch finds no CUDA GPU, so there is nothing to check")
    end = time.monotonic() + ALL_SECONDS
    steps = list(checks())
    with ThreadPoolExecutor(len(steps)) as pool:
        passed = list(pool.map(lambda step: run_step(*step, CHECK_SECONDS), steps))
    for module, deadline in zip(TIMINGS, (end - SPARED_SECONDS, end), strict=True):
        seconds = deadline - time.monotonic()
        passed.append(run_step(module, [sys.executable, "-m", module], {}, seconds))
    print(f"{sum(passed)} of {len(passed)} steps passed")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
