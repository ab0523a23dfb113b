"""Show a file's channels, rate and length. With no file, show the devices and their kernels."""

import argparse
import sys
from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, version
from typing import TYPE_CHECKING

from torchentropy.cli.exit_codes import REFUSED
from torchentropy.cli.options import add_option

if TYPE_CHECKING:
    import torch

    from torchentropy.backends.operations import Operation

_PACKAGES = ("torchentropy", "torch", "numba", "cuda-bindings")
_LENGTH = 2048


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="*", metavar="FILE", help="a recording, which is read to its end"
    )
    add_option(parser, "channels", "the channels to read: names, or 0,1,...")
    add_option(parser, "rate")
    parser.epilog = "On a GPU, this compiles each kernel and checks it against the torch back end."


def run(args: argparse.Namespace) -> int:
    if not args.files and (args.channels or args.rate is not None):
        raise ValueError("--channels and --rate need a FILE to read")
    return _show_files(args) if args.files else _show_devices()


def _show_files(args: argparse.Namespace) -> int:
    code = 0
    for path in args.files:
        try:
            facts = list(_facts(path, args))
        except (ValueError, OSError) as error:
            cause = f"{path}: {error.strerror}" if isinstance(error, OSError) else error
            print(f"torchentropy: {cause}", file=sys.stderr, flush=True)
            code = REFUSED
        else:
            print(path, *(f"  {key:<9} {text}" for key, text in facts), sep="\n", flush=True)
    return code


def _facts(path: str, args: argparse.Namespace) -> Iterator[tuple[str, str]]:
    import numpy as np

    from torchentropy.common.wording import MANY, listing
    from torchentropy.data.formats.opening import open_recording

    with open_recording(path, args.channels, args.rate) as opened:
        samples, missing = 0, np.zeros(len(opened.channels), int)
        for block in opened.stored_blocks():
            samples += block.shape[1]
            missing += (~np.isfinite(block)).sum(axis=1)
    names, rate = opened.channels, opened.rate
    pairs = zip(names, opened.units, strict=True)
    yield "Channels", ", ".join(f"{name} [{unit}]" if unit else name for name, unit in pairs)
    yield "Rate", f"{rate:.10g} Hz, {opened.rate_origin}" if rate else "not stated: give --rate HZ"
    length = f"{samples:,} samples"
    yield "Duration", f"{samples / rate:.6g} s, {length}" if rate else length
    if missing.any():
        counts = zip(names, missing, strict=True)
        yield "Missing", ", ".join(f"{count:,} in {name}" for name, count in counts if count)
    if opened.breaks:
        yield "Breaks", "time jumps before sample " + listing(list(map(str, opened.breaks)), MANY)
    if opened.left_out:
        yield "Left out", listing([f"{name} ({cause})" for name, cause in opened.left_out], MANY)
    yield from (("Note", note) for note in opened.notes)


def _show_devices() -> int:
    import torch

    from torchentropy import backends
    from torchentropy.backends import devices

    print(", ".join(map(_installed, _PACKAGES)))
    for device, description in _devices():
        print(f"\n{device}: {description}")
        fused, windows = backends.fused_for(device), torch.empty(0, 2, _LENGTH, device=device)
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
    """Yield each operation that a preset gives to a back end, with the preset's name."""
    from torchentropy.backends import stages
    from torchentropy.backends.operations import Reconstruction
    from torchentropy.features import PRESET_NAMES, preset
    from torchentropy.features.rows import operations_of

    for name in PRESET_NAMES:
        extractor = preset(name)
        if extractor.denoise:
            yield name, Reconstruction(extractor.denoise)
        for operation in operations_of(extractor.blocks, _LENGTH, center=not extractor.denoise):
            if operation:
                yield from ((name, stage) for stage in stages(operation))
