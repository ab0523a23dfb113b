"""WAV, FLAC and their kin. Integer samples are scaled to ±1."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile

from torchentropy.common.notes import Note
from torchentropy.data.columns.channels import channel_names
from torchentropy.data.columns.rates import Rate
from torchentropy.data.formats.audio_chunks import Chunks
from torchentropy.data.formats.streams.losses import unread_end, with_losses
from torchentropy.data.formats.streams.starts import start_in_broadcast_wave, start_in_settings
from torchentropy.data.formats.streams.stream import (
    CUT_SHORT,
    PIECE,
    ReadingNote,
    Room,
    Stream,
    Wanted,
    choose,
    filling,
)

# NumPy scales 16-bit samples several times as fast as libsndfile does.
_TYPES = {"PCM_16": "int16", "PCM_32": "float64", "DOUBLE": "float64"}
# libsndfile's length for a FLAC file that states none.
_UNKNOWN_LENGTH = 2**63 - 1
# The value of one 16-bit count.
_COUNT = np.array(2**-15, np.float32)
_UNFINISHED = Note(
    ReadingNote.UNFINISHED_HEADER,
    "Its header was never finished, so it is read to the end of the file",
)


class _Sound(soundfile.SoundFile):
    """A file that is read in order.

    soundfile seeks after each read of a seekable file, which fails at the end of a FLAC file of
    unknown length.
    """

    position = 0

    def seekable(self) -> bool:
        return False

    def rewind(self) -> None:
        if self.position:
            self.position = self.seek(0)

    def take_into(self, frames: np.ndarray, dtype: str) -> np.ndarray:
        """Read as many samples as (n, channels) `frames` has room for, and view them transposed."""
        count = min(len(frames), self.frames - self.position)
        samples = frames[: self.buffer_read_into(frames[:count], dtype)]
        self.position += len(samples)
        if len(samples) < count and self.format == "FLAC" and self.frames != _UNKNOWN_LENGTH:
            raise ValueError(f"is truncated: it has {self.position} of its {self.frames} samples")
        return samples.T


@contextmanager
def open_audio(path: Path, wanted: Wanted) -> Iterator[Stream]:
    """Open a WAV, FLAC or AIFF file, even one whose header was never finished."""
    with path.open("rb") as raw, _open_sound(path, chunks := Chunks(raw)) as file:
        names = channel_names([None] * file.channels)
        chosen = choose(names, wanted)
        dtype = _TYPES.get(file.subtype, "float32")
        rows = slice(None) if wanted is None else chosen
        most = PIECE if file.frames == _UNKNOWN_LENGTH else file.frames

        def blocks() -> Iterator[np.ndarray]:
            file.rewind()
            shape = min(PIECE // file.channels, most), file.channels
            while (block := file.take_into(np.empty(shape, dtype), dtype)[rows]).size:
                yield block

        def scaled_counts(room: Room) -> Iterator[np.ndarray]:
            file.rewind()
            frames = np.empty((0, file.channels), np.int16)
            while True:
                out = room(len(chosen), most)
                if len(frames) < out.shape[1]:
                    frames = np.empty((out.shape[1], file.channels), np.int16)
                counts = file.take_into(frames[: out.shape[1]], dtype)
                if not counts.size:
                    return
                block = out[:, : counts.shape[1]]
                block[...] = counts[rows]
                yield np.multiply(block, _COUNT, block)

        notes = [_UNFINISHED] if chunks.is_unfinished else []
        if chunks.is_cut:
            notes.append(CUT_SHORT)
        started = start_in_broadcast_wave(chunks.content(b"bext"))
        if not started and chunks.content(b"LIST"):
            started = start_in_settings({"date": file.date})
        rate = Rate(float(file.samplerate), "the header")
        channels = tuple(names[at] for at in chosen)
        stream = Stream(channels, rate, blocks, notes=notes, started=started)
        stream = with_losses(stream, unread_end(raw, chunks.end))
        yield filling(stream, scaled_counts) if dtype == "int16" else stream


def _open_sound(path: Path, chunks: Chunks) -> _Sound:
    # Given a name, soundfile would take any file called ".raw" to have no header.
    source = chunks.mended() or os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    try:
        return _Sound(source)
    except soundfile.LibsndfileError as error:
        raise ValueError(f"is damaged or truncated ({error.error_string})") from error
