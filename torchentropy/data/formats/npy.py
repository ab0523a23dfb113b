"""NumPy's NPY and NPZ files. Nothing is ever unpickled."""

import io
import math
import mmap
import os
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from torchentropy.data.formats.stream import Stream, Wanted
from torchentropy.data.formats.variables import stream_matrix, stream_variables

# A larger file is mapped, which saves a copy of its samples.
_READ_WHOLE = 1 << 21


def open_npy(path: Path, wanted: Wanted) -> AbstractContextManager[Stream]:
    with io.FileIO(os.fspath(path)) as file:
        shape, fortran, dtype = _header(file)
        if dtype.hasobject:
            raise ValueError("holds pickled Python objects, which are never loaded: save numbers")
        size, offset = math.prod(shape) * dtype.itemsize, file.tell()
        stored = os.fstat(file.fileno()).st_size - offset
        if stored < size:
            raise ValueError(f"is truncated: it has {stored} of its {size} bytes of samples")
        memory: Any
        if size > _READ_WHOLE:
            memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        else:
            memory, offset = np.empty(size, np.uint8), 0
            if file.readinto(memory) != size:
                raise OSError("could not be read to its end")
    array = np.ndarray(shape, dtype, memory, offset, order="F" if fortran else "C")
    if dtype.names:
        stream = stream_variables(fields("", array), wanted)
    else:
        stream = stream_matrix(array, wanted)
    if size > _READ_WHOLE and hasattr(mmap, "MADV_DONTNEED"):
        stream = stream._replace(blocks=partial(_releasing, stream.blocks, memory))
    return nullcontext(stream)


def _releasing(blocks: Callable[[], Iterator[np.ndarray]], mapped: mmap.mmap) -> Iterator[Any]:
    """The blocks of a mapped file, whose pages do not stay resident once they are read."""
    for block in blocks():
        yield block
        mapped.madvise(mmap.MADV_DONTNEED)


@contextmanager
def open_npz(path: Path, wanted: Wanted) -> Iterator[Stream]:
    variables: dict[str, Any] = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            name = member.removesuffix(".npy")
            with archive.open(member) as file:
                if name == member or _header(file)[2].hasobject:
                    variables[f"{name} (pickled or foreign, never loaded)"] = None
                    continue
                file.seek(0)
                variables |= fields(name, npy_format.read_array(file, allow_pickle=False))
    yield stream_variables(variables, wanted)


def fields(name: str, array: Any) -> dict[str, Any]:
    """An array by its name, or each field of a structured one."""
    if not array.dtype.names:
        return {name: array}
    return {f"{name}/{field}".lstrip("/"): array[field] for field in array.dtype.names}


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    start = file.read(10)
    if len(start) < 10 or not start.startswith(npy_format.MAGIC_PREFIX):
        raise ValueError("is not a NumPy array: it is empty, damaged or a pickle")
    major = start[6]
    length = start[8:] + (b"" if major == 1 else file.read(2))
    return _parse_header(major, length + file.read(min(int.from_bytes(length, "little"), 1 << 16)))


# Parsing costs more than reading a small file, and an archive's files share a few headers.
@lru_cache(maxsize=256)
def _parse_header(major: int, header: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    parse = npy_format.read_array_header_1_0 if major == 1 else npy_format.read_array_header_2_0
    return parse(io.BytesIO(header))
