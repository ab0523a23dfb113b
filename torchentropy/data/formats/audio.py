"""WAV, FLAC and their kin. Integer samples are scaled to ±1."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import soundfile

from torchentropy.common.notes import Note
from torchentropy.data.columns.channels import channel_names
from torchentropy.data.columns.rates import Rate
from torchentropy.data.formats.riff import with_true_length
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
# libsndfile logs how much a file should have stated, where that is less than it did.
_OVERSTATED = re.compile(r"(data|SSND|riff|Riff size) : (\d+) \(should be (\d+)")
_RIFF_SIZES = re.compile(r"Length : (\d+)\nRIF[FX] : (\d+)")
# What a writer states if it cannot seek back, as into a pipe.
_UNKNOWN = (0x7FFFF000, 0x7FFFFFFF, 0xFFFFFFFF)
_UNFINISHED = Note(
    ReadingNote.UNFINISHED_HEADER,
    "Its header was never finished, so it is read to the end of the file",
)


@contextmanager
def open_audio(path: Path, wanted: Wanted) -> Iterator[Stream]:
    """Open a WAV, FLAC or AIFF file, even one whose header was never finished."""
    with ExitStack() as stack:
        # A name that is not UTF-8 must go as bytes, which Windows would read in its code page.
        name = str(path) if os.name == "nt" else os.fsencode(path)
        file, notes = stack.enter_context(soundfile.SoundFile(name)), []
        log = file.extra_info
        if (not file.frames or _has_more(log)) and (repaired := with_true_length(path)):
            file, notes = stack.enter_context(soundfile.SoundFile(repaired)), [_UNFINISHED]
        elif "should be" in log and _is_overstated(log):
            notes = [CUT_SHORT]
        names = channel_names([None] * file.channels)
        chosen = choose(names, wanted)
        dtype = _TYPES.get(file.subtype, "float32")
        rows = slice(None) if wanted is None else chosen

        def read(count: int) -> np.ndarray:
            # Not `file.blocks`, which trusts the header's length and pads a truncated file.
            return file.read(count, dtype, always_2d=True).T[rows]

        def blocks() -> Iterator[np.ndarray]:
            file.seek(0)
            while (block := read(PIECE // file.channels)).size:
                yield block

        def scaled_counts(room: Room) -> Iterator[np.ndarray]:
            file.seek(0)
            while (counts := read((out := room(len(chosen), file.frames)).shape[1])).size:
                block = out[:, : counts.shape[1]]
                np.copyto(block, counts)
                yield np.multiply(block, np.float32(2**-15), out=block)

        rate = Rate(float(file.samplerate), "the header")
        stream = Stream(tuple(names[at] for at in chosen), rate, blocks, notes=notes)
        if "bext" in log or "ICRD" in log:
            started = start_in_broadcast_wave(path) or start_in_settings({"date": file.date})
            stream = stream._replace(started=started)
        yield filling(stream, scaled_counts) if dtype == "int16" else stream


def _has_more(log: str) -> bool:
    """Tell whether a WAV file has bytes that its header does not account for."""
    sizes = _RIFF_SIZES.search(log)
    return sizes is not None and (int(sizes[1]) > int(sizes[2]) + 8 or "***" in log)


def _is_overstated(log: str) -> bool:
    sizes = _OVERSTATED.findall(log)
    return any(int(true) < int(size) and int(size) not in _UNKNOWN for _, size, true in sizes)
