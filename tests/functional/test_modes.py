"""Entropies of UPEMD's modes, which the dispatch puts together from two operations."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import torchentropy as te
import torchentropy.functional as F
from tests import oracle
from torchentropy.backends import composing

WINDOWS = np.random.default_rng(3).standard_normal((3, 2, 200)) + 5
BACKENDS = pytest.mark.parametrize("backend", ["torch", "numba"])


@BACKENDS
@pytest.mark.parametrize(
    ("view", "measure"),
    [
        (te.Modes(3, sifts=3), te.Dispersion()),
        (te.Modes(2, te.Multiscale(3), sifts=2, phases=2), te.AmplitudeAware(pooled=True)),
        (te.Modes(2, te.Modes(1, sifts=1), sifts=1, amplitude=0.5), te.Permutation()),
    ],
)
def test_modes_match_the_oracle(view, measure, backend):
    extractor = te.Extractor([(view, measure)], backend=backend)
    assert_allclose(extractor(WINDOWS), oracle.features(WINDOWS, view, measure), atol=1e-7)
    assert extractor.backends() == [backend]


@BACKENDS
def test_a_mode_is_a_row_of_the_decomposition_in_its_own_units(backend):
    x = 1000 * WINDOWS[0, 0]
    expected = F.sample_entropy(F.upemd(x)[:4], radius=100)
    found = F.entropies(x, te.Modes(4), te.Sample(radius=100), backend=backend)
    assert_allclose(found, expected, atol=1e-9)


@BACKENDS
def test_a_constant_gives_zero_and_a_gap_spoils_its_own_window(backend):
    windows = WINDOWS.copy()
    windows[0], windows[1, 0, 9] = 0.3, np.nan
    features = te.Extractor([(te.Modes(3), te.Permutation())], backend=backend)(windows)
    assert features[0].tolist() == [0] * 6
    assert features[1].isnan().all()
    assert features[2].min() > 0.5


def test_chunks_change_nothing(monkeypatch):
    extractor = te.preset("upemd-pe")
    whole = extractor(WINDOWS.astype(np.float32))
    monkeypatch.setattr(composing, "_THREAD_SAMPLES", 1)
    assert torch.equal(extractor(WINDOWS.astype(np.float32)), whole)
    assert extractor(WINDOWS[:0]).shape == (0, 12)


def test_the_preset_takes_the_modes_of_the_window_itself():
    expected = F.permutation_entropy(F.upemd(WINDOWS)[:, :, :6], 4).flatten(1)
    assert_allclose(te.preset("upemd-pe")(WINDOWS), expected, atol=1e-9)


def test_columns_name_the_mode():
    column = te.preset("upemd-pe").columns(["DE"], 12_000)[1]
    assert (column.name, column.kind, column.number) == ("upemd-pe.DE.mode2", "mode", 2)
    assert te.Modes(2, te.Multiscale(2)).labels[1:3] == ["mode1-scale2", "mode2-scale1"]


def test_what_cannot_work_is_refused():
    with pytest.raises(ValueError, match="at least 256 samples"):
        F.entropies(WINDOWS, te.Modes(7), te.Permutation())
    with pytest.raises(ValueError, match="refined composite"):
        te.Extractor([(te.Modes(2, te.RefinedComposite(2)), te.Approximate())])
    with pytest.raises(ValueError, match="each must be a view"):
        te.Modes(2, te.Permutation())
    with pytest.raises(ValueError, match="sifts"):
        te.Modes(sifts=0)


def test_modes_and_slope_can_be_made_inside_a_compiled_function():
    def function(x):
        return F.entropies(x, te.Modes(2), te.Slope(thresholds=[0.1, 2]))

    x = torch.from_numpy(WINDOWS)
    assert torch.equal(torch.compile(function, fullgraph=True, backend="eager")(x), function(x))
