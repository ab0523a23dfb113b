import pytest

from tests.report.pages import opening, read_page, read_run, shown_text
from torchentropy.cli import main


@pytest.mark.slow
def test_the_femto_run_to_failure_is_told_by_its_file(real_data, tmp_path):
    store, page = str(tmp_path / "store"), tmp_path / "page.html"
    assert main(["extract", str(real_data / "femto" / "Bearing2_7"), "--out", store]) == 0
    assert main(["inspect", store, "--logdir", str(tmp_path / "runs"), "--report", str(page)]) == 0
    assert opening(page).startswith("At acc_00226.csv, the level of ch0 rises by 23 dB")
    levels, _, features, *_ = read_page(page).figures
    assert {"Change 1 at acc_00226.csv", "level of ch0", "level of ch1"} <= levels
    assert "mhde.ch0.node1 (1.6 to 3.2 kHz)" in features
    events = read_run(tmp_path / "runs" / "mhde-features-1")
    assert shown_text(events, "Answer").texts[0].startswith("At acc_00226.csv")
    trend = events.Scalars("00 Largest change: step 226, acc_00226.csv/level of ch0 (dB)")
    assert [point.step for point in trend] == list(range(1, 231))
    assert trend[225].value > trend[224].value + 15


def test_it_needs_a_store_and_somewhere_to_write(tmp_path, capsys):
    assert main(["inspect", str(tmp_path)]) == 2
    assert "--logdir" in capsys.readouterr().err
    assert main(["inspect", str(tmp_path), "--report", str(tmp_path / "page.html")]) == 2
    assert "is not a store" in capsys.readouterr().err
