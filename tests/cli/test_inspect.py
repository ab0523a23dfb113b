from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from torchentropy.cli import main


def test_the_femto_run_to_failure_shows_as_a_trend(real_data, tmp_path):
    store, logdir = str(tmp_path / "store"), tmp_path / "runs"
    assert main(["extract", str(real_data / "femto" / "Bearing2_7"), "--out", store]) == 0
    assert main(["inspect", store, "--logdir", str(logdir)]) == 0
    [run] = logdir.iterdir()
    trend = EventAccumulator(str(run)).Reload().Scalars("trend by recording/mhde.ch0.node1")
    assert [point.step for point in trend] == list(range(230))
    assert trend[-1].value < min(point.value for point in trend[:200]) / 2


def test_it_needs_a_store_and_somewhere_to_write(tmp_path, capsys):
    assert main(["inspect", str(tmp_path)]) == 2
    assert "--logdir" in capsys.readouterr().err
    assert main(["inspect", str(tmp_path), "--report", str(tmp_path / "page.html")]) == 2
    assert "is not a store" in capsys.readouterr().err
