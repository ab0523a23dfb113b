"""Read an extractor from a JSON file: what `Extractor.to_config` gives, or a shorter form."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import fields
from difflib import get_close_matches
from inspect import isabstract
from pathlib import Path
from typing import Any, TypeGuard

from torchentropy.features.blocks import Block
from torchentropy.features.extractor import Extractor
from torchentropy.features.recipe_checks import DISTINCT_NAMES
from torchentropy.methods import UPEMD, Measure, MissingClassError, View
from torchentropy.methods.settings import is_own

_DEFAULTS = {"name": None, "center": True, "denoise": None}
# The settings that hold a view or a measure.
_PARTS = {"view": View, "each": View, "measure": Measure}
_EXAMPLE = '{"blocks": [{"view": "Hierarchical", "measure": {"type": "Diversity", "bins": 20}}]}'


def is_recipe_file(preset: object) -> TypeGuard[str | os.PathLike[str]]:
    """Whether a preset is given as a file, and not by its name."""
    is_text = isinstance(preset, str) and preset.lower().endswith(".json")
    return is_text or isinstance(preset, os.PathLike)


def read_recipe(path: str | os.PathLike[str]) -> Extractor:
    """Build the extractor that a JSON file describes. What it leaves out has its default."""
    try:
        text = Path(path).expanduser().read_bytes()
        return extractor_of(json.loads(text, object_pairs_hook=_stated_once))
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from error
    except MissingClassError as error:
        raise MissingClassError(f"{path}: {error}") from error
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _stated_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a repeated key, of which JSON would keep only the last."""
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f'"{key}" is given twice within one pair of braces')
    return dict(pairs)


def extractor_of(recipe: Any) -> Extractor:
    """Build the extractor that a recipe's plain values describe."""
    if not isinstance(recipe, dict) or not isinstance(recipe.get("blocks"), list):
        raise ValueError(f'a recipe is an object with a list of "blocks", such as {_EXAMPLE}')
    if unknown := recipe.keys() - {"blocks", DISTINCT_NAMES, *_DEFAULTS}:
        raise ValueError(f"a recipe has blocks, {', '.join(_DEFAULTS)}, but no {min(unknown)!r}")
    # A whole config says itself how it names its blocks.
    is_short = not _DEFAULTS.keys() <= recipe.keys()
    config = (
        _DEFAULTS
        | {DISTINCT_NAMES: is_short}
        | recipe
        | {"blocks": list(map(_block, recipe["blocks"]))}
    )
    if not isinstance(config["name"], str | None) or not isinstance(config["center"], bool):
        raise ValueError('"name" must be text, and "center" true or false without quotes')
    return Extractor.from_config(config | {"denoise": _denoise(config["denoise"])})


def _denoise(given: Any) -> dict[str, Any] | None:
    if given in (None, False):
        return None
    if given is True:
        return _typed("UPEMD", UPEMD)
    if isinstance(given, dict):
        return _typed({"type": "UPEMD"} | given, UPEMD)
    return _typed(given, UPEMD)


def _block(block: Any) -> dict[str, Any]:
    if not isinstance(block, dict) or not block.keys() & {"view", "measure"}:
        return _typed(block, Block)
    return _typed({"type": "Entropy", "view": "Whole", "measure": None} | block, Block)


def _typed(given: Any, base: type) -> dict[str, Any]:
    """Return a config whose type is spelt as its class is. A name alone has the defaults."""
    config = given if isinstance(given, dict) else {"type": given}
    if is_own(config):
        return config
    kind = _kind_named(config.get("type"), base)
    settings = [field.name for field in fields(kind) if field.init]
    if unknown := config.keys() - {"type", *settings}:
        first = min(unknown)
        raise ValueError(f"{kind.__name__} has no setting {first!r}{_choices(first, settings)}")
    inner = {part: _typed(config[part], base) for part, base in _PARTS.items() if part in config}
    return config | inner | {"type": kind.__name__}


def _kind_named(name: Any, base: type) -> Any:
    """Find a subclass of `base` by its name, whatever the letter case and the hyphens."""
    kinds = {kind.__name__.lower(): kind for kind in _kinds(base)}
    key = "".join(filter(str.isalnum, str(name).lower()))
    if key in kinds:
        return kinds[key]
    role = base.__name__.lower()
    cause = f"unknown {role} {str(name)!r}" if name else f'a {role} lacks its "type"'
    raise ValueError(cause + _choices(key, [kind.__name__ for kind in kinds.values()]))


def _choices(given: str, names: list[str]) -> str:
    """Word the end of an error: the nearest of the names, and then all of them."""
    if not names:
        return ""
    choices = f"; choose one of {', '.join(sorted(names))}"
    spellings = {name.lower(): name for name in names}
    if nearest := get_close_matches(given, spellings, 1):
        return f" (did you mean {spellings[nearest[0]]}?){choices}"
    return choices


def _kinds(base: Any) -> Iterator[Any]:
    if not isabstract(base) and not base.__name__.startswith("_"):
        yield base
    for kind in base.__subclasses__():
        yield from _kinds(kind)
