"""A damaged or unwritable cache of compiled kernels costs only the cache."""

import importlib.util
import random
import sys

import numba
import pytest
from numba.core import caching

SOURCE = """
from torchentropy.compiled.jit import kernel

@kernel
def triple(x):
    return 3 * x
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports a kernel anew, as another process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "tripling.py").write_text(SOURCE)

    def load():
        spec = importlib.util.spec_from_file_location("tripling", tmp_path / "tripling.py")
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "tripling", module)
        spec.loader.exec_module(module)
        assert (module.triple(2), module.triple(0.5)) == (6, 1.5)
        return sum(module.triple.stats.cache_hits.values())

    return load


@pytest.mark.slow
@pytest.mark.parametrize("pattern", ["*.nbc", "*.nbi"])
def test_damage_is_compiled_over(load, tmp_path, pattern):
    assert (load(), load()) == (0, 2)
    rng = random.Random(0)
    for turn in range(8):
        for path in tmp_path.rglob(pattern):
            data = bytearray(path.read_bytes())
            data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
            path.write_bytes(data if turn else data[:40])
        load()
        load()
        assert load() == 2


def test_a_full_disk_stops_nothing(load, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", fail)
    assert (load(), load()) == (0, 0)
