"""The checksum of a Parquet file, which lies in the JSON of that file's own footer."""

import os
from typing import IO

import xxhash

_BLANK = "0" * 32
#: The last item of the JSON as it is written. The file is hashed with these zeros in place.
UNSEALED = {"checksum": _BLANK}
_KEY = b'"checksum": "'
_READ_BYTES = 1 << 20
# The footer's length, and "PAR1".
_ENDING_BYTES = 8


def seal(file: IO[bytes]) -> None:
    """Fill in the checksum of a file whose JSON ends with `UNSEALED`."""
    place, checksum = _checksum(file)
    file.seek(place)
    file.write(checksum)


def is_sealed(file: IO[bytes]) -> bool:
    """Tell whether every byte of a file is as `seal` left it."""
    place, checksum = _checksum(file)
    file.seek(place)
    return file.read(len(checksum)) == checksum


def read_footer(file: IO[bytes]) -> tuple[int, bytes]:
    """Return where a Parquet file's footer starts, and the bytes from there to the end."""
    file.seek(-_ENDING_BYTES, os.SEEK_END)
    length = int.from_bytes(file.read(4), "little")
    return file.seek(-_ENDING_BYTES - length, os.SEEK_END), file.read()


def hash_file(file: IO[bytes], length: int) -> xxhash.xxh3_128:
    """Hash a file's first `length` bytes, and leave it there."""
    digest = xxhash.xxh3_128()
    file.seek(0)
    for start in range(0, length, _READ_BYTES):
        digest.update(file.read(min(_READ_BYTES, length - start)))
    return digest


def _checksum(file: IO[bytes]) -> tuple[int, bytes]:
    """Return where the checksum lies in a file, and what it should be."""
    start, footer = read_footer(file)
    place = footer.rindex(_KEY) + len(_KEY)
    digest = hash_file(file, start + place)
    digest.update(_BLANK.encode() + footer[place + len(_BLANK) :])
    return start + place, digest.hexdigest().encode()
