import pytest

from experiments import sweep


@pytest.mark.slow
def test_the_sweep_times_every_input(capsys):
    sweep.main(["--works", "spectrum", "--turns", "1", "--seconds", "0.001"])
    name, *figures = capsys.readouterr().out.splitlines()[-1].strip("| ").split(" | ")
    assert name == "`spectrum`"
    assert len(figures) == len(sweep.INPUTS)
    assert all(float(figure.replace(",", "")) > 0 for figure in figures)
