"""HDF5 files, MATLAB's v7.3 among them."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from torchentropy.common.notes import Note
from torchentropy.common.optional import optional
from torchentropy.common.wording import MANY, listing
from torchentropy.data.columns.column import lists_refusal
from torchentropy.data.formats.mat import element_path, stream_workspace
from torchentropy.data.formats.npy import fields
from torchentropy.data.formats.streams.losses import Unread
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
_RAGGED = Unread("a list in each row")
_LINKS_TO_DIMENSIONS = ("DIMENSION_LIST", "REFERENCE_LIST")
_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable"
# MATLAB keeps the contents of its cells and objects in these groups.
_MATLAB_GROUPS = ("#refs#", "#subsystem#")
_PLAIN_CLASS = re.compile(r"|double|single|u?int\d+|logical|char|cell|struct|canonical empty")
_FIRST_TEXTS = 256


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
        passed = {name for name, _ in stream.left_out}
        if scaled := [
            name
            for name, value in variables.items()
            if getattr(value, "scale", None) and not {name, name.rpartition("/")[2]} & passed
        ]:
            text = (
                f"Scaled by scale_factor and add_offset: {listing(scaled, MANY)} (a store, model "
                "or history made by a release that ignored them does not compare)"
            )
            notes.append(Note(ReadingNote.SCALED, text, channels=scaled))
        yield stream._replace(notes=[*notes, *stream.notes])


def _open_unclosed(path: Path) -> Any:
    try:
        return optional("h5py").File(path, "r", swmr=True)
    except OSError as error:
        raise ValueError(
            "is still open for writing, or was never closed: close it, or run h5clear -s on a copy"
        ) from error


class _Dataset:
    """A data set, or a field within a compound one, read on demand as the values that it means.

    Attributes:
        scale: The factor and the offset that unpack its values, if it states any.
        fault: Why it cannot be read, or "".
    """

    def __init__(self, path: str, dataset: Any, field: tuple[str, ...] = ()) -> None:
        self._dataset, self._field = dataset, field
        sample = _field_of(np.empty((0,) * dataset.ndim, dataset.dtype), field)
        self.shape, self.dtype = dataset.shape + sample.shape[dataset.ndim :], sample.dtype
        self._missing: list[np.ndarray] = []
        self.scale, self.fault = None, ""
        if self.dtype.kind in "fiu":
            marks = (_numbers(dataset, key) for key in _MARKS_MISSING)
            self._missing = [mark.astype(self.dtype) for mark in marks if mark.size]
            self.scale = _scale(path, dataset)
            self.fault = _absent_part(path, dataset) or self._unreadable(path, dataset)

    def __getitem__(self, key: Any) -> np.ndarray:
        return _scaled(self._stored(key), self.scale)

    def _stored(self, key: Any) -> np.ndarray:
        source = self._dataset.fields(self._field[0]) if self._field else self._dataset
        values = _field_of(source[key], self._field[1:])
        if not self._missing:
            return values
        floats = values.astype(np.promote_types(values.dtype, np.float32))
        floats[np.isin(values, np.concatenate(self._missing))] = np.nan
        return floats

    def _unreadable(self, path: str, dataset: Any) -> str:
        """Say why the data set's end cannot be read or seems never written, if it does."""
        axis = self.shape.index(max(self.shape))

        def stretch(start: int, stop: int) -> np.ndarray:
            values = self._stored((slice(None),) * axis + (slice(max(start, 0), stop),))
            return values.swapaxes(0, axis).reshape(values.shape[axis], -1)

        end, fill = self.shape[axis], np.ravel(_field_of(dataset.fillvalue, self._field))
        try:
            tail = stretch(end - _UNWRITTEN_TAIL, end)
        except OSError as error:
            return _missing_filter(path, dataset) or f"is damaged: {path} cannot be read ({error})"
        # MATLAB writes each array whole, and each chunk of a compressed one is known to be written.
        is_padded = _matlab_class(dataset) or (dataset.compression and not fill.any())
        if end < 2 * _UNWRITTEN_TAIL or (tail != fill).any() or is_padded:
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


def _field_of(values: Any, field: tuple[str, ...]) -> Any:
    for name in field:
        values = values[name]
    return values


def _numbers(dataset: Any, attribute: str) -> np.ndarray:
    values = np.ravel(dataset.attrs.get(attribute, ()))
    return values if values.dtype.kind in "fiu" else np.empty(0)


def _scale(path: str, dataset: Any) -> tuple[float, float] | None:
    """Return the factor and the offset of packed values, by netCDF's convention."""
    try:
        factor = float(np.asarray(dataset.attrs.get("scale_factor", 1)).item())
        offset = float(np.asarray(dataset.attrs.get("add_offset", 0)).item())
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"has a scale_factor or add_offset of {path} that is not one number"
        ) from error
    return None if (factor, offset) == (1, 0) else (factor, offset)


def _scaled(values: np.ndarray, scale: tuple[float, float] | None) -> np.ndarray:
    return values if scale is None else values.astype(np.float64) * scale[0] + scale[1]


def _joined(path: str, name: str | bytes) -> str:
    """Return the path of a member. h5py gives a name that is not UTF-8 as bytes."""
    return f"{path}/{name.decode('latin-1') if isinstance(name, bytes) else name}".lstrip("/")


