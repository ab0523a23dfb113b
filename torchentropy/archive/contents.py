"""What a store should hold, and what its inputs have said of each recording."""

import json
import os
import shlex
from collections.abc import Collection, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field
from operator import is_
from pathlib import Path
from typing import Any

from torchentropy.archive.settings import Settings
from torchentropy.common.checked_json import Encoded, read_checked_json, write_checked_json
from torchentropy.common.option_names import flag
from torchentropy.common.outputs import CONTENTS, STORE
from torchentropy.data.sources.source import Source, absolute_file, source_of
from torchentropy.features import PRESET_NAMES

_INPUTS_SHOWN = 8


def is_store(path: str | os.PathLike[str]) -> bool:
    """Tell whether a path is a folder that `extract` wrote.

    Args:
        path: Any path. It need not exist.

    Returns:
        True for a store, even one that is unfinished or has a damaged file.
    """
    return STORE.recognises(Path(path))


@dataclass
class Contents:
    """The list that a store's parts are checked against.

    Attributes:
        settings: As in `_store.json`, which has no checksum of its own.
        parts: The names of the files that must be there.
        sources: Every recording that was given, in order, with all that was ever stated of it.
        pending: The recordings that a run set out to do, and has not said that it did.
        withdrawn: The recordings that a run found deleted from their folder.
        failures: The cause, for each recording that could not be read when last tried.
    """

    settings: Settings
    parts: list[str] = field(default_factory=list)
    sources: dict[str, Source] = field(default_factory=dict)
    pending: set[str] = field(default_factory=set)
    withdrawn: set[str] = field(default_factory=set)
    failures: dict[str, str] = field(default_factory=dict)
    # The sources as they were last written. A run seldom changes them between its start and end.
    _written: tuple[list[Source], str] = field(default=([], "[]"), compare=False, repr=False)

    @classmethod
    def read(cls, store: Path) -> "Contents":
        """Read the contents of a store, or raise `DamageError`."""
        config = read_checked_json(store / CONTENTS)
        return cls(
            Settings.from_config(config["settings"]),
            config["parts"],
            {source.name: source for source in map(_source_from_json, config["sources"])},
            set(config["pending"]),
            set(config["withdrawn"]),
            config["failures"],
        )

    def write(self, store: Path) -> None:
        """Replace the store's `_contents.json`."""
        sources, (written, text) = [*self.sources.values()], self._written
        if len(sources) != len(written) or not all(map(is_, sources, written)):
            text = json.dumps([*map(_source_to_json, sources)], check_circular=False)
            self._written = sources, text
        config = {
            "settings": self.settings.to_config(),
            "parts": self.parts,
            "sources": Encoded(text),
            "pending": [*filter(self.pending.__contains__, self.sources)],
            "withdrawn": sorted(self.withdrawn),
            "failures": self.failures,
        }
        write_checked_json(store / CONTENTS, config)

    def copy(self) -> "Contents":
        """Make a copy that later changes do not reach."""
        return Contents(**{name: copy(value) for name, value in vars(self).items()})

    def place(self, sources: Sequence[Source]) -> None:
        """Take in a run's sources. If some are new, they all go where the first known one is."""
        listed = {source.name: source for source in sources}
        if listed.keys() <= self.sources.keys():
            self.sources |= listed
            return
        order = list(self.sources.items())
        first = next((at for at, (name, _) in enumerate(order) if name in listed), len(order))
        later = {name: source for name, source in order[first:] if name not in listed}
        self.sources = {**dict(order[:first]), **listed, **later}

    def forget(self, names: Collection[str]) -> None:
        """Expect nothing more of the named recordings."""
        for name in names:
            self.sources.pop(name, None)
            self.failures.pop(name, None)
        self.pending.difference_update(names)
        self.withdrawn.difference_update(names)

    def command(self, store: Path, names: Iterable[str]) -> str:
        """Write the shell command that extracts the named recordings into `store`.

        An extractor that is no preset has no such command, and gets the Python call.
        """
        sources = (self.sources[name] for name in names)
        inputs = list(dict.fromkeys(source.origin or str(source.path) for source in sources))
        shown, settings = inputs[:_INPUTS_SHOWN], self.settings
        preset = settings.extractor["name"]
        if preset not in PRESET_NAMES:
            return f"te.extract({shown}, {str(store)!r}, ...) with its extractor"
        words = ["torchentropy extract", shlex.join(shown) or "INPUT"]
        if len(inputs) > len(shown):
            words.append("...")
        words += [flag("out", store), flag("preset", preset)]
        for name in settings.differences(Settings(settings.extractor)):
            words.append(flag(name, getattr(settings, name)))
        return " ".join(words)


def _source_to_json(source: Source) -> list[Any]:
    return [
        source.name,
        None if source.file == source.name else absolute_file(source),
        source.label,
        source.rate,
        source.channels,
        source.groups,
        source.resample,
        source.origin,
    ]


def _source_from_json(fields: list[Any]) -> Source:
    name, path, label, rate, channels, groups, resample, origin = fields
    channels = channels and tuple(channels)
    return source_of(
        path or name,
        name=name,
        label=label,
        rate=rate,
        channels=channels,
        groups=groups,
        resample=resample,
        origin=origin,
    )
