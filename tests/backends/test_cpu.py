import gc
import os
import shutil
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.utils.data import DataLoader

import torchentropy as te
import torchentropy.functional as F
from tests.backends.contract import BackendContract
from tests.backends.contract.cases import noise
from torchentropy.backends.cpu import threads
from torchentropy.compiled.jit import without_collection
from torchentropy.features import PRESET_NAMES

pytestmark = pytest.mark.slow


@pytest.fixture
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


class TestNumba(BackendContract):
    backend = "numba"

    @pytest.mark.parametrize("name", [name for name in PRESET_NAMES if name != "spectrum"])
    def test_it_is_the_default_and_agrees_with_torch_on_full_windows(self, name):
        assert "numba" in te.preset(name).backends("cpu")
        windows = noise(1, 2, 2048, dtype=np.float32)
        expected = te.preset(name, backend="torch")(windows)
        assert_allclose(self.preset(name, windows), expected, rtol=1e-5, atol=1e-3)

    @pytest.mark.parametrize("bins", [2, 33, 128, 257])
    def test_float32_diversity_at_any_length_and_bin_count(self, bins):
        for length in [*range(5, 45), 516, 517, 1030, 1611]:
            x = noise(3, length, seed=length, dtype=np.float32)
            expected = F.diversity_entropy(x, bins=bins, backend="torch")
            assert_allclose(self.call(F.diversity_entropy, x, bins=bins), expected, atol=1e-3)

    def test_sample_entropy_of_more_values_than_16_bit_ranks_hold(self):
        """With a radius below the step between levels, matches are equal words."""
        x = np.random.default_rng(0).integers(0, 40, 70_000)
        pairs = 40 * x[:-2] + x[1:-1]
        counts = [np.bincount(words) for words in (pairs, 40 * pairs + x[2:])]
        short, long = ((count * (count - 1)).sum() for count in counts)
        assert self.call(F.sample_entropy, x, tolerance=0.01) == pytest.approx(np.log(short / long))

    def test_sample_entropy_of_a_spike_that_crowds_the_rest(self):
        x = noise(1, 600)[0]
        x[77] = 1e9
        expected = F.sample_entropy(x, tolerance=1e-8, backend="torch")
        assert self.call(F.sample_entropy, x, tolerance=1e-8) == pytest.approx(float(expected))

    def test_threads_change_nothing(self, three_threads):
        windows = noise(300, 3, 1024, dtype=np.float32)
        windows[::7] = np.round(windows[::7])
        together = self.preset("mhde", windows)
        assert torch.get_num_threads() == 3
        torch.set_num_threads(1)
        assert_array_equal(self.preset("mhde", windows), together)

    def test_forked_data_loader_workers(self, three_threads):
        windows = torch.from_numpy(noise(600, 1, 1024, dtype=np.float32))
        expected = te.preset("mhde")(windows)
        loader = DataLoader(windows, 300, num_workers=1, collate_fn=mhde_on_threads, timeout=120)
        assert torch.equal(torch.cat(list(loader)), expected)

    def test_integers_and_overlapping_windows_are_converted_in_chunks(self):
        samples = (noise(1, 30_000)[0] * 1000).astype(np.int16)
        windows = np.lib.stride_tricks.sliding_window_view(samples, 2048)[:10_000, None]
        self.preset("mhde", windows[:1])
        tracemalloc.start()
        self.preset("mhde", windows)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 20e6 * torch.get_num_threads()


@pytest.mark.parametrize("is_on", [False, True])
def test_compiling_leaves_the_garbage_collector_as_it_was(is_on):
    (gc.enable if is_on else gc.disable)()
    try:
        with pytest.raises(KeyboardInterrupt), without_collection():
            raise KeyboardInterrupt
        assert gc.isenabled() == is_on
    finally:
        gc.enable()


def mhde_on_threads(windows):
    torch.set_num_threads(2)
    return te.preset("mhde")(torch.from_numpy(np.stack(windows)))


def test_an_error_in_a_helper_thread_reaches_the_caller(three_threads):
    caller, failed = threading.current_thread(), threading.Event()

    def work(chunks):
        if threading.current_thread() is caller:
            assert failed.wait(60)
        else:
            failed.set()
            raise MemoryError("in a helper")

    with pytest.raises(MemoryError, match="in a helper"):
        threads.share(work, 10, 1, 1)


REPORT_CACHE_USE = """
import torchentropy.functional as F
from torchentropy.backends.cpu.views import entropies
assert abs(F.permutation_entropy([0., 0, 0, 2, 2, 1, 0, 0], 4) - 1.3321790402) < 1e-9
print(len(entropies.stats.cache_hits), entropies.stats.cache_path)
"""
SHOW_CACHE_NAME = """
from torchentropy.backends.cpu.views import entropies
print(entropies.py_func.__qualname__, entropies.stats.cache_path)
"""


def test_kernels_are_cached_outside_a_read_only_install(tmp_path):
    package = tmp_path / "torchentropy"
    shutil.copytree(Path(te.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    # A file in the cache folder's place stops even root from writing there.
    (package / "backends" / "cpu" / "__pycache__").touch()
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}

    def run(code, home):
        homes = {"HOME": str(home), "XDG_CACHE_HOME": str(home)}
        command = [sys.executable, "-c", code]
        return subprocess.check_output(command, cwd=tmp_path, env=environment | homes, text=True)

    home = tmp_path / "home"
    assert run(REPORT_CACHE_USE, home).startswith(f"0 {home}")
    assert run(REPORT_CACHE_USE, home).startswith(f"1 {home}")

    with (package / "backends" / "cpu" / "measures" / "permutation.py").open("a") as helper:
        helper.write("# an edit to a helper in another file\n")
    name, cache = run(SHOW_CACHE_NAME, package / "__init__.py").split()
    assert cache == "None"
    assert list(home.rglob("*entropies_*.nbi"))
    assert not list(home.rglob(f"*{name}*"))
