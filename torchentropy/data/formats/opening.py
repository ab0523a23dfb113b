"""Open a recording in any format, whole or in blocks."""

import gzip
import logging
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache, partial
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import IO, Any, NoReturn, Self

import numpy as np

from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.common.wording import MANY, listing
from torchentropy.data.columns.rates import Rate, check_rate
from torchentropy.data.datasets.recognition import rate_by_file_name
from torchentropy.data.formats.packed import only_member
from torchentropy.data.formats.signatures import SIGNED, find_format
from torchentropy.data.formats.streams.stream import (
    OtherFormatError,
    ReadingNote,
    Room,
    Stream,
    Wanted,
)
from torchentropy.data.recording import Recording

logger = logging.getLogger(__name__)

Channels = Sequence[str | int] | str | int | None

_FLOAT32 = np.dtype(np.float32)
# The formats whose module has another name.
_MODULES = {"npz": "npy", "text": "text.reader"}


class UnreadableFileError(ValueError):
    """A file gives no recording. `cause` says why, and does not name the file."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


class OpenRecording:
    """A recording that is read in blocks. Get one from `open_recording`.

    Attributes:
        channels: The names of the chosen channels.
        rate: The sampling rate in Hz, or None where it is unknown.
        breaks: The first sample after each jump in time, as far as the blocks have been read.
        notes: What was assumed or left out, each with a `kind` and `facts`. The end of a file may
            add that it was cut short.
    """

    channels: tuple[str, ...]
    rate: float | None
    breaks: Sequence[int]
    notes: Sequence[Note]
    _found: Rate | None

    def __init__(self, file: str, wanted: Wanted, rate: float | None) -> None:
        self._file, self._wanted, self.rate = file, wanted, rate

    @property
    def _path(self) -> Path:
        return Path(self._file)

    def __enter__(self) -> Self:
        try:
            self._open_stream()
        except Exception as error:
            _raise_for_file(self._path, error)
        self.channels = self._stream.channels
        self.breaks, self.notes = self._stream.breaks, self._stream.notes
        self._found = None
        found = self._stream.rate
        if not found:
            found = rate_by_file_name(os.path.basename(self._file)) or found  # noqa: PTH119
        if found is not None and not (self.rate and (found.assumed or not found)):
            self._take_rate(found)
        return self

    def _open_stream(self) -> None:
        # For a small file, a look at the signature would be a good part of the cost.
        if self._file.endswith(".npy"):
            try:
                self._opened = _reader("npy")(self._file, self._wanted)
                self._stream = self._opened.__enter__()
                return
            except OtherFormatError:
                pass
        self._opened = _open(self._path, self._wanted)
        self._stream = self._opened.__enter__()

    @property
    def units(self) -> tuple[str, ...]:
        """Each channel's unit where the file states it apart from the name, and otherwise ""."""
        return self._stream.units or ("",) * len(self.channels)

    @property
    def left_out(self) -> Sequence[tuple[str, str]]:
        """The name of each other column in the file, and what it is."""
        return self._stream.left_out

    @property
    def started(self) -> str:
        """When it began, as the file spells that, or ""."""
        return self._stream.started

    def settings(self) -> Mapping[str, Any]:
        """Return the values that the file states beside its samples.

        Returns:
            Each single value, such as a speed or a gain, by its name or path in the file.
        """
        return self._stream.settings()

    @property
    def rate_origin(self) -> str:
        """Where the rate comes from, in words."""
        if self._found is None:
            return f"from {option('rate')}" if self.rate else ""
        origin = f"from {self._found.origin}"
        return f"assumed {origin}" if self._found.assumed else origin

    def _take_rate(self, found: Rate) -> None:
        if not found:
            text = f"It has no rate, because {found.doubt} (see {option('rate')})"
            self._add_note(Note(ReadingNote.NO_RATE, text, cause=found.doubt))
        elif found.doubt:
            self.__exit__()
            advice = f"to read it anyway, give {option('rate')} in Hz"
            raise UnreadableFileError(self._path, f"{found.doubt}; {advice}")
        else:
            self._found, self.rate = found, found.hz

    def _add_note(self, note: Note) -> None:
        # In the reader's own list, to which it may yet add.
        self.notes = self.notes if isinstance(self.notes, list) else list(self.notes)
        self.notes.append(note)

    def __exit__(self, *_: object) -> None:
        self._opened.__exit__(None, None, None)

    def blocks(self) -> Iterator[np.ndarray]:
        """Read the recording from its start, a block at a time.

        Returns:
            Consecutive float arrays, each (channels, n).

        Raises:
            ValueError: The file is damaged, or holds no samples.
        """
        return (np.require(as_floats(block), None, ["C", "W"]) for block in self.stored_blocks())

    def stored_blocks(self, room: Room | None = None) -> Iterator[np.ndarray]:
        """Read the recording from its start in blocks, without converting or copying them.

        Args:
            room: Gives float32 memory for a number of channels and at most a number of samples.
                A format that can will read into it.

        Returns:
            Consecutive arrays, each (channels, n), in the file's own type and order, and perhaps
            read-only.

        Raises:
            ValueError: The file is damaged, or holds no samples.
        """
        try:
            length, into = 0, self._stream.blocks_into
            blocks = into(room) if into and room else self._stream.blocks()
            for block in blocks:
                if block.shape[1]:
                    length += block.shape[1]
                    yield block
            if not length:
                raise ValueError("holds no samples")
        except Exception as error:
            _raise_for_file(self._path, error)


