"""The rule of every binary format: what a file holds is read, or its loss is stated."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import IO

from torchentropy.common.notes import Note
from torchentropy.common.wording import MANY, listing
from torchentropy.data.formats.streams.stream import ReadingNote, Stream

#: What writers and transfers fill the end of a file with.
PADDING = b"\0 \t\r\n\x1a"
_STEP = 1 << 16


@dataclass(frozen=True)
class Unread:
    """An entry in a file's listing that no reader can take, and `what` it is."""

    what: str


def with_losses(stream: Stream, parts: Mapping[str, str]) -> Stream:
    """State the parts of a file that the stream does not read, given what each is by its name."""
    if not parts:
        return stream
    named = listing([f"{name} ({what})" for name, what in parts.items()], MANY)
    note = Note(ReadingNote.UNREAD, f"Not read: {named}", parts=dict(parts))
    return stream._replace(notes=[*stream.notes, note], left_out=[*stream.left_out, *parts.items()])


def unread_end(file: IO[bytes], start: int) -> dict[str, str]:
    """Return the end of a file as a lost part, if more than padding follows what was read."""
    size = file.seek(0, 2)
    if first_content(file, start, PADDING) >= size:
        return {}
    return {"the end of the file": f"{size - start:,} bytes"}


def first_content(file: IO[bytes], start: int, padding: bytes) -> int:
    """Return where the `padding` from `start` on ends."""
    file.seek(start)
    while piece := file.read(_STEP):
        if rest := piece.lstrip(padding):
            return start + len(piece) - len(rest)
        start += len(piece)
    return start
