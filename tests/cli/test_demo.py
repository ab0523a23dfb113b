import contextlib
import io
import json
import re
import shlex
import subprocess
import sys
import time
from datetime import datetime
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import psutil
import pytest

from tests.report.pages import opening, read_page
from torchentropy.cli import main

pytestmark = pytest.mark.slow

ALL_ROWS = json.dumps({"sliceSize": 10, "allowedStatuses": ["STATUS_UNKNOWN"]})


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "with a space"
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert main(["demo", "--out", str(folder), "--device", "cpu"]) == 0
    return out.getvalue()


def test_it_says_what_it_did(output):
    assert "SIMULATED" in output
    assert re.search(r"[\d,]+ windows/s on cpu \(back end: numba\)", output)
    for classifier in ("extension classifier", "random forest"):
        assert float(re.search(rf"{classifier} +([\d.]+)%", output)[1]) > 90


def test_it_shows_an_alarm(output):
    since = re.search(r"(?m)^alarm +pump .*Damage to the outer race, since (\d+ \w+ \d+)", output)
    assert 1 <= (datetime.now() - datetime.strptime(since[1], "%d %B %Y")).days <= 12
    assert "days old" not in output
    assert re.search(r"(?m)^alarm +fan .*suggests unbalance", output)
    assert re.search(r"(?m)^ok +motor", output)


def test_the_printed_report_is_there(output):
    path = Path(url2pathname(urlparse(re.search(r"file:\S+", output)[0]).path))
    opening, _, rest = path.read_text(encoding="utf-8").partition("<nav>")
    accuracy = re.search(r"extension classifier +([\d.]+%)", output)[1]
    assert "SIMULATED" in opening
    assert f"{accuracy} of the windows" in opening
    assert '<th scope="row">Entropy</th>' in rest
    assert "SIMULATED" in path.with_name("monitoring.html").read_text(encoding="utf-8")


def test_the_pages_tell_their_subject_and_lead_to_each_other(output):
    report = Path(url2pathname(urlparse(re.search(r"file:\S+", output)[0]).path))
    assert "bearing" in re.search("<h1>.*</h1>", report.read_text(encoding="utf-8"))[0]
    assert re.search("trained on 16 recordings.* 1797 rpm.* 12 others.* 1830 rpm", opening(report))
    assert "monitoring.html" in read_page(report).links
    assert "report.html" in read_page(report.with_name("monitoring.html")).links


def test_the_printed_command_serves_the_run(output):
    command = [*shlex.split(output.splitlines()[-1]), "--host", "127.0.0.1", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = next(
                found[1] for line in server.stderr if (found := re.search(r"1:(\d+)/", line))
            )
            for _ in range(300):
                with contextlib.closing(HTTPConnection("127.0.0.1", int(port))) as connection:
                    connection.request("POST", "/data/plugin/hparams/session_groups", ALL_ROWS)
                    rows = json.load(connection.getresponse())["sessionGroups"]
                    if sum(bool(row["metricValues"]) for row in rows) == 3:
                        break
                time.sleep(0.1)
        finally:
            for process in [*psutil.Process(server.pid).children(), server]:
                process.kill()
    shown = {
        row["hparams"]["recipe"]: f"{metric['value']:.1%}"
        for row in rows
        for metric in row["metricValues"]
        if metric["name"]["tag"] == "accuracy"
    }
    assert len(shown) == 3
    assert shown["mhde + forest"] == re.search(r"random forest +([\d.]+%)", output)[1]
    assert all({"split", "data"} < row["hparams"].keys() for row in rows)


def test_it_needs_no_optional_package(tmp_path):
    optional = ["h5py", "nptdms", "pyuff", "pooch", "dask", "distributed", "cuda"]
    code = (
        f"import sys; sys.modules.update(dict.fromkeys({optional}))\n"
        "from torchentropy.cli import main; sys.exit(main())"
    )
    command = [sys.executable, "-c", code, "demo", "--device", "cpu", "--out", tmp_path]
    assert "12 of 12 recordings" in subprocess.check_output(command, text=True)


def test_a_folder_with_files_in_it_is_left_alone(tmp_path, capsys):
    (tmp_path / "report.html").write_text("mine")
    assert main(["demo", "--out", str(tmp_path)]) == 2
    assert "is not an empty folder" in capsys.readouterr().err
    assert (tmp_path / "report.html").read_text() == "mine"
