"""The model file: a NumPy `.npz` archive of a JSON header and plain arrays. Nothing in it runs."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from torchentropy.common.outputs import MODEL, MODEL_HEADER
from torchentropy.methods import MissingClassError

FORMAT_VERSION = 2


def write(path: Path, header: dict[str, Any], parts: dict[str, Any]) -> None:
    """Write dataclasses of arrays, by name. `path` changes only once the file is complete."""
    with MODEL.writing(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        with archive.open(MODEL_HEADER, "w") as member:
            member.write(json.dumps({"format_version": FORMAT_VERSION} | header).encode())
        for name, array in _flatten(parts):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


@contextmanager
def reading(path: Path) -> Iterator[tuple[dict[str, Any], Mapping[str, np.ndarray]]]:
    """Give the header and the arrays. Any failure to use them is reported as damage."""
    with path.open("rb") as file:
        try:
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            header = json.loads(bytes(archive[MODEL_HEADER]))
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
