"""A class without a kernel of its own never gets another's."""

from dataclasses import dataclass
from inspect import isabstract

import numpy as np
import pytest
import torch

import torchentropy as te
import torchentropy.functional as F
from tests.backends.contract.cases import COMPOSED_VIEWS
from torchentropy import backends, methods
from torchentropy.backends import cpu
from torchentropy.backends.cpu.derivations import DERIVATIONS
from torchentropy.backends.cpu.measures import KERNELS
from torchentropy.backends.operations import Decomposition, Entropies, Reconstruction
from torchentropy.methods import registry

WINDOWS = torch.zeros(1, 2, 256)


@pytest.fixture(params=["a user's", "the package's"])
def subclass(request, monkeypatch):
    """Makes a subclass of the same name, which a class of the package could be by mistake too."""
    monkeypatch.setattr(registry, "_built_in", dict(registry._built_in))
    # Or torch.load would take these for the real classes in later tests.
    monkeypatch.setattr(registry, "_allow", lambda kind: None)
    module = __name__ if request.param == "a user's" else "torchentropy.methods.views"
    return lambda kind: dataclass(frozen=True, init=False)(
        type(kind.__name__, (kind,), {"__module__": module})
    )


def assert_refused(operation, name):
    assert backends.choose("auto", operation, WINDOWS).NAME == "torch"
    with pytest.raises(ValueError, match=f"none for {name}$"):
        backends.run("numba", operation, WINDOWS)
    with pytest.raises(ValueError, match=f"none for {name}$"):
        cpu.job_for(operation, 2, 256, np.float32)


@pytest.mark.parametrize("kind", KERNELS)
def test_a_measure_s_subclass_is_refused(kind, subclass):
    assert cpu.refusal(Entropies(te.Whole(), kind()), WINDOWS) is None
    assert_refused(Entropies(te.Whole(), subclass(kind)()), kind.__name__)


@pytest.mark.parametrize("kind", DERIVATIONS)
def test_a_view_s_subclass_is_refused(kind, subclass):
    assert cpu.refusal(Entropies(kind(), te.Diversity()), WINDOWS) is None
    assert_refused(Entropies(subclass(kind)(), te.Diversity()), kind.__name__)


@pytest.mark.parametrize("operation", [Decomposition, Reconstruction])
def test_another_decomposition_is_refused(operation, subclass):
    assert cpu.refusal(operation(te.UPEMD()), WINDOWS) is None
    assert_refused(operation(subclass(te.UPEMD)()), "UPEMD")
    assert_refused(subclass(operation)(te.UPEMD()), operation.__name__)


def test_every_built_in_measure_and_view_has_an_entry():
    public = [kind for kind in map(vars(methods).get, methods.__all__) if not isabstract(kind)]
    assert {kind for kind in public if issubclass(kind, methods.Measure)} == {*KERNELS, te.Apply}
    # The dispatch makes the others of a decomposition and another view.
    views = {kind for kind in public if issubclass(kind, methods.View)}
    assert views == {*DERIVATIONS, *COMPOSED_VIEWS}


@pytest.mark.parametrize(
    ("view", "measure", "length", "reason"),
    [
        (te.Whole(), te.FuzzyDispersion(dimension=1, classes=513), 99, "512 classes"),
        (te.Multiscale(2), te.PowerSpectral(), 2**18 + 1, "at most 262144 samples"),
    ],
)
def test_past_a_kernel_s_limits_torch_takes_over(view, measure, length, reason):
    x = np.random.default_rng(0).standard_normal(length)
    with pytest.raises(ValueError, match=reason):
        F.entropies(x, view, measure, backend="numba")
    assert torch.equal(
        F.entropies(x, view, measure), F.entropies(x, view, measure, backend="torch")
    )


@pytest.mark.parametrize("backend", ["auto", "torch", "numba"])
def test_more_fuzzy_words_than_fit_in_memory_are_refused(backend):
    measure = te.FuzzyDispersion(dimension=10, pooled=True)
    with pytest.raises(ValueError, match="at most 16384 samples"):
        F.entropies(np.zeros((2, 8193)), te.Whole(), measure, backend=backend)
