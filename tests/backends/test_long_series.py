"""One long series: threads share it, and it gives way to Ctrl-C and to a request to stop."""

import _thread
import threading
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import torchentropy as te
import torchentropy.functional as F
from tests.backends.contract.cases import VIEWS, noise, views_for
from torchentropy.backends.cpu import jobs
from torchentropy.backends.feeding import Feeder

pytestmark = pytest.mark.slow

SERIES = noise(1, 1_000_000)[0]

# Each would take minutes.
ENDLESS = {
    "sample": partial(F.sample_entropy, tolerance=9.0),
    "approximate": partial(F.approximate_entropy, tolerance=9.0),
    "fuzzy": F.fuzzy_entropy,
    "upemd": partial(F.upemd, sifts=10_000),
    "scales": partial(
        F.entropies, view=te.Multiscale(range(100_000, 200_000)), measure=te.Diversity()
    ),
}


def compile_for(name):
    """So that the interrupt lands in the kernel, and not in the compiler."""
    if name == "scales":
        F.diversity_entropy(SERIES[:99])
    elif name == "upemd":
        F.upemd(SERIES[:100_000])  # Threads share one so long, with another kernel.
    else:
        ENDLESS[name](SERIES[: 99 if name == "fuzzy" else 70_000], tolerance=1e-3)


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize(("backend", "threads"), [("numba", 1), ("numba", 2), ("torch", 1)])
@pytest.mark.parametrize("name", ENDLESS)
def test_ctrl_c_ends_a_long_call(name, backend, threads, set_threads):
    set_threads(threads)
    if backend == "numba":
        compile_for(name)
    threading.Timer(0.3, _thread.interrupt_main).start()
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        ENDLESS[name](SERIES, backend=backend)
    assert time.monotonic() - start < 10


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_a_feeder_stops_from_another_thread(backend):
    feeder = Feeder(te.Extractor([(te.Whole(), te.Fuzzy())], backend=backend), ["cpu"])
    first = np.zeros(1, np.int64)
    feeder(SERIES[None], first, 99)
    with ThreadPoolExecutor(2) as pool:
        calls = [pool.submit(feeder, SERIES[None], first, len(SERIES)) for _ in range(2)]
        time.sleep(0.3)
        feeder.stop()
        assert all(isinstance(call.exception(10), CancelledError) for call in calls)
    assert F.fuzzy_entropy(SERIES[:99], backend=backend).isfinite()


@pytest.fixture
def shared_or_not(monkeypatch, set_threads):
    """Check that three threads on each short series give the bits of one."""

    def check(call):
        set_threads(1)
        alone = call()
        set_threads(3)
        with monkeypatch.context() as patch:
            patch.setattr(jobs, "_LEAST_CHUNK_WORK", 0)
            patch.setattr(jobs, "_LEAST_SHARED_WORK", 0)
            assert_array_equal(call(), alone)

    return check


@pytest.mark.parametrize(
    "measure",
    [
        te.Diversity(),
        te.AmplitudeAware(pooled=True),
        te.Dispersion(),
        te.Slope(),
        te.PowerSpectral(),
        te.Sample(),
        te.Approximate(),
        te.Fuzzy(),
        te.Fuzzy(tolerance=0.001),
        te.MultivariateSample(tolerance=0.6),
    ],
    ids=repr,
)
def test_sharing_a_series_changes_no_entropy(measure, shared_or_not):
    extractor = te.Extractor([(view, measure) for view in views_for(measure, VIEWS)])
    windows = noise(1, 2, 700)
    shared_or_not(partial(extractor, windows))
    windows[0, 0, 5] = np.nan
    shared_or_not(partial(extractor, windows))


@pytest.mark.parametrize("function", [F.upemd, F.upemd_denoise])
def test_sharing_a_series_changes_no_mode(function, shared_or_not):
    series = noise(2, 301)
    series[0, 5] = np.inf
    shared_or_not(partial(function, series))