def open_recording(
    path: str | Path, channels: Channels = None, rate: float | None = None
) -> OpenRecording:
    """Open a file in a `with` statement, to read it in blocks.

    Args:
        path: The file, in any format that `read` takes.
        channels: Names, or positions from 0 among the signals. By default, every signal but
            counters, masks and slow side channels.
        rate: The sampling rate in Hz, used if the file states none.

    Returns:
        The recording, which opens its file when the `with` statement is entered.

    Raises:
        ValueError: `channels` is empty or `rate` is not positive; or, on entering, the file is
            damaged, holds no time signal, or holds several recordings.
    """
    wanted = [channels] if isinstance(channels, str | int) else channels
    if wanted is not None and not len(wanted):
        raise ValueError(
            f"no channel was chosen: name some, or leave {option('channels')} out for all"
        )
    return OpenRecording(os.fspath(path), wanted, None if rate is None else check_rate(rate))


def read(path: str | Path, channels: Channels = None, rate: float | None = None) -> Recording:
    """Read a recording: MAT, text, LVM, WAV, FLAC, TDMS, UFF 58, NPY, NPZ, HDF5 or Parquet.

    What was left out, and any jump in time, is logged as a warning.

    Args:
        path: The file, which may be inside a zip or gzip file.
        channels: Names, or positions from 0 among the signals. By default, every signal but
            counters, masks and slow side channels. Time and index columns have no position.
        rate: The sampling rate in Hz, used if the file states none.

    Returns:
        The samples of the chosen channels, with their names and rate.

    Raises:
        ValueError: The file is damaged, holds no time signal, or holds several recordings.
    """
    with open_recording(path, channels, rate) as opened:
        blocks = list(opened.blocks())
    for note in opened.notes:
        logger.warning("%s: %s", path, note)
    if opened.breaks:
        logger.warning(
            "%s: Time jumps before sample %s", path, listing([*map(str, opened.breaks)], MANY)
        )
    samples = blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1)
    return Recording(samples, opened.channels, opened.rate)


def as_floats(block: np.ndarray) -> np.ndarray:
    """Give a block contiguous rows, in the narrowest float that holds every value of its type."""
    dtype = np.promote_types(block.dtype, _FLOAT32)
    is_ready = block.dtype == dtype and block.strides[1] == block.itemsize
    return block if is_ready else block.astype(dtype, order="C")


def _raise_for_file(path: Path, error: Exception) -> NoReturn:
    """Raise one line that names the file, however a library failed on it."""
    if isinstance(error, MemoryError) or getattr(error, "filename", None):
        raise error
    cause = " ".join(str(error).split())[:600] or type(error).__name__
    if type(error) not in (ValueError, UnreadableFileError):
        cause = f"is damaged or truncated ({cause})"
    raise UnreadableFileError(path, cause) from error


@cache
def _reader(kind: str) -> Any:
    """Import a format's reader on first use, since their libraries are slow to load."""
    module = import_module(f"torchentropy.data.formats.{_MODULES.get(kind, kind)}")
    return getattr(module, f"open_{kind}")


def _open(path: Path, wanted: Wanted) -> AbstractContextManager[Stream]:
    with path.open("rb", buffering=0) as file:
        kind = find_format(file.read(SIGNED), path.suffix)
    if kind == "zip" and _is_npz(path, path.suffix):
        kind = "npz"
    if kind in ("zip", "gzip"):
        return _open_packed(path, kind, wanted)
    return _reader(kind)(partial(path.open, "rb") if kind == "text" else path, wanted)


@contextmanager
def _open_packed(path: Path, packing: str, wanted: Wanted) -> Iterator[Stream]:
    with ExitStack() as stack:
        if packing == "zip":
            archive = stack.enter_context(zipfile.ZipFile(path))
            name, beside = only_member(archive)
            unpack: Any = partial(archive.open, name)
        else:
            name, beside, unpack = path.stem, [], partial(gzip.open, path)
        file: IO[bytes] = stack.enter_context(unpack())
        suffix = PurePosixPath(name).suffix
        kind = find_format(file.read(SIGNED), suffix)
        if kind == "zip" and _is_npz(file, suffix):
            kind = "npz"
        if kind in ("zip", "gzip"):
            raise ValueError("holds another archive: unpack it first")
        if kind != "text":
            # Binary readers seek, which a compressed stream does too slowly.
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            unpack = Path(folder, Path(name).name)
            with unpack.open("wb") as copy:
                file.seek(0)
                shutil.copyfileobj(file, copy)
        stream = stack.enter_context(_reader(kind)(unpack, wanted))
        metadata = [(member, "metadata") for member in beside]
        yield stream._replace(left_out=[*stream.left_out, *metadata])


def _is_npz(file: Path | IO[bytes], suffix: str) -> bool:
    """Tell NumPy's archive from a zip file. One that is called `.zip` holds packed NPY files."""
    if suffix.lower() == ".zip":
        return False
    with zipfile.ZipFile(file) as archive:
        arrays = [name.endswith(".npy") for name in archive.namelist()]
    return any(arrays) if suffix.lower() == ".npz" else all(arrays)
