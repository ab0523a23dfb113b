"""The chunks of a WAV, RF64, W64 or AIFF file, checked against the size of the file.

libsndfile trusts the header, whose length is too short after a crash or a pipe.
"""

import io
import os
import re
import struct
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from torchentropy.data.formats.streams.losses import first_content

_CHUNK_NAME = re.compile(rb"[A-Za-z_(][\w )]{3}")
_TAGS = (b"ID3", b"TAG", b"APETAGEX")
_SAMPLES = (b"data", b"SSND")
_LONGEST = 0xFFFFFFFF
# What a writer states if it cannot seek back, as into a pipe.
_UNKNOWN = (0x7FFFF000, 0x7FFFFFFF, _LONGEST, 2**63 - 25, 2**64 - 25, 2**64 - 1)
# So many zeros at the end of an unfinished file are space that its recorder had set aside.
_SET_ASIDE = 512
_STEP = 1 << 16


class _Container(NamedTuple):
    """How a format lays out a chunk's name and size, and how much of them the size counts."""

    heading: struct.Struct
    first: int = 12
    alignment: int = 2
    counted: int = 0


_LITTLE, _BIG = _Container(struct.Struct("<4sI")), _Container(struct.Struct(">4sI"))
_CONTAINERS = {
    **dict.fromkeys([b"RIFF", b"RF64", b"BW64"], _LITTLE),
    **dict.fromkeys([b"RIFX", b"FORM"], _BIG),
    b"riff": _Container(struct.Struct("<4s12xQ"), first=40, alignment=8, counted=24),
}


class Chunk(NamedTuple):
    """A chunk's name, and where its content starts, with the size that the file states."""

    name: bytes
    start: int
    size: int

    @property
    def end(self) -> int:
        return self.start + self.size


