import re
import subprocess
import sys
from pathlib import Path


def test_the_benchmark_reports_a_ratio_for_each_peer():
    command = [sys.executable, "-m", "experiments.benchmark", "--quick", "--only", "peers"]
    table = subprocess.check_output(command, cwd=Path(__file__).parent.parent, encoding="utf-8")
    assert len(re.findall(r"(?m)µs \| \d+× \|$", table)) == 8
