"""One source for a file that several inputs, or several rows of a manifest, list."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from torchentropy.data.sources.source import Source
from torchentropy.data.spelling import plain_spelling


def merge(sources: Sequence[Source]) -> Source:
    """All that the sources state. A manifest's row for a folder gives way to a narrower row.

    Raises:
        ValueError: They state different things.
    """
    first = sources[0]
    if any(source.path != first.path for source in sources):
        raise ValueError(f"two sources have the name {first.name}; give each its own")

    def agreed(what: str, values: list[Any], spelt: Callable[[Any], Any] = lambda x: x) -> Any:
        stated = [pair for pair in zip(sources, values, strict=True) if pair[1] is not None]
        narrowest = max((_depth(source) for source, _ in stated if _is_row(source)), default=0)
        kept = [value for one, value in stated if not _is_row(one) or _depth(one) == narrowest]
        if others := [value for value in kept if spelt(value) != spelt(kept[0])]:
            raise ValueError(
                f"{first.path} is listed as both {kept[0]!r} and {others[0]!r}: give it one {what}"
            )
        return kept[0] if kept else None

    conditions = dict.fromkeys(name for source in sources for name in source.groups)
    # A label that more than a folder's name states must not pass for a folder's.
    origin = max(sources, key=lambda one: (bool(one.label), not one.has_folder_label)).origin
    return Source(
        first.path,
        first.name,
        agreed("label", [one.label for one in sources]),
        agreed("rate", [one.rate for one in sources], round),
        agreed("choice of channels", [one.channels for one in sources]),
        {
            name: agreed(name, [one.groups.get(name) for one in sources], plain_spelling)
            for name in conditions
        },
        agreed("rate to resample to", [one.resample for one in sources]),
        origin,
        min((one.folder for one in sources if one.folder), key=len, default=None),
    )


def _is_row(source: Source) -> bool:
    """Whether a manifest lists it. A folder and a data set have their own folder as the origin."""
    origin = source.origin
    return origin is not None and not (source.folder and origin.endswith(source.folder))


def _depth(row: Source) -> float:
    return math.inf if row.folder is None else len(row.folder)
