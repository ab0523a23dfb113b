"""WAV, FLAC and their kin. Integer samples are scaled to ±1."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile

from torchentropy.data.formats.stream import (
    PIECE,
    Room,
    Stream,
    Wanted,
    channel_names,
    choose,
    filling,
)
from torchentropy.data.rates import Rate

# NumPy scales 16-bit samples several times as fast as libsndfile does.
_TYPES = {"PCM_16": "int16", "PCM_32": "float64", "DOUBLE": "float64"}


@contextmanager
def open_audio(path: Path, wanted: Wanted) -> Iterator[Stream]:
    with soundfile.SoundFile(path) as file:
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

        stream = Stream(tuple(names[at] for at in chosen), Rate(float(file.samplerate)), blocks)
        yield filling(stream, scaled_counts) if dtype == "int16" else stream
