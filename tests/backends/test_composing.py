"""Composed views, whose series the dispatch hands to another view's kernel."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import torchentropy as te
import torchentropy.functional as F
from tests import oracle
from tests.backends.contract.cases import CHECK, noise, recordings
from torchentropy.backends import composing
from torchentropy.backends.cpu import splitting

VIEWS = [
    te.Hierarchical(2, each=te.RefinedComposite(2)),
    te.Hierarchical(1, decimate=True, each=te.Envelope()),
    te.WaveletPacket(2),
    te.WaveletPacket(1, "sym5", te.Multiscale(2)),
    te.VariationalModes(2, 50, te.TimeShift(2)),
    te.Envelope(te.Hierarchical(1)),
    te.Multiscale(3, moment="variance"),
    te.Multiscale((1, 4), moment="rms"),
    te.Composite((3, 4), moment="skewness"),
    te.RefinedComposite(3, moment="variance"),
    te.RefinedComposite((3,), moment="std"),
    te.TimeShift((1, 3), refined=True),
]
each_view = pytest.mark.parametrize("view", VIEWS, ids=lambda view: view.name)
each_backend = pytest.mark.parametrize("backend", ["torch", "numba"])


@pytest.mark.slow
@each_view
@pytest.mark.parametrize(
    "measure",
    [te.Dispersion(), te.AmplitudeAware(dimension=3, pooled=True), te.Sample(radius=0.9)],
    ids=lambda measure: measure.name,
)
def test_values_match_the_oracle(view, measure):
    windows = noise(2, 2, 101)
    for center in (False, True):
        expected = oracle.features(windows, view, measure, center)
        for backend in ("torch", "numba"):
            extractor = te.Extractor([(view, measure)], center=center, backend=backend)
            assert_allclose(extractor(windows), expected, rtol=0, atol=1e-9)
            assert extractor.backends() == [backend]


@each_backend
def test_check_values(backend):
    def of(view):
        return F.entropies(CHECK[0], view, te.Permutation(dimension=3), backend=backend)

    packets = [1.78491936, 1.78741838, 1.78912844, 1.77652682]
    assert_allclose(of(te.WaveletPacket(2)), packets, atol=1e-8)
    assert_allclose(of(te.Envelope()), [1.7639694009], atol=1e-9)
    assert torch.equal(of(te.Multiscale(5, moment="variance")), of(te.BlockVariance(5)))
    by_hand = F.entropies(F.hierarchy(CHECK[0], 2), te.Composite(3), te.Permutation(dimension=3))
    assert_allclose(of(te.Hierarchical(2, each=te.Composite(3))), by_hand.flatten(), atol=1e-12)


@pytest.mark.parametrize("wavelet", ["haar", "db2", "db3", "coif2", "bior3.5", "dmey"])
@pytest.mark.parametrize("length", [5, 64, 203])
def test_nodes_are_those_of_pywavelets(wavelet, length):
    view, x = te.WaveletPacket(3, wavelet), torch.from_numpy(noise(1, 1, length))
    expected = oracle.decomposed(x[0, 0].numpy(), view)
    assert_allclose(view.series(x[0])[0], expected, atol=1e-12)
    assert_allclose(splitting.nodes(view, x, False, x.dtype)[0, 0], expected, atol=1e-12)


def test_variational_modes_are_those_of_vmdpy():
    vmdpy = pytest.importorskip("vmdpy")
    time = np.arange(1000)
    x = np.cos(0.05 * time) + 0.5 * np.cos(0.9 * time) + 0.25 * np.cos(2.1 * time)
    expected = vmdpy.VMD(x, 2000, 0, 3, 0, 1, 1e-7)[0][::-1]
    assert_allclose(te.VariationalModes(3).series(torch.tensor(x)[None])[0], expected, atol=1e-4)


@each_view
@each_backend
def test_a_window_depends_on_itself_alone(view, backend, monkeypatch):
    windows = noise(5, 2, 150, dtype=np.float32)
    windows[0], windows[1, 0, -1], windows[2, 1, 7] = 0.3, np.nan, np.inf
    found = F.entropies(windows, view, te.Dispersion(), backend=backend)
    assert found.dtype == torch.float32
    assert (found[0] == 0).all()
    assert found.isnan().all(2).tolist()[1:3] == [[True, False], [False, True]]
    monkeypatch.setattr(composing, "_THREAD_SAMPLES", 1)
    for rows in (slice(1, 2), slice(4, 5), slice(0, 0), slice(None)):
        alone = F.entropies(windows[rows], view, te.Dispersion(), backend=backend)
        torch.testing.assert_close(alone, found[rows], rtol=0, atol=0, equal_nan=True)


@each_view
def test_units_and_integers_do_not_matter(view):
    counts = np.rint(3000 * noise(1, 1, 400)).astype(np.int16)
    expected = F.entropies(counts.astype(float), view, te.Dispersion())
    assert torch.equal(F.entropies(counts, view, te.Dispersion()), expected)
    for unit in (2.0**-90, 2.0**70):
        found = F.entropies(counts * np.float32(unit), view, te.Dispersion())
        assert_allclose(found, expected, atol=1e-3)


@each_view
@each_backend
def test_the_shortest_window_is_stated(view, backend):
    measure = te.Permutation(dimension=4)
    shortest = view.shortest_window(measure.shortest_series)
    x = noise(1, 1, shortest)
    assert F.entropies(x, view, measure, backend=backend).isfinite().all()
    with pytest.raises(ValueError, match=f"at least {shortest} samples"):
        F.entropies(x[..., 1:], view, measure, backend=backend)


def test_quantised_recordings_keep_their_ties(real_data):
    windows = recordings(real_data)
    views = [te.Hierarchical(2, each=te.Multiscale(5)), te.WaveletPacket(2, "haar"), *VIEWS[2:]]
    for view in views:
        fused, plain = (
            te.Extractor([(view, te.Permutation())], backend=backend)(windows)
            for backend in ("numba", "torch")
        )
        assert_allclose(fused, plain, atol=5e-3, err_msg=repr(view))


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: te.Hierarchical(each=te.Permutation()), "each"),
        (lambda: te.WaveletPacket(wavelet="morl"), "wavelet"),
        (lambda: te.VariationalModes(alpha=0), "alpha"),
        (lambda: te.Multiscale(moment="median"), "moment"),
        (lambda: te.Composite([1, 2], moment="variance"), "scales"),
        (lambda: te.TimeShift(refined="yes"), "refined"),
        (lambda: te.Extractor([(te.TimeShift(refined=True), te.Approximate())]), "pool"),
    ],
)
def test_what_cannot_work_is_refused(make, named):
    with pytest.raises(ValueError, match=named):
        make()


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["torch", "numba"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("measure", [te.Increment(), te.Phase(sectors=8)], ids=repr)
@pytest.mark.parametrize(
    "each", [te.Multiscale(2), te.Hierarchical(1, each=te.TimeShift(2))], ids=repr
)
def test_steps_in_the_nodes_of_scaled_counts_keep_their_ties(each, measure, dtype, backend):
    counts = np.round(np.random.default_rng(0).standard_normal((1, 2, 600)) * 4)
    expected = F.entropies(F.hierarchy(counts, 1), each, measure, backend="torch").flatten(1)
    samples = ((counts + 300) * 0.00244).astype(dtype)
    for center in (False, True):
        blocks = [(te.Hierarchical(1, each=each), measure)]
        actual = te.Extractor(blocks, center=center, backend=backend)(samples)
        assert_allclose(actual, expected, rtol=0, atol=1e-3)
