import re
import subprocess
import sys
from pathlib import Path

from experiments import sweep


def test_the_benchmark_reports_a_ratio_for_each_peer():
    command = [sys.executable, "-m", "experiments.benchmark", "--quick", "--only", "peers"]
    table = subprocess.check_output(command, cwd=Path(__file__).parent.parent, encoding="utf-8")
    assert len(re.findall(r"(?m)µs \| \d+× \|$", table)) == 8


def test_the_sweep_times_every_input(capsys):
    sweep.main(["--works", "spectrum", "--turns", "1", "--seconds", "0.001"])
    name, *figures = capsys.readouterr().out.splitlines()[-1].strip("| ").split(" | ")
    assert name == "`spectrum`"
    assert len(figures) == len(sweep.INPUTS)
    assert all(float(figure.replace(",", "")) > 0 for figure in figures)
