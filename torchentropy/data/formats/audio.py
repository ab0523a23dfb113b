"""WAV, FLAC and their kin. Integer samples are scaled to ±1."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile

from torchentropy.data.formats.stream import BLOCK, Stream, Wanted, channel_names, choose
from torchentropy.data.rates import Rate


@contextmanager
def open_audio(path: Path, wanted: Wanted) -> Iterator[Stream]:
    with soundfile.SoundFile(path) as file:
        names = channel_names([None] * file.channels)
        chosen = choose(names, wanted)
        dtype = "float64" if file.subtype in ("PCM_32", "DOUBLE") else "float32"

        def blocks() -> Iterator[np.ndarray]:
            file.seek(0)
            # Not `file.blocks`, which trusts the header's length and pads a truncated file.
            while len(frames := file.read(BLOCK // file.channels, dtype, always_2d=True)):
                yield frames.T[chosen]

        yield Stream(tuple(names[at] for at in chosen), Rate(float(file.samplerate)), blocks)
