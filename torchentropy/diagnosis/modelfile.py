"""The model file: a NumPy `.npz` archive of a JSON header and plain arrays. Nothing in it runs."""

import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from torchentropy.methods import MissingClassError

FORMAT_VERSION = 2
_HEADER = "torchentropy-model.json"


def check_destination(path: Path) -> None:
    """Refuse a path that cannot be written, or that holds anything but a model."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"the folder {path.parent} does not exist; create it first")
    if path.exists() and not (path.is_file() and (path.stat().st_size == 0 or _is_model(path))):
        raise FileExistsError(
            f"{path} exists and is not a model; choose another name, or remove it"
        )


def write(path: Path, header: dict[str, Any], parts: dict[str, Any]) -> None:
    """Write dataclasses of arrays, by name. `path` changes only once the file is complete."""
    check_destination(path)
    path = path.resolve()
    unfinished = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with unfinished.open("wb") as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
                with archive.open(_HEADER, "w") as member:
                    member.write(json.dumps({"format_version": FORMAT_VERSION} | header).encode())
                for name, array in _flatten(parts):
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.save(member, array, allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


@contextmanager
def reading(path: Path) -> Iterator[tuple[dict[str, Any], Mapping[str, np.ndarray]]]:
    """Give the header and the arrays. Any failure to use them is reported as damage."""
    with path.open("rb") as file:
        try:
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            header = json.loads(bytes(archive[_HEADER]))
            if header["format_version"] <= FORMAT_VERSION:
                yield header, archive
                return
        except MissingClassError as error:
            raise MissingClassError(f"{path} cannot be used: {error}") from error
        except Exception as error:  # Zip, zlib, JSON and NumPy each have their own.
            raise ValueError(
                f"{path} is damaged or is not a torchentropy model ({error}); "
                "make one with `torchentropy train`"
            ) from error
    raise ValueError(
        f"{path} has model format {header['format_version']} and this release reads up to "
        f"{FORMAT_VERSION}; upgrade torchentropy"
    )


def restore(kind: Any, name: str, arrays: Mapping[str, np.ndarray]) -> Any:
    """Rebuild the dataclass of type `kind` that was written as `name`."""
    if is_dataclass(kind) and isinstance(kind, type):
        return kind(
            *(restore(field.type, f"{name}.{field.name}", arrays) for field in fields(kind))
        )
    return arrays[name]


def _flatten(parts: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for name, part in parts.items():
        if is_dataclass(part):
            yield from _flatten(vars(part), f"{prefix}{name}.")
        else:
            yield prefix + name, part


def _is_model(path: Path) -> bool:
    with path.open("rb") as file:  # The header's name comes first, so a cut-off model has it too.
        return _HEADER.encode() in file.read(64)
