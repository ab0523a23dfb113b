"""Agreement with other libraries on tie-free float64 data, by the calls that the docs map."""

import re
from functools import partial
from math import log

import antropy
import EntropyHub
import numpy as np
import ordpy
import pytest
from numpy.testing import assert_allclose

import torchentropy as te
import torchentropy.functional as F
from experiments import benchmark, peers

pytestmark = pytest.mark.slow

X = np.random.default_rng(7).standard_normal((2, 600))
x = X[0]
r = 0.2 * x.std()


def multiscale(series, graining, measure, **settings):
    return EntropyHub.MSEn(series, EntropyHub.MSobject(measure, **settings), 3, graining)[0]


CASES = {
    "DivEn": (lambda: EntropyHub.DivEn(x, m=4, r=30)[0], lambda: F.diversity_entropy(x)),
    "DivEn with a delay": (
        lambda: EntropyHub.DivEn(x, m=7, tau=3, r=11)[0],
        lambda: F.diversity_entropy(x, 7, 11, delay=3),
    ),
    "PermEn": (
        lambda: EntropyHub.PermEn(x, m=4, Logx=0)[0][-1],
        lambda: F.permutation_entropy(x, 4),
    ),
    "PermEn weighted": (
        lambda: EntropyHub.PermEn(x, m=4, Typex="weighted", Logx=0)[0][-1],
        lambda: F.weighted_permutation_entropy(x, 4),
    ),
    "PermEn ampaware": (
        lambda: EntropyHub.PermEn(x, m=5, Typex="ampaware", tpx=0.3, Logx=0)[0][-1],
        lambda: F.amplitude_aware_entropy(x, amplitude_weight=0.3),
    ),
    "DispEn": (lambda: EntropyHub.DispEn(x, m=3, c=5)[0], lambda: F.dispersion_entropy(x, 3, 5)),
    "DispEn of fluctuations": (
        lambda: EntropyHub.DispEn(x, m=3, tau=2, c=5, Fluct=True, Norm=True)[0],
        lambda: F.fluctuation_dispersion_entropy(x, 3, 5, delay=2, normalize=True),
    ),
    "SlopEn": (
        lambda: EntropyHub.SlopEn(x / x.std(), m=4, Logx=0)[-1],
        lambda: F.slope_entropy(x, 4),
    ),
    "SlopEn with other angles": (
        lambda: EntropyHub.SlopEn(x, m=3, Lvls=(20, 60), Logx=0)[-1],
        lambda: F.slope_entropy(x, 3, np.tan(np.radians([20, 60])) / x.std()),
    ),
    "IncrEn": (lambda: EntropyHub.IncrEn(x, m=2, R=4, Logx=0), lambda: F.increment_entropy(x)),
    "IncrEn with a delay": (
        lambda: EntropyHub.IncrEn(x, m=3, tau=2, R=2, Logx=0),
        lambda: F.increment_entropy(x, 3, 2, delay=2),
    ),
    "BubbEn": (lambda: EntropyHub.BubbEn(x, m=10)[0][-1], lambda: F.bubble_entropy(x)),
    "BubbEn with a delay": (
        lambda: EntropyHub.BubbEn(x, m=4, tau=3)[0][-1],
        lambda: F.bubble_entropy(x, 4, delay=3),
    ),
    "AttnEn": (lambda: EntropyHub.AttnEn(x, Logx=0)[0], lambda: F.attention_entropy(x)),
    "AttnEn with plateaus": (
        lambda: EntropyHub.AttnEn(x.round(), Logx=0)[0],
        lambda: F.attention_entropy(x.round()),
    ),
    "PhasEn": (
        lambda: EntropyHub.PhasEn(x, K=7, tau=2, Norm=False),
        lambda: F.phase_entropy(x, 7, delay=2),
    ),
    "PhasEn with points on the axes": (
        lambda: EntropyHub.PhasEn(x.round(), K=4),
        lambda: F.phase_entropy(x.round(), normalize=True),
    ),
    "DispEn's reverse entropy, when every word occurs": (
        lambda: EntropyHub.DispEn(x, m=2, c=4)[1],
        lambda: F.dispersion_entropy(x, 2, 4, entropy="reverse"),
    ),
    "MvDispEn": (
        lambda: peers.multivariate_dispersion_entropy(X),
        lambda: F.multivariate_dispersion_entropy(X),
    ),
    "lziv_complexity": (lambda: peers.lempel_ziv_complexity(x), lambda: F.lempel_ziv_complexity(x)),
    "spectral_entropy": (
        lambda: antropy.spectral_entropy(X, 1) * np.log(2),
        lambda: F.spectral_entropy(X),
    ),
    "spectral_entropy normalised, of an odd length": (
        lambda: antropy.spectral_entropy(x[1:], 1, normalize=True),
        lambda: F.spectral_entropy(x[1:], normalize=True),
    ),
    "SampEn": (lambda: EntropyHub.SampEn(x, m=2, r=r)[0][-1], lambda: F.sample_entropy(x)),
    "ApEn": (lambda: EntropyHub.ApEn(x, m=2, r=r)[0][-1], lambda: F.approximate_entropy(x)),
    "FuzzEn": (lambda: EntropyHub.FuzzEn(x, m=2, r=(r * r, 2))[0][-1], lambda: F.fuzzy_entropy(x)),
    "MSEn": (
        lambda: EntropyHub.MSEn(x, EntropyHub.MSobject("SampEn", m=2, r=r), Scales=3)[0],
        lambda: F.entropies(x, te.Multiscale(3), te.Sample()),
    ),
    "hMSEn": (
        lambda: EntropyHub.hMSEn(x[:512], EntropyHub.MSobject("SampEn", m=2, r=r), 3)[0][-4:],
        lambda: F.entropies(x[:512], te.Hierarchical(2, decimate=True), te.Sample(radius=r)),
    ),
    "MSEn of time shifts": (
        lambda: multiscale(x, "timeshift", "SampEn", m=2, r=r),
        lambda: F.entropies(x, te.TimeShift(3), te.Sample()),
    ),
    "MSEn of block variances": (
        lambda: multiscale(x, "generalized", "PermEn", m=3, Logx=0)[1:],
        lambda: F.entropies(x, te.BlockVariance(3), te.Permutation()),
    ),
    "MSEn of dispersion, which maps each coarse series afresh": (
        lambda: multiscale(x, "coarse", "DispEn", m=3, c=6),
        lambda: [F.dispersion_entropy(F.coarse_grain(x, scale)) for scale in (1, 2, 3)],
    ),
    "perm_entropy": (
        lambda: antropy.perm_entropy(x, 4, delay=2) * np.log(2),
        lambda: F.permutation_entropy(x, 4, delay=2),
    ),
    "perm_entropy normalised": (
        lambda: antropy.perm_entropy(x, 4, normalize=True),
        lambda: F.permutation_entropy(x, 4, normalize=True),
    ),
    "sample_entropy": (lambda: antropy.sample_entropy(x), lambda: F.sample_entropy(x)),
    "app_entropy": (lambda: antropy.app_entropy(x), lambda: F.approximate_entropy(x)),
    "ordpy weighted": (
        lambda: ordpy.weighted_permutation_entropy(x, dx=4, normalized=True),
        lambda: F.weighted_permutation_entropy(x, 4, normalize=True),
    ),
    "the benchmark's mhde": (lambda: peers.mhde(x), lambda: te.preset("mhde")(x[None, None])[0]),
}


