"""Write and read JSON files with a checksum, and tell when one is damaged."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from torchentropy.common.outputs import replacing


class DamageError(ValueError):
    """A file of a store or a history is not as it was written."""


class Encoded(NamedTuple):
    """A value of a JSON object that is JSON already."""

    text: str


def object_json(content: dict[str, Any]) -> str:
    """Write a JSON object, any of whose own values may be `Encoded`."""
    parts = []
    for key, value in content.items():
        text = value.text if isinstance(value, Encoded) else json.dumps(value)
        parts += [", ", json.dumps(key), ": ", text]
    return "".join(["{", *parts[1:], "}"])


def write_checked_json(path: Path, content: dict[str, Any]) -> None:
    """Write a JSON object whose first line has the `checksum` of the other lines."""
    body = memoryview(object_json(content).encode())[1:]
    with replacing(path) as file:
        file.writelines([_first_line(body), body])


def read_checked_json(path: Path) -> dict[str, Any]:
    """Read the object that `write_checked_json` wrote."""
    try:
        with path.open("rb") as file:
            first, body = file.readline(), file.read()
    except FileNotFoundError:
        raise DamageError(f"{path} is missing") from None
    if first != _first_line(body):
        raise DamageError(f"{path} is damaged")
    return json.loads(b"{" + body)


def _first_line(body: bytes | memoryview) -> bytes:
    return f'{{"checksum": "{xxhash.xxh3_64_hexdigest(body)}",\n'.encode()
