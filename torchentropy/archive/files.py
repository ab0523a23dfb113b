"""Write a store's files so that each is whole or absent, and tell when one is damaged."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import xxhash

# Parquet readers pass over names that start with an underscore.
UNFINISHED = "_unfinished"


class DamageError(ValueError):
    """A file of a store is not as it was written."""


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that becomes `path` only once it is whole and on the disk."""
    unfinished = path.with_name(UNFINISHED)
    try:
        with unfinished.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
    # Renames must reach the disk in order. Windows, and some network file systems, cannot sync a
    # folder.
    with suppress(OSError):
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_checked_json(path: Path, content: dict[str, Any]) -> None:
    """Write a JSON object whose first line has the `checksum` of the other lines."""
    body = json.dumps(content).encode().removeprefix(b"{")
    with replacing(path) as file:
        file.writelines([_first_line(body), body])


def read_checked_json(path: Path) -> dict[str, Any]:
    """The object that `write_checked_json` wrote."""
    try:
        with path.open("rb") as file:
            first, body = file.readline(), file.read()
    except FileNotFoundError:
        raise DamageError(f"{path} is missing") from None
    if first != _first_line(body):
        raise DamageError(f"{path} is damaged")
    return json.loads(b"{" + body)


def _first_line(body: bytes) -> bytes:
    return f'{{"checksum": "{xxhash.xxh3_64_hexdigest(body)}",\n'.encode()
