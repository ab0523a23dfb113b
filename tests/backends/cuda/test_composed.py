"""Composed views hand their series to the cuda kernels."""

import pytest
from numpy.testing import assert_allclose

import torchentropy as te
from tests import oracle
from tests.backends.contract.cases import noise


@pytest.mark.slow
def test_composed_views_run_on_the_kernels_of_others(plug_in, emulated):
    plug_in(emulated)
    windows, measure = noise(2, 2, 101), te.Dispersion()
    for view in (
        te.Hierarchical(1, each=te.Composite(2)),
        te.WaveletPacket(1),
        te.Envelope(),
        te.RefinedComposite(3, moment="variance"),
        te.TimeShift((1, 3), refined=True),
    ):
        extractor = te.Extractor([(view, measure)], backend="cuda")
        expected = oracle.features(windows, view, measure, center=True)
        assert_allclose(extractor(windows), expected, atol=1e-9)
