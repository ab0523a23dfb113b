import subprocess
import sys

import pytest

from torchentropy.common.notes import Note
from torchentropy.monitoring.notes import MachineNote
from torchentropy.monitoring.results import Fleet, Machine
from torchentropy.report.pages.fleet import fleet_page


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
