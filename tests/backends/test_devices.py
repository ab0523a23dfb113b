import re

import pytest
import torch

from tests.backends.machines import OLD_DRIVER, fit
from torchentropy.backends.devices import resolve_devices

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("gpus", "device", "expected"),
    [
        (0, None, ["cpu"]),
        (0, "auto", ["cpu"]),
        (0, "cpu,cpu", ["cpu"]),
        (2, None, ["cuda:0", "cuda:1"]),
        (2, "cuda", ["cuda:0", "cuda:1"]),
        (2, "cuda:1,cuda", ["cuda:1", "cuda:0"]),
        (3, "cuda:2, CUDA:0", ["cuda:2", "cuda:0"]),
        (2, torch.device("cpu"), ["cpu"]),
        (2, torch.device("cuda", 1), ["cuda:1"]),
    ],
)
def test_device_names(gpus, device, expected, monkeypatch, caplog):
    fit(monkeypatch, *[90] * gpus)
    assert resolve_devices(device) == expected
    assert not caplog.records


@pytest.mark.parametrize(("gpus", "device"), [(0, "cuda"), (1, "cuda:1"), (1, "gpu"), (0, "")])
def test_a_missing_device_is_refused_with_the_choices(gpus, device, monkeypatch):
    fit(monkeypatch, *[90] * gpus)
    with pytest.raises(ValueError, match=f"`device` takes cpu{', cuda:0' * gpus}$"):
        resolve_devices(device)


def test_naming_the_cpu_leaves_cuda_alone(monkeypatch):
    fit(monkeypatch, 90)
    monkeypatch.setattr(torch.cuda, "device_count", None)
    assert resolve_devices("cpu") == ["cpu"]


def test_an_old_driver_gives_the_cpu_and_says_why_once(monkeypatch, caplog):
    fit(monkeypatch, 90, 90, driver_error=OLD_DRIVER)
    assert [resolve_devices(None), resolve_devices("auto")] == [["cpu"], ["cpu"]]
    assert caplog.messages == [f"using the CPU, not cuda:0, cuda:1: {OLD_DRIVER}"]
    for name in ("cuda", "cuda:1"):
        with pytest.raises(ValueError, match=re.escape(f"{name} cannot be used: {OLD_DRIVER}")):
            resolve_devices(name)


def test_a_card_that_torch_does_not_support_is_left_out(monkeypatch, caplog):
    fit(monkeypatch, 61, 89)
    assert resolve_devices(None) == resolve_devices("cuda") == ["cuda:1"]
    (message,) = caplog.messages
    assert re.match("using cuda:1, not cuda:0: torch .* built for sm_75.* Card is sm_61", message)
    with pytest.raises(ValueError, match=r"cuda:0 cannot be used: .* Card is sm_61"):
        resolve_devices("cuda:0")


@pytest.mark.parametrize(
    ("built", "capability", "works"),
    [
        (["sm_75"], 70, False),
        (["sm_80", "sm_86"], 89, True),
        (["sm_90"], 120, False),
        (["sm_90a"], 90, True),
        (["sm_90", "compute_90"], 120, True),
        (["compute_90a"], 120, False),
        (["compute_90"], 86, False),
        (["sm_100f"], 103, True),
        ([], 90, True),
    ],
)
def test_which_code_runs_on_which_card(built, capability, works, monkeypatch):
    fit(monkeypatch, capability, built=built)
    assert resolve_devices(None) == ["cuda:0" if works else "cpu"]