@pytest.mark.parametrize("case", CASES)
def test_peer_agrees(case):
    theirs, ours = CASES[case]
    assert_allclose(ours(), theirs(), rtol=0, atol=1e-9)


def test_neurokit2_agrees():
    nk, bits = pytest.importorskip("neurokit2"), log(2)
    ordinal = partial(nk.entropy_permutation, x, dimension=4)
    ours = partial(F.permutation_entropy, x, 4)
    pairs = [
        (nk.entropy_sample(x, tolerance=r), F.sample_entropy(x)),
        (nk.entropy_approximate(x, tolerance=r), F.approximate_entropy(x)),
        (ordinal(), ours(normalize=True)),
        (ordinal(weighted=True), F.weighted_permutation_entropy(x, 4, normalize=True)),
        (
            ordinal(corrected=False, algorithm=nk.entropy_renyi, alpha=3),
            ours(entropy="renyi", order=3),
        ),
        (
            ordinal(corrected=False, algorithm=nk.entropy_tsallis, q=3),
            ours(entropy="tsallis", order=3),
        ),
        (nk.entropy_dispersion(x), F.dispersion_entropy(x, normalize=True) / bits),
        (
            nk.entropy_dispersion(x, fluctuation=True),
            F.fluctuation_dispersion_entropy(x) / bits / log(6**3),
        ),
        (nk.entropy_increment(x), F.increment_entropy(x) / bits),
        (nk.entropy_attention(x), F.attention_entropy(x)),
        (nk.entropy_phase(x), F.phase_entropy(x, normalize=True) / bits),
        (nk.complexity_lempelziv(x, symbolize="median"), F.lempel_ziv_complexity(x)),
    ]
    assert_allclose([value for _, value in pairs], [value for (value, _), _ in pairs], atol=1e-9)
    _, scales = nk.entropy_multiscale(x, [1, 2, 3], dimension=2, tolerance=r)
    assert_allclose(F.entropies(x, te.Multiscale(3), te.Sample()), scales["Value"], atol=1e-9)


def test_emd_agrees_on_the_first_mode_away_from_the_ends():
    series = np.random.default_rng(0).standard_normal(2048)
    inner = slice(256, -256)
    assert_allclose(F.upemd(series)[0, inner], peers.upemd(series, rows=2)[0, inner], atol=1e-7)


def test_the_benchmark_reports_a_ratio_for_each_peer(capsys):
    """Here the peers are already imported, which takes longer than the timings."""
    for header, rows in (benchmark.TABLES["peers"], benchmark.TABLES["single"]):
        benchmark.print_table(header, rows(1, 1000))
    assert len(re.findall(r"(?m)µs \| [\d.]+× \|$", capsys.readouterr().out)) == 12
