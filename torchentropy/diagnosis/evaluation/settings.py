"""The settings of a row's preset and head as one flat mapping, and those in which rows differ."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from torchentropy.diagnosis.evaluation.choices import Recipe
from torchentropy.diagnosis.heads.classifier import AnyHead
from torchentropy.methods.settings import PROBES

Setting = str | float | bool | None


def preset_settings(recipe: Recipe) -> dict[str, Setting]:
    """Return a preset's settings, by names such as "measure.classes"."""
    if recipe.own is not None:
        return dict(_flat("preset", _parameters(recipe.own)))
    config = recipe.settings.extractor
    settings = {"center": config["center"], **dict(_flat("denoise", config["denoise"]))}
    for number, block in enumerate(config["blocks"], 1):
        prefix = "block" if number == 1 else f"block {number}"
        settings |= {name.removeprefix("block."): value for name, value in _flat(prefix, block)}
    return settings


def head_settings(head: AnyHead) -> dict[str, Setting]:
    """Return a classifier's settings, by names such as "head.C". A named head has none."""
    return dict(_flat("head", _parameters(head)))


def differing(rows: Sequence[Mapping[str, Setting]]) -> dict[str, str]:
    """Return the settings that are not alike in all rows, each with its shortest distinct name."""
    names = dict.fromkeys(name for row in rows for name in row)
    ends = {
        name: name.rsplit(".", 1)[-1] for name in names if len({row.get(name) for row in rows}) > 1
    }
    counts = Counter(ends.values())
    return {name: end if counts[end] == 1 else name for name, end in ends.items()}


def _parameters(thing: Any) -> dict[str, Any]:
    if isinstance(thing, partial):
        return thing.keywords
    if hasattr(thing, "get_params"):
        return thing.get_params()
    public = getattr(thing, "__dict__", {}).items()
    return {name: value for name, value in public if not name.startswith("_")}


def _list_text(items: Sequence[Any]) -> str:
    is_count = len(items) > 2 and list(items) == list(range(1, len(items) + 1))
    return f"1 to {len(items)}" if is_count else ", ".join(map(str, items))


def _flat(name: str, value: Any) -> Iterator[tuple[str, Setting]]:
    """Yield the plain values within a value. A "type" stands for the thing that has it."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Mapping):
        for key, item in value.items():
            if key == "type":
                yield name, item
            elif key != PROBES:
                yield from _flat(f"{name}.{key}", item)
    elif isinstance(value, list | tuple):
        if all(isinstance(item, str | int | float) for item in value):
            yield name, _list_text(value)
    elif value is None or isinstance(value, str | int | float):
        yield name, value if value == value else "nan"  # NaN would differ from itself.
