"""HDF5 files, MATLAB's v7.3 among them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from torchentropy.data.formats.mat import stream_workspace
from torchentropy.data.formats.npy import fields
from torchentropy.data.formats.stream import MOST_CHANNELS, Stream, Wanted, optional

_DEEPEST = 16


@contextmanager
def open_hdf5(path: Path, wanted: Wanted) -> Iterator[Stream]:
    with optional("h5py").File(path, "r") as file:
        yield stream_workspace(path, dict(_flatten("", file, 0)), wanted)


class _Field:
    """One column of a compound data set, read on demand."""

    def __init__(self, dataset: Any, name: str) -> None:
        self.shape, self.dtype = dataset.shape, dataset.dtype[name]
        self._column = dataset.fields(name)

    def __getitem__(self, key: Any) -> np.ndarray:
        return self._column[key]


def _flatten(path: str, node: Any, depth: int) -> Iterator[tuple[str, Any]]:
    h5py = optional("h5py")
    # Links can form a cycle.
    if depth > _DEEPEST:
        return
    for name, value in node.attrs.items():
        if 0 < (np.size(value) or 0) <= MOST_CHANNELS and not name.startswith("MATLAB_"):
            # As objects, so that a list of gains is not taken for a signal.
            yield f"{path}/{name}".lstrip("/"), _decoded(np.asarray(value).astype(object))
    if isinstance(node, h5py.Group):
        for name in node:
            # Links to other files are not followed. "#refs#" holds MATLAB's cells.
            if name[0] != "#" and isinstance(node.get(name, getlink=True), h5py.HardLink):
                yield from _flatten(f"{path}/{name}".lstrip("/"), node[name], depth + 1)
    elif not isinstance(node, h5py.Dataset) or not node.size or node.attrs.get("MATLAB_empty"):
        return
    elif h5py.check_ref_dtype(node.dtype):
        cells = [node.file[reference] for reference in np.ravel(node[()]) if reference]
        if all(_matlab_class(cell) == "char" for cell in cells):
            yield path, [_matlab_text(cell) for cell in cells]
        else:
            for position, cell in enumerate(cells):
                yield from _flatten(f"{path}[{position}]", cell, depth + 1)
    elif _matlab_class(node) == "char":
        yield path, _matlab_text(node)
    elif node.dtype.names == ("real", "imag"):
        yield f"{path} (complex)", None
    elif node.size <= MOST_CHANNELS:
        yield from fields(path, _decoded(np.asarray(node[()]))).items()
    elif node.dtype.names:
        yield from ((f"{path}/{name}", _Field(node, name)) for name in node.dtype.names)
    elif node.dtype.kind in "fiuc" and _matlab_class(node) != "logical":
        _check_written(path, node)
        yield path, node


def _check_written(path: str, dataset: Any) -> None:
    """Space that was set aside but never written reads as zeros, which are no samples."""
    if dataset.chunks:
        counts = [
            -(-size // chunk) for size, chunk in zip(dataset.shape, dataset.chunks, strict=True)
        ]
        if dataset.id.get_num_chunks() < np.prod(counts):
            raise ValueError(f"is unfinished: part of {path} was never written")


def _decoded(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind not in "OS":
        return values
    items = [v.decode(errors="replace") if isinstance(v, bytes) else v for v in values.flat]
    return np.fromiter(items, object, len(items))


def _matlab_class(node: Any) -> str:
    return str(_decoded(np.asarray(node.attrs.get("MATLAB_class", b"")).astype(object))[0])


def _matlab_text(node: Any) -> str:
    return node[()].T.astype("<u2").tobytes().decode("utf-16-le", errors="replace")
