"""What is known of a recording once it has been read."""

import os
from collections.abc import Container, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from torchentropy.data.pipeline.schema import Form
from torchentropy.data.quality.flags import FLAG_CODES, FLAG_TYPE
from torchentropy.data.quality.marks import runs, without_coarseness
from torchentropy.data.sources.source import Source

_FLAG_NAMES = np.array(["", *FLAG_CODES])
_NO_FLAG = np.iinfo(np.uint8).max


@dataclass(frozen=True)
class Record:
    """One extracted recording.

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
        notes: What reading it assumed, changed or left out.
        units: Each channel's unit, if the file states any apart from the names.
        samples: Its length, after any resampling. None where the store does not have it.
        started: When it began, as the file spells that, or "".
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
    notes: list[str] = field(default_factory=list)
    units: tuple[str, ...] = ()
    samples: int | None = field(default=None, compare=False)
    started: str = ""

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Record":
        """A record from the JSON form of its fields."""
        tuples: dict[str, Any] = {
            name: tuple(config.get(name, ())) for name in ("channels", "digests", "units")
        }
        return cls(**config | tuples)

    @property
    def form(self) -> Form:
        """What another recording must be like to stand beside it."""
        return Form(self.channels, self.rate, self.units)

    def to_source(self) -> Source:
        """A source that reads the same channels of the same file again, at the same rate."""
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
        """How many of its windows carry `flag`."""
        return sum(stop - first for first, stop in self.flagged.get(flag, ()))

    def flags(self) -> np.ndarray:
        """Each window's flag, which is "" for a valid one."""
        flags = np.zeros(self.windows, FLAG_TYPE)
        for flag, ranges in self.flagged.items():
            for first, stop in ranges:
                flags[first:stop] = flag
        return flags


@dataclass(frozen=True)
class Failure:
    """A recording that gave no windows, and why."""

    name: str
    cause: str

    @classmethod
    def of(cls, source: Source, error: Exception) -> "Failure":
        """The failure that `error` stands for, in one line that does not repeat the name."""
        if isinstance(error, MemoryError):
            cause = "it is too large for the memory that is free; split it, or save it as NPY"
        elif isinstance(error, ValueError | OSError):
            cause = str(error)
        else:
            cause = repr(error)
        return cls(source.name, " ".join(cause.removeprefix(f"{source.path}: ").splitlines()))


def labels_of(sources: Iterable[Source], names: Container[str]) -> dict[str, str]:
    """The label of each of these names that has one."""
    return {one.name: one.label for one in sources if one.name in names and one.label is not None}


def conditions_of(sources: Iterable[Source], names: Container[str]) -> dict[str, dict[str, str]]:
    """The conditions of each of these names."""
    return {one.name: one.groups for one in sources if one.name in names}


def fingerprint(source: Source, status: os.stat_result) -> str:
    """Changes with the file's `status`, and with what the input says about the file."""
    # The change time also moves when a copy keeps the size and the modification time.
    file = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    stated = (source.label, source.rate, source.resample, source.channels)
    return xxhash.xxh3_64_hexdigest(ascii((file, stated, sorted(source.groups.items()))).encode())


def with_flags(record: Record, codes: np.ndarray) -> Record:
    """The record with more flags, from (channels, windows) of `FLAG_CODES`."""
    if not codes.any():
        return record
    codes = without_coarseness(codes)
    first = np.where(codes, codes, _NO_FLAG).min(axis=0)
    for flag, ranges in record.flagged.items():
        for start, stop in ranges:
            first[start:stop] = np.minimum(first[start:stop], FLAG_CODES[flag])
    flagged: dict[str, list[list[int]]] = {}
    sensors: dict[str, list[str]] = {}
    for start, stop in runs(first):
        if first[start] != _NO_FLAG:
            flagged.setdefault(str(_FLAG_NAMES[first[start]]), []).append([start, stop])
    for flag in flagged:
        has_it = (codes == FLAG_CODES[flag]).any(axis=1)
        earlier = record.sensors.get(flag, ())
        if names := [
            n for n, has in zip(record.channels, has_it, strict=True) if has or n in earlier
        ]:
            sensors[flag] = names
    return replace(record, flagged=flagged, sensors=sensors)
