"""A view, a measure or an operation gets its own kernel or none, and never another's."""

from dataclasses import replace
from importlib.resources import files
from inspect import isabstract

import pytest
import torch

import torchentropy as te
from tests.backends.contract.cases import COMPOSED_VIEWS
from tests.backends.cuda.emulator import H100, require_nvrtc
from torchentropy import methods
from torchentropy.backends import cuda
from torchentropy.backends.cuda.compiler import compile_kernel
from torchentropy.backends.cuda.measures import MEASURES, header
from torchentropy.backends.cuda.recipes import make_plan
from torchentropy.backends.cuda.views import VIEWS
from torchentropy.backends.operations import Decomposition, Entropies, Reconstruction

WINDOWS = torch.zeros(1, 1, 2048)


@pytest.mark.parametrize("kind", [*MEASURES, *VIEWS, te.UPEMD, Entropies, Decomposition])
def test_a_subclass_never_gets_its_parents_kernel(kind, plug_in, emulated):
    plug_in(emulated)
    child = type(f"Sub{kind.__name__}", (kind,), {})
    if kind in MEASURES:
        operation = Entropies(te.Hierarchical(), child())
    elif kind in VIEWS:
        operation = Entropies(child(), te.Diversity())
    elif kind is te.UPEMD:
        operation = Reconstruction(child())
    else:
        operation = child(te.Whole(), te.Diversity()) if kind is Entropies else child(te.UPEMD())
    reason = f"there is no kernel for Sub{kind.__name__}"
    assert cuda.refusal(operation, WINDOWS) == reason
    with pytest.raises(ValueError, match=reason):
        cuda.run(operation, WINDOWS)


def test_every_built_in_has_a_kernel():
    """But for the measures that run on torch, and the views that use another's kernel."""
    public = [getattr(methods, name) for name in methods.__all__]
    kinds = {kind for kind in public if issubclass(kind, methods.View | methods.Measure)}
    concrete = {kind for kind in kinds if not isabstract(kind)}
    assert concrete - {*MEASURES, *VIEWS} == {
        te.Apply,
        te.CrossSample,
        te.LempelZiv,
        *COMPOSED_VIEWS,
    }


def test_each_entry_has_a_header_and_each_header_an_entry():
    headers = (files(cuda) / "kernels" / "measures").iterdir()
    assert {header(kind()) for kind in MEASURES} == {f"measures/{path.name}" for path in headers}


@pytest.mark.parametrize(
    ("files", "constants", "message"),
    [
        (("measures/permutation.cuh", "views.cu"), {"SERIES_KINDS": 99}, "its own case"),
        (("ordinal.cuh", "weights.cuh", "views.cu"), {}, "weigh"),
        (("views.cu",), {}, "entropy"),
    ],
    ids=["a kind of series without a case", "a header without weights", "no header"],
)
def test_what_the_source_lacks_does_not_compile(files, constants, message):
    require_nvrtc()
    plan = make_plan(Entropies(te.Whole(), te.WeightedPermutation()), 1, 99, torch.float32, H100)
    plan = replace(plan, files=files, constants=plan.constants | constants)
    with pytest.raises(RuntimeError, match=message):
        compile_kernel(plan.source, H100.architecture)