class Chunks:
    """What an audio file's chunks say, and how that fits its size. FLAC has none.

    Attributes:
        is_cut: It states more samples than it holds.
        is_unfinished: Samples follow those that it states.
        end: Where the bytes start that belong to neither the samples nor their metadata, if any do.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._size = file, file.seek(0, os.SEEK_END)
        self._magic = self._read(0, 4)
        self._found: dict[bytes, Chunk] = {}
        self._samples: Chunk | None = None
        self.is_cut = self.is_unfinished = False
        self.end = self._size
        if self._magic in _CONTAINERS:
            self._container = _CONTAINERS[self._magic]
            self._survey()

    def content(self, name: bytes) -> bytes:
        """Return the start of a chunk's content, or nothing if the file has no such chunk."""
        chunk = self._found.get(name)
        return self._read(chunk.start, min(chunk.size, _STEP)) if chunk else b""

    def mended(self) -> io.RawIOBase | None:
        """Return the file under a header that libsndfile reads in full, if its own is not one."""
        if not self._samples:
            return None
        # It knows no BW64, refuses a file that another follows, and reads W64 to the last byte.
        is_followed = self.end < self._size or (
            self._magic == b"riff" and self._samples.end < self._size
        )
        if not (self.is_unfinished or is_followed or self._magic == b"BW64"):
            return None
        start, size = self._samples.start, min(self._samples.size, self._size - self._samples.start)
        if self.is_unfinished:
            size = self._true_size(start)
        is_long = start + size > _LONGEST and self._magic != b"riff"
        if self._magic in (b"RF64", b"BW64") or (is_long and self._magic == b"RIFF"):
            return _Spliced(_rf64_header(self.content(b"fmt "), size), self._file, start, size)
        if is_long:
            raise ValueError("has more samples than its header can count: convert it to RF64")
        return _Spliced(self._own_header(start, size), self._file, start, size)

    def _read(self, start: int, size: int) -> bytes:
        self._file.seek(start)
        return self._file.read(size)

    def _survey(self) -> None:
        for chunk in self._walk(self._container.first):
            if chunk.name in _SAMPLES:
                break
            self._found.setdefault(chunk.name, chunk)
        else:
            return
        if len(sizes := self.content(b"ds64")) >= 16:
            chunk = chunk._replace(size=int.from_bytes(sizes[8:16], "little"))
        self._samples = chunk
        if chunk.end >= self._size:
            self.is_cut = chunk.end > self._size and chunk.size not in _UNKNOWN
        elif chunk.size in _UNKNOWN:
            self.is_unfinished = True
        else:
            self._survey_after(chunk)

    def _survey_after(self, samples: Chunk) -> None:
        """Tell chunks, tags and padding after the stated samples from more samples."""
        content = first_content(self._file, samples.end, b"\0")
        if self._size - content < 8 or self._read(content, 8).startswith(_TAGS):
            return
        # Some writers leave out the byte that pads a chunk to an even length.
        for start in (self._aligned(samples), samples.end, content):
            following = next(self._walk(start), None)
            if following and self._is_chunk(following):
                break
        else:
            self.is_unfinished = self._size - samples.end >= 16
            return
        for chunk in self._walk(start):
            if chunk.name in _SAMPLES or chunk.name in _CONTAINERS:
                self.end = chunk.start - self._container.heading.size
                return
            if not self._is_chunk(chunk):
                return
            self._found.setdefault(chunk.name, chunk)

    def _is_chunk(self, chunk: Chunk) -> bool:
        """Tell a chunk from samples, by its name and by an end within the file as it is stated."""
        heading = self._container.heading
        stated = heading.unpack(self._read(0, heading.size))[1]
        last = self._size if stated in _UNKNOWN else max(self._size, stated)
        fits = chunk.end <= last + heading.size or chunk.name in _CONTAINERS
        return fits and _CHUNK_NAME.match(chunk.name) is not None

    def _walk(self, start: int) -> Iterator[Chunk]:
        heading = self._container.heading
        while start + heading.size <= self._size:
            name, size = heading.unpack(self._read(start, heading.size))
            yield (
                chunk := Chunk(name, start + heading.size, max(size - self._container.counted, 0))
            )
            start = self._aligned(chunk)
            if start > chunk.end < self._size and not self._is_padded(chunk):
                start = chunk.end

    def _is_padded(self, chunk: Chunk) -> bool:
        return not _CHUNK_NAME.match(self._read(chunk.end, 4)) or self._read(chunk.end, 1) == b" "

    def _aligned(self, chunk: Chunk) -> int:
        return chunk.end + -chunk.size % self._container.alignment

    def _true_size(self, start: int) -> int:
        """Return the bytes of samples from `start` on, short of the space that was set aside."""
        end = self._size
        while not (kept := self._read(at := max(end - _STEP, 0), end - at).rstrip(b"\0")):
            end = at
        last = at + len(kept)
        if self._size - last < _SET_ASIDE:
            return self._size - start
        # The last frame may itself end in zeros.
        skipped, frame = self._frames(start)
        return last - start + -(last - start - skipped) % frame

    def _frames(self, start: int) -> tuple[int, int]:
        """Return the bytes between `start` and the first frame, and the bytes in a frame."""
        if self._magic == b"FORM":
            channels, _, bits = struct.unpack_from(">HIH", self.content(b"COMM"))
            return 8 + int.from_bytes(self._read(start, 4)), channels * -(-bits // 8) or 1
        order = self._container.heading.format[0]
        return 0, struct.unpack_from(order + "H", self.content(b"fmt "), 12)[0] or 1

    def _own_header(self, start: int, size: int) -> bytes:
        header, container = bytearray(self._read(0, start)), self._container
        field = struct.Struct(container.heading.format[0] + container.heading.format[-1])
        whole = start + size - container.heading.size
        field.pack_into(header, container.heading.size - field.size, whole + container.counted)
        field.pack_into(header, start - field.size, size + container.counted)
        if common := self._found.get(b"COMM"):
            skipped, frame = self._frames(start)
            field.pack_into(header, common.start + 2, (size - skipped) // frame)
        return bytes(header)


def _rf64_header(form: bytes, size: int) -> bytes:
    rest = struct.pack("<4sI", b"fmt ", len(form)) + form + struct.pack("<4sI", b"data", _LONGEST)
    sizes = struct.pack("<4sIQQQI", b"ds64", 28, 40 + len(rest) + size, size, 0, 0)
    return struct.pack("<4sI4s", b"RF64", _LONGEST, b"WAVE") + sizes + rest


class _Spliced(io.RawIOBase):
    """A header, followed by `size` bytes of a file from `start` on."""

    def __init__(self, header: bytes, file: IO[bytes], start: int, size: int) -> None:
        self._header, self._file, self._shift = header, file, start - len(header)
        self._at, self._end = 0, len(header) + size

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = max((0, self._at, self._end)[whence] + offset, 0)
        return self._at

    def readinto(self, buffer: Any) -> int:
        stop = min(self._at + len(buffer), self._end)
        content = self._header[self._at : stop]
        if (start := self._at + len(content)) < stop:
            self._file.seek(start + self._shift)
            content += self._file.read(stop - start)
        buffer[: len(content)] = content
        self._at += len(content)
        return len(content)
