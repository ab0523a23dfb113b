"""WAV, FLAC and their kin. Integer samples are scaled to ±1."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile

from torchentropy.data.formats.stream import PIECE, Stream, Wanted, channel_names, choose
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

        def blocks() -> Iterator[np.ndarray]:
            file.seek(0)
            # Not `file.blocks`, which trusts the header's length and pads a truncated file.
            while len(frames := file.read(PIECE // file.channels, dtype, always_2d=True)):
                block = frames.T[rows]
                if dtype == "int16":
                    block = block.astype(np.float32, order="C")
                    block *= 2.0**-15
                yield block

        yield Stream(tuple(names[at] for at in chosen), Rate(float(file.samplerate)), blocks)
