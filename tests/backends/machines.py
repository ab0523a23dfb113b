"""Make torch report the GPUs and the driver of another machine."""

import warnings
from functools import cache
from types import SimpleNamespace

import torch

from torchentropy.backends import devices

OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12020)."
BUILT = ("sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120")


def fit(monkeypatch, *capabilities, driver_error=None, built=BUILT):
    def init():
        if driver_error:
            raise RuntimeError(f"{driver_error}\nMore advice")
        warnings.warn("torch's own long warning", stacklevel=1)

    def properties(device):
        assert not driver_error
        index = device if isinstance(device, int) else torch.device(device).index
        major, minor = divmod(capabilities[index], 10)
        return SimpleNamespace(name="Card", major=major, minor=minor, total_memory=24 * 2**30)

    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
    monkeypatch.setattr(torch.cuda, "init", init)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: list(built))
    monkeypatch.setattr(torch.cuda, "get_device_properties", properties)
    for name in ("find_gpus", "_warn_once"):
        monkeypatch.setattr(devices, name, cache(getattr(devices, name).__wrapped__))
