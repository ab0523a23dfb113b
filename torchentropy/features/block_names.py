"""What each block's columns start with, so that blocks of one kind are told apart."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import fields
from numbers import Real
from typing import Any

from torchentropy.features.blocks import Block
from torchentropy.methods import Configurable

Path = tuple[str, ...]


def numbered_names(blocks: Sequence[Block]) -> list[str]:
    """Name the blocks as older files do: `sample`, and then `sample2`."""
    return _numbered([block.name for block in blocks], "")


def distinct_names(blocks: Sequence[Block]) -> list[str]:
    """Name the blocks, and add to namesakes the settings in which they differ.

    That gives `sample-dimension2` and `sample-dimension3`. Any that are still alike are numbered.
    """
    own = [(block.name, dict(_settings(block, ()))) for block in blocks]
    spellings: dict[tuple[str, Path], set[str]] = {}
    for name, settings in own:
        for path, words in settings.items():
            spellings.setdefault((name, path), set()).add(words)
    names = []
    for name, settings in own:
        differing = [words for path, words in settings.items() if len(spellings[name, path]) > 1]
        names.append("-".join([name, *differing]))
    return _numbered(names, "-")


def _numbered(names: Sequence[str], joint: str) -> list[str]:
    numbered, seen = [], Counter[str]()
    for name in names:
        seen[name] += 1
        numbered.append(f"{name}{joint}{seen[name]}" if seen[name] > 1 else name)
    return numbered


def _settings(settings: Configurable, path: Path) -> Iterator[tuple[Path, str]]:
    """Yield where each setting is, also in nested ones, and its words."""
    for field in fields(settings):
        value, place = getattr(settings, field.name), (*path, field.name)
        yield place, _words(field.name.replace("_", "-"), value)
        if isinstance(value, Configurable):
            yield from _settings(value, place)


def _words(name: str, value: Any) -> str:
    if isinstance(value, Configurable):
        return f"{name}-{value.name}"
    if value is None or isinstance(value, bool):
        return name if value else f"no-{name}"
    if isinstance(value, str):
        return f"{name}-{_undotted(value)}"
    numbers = list(value) if isinstance(value, tuple | list) else [value]
    if not all(isinstance(number, Real) for number in numbers):
        return name
    if len(numbers) > 2 and numbers == [numbers[0] + step for step in range(len(numbers))]:
        return f"{name}{_figure(numbers[0])}to{_figure(numbers[-1])}"
    return name + "-".join(map(_figure, numbers))


def _figure(number: Any) -> str:
    return _undotted(f"{float(number):.12g}")


def _undotted(text: str) -> str:
    """Dots part a column's block from its channel, so a block's name has none."""
    return re.sub(r"[^\w+-]", "_", text)
