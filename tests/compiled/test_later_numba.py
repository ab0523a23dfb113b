"""Under a numba whose private parts have changed, kernels are slower or uncached, but right."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from torchentropy.compiled import jit

KERNEL = """
from torchentropy.compiled.jit import drop_unused_arguments, kernel, routine

@routine
def double(x):
    return 2 * x

@kernel
def triple(x):
    drop_unused_arguments()
    return double(x) + x

print(triple(2))
"""
# numba first loads its own modules, which a later release would have changed in step.
START = """
import numba
from numba.core import caching, codegen, cpu
numba.njit(lambda: 0)()
"""
CHANGES = {
    "a cache class is gone": "del caching.CompileResultCacheImpl",
    "a cache takes other arguments": "caching.FunctionCache.__init__ = lambda self, a, b: None",
    "a cache's methods are gone": "del caching.Cache._load_overload, caching.Cache.flush",
    "the optimiser is renamed": """
import inspect, textwrap
library = codegen.CPUCodeLibrary
library._optimise = library._optimize_final_module
del library._optimize_final_module
source = textwrap.dedent(inspect.getsource(library.finalize))
exec(source.replace("_optimize_final_module", "_optimise"), vars(codegen))
library.finalize = codegen.finalize
""",
}


@pytest.mark.slow
@pytest.mark.parametrize("change", CHANGES)
def test_a_kernel_still_runs(change, tmp_path):
    (tmp_path / "run.py").write_text(START + CHANGES[change] + KERNEL)
    assert subprocess.check_output([sys.executable, tmp_path / "run.py"], text=True) == "6\n"


@pytest.mark.slow
def test_the_real_kernels_run_without_an_undocumented_option():
    code = f"""{START}
del cpu._options_mixin._nrt, caching.CompileResultCacheImpl
import torch, torchentropy as te
x = torch.randn(4, 2, 2048, generator=torch.manual_seed(0))
fused, plain = (te.preset("diagnosis", backend=name)(x) for name in ("numba", "torch"))
assert torch.allclose(fused, plain, atol=1e-3)"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_library_without_its_final_module_is_still_optimised():
    library = SimpleNamespace(_optimize_final_module=lambda level: f"optimised at {level}")
    jit._make_routines_private(library)
    assert library._optimize_final_module(3) == "optimised at 3"


def test_this_numba_has_all_the_options():
    assert {"_nrt", "no_cfunc_wrapper", "no_cpython_wrapper"} <= jit._INTERNAL.keys()
