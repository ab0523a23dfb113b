import numpy as np
import pytest

import torchentropy as te


@pytest.fixture
def examine(tmp_path):
    """Analyse a machine's signal in its noise, and any other rows, at a speed that is 1% wrong."""

    def run(machine, x, *rows, **options):
        np.save(tmp_path / "x.npy", np.stack([x + machine.noise(), *rows]))
        given = {"rpm": 1.01 * machine.rpm, "geometry": machine.geometry, "rate": machine.rate}
        [verdict] = te.analyse_bearing(tmp_path / "x.npy", **given | options)
        assert bool(verdict.doubts) == (verdict.verdict == "suspect")
        assert verdict.limits[: len(verdict.doubts)] == verdict.doubts
        return verdict

    return run
