import json
import re

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.monitoring.plant import START, Logger
from tests.report.pages import opening
from torchentropy.cli import main


def test_exit_codes_tell_an_alarm_from_a_failure_and_a_refusal(tmp_path, capsys):
    pump, fan = Logger(tmp_path / "pump"), Logger(tmp_path / "fan")
    command = ["monitor", str(fan.folder), str(pump.folder), "--out", str(tmp_path / "out")]
    assert main(command) == 2
    pump.add(6), fan.add(6)
    assert main([*command, "--baseline", "5"]) == 0
    fan.add()[0].write_bytes(b"")
    assert main(command) == 1
    assert "failed: " in capsys.readouterr().err
    pump.add(1, 4)
    assert main(command) == 3
    first, second = capsys.readouterr().out.splitlines()[:2]
    assert (first.split()[:2], second.split()[:2]) == (["alarm", "pump"], ["error", "fan"])

    assert main([*command, "--json"]) == 3
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [row["state"] for row in rows[4:7]] == ["baseline", "ok", "alarm"]
    assert (len(rows), rows[0]["time"], rows[-1]["trend"]) == (14, START.isoformat(), None)
    assert rows[6]["trend"] > rows[6]["alarm_line"] > rows[6]["watch_line"] > rows[5]["trend"]


def test_the_page_and_the_run_name_the_first_alarm(tmp_path, capsys):
    pump = Logger(tmp_path / "a&b $x^$ <i>")
    pump.add(6), pump.add(1, decibels=-30)
    first, _ = pump.add(2, 4)
    page, runs = tmp_path / "page.html", tmp_path / "runs"
    options = ["--out", tmp_path / "out", "--baseline", 5, "--report", page, "--logdir", runs]
    assert main(["monitor", str(pump.folder), "--json", *map(str, options)]) == 3
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    text = page.read_text(encoding="utf-8")
    assert "Look at a&b" in opening(page)
    assert f"Alarm raised by 2024-03-01 13:00 ({first.name})" in text
    assert "<i>" not in text
    assert "//" not in re.sub(r'base64,[^"]*', "", text)
    events = EventAccumulator(str(runs / "monitoring-1")).Reload()
    tag = f"00 No. 1, {pump.folder.name}: alarm from step 8, {first.name}/1 trend (dB)"
    points = events.Scalars(tag)
    assert [point.step for point in points if point.value >= 0] == [1, 2, 3, 4, 5, 6, 8, 9]
    assert abs(points[-1].value - rows[-1]["trend"]) < 1e-4
    line = EventAccumulator(str(runs / "monitoring-1-alarm-line")).Reload().Scalars(tag)
    assert [point.value for point in line] == [3, 3]


@pytest.mark.slow
def test_the_page_names_every_alarm_and_gives_no_all_clear_while_it_learns(tmp_path):
    for name, severity in {"fan": 0, "mill": 3, "pump": 6}.items():
        machine = Logger(tmp_path / "plant" / name)
        machine.add(8), machine.add(3, severity)
    page = tmp_path / "page.html"
    command = [
        "monitor",
        *(tmp_path / "plant").iterdir(),
        "--out",
        tmp_path / "o",
        "--report",
        page,
    ]
    main([*map(str, command)])
    assert re.match(r"The present health of \w+, \w+ and \w+ is not known", opening(page))
    assert "pump: Its baseline ends" in opening(page)
    main([*map(str, command), "--baseline", "5"])
    assert opening(page).startswith("Look at pump first.")
    assert "Also in alarm: mill." in opening(page)
