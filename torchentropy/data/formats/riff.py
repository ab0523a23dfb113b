"""WAV files whose recorder stopped before it had put their length in the header."""

import mmap
import os
import re
import struct
from pathlib import Path

_CHUNK_NAME = re.compile(rb"[A-Za-z_][\w ]{3}")
_LONGEST = 0xFFFFFFFF


class _PrivateMap(mmap.mmap):
    def seek(self, offset: int, whence: int = os.SEEK_SET) -> None:
        # libsndfile may seek past the end, which a file allows and a map does not.
        origin = (0, self.tell(), len(self))[whence]
        super().seek(min(max(origin + offset, 0), len(self)))


def with_true_length(path: Path) -> mmap.mmap | None:
    """Map a file privately with its header mended, if samples follow those that it states."""
    with path.open("rb") as file:
        if file.read(4) not in (b"RIFF", b"RIFX"):
            return None
        content = _PrivateMap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    size_of, at = struct.Struct("<I" if content[:4] == b"RIFF" else ">I"), 12
    while at + 8 <= len(content):
        (size,) = size_of.unpack_from(content, at + 4)
        end = at + 8 + size + size % 2
        if content[at : at + 4] == b"data":
            if not _are_samples(content, end, size_of):
                break
            if len(content) - 8 > _LONGEST:
                raise ValueError("has more samples than a WAV header can count: convert it to RF64")
            size_of.pack_into(content, 4, len(content) - 8)
            size_of.pack_into(content, at + 4, _last_sample(content) - at - 8)
            return content
        at = end
    content.close()
    return None


def _are_samples(content: mmap.mmap, at: int, size_of: struct.Struct) -> bool:
    """Tell whether the rest of the file is neither a chunk, a tag nor padding."""
    rest = content[at : at + 4096]
    if len(rest) < 16 or not rest.strip(b"\0") or rest.startswith((b"ID3", b"TAG", b"APETAGEX")):
        return False
    # Some writers leave out the byte that pads a chunk to an even length.
    return not any(
        _CHUNK_NAME.match(content, start)
        and size_of.unpack_from(content, start + 4)[0] <= len(content) - start
        for start in (at, at - 1)
    )


def _last_sample(content: mmap.mmap) -> int:
    """Return where the samples end, short of the zeros that a recorder sets aside."""
    end = len(content)
    while not (kept := content[max(end - 4096, 0) : end].rstrip(b"\0")):
        end -= 4096
    last = max(end - 4096, 0) + len(kept)
    return len(content) if len(content) - last < 512 else last
