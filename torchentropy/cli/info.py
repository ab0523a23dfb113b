"""Show the devices, the back end that each preset's operations get on them, and why."""

import argparse
from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, version
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch

    from torchentropy.backends.operations import Operation

_PACKAGES = ("torchentropy", "torch", "numba", "cuda-bindings")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "On a GPU, this compiles each kernel and checks it against the torch back end."


def run(args: argparse.Namespace) -> int:
    import torch

    from torchentropy import backends
    from torchentropy.backends import devices

    print(", ".join(map(_installed, _PACKAGES)))
    for device, description in _devices():
        print(f"\n{device}: {description}")
        fused, windows = backends.fused_for(device), torch.empty(0, 2, 2048, device=device)
        for preset, operation in preset_operations():
            reason = fused.refusal(operation, windows)
            verdict = f"torch, not {fused.NAME}: {reason}" if reason else fused.NAME
            print(f"  {preset:<15} {operation!s:<40} {verdict}", flush=True)
    gpus = devices.find_gpus()
    for name, cause in gpus.items():
        if cause:
            print(f"\n{name}: cannot be used: {cause}")
    if not gpus:
        cause = "finds no GPU and driver that it can use" if torch.version.cuda else "has no CUDA"
        print(f"\ncuda: not available, because this build of torch {cause}")
    print("\nSpectra and time statistics use torch on every device.")
    return 0


def _installed(package: str) -> str:
    try:
        return f"{package} {version(package)}"
    except PackageNotFoundError:
        return f"no {package}"


def _devices() -> Iterator[tuple["torch.device", str]]:
    import torch

    from torchentropy.backends import devices

    yield torch.device("cpu"), f"{torch.get_num_threads()} threads"
    for name, cause in devices.find_gpus().items():
        if not cause:
            card = torch.cuda.get_device_properties(name)
            size = f"{card.total_memory / 2**30:.0f} GiB"
            yield torch.device(name), f"{card.name}, sm_{card.major}{card.minor}, {size}"


def preset_operations() -> Iterator[tuple[str, "Operation"]]:
    """Each operation that a preset gives to a back end, with the preset's name."""
    from torchentropy.backends.operations import Entropies, Reconstruction
    from torchentropy.features import PRESET_NAMES, preset
    from torchentropy.features.blocks import Entropy

    for name in PRESET_NAMES:
        extractor = preset(name)
        if extractor.denoise:
            yield name, Reconstruction(extractor.denoise)
        for block in extractor.blocks:
            if isinstance(block, Entropy):
                yield name, Entropies(block.view, block.measure, center=not extractor.denoise)
