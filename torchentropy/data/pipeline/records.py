"""The outcome of reading a source: its record and rows, or why it failed."""

import copyreg
import io
import json
import os
import pickle
from collections.abc import Container, Iterable
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import xxhash

from torchentropy.common.instances import with_fields
from torchentropy.common.notes import Note
from torchentropy.data.formats.opening import UnreadableFileError
from torchentropy.data.pipeline.schema import Header
from torchentropy.data.quality.flags import FLAG_CODES, FLAG_TYPE
from torchentropy.data.quality.marks import runs, without_coarseness
from torchentropy.data.sources.source import Source

_FLAG_NAMES = np.array(["", *FLAG_CODES])
_NO_FLAG = np.iinfo(np.uint8).max
_JSON = "_json"
_encode = json.JSONEncoder(check_circular=False).encode

# Raised when a format's samples change scale, so that a rerun replaces the rows that a store has.
_READING_REVISIONS = dict.fromkeys(["h5", "hdf5", "hdf", "he5", "nc", "nc4"], 1)


@dataclass(frozen=True)
class Record:
    """What is known of a recording once it has been read.

    Attributes:
        name: The `source` of its rows.
        path: Its file, as an absolute path.
        label: Its class, if known.
        groups: Its conditions, such as load, machine or time, as the input spells them.
        channels: The names that the file gives the channels that were read.
        rate: The rate of its windows in Hz, after any resampling, if known.
        file_rate: The rate before resampling.
        windows: How many rows it has.
        flagged: For each flag, the ranges `[first, stop)` of the windows that have it.
        digests: A hash of each channel's decoded samples, equal for copies of a recording.
        fingerprint: Changes when the file, or what the input says about it, changes.
        sensors: For each flag, the channels that have it.
        notes: What reading it assumed, changed or left out. Each has a `kind` and `facts`.
        units: Each channel's unit, if the file states any apart from the names.
        samples: Its length, after any resampling. None where the store does not have it.
        started: When it began, as the file spells that, or "".
        tapped: What its source's `tap` measured. A store does not keep it.
        opening: A hash of its first samples that vary, which a longer copy keeps. It is "" where
            the store does not have it.
    """

    name: str
    path: str
    label: str | None
    groups: dict[str, str]
    channels: tuple[str, ...]
    rate: float | None
    file_rate: float | None
    windows: int
    flagged: dict[str, list[list[int]]]
    digests: tuple[str, ...]
    fingerprint: str
    sensors: dict[str, list[str]] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    units: tuple[str, ...] = ()
    samples: int | None = field(default=None, compare=False)
    started: str = ""
    tapped: np.ndarray | None = field(default=None, compare=False, repr=False)
    opening: str = field(default="", compare=False)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Record":
        """Make a record from the JSON form of its fields.

        Args:
            config: An item of `recordings` in the footer of a store's part.

        Returns:
            The record with those fields.
        """
        tuples: dict[str, Any] = {
            name: tuple(config.get(name, ())) for name in ("channels", "digests", "units")
        }
        return cls(**config | tuples)

    def to_config(self) -> dict[str, Any]:
        """Turn the record into plain values.

        Returns:
            The fields that a store keeps, as `from_config` takes them.
        """
        config = vars(self).copy()
        del config["tapped"]
        config.pop(_JSON, None)
        return config

    @property
    def header(self) -> Header:
        """The channels and rate that another recording must share to stand beside this one."""
        return Header(self.channels, self.rate, self.units, self.file_rate, self.name, self.label)

    def to_source(self) -> Source:
        """Describe the recording as an input, to read it again.

        Returns:
            A source that gives the same channels of the same file, at the same rate.
        """
        return Source(
            Path(self.path),
            self.name,
            self.label,
            self.file_rate,
            self.channels,
            self.groups,
            self.rate,
        )

    def count(self, flag: str) -> int:
        """Count the windows that carry a flag.

        Args:
            flag: Such as "gap" or "clipped".

        Returns:
            Their number, which is 0 for a flag that the recording does not have.
        """
        return sum(stop - first for first, stop in self.flagged.get(flag, ()))

    def flags(self) -> np.ndarray:
        """List the flag of each window.

        Returns:
            An array of text, which is "" for a valid window.
        """
        flags = np.zeros(self.windows, FLAG_TYPE)
        for flag, ranges in self.flagged.items():
            for first, stop in ranges:
                flags[first:stop] = flag
        return flags


