"""Which devices a name stands for, which of them work, and what to say when one fails."""

import logging
import re
import warnings
from functools import cache

import torch

from torchentropy.common.option_names import option

Device = str | torch.device | None

logger = logging.getLogger(__name__)


class DeviceError(OSError):
    """A GPU cannot go on. The run has failed, not the input that it was working on."""


def resolve_devices(device: Device) -> list[str]:
    """List the distinct devices that `device` names.

    "cuda" is every GPU that works, and None or "auto" is that or else the CPU.
    """
    if device is None or device == "auto":
        return _working_gpus() or ["cpu"]
    names = str(device).lower().replace(" ", "").split(",")
    return list(dict.fromkeys(found for name in names for found in _named(name)))


@cache
def find_gpus() -> dict[str, str | None]:
    """Map each GPU that torch counts to the reason why it cannot be used, or to None."""
    # torch counts through NVML, which answers even where CUDA does not.
    names = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if not names:
        return {}
    try:
        # torch would warn at length of the cards that it does not support.
        with warnings.catch_warnings(action="ignore"):
            torch.cuda.init()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        return dict.fromkeys(names, first_line(error))
    return {f"cuda:{index}": _unsupported(index) for index in range(torch.cuda.device_count())}


def check_alive(device: torch.device) -> None:
    """Wait for a device's work, and raise a `DeviceError` if a kernel has faulted on it.

    Other errors concern one call. After a fault, CUDA fails every call until the process ends.
    """
    try:
        torch.get_device_module(device).synchronize(device)
    except RuntimeError as error:
        raise DeviceError(
            f"a kernel faulted on {device} ({first_line(error)}), and this process can no longer "
            f"use that GPU; run again with {option('backend', 'torch')} or "
            f"{option('device', 'cpu')}"
        ) from error


def first_line(error: Exception) -> str:
    """Return what an error of torch's says, without the advice on debugging that follows."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _named(name: str) -> list[str]:
    if name == "cpu" or (name == "mps" and torch.backends.mps.is_available()):
        return [name]
    gpus = find_gpus()
    causes = [cause for gpu, cause in gpus.items() if name in (gpu, "cuda")]
    if not causes:
        choices = ", ".join(["cpu", *(gpu for gpu, cause in gpus.items() if not cause)])
        raise ValueError(f"there is no device {name!r} here; {option('device')} takes {choices}")
    if all(causes):
        raise ValueError(f"{name} cannot be used: {causes[0]}")
    return _working_gpus() if name == "cuda" else [name]


def _working_gpus() -> list[str]:
    gpus = find_gpus()
    working = [gpu for gpu, cause in gpus.items() if not cause]
    for reason in dict.fromkeys(filter(None, gpus.values())):
        unusable = ", ".join(gpu for gpu, cause in gpus.items() if cause == reason)
        _warn_once(f"using {', '.join(working) or 'the CPU'}, not {unusable}: {reason}")
    return working


@cache
def _warn_once(message: str) -> None:
    logger.warning(message)


def _unsupported(index: int) -> str | None:
    """Say why this build of torch has no code that runs on a card, or None if it has."""
    built = torch.cuda.get_arch_list()
    card = torch.cuda.get_device_properties(index)
    capability = 10 * card.major + card.minor
    if torch.version.hip or not built or any(_runs_on(code, capability) for code in built):
        return None
    return (
        f"torch {torch.__version__} is built for {', '.join(built)}, and {card.name} is "
        f"sm_{capability}; install a build of torch that supports it"
    )


def _runs_on(code: str, capability: int) -> bool:
    # Machine code runs on later cards of its generation, and PTX ("compute") on all later ones.
    version = int(re.sub(r"\D", "", code))
    is_portable = code.startswith("compute") and code[-1].isdigit()
    return version <= capability and (is_portable or version // 10 == capability // 10)
