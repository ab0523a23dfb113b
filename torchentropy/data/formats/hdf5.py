"""HDF5 files, MATLAB's v7.3 among them."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from torchentropy.common.notes import Note
from torchentropy.common.optional import optional
from torchentropy.data.columns.column import lists_refusal
from torchentropy.data.formats.mat import stream_workspace
from torchentropy.data.formats.npy import fields
from torchentropy.data.formats.streams.stream import (
    BLOCK,
    MOST_CHANNELS,
    ReadingNote,
    Stream,
    Wanted,
)

_DEEPEST = 16
# So many fill values straight after a live signal are space that was set aside, not samples.
_UNWRITTEN_TAIL = 128
_MARKS_MISSING = ("_FillValue", "missing_value")
# Stands for a data set whose rows are lists.
_RAGGED = "a list in each row"


@contextmanager
def open_hdf5(path: Path, wanted: Wanted) -> Iterator[Stream]:
    """Open an HDF5 file, whose large data sets are read on demand."""
    h5py, notes = optional("h5py"), []
    try:
        file = h5py.File(path, "r")
    except OSError as error:
        if "unable to lock" in str(error):
            raise ValueError("is locked by the program that writes it: close it there") from error
        if "already open for write" not in str(error):
            raise
        file = _open_unclosed(path)
        text = "It is still being written, or was never closed, so more samples may be missing"
        notes = [Note(ReadingNote.NEVER_CLOSED, text)]
    with file:
        # Older h5py keeps the order of creation in the root group, but not in the file's own list.
        variables = dict(_flatten("", file["/"], 0))
        ragged = [name for name, value in variables.items() if value is _RAGGED]
        if ragged and wanted is None:
            raise lists_refusal(ragged[0])
        stream = stream_workspace(path, variables, wanted)
        yield stream._replace(notes=[*notes, *stream.notes])


def _open_unclosed(path: Path) -> Any:
    try:
        return optional("h5py").File(path, "r", swmr=True)
    except OSError as error:
        raise ValueError(
            "is still open for writing, or was never closed: close it, or run h5clear -s on a copy"
        ) from error


class _Dataset:
    """A data set, or one field of a compound one, read on demand and with NaN where it says so.

    Attributes:
        fault: Why it cannot be read, or "".
    """

    def __init__(self, path: str, dataset: Any, field: str | None = None) -> None:
        self.shape, self.dtype = dataset.shape, dataset.dtype[field] if field else dataset.dtype
        self._values = dataset.fields(field) if field else dataset
        marks = [np.ravel(dataset.attrs[key]) for key in _MARKS_MISSING if key in dataset.attrs]
        self._missing = [mark.astype(self.dtype) for mark in marks if mark.dtype.kind in "fiu"]
        self.fault = ""
        if self.dtype.kind in "fiu" and not self.dtype.shape:
            self.fault = _absent_part(path, dataset) or self._unreadable(path, dataset, field)

    def __getitem__(self, key: Any) -> np.ndarray:
        values = self._values[key]
        if not self._missing:
            return values
        floats = values.astype(np.promote_types(values.dtype, np.float32))
        floats[np.isin(values, np.concatenate(self._missing))] = np.nan
        return floats

    def _unreadable(self, path: str, dataset: Any, field: str | None) -> str:
        """Say why the data set's end cannot be read or seems never written, if it does."""
        axis = self.shape.index(max(self.shape))

        def stretch(start: int, stop: int) -> np.ndarray:
            values = self[(slice(None),) * axis + (slice(max(start, 0), stop),)]
            return values.swapaxes(0, axis).reshape(values.shape[axis], -1)

        end, fill = self.shape[axis], dataset.fillvalue[field] if field else dataset.fillvalue
        try:
            tail = stretch(end - _UNWRITTEN_TAIL, end)
        except OSError as error:
            return _missing_filter(path, dataset) or f"is damaged: {path} cannot be read ({error})"
        # MATLAB writes each array whole, so its zeros are the user's own.
        if end < 2 * _UNWRITTEN_TAIL or (tail != fill).any() or _matlab_class(dataset):
            return ""
        step = max(_UNWRITTEN_TAIL, BLOCK // tail.shape[1])
        for stop in range(end, 0, -step):
            if len(written := np.flatnonzero((stretch(stop - step, stop) != fill).any(axis=1))):
                last = max(stop - step, 0) + written[-1] + 1
                if len(np.unique(stretch(last - 32, last))) <= 8:  # It was quiet already.
                    return ""
                cause = f"{path} ends in {end - last} fill values, as if they were never written"
                return f"is unfinished: {cause}; save its first {last} samples"
        return ""


def _flatten(path: str, node: Any, depth: int) -> Iterator[tuple[str, Any]]:
    """Yield each attribute and data set under a node, by its path."""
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
    elif isinstance(node, h5py.Dataset) and node.size and not node.attrs.get("MATLAB_empty"):
        yield from _variables(path, node, depth)


def _variables(path: str, node: Any, depth: int) -> Iterator[tuple[str, Any]]:
    """Yield what a data set holds: MATLAB's cells or text, small values, or arrays on demand."""
    h5py = optional("h5py")
    if h5py.check_ref_dtype(node.dtype):
        cells = [node.file[reference] for reference in np.ravel(node[()]) if reference]
        if all(_matlab_class(cell) == "char" for cell in cells):
            yield path, [_matlab_text(cell) for cell in cells]
        else:
            for position, cell in enumerate(cells):
                yield from _flatten(f"{path}[{position}]", cell, depth + 1)
    elif _matlab_class(node) == "char":
        yield path, _matlab_text(node)
    elif isinstance(h5py.check_vlen_dtype(node.dtype), np.dtype):
        yield path, _RAGGED
    elif node.dtype.names == ("real", "imag"):
        yield f"{path} (complex)", None
    elif node.size <= MOST_CHANNELS and not _missing_filter(path, node):
        yield from fields(path, _decoded(np.asarray(node[()]))).items()
    elif node.dtype.names:
        yield from ((f"{path}/{name}", _Dataset(path, node, name)) for name in node.dtype.names)
    elif node.dtype.kind in "fiuc" and _matlab_class(node) != "logical":
        yield path, _Dataset(path, node)


def _absent_part(path: str, dataset: Any) -> str:
    """Say which part of a data set was never written, since that would read as zeros."""
    if dataset.is_virtual:
        sources = dataset.virtual_sources()
        for source in sources:
            if not _has_source(dataset.file, source):
                return f"lacks the source of {path}: {source.dset_name} in {source.file_name}"
        is_whole = sum(source.vspace.get_select_npoints() for source in sources) >= dataset.size
    elif dataset.chunks:
        pairs = zip(dataset.shape, dataset.chunks, strict=True)
        chunks = math.prod(-(-size // chunk) for size, chunk in pairs)
        is_whole = dataset.id.get_num_chunks() >= chunks
    else:
        is_whole = bool(dataset.external or dataset.id.get_storage_size())
    return "" if is_whole else f"is unfinished: part of {path} was never written"


def _has_source(file: Any, source: Any) -> bool:
    if source.file_name == ".":
        return source.dset_name in file
    folder, name = Path(file.filename).parent, Path(source.file_name)
    # The places that HDF5 itself tries.
    for place in (folder / name, name, folder / name.name):
        if place.is_file():
            with optional("h5py").File(place, "r") as other:
                return source.dset_name in other
    return False


def _missing_filter(path: str, dataset: Any) -> str:
    settings = dataset.id.get_create_plist()
    for number, _, _, name in map(settings.get_filter, range(settings.get_nfilters())):
        if not optional("h5py").h5z.filter_avail(number):
            title = f"{number} {name.decode(errors='replace')[:40]}".strip()
            return (
                f"has {path} compressed with the HDF5 filter {title}, which is not installed: "
                "set HDF5_PLUGIN_PATH to its folder (hdf5plugin has most), or save it with gzip"
            )
    return ""


def _decoded(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind not in "OS":
        return values
    items = [
        item.decode(errors="replace") if isinstance(item, bytes) else item for item in values.flat
    ]
    return np.fromiter(items, object, len(items))


def _matlab_class(node: Any) -> str:
    return str(_decoded(np.asarray(node.attrs.get("MATLAB_class", b"")).astype(object))[0])


def _matlab_text(node: Any) -> str:
    return node[()].T.astype("<u2").tobytes().decode("utf-16-le", errors="replace")
