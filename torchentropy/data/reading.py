"""Open a recording in any format, whole or in blocks."""

import gzip
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache, partial
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import IO, Any, NoReturn, Self

import numpy as np

from torchentropy.data.datasets import phm2009
from torchentropy.data.folders import is_clutter, is_document
from torchentropy.data.formats.stream import Room, Stream, Wanted, listing
from torchentropy.data.rates import Rate, check_rate
from torchentropy.data.recording import Recording

Channels = Sequence[str | int] | str | int | None

_FLOAT32 = np.dtype(np.float32)
_SIGNATURES = {
    b"\x93NUMPY": "npy",
    b"MATLAB 7.3": "hdf5",
    b"MATLAB 5.0": "mat",
    b"\x89HDF": "hdf5",
    b"TDSm": "tdms",
    b"PAR1": "parquet",
    b"RIFF": "audio",
    b"RF64": "audio",
    b"fLaC": "audio",
    b"PK\x03\x04": "zip",
    b"\x1f\x8b": "gzip",
}
_UFF_START = re.compile(rb" {4}-1\s*\n +(58b?|151|164)\s")
_SUFFIXES = {
    suffix: kind
    for kind, suffixes in {
        "npy": ".npy",
        "npz": ".npz",
        "mat": ".mat",
        "hdf5": ".h5 .hdf5 .hdf",
        "tdms": ".tdms",
        "uff": ".uff .unv .uff58",
        "parquet": ".parquet .pq",
        "audio": ".wav .flac .w64 .aif .aiff",
    }.items()
    for suffix in suffixes.split()
}


class OpenRecording:
    """A recording that is read in blocks. Get one from `open_recording`.

    Attributes:
        channels: The names of the chosen channels.
        rate: The sampling rate in Hz, or None where it is unknown.
        breaks: The first sample after each jump in time, as far as the blocks have been read.
        notes: What was assumed or left out.
    """

    channels: tuple[str, ...]
    rate: float | None
    breaks: Sequence[int]
    notes: Sequence[str]

    def __init__(self, path: Path, wanted: Wanted, rate: float | None) -> None:
        self._path, self._wanted, self.rate = path, wanted, rate

    def __enter__(self) -> Self:
        try:
            self._opened = _open(self._path, self._wanted)
            self._stream = self._opened.__enter__()
        except Exception as error:
            _blame(self._path, error)
        self.channels, found = self._stream.channels, self._stream.rate
        self.breaks, self.notes = self._stream.breaks, self._stream.notes
        if found is None and phm2009.FILE_NAME.match(self._path.name):
            found = Rate(phm2009.RATE, assumed=True)
        if found and not (found.assumed and self.rate):
            self.rate = found.hz
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.__exit__(None, None, None)

    def blocks(self) -> Iterator[np.ndarray]:
        """Consecutive float arrays, each (channels, n), from the start of the recording."""
        return (np.require(as_floats(block), None, ["C", "W"]) for block in self.stored_blocks())

    def stored_blocks(self, room: Room | None = None) -> Iterator[np.ndarray]:
        """The same with no copy: in the file's own type and order, and perhaps read-only.

        A format that can will read them into the memory that `room` gives.
        """
        try:
            length, into = 0, self._stream.blocks_into
            for block in into(room) if into and room else self._stream.blocks():
                if block.shape[1]:
                    length += block.shape[1]
                    yield block
            if not length:
                raise ValueError("holds no samples")
        except Exception as error:
            _blame(self._path, error)


def open_recording(
    path: str | Path, channels: Channels = None, rate: float | None = None
) -> OpenRecording:
    """Open a file in a `with` statement, to read it in blocks. The arguments are `read`'s."""
    wanted = [channels] if isinstance(channels, str | int) else channels
    if wanted is not None and not len(wanted):
        raise ValueError("no channel was chosen: name some, or leave --channels out for all")
    path = path if isinstance(path, Path) else Path(path)
    return OpenRecording(path, wanted, None if rate is None else check_rate(rate))


