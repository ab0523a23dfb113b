"""The commands for a GPU machine, as far as they run without one."""

import subprocess
import sys

import pytest
import torch

import torchentropy as te
from experiments import benchmark_gpu, check_gpu, extract_gpu


def test_the_benchmark_fills_its_tables(capsys, monkeypatch):
    monkeypatch.setattr(benchmark_gpu, "RESIDENT", {"mhde": 2})
    monkeypatch.setattr(benchmark_gpu, "STREAMED", {"mhde": 2})
    monkeypatch.setattr(benchmark_gpu, "PAIRS", [(te.TimeShift(2), te.Diversity())])
    benchmark_gpu.main(["--device", "cpu", "--quick"])
    lines = capsys.readouterr().out.splitlines()
    rows = [line for line in lines if line.startswith(("| `mhde`", "| time-shift"))]
    assert [row.count("|") - 1 for row in rows] == [5, 5, 7, 7, 7]


@pytest.mark.parametrize(("error", "status"), [(0, 0), (2e-3, 1), (float("nan"), 1)])
def test_extract_is_timed_and_passes_only_with_the_cpus_store(error, status, capsys, monkeypatch):
    def measure(archive, device, backend, honest=extract_gpu.measure):
        features, *rates = honest(archive, device, backend)
        features[-1, -1] += error if backend == "torch" else 0
        return features, *rates

    monkeypatch.setattr(extract_gpu, "FILES", 3)
    monkeypatch.setattr(extract_gpu, "measure", measure)
    assert extract_gpu.main(["--device", "cpu", "--gigabytes", "1e-4"]) == status
    output = capsys.readouterr().out
    assert output.count("| cpu |") == 2
    assert "in 12 windows" in output


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ([sys.executable, "-c", "print('fine')"], "passed"),
        ([sys.executable, "-c", "raise SystemExit(1)"], "FAILED"),
        (["no-such-sanitizer"], "NOT RUN"),
    ],
)
def test_only_a_step_that_ran_and_succeeded_passes(command, verdict, capsys):
    assert check_gpu.run_step("step", command, {}, 60) == (verdict == "passed")
    assert f"## step: {verdict}" in capsys.readouterr().out


def test_a_step_is_stopped_at_its_limit(capsys):
    assert not check_gpu.run_step(
        "step", [sys.executable, "-c", "import time; time.sleep(600)"], {}, 0.1
    )
    assert "STOPPED" in capsys.readouterr().out


@pytest.mark.slow
def test_the_checks_name_tests_that_exist(pytestconfig):
    named = {word for _, command, _ in check_gpu.checks() for word in command if "::" in word}
    code = "import sys, pytest, torch; torch.cuda.is_available = lambda: True; "
    code += "sys.exit(pytest.main())"
    command = [sys.executable, "-c", code, "--collect-only", "-q", *named]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert [name in done.stdout for name in named] == [True] * 3


def test_without_a_gpu_the_check_fails(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit, match="no CUDA GPU"):
        check_gpu.main()
