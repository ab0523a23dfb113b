"""The recipes, heads and noise levels that a user asks for: checked, and each with its own name."""

from collections.abc import Callable, Iterable, Mapping
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from torchentropy import features
from torchentropy.archive.settings import Preset, Settings, settings_for
from torchentropy.common.options import WindowingOptions
from torchentropy.data.pipeline.noise import check_snr
from torchentropy.diagnosis.examples import features_name
from torchentropy.diagnosis.heads.classifier import DEFAULT_HEAD, AnyHead, check_head
from torchentropy.diagnosis.heads.estimators import head_name
from torchentropy.diagnosis.inputs import is_default
from torchentropy.features.recipe_files import extractor_of, is_recipe_file

#: One, a list, or a mapping from the names to show.
Several = Any


class Recipe(NamedTuple):
    """How to make features, and whether the window would be chosen from the rate."""

    settings: Settings
    is_default: bool


def recipes_of(presets: Several, backend: str | None, **windowing: Any) -> dict[str, Recipe]:
    """The recipes by name, which all cut recordings alike."""

    def resolve(preset: Preset) -> tuple[str, Recipe]:
        if isinstance(preset, Mapping):
            preset = extractor_of(dict(preset))
        if not (isinstance(preset, str | features.Extractor | Settings) or is_recipe_file(preset)):
            raise ValueError(f"a preset is a name, a .json file or an Extractor, not {preset!r}")
        settings = settings_for(preset, backend, WindowingOptions(**windowing))
        name = features_name(settings)
        # A file goes by its own name if its recipe has none, or that of a preset which it is not.
        if is_recipe_file(preset) and name != settings.extractor["name"]:
            name = features_name(Settings(settings.extractor | {"name": Path(preset).stem}))
        return name, Recipe(settings, is_default(preset))

    if isinstance(presets, Mapping) and isinstance(presets.get("blocks"), list):
        presets = [presets]
    recipes = _by_name(presets, "preset", resolve)
    if len({one.settings.windowing for one in recipes.values()}) > 1:
        raise ValueError(
            "the presets' Settings cut recordings differently, so no folds could be shared; give "
            "their extractors, and one window, hop and choice of channels for all"
        )
    return recipes


def check_window(recipes: Mapping[str, Recipe], window: int) -> None:
    """Refuse, by its name, a recipe that needs longer windows."""
    for name, recipe in recipes.items():
        try:
            recipe.settings.module(np.empty((0, 1, window)))
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from error


def heads_of(heads: Several) -> dict[str, AnyHead]:
    """The heads by name."""

    def resolve(head: AnyHead) -> tuple[str, AnyHead]:
        head = check_head(head)
        return head_name(head), head

    return _by_name(DEFAULT_HEAD if heads is None else heads, "head", resolve)


def levels_of(snr: Several) -> list[float | None]:
    """The distinct noise levels, in the order given."""
    return list(dict.fromkeys(map(check_snr, _listed(snr, "snr"))))


def _by_name(
    given: Several, what: str, resolve: Callable[[Any], tuple[str, Any]]
) -> dict[str, Any]:
    is_named = isinstance(given, Mapping)
    items = _listed(given.values() if is_named else given, what)
    named: dict[str, Any] = {}
    seen: set[object] = set()
    for key, item in zip(given if is_named else count(), items, strict=False):
        name, value = resolve(item)
        identity = (item if is_recipe_file(item) else name) if isinstance(item, str) else id(item)
        if is_named or identity not in seen:
            name = str(key) if is_named else name
            spellings = (f"{name} ({number})" if number > 1 else name for number in count(1))
            named[next(one for one in spellings if one not in named)] = value
        seen.add(identity)
    return named


def _listed(given: Several, what: str) -> list[Any]:
    # A pipeline and an ensemble can be iterated over.
    is_one = isinstance(given, str) or hasattr(given, "fit") or not isinstance(given, Iterable)
    if not (items := [given] if is_one else list(given)):
        raise ValueError(f"give at least one {what}")
    return items
