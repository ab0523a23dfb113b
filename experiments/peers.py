"""The fastest installable way to compute each quantity without torchentropy, a window at a time."""

import contextlib
import io
import math
from functools import partial
from importlib.util import find_spec
from unittest import mock

import antropy
import EntropyHub
import numpy as np
import polars as pl
import polars_ds
from pysdkit import entropy as pysdkit

# Importing emd would otherwise disable every logger that exists so far.
with mock.patch("logging.config.dictConfig"):
    import emd


def mhde(x):
    """A NumPy tree, and EntropyHub's diversity entropy of its eight nodes."""
    nodes = [x - x.mean()]
    for gap in (1, 2, 4):
        nodes = [(u[:-gap] + sign * u[gap:]) / 2 for u in nodes for sign in (1, -1)]
    return [EntropyHub.DivEn(node, m=4, r=30)[0] for node in nodes]


def coarse_series(window):
    """The 210 coarse series a channel that ImvMAAPE looks at."""
    return [
        x[offset : offset + (len(x) - offset) // scale * scale].reshape(-1, scale).mean(axis=1)
        for x in window
        for scale in range(1, 21)
        for offset in range(scale)
    ]


def permutation_entropies(ready_made_series):
    """Less work than ImvMAAPE: no coarse-graining and no weights."""
    return [antropy.perm_entropy(series, 5) for series in ready_made_series]


def upemd(x, rows=11):
    """A loop over emd's masked sift. It treats the ends differently from UPEMD."""
    options = {"stop_method": "fixed", "max_iters": 10}
    remainder, modes = x.astype(np.float64), []
    for k in range(1, rows):
        mode, _ = emd.sift.get_next_imf_mask(
            remainder, 2.0**-k, 0.2 * remainder.std(ddof=1), min(8, 2**k), imf_opts=options
        )
        modes.append(mode[:, 0])
        remainder = remainder - modes[-1]
    return np.array([*modes, remainder])


def spectral_entropies(batch):
    """antropy's spectral entropy, which takes a series in each row."""
    return antropy.spectral_entropy(batch, 1, axis=-1)


def further_measures():
    """For each measure, each library's function at our defaults. NeuroKit2's, if it is installed.

    None has fuzzy dispersion entropy, so the plain kind, which is less work, stands in for it.
    """
    peers = {
        "slope": {
            "EntropyHub": partial(EntropyHub.SlopEn, m=3),
            "PySDKit": partial(pysdkit.slope_entropy, m=3),
        },
        "fluctuation_dispersion": {"EntropyHub": partial(EntropyHub.DispEn, m=3, c=6, Fluct=True)},
        "fuzzy_dispersion": {
            "PySDKit's plain dispersion": partial(pysdkit.dispersion_entropy, m=3, c=6)
        },
        "increment": {"EntropyHub": EntropyHub.IncrEn, "PySDKit": pysdkit.increment_entropy},
        "bubble": {"EntropyHub": partial(EntropyHub.BubbEn, m=10)},
        "attention": {"EntropyHub": EntropyHub.AttnEn},
        "phase": {"EntropyHub": EntropyHub.PhasEn},
    }
    if find_spec("neurokit2"):
        import neurokit2 as nk

        for measure, function in {
            "slope": partial(nk.entropy_slope, dimension=3),
            "fluctuation_dispersion": partial(nk.entropy_dispersion, dimension=3, fluctuation=True),
            "increment": nk.entropy_increment,
            "bubble": partial(nk.entropy_bubble, dimension=10),
            "attention": nk.entropy_attention,
            "phase": nk.entropy_phase,
        }.items():
            peers[measure]["NeuroKit2"] = function
    return peers


def lempel_ziv_complexity(x):
    """antropy's count of phrases. NeuroKit2 is slower, and polars-ds counts other phrases."""
    return antropy.lziv_complexity((x > np.median(x)).astype(np.uint32), normalize=True)


def multivariate_dispersion_entropy(window):
    """EntropyHub's, which prints its progress and needs a name that NumPy 2 has dropped."""
    with mock.patch("numpy.math", math, create=True), contextlib.redirect_stdout(io.StringIO()):
        return EntropyHub.MvDispEn(window.T, c=6, Methodx="v2")[0][-1]


def cross_sample_entropy(window):
    """EntropyHub's, of two standardised channels."""
    x, y = (window - window.mean(1, keepdims=True)) / window.std(1, keepdims=True)
    return EntropyHub.XSampEn(x, y, m=2, r=0.2)[0][-1]


def polars_sample_entropy(x):
    """polars-ds's sample entropy, on one thread."""
    frame = pl.DataFrame({"x": x.astype(np.float64)})
    return frame.select(polars_ds.query_sample_entropy("x", 0.2, 2, parallel=False)).item()
