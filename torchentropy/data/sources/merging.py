"""One source for a file that several inputs, or several rows of a manifest, list."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from torchentropy.data.sources.source import Source, input_folder
from torchentropy.data.spelling import plain_spelling


def merge(sources: Sequence[Source]) -> Source:
    """Return one source with all that several state of a file.

    A manifest's row for a folder gives way to a narrower row.

    Raises:
        ValueError: They state different things.
    """
    first = sources[0]
    if any(source.path != first.path for source in sources):
        raise ValueError(f"two sources have the name {first.name}; give each its own")
    titles = dict.fromkeys(title for source in sources for title in source.groups)
    # A label that more than a folder's name states must not pass for a folder's.
    surest = max(sources, key=lambda source: (bool(source.label), not source.has_folder_label))
    return Source(
        path=first.path,
        name=first.name,
        label=_agreed(sources, "label", [source.label for source in sources]),
        rate=_agreed(sources, "rate", [source.rate for source in sources], round),
        channels=_agreed(sources, "choice of channels", [source.channels for source in sources]),
        groups={title: _agreed_condition(sources, title) for title in titles},
        resample=_agreed(sources, "rate to resample to", [source.resample for source in sources]),
        origin=surest.origin,
        folder=min((source.folder for source in sources if source.folder), key=len, default=None),
    )


def _agreed_condition(sources: Sequence[Source], title: str) -> str:
    return _agreed(sources, title, [source.groups.get(title) for source in sources], plain_spelling)


def _agreed(
    sources: Sequence[Source],
    what: str,
    values: list[Any],
    key: Callable[[Any], Any] = lambda value: value,
) -> Any:
    """Return the value that the sources state, or None. Two agree if they have the same `key`."""
    stated = [pair for pair in zip(sources, values, strict=True) if pair[1] is not None]
    narrowest = max((_narrowness(source) for source, _ in stated if _is_row(source)), default=0)
    kept = [
        value for source, value in stated if not _is_row(source) or _narrowness(source) == narrowest
    ]
    if others := [value for value in kept if key(value) != key(kept[0])]:
        raise ValueError(
            f"{sources[0].path} is listed as both {kept[0]!r} and {others[0]!r}: give it one {what}"
        )
    return kept[0] if kept else None


def _is_row(source: Source) -> bool:
    """Tell whether it was listed, as by a manifest, and not found in an input's folder."""
    return source.origin is not None and input_folder(source) is None


def _narrowness(row: Source) -> float:
    return math.inf if row.folder is None else len(row.folder)
