"""A user's counting measure under the refined composite view, with kernels around its `encode`."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch

import torchentropy as te
import torchentropy.functional as F
from tests.backends.contract.cases import noise

WINDOWS = np.rint(3 * noise(3, 2, 203))
VIEW = te.RefinedComposite((1, 2, 4, 7))


@dataclass(frozen=True, kw_only=True)
class OwnMoments(te.Dispersion):
    """It takes μ and σ from each offset's series, which a shared call must keep apart."""

    dimension: int = 2

    def encode(self, x, reference):
        return super().encode(x, x)


class ThroughNumpy(OwnMoments):
    def encode(self, x, reference):
        return super().encode(torch.from_numpy(np.abs(x.numpy())), reference)


class Weighing(OwnMoments):
    def encode(self, x, reference):
        return super().encode(x, reference)[0], x[..., 1:].abs()


class Doubled(OwnMoments):
    def entropy(self, parts, reference):
        return 2 * super().entropy(parts, reference)


@pytest.mark.parametrize(
    "measure",
    [OwnMoments(), OwnMoments(pooled=True, normalize=True), ThroughNumpy(), Weighing(), Doubled()],
    ids=repr,
)
def test_values_are_those_of_the_definition(measure):
    assert torch.equal(
        F.entropies(WINDOWS, VIEW, measure), F.entropies(WINDOWS, VIEW, measure, backend="torch")
    )


def test_offsets_of_one_length_share_a_call():
    lengths = []

    class Watched(OwnMoments):
        def encode(self, x, reference):
            lengths.append(x.shape[-1])
            return super().encode(x, reference)

    F.entropies(WINDOWS, te.RefinedComposite([7]), Watched())
    assert lengths == [29, 28]


def test_a_symbol_out_of_range_is_an_error():
    class Beyond(OwnMoments):
        def encode(self, x, reference):
            return super().encode(x, reference)[0] - 1, None

    with pytest.raises(RuntimeError, match="out of bounds"):
        F.entropies(WINDOWS, VIEW, Beyond())
