"""What a store should hold, and what its inputs have said of each recording."""

import shlex
from collections.abc import Collection, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torchentropy.archive.files import read_checked_json, write_checked_json
from torchentropy.archive.settings import Settings
from torchentropy.common.outputs import CONTENTS
from torchentropy.data import Source
from torchentropy.features import PRESET_NAMES

_INPUTS_SHOWN = 8


@dataclass
class Contents:
    """The list that a store's parts are checked against.

    Attributes:
        settings: As in `_store.json`, which has no checksum of its own.
        parts: The names of the files that must be there.
        sources: Every recording that was given, in order, with all that was ever stated of it.
        pending: Those that a run set out to do, and has not said that it did.
        withdrawn: Those that a run found deleted from their folder.
        failures: The cause, for those that could not be read when last tried.
    """

    settings: Settings
    parts: list[str] = field(default_factory=list)
    sources: dict[str, Source] = field(default_factory=dict)
    pending: set[str] = field(default_factory=set)
    withdrawn: set[str] = field(default_factory=set)
    failures: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, store: Path) -> "Contents":
        """The contents of a store, or `DamageError`."""
        config = read_checked_json(store / CONTENTS)
        return cls(
            Settings.from_config(config["settings"]),
            config["parts"],
            {entry[0]: _source(*entry) for entry in config["sources"]},
            set(config["pending"]),
            set(config["withdrawn"]),
            config["failures"],
        )

    def write(self, store: Path) -> None:
        """Replace the file in `store`."""
        config = {
            "settings": self.settings.to_config(),
            "parts": self.parts,
            "sources": [*map(_entry, self.sources.values())],
            "pending": sorted(self.pending),
            "withdrawn": sorted(self.withdrawn),
            "failures": self.failures,
        }
        write_checked_json(store / CONTENTS, config)

    def copy(self) -> "Contents":
        """A copy that later changes do not reach."""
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
        self.sources = dict(order[:first]) | listed | later

    def forget(self, names: Collection[str]) -> None:
        """Expect nothing more of these recordings."""
        for name in names:
            self.sources.pop(name, None)
            self.failures.pop(name, None)
        self.pending.difference_update(names)
        self.withdrawn.difference_update(names)

    def command(self, store: Path, names: Iterable[str]) -> str:
        """The command that extracts these recordings into `store`."""
        sources = (self.sources[name] for name in names)
        inputs = list(dict.fromkeys(source.origin or str(source.path) for source in sources))
        words = [*map(shlex.quote, inputs[:_INPUTS_SHOWN])] + ["..."] * (
            len(inputs) > _INPUTS_SHOWN
        )
        settings = self.settings
        if settings.extractor["name"] not in PRESET_NAMES:
            return f"te.extract({inputs[:_INPUTS_SHOWN]}, {str(store)!r}, ...) with its extractor"
        given = ["extractor", *settings.differences(Settings(settings.extractor))]
        options = [shlex.join(settings.option(name).split(" ", 1)) for name in given]
        out = ["--out", shlex.quote(str(store))]
        return " ".join(["torchentropy extract", *(words or ["INPUT"]), *out, *options])


def _entry(source: Source) -> list[Any]:
    path = str(source.path)
    return [
        source.name,
        None if path == source.name else str(source.path.absolute()),
        source.label,
        source.rate,
        source.channels,
        source.groups,
        source.resample,
        source.origin,
    ]


def _source(
    name: str, path: str | None, label: str | None, rate: float | None, channels: Any, *rest: Any
) -> Source:
    return Source(Path(path or name), name, label, rate, channels and tuple(channels), *rest)