class Rows(Protocol):
    """A row for each window of some recordings, which may be on disk."""

    def read(self, first: int, stop: int) -> np.ndarray:
        """Read the rows from `first` up to `stop`."""


class RecordRows(NamedTuple):
    """A record, and where its rows are: in `rows`, from number `first` on."""

    record: Record
    rows: Rows
    first: int

    def read(self) -> np.ndarray:
        """Read all of the recording's rows."""
        return self.rows.read(self.first, self.first + self.record.windows)


@dataclass(frozen=True)
class Failure:
    """A recording that gave no windows, and why."""

    name: str
    cause: str

    @classmethod
    def of(cls, source: Source, error: Exception) -> "Failure":
        """Turn an error into a failure, in one line that does not repeat the name."""
        if isinstance(error, MemoryError):
            cause = "it is too large for the memory that is free; split it, or save it as NPY"
        elif isinstance(error, UnreadableFileError):
            cause = error.cause
        elif isinstance(error, ValueError | OSError):
            cause = str(error)
        else:
            cause = repr(error)
        return cls(source.name, " ".join(cause.splitlines()))


def pickled_with_json(message: object) -> bytes:
    """Pickle a reader's message, with the JSON of each record in it.

    So the readers write a store's JSON side by side, and not its one writer.
    """
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer, pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = copyreg.dispatch_table | {Record: _reduced_with_json}
    pickler.dump(message)
    return buffer.getvalue()


def _reduced_with_json(record: Record) -> tuple[Any, ...]:
    try:
        return with_fields, (Record, vars(record) | {_JSON: _encode(record.to_config())})
    except TypeError:  # Features in memory may have labels and conditions that JSON cannot hold.
        return with_fields, (Record, vars(record))


def records_json(records: Iterable[Record]) -> str:
    """Write a JSON list of the records' `to_config()`, and let go of what readers sent of it."""
    texts = []
    for was_sent, run in groupby(records, lambda record: _JSON in vars(record)):
        if was_sent:
            texts += [vars(record).pop(_JSON) for record in run]
        else:
            texts.append(_encode([record.to_config() for record in run])[1:-1])
    return f"[{', '.join(texts)}]"


def labels_of(sources: Iterable[Source], names: Container[str]) -> dict[str, str]:
    """Return the label of each named source that has one."""
    named = (source for source in sources if source.name in names)
    return {source.name: source.label for source in named if source.label is not None}


def conditions_of(sources: Iterable[Source], names: Container[str]) -> dict[str, dict[str, str]]:
    """Return the conditions of each named source."""
    return {source.name: source.groups for source in sources if source.name in names}


def fingerprint(source: Source, status: os.stat_result) -> str:
    """Hash a file's `status` and what the input says about it, to tell when either changes."""
    # The change time also moves when a copy keeps the size and the modification time.
    file = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    stated = (source.label, source.rate, source.resample, source.channels)
    facts: tuple[object, ...] = (file, stated, sorted(source.groups.items()))
    if revision := _READING_REVISIONS.get(source.file.rpartition(".")[2].lower()):
        facts += (revision,)
    return xxhash.xxh3_64_hexdigest(ascii(facts).encode())


def with_flags(record: Record, codes: np.ndarray) -> Record:
    """Add flags to a record, from (channels, windows) of `FLAG_CODES`."""
    if not codes.any():
        return record
    codes = without_coarseness(codes)
    flagged = _flagged_ranges(record, codes)
    sensors: dict[str, list[str]] = {}
    for flag in flagged:
        earlier = record.sensors.get(flag, ())
        pairs = zip(record.channels, (codes == FLAG_CODES[flag]).any(axis=1), strict=True)
        if names := [name for name, has_flag in pairs if has_flag or name in earlier]:
            sensors[flag] = names
    return replace(record, flagged=flagged, sensors=sensors)


def _flagged_ranges(record: Record, codes: np.ndarray) -> dict[str, list[list[int]]]:
    """Find the ranges of each flag. A window gets the first of its old and new flags."""
    first = np.where(codes, codes, _NO_FLAG).min(axis=0)
    for flag, ranges in record.flagged.items():
        for start, stop in ranges:
            first[start:stop] = np.minimum(first[start:stop], FLAG_CODES[flag])
    flagged: dict[str, list[list[int]]] = {}
    for start, stop in runs(first):
        if first[start] != _NO_FLAG:
            flagged.setdefault(str(_FLAG_NAMES[first[start]]), []).append([start, stop])
    return flagged