def _flatten(path: str, node: Any, depth: int) -> Iterator[tuple[str, Any]]:
    """Yield each attribute and data set under a node, by its path."""
    h5py = optional("h5py")
    # Links can form a cycle.
    if depth > _DEEPEST:
        yield path, Unread("nested too deeply")
        return
    if _text_attribute(node, "NAME").startswith(_BARE_DIMENSION):
        return
    yield from _attributes(path, node)
    if "MATLAB_sparse" in node.attrs:
        yield path, Unread("a sparse matrix")
    elif isinstance(node, h5py.Group):
        yield from (
            _struct_array(path, node, depth)
            if _is_struct_array(node)
            else _members(path, node, depth)
        )
    elif isinstance(node, h5py.Dataset) and node.size and not node.attrs.get("MATLAB_empty"):
        yield from _variables(path, node, depth)


def _attributes(path: str, node: Any) -> Iterator[tuple[str, Any]]:
    for name in node.attrs:
        if name in _LINKS_TO_DIMENSIONS or _joined("", name).startswith("MATLAB_"):
            continue
        size = np.size(value := node.attrs[name]) or 0
        if size > MOST_CHANNELS:
            yield _joined(path, name), Unread(f"an attribute of {size:,} values")
        elif size:
            # As objects, so that a list of gains is not taken for a signal.
            yield _joined(path, name), _decoded(np.asarray(value).astype(object))


def _members(path: str, group: Any, depth: int) -> Iterator[tuple[str, Any]]:
    h5l = optional("h5py").h5l
    for name in group:
        kind = group.id.links.get_info(name if isinstance(name, bytes) else name.encode()).type
        if kind == h5l.TYPE_EXTERNAL:
            yield _joined(path, name), Unread("a link to another file")
        elif kind == h5l.TYPE_HARD and name not in _MATLAB_GROUPS:
            yield from _flatten(_joined(path, name), group[name], depth + 1)


def _is_struct_array(group: Any) -> bool:
    """Recognise MATLAB's struct array, whose fields are references with no class of their own."""
    if _matlab_class(group) != "struct" or not len(group):
        return False
    return all(_holds_references(field) and not _matlab_class(field) for field in group.values())


def _holds_references(node: Any) -> bool:
    h5py = optional("h5py")
    return isinstance(node, h5py.Dataset) and h5py.check_ref_dtype(node.dtype) is not None


def _cells(node: Any) -> list[Any]:
    return [node.file[reference] for reference in np.ravel(node[()]) if reference]


def _struct_array(path: str, group: Any, depth: int) -> Iterator[tuple[str, Any]]:
    for position, cells in enumerate(zip(*map(_cells, group.values()), strict=True)):
        element = dict(zip(group, cells, strict=True))
        is_named = "Name" in element and _matlab_class(element["Name"]) == "char"
        place = element_path(path, position, _matlab_text(element["Name"]) if is_named else None)
        for field, cell in element.items():
            yield from _flatten(_joined(place, field), cell, depth + 1)


def _variables(path: str, node: Any, depth: int) -> Iterator[tuple[str, Any]]:
    """Yield what a data set holds: MATLAB's cells or text, small values, or arrays on demand."""
    h5py, kind = optional("h5py"), _matlab_class(node)
    if not _PLAIN_CLASS.fullmatch(kind):
        yield path, Unread(f"a MATLAB {kind}: save its arrays")
    elif _holds_references(node):
        cells = _cells(node)
        texts = [_matlab_text(cell) for cell in cells if _matlab_class(cell) == "char"]
        if len(texts) == len(cells) and all(isinstance(text, str) for text in texts):
            yield path, texts
        else:
            for position, cell in enumerate(cells):
                yield from _flatten(f"{path}[{position}]", cell, depth + 1)
    elif kind == "char":
        yield path, _matlab_text(node)
    elif isinstance(h5py.check_vlen_dtype(node.dtype), np.dtype):
        yield path, _RAGGED
    elif node.dtype.names == ("real", "imag"):
        yield path, Unread("complex")
    elif node.size <= MOST_CHANNELS and not _missing_filter(path, node):
        scale = _scale(path, node) if node.dtype.kind in "fiu" else None
        yield from fields(path, _scaled(_decoded(np.asarray(node[()])), scale)).items()
    elif kind == "logical":
        yield path, Unread("logical")
    else:
        yield from _arrays(path, node, node.dtype, ())


def _arrays(
    path: str, node: Any, dtype: np.dtype, field: tuple[str, ...]
) -> Iterator[tuple[str, Any]]:
    """Yield a large data set, or each of its fields, to be read on demand."""
    h5py = optional("h5py")
    if dtype.base.names:
        for name in dtype.base.names:
            yield from _arrays(f"{path}/{name}", node, dtype.base[name], (*field, name))
    elif math.prod(dtype.shape) > MOST_CHANNELS or isinstance(
        h5py.check_vlen_dtype(dtype), np.dtype
    ):
        yield path, _RAGGED
    elif h5py.check_string_dtype(dtype) and node.ndim == 1:
        yield path, _labels(_Dataset(path, node, field))
    else:
        yield path, _Dataset(path, node, field)


def _labels(texts: _Dataset) -> np.ndarray | Unread:
    """Read a vector of texts if they are few enough to name the sensor of each row."""
    if len(set(texts[:_FIRST_TEXTS].tolist())) > MOST_CHANNELS:
        return Unread("text")
    return _decoded(texts[:]).astype(str)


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


def _text_attribute(node: Any, name: str) -> str:
    value = node.attrs.get(name, "")
    value = value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _matlab_class(node: Any) -> str:
    return _text_attribute(node, "MATLAB_class")


def _matlab_text(node: Any) -> str | list[str]:
    """Return a text, or each row of a char matrix."""
    if node.attrs.get("MATLAB_empty"):
        return ""
    rows = np.atleast_2d(node[()].T).astype("<u2")
    texts = [row.tobytes().decode("utf-16-le", errors="replace") for row in rows]
    return texts[0] if len(texts) == 1 else texts
