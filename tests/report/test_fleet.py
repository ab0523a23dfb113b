import re
import subprocess
import sys
from base64 import b64decode
from dataclasses import replace
from datetime import datetime, timedelta
from html import unescape

import numpy as np
import pytest
from matplotlib.dates import date2num

import torchentropy as te
from tests.monitoring.plant import START, Logger
from tests.report.pages import Html, opening, read_run
from torchentropy.common.notes import Note
from torchentropy.monitoring.notes import MachineNote
from torchentropy.monitoring.results import Fleet, Machine, Reading
from torchentropy.report import publish_fleet
from torchentropy.report.pages import fleet as fleet_module
from torchentropy.report.pages.fleet import fleet_page
from torchentropy.report.plots.style import drawing
from torchentropy.report.plots.trends import trend_tiles
from torchentropy.report.runs.fleet import log_fleet
from torchentropy.report.tensorboard import BoardRun


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    """A pump with a stated bearing in alarm, a mill in alarm with a dead sensor, a ceased fan."""
    folder = tmp_path_factory.mktemp("plant")
    pump, mill, fan = (Logger(folder / name) for name in ("pump", "mill", "<fan>"))
    pump.add(12), pump.add(3, severity=4), fan.add(7)
    mill.add(12)
    alarm, _ = mill.add(2, severity=3)
    mill.write(np.zeros(12_000))
    bearing = {"rpm": 1772, "geometry": (9, 7.94, 39.04), "signal_unit": "g"}
    te.monitor(pump.folder, folder / "out", 5, **bearing)
    fleet = te.monitor([pump.folder, mill.folder, fan.folder], folder / "out", 5)
    alarm.unlink()
    publish_fleet(fleet, report=folder / "page.html")
    return fleet, folder / "page.html"


def parts_of(page, rank):
    """The parts of one machine's section, by their headings."""
    html = page.read_text(encoding="utf-8").partition(f'id="machine-{rank}"')[2]
    parts = re.findall(r"<h3>(.*?)</h3>(.*?)(?=<h3>|$)", html.partition("</section>")[0], re.DOTALL)
    return {unescape(title): Html(body) for title, body in parts}


@pytest.mark.slow
def test_the_table_gives_each_finding_with_a_colour_and_a_link(plant):
    fleet, page = plant
    html = page.read_text(encoding="utf-8")
    rows = re.findall(r"<tr>.*?</tr>", html.partition("</table>")[0])[1:]
    for machine, row in zip(fleet.machines, rows, strict=True):
        facts = machine.finding, machine.when(machine.since), machine.next_step, machine.recency
        assert Html(row).texts == [machine.name, machine.state, *facts]
        assert f'class="badge {machine.state}"' in row
        [link] = Html(row).links
        heading = html.partition(f'id="{link[1:]}"')[2].partition("</header>")[0]
        assert f"<h2>{machine.name} " in unescape(heading)
        assert machine.headline in unescape(heading)
    assert all(f"\n{name}: " in opening(page) for name in ("mill", "<fan>"))


@pytest.mark.slow
def test_a_work_order_has_trends_spectra_and_waveforms_under_the_machines_name(plant):
    parts = parts_of(plant[1], 1)
    titles = ["Trends", "Velocity spectrum", "Waveform", "Envelope spectrum"]
    assert [*parts] == [f"pump: {title}" for title in titles]
    trends, spectra, waveforms, _ = (part.figures for part in parts.values())
    indicators = {"Trend (dB)", "Velocity (dB)", "Peak (dB)", "Velocity (mm/s)", "Entropy trend"}
    assert indicators <= set().union(*trends)
    marks = {"Newest", "Raised the alarm", "baseline", "mm/s RMS", "1×", "outer race 3.58×"}
    assert [marks <= texts for texts in spectra] == [True, True]
    assert [texts & marks for texts in waveforms] == [{"Newest"}, {"Raised the alarm"}]


@pytest.mark.slow
def test_the_page_says_what_is_unknown_or_gone(plant):
    fleet, page = plant
    parts = parts_of(page, 2)
    spectrum = parts["mill: Velocity spectrum"]
    assert re.search("No speed is known.*unit is unknown", "".join(spectrum.texts))
    assert not {"1×", "mm/s RMS"} & spectrum.figures[0]
    assert fleet.machines[1].raised_by.label in "".join(parts["mill: Not drawn"].texts)
    assert "no recordings" in parts_of(page, 3)["<fan>: Trends"].figures[0]


@pytest.mark.slow
def test_on_a4_a_chart_has_8_points_and_stays_with_its_machines_name(plant):
    html = plant[1].read_text(encoding="utf-8")
    across = (210 - 2 * int(re.search(r"@page { margin: (\d+)mm", html)[1])) / 25.4 * 72
    # A phone's rules and figures must not reach a sheet.
    assert ("@media (max-width: 720px)" in html, "<source" in html) == (False, False)
    assert re.search(r"\.part { break-inside: avoid", html.partition("@media print")[2])
    parts = re.findall(
        r'<div class="part">\n<h3>(.*?)(?=<div class="part">|</section>)', html, re.S
    )
    assert sum(part.count("<img") for part in parts) == html.count("<img")
    for part in parts:
        room = (across - 10) / 2 if 'class="tiles"' in part else across
        for image in re.findall(r'<img[^>]*base64,([^"]*)', part):
            svg = b64decode(image).decode()
            size = min(map(float, re.findall(r"font(?:-size)?:[ \w]*?([\d.]+)px", svg)))
            assert size * room / float(re.search(r'width="([\d.]+)pt', svg)[1]) >= 8