def read(path: str | Path, channels: Channels = None, rate: float | None = None) -> Recording:
    """Read a recording: MAT, text, LVM, WAV, FLAC, TDMS, UFF 58, NPY, NPZ, HDF5 or Parquet.

    Args:
        path: The file, which may be inside a zip or gzip file.
        channels: Names, or positions from 0 among the signals. By default, every signal.
            Time, index and clock columns are not signals, and have no position.
        rate: The sampling rate in Hz, used if the file states none.

    Raises:
        ValueError: The file is damaged, holds no time signal, or holds several recordings.
    """
    with open_recording(path, channels, rate) as opened:
        blocks = list(opened.blocks())
    samples = blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1)
    return Recording(samples, opened.channels, opened.rate)


def as_floats(block: np.ndarray) -> np.ndarray:
    """With contiguous rows, in the narrowest float that holds every value: float32 for int16."""
    dtype = np.promote_types(block.dtype, _FLOAT32)
    is_ready = block.dtype == dtype and block.strides[1] == block.itemsize
    return block if is_ready else block.astype(dtype, order="C")


def _blame(path: Path, error: Exception) -> NoReturn:
    """Libraries fail on damaged files in many ways; callers get one line that names the file."""
    if isinstance(error, MemoryError) or getattr(error, "filename", None):
        raise error
    cause = " ".join(str(error).split())[:600] or type(error).__name__
    if type(error) is not ValueError:
        cause = f"is damaged or truncated ({cause})"
    raise ValueError(f"{path}: {cause}") from error


def _format(start: bytes, suffix: str) -> str:
    if not start:
        raise ValueError("is empty")
    named = _SUFFIXES.get(suffix.lower(), "text")
    signed = next((kind for mark, kind in _SIGNATURES.items() if start.startswith(mark)), named)
    if signed == "text" and _UFF_START.match(start):
        return "uff"
    return named if (signed, named) == ("zip", "npz") else signed


@cache
def _reader(kind: str) -> Any:
    """Readers load on first use, since their libraries are slow to import."""
    module = import_module(f"torchentropy.data.formats.{kind.replace('npz', 'npy')}")
    return getattr(module, f"open_{kind}")


def _open(path: Path, wanted: Wanted) -> AbstractContextManager[Stream]:
    # For a small file, a look at the signature would be a good part of the cost.
    if str(path).endswith(".npy"):
        return _reader("npy")(path, wanted)
    with path.open("rb", buffering=0) as file:
        kind = _format(file.read(128), path.suffix)
    if kind in ("zip", "gzip"):
        return _open_packed(path, kind, wanted)
    return _reader(kind)(partial(path.open, "rb") if kind == "text" else path, wanted)


@contextmanager
def _open_packed(path: Path, packing: str, wanted: Wanted) -> Iterator[Stream]:
    with ExitStack() as stack:
        if packing == "zip":
            archive = stack.enter_context(zipfile.ZipFile(path))
            name = _only_member(archive)
            unpack: Any = partial(archive.open, name)
        else:
            name, unpack = path.stem, partial(gzip.open, path)
        file: IO[bytes] = stack.enter_context(unpack())
        kind = _format(file.read(128), PurePosixPath(name).suffix)
        if kind in ("zip", "gzip"):
            raise ValueError("holds another archive: unpack it first")
        if kind != "text":
            # Binary readers seek, which a compressed stream does too slowly.
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            unpack = Path(folder, Path(name).name)
            with unpack.open("wb") as copy:
                file.seek(0)
                shutil.copyfileobj(file, copy)
        yield stack.enter_context(_reader(kind)(unpack, wanted))


def _only_member(archive: zipfile.ZipFile) -> str:
    if "[Content_Types].xml" in archive.namelist():
        raise ValueError("is a spreadsheet or other office document: save it as CSV")
    names = [
        member.filename
        for member in archive.infolist()
        if not member.is_dir()
        and not any(map(is_clutter, member.filename.split("/")))
        and not is_document(member.filename.rpartition("/")[2])
    ]
    if len(names) != 1:
        raise ValueError(f"holds {len(names)} recordings, not one ({listing(names)}): unzip it")
    return names[0]
