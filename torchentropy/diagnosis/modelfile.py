"""The model file: a NumPy `.npz` archive of a JSON header and plain arrays. Nothing in it runs."""

import json
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from torchentropy.common.notes import Note
from torchentropy.common.outputs import MODEL, MODEL_HEADER
from torchentropy.diagnosis.migrations import KIND_NOT_STORED, migrate
from torchentropy.methods import MissingClassError

FORMAT_VERSION = 2


def write(path: Path, header: dict[str, Any], parts: dict[str, Any]) -> None:
    """Write dataclasses of arrays, by name. `path` changes only once the file is complete."""
    with MODEL.writing(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        with archive.open(MODEL_HEADER, "w") as member:
            text = json.dumps({"format_version": FORMAT_VERSION} | header, default=_plain)
            member.write(text.encode())
        for name, array in _flatten(parts):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


@contextmanager
def reading(path: Path) -> Iterator[tuple[dict[str, Any], Mapping[str, np.ndarray]]]:
    """Open a file's header and arrays, in today's form. A failure to use them counts as damage."""
    with path.open("rb") as file:
        try:
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            header = json.loads(bytes(archive[MODEL_HEADER]))
            if header["format_version"] <= FORMAT_VERSION:
                yield migrate(header, archive)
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


def notes_to_header(notes: Sequence[str]) -> dict[str, Any]:
    """Return the header's fields for notes. The texts stand apart, for older releases."""
    kinds = []
    for note in notes:
        if isinstance(note, Note):
            kinds.append({"kind": note.kind, "facts": note.facts})
        else:  # A user may add a line of their own.
            kinds.append({"kind": KIND_NOT_STORED, "facts": {}})
    return {"notes": notes, "note_kinds": kinds}


def notes_from_header(header: dict[str, Any]) -> list[Note]:
    """Rebuild the notes that `notes_to_header` stored."""
    pairs = zip(header["notes"], header["note_kinds"], strict=True)
    return [Note(about["kind"], text, **about["facts"]) for text, about in pairs]


def _plain(value: Any) -> Any:
    """Convert a fact that JSON has no type for, such as a NumPy number or a path."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Path):
        return str(value)
    raise TypeError(f"a model file cannot hold {value!r}")


def _flatten(parts: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for name, part in parts.items():
        if is_dataclass(part):
            yield from _flatten(vars(part), f"{prefix}{name}.")
        else:
            yield prefix + name, part