@pytest.mark.parametrize(("age", "lag", "gap"), [(20, 0, 20), (5_000, 12, 12), (5_000, 900, 4.5)])
def test_a_ceased_machines_chart_runs_on_to_now_or_to_the_fleets_newest(age, lag, gap):
    readings = [Reading("fan", "", START + timedelta(day), "ok", 0.1) for day in range(10)]
    machine = Machine("fan", "ceased", "", readings, has_ceased=True, age=timedelta(age))
    with drawing():
        [axes] = trend_tiles(machine, (), lag)["Trend (dB)"].axes
    assert axes.get_xlim()[1] == pytest.approx(date2num(readings[-1].time) + gap, abs=1e-6)


def test_a_large_fleet_draws_its_worst_and_loses_no_machine_or_warning(monkeypatch):
    monkeypatch.setattr(fleet_module, "machine_figures", lambda machine, *_: [machine.name])
    readings = [Reading("", "a.wav", None, "ok")]
    states = ["alarm"] * 30 + ["ok"] * 170
    machines = [
        Machine(f"m{at}", state, "", readings, warning="Dead." if state == "alarm" else None)
        for at, state in enumerate(states)
    ]
    page = fleet_page(Fleet(machines, {}, []), has_wide_charts=True)
    table, more, *groups, _ = page.sections
    assert [row[0].anchor for row in table.rows] == [group.anchor for group in groups]
    assert [group.title in group.parts for group in groups] == [True] * 30 + [False] * 170
    told = [*page.cautions[:-1], *(text for [text] in more.rows)]
    assert told == [f"m{at}: Dead." for at in range(30)]


def test_a_machines_section_says_each_note_once(monkeypatch):
    monkeypatch.setattr(fleet_module, "machine_figures", lambda *_: [])
    notes = [Note(MachineNote.RENEWAL_CHECKED, "First."), Note(MachineNote.NEW_SPEED, "Second.")]
    readings = [Reading("pump", "a.wav", None, "ok")]
    pump = Machine("pump", "ok", "", readings, notes=notes, details="Evidence. First.")
    *_, group, _ = fleet_page(Fleet([pump], {}, []), has_wide_charts=True).sections
    assert [" ".join(group.paragraphs).count(note) for note in notes] == [1, 1]


def tensorboards_order(tag):
    """It compares numbers by their values, and puts them before any other sign."""
    parts = re.findall(r"\d+|\D", tag)
    return [(0, int(part)) if part.isdigit() else (1, ord(part)) for part in parts]


@pytest.mark.slow
def test_tensorboard_opens_on_the_newest_runs_worst_machine(tmp_path):
    def machine(name):
        return Machine(name, "ok", "", [Reading(name, "a.wav", datetime(2024, 1, 1), "ok", 0.1)])

    for number, names in enumerate(["ab", "ba", "ab"], 1):
        worst, other = map(machine, names)
        publish_fleet(Fleet([replace(worst, state="alarm"), other], {}, []), logdir=tmp_path)
        runs = [read_run(tmp_path / f"monitoring-{at + 1}").Tags() for at in range(number)]
        for kind in ("scalars", "tensors", "images"):
            tags = sorted((tag for run in runs for tag in run[kind]), key=tensorboards_order)
            assert set(tags[: len(runs[-1][kind])]) == set(runs[-1][kind])
            assert len(set(tags)) == len(tags)
        assert f"No. 1, {worst.name}: alarm" in min(runs[-1]["scalars"], key=tensorboards_order)


def test_tensorboard_has_the_lines_of_every_indicator(tmp_path):
    reading = Reading("fan", "a.wav", None, "alarm", 0.1, 1, 3, velocity=12, peak=0)
    with BoardRun(tmp_path, "monitoring") as run:
        log_fleet(Fleet([Machine("fan", "alarm", "", [reading])], {}, []), run)
    lines = read_run(tmp_path / "monitoring-1-alarm-line")
    assert [lines.Scalars(tag)[0].value for tag in sorted(lines.Tags()["scalars"])] == [3, 10, 10]


def test_a_run_is_numbered_above_those_that_are_left(tmp_path):
    for name in ("monitoring-7", "monitoring-8-alarm-line", "monitoring-other-20"):
        (tmp_path / name).mkdir()
    with BoardRun(tmp_path, "monitoring") as run:
        assert run.folder.name == "monitoring-9"


def test_a_note_is_placed_by_its_kind_and_not_by_its_words():
    notes = [
        Note(MachineNote.RESAMPLED, "First."),
        Note(MachineNote.BASELINE_RISES, "Second."),
        Note(MachineNote.SOME_UNDATED, "baseline-resampled.wav has no time."),
    ]
    fleet = Fleet([Machine("pump", "ok", "", notes=notes)], {}, ["plant"])
    page = fleet_page(fleet, has_wide_charts=True)
    assert [note for note in notes if note in page.about] == ["First."]
    assert page.cautions == ["pump: Second."]


@pytest.mark.slow
def test_a_page_alone_imports_neither_tensorboard_nor_the_classifiers(tmp_path):
    program = """
import sys
from torchentropy.report import publish_fleet
assert "matplotlib" not in sys.modules
from torchentropy.monitoring.results import Fleet, Machine
publish_fleet(Fleet([Machine("pump", "ok", "")], {}, ["plant"]), report=sys.argv[1])
assert not {"tensorboard", "sklearn"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program, tmp_path / "page.html"], check=True)
    assert "pump" in (tmp_path / "page.html").read_text(encoding="utf-8")
