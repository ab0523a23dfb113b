"""NumPy's NPY and NPZ files. Nothing is ever unpickled."""

import io
import math
import mmap
import os
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from torchentropy.data.columns.axes import OSCILLATION_HEAD, all_oscillate
from torchentropy.data.columns.channels import channel_names
from torchentropy.data.columns.pulses import PULSE_HEAD, starts_at_an_extreme, starts_at_rest
from torchentropy.data.formats.streams.losses import Unread, unread_end, with_losses
from torchentropy.data.formats.streams.matrix import stream_matrix, stream_named
from torchentropy.data.formats.streams.stream import (
    MOST_CHANNELS,
    OtherFormatError,
    Room,
    Stream,
    Wanted,
    choose,
    new_room,
)

# A larger array of another type or order than the kernels' is mapped, and converted in blocks.
_READ_WHOLE = 1 << 25
_USUAL_HEADER = 128
_FLOAT32 = np.dtype(np.float32)


class _OpenArray:
    """An NPY file, for a `with` statement. For a small file, a generator's cost would show."""

    def __init__(self, path: str | Path, wanted: Wanted) -> None:
        self._file, self._wanted = io.FileIO(os.fspath(path)), wanted

    def __enter__(self) -> Stream:
        try:
            return _stream_array(self._file, self._wanted)
        except BaseException:
            self._file.close()
            raise

    def __exit__(self, *_: object) -> None:
        self._file.close()


open_npy = _OpenArray


def _stream_array(file: io.FileIO, wanted: Wanted) -> Stream:
    """Stream an NPY file: one array, or a table of named fields."""
    shape, fortran, dtype, offset = _header(file)
    if dtype.hasobject:
        raise ValueError("holds pickled Python objects, which are never loaded: save numbers")
    stored = file.seek(0, os.SEEK_END) - offset
    size = _checked_size(shape, dtype, stored)
    losses = unread_end(file, offset + size) if stored > size else {}
    if dtype == _FLOAT32 and not fortran and (stream := _rows(file, offset, shape, wanted)):
        return with_losses(stream, losses)
    memory: Any
    if size > _READ_WHOLE:
        memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    else:
        memory, offset = _read(file, offset, np.empty(size, np.uint8)), 0
    array = np.ndarray(shape, dtype, memory, offset, order="F" if fortran else "C")
    if dtype.names:
        stream = stream_named(fields("", array), wanted)
    else:
        stream = stream_matrix(array, wanted)
    if size > _READ_WHOLE and hasattr(mmap, "MADV_DONTNEED"):
        stream = stream._replace(blocks=partial(_releasing, stream.blocks, memory))
    return with_losses(stream, losses)


def _checked_size(shape: tuple[int, ...], dtype: np.dtype, stored: int) -> int:
    """Return an array's size in bytes, or refuse a header that states more than is stored."""
    if stored < (size := math.prod(shape) * dtype.itemsize):
        raise ValueError(f"is truncated: it has {stored} of its {size} bytes of samples")
    return size


def _rows(file: io.FileIO, offset: int, shape: tuple[int, ...], wanted: Wanted) -> Stream | None:
    """Stream float32 rows of signals straight to where they are used. None for other arrays."""
    count, length = (1, 1, *shape)[-2:]
    if len(shape) > 2 or not 0 < count <= MOST_CHANNELS < length:
        return None
    if count > 1:
        heads = np.empty((count, OSCILLATION_HEAD), _FLOAT32)
        for row, head in enumerate(heads):
            _read(file, offset + 4 * row * length, head)
        if not all_oscillate(heads):
            return None
        for row in (row for row, head in enumerate(heads) if starts_at_rest(head)):
            longer = np.empty(min(length, PULSE_HEAD), _FLOAT32)
            _read(file, offset + 4 * row * length, longer)
            if starts_at_an_extreme(longer):  # It may be a tachometer's.
                return None
    channels, chosen = _unnamed(count, wanted and tuple(wanted))

    def blocks_into(room: Room) -> Iterator[np.ndarray]:
        done = 0
        while done < length:
            block = room(len(chosen), length - done)
            for at, row in enumerate(chosen):
                _read(file, offset + 4 * (row * length + done), block[at])
            done += block.shape[1]
            yield block

    return Stream(channels, None, partial(blocks_into, new_room), blocks_into=blocks_into)


@lru_cache(maxsize=256)
def _unnamed(count: int, wanted: Wanted) -> tuple[tuple[str, ...], list[int]]:
    names = channel_names([None] * count)
    chosen = choose(names, wanted)
    return tuple(names[at] for at in chosen), chosen


def _read(file: io.FileIO, start: int, out: Any) -> np.ndarray:
    file.seek(start)
    if file.readinto(out) != out.nbytes:
        raise OSError("could not be read to its end")
    return out


def _releasing(blocks: Callable[[], Iterator[np.ndarray]], mapped: mmap.mmap) -> Iterator[Any]:
    """Yield the blocks of a mapped file, and release its pages once they are read."""
    for block in blocks():
        yield block
        mapped.madvise(mmap.MADV_DONTNEED)


@contextmanager
def open_npz(path: Path, wanted: Wanted) -> Iterator[Stream]:
    """Open an NPZ file, whose arrays are read whole."""
    variables: dict[str, Any] = {}
    with zipfile.ZipFile(path) as archive:
        for entry in archive.infolist():
            name = entry.filename.removesuffix(".npy")
            if entry is not archive.getinfo(entry.filename):
                variables[f"an earlier {name}"] = Unread("replaced by an array of the same name")
                continue
            with archive.open(entry) as file:
                if name == entry.filename or (header := _header(file))[2].hasobject:
                    variables[name] = Unread("pickled or foreign, never loaded")
                    continue
                shape, _, dtype, offset = header
                _checked_size(shape, dtype, entry.file_size - offset)
                file.seek(0)
                variables |= fields(name, npy_format.read_array(file, allow_pickle=False))
    yield stream_named(variables, wanted)


def fields(name: str, array: Any) -> dict[str, Any]:
    """Return an array by its name, or each field of a structured one by its path."""
    if not array.dtype.names:
        return {name: array}
    found: dict[str, Any] = {}
    for field in array.dtype.names:
        found |= fields(f"{name}/{field}".lstrip("/"), array[field])
    return found


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype, int]:
    """Read the shape, whether it is in Fortran's order, the type, and where the samples start."""
    start = file.read(_USUAL_HEADER)
    if len(start) < 12 or not start.startswith(npy_format.MAGIC_PREFIX):
        raise OtherFormatError("is not a NumPy array: it is empty, damaged or a pickle")
    major = start[6]
    text = 10 if major == 1 else 12
    end = text + min(int.from_bytes(start[8:text], "little"), 1 << 16)
    header = start[8:end] + (file.read(end - len(start)) if end > len(start) else b"")
    return *_parse_header(major, header), end


# Parsing costs more than reading a small file, and an archive's files share a few headers.
@lru_cache(maxsize=256)
def _parse_header(major: int, header: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    if major == 3:
        # Version 3 is version 2 in UTF-8, and NumPy has no public reader of its header.
        text = header[4:].decode().encode("ascii", "backslashreplace")
        header = len(text).to_bytes(4, "little") + text
    parse = npy_format.read_array_header_1_0 if major == 1 else npy_format.read_array_header_2_0
    return parse(io.BytesIO(header))
