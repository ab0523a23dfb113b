"""One dispatch over the back ends. Each is a module with `NAME`, `refusal` and `run`."""

import warnings
from collections.abc import Hashable
from functools import cache, partial
from importlib import import_module
from typing import Protocol, cast

import torch
from torch import Tensor

from torchentropy.backends import composing
from torchentropy.backends.composing import stages
from torchentropy.backends.operations import Entropies, Operation, empty_result, is_composed

_MODULES = {"torch": "reference", "numba": "cpu", "cuda": "cuda"}
_FUSED_FOR_DEVICE = {"cpu": "numba", "cuda": "cuda"}

BACKEND_NAMES = ("auto", *_MODULES)

_warned: set[str] = set()


class Fault(str):
    """A reason for refusal that means something is broken or missing, so "auto" warns of it."""


class Backend(Hashable, Protocol):
    """What a back end's module provides."""

    NAME: str

    def refusal(self, operation: Operation, windows: Tensor) -> str | None:
        """Why the back end cannot run this operation on such windows, or None if it can."""

    def run(self, operation: Operation, windows: Tensor) -> Tensor:
        """Run the operation; see `operations` for the contract."""


def check_name(name: str) -> str:
    """Return a back end's name, or raise a ValueError that lists the choices."""
    if name not in BACKEND_NAMES:
        raise ValueError(f"backend must be one of {', '.join(BACKEND_NAMES)}; got {name!r}")
    return name


def fused_name(device: torch.device | str) -> str:
    """Name the back end that "auto" tries first on a device, or on a type of device."""
    return _FUSED_FOR_DEVICE.get(device if isinstance(device, str) else device.type, "torch")


def fused_for(device: torch.device | str) -> Backend:
    """Return the back end that `fused_name` names."""
    return _load(fused_name(device))


def choose(name: str, operation: Operation, windows: Tensor) -> Backend:
    """Choose the back end that `name` stands for: "auto" is the device's fused one, or torch."""
    if (last := stages(operation)[-1]) is not operation:
        return choose(name, last, windows)
    automatic = check_name(name) == "auto"
    backend = fused_for(windows.device) if automatic else _load(name)
    reason = backend.refusal(operation, windows)
    if reason is None:
        return backend
    message = f"the {backend.NAME} back end cannot run {operation}: {reason}"
    if not automatic:
        raise ValueError(message)
    if isinstance(reason, Fault) and reason not in _warned:
        _warned.add(reason)
        warnings.warn(f"{message}. Using torch, which is slower.", RuntimeWarning, stacklevel=2)
    return _load("torch")


def run(name: str, operation: Operation, windows: Tensor) -> Tensor:
    """Run an operation on validated (windows, channels, time)."""
    backend = choose(name, operation, windows)
    if not windows.numel():
        return empty_result(operation, windows)
    if isinstance(operation, Entropies) and is_composed(operation.view) and name != "torch":
        return composing.run(partial(run, name), operation, windows)
    if name == "auto" and windows.is_cpu and not operation.is_built_in:
        from torchentropy.backends.cpu.offsets import with_counted_offsets

        operation = with_counted_offsets(operation, windows.shape[2])
    return backend.run(operation, windows)


@cache
def _load(name: str) -> Backend:
    return cast(Backend, import_module(f"{__name__}.{_MODULES[name]}"))
