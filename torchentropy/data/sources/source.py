"""A recording's file, and what the input says of it."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from torchentropy.common.instances import with_fields
from torchentropy.data.sources.taps import Tap


class _PathOfFile:
    """Makes a source's `path` at its first use, since that costs more than listing the file."""

    def __get__(self, source: "Source | None", owner: type) -> Any:
        if source is None:
            return self
        return vars(source).setdefault("path", Path(vars(source)["file"]))


@dataclass(frozen=True)
class Source:
    """A recording's file, and what its folder, manifest or data set says of it.

    Attributes:
        path: The file.
        name: Its identity in a store. `find_sources` uses the absolute path.
        label: Its class.
        rate: The sampling rate in Hz, used if the file states none.
        channels: The channels to read if the user chooses none.
        groups: Conditions that an evaluation can hold out, such as "load" or "bearing".
        resample: The rate to bring it to if the user chooses none.
        origin: The INPUT that it was found in, with an absolute path.
        folder: The folder that was listed to find it, if one was.
        tap: What `monitor` measures of it while it is read.
    """

    path: Path
    name: str
    label: str | None = None
    rate: float | None = None
    channels: tuple[str | int, ...] | None = None
    groups: dict[str, str] = field(default_factory=dict, hash=False)
    resample: float | None = None
    origin: str | None = field(default=None, compare=False)
    folder: str | None = field(default=None, compare=False)
    tap: Tap | None = field(default=None, compare=False, repr=False)

    @cached_property
    def file(self) -> str:
        """The path as text."""
        return str(self.path)

    @property
    def has_folder_label(self) -> bool:
        """Whether the label is only the name of a folder that the file lies in."""
        return self.label is not None and self.folder is not None and self.origin == self.folder


Source.path = _PathOfFile()  # type: ignore[assignment, misc]


def source_of(file: str, **fields: Any) -> Source:
    """Make a source from its path as `pathlib` spells it, and its name, groups and other fields."""
    fields["file"] = file
    return with_fields(Source, fields)


def absolute_file(source: Source) -> str:
    """Return a source's absolute path, as text."""
    return source.file if os.path.isabs(source.file) else str(source.path.absolute())  # noqa: PTH117


def input_folder(source: Source) -> Path | None:
    """Return the folder that was given as the source's input, alone or as a data set's."""
    if source.origin and source.folder and source.origin.endswith(source.folder):
        return Path(source.folder)
    return None
