"""The fastest installable way to compute each quantity without torchentropy, a window at a time."""

from unittest import mock

import antropy
import EntropyHub
import numpy as np
import polars as pl
import polars_ds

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


def polars_sample_entropy(x):
    """polars-ds's sample entropy, on one thread."""
    frame = pl.DataFrame({"x": x.astype(np.float64)})
    return frame.select(polars_ds.query_sample_entropy("x", 0.2, 2, parallel=False)).item()
