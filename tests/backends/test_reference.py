import pytest
import torch
from numpy.testing import assert_array_equal
from torch.overrides import TorchFunctionMode

from tests.backends.contract import BackendContract
from tests.backends.contract.cases import noise
from torchentropy.backends import reference
from torchentropy.methods.numerics import deviation
from torchentropy.methods.views.scales import Multiscale, block_variances

pytestmark = pytest.mark.slow


class TestTorch(BackendContract):
    backend = "torch"

    def test_the_memory_budget_changes_nothing(self, monkeypatch):
        windows = noise(3, 2, 140)
        names = ["mhde", "mvmaape", "mhfe"]
        expected = [self.preset(name, windows) for name in names]
        monkeypatch.setattr(reference, "CPU_BUDGET", 1)
        for name, features in zip(names, expected, strict=True):
            assert_array_equal(self.preset(name, windows), features)


class DividingAsOnAGpu(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.Tensor.div and not isinstance(args[1], torch.Tensor):
            return args[0] * (1 / args[1])
        return function(*args, **(kwargs or {}))


def test_series_do_not_depend_on_how_a_device_divides_by_a_number():
    x = torch.randint(100, (4, 700), generator=torch.Generator().manual_seed(0)).double()

    def series():
        return [*next(Multiscale([7]).coarse_series(x)), block_variances(x, 7), deviation(x)]

    with DividingAsOnAGpu():
        found, sevenths = series(), x / 7
    assert not torch.equal(sevenths, x / 7)
    assert all(map(torch.equal, found, series()))
