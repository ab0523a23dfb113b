"""The commands for a GPU machine, as far as they run without one."""

import subprocess
import sys
from types import SimpleNamespace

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


@pytest.mark.parametrize(
    ("spoilt", "error", "status"),
    [("mhde", 0, 0), ("mhde", 2e-3, 1), ("resonance", float("nan"), 1)],
)
def test_extract_is_timed_and_passes_only_with_the_cpus_stores(
    spoilt, error, status, capsys, monkeypatch
):
    def measure(archive, preset, device, backend, honest=extract_gpu.measure):
        features, *runs = honest(archive, preset, device, backend)
        if (preset, backend) == (spoilt, "torch"):
            features[-1, -1] += error
        return features, *runs

    monkeypatch.setattr(extract_gpu, "FILES", 4)
    monkeypatch.setattr(extract_gpu, "measure", measure)
    assert extract_gpu.main(["--device", "cpu", "--gigabytes", "1e-4"]) == status
    output = capsys.readouterr().out
    assert output.count("| cpu |") == 4
    assert output.count("in 12 windows") == 2


def test_the_rate_once_started_leaves_out_the_start():
    whole_runs, quarter_runs = [(4000, 8.0), (4000, 2.0)], [(1000, 1.25), (1000, 1.5)]
    assert extract_gpu.figures(whole_runs, quarter_runs) == ("500", "2,000", "4,000", "1.00")
    assert extract_gpu.figures(whole_runs, [(1000, 2.0)])[2] == "too short to tell"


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
        check_gpu.main([])


def test_asking_for_help_starts_no_check(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.delattr(check_gpu, "run_step")
    with pytest.raises(SystemExit, match="0"):
        check_gpu.main(["--help"])
    assert "usage:" in capsys.readouterr().out


def test_the_timings_get_the_time_that_the_checks_leave(monkeypatch):
    clock, limits = [0], {}

    def run_step(name, command, environment, seconds):
        limits[name] = seconds
        clock[0] = clock[0] + seconds if name in check_gpu.TIMINGS else 100
        return True

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(check_gpu, "run_step", run_step)
    monkeypatch.setattr(check_gpu, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    assert check_gpu.main([]) == 0
    assert [limits[name] for name in check_gpu.TIMINGS] == [425, 60]
    assert clock[0] < 600
